//! Makes every access aligned, for targets without unaligned access. Runs after accesses are split into words.
//!
//! An access whose pointer is known to be aligned is kept. Any other word access tests its address, and goes byte by
//! byte on a cold path. Any other two-byte access always goes byte by byte, which costs less than the test.

use planish_ir::{Access, Builder, Edge, Function, Op, Terminator, Type, Value};

use crate::edit::{Expansion, expand};

/// How many operations deep a pointer is examined.
const MAX_DEPTH: u32 = 6;

/// The number of low bits that are known to be zero, up to the two that a word needs.
fn low_zeros(function: &Function, value: Value, depth: u32) -> u32 {
    let of = |value| if depth < MAX_DEPTH { low_zeros(function, value, depth + 1) } else { 0 };
    let zeros = match (function.op(value), function.args(value)) {
        (Op::Const(bits), _) => bits.trailing_zeros(),
        (Op::Context | Op::Frame, _) => 2,
        (Op::Add | Op::Sub | Op::Or | Op::Xor, &[a, b]) => of(a).min(of(b)),
        (Op::And, &[a, b]) => of(a).max(of(b)),
        (Op::Mul, &[a, b]) => of(a) + of(b),
        (Op::Shl, &[a, count]) => {
            of(a) + function.as_constant(count).map_or(0, |bits| bits as u32 % function.ty(a).bits())
        }
        _ => 0,
    };
    zeros.min(2)
}

pub fn align_accesses(function: &mut Function) {
    expand(function, |builder, inst| {
        let (Op::Load(access) | Op::Store(access)) = builder.function.op(inst) else { return Expansion::Keep };
        // Nothing needs more than the alignment of a word.
        let needed = access.bytes.min(4);
        if access.align >= needed {
            return Expansion::Keep;
        }
        let (pointer, stored) = (builder.function.args(inst)[0], builder.function.args(inst).get(1).copied());
        let whole = |builder: &mut Builder| transfer(builder, Access { align: needed, ..access }, pointer, stored);
        let known = low_zeros(builder.function, pointer, 0).min(access.offset.trailing_zeros());
        let loaded = if known >= needed.ilog2() {
            whole(builder)
        } else if needed == 2 {
            by_bytes(builder, access, pointer, stored)
        } else {
            let address = builder.binary_with(Op::Add, pointer, access.offset as u64);
            let low_bits = builder.binary_with(Op::And, address, 3);
            let [aligned, misaligned, join] = [(); 3].map(|()| builder.function.add_block(&[]));
            builder.end(Terminator::branch(low_bits, Edge::cold(misaligned, &[]), Edge::new(aligned, &[])));
            for block in [aligned, misaligned] {
                builder.block = block;
                let loaded = if block == aligned { whole(builder) } else { by_bytes(builder, access, pointer, stored) };
                builder.jump(join, loaded.as_slice());
            }
            builder.block = join;
            stored.is_none().then(|| builder.function.add_param(join, Type::I32))
        };
        loaded.map_or(Expansion::Drop, Expansion::Into)
    });
}

/// Emits a store of `stored` if there is such a value, and otherwise a load, whose result is returned.
fn transfer(builder: &mut Builder, access: Access, pointer: Value, stored: Option<Value>) -> Option<Value> {
    stored.into_iter().for_each(|value| builder.store(access, pointer, value));
    stored.is_none().then(|| builder.load(Type::I32, access, pointer))
}

fn by_bytes(builder: &mut Builder, access: Access, pointer: Value, stored: Option<Value>) -> Option<Value> {
    let mut loaded = None;
    for index in 0..access.bytes {
        let shift = |builder: &mut Builder, op, value| match index {
            0 => value,
            _ => builder.binary_with(op, value, 8 * u64::from(index)),
        };
        let piece = Access { signed: access.signed && index + 1 == access.bytes, ..access.piece(1, index) };
        let stored = stored.map(|value| shift(builder, Op::ShrU, value));
        if let Some(byte) = transfer(builder, piece, pointer, stored) {
            let byte = shift(builder, Op::Shl, byte);
            loaded = Some(loaded.map_or(byte, |lower| builder.binary(Op::Or, lower, byte)));
        }
    }
    loaded
}
