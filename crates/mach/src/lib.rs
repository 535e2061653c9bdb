//! What the back ends share: the driver that runs one, the form of machine code, the neutral part of instruction
//! selection, register allocation and its checker, block layout, the verifier's common checks, the bound on the stack,
//! and linking. A back end implements [`Backend`].

mod at;
mod backend;
mod code;
pub mod convention;
mod driver;
mod frequency;
pub mod layout;
pub mod limit;
mod linear;
pub mod link;
pub mod liveness;
pub mod outline;
pub mod passes;
mod reg;
pub mod regalloc;
pub mod repeats;
mod requirements;
pub mod select;
pub mod stack;
pub mod stubs;
pub mod tails;
pub mod trace;
pub mod unroll;
pub mod verify;

pub use at::At;
pub use backend::{Assembly, Backend, Cause, Compiled, Error, Finished, MachFunction, Options, Output, Routine, Unit};
pub use code::{Code, FlagEffect, MachBlock, MachEdge, MachInst, RegisterHints, Remat, shrunk};
pub use driver::{compile, each_function, listing, passes};
pub use frequency::{HOT_FREQUENCY, estimate_frequencies};
pub use linear::{Ending, Flow, linearize};
pub use reg::{Class, Reg, RegSet, Role};
pub use requirements::Requirements;
