//! Sums, products, quotients and comparisons. A sum is kept as multiples of distinct terms, in order.

use std::ops::{Add, Mul, Neg, Sub};

use crate::term::{Kind, Term, ones, signed};

/// A sum with more terms is not flattened into the sums that use it, so that a chain of sums takes linear space.
const LONGEST_MERGED: usize = 24;

struct Linear {
    width: u32,
    terms: Vec<(Term, u128)>,
    constant: u128,
}

impl Linear {
    fn of(parts: &[(Term, u128)]) -> Linear {
        let mut sum = Linear { width: parts[0].0.common_width(parts[parts.len() - 1].0), terms: vec![], constant: 0 };
        let mut pending = parts.to_vec();
        while let Some((term, factor)) = pending.pop() {
            let constant = sum.take_apart(term, factor, &mut pending);
            sum.constant = sum.constant.wrapping_add(constant.wrapping_mul(factor)) & ones(sum.width);
        }
        sum.terms.sort_unstable();
        let total = |run: &[(Term, u128)]| run.iter().fold(0, |total, part| part.1.wrapping_add(total));
        let merged = sum.terms.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, total(run) & ones(sum.width)));
        sum.terms = merged.filter(|&(_, factor)| factor != 0).collect();
        sum
    }

    /// Adds `term` times `factor` to this sum, or queues its parts in `pending`. Returns its constant part.
    fn take_apart(&mut self, term: Term, factor: u128, pending: &mut Vec<(Term, u128)>) -> u128 {
        let node = term.node();
        match &node.kind {
            Kind::Constant(bits) => *bits,
            Kind::Sum(factors, constant) if factors.len() <= LONGEST_MERGED => {
                pending.extend(node.args.iter().zip(factors).map(|(&arg, own)| (arg, own.wrapping_mul(factor))));
                *constant
            }
            Kind::Not => {
                pending.push((node.args[0], factor.wrapping_neg()));
                u128::MAX
            }
            Kind::Join if let Some(low) = node.args[0].as_constant() => {
                let (count, high) = (node.args[0].width(), Term::join(&node.args[1..]));
                // The bits that a shift dropped make no difference to the product.
                let inner = high.node();
                let is_shifted = inner.kind == Kind::Slice(0) && inner.args[0].width() == self.width;
                pending.push((if is_shifted { inner.args[0] } else { high.zero_extend(self.width) }, factor << count));
                low
            }
            _ => {
                self.terms.push((term, factor));
                0
            }
        }
    }

    fn is_negative(&self, factor: u128) -> bool {
        signed(factor, self.width) < 0
    }

    fn negated(self) -> Linear {
        let negate = |number: u128| number.wrapping_neg() & ones(self.width);
        let terms = self.terms.iter().map(|&(term, factor)| (term, negate(factor))).collect();
        Linear { terms, constant: negate(self.constant), ..self }
    }

    /// The sum divided by its odd common factor. An odd number is invertible modulo a power of two, so the result is 0
    /// exactly when this sum is.
    fn without_odd_factor(self) -> Linear {
        let numbers = self.terms.iter().map(|&(_, factor)| factor).chain([self.constant]);
        let mut common = 0;
        for mut other in numbers.map(|number| signed(number, self.width).unsigned_abs()) {
            while other != 0 {
                (common, other) = (other, common % other);
            }
        }
        let odd = common.checked_shr(common.trailing_zeros()).unwrap_or(1) as i128;
        let divided = |number: u128| (signed(number, self.width) / odd) as u128 & ones(self.width);
        let terms = self.terms.iter().map(|&(term, factor)| (term, divided(factor))).collect();
        Linear { terms, constant: divided(self.constant), ..self }
    }

    fn term(self) -> Term {
        match self.terms[..] {
            [(term, factor)] if factor.is_power_of_two() && self.constant == 0 => term.shl_by(factor.ilog2()),
            _ => {
                let (args, factors): (Vec<Term>, _) = self.terms.into_iter().unzip();
                Term::make(Kind::Sum(factors, self.constant), self.width, &args)
            }
        }
    }
}

impl Add for Term {
    type Output = Term;

