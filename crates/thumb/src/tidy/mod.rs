//! Passes over machine code.

mod copies;
mod dispatch;
mod expand;
mod flags;
mod loads;
mod predicate;
mod steps;

use crate::inst::Inst;

type Pass = planish_mach::passes::MachinePass<Inst>;

pub const BEFORE_ALLOCATION: &[Pass] =
    &[Pass::optional("repeated-comparisons", |code, _| code.each_block(flags::drop_repeated_comparisons))];

pub const AFTER_ALLOCATION: &[Pass] = &[
    Pass::required("expand", |code, options| code.each_block(|insts| expand::expand(insts, options.for_size))),
    Pass::JOIN_BLOCKS,
    Pass::optional("copies-back", |code, _| code.each_block(copies::drop_copies_back)),
    Pass::optional("fold-steps", |code, options| code.each_block(|insts| steps::fold_steps(insts, options.for_size))),
    Pass::optional("reuse-flags", |code, options| code.each_block(|insts| flags::reuse_flags(insts, options.for_size))),
    Pass::optional("cluster-loads", |code, _| code.each_block(|insts| loads::cluster_loads(insts)))
        .only_if(|it| !it.for_size),
    Pass::optional("predicate", |code, options| predicate::predicate(code, options.for_size)),
];

pub const WITH_FRAME: &[Pass] = &[
    Pass::UNROLL,
    Pass::MERGE_TAILS,
    Pass::DUPLICATE_TAILS,
    Pass::optional("thread-switches", |code, _| dispatch::thread_switches(code)),
];
