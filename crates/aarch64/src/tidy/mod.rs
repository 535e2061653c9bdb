//! Passes over machine code.

mod flags;
mod pairs;

use planish_mach::{At, Code, Options, layout, tails};

use crate::immediate;
use crate::inst::Inst;
use crate::neon::{Elem, Neon, NeonOp};

pub fn before_allocation(code: &mut Code<Inst>, options: Options) {
    for block in code.blocks.values_mut() {
        flags::reuse_flags(&mut block.insts);
        pairs::pair(&mut block.insts, options.shares_code);
    }
}

/// Spells out the values that the allocator had to see as one instruction, and drops the blocks that are left idle.
pub fn after_allocation(code: &mut Code<Inst>) {
    for block in code.blocks.values_mut() {
        for At { inst, origin } in std::mem::take(&mut block.insts) {
            match inst {
                Inst::Constant { rd, bits } => block.insts.extend(At::all(immediate::moves(rd, bits), origin)),
                Inst::Anchor { rd, base, offset } => {
                    block.insts.extend(At::all(immediate::add(rd, base, offset), origin))
                }
                Inst::Blend { rd, mask, ones, zeros, .. } => {
                    let (op, rn, rm) = match () {
                        () if rd == zeros => (NeonOp::Bit, ones, mask),
                        () if rd == ones => (NeonOp::Bif, zeros, mask),
                        () => (NeonOp::Bsl, ones, zeros),
                    };
                    let lacks_mask = op == NeonOp::Bsl && rd != mask;
                    let copy = lacks_mask.then(|| Neon { rd, ..Neon::copy(mask) });
                    let blend = Neon { rd, tied: rd, ..Neon::binary(op, Elem::B, rn, rm) };
                    block.insts.extend(At::all(copy.into_iter().chain([blend]).map(Inst::Neon), origin));
                }
                inst => block.insts.push(At { inst, origin }),
            }
        }
    }
    layout::skip_empty_blocks(code);
    layout::merge_blocks(code);
}

pub fn with_frame(code: &mut Code<Inst>, options: Options) {
    code.blocks.values_mut().for_each(|block| pairs::pair(&mut block.insts, options.shares_code));
    if options.for_size && options.shares_code {
        tails::merge_tails(code);
    }
    tails::duplicate_tails(code, options.for_size);
}
