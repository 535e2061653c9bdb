//! Machine words. All arithmetic on them wraps round, as the machine's does.

use core::fmt::Debug;
use core::hash::Hash;
use core::ops::{BitAnd, BitOr, Div, Not};

use crate::Interval;

/// An unsigned machine word. The proofs run this module on unknown ones.
pub trait Word:
    Copy + PartialOrd + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> + Div<Output = Self>
{
    const BITS: u32;
    fn of(number: u32) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// The upper word of the whole product.
    fn high_product(self, other: Self) -> Self;
    /// Gives 0 for a count of [`Word::BITS`] or more, as does `shift_right`.
    fn shift_left(self, count: Self) -> Self;
    fn shift_right(self, count: Self) -> Self;
    /// Sets every bit below the highest that is set.
    fn smear(self) -> Self;
    fn leading_zeros(self) -> Self;

    /// Lets a proof replace [`Interval::tightened`] by what is proved of it, and so not follow its many paths again.
    fn stand_in_for_tightened(_: Interval<Self>) -> Option<Interval<Self>> {
        None
    }
}

/// A word that is a number.
pub trait Integer: Word + Ord + Hash + Default + Debug + Into<u64> + Send + Sync + 'static {
    const ZERO: Self;
    const ONE: Self;
    const MAX: Self;
    const SIGN: Self;
    /// A multiple of this depends only on a word's low 32 bits, and has them at its top.
    const LOW: Self;
    /// No area is longer, so the sum of two lengths does not wrap.
    const MAX_LENGTH: Self;
    /// Nor is one whose length varies, which leaves room for the sums in a proof.
    const MAX_UNKNOWN_LENGTH: Self;
    const BYTES: u32 = Self::BITS / 8;

    fn wrap(number: u64) -> Self;
    fn signed(self) -> i64;

    #[inline]
    fn negated(self) -> Self {
        Self::ZERO.minus(self)
    }

    /// Keeps the low 32 bits, and extends their sign.
    #[inline]
    fn shortened(self) -> Self {
        Self::wrap(self.into() as i32 as u64)
    }

    #[inline]
    fn small(self) -> Option<u32> {
        self.into().try_into().ok()
    }
}

macro_rules! integer {
    ($word:ty, $signed:ty, $double:ty) => {
        impl Word for $word {
            const BITS: u32 = <$word>::BITS;

            #[inline]
            fn of(number: u32) -> Self {
                number.into()
            }

            #[inline]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            #[inline]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            #[inline]
            fn high_product(self, other: Self) -> Self {
                ((<$double>::from(self) * <$double>::from(other)) >> Self::BITS) as $word
            }

            #[inline]
            fn shift_left(self, count: Self) -> Self {
                if count < Self::BITS.into() { self << count } else { 0 }
            }

            #[inline]
            fn shift_right(self, count: Self) -> Self {
                if count < Self::BITS.into() { self >> count } else { 0 }
            }

            #[inline]
            fn smear(self) -> Self {
                Self::MAX.shift_right(Word::leading_zeros(self))
            }

            #[inline]
            fn leading_zeros(self) -> Self {
                Self::leading_zeros(self).into()
            }
        }

        impl Integer for $word {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const MAX: Self = !0;
            const SIGN: Self = 1 << (Self::BITS - 1);
            const LOW: Self = 1 << (Self::BITS - 32);
            const MAX_LENGTH: Self = Self::SIGN - 1;
            const MAX_UNKNOWN_LENGTH: Self = Self::SIGN / 2;

            #[inline]
            fn wrap(number: u64) -> Self {
                number as $word
            }

            #[inline]
            fn signed(self) -> i64 {
                (self as $signed).into()
            }
        }
    };
}

integer!(u32, i32, u64);
integer!(u64, i64, u128);

pub(crate) fn min<W: Word>(a: W, b: W) -> W {
    if a < b { a } else { b }
}

pub(crate) fn max<W: Word>(a: W, b: W) -> W {
    if a < b { b } else { a }
}

/// The bits below the lowest that is set.
pub(crate) fn trailing_zeros<W: Word>(bits: W) -> W {
    !bits & bits.minus(W::of(1))
}
