//! Replaces the operations that the machine lacks with calls of support routines or with integer code, and
//! makes every access one of at most 32 bits that is safe at its alignment.

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{
    Access, Args, Builder, Convention, Declaration, FuncId, Function, Linkage, Op, Program, Space, Type, Value,
};
use planish_support::{Linked, Routine};

use crate::edit::{Expansion, expand};
use crate::{Level, Machine};

/// The support routines that a program needs.
pub struct Routines {
    machine: Machine,
    level: Level,
    linked: BTreeMap<Routine, FuncId>,
}

impl Routines {
    pub fn link(program: &mut Program, level: Level, machine: Machine) -> Routines {
        let mut routines = Routines { machine, level, linked: BTreeMap::new() };
        let mut wanted = BTreeSet::new();
        for (_, body) in program.functions() {
            wanted.extend(
                body.blocks.values().flat_map(|block| &block.insts).filter_map(|&inst| routines.needed(body, inst)),
            );
        }
        let wanted: Vec<Routine> = wanted.into_iter().collect();
        let ids = match machine.wide {
            true => wanted.iter().map(|&routine| import_from_libc(program, routine)).collect(),
            false => planish_support::link(program, &mut Linked::default(), &wanted),
        };
        routines.linked = wanted.into_iter().zip(ids).collect();
        routines
    }

    pub fn functions(&self) -> impl Iterator<Item = FuncId> {
        self.linked.values().copied()
    }

    fn needed(&self, function: &Function, inst: Value) -> Option<Routine> {
        let (op, ty) = (function.op(inst), function.ty(inst));
        let arg = function.ty(*function.args(inst).first()?);
        let machine = self.machine;
        let is_missing = match op {
            Op::Copy(_) => return Some(if self.level == Level::Speed { Routine::Copy } else { Routine::CopyTiny }),
            Op::Fill(_) => return Some(if self.level == Level::Speed { Routine::Fill } else { Routine::FillTiny }),
            _ if machine.wide => false,
            Op::Popcnt => return Some(Routine::I32Popcnt),
            Op::DivS | Op::DivU | Op::RemS | Op::RemU => ty == Type::I64,
            Op::ToIntS | Op::ToIntU | Op::ToFloatS | Op::ToFloatU if ty == Type::I64 || arg == Type::I64 => true,
            Op::FCeil | Op::FFloor | Op::FTrunc | Op::FNearest if !machine.rounds => true,
            _ => !machine.computes(ty) || !machine.computes(arg),
        };
        is_missing.then(|| Routine::for_op(if op == Op::FNe { Op::FEq } else { op }, arg, ty)).flatten()
    }
}

fn import_from_libc(program: &mut Program, routine: Routine) -> FuncId {
    let (name, source) = if matches!(routine, Routine::Copy | Routine::CopyTiny) {
        ("memmove", Type::I64)
    } else {
        ("memset", Type::I32)
    };
    let mut declaration = Declaration::private(name.to_owned(), vec![Type::I64, source, Type::I64], Vec::new());
    (declaration.linkage, declaration.signature.convention) = (Linkage::Imported, Convention::C);
    program.declarations.push(declaration)
}

/// Returns whether it wrote any arithmetic.
pub fn replace_missing_operations(function: &mut Function, routines: &Routines) -> bool {
    let first_new = function.values.len();
    expand(function, |builder, inst| {
        let (op, ty) = (builder.function.op(inst), builder.function.ty(inst));
        let args = Args::from_slice(builder.function.args(inst));
        if let Some(routine) = routines.needed(builder.function, inst) {
            return call(builder, Op::Call(routines.linked[&routine]), op, ty, &args);
        }
        let in_hardware = |ty: Type| routines.machine.computes(ty);
        // A float register cannot be loaded from an address that may be unaligned.
        let is_direct = |ty: Type, access: Access| {
            routines.machine.wide
                || ty == Type::I32
                || (ty.is_float() && in_hardware(ty) && access.space != Space::Linear)
        };
        Expansion::Into(match op {
            Op::Load(access) if !is_direct(ty, access) => load(builder, ty, access, args[0]),
            Op::Store(access) if !is_direct(builder.function.ty(args[1]), access) => {
                store(builder, access, args[0], args[1]);
                return Expansion::Drop;
            }
            Op::RemS | Op::RemU if !routines.machine.remainder => {
                let quotient = builder.binary(if op == Op::RemS { Op::DivS } else { Op::DivU }, args[0], args[1]);
                let product = builder.binary(Op::Mul, quotient, args[1]);
                builder.binary(Op::Sub, args[0], product)
            }
            // Dividing by 1 leaves the same remainder as dividing by -1, and cannot overflow.
            Op::RemS if routines.machine.division_faults => {
                let (is_minus_one, one) = (builder.binary_with(Op::Eq, args[1], u64::MAX), builder.constant(ty, 1));
                let divisor = builder.select(is_minus_one, one, args[1]);
                builder.binary(op, args[0], divisor)
            }
            Op::FMin | Op::FMax if !routines.machine.extremes => extreme(builder, op, args[0], args[1]),
            Op::FCopysign => on_bits(builder, op, ty, &args),
            Op::FAbs | Op::FNeg | Op::Select if !in_hardware(ty) => on_bits(builder, op, ty, &args),
            _ => return Expansion::Keep,
        })
    });
    function.values.values().skip(first_new).any(|inst| inst.op.is_arithmetic())
}

