//! What each function needs of its callers, on its own account or on that of the functions that it calls.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, ContextSource, Convention, FuncId, Function, Linkage, Op, Program, TrapExit};

pub struct Requirements {
    /// It reads the context register.
    pub context: SecondaryMap<FuncId, bool>,
    /// It needs the stack aligned as C has it.
    pub alignment: SecondaryMap<FuncId, bool>,
    /// The calls from which these follow.
    pub graph: CallGraph,
}

impl Requirements {
    pub fn of(program: &Program) -> Requirements {
        let graph = CallGraph::new(program);
        // A trap finds its frame through the context, and may have state to put back.
        let has_state = program.runtime.fuel.is_some() || program.runtime.traps.cleanup.is_some();
        let unwinds = matches!(program.runtime.traps.exit, TrapExit::Unwind { .. }) || has_state;
        let uses_context = |function: &Function| {
            let is_context = |value| function.op(value) == Op::Context;
            function.blocks.values().any(|block| {
                let reads = block.insts.iter().any(|&inst| function.args(inst).iter().copied().any(is_context));
                reads || block.term.uses().any(is_context)
            }) || (unwinds && function.may_trap())
        };
        let calls_c = |function: &Function| {
            function.ops().any(|op| op.is_call() && program.signature_of(op).convention == Convention::C)
        };
        let inherits = |callee: FuncId| program.declarations[callee].context == ContextSource::Caller;
        Requirements {
            context: graph.spread_to_callers(program, uses_context, inherits),
            alignment: graph.spread_to_callers(program, |body| body.frame_bytes > 0 || calls_c(body), |_| true),
            graph,
        }
    }

    /// Where a function's prologue is to get the context from. One that needs none leaves the caller's register alone.
    pub fn context_source(&self, program: &Program, function: FuncId, catches: bool) -> ContextSource {
        if self.context[function] || catches { program.declarations[function].context } else { ContextSource::Caller }
    }

    /// Whether a function may be reached by an indirect branch: from another object, or through its address.
    pub fn landing_pad(&self, program: &Program, function: FuncId) -> bool {
        self.graph.address_taken[function] || program.declarations[function].linkage != Linkage::Local
    }
}
