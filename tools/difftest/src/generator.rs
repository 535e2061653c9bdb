//! Where modules come from. To add a generator, write a function and list it in [`GENERATORS`].

use fastrand::Rng;
use planish::TrapStack;
use planish_run::{Binding, Value};

use crate::{control, csmith, f16, patterns, products, rough_host, smith};

/// If a module exports a function of this name, with no parameters, it is called after each other call and
/// its results are compared. It can show globals that are not exported, and renew the module's fuel.
pub const AFTER_EACH_CALL: &str = "after-each-call";

#[derive(Clone)]
pub struct Call {
    pub export: String,
    pub arguments: Vec<Value>,
}

/// A module and what to call in it. It has no result that the standard leaves open, such as a NaN's bits.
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
    /// Whether V8 gives the outcomes, and not the interpreter. See [`crate::node::outcomes`].
    pub needs_node: bool,
    /// Enough to hide the cost of a link and of starting the emulator, and few enough to fit a board's flash.
    pub modules_per_image: usize,
    /// What its modules' imports are bound to.
    pub imports: &'static [Binding],
    /// The `--trap-stack` setting for the module with this seed.
    pub trap_stack: fn(u64) -> TrapStack,
}

impl Generator {
    /// A generator whose modules have no imports, and whose traps leave the stack pointer alone, as the standard says.
    pub(crate) const fn standard(
        name: &'static str,
        generate: fn(&mut Rng) -> anyhow::Result<Program>,
        fuel: u64,
        modules_per_image: usize,
    ) -> Generator {
        Generator {
            name,
            generate,
            fuel,
            needs_node: false,
            modules_per_image,
            imports: &[],
            trap_stack: |_| TrapStack::Keep,
        }
    }

    const fn judged_by_node(self) -> Generator {
        Generator { needs_node: true, ..self }
    }
}

pub static GENERATORS: [Generator; 7] = [
    Generator::standard("smith", smith::generate, 10_000_000, 25),
    Generator::standard("patterns", patterns::generate, patterns::FUEL, 50),
    Generator::standard("csmith", csmith::generate, csmith::FUEL, 4),
    Generator::standard("products", products::generate, 100_000, 50),
    f16::GENERATOR,
    rough_host::GENERATOR,
    Generator::standard("control", control::generate, 0, 25).judged_by_node(),
];
