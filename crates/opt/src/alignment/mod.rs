//! Keeps every machine access aligned, for targets on which a misaligned one may fault.
//!
//! A guest's hints of alignment cannot be trusted, though they nearly always hold. So an access costs least where
//!
//! 1. `low_bits` knows its address to be aligned, across the whole program; or else
//! 2. its loop's guard has tested that (`loops/aligned.rs`); or else
//! 3. one test serves a run of accesses in its block, and a cold copy of the run takes any address (`runs`).
//!
//! Code that is not for speed has no tests, and takes any address in place.

mod low_bits;
mod runs;

use planish_ir::{Access, Builder, Function, Op, Type, Value};
use planish_target::Unaligned;

pub use low_bits::{Boundaries, note_known_alignment};

use crate::Level;
use crate::edit::{Expansion, expand};

/// The access of an instruction that may be misaligned. Nothing needs more than the alignment of a word.
fn doubtful(function: &Function, inst: Value) -> Option<Access> {
    let (Op::Load(access) | Op::Store(access)) = function.op(inst) else { return None };
    (access.align < access.bytes.min(4)).then_some(access)
}

fn set_alignment(function: &mut Function, inst: Value, align: u8) {
    if let Op::Load(access) | Op::Store(access) = &mut function.values[inst].op {
        access.align = access.align.max(align.min(access.bytes));
    }
}

/// Runs after accesses are split into words.
pub fn align_accesses(function: &mut Function, level: Level, unaligned: Unaligned) {
    if level == Level::Speed {
        runs::test_runs(function);
    }
    expand(function, |builder, inst| match doubtful(builder.function, inst) {
        None => Expansion::Keep,
        Some(Access { bytes: 4, .. }) if unaligned == Unaligned::Emulated => Expansion::Keep,
        Some(Access { bytes, .. })
            if unaligned == Unaligned::EmulatedWithHalfwords && (bytes == 4 || level == Level::Size) =>
        {
            Expansion::Keep
        }
        Some(access) => {
            let (pointer, stored) = (builder.function.args(inst)[0], builder.function.args(inst).get(1).copied());
            in_pieces(builder, access, pointer, stored).map_or(Expansion::Drop, Expansion::Into)
        }
    });
}

/// Makes the access in pieces as large as its alignment. It stores `stored` if there is such a value, and otherwise
/// returns what it loads.
fn in_pieces(builder: &mut Builder, access: Access, pointer: Value, stored: Option<Value>) -> Option<Value> {
    let (mut loaded, count) = (None, access.bytes / access.align);
    for index in 0..count {
        let shift = |builder: &mut Builder, op, value| match index {
            0 => value,
            _ => builder.binary_with(op, value, 8 * u64::from(index * access.align)),
        };
        let piece = Access { signed: access.signed && index + 1 == count, ..access.piece(access.align, index) };
        if let Some(value) = stored {
            let part = shift(builder, Op::ShrU, value);
            builder.store(piece, pointer, part);
        } else {
            let part = builder.load(Type::I32, piece, pointer);
            let part = shift(builder, Op::Shl, part);
            loaded = Some(loaded.map_or(part, |lower| builder.binary(Op::Add, lower, part)));
        }
    }
    loaded
}
