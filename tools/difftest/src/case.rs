//! One generated module, and its outcomes in the oracle.

use std::slice;

use fastrand::Rng;
use planish::{OptLevel, Options, TrapStack};
use planish_ir::Trap;
use planish_run::{Binding, Capacity, Command, Module, Outcome};
use planish_wasm::ItemType;
use planish_wast::{MEMORY_HASH, interpret_with_fuel};

use crate::{AFTER_EACH_CALL, Call, Failure, Generator, Setup, control, node, pauses, random_profile, sparse};

pub struct Case {
    pub seed: u64,
    text: String,
    /// Compiled for the first setup, with no room to grow. Any others give the same exports.
    pub module: Module,
    capacity: Capacity,
    imports: &'static [Binding],
    trap_stack: TrapStack,
    calls: Vec<Call>,
    /// If present, a sparse memory gets only so many bytes, and the module counts its writes.
    ration: Option<u32>,
    /// The limits of the interpreter.
    fuel: u64,
    memory_limit: u64,
    /// One for each command.
    pub expected: Vec<Outcome>,
    /// How many programs were generated and discarded before this one, because all their calls ran too long.
    pub replaced: usize,
}

impl Case {
    pub fn new(generator: &Generator, seed: u64, first: &Setup, memory_limit: u64) -> Result<Case, Failure> {
        let mut rng = Rng::with_seed(seed);
        let failure = |why, script: &str, wasm: &[u8]| Failure {
            seed,
            setup_index: 0,
            why,
            script: script.to_owned(),
            wasm: wasm.to_vec(),
        };
        let (mut replaced, imports, trap_stack) = (0, generator.imports, (generator.trap_stack)(seed));
        // An import that calls back in may hide a trap, and with it which write has failed.
        let ration = sparse::ration(seed).filter(|_| first.is_sparse && imports.is_empty() && !generator.needs_node);
        let pauses = first.is_interrupted && imports.is_empty();
        let imports = if pauses { pauses::IMPORTS } else { imports };
        loop {
            let no_module = |error| failure(format!("no module: {error:#}"), "", &[]);
            let program = (generator.generate)(&mut rng).map_err(no_module)?;
            if first.is_sparse && !sparse::has_one_memory(&program.wasm) {
                continue;
            }
            let with_pauses = if generator.needs_node { pauses::with_pauses_in_text } else { pauses::with_pauses };
            let program = if pauses { with_pauses(program, &mut rng).map_err(no_module)? } else { program };
            let program = if ration.is_some() { sparse::counting_writes(program).map_err(no_module)? } else { program };
            let options = options_of(first, &program.wasm, seed).trap_stack(trap_stack).name(name(seed, 0));
            // This flat module is not run if the memory is to be sparse. Only its interface is needed.
            let options = if first.is_sparse { options.opt_level(OptLevel::None) } else { options };
            let module = Module::compile(&program.wasm, options);
            let module = module.map_err(|error| failure(error.to_string(), &program.text, &program.wasm))?;
            let (text, calls) = (program.text, program.calls);
            let mut case = Case {
                seed,
                text,
                module,
                capacity: Capacity::default(),
                imports,
                trap_stack,
                calls,
                ration,
                fuel: generator.fuel,
                memory_limit,
                expected: Vec::new(),
                replaced,
            };
            if generator.needs_node {
                let expected = node::outcomes(&case.module, &case.commands(0));
                case.expected = expected
                    .map_err(|error| failure(format!("no oracle: {error:#}"), &case.text, &case.module.wasm))?;
                return Ok(case);
            }
            if case.interpret() {
                return Ok(case);
            }
            replaced += 1;
        }
    }

