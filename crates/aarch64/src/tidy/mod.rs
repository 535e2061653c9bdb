//! Passes over machine code.

mod flags;
mod pairs;

use planish_mach::{Code, layout, tails};

use crate::immediate;
use crate::inst::Inst;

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