/// The same bits as a value of type `ty`.
pub fn cast(builder: &mut Builder, value: Value, ty: Type) -> Value {
    if builder.function.ty(value) == ty { value } else { builder.inst(Op::Bitcast, ty, &[value]) }
}

pub fn bits_of(builder: &mut Builder, value: Value) -> Value {
    cast(builder, value, builder.function.ty(value).as_int())
}

pub fn halves(builder: &mut Builder, value: Value) -> [Value; 2] {
    [Op::Low, Op::High].map(|op| builder.inst(op, Type::I32, &[value]))
}

fn call(builder: &mut Builder, routine: Op, op: Op, ty: Type, args: &[Value]) -> Expansion {
    if (op, ty) == (Op::Popcnt, Type::I64) {
        let [low, high] = halves(builder, args[0]).map(|half| builder.call(routine, &[half], &[Type::I32])[0]);
        let count = builder.binary(Op::Add, low, high);
        return Expansion::Into(builder.inst(Op::ExtendU, ty, &[count]));
    }
    let args: Args = args.iter().map(|&arg| bits_of(builder, arg)).collect();
    if ty == Type::Void {
        builder.call(routine, &args, &[]);
        return Expansion::Drop;
    }
    let result = builder.call(routine, &args, &[ty.as_int()])[0];
    Expansion::Into(if op == Op::FNe { builder.binary_with(Op::Eq, result, 0) } else { cast(builder, result, ty) })
}

fn word(access: Access, index: i32) -> Access {
    let bytes = access.bytes.min(4);
    Access { bytes, signed: access.signed && bytes < 4, offset: access.offset.wrapping_add(4 * index), ..access }
}

fn load(builder: &mut Builder, ty: Type, access: Access, pointer: Value) -> Value {
    let low = builder.load(Type::I32, word(access, 0), pointer);
    let bits = match (ty.bits(), access.bytes) {
        (32, _) => low,
        (_, 8) => {
            let high = builder.load(Type::I32, word(access, 1), pointer);
            builder.inst(Op::Pair, Type::I64, &[low, high])
        }
        _ => builder.inst(if access.signed { Op::ExtendS } else { Op::ExtendU }, Type::I64, &[low]),
    };
    cast(builder, bits, ty)
}

fn store(builder: &mut Builder, access: Access, pointer: Value, value: Value) {
    let bits = bits_of(builder, value);
    let words = if builder.function.ty(bits) == Type::I64 { halves(builder, bits) } else { [bits; 2] };
    for (index, &value) in (0..).zip(&words[..usize::from(access.bytes).div_ceil(4)]) {
        builder.store(word(access, index), pointer, value);
    }
}

fn on_bits(builder: &mut Builder, op: Op, ty: Type, args: &[Value]) -> Value {
    let bits: Args = args.iter().map(|&arg| bits_of(builder, arg)).collect();
    let result = match op {
        Op::Select => builder.select(bits[0], bits[1], bits[2]),
        Op::FNeg => builder.binary_with(Op::Xor, bits[0], ty.sign_bit()),
        Op::FAbs => builder.binary_with(Op::And, bits[0], !ty.sign_bit()),
        _ => {
            let magnitude = builder.binary_with(Op::And, bits[0], !ty.sign_bit());
            let sign = builder.binary_with(Op::And, bits[1], ty.sign_bit());
            builder.binary(Op::Or, magnitude, sign)
        }
    };
    cast(builder, result, ty)
}

/// Of equal operands, which may be zeros of either sign, the bits combine. Of unordered ones, the sum is a quiet NaN.
fn extreme(builder: &mut Builder, op: Op, a: Value, b: Value) -> Value {
    let (combine, if_less, if_greater) = if op == Op::FMin { (Op::Or, a, b) } else { (Op::And, b, a) };
    let bits = [a, b].map(|value| bits_of(builder, value));
    let combined = builder.binary(combine, bits[0], bits[1]);
    let combined = cast(builder, combined, builder.function.ty(a));
    let mut result = builder.binary(Op::FAdd, a, b);
    for (comparison, left, right, chosen) in
        [(Op::FEq, a, b, combined), (Op::FLt, a, b, if_less), (Op::FLt, b, a, if_greater)]
    {
        let holds = builder.binary(comparison, left, right);
        result = builder.select(holds, chosen, result);
    }
    result
}
