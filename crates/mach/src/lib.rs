//! What the back ends share: the form of machine code, the frame of instruction selection, register allocation
//! and its checker, block layout, the verifier's common checks, the bound on the stack, and linking.

mod at;
mod backend;
mod code;
pub mod convention;
mod frequency;
pub mod layout;
mod linear;
pub mod link;
pub mod liveness;
mod needs;
mod reg;
pub mod regalloc;
pub mod select;
pub mod stack;
pub mod stubs;
pub mod tails;
pub mod trace;
pub mod unroll;
pub mod verify;

pub use at::At;
pub use backend::{Compiled, Error, Options, each_function};
pub use code::{Code, FlagEffect, MachBlock, MachEdge, MachInst, Remat, Wishes, fitted};
pub use frequency::estimate_frequencies;
pub use linear::{Ending, Flow, linearize};
pub use needs::Needs;
pub use reg::{Class, Reg, RegSet, Role};
