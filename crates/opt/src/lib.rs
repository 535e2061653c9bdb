//! The optimizer and the legalizer: from the front end's SSA to SSA that a back end can select from.
//! `pipeline/mod.rs` gives the order of the passes, and each pass opens with what it does.

mod alias;
mod assumptions;
mod census;
mod dead;
mod demanded;
mod edit;
mod facts;
mod flow;
mod halves;
mod inline;
mod join_lanes;
mod legalize;
mod loops;
mod merge_checks;
mod pipeline;
#[cfg(test)]
mod proofs;
mod recompute;
mod rules;
mod scalarize;
mod shadow_stack;
mod simplify;
mod sink;
mod tail_calls;
#[cfg(test)]
mod testing;
mod whole;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use planish_ir::{Access, Data, DataId, Declaration, FuncId, Function, SigId, Signature, Space, Type, Value};

use alias::{Place, Writes};
pub use assumptions::Assumptions;
pub use census::{Census, Fate};
pub use facts::Facts;
pub use pipeline::{lower_traps, optimize};
pub use rules::check_rules;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Only what the back end needs.
    None,
    Speed,
    Size,
}

/// What the machine can do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    /// Whether it has 64 bits and vectors, counts bits and converts i64s itself, and has a C library for copies and fills.
    /// Otherwise it has 32, and the program carries routines for those.
    pub wide: bool,
    pub single: bool,
    pub double: bool,
    /// Whether it converts between f32 and half-floats.
    pub halves: bool,
    /// Whether it can round the floats that it has to whole numbers.
    pub rounds: bool,
    /// Whether it has the IR's minimum and maximum of floats.
    pub extremes: bool,
    pub remainder: bool,
    /// Whether a division faults on a zero divisor and on overflow.
    pub division_faults: bool,
    /// Whether its host can have a division fault on a zero divisor, as `CCR.DIV_0_TRP` does.
    pub zero_divisor_may_fault: bool,
    /// Whether a store that faults partway may have written its first bytes.
    pub stores_tear: bool,
    /// Whether an address can take a 32-bit index, signed or not, at no cost.
    pub extends_indices: bool,
    /// Whether its back end counts fuel in a register, and so takes [`planish_ir::Op::Charge`] as it is.
    pub charges: bool,
}

impl Machine {
    fn computes(self, ty: Type) -> bool {
        match ty {
            Type::F32 => self.single,
            Type::F64 => self.double,
            Type::V128 => self.wide,
            Type::I32 | Type::I64 | Type::Void => true,
        }
    }
}

/// What callers may rely on of a function.
#[derive(Clone, Debug)]
struct Summary {
    writes: Writes,
    /// Empty if nothing is known.
    results: Vec<Facts>,
}

impl Default for Summary {
    fn default() -> Summary {
        Summary { writes: Writes::ANYTHING, results: Vec::new() }
    }
}

/// What a pass over one function may know of the others.
struct Context<'a> {
    level: Level,
    machine: Machine,
    /// As [`planish_ir::Program::guarded`].
    guarded: Option<i32>,
    large_memory: bool,
    /// Whether each trap is to say where it happened.
    locates_traps: bool,
    /// The offset of the field that is the guest's stack pointer, and its facts.
    stack_pointer: Option<(i32, Facts)>,
    declarations: &'a PrimaryMap<FuncId, Declaration>,
    signatures: &'a PrimaryMap<SigId, Signature>,
    data: &'a PrimaryMap<DataId, Data>,
    summaries: &'a SecondaryMap<FuncId, Summary>,
}

impl Context<'_> {
    fn place(&self, function: &Function, pointer: Value, access: Access) -> Place {
        Place::of(function, pointer, access, self.large_memory)
    }

    fn facts_of_load(&self, ty: Type, access: Access) -> Facts {
        let is_read = |&(offset, _): &(i32, Facts)| access == Access::whole(Space::Field, Type::I32, offset);
        self.stack_pointer.filter(is_read).map_or_else(|| Facts::of_load(ty, access), |(_, facts)| facts)
    }
}
