//! The 32-bit encodings, after the RISC-V Unprivileged ISA manual's instruction set listings.

use planish_mach::Reg;

use crate::op::{Alu, Cond, FloatBinary, FloatUnary, Op, Test, Width};
use crate::regs::{FLOAT, GENERAL};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("a register is virtual, or of the wrong bank")]
    Register,
    #[error("the immediate is out of range")]
    Immediate,
    #[error("there is no such instruction")]
    Form,
    #[error("its target is not defined")]
    Target,
}

const NEAREST_EVEN: u32 = 0;
const TOWARD_ZERO: u32 = 1;

fn number(reg: Reg, is_float: bool) -> Result<u32, EncodeError> {
    let bank = if is_float { FLOAT } else { GENERAL };
    if bank.contains(reg) { Ok(reg.index() as u32 & 31) } else { Err(EncodeError::Register) }
}

fn general(reg: Reg) -> Result<u32, EncodeError> {
    number(reg, false)
}

/// The bits of a signed number that has so many, and is a multiple of `step`.
fn signed(value: i32, bits: u32, step: i32) -> Result<u32, EncodeError> {
    let fits = value << (32 - bits) >> (32 - bits) == value && value % step == 0;
    if fits { Ok(value as u32) } else { Err(EncodeError::Immediate) }
}

/// Bits `high` down to `low` of a number, moved to start at bit `to`.
pub(super) fn moved(value: u32, high: u32, low: u32, to: u32) -> u32 {
    (value >> low & ((2 << (high - low)) - 1)) << to
}

fn r_type(opcode: u32, funct7: u32, funct3: u32, rd: u32, rs1: u32, rs2: u32) -> u32 {
    funct7 << 25 | rs2 << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | opcode
}

fn i_type(opcode: u32, funct3: u32, rd: u32, rs1: u32, imm: i32) -> Result<u32, EncodeError> {
    Ok(signed(imm, 12, 1)? << 20 | r_type(opcode, 0, funct3, rd, rs1, 0))
}

/// `funct7` and `funct3`
fn functions(op: Alu) -> (u32, u32) {
    match op {
        Alu::Add => (0, 0),
        Alu::Sub => (0x20, 0),
        Alu::Sll => (0, 1),
        Alu::Slt => (0, 2),
        Alu::Sltu => (0, 3),
        Alu::Xor => (0, 4),
        Alu::Srl => (0, 5),
        Alu::Sra => (0x20, 5),
        Alu::Or => (0, 6),
        Alu::And => (0, 7),
        Alu::Mul => (1, 0),
        Alu::Mulh => (1, 1),
        Alu::Mulhu => (1, 3),
        Alu::Div => (1, 4),
        Alu::Divu => (1, 5),
        Alu::Rem => (1, 6),
        Alu::Remu => (1, 7),
    }
}

fn width_code(width: Width) -> u32 {
    match width {
        Width::I8 => 0,
        Width::I16 => 1,
        Width::Word | Width::Float => 2,
        Width::U8 => 4,
        Width::U16 => 5,
    }
}

