//! Where modules come from. To add a generator, write a function and list it in [`GENERATORS`].

use fastrand::Rng;
use planish_run::Value;

use crate::{csmith, halves, patterns, smith};

/// If a module exports a function of this name, with no parameters, it is called after each other call and
/// its results are compared. It can show globals that are not exported, and renew the module's fuel.
pub const AFTER_EACH_CALL: &str = "after-each-call";

#[derive(Clone)]
pub struct Call {
    pub export: String,
    pub arguments: Vec<Value>,
}

/// A module and what to call in it. It has no imports, and no result that the standard leaves open, such as a NaN's bits.
/// A memory that grows has a maximum of at most a few MiB, and a table that grows has one of at most 4096 elements.
pub struct Program {
    pub text: String,
    /// The same module.
    pub wasm: Vec<u8>,
    pub calls: Vec<Call>,
}

pub struct Generator {
    pub name: &'static str,
    pub generate: fn(&mut Rng) -> anyhow::Result<Program>,
    /// A call that takes more of the interpreter's fuel than this is not made.
    pub fuel: u64,
    /// Enough to hide the cost of a link and of starting the emulator, and few enough to fit a board's flash.
    pub modules_per_image: usize,
}

pub static GENERATORS: [Generator; 4] = [
    Generator { name: "smith", generate: smith::generate, fuel: 10_000_000, modules_per_image: 25 },
    Generator { name: "patterns", generate: patterns::generate, fuel: patterns::FUEL, modules_per_image: 50 },
    Generator { name: "csmith", generate: csmith::generate, fuel: csmith::FUEL, modules_per_image: 4 },
    halves::GENERATOR,
];
