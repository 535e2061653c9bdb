//! Turns scalar f16 conversions into vector conversions, the only form that targets with vectors select. Conversions
//! of lanes of the same vector share one instruction, as do four conversions whose results fill one vector.

use cranelift_entity::SecondaryMap;
use planish_ir::{Builder, Function, Lanes, Op, Type, Value, VectorOp};

use super::{before_bitcast, packed_f16s};
use crate::edit::{Expansion, expand};

/// Returns whether there was any conversion.
pub fn pack_conversions(function: &mut Function) -> bool {
    if !function.ops().any(|op| matches!(op, Op::ToF16 | Op::FromF16)) {
        return false;
    }
    let packed = convert_sources(function);
    expand(function, |builder, inst| {
        let (op, first) = (builder.function.op(inst), builder.constant(Type::I32, 0));
        Expansion::Into(match (op, builder.function.args(inst)) {
            (Op::ToF16, &[float]) => {
                let shared = as_lane(builder.function, float).and_then(|(vector, lane)| Some((packed[vector]?, lane)));
                let (f16s, lane) = shared.unwrap_or_else(|| {
                    let floats = builder.vector(VectorOp::Splat, Lanes::F32, &[float]);
                    (packed_f16s(builder, floats), first)
                });
                builder.vector(VectorOp::Extract, Lanes::I16, &[f16s, lane])
            }
            (Op::FromF16, &[f16_bits]) => {
                let f16s = builder.vector(VectorOp::Splat, Lanes::I16, &[f16_bits]);
                let floats = builder.vector(VectorOp::FromF16, Lanes::F32, &[f16s]);
                builder.vector(VectorOp::Extract, Lanes::F32, &[floats, first])
            }
            _ => {
                let Some(f16s) = widened_lanes(builder.function, inst) else { return Expansion::Keep };
                let f16s = gather(builder, f16s);
                builder.vector(VectorOp::FromF16, Lanes::F32, &[f16s])
            }
        })
    });
    true
}

/// The vector and the lane that a float, or its bits, was extracted from.
fn as_lane(function: &Function, float: Value) -> Option<(Value, Value)> {
    let value = before_bitcast(function, float);
    match (function.op(value), function.args(value)) {
        (Op::Vector(VectorOp::Extract, Lanes::I32 | Lanes::F32), &[vector, lane]) => Some((vector, lane)),
        _ => None,
    }
}

/// Converts to f16, right after its definition, each vector that has a lane converted. Maps each vector to its result.
fn convert_sources(function: &mut Function) -> SecondaryMap<Value, Option<Value>> {
    let mut wanted: SecondaryMap<Value, bool> = SecondaryMap::new();
    for &inst in function.blocks.values().flat_map(|block| &block.insts).filter(|&&inst| function.op(inst) == Op::ToF16)
    {
        if let Some((vector, _)) = as_lane(function, function.args(inst)[0]) {
            wanted[vector] = true;
        }
    }
    let mut packed = SecondaryMap::new();
    for block in function.blocks.keys() {
        let mut builder = Builder::new(function, block);
        let mut ready = builder.function.blocks[block].params.clone();
        for next in std::mem::take(&mut builder.function.blocks[block].insts).into_iter().map(Some).chain([None]) {
            if next.is_none_or(|next| !matches!(builder.function.op(next), Op::Result(_))) {
                for vector in ready.drain(..).filter(|&vector| wanted[vector]) {
                    packed[vector] = Some(packed_f16s(&mut builder, vector));
                }
            }
            builder.function.blocks[block].insts.extend(next);
            ready.extend(next);
        }
    }
    packed
}

/// The four f16 operands, if every lane of `vector` is the result of a conversion from f16.
fn widened_lanes(function: &Function, mut vector: Value) -> Option<[Value; 4]> {
    let mut floats = [None; 4];
    for _ in 0..4 {
        match (function.op(vector), function.args(vector)) {
            (Op::Vector(VectorOp::Insert, Lanes::I32 | Lanes::F32), &[rest, lane, float]) => {
                floats[function.as_constant(lane)? as usize].get_or_insert(float);
                vector = rest;
            }
            (Op::Vector(VectorOp::Splat, Lanes::I32 | Lanes::F32), &[float]) => {
                floats = floats.map(|own| own.or(Some(float)))
            }
            _ => return None,
        }
    }
    let f16_bits = |float: Option<Value>| {
        let float = before_bitcast(function, float?);
        (function.op(float) == Op::FromF16).then(|| function.args(float)[0])
    };
    let [a, b, c, d] = floats.map(f16_bits);
    Some([a?, b?, c?, d?])
}

/// A vector with the four values in its lowest 16-bit lanes.
fn gather(builder: &mut Builder, f16s: [Value; 4]) -> Value {
    let function = &*builder.function;
    let source = |(lane, f16_bits): (u64, Value)| match (function.op(f16_bits), function.args(f16_bits)) {
        (Op::Vector(VectorOp::Extract | VectorOp::ExtractS, Lanes::I16), &[vector, own]) => {
            (function.as_constant(own) == Some(lane)).then_some(vector)
        }
        _ => None,
    };
    if let Some(vector) =
        source((0, f16s[0])).filter(|&first| (0..).zip(f16s).all(|f16_bits| source(f16_bits) == Some(first)))
    {
        return vector;
    }
    let zeros = builder.function.vector_constant(0);
    (0..).zip(f16s).fold(zeros, |vector, (lane, f16_bits)| {
        let lane = builder.constant(Type::I32, lane);
        builder.vector(VectorOp::Insert, Lanes::I16, &[vector, lane, f16_bits])
    })
}
