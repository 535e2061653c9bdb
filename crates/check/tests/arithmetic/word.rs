//! Unknown words. A comparison forks the path, and a division by 0 fails the proof.

use std::cmp::Ordering;
use std::ops::{BitAnd, BitOr, Div, Not};

use planish_check::{Integer, Interval, Word};
use planish_smt::paths::{decide, require};
use planish_smt::{Model, Term};

use crate::prove::stand_in;

#[derive(Clone, Copy, Debug)]
pub struct Unknown<const BITS: u32>(pub Term);

impl<const BITS: u32> Unknown<BITS> {
    pub fn named(name: &str) -> Self {
        Unknown(Term::variable(BITS, name))
    }
}

impl<const BITS: u32> BitAnd for Unknown<BITS> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Unknown(self.0 & other.0)
    }
}

impl<const BITS: u32> BitOr for Unknown<BITS> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Unknown(self.0 | other.0)
    }
}

impl<const BITS: u32> Not for Unknown<BITS> {
    type Output = Self;

    fn not(self) -> Self {
        Unknown(!self.0)
    }
}

impl<const BITS: u32> Div for Unknown<BITS> {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        require(!divisor.0.is_zero());
        Unknown(self.0.div_u(divisor.0))
    }
}

impl<const BITS: u32> PartialEq for Unknown<BITS> {
    fn eq(&self, other: &Self) -> bool {
        decide(self.0.equals(other.0))
    }
}

impl<const BITS: u32> PartialOrd for Unknown<BITS> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some((self > other).cmp(&(self < other)))
    }

    fn lt(&self, other: &Self) -> bool {
        decide(self.0.below(other.0))
    }

    fn le(&self, other: &Self) -> bool {
        !other.lt(self)
    }

    fn gt(&self, other: &Self) -> bool {
        other.lt(self)
    }

    fn ge(&self, other: &Self) -> bool {
        other.le(self)
    }
}

impl<const BITS: u32> Word for Unknown<BITS> {
    const BITS: u32 = BITS;

    fn of(number: u32) -> Self {
        assert!(u128::from(number) >> BITS == 0, "{number} does not fit in {BITS} bits");
        Unknown(Term::constant(BITS, number))
    }

    fn plus(self, other: Self) -> Self {
        Unknown(self.0 + other.0)
    }

    fn minus(self, other: Self) -> Self {
        Unknown(self.0 - other.0)
    }

    fn times(self, other: Self) -> Self {
        Unknown(self.0 * other.0)
    }

    fn high_product(self, other: Self) -> Self {
        Unknown((self.0.zero_extend(2 * BITS) * other.0.zero_extend(2 * BITS)).slice(BITS, BITS))
    }

    fn shift_left(self, count: Self) -> Self {
        Unknown(self.0.shift_left(count.0))
    }

    fn shift_right(self, count: Self) -> Self {
        Unknown(self.0.shr_u(count.0))
    }

    fn smear(self) -> Self {
        let bits: Vec<Term> = (0..BITS).map(|at| !self.0.slice(at, BITS - at).is_zero()).collect();
        Unknown(Term::join(&bits))
    }

    fn leading_zeros(self) -> Self {
        Unknown(self.0.leading_zeros())
    }

    fn stand_in_for_tightened(set: Interval<Self>) -> Option<Interval<Self>> {
        stand_in(set)
    }
}

/// A word that is often small or at an edge.
pub fn sample<W: Integer>(rng: &mut fastrand::Rng) -> W {
    let (any, count) = (W::wrap(rng.u64(..)), W::of(rng.u32(..W::BITS)));
    let bits = match rng.u32(..4) {
        0 => W::of(rng.u32(..W::BITS + 8)),
        1 => W::ONE.shift_left(count).plus(W::wrap(rng.i64(-1..=1) as u64)),
        2 => any.shift_right(count),
        _ => any.shift_left(count),
    };
    if rng.u32(..4) == 0 { !bits } else { bits }
}

#[test]
fn unknown_words_mean_what_real_ones_do() {
    assert_alike::<u32, 32>();
    assert_alike::<u64, 64>();
}

fn assert_alike<R: Integer, const BITS: u32>() {
    fn results<W: Word>(a: W, b: W) -> Vec<W> {
        let bitwise = [a & b, a | b, !a, a.shift_left(b), a.shift_right(b), a.smear(), a.leading_zeros()];
        let arithmetic = [a.plus(b), a.minus(b), a.times(b), a.high_product(b), a / (b | W::of(1)), W::of(W::BITS)];
        [&bitwise[..], &arithmetic].concat()
    }

    fn comparisons<W: Word>(a: W, b: W) -> ([bool; 5], Option<Ordering>) {
        ([a < b, a <= b, a > b, a >= b, a == b], a.partial_cmp(&b))
    }

    // The terms are built from variables, as in the proofs, since constants would be folded by other code.
    let [x, y] = ["x", "y"].map(Unknown::<BITS>::named);
    let (terms, rng) = (results(x, y), &mut fastrand::Rng::with_seed(1));
    let constant = |bits: R| Unknown::<BITS>(Term::constant(BITS, bits.into()));
    for _ in 0..3000 {
        let (a, b): (R, R) = (sample(rng), sample(rng));
        let mut model = Model::new([(x.0, a.into().into()), (y.0, b.into().into())]);
        let found: Vec<R> = terms.iter().map(|term| R::wrap(model.value(term.0) as u64)).collect();
        assert_eq!(found, results(a, b), "{a:x?}, {b:x?}");
        for b in [a, b] {
            assert_eq!(comparisons(constant(a), constant(b)), comparisons(a, b), "{a:x?}, {b:x?}");
        }
    }
    assert_eq!(R::stand_in_for_tightened(Interval::ANY), None);
}
