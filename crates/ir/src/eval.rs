//! What each arithmetic operation computes.

use crate::word::Bits;
use crate::{Op, Type, Word};

macro_rules! float_semantics {
    ($name:ident, $float:ty, $bits:ty) => {
        fn $name(op: Op, ty: Type, a: u64, b: u64) -> Option<u64> {
            let (x, y) = (<$float>::from_bits(a as $bits), <$float>::from_bits(b as $bits));
            let result = match op {
                Op::FAdd => x + y,
                Op::FSub => x - y,
                Op::FMul => x * y,
                Op::FDiv => x / y,
                Op::FMin | Op::FMax if x.is_nan() || y.is_nan() => <$float>::NAN,
                Op::FMin => {
                    if x.total_cmp(&y).is_le() {
                        x
                    } else {
                        y
                    }
                }
                Op::FMax => {
                    if x.total_cmp(&y).is_ge() {
                        x
                    } else {
                        y
                    }
                }
                Op::FSqrt => x.sqrt(),
                Op::FCeil => x.ceil(),
                Op::FFloor => x.floor(),
                Op::FTrunc => x.trunc(),
                Op::FNearest => x.round_ties_even(),
                Op::ToIntS => return Some(if ty == Type::I32 { x as i32 as u64 } else { x as i64 as u64 }),
                Op::ToIntU => return Some(if ty == Type::I32 { (x as u32).into() } else { x as u64 }),
                Op::Promote => return Some(double(x as f64)),
                Op::Demote => return Some(single(x as f32)),
                _ => return None,
            };
            Some(if ty == Type::F32 { single(result as f32) } else { double(result as f64) })
        }
    };
}

float_semantics!(on_singles, f32, u32);
float_semantics!(on_doubles, f64, u64);

/// A NaN is always the canonical one, so that the result does not depend on the host.
fn single(value: f32) -> u64 {
    if value.is_nan() { 0x7fc0_0000 } else { value.to_bits().into() }
}

fn double(value: f64) -> u64 {
    if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits() }
}

/// The difference between the exponent biases of f32 and f16, shifted to an f32's exponent field.
const REBIAS: u32 = 112 << 23;
/// The reciprocal of the smallest subnormal f16.
const SUBNORMALS: f32 = (1 << 24) as f32;

fn to_f16(bits: u32) -> u32 {
    let magnitude = match bits & 0x7fff_ffff {
        0x7f80_0001.. => 0x7e00,
        small @ ..0x3880_0000 => (f32::from_bits(small) * SUBNORMALS).round_ties_even() as u32,
        normal => ((normal - REBIAS + 0xfff + (normal >> 13 & 1)) >> 13).min(0x7c00),
    };
    bits >> 16 & 0x8000 | magnitude
}

fn from_f16(bits: u32) -> u32 {
    let magnitude = match bits & 0x7fff {
        small @ ..0x400 => (small as f32 / SUBNORMALS).to_bits(),
        normal @ ..0x7c00 => (normal << 13) + REBIAS,
        0x7c00 => 0x7f80_0000,
        nan => 0x7fc0_0000 | nan << 13,
    };
    (bits & 0x8000) << 16 | magnitude
}

impl Op {
    /// Constant-folds an arithmetic operation whose result has type `ty` and whose first argument has type `arg`.
    /// Arguments and results are zero-extended bits.
    pub fn evaluate(self, ty: Type, arg: Type, args: &[u64]) -> Option<u64> {
        self.arithmetic().filter(|_| ty != Type::V128)?;
        let (a, b) = (*args.first()?, args.get(1).copied().unwrap_or(0));
        let word = |at: usize| {
            let ty = if self == Op::Select && at > 0 { ty } else { arg };
            Bits::constant(ty.bits(), args.get(at).copied().unwrap_or(0))
        };
        if let Some(bits) = self.compute(ty.bits(), [0, 1, 2].map(word)) {
            return Some(bits.value);
        }
        let bits = match self {
            Op::ToF16 => to_f16(a as u32).into(),
            Op::FromF16 => from_f16(a as u32).into(),
            _ if arg == Type::F32 => on_singles(self, ty, a, b)?,
            _ if arg == Type::F64 => on_doubles(self, ty, a, b)?,
            Op::ToFloatS if ty == Type::F32 => single(arg.signed(a) as f32),
            Op::ToFloatS => double(arg.signed(a) as f64),
            Op::ToFloatU if ty == Type::F32 => single(a as f32),
            Op::ToFloatU => double(a as f64),
            _ => return None,
        };
        Some(bits & ty.mask())
    }

