//! Helpers for the seeded random tests: boundary values, facts that hold of them, and an evaluator.

use fastrand::Rng;
use planish_ir::{Function, Op, Type, Value};
use planish_target::TargetSpec;
use planish_thumb::{Architecture, Cpu, FloatAbi, Fpu};
use rustc_hash::FxHashMap;

use crate::facts::Facts;

pub const INTEGERS: [Type; 2] = [Type::I32, Type::I64];

pub fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

pub fn boundary_value(rng: &mut Rng, ty: Type) -> u64 {
    let bit = 1u64 << rng.u32(..ty.bits());
    let boundary = pick(rng, &[0, 1 << 7, 1 << 8, 1 << 15, 1 << 16, 1 << 31, 1 << 32, 1 << 63]);
    let bits = match rng.u32(..10) {
        0 | 1 => rng.u64(..=u64::from(ty.bits())),
        2 => rng.u64(..300),
        3 => bit,
        4 => bit - 1,
        5 => bit.wrapping_add_signed(rng.i64(-2..=2)),
        6 => u64::wrapping_add_signed(boundary, rng.i64(-2..=2)),
        7 => rng.u64(..) & (bit - 1),
        8 => rng.u64(..) & !(bit - 1),
        _ => rng.u64(..),
    };
    (if rng.u32(..4) == 0 { bits.wrapping_neg() } else { bits }) & ty.mask()
}

pub fn holds(facts: Facts, ty: Type, bits: u64) -> bool {
    (facts.umin..=facts.umax).contains(&bits)
        && (facts.smin..=facts.smax).contains(&ty.signed(bits))
        && bits & facts.zeros == 0
}

/// Facts that hold of `bits`: anything from just that value to nothing at all.
pub fn facts_around(rng: &mut Rng, ty: Type, bits: u64) -> Facts {
    let (mut facts, unknown) = (Facts::exactly(ty, bits), Facts::unknown(ty));
    for _ in 0..rng.u32(..3) {
        let near = bits.wrapping_add_signed(rng.i64(-9..=9) << pick(rng, &[0, 0, 2, 32])) & ty.mask();
        facts = facts.or(Facts::exactly(ty, if rng.bool() { near } else { boundary_value(rng, ty) }));
    }
    match rng.u32(..8) {
        0 => unknown,
        1 => Facts::unsigned(ty, facts.umin, facts.umax),
        2 => Facts::signed(ty, facts.smin, facts.smax),
        3 => unknown.and(ty, Facts { zeros: facts.zeros, ..unknown }),
        _ => facts,
    }
}

/// A value of which `facts` hold, often an extreme one, or else `known`.
pub fn member(rng: &mut Rng, facts: Facts, ty: Type, known: u64) -> u64 {
    let inside = rng.u64(facts.umin..=facts.umax) & !facts.zeros;
    let candidates = [facts.umin, facts.umax, facts.smin as u64, facts.smax as u64, inside, boundary_value(rng, ty)];
    Some(pick(rng, &candidates) & ty.mask()).filter(|&bits| holds(facts, ty, bits)).unwrap_or(known)
}

/// Each type of result, with the types of the arguments, that an arithmetic operation accepts.
pub fn signatures(op: Op) -> Vec<(Type, Vec<Type>)> {
    let types = [Type::I32, Type::I64, Type::F32, Type::F64];
    let shapes = types.into_iter().flat_map(|arg| [vec![arg], vec![arg, arg], vec![Type::I32, arg, arg]]);
    let all = shapes.flat_map(|args| types.map(|ty| (ty, args.clone())));
    all.filter(|(ty, args)| op.accepts(*ty, args)).collect()
}

/// What a tree of arithmetic gives. It must be well typed.
pub fn evaluate(function: &Function, params: &FxHashMap<Value, u64>, value: Value) -> u64 {
    let (op, ty, args) = (function.op(value), function.ty(value), function.args(value));
    match op {
        Op::Const(bits) => bits,
        Op::Param => params[&value],
        _ => {
            let types: Vec<Type> = args.iter().map(|&arg| function.ty(arg)).collect();
            assert!(op.accepts(ty, &types), "{op:?} gives no {ty:?} from {types:?}");
            let bits: Vec<u64> = args.iter().map(|&arg| evaluate(function, params, arg)).collect();
            op.evaluate(ty, types[0], &bits).expect("it is arithmetic")
        }
    }
}

/// What a function of one block returns.
pub fn call(function: &Function, args: &[u64]) -> u64 {
    let entry = &function.blocks[Function::ENTRY];
    evaluate(function, &entry.params.iter().copied().zip(args.iter().copied()).collect(), entry.term.args[0])
}

pub fn cortex_m(fpu: Fpu) -> TargetSpec {
    let (architecture, float_abi) = (Architecture::V7EM, FloatAbi::SoftFp);
    planish_thumb::spec(&Cpu { name: "cortex-m4", architecture, dsp: true, fpu, float_abi, strict_align: false })
}
