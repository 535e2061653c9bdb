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
/// This and [`IP1`] hold nothing from one instruction of the allocator's to the next, so expansions may use them.
pub const IP0: Reg = x(16);
pub const IP1: Reg = x(17);
/// The address of linear memory, if that has guard pages.
pub const MEMORY: Reg = x(27);
pub const CONTEXT: Reg = x(28);
pub const LR: Reg = x(30);

pub const GENERAL: RegSet = RegSet::range(x(0), LR);
pub const FLOAT: RegSet = RegSet::range(v(0), v(30));

/// What a function gives back as it found it, under either convention.
pub const PRESERVED: RegSet = RegSet::range(x(19), LR).union(RegSet::range(v(8), v(15)));

/// What a call may destroy. The platform's x18 is never touched.
pub const CLOBBERED: RegSet =
    RegSet::range(x(0), IP1).union(RegSet::of(LR)).union(RegSet::range(v(0), v(7))).union(RegSet::range(v(16), v(30)));

/// What it may destroy of vectors, since only the low halves of v8 to v15 are preserved.
pub const CLOBBERED_WITH_VECTORS: RegSet = CLOBBERED.union(FLOAT);

/// Holds the target of an indirect tail call. No epilogue touches it.
pub const TAIL_TARGET: Reg = x(15);

/// The general registers that the allocator may give.
pub const ALLOCATABLE: RegSet =
    RegSet::range(x(0), x(15)).union(RegSet::range(x(19), x(26))).union(RegSet::range(x(29), LR));
