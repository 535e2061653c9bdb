//! The allowed part of the opcode maps, for instructions without VEX.

use super::form::Field::*;
use super::form::Map::*;
use super::form::{Form, OPAQUE, Op, Opcode, Prefix, Shift};
use super::{RAX, RCX, RDX};

/// `adc` and `sbb` are left out.
fn arithmetic(row: u8) -> Option<Op> {
    match row {
        0 => Some(Op::Add),
        1 => Some(Op::Or),
        4 => Some(Op::And),
        5 => Some(Op::Subtract),
        6 => Some(Op::Xor),
        7 => Some(Op::Compare),
        _ => None,
    }
}

fn shift(extension: u8) -> Option<Op> {
    match extension {
        4 => Some(Op::Shift(Shift::Left)),
        5 => Some(Op::Shift(Shift::Right)),
        7 => Some(Op::Shift(Shift::Arithmetic)),
        _ => None,
    }
}

pub fn form(opcode: Opcode) -> Option<Form> {
    let Opcode { prefix, map, byte, is_wide, modrm } = opcode;
    // Most instructions are allowed with only 32 or 64 bits.
    let long = if is_wide { 8 } else { 4 };
    let form = match (prefix, map, byte) {
        (Prefix::None | Prefix::X66, ..) => plain(opcode, long)?,
        (Prefix::F3, X0F, 0x1e) if modrm == 0xfa => Form::new(Op::Nop, &[Suffix], 4),
        (Prefix::F3, X0F, 0xb8 | 0xbc) => Form::new(Op::CountBits, &[G, E], long),
        (Prefix::F3, X0F, 0xbd) => Form::new(Op::LeadingZeros, &[G, E], long),
        (Prefix::NoTrack, OneByte, 0xff) if opcode.extension() == 4 => Form::new(Op::Jump, &[R], 4).with_rm(8),
        _ => return None,
    };
    (prefix != Prefix::X66 || form.size == 2).then_some(form)
}

