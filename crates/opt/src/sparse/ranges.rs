//! Gives a copy or a fill of unknown length a quick path, for when it is no longer than a tail and the cache has its
//! addresses. Its bounds checks stay.

use planish_ir::{Args, Edge, Function, Op, Space, SparseMemory, Type};

use super::{Key, leave_above, require_hit, translate};
use crate::edit::{Expansion, expand};

pub fn translate_short_ranges(function: &mut Function, memory: &SparseMemory) {
    let rare = function.rare_blocks();
    let likely = function.blocks.iter().filter(|&(block, _)| !rare[block]).flat_map(|(_, data)| &data.insts);
    let mut chosen = Vec::from_iter(likely.copied().filter(|&inst| {
        matches!(function.op(inst), Op::Copy(Space::Sparse) | Op::Fill(Space::Sparse))
            && function.as_constant(function.args(inst)[2]).is_none()
    }));
    chosen.sort_unstable();
    expand(function, |builder, inst| {
        if chosen.binary_search(&inst).is_err() {
            return Expansion::Keep;
        }
        let (op, args) = (builder.function.op(inst), Args::from_slice(builder.function.args(inst)));
        let (quick, addresses) =
            if let Op::Copy(_) = op { (Op::Copy(Space::Linear), 2) } else { (Op::Fill(Space::Linear), 1) };
        let [slow, join] = [(); 2].map(|()| builder.function.add_block(&[]));
        leave_above(builder, SparseMemory::TAIL, args[2], Edge::cold(slow, &[]));
        let mut native = args.clone();
        for address in &mut native[..addresses] {
            let sum = translate(builder, memory, Key::of(*address));
            *address = require_hit(builder, memory, sum, SparseMemory::TAIL, Edge::cold(slow, &[]));
        }
        for (block, op, args) in [(builder.block, quick, native), (slow, op, args)] {
            builder.block = block;
            builder.inst(op, Type::Void, &args);
            builder.jump(join, &[]);
        }
        builder.block = join;
        Expansion::Drop
    });
}
