//! Passes over machine code.

mod expand;
mod flags;
mod loads;
mod predicate;
mod steps;

use planish_mach::{Code, layout, tails, unroll};

use crate::Options;
use crate::inst::Inst;

pub fn before_allocation(code: &mut Code<Inst>) {
    for block in code.blocks.values_mut() {
        flags::drop_repeated_comparisons(&mut block.insts);
    }
}

pub fn after_allocation(code: &mut Code<Inst>, options: Options) {
    for block in code.blocks.values_mut() {
        expand::expand(&mut block.insts, options.for_size);
    }
    layout::skip_empty_blocks(code);
    layout::merge_blocks(code);
    if !options.optimize {
        return;
    }
    for block in code.blocks.values_mut() {
        steps::fold_steps(&mut block.insts, options.for_size);
        flags::reuse_flags(&mut block.insts, options.for_size);
        if !options.for_size {
            loads::cluster_loads(&mut block.insts);
        }
    }
    predicate::predicate(code, options.for_size);
}

pub fn with_frame(code: &mut Code<Inst>, options: Options) {
    if !options.for_size {
        unroll::unroll(code);
    } else if options.shares_code {
        tails::merge_tails(code);
    }
    tails::duplicate_tails(code, options.for_size);
}
