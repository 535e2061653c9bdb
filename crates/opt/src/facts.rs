//! What is known of an integer: its unsigned and signed bounds, and which of its bits are zero.
//! These remove bounds checks, so every function here must err only toward knowing less.

use planish_ir::{Access, Op, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    pub umin: u64,
    pub umax: u64,
    pub smin: i64,
    pub smax: i64,
    /// The bits above the type's width are among these.
    pub zeros: u64,
}

/// Every bit up to the highest of `bits`.
fn smear(bits: u64) -> u64 {
    u64::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0)
}

fn low_ones(count: u32) -> u64 {
    !u64::MAX.checked_shl(count).unwrap_or(0)
}

impl Facts {
    pub fn unknown(ty: Type) -> Facts {
        let (smin, smax) = (ty.signed(ty.sign_bit()), (ty.mask() >> 1) as i64);
        Facts { umin: 0, umax: ty.mask(), smin, smax, zeros: !ty.mask() }
    }

    pub fn exactly(ty: Type, bits: u64) -> Facts {
        Facts { umin: bits, umax: bits, smin: ty.signed(bits), smax: ty.signed(bits), zeros: !bits }
    }

    pub fn unsigned(ty: Type, umin: u64, umax: u64) -> Facts {
        Facts::unknown(ty).and(ty, Facts { umin, umax, ..Facts::unknown(ty) })
    }

    pub fn signed(ty: Type, smin: i64, smax: i64) -> Facts {
        Facts::unknown(ty).and(ty, Facts { smin, smax, ..Facts::unknown(ty) })
    }

    fn with_zeros(ty: Type, zeros: u64) -> Facts {
        Facts::unknown(ty).and(ty, Facts { zeros, ..Facts::unknown(ty) })
    }

    /// The facts of a number between `low` and `high` once it has wrapped to the type.
    pub fn wrapping(ty: Type, low: i128, high: i128) -> Facts {
        let mut facts = Facts::unknown(ty);
        if high.checked_sub(low).is_none_or(|span| span > i128::from(ty.mask())) {
            return facts;
        }
        let (low, high) = (low as u64 & ty.mask(), high as u64 & ty.mask());
        if low <= high {
            (facts.umin, facts.umax) = (low, high);
        }
        if ty.signed(low) <= ty.signed(high) {
            (facts.smin, facts.smax) = (ty.signed(low), ty.signed(high));
        }
        Facts::unknown(ty).and(ty, facts)
    }

    pub fn of_load(ty: Type, access: Access) -> Facts {
        let bits = 8 * u32::from(access.bytes);
        match (bits < ty.bits(), access.signed) {
            (false, _) => Facts::unknown(ty),
            (true, false) => Facts::unsigned(ty, 0, low_ones(bits)),
            (true, true) => Facts::signed(ty, -1 << (bits - 1), (1 << (bits - 1)) - 1),
        }
    }

    pub fn constant(self) -> Option<u64> {
        (self.umin == self.umax).then_some(self.umin)
    }

    /// What holds of a value of which one or the other does.
    pub fn or(self, other: Facts) -> Facts {
        Facts {
            umin: self.umin.min(other.umin),
            umax: self.umax.max(other.umax),
            smin: self.smin.min(other.smin),
            smax: self.smax.max(other.smax),
            zeros: self.zeros & other.zeros,
        }
    }

    /// What holds of a value of which both do. If they contradict each other the code cannot run, and
    /// `self` serves.
    pub fn and(self, ty: Type, other: Facts) -> Facts {
        let zeros = self.zeros | other.zeros;
        let (mut umin, mut umax) = (self.umin.max(other.umin), self.umax.min(other.umax).min(!zeros));
        let (mut smin, mut smax) = (self.smin.max(other.smin), self.smax.min(other.smax));
        // The value is either among the non-negative or among the negative ones: bound each part.
        let sign = ty.sign_bit();
        let positive = (umin.max(smin.max(0) as u64), umax.min(smax.max(0) as u64));
        let negative = (umin.max(smin.min(-1) as u64 & ty.mask()), umax.min(smax.min(-1) as u64 & ty.mask()));
        let has_positive = smax >= 0 && positive.0 <= positive.1;
        let has_negative = smin < 0 && negative.0.max(sign) <= negative.1;
        match (has_positive, has_negative) {
            (false, false) => return self,
            (true, false) => (umin, umax, smin, smax) = (positive.0, positive.1, positive.0 as i64, positive.1 as i64),
            (false, true) => {
                (umin, umax, smin, smax) = (negative.0, negative.1, ty.signed(negative.0), ty.signed(negative.1))
            }
            (true, true) => {
                (umin, umax, smin, smax) = (positive.0, negative.1, ty.signed(negative.0), positive.1 as i64)
            }
        }
        let aligned = umax & !low_ones(zeros.trailing_ones());
        if aligned >= umin && has_positive && !has_negative {
            (umax, smax) = (aligned, aligned as i64);
        }
        let zeros = zeros | if umin == umax { !umin } else { !smear(umax) };
        Facts { umin, umax, smin, smax, zeros }
    }

