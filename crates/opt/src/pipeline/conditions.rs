//! What decides whether a step of the pipeline runs.

use planish_ir::{FuelCounter, Function, Runtime};
use planish_target::TargetSpec;

use super::passes::FunctionPass;
use crate::{Level, edit, f16, inline};

#[derive(Clone, Copy)]
pub enum Condition {
    Optimizing,
    Unoptimized,
    Speed,
    Size,
    /// An i64 is a pair of words. Pairs are split late, so the function is simplified again afterward.
    Pairs,
    /// An i64 fits in a register, so most functions need only one simplification, after the other passes.
    Word64,
    Vectors,
    NoVectors,
    ShortOffsets,
    PackedProducts,
    CheapBranches,
    StrictAlignment,
    Guarded,
    /// The memory is sparse, and its accesses are not yet lowered.
    Sparse,
    Flat,
    FuelInField,
    LocatesTraps,
    /// The function may be small enough to inline once it is simplified.
    Inlinable,
    /// The function need not keep every check: see [`Function::keeps_checks`].
    DropsChecks,
    /// The target converts f16s, and the function has the operations of a software conversion.
    MayConvertF16,
    /// The pass reported work on this function, earlier in this walk.
    Did(FunctionPass),
    DidNot(FunctionPass),
    Either(&'static [Condition]),
}

/// What conditions are evaluated against. A condition on a part that is `None` is assumed to hold.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub level: Level,
    pub target: &'a TargetSpec,
    pub runtime: Option<&'a Runtime>,
    pub function: Option<&'a Function>,
    /// The passes that have reported work. Without a function, the passes that may have.
    pub worked: &'a [&'static str],
}

impl Situation<'_> {
    pub fn allows(&self, conditions: &[Condition]) -> bool {
        conditions.iter().all(|&condition| self.may_hold(condition))
    }

    fn may_hold(&self, condition: Condition) -> bool {
        let Situation { level, target, runtime, function, worked } = *self;
        match condition {
            Condition::Optimizing => level != Level::None,
            Condition::Unoptimized => level == Level::None,
            Condition::Speed => level == Level::Speed,
            Condition::Size => level == Level::Size,
            Condition::Pairs => target.has_pairs(),
            Condition::Word64 => !target.has_pairs(),
            Condition::Vectors => target.has_vectors(),
            Condition::NoVectors => !target.has_vectors(),
            Condition::ShortOffsets => target.memory.short_offsets.is_some(),
            Condition::PackedProducts => target.has_packed_products && !target.memory.unaligned.is_strict(),
            Condition::CheapBranches => target.tuning.has_cheap_branches,
            Condition::StrictAlignment => target.memory.unaligned.is_strict(),
            Condition::Guarded => !target.has_pairs() && runtime.is_none_or(|it| it.memories.guarded.is_some()),
            Condition::Sparse => target.has_pairs() && runtime.is_none_or(|it| it.memories.sparse.is_some()),
            Condition::Flat => runtime.is_none_or(|it| it.memories.sparse.is_none()),
            Condition::FuelInField => runtime.is_none_or(|it| it.fuel_in(FuelCounter::Field).is_some()),
            Condition::LocatesTraps => runtime.is_none_or(|it| it.traps.recorder.is_some()),
            Condition::Inlinable => function.is_none_or(|it| edit::size(it) <= 2 * inline::LARGEST_CALLED_ONCE),
            Condition::DropsChecks => function.is_none_or(|it| !it.keeps_checks),
            Condition::MayConvertF16 => target.converts_f16() && function.is_none_or(f16::may_convert),
            Condition::Did(pass) => worked.contains(&pass.info.name),
            Condition::DidNot(pass) => function.is_none() || !worked.contains(&pass.info.name),
            Condition::Either(conditions) => conditions.iter().any(|&condition| self.may_hold(condition)),
        }
    }
}
