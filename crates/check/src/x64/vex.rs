//! The allowed part of the opcode maps, for instructions with VEX and a vector length of 128.

use super::RDX;
use super::form::Field::*;
use super::form::Prefix::{self, F2, F3, X66};
use super::form::{Field, Form, Map, OPAQUE, Op, Opcode, Shift};

/// No prefix, as the manuals write it.
const NP: Prefix = Prefix::None;

pub fn form(opcode: Opcode) -> Option<Form> {
    let long = if opcode.is_wide { 8 } else { 4 };
    match opcode.map {
        Map::OneByte => None,
        Map::X0F => map_0f(opcode, long),
        Map::X0F38 => map_0f38(opcode, long),
        Map::X0F3A => map_0f3a(opcode, long),
    }
}

/// An operation whose result is not followed, and whose operand in memory has so many bytes. W must be 0.
fn vector(fields: &'static [Field], bytes: u32) -> Form {
    Form::new(OPAQUE, fields, 4).with_rm(bytes)
}

fn map_0f(opcode: Opcode, long: u32) -> Option<Form> {
    // For arithmetic on floats, the prefix chooses between a vector, a single and a double.
    let floats = match opcode.prefix {
        F3 => 4,
        F2 => 8,
        _ => 16,
    };
    Some(match (opcode.prefix, opcode.byte) {
        // Moves.
        (NP, 0x10) => vector(&[V, W], 16),
        (NP, 0x11) => vector(&[W, V], 16),
        (F3 | F2, 0x10) => vector(&[V, M], floats),
        (F3 | F2, 0x11) => vector(&[M, V], floats),
        (NP, 0x12 | 0x16) => vector(&[V, H, M], 8),
        (F2, 0x12) => vector(&[V, W], 8),
        (NP, 0x17) => vector(&[M, V], 8),
        (NP, 0x28 | 0x29) => vector(&[V, U], 16),
        (X66, 0x6e) => Form::new(OPAQUE, &[V, E], long),
        (X66, 0x7e) => Form::new(OPAQUE, &[E, V], long),
        // Conversions.
        (F3 | F2, 0x2a) => Form::new(OPAQUE, &[V, H, E], long),
        (F3 | F2, 0x2c) => Form::new(OPAQUE, &[G, W], long).with_rm(floats),
        (NP, 0x5a) | (F3, 0xe6) => vector(&[V, W], 8),
        (X66, 0x5a | 0xe6) | (NP | F3, 0x5b) => vector(&[V, W], 16),
        (F3 | F2, 0x5a) => vector(&[V, H, W], floats),
        // Arithmetic on floats.
        (NP, 0x2e) => Form::new(Op::OpaqueTest, &[V, W], 4),
        (X66, 0x2e) => Form::new(Op::OpaqueTest, &[V, W], 4).with_rm(8),
        (NP | X66, 0x51) => vector(&[V, W], 16),
        (F3 | F2, 0x51) | (NP, 0x54..=0x57) | (_, 0x58 | 0x59 | 0x5c..=0x5f) => vector(&[V, H, W], floats),
        (_, 0xc2) | (NP, 0xc6) => vector(&[V, H, W, Ib], floats),
        // `movmskps`, `movmskpd`, `pmovmskb`, `pextrw` and `pinsrw`.
        (NP, 0x50) => Form::new(Op::Opaque(0xf), &[G, U], 4),
        (X66, 0x50) => Form::new(Op::Opaque(0x3), &[G, U], 4),
        (X66, 0xd7) => Form::new(Op::Opaque(0xffff), &[G, U], 4),
        (X66, 0xc5) => Form::new(Op::Opaque(0xffff), &[G, U, Ib], 4),
        (X66, 0xc4) => vector(&[V, H, E, Ib], 2),
        // Shuffles, shifts and arithmetic on integers.
        (X66 | F3 | F2, 0x70) => vector(&[V, W, Ib], 16),
        (X66, 0x71 | 0x72) if matches!(opcode.extension(), 2 | 4 | 6) => vector(&[H, U, Ib], 16),
        (X66, 0x73) if matches!(opcode.extension(), 2 | 3 | 6 | 7) => vector(&[H, U, Ib], 16),
        // A processor may fetch only the half that it unpacks, so the rest could lie in guard pages.
        (X66, 0x60..=0x62 | 0x68..=0x6a | 0x6c | 0x6d) => vector(&[V, H, Local], 16),
        (X66, 0x60..=0x6d | 0x74..=0x76 | 0xd1..=0xd5 | 0xd8..=0xe5 | 0xe8..=0xef | 0xf1..=0xf6 | 0xf8..=0xfe) => {
            vector(&[V, H, W], 16)
        }
        _ => return None,
    })
}

