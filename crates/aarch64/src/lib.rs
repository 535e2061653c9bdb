//! The AArch64 back end: from legalized SSA to Armv8.0-A code for Linux.

mod abi;
mod backend;
mod effects;
pub mod emit;
mod frame;
pub mod immediate;
pub mod inst;
pub mod neon;
mod opcodes;
pub mod regs;
mod select;
mod spec;
mod suspension;
mod tidy;
mod unwind;
mod verify;

pub use backend::Aarch64;
pub use spec::{LINUX, SPEC};
