//! Executes compiled modules as a firmware or a C program would: through the generated header, linked by a C toolchain.
//!
//! A batch of [`Module`]s and a list of [`Command`]s go to a [`Machine`], which gives an [`Outcome`] for each.
//! [`rehearse`] runs the same list in an interpreter, to learn how much room the modules need and what
//! they should give.

mod command;
mod driver;
mod entry;
mod error;
mod firmware;
mod linux;
mod machine;
mod module;
mod qemu;
mod rehearsal;
mod sections;
mod value;
pub mod wast;
mod workshop;

pub use command::{Binding, Command, Outcome};
pub use entry::{Call, Ending, Entry, TrapAddress, check_imports, run};
pub use error::Error;
pub use firmware::firmware;
pub use machine::{Machine, Program, Settings, machine_for, machine_with};
pub use module::{Module, Room};
pub use qemu::{MemoryMap, Profiler, Region};
pub use rehearsal::{Rehearsal, rehearse, rehearse_within};
pub use value::Value;
