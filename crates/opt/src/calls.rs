//! Queries about direct calls.

use cranelift_entity::SecondaryMap;
use planish_ir::{CallGraph, Convention, FuncId, Function, Linkage, Op, Program, References};

/// The target of each direct call.
pub fn callees(function: &Function) -> impl Iterator<Item = FuncId> {
    function.ops().filter_map(|op| if let Op::Call(callee) = op { Some(callee) } else { None })
}

/// The target of each direct call among a function's references.
pub fn called(references: &[Op]) -> impl Iterator<Item = FuncId> {
    references.iter().filter_map(|&op| if let Op::Call(callee) = op { Some(callee) } else { None })
}

pub fn count_calls(program: &Program, references: &References) -> SecondaryMap<FuncId, u32> {
    let mut counts = SecondaryMap::new();
    program.functions().flat_map(|(id, _)| called(&references[id])).for_each(|callee| counts[callee] += 1);
    counts
}

/// Whether every call of the function is an [`Op::Call`] in this program.
pub fn is_called_only_directly(program: &Program, graph: &CallGraph, id: FuncId) -> bool {
    let declaration = &program.declarations[id];
    declaration.linkage == Linkage::Local
        && declaration.signature.convention == Convention::Private
        && !graph.address_taken[id]
        && program.runtime.implicit_callees().all(|callee| callee != id)
}
