//! The functions by which a trap leaves. A back end gives them their code.

use std::collections::BTreeMap;

use planish_ir::{Declaration, FuncId, Program, Trap, TrapExit};

/// Declares a function that the back end writes itself.
pub fn declare(program: &mut Program, name: &str) -> FuncId {
    program.declarations.push(Declaration::private(format!("planish.{name}"), Vec::new(), Vec::new()))
}

/// Declares one stub for each different trap.
pub fn declare_traps(program: &mut Program, traps: impl IntoIterator<Item = Trap>) -> BTreeMap<Trap, FuncId> {
    let mut stubs = BTreeMap::new();
    for trap in traps {
        stubs.entry(trap).or_insert_with(|| declare(program, &format!("trap_{}", trap.name())));
    }
    stubs
}

/// The offsets from the context of the fields that a catching function saves, the unwind field first.
pub fn caught_fields(program: &Program) -> Vec<i32> {
    match program.trap_exit {
        TrapExit::Unwind(unwind) => [unwind].into_iter().chain(program.stack_limit).collect(),
        TrapExit::Call(_) => Vec::new(),
    }
}