    fn unsigned_range(self) -> (i128, i128) {
        (self.umin.into(), self.umax.into())
    }

    fn signed_range(self) -> (i128, i128) {
        (self.smin.into(), self.smax.into())
    }

    /// The narrower of the two ranges. Either gives the same bits once they have wrapped.
    fn range(self) -> (i128, i128) {
        let (unsigned, signed) = (self.unsigned_range(), self.signed_range());
        if unsigned.1 - unsigned.0 < signed.1 - signed.0 { unsigned } else { signed }
    }

    /// The facts of the result, of type `ty`, of an operation on integers. `arg` is the first one's type.
    pub fn of_op(op: Op, ty: Type, arg: Type, args: &[Facts]) -> Facts {
        let unknown = Facts::unknown(ty);
        let (a, b) = (args[0], args[args.len().min(2) - 1]);
        let (low_a, low_b) = (a.zeros.trailing_ones(), b.zeros.trailing_ones());
        let aligned = |facts: Facts, bits: u32| facts.and(ty, Facts { zeros: low_ones(bits), ..unknown });
        let count = b.constant().map(|count| count as u32 % ty.bits().max(1));
        match op {
            Op::Add => {
                aligned(Facts::wrapping(ty, a.range().0 + b.range().0, a.range().1 + b.range().1), low_a.min(low_b))
            }
            Op::Sub => {
                aligned(Facts::wrapping(ty, a.range().0 - b.range().1, a.range().1 - b.range().0), low_a.min(low_b))
            }
            Op::Mul => aligned(product(ty, a.range(), b.range()), low_a + low_b),
            Op::MulWideS => product(ty, a.signed_range(), b.signed_range()),
            Op::MulWideU => product(ty, a.unsigned_range(), b.unsigned_range()),
            Op::DivU => Facts::unsigned(ty, 0, a.umax / b.umin.max(1)),
            Op::RemU => Facts::unsigned(ty, 0, if b.umin > 0 { a.umax.min(b.umax - 1) } else { a.umax }),
            Op::DivS if b.smin > 0 => Facts::signed(ty, a.smin.min(0) / b.smin, a.smax.max(0) / b.smin),
            Op::RemS if b.smin > 0 => Facts::signed(ty, a.smin.min(0).max(1 - b.smax), a.smax.max(0).min(b.smax - 1)),
            Op::And => unknown.and(ty, Facts { umax: a.umax.min(b.umax), zeros: a.zeros | b.zeros, ..unknown }),
            Op::Or => unknown.and(ty, Facts { umin: a.umin.max(b.umin), zeros: a.zeros & b.zeros, ..unknown }),
            Op::Xor if b.constant() == Some(ty.mask()) => Facts::signed(ty, !a.smax, !a.smin),
            Op::Xor => Facts::with_zeros(ty, a.zeros & b.zeros),
            Op::Shl => match count {
                Some(count) => {
                    let zeros = a.zeros << count | low_ones(count);
                    product(ty, a.range(), (1 << count, 1 << count)).and(ty, Facts { zeros, ..unknown })
                }
                None if b.umax < ty.bits().into() => aligned(product(ty, a.range(), (1 << b.umin, 1 << b.umax)), low_a),
                None => aligned(unknown, low_a),
            },
            Op::ShrU => match count {
                Some(count) => {
                    let zeros = !(!a.zeros >> count);
                    unknown.and(ty, Facts { umin: a.umin >> count, umax: a.umax >> count, zeros, ..unknown })
                }
                None if b.umax < ty.bits().into() => Facts::unsigned(ty, 0, a.umax >> b.umin),
                None => Facts::unsigned(ty, 0, a.umax),
            },
            Op::ShrSatU => Facts::unsigned(ty, 0, a.umax),
            Op::ShrS | Op::ShrSatS => match count.filter(|_| op == Op::ShrS) {
                Some(count) => Facts::signed(ty, a.smin >> count, a.smax >> count),
                None => Facts::signed(ty, a.smin.min(0), a.smax.max(0)),
            },
            Op::Clz | Op::Ctz if a.umin > 0 => Facts::unsigned(ty, 0, u64::from(ty.bits()) - 1),
            Op::Clz | Op::Ctz | Op::Popcnt => Facts::unsigned(ty, 0, ty.bits().into()),
            Op::Extend8 => Facts::signed(ty, i8::MIN.into(), i8::MAX.into()),
            Op::Extend16 => Facts::signed(ty, i16::MIN.into(), i16::MAX.into()),
            Op::ExtendS => aligned(Facts::signed(ty, a.smin, a.smax), low_a.min(32)),
            Op::ExtendU => unknown.and(ty, Facts { umin: a.umin, umax: a.umax, zeros: a.zeros, ..unknown }),
            Op::Low => Facts::wrapping(ty, a.range().0, a.range().1).and(ty, Facts { zeros: a.zeros, ..unknown }),
            Op::High => Facts::wrapping(ty, a.range().0 >> 32, a.range().1 >> 32)
                .and(ty, Facts { zeros: a.zeros >> 32, ..unknown }),
            Op::Pair => {
                let (low, high) = ((b.range().0 << 32) + i128::from(a.umin), (b.range().1 << 32) + i128::from(a.umax));
                Facts::wrapping(ty, low, high).and(ty, Facts { zeros: !(!a.zeros | !b.zeros << 32), ..unknown })
            }
            Op::Select => args[1].or(args[2]),
            _ if op.is_int_comparison() => match decide(op, arg, a, b) {
                Some(answer) => Facts::exactly(ty, answer.into()),
                None => Facts::unsigned(ty, 0, 1),
            },
            _ if op.is_float_comparison() => Facts::unsigned(ty, 0, 1),
            _ => unknown,
        }
    }