    fn add(self, other: Term) -> Term {
        Linear::of(&[(self, 1), (other, 1)]).term()
    }
}

impl Sub for Term {
    type Output = Term;

    fn sub(self, other: Term) -> Term {
        Linear::of(&[(self, 1), (other, u128::MAX)]).term()
    }
}

impl Neg for Term {
    type Output = Term;

    fn neg(self) -> Term {
        self.times(u128::MAX)
    }
}

impl Mul for Term {
    type Output = Term;

    fn mul(self, other: Term) -> Term {
        let width = self.common_width(other);
        for (a, b) in [(self, other), (other, self)] {
            let node = b.node();
            match node.kind {
                Kind::Constant(factor) => return a.times(factor),
                Kind::SignExtend if node.args[0].width() == 1 && a.as_constant().is_none() => {
                    return node.args[0].choose(-a, a.like(0u8));
                }
                _ => {}
            }
        }
        Term::make(Kind::Mul, width, &[self.min(other), self.max(other)])
    }
}

impl Term {
    pub fn times(self, factor: u128) -> Term {
        Linear::of(&[(self, factor)]).term()
    }

    pub fn plus(self, number: i64) -> Term {
        self + self.like(number as u128)
    }

    /// Whether this is a sum with `part` in it, as far as its form shows.
    pub fn has_addend(self, part: Term) -> bool {
        let own = Linear::of(&[(self, 1)]).terms;
        Linear::of(&[(part, 1)]).terms.iter().all(|term| own.contains(term))
    }

    pub fn constant_addend(self) -> u128 {
        Linear::of(&[(self, 1)]).constant
    }

    pub(crate) fn sum(args: &[Term], factors: &[u128], constant: u128) -> Term {
        let parts = args.iter().copied().zip(factors.iter().copied());
        Linear::of(&parts.chain([(args[0].like(constant), 1)]).collect::<Vec<_>>()).term()
    }

    /// Whether the unsigned sum overflows.
    pub fn carries(self, other: Term) -> Term {
        let (a, b) = if self.as_constant().is_some() || other.as_constant().is_none() && self < other {
            (self, other)
        } else {
            (other, self)
        };
        (!a).below(b)
    }

    fn words(self) -> [Term; 2] {
        [0, self.width() / 2].map(|from| self.slice(from, self.width() / 2))
    }

    /// The same as `+`, but computed as a low and a high word with a carry, as a 32-bit core does.
    pub fn add_by_words(self, other: Term) -> Term {
        let ([a, high_a], [b, high_b]) = (self.words(), other.words());
        Term::join(&[a + b, high_a + high_b + a.carries(b).zero_extend(a.width())])
    }

    /// The same as `-`, but computed as a low and a high word with a borrow.
    pub fn sub_by_words(self, other: Term) -> Term {
        let ([a, high_a], [b, high_b]) = (self.words(), other.words());
        Term::join(&[a - b, high_a - high_b - a.below(b).zero_extend(a.width())])
    }

    /// The unsigned quotient. All ones if `divisor` is 0.
    pub fn div_u(self, divisor: Term) -> Term {
        let width = self.common_width(divisor);
        match divisor.as_constant() {
            Some(bits) if bits.is_power_of_two() => self.shr_u(self.like(bits.ilog2())),
            _ => Term::make(Kind::Div, width, &[self, divisor]),
        }
    }

    /// The signed quotient, rounded toward zero.
    pub fn div_s(self, divisor: Term) -> Term {
        let magnitude = |term: Term| term.sign().choose(-term, term);
        let quotient = magnitude(self).div_u(magnitude(divisor));
        (self.sign() ^ divisor.sign()).choose(-quotient, quotient)
    }

    /// The same as [`Term::div_s`], but with each negation computed as a low and a high word.
    pub fn div_s_by_words(self, divisor: Term) -> Term {
        let negated_if = |term: Term, condition: Term| {
            let mask = condition.sign_extend(term.width() / 2);
            Term::join(&term.words().map(|word| word ^ mask)).sub_by_words(Term::join(&[mask, mask]))
        };
        let quotient = negated_if(self, self.sign()).div_u(negated_if(divisor, divisor.sign()));
        let quotient = negated_if(quotient, self.sign());
        divisor.sign().choose(self.like(0u8).sub_by_words(quotient), quotient)
    }

