//! What both sides have: the conditions of a path, the instance's store, and the calls that are not followed.

use planish_smt::Term;
use rustc_hash::FxHashMap;

use crate::subject::Subject;
use crate::wasm::PAGE_BITS;

/// Past these a function is too large to attempt. A read looks through every earlier copy in two ways.
const MOST_TERMS: usize = 200_000;
const MOST_COPIES: usize = 8;

/// A copy or a fill of at most so many bytes is taken as stores.
const LONGEST_SPELLED: u128 = 64;

/// The name of the unknown function that is linear memory at first.
pub const MEMORY: &str = "memory";

/// Why a function cannot be attempted.
pub type Obstacle = String;

pub fn word(bits: u32) -> Term {
    Term::constant(32, bits)
}

pub fn check_size() -> Result<(), Obstacle> {
    if Term::count() > MOST_TERMS { Err("is too large".to_owned()) } else { Ok(()) }
}

/// The truths that lead to a point.
#[derive(Clone, Default)]
pub struct Path(Vec<Term>);

impl Path {
    pub fn truth(&self) -> Term {
        Term::all(self.0.iter().copied())
    }

    pub fn has(&self, truth: Term) -> bool {
        truth.is_true() || self.0.contains(&truth)
    }

    /// Returns false if the path plainly cannot go on so.
    pub fn assume(&mut self, truth: Term) -> bool {
        if self.has(!truth) {
            return false;
        }
        self.0.extend((!self.has(truth)).then_some(truth));
        true
    }

    /// Joins a path that excludes this one. Returns what tells this one from it.
    pub fn merge(&mut self, other: &Path) -> Term {
        let shared = self.0.iter().zip(&other.0).take_while(|(own, other)| own == other).count();
        let (own, other) = (self.0.split_off(shared), &other.0[shared..]);
        let [own_way, other_way] = [&own, other].map(|rest| Term::all(rest.iter().copied()));
        self.0.extend(Some(own_way | other_way).filter(|either| !either.is_true()));
        own.first().copied().filter(|&fork| other.first() == Some(&!fork)).unwrap_or(own_way)
    }
}

pub fn merge_terms(own: &mut [Term], keeps: Term, other: &[Term]) {
    for (own, &other) in own.iter_mut().zip(other).filter(|(own, other)| *own != *other) {
        *own = keeps.choose(*own, other);
    }
}

#[derive(Clone)]
pub struct Store {
    /// By index. That of a global which is not modelled is never read.
    pub globals: Vec<Term>,
    pub memory_size: Term,
    /// How many calls have been made and not followed.
    pub calls: Term,
    /// Whether each of the trace's writes has been made on the way here. Those past the end have not.
    made: Vec<Term>,
}

impl Store {
    pub fn new(subject: &Subject) -> Store {
        let globals = subject.module.globals.iter().enumerate().map(|(index, global)| match global {
            Some(global) if global.can_change => Term::variable(global.width, &format!("global {index}")),
            Some(global) => Term::constant(global.width, global.first),
            None => word(0),
        });
        let memory_size = grown(subject, word(subject.memory.0), Term::variable(32 - PAGE_BITS, "pages"));
        Store { globals: globals.collect(), memory_size, calls: word(0), made: Vec::new() }
    }

    pub fn merge(&mut self, keeps: Term, other: &Store) {
        merge_terms(&mut self.globals, keeps, &other.globals);
        self.memory_size = keeps.choose(self.memory_size, other.memory_size);
        self.calls = keeps.choose(self.calls, other.calls);
        let (mut made, length) = (other.made.clone(), self.made.len().max(other.made.len()));
        [&mut self.made, &mut made].into_iter().for_each(|made| made.resize(length, Term::truth(false)));
        merge_terms(&mut self.made, keeps, &made);
    }

    /// Whether so many bytes at an address are all in memory.
    pub fn contains(&self, address: Term, bytes: Term) -> Term {
        bytes.at_most(self.memory_size) & address.at_most(self.memory_size - bytes)
    }
}

/// Any size to which memory can grow from `size`.
fn grown(subject: &Subject, size: Term, pages: Term) -> Term {
    let (wanted, most) = (Term::join(&[Term::constant(PAGE_BITS, 0u8), pages]), word(subject.memory.1));
    if subject.memory.0 == subject.memory.1 {
        size
    } else {
        (size.below(wanted) & wanted.at_most(most)).choose(wanted, size)
    }
}

#[derive(Clone, Copy)]
enum Write {
    Byte {
        to: Term,
        value: Term,
    },
    Fill {
        to: Term,
        value: Term,
        bytes: Term,
    },
    Copy {
        to: Term,
        from: Term,
        bytes: Term,
    },
    /// Whatever the call of this number does.
    Call(Term),
}

/// A call of an import, or of a function that is not followed.
pub struct Call {
    pub reached: Term,
    pub function: u32,
    /// Those that the callee takes.
    pub args: Vec<Term>,
    pub store: Store,
    /// The globals as it leaves them.
    pub globals: Vec<Term>,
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

impl Trace {
    fn write(&mut self, store: &mut Store, write: Write) {
        store.made.resize(self.writes.len(), Term::truth(false));
        store.made.push(Term::truth(true));
        self.writes.push(write);
    }

    pub fn load(&self, store: &Store, address: Term, bytes: u32) -> Term {
        let byte = |offset: u32| self.byte(&store.made, address.plus(offset.into()), &mut FxHashMap::default());
        Term::join(&(0..bytes).map(byte).collect::<Vec<_>>())
    }