fn plain(opcode: Opcode, long: u32) -> Option<Form> {
    let Opcode { prefix, map, byte, modrm, .. } = opcode;
    let any = if prefix == Prefix::X66 && long == 4 { 2 } else { long };
    let paired = if byte & 1 == 0 { 1 } else { any };
    // These work on 64 bits, and take no prefix of size.
    let whole = |op, fields| Form::new(op, fields, 4).with_rm(8);
    let (extension, condition) = (opcode.extension(), byte & 15);
    Some(match (map, byte, extension) {
        (OneByte, 0x00..=0x3f, _) => match byte & 7 {
            0 | 1 => Form::new(arithmetic(byte >> 3)?, &[E, G], paired),
            2 | 3 => Form::new(arithmetic(byte >> 3)?, &[G, E], paired),
            4 | 5 => Form::new(arithmetic(byte >> 3)?, &[Fixed(RAX), Iz], paired),
            _ => return None,
        },
        (OneByte, 0x50..=0x57, _) => whole(Op::Push, &[Z]),
        (OneByte, 0x58..=0x5f, _) => whole(Op::Pop, &[Z]),
        (OneByte, 0x63, _) if long == 8 => Form::new(Op::MoveSigned, &[G, E], 8).with_rm(4),
        (OneByte, 0x69, _) => Form::new(Op::Multiply, &[G, E, Iz], long),
        (OneByte, 0x6b, _) => Form::new(Op::Multiply, &[G, E, Ib], long),
        (OneByte, 0x70..=0x7f, _) => whole(Op::JumpIf(condition), &[J(1)]),
        (OneByte, 0x80 | 0x81, _) => Form::new(arithmetic(extension)?, &[E, Iz], paired),
        (OneByte, 0x83, _) => Form::new(arithmetic(extension)?, &[E, Ib], any),
        (OneByte, 0x84 | 0x85, _) => Form::new(Op::Test, &[E, G], paired),
        (OneByte, 0x88 | 0x89, _) => Form::new(Op::Move, &[E, G], paired),
        (OneByte, 0x8a | 0x8b, _) => Form::new(Op::Move, &[G, E], paired),
        (OneByte, 0x8d, _) => Form::new(Op::Lea, &[G, M], long),
        (OneByte, 0x8f, 0) => whole(Op::Pop, &[E]),
        (OneByte, 0x90, _) => Form::new(Op::Nop, &[], any.min(4)),
        (OneByte, 0x99, _) => Form::new(Op::SpreadSign, &[Fixed(RDX), Fixed(RAX)], long),
        (OneByte, 0xa8 | 0xa9, _) => Form::new(Op::Test, &[Fixed(RAX), Iz], paired),
        (OneByte, 0xb8..=0xbf, _) => Form::new(Op::Move, &[Z, Iv], long),
        (OneByte, 0xc1, _) => Form::new(shift(extension)?, &[R, R, Ib], long),
        (OneByte, 0xc3, _) => whole(Op::Return, &[]),
        (OneByte, 0xc6 | 0xc7, 0) => Form::new(Op::Move, &[E, Iz], paired),
        (OneByte, 0xd1, _) => Form::new(shift(extension)?, &[R, R, One], long),
        (OneByte, 0xd3, _) => Form::new(shift(extension)?, &[R, R, Fixed(RCX)], long),
        (OneByte, 0xe8, _) => whole(Op::Call, &[J(4)]),
        (OneByte, 0xe9, _) => whole(Op::Jump, &[J(4)]),
        (OneByte, 0xeb, _) => whole(Op::Jump, &[J(1)]),
        (OneByte, 0xf6 | 0xf7, 0) => Form::new(Op::Test, &[E, Iz], paired),
        (OneByte, 0xf7, 2) => Form::new(Op::Not, &[E], long),
        (OneByte, 0xf7, 3) => Form::new(Op::Negate, &[E], long),
        (OneByte, 0xf7, 4) => {
            Form::new(Op::MultiplyWide { keeps_flags: false }, &[Fixed(RDX), Fixed(RAX), Fixed(RAX), E], long)
        }
        (OneByte, 0xf7, 5 | 7) => Form::new(Op::SignedWide, &[E], long),
        (OneByte, 0xf7, 6) => Form::new(Op::Divide, &[E], long),
        (OneByte, 0xff, 2) => whole(Op::Call, &[E]),
        (OneByte, 0xff, 4) => whole(Op::Jump, &[E]),
        (OneByte, 0xff, 6) => whole(Op::Push, &[E]),

        (X0F, 0x01, _) if modrm == 0xd0 => Form::new(Op::Xgetbv, &[Suffix], 4),
        (X0F, 0x1f, 0) => Form::new(Op::Nop, &[M], any.min(4)),
        (X0F, 0x40..=0x4f, _) => Form::new(Op::MoveIf(condition), &[G, E], long),
        (X0F, 0x80..=0x8f, _) => whole(Op::JumpIf(condition), &[J(4)]),
        (X0F, 0x90..=0x9f, 0) => Form::new(Op::SetIf(condition), &[E], 1),
        (X0F, 0xa2, _) => Form::new(Op::Cpuid, &[], 4),
        // With memory, a register's bit number would reach beyond the operand.
        (X0F, 0xa3, _) => Form::new(Op::OpaqueTest, &[R, G], long),
        (X0F, 0xba, 4) => Form::new(Op::OpaqueTest, &[R, Ib], long),
        // `ldmxcsr` and `stmxcsr`.
        (X0F, 0xae, 2) => Form::new(OPAQUE, &[Mxcsr, M], 4),
        (X0F, 0xae, 3) => Form::new(OPAQUE, &[M, Mxcsr], 4),
        (X0F, 0xaf, _) => Form::new(Op::Multiply, &[G, G, E], long),
        (X0F, 0xb6 | 0xb7, _) => Form::new(Op::Move, &[G, E], long).with_rm(1 << (byte & 1)),
        (X0F, 0xbe | 0xbf, _) => Form::new(Op::MoveSigned, &[G, E], long).with_rm(1 << (byte & 1)),
        // `bswap` and `movbe`.
        (X0F, 0xc8..=0xcf, _) => Form::new(OPAQUE, &[Z], long),
        (X0F38, 0xf0, _) => Form::new(OPAQUE, &[G, M], long),
        (X0F38, 0xf1, _) => Form::new(OPAQUE, &[M, G], long),
        _ => return None,
    })
}