    /// What more is known of `a` and of `b` where the comparison `op` of them holds.
    pub fn given(op: Op, ty: Type, a: Facts, b: Facts) -> (Facts, Facts) {
        let unknown = Facts::unknown(ty);
        let gap = u8::from(matches!(op, Op::LtU | Op::LtS));
        let (of_a, of_b) = match op {
            Op::Eq => (b, a),
            Op::Ne => (a.without(ty, b), b.without(ty, a)),
            Op::LtU | Op::LeU => (
                Facts { umax: b.umax.saturating_sub(gap.into()), ..unknown },
                Facts { umin: a.umin.saturating_add(gap.into()), ..unknown },
            ),
            Op::LtS | Op::LeS => (
                Facts { smax: b.smax.saturating_sub(gap.into()), ..unknown },
                Facts { smin: a.smin.saturating_add(gap.into()), ..unknown },
            ),
            _ => (unknown, unknown),
        };
        (a.and(ty, of_a), b.and(ty, of_b))
    }

    /// These facts, of a value that differs from `other`.
    fn without(mut self, ty: Type, other: Facts) -> Facts {
        if let (Some(bits), None) = (other.constant(), self.constant()) {
            self.umin += u64::from(self.umin == bits);
            self.umax -= u64::from(self.umax == bits);
            self.smin += i64::from(self.smin == ty.signed(bits) && self.smin < self.smax);
            self.smax -= i64::from(self.smax == ty.signed(bits) && self.smin < self.smax);
        }
        self
    }
}

fn product(ty: Type, a: (i128, i128), b: (i128, i128)) -> Facts {
    let corners = [a.0.checked_mul(b.0), a.0.checked_mul(b.1), a.1.checked_mul(b.0), a.1.checked_mul(b.1)];
    let bounds = corners
        .into_iter()
        .try_fold((i128::MAX, i128::MIN), |(low, high), corner| Some((low.min(corner?), high.max(corner?))));
    bounds.map_or(Facts::unknown(ty), |(low, high)| Facts::wrapping(ty, low, high))
}

/// The answer of a comparison, if it is the same for all such operands.
fn decide(op: Op, ty: Type, a: Facts, b: Facts) -> Option<bool> {
    let (a_range, b_range) = match op {
        Op::LtS | Op::LeS => (a.signed_range(), b.signed_range()),
        _ => (a.unsigned_range(), b.unsigned_range()),
    };
    let has_forbidden_bit = |a: Facts, b: Facts| a.constant().is_some_and(|bits| bits & b.zeros & ty.mask() != 0);
    let differ = a.umax < b.umin || b.umax < a.umin || a.smax < b.smin || b.smax < a.smin;
    match op {
        Op::Eq | Op::Ne if differ || has_forbidden_bit(a, b) || has_forbidden_bit(b, a) => Some(op == Op::Ne),
        Op::Eq | Op::Ne => a.constant().and(b.constant()).map(|_| op == Op::Eq),
        Op::LtS | Op::LtU if a_range.1 < b_range.0 => Some(true),
        Op::LtS | Op::LtU => (a_range.0 >= b_range.1).then_some(false),
        _ if a_range.1 <= b_range.0 => Some(true),
        _ => (a_range.0 > b_range.1).then_some(false),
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
