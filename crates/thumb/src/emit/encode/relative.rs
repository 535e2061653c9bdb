//! Instructions that name a place in the code. A branch's `distance` is from its own first byte.

use planish_mach::Reg;

use super::EncodeError::Immediate;
use super::memory::word_offset;
use super::operands::{Float, PC, general, precision_bit};
use super::{EncodeError, Encoded, Encoding, narrow, require, wide};
use crate::inst::{Cond, Precision};
use crate::regs::FLOAT;

/// The distances that an instruction can hold.
#[derive(Clone, Copy)]
pub struct Reach {
    min: i64,
    max: i64,
}

impl Reach {
    pub const IF_ZERO: Reach = Reach { min: 4, max: 130 };
    pub const NARROW_IF: Reach = Reach::signed(9);
    pub const NARROW: Reach = Reach::signed(12);
    pub const WIDE_IF: Reach = Reach::signed(21);
    pub const WIDE: Reach = Reach::signed(25);
    pub const BYTE_TABLE: Reach = Reach { min: 4, max: 4 + 2 * 0xff };
    pub const HALFWORD_TABLE: Reach = Reach { min: 4, max: 4 + 2 * 0xffff };
    /// A load's distance is from [`literal_base`].
    pub const NARROW_LOAD: Reach = Reach { min: 0, max: 1020 };
    pub const WIDE_LOAD: Reach = Reach { min: -4092, max: 4092 };
    pub const FLOAT_LOAD: Reach = Reach { min: -1020, max: 1020 };

    /// The reach of a signed offset from pc, which reads as the instruction's address plus 4.
    const fn signed(bits: u32) -> Reach {
        Reach { min: 4 - (1 << (bits - 1)), max: 2 + (1 << (bits - 1)) }
    }

    pub fn narrow(cond: Option<Cond>) -> Reach {
        if cond.is_some() { Reach::NARROW_IF } else { Reach::NARROW }
    }

    /// The same, counted from so many bytes before the instruction.
    pub fn after(self, bytes: u32) -> Reach {
        Reach { min: self.min + i64::from(bytes), max: self.max + i64::from(bytes) }
    }

    pub fn forward(self) -> i64 {
        self.max
    }

    pub fn backward(self) -> i64 {
        -self.min
    }

    pub fn covers(self, distance: i64) -> bool {
        (self.min..=self.max).contains(&distance)
    }

    pub fn covers_with_slack(self, distance: i64, slack: i64) -> bool {
        self.covers(distance) && self.covers(if distance < 0 { distance - slack } else { distance + slack })
    }

    /// The offset from pc in halfwords.
    pub fn halfwords(self, distance: i64) -> Result<u32, EncodeError> {
        require(self.covers(distance) && distance & 1 == 0, Immediate)?;
        Ok(((distance - 4) >> 1) as u32)
    }
}

pub fn narrow_branch(cond: Option<Cond>, distance: i64) -> Encoded {
    let offset = Reach::narrow(cond).halfwords(distance)?;
    narrow(match cond {
        Some(cond) => 0xd000 | (cond as u32) << 8 | offset & 0xff,
        None => 0xe000 | offset & 0x7ff,
    })
}

pub fn wide_branch(cond: Option<Cond>, distance: i64) -> Encoded {
    cond.map_or_else(|| far_branch(0xf000_9000, distance), |cond| wide_branch_if(cond as u32, distance))
}

/// `cond` is the condition's encoding.
pub fn wide_branch_if(cond: u32, distance: i64) -> Encoded {
    let offset = Reach::WIDE_IF.halfwords(distance)?;
    let (s, j2, j1) = (offset >> 19 & 1, offset >> 18 & 1, offset >> 17 & 1);
    let first = 0xf000 | s << 10 | cond << 6 | offset >> 11 & 0x3f;
    wide(first << 16 | 0x8000 | j1 << 13 | j2 << 11 | offset & 0x7ff)
}

pub fn call(distance: i64) -> Encoded {
    far_branch(0xf000_d000, distance)
}

fn far_branch(base: u32, distance: i64) -> Encoded {
    let offset = Reach::WIDE.halfwords(distance)?;
    let s = offset >> 23 & 1;
    let (j1, j2) = (!(offset >> 22 ^ s) & 1, !(offset >> 21 ^ s) & 1);
    wide(base | s << 26 | (offset >> 11 & 0x3ff) << 16 | j1 << 13 | j2 << 11 | offset & 0x7ff)
}

/// `cbz` and `cbnz`
pub fn branch_if_zero(zero: bool, rn: Reg, distance: i64) -> Encoded {
    let (n, offset) = (general(rn)?, Reach::IF_ZERO.halfwords(distance)?);
    require(n < 8, EncodeError::NoSuchForm)?;
    narrow(0xb100 | u32::from(!zero) << 11 | offset >> 5 << 9 | (offset & 31) << 3 | n)
}

/// `tbb` and `tbh`, with the table right behind.
pub fn table_branch(halfwords: bool, index: Reg) -> Encoded {
    wide(0xe8df_f000 | u32::from(halfwords) << 4 | general(index)?)
}

/// What a load at `offset` counts from: pc, rounded down to a word.
pub fn literal_base(offset: u32) -> u32 {
    (offset + 4) & !3
}

pub fn load_literal(rt: Reg, precision: Precision, is_wide: bool, distance: i64) -> Encoded {
    if precision == Precision::Double || FLOAT.contains(rt) {
        let t = Float::new(precision, rt)?.as_d();
        require(Reach::FLOAT_LOAD.covers(distance), Immediate)?;
        return wide(0xed10_0a00 | PC << 16 | precision_bit(precision) | t | word_offset(distance as i32)?);
    }
    let (t, magnitude) = (general(rt)?, distance.unsigned_abs() as u32);
    if is_wide {
        require(Reach::WIDE_LOAD.covers(distance), Immediate)?;
        wide(0xf85f_0000 | u32::from(distance >= 0) << 23 | t << 12 | magnitude)
    } else {
        require(t < 8 && Reach::NARROW_LOAD.covers(distance) && distance & 3 == 0, Immediate)?;
        narrow(0x4800 | t << 8 | magnitude >> 2)
    }
}

pub fn add_pc(rd: Reg) -> Encoded {
    let d = general(rd)?;
    narrow(0x4400 | (d & 8) << 4 | PC << 3 | d & 7)
}

/// An `it` for one to four instructions, whose conditions are the first one or its inverse.
pub fn it(conds: impl IntoIterator<Item = Cond>) -> Encoding {
    let (mut bits, mut end) = (0xbf00, 0x10);
    for cond in conds {
        // The first condition's lowest bit lies just above those of the others.
        bits |= if end == 0x10 { (cond as u16) << 4 } else { (cond as u16 & 1) * end };
        end >>= 1;
    }
    Encoding::Narrow(bits | end)
}
