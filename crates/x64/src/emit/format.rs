//! The formats that instructions share: prefixes, ModRM, SIB, displacements and immediates.

use planish_mach::Reg;

use crate::inst::{Base, Mem, Operand, Size, Target};
use crate::regs::{FLOAT, GENERAL, RSP};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("a register is virtual, or of the wrong bank")]
    Register,
    #[error("the instruction takes no such operand")]
    Operand,
    #[error("no addressing mode has this form")]
    Address,
    #[error("the result is not in the register of the operand that it overwrites")]
    Untied,
    #[error("the instruction has no encoding of its own")]
    Abstract,
}

pub type Result<T = ()> = std::result::Result<T, EncodeError>;

/// Four bytes that are to hold the distance from the end of their instruction to the target plus the offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub at: u8,
    pub target: Target,
    pub offset: i32,
    /// Whether the instruction jumps there or calls it.
    pub is_branch: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Encoded {
    buffer: [u8; 31],
    length: u8,
    pub field: Option<Field>,
}

/// A register's number, or an extension of the opcode.
#[derive(Clone, Copy)]
pub struct Number {
    bits: u8,
    /// Without a REX prefix, the number would name ah, ch, dh or bh.
    needs_rex: bool,
}

#[derive(Clone, Copy)]
pub enum Rm {
    Reg(Number),
    Mem(Mem),
}

/// The prefix that is part of an opcode. The values are those of VEX's `pp`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
    None,
    X66,
    F3,
    F2,
}

/// The values are those of VEX's `mmmmm`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Map {
    X0F = 1,
    X0F38,
    X0F3A,
}

#[derive(Clone, Copy)]
pub struct Vex(pub Prefix, pub Map, pub u8);

pub const fn digit(bits: u8) -> Number {
    Number { bits, needs_rex: false }
}

pub fn general(reg: Reg, size: Size) -> Result<Number> {
    let bits = GENERAL.contains(reg).then_some(reg.index() as u8).ok_or(EncodeError::Register)?;
    Ok(Number { bits, needs_rex: size == Size::Byte && bits >= 4 })
}

pub fn float(reg: Reg) -> Result<Number> {
    FLOAT.contains(reg).then_some(digit(reg.index() as u8 & 15)).ok_or(EncodeError::Register)
}

fn rm(operand: Operand, number: impl Fn(Reg) -> Result<Number>) -> Result<Rm> {
    match operand {
        Operand::Reg(reg) => number(reg).map(Rm::Reg),
        Operand::Mem(mem) => Ok(Rm::Mem(mem)),
        Operand::Imm(_) => Err(EncodeError::Operand),
    }
}

pub fn general_rm(operand: impl Into<Operand>, size: Size) -> Result<Rm> {
    rm(operand.into(), |reg| general(reg, size))
}

pub fn float_rm(operand: impl Into<Operand>) -> Result<Rm> {
    rm(operand.into(), float)
}

fn address_register(reg: Reg) -> Result<u8> {
    Ok(general(reg, Size::Qword)?.bits)
}

/// REX's R, X and B.
fn extensions(reg: Number, rm: Rm) -> Result<u8> {
    let (index, base) = match rm {
        Rm::Reg(number) => (0, number.bits),
        Rm::Mem(Mem { base, index, .. }) => (
            index.map_or(Ok(0), |(index, _)| address_register(index))?,
            if let Base::Reg(base) = base { address_register(base)? } else { 0 },
        ),
    };
    Ok((reg.bits >> 3) << 2 | (index >> 3) << 1 | base >> 3)
}

