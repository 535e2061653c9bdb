//! The Cortex-M back end: from legalized SSA to Thumb-2 code.

mod cpu;
pub mod emit;
pub mod inst;
pub mod regs;

pub use cpu::{Architecture, Cpu, FloatAbi, Fpu};
