//! Tests the modules of one image.

use std::fmt;

use fastrand::Rng;
use planish::Options;
use planish_ir::Trap;
use planish_run::wast::MEMORY_HASH;
use planish_run::{Command, Machine, Module, Outcome, rehearse};

use crate::{AFTER_EACH_CALL, Generator, calls};

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub why: String,
    /// Shows the failure under `planish wast`.
    pub script: String,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub modules: usize,
    /// Calls that returned, and calls that trapped, the same on both sides.
    pub returned: usize,
    pub trapped: usize,
    /// Modules that were compared only until one side ran out of stack, which the standard leaves open.
    pub exhausted: usize,
    pub failures: Vec<Failure>,
}

impl Tally {
    pub(crate) fn merge(mut self, other: Tally) -> Tally {
        self.modules += other.modules;
        self.returned += other.returned;
        self.trapped += other.trapped;
        self.exhausted += other.exhausted;
        self.failures.extend(other.failures);
        self
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Tally { modules, returned, trapped, exhausted, failures } = self;
        write!(f, "{modules} modules, {} failed, {exhausted} cut short by stack exhaustion; ", failures.len())?;
        write!(f, "{returned} calls returned and {trapped} trapped")
    }
}

/// A compiled module, and what wasmi makes of it.
struct Case {
    seed: u64,
    text: String,
    module: Module,
    /// The state from which its commands are drawn.
    rng: Rng,
    expected: Vec<Outcome>,
}

pub fn test(machine: &dyn Machine, options: &Options, generator: &Generator, seeds: &[u64]) -> Tally {
    let mut tally = Tally { modules: seeds.len(), ..Tally::default() };
    let mut cases = Vec::new();
    for &seed in seeds {
        match Case::new(machine, options, generator, seed) {
            Ok(case) => cases.push(case),
            Err(failure) => tally.failures.push(failure),
        }
    }
    let mut pending = vec![cases.as_slice()];
    while let Some(cases) = pending.pop() {
        pending.extend(run_image(machine, cases, &mut tally).into_iter().filter(|rest| !rest.is_empty()));
    }
    tally.failures.sort_by_key(|failure| failure.seed);
    tally
}

/// Gives the cases that need another image: those after a fault, or the halves of a batch that did not link.
fn run_image<'a>(machine: &dyn Machine, cases: &'a [Case], tally: &mut Tally) -> Vec<&'a [Case]> {
    let modules: Vec<Module> = cases.iter().map(|case| case.module.clone()).collect();
    let commands: Vec<Command> = cases.iter().enumerate().flat_map(|(index, case)| case.commands(index)).collect();
    let label = cases.first().map(|case| format!("seed {}", case.seed)).unwrap_or_default();
    let outcomes = match (machine.execute(&label, &modules, &commands), cases) {
        (Ok(outcomes), _) => outcomes,
        (Err(error), [case]) => {
            tally.failures.push(case.failure(0, error.to_string()));
            return Vec::new();
        }
        (Err(_), _) => return <[_; 2]>::from(cases.split_at(cases.len() / 2)).to_vec(),
    };
    let mut outcomes = outcomes.as_slice();
    for (index, case) in cases.iter().enumerate() {
        if outcomes.is_empty() {
            return vec![&cases[index..]];
        }
        let (own, later) = outcomes.split_at(case.expected.len().min(outcomes.len()));
        case.compare(own, tally);
        outcomes = later;
    }
    Vec::new()
}

impl Case {
    fn new(machine: &dyn Machine, options: &Options, generator: &Generator, seed: u64) -> Result<Case, Failure> {
        let mut rng = Rng::with_seed(seed);
        let text = (generator.generate)(&mut rng);
        let text = text.map_err(|error| Failure { seed, why: format!("no module: {error}"), script: String::new() })?;
        let refused = |error: planish_run::Error| Failure { seed, why: error.to_string(), script: text.clone() };
        let mut module = Module::compile(text.as_bytes(), options.clone().name(format!("m{seed}"))).map_err(refused)?;

        let commands = calls::commands(&mut rng.clone(), 0, &module);
        let rehearsal = rehearse(std::slice::from_ref(&module), &commands, machine.memory_limit());
        let mut expected = rehearsal.outcomes;
        if !matches!(expected[0], Outcome::Returned(_)) {
            expected.truncate(1);
        }
        let roomy = module.give_room(rehearsal.rooms[0]);
        let case = Case { seed, text, module, rng, expected };
        match roomy {
            Ok(()) => Ok(case),
            Err(error) => Err(case.failure(case.expected.len() - 1, error.to_string())),
        }
    }

    /// One for each expected outcome.
    fn commands(&self, index: usize) -> Vec<Command> {
        let mut commands = calls::commands(&mut self.rng.clone(), index, &self.module);
        commands.truncate(self.expected.len());
        commands
    }

    fn compare(&self, outcomes: &[Outcome], tally: &mut Tally) {
        let exhaustion = Outcome::Trapped(Trap::StackExhausted);
        let commands = self.commands(0);
        let mut diverged = false;
        for (step, (expected, found)) in self.expected.iter().zip(outcomes).enumerate() {
            // A fault or a broken rule of the interface is wrong whatever the state is.
            let is_unsound =
                *found != Outcome::no_instance() && matches!(found, Outcome::Failed(_) | Outcome::Stopped(_));
            if !diverged && (*expected == exhaustion || *found == exhaustion) {
                diverged = true;
                tally.exhausted += 1;
            }
            if is_unsound || (!diverged && found != expected) {
                let why = format!("{}: expected {expected}, got {found}", self.action(&commands[step]));
                return tally.failures.push(self.failure(step, why));
            }
            if let Command::Call { export, .. } = commands[step]
                && !diverged
                && self.module.interface.exports[export].name != AFTER_EACH_CALL
            {
                tally.returned += usize::from(matches!(found, Outcome::Returned(_)));
                tally.trapped += usize::from(matches!(found, Outcome::Trapped(_)));
            }
        }
    }

    /// The script has every command up to the one at `step`.
    fn failure(&self, step: usize, why: String) -> Failure {
        let mut script = String::new();
        for (command, expected) in self.commands(0).iter().zip(&self.expected).take(step + 1) {
            let action = match command {
                Command::Instantiate { .. } => self.text.trim_end().to_owned(),
                Command::Call { .. } | Command::ReadGlobal { .. } | Command::HashMemory { .. } => self.action(command),
            };
            script += &match (command, expected) {
                (_, Outcome::Trapped(trap)) => format!("(assert_trap {action} {:?})\n", trap.message()),
                (Command::Instantiate { .. }, _)
                | (_, Outcome::Failed(_) | Outcome::Stopped(_) | Outcome::Exited(_)) => action + "\n",
                (_, Outcome::Returned(values)) => {
                    let results: String = values.iter().map(|value| format!(" {}", value.to_wast())).collect();
                    format!("(assert_return {action}{results})\n")
                }
            };
        }
        Failure { seed: self.seed, why, script }
    }

    fn action(&self, command: &Command) -> String {
        let name = |export: &usize| &self.module.interface.exports[*export].name;
        match command {
            Command::Instantiate { .. } => "instantiation".to_owned(),
            Command::Call { export, arguments, .. } => {
                let arguments: String = arguments.iter().map(|value| format!(" {}", value.to_wast())).collect();
                format!("(invoke {:?}{arguments})", name(export))
            }
            Command::ReadGlobal { export, .. } => format!("(get {:?})", name(export)),
            Command::HashMemory { .. } => format!("(invoke {MEMORY_HASH:?})"),
        }
    }
}
