//! Passes over machine code.

mod align;
mod expand;
mod flags;
mod reloads;

use planish_mach::{At, Code, Options, layout, linearize, liveness, tails};

use crate::inst::Inst;

pub fn before_allocation(code: &mut Code<Inst>) {
    for block in code.blocks.values_mut() {
        flags::drop_repeated_comparisons(&mut block.insts);
    }
}

pub fn after_allocation(code: &mut Code<Inst>, options: Options) {
    if options.optimize {
        let exits = liveness::at_exits(code, Inst::touched);
        for (block, data) in code.blocks.iter_mut() {
            reloads::fold_reloads(&mut data.insts, exits[block]);
        }
    }
    for block in code.blocks.values_mut() {
        expand::expand(&mut block.insts);
    }
    layout::skip_empty_blocks(code);
    layout::merge_blocks(code);
    if options.optimize {
        for block in code.blocks.values_mut() {
            flags::delay_counter(&mut block.insts);
            flags::reuse_flags(&mut block.insts);
            flags::use_dead_flags(&mut block.insts);
        }
    }
}

/// Takes a function that has its frame.
pub fn into_line(mut code: Code<Inst>, options: Options) -> Vec<At<Inst>> {
    if options.optimize {
        if options.for_size && options.shares_code {
            tails::merge_tails(&mut code);
        }
        tails::duplicate_tails(&mut code, options.for_size);
    }
    let frequencies = code.blocks.iter().map(|(block, data)| (block, data.frequency)).collect();
    let insts = linearize(code, options.for_size);
    if options.optimize && !options.for_size { align::align_loops(insts, &frequencies) } else { insts }
}
