//! Unknown words for code that asks for an [`Integer`]. A term cannot be a constant or cross threads, so these name one.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{BitAnd, BitOr, Div, Not};

use planish_check::{Integer, Interval, Word};
use planish_smt::Term;

use crate::prove::{Set, stand_in};
use crate::word::Unknown;

thread_local! {
    static TERMS: RefCell<Vec<Term>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug)]
pub enum Number<const BITS: u32> {
    Constant(u64),
    /// An index in [`TERMS`].
    Named(usize),
}

impl<const BITS: u32> Number<BITS> {
    const ONES: u64 = u64::MAX >> (64 - BITS);

    pub fn new(term: Term) -> Self {
        TERMS.with_borrow_mut(|terms| {
            terms.push(term);
            Number::Named(terms.len() - 1)
        })
    }

    pub fn term(self) -> Term {
        match self {
            Number::Constant(bits) => Term::constant(BITS, bits),
            Number::Named(index) => TERMS.with_borrow(|terms| terms[index]),
        }
    }

    fn word(self) -> Unknown<BITS> {
        Unknown(self.term())
    }
}

pub fn numbers<const BITS: u32>(Interval { low, span, ones }: Set<BITS>) -> Interval<Number<BITS>> {
    Interval { low: Number::new(low.0), span: Number::new(span.0), ones: Number::new(ones.0) }
}

pub fn words<const BITS: u32>(Interval { low, span, ones }: Interval<Number<BITS>>) -> Set<BITS> {
    Interval { low: low.word(), span: span.word(), ones: ones.word() }
}

/// Methods that do what those of [`Unknown`] do.
macro_rules! forward {
    ($($name:ident($($other:ident)?)),*) => {
        $(fn $name(self $(, $other: Self)?) -> Self {
            Number::new(self.word().$name($($other.word())?).0)
        })*
    };
}

macro_rules! operators {
    ($($operator:ident::$name:ident($($other:ident)?)),*) => {
        $(impl<const BITS: u32> $operator for Number<BITS> {
            type Output = Self;
            forward!($name($($other)?));
        })*
    };
}

operators!(BitAnd::bitand(other), BitOr::bitor(other), Div::div(other), Not::not());

impl<const BITS: u32> Word for Number<BITS> {
    const BITS: u32 = BITS;

    forward!(plus(other), minus(other), times(other), high_product(other));
    forward!(shift_left(count), shift_right(count), smear(), leading_zeros());

    fn of(number: u32) -> Self {
        Number::new(Unknown::<BITS>::of(number).0)
    }

    fn stand_in_for_tightened(set: Interval<Self>) -> Option<Interval<Self>> {
        stand_in(words(set)).map(numbers)
    }
}

impl<const BITS: u32> Integer for Number<BITS> {
    const ZERO: Self = Number::Constant(0);
    const ONE: Self = Number::Constant(1);
    const MAX: Self = Number::Constant(Self::ONES);
    const SIGN: Self = Number::Constant(1 << (BITS - 1));
    const LOW: Self = Number::Constant(1 << BITS.saturating_sub(32));
    const MAX_LENGTH: Self = Number::Constant(Self::ONES / 2);
    const MAX_UNKNOWN_LENGTH: Self = Number::Constant(1 << (BITS - 2));

    fn wrap(number: u64) -> Self {
        Number::Constant(number & Self::ONES)
    }

    fn signed(self) -> i64 {
        (u64::from(self) << (64 - BITS)) as i64 >> (64 - BITS)
    }
}

impl<const BITS: u32> From<Number<BITS>> for u64 {
    fn from(number: Number<BITS>) -> u64 {
        number.term().as_constant().expect("a proof cannot follow an unknown word into a u64") as u64
    }
}

impl<const BITS: u32> Default for Number<BITS> {
    fn default() -> Self {
        Self::ZERO
    }
}

impl<const BITS: u32> Hash for Number<BITS> {
    /// Any two may be equal on some path.
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<const BITS: u32> PartialEq for Number<BITS> {
    fn eq(&self, other: &Self) -> bool {
        self.word() == other.word()
    }
}

impl<const BITS: u32> Eq for Number<BITS> {}

impl<const BITS: u32> PartialOrd for Number<BITS> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<const BITS: u32> Ord for Number<BITS> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.word() > other.word()).cmp(&(self.word() < other.word()))
    }
}

#[test]
fn the_constants_are_those_of_real_words() {
    fn constants<W: Integer>() -> [u64; 7] {
        [W::ZERO, W::ONE, W::MAX, W::SIGN, W::LOW, W::MAX_LENGTH, W::MAX_UNKNOWN_LENGTH].map(W::into)
    }

    assert_eq!(constants::<Number<32>>(), constants::<u32>());
    assert_eq!(constants::<Number<64>>(), constants::<u64>());
}
