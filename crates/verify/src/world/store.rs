//! The instance's state at one point, as both sides see it.
//!
//! Two imports may be bound to the same item. So an import's contents are an uninterpreted function of its descriptor's
//! address, and a write to one import also updates every other with an equal descriptor.

use std::collections::BTreeMap;

use planish_smt::Term;

use super::{aligned_variable, merge_terms, word};
use crate::instance::{Cell, Item};
use crate::subject::Subject;
use crate::wasm::{Array, Effects, Segment, evaluate};

/// The elements of a table take less than 2 GiB.
const TABLE_BITS: u32 = 29;

pub fn instance_address() -> Term {
    aligned_variable("instance", 3)
}

pub fn context(subject: &Subject) -> Term {
    instance_address().plus(subject.object.record.layout.context.into())
}

/// A reference to a function: its number, or the address of its record.
pub fn reference(subject: &Subject, function: u32) -> Term {
    let record = &subject.object.record;
    match record.layout.references[&function] {
        number if record.calls_by_position() && !subject.instance.shares_references => word(number as u32),
        offset => context(subject).plus(offset.into()),
    }
}

/// The address of an import's `planish_memory`, `planish_table` or `planish_global`.
pub fn descriptor(item: Item) -> Term {
    aligned_variable(&format!("descriptor of {item:?}"), 2)
}

/// The words of the record behind a reference to a function, in order. They never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordWord {
    Tag,
    Code,
    Instance,
    BoxedEntry,
}

impl RecordWord {
    pub const ALL: [RecordWord; 4] = [RecordWord::Tag, RecordWord::Code, RecordWord::Instance, RecordWord::BoxedEntry];

    pub fn of(self, reference: Term) -> Term {
        Term::lookup(32, &format!("record's {self:?}"), reference)
    }
}

/// The words of an imported array's descriptor that never change.
#[derive(Clone, Copy, Debug)]
pub enum Fixed {
    Start,
    Capacity,
    Maximum,
}

impl Fixed {
    pub fn of(self, array: Array) -> Term {
        let name = format!("{self:?} of an array of {} bytes", array.unit());
        let unknown = |width: u32| Term::lookup(width, &name, descriptor(Item::Array(array)));
        match (self, array) {
            (Fixed::Start, Array::Table(_)) => Term::join(&[Term::constant(2, 0u8), unknown(30)]),
            (Fixed::Capacity, Array::Table(_)) => unknown(TABLE_BITS).zero_extend(32),
            _ => unknown(32),
        }
    }
}

/// An address space of bytes. An address within one is called a key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space {
    /// The arrays in the instance. A key is an offset from the context.
    Instance,
    /// A key is an offset from the array's start.
    Imported { unit: u32, descriptor: Term },
}

impl Space {
    pub fn is(self, other: Space) -> Term {
        match (self, other) {
            (Space::Imported { unit, descriptor }, Space::Imported { unit: same, descriptor: other })
                if unit == same =>
            {
                descriptor.equals(other)
            }
            _ => Term::truth(self == other),
        }
    }

    /// The name of the unknown function that gives its bytes at first, and the argument for a key.
    pub fn at_first(self, key: Term) -> (String, Term) {
        match self {
            Space::Instance => ("instance".to_owned(), key),
            Space::Imported { unit, descriptor } => (format!("array of {unit} bytes"), Term::join(&[key, descriptor])),
        }
    }
}

/// An array at one point. Its sizes are in bytes or elements.
pub struct View {
    pub space: Space,
    pub unit: u32,
    /// The lowest address that has RAM, from which its sizes count, and the key of that.
    pub first: u32,
    pub start: Term,
    pub size: Term,
    pub capacity: Term,
    /// The pages or elements to which it can grow.
    pub most: Term,
}

fn is_within(start: Term, count: Term, size: Term) -> Term {
    count.at_most(size) & start.at_most(size - count)
}

fn least(a: Term, b: Term) -> Term {
    a.below(b).choose(a, b)
}

impl View {
    pub fn key(&self, index: Term) -> Term {
        self.start + (index - word(self.first)).times(self.unit.into())
    }

