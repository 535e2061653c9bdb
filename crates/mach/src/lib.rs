//! What the back ends share: the form of machine code, register allocation and its checker, and block layout.

mod reg;

pub use reg::{Class, Reg, RegSet, Role};
