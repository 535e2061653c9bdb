//! Quick runs on RISC-V, and the proof that they would notice a misaligned access.

use planish::{OptLevel, Options, TrapStack};
use planish_run::{Command, Error, Executor, Module, Outcome};

use crate::tests::executor_and_options;
use crate::{GENERATORS, Generator, Setup, campaign, pauses};

fn generator(name: &str) -> &'static Generator {
    GENERATORS.iter().find(|known| known.name == name).unwrap()
}

#[test]
fn quick_runs_are_clean_and_have_stack_enough() {
    let (executor, options) = executor_and_options("rv32imc");
    for (name, is_interrupted) in [("patterns", false), ("smith", false), ("rough-host", true)] {
        let setups = [OptLevel::Speed, OptLevel::Size]
            .map(|level| Setup { is_interrupted, ..Setup::new(&*executor, options.clone().opt_level(level)) });
        let tally = campaign(&setups, generator(name), 0..8, |_| {});
        let failures = Vec::from_iter(tally.failures.iter().map(|it| (it.setup_index, it.seed, &it.why)));
        assert!(failures.is_empty() && tally.returned > tally.modules, "{name}: {tally}: {failures:#?}");
        assert!(name == "smith" || tally.exhausted == 0, "{name}: {tally}");
    }
}

/// A real executor, except that the millicode takes every address to be aligned. QEMU still gives the right results.
struct Careless(Box<dyn Executor>);

impl Executor for Careless {
    fn memory_limit(&self) -> u64 {
        self.0.memory_limit()
    }

    fn execute(&self, label: &str, modules: &[Module], commands: &[Command]) -> Result<Vec<Outcome>, Error> {
        // `andi t1, t2, 3`, and the same with 0.
        let [test, none] = [0x0033_f313_u32, 0x0003_f313].map(u32::to_le_bytes);
        let mut modules = modules.to_vec();
        for code in modules.iter_mut().map(|module| &mut module.artifacts.code) {
            while let Some(at) = code.windows(4).position(|bytes| bytes == test) {
                code[at..at + 4].copy_from_slice(&none);
            }
        }
        self.0.execute(label, &modules, commands)
    }
}

#[test]
fn every_module_of_patterns_makes_misaligned_accesses_and_one_that_reaches_the_machine_fails() {
    let (executor, options) = executor_and_options("rv32imc");
    let careless = Careless(executor);
    let tally = campaign(&[Setup::new(&careless, options)], generator("patterns"), 0..6, |_| {});
    let failures = Vec::from_iter(tally.failures.iter().map(|it| &it.why));
    let are_all_misaligned = failures.iter().all(|why| why.contains("an unaligned access"));
    assert!(failures.len() == 6 && are_all_misaligned, "{failures:#?}");
}

/// The first two have a loop whose guard always fails, and the last a quotient whose upper word is a constant.
#[test]
fn the_hardest_modules_are_isolated() {
    for seed in [505101, 505238, 501675] {
        let mut rng = fastrand::Rng::with_seed(seed);
        let program = (generator("patterns").generate)(&mut rng).unwrap();
        let wasm = pauses::with_pauses(program, &mut rng).unwrap().wasm;
        let options = Options::new("rv32imc".parse().unwrap()).suspend(true).fuel(u64::MAX);
        if let Err(error) = Module::compile(&wasm, options.trap_stack(TrapStack::Keep)) {
            panic!("{seed}: {error}");
        }
    }
}
