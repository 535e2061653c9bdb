//! The little-endian words that `c/driver.c` reads, and the records that it writes.

use planish_wasm::{ItemType, ValueType};

use super::lifetimes::releases;
use crate::{Binding, Command, Module, Outcome, Value};

/// `enum command`.
const INSTANTIATE: u32 = 1;
const CALL: u32 = 2;
const READ_GLOBAL: u32 = 3;
const HASH_MEMORY: u32 = 4;
const RELEASE: u32 = 5;
const LOCATE_TRAP: u32 = 6;
const READ_PROFILE: u32 = 7;
const READ_PEAK: u32 = 8;
const COUNT_SUSPENSIONS: u32 = 9;

/// `enum status`.
const RETURNED: u32 = 0;
const TRAPPED: u32 = 1;
const NO_INSTANCE: u32 = 2;
const NO_RAM: u32 = 3;
const FAULTED: u32 = 4;
const EXITED: u32 = 5;
const PROFILE: u32 = 6;

/// The message for each bit of a record's `damage`.
const DAMAGES: [&str; 13] = [
    "changed a callee-saved core register",
    "changed a callee-saved floating-point register",
    "changed the stack pointer",
    "used more stack than its header states",
    "wrote just outside its instance",
    "passed the wrong instance to an import",
    "let the host run under other float modes than its own",
    "let the host run with another r9 than its own",
    "wrote to its caller's frame",
    "wrote past the end of a result",
    "wrote past the end of a memory",
    "let another run while it was suspended",
    "has ended and is still suspended",
];

/// The state of the core when it faulted. On Linux the status is the signal.
pub struct Fault {
    pub pc: u64,
    pub lr: u64,
    pub status: u64,
    pub address: u64,
}

/// Commands for the driver, with the releases that it needs between them.
pub struct CommandList<'a> {
    modules: &'a [Module],
    commands: &'a [Command],
    releases: Vec<Vec<usize>>,
}

impl<'a> CommandList<'a> {
    pub fn new(modules: &'a [Module], commands: &'a [Command]) -> CommandList<'a> {
        CommandList { modules, commands, releases: releases(modules.len(), commands) }
    }

    pub fn encode(&self) -> Vec<u8> {
        let slot = |value: &Value| [0, 32, 64, 96].map(|shift| (value.to_bits() >> shift) as u32);
        let mut words = Vec::new();
        for (command, releases) in self.commands.iter().zip(&self.releases) {
            let module = command.module() as u32;
            match command {
                Command::Instantiate { imports, .. } => {
                    words.extend([INSTANTIATE, module]);
                    for binding in imports {
                        // The first word is an `enum binding_kind`.
                        match binding {
                            Binding::Export { module, export } => words.extend([0, *module as u32, *export as u32]),
                            Binding::IdleFunction => words.push(1),
                            Binding::Constant(value) => {
                                words.extend([2, value.ty().code()].into_iter().chain(slot(value)))
                            }
                            Binding::HostMemory => words.push(3),
                            Binding::HostTable => words.push(4),
                            Binding::HostTable64 => words.push(6),
                            Binding::Reentry { export, counter } => words.extend([5, *export as u32, *counter as u32]),
                        }
                    }
                }
                Command::Call { export, arguments, .. } => {
                    let result_count = self.result_types(command).len() as u32;
                    words.extend([CALL, module, *export as u32, result_count, arguments.len() as u32]);
                    words.extend(arguments.iter().flat_map(slot));
                }
                Command::ReadGlobal { export, .. } => words.extend([READ_GLOBAL, module, *export as u32]),
                Command::HashMemory { .. } => words.extend([HASH_MEMORY, module]),
                Command::LocateTrap { .. } => words.extend([LOCATE_TRAP, module]),
                Command::CountSuspensions { .. } => words.extend([COUNT_SUSPENSIONS, module]),
                Command::ReadPeak { .. } => words.extend([READ_PEAK, module]),
                Command::ReadProfile { .. } => words.extend([READ_PROFILE, module]),
            }
            words.extend(releases.iter().flat_map(|&module| [RELEASE, module as u32]));
        }
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    /// Turns the driver's records into outcomes. If they end early, `why_stopped` is reported. A failure while
    /// releasing an instance is charged to the command before it.
    pub fn decode(&self, mut records: &[u8], why_stopped: &str, describe: impl Fn(Fault) -> String) -> Vec<Outcome> {
        let mut next = |types: &[ValueType]| match Record::read(&mut records) {
            Some(record) => record.outcome(types, &describe),
            None => Outcome::Stopped(why_stopped.to_owned()),
        };
        let mut outcomes = Vec::new();
        for (command, releases) in self.commands.iter().zip(&self.releases) {
            let mut outcome = next(self.result_types(command));
            for _ in releases {
                if outcome.is_last() {
                    break;
                }
                match next(&[]) {
                    Outcome::Returned(_) => {}
                    Outcome::Stopped(why) => outcome = Outcome::Stopped(format!("in the deinit that followed, {why}")),
                    _ if matches!(outcome, Outcome::Failed(_)) => {}
                    wrong => outcome = Outcome::Failed(format!("in the deinit that followed, {wrong}")),
                }
            }
            outcomes.push(outcome);
            if outcomes.last().is_some_and(Outcome::is_last) {
                break;
            }
        }
        if let Some(Outcome::Exited(_)) = outcomes.last() {
            let readings =
                self.commands.iter().filter(|it| matches!(it, Command::ReadPeak { .. } | Command::ReadProfile { .. }));
            outcomes.extend(readings.map(|command| next(self.result_types(command))));
        }
        outcomes
    }

    fn result_types(&self, command: &Command) -> &[ValueType] {
        match *command {
            Command::Instantiate { .. } | Command::ReadProfile { .. } => &[],
            Command::ReadPeak { .. } => &[ValueType::I32],
            Command::HashMemory { .. } | Command::CountSuspensions { .. } => &[ValueType::I32, ValueType::I32],
            Command::LocateTrap { .. } => &[ValueType::I64, ValueType::I64],
            Command::Call { module, export, .. } | Command::ReadGlobal { module, export } => {
                match &self.modules[module].interface.exports[export].ty {
                    ItemType::Function(ty) => &ty.results,
                    ItemType::Global(ty) => std::slice::from_ref(&ty.value),
                    ItemType::Memory(_) | ItemType::Table(_) | ItemType::Tag(_) => {
                        unreachable!("no other item has a value")
                    }
                }
            }
        }
    }
}

