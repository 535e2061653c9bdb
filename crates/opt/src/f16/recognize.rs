//! Recognizes the software conversions to and from f16. Their float operations are matched structurally. The integer
//! code around them is proved equivalent, for all inputs, to the formulas below.
//!
//! To f16, where `w` is the bits of `x`:
//!
//! ```text
//! bias    = max(w & 0x7f800000, 0x38800000) + 0x07800000
//! rounded = bits(|x| * 2^112 * 2^-110 + float(bias))
//! f16     = (x is a NaN ? 0x7e00 : (rounded >> 13 & 0x7c00) + (rounded & 0xfff)) | (w >> 16 & 0x8000)
//! ```
//!
//! From the f16 `h`, with `m = h & 0x7fff`:
//!
//! ```text
//! normal    = float(m << 13 | 0x70000000) * 2^-112
//! subnormal = float(m | 0x3f000000) - 0.5
//! float     = bits(m < 0x400 ? subnormal : normal) | (h & 0x8000) << 16
//! ```

use cranelift_entity::SecondaryMap;
use planish_ir::{Builder, Cfg, Dominators, Function, Lanes, Op, Type, Value, VectorOp};

use super::bdd::{self, Diagrams, FALSE, Word};
use super::model::{Analyses, Model, Source, lane_constant, lane_op, source_of};
use super::{NAN, SIGN, before_bitcast, packed_f16s};
use crate::edit::{Replacements, homes};
use crate::legalize::{bits_of, cast};

const TWO_TO_112: u32 = 0x7780_0000;
const TWO_TO_MINUS_110: u32 = 0x0880_0000;
const TWO_TO_MINUS_112: u32 = 0x0780_0000;
const POINT_FIVE: u32 = 0x3f00_0000;
const FLOAT_SIGN: u32 = 1 << 31;

/// How many users and operands of a float operation are searched for the conversion's result and input.
const MAX_USERS: usize = 24;
const MAX_OPERANDS: usize = 6;

#[derive(Clone, Copy)]
enum Conversion {
    To {
        float: Value,
    },
    /// `high` says that the f16 is in the upper 16 bits of `input`.
    From {
        input: Value,
        high: bool,
    },
}

#[derive(Clone, Copy)]
struct Match {
    conversion: Conversion,
    /// Whether the value includes the sign. If not, it is the conversion of the magnitude.
    signed: bool,
}

/// Whether the function has a constant that every conversion needs.
pub fn may_convert(function: &Function) -> bool {
    function.values.keys().any(|value| matches!(lane_constant(function, value), Some(TWO_TO_112 | TWO_TO_MINUS_112)))
}

/// Returns whether any conversion was found.
pub fn recognize_conversions(function: &mut Function) -> bool {
    let matches = find(function);
    let mut replacements = Replacements::default();
    for block in function.blocks.keys() {
        let mut builder = Builder::new(function, block);
        let insts = std::mem::take(&mut builder.function.blocks[block].insts);
        for value in builder.function.blocks[block].params.clone().into_iter().chain(insts) {
            match matches[value] {
                Some(found) => replacements.insert(value, convert(&mut builder, found, value)),
                None if builder.function.op(value) == Op::Param => {}
                None => builder.function.blocks[block].insts.push(value),
            }
        }
    }
    replacements.apply(function);
    matches.values().any(Option::is_some)
}

type Users = SecondaryMap<Value, Vec<Value>>;

fn find(function: &Function) -> SecondaryMap<Value, Option<Match>> {
    let cfg = Cfg::new(function);
    let analyses = Analyses { function, dominators: Dominators::new(&cfg), cfg, homes: homes(function) };
    let mut users = Users::new();
    for data in function.blocks.values() {
        data.insts.iter().for_each(|&inst| function.args(inst).iter().for_each(|&arg| users[arg].push(inst)));
        for edge in &data.term.edges {
            edge.args.iter().zip(&function.blocks[edge.to].params).for_each(|(&arg, &param)| users[arg].push(param));
        }
    }
    let mut matches = SecondaryMap::new();
    for &inst in function.blocks.values().flat_map(|data| &data.insts) {
        let Some((mut model, conversion, [magnitude, whole])) =
            match_to_f16(&analyses, inst).or_else(|| match_from_f16(&analyses, &users, inst))
        else {
            continue;
        };
        let (Conversion::To { float: input } | Conversion::From { input, .. }) = conversion;
        for user in nearest(inst, MAX_USERS, |value| &users[value]) {
            let (Some(block), Some(word)) = (analyses.homes[user], model.word(user)) else { continue };
            // `user` depends on `input`, so if both are in one block, `input` comes first.
            let has_input = analyses.homes[input].is_some_and(|home| analyses.dominators.dominates(home, block));
            let given = model.path_condition(block);
            let signed = [true, false]
                .into_iter()
                .find(|&signed| model.logic.agree(given, word, if signed { whole } else { magnitude }));
            if let (true, Some(signed)) = (has_input && given != FALSE, signed) {
                matches[user] = Some(Match { conversion, signed });
            }
        }
    }
    matches
}