    /// The address past the last that can be accessed.
    pub fn end(&self) -> Term {
        self.size + word(self.first)
    }

    /// Whether so many bytes or elements from `start` can all be accessed.
    pub fn contains(&self, start: Term, count: Term) -> Term {
        is_within(start, count, self.end()) & (count.is_zero() | word(self.first).at_most(start))
    }

    /// The same for a nonzero count at `start` plus `offset`, where the sum does not wrap.
    pub fn reaches(&self, start: Term, offset: u64, count: u32) -> Term {
        let Ok(extent) = u32::try_from(offset.saturating_add(count.into())) else { return Term::truth(false) };
        is_within(start, word(extent), self.end()) & word(self.first.saturating_sub(offset as u32)).at_most(start)
    }

    /// Whether there is RAM for the byte or the element at an index.
    pub fn may_hold(&self, index: Term) -> Term {
        Term::any([self.capacity, self.size].map(|count| (index - word(self.first)).below(count)))
    }

    /// Whether `bytes` bytes from `key` lie within the array's first `size` bytes or elements.
    pub fn spans(&self, key: Term, bytes: Term, size: Term) -> Term {
        is_within(key - self.start, bytes, size.times(self.unit.into()))
    }
}

#[derive(Clone)]
pub struct Store {
    pub cells: BTreeMap<Cell, Term>,
    /// How many calls have been made and not followed.
    pub calls: Term,
    /// Whether each of the trace's writes has been made on the way here. Those past the end have not.
    pub(super) made: Vec<Term>,
}

impl Cell {
    pub fn name(self, subject: &Subject) -> String {
        match self {
            Cell::Global(index) => format!("global {index}"),
            Cell::Size(array) => format!("{} size", subject.module.array_name(array)),
            Cell::Pages(index) => format!("{} pages", subject.module.array_name(Array::Memory(index))),
            Cell::Length(Segment::Data(index)) => format!("data {index} length"),
            Cell::Length(Segment::Elements(index)) => format!("elements {index} length"),
        }
    }

    /// For a cell in an import's descriptor: a name that is shared by all the cells that it may alias, and the
    /// descriptor.
    fn import(self, subject: &Subject) -> Option<(String, Term)> {
        let (kind, item) = match self {
            Cell::Global(index) => {
                let global = &subject.module.globals[index as usize];
                (
                    format!("{} {}", if global.can_change { "variable" } else { "constant" }, global.ty),
                    Item::Global(index),
                )
            }
            Cell::Size(array) => (format!("size in units of {}", array.unit()), Item::Array(array)),
            Cell::Pages(index) => ("pages".to_owned(), Item::Array(Array::Memory(index))),
            Cell::Length(_) => return None,
        };
        subject.instance.imports.contains(&item).then(|| (kind, descriptor(item)))
    }

    /// An unknown value for the cell: at the entry, or after the call with this number.
    fn unknown(self, subject: &Subject, width: u32, call: Option<Term>) -> Term {
        match (self.import(subject), call) {
            (None, None) => Term::variable(width, &self.name(subject)),
            (None, Some(call)) => Term::lookup(width, &self.name(subject), call),
            (Some((kind, descriptor)), None) => Term::lookup(width, &kind, descriptor),
            (Some((kind, descriptor)), Some(call)) => {
                Term::lookup(width, &format!("{kind} after"), Term::join(&[descriptor, call]))
            }
        }
    }
}

impl Store {
    /// Any state that the instance can be in.
    pub fn new(subject: &Subject) -> Store {
        let mut store = Store { cells: BTreeMap::new(), calls: word(0), made: Vec::new() };
        for (&cell, &width) in &subject.instance.cells {
            let first = match cell {
                Cell::Global(index) => match &subject.module.globals[index as usize] {
                    global if let (Some(first), false) = (&global.first, global.can_change) => {
                        evaluate(subject, &store, first)
                    }
                    _ => cell.unknown(subject, width, None),
                },
                Cell::Size(array) => word(subject.instance.arrays[&array].map_or(0, |placement| placement.initial)),
                Cell::Pages(_) => word(0),
                Cell::Length(segment) => word(subject.module.length(segment)),
            };
            store.cells.insert(cell, first);
        }
        store.vary_sizes(subject, None);
        store
    }

