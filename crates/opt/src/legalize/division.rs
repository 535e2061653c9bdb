//! Divides by a constant by multiplying with its reciprocal (Granlund and Montgomery).
//! Powers of two are left to the rewrite rules.

use planish_ir::{Builder, Function, Op, Type, Value};
use planish_target::TargetSpec;

use super::operations::words;
use crate::edit::{Expansion, expand};

pub fn multiply_by_reciprocals(function: &mut Function, target: &TargetSpec) {
    expand(function, |builder, inst| {
        let (op @ (Op::DivU | Op::DivS | Op::RemU | Op::RemS), &[x, divisor]) =
            (builder.function.op(inst), builder.function.args(inst))
        else {
            return Expansion::Keep;
        };
        let (ty, signed) = (builder.function.ty(inst), matches!(op, Op::DivS | Op::RemS));
        let Some(bits) = builder.function.as_constant(divisor) else { return Expansion::Keep };
        let magnitude = if signed { ty.signed(bits).unsigned_abs() } else { bits };
        if magnitude.count_ones() < 2 || magnitude >= ty.sign_bit() {
            return Expansion::Keep;
        }
        let mut quotient = if signed {
            divide_signed(builder, target, x, magnitude)
        } else {
            divide_unsigned(builder, target, x, magnitude)
        };
        if magnitude != bits {
            let zero = builder.constant(ty, 0);
            quotient = builder.binary(Op::Sub, zero, quotient);
        }
        if matches!(op, Op::DivU | Op::DivS) {
            return Expansion::Into(quotient);
        }
        let product = builder.binary(Op::Mul, quotient, divisor);
        Expansion::Into(builder.binary(Op::Sub, x, product))
    });
}

/// The factor of `width` bits and the least shift that divide exactly every magnitude up to `2^precision`. That bound
/// is inclusive unless it is `2^width`.
fn reciprocal(divisor: u64, width: u32, precision: u32) -> Option<(u64, u64)> {
    (0..=divisor.ilog2()).find_map(|shift| {
        let scale = 1u128 << (width + shift);
        let factor = scale / u128::from(divisor) + 1;
        let error = factor * u128::from(divisor) - scale;
        (error <= scale >> precision && factor >> width == 0).then_some((factor as u64, shift.into()))
    })
}

fn divide_unsigned(builder: &mut Builder, target: &TargetSpec, x: Value, divisor: u64) -> Value {
    let width = builder.function.ty(x).bits();
    if let Some((factor, shift)) = reciprocal(divisor, width, width) {
        let high = high_product(builder, target, x, factor);
        return builder.binary_with(Op::ShrU, high, shift);
    }
    // The factor needs `width + 1` bits. Its top bit contributes `x`, which is added in a way that cannot overflow.
    let factor = (1u128 << (width + divisor.ilog2() + 1)) / u128::from(divisor) + 1;
    let high = high_product(builder, target, x, (factor - (1 << width)) as u64);
    let difference = builder.binary(Op::Sub, x, high);
    let halved = builder.binary_with(Op::ShrU, difference, 1);
    let mean = builder.binary(Op::Add, high, halved);
    builder.binary_with(Op::ShrU, mean, divisor.ilog2().into())
}

fn divide_signed(builder: &mut Builder, target: &TargetSpec, x: Value, divisor: u64) -> Value {
    let ty = builder.function.ty(x);
    let sign = builder.binary_with(Op::ShrS, x, u64::from(ty.bits()) - 1);
    if let Some((factor, shift)) =
        reciprocal(divisor, ty.bits(), ty.bits() - 1).filter(|_| !target.has_pairs() || ty == Type::I32)
    {
        let high = native_high_product(builder, target, true, x, factor);
        let high = if factor & ty.sign_bit() != 0 { builder.binary(Op::Add, high, x) } else { high };
        let floor = builder.binary_with(Op::ShrS, high, shift);
        return builder.binary(Op::Sub, floor, sign);
    }
    let flip = |builder: &mut Builder, value| {
        let inverted = builder.binary(Op::Xor, value, sign);
        builder.binary(Op::Sub, inverted, sign)
    };
    let magnitude = flip(builder, x);
    let quotient = divide_unsigned(builder, target, magnitude, divisor);
    flip(builder, quotient)
}

/// The upper bits of the double-width product of values that fit in a register.
fn native_high_product(builder: &mut Builder, target: &TargetSpec, signed: bool, x: Value, factor: u64) -> Value {
    let ty = builder.function.ty(x);
    let factor = builder.constant(ty, factor);
    let [high, wide, extend] =
        if signed { [Op::MulHighS, Op::MulWideS, Op::ExtendS] } else { [Op::MulHighU, Op::MulWideU, Op::ExtendU] };
    if ty == Type::I64 {
        return builder.binary(high, x, factor);
    }
    let product = if !target.has_pairs() {
        let [x, factor] = [x, factor].map(|value| builder.inst(extend, Type::I64, &[value]));
        builder.binary(Op::Mul, x, factor)
    } else {
        builder.inst(wide, Type::I64, &[x, factor])
    };
    let shifted = builder.binary_with(Op::ShrU, product, 32);
    builder.inst(Op::Low, ty, &[shifted])
}

/// The upper bits of the unsigned double-width product.
fn high_product(builder: &mut Builder, target: &TargetSpec, x: Value, factor: u64) -> Value {
    if !target.has_pairs() || builder.function.ty(x) == Type::I32 {
        return native_high_product(builder, target, false, x, factor);
    }
    let wide = |builder: &mut Builder, a: Value, b: u64| {
        let b = builder.constant(Type::I32, b);
        builder.inst(Op::MulWideU, Type::I64, &[a, b])
    };
    // No sum overflows: the product of two words plus two more words fits in 64 bits.
    let multiply_add = |builder: &mut Builder, a: Value, b: u64, addend: Value| {
        let product = wide(builder, a, b);
        builder.binary(Op::Add, product, addend)
    };
    let [low, high] = words(builder, x);
    let lowest = wide(builder, low, factor);
    let carry = builder.binary_with(Op::ShrU, lowest, 32);
    let first = multiply_add(builder, high, factor, carry);
    let middle = builder.binary_with(Op::And, first, u32::MAX.into());
    let second = multiply_add(builder, low, factor >> 32, middle);
    let carries = [first, second].map(|sum| builder.binary_with(Op::ShrU, sum, 32));
    let top = multiply_add(builder, high, factor >> 32, carries[0]);
    builder.binary(Op::Add, top, carries[1])
}

#[cfg(test)]
mod tests;
