//! Simplifies entries from which no trap is reachable: they need no frame to unwind to, and need not save the guest's
//! stack pointer.

use planish_ir::{CallGraph, Convention, Function, Op, Program, Space};

use crate::dead::remove_dead_code;

pub fn stop_needless_catching(program: &mut Program, graph: &CallGraph) {
    let may_trap = graph.spread_to_callers(program, Function::may_trap, |id| !program.declarations[id].catches);
    for (id, declaration) in program.declarations.iter_mut().filter(|&(id, _)| !may_trap[id]) {
        declaration.catches = false;
        if let (Some(stack), Some(body), Convention::C) =
            (program.runtime.guest_stack, &mut program.bodies[id], declaration.signature.convention)
            && stack.private.is_none_or(|pointer| pointer.initializer != Some(id))
        {
            // If the store of an i64 was split, only the low word's store is removed. The high word's store is
            // harmless.
            let saved = (Space::Field, stack.at_entry.offset);
            let saves_stack_pointer = |op| matches!(op, Op::Store(access) if (access.space, access.offset) == saved);
            for block in body.blocks.values_mut() {
                block.insts.retain(|&inst| !saves_stack_pointer(body.values[inst].op));
            }
            remove_dead_code(body);
        }
    }
}
