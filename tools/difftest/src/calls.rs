//! Chooses arguments by their types alone.

use fastrand::Rng;
use planish_run::Value;
use wasmparser::{FuncType, RefType, ValType};

use crate::{Call, vectors};

const CALLS_PER_EXPORT: usize = 4;

/// Calls each export several times, in a random order.
pub fn at_random(rng: &mut Rng, exports: &[(String, &FuncType)]) -> Vec<Call> {
    let call = |(name, ty): &(String, &FuncType)| Call {
        export: name.clone(),
        arguments: ty.params().iter().map(|&ty| argument(rng, ty)).collect(),
    };
    let mut calls: Vec<Call> = exports.iter().cycle().take(CALLS_PER_EXPORT * exports.len()).map(call).collect();
    rng.shuffle(&mut calls);
    calls
}

fn argument(rng: &mut Rng, ty: ValType) -> Value {
    match ty {
        ValType::I32 => Value::I32(integer(rng, 32) as i32),
        ValType::I64 => Value::I64(integer(rng, 64)),
        ValType::F32 if rng.u8(..4) == 0 => Value::F32(rng.u32(..)),
        ValType::F32 => Value::F32((float(rng) as f32).to_bits().wrapping_add_signed(nudge(rng).into())),
        ValType::F64 if rng.u8(..4) == 0 => Value::F64(rng.u64(..)),
        ValType::F64 => Value::F64(float(rng).to_bits().wrapping_add_signed(nudge(rng).into())),
        ValType::Ref(RefType::FUNCREF) => Value::NullFunc,
        ValType::Ref(_) if rng.bool() => Value::NullExtern,
        ValType::Ref(_) => Value::Extern(rng.u32(..100)),
        ValType::V128 => Value::V128(vectors::edge(rng)),
    }
}

/// Mostly a count, an address, or the neighbour of a power of two.
fn integer(rng: &mut Rng, bits: u32) -> i64 {
    match rng.u8(..8) {
        0 => rng.i64(-2..=2),
        1 | 2 => rng.i64(0..70),
        3 => rng.i64(0..1 << 16),
        4 => (rng.i64(1..=3) << 16) - rng.i64(0..=40),
        5 => (1i64 << rng.u32(..bits)).wrapping_add(nudge(rng).into()),
        6 => (-1i64 << [31, bits - 1][rng.usize(..2)]).wrapping_add(nudge(rng).into()),
        _ => rng.i64(..),
    }
}

/// An edge value. Its neighbouring bit patterns are the subnormals, the signalling NaNs and both sides of each
/// conversion's limit.
pub fn float(rng: &mut Rng) -> f64 {
    let magnitude = match rng.u8(..4) {
        0 => [0.0, 1.0, f64::INFINITY, f64::from_bits(0x7ff8 << 48), f64::MIN_POSITIVE][rng.usize(..5)],
        1 => (1u128 << [23, 24, 31, 32, 52, 53, 63, 64][rng.usize(..8)]) as f64,
        2 => f64::from(rng.u8(..20)) / 2.0,
        _ => rng.f64() * 1000.0,
    };
    if rng.bool() { -magnitude } else { magnitude }
}

fn nudge(rng: &mut Rng) -> i8 {
    [0, 0, 1, -1][rng.usize(..4)]
}