    fn byte(&self, made: &[Term], address: Term, known: &mut FxHashMap<(usize, Term), Term>) -> Term {
        if let Some(&byte) = known.get(&(made.len(), address)) {
            return byte;
        }
        let mut byte = Term::lookup(8, MEMORY, address);
        for (at, (&write, &is_made)) in
            self.writes.iter().zip(made).enumerate().filter(|(_, (_, made))| !made.is_false())
        {
            let (hits, value) = match write {
                Write::Byte { to, value } => (address.equals(to), value),
                Write::Fill { to, value, bytes } => ((address - to).below(bytes), value),
                Write::Copy { to, from, bytes } => {
                    ((address - to).below(bytes), self.byte(&made[..at], address - to + from, known))
                }
                Write::Call(number) => {
                    (Term::truth(true), Term::lookup(8, "memory after", Term::join(&[address, number])))
                }
            };
            byte = (is_made & hits).choose(value, byte);
        }
        known.insert((made.len(), address), byte);
        byte
    }

    pub fn store(&mut self, store: &mut Store, address: Term, value: Term) {
        for offset in 0..value.width() / 8 {
            self.write(store, Write::Byte { to: address.plus(offset.into()), value: value.slice(8 * offset, 8) });
        }
    }

    pub fn fill(&mut self, store: &mut Store, to: Term, value: Term, bytes: Term) {
        let value = value.slice(0, 8);
        match bytes.as_constant().filter(|&bytes| bytes <= LONGEST_SPELLED) {
            Some(bytes) => (0..bytes as i64).for_each(|offset| self.store(store, to.plus(offset), value)),
            None => self.write(store, Write::Fill { to, value, bytes }),
        }
    }

    pub fn copy(&mut self, store: &mut Store, to: Term, from: Term, bytes: Term) -> Result<(), Obstacle> {
        if let Some(bytes) = bytes.as_constant().filter(|&bytes| bytes <= LONGEST_SPELLED) {
            let values: Vec<Term> = (0..bytes as i64).map(|offset| self.load(store, from.plus(offset), 1)).collect();
            (0..).zip(values).for_each(|(offset, value)| self.store(store, to.plus(offset), value));
            return Ok(());
        }
        self.write(store, Write::Copy { to, from, bytes });
        let copies = self.writes.iter().filter(|write| matches!(write, Write::Copy { .. })).count();
        if copies > MOST_COPIES { Err("makes too many long copies".to_owned()) } else { Ok(()) }
    }

    /// Makes a call without following it. What the callee does depends only on how many calls came before, so it
    /// does the same on both sides, which `compare` then holds to the same calls.
    pub fn call(
        &mut self,
        subject: &Subject,
        path: &Path,
        store: &mut Store,
        function: u32,
        args: Vec<Term>,
    ) -> Returned {
        let (before, number, effects) = (store.clone(), store.calls, &subject.callees[function as usize].effects);
        let unknown = |width: u32, what: &str| Term::lookup(width, &format!("{what} of {width} bits"), number);
        for (index, global) in (0..).zip(&subject.module.globals) {
            if let Some(global) = global.filter(|global| global.can_change && effects.sets_global(index)) {
                store.globals[index as usize] = unknown(global.width, &format!("global {index}"));
            }
        }
        if effects.writes_memory {
            store.memory_size = grown(subject, store.memory_size, unknown(32 - PAGE_BITS, "pages"));
            self.write(store, Write::Call(number));
        }
        store.calls = number.plus(1);
        let may_trap = match subject.module.is_imported(function) {
            true => !subject.is_direct,
            false => subject.object.record.functions[&function].may_trap,
        };
        let widths = subject.module.signature(function).into_iter().flat_map(|signature| &signature.results);
        let results = widths.enumerate().map(|(at, &width)| unknown(width, &format!("result {at}"))).collect();
        let returned = Returned { trap: if may_trap { unknown(32, "trap") } else { word(0) }, results };
        let (reached, globals) = (path.truth(), store.globals.clone());
        self.calls.push(Call { reached, function, args, store: before, globals, returned: returned.clone() });
        returned
    }
}

/// How a side ends.
#[derive(Clone)]
pub struct Ending {
    pub path: Path,
    /// The code of its trap, or 0.
    pub trap: Term,
    /// They count only if there is no trap.
    pub results: Vec<Term>,
    pub store: Store,
}

impl Ending {
    /// Adds another way to end to those so far. A trap may come without results.
    pub fn add_to(mut self, others: &mut Option<Ending>) {
        if let Some(other) = others.take() {
            let keeps = self.path.merge(&other.path);
            self.trap = keeps.choose(self.trap, other.trap);
            self.store.merge(keeps, &other.store);
            merge_terms(&mut self.results, keeps, &other.results);
            if self.results.is_empty() {
                self.results = other.results;
            }
        }
        *others = Some(self);
    }
}

/// The quotient or the remainder, where the divisor is not 0.
pub fn divide(signed: bool, remainder: bool, a: Term, b: Term) -> Term {
    let quotient = if signed { a.div_s(b) } else { a.div_u(b) };
    if remainder { a - multiply(quotient, b) } else { quotient }
}

/// The product, in the form that the code is likely to have.
pub fn multiply(a: Term, b: Term) -> Term {
    let is_shift =
        |factor: Term| factor.as_constant().is_some_and(u128::is_power_of_two) || factor == factor.like(u64::MAX);
    if a.width() == 64 && !is_shift(a) && !is_shift(b) { a.mul_by_halves(b) } else { a * b }
}