/// Up to `most` of the values that `next` leads to from `start`, breadth first.
fn nearest<'a>(start: Value, most: usize, next: impl Fn(Value) -> &'a [Value]) -> Vec<Value> {
    let mut found = vec![start];
    let mut at = 0;
    while let Some(&value) = found.get(at) {
        for &other in next(value).iter().take(most) {
            if found.len() < most && !found.contains(&other) {
                found.push(other);
            }
        }
        at += 1;
    }
    found
}

/// The other operand, if `value` is `op` of a float and a constant.
fn with_constant(function: &Function, value: Value, op: Op, bits: u32) -> Option<Value> {
    let (true, &[a, b]) = (lane_op(function.op(value)) == op, function.args(value)) else { return None };
    let is_it = |operand| lane_constant(function, operand) == Some(bits);
    if is_it(b) { Some(a) } else { (is_it(a) && op != Op::FSub).then_some(b) }
}

/// A candidate conversion: a model that treats the float operations' results as inputs, and the expected result without
/// and with its sign.
type Candidate<'a> = (Model<'a>, Conversion, [Word; 2]);

fn match_to_f16<'a>(analyses: &'a Analyses<'a>, sum: Value) -> Option<Candidate<'a>> {
    let function = analyses.function;
    let (Op::FAdd, &[a, b]) = (lane_op(function.op(sum)), function.args(sum)) else { return None };
    let (absolute, bias) = [(a, b), (b, a)].into_iter().find_map(|(scaled, bias)| {
        let raised = with_constant(function, scaled, Op::FMul, TWO_TO_MINUS_110)?;
        Some((with_constant(function, raised, Op::FMul, TWO_TO_112)?, bias))
    })?;
    nearest(absolute, MAX_OPERANDS, |value| function.args(value)).into_iter().rev().find_map(|float| {
        let mut model = modelled_from(analyses, float, absolute)?;
        let (input, [absolute, bias]) = (model.word(float)?, [model.word(absolute)?, model.word(bias)?]);
        let (exponent, least) = (bdd::mask(input, 0x7f80_0000), bdd::constant(0x3880_0000));
        let is_small = model.logic.is_below(exponent, least);
        let raised = model.logic.select(is_small, least, exponent);
        let expected = model.logic.add(raised, bdd::constant(0x0780_0000), FALSE);
        if absolute != bdd::mask(input, !FLOAT_SIGN) || bias != expected {
            return None;
        }
        let (rounded, is_nan) = (model.free(sum), model.is_nan(input));
        let exponent = bdd::mask(bdd::shift_right(rounded, 13, FALSE), 0x7c00);
        let number = model.logic.add(exponent, bdd::mask(rounded, 0xfff), FALSE);
        let magnitude = model.logic.select(is_nan, bdd::constant(NAN as u32), number);
        let sign = bdd::mask(bdd::shift_right(input, 16, FALSE), SIGN as u32);
        let whole = model.logic.each(magnitude, sign, Diagrams::or);
        Some((model, Conversion::To { float }, [magnitude, whole]))
    })
}