fn map_0f38(opcode: Opcode, long: u32) -> Option<Form> {
    Some(match (opcode.prefix, opcode.byte) {
        (X66, 0x00..=0x0b | 0x28 | 0x29 | 0x2b | 0x37..=0x40 | 0x45..=0x47) => vector(&[V, H, W], 16),
        (X66, 0x17) => Form::new(Op::OpaqueTest, &[V, W], 4).with_rm(16),
        (X66, 0x1c..=0x1e) => vector(&[V, W], 16),
        // Extensions and broadcasts, by the size of their source.
        (X66, 0x13 | 0x20 | 0x23 | 0x25 | 0x30 | 0x33 | 0x35 | 0x59) => vector(&[V, W], 8),
        (X66, 0x18 | 0x21 | 0x24 | 0x31 | 0x34 | 0x58) => vector(&[V, W], 4),
        (X66, 0x22 | 0x32 | 0x79) => vector(&[V, W], 2),
        (X66, 0x78) => vector(&[V, W], 1),
        // Packed FMA, in which W chooses the precision.
        (X66, 0x98 | 0x9c | 0xb8 | 0xbc) => Form::new(OPAQUE, &[V, H, W], long).with_rm(16),
        // BMI.
        (NP, 0xf2) => Form::new(Op::AndNot, &[G, B, E], long),
        (NP, 0xf3) if opcode.extension() == 1 => Form::new(Op::ClearLowestBit, &[B, E], long),
        (NP, 0xf3) if opcode.extension() == 3 => Form::new(Op::KeepLowestBit, &[B, E], long),
        (F2, 0xf6) => Form::new(Op::MultiplyWide { keeps_flags: true }, &[G, B, Fixed(RDX), E], long),
        (X66, 0xf7) => Form::new(Op::ShiftQuietly(Shift::Left), &[G, E, B], long),
        (F2, 0xf7) => Form::new(Op::ShiftQuietly(Shift::Right), &[G, E, B], long),
        (F3, 0xf7) => Form::new(Op::ShiftQuietly(Shift::Arithmetic), &[G, E, B], long),
        _ => return None,
    })
}

fn map_0f3a(opcode: Opcode, long: u32) -> Option<Form> {
    Some(match (opcode.prefix, opcode.byte) {
        // Blends and `palignr`.
        (X66, 0x02 | 0x0c | 0x0e | 0x0f | 0x4a..=0x4c) => vector(&[V, H, W, Ib], 16),
        // Rounding.
        (X66, 0x08 | 0x09) => vector(&[V, W, Ib], 16),
        (X66, 0x0a) => vector(&[V, H, W, Ib], 4),
        (X66, 0x0b) => vector(&[V, H, W, Ib], 8),
        (X66, 0x1d) => vector(&[W, V, Ib], 8),
        // Lanes. A general register is used as 32 bits even where memory is used as 8 or 16.
        (X66, 0x14) if opcode.modrm >= 0xc0 => Form::new(Op::Opaque(0xff), &[R, V, Ib], 4),
        (X66, 0x15) if opcode.modrm >= 0xc0 => Form::new(Op::Opaque(0xffff), &[R, V, Ib], 4),
        (X66, 0x14) => vector(&[M, V, Ib], 1),
        (X66, 0x15) => vector(&[M, V, Ib], 2),
        (X66, 0x16) => Form::new(OPAQUE, &[E, V, Ib], long),
        (X66, 0x20) => vector(&[V, H, E, Ib], if opcode.modrm >= 0xc0 { 4 } else { 1 }),
        (X66, 0x21) => vector(&[V, H, W, Ib], 4),
        (X66, 0x22) => Form::new(OPAQUE, &[V, H, E, Ib], long),
        // `rorx`.
        (F2, 0xf0) => Form::new(OPAQUE, &[G, E, Ib], long),
        _ => return None,
    })
}
