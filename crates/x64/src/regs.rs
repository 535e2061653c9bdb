//! The registers, numbered as instructions encode them.

use planish_mach::{Reg, RegSet};

pub const fn r(number: u8) -> Reg {
    assert!(number < 16);
    Reg::physical(number)
}

pub const fn xmm(number: u8) -> Reg {
    assert!(number < 16);
    Reg::physical(16 + number)
}

pub const RAX: Reg = r(0);
pub const RCX: Reg = r(1);
pub const RDX: Reg = r(2);
pub const RBX: Reg = r(3);
pub const RSP: Reg = r(4);
pub const RBP: Reg = r(5);
pub const RSI: Reg = r(6);
pub const RDI: Reg = r(7);
/// No convention passes anything in it, so it serves indirect calls and prologues.
pub const SCRATCH: Reg = r(11);
/// Holds the IR's context.
pub const CONTEXT: Reg = r(15);

pub const GENERAL: RegSet = RegSet::range(r(0), r(15));
pub const FLOAT: RegSet = RegSet::range(xmm(0), xmm(15));
/// The callee-saved registers, under either convention.
pub const PRESERVED: RegSet = RegSet::of(RBX).union(RegSet::of(RBP)).union(RegSet::range(r(12), r(15)));
/// The registers that need no REX or VEX extension bit.
pub const LOW: RegSet = RegSet::range(r(0), r(7)).union(RegSet::range(xmm(0), xmm(7)));
