//! The functions by which a trap leaves. A back end gives them their code.

use std::collections::BTreeMap;

use planish_ir::{Declaration, FuncId, Program, Trap, TrapExit};

/// Declares a function that the back end writes itself.
pub fn declare(program: &mut Program, name: &str) -> FuncId {
    program.declarations.push(Declaration::private(format!("planish.{name}"), Vec::new(), Vec::new()))
}

/// The code that ends a call from the host. Each part takes the result, or the trap's code, where C returns it.
#[derive(Clone, Copy)]
pub struct Exits {
    /// Takes the [`TrapExit`]. A catching function also returns by it.
    pub leave: FuncId,
    /// Where a trap goes: to [`Program::trap_cleanup`], or else straight to `leave`.
    pub trap: FuncId,
    cleanup: Option<FuncId>,
}

impl Exits {
    pub fn declare(program: &mut Program) -> Exits {
        let (leave, cleanup) = (declare(program, "leave"), program.trap_cleanup);
        Exits { leave, trap: cleanup.unwrap_or(leave), cleanup }
    }

    /// Where a function goes when it raises a trap.
    pub fn raised_by(self, function: FuncId) -> FuncId {
        if self.cleanup == Some(function) { self.leave } else { self.trap }
    }

    pub fn both(self) -> [FuncId; 2] {
        [self.leave, self.trap]
    }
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
