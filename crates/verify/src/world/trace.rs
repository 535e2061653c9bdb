//! The writes to memories and tables that one side makes, and the calls that it does not follow.

use std::collections::BTreeMap;
use std::rc::Rc;

use planish_smt::Term;
use rustc_hash::FxHashMap;

use super::{Obstacle, Path, Space, Store, word};
use crate::instance::Cell;
use crate::subject::Subject;
use crate::wasm::Discipline;
use crate::wasm::Effects;

/// A function with more copies is not attempted, since each earlier copy doubles the cases of a read.
const MOST_COPIES: usize = 8;

/// A copy or a fill of at most so many bytes is taken as stores.
const LONGEST_UNROLLED: u128 = 64;

/// What is written to each byte of a range.
#[derive(Clone)]
enum Bytes {
    /// The bytes of one value, repeated.
    Repeated(Term),
    /// The bytes that were at this key before the write.
    Copied(Space, Term),
    /// Those of a segment, from this offset on.
    FromSegment(Rc<[Term]>, Term),
}

#[derive(Clone)]
enum Write {
    Byte {
        space: Space,
        to: Term,
        value: Term,
    },
    Range {
        space: Space,
        to: Term,
        count: Term,
        bytes: Bytes,
    },
    /// Whatever the call of this number does.
    Call(Term),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Function(u32),
    /// A function of this type. The reference to it follows the arguments.
    Reference(u32),
}

/// A call of an import, or of a function that is not followed.
pub struct Call {
    pub reached: Term,
    pub target: Target,
    /// Those that the callee takes.
    pub args: Vec<Term>,
    pub store: Store,
    /// The cells as it leaves them.
    pub cells: BTreeMap<Cell, Term>,
    pub returned: Returned,
}

#[derive(Clone)]
pub struct Returned {
    /// The code of its trap, or 0.
    pub trap: Term,
    pub results: Vec<Term>,
}

/// What one side does on all its paths, in an order that each of them keeps.
#[derive(Default)]
pub struct Trace {
    writes: Vec<Write>,
    pub calls: Vec<Call>,
}

/// The one at `index`, which is in range.
pub fn pick(bytes: &[Term], index: Term) -> Term {
    if let Some(index) = index.as_constant() {
        return bytes[index as usize % bytes.len()];
    }
    let (mut choices, mut bit) = (bytes.to_vec(), 0);
    while choices.len() > 1 {
        choices = choices.chunks(2).map(|pair| index.bit(bit).choose(pair[pair.len() - 1], pair[0])).collect();
        bit += 1;
    }
    choices[0]
}

type Known = FxHashMap<(usize, Space, Term), Term>;

impl Trace {
    fn write(&mut self, store: &mut Store, write: Write) {
        store.made.resize(self.writes.len(), Term::truth(false));
        store.made.push(Term::truth(true));
        self.writes.push(write);
    }

    pub fn load(&self, store: &Store, space: Space, key: Term, bytes: u32) -> Term {
        let byte = |offset: u32| self.byte(&store.made, space, key.plus(offset.into()), &mut Known::default());
        Term::join(&(0..bytes).map(byte).collect::<Vec<_>>())
    }

    fn byte(&self, made: &[Term], within: Space, key: Term, known: &mut Known) -> Term {
        if let Some(&byte) = known.get(&(made.len(), within, key)) {
            return byte;
        }
        // The writes that may have been the last to this byte, the latest first.
        let mut candidates = Vec::new();
        let (name, argument) = within.at_first(key);
        for (at, &is_made) in made.iter().enumerate().rev().filter(|(_, made)| !made.is_false()) {
            let hits = is_made
                & match self.writes[at] {
                    Write::Byte { space, to, .. } => space.is(within) & key.equals(to),
                    Write::Range { space, to, count, .. } => space.is(within) & (key - to).below(count),
                    Write::Call(_) => Term::truth(true),
                };
            if hits.is_false() {
                continue;
            }
            let value = match &self.writes[at] {
                &Write::Byte { value, .. } => value,
                Write::Range { to, bytes, .. } => self.source(&made[..at], bytes, key - *to, known),
                &Write::Call(number) => Term::lookup(8, &format!("{name} after"), Term::join(&[argument, number])),
            };
            candidates.push((hits, value));
            if hits.is_true() {
                break;
            }
        }
        let first = Term::lookup(8, &name, argument);
        let byte = candidates.into_iter().rfold(first, |older, (hits, value)| hits.choose(value, older));
        known.insert((made.len(), within, key), byte);
        byte
    }