fn match_from_f16<'a>(analyses: &'a Analyses<'a>, users: &Users, product: Value) -> Option<Candidate<'a>> {
    let function = analyses.function;
    let widened = with_constant(function, product, Op::FMul, TWO_TO_MINUS_112)?;
    let inputs = nearest(widened, 2 * MAX_OPERANDS, |value| function.args(value));
    inputs.into_iter().rev().flat_map(|input| [(input, false), (input, true)]).find_map(|(input, high)| {
        let mut model = modelled_from(analyses, input, widened)?;
        let f16_bits = bdd::shift_right(model.word(input)?, if high { 16 } else { 0 }, FALSE);
        let bits = bdd::mask(f16_bits, 0x7fff);
        let expected = model.logic.each(bdd::shift_left(bits, 13), bdd::constant(0x7000_0000), Diagrams::or);
        if model.word(widened)? != expected {
            return None;
        }
        // The subnormal result is the other operand of the select or the join that uses the product.
        let expected = model.logic.each(bits, bdd::constant(POINT_FIVE), Diagrams::or);
        let later = nearest(product, MAX_OPERANDS, |value| &users[value]);
        let difference = later.into_iter().flat_map(|user| alternatives(analyses, user)).find(|&other| {
            let lowered = with_constant(function, other, Op::FAdd, FLOAT_SIGN | POINT_FIVE);
            lowered.or(with_constant(function, other, Op::FSub, POINT_FIVE)).and_then(|operand| model.word(operand))
                == Some(expected)
        })?;
        let (normal, subnormal) = (model.free(product), model.free(difference));
        let is_subnormal = model.logic.is_below(bits, bdd::constant(0x400));
        let magnitude = model.logic.select(is_subnormal, subnormal, normal);
        let whole = model.logic.each(magnitude, bdd::mask(bdd::shift_left(f16_bits, 16), FLOAT_SIGN), Diagrams::or);
        Some((model, Conversion::From { input, high }, [magnitude, whole]))
    })
}

/// A model whose one input is `input`, provided that `input` is a variable of the same width as `user`.
fn modelled_from<'a>(analyses: &'a Analyses<'a>, input: Value, user: Value) -> Option<Model<'a>> {
    let function = analyses.function;
    let is_alike = function.ty(input).bits() == function.ty(user).bits() && !function.op(input).is_floating();
    is_alike.then(|| Model::new(analyses, source_of(function, input).0))
}

/// What a value is made from: its operands, or the arguments that a parameter is given.
fn alternatives(analyses: &Analyses, value: Value) -> Vec<Value> {
    let function = analyses.function;
    let mut found = function.args(value).to_vec();
    if let (Op::Param, Some(block)) = (function.op(value), analyses.homes[value])
        && analyses.cfg.preds(block).len() == 2
    {
        let index = function.blocks[block].params.iter().position(|&param| param == value);
        let edges = analyses.cfg.incoming(block).map(|(pred, edge)| &function.blocks[pred].term.edges[edge]);
        found.extend(edges.filter_map(|edge| Some(edge.args[index?])));
    }
    found.into_iter().map(|value| before_bitcast(function, value)).collect()
}

/// Builds the hardware conversion that replaces `value`.
fn convert(builder: &mut Builder, found: Match, value: Value) -> Value {
    let ty = builder.function.ty(value);
    let (converted, sign) = match (found.conversion, ty) {
        (Conversion::To { float }, Type::V128) => {
            let f16s = packed_f16s(builder, float);
            (builder.vector(VectorOp::ExtendLowU, Lanes::I32, &[f16s]), SIGN as u32)
        }
        (Conversion::To { float }, _) => {
            let float = cast(builder, float, Type::F32);
            (builder.inst(Op::ToF16, Type::I32, &[float]), SIGN as u32)
        }
        (Conversion::From { input, high }, Type::V128) => {
            let f16s = match (source_of(builder.function, input).0, high) {
                (Source::ExtendedLanes { vector, high: false }, false) => vector,
                _ => {
                    let pick = |byte: usize| (byte % 8 / 2 * 4 + byte % 2 + if high { 2 } else { 0 }) as u8;
                    let picks = builder.function.vector_constant(u128::from_le_bytes(std::array::from_fn(pick)));
                    builder.vector(VectorOp::Shuffle, Lanes::I8, &[input, input, picks])
                }
            };
            (builder.vector(VectorOp::FromF16, Lanes::F32, &[f16s]), FLOAT_SIGN)
        }
        (Conversion::From { input, high }, _) => {
            let bits = bits_of(builder, input);
            let f16_bits = builder.binary_with(Op::ShrU, bits, if high { 16 } else { 0 });
            let float = builder.inst(Op::FromF16, Type::F32, &[f16_bits]);
            (bits_of(builder, float), FLOAT_SIGN)
        }
    };
    let kept = u64::from(!sign);
    let result = match ty {
        _ if found.signed => converted,
        Type::V128 => {
            let kept = builder.function.vector_constant(Lanes::I32.splat(kept));
            builder.vector(VectorOp::And, Lanes::I8, &[converted, kept])
        }
        _ => builder.binary_with(Op::And, converted, kept),
    };
    cast(builder, result, ty)
}
