//! What each arithmetic operation computes.

use crate::{Op, Type};

macro_rules! float_semantics {
    ($name:ident, $float:ty, $bits:ty) => {
        fn $name(op: Op, ty: Type, a: u64, b: u64) -> Option<u64> {
            let (x, y) = (<$float>::from_bits(a as $bits), <$float>::from_bits(b as $bits));
            let sign = 1 << (<$bits>::BITS - 1);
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
                Op::FCopysign => return Some(a & !sign | b & sign),
                Op::FAbs => return Some(a & !sign),
                Op::FNeg => return Some(a ^ sign),
                Op::FEq => return Some((x == y).into()),
                Op::FNe => return Some((x != y).into()),
                Op::FLt => return Some((x < y).into()),
                Op::FLe => return Some((x <= y).into()),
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

impl Op {
    /// The bits of type `ty` that an arithmetic operation gives, if its first argument has type `arg`.
    /// Arguments and results are zero-extended.
    pub fn evaluate(self, ty: Type, arg: Type, args: &[u64]) -> Option<u64> {
        let (a, b) = (*args.first()?, args.get(1).copied().unwrap_or(0));
        let (signed_a, signed_b, width) = (arg.signed(a), arg.signed(b), arg.bits());
        let count = b as u32 % width;
        let bits = match self {
            Op::Bitcast | Op::ExtendU | Op::Low => a,
            _ if arg == Type::F32 => on_singles(self, ty, a, b)?,
            _ if arg == Type::F64 => on_doubles(self, ty, a, b)?,
            Op::Add => a.wrapping_add(b),
            Op::Sub => a.wrapping_sub(b),
            Op::Mul | Op::MulWideU => a.wrapping_mul(b),
            Op::MulWideS => signed_a.wrapping_mul(signed_b) as u64,
            Op::MulHighS => ((i128::from(signed_a) * i128::from(signed_b)) >> 64) as u64,
            Op::MulHighU => ((u128::from(a) * u128::from(b)) >> 64) as u64,
            Op::DivS | Op::DivU if b == 0 => 0,
            Op::RemS | Op::RemU if b == 0 => a,
            Op::DivS => signed_a.wrapping_div(signed_b) as u64,
            Op::DivU => a / b,
            Op::RemS => signed_a.wrapping_rem(signed_b) as u64,
            Op::RemU => a % b,
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Shl => a << count,
            Op::ShrS => (signed_a >> count) as u64,
            Op::ShrU => a >> count,
            Op::Rotr => a >> count | a << ((width - count) % width),
            Op::Clz => (a.leading_zeros() - (64 - width)).into(),
            Op::Ctz => a.trailing_zeros().min(width).into(),
            Op::Popcnt => a.count_ones().into(),
            Op::Bswap => a.swap_bytes() >> (64 - width),
            Op::Extend8 => a as i8 as u64,
            Op::Extend16 => a as i16 as u64,
            Op::ExtendS => signed_a as u64,
            Op::High => a >> 32,
            Op::Pair => a | b << 32,
            Op::ShlSat => a << (b as u8).min(32),
            Op::ShrSatS => (signed_a >> (b as u8).min(32)) as u64,
            Op::ShrSatU => a >> (b as u8).min(32),
            Op::Eq => (a == b).into(),
            Op::Ne => (a != b).into(),
            Op::LtS => (signed_a < signed_b).into(),
            Op::LeS => (signed_a <= signed_b).into(),
            Op::LtU => (a < b).into(),
            Op::LeU => (a <= b).into(),
            Op::Select => *args.get(if a != 0 { 1 } else { 2 })?,
            Op::ToFloatS if ty == Type::F32 => single(signed_a as f32),
            Op::ToFloatS => double(signed_a as f64),
            Op::ToFloatU if ty == Type::F32 => single(a as f32),
            Op::ToFloatU => double(a as f64),
            _ => return None,
        };
        Some(bits & ty.mask())
    }
}
