//! Executes compiled modules as a firmware or a C program would: through the generated header, linked by a C toolchain.
//!
//! A batch of [`Module`]s and a list of [`Command`]s go to an [`Executor`], which gives an [`Outcome`] for each.

mod build_dir;
mod command;
mod driver;
mod entry;
mod error;
mod executor;
mod firmware;
mod hooks;
mod image;
mod linux;
mod module;
mod qemu;
mod sections;
mod value;

pub use command::{Binding, Command, Outcome};
pub use entry::{Call, Ending, Entry, Run, TrapAddress, check_imports, run};
pub use error::Error;
pub use executor::{Executor, Program, Settings, executor_for, executor_with};
pub use firmware::firmware;
pub use module::{Capacity, Fence, Module};
pub use qemu::{MemoryMap, Profiler, Region};
pub use sections::with_added_exports;
pub use value::Value;
