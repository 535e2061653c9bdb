//! The 16-bit encodings of the C extension. None of those that the manual calls hints is used.

use planish_mach::Reg;

use super::encode::moved;
use crate::op::{Alu, Cond, Op, Test, Width};
use crate::regs::{COMPRESSIBLE, FLOAT, GENERAL, RA, SP, ZERO};

/// The number of any general register but zero.
fn full(reg: Reg) -> Option<u32> {
    (GENERAL.contains(reg) && reg != ZERO).then_some(reg.index() as u32)
}

/// The 3-bit number of a register.
fn short(reg: Reg, is_float: bool) -> Option<u32> {
    (COMPRESSIBLE.contains(reg) && FLOAT.contains(reg) == is_float).then_some(reg.index() as u32 & 7)
}

/// The format with a register and a 6-bit immediate.
fn with_immediate(opcode: u32, rd: u32, imm: i32) -> u32 {
    opcode | moved(imm as u32, 5, 5, 12) | rd << 7 | moved(imm as u32, 4, 0, 2)
}

pub fn compress(op: Op) -> Option<u16> {
    let bits = match op {
        Op::Reg { op: Alu::Add, rd, rs1: ZERO, rs2: rs } | Op::Reg { op: Alu::Add, rd, rs1: rs, rs2: ZERO } => {
            0x8002 | full(rd)? << 7 | full(rs)? << 2
        }
        Op::Reg { op, rd, rs1, rs2 } => {
            let other = if rd == rs1 { rs2 } else { Some(rs1).filter(|_| rd == rs2 && op.is_commutative())? };
            let funct2 = match op {
                Alu::Add => return Some((0x9002 | full(rd)? << 7 | full(other)? << 2) as u16),
                Alu::Sub => 0,
                Alu::Xor => 1,
                Alu::Or => 2,
                Alu::And => 3,
                _ => return None,
            };
            0x8c01 | short(rd, false)? << 7 | funct2 << 5 | short(other, false)? << 2
        }
        Op::Imm { op: Alu::Add, rd, rs1, imm } => add_immediate(rd, rs1, imm)?,
        Op::Imm { op, rd, rs1, imm } if rd == rs1 => match (op, imm) {
            (Alu::Sll, 1..32) => with_immediate(0x0002, full(rd)?, imm),
            (Alu::Srl, 1..32) => with_immediate(0x8001, short(rd, false)?, imm),
            (Alu::Sra, 1..32) => with_immediate(0x8401, short(rd, false)?, imm),
            (Alu::And, -32..32) => with_immediate(0x8801, short(rd, false)?, imm),
            _ => return None,
        },
        Op::Lui { rd, upper } if rd != SP && upper != 0 && upper % 4096 == 0 && (-32..32).contains(&(upper >> 12)) => {
            with_immediate(0x6001, full(rd)?, upper >> 12)
        }
        Op::Load { width, rd, base, offset } => access(false, width, rd, base, offset)?,
        Op::Store { width, rs, base, offset } => access(true, width, rs, base, offset)?,
        Op::Branch {
            test: Test { cond: cond @ (Cond::Eq | Cond::Ne), rs1, rs2: ZERO },
            distance: distance @ -256..256,
        } if distance % 2 == 0 => {
            let (opcode, imm) = (if cond == Cond::Eq { 0xc001 } else { 0xe001 }, distance as u32);
            let fields = [(8, 8, 12), (4, 3, 10), (7, 6, 5), (2, 1, 3), (5, 5, 2)];
            opcode | short(rs1, false)? << 7 | scattered(imm, &fields)
        }
        Op::Jal { rd: rd @ (ZERO | RA), distance: distance @ -2048..2048 } if distance % 2 == 0 => {
            let fields = [(11, 11, 12), (4, 4, 11), (9, 8, 9), (10, 10, 8), (6, 6, 7), (7, 7, 6), (3, 1, 3), (5, 5, 2)];
            scattered(distance as u32, &fields) | if rd == RA { 0x2001 } else { 0xa001 }
        }
        Op::Jalr { rd: rd @ (ZERO | RA), base, offset: 0 } => full(base)? << 7 | if rd == RA { 0x9002 } else { 0x8002 },
        Op::Unimp => 0,
        _ => return None,
    };
    Some(bits as u16)
}

fn scattered(imm: u32, fields: &[(u32, u32, u32)]) -> u32 {
    fields.iter().fold(0, |bits, &(high, low, to)| bits | moved(imm, high, low, to))
}

fn add_immediate(rd: Reg, rs: Reg, imm: i32) -> Option<u32> {
    Some(match imm {
        -32..32 if rs == ZERO => with_immediate(0x4001, full(rd)?, imm),
        0 => 0x8002 | full(rd)? << 7 | full(rs)? << 2,
        -32..32 if rd == rs => with_immediate(0x0001, full(rd)?, imm),
        -512..512 if (rd, rs) == (SP, SP) && imm % 16 == 0 => {
            0x6101 | scattered(imm as u32, &[(9, 9, 12), (4, 4, 6), (6, 6, 5), (8, 7, 3), (5, 5, 2)])
        }
        4..1024 if rs == SP && imm % 4 == 0 => {
            short(rd, false)? << 2 | scattered(imm as u32, &[(5, 4, 11), (9, 6, 7), (2, 2, 6), (3, 3, 5)])
        }
        _ => return None,
    })
}

fn access(stores: bool, width: Width, reg: Reg, base: Reg, offset: i32) -> Option<u32> {
    let is_float = width == Width::Float;
    let imm = u32::try_from(offset).ok().filter(|imm| imm % 4 == 0 && (is_float || width == Width::Word))?;
    let funct3 = (u32::from(stores) << 2 | 2 | u32::from(is_float)) << 13;
    let number = if is_float { FLOAT } else { GENERAL }.contains(reg).then_some(reg.index() as u32 & 31)?;
    match (base, imm) {
        (SP, ..256) if stores => Some(funct3 | 2 | number << 2 | scattered(imm, &[(5, 2, 9), (7, 6, 7)])),
        (SP, ..256) if reg != ZERO => {
            Some(funct3 | 2 | number << 7 | scattered(imm, &[(5, 5, 12), (4, 2, 4), (7, 6, 2)]))
        }
        (_, ..128) => {
            let registers = short(base, false)? << 7 | short(reg, is_float)? << 2;
            Some(funct3 | registers | scattered(imm, &[(5, 3, 10), (2, 2, 6), (6, 6, 5)]))
        }
        _ => None,
    }
}
