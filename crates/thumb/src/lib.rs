//! The Cortex-M back end: from legalized SSA to Thumb-2 code, or in `thumb1` to what the smallest cores have of that.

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
mod thumb1;
mod tidy;
mod unwind;
mod verify;

pub use backend::Thumb;
pub use cpu::{Architecture, Cpu, FloatAbi, Fpu};
use planish_mach::Options;
pub use record::conventions;
pub use spec::spec;
pub use thumb1::Thumb1;
