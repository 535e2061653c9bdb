//! Differential testing: generated modules run on a board and in wasmi, and must agree.
//!
//! After each call the results or the trap's kind are compared, and then every exported global and the whole
//! of memory. Each module depends on its own seed alone, so one that fails can be made again by itself.

mod batch;
mod calls;
mod generator;
mod smith;

use std::ops::Range;

use planish::Options;
use planish_run::Machine;
use rayon::prelude::*;

pub use batch::{Failure, Tally};
pub use generator::{AFTER_EACH_CALL, GENERATORS, Generator};

/// Enough to hide the cost of a link and of starting the emulator, and few enough to fit a board's flash.
const MODULES_PER_IMAGE: usize = 25;

/// Tests one module for each seed. `progress` sees the tally of each image as it finishes.
pub fn campaign(
    machine: &dyn Machine,
    options: &Options,
    generator: &Generator,
    seeds: Range<u64>,
    progress: impl Fn(&Tally) + Sync,
) -> Tally {
    let seeds: Vec<u64> = seeds.collect();
    let tallies = seeds.par_chunks(MODULES_PER_IMAGE).map(|seeds| batch::test(machine, options, generator, seeds));
    tallies.inspect(|tally| progress(tally)).reduce(Tally::default, Tally::merge)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use planish::OptLevel;
    use planish_run::{Command, Error, Module, Outcome, Room, Settings, Value, machine_for, wast};

    use super::*;

    fn machine_and_options(target: &str) -> (Box<dyn Machine>, Options) {
        let target = target.parse().unwrap();
        let settings = Settings { timeout: Some(Duration::from_secs(30)), keep: None };
        (machine_for(target, settings).unwrap(), Options::new(target))
    }

    #[test]
    fn a_seeded_quick_run_is_clean() {
        let runs = [
            ("cortex-m4f", OptLevel::Speed, 0..150),
            ("cortex-m4f", OptLevel::None, 150..200),
            ("cortex-m3", OptLevel::Size, 200..300),
            ("cortex-m7dp", OptLevel::Speed, 300..400),
        ];
        for (target, level, seeds) in runs {
            let (machine, options) = machine_and_options(target);
            for generator in &GENERATORS {
                let tally = campaign(&*machine, &options.clone().opt_level(level), generator, seeds.clone(), |_| {});
                let failures: Vec<_> = tally.failures.iter().map(|failure| (failure.seed, &failure.why)).collect();
                assert!(failures.is_empty(), "{} on {target} at {level:?}: {failures:#?}", generator.name);
                // A generator whose modules all trap at once would test nothing.
                assert!(tally.returned > 2 * tally.modules && tally.exhausted < tally.modules / 2, "{tally}");
            }
        }
    }

    /// The real machine, but for one wrong bit in each hash of memory.
    struct Corrupting(Box<dyn Machine>);

    impl Machine for Corrupting {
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
        let (sound, options) = machine_and_options("cortex-m4f");
        let corrupting = Corrupting(machine_and_options("cortex-m4f").0);
        let tally = campaign(&corrupting, &options, &GENERATORS[0], 0..5, |_| {});
        let script = &tally.failures.first().expect("the corruption is caught").script;
        let failed =
            |machine| wast::run_script(machine, "saved.wast".as_ref(), script, &options, Room::default()).failed;
        assert_eq!((failed(&corrupting), failed(&*sound)), (1, 0));
    }
}
