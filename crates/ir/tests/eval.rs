//! The meaning of each operation that is written in bit vectors, against Rust's own arithmetic.

use planish_ir::{Op, Type};

macro_rules! agree {
    ($test:ident, $ty:expr, $float_ty:expr, $unsigned:ty, $signed:ty, $float:ty) => {
        #[test]
        fn $test() {
            let powers = (0..<$unsigned>::BITS).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
            let floats = [1.5, <$float>::MAX, <$float>::INFINITY, <$float>::NAN].map(<$float>::to_bits);
            let sign = <$signed>::MIN as $unsigned;
            let values: Vec<$unsigned> =
                powers.chain(floats).flat_map(|bits: $unsigned| [bits, bits.wrapping_neg(), bits ^ sign]).collect();
            for (a, b) in values.iter().flat_map(|&a| values.iter().step_by(5).map(move |&b| (a, b))) {
                let (sa, sb, x, y) = (a as $signed, b as $signed, <$float>::from_bits(a), <$float>::from_bits(b));
                let check = |op: Op, ty: Type, arg: Type, expected: u64| {
                    assert_eq!(op.evaluate(ty, arg, &[a as u64, b as u64]), Some(expected), "{op:?} {a:#x} {b:#x}");
                };
                for (op, expected) in [
                    (Op::Sub, a.wrapping_sub(b)),
                    (Op::Mul, a.wrapping_mul(b)),
                    (Op::DivU, a.checked_div(b).unwrap_or(0)),
                    (Op::RemU, a.checked_rem(b).unwrap_or(a)),
                    (Op::DivS, if b == 0 { 0 } else { sa.wrapping_div(sb) as $unsigned }),
                    (Op::RemS, if b == 0 { a } else { sa.wrapping_rem(sb) as $unsigned }),
                    (Op::Shl, a.wrapping_shl(b as u32)),
                    (Op::ShrU, a.wrapping_shr(b as u32)),
                    (Op::ShrS, sa.wrapping_shr(b as u32) as $unsigned),
                    (Op::Rotr, a.rotate_right(b as u32)),
                    (Op::Clz, a.leading_zeros() as $unsigned),
                    (Op::Ctz, a.trailing_zeros() as $unsigned),
                    (Op::Bswap, a.swap_bytes()),
                    (Op::Extend8, a as i8 as $unsigned),
                    (Op::Extend16, a as i16 as $unsigned),
                ] {
                    check(op, $ty, $ty, expected as u64);
                }
                for (op, holds) in [(Op::LtS, sa < sb), (Op::LeS, sa <= sb), (Op::LtU, a < b), (Op::LeU, a <= b)] {
                    check(op, Type::I32, $ty, holds.into());
                }
                for (op, holds) in [(Op::FEq, x == y), (Op::FNe, x != y), (Op::FLt, x < y), (Op::FLe, x <= y)] {
                    check(op, Type::I32, $float_ty, holds.into());
                }
                for (op, expected) in [(Op::FAbs, x.abs()), (Op::FNeg, -x), (Op::FCopysign, x.copysign(y))] {
                    check(op, $float_ty, $float_ty, expected.to_bits() as u64);
                }
                let (signed, unsigned) = (i128::from(sa) * i128::from(sb), u128::from(a) * u128::from(b));
                let (ops, shift) = match $ty {
                    Type::I32 => ([Op::MulWideS, Op::MulWideU], 0),
                    _ => ([Op::MulHighS, Op::MulHighU], 64),
                };
                check(ops[0], Type::I64, $ty, (signed >> shift) as u64);
                check(ops[1], Type::I64, $ty, (unsigned >> shift) as u64);
            }
        }
    };
}

agree!(in_32_bits, Type::I32, Type::F32, u32, i32, f32);
agree!(in_64_bits, Type::I64, Type::F64, u64, i64, f64);

#[test]
fn half_floats_widen_exactly_and_round_to_even() {
    let widen = |half: u64| f32::from_bits(Op::FromF16.evaluate(Type::F32, Type::I32, &[half]).unwrap() as u32);
    let round = |float: f32| Op::ToF16.evaluate(Type::I32, Type::F32, &[float.to_bits().into()]).unwrap();
    let value =
        |half: u64| ((half & 0x3ff) + 0x400 * (half >> 10).min(1)) as f32 * 2f32.powi((half >> 10).max(1) as i32 - 25);
    for half in 0..0x7c00 {
        assert_eq!((widen(half), widen(half | 0x1_8000)), (value(half), -value(half)));
        let middle = (value(half) + value(half + 1)) / 2.0;
        let rounded = [-value(half), middle.next_down(), middle, middle.next_up()].map(round);
        assert_eq!(rounded, [half | 0x8000, half, half + half % 2, half + 1]);
    }
    assert_eq!([f32::MAX, f32::INFINITY, -f32::NAN.abs()].map(round), [0x7c00, 0x7c00, 0xfe00]);
    assert_eq!([0x7c00, 0xfc01].map(|half| widen(half).to_bits()), [0x7f80_0000, 0xffc0_2000]);
}
