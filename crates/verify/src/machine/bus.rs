//! Memory as the code may use it. The form of an address only suggests where it points: that it lies there is proved.

use planish_smt::Term;

use super::{Machine, State};
use crate::elf::Relocation;
use crate::subject::Field;
use crate::thumb::{Bus, Cpu, SP};
use crate::world::word;

enum Region {
    /// These two have an offset from their base.
    Stack(i32),
    Field(i32),
    /// The index of a result, and an offset in it.
    Result(usize, u32),
    Code(Term),
    Linear(Term),
    Unknown,
}

/// The accesses of the instruction at `offset`.
pub struct Access<'m, 'a> {
    pub machine: &'m mut Machine<'a>,
    pub state: &'m mut State,
    pub offset: u32,
}

/// `whole` with `part` in place of its bits from `from` up.
fn with_part(whole: Term, from: u32, part: Term) -> Term {
    let (end, width) = (from + part.width(), whole.width());
    let (below, above) =
        ((from > 0).then(|| whole.slice(0, from)), (end < width).then(|| whole.slice(end, width - end)));
    Term::join(&[below, Some(part), above].into_iter().flatten().collect::<Vec<_>>())
}

impl Access<'_, '_> {
    fn fault_unless(&mut self, holds: Term, fault: &str) {
        self.machine.fault_unless(&self.state.path, holds, format!("{fault}, at {:#x}", self.offset));
    }

    fn fault(&mut self, fault: &str) {
        self.fault_unless(Term::truth(false), fault);
    }

    fn gap(&mut self) {
        self.machine.gap(&self.state.path, format!("makes an access that is not modelled, at {:#x}", self.offset));
    }

    fn region(&mut self, address: Term, bytes: u32) -> Region {
        let bases = &self.machine.bases;
        let from = |base: Term| (address - base).as_constant().map(|offset| offset as i32);
        let in_word = |offset: i32| offset.rem_euclid(4) as u32 + bytes <= 4;
        let result =
            bases.results.iter().enumerate().find_map(|(index, &(base, width))| Some((index, from(base)?, width)));
        let mut others = bases.results.iter().map(|&(base, _)| base).chain([bases.stack, bases.text]);
        let linear = address - bases.context;
        match (from(bases.stack), from(bases.context), result) {
            (Some(offset), ..) if in_word(offset) => Region::Stack(offset),
            (_, Some(offset @ ..0), _) if in_word(offset) => Region::Field(offset),
            (.., Some((index, offset @ 0.., width))) if offset as u32 + bytes <= width / 8 => {
                Region::Result(index, offset as u32)
            }
            (.., Some(_)) => {
                self.fault("reaches past a result");
                Region::Unknown
            }
            _ if address.has_addend(bases.text) => Region::Code(address - bases.text),
            _ if !address.has_addend(bases.instance) && others.any(|base| address.depends_on(base)) => {
                self.gap();
                Region::Unknown
            }
            _ => {
                self.fault_unless(self.state.store.contains(linear, word(bytes)), "reaches outside linear memory");
                Region::Linear(linear)
            }
        }
    }

    /// The word that a field holds.
    fn field(&mut self, offset: i32) -> Term {
        match self.machine.subject.fields.get(&offset) {
            Some(&Field::Global(global, from)) => self.state.store.globals[global as usize].slice(from, 32),
            Some(Field::MemorySize) => self.state.store.memory_size,
            Some(Field::Unwind | Field::StackLimit) => self.state.fields[&offset],
            None => {
                let is_inside = offset.unsigned_abs() <= self.machine.subject.object.record.layout.context;
                self.fault_unless(Term::truth(is_inside), "reads below the instance");
                self.machine.unknown()
            }
        }
    }

    fn stack_word(&mut self, offset: i32) -> Term {
        *self.state.stack.entry(offset).or_insert_with(|| self.machine.unknown())
    }

    /// What lies at a known place in the code, once it is linked.
    fn literal(&mut self, offset: u32, bytes: u32) -> Option<Term> {
        let subject = self.machine.subject;
        let number = subject.object.number(offset, bytes).map(|number| Term::constant(8 * bytes, number));
        match (number, &subject.object.relocations_in(offset, bytes).collect::<Vec<_>>()[..]) {
            (Some(number), []) => Some(number),
            (Some(number), &[(&at, Relocation::Address(symbol))]) if (at, bytes) == (offset, 4) => {
                (subject.is_direct && *symbol == subject.state_symbol()).then(|| self.machine.bases.instance + number)
            }
            (_, [(_, Relocation::Other)]) => None,
            // It is another object's, or part of what the linker fills in.
            _ => Some(self.machine.unknown().slice(0, 8 * bytes)),
        }
    }

