//! The x86-64 back end: from legalized SSA to position-independent code for x86-64-v3 and Linux.

mod abi;
mod backend;
mod cpu;
mod effects;
pub mod emit;
mod frame;
pub mod inst;
mod operand;
mod pool;
pub mod regs;
mod select;
mod simd;
mod spec;
mod suspension;
mod tidy;
mod unwind;
mod vector;
pub mod verify;

pub use backend::X64;
pub use spec::{LINUX, SPEC};
