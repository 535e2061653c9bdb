//! An emulator that also counts the modelled cycles of the modules that it runs.

use std::collections::HashSet;
use std::fs;
use std::sync::Mutex;

use object::{Object, ObjectSymbol};
use planish::Target;
use planish_debug::{demangle, printable};
use planish_meter::{Cost, Meter, Model};
use planish_wasm::Abi;

use super::Emulator;
use crate::build_dir::{BuildDir, IMAGE};
use crate::driver::CommandList;
use crate::{Command, Error, Executor, Module, Outcome, Program, Settings};

const UNPOISONED: &str = "nothing panics with the lock held";

pub struct Profiler {
    emulator: Emulator,
    meter: Meter,
    /// The cost of each function in the latest batch, the highest first.
    functions: Mutex<Vec<(String, Cost)>>,
}

impl Profiler {
    pub fn new(target: Target, settings: Settings, program: Option<Program>) -> Result<Profiler, Error> {
        Ok(Profiler {
            emulator: Emulator::new(target, settings, program)?,
            meter: Meter::new()?.with_model(if target.is_thumb1() { Model::CortexM0Plus } else { Model::CortexM4 }),
            functions: Mutex::default(),
        })
    }

    /// A table of the functions that ran in the latest batch, each without its callees.
    pub fn into_report(self) -> String {
        let functions = self.functions.into_inner().expect(UNPOISONED);
        let total: Cost = functions.iter().map(|&(_, cost)| cost).sum();
        let rows = functions.into_iter().chain([("total".to_owned(), total)]).map(|(name, cost)| {
            let share = 100.0 * cost.cycles as f64 / total.cycles as f64;
            format!("{:15}  {share:5.1}%  {:12}  {}\n", cost.cycles, cost.instructions, printable(&name))
        });
        format!("modelled cycles   share  instructions  function\n{}", rows.collect::<String>())
    }
}

impl Executor for Profiler {
    fn memory_limit(&self) -> u64 {
        self.emulator.memory_limit()
    }

    fn execute(&self, label: &str, modules: &[Module], commands: &[Command]) -> Result<Vec<Outcome>, Error> {
        let emulator = &self.emulator;
        let build_dir = BuildDir::new(emulator.target, label, emulator.settings.keep.as_deref())?;
        emulator.build(&build_dir, modules)?;
        let probe = self.meter.probe(&build_dir.path(IMAGE))?;
        let plugin = probe.qemu_arguments();
        let plugin = plugin.each_ref().map(|argument| argument.to_string_lossy());
        let outcomes = emulator.perform(&build_dir, &CommandList::new(modules, commands), &[&plugin[0], &plugin[1]])?;
        if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Failed(_) | Outcome::Stopped(_))) {
            return Ok(outcomes);
        }

        let mut drivers = symbols(&fs::read(build_dir.path(IMAGE))?)?;
        for module in modules {
            drivers = &drivers - &symbols(&module.artifacts.code)?;
        }
        let profile = probe.finish()?;
        let own = profile.by_function().into_iter().filter(|&(name, _)| !drivers.contains(name));
        *self.functions.lock().expect(UNPOISONED) = own.map(|(name, cost)| (shown(modules, name), cost)).collect();
        Ok(outcomes)
    }
}

/// Under the direct ABI an export was compiled under a numbered name, which the user does not know.
fn shown(modules: &[Module], symbol: &str) -> String {
    let renamed = modules.iter().filter(|module| module.interface.abi == Abi::Direct);
    let export = renamed.flat_map(|module| &module.interface.exports).find(|export| export.c_name == symbol);
    export.map_or_else(|| demangled(symbol), |export| export.name.clone())
}

/// A local symbol is the module's prefix, a dot and the function's name.
fn demangled(symbol: &str) -> String {
    symbol.split_once('.').map_or_else(|| symbol.to_owned(), |(prefix, name)| format!("{prefix}.{}", demangle(name)))
}

fn symbols(elf: &[u8]) -> Result<HashSet<String>, planish_meter::Error> {
    let elf = object::File::parse(elf)?;
    let defined = elf.symbols().filter(|symbol| !symbol.is_undefined() && !symbol.is_weak());
    defined.map(|symbol| Ok(String::from_utf8_lossy(symbol.name_bytes()?).into_owned())).collect()
}