impl Encoded {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length.into()]
    }

    pub(super) fn put(&mut self, bytes: &[u8]) -> Result {
        for &byte in bytes {
            self.buffer[usize::from(self.length)] = byte;
            self.length += 1;
        }
        Ok(())
    }

    /// An immediate of the size, or of 32 bits for 64.
    pub(super) fn immediate(&mut self, size: Size, value: i32) -> Result {
        if size.signed(value as u64) != value.into() {
            return Err(EncodeError::Operand);
        }
        self.put(&value.to_le_bytes()[..size.min(Size::Dword) as usize])
    }

    fn distance_to(&mut self, target: Target, offset: i32) -> Result {
        self.field = Some(Field { at: self.length, target, offset, is_branch: false });
        self.put(&[0; 4])
    }

    pub(super) fn branch(&mut self, opcode: &[u8], target: Target) -> Result {
        self.put(opcode)?;
        self.field = Some(Field { at: self.length, target, offset: 0, is_branch: true });
        self.put(&[0; 4])
    }

    fn prefixes(&mut self, size: Size, extensions: u8, needs_rex: bool) -> Result {
        if size == Size::Word {
            self.put(&[0x66])?;
        }
        let rex = u8::from(size == Size::Qword) << 3 | extensions;
        if rex != 0 || needs_rex { self.put(&[0x40 | rex]) } else { Ok(()) }
    }

    /// An instruction with no ModRM byte. The register is added to the last byte of the opcode.
    pub(super) fn short(&mut self, size: Size, opcode: &[u8], reg: Number) -> Result {
        self.prefixes(size, reg.bits >> 3, reg.needs_rex)?;
        self.put(opcode)?;
        self.buffer[usize::from(self.length) - 1] += reg.bits & 7;
        Ok(())
    }

    pub(super) fn legacy(&mut self, size: Size, opcode: &[u8], reg: Number, rm: Rm) -> Result {
        let needs_rex = reg.needs_rex || matches!(rm, Rm::Reg(Number { needs_rex: true, .. }));
        self.prefixes(size, extensions(reg, rm)?, needs_rex)?;
        self.put(opcode)?;
        self.modrm(reg, rm)
    }

    /// With a vector length of 128. `second` is `digit(0)` if the instruction has no such operand.
    pub(super) fn vex(
        &mut self,
        Vex(prefix, map, opcode): Vex,
        wide: bool,
        reg: Number,
        second: Number,
        rm: Rm,
    ) -> Result {
        let inverted = !extensions(reg, rm)? << 5;
        let last = (!second.bits & 15) << 3 | prefix as u8;
        if map == Map::X0F && !wide && inverted & 0x60 == 0x60 {
            self.put(&[0xc5, inverted & 0x80 | last, opcode])?;
        } else {
            self.put(&[0xc4, inverted | map as u8, u8::from(wide) << 7 | last, opcode])?;
        }
        self.modrm(reg, rm)
    }

    pub(super) fn imm_register(&mut self, reg: Number) -> Result {
        self.put(&[reg.bits << 4])
    }

    fn modrm(&mut self, reg: Number, rm: Rm) -> Result {
        const HAS_SIB: u8 = 4;
        const NO_INDEX: u8 = 4;
        const NO_BASE: u8 = 5;
        let byte = |top: u8, middle: u8, low: u8| top << 6 | (middle & 7) << 3 | low & 7;
        let mem = match rm {
            Rm::Reg(number) => return self.put(&[byte(3, reg.bits, number.bits)]),
            Rm::Mem(mem) => mem,
        };
        let (shift, index) = match mem.index {
            None => (0, NO_INDEX),
            Some((index, shift)) if index != RSP && shift <= 3 => (shift, address_register(index)?),
            Some(_) => return Err(EncodeError::Address),
        };
        let base = match mem.base {
            Base::Reg(base) => address_register(base)? & 7,
            Base::None => {
                self.put(&[byte(0, reg.bits, HAS_SIB), byte(shift, index, NO_BASE)])?;
                return self.immediate(Size::Dword, mem.offset);
            }
            Base::Rip(target) if mem.index.is_none() => {
                self.put(&[byte(0, reg.bits, NO_BASE)])?;
                return self.distance_to(target, mem.offset);
            }
            Base::Rip(_) | Base::Stack(_) => return Err(EncodeError::Address),
        };
        let (mode, displacement) = match mem.offset {
            0 if base != NO_BASE => (0, None),
            -128..128 => (1, Some(Size::Byte)),
            _ => (2, Some(Size::Dword)),
        };
        if mem.index.is_some() || base == HAS_SIB {
            self.put(&[byte(mode, reg.bits, HAS_SIB), byte(shift, index, base)])?;
        } else {
            self.put(&[byte(mode, reg.bits, base)])?;
        }
        displacement.map_or(Ok(()), |size| self.immediate(size, mem.offset))
    }
}
