//! Differential testing: generated modules run on a board and in wasmi or V8, and must agree.
//!
//! After each call the results or the trap's kind are compared, and then every exported global and the whole
//! of memory. Each module depends on its own seed alone, so one that fails can be made again by itself.

mod batch;
mod calls;
mod case;
mod control;
mod csmith;
pub mod f16;
mod generator;
pub mod images;
pub mod mutate;
mod node;
mod patterns;
mod pauses;
mod products;
mod random_profile;
#[cfg(test)]
mod riscv;
mod rough_host;
mod smith;
mod sparse;
mod vectors;

use std::ops::Range;

use planish::Options;
use planish_run::Executor;
use rayon::prelude::*;

pub use batch::{Failure, Tally};
pub use generator::{AFTER_EACH_CALL, Call, GENERATORS, Generator, Program};
pub use random_profile::random_profile;

/// A Linux image holds this many times the modules of a board's, since an emulator takes long to reserve a memory.
const IMAGES_PER_BATCH: usize = 8;

/// An executor, and one set of options to compile for it.
pub struct Setup<'a> {
    pub executor: &'a dyn Executor,
    pub options: Options,
    /// Whether each module is compiled by a profile of random counts.
    pub has_random_profile: bool,
    /// Whether memory is sparse. It must be the same in all setups, since it decides which modules are made.
    pub is_sparse: bool,
    /// Whether calls are suspended at random imports and counts of fuel. It too must be the same in all setups.
    pub is_interrupted: bool,
}

