//! Passes over machine code.

mod flags;
mod pairs;

use planish_mach::At;

use crate::immediate;
use crate::inst::Inst;
use crate::neon::{Elem, Neon, NeonOp};

type Pass = planish_mach::passes::MachinePass<Inst>;

pub const REUSE_FLAGS: Pass = Pass::optional("reuse-flags", |code, _| code.each_block(flags::reuse_flags));
pub const PAIR_ACCESSES: Pass =
    Pass::optional("pair-accesses", |code, options| code.each_block(|insts| pairs::pair(insts, options.shares_code)));
pub const EXPAND: Pass = Pass::required("expand", |code, _| code.each_block(expand));

/// Expands the values that the allocator had to see as one instruction.
fn expand(insts: &mut Vec<At<Inst>>) {
    for At { inst, origin } in std::mem::take(insts) {
        match inst {
            Inst::Constant { rd, bits } => insts.extend(At::all(immediate::moves(rd, bits), origin)),
            Inst::Anchor { rd, base, offset } => insts.extend(At::all(immediate::add(rd, base, offset), origin)),
            Inst::Blend { rd, mask, ones, zeros, .. } => {
                let (op, rn, rm) = match () {
                    () if rd == zeros => (NeonOp::Bit, ones, mask),
                    () if rd == ones => (NeonOp::Bif, zeros, mask),
                    () => (NeonOp::Bsl, ones, zeros),
                };
                let lacks_mask = op == NeonOp::Bsl && rd != mask;
                let copy = lacks_mask.then(|| Neon { rd, ..Neon::copy(mask) });
                let blend = Neon { rd, tied: rd, ..Neon::binary(op, Elem::B, rn, rm) };
                insts.extend(At::all(copy.into_iter().chain([blend]).map(Inst::Neon), origin));
            }
            inst => insts.push(At { inst, origin }),
        }
    }
}