    /// The entry of a table in the code that `picks` says is meant.
    fn look_up(&mut self, entries: impl Iterator<Item = u32>, bytes: u32, picks: impl Fn(u32) -> Term) -> Term {
        let known: Vec<(Term, Term)> =
            entries.filter_map(|entry| Some((picks(entry), self.literal(entry, bytes)?))).collect();
        let mut outside = self.state.path.clone();
        if outside.assume(!Term::any(known.iter().map(|&(picked, _)| picked))) {
            self.machine.gap(&outside, format!("reads a part of its code that is not modelled, at {:#x}", self.offset));
        }
        let last = known.last().map_or(Term::constant(8 * bytes, 0u8), |&(_, value)| value);
        known.into_iter().rfold(last, |rest, (picked, value)| picked.choose(value, rest))
    }

    fn code(&mut self, offset: Term, bytes: u32) -> Term {
        let near = offset.constant_addend() as u32;
        let table = self.machine.subject.object.tables.range(..=near).next_back();
        let entries = match (offset.as_constant(), table) {
            (None, Some((&start, &end))) => start..end,
            _ => near..near.saturating_add(1),
        };
        self.look_up(entries.step_by(bytes as usize), bytes, |entry| offset.equals(word(entry)))
    }
}

impl Bus for Access<'_, '_> {
    fn load(&mut self, _: &Cpu, address: Term, bytes: u32) -> Term {
        let part = |whole: Term, offset: i32| whole.slice(8 * offset.rem_euclid(4) as u32, 8 * bytes);
        match self.region(address, bytes) {
            Region::Stack(offset) => part(self.stack_word(offset & !3), offset),
            Region::Field(offset) => part(self.field(offset & !3), offset),
            Region::Result(index, offset) => self.state.results[index].slice(8 * offset, 8 * bytes),
            Region::Code(offset) => self.code(offset, bytes),
            Region::Linear(address) => self.machine.outcome.trace.load(&self.state.store, address, bytes),
            Region::Unknown => part(self.machine.unknown(), 0),
        }
    }

    fn store(&mut self, cpu: &Cpu, address: Term, value: Term) {
        let within = |whole: Term, offset: i32| with_part(whole, 8 * offset.rem_euclid(4) as u32, value);
        match self.region(address, value.width() / 8) {
            Region::Stack(offset) => {
                let is_reserved = self.machine.stack_offset(cpu.registers[SP]).is_some_and(|lowest| lowest <= offset);
                self.fault_unless(Term::truth(is_reserved), "writes below the stack pointer");
                self.fault_unless(Term::truth(offset < self.machine.incoming as i32), "writes to its caller's frame");
                let whole = within(self.stack_word(offset & !3), offset);
                self.state.stack.insert(offset & !3, whole);
            }
            Region::Field(offset) => {
                let whole = within(self.field(offset & !3), offset);
                match self.machine.subject.fields.get(&(offset & !3)) {
                    Some(&Field::Global(global, from)) => {
                        let global = &mut self.state.store.globals[global as usize];
                        *global = with_part(*global, from, whole);
                    }
                    Some(Field::Unwind | Field::StackLimit) => _ = self.state.fields.insert(offset & !3, whole),
                    None if self.machine.subject.object.record.layout.has_overflow => self.gap(),
                    Some(Field::MemorySize) | None => self.fault("writes state that is not its to write"),
                }
            }
            Region::Result(index, offset) => {
                self.state.results[index] = with_part(self.state.results[index], 8 * offset, value)
            }
            Region::Code(_) => self.fault("writes to its code"),
            Region::Linear(address) => self.machine.outcome.trace.store(&mut self.state.store, address, value),
            Region::Unknown => {}
        }
    }

    fn entry(&mut self, table: Term, index: Term, bytes: u32) -> Term {
        let start = (table - self.machine.bases.text).as_constant().expect("the table follows the instruction") as u32;
        let most = self.machine.subject.object.data_from(start).len() as u32 / bytes;
        // Literals may follow the table, so the path's own bound is the better one.
        let count = (1..most).find(|&count| self.state.path.has(index.below(word(count)))).unwrap_or(most);
        let entries = (0..count).map(|at| start + at * bytes);
        self.look_up(entries, bytes, |entry| index.equals(word((entry - start) / bytes)))
    }

    fn require_aligned(&mut self, address: Term) {
        self.fault_unless(address.slice(0, 2).is_zero(), "makes an unaligned access that the core refuses");
    }
}
