//! Passes over machine code.

mod align;
mod expand;
mod flags;
mod reloads;

use planish_mach::liveness;

use crate::inst::Inst;
pub use align::align_loops;

type Pass = planish_mach::passes::MachinePass<Inst>;

pub const BEFORE_ALLOCATION: &[Pass] =
    &[Pass::optional("repeated-comparisons", |code, _| code.each_block(flags::drop_repeated_comparisons))];

pub const AFTER_ALLOCATION: &[Pass] = &[
    Pass::optional("fold-reloads", |code, _| {
        let exits = liveness::at_exits(code, Inst::touched);
        code.blocks.iter_mut().for_each(|(block, data)| reloads::fold_reloads(&mut data.insts, exits[block]));
    }),
    Pass::required("expand", |code, _| code.each_block(expand::expand)),
    Pass::JOIN_BLOCKS,
    Pass::optional("reuse-flags", |code, _| {
        code.each_block(|insts| {
            flags::delay_counter(insts);
            flags::reuse_flags(insts);
            flags::use_dead_flags(insts);
        });
    }),
];
