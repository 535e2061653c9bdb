//! The modules that are changed, and the calls that are made of them.

use std::fmt;

use anyhow::{Result, bail};
use fastrand::Rng;
use planish::{Bounds, OptLevel, Options, Target};
use planish_run::{Command, Executor, Fence, Module, Value};
use wasmparser::{Validator, WasmFeatures};

use crate::case::Case;
use crate::{Call, Generator, Program, Setup, patterns, rough_host, smith};

/// Enough for all of a module's calls, and spent well within the timeout.
const FUEL: u64 = 5_000_000;

static PATTERNS: Generator =
    Generator::standard("patterns", |rng| with_edges(patterns::generate(rng)?, rng), patterns::FUEL, 1);
static SMITH: Generator = Generator::standard("smith", |rng| with_edges(smith::generate(rng)?, rng), 1_000_000, 1);
static ROUGH_HOST: Generator = rough_host::GENERATOR;

pub struct Subject {
    case: Case,
    module: Module,
    description: String,
}

impl Subject {
    /// The seed also picks the generator and the options.
    pub fn new(executor: &dyn Executor, target: Target, seed: u64) -> Result<Subject> {
        let mut rng = Rng::with_seed(!seed);
        let generator = [&PATTERNS, &PATTERNS, &PATTERNS, &SMITH, &SMITH, &ROUGH_HOST][rng.usize(..6)];
        let level = if rng.bool() { OptLevel::Speed } else { OptLevel::Size };
        let has_fuel = rng.bool();
        let bounds = if rng.u8(..6) == 0 && target.is_linux() { Bounds::Guard } else { Bounds::Checked };
        let description = format!("{} {seed} ({level:?}, {bounds:?}, fuel {has_fuel})", generator.name);

        let options = Options::new(target).opt_level(level).bounds(bounds);
        let setup = Setup::new(executor, if has_fuel { options.fuel(FUEL) } else { options });
        let case = Case::new(generator, seed, &setup, executor.memory_limit());
        match case.and_then(|case| Ok((case.compile(0, &setup)?, case))) {
            Ok((module, case)) => Ok(Subject { case, module, description }),
            Err(failure) => bail!("{description}: {}", failure.why),
        }
    }

    pub fn object(&self) -> &[u8] {
        &self.module.artifacts.code
    }

    /// The module, with another object behind its header.
    pub fn with_object(&self, object: &[u8], fence: Fence) -> Module {
        let mut module = self.module.clone();
        (module.artifacts.code, module.fence) = (object.to_vec(), Some(fence));
        module
    }

    /// The memories are read once, at the end. `module` is the index in the image.
    pub fn commands(&self, module: usize) -> Vec<Command> {
        let mut commands = self.case.commands(module);
        commands.retain(|command| matches!(command, Command::Instantiate { .. } | Command::Call { .. }));
        commands.push(Command::HashMemory { module });
        commands
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// Adds two copies of each call, each with an integer argument moved to a bound.
fn with_edges(mut program: Program, rng: &mut Rng) -> Result<Program> {
    let types = Validator::new_with_features(WasmFeatures::all()).validate_all(&program.wasm)?;
    let memories = (0..types.as_ref().memory_count()).map(|index| types.as_ref().memory_at(index));
    let sizes = Vec::from_iter(memories.map(|memory| (memory.initial << memory.page_size_log2.unwrap_or(16)) as i64));
    let at_edge = |call: &Call| {
        let mut call = call.clone();
        let integers = call.arguments.iter_mut().filter(|value| matches!(value, Value::I32(_) | Value::I64(_)));
        let argument = rng.choice(Vec::from_iter(integers))?;
        let size = rng.choice(&sizes).copied().unwrap_or(0);
        let edge = [0, size, size, size, 1 << 31, 1 << 32][rng.usize(..6)] + rng.i64(-8..=8);
        *argument = if let Value::I32(_) = argument { Value::I32(edge as i32) } else { Value::I64(edge) };
        Some(call)
    };
    let more = Vec::from_iter(program.calls.iter().chain(&program.calls).filter_map(at_edge));
    program.calls.extend(more);
    Ok(program)
}
