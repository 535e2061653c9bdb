//! Makes accesses to a sparse memory calls of its runtime. Their bounds checks stay as they are.

use planish_ir::{Access, Args, Builder, Function, Op, SparseMemory, SparseRoutine, Trap, Type, Value};

use super::{displaced, is_sparse};
use crate::edit::{Expansion, expand};

pub fn call_runtime(function: &mut Function, memory: &SparseMemory) {
    if function.ops().any(is_sparse) {
        expand(function, |builder, inst| {
            let (op, args) = (builder.function.op(inst), Args::from_slice(builder.function.args(inst)));
            if !is_sparse(op) {
                return Expansion::Keep;
            }
            let ty = builder.function.ty(inst);
            call(builder, memory, op, ty, &args, None).map_or(Expansion::Drop, Expansion::Into)
        });
    }
}

/// Emits the call for one access, and gives what it loads. A store's address may be given as a `base` and a distance,
/// in place of its pointer and offset.
pub(super) fn call(
    builder: &mut Builder,
    memory: &SparseMemory,
    op: Op,
    ty: Type,
    args: &[Value],
    base: Option<(Value, u32)>,
) -> Option<Value> {
    let (routine, args) = match op {
        Op::Load(access) => return Some(load(builder, memory, ty, access, args[0])),
        Op::Store(access) => {
            let (base, distance) = base.unwrap_or_else(|| (displaced(builder, args[0], access.offset), 0));
            let mut operands = vec![base, builder.constant(Type::I32, distance.into())];
            let value = converted(builder, args[1], builder.function.ty(args[1]).as_int());
            operands.push(converted(builder, value, Type::I32));
            operands.extend((access.bytes == 8).then(|| builder.inst(Op::High, Type::I32, &[value])));
            let routines =
                [SparseRoutine::Store8, SparseRoutine::Store16, SparseRoutine::Store32, SparseRoutine::Store64];
            (routines[access.bytes.ilog2() as usize], operands)
        }
        Op::Copy(_) => (SparseRoutine::Copy, args.to_vec()),
        Op::Fill(_) => (SparseRoutine::Fill, args.to_vec()),
        _ => unreachable!("{op:?} is no access"),
    };
    let is_written = builder.call(Op::Call(memory.routine(routine)), &args, &[Type::I32])[0];
    let has_failed = builder.binary_with(Op::Eq, is_written, 0);
    builder.trap_if(has_failed, Trap::OutOfMemory);
    None
}

/// The same bits in a type of the same width, or the low word of an i64.
fn converted(builder: &mut Builder, value: Value, ty: Type) -> Value {
    match builder.function.ty(value) {
        own if own == ty => value,
        own => builder.inst(if own.bits() == ty.bits() { Op::Bitcast } else { Op::Low }, ty, &[value]),
    }
}

fn load(builder: &mut Builder, memory: &SparseMemory, ty: Type, access: Access, pointer: Value) -> Value {
    let routines = [SparseRoutine::Load8, SparseRoutine::Load16, SparseRoutine::Load32];
    let routine = Op::Call(memory.routine(routines[access.bytes.min(4).ilog2() as usize]));
    let word = |builder: &mut Builder, offset: i32| {
        let address = displaced(builder, pointer, access.offset.wrapping_add(offset));
        builder.call(routine, &[address], &[Type::I32])[0]
    };
    let low = word(builder, 0);
    let low = match (access.signed, access.bytes) {
        (true, 1) => builder.inst(Op::Extend8, Type::I32, &[low]),
        (true, 2) => builder.inst(Op::Extend16, Type::I32, &[low]),
        _ => low,
    };
    let bits = match (ty.as_int(), access.bytes) {
        (Type::I32, _) => low,
        (_, 8) => {
            let high = word(builder, 4);
            builder.inst(Op::Pair, Type::I64, &[low, high])
        }
        _ => builder.inst(if access.signed { Op::ExtendS } else { Op::ExtendU }, Type::I64, &[low]),
    };
    converted(builder, bits, ty)
}
