//! The Cortex-M back end: from legalized SSA to Thumb-2 code.

mod abi;
mod checks;
mod compile;
mod cpu;
mod effects;
pub mod emit;
mod frame;
pub mod inst;
mod linearize;
mod liveness;
mod needs;
mod outline;
pub mod regs;
mod select;
mod stack;
mod tidy;
mod unwind;
mod verify;

pub use compile::{Cause, Compiled, Error, Options, compile};
pub use cpu::{Architecture, Cpu, FloatAbi, Fpu};
