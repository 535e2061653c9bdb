//! Demanded-bits analysis: finds, backward from the side effects, which bits of each integer matter. Then drops the
//! masks and extensions that change no demanded bit, and narrows i64 arithmetic whose high word is unused to 32 bits.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Block, Builder, Cfg, Function, Op, Type, Value};

use crate::edit::{Expansion, expand};
use crate::facts::Unsigned;

const LOW: u64 = u32::MAX as u64;

/// Returns whether it changed anything.
pub fn drop_unused_bits(function: &mut Function) -> bool {
    let demanded = demanded_bits(function);
    let mut changed = false;
    expand(function, |builder, inst| {
        let simpler = simpler(builder, inst, demanded[inst]);
        changed |= simpler.is_some();
        simpler.map_or(Expansion::Keep, Expansion::Into)
    });
    changed
}

fn simpler(builder: &mut Builder, inst: Value, demanded: u64) -> Option<Value> {
    let (op, ty, args) = (builder.function.op(inst), builder.function.ty(inst), builder.function.args(inst));
    let within = |mask: u64| demanded & !mask == 0;
    match op {
        // With no bit demanded, the operands may become garbage, so the instruction must go: a load could fault.
        _ if demanded == 0 && ty != Type::Void && !matches!(op, Op::Result(_)) => Some(builder.constant(ty, 0)),
        Op::And if builder.function.as_constant(args[1]).is_some_and(within) => Some(args[0]),
        Op::Extend8 if within(0xff) => Some(args[0]),
        Op::Extend16 if within(0xffff) => Some(args[0]),
        Op::Load(access) if access.signed && within((1 << (8 * access.bytes)) - 1) => {
            Some(builder.load(ty, Access { signed: false, ..access }, args[0]))
        }
        Op::MulWideS | Op::MulWideU if within(LOW) => {
            let low = builder.binary(Op::Mul, args[0], args[1]);
            Some(builder.inst(Op::ExtendU, ty, &[low]))
        }
        Op::Add | Op::Sub if ty == Type::I64 && within(LOW) => {
            let [a, b] = [args[0], args[1]].map(|arg| builder.inst(Op::Low, Type::I32, &[arg]));
            let low = builder.binary(op, a, b);
            Some(builder.inst(Op::ExtendU, ty, &[low]))
        }
        _ => None,
    }
}

/// One backward walk sees every use before its definition, except for arguments on back edges, which a worklist handles
/// afterward.
fn demanded_bits(function: &Function) -> SecondaryMap<Value, u64> {
    let cfg = Cfg::new(function);
    let (mut demanded, mut param_at) = (SecondaryMap::new(), SecondaryMap::<Value, (u32, u32)>::new());
    demanded.resize(function.values.len());
    let of_type = |value: Value, bits: u64| match function.ty(value) {
        ty if ty.is_int() => bits & ty.mask(),
        _ => u64::MAX,
    };
    let arguments = |block: Block, index: u32| {
        let argument = move |(pred, edge): (Block, usize)| function.blocks[pred].term.edges[edge].args[index as usize];
        cfg.incoming(block).map(move |edge| (edge.0, argument(edge)))
    };
    let mut worklist: Vec<(Value, u64)> = Vec::new();
    for &block in cfg.order.iter().rev() {
        let data = &function.blocks[block];
        data.term.args.iter().for_each(|&arg| demanded[arg] = of_type(arg, u64::MAX));
        for &inst in data.insts.iter().rev() {
            if function.op(inst).has_effect() {
                demanded[inst] = of_type(inst, u64::MAX);
            }
            if demanded[inst] != 0 {
                demands_on(function, inst, demanded[inst]).for_each(|(arg, bits)| demanded[arg] |= of_type(arg, bits));
            }
        }
        for (index, &param) in (0..).zip(&data.params) {
            param_at[param] = (block.as_u32(), index);
            let bits = demanded[param];
            for (pred, arg) in arguments(block, index).filter(|_| bits != 0) {
                if cfg.position(pred) < cfg.position(block) {
                    demanded[arg] |= bits
                } else {
                    worklist.push((arg, bits))
                }
            }
        }
    }
    while let Some((value, bits)) = worklist.pop() {
        let bits = of_type(value, bits);
        if bits & !demanded[value] == 0 {
            continue;
        }
        demanded[value] |= bits;
        if function.op(value) == Op::Param {
            let (block, index) = param_at[value];
            worklist.extend(arguments(Block::from_u32(block), index).map(|(_, arg)| (arg, bits)));
        }
        worklist.extend(demands_on(function, value, bits));
    }
    demanded
}

/// Each argument of an instruction, with the bits of the argument that can affect `bits` of the result.
fn demands_on(function: &Function, inst: Value, bits: u64) -> impl Iterator<Item = (Value, u64)> {
    let (op, ty, args) = (function.op(inst), function.ty(inst), function.args(inst));
    let constant = args.get(1).and_then(|&arg| function.as_constant(arg));
    args.iter().enumerate().map(move |(index, &arg)| (arg, demand_of(op, ty, index, constant, bits)))
}

/// The bits of argument `index` that can affect `bits` of the result. `constant` is the second argument, if that is
/// constant. Proved in `proofs/demanded.rs`.
#[inline]
pub(crate) fn demand_of<U: Unsigned>(op: Op, ty: Type, index: usize, constant: Option<U>, bits: U) -> U {
    let (all, word_bits) = (U::of(-1), U::of((U::BITS / 2).into()));
    let count = constant.map(|count| count & U::of(i64::from(U::bits(ty)) - 1));
    let with_sign = |kept: U| if (bits & !kept).is(0) { bits } else { bits & kept | ((kept >> U::of(1)) + U::of(1)) };
    match (op, index, count) {
        (Op::Add | Op::Sub | Op::Mul | Op::MulWideS | Op::MulWideU, ..) => bits.smear(),
        (Op::And, 0, _) => bits & constant.unwrap_or(all),
        (Op::Or | Op::Xor | Op::Low, ..) | (Op::Pair, 0, _) | (Op::And, 1, _) | (Op::Select, 1.., _) => bits,
        (Op::Pair, ..) => bits >> word_bits,
        (Op::High, ..) => bits << word_bits,
        (Op::Shl, 0, Some(count)) => bits >> count,
        (Op::ShrU, 0, Some(count)) => bits << count,
        (Op::ShrS, 0, Some(count)) => with_sign(U::mask(ty) >> count) << count,
        (Op::ShlSat | Op::ShrSatU | Op::ShrSatS | Op::Fill(_), 1, _) => U::of(0xff),
        (Op::Extend8, ..) => with_sign(U::of(0xff)),
        (Op::Extend16, ..) => with_sign(U::of(0xffff)),
        (Op::Store(access), 1, _) if access.bytes < 8 => U::of((1 << (8 * access.bytes)) - 1),
        _ => all,
    }
}

#[cfg(test)]
mod tests;
