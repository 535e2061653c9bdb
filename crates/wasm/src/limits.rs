//! The limits past which a module is refused. Each lies far above what real modules need.

pub const MODULE_BYTES: usize = 256 << 20;
pub const FUNCTION_BYTES: usize = 7_000_000;
/// Parameters included.
pub const LOCALS: u64 = 50_000;
pub const NESTING: u32 = 100_000;
/// Values and edge arguments in one function's SSA form. Their number can be quadratic in its size:
/// every loop of a deep nest may need a parameter for every local.
pub const SSA_SIZE: usize = 16_000_000;
/// Offsets within an instance are signed 32-bit numbers.
pub const INSTANCE_BYTES: u64 = (1 << 31) - 16;
/// All the addresses that a process has on x86-64. No access reaches farther on any target.
pub const MEMORY_BYTES: u64 = 1 << 47;
/// The indices of a 64-bit table saturate to 32 bits, so the last of those must lie outside it.
pub const TABLE64_ELEMENTS: u64 = u32::MAX as u64 - 1;