    /// Lets each array have grown, and each segment have been dropped.
    fn vary_sizes(&mut self, subject: &Subject, call: Option<Term>) {
        for &cell in subject.instance.cells.keys() {
            let (before, unknown) = (self.get(cell), |width| cell.unknown(subject, width, call));
            let page_bits = |array| word(subject.module.limits(array).page_bits);
            let after = match cell {
                Cell::Global(_) => continue,
                Cell::Size(array) => match subject.instance.arrays[&array] {
                    Some(placement) => {
                        let wanted = unknown(32).shift_left(page_bits(array)) - word(placement.first);
                        (before.below(wanted) & wanted.at_most(word(placement.capacity))).choose(wanted, before)
                    }
                    None if call.is_none() => unknown(32),
                    None => before.below(unknown(32)).choose(unknown(32), before),
                },
                Cell::Pages(_) if cell.import(subject).is_some() => unknown(32),
                Cell::Pages(index) => {
                    self.view(subject, Array::Memory(index)).end().shr_u(page_bits(Array::Memory(index)))
                }
                Cell::Length(_) => unknown(1).choose(word(0), before),
            };
            self.cells.insert(cell, after);
        }
    }

    /// Forgets the cells that the next call may change.
    pub(super) fn pass_through(&mut self, subject: &Subject, effects: Effects) {
        let globals = || (0..).zip(&subject.module.globals).filter(|(_, global)| global.can_change);
        let sets_import = globals().any(|(index, global)| global.is_imported && effects.sets_global(index));
        for (index, _) in globals().filter(|(index, it)| effects.sets_global(*index) || it.is_imported && sets_import) {
            let Some(value) = self.cells.get_mut(&Cell::Global(index)) else { continue };
            *value = Cell::Global(index).unknown(subject, value.width(), Some(self.calls));
        }
        if effects.writes {
            self.vary_sizes(subject, Some(self.calls));
        }
    }

    pub fn get(&self, cell: Cell) -> Term {
        self.cells[&cell]
    }

    pub fn set(&mut self, subject: &Subject, cell: Cell, value: Term) {
        let Some((kind, descriptor)) = cell.import(subject) else {
            self.cells.insert(cell, value);
            return;
        };
        for (other, held) in &mut self.cells {
            if let Some((_, other)) = other.import(subject).filter(|(same, _)| *same == kind) {
                *held = descriptor.equals(other).choose(value, *held);
            }
        }
    }

    pub fn merge(&mut self, keeps: Term, other: &Store) {
        merge_terms(self.cells.values_mut(), keeps, other.cells.values());
        self.calls = keeps.choose(self.calls, other.calls);
        let (mut made, length) = (other.made.clone(), self.made.len().max(other.made.len()));
        [&mut self.made, &mut made].into_iter().for_each(|made| made.resize(length, Term::truth(false)));
        merge_terms(&mut self.made, keeps, &made);
    }

    pub fn view(&self, subject: &Subject, array: Array) -> View {
        let (unit, size) = (array.unit(), self.cells.get(&Cell::Size(array)).copied());
        let page_bits = word(subject.module.limits(array).page_bits);
        if let Some(placement) = subject.instance.arrays[&array] {
            let (start, capacity) = (word(placement.start.cast_unsigned()), word(placement.capacity));
            let (size, most) = (size.unwrap_or(capacity), (capacity + word(placement.first)).shr_u(page_bits));
            return View { space: Space::Instance, unit, first: placement.first, start, size, capacity, most };
        }
        let (size, capacity) = (self.get(Cell::Size(array)), Fixed::Capacity.of(array));
        View {
            space: Space::Imported { unit, descriptor: descriptor(Item::Array(array)) },
            unit,
            first: 0,
            start: word(0),
            // A table with less capacity than its minimum still reports the minimum as its size.
            size: if let Array::Table(_) = array { least(size, capacity) } else { size },
            capacity,
            most: least(capacity.shr_u(page_bits), Fixed::Maximum.of(array)),
        }
    }
}
