//! The integers that the analyses compute with. The compiler uses `u64`, `i64` and `i128`. The proofs run the same code
//! on symbolic integers.

use std::fmt::Debug;
use std::ops::{Add, BitAnd, BitOr, Div, Not, Shl, Shr, Sub};

use planish_ir::Type;

/// Every operation behaves as on Rust's integers, overflow included.
pub trait Number:
    Copy
    + Debug
    + Ord
    + Add<Output = Self>
    + Sub<Output = Self>
    + Div<Output = Self>
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + Shl<Output = Self>
    + Shr<Output = Self>
{
    /// Signed, and of twice the width of an [`Unsigned`].
    type Wide: Number<Wide = Self::Wide>;
    const BITS: u32;

    fn of(number: i64) -> Self;
    fn widen(self) -> Self::Wide;
    fn wrap(wide: Self::Wide) -> Self;
    fn checked_sub(self, other: Self) -> Option<Self>;
    fn checked_mul(self, other: Self) -> Option<Self>;
    fn wrapping_add(self, other: Self) -> Self;
    fn wrapping_mul(self, other: Self) -> Self;
    fn saturating_add(self, other: Self) -> Self;
    fn saturating_sub(self, other: Self) -> Self;
    /// Every bit up to the highest that is set.
    fn smear(self) -> Self;

    /// Rust's `as`.
    #[inline]
    fn to<T: Number<Wide = Self::Wide>>(self) -> T {
        T::wrap(self.widen())
    }

    #[inline]
    fn is(self, number: i64) -> bool {
        self == Self::of(number)
    }

    /// The run of set bits at the low end.
    #[inline]
    fn low_run(self) -> Self {
        self & !self.wrapping_add(Self::of(1))
    }
}

/// Holds the bits of an i64.
pub trait Unsigned: Number {
    type Signed: Number<Wide = Self::Wide>;

    /// The width of a type. It is less than the IR's only in a proof at a narrow width.
    #[inline]
    fn bits(ty: Type) -> u32 {
        ty.bits() * Self::BITS / 64
    }

    #[inline]
    fn mask(ty: Type) -> Self {
        Self::of(!(-1i64).unbounded_shl(Self::bits(ty)))
    }

    /// Reads the type's bits as a two's-complement number.
    #[inline]
    fn signed(self, ty: Type) -> Self::Signed {
        let spare = Self::Signed::of(if ty.bits() == 32 { Self::BITS / 2 } else { 0 }.into());
        self.to::<Self::Signed>() << spare >> spare
    }
}

impl Unsigned for u64 {
    type Signed = i64;
}

macro_rules! native {
    (@ $number:ty: $($name:ident -> $result:ty),*) => {$(
        #[inline]
        fn $name(self, other: Self) -> $result {
            <$number>::$name(self, other)
        }
    )*};
    ($($number:ty),*) => {$(
        impl Number for $number {
            type Wide = i128;
            const BITS: u32 = <$number>::BITS;

            #[inline]
            fn of(number: i64) -> Self {
                number as Self
            }

            #[inline]
            fn widen(self) -> i128 {
                self as i128
            }

            #[inline]
            fn wrap(wide: i128) -> Self {
                wide as Self
            }

            #[inline]
            fn smear(self) -> Self {
                !(!0 as Self).unbounded_shl(Self::BITS - self.leading_zeros())
            }

            native!(@ $number: checked_sub -> Option<Self>, checked_mul -> Option<Self>, wrapping_add -> Self,
                wrapping_mul -> Self, saturating_add -> Self, saturating_sub -> Self);
        }
    )*};
}

native!(u64, i64, i128);
