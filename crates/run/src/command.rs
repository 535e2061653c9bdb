//! The commands that an executor carries out, and their outcomes.
//!
//! A `module` is an index into the batch, and has one instance. An `export` is an index into its exports.

use std::fmt;

use planish_ir::Trap;
use planish_wasm::Interface;

use crate::Value;

/// What an import is bound to. The caller must match the import's kind, and a function's type. The module's `init`
/// checks the types of memories, tables and globals.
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
    /// The host's table, of type `(table 10 20 funcref)`.
    HostTable,
    /// Its other one, of type `(table i64 10 20 funcref)`.
    HostTable64,
    /// A host function that calls back into the importer, for the instance ABI only. It calls `export`, which returns
    /// an i32, and returns that result, or the trap's code if the call trapped. Only stack exhaustion is passed on as a
    /// trap. It then increments the exported i32 global `counter`.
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
    /// Gives two i64s: the address of the last trap, and the address of `NAME_init`. The module must have been compiled
    /// to record where it traps.
    LocateTrap {
        module: usize,
    },
    /// Gives an i32: the most RAM that a module with a sparse memory has needed.
    ReadPeak {
        module: usize,
    },
    /// Gives two i32s: how often the calls of a module that [`crate::Module::is_interrupted`] have been suspended by
    /// imports, and for fuel.
    CountSuspensions {
        module: usize,
    },
    /// Gives an [`Outcome::Profile`] of a module that is instrumented.
    ReadProfile {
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
            | Command::LocateTrap { module }
            | Command::CountSuspensions { module }
            | Command::ReadPeak { module }
            | Command::ReadProfile { module } => module,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Returned(Vec<Value>),
    Trapped(Trap),
    /// The guest accessed memory this many bytes below the part of its stack that `--guest-stack` keeps. Only code that
    /// was compiled to locate traps reports this apart from other accesses out of bounds.
    BelowStack(u32),
    /// The command could not be carried out, or it broke a rule of the C interface.
    Failed(String),
    /// The machine faulted or hung. No later command has an outcome.
    Stopped(String),
    /// A WASI program ended itself with this status. No later command has an outcome, except the last ones
    /// that read the peak and the profile.
    Exited(u32),
    Profile(Vec<u8>),
}

impl Outcome {
    /// Decodes a trap code. Returns `None` for a code that the host defined.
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
            Outcome::Profile(file) => write!(f, "a profile of {} bytes", file.len()),
            Outcome::Failed(why) | Outcome::Stopped(why) => f.write_str(why),
        }
    }
}