    /// Drops the calls that run out of fuel, and gives whether there is anything left to test.
    fn interpret(&mut self) -> bool {
        let Case { fuel, memory_limit, .. } = *self;
        while !self.calls.is_empty() {
            let commands = self.commands(0);
            let interpreted = interpret_with_fuel(slice::from_ref(&self.module), &commands, memory_limit, fuel);
            (self.expected, self.capacity) = (interpreted.outcomes, interpreted.capacities[0]);
            let per_call = commands.len() / (1 + self.calls.len());
            let mut endless = self.expected.iter().step_by(per_call).map(|outcome| *outcome == Outcome::out_of_fuel());
            if endless.next() == Some(true) {
                break;
            }
            if !matches!(self.expected[0], Outcome::Returned(_)) {
                self.calls.clear();
                self.expected.truncate(1);
                return true;
            }
            let before = self.calls.len();
            self.calls.retain(|_| endless.next() == Some(false));
            if self.calls.len() == before {
                return true;
            }
        }
        false
    }

    /// The module for the setup at this index. On Linux it has room for its declared maxima by default.
    pub fn compile(&self, setup_index: usize, setup: &Setup) -> Result<Module, Failure> {
        let mut capacity = if setup.options.target().is_linux() { Capacity::default() } else { self.capacity };
        if setup.is_sparse {
            let interface = &self.module.interface;
            let declared = interface.memories[0].ty.bytes(interface.memories[0].ty.limits.minimum);
            let plenty = sparse::plenty(capacity.memory.take().unwrap_or(declared));
            // A start function's writes are not rationed, since nothing can be read of an instance that it fails.
            let ration = self.ration.filter(|_| !sparse::has_start(&self.module.wasm));
            let tables = interface.tables.len() as u32 * 4 * capacity.table.unwrap_or(0);
            // Optimized code may have larger frames.
            let frames = interface.suspension.map_or(0, |it| it.frames_bytes + it.frames_bytes.min(4096));
            capacity.sparse = Some(interface.internals.context + tables + frames + ration.unwrap_or(plenty));
        }
        if setup_index == 0 && capacity == Capacity::default() {
            return Ok(self.module.clone());
        }
        let options = options_of(setup, &self.module.wasm, self.seed).trap_stack(self.trap_stack);
        let options = capacity.memory.into_iter().fold(options, Options::memory);
        let options = capacity.sparse.into_iter().fold(options, Options::sparse);
        let options = capacity.table.into_iter().fold(options, Options::table).name(name(self.seed, setup_index));
        Module::compile(&self.module.wasm, options).map_err(|error| self.whole_failure(setup_index, error.to_string()))
    }

    /// Instantiates the module, which has the index `module` in its batch, and makes the calls. Its state is read
    /// after each step.
    pub fn commands(&self, module: usize) -> Vec<Command> {
        let instantiate = Command::Instantiate { module, imports: self.imports.to_vec() };
        if self.calls.is_empty() {
            return vec![instantiate];
        }
        let interface = &self.module.interface;
        let mut readings = Vec::from_iter(interface.memories.first().map(|_| Command::HashMemory { module }));
        readings.extend(interface.exports.iter().enumerate().filter_map(|(export, item)| match item.ty {
            ItemType::Function(_) if item.name == AFTER_EACH_CALL => {
                Some(Command::Call { module, export, arguments: Vec::new() })
            }
            ItemType::Global(_) => Some(Command::ReadGlobal { module, export }),
            ItemType::Function(_) | ItemType::Memory(_) | ItemType::Table(_) | ItemType::Tag(_) => None,
        }));
        let calls = self.calls.iter().map(|call| Command::Call {
            module,
            export: self.module.export(&call.export).expect("a generator calls its own exports"),
            arguments: call.arguments.clone(),
        });
        let steps = [instantiate].into_iter().chain(calls);
        steps.flat_map(|step| [step].into_iter().chain(readings.iter().cloned())).collect()
    }