    /// The result, of `width` bits, of an arithmetic operation that does not round. Arguments beyond the
    /// operation's own are not looked at. Integers may be narrower than the IR's, as long as an i64 is two i32s.
    #[inline]
    pub fn compute<W: Word>(self, width: u32, [a, b, c]: [W; 3]) -> Option<W> {
        let bits = a.width();
        let number = |value: u64| W::constant(bits, value);
        let (zero, sign) = (number(0), number(1 << (bits - 1)));
        let not = |truth: W| truth.xor(W::constant(1, 1));
        let less = |a: W, b: W| a.xor(sign).below(b.xor(sign));
        let modulo_width = |count: W| count.and(number(u64::from(bits) - 1));
        let low_byte = |count: W| count.and(number(0xff));
        let negated_if = |truth: W, value: W| truth.choose(zero.sub(value), value);
        let is_negative = |value: W| value.shr_u(number(u64::from(bits) - 1)).resize(1);
        let quotient = |a: W, b: W| b.equals(zero).choose(zero, a.div(b));
        let signed_quotient = || {
            let magnitude = quotient(negated_if(is_negative(a), a), negated_if(is_negative(b), b));
            negated_if(is_negative(a).xor(is_negative(b)), magnitude)
        };
        let magnitude = |float: W| float.and(sign.sub(number(1)));
        // Maps floats other than NaNs to signed integers in the same order, with both zeros equal.
        let rank = |float: W| negated_if(is_negative(float), magnitude(float));
        let are_ordered = || {
            let infinity = number(if bits == 32 { 0xff << 23 } else { 0x7ff << 52 });
            not(infinity.below(magnitude(a)).or(infinity.below(magnitude(b))))
        };
        let result = match self {
            Op::Bitcast | Op::ExtendU | Op::Low => a,
            Op::Add => a.add(b),
            Op::Sub => a.sub(b),
            Op::Mul => a.mul(b),
            Op::MulWideS => a.sign_extend(width).mul(b.sign_extend(width)),
            Op::MulWideU => a.resize(width).mul(b.resize(width)),
            Op::MulHighS => a.mul_high(b).sub(is_negative(a).choose(b, zero)).sub(is_negative(b).choose(a, zero)),
            Op::MulHighU => a.mul_high(b),
            Op::DivS => signed_quotient(),
            Op::DivU => quotient(a, b),
            Op::RemS => a.sub(signed_quotient().mul(b)),
            Op::RemU => a.sub(quotient(a, b).mul(b)),
            Op::And => a.and(b),
            Op::Or => a.or(b),
            Op::Xor => a.xor(b),
            Op::Shl => a.shl(modulo_width(b)),
            Op::ShrS => a.shr_s(modulo_width(b)),
            Op::ShrU => a.shr_u(modulo_width(b)),
            Op::Rotr => a.shr_u(modulo_width(b)).or(a.shl(modulo_width(zero.sub(b)))),
            Op::Clz => a.leading_zeros(),
            Op::Ctz => a.trailing_zeros(),
            Op::Popcnt => a.count_ones(),
            Op::Bswap => a.swap_bytes(),
            Op::Extend8 => a.resize(8).sign_extend(width),
            Op::Extend16 => a.resize(16).sign_extend(width),
            Op::ExtendS => a.sign_extend(width),
            Op::High => a.shr_u(number(width.into())),
            Op::Pair => a.resize(width).or(b.resize(width).shl(W::constant(width, bits.into()))),
            Op::ShlSat => a.shl(low_byte(b)),
            Op::ShrSatS => a.shr_s(low_byte(b)),
            Op::ShrSatU => a.shr_u(low_byte(b)),
            Op::Eq => a.equals(b),
            Op::Ne => not(a.equals(b)),
            Op::LtS => less(a, b),
            Op::LeS => not(less(b, a)),
            Op::LtU => a.below(b),
            Op::LeU => not(b.below(a)),
            Op::Select => a.equals(zero).choose(c, b),
            Op::FAbs => magnitude(a),
            Op::FNeg => a.xor(sign),
            Op::FCopysign => magnitude(a).or(b.and(sign)),
            Op::FEq => are_ordered().and(rank(a).equals(rank(b))),
            Op::FNe => not(are_ordered().and(rank(a).equals(rank(b)))),
            Op::FLt => are_ordered().and(less(rank(a), rank(b))),
            Op::FLe => are_ordered().and(not(less(rank(b), rank(a)))),
            _ => return None,
        };
        Some(result.resize(width))
    }
}
