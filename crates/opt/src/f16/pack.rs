//! Does every conversion in a vector, as a machine with vectors must. The lanes of one vector share a
//! conversion, and so do four half-floats that go on to fill one.

use cranelift_entity::SecondaryMap;
use planish_ir::{Builder, Function, Lanes, Op, Type, Value, VectorOp};

use super::{before_bitcast, packed_halves};
use crate::edit::{Expansion, expand};

/// Returns whether there was any conversion.
pub fn pack_conversions(function: &mut Function) -> bool {
    if !function.ops().any(|op| matches!(op, Op::ToHalf | Op::FromHalf)) {
        return false;
    }
    let packed = convert_sources(function);
    expand(function, |builder, inst| {
        let (op, first) = (builder.function.op(inst), builder.constant(Type::I32, 0));
        Expansion::Into(match (op, builder.function.args(inst)) {
            (Op::ToHalf, &[float]) => {
                let shared = as_lane(builder.function, float).and_then(|(vector, lane)| Some((packed[vector]?, lane)));
                let (halves, lane) = shared.unwrap_or_else(|| {
                    let floats = builder.vector(VectorOp::Splat, Lanes::F32, &[float]);
                    (packed_halves(builder, floats), first)
                });
                builder.vector(VectorOp::Extract, Lanes::I16, &[halves, lane])
            }
            (Op::FromHalf, &[half]) => {
                let halves = builder.vector(VectorOp::Splat, Lanes::I16, &[half]);
                let floats = builder.vector(VectorOp::FromHalf, Lanes::F32, &[halves]);
                builder.vector(VectorOp::Extract, Lanes::F32, &[floats, first])
            }
            _ => {
                let Some(halves) = widened_lanes(builder.function, inst) else { return Expansion::Keep };
                let halves = gather(builder, halves);
                builder.vector(VectorOp::FromHalf, Lanes::F32, &[halves])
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

/// Converts each vector whose lanes are converted, as soon as it is made, and returns the results.
fn convert_sources(function: &mut Function) -> SecondaryMap<Value, Option<Value>> {
    let mut wanted: SecondaryMap<Value, bool> = SecondaryMap::new();
    for &inst in
        function.blocks.values().flat_map(|block| &block.insts).filter(|&&inst| function.op(inst) == Op::ToHalf)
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
                    packed[vector] = Some(packed_halves(&mut builder, vector));
                }
            }
            builder.function.blocks[block].insts.extend(next);
            ready.extend(next);
        }
    }
    packed
}

/// The half-floats of a vector whose four lanes are each put there by a conversion.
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
    let half = |float: Option<Value>| {
        let float = before_bitcast(function, float?);
        (function.op(float) == Op::FromHalf).then(|| function.args(float)[0])
    };
    let [a, b, c, d] = floats.map(half);
    Some([a?, b?, c?, d?])
}

/// A vector with these in its lowest 16-bit lanes.
fn gather(builder: &mut Builder, halves: [Value; 4]) -> Value {
    let function = &*builder.function;
    let source = |(lane, half): (u64, Value)| match (function.op(half), function.args(half)) {
        (Op::Vector(VectorOp::Extract | VectorOp::ExtractS, Lanes::I16), &[vector, own]) => {
            (function.as_constant(own) == Some(lane)).then_some(vector)
        }
        _ => None,
    };
    if let Some(vector) =
        source((0, halves[0])).filter(|&first| (0..).zip(halves).all(|half| source(half) == Some(first)))
    {
        return vector;
    }
    let zeros = builder.function.vector_constant(0);
    (0..).zip(halves).fold(zeros, |vector, (lane, half)| {
        let lane = builder.constant(Type::I32, lane);
        builder.vector(VectorOp::Insert, Lanes::I16, &[vector, lane, half])
    })
}
