//! The Cortex-M back end: from legalized SSA to Thumb-2 code.

mod abi;
mod backend;
mod checks;
mod cpu;
mod effects;
pub mod emit;
mod frame;
mod fuel;
pub mod inst;
mod isolation;
mod linearize;
mod outline;
mod record;
pub mod regs;
mod select;
mod slow_paths;
mod spec;
mod suspension;
mod tidy;
mod unwind;
mod verify;

pub use backend::Thumb;
pub use cpu::{Architecture, Cpu, FloatAbi, Fpu};
use planish_mach::Options;
pub use record::conventions;
pub use spec::spec;
