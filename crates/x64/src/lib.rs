//! The x86-64 back end: from legalized SSA to position-independent code for x86-64-v3 and Linux.

mod abi;
mod compile;
mod cpu;
mod effects;
pub mod emit;
mod frame;
pub mod inst;
mod operand;
pub mod regs;
mod select;
mod tidy;
mod unwind;
pub mod verify;

pub use compile::{Cause, Error, compile};
