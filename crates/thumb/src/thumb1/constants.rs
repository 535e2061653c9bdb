//! Chooses how code for size makes each constant that takes two instructions.
//!
//! Until here such a constant is one `movs` with a large immediate. A load from a pool takes two bytes less, and the
//! literal four more, so that pays from the third use which one pool serves.

use planish_mach::At;
use rustc_hash::FxHashMap;

use super::expand::constant;
use crate::emit;
use crate::inst::{Inst, Op, Operand};

const LEAST_USES: usize = 3;

/// Uses this close are likely to share a pool.
const NEAR_BYTES: u32 = 500;

pub fn lower(insts: &mut Vec<At<Inst>>) {
    if !insts.iter().any(|inst| matches!(inst.op, Op::Mov { src: Operand::Imm(256..), .. })) {
        return;
    }
    // For each constant, the offset of each use. A load that is there already has paid for the literal.
    let (mut uses, mut offset) = (FxHashMap::<u32, Vec<(u32, usize)>>::default(), 0);
    let offsets = Vec::from_iter(insts.iter().map(|inst| {
        match inst.op {
            Op::Mov { src: Operand::Imm(bits @ 256..), .. } => uses.entry(bits).or_default().push((offset, 1)),
            Op::Literal { bits, .. } => uses.entry(bits).or_default().push((offset, LEAST_USES)),
            _ => {}
        }
        offset += emit::size(&inst.op, false);
        offset
    }));
    let is_popular = |bits, offset: u32| {
        let all = &uses[&bits];
        let nearby = all[all.partition_point(|it| it.0 + NEAR_BYTES < offset)..]
            .iter()
            .take_while(|it| it.0 <= offset + NEAR_BYTES);
        nearby.take(LEAST_USES).map(|it| it.1).sum::<usize>() >= LEAST_USES
    };
    for (At { inst, origin }, offset) in std::mem::take(insts).into_iter().zip(offsets) {
        match inst.op {
            Op::Mov { rd, src: Operand::Imm(bits @ 256..), .. } if is_popular(bits, offset) => {
                insts.push(At::new(Op::Literal { rd, bits }, origin))
            }
            Op::Mov { rd, src: Operand::Imm(bits @ 256..), .. } => insts.extend(At::all(constant(rd, bits), origin)),
            _ => insts.push(At { inst, origin }),
        }
    }
}
