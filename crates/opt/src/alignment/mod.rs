//! Keeps every machine access aligned, for targets on which a misaligned one may fault.
//!
//! A guest's hints of alignment cannot be trusted, though they nearly always hold. So an access costs least where
//!
//! 1. `low_bits` knows its address to be aligned, across the whole program; or else
//! 2. its loop's guard has tested that (`loops/aligned.rs`); or else
//! 3. one test serves a run of accesses in its block, and a cold copy of the run takes any address (`runs`).
//!
//! Where the hint itself says that an access may be misaligned, no guard relies on it, and the copy goes by bytes in line.
//! Code that is not for speed has no tests, and takes any address in place.

mod low_bits;
mod runs;

use planish_ir::{Access, Builder, Function, Op, Type, Value};
use planish_target::{TargetSpec, Unaligned};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use low_bits::{Boundaries, note_known_alignment};
pub use runs::root_of;

use crate::Level;
use crate::edit::{Expansion, expand, use_counts};

type Pieces = SmallVec<[Value; 4]>;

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
pub fn align_accesses(function: &mut Function, level: Level, target: &TargetSpec) {
    if level == Level::Speed {
        runs::test_runs(function);
    }
    let (uses, rare) = (use_counts(function), function.rare_blocks());
    // The pieces of each load that has one user, which may be a store of the same pieces.
    let mut loaded: FxHashMap<Value, Pieces> = FxHashMap::default();
    expand(function, |builder, inst| {
        let Some(access) = doubtful(builder.function, inst) else { return Expansion::Keep };
        let is_frequent = access.is_packed && level == Level::Speed && !rare[builder.block];
        let is_emulated = match target.memory.unaligned {
            Unaligned::Emulated => access.bytes == 4 && !is_frequent,
            Unaligned::EmulatedWithHalfwords => access.bytes == 4 || level == Level::Size,
            _ => false,
        };
        if is_emulated || (level == Level::Size && target.tuning.shares_accesses) {
            return Expansion::Keep;
        }
        let (pointer, count) = (builder.function.args(inst)[0], access.bytes / access.align);
        let piece = |index| Access { signed: access.signed && index + 1 == count, ..access.piece(access.align, index) };
        let shifted = |builder: &mut Builder, op, value, index: u8| match index {
            0 => value,
            _ => builder.binary_with(op, value, 8 * u64::from(index * access.align)),
        };
        if let Some(&stored) = builder.function.args(inst).get(1) {
            let is_alike = |load: Access| (load.bytes, load.align) == (access.bytes, access.align);
            let pieces = loaded.get(&stored).filter(|_| doubtful(builder.function, stored).is_some_and(is_alike));
            for index in 0..count {
                let part =
                    pieces.map_or_else(|| shifted(builder, Op::ShrU, stored, index), |it| it[usize::from(index)]);
                builder.store(piece(index), pointer, part);
            }
            return Expansion::Drop;
        }
        let (mut pieces, mut whole) = (Pieces::new(), None);
        for index in 0..count {
            pieces.push(builder.load(Type::I32, piece(index), pointer));
            let part = shifted(builder, Op::Shl, pieces[usize::from(index)], index);
            whole = Some(whole.map_or(part, |lower| builder.binary(Op::Add, lower, part)));
        }
        loaded.extend((uses[inst] == 1).then_some((inst, pieces)));
        Expansion::Into(whole.expect("there are two pieces or more"))
    });
}
