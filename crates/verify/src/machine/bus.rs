//! Models the object's loads and stores, and faults on any that the code must not make.

use planish_smt::Term;

use super::regions::Region;
use super::{State, ThumbExecutor};
use crate::elf::Relocation;
use crate::instance::{Cell, Field, Item};
use crate::thumb::{Bus, Cpu, SP};
use crate::wasm::Array;
use crate::world::{Fixed, descriptor, pick, word};

const NOT_ITS_OWN: &str = "writes state that is not its to write";

/// What a word of an import's descriptor holds.
enum DescriptorWord {
    /// From this bit up.
    Cell(Cell, u32),
    Fixed(Term),
}

/// The accesses of the instruction at `offset`.
pub struct Access<'m, 'a> {
    pub machine: &'m mut ThumbExecutor<'a>,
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
    pub(super) fn fault_unless(&mut self, holds: Term, fault: &str) {
        self.machine.fault_unless(&self.state.path, holds, format!("{fault}, at {:#x}", self.offset));
    }

    pub(super) fn fault(&mut self, fault: &str) {
        self.fault_unless(Term::truth(false), fault);
    }

    pub(super) fn gap(&mut self) {
        self.machine.gap(&self.state.path, format!("makes an access that is not modelled, at {:#x}", self.offset));
    }

    /// What the word at an offset in an import's descriptor holds, as far as the code needs it.
    fn described(&self, item: Item, offset: i32) -> Option<DescriptorWord> {
        Some(match (item, offset) {
            (Item::Global(index), 0 | 4) => {
                let (cell, from) = (Cell::Global(index), 8 * offset as u32);
                self.machine.subject.instance.cells.get(&cell).filter(|&&width| from < width)?;
                DescriptorWord::Cell(cell, from)
            }
            (Item::Array(array), 0) => DescriptorWord::Fixed(Fixed::Start.of(array)),
            (Item::Array(array), 4) => DescriptorWord::Cell(Cell::Size(array), 0),
            (Item::Array(array), 8) => DescriptorWord::Fixed(Fixed::Capacity.of(array)),
            (Item::Array(Array::Memory(index)), 12) => DescriptorWord::Cell(Cell::Pages(index), 0),
            (Item::Array(array @ Array::Table(_)), 12) | (Item::Array(array @ Array::Memory(_)), 16) => {
                DescriptorWord::Fixed(Fixed::Maximum.of(array))
            }
            _ => return None,
        })
    }

    fn descriptor_word(&mut self, item: Item, offset: i32) -> Term {
        match self.described(item, offset) {
            Some(DescriptorWord::Cell(cell, from)) => self.state.store.get(cell).slice(from, 32),
            Some(DescriptorWord::Fixed(fixed)) => fixed,
            None => {
                self.fault("reads a part of an import that it has no need of");
                self.machine.unknown()
            }
        }
    }

    /// The word that a field holds.
    fn field(&mut self, offset: i32) -> Term {
        match self.machine.subject.instance.fields.get(&offset) {
            Some(&Field::Cell(cell, from)) => self.state.store.get(cell).slice(from, 32),
            Some(&Field::Binding(item)) => descriptor(item),
            Some(&Field::Elements(start)) => self.machine.bases.context.plus(start.into()),
            Some(Field::Zero) => word(0),
            Some(Field::Unwind | Field::StackLimit | Field::AtEntry | Field::Scratch) => {
                *self.state.fields.entry(offset).or_insert_with(|| self.machine.unknown())
            }
            None => {
                let is_inside = offset.unsigned_abs() <= self.machine.subject.object.record.layout.context;
                self.fault_unless(Term::truth(is_inside), "reads below the instance");
                self.machine.unknown()
            }
        }
    }

    fn set_cell(&mut self, cell: Cell, from: u32, word: Term) {
        let whole = with_part(self.state.store.get(cell), from, word);
        self.state.store.set(self.machine.subject, cell, whole);
    }

