//! Classifies addresses by region. The form of an address only suggests its region, so the solver must also prove that
//! it lies there.

use planish_smt::Term;

use super::bus::Access;
use super::first_field;
use crate::instance::Item;
use crate::wasm::Array;
use crate::world::{Fixed, RecordWord, Space, descriptor, word};

pub enum Region {
    /// These three have an offset from their base.
    Stack(i32),
    Field(i32),
    Descriptor(Item, i32),
    /// The index of a result, and an offset in it.
    Result(usize, u32),
    /// A word of the record behind a reference.
    Record(Term, RecordWord),
    /// The registers that the innermost entry has saved, from which an import gets the caller's r9.
    EntryFrame,
    Code(Term),
    Constants(Term),
    /// With its key.
    Array(Space, Term),
    /// It is the first address if the condition holds, and else the second.
    Either(Term, Term, Term),
    Unknown,
}

/// How many times one run may split an access whose address is a choice between two.
const MOST_SPLITS: u32 = 256;

/// Twelve core registers and eight doubles.
const MOST_SAVED_BYTES: i32 = 112;

impl Access<'_, '_> {
    /// The region of an address that is a constant offset from a known base.
    fn fixed_region(&mut self, address: Term, bytes: u32) -> Option<Region> {
        let (subject, bases) = (self.machine.subject, &self.machine.bases);
        let reads_records = !subject.object.record.calls_by_position();
        let from = |base: Term| (address - base).as_constant().map(|offset| offset as i32);
        let in_word = |offset: &i32| offset.rem_euclid(4) as u32 + bytes <= 4;
        let record_word = |offset: i32| {
            let is_word = bytes == 4 && offset % 4 == 0 && offset.cast_unsigned() < subject.instance.record_bytes();
            is_word.then(|| RecordWord::ALL[offset as usize / 4])
        };
        if let Some(offset) = from(bases.stack).filter(in_word) {
            return Some(Region::Stack(offset));
        }
        let entry_frame = subject.object.record.layout.unwind.map(first_field);
        if entry_frame.and_then(from).is_some_and(|offset| (0..MOST_SAVED_BYTES).contains(&offset)) {
            return Some(Region::EntryFrame);
        }
        if let Some(offset) = from(bases.context) {
            let mut placements =
                subject.instance.arrays.iter().filter_map(|(array, placement)| Some((array.unit(), (*placement)?)));
            if placements.any(|(unit, placement)| {
                offset.wrapping_sub(placement.start).cast_unsigned() < unit * placement.capacity
            }) {
                return None;
            }
            let mut records = subject.object.record.layout.references.values().filter(|_| reads_records);
            let record = records.find_map(|&start| Some((start, record_word(offset.wrapping_sub(start))?)));
            return match record {
                Some((start, part)) => Some(Region::Record(bases.context.plus(start.into()), part)),
                None => (offset < 0 && in_word(&offset)).then_some(Region::Field(offset)),
            };
        }
        let mut imports = subject.instance.imports.iter();
        if let Some((item, offset)) = imports.find_map(|&item| Some((item, from(descriptor(item)).filter(in_word)?))) {
            return Some(Region::Descriptor(item, offset));
        }
        let mut references = self.machine.facts.references.iter().filter(|_| reads_records);
        if let Some((reference, part)) = references.find_map(|&(_, it)| Some((it, record_word(from(it)?)?))) {
            return Some(self.record(reference, part));
        }
        let (index, offset, width) =
            bases.results.iter().enumerate().find_map(|(index, &(base, width))| Some((index, from(base)?, width)))?;
        if offset >= 0 && offset as u32 + bytes <= width / 8 {
            return Some(Region::Result(index, offset as u32));
        }
        self.fault("reaches past a result");
        Some(Region::Unknown)
    }

    fn may_read_records(&self) -> bool {
        !self.machine.subject.object.record.calls_by_position() && !self.machine.facts.references.is_empty()
    }

