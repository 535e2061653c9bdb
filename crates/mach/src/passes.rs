//! Named passes over a function's machine code, including the target-independent ones.

use planish_ir::PassInfo;

use crate::{At, Code, Flow, HOT_FREQUENCY, Options, layout, tails, unroll};

pub struct MachinePass<I> {
    pub info: PassInfo,
    /// An optional pass also needs [`Options::optimize`].
    pub when: fn(Options) -> bool,
    pub run: fn(&mut Code<I>, Options),
}

impl<I> MachinePass<I> {
    pub const fn required(name: &'static str, run: fn(&mut Code<I>, Options)) -> Self {
        MachinePass { info: PassInfo::required(name), when: |_| true, run }
    }

    pub const fn optional(name: &'static str, run: fn(&mut Code<I>, Options)) -> Self {
        MachinePass { info: PassInfo::optional(name), when: |_| true, run }
    }

    pub const fn only_if(self, when: fn(Options) -> bool) -> Self {
        MachinePass { when, ..self }
    }

    pub(crate) fn applies(&self, options: Options) -> bool {
        (self.info.is_required || options.optimize) && (self.when)(options)
    }
}

impl<I: Flow> MachinePass<I> {
    /// Removes empty blocks and merges straight-line blocks after allocation.
    pub const JOIN_BLOCKS: Self = Self::required("join-blocks", |code, _| {
        layout::skip_empty_blocks(code);
        layout::merge_blocks(code);
    });
    pub const UNROLL: Self =
        Self::optional("unroll", |code, _| unroll::unroll(code)).only_if(|options| !options.for_size);
    pub const MERGE_TAILS: Self = Self::optional("merge-tails", |code, options| {
        tails::merge_tails(code, if options.for_size { f32::INFINITY } else { HOT_FREQUENCY });
    })
    .only_if(|options| (options.for_size || options.is_counted) && options.shares_code);
    pub const DUPLICATE_TAILS: Self =
        Self::optional("duplicate-tails", |code, options| tails::duplicate_tails(code, options.for_size));
}

impl<I> Code<I> {
    /// Runs a pass that looks at one block at a time.
    pub fn each_block(&mut self, mut pass: impl FnMut(&mut Vec<At<I>>)) {
        self.blocks.values_mut().for_each(|block| pass(&mut block.insts));
    }
}