struct Record {
    status: u32,
    trap: u32,
    damage: u32,
    values: Vec<u128>,
    profile: Vec<u8>,
}

impl Record {
    fn read(bytes: &mut &[u8]) -> Option<Record> {
        let mut word = || Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?));
        let (status, trap, damage, count) = (word()?, word()?, word()?, word()?);
        if status == PROFILE {
            let profile = bytes.split_off(..count as usize)?.to_vec();
            return Some(Record { status, trap, damage, values: Vec::new(), profile });
        }
        let slots = bytes.split_off(..count as usize * size_of::<u128>())?;
        let values = slots.as_chunks().0.iter().copied().map(u128::from_le_bytes).collect();
        Some(Record { status, trap, damage, values, profile: Vec::new() })
    }

    fn outcome(self, types: &[ValueType], describe: impl Fn(Fault) -> String) -> Outcome {
        let outcome = match (self.status, self.values.as_slice()) {
            (RETURNED, values) if values.len() == types.len() => {
                Outcome::Returned(types.iter().zip(values).map(|(&ty, &bits)| Value::from_bits(ty, bits)).collect())
            }
            (TRAPPED, _) => Outcome::of_code(self.trap)
                .unwrap_or_else(|| Outcome::Failed(format!("the unknown trap code {:#x}", self.trap))),
            (PROFILE, _) => Outcome::Profile(self.profile),
            (NO_INSTANCE, _) => Outcome::no_instance(),
            (NO_RAM, _) => Outcome::Failed("the instance does not fit in the board's RAM".to_owned()),
            (EXITED, &[status]) => Outcome::Exited(status as u32),
            (FAULTED, &[pc, lr, status, address]) => {
                let [pc, lr, status, address] = [pc, lr, status, address].map(|slot| slot as u64);
                return Outcome::Stopped(describe(Fault { pc, lr, status, address }));
            }
            _ => return Outcome::Stopped("the driver's own data was overwritten".to_owned()),
        };
        let damages = DAMAGES.iter().enumerate().filter(|(bit, _)| self.damage >> bit & 1 == 1);
        match damages.map(|(_, damage)| *damage).collect::<Vec<_>>().as_slice() {
            [] => outcome,
            damages => Outcome::Failed(format!("{outcome}, but the call {}", damages.join(" and "))),
        }
    }
}
