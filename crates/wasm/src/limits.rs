//! The limits past which a module is refused. Each lies far above what real modules need.

pub const MODULE_BYTES: usize = 256 << 20;
pub const FUNCTION_BYTES: usize = 7_000_000;
/// Parameters included.
pub const LOCALS: u64 = 50_000;
pub const NESTING: u32 = 100_000;
/// The values and edge arguments of one function. A two-byte call or branch can create a thousand.
pub const SSA_SIZE: usize = 16_000_000;
/// Arguments and results of one function's calls, beyond the first few of each call. Two bytes can have two thousand,
/// each of which may become a spill, a store and a load.
pub const CALL_OPERANDS: usize = 1_000_000;
pub const FREE_CALL_OPERANDS: usize = 16;
/// The values of all tags together. A tag of two bytes can have a thousand.
pub const TAG_VALUES: usize = 1_000_000;
/// The blocks and the calls through which each exnref of one function is live, summed.
pub const LIVE_EXNREFS: usize = 1_000_000;
/// Offsets within an instance are signed 32-bit numbers.
pub const INSTANCE_BYTES: u64 = (1 << 31) - 16;
/// The size of a process's address space on x86-64. It limits accesses on every target.
pub const MEMORY_BYTES: u64 = 1 << 47;
/// Indices into a 64-bit table saturate to `u32::MAX`, so that index must be out of bounds.
pub const TABLE64_ELEMENTS: u64 = u32::MAX as u64 - 1;
