//! Linear forms: a constant plus multiples of symbols, modulo 2^32.

/// An unknown word. Symbols are numbered in the order in which a path comes to them.
pub type Symbol = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Term {
    pub symbol: Symbol,
    pub factor: u32,
}

/// The terms ascend by symbol, and none has the factor 0. Unused places are zeros, so equal forms compare equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Form {
    terms: [Term; Form::CAPACITY],
    length: u32,
    pub constant: u32,
}

impl Form {
    pub const CAPACITY: usize = 7;

    #[inline]
    pub fn constant(constant: u32) -> Form {
        Form { constant, ..Form::default() }
    }

    #[inline]
    pub fn symbol(symbol: Symbol) -> Form {
        let mut form = Form { length: 1, ..Form::default() };
        form.terms[0] = Term { symbol, factor: 1 };
        form
    }

    #[inline]
    pub fn terms(&self) -> &[Term] {
        &self.terms[..self.length as usize]
    }

    #[inline]
    pub fn as_constant(&self) -> Option<u32> {
        (self.length == 0).then_some(self.constant)
    }

    #[inline]
    pub fn offset(mut self, amount: u32) -> Form {
        self.constant = self.constant.wrapping_add(amount);
        self
    }

    #[inline]
    pub fn without_constant(self) -> Form {
        Form { constant: 0, ..self }
    }

    /// `self + factor * other`, unless that has too many terms.
    pub fn plus(&self, other: &Form, factor: u32) -> Option<Form> {
        let mut sum = Form::constant(self.constant.wrapping_add(other.constant.wrapping_mul(factor)));
        let (mut left, mut right) = (self.terms(), other.terms());
        while let Some(symbol) = left.first().into_iter().chain(right.first()).map(|term| term.symbol).min() {
            let take = |terms: &mut &[Term]| match terms.split_first() {
                Some((first, rest)) if first.symbol == symbol => {
                    *terms = rest;
                    first.factor
                }
                _ => 0,
            };
            let factor = take(&mut left).wrapping_add(take(&mut right).wrapping_mul(factor));
            if factor != 0 {
                *sum.terms.get_mut(sum.length as usize)? = Term { symbol, factor };
                sum.length += 1;
            }
        }
        Some(sum)
    }

    #[inline]
    pub fn minus(&self, other: &Form) -> Option<Form> {
        self.plus(other, u32::MAX)
    }

    /// The new numbers must be in the same order.
    #[inline]
    pub fn renumbered(mut self, number: impl Fn(Symbol) -> Symbol) -> Form {
        self.terms[..self.length as usize].iter_mut().for_each(|term| term.symbol = number(term.symbol));
        self
    }

    /// The form with each symbol replaced.
    pub fn substitute(&self, mut replacement: impl FnMut(Symbol) -> Option<Form>) -> Option<Form> {
        let add = |sum: Form, term: &Term| sum.plus(&replacement(term.symbol)?, term.factor);
        self.terms().iter().try_fold(Form::constant(self.constant), add)
    }
}
