//! Turns short copies and fills of guest memory, of a constant length, into loads and stores.

use planish_ir::{Access, Function, Op, Space, Type, Value};

use crate::Level;
use crate::edit::{Expansion, expand};

/// The accesses that cover `bytes`. The last word may overlap the one before.
fn pieces(bytes: u64) -> Vec<Access> {
    let width = if bytes >= 4 { 4 } else { 1 << (bytes / 2) };
    let offsets = (0..bytes).step_by(width as usize).map(|offset| offset.min(bytes - width));
    offsets
        .map(|offset| Access { space: Space::Linear, bytes: width as u8, signed: false, offset: offset as i32 })
        .collect()
}

pub fn inline_short_copies(function: &mut Function, level: Level) {
    // A copy holds all its words in registers at once, since its ranges may overlap.
    let (longest_copy, longest_fill) = if level == Level::Speed { (40, 96) } else { (8, 16) };
    expand(function, |builder, inst| {
        let (op @ (Op::Copy(Space::Linear) | Op::Fill(Space::Linear)), &[to, from, bytes]) =
            (builder.function.op(inst), builder.function.args(inst))
        else {
            return Expansion::Keep;
        };
        let is_copy = matches!(op, Op::Copy(_));
        let longest = if is_copy { longest_copy } else { longest_fill };
        let Some(pieces) = builder.function.as_constant(bytes).filter(|&bytes| bytes <= longest).map(pieces) else {
            return Expansion::Keep;
        };
        let words: Vec<Value> = if is_copy {
            pieces.iter().map(|&access| builder.load(Type::I32, access, from)).collect()
        } else {
            let byte = builder.binary_with(Op::And, from, 0xff);
            vec![builder.binary_with(Op::Mul, byte, 0x0101_0101); pieces.len()]
        };
        pieces.into_iter().zip(words).for_each(|(access, word)| builder.store(access, to, word));
        Expansion::Drop
    });
}