    /// The byte that a write to a range puts at this offset in it.
    fn source(&self, made: &[Term], bytes: &Bytes, offset: Term, known: &mut Known) -> Term {
        match bytes {
            Bytes::Repeated(value) => {
                pick(&(0..value.width()).step_by(8).map(|from| value.slice(from, 8)).collect::<Vec<_>>(), offset)
            }
            &Bytes::Copied(space, from) => self.byte(made, space, from + offset, known),
            Bytes::FromSegment(contents, from) => pick(contents, *from + offset),
        }
    }

    pub fn store(&mut self, store: &mut Store, space: Space, key: Term, value: Term) {
        for offset in 0..value.width() / 8 {
            self.write(store, Write::Byte { space, to: key.plus(offset.into()), value: value.slice(8 * offset, 8) });
        }
    }

    fn write_range(&mut self, store: &mut Store, space: Space, to: Term, count: Term, bytes: Bytes) {
        let Some(count) = count.as_constant().filter(|&count| count <= LONGEST_UNROLLED) else {
            return self.write(store, Write::Range { space, to, count, bytes });
        };
        let value = |offset| self.source(&store.made, &bytes, word(offset as u32), &mut Known::default());
        let values: Vec<Term> = (0..count).map(value).collect();
        (0..).zip(values).for_each(|(offset, value)| self.store(store, space, to.plus(offset), value));
    }

    pub fn fill(&mut self, store: &mut Store, space: Space, to: Term, value: Term, count: Term) {
        self.write_range(store, space, to, count, Bytes::Repeated(value));
    }

    /// Writes the part of `contents` that starts at `from`, and lies within them.
    pub fn copy_segment(
        &mut self,
        store: &mut Store,
        space: Space,
        to: Term,
        contents: Vec<Term>,
        from: Term,
        count: Term,
    ) {
        if !contents.is_empty() {
            self.write_range(store, space, to, count, Bytes::FromSegment(contents.into(), from));
        }
    }

    pub fn copy(
        &mut self,
        store: &mut Store,
        to: (Space, Term),
        from: (Space, Term),
        count: Term,
    ) -> Result<(), Obstacle> {
        self.write_range(store, to.0, to.1, count, Bytes::Copied(from.0, from.1));
        let copies = self.writes.iter().filter(|write| matches!(write, Write::Range { bytes: Bytes::Copied(..), .. }));
        if copies.count() > MOST_COPIES { Err(super::TOO_LARGE.to_owned()) } else { Ok(()) }
    }

    /// Makes a call without following it. The callee's effects are an uninterpreted function of the number of earlier
    /// calls, so they are the same on both sides. `compare` then checks that both sides make the same calls.
    pub fn call(
        &mut self,
        subject: &Subject,
        path: &Path,
        store: &mut Store,
        target: Target,
        args: Vec<Term>,
    ) -> Returned {
        let (module, before, number) = (&subject.module, store.clone(), store.calls);
        let (ty, effects, may_trap) = match target {
            Target::Reference(ty) => (ty, Effects::ANY, true),
            Target::Function(function) => {
                let may_trap = match module.is_imported(function) {
                    true => !subject.is_direct,
                    false => subject.object.record.functions[&function].may_trap,
                };
                (module.functions[function as usize].ty, subject.callees[function as usize].effects, may_trap)
            }
        };
        store.pass_through(subject, effects);
        // The host or a table reaches only functions that return the guest's stack pointer as it was, and a trap puts it back.
        if let Some((global, Discipline::Balanced)) = subject.stack_pointer
            && subject.object.record.boundary.restored.is_some_and(|it| it.global == global)
            && !matches!(target, Target::Function(function) if !module.is_imported(function))
        {
            store.set(subject, Cell::Global(global), before.get(Cell::Global(global)));
        }
        if effects.writes {
            self.write(store, Write::Call(number));
        }
        store.calls = number.plus(1);
        let unknown = |width: u32, what: &str| Term::lookup(width, &format!("{what} of {width} bits"), number);
        let widths = module.types[ty as usize].signature.iter().flat_map(|signature| &signature.results);
        let results = widths.enumerate().map(|(at, &width)| unknown(width, &format!("result {at}"))).collect();
        let returned = Returned { trap: if may_trap { unknown(32, "trap") } else { word(0) }, results };
        let (reached, cells) = (path.condition(), store.cells.clone());
        self.calls.push(Call { reached, target, args, store: before, cells, returned: returned.clone() });
        returned
    }
}
