//! Linear forms: a constant plus multiples of symbols, which wraps round as a word does.

use core::hash::{Hash, Hasher};
use core::mem::swap;

use crate::Integer;

/// An unknown word. Symbols are numbered in the order in which a path comes to them.
pub type Symbol = u32;

const CAPACITY: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Term<W> {
    pub symbol: Symbol,
    pub factor: W,
}

/// The terms ascend by symbol, and none has the factor 0.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct Form<W> {
    terms: [Term<W>; CAPACITY],
    length: u32,
    pub constant: W,
}

impl<W: PartialEq> PartialEq for Form<W> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.constant == other.constant && self.terms[..self.length as usize] == other.terms[..other.length as usize]
    }
}

impl<W: Hash> Hash for Form<W> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.constant, &self.terms[..self.length as usize]).hash(state);
    }
}

impl<W: Integer> Form<W> {
    pub const CAPACITY: usize = CAPACITY;

    #[inline]
    pub fn constant(constant: W) -> Self {
        Form { constant, ..Form::default() }
    }

    #[inline]
    pub fn symbol(symbol: Symbol) -> Self {
        let mut form = Form { length: 1, ..Form::default() };
        form.terms[0] = Term { symbol, factor: W::ONE };
        form
    }

    #[inline(always)]
    pub fn terms(&self) -> &[Term<W>] {
        &self.terms[..self.length as usize]
    }

    #[inline]
    pub fn as_constant(&self) -> Option<W> {
        (self.length == 0).then_some(self.constant)
    }

    #[inline]
    pub fn offset(self, amount: W) -> Self {
        Form { constant: self.constant.plus(amount), ..self }
    }

    #[inline]
    pub fn without_constant(self) -> Self {
        Form { constant: W::ZERO, ..self }
    }

    /// Makes it a constant.
    #[inline(always)]
    pub fn clear(&mut self, constant: W) {
        (self.length, self.constant) = (0, constant);
    }

    /// Adds a multiple of some terms that ascend. If there are too many, it is left of no use.
    pub fn add(&mut self, terms: &[Term<W>], factor: W) -> Option<()> {
        let mut at = 0;
        for term in terms {
            let (mut term, length) = (Term { factor: term.factor.times(factor), ..*term }, self.length as usize);
            while at < length && self.terms[at].symbol < term.symbol {
                at += 1;
            }
            if at < length && self.terms[at].symbol == term.symbol {
                self.terms[at].factor = self.terms[at].factor.plus(term.factor);
                if self.terms[at].factor == W::ZERO {
                    self.terms[at..length].iter_mut().rev().for_each(|own| swap(own, &mut term));
                    self.length -= 1;
                }
            } else if term.factor != W::ZERO {
                self.terms.get_mut(at..length + 1)?.iter_mut().for_each(|own| swap(own, &mut term));
                self.length += 1;
            }
        }
        Some(())
    }

    /// Adds `factor * other` likewise.
    #[inline]
    pub fn add_form(&mut self, other: &Self, factor: W) -> Option<()> {
        self.constant = self.constant.plus(other.constant.times(factor));
        self.add(other.terms(), factor)
    }

    /// `self + factor * other`, unless that has too many terms.
    #[inline]
    pub fn plus(&self, other: &Self, factor: W) -> Option<Self> {
        let mut sum = *self;
        sum.add_form(other, factor).map(|()| sum)
    }

    /// The bits that its constant or a factor has.
    #[inline]
    pub fn bits(&self) -> W {
        self.terms().iter().fold(self.constant, |all, term| all | term.factor)
    }

    #[inline]
    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(other, W::MAX)
    }

    /// The form with its constant and each factor changed.
    pub fn map(&self, change: impl Fn(W) -> W) -> Self {
        let mut form = Form::constant(change(self.constant));
        for term in self.terms().iter().map(|&term| Term { factor: change(term.factor), ..term }) {
            if term.factor != W::ZERO {
                form.terms[form.length as usize] = term;
                form.length += 1;
            }
        }
        form
    }

    #[inline]
    pub fn times(&self, factor: W) -> Self {
        if factor == W::ONE { *self } else { self.map(|it| it.times(factor)) }
    }

    /// The new numbers must be in the same order.
    #[inline]
    pub fn renumbered(mut self, number: impl Fn(Symbol) -> Symbol) -> Self {
        self.terms[..self.length as usize].iter_mut().for_each(|term| term.symbol = number(term.symbol));
        self
    }

    /// The form with each symbol replaced.
    pub fn substitute(&self, mut replacement: impl FnMut(Symbol) -> Option<Self>) -> Option<Self> {
        let mut sum = Form::constant(self.constant);
        self.terms().iter().try_for_each(|term| sum.add_form(&replacement(term.symbol)?, term.factor)).map(|()| sum)
    }

    /// The usual form with the same low 32 bits. `extends` gives the form that a symbol is the zero extension of.
    pub fn low_half(&self, extends: impl Fn(Symbol) -> Option<Self>) -> Self {
        if W::BITS == 32 {
            return *self;
        }
        let form = self.map(W::shortened);
        if form.terms().iter().all(|term| extends(term.symbol).is_none()) {
            return form;
        }
        form.substitute(|symbol| extends(symbol).or(Some(Form::symbol(symbol)))).map_or(form, |it| it.map(W::shortened))
    }
}
