//! What the symbolic runs of the module and of the object share: path conditions, the instance's store, and the calls
//! that are not followed.

mod store;
mod trace;

use planish_smt::Term;
pub use store::{Fixed, RecordWord, Space, Store, View, context, descriptor, instance_address, reference};
pub use trace::{Target, Trace, pick};

const MOST_TERMS: usize = 60_000;

pub const TOO_LARGE: &str = "is too large for the solver";

/// Why a function cannot be attempted.
pub type Obstacle = String;

pub fn word(bits: u32) -> Term {
    Term::constant(32, bits)
}

/// An address of which only the low bits are known, to be zeros.
pub fn aligned_variable(name: &str, low_bits: u32) -> Term {
    Term::join(&[Term::constant(low_bits, 0u8), Term::variable(32 - low_bits, name)])
}

pub fn check_size() -> Result<(), Obstacle> {
    if Term::count() > MOST_TERMS { Err(TOO_LARGE.to_owned()) } else { Ok(()) }
}

/// A path condition: everything that must hold for execution to reach a point.
#[derive(Clone, Default)]
pub struct Path(Vec<Term>);

impl Path {
    pub fn condition(&self) -> Term {
        Term::all(self.0.iter().copied())
    }

    pub fn has(&self, condition: Term) -> bool {
        condition.is_true() || self.0.contains(&condition)
    }

    /// Adds a condition to the path. Returns false if it obviously contradicts the path.
    pub fn assume(&mut self, condition: Term) -> bool {
        if self.has(!condition) {
            return false;
        }
        self.0.extend((!self.has(condition)).then_some(condition));
        true
    }

    /// Adds a condition without checking for a contradiction.
    pub fn restrict(&mut self, condition: Term) {
        self.0.push(condition);
    }

    /// Joins a path that is mutually exclusive with this one. Returns a condition that holds on this path and not on
    /// the other.
    pub fn merge(&mut self, other: &Path) -> Term {
        let shared = self.0.iter().zip(&other.0).take_while(|(own, other)| own == other).count();
        let (own, other) = (self.0.split_off(shared), &other.0[shared..]);
        let [own_way, other_way] = [&own, other].map(|rest| Term::all(rest.iter().copied()));
        self.0.extend(Some(own_way | other_way).filter(|either| !either.is_true()));
        own.first().copied().filter(|&fork| other.first() == Some(&!fork)).unwrap_or(own_way)
    }
}

pub fn merge_terms<'t>(
    own: impl IntoIterator<Item = &'t mut Term>,
    keeps: Term,
    other: impl IntoIterator<Item = &'t Term>,
) {
    for (own, &other) in own.into_iter().zip(other).filter(|(own, other)| **own != **other) {
        *own = keeps.choose(*own, other);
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
    let quotient = match (signed, a.width()) {
        (false, _) => a.div_u(b),
        (true, 64) => a.div_s_by_words(b),
        (true, _) => a.div_s(b),
    };
    match (remainder, a.width()) {
        (false, _) => quotient,
        (true, 64) => a.sub_by_words(multiply(quotient, b)),
        (true, _) => a - quotient * b,
    }
}

/// The product, in the form that the code is likely to have.
pub fn multiply(a: Term, b: Term) -> Term {
    let is_shift =
        |factor: Term| factor.as_constant().is_some_and(u128::is_power_of_two) || factor == factor.like(u64::MAX);
    if a.width() == 64 && !is_shift(a) && !is_shift(b) { a.mul_by_words(b) } else { a * b }
}
