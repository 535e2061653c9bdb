//! Checks registers, and gives the numbers that encodings hold.

use planish_mach::Reg;

use super::{EncodeError, require};
use crate::inst::Precision;
use crate::regs::{self, CORE, FLOAT};

pub const SP: u32 = 13;
pub const PC: u32 = 15;

/// Any of r0 to r15.
pub fn core(reg: Reg) -> Result<u32, EncodeError> {
    require(!reg.is_virtual(), EncodeError::Virtual)?;
    require(CORE.contains(reg), EncodeError::WrongBank)?;
    Ok(reg.index() as u32)
}

pub fn general_or_sp(reg: Reg) -> Result<u32, EncodeError> {
    require(reg != regs::PC, EncodeError::Unpredictable)?;
    core(reg)
}

/// Neither sp nor pc.
pub fn general(reg: Reg) -> Result<u32, EncodeError> {
    require(reg != regs::SP, EncodeError::Unpredictable)?;
    general_or_sp(reg)
}

pub fn tie(reg: Reg, tied: Reg) -> Result<(), EncodeError> {
    core(tied)?;
    require(reg == tied, EncodeError::Untied)
}

/// A float register, which encodings split into a field of four bits and one more bit.
#[derive(Clone, Copy)]
pub struct Float {
    field: u32,
    bit: u32,
}

impl Float {
    pub fn new(precision: Precision, reg: Reg) -> Result<Float, EncodeError> {
        require(!reg.is_virtual(), EncodeError::Virtual)?;
        require(FLOAT.contains(reg), EncodeError::WrongBank)?;
        let number = (reg.index() - regs::s(0).index()) as u32;
        // A double's extra bit is its highest, which is clear for d0 to d15, so both precisions split alike.
        require(precision == Precision::Single || number & 1 == 0, EncodeError::OddDouble)?;
        Ok(Float { field: number >> 1, bit: number & 1 })
    }

    pub fn as_d(self) -> u32 {
        self.field << 12 | self.bit << 22
    }

    pub fn as_n(self) -> u32 {
        self.field << 16 | self.bit << 7
    }

    pub fn as_m(self) -> u32 {
        self.field | self.bit << 5
    }
}

pub fn precision_bit(precision: Precision) -> u32 {
    match precision {
        Precision::Single => 0,
        Precision::Double => 0x100,
    }
}
