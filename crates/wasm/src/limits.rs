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