    /// If some of these outcomes are writes that found no RAM: what the interpreter gives when the same ones fail. It
    /// ends early if the module has then gone on to run too long, or to grow a table otherwise.
    pub fn expected_without_ram(&self, outcomes: &[Outcome]) -> Option<Vec<Outcome>> {
        self.ration?;
        let commands = self.commands(0);
        let per_call = commands.len() / (1 + self.calls.len());
        // A call is followed by the hash, and then by the count of writes.
        let count = |step: usize| match &outcomes.get(step..step + 3)? {
            [Outcome::Trapped(Trap::OutOfMemory), _, Outcome::Returned(values)] => {
                Some((step, values[0].to_bits() as i32))
            }
            _ => None,
        };
        let (steps, counts): (Vec<usize>, Vec<i32>) =
            (per_call..commands.len()).step_by(per_call).filter_map(count).unzip();
        let first = *steps.first()?;
        let mut module = self.module.clone();
        module.wasm = sparse::refusing_writes(&self.text, &counts);
        let run =
            interpret_with_fuel(&[module], &commands, self.memory_limit, self.fuel * (10 + 5 * counts.len() as u64));
        let mut expected = run.outcomes;
        for step in steps {
            if expected[step] == Outcome::Trapped(Trap::Unreachable) {
                expected[step] = Outcome::Trapped(Trap::OutOfMemory);
            }
        }
        let endless =
            expected.iter().position(|outcome| *outcome == Outcome::out_of_fuel()).filter(|&step| step > first);
        let outgrown = (run.capacities[0].table > self.capacity.table).then_some(first + per_call);
        expected.truncate(endless.into_iter().chain(outgrown).min().unwrap_or(commands.len()));
        Some(expected)
    }

    pub fn whole_failure(&self, setup_index: usize, why: String) -> Failure {
        self.failure(setup_index, self.expected.len() - 1, why)
    }

    /// The script has every command up to the one at `step`.
    pub fn failure(&self, setup_index: usize, step: usize, why: String) -> Failure {
        let mut script = String::new();
        for (command, expected) in self.commands(0).iter().zip(&self.expected).take(step + 1) {
            let action = match command {
                Command::Instantiate { .. } => self.text.trim_end().to_owned(),
                _ => self.action(command),
            };
            script += &match (command, expected) {
                (_, Outcome::Trapped(Trap::Exception)) => format!("(assert_exception {action})\n"),
                (_, Outcome::Trapped(trap)) => format!("(assert_trap {action} {:?})\n", trap.message()),
                (Command::Instantiate { .. }, _)
                | (
                    _,
                    Outcome::Failed(_)
                    | Outcome::Stopped(_)
                    | Outcome::Exited(_)
                    | Outcome::BelowStack(_)
                    | Outcome::Profile(_),
                ) => action + "\n",
                (_, Outcome::Returned(values)) => {
                    let results: String = values.iter().map(|value| format!(" {}", value.to_wast())).collect();
                    format!("(assert_return {action}{results})\n")
                }
            };
        }
        Failure { seed: self.seed, setup_index, why, script, wasm: self.module.wasm.clone() }
    }

    pub fn action(&self, command: &Command) -> String {
        let name = |export: &usize| &self.module.interface.exports[*export].name;
        match command {
            Command::Instantiate { .. } => "instantiation".to_owned(),
            Command::Call { export, arguments, .. } => {
                let arguments: String = arguments.iter().map(|value| format!(" {}", value.to_wast())).collect();
                format!("(invoke {:?}{arguments})", name(export))
            }
            Command::ReadGlobal { export, .. } => format!("(get {:?})", name(export)),
            Command::HashMemory { .. } => format!("(invoke {MEMORY_HASH:?})"),
            Command::LocateTrap { .. }
            | Command::CountSuspensions { .. }
            | Command::ReadPeak { .. }
            | Command::ReadProfile { .. } => {
                unreachable!("a case does not ask that")
            }
        }
    }
}

fn options_of(setup: &Setup, wasm: &[u8], seed: u64) -> Options {
    let profile = setup.has_random_profile.then(|| random_profile(wasm, seed)).flatten();
    let options = setup.options.clone().exnrefs(control::EXNREFS);
    // A frame on RISC-V takes 16 bytes where Arm's takes 8, so the generators' deepest calls need twice the stack.
    let options = if options.target().is_riscv() { options.stack_limit(32 << 10) } else { options };
    let options = if setup.is_interrupted { options.suspend(true).fuel(u64::MAX) } else { options };
    profile.into_iter().fold(options, Options::use_profile)
}

fn name(seed: u64, setup_index: usize) -> String {
    format!("m{seed}v{setup_index}")
}
