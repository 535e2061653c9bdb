//! What a machine is asked to do, and what comes of it.
//!
//! A `module` is an index into the batch, and has one instance. An `export` is an index into its exports.

use std::fmt;

use planish_ir::Trap;
use planish_wasm::Interface;

use crate::Value;

/// What an import is bound to. It is of the import's kind, and a function is of the import's type.
/// The other types are for the module to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Export {
        module: usize,
        export: usize,
    },
    /// A function with no results that does nothing.
    IdleFunction,
    /// An immutable global.
    Constant(Value),
    /// The host's one memory, of type `(memory 1 2)`.
    HostMemory,
    /// The host's one table, of type `(table 10 20 funcref)`.
    HostTable,
    /// Under the instance ABI, a function that calls an export of the importer's own, which gives an i32. It gives a
    /// trap's code in place of that, but for exhaustion of the stack, which it passes on. It then adds one to the
    /// exported i32 global `counter`.
    Reentry {
        export: usize,
        counter: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Instantiate {
        module: usize,
        imports: Vec<Binding>,
    },
    Call {
        module: usize,
        export: usize,
        arguments: Vec<Value>,
    },
    ReadGlobal {
        module: usize,
        export: usize,
    },
    /// Gives two i32s: the memory's size in bytes, and a hash of its contents.
    HashMemory {
        module: usize,
    },
    /// Gives two i64s: the address of the last trap, which the module must keep, and that of its `NAME_init`.
    LocateTrap {
        module: usize,
    },
}

impl Command {
    pub fn module(&self) -> usize {
        match *self {
            Command::Instantiate { module, .. }
            | Command::Call { module, .. }
            | Command::ReadGlobal { module, .. }
            | Command::HashMemory { module }
            | Command::LocateTrap { module } => module,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Returned(Vec<Value>),
    Trapped(Trap),
    /// An access lay so many bytes below what is kept of the guest's stack, in code that tells this from other traps.
    BelowStack(u32),
    /// The command could not be carried out, or it broke a rule of the C interface.
    Failed(String),
    /// The machine faulted or hung. No later command has an outcome.
    Stopped(String),
    /// A WASI program ended itself with this status. No later command has an outcome.
    Exited(u32),
}

impl Outcome {
    /// What a code means, unless it is one of the host's.
    pub(crate) fn of_code(code: u32) -> Option<Outcome> {
        let below_stack = code.checked_sub(Interface::CUT_STACK_CODE).map(Outcome::BelowStack);
        Trap::from_code(code).map(Outcome::Trapped).or(below_stack)
    }

    /// Whether no later command can have an outcome.
    pub fn is_last(&self) -> bool {
        matches!(self, Outcome::Stopped(_) | Outcome::Exited(_))
    }

    pub fn out_of_fuel() -> Outcome {
        Outcome::Failed("it did not end in the interpreter".to_owned())
    }

    pub fn no_instance() -> Outcome {
        Outcome::Failed("it needs a module that was not instantiated".to_owned())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Outcome::Returned(values) if values.is_empty() => f.write_str("no result"),
            Outcome::Returned(values) => {
                f.write_str(&values.iter().map(|value| value.to_wast()).collect::<Vec<_>>().join(" "))
            }
            Outcome::Trapped(trap) => write!(f, "the trap {:?}", trap.message()),
            Outcome::BelowStack(bytes) => write!(f, "an access {bytes} bytes below the guest's stack"),
            Outcome::Exited(status) => write!(f, "an exit with status {status}"),
            Outcome::Failed(why) | Outcome::Stopped(why) => f.write_str(why),
        }
    }
}
