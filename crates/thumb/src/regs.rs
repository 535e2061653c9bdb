//! The registers. A double lies in an even single and the one after it, and goes by the even one's number.

use planish_mach::{Reg, RegSet};

pub const fn r(number: u8) -> Reg {
    assert!(number < 16);
    Reg::physical(number)
}

pub const fn s(number: u8) -> Reg {
    assert!(number < 32);
    Reg::physical(16 + number)
}

/// Holds the IR's context. It is a low register because most memory accesses name it.
pub const CONTEXT: Reg = r(7);
/// Holds a slice of fuel, in a program that has a [`crate::fuel::FuelRegister`].
pub const FUEL: Reg = r(8);
/// The AAPCS leaves its use to the platform. Position-independent firmware finds its data through it.
pub const PLATFORM: Reg = r(9);
pub const IP: Reg = r(12);
pub const SP: Reg = r(13);
pub const LR: Reg = r(14);
pub const PC: Reg = r(15);

/// What 16-bit encodings can name.
pub const LOW: RegSet = RegSet::range(r(0), r(7));
pub const CORE: RegSet = RegSet::range(r(0), PC);
pub const FLOAT: RegSet = RegSet::range(s(0), s(31));
