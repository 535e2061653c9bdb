//! What the generated code assumes of Linux and its C library. A test checks these facts against the system's headers.

pub const PROT_NONE: u32 = 0;
pub const PROT_READ: u32 = 1;
pub const PROT_WRITE: u32 = 2;
pub const MAP_PRIVATE: u32 = 2;
pub const MAP_ANONYMOUS: u32 = 0x20;
pub const MAP_NORESERVE: u32 = 0x4000;
pub const MAP_FAILED: u64 = u64::MAX;

pub const RLIMIT_STACK: u32 = 3;
pub const RLIMIT_AS: u32 = 9;
pub const RLIM_INFINITY: u64 = u64::MAX;
/// The size of a `struct rlimit`, whose first member is the limit in force.
pub const RLIMIT_BYTES: u32 = 16;
/// At least the size of a `pthread_attr_t`.
pub const THREAD_ATTRIBUTES_BYTES: u32 = 64;

/// The program's path, which the kernel puts within [`PATH_TO_STACK_TOP`] of the top of the first thread's stack.
pub const AT_EXECFN: u64 = 31;
pub const PATH_TO_STACK_TOP: u64 = 8 << 10;
/// A thread's CPU-time clock has the id `!tid << 3 | THREAD_CLOCK_KIND`.
pub const THREAD_CLOCK_KIND: u32 = 6;

pub const SIGBUS: u32 = 7;
pub const SIGSEGV: u32 = 11;
pub const SIG_DFL: u64 = 0;
pub const SIG_IGN: u64 = 1;
pub const SIG_BLOCK: u32 = 0;
pub const SA_SIGINFO: u32 = 4;
pub const SA_ONSTACK: u32 = 0x0800_0000;
pub const SA_NODEFER: u32 = 0x4000_0000;
pub const SA_RESETHAND: u32 = 0x8000_0000;

pub const SIGSET_BYTES: u32 = 128;
/// At least the size of a `pthread_mutex_t`, whose initializer is all zeros.
pub const MUTEX_BYTES: u32 = 56;

/// The size of a `struct sigaction`, and the offsets of its members.
pub const SIGACTION_BYTES: u32 = 152;
pub const SA_HANDLER: i32 = 0;
pub const SA_MASK: i32 = 8;
pub const SA_FLAGS: i32 = 136;

/// Offsets in a `siginfo_t`. The code is positive if the kernel raised the signal.
pub const SI_CODE: i32 = 8;
pub const SI_ADDR: i32 = 16;

/// `mmap` gives no address of more bits unless it is asked for one.
pub const ADDRESS_BITS: u32 = 48;