    /// Makes an access at the first address where a condition holds, and at the second elsewhere.
    fn either<T>(&mut self, condition: Term, addresses: [Term; 2], access: impl Fn(&mut Access, Term) -> T) -> [T; 2] {
        let (path, mut other) = (self.state.path.clone(), self.state.clone());
        self.state.path.restrict(condition);
        other.path.restrict(!condition);
        let first = access(self, addresses[0]);
        let second =
            access(&mut Access { machine: self.machine, state: &mut other, offset: self.offset }, addresses[1]);
        self.machine.merge(self.state, condition, other);
        self.state.path = path;
        [first, second]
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
            (Some(number), &[(&at, &Relocation::Distance(to))]) if (at, bytes) == (offset, 4) => {
                let bases = &self.machine.bases;
                Some(bases.constants + word(to) + number - bases.text - word(offset))
            }
            (_, [(_, Relocation::Other)]) => None,
            // The linker decides these bytes, or they belong to another object, so they are unknown.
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

    /// The segment of read-only data that holds so many bytes from `offset`, and where those start in it.
    pub(super) fn constants(&mut self, offset: Term, count: Term) -> Option<(Vec<Term>, Term)> {
        let object = &self.machine.subject.object;
        let segment = object.segments.range(..=offset.constant_addend() as u32).next_back();
        let found =
            segment.and_then(|(&start, &end)| Some((start, object.constants.get(start as usize..end as usize)?)));
        let Some((start, bytes)) = found.filter(|(_, bytes)| !bytes.is_empty()) else {
            self.gap();
            return None;
        };
        let (from, length, mut outside) = (offset - word(start), word(bytes.len() as u32), self.state.path.clone());
        if outside.assume(!(count.is_zero() | count.at_most(length) & from.at_most(length - count))) {
            self.machine.gap(&outside, format!("reads past a segment, at {:#x}", self.offset));
        }
        Some((bytes.iter().map(|&byte| Term::constant(8, byte)).collect(), from))
    }

    fn code(&mut self, offset: Term, bytes: u32) -> Term {
        let near = offset.constant_addend() as u32;
        let tables = &self.machine.subject.object.tables;
        // An index that counts from 1, as a function reference does, puts the addend one entry before its table.
        let candidates = [tables.range(..=near).next_back(), tables.get_key_value(&near.wrapping_add(bytes))];
        let in_tables =
            candidates.into_iter().flatten().flat_map(|(&start, &end)| (start..end).step_by(bytes as usize));
        let mut entries = Vec::from_iter(in_tables.filter(|_| offset.as_constant().is_none()));
        if entries.is_empty() {
            entries.push(near);
        }
        self.look_up(entries.into_iter(), bytes, |entry| offset.equals(word(entry)))
    }
}

impl Bus for Access<'_, '_> {
    fn load(&mut self, address: Term, bytes: u32) -> Term {
        let part = |whole: Term, offset: i32| whole.slice(8 * offset.rem_euclid(4) as u32, 8 * bytes);
        match self.region(address, bytes, false) {
            Region::Stack(offset) => part(self.stack_word(offset & !3), offset),
            Region::Field(offset) => part(self.field(offset & !3), offset),
            Region::Result(index, offset) => self.state.results[index].slice(8 * offset, 8 * bytes),
            Region::Code(offset) => self.code(offset, bytes),
            Region::Constants(offset) => match self.constants(offset, word(bytes)) {
                Some((all, from)) => Term::join(&(0..bytes).map(|at| pick(&all, from + word(at))).collect::<Vec<_>>()),
                None => part(self.machine.unknown(), 0),
            },
            Region::Descriptor(item, offset) => part(self.descriptor_word(item, offset & !3), offset),
            Region::Record(reference, word) => {
                self.machine.record_words.insert(word.of(reference), (reference, word));
                word.of(reference)
            }
            Region::Array(space, key) => self.machine.outcome.trace.load(&self.state.store, space, key, bytes),
            Region::Either(condition, first, second) => {
                let [first, second] = self.either(condition, [first, second], |this, at| this.load(at, bytes));
                condition.choose(first, second)
            }
            Region::EntryFrame | Region::Unknown => part(self.machine.unknown(), 0),
        }
    }

    fn store(&mut self, cpu: &Cpu, address: Term, value: Term) {
        let within = |whole: Term, offset: i32| with_part(whole, 8 * offset.rem_euclid(4) as u32, value);
        match self.region(address, value.width() / 8, true) {
            Region::Stack(offset) => {
                let is_reserved = self.machine.stack_offset(cpu.registers[SP]).is_some_and(|lowest| lowest <= offset);
                self.fault_unless(Term::truth(is_reserved), "writes below the stack pointer");
                self.fault_unless(Term::truth(offset < self.machine.incoming as i32), "writes to its caller's frame");
                let whole = within(self.stack_word(offset & !3), offset);
                self.state.stack.insert(offset & !3, whole);
            }
            Region::Field(offset) => {
                let whole = within(self.field(offset & !3), offset);
                match self.machine.subject.instance.fields.get(&(offset & !3)) {
                    Some(&Field::Cell(cell, from)) => self.set_cell(cell, from, whole),
                    Some(Field::Unwind | Field::StackLimit | Field::AtEntry | Field::Scratch) => {
                        _ = self.state.fields.insert(offset & !3, whole)
                    }
                    Some(Field::Binding(_) | Field::Elements(_) | Field::Zero) | None => self.fault(NOT_ITS_OWN),
                }
            }
            Region::Descriptor(item, offset) => match self.described(item, offset & !3) {
                Some(DescriptorWord::Cell(cell, from)) => {
                    let whole = within(self.descriptor_word(item, offset & !3), offset);
                    self.set_cell(cell, from, whole);
                }
                Some(DescriptorWord::Fixed(_)) | None => self.fault(NOT_ITS_OWN),
            },
            Region::Record(..) | Region::EntryFrame => self.fault(NOT_ITS_OWN),
            Region::Either(condition, first, second) => {
                self.either(condition, [first, second], |this, at| this.store(cpu, at, value));
            }
            Region::Result(index, offset) => {
                self.state.results[index] = with_part(self.state.results[index], 8 * offset, value)
            }
            Region::Code(_) | Region::Constants(_) => self.fault("writes to its code or its constants"),
            Region::Array(space, key) => self.machine.outcome.trace.store(&mut self.state.store, space, key, value),
            Region::Unknown => {}
        }
    }

    fn entry(&mut self, table: Term, index: Term, bytes: u32) -> Term {
        let start = (table - self.machine.bases.text).as_constant().expect("the table follows the instruction") as u32;
        let most = self.machine.subject.object.data_from(start).len() as u32 / bytes;
        // Literals may follow the table, so prefer a bound on the index that the path has already checked.
        let count = (1..most).find(|&count| self.state.path.has(index.below(word(count)))).unwrap_or(most);
        let entries = (0..count).map(|at| start + at * bytes);
        self.look_up(entries, bytes, |entry| index.equals(word((entry - start) / bytes)))
    }

    fn require_aligned(&mut self, address: Term) {
        self.fault_unless(address.slice(0, 2).is_zero(), "makes an unaligned access that the core refuses");
    }
}
