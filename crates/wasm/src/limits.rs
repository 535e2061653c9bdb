//! The limits past which a module is refused. Each lies far above what real modules need.

pub const MODULE_BYTES: usize = 256 << 20;
pub const FUNCTION_BYTES: usize = 7_000_000;
/// Parameters included.
pub const LOCALS: u64 = 50_000;
pub const NESTING: u32 = 100_000;
/// Values and edge arguments that one function's operators make. A call or a branch of two bytes can have a thousand.
pub const SSA_SIZE: usize = 16_000_000;
/// Arguments and results of one function's calls, beyond the first few of each call. Two bytes can have two thousand,
/// each of which may become a spill, a store and a load.
pub const CALL_OPERANDS: usize = 1_000_000;
pub const FREE_CALL_OPERANDS: usize = 16;
/// Offsets within an instance are signed 32-bit numbers.
pub const INSTANCE_BYTES: u64 = (1 << 31) - 16;
/// All the addresses that a process has on x86-64. No access reaches farther on any target.
pub const MEMORY_BYTES: u64 = 1 << 47;
/// The indices of a 64-bit table saturate to 32 bits, so the last of those must lie outside it.
pub const TABLE64_ELEMENTS: u64 = u32::MAX as u64 - 1;
