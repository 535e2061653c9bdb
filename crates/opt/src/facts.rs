//! What is known of an integer: its unsigned and signed bounds, and which of its bits are zero.
//! Bounds checks are removed on these facts, so every function here must be conservative. Proved in `proofs/facts.rs`.

mod number;
mod operations;

pub use number::{Number, Unsigned};
use planish_ir::{Access, Op, Type};

pub type Facts = Known<u64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Known<U: Unsigned> {
    pub umin: U,
    pub umax: U,
    pub smin: U::Signed,
    pub smax: U::Signed,
    /// The bits known to be zero, which include all bits above the type's width.
    pub zeros: U,
}

impl<U: Unsigned> Known<U> {
    #[inline]
    pub fn unknown(ty: Type) -> Self {
        let (mask, smax) = (U::mask(ty), (U::mask(ty) >> U::of(1)).to::<U::Signed>());
        Known { umin: U::of(0), umax: mask, smin: !smax, smax, zeros: !mask }
    }

    pub fn exactly(ty: Type, bits: U) -> Self {
        Known { umin: bits, umax: bits, smin: bits.signed(ty), smax: bits.signed(ty), zeros: !bits }
    }

    pub fn unsigned(ty: Type, umin: U, umax: U) -> Self {
        Self::of_claims(ty, [Some(Known { umin, umax, ..Self::unknown(ty) })])
    }

    pub fn signed(ty: Type, smin: U::Signed, smax: U::Signed) -> Self {
        Self::of_claims(ty, [Some(Known { smin, smax, ..Self::unknown(ty) })])
    }

    /// The facts of a number between `low` and `high` once it has wrapped to the type.
    pub fn wrapping(ty: Type, low: U::Wide, high: U::Wide) -> Self {
        Self::of_claims(ty, [Self::claim_between(ty, (low, high))])
    }

    /// Intersects claims. A claim is bounds and zeros that hold of a value but have not been tightened against each
    /// other.
    #[inline]
    fn of_claims<const N: usize>(ty: Type, claims: [Option<Self>; N]) -> Self {
        let mut facts = Self::unknown(ty);
        for claim in claims {
            let Some(claim) = claim else { continue };
            facts = facts.and(ty, claim);
        }
        facts
    }

    pub(crate) fn claim_between(ty: Type, (low, high): (U::Wide, U::Wide)) -> Option<Self> {
        let mut claim = Self::unknown(ty);
        high.checked_sub(low).filter(|&span| span <= U::mask(ty).widen())?;
        let (low, high) = (U::wrap(low) & U::mask(ty), U::wrap(high) & U::mask(ty));
        if low <= high {
            (claim.umin, claim.umax) = (low, high);
        }
        if low.signed(ty) <= high.signed(ty) {
            (claim.smin, claim.smax) = (low.signed(ty), high.signed(ty));
        }
        Some(claim)
    }

    pub fn of_load(ty: Type, access: Access) -> Self {
        let bits = 8 * u32::from(access.bytes);
        match (ty.is_int() && bits < ty.bits(), access.signed) {
            (false, _) => Self::unknown(ty),
            (true, false) => Self::unsigned(ty, U::of(0), U::of((1 << bits) - 1)),
            (true, true) => Self::signed(ty, Number::of(-1 << (bits - 1)), Number::of((1 << (bits - 1)) - 1)),
        }
    }

    pub fn constant(self) -> Option<U> {
        (self.umin == self.umax).then_some(self.umin)
    }

    /// The join: facts that hold of a value if either `self` or `other` does.
    pub fn or(self, other: Self) -> Self {
        Known {
            umin: self.umin.min(other.umin),
            umax: self.umax.max(other.umax),
            smin: self.smin.min(other.smin),
            smax: self.smax.max(other.smax),
            zeros: self.zeros & other.zeros,
        }
    }

    /// The meet: facts that hold of a value if both `self` and `other` do. If they contradict each other, the code is
    /// unreachable and `self` is returned. `other` may be an untightened claim.
    pub fn and(self, ty: Type, other: Self) -> Self {
        self.overlap(other).by_sign(ty).map_or(self, Self::tightened)
    }

