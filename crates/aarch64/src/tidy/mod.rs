//! Passes over machine code.

mod flags;
mod pairs;

use planish_mach::{Code, layout, tails};

use crate::immediate;
use crate::inst::Inst;
use crate::neon::{Elem, Neon, NeonOp};

pub fn before_allocation(code: &mut Code<Inst>) {
    for block in code.blocks.values_mut() {
        flags::reuse_flags(&mut block.insts);
        pairs::pair(&mut block.insts);
    }
}

/// Spells out the values that the allocator had to see as one instruction, and drops the blocks that are left idle.
pub fn after_allocation(code: &mut Code<Inst>) {
    for block in code.blocks.values_mut() {
        for inst in std::mem::take(&mut block.insts) {
            match inst {
                Inst::Constant { rd, bits } => block.insts.extend(immediate::moves(rd, bits)),
                Inst::Anchor { rd, base, offset } => block.insts.extend(immediate::add(rd, base, offset)),
                Inst::Blend { rd, mask, ones, zeros, .. } => {
                    let (op, rn, rm) = match () {
                        () if rd == zeros => (NeonOp::Bit, ones, mask),
                        () if rd == ones => (NeonOp::Bif, zeros, mask),
                        () => (NeonOp::Bsl, ones, zeros),
                    };
                    let lacks_mask = op == NeonOp::Bsl && rd != mask;
                    block.insts.extend(lacks_mask.then(|| Inst::Neon(Neon { rd, ..Neon::copy(mask) })));
                    block.insts.push(Inst::Neon(Neon { rd, tied: rd, ..Neon::binary(op, Elem::B, rn, rm) }));
                }
                inst => block.insts.push(inst),
            }
        }
    }
    layout::skip_empty_blocks(code);
    layout::merge_blocks(code);
}

pub fn with_frame(code: &mut Code<Inst>, for_size: bool) {
    code.blocks.values_mut().for_each(|block| pairs::pair(&mut block.insts));
    if for_size {
        tails::merge_tails(code);
    }
    tails::duplicate_tails(code, for_size);
}
