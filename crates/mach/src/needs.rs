//! What each function needs of its callers, on its own account or on that of the functions that it calls.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, ContextSource, Convention, FuncId, Function, Op, Program, TrapExit};

pub struct Needs {
    /// It reads the context register.
    pub context: SecondaryMap<FuncId, bool>,
    /// It needs the stack aligned to 8, as C does.
    pub alignment: SecondaryMap<FuncId, bool>,
    /// The calls from which these follow.
    pub graph: CallGraph,
}

impl Needs {
    pub fn of(program: &Program) -> Needs {
        let graph = CallGraph::new(program);
        // A trap finds its frame through the context, and may have state to put back.
        let has_state = program.fuel.is_some() || program.trap_cleanup.is_some();
        let unwinds = matches!(program.trap_exit, TrapExit::Unwind(_)) || has_state;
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
        Needs {
            context: graph.spread_to_callers(program, uses_context, inherits),
            alignment: graph.spread_to_callers(program, |body| body.frame_bytes > 0 || calls_c(body), |_| true),
            graph,
        }
    }
}
