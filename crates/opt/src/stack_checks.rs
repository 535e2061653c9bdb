//! Bounds recursion. One function in each cycle of calls checks the native stack before any call, so the back end can
//! compute a bound on the frames between two checks.

use planish_ir::{Block, CallGraph, Cfg, Dominators, Function, Loops, Op, Program, Trap, Type};

pub fn check_stack_in_cycles(program: &mut Program, graph: &CallGraph) {
    let pointer = program.pointer;
    for id in graph.cycle_breakers() {
        let field = program.runtime.stack.limit.expect("the front end sees every cycle that the optimizer does");
        let Some(body) = &mut program.bodies[id] else { continue };
        let context = body.floating(Op::Context, pointer);
        let limit = body.create(Op::Load(field.access()), pointer, &[context]);
        let below = body.create(Op::StackCheck, Type::I32, &[limit]);
        let check = body.create(Op::TrapIf(Trap::StackExhausted), Type::Void, &[below]);
        body.values[check].origin = body.sites.start();
        let block = before_all_calls(body);
        body.blocks[block].insts.splice(0..0, [limit, below, check]);
    }
}

/// The deepest block that dominates all calls and is outside all loops.
fn before_all_calls(body: &Function) -> Block {
    let cfg = Cfg::new(body);
    let (dominators, loops) = (Dominators::new(&cfg), Loops::new(&cfg));
    let calls = |&block: &Block| body.blocks[block].insts.iter().any(|&inst| body.op(inst).is_call());
    let last = cfg.order.iter().copied().filter(calls).reduce(|a, b| dominators.common(a, b));
    std::iter::successors(last, |&block| dominators.parent(block))
        .find(|&block| loops.depth(block) == 0)
        .unwrap_or(Function::ENTRY)
}
