//! Declares the trap stubs and the exit routines. A back end generates their code.

use std::collections::BTreeMap;

use planish_ir::{Declaration, FuncId, Program, Trap, TrapExit, Traps};

/// The stub of each trap that the code refers to.
pub type TrapStubs = BTreeMap<Trap, FuncId>;

/// Declares a function that the back end writes itself.
pub fn declare(program: &mut Program, name: &str) -> FuncId {
    program.declarations.push(Declaration::private(format!("planish.{name}"), Vec::new(), Vec::new()))
}

/// The routines that end a call from the host. Each takes the result, or the trap's code, in C's return register.
#[derive(Clone)]
pub struct Exits {
    pub exit: TrapExit,
    /// The offsets of the instance fields that a catching function saves and restores. The first field points to its
    /// frame.
    pub fields: Vec<i32>,
    /// The routine that performs `exit`. A catching function also returns through this routine.
    pub leave: FuncId,
    /// Where a trap goes: to [`planish_ir::Traps::cleanup`], or else straight to `leave`.
    pub trap: FuncId,
}

impl Exits {
    pub fn declare(program: &mut Program) -> Exits {
        let (leave, Traps { exit, cleanup, .. }) = (declare(program, "leave"), program.runtime.traps);
        let fields = match exit {
            TrapExit::Unwind { frame } => {
                [frame].into_iter().chain(program.runtime.stack.limit).map(|it| it.offset).collect()
            }
            TrapExit::Call { .. } => Vec::new(),
        };
        Exits { exit, fields, leave, trap: cleanup.unwrap_or(leave) }
    }

    /// Where a function goes when it raises a trap.
    pub fn raised_by(&self, function: FuncId) -> FuncId {
        if function == self.trap { self.leave } else { self.trap }
    }
}

/// Declares one stub for each different trap.
pub fn declare_traps(program: &mut Program, traps: impl IntoIterator<Item = Trap>) -> TrapStubs {
    let mut stubs = BTreeMap::new();
    for trap in traps {
        stubs.entry(trap).or_insert_with(|| declare(program, &format!("trap_{}", trap.name())));
    }
    stubs
}
