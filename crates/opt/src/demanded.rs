//! Finds, backward from the effects, which bits of each integer matter. Then it drops the masks and
//! extensions that change no such bit, and does in 32 bits the i64 arithmetic whose high half is unused.

use cranelift_entity::SecondaryMap;
use planish_ir::{Access, Builder, Cfg, Function, Op, Type, Value};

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
    let (op, ty, args) =
        (builder.function.op(inst), builder.function.ty(inst), builder.function.values[inst].args.clone());
    let within = |mask: u64| demanded & !mask == 0;
    match op {
        // Nothing keeps its operands right, so it must not run: a load's address could be anything.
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

fn demanded_bits(function: &Function) -> SecondaryMap<Value, u64> {
    let cfg = Cfg::new(function);
    let mut param_at = SecondaryMap::new();
    let mut pending: Vec<(Value, u64)> = Vec::new();
    for &block in &cfg.order {
        let data = &function.blocks[block];
        data.params.iter().enumerate().for_each(|(index, &param)| param_at[param] = Some((block, index)));
        let effects = data.insts.iter().filter(|&&inst| function.op(inst).has_effect());
        pending.extend(effects.chain(&data.term.args).map(|&value| (value, u64::MAX)));
    }
    let mut demanded: SecondaryMap<Value, u64> = SecondaryMap::new();
    while let Some((value, bits)) = pending.pop() {
        let ty = function.ty(value);
        let bits = if ty.is_int() { bits & ty.mask() } else { u64::MAX };
        if bits & !demanded[value] == 0 {
            continue;
        }
        demanded[value] |= bits;
        if let Some((block, index)) = param_at[value] {
            let args = cfg.incoming(block).map(|(pred, edge)| function.blocks[pred].term.edges[edge].args[index]);
            pending.extend(args.map(|arg| (arg, bits)));
        }
        let args = function.args(value).iter().enumerate();
        pending.extend(args.map(|(index, &arg)| (arg, demand_on(function, value, index, bits))));
    }
    demanded
}

/// The bits of an instruction's argument that bear on these bits of its result.
fn demand_on(function: &Function, inst: Value, index: usize, bits: u64) -> u64 {
    let constant = function.args(inst).get(1).and_then(|&arg| function.as_constant(arg));
    demand_of(function.op(inst), function.ty(inst), index, constant, bits)
}

/// The same of an operation, whose second argument may be a `constant`. `proofs/demanded.rs` shows it right.
pub(crate) fn demand_of<U: Unsigned>(op: Op, ty: Type, index: usize, constant: Option<U>, bits: U) -> U {
    let (all, half) = (U::of(-1), U::of((U::BITS / 2).into()));
    let count = constant.map(|count| count & U::of(i64::from(U::bits(ty)) - 1));
    let with_sign = |kept: U| if (bits & !kept).is(0) { bits } else { bits & kept | ((kept >> U::of(1)) + U::of(1)) };
    match (op, index, count) {
        (Op::Add | Op::Sub | Op::Mul | Op::MulWideS | Op::MulWideU, ..) => bits.smear(),
        (Op::And, 0, _) => bits & constant.unwrap_or(all),
        (Op::Or | Op::Xor | Op::Low, ..) | (Op::Pair, 0, _) | (Op::And, 1, _) | (Op::Select, 1.., _) => bits,
        (Op::Pair, ..) => bits >> half,
        (Op::High, ..) => bits << half,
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
