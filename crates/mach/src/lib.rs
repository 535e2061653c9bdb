//! What the back ends share: the form of machine code, register allocation and its checker, and block layout.

mod code;
mod frequency;
pub mod layout;
mod reg;
pub mod regalloc;

pub use code::{Code, MachBlock, MachEdge, MachInst, Remat, Wishes};
pub use frequency::estimate_frequencies;
pub use reg::{Class, Reg, RegSet, Role};
