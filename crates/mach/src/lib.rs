//! What the back ends share: the form of machine code, the frame of instruction selection, register allocation
//! and its checker, block layout, and the bound on the stack.

mod backend;
mod code;
mod frequency;
pub mod layout;
mod needs;
mod reg;
pub mod regalloc;
pub mod select;
pub mod stack;
pub mod tails;

pub use backend::{Compiled, Error, Options, each_function};
pub use code::{Code, FlagEffect, MachBlock, MachEdge, MachInst, Remat, Wishes};
pub use frequency::estimate_frequencies;
pub use needs::Needs;
pub use reg::{Class, Reg, RegSet, Role};
