//! Transfer functions: the facts of each operation's result. They say no more than the isolation check can see in the
//! machine code, so there are none for a division, which may become a product or a call, or a signed product of variables.

use planish_ir::{Op, Type};

use super::{Known, Number, Unsigned};

type Range<U> = (<U as Number>::Wide, <U as Number>::Wide);

impl<U: Unsigned> Known<U> {
    /// The facts of the result, of type `ty`, of an integer operation. `arg` is the type of the first operand.
    pub fn of_op(op: Op, ty: Type, arg: Type, args: &[Self]) -> Self {
        match op {
            Op::Select => args[1].or(args[2]),
            _ => Self::of_claims(ty, Self::claims(op, ty, arg, args[0], args[args.len().min(2) - 1])),
        }
    }

    /// The facts of `a - b`, given that `b <= a` unsigned.
    pub fn of_difference(ty: Type, a: Self, b: Self) -> Self {
        Self::of_claims(ty, [Some(Self::claim_of_difference(ty, a, b))])
    }

    pub(crate) fn claim_of_difference(ty: Type, a: Self, b: Self) -> Self {
        Known { umax: a.umax.saturating_sub(b.umin), ..Self::unknown(ty) }
    }

    /// Up to two claims, each of which holds of the result.
    #[inline]
    pub(crate) fn claims(op: Op, ty: Type, arg: Type, a: Self, b: Self) -> [Option<Self>; 2] {
        let unknown = Self::unknown(ty);
        let unsigned = |umin, umax| Some(Known { umin, umax, ..unknown });
        let signed = |smin, smax| Some(Known { smin, smax, ..unknown });
        let zeros = |zeros| Some(Known { zeros, ..unknown });
        let between = |range| Self::claim_between(ty, range);
        let product = |a, b| between(product::<U>(a, b)?);
        let only = |claim| [claim, None];
        let (zero, one) = (U::of(0), U::of(1));
        let (width, word_bits) = (U::of(U::bits(ty).into()), U::of((U::BITS / 2).into()));
        let (low_a, low_b) = (a.zeros.low_run(), b.zeros.low_run());
        let count = || b.constant().map(|count| count & (width - one));
        let power = |count: U| (one << count).widen();
        let as_factor =
            |of: Self| if a.constant().or(b.constant()).is_some() { of.range() } else { of.unsigned_range() };
        match op {
            Op::Add | Op::Sub => {
                let (a, b) = (a.range(), b.range());
                let range = if op == Op::Add { (a.0 + b.0, a.1 + b.1) } else { (a.0 - b.1, a.1 - b.0) };
                [between(range), zeros(low_a & low_b)]
            }
            Op::Mul => {
                let step = low_a.wrapping_add(one).wrapping_mul(low_b.wrapping_add(one));
                [product(as_factor(a), as_factor(b)), zeros(step.wrapping_add(!zero))]
            }
            Op::MulWideU => only(product(a.unsigned_range(), b.unsigned_range())),
            Op::And => only(Some(Known { umax: a.umax.min(b.umax), zeros: a.zeros | b.zeros, ..unknown })),
            Op::Or => only(Some(Known { umin: a.umin.max(b.umin), zeros: a.zeros & b.zeros, ..unknown })),
            Op::Xor if b.constant() == Some(U::mask(ty)) => only(signed(!a.smax, !a.smin)),
            Op::Xor => only(zeros(a.zeros & b.zeros)),
            Op::Shl => match count() {
                Some(count) => [product(a.range(), (power(count), power(count))), zeros(!(!a.zeros << count))],
                None if b.umax < width => {
                    let shifted = if a.constant() == Some(U::mask(ty)) { a.signed_range() } else { a.unsigned_range() };
                    [product(shifted, (power(b.umin), power(b.umax))), zeros(low_a)]
                }
                None => [None, zeros(low_a)],
            },
            Op::ShrU => only(match count() {
                Some(count) => {
                    Some(Known { umin: a.umin >> count, umax: a.umax >> count, zeros: !(!a.zeros >> count), ..unknown })
                }
                None if b.umax < width => unsigned(zero, a.umax >> b.umin),
                None => unsigned(zero, a.umax),
            }),
            Op::ShrSatU => only(unsigned(zero, a.umax)),
            Op::ShrS if let Some(count) = count() => only(signed(a.smin >> count.to(), a.smax >> count.to())),
            Op::Clz if a.umin > zero => only(unsigned(zero, width - one)),
            Op::Clz | Op::Ctz => only(unsigned(zero, width)),
            Op::Extend8 => only(signed(Number::of(i8::MIN.into()), Number::of(i8::MAX.into()))),
            Op::Extend16 => only(signed(Number::of(i16::MIN.into()), Number::of(i16::MAX.into()))),
            Op::ExtendS => [signed(a.smin, a.smax), zeros(low_a & U::mask(arg))],
            Op::ExtendU => only(Some(Known { umin: a.umin, umax: a.umax, zeros: a.zeros, ..unknown })),
            Op::Low => [between(a.range()), zeros(a.zeros)],
            Op::High => {
                let (low, high) = a.range();
                [between((low >> word_bits.widen(), high >> word_bits.widen())), zeros(a.zeros >> word_bits)]
            }
            Op::Pair => {
                let (low, high) = b.range();
                let range = ((low << word_bits.widen()) + a.umin.widen(), (high << word_bits.widen()) + a.umax.widen());
                [between(range), zeros(!(!a.zeros | !b.zeros << word_bits))]
            }
            _ if op.is_int_comparison() => only(match decide(op, arg, a, b) {
                Some(answer) => Some(Self::exactly(ty, U::of(answer.into()))),
                None => unsigned(zero, one),
            }),
            _ if op.is_float_comparison() => only(unsigned(zero, one)),
            _ => [None, None],
        }
    }

