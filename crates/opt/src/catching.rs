//! An entry below which nothing can trap needs no frame to unwind to, and no guest's stack pointer to put back.

use planish_ir::{CallGraph, Convention, Function, Op, Program, Space};

use crate::dead::remove_dead_code;

pub fn stop_needless_catching(program: &mut Program, graph: &CallGraph) {
    let may_trap = graph.spread_to_callers(program, Function::may_trap, |id| !program.declarations[id].catches);
    for (id, declaration) in program.declarations.iter_mut().filter(|&(id, _)| !may_trap[id]) {
        declaration.catches = false;
        if let (Some(stack), Some(body), Convention::C) =
            (program.runtime.guest_stack, &mut program.bodies[id], declaration.signature.convention)
        {
            // An i64 may have been split, and then only its low word's store is found. The other does no harm.
            let is_note = |op| matches!(op, Op::Store(access) if (access.space, access.offset) == (Space::Field, stack.at_entry.offset));
            for block in body.blocks.values_mut() {
                block.insts.retain(|&inst| !is_note(body.values[inst].op));
            }
            remove_dead_code(body);
        }
    }
}
