//! Tests a batch of modules, in as few images as will hold them.

use std::fmt;

use planish_ir::Trap;
use planish_run::{Command, Executor, Module, Outcome};

use crate::case::Case;
use crate::{AFTER_EACH_CALL, Generator, Setup};

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    /// The index of the setup under which it failed.
    pub setup_index: usize,
    pub why: String,
    /// Shows the failure under `planish wast`.
    pub script: String,
    /// The module, if one was generated.
    pub wasm: Vec<u8>,
}

/// Counts for a run. Except in `modules` and `replaced`, a module counts once for each setup.
#[derive(Debug, Default)]
pub struct Tally {
    pub modules: usize,
    /// Calls that returned, and calls that trapped, the same on both sides.
    pub returned: usize,
    pub trapped: usize,
    /// Those of the latter in which a write to a sparse memory found no RAM.
    pub out_of_memory: usize,
    /// Modules that were compared only until one side ran out of stack, which the standard leaves open.
    pub exhausted: usize,
    /// Programs that were discarded because all their calls ran too long in the interpreter.
    pub replaced: usize,
    /// How often a call was suspended by an import, and for fuel.
    pub suspensions: [usize; 2],
    pub failures: Vec<Failure>,
}

impl Tally {
    pub(crate) fn merge(mut self, other: Tally) -> Tally {
        self.modules += other.modules;
        self.returned += other.returned;
        self.trapped += other.trapped;
        self.out_of_memory += other.out_of_memory;
        self.exhausted += other.exhausted;
        self.replaced += other.replaced;
        self.suspensions = [0, 1].map(|cause| self.suspensions[cause] + other.suspensions[cause]);
        self.failures.extend(other.failures);
        self
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Tally { modules, returned, trapped, out_of_memory, exhausted, replaced, suspensions, failures } = self;
        write!(f, "{modules} modules, {} failed, {exhausted} cut short by stack exhaustion, ", failures.len())?;
        write!(f, "{replaced} replaced for running too long; ")?;
        write!(f, "{returned} calls returned and {trapped} trapped")?;
        if *out_of_memory > 0 {
            write!(f, ", {out_of_memory} of them for want of RAM")?;
        }
        match suspensions {
            [0, 0] => Ok(()),
            [by_imports, for_fuel] => write!(f, "; suspended {by_imports} times by imports and {for_fuel} for fuel"),
        }
    }
}

/// A case under one setup.
struct Trial<'a> {
    case: &'a Case,
    setup_index: usize,
}

pub fn test(setups: &[Setup], generator: &Generator, seeds: &[u64]) -> Tally {
    let mut tally = Tally { modules: seeds.len(), ..Tally::default() };
    let memory_limit = setups.iter().map(|setup| setup.executor.memory_limit()).fold(u64::MAX, u64::min);
    let cases = seeds.iter().map(|&seed| Case::new(generator, seed, &setups[0], memory_limit));
    let cases: Vec<Case> = cases.filter_map(|case| case.map_err(|failure| tally.failures.push(failure)).ok()).collect();
    tally.replaced = cases.iter().map(|case| case.replaced).sum();
    let numbered = Vec::from_iter(setups.iter().enumerate());
    for alike in numbered.chunk_by(|(_, one), (_, other)| one.options.target() == other.options.target()) {
        let Setup { executor, options, .. } = alike[0].1;
        let per_image = if options.target().is_linux() { seeds.len() } else { generator.modules_per_image };
        for cases in cases.chunks(per_image) {
            let (mut trials, mut modules) = (Vec::new(), Vec::new());
            for (case, &(setup_index, setup)) in
                cases.iter().flat_map(|case| alike.iter().map(move |setup| (case, setup)))
            {
                match case.compile(setup_index, setup) {
                    Ok(module) => {
                        trials.push(Trial { case, setup_index });
                        modules.push(module);
                    }
                    Err(failure) => tally.failures.push(failure),
                }
            }
            run_image(*executor, &trials, &modules, &mut tally);
        }
    }
    tally.failures.sort_by_key(|failure| (failure.seed, failure.setup_index));
    tally
}

/// Runs the trials in one image. After a fault the remaining trials get a new image, and a batch that does not link is
/// split in two.
fn run_image(executor: &dyn Executor, trials: &[Trial], modules: &[Module], tally: &mut Tally) {
    let Some(first) = trials.first() else { return };
    let count = |module: usize| modules[module].is_interrupted.then_some(Command::CountSuspensions { module });
    let commands =
        trials.iter().enumerate().flat_map(|(at, trial)| trial.case.commands(at).into_iter().chain(count(at)));
    let commands = Vec::from_iter(commands);
    let outcomes = match (executor.execute(&format!("seed {}", first.case.seed), modules, &commands), trials.len()) {
        (Ok(outcomes), _) => outcomes,
        (Err(error), 1) => return tally.failures.push(first.case.failure(first.setup_index, 0, error.to_string())),
        (Err(_), count) => {
            run_image(executor, &trials[..count / 2], &modules[..count / 2], tally);
            return run_image(executor, &trials[count / 2..], &modules[count / 2..], tally);
        }
    };
    let mut outcomes = outcomes.as_slice();
    for (at, trial) in trials.iter().enumerate() {
        if outcomes.is_empty() {
            return run_image(executor, &trials[at..], &modules[at..], tally);
        }
        let (own, later) = outcomes.split_at(trial.case.expected.len().min(outcomes.len()));
        trial.compare(own, tally);
        outcomes = later;
        if let Some(Outcome::Returned(counts)) = count(at).and_then(|_| outcomes.split_off_first()) {
            tally.suspensions.iter_mut().zip(counts).for_each(|(all, count)| *all += count.to_bits() as usize);
        }
    }
}

impl Trial<'_> {
    fn compare(&self, outcomes: &[Outcome], tally: &mut Tally) {
        let Trial { case, setup_index } = *self;
        let exhaustion = Outcome::Trapped(Trap::StackExhausted);
        let commands = case.commands(0);
        let mut diverged = false;
        let without_ram = case.expected_without_ram(outcomes);
        for (step, (expected, found)) in without_ram.as_ref().unwrap_or(&case.expected).iter().zip(outcomes).enumerate()
        {
            // A fault, or a broken rule of the C interface, is a failure even if the two sides' states may differ.
            let is_unsound =
                *found != Outcome::no_instance() && matches!(found, Outcome::Failed(_) | Outcome::Stopped(_));
            if !diverged && (*expected == exhaustion || *found == exhaustion) {
                diverged = true;
                tally.exhausted += 1;
            }
            if is_unsound || (!diverged && found != expected) {
                let why = format!("{}: expected {expected}, got {found}", case.action(&commands[step]));
                return tally.failures.push(case.failure(setup_index, step, why));
            }
            if let Command::Call { export, .. } = commands[step]
                && !diverged
                && case.module.interface.exports[export].name != AFTER_EACH_CALL
            {
                tally.returned += usize::from(matches!(found, Outcome::Returned(_)));
                tally.trapped += usize::from(matches!(found, Outcome::Trapped(_)));
                tally.out_of_memory += usize::from(*found == Outcome::Trapped(Trap::OutOfMemory));
            }
        }
    }
}
