//! What each function needs of its callers, on its own account or on that of the functions that it calls.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, ContextSource, Convention, Exit, FuncId, Function, Op, Program, TrapExit};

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
        let unwinds = matches!(program.trap_exit, TrapExit::Unwind(_));
        let uses_context = |function: &Function| {
            let is_context = |value| function.op(value) == Op::Context;
            function.blocks.values().any(|block| {
                let reads = block.insts.iter().any(|&inst| function.args(inst).iter().copied().any(is_context));
                let traps = matches!(block.term.exit, Exit::Trap(_) | Exit::Raise)
                    || block.insts.iter().any(|&inst| matches!(function.op(inst), Op::TrapIf(_)));
                reads || block.term.uses().any(is_context) || (traps && unwinds)
            })
        };
        let calls_c = |function: &Function| {
            function.blocks.values().flat_map(|block| &block.insts).any(|&inst| match function.op(inst) {
                Op::Call(callee) => program.declarations[callee].signature.convention == Convention::C,
                Op::CallIndirect(signature) => program.signatures[signature].convention == Convention::C,
                _ => false,
            })
        };
        let inherits = |callee: FuncId| program.declarations[callee].context == ContextSource::Caller;
        Needs {
            context: graph.spread_to_callers(program, uses_context, inherits),
            alignment: graph.spread_to_callers(program, |body| body.frame_bytes > 0 || calls_c(body), |_| true),
            graph,
        }
    }
}