impl<'a> Setup<'a> {
    pub fn new(executor: &'a dyn Executor, options: Options) -> Setup<'a> {
        Setup { executor, options, has_random_profile: false, is_sparse: false, is_interrupted: false }
    }
}

/// Tests one module for each seed, under each setup, against one run of the interpreter. Neighbouring setups of one
/// target share their images. `progress` sees the tally of each batch as it finishes.
pub fn campaign(setups: &[Setup], generator: &Generator, seeds: Range<u64>, progress: impl Fn(&Tally) + Sync) -> Tally {
    let seeds: Vec<u64> = seeds.collect();
    let images = (seeds.len() / generator.modules_per_image / rayon::current_num_threads()).clamp(1, IMAGES_PER_BATCH);
    let tallies =
        seeds.par_chunks(images * generator.modules_per_image).map(|seeds| batch::test(setups, generator, seeds));
    tallies.inspect(|tally| progress(tally)).reduce(Tally::default, Tally::merge)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use planish::{Bounds, OptLevel, TrapStack};
    use planish_run::{Capacity, Command, Error, Module, Outcome, Settings, Value, executor_for};

    use super::*;

    const TARGETS: [&str; 5] = ["cortex-m4f", "cortex-m3", "cortex-m7dp", "aarch64-linux", "x86_64-linux"];

    pub fn executor_and_options(target: &str) -> (Box<dyn Executor>, Options) {
        let target = target.parse().unwrap();
        let settings = Settings { timeout: Some(Duration::from_secs(30)), keep: None, watches_alignment: true };
        (executor_for(target, settings).unwrap(), Options::new(target))
    }

    /// Tests this many modules on each of five targets, at every level, and on Linux with guard pages too.
    fn quick_run(generator: &str, count: u64) -> Tally {
        let generator = GENERATORS.iter().find(|known| known.name == generator).unwrap();
        let run = |(index, target)| {
            let (executor, options) = executor_and_options(target);
            let levels =
                [OptLevel::Speed, OptLevel::Size, OptLevel::None].map(|level| options.clone().opt_level(level));
            let guarded = options.target().is_linux().then(|| options.clone().bounds(Bounds::Guard));
            let setups = Vec::from_iter(levels.into_iter().chain(guarded).map(|it| Setup::new(&*executor, it)));
            let tally = campaign(&setups, generator, index * count..(index + 1) * count, |_| {});
            let failures: Vec<_> = tally.failures.iter().map(|failure| (failure.seed, &failure.why)).collect();
            assert!(failures.is_empty(), "{} on {target}: {failures:#?}", generator.name);
            tally
        };
        (0..).zip(TARGETS).map(run).fold(Tally::default(), Tally::merge)
    }

    // Modules that all trap at once, or never do, would test little.

    #[test]
    fn a_quick_run_of_smith_is_clean() {
        let tally = quick_run("smith", 25);
        assert!(tally.returned > 6 * tally.modules && tally.exhausted < tally.modules, "{tally}");
    }

    #[test]
    fn a_quick_run_of_patterns_is_clean() {
        let tally = quick_run("patterns", 50);
        assert!(tally.returned.min(tally.trapped) > 15 * tally.modules && tally.exhausted == 0, "{tally}");
    }

    #[test]
    fn a_quick_run_of_products_is_clean() {
        let tally = quick_run("products", 25);
        assert!(tally.returned > 15 * tally.modules && tally.trapped > 5 * tally.modules, "{tally}");
    }

    #[test]
    fn a_quick_run_of_control_is_clean() {
        let tally = quick_run("control", 3);
        assert!(tally.returned > 20 * tally.modules && tally.trapped > 5 * tally.modules, "{tally}");
    }

    #[test]
    fn a_quick_run_of_csmith_is_clean() {
        let tally = quick_run("csmith", 1);
        assert!(tally.returned >= 3 * tally.modules, "{tally}");
    }

    #[test]
    fn a_quick_run_of_the_rough_host_is_clean() {
        let tally = quick_run("rough-host", 15);
        assert!(tally.returned.min(tally.trapped) > 5 * tally.modules && tally.exhausted < tally.modules, "{tally}");
    }

    #[test]
    fn a_quick_run_with_sparse_memories_is_clean() {
        let (executor, options) = executor_and_options("cortex-m4f");
        let setups = [OptLevel::Speed, OptLevel::Size]
            .map(|level| Setup { is_sparse: true, ..Setup::new(&*executor, options.clone().opt_level(level)) });
        for generator in GENERATORS.iter().filter(|known| ["patterns", "smith"].contains(&known.name)) {
            let tally = campaign(&setups, generator, 0..30, |_| {});
            let failures = Vec::from_iter(tally.failures.iter().map(|it| (it.setup_index, it.seed, &it.why)));
            assert!(failures.is_empty() && tally.returned > tally.modules, "{tally}: {failures:#?}");
            assert!(tally.out_of_memory > 0, "{tally}");
        }
    }

    #[test]
    fn calls_that_are_suspended_give_the_results_of_unbroken_ones() {
        for (index, target) in (0..).zip(["cortex-m4f", "aarch64-linux", "x86_64-linux"]) {
            let (executor, options) = executor_and_options(target);
            let setups = [OptLevel::Speed, OptLevel::Size].map(|level| Setup {
                is_interrupted: true,
                ..Setup::new(&*executor, options.clone().opt_level(level))
            });
            for generator in GENERATORS.iter().filter(|known| ["patterns", "smith", "rough-host"].contains(&known.name))
            {
                let tally = campaign(&setups, generator, 8 * index..8 * index + 8, |_| {});
                let failures = Vec::from_iter(tally.failures.iter().map(|it| (it.setup_index, it.seed, &it.why)));
                assert!(failures.is_empty() && tally.returned > tally.modules, "{target}: {tally}: {failures:#?}");
                assert!(tally.suspensions.iter().all(|&count| count > tally.modules), "{target}: {tally}");
            }
        }
    }

    #[test]
    fn neither_counting_nor_a_random_profile_changes_behaviour() {
        for (index, target) in (0..).zip(["cortex-m4f", "aarch64-linux", "x86_64-linux"]) {
            let (executor, options) = executor_and_options(target);
            let setups = [
                Setup { has_random_profile: true, ..Setup::new(&*executor, options.clone()) },
                Setup::new(&*executor, options.instrument(true)),
            ];
            for generator in GENERATORS.iter().filter(|known| ["patterns", "smith"].contains(&known.name)) {
                let tally = campaign(&setups, generator, 15 * index..15 * index + 15, |_| {});
                let failures = Vec::from_iter(tally.failures.iter().map(|it| (it.setup_index, it.seed, &it.why)));
                assert!(failures.is_empty() && tally.returned > tally.modules, "{target}: {tally}: {failures:#?}");
            }
        }
    }

    /// Each has a shape whose proof of isolation takes one of the search's rarer steps.
    #[test]
    fn the_hardest_modules_are_isolated() {
        let patterns = [
            10007, 10062, 10263, 10540, 10869, 10870, 12421, 12429, 12489, 12522, 12533, 12759, 12805, 12819, 13081,
            13266, 13287, 13506, 101017, 103111, 103213, 103744, 201604, 300894, 302015, 303490, 303967, 304772,
        ];
        let smith = [3425, 5243, 7509, 7834, 100131, 101451, 104732, 105876, 108914];
        let modules = [("patterns", &patterns[..]), ("smith", &smith)];
        for (name, seed) in modules.into_iter().flat_map(|(name, seeds)| seeds.iter().map(move |&seed| (name, seed))) {
            let generator = GENERATORS.iter().find(|known| known.name == name).unwrap();
            let wasm = (generator.generate)(&mut fastrand::Rng::with_seed(seed)).unwrap().wasm;
            for target in ["cortex-m4f", "aarch64-linux", "x86_64-linux"] {
                for level in [OptLevel::Speed, OptLevel::Size] {
                    let options = Options::new(target.parse().unwrap()).opt_level(level).trap_stack(TrapStack::Keep);
                    if let Err(error) = Module::compile(&wasm, options) {
                        panic!("{name} {seed} on {target}: {error}");
                    }
                }
            }
        }
    }

    /// The index has as many terms as the check follows.
    #[test]
    fn a_call_by_a_long_sum_is_isolated() {
        let patterns = GENERATORS.iter().find(|known| known.name == "patterns").unwrap();
        let wasm = (patterns.generate)(&mut fastrand::Rng::with_seed(705389)).unwrap().wasm;
        let options = Options::new("cortex-m0".parse().unwrap()).opt_level(OptLevel::Size);
        Module::compile(&wasm, options.trap_stack(TrapStack::Keep)).unwrap();
    }

    #[test]
    fn the_hardest_modules_that_suspend_are_isolated() {
        for (name, seed) in [("patterns", 400014), ("patterns", 404894), ("smith", 409785)] {
            let (generator, mut rng) = (GENERATORS.iter().find(|it| it.name == name), fastrand::Rng::with_seed(seed));
            let program = (generator.unwrap().generate)(&mut rng).unwrap();
            let wasm = pauses::with_pauses(program, &mut rng).unwrap().wasm;
            for level in [OptLevel::Speed, OptLevel::Size] {
                let options = Options::new("aarch64-linux".parse().unwrap()).opt_level(level).fuel(u64::MAX);
                if let Err(error) = Module::compile(&wasm, options.suspend(true).trap_stack(TrapStack::Keep)) {
                    panic!("{name} {seed}: {error}");
                }
            }
        }
    }

    #[test]
    fn any_one_optional_pass_can_be_disabled() {
        let patterns = GENERATORS.iter().find(|known| known.name == "patterns").unwrap();
        for (index, target) in (0..).zip(["cortex-m4f", "aarch64-linux", "x86_64-linux"]) {
            let (executor, options) = executor_and_options(target);
            let without = |pass| options.clone().disable_pass(pass).verify_each(true);
            let mut passes = options.passes();
            passes.retain(|&pass| planish::compile(b"(module)", &without(pass)).is_ok());
            let setups = Vec::from_iter(passes.iter().map(|&pass| Setup::new(&*executor, without(pass))));
            let tally = campaign(&setups, patterns, 4 * index..4 * index + 4, |_| {});
            let failures = Vec::from_iter(tally.failures.iter().map(|it| (passes[it.setup_index], it.seed, &it.why)));
            assert!(failures.is_empty() && passes.len() >= 20, "{target}: {failures:#?}");
        }
    }

    /// A real executor, except that it flips one bit in each hash of memory.
    struct Corrupting(Box<dyn Executor>);

    impl Executor for Corrupting {
        fn memory_limit(&self) -> u64 {
            self.0.memory_limit()
        }

        fn execute(&self, label: &str, modules: &[Module], commands: &[Command]) -> Result<Vec<Outcome>, Error> {
            let mut outcomes = self.0.execute(label, modules, commands)?;
            for pair in commands.iter().zip(&mut outcomes) {
                if let (Command::HashMemory { .. }, Outcome::Returned(values)) = pair {
                    values[1] = Value::from_bits(values[1].ty(), values[1].to_bits() ^ 1);
                }
            }
            Ok(outcomes)
        }
    }

    #[test]
    fn a_difference_is_caught_and_its_script_shows_it() {
        let (sound, options) = executor_and_options("cortex-m4f");
        let corrupting = Corrupting(executor_and_options("cortex-m4f").0);
        let setup = Setup::new(&corrupting, options.clone());
        let tally = campaign(&[setup], &GENERATORS[0], 0..5, |_| {});
        let script = &tally.failures.first().expect("the corruption is caught").script;
        let failed = |executor| {
            planish_wast::run_script(executor, "saved.wast".as_ref(), script, &options, Capacity::default()).failed
        };
        assert_eq!((failed(&corrupting), failed(&*sound)), (1, 0));
    }
}