    /// The same as `*`, by long multiplication of the low and high words.
    pub fn mul_by_words(self, other: Term) -> Term {
        let (width, half) = (self.common_width(other), self.width() / 2);
        let ([a, high_a], [b, high_b]) = (self.words(), other.words());
        let carry = (a.zero_extend(width) * b.zero_extend(width)).slice(half, half);
        Term::join(&[a * b, carry + a * high_b + high_a * b])
    }

    /// The whole unsigned product, which is twice as wide, by long multiplication of the low and high words.
    pub fn mul_wide_u(self, other: Term) -> Term {
        let (width, half) = (self.common_width(other), self.width() / 2);
        let ([a, high_a], [b, high_b]) = (self.words(), other.words());
        let product = |a: Term, b: Term, place: u32| {
            a.zero_extend(width).mul_by_words(b.zero_extend(width)).zero_extend(2 * width).shl_by(place * half)
        };
        product(a, b, 0) + product(a, high_b, 1) + product(high_a, b, 1) + product(high_a, high_b, 2)
    }

    /// The whole signed product. It corrects the unsigned one, since a negative factor is its unsigned value minus
    /// 2^width.
    pub fn mul_wide_s(self, other: Term) -> Term {
        let width = self.common_width(other);
        let masked = |a: Term, b: Term| Term::join(&b.words().map(|word| a.sign().sign_extend(width / 2) & word));
        let excess = |a: Term, b: Term| masked(a, b).zero_extend(2 * width).shl_by(width);
        self.mul_wide_u(other) - excess(self, other) - excess(other, self)
    }

    pub fn equals(self, other: Term) -> Term {
        if self.common_width(other) == 1 {
            return !(self ^ other);
        }
        if self == other {
            return Term::truth(true);
        }
        let mut difference = Linear::of(&[(self, 1), (other, u128::MAX)]).without_odd_factor();
        if difference.terms.first().is_some_and(|&(_, factor)| difference.is_negative(factor)) {
            difference = difference.negated();
        }
        let (right, left) = difference.terms.iter().partition(|&&(_, factor)| difference.is_negative(factor));
        let left = Linear { terms: left, constant: 0, width: difference.width }.term();
        let right = Linear { terms: right, ..difference }.negated().term();
        let node = left.node();
        match (&node.kind, right.as_constant()) {
            (Kind::Choose, Some(_)) if node.args[1..].iter().all(|arm| arm.as_constant().is_some()) => {
                node.args[0].choose(node.args[1].equals(right), node.args[2].equals(right))
            }
            // Only one-bit and constant parts are simplified further, which bounds the recursion.
            (Kind::Join, Some(_)) => {
                let mut from = 0;
                Term::all(node.args.iter().map(|&part| {
                    let wanted = right.slice(from, part.width());
                    from += part.width();
                    if part.width() == 1 { part.equals(wanted) } else { Term::make(Kind::Equal, 1, &[part, wanted]) }
                }))
            }
            _ => Term::make(Kind::Equal, 1, &[left, right]),
        }
    }

    pub fn is_zero(self) -> Term {
        self.equals(self.like(0u8))
    }

    /// Unsigned `<`.
    pub fn below(self, other: Term) -> Term {
        let most = ones(self.common_width(other));
        if self == other || other.as_constant() == Some(0) || self.as_constant() == Some(most) {
            return Term::truth(false);
        }
        match self.as_constant() {
            Some(bits) if other.as_constant().is_none() => !other.below(self.like(bits + 1)),
            _ if other.as_constant() == Some(1) => self.is_zero(),
            _ => Term::make(Kind::Below, 1, &[self, other]),
        }
    }

    /// Unsigned `<=`.
    pub fn at_most(self, other: Term) -> Term {
        !other.below(self)
    }

    /// Signed `<`.
    pub fn less(self, other: Term) -> Term {
        self.common_width(other);
        match other.as_constant() {
            _ if self == other => Term::truth(false),
            Some(0) => self.sign(),
            _ => Term::make(Kind::Less, 1, &[self, other]),
        }
    }
}
