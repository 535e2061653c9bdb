//! The optimizer and the legalizer: from the front end's SSA to SSA that a back end can select from.
//! `pipeline/table.rs` gives the order of the passes, and each pass's module says what the pass does.

mod alias;
mod alignment;
mod assumptions;
mod calls;
mod catching;
mod census;
mod dead;
mod demanded;
mod dot_products;
mod edit;
mod f16;
mod facts;
mod flow;
mod guest_stack;
mod heat;
mod inline;
mod join_lanes;
mod legalize;
mod loops;
mod merge_checks;
mod pipeline;
#[cfg(test)]
mod proofs;
mod rebase;
mod recompute;
mod rules;
mod scalarize;
mod simplify;
mod sink;
mod sparse;
mod stack_checks;
mod tail_calls;
#[cfg(test)]
mod testing;
mod unreferenced;
mod unused_parameters;

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Field, FuncId, Function, Runtime, Scope, SparseMemory, Type, Value};
use planish_target::TargetSpec;

use alias::{Place, Writes};
pub use assumptions::Assumptions;
pub use census::{Census, Fate};
pub use facts::Facts;
use legalize::Routines;
pub use pipeline::{Outcome, PassError, Settings, optimize, passes};
use rules::Rules;
pub use rules::check_rules;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Only what the back end needs.
    None,
    Speed,
    Size,
}

/// What callers may rely on of a function.
#[derive(Clone, Debug)]
struct Summary {
    writes: Writes,
    /// The facts of each result. Empty if nothing is known.
    results: Vec<Facts>,
}

impl Default for Summary {
    fn default() -> Summary {
        Summary { writes: Writes::ANYTHING, results: Vec::new() }
    }
}

/// What a pass over one function may know of the others.
#[derive(Clone, Copy)]
struct Context<'a> {
    level: Level,
    target: &'a TargetSpec,
    /// The target's rules, parsed.
    rules: &'a Rules,
    runtime: &'a Runtime,
    scope: Scope<'a>,
    routines: &'a Routines,
    /// The guest's stack pointer, if it is known to stay in a range.
    stack_pointer: Option<(Field, Facts)>,
    summaries: &'a SecondaryMap<FuncId, Summary>,
    low_bits: &'a alignment::Boundaries,
}

impl Context<'_> {
    fn place(&self, function: &Function, pointer: Value, access: Access) -> Place {
        Place::of(function, pointer, access, self.runtime.memories.may_be_large)
    }

    fn facts_of_load(&self, ty: Type, access: Access) -> Facts {
        let known = self.stack_pointer.filter(|(field, _)| access == field.access());
        known.map_or_else(|| Facts::of_load(ty, access), |(_, facts)| facts)
    }

    fn sparse(&self) -> &SparseMemory {
        self.runtime.memories.sparse.as_ref().expect("the pass is only for a sparse memory")
    }

    /// Whether guard pages may make the checks of a memory free.
    fn is_guarded(&self, memory: u32) -> bool {
        memory == 0 && self.runtime.memories.guarded.is_some()
    }
}
