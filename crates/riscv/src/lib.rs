//! The RISC-V back end: from legalized SSA to RV32IMC code for bare metal, with the F extension where a core has it.

mod abi;
mod access;
mod backend;
mod cpu;
mod dispatch;
mod effects;
pub mod emit;
mod frame;
mod immediate;
mod inst;
mod millicode;
pub mod op;
mod outline;
mod pinned;
pub mod regs;
mod select;
mod spec;
mod suspension;
mod unwind;
mod verify;

pub use backend::Riscv;
pub use cpu::{Cpu, FloatAbi};
pub use spec::spec;
