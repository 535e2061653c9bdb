//! What each function requires of its callers, for its own sake or for that of its callees.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, ContextSource, Convention, FuncId, Function, Linkage, Op, Program, Space, TrapExit};

pub struct Requirements {
    /// Whether the function needs the context register.
    pub context: SecondaryMap<FuncId, bool>,
    /// Whether the function needs the stack aligned as the C ABI requires.
    pub alignment: SecondaryMap<FuncId, bool>,
    /// Whether the function needs the register that serves accesses to memory. That holds the address of the guarded
    /// memory, unless the back end has another use for it.
    pub base: SecondaryMap<FuncId, bool>,
    /// The call graph from which the requirements were derived.
    pub graph: CallGraph,
}

impl Requirements {
    pub fn of(program: &Program) -> Requirements {
        let graph = CallGraph::new(program);
        // A trap uses the context to find the frame to unwind to, and to restore any runtime state.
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
        let guarded_base = program.runtime.memories.guarded.map(|base| {
            let is_base = |op| matches!(op, Op::Load(it) if (it.space, it.offset) == (Space::Constant, base.offset));
            graph.spread_to_callers(program, |body| body.ops().any(is_base), inherits)
        });
        Requirements {
            base: guarded_base.unwrap_or_default(),
            context: graph.spread_to_callers(program, uses_context, inherits),
            alignment: graph.spread_to_callers(program, |body| body.frame_bytes > 0 || calls_c(body), |_| true),
            graph,
        }
    }

    /// Where a function's prologue gets the context from. A function that needs no context leaves the register
    /// unchanged.
    pub fn context_source(&self, program: &Program, function: FuncId, catches: bool) -> ContextSource {
        if self.context[function] || catches { program.declarations[function].context } else { ContextSource::Caller }
    }

    /// Whether a function may be reached by an indirect branch: from another object, or through its address.
    pub fn landing_pad(&self, program: &Program, function: FuncId) -> bool {
        self.graph.address_taken[function] || program.declarations[function].linkage != Linkage::Local
    }
}