pub fn encode(op: Op) -> Result<u32, EncodeError> {
    match op {
        Op::Reg { op, rd, rs1, rs2 } => {
            let (funct7, funct3) = functions(op);
            Ok(r_type(0x33, funct7, funct3, general(rd)?, general(rs1)?, general(rs2)?))
        }
        Op::Imm { op: op @ (Alu::Sll | Alu::Srl | Alu::Sra), rd, rs1, imm } => {
            let ((funct7, funct3), count) = (functions(op), u32::try_from(imm).ok().filter(|&count| count < 32));
            Ok(r_type(0x13, funct7, funct3, general(rd)?, general(rs1)?, count.ok_or(EncodeError::Immediate)?))
        }
        Op::Imm { op, rd, rs1, imm } => match functions(op) {
            (0, funct3) => i_type(0x13, funct3, general(rd)?, general(rs1)?, imm),
            _ => Err(EncodeError::Form),
        },
        Op::Lui { rd, upper } => Ok(signed(upper, 32, 4096)? | general(rd)? << 7 | 0x37),
        Op::Auipc { rd, upper } => Ok(signed(upper, 32, 4096)? | general(rd)? << 7 | 0x17),
        Op::Load { width, rd, base, offset } => {
            let is_float = width == Width::Float;
            i_type(if is_float { 0x07 } else { 0x03 }, width_code(width), number(rd, is_float)?, general(base)?, offset)
        }
        Op::Store { width: Width::U8 | Width::U16, .. } => Err(EncodeError::Form),
        Op::Store { width, rs, base, offset } => {
            let (is_float, imm) = (width == Width::Float, signed(offset, 12, 1)?);
            let opcode = if is_float { 0x27 } else { 0x23 };
            Ok(r_type(opcode, moved(imm, 11, 5, 0), width_code(width), imm & 31, general(base)?, number(rs, is_float)?))
        }
        Op::FloatBinary { op, rd, rs1, rs2 } => {
            let (funct7, funct3) = match op {
                FloatBinary::Add => (0x00, NEAREST_EVEN),
                FloatBinary::Sub => (0x04, NEAREST_EVEN),
                FloatBinary::Mul => (0x08, NEAREST_EVEN),
                FloatBinary::Div => (0x0c, NEAREST_EVEN),
                FloatBinary::Sgnj => (0x10, 0),
                FloatBinary::Sgnjn => (0x10, 1),
                FloatBinary::Sgnjx => (0x10, 2),
                FloatBinary::Eq => (0x50, 2),
                FloatBinary::Lt => (0x50, 1),
                FloatBinary::Le => (0x50, 0),
            };
            Ok(r_type(0x53, funct7, funct3, number(rd, op.gives_float())?, number(rs1, true)?, number(rs2, true)?))
        }
        Op::FloatUnary { op, rd, rs } => {
            let (funct7, rs2, funct3) = match op {
                FloatUnary::Sqrt => (0x2c, 0, NEAREST_EVEN),
                FloatUnary::ToSigned => (0x60, 0, TOWARD_ZERO),
                FloatUnary::ToUnsigned => (0x60, 1, TOWARD_ZERO),
                FloatUnary::FromSigned => (0x68, 0, NEAREST_EVEN),
                FloatUnary::FromUnsigned => (0x68, 1, NEAREST_EVEN),
                FloatUnary::ToBits => (0x70, 0, 0),
                FloatUnary::FromBits => (0x78, 0, 0),
            };
            Ok(r_type(0x53, funct7, funct3, number(rd, op.gives_float())?, number(rs, op.takes_float())?, rs2))
        }
        Op::Branch { test: Test { cond, rs1, rs2 }, distance } => {
            let funct3 = match cond {
                Cond::Eq => 0,
                Cond::Ne => 1,
                Cond::Lt => 4,
                Cond::Ge => 5,
                Cond::Ltu => 6,
                Cond::Geu => 7,
            };
            let imm = signed(distance, 13, 2)?;
            let scattered =
                moved(imm, 12, 12, 31) | moved(imm, 10, 5, 25) | moved(imm, 4, 1, 8) | moved(imm, 11, 11, 7);
            Ok(scattered | r_type(0x63, 0, funct3, 0, general(rs1)?, general(rs2)?))
        }
        Op::Jal { rd, distance } => {
            let imm = signed(distance, 21, 2)?;
            let scattered =
                moved(imm, 20, 20, 31) | moved(imm, 10, 1, 21) | moved(imm, 11, 11, 20) | moved(imm, 19, 12, 12);
            Ok(scattered | general(rd)? << 7 | 0x6f)
        }
        Op::Jalr { rd, base, offset } => i_type(0x67, 0, general(rd)?, general(base)?, offset),
        Op::Unimp => Ok(0xc000_1073),
    }
}