    /// A record can be read if the module calls through a reference to it.
    fn record(&mut self, reference: Term, part: RecordWord) -> Region {
        let called = self.machine.facts.references.iter().map(|&(reached, it)| reached & it.equals(reference));
        let (is_record, subject) = (Term::any(called), self.machine.subject);
        let mut elsewhere = self.state.path.clone();
        if subject.object.record.layout.fuel.is_none() || !subject.instance.shares_references {
            self.fault_unless(is_record, "reads through what is no reference to a function");
        } else if elsewhere.assume(!is_record) {
            self.machine.gap(&elsewhere, "lends its fuel to another instance, which is not modelled");
        }
        Region::Record(reference, part)
    }

    pub(super) fn region(&mut self, address: Term, bytes: u32, writes: bool) -> Region {
        if let Some(region) = self.fixed_region(address, bytes) {
            return region;
        }
        let (instance, text) = (self.machine.bases.instance, self.machine.bases.text);
        let (has_references, offset) = (self.may_read_records(), address.constant_addend() as u32);
        if address.has_addend(text) {
            return Region::Code(address - text);
        }
        if address.has_addend(self.machine.bases.constants) {
            return Region::Constants(address - self.machine.bases.constants);
        }
        if self.space_of(address).is_none() {
            if let Some([condition, first, second]) = (address - word(offset)).as_choice()
                && self.machine.splits < MOST_SPLITS
            {
                self.machine.splits += 1;
                return Region::Either(condition, first + word(offset), second + word(offset));
            }
            if has_references && !address.depends_on(instance) && bytes == 4 {
                let offset = offset & (self.machine.subject.instance.record_bytes() - 4);
                return self.record(address - word(offset), RecordWord::ALL[offset as usize / 4]);
            }
        }
        self.range(address, word(bytes), writes).map_or(Region::Unknown, |(space, key)| Region::Array(space, key))
    }

    fn imported_arrays(&self) -> impl Iterator<Item = Array> {
        self.machine
            .subject
            .instance
            .arrays
            .iter()
            .filter(|(_, placement)| placement.is_none())
            .map(|(&array, _)| array)
    }

    /// The space whose start is part of the address, and the key.
    fn space_of(&self, address: Term) -> Option<(Space, Term)> {
        let bases = &self.machine.bases;
        match self.imported_arrays().find(|&array| address.has_addend(Fixed::Start.of(array))) {
            Some(array) => {
                Some((self.state.store.view(self.machine.subject, array).space, address - Fixed::Start.of(array)))
            }
            None => address.has_addend(bases.instance).then(|| (Space::Instance, address - bases.context)),
        }
    }

    /// Requires the bytes to lie in a memory or a table. Growth may also write past the size, up to the capacity.
    pub(super) fn range(&mut self, address: Term, bytes: Term, writes: bool) -> Option<(Space, Term)> {
        let (subject, bases) = (self.machine.subject, &self.machine.bases);
        let others = bases.results.iter().map(|&(base, _)| base).chain([bases.stack, bases.text, bases.constants]);
        let mut others = others.chain(subject.instance.imports.iter().map(|&item| descriptor(item)));
        let place = self.space_of(address).or_else(|| {
            let is_plain = !self.may_read_records() && !others.any(|base| address.depends_on(base));
            is_plain.then(|| (Space::Instance, address - bases.context))
        });
        let Some((space, key)) = place else {
            self.gap();
            return None;
        };
        let views = subject.instance.arrays.keys().map(|&array| self.state.store.view(subject, array));
        let views: Vec<_> = views.filter(|view| view.space == space).collect();
        let inside = bytes.is_zero() | Term::any(views.iter().map(|view| view.spans(key, bytes, view.size)));
        if !self.state.path.has(inside) {
            let growing = views.iter().filter(|view| writes && view.size != view.capacity);
            let in_capacity = Term::any(growing.map(|view| view.spans(key, bytes, view.capacity)));
            self.fault_unless(inside | in_capacity, "reaches outside linear memory");
        }
        Some((space, key))
    }
}