    fn unsigned_range(self) -> Range<U> {
        (self.umin.widen(), self.umax.widen())
    }

    fn signed_range(self) -> Range<U> {
        (self.smin.widen(), self.smax.widen())
    }

    /// The narrower of the signed and unsigned ranges. Either contains the value, modulo the type's width.
    fn range(self) -> Range<U> {
        let (unsigned, signed) = (self.unsigned_range(), self.signed_range());
        if unsigned.1 - unsigned.0 < signed.1 - signed.0 { unsigned } else { signed }
    }
}

fn product<U: Unsigned>(a: Range<U>, b: Range<U>) -> Option<Range<U>> {
    let [w, x, y, z] = [a.0.checked_mul(b.0)?, a.0.checked_mul(b.1)?, a.1.checked_mul(b.0)?, a.1.checked_mul(b.1)?];
    Some((w.min(x).min(y.min(z)), w.max(x).max(y.max(z))))
}

/// The result of a comparison, if the facts of its operands decide it.
fn decide<U: Unsigned>(op: Op, ty: Type, a: Known<U>, b: Known<U>) -> Option<bool> {
    let (a_range, b_range) = match op {
        Op::LtS | Op::LeS => (a.signed_range(), b.signed_range()),
        _ => (a.unsigned_range(), b.unsigned_range()),
    };
    let has_forbidden_bit =
        |a: Known<U>, b: Known<U>| a.constant().is_some_and(|bits| !(bits & b.zeros & U::mask(ty)).is(0));
    let differ = || a.umax < b.umin || b.umax < a.umin || a.smax < b.smin || b.smax < a.smin;
    match op {
        Op::Eq | Op::Ne if differ() || has_forbidden_bit(a, b) || has_forbidden_bit(b, a) => Some(op == Op::Ne),
        Op::Eq | Op::Ne => a.constant().and(b.constant()).map(|_| op == Op::Eq),
        Op::LtS | Op::LtU if a_range.1 < b_range.0 => Some(true),
        Op::LtS | Op::LtU => (a_range.0 >= b_range.1).then_some(false),
        _ if a_range.1 <= b_range.0 => Some(true),
        _ => (a_range.0 > b_range.1).then_some(false),
    }
}
