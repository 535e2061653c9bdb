//! Bit vectors. The semantics of operations are written over them once, for the constant folder and the prover.

/// A value of a known number of bits. The operands of an operation have the same number, and so has its result.
pub trait Word: Copy {
    /// The low `width` bits of `bits`.
    fn constant(width: u32, bits: u64) -> Self;
    fn width(self) -> u32;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// The upper `width` bits of the double-width unsigned product.
    fn mul_high(self, other: Self) -> Self;
    /// Unsigned. All ones if `divisor` is 0.
    fn div(self, divisor: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// A count of the width or more shifts every bit out, here and to the right.
    fn shl(self, count: Self) -> Self;
    fn shr_u(self, count: Self) -> Self;
    fn shr_s(self, count: Self) -> Self;
    fn leading_zeros(self) -> Self;
    fn trailing_zeros(self) -> Self;
    fn count_ones(self) -> Self;
    fn swap_bytes(self) -> Self;
    /// One bit.
    fn equals(self, other: Self) -> Self;
    /// One bit: the unsigned `<`.
    fn below(self, other: Self) -> Self;
    /// `then` if this one bit is set.
    fn choose(self, then: Self, otherwise: Self) -> Self;
    /// The low bits, or the same bits with zeros above them.
    fn resize(self, width: u32) -> Self;
    fn sign_extend(self, width: u32) -> Self;
}

/// The [`Word`] whose value is known. It has 1 to 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// Zero-extended.
    pub value: u64,
    width: u32,
}

impl Bits {
    fn with(self, bits: u64) -> Bits {
        Bits::constant(self.width, bits)
    }

    fn signed(self) -> i64 {
        (self.value << (64 - self.width)) as i64 >> (64 - self.width)
    }

    fn as_count(self) -> u32 {
        self.value.min(64) as u32
    }
}

impl Word for Bits {
    fn constant(width: u32, bits: u64) -> Bits {
        Bits { value: bits & u64::MAX >> (64 - width), width }
    }

    fn width(self) -> u32 {
        self.width
    }

    fn add(self, other: Bits) -> Bits {
        self.with(self.value.wrapping_add(other.value))
    }

    fn sub(self, other: Bits) -> Bits {
        self.with(self.value.wrapping_sub(other.value))
    }

    fn mul(self, other: Bits) -> Bits {
        self.with(self.value.wrapping_mul(other.value))
    }

    fn mul_high(self, other: Bits) -> Bits {
        self.with(((u128::from(self.value) * u128::from(other.value)) >> self.width) as u64)
    }

    fn div(self, divisor: Bits) -> Bits {
        self.with(self.value.checked_div(divisor.value).unwrap_or(u64::MAX))
    }

    fn and(self, other: Bits) -> Bits {
        self.with(self.value & other.value)
    }

    fn or(self, other: Bits) -> Bits {
        self.with(self.value | other.value)
    }

    fn xor(self, other: Bits) -> Bits {
        self.with(self.value ^ other.value)
    }

    fn shl(self, count: Bits) -> Bits {
        self.with(self.value.unbounded_shl(count.as_count()))
    }

    fn shr_u(self, count: Bits) -> Bits {
        self.with(self.value.unbounded_shr(count.as_count()))
    }

    fn shr_s(self, count: Bits) -> Bits {
        self.with(self.signed().unbounded_shr(count.as_count()) as u64)
    }

    fn leading_zeros(self) -> Bits {
        self.with((self.value.leading_zeros() - (64 - self.width)).into())
    }

    fn trailing_zeros(self) -> Bits {
        self.with(self.value.trailing_zeros().min(self.width).into())
    }

    fn count_ones(self) -> Bits {
        self.with(self.value.count_ones().into())
    }

    fn swap_bytes(self) -> Bits {
        self.with(self.value.swap_bytes() >> (64 - self.width))
    }

    fn equals(self, other: Bits) -> Bits {
        Bits::constant(1, (self.value == other.value).into())
    }

    fn below(self, other: Bits) -> Bits {
        Bits::constant(1, (self.value < other.value).into())
    }

    fn choose(self, then: Bits, otherwise: Bits) -> Bits {
        if self.value == 1 { then } else { otherwise }
    }

    fn resize(self, width: u32) -> Bits {
        Bits::constant(width, self.value)
    }

    fn sign_extend(self, width: u32) -> Bits {
        Bits::constant(width, self.signed() as u64)
    }
}
