//! Turns short copies and fills of guest memory, of a constant length, into loads and stores.

use planish_ir::{Access, Function, Op, Space, Type, Value};
use planish_target::Unaligned;

use crate::edit::{Expansion, expand};
use crate::{Context, Level};

/// The accesses that cover `bytes`. The last word may overlap the one before, unless that would misalign it.
fn pieces(bytes: u64, word: u64, unaligned: Unaligned) -> Vec<Access> {
    if unaligned.is_strict() {
        let width = |offset: u64| word.min(1 << (bytes - offset).ilog2());
        let offsets = std::iter::successors(Some(0), |&offset| (offset < bytes).then(|| offset + width(offset)));
        let offsets = offsets.take_while(|&offset| offset < bytes);
        return offsets.map(|offset| Access::new(Space::Linear, width(offset) as u8, offset as i32)).collect();
    }
    let width = word.min(1 << bytes.max(1).ilog2());
    let offsets = (0..bytes).step_by(width as usize).map(|offset| offset.min(bytes - width));
    offsets.map(|offset| Access::new(Space::Linear, width as u8, offset as i32)).collect()
}

pub fn inline_short_copies(function: &mut Function, context: &Context) {
    let target = context.target;
    // A word that may be misaligned takes more bytes than the call.
    if target.memory.unaligned.is_strict() && context.level != Level::Speed {
        return;
    }
    // A copy holds all its words in registers at once, since its ranges may overlap.
    let longest = |for_speed| if for_speed { (target.tuning.spare_registers.into(), 24) } else { (2, 4) };
    let has_copies = || function.ops().any(|op| matches!(op, Op::Copy(_) | Op::Fill(_)));
    let rare = if function.heat.is_some() && has_copies() { function.rare_blocks() } else { Default::default() };
    expand(function, |builder, inst| {
        let (op @ (Op::Copy(Space::Linear) | Op::Fill(Space::Linear)), &[to, from, bytes]) =
            (builder.function.op(inst), builder.function.args(inst))
        else {
            return Expansion::Keep;
        };
        let is_copy = matches!(op, Op::Copy(_));
        let (longest_copy, longest_fill) = longest(context.level == Level::Speed && !rare[builder.block]);
        let longest: u64 = if is_copy { longest_copy } else { longest_fill };
        let mut types = [target.word].into_iter().chain((is_copy && target.has_vectors()).then_some(Type::V128));
        let Some(bytes) = builder.function.as_constant(bytes) else { return Expansion::Keep };
        let Some(ty) = types.find(|ty| bytes <= longest * u64::from(ty.bytes())) else {
            return Expansion::Keep;
        };
        let pieces = pieces(bytes, ty.bytes().into(), target.memory.unaligned);
        let words: Vec<Value> = if is_copy {
            pieces.iter().map(|&access| builder.load(ty, access, from)).collect()
        } else {
            let byte = builder.binary_with(Op::And, from, 0xff);
            let byte = if ty == Type::I64 { builder.inst(Op::ExtendU, ty, &[byte]) } else { byte };
            vec![builder.binary_with(Op::Mul, byte, u64::MAX / 0xff); pieces.len()]
        };
        pieces.into_iter().zip(words).for_each(|(access, word)| builder.store(access, to, word));
        Expansion::Drop
    });
}
