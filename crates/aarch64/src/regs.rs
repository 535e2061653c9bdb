//! The registers, and what each is for.
//!
//! The stack pointer and the zero register share an encoding but not a number, which leaves none for v31.

use planish_mach::{Reg, RegSet};

pub const fn x(number: u8) -> Reg {
    assert!(number < 31);
    Reg::physical(number)
}

pub const fn v(number: u8) -> Reg {
    assert!(number < 31);
    Reg::physical(32 + number)
}

pub const SP: Reg = Reg::physical(31);
pub const ZR: Reg = Reg::physical(63);
/// Never allocated, like [`IP1`], so the expansion of any instruction may use both as scratch.
pub const IP0: Reg = x(16);
pub const IP1: Reg = x(17);
/// The platform may rely on this, so it is never touched.
pub const PLATFORM: Reg = x(18);
/// The address of linear memory, if that has guard pages.
pub const MEMORY: Reg = x(27);
pub const CONTEXT: Reg = x(28);
pub const LR: Reg = x(30);

pub const GENERAL: RegSet = RegSet::range(x(0), LR);
pub const FLOAT: RegSet = RegSet::range(v(0), v(30));

/// The callee-saved registers, under either convention.
pub const PRESERVED: RegSet = RegSet::range(x(19), LR).union(RegSet::range(v(8), v(15)));

/// The caller-saved registers.
pub const CLOBBERED: RegSet =
    RegSet::range(x(0), IP1).union(RegSet::of(LR)).union(RegSet::range(v(0), v(7))).union(RegSet::range(v(16), v(30)));

/// What a call clobbers in a function with vectors, since callees preserve only the low 64 bits of v8 to v15.
pub const CLOBBERED_WITH_VECTORS: RegSet = CLOBBERED.union(FLOAT);

/// Holds the target of an indirect tail call. No epilogue touches it.
pub const TAIL_TARGET: Reg = x(15);

/// The general registers that the allocator may give.
pub const ALLOCATABLE: RegSet =
    RegSet::range(x(0), x(15)).union(RegSet::range(x(19), x(26))).union(RegSet::range(x(29), LR));