    #[inline]
    pub(crate) fn overlap(self, other: Self) -> Self {
        let zeros = self.zeros | other.zeros;
        let (umin, umax) = (self.umin.max(other.umin), self.umax.min(other.umax).min(!zeros));
        Known { umin, umax, smin: self.smin.max(other.smin), smax: self.smax.min(other.smax), zeros }
    }

    /// Reconciles the signed and unsigned bounds, by bounding the non-negative and the negative values separately.
    #[inline]
    pub(crate) fn by_sign(self, ty: Type) -> Option<Self> {
        let Known { umin, umax, smin, smax, zeros } = self;
        let zero = U::Signed::of(0);
        let part = |low: U::Signed, high: U::Signed| {
            (umin.max(low.to::<U>() & U::mask(ty)), umax.min(high.to::<U>() & U::mask(ty)))
        };
        let (positive, negative) = (part(smin.max(zero), smax.max(zero)), part(smin.min(!zero), smax.min(!zero)));
        let has_positive = smax >= zero && positive.0 <= positive.1;
        let has_negative = smin < zero && negative.0 <= negative.1;
        let (first, last) = match (has_positive, has_negative) {
            (false, false) => return None,
            (true, false) => (positive, positive),
            (false, true) => (negative, negative),
            (true, true) => (positive, negative),
        };
        Some(Known { umin: first.0, umax: last.1, smin: last.0.signed(ty), smax: first.1.signed(ty), zeros })
    }

    /// Rounds the upper bound down by the known trailing zeros, and derives leading zeros from that bound.
    #[inline]
    pub(crate) fn tightened(mut self) -> Self {
        let aligned = self.umax & !self.zeros.low_run();
        if self.smin >= U::Signed::of(0) && aligned >= self.umin {
            (self.umax, self.smax) = (aligned, aligned.to());
        }
        self.zeros = self.zeros | if self.umin == self.umax { !self.umin } else { !self.umax.smear() };
        self
    }

    /// Refines the facts of `a` and `b`, given that the comparison `a op b` holds.
    pub fn given(op: Op, ty: Type, a: Self, b: Self) -> (Self, Self) {
        let (of_a, of_b) = Self::claims_given(op, ty, a, b);
        (a.and(ty, of_a), b.and(ty, of_b))
    }

    pub(crate) fn claims_given(op: Op, ty: Type, a: Self, b: Self) -> (Self, Self) {
        let unknown = Self::unknown(ty);
        let gap = i64::from(matches!(op, Op::LtU | Op::LtS));
        match op {
            Op::Eq => (b, a),
            Op::Ne => (a.without(ty, b), b.without(ty, a)),
            Op::LtU | Op::LeU => (
                Known { umax: b.umax.saturating_sub(Number::of(gap)), ..unknown },
                Known { umin: a.umin.saturating_add(Number::of(gap)), ..unknown },
            ),
            Op::LtS | Op::LeS => (
                Known { smax: b.smax.saturating_sub(Number::of(gap)), ..unknown },
                Known { smin: a.smin.saturating_add(Number::of(gap)), ..unknown },
            ),
            _ => (unknown, unknown),
        }
    }

    /// Refines the facts of a value that is known to differ from `other`.
    fn without(mut self, ty: Type, other: Self) -> Self {
        let Some(bits) = other.constant().filter(|_| self.constant().is_none()) else { return self };
        if self.umin == bits {
            self.umin = self.umin + Number::of(1);
        } else if self.umax == bits {
            self.umax = self.umax - Number::of(1);
        }
        if self.smin < self.smax && self.smin == bits.signed(ty) {
            self.smin = self.smin + Number::of(1);
        } else if self.smin < self.smax && self.smax == bits.signed(ty) {
            self.smax = self.smax - Number::of(1);
        }
        self
    }
}

/// The comparison that holds exactly when `op` of `a` and `b` does not, with its operands.
pub fn negated<T>(op: Op, a: T, b: T) -> (Op, T, T) {
    match op {
        Op::Eq => (Op::Ne, a, b),
        Op::Ne => (Op::Eq, a, b),
        Op::LtS => (Op::LeS, b, a),
        Op::LeS => (Op::LtS, b, a),
        Op::LtU => (Op::LeU, b, a),
        Op::LeU => (Op::LtU, b, a),
        _ => unreachable!("{op:?} is no comparison of integers"),
    }
}

#[cfg(test)]
mod tests;
