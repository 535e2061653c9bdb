//! What a debugger needs to know of each address in a finished function: its origin, and the state of its frame.

use cranelift_entity::SecondaryMap;
use planish_ir::{FuncId, Origin};

use crate::Flow;

/// For each function, the origins from [`crate::At::split`]. Functions that a back end generates have no entry.
pub type Origins = SecondaryMap<FuncId, Option<Vec<Origin>>>;

/// What an instruction does to the frame.
#[derive(Clone, Debug, Default)]
pub struct StackEffect {
    /// The bytes that the instruction allocates on the stack. Negative if it frees them.
    pub growth: i64,
    /// The DWARF number of each register that the instruction saves, with its offset from the new stack pointer.
    pub saves: Vec<(u16, i64)>,
}

pub trait Traced: Flow {
    /// The bytes that a call puts on the stack.
    const CALL_BYTES: i64 = 0;

    fn stack_effect(&self) -> StackEffect;
}

/// Distances count down from the caller's stack pointer before the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameChange {
    /// The distance of the stack pointer.
    Depth(i64),
    /// The caller's value of a register is at this distance.
    Saved(u16, i64),
    /// The register holds the caller's value again.
    Restored(u16),
}

/// The debug information of one function. Offsets in the lists are from the start of the function, and ascend.
#[derive(Clone, Debug)]
pub struct Trace {
    pub id: FuncId,
    /// In `.text`.
    pub offset: u64,
    pub size: u64,
    /// Each origin applies up to the next offset. If the list is not empty, its first offset is 0.
    pub origins: Vec<(u32, Origin)>,
    pub frame: Vec<(u32, FrameChange)>,
}

impl Trace {
    /// `starts` has the offset of each instruction. `origins` is as [`crate::At::split`] gives it.
    pub fn new<I: Traced>(id: FuncId, insts: &[I], origins: &[Origin], starts: &[u32]) -> Trace {
        Trace { id, offset: 0, size: 0, origins: rows(insts, origins, starts), frame: frame_changes(insts, starts) }
    }

    pub fn origin_at(&self, offset: u32) -> Origin {
        let row = self.origins.partition_point(|&(start, _)| start <= offset).checked_sub(1);
        row.map_or(Origin::NONE, |row| self.origins[row].1)
    }
}

/// An instruction with no origin, such as a move, takes the origin of the next instruction in its block, or else of the
/// previous instruction.
fn rows<I: Flow>(insts: &[I], origins: &[Origin], starts: &[u32]) -> Vec<(u32, Origin)> {
    let (mut filled, mut next) = (origins.to_vec(), Origin::NONE);
    for (inst, origin) in insts.iter().zip(&mut filled).rev() {
        next = if inst.as_label().is_some() || *origin != Origin::NONE { *origin } else { next };
        *origin = next;
    }
    let mut rows: Vec<(u32, Origin)> = Vec::new();
    for (origin, &start) in filled.into_iter().zip(starts).filter(|&(origin, _)| origin != Origin::NONE) {
        rows.pop_if(|last| last.0 == start);
        match rows.last() {
            Some(last) if last.1 == origin => {}
            Some(_) => rows.push((start, origin)),
            None => rows.push((0, origin)),
        }
    }
    rows
}

/// Only the entry block has a prologue, and no epilogue contains a label, so the frame is the same at every later
/// label.
fn frame_changes<I: Traced>(insts: &[I], starts: &[u32]) -> Vec<(u32, FrameChange)> {
    let (mut changes, mut saved) = (Vec::new(), Vec::<(u16, i64)>::new());
    let (mut depth, mut whole) = (I::CALL_BYTES, None);
    for (inst, &end) in insts.iter().zip(starts.iter().skip(1)).skip_while(|(inst, _)| inst.as_label().is_some()) {
        let StackEffect { growth, saves } = inst.stack_effect();
        let after = if inst.as_label().is_some() { *whole.get_or_insert(depth) } else { depth + growth };
        changes.extend((after != depth).then_some((end, FrameChange::Depth(after))));
        for &(register, distance) in saved.iter().filter(|&&(_, distance)| (distance <= depth) != (distance <= after)) {
            let is_held = distance <= after;
            changes.push((
                end,
                if is_held { FrameChange::Saved(register, distance) } else { FrameChange::Restored(register) },
            ));
        }
        for (register, offset) in saves.into_iter().filter(|_| whole.is_none()) {
            if saved.iter().all(|&(other, _)| other != register) {
                saved.push((register, after - offset));
                changes.push((end, FrameChange::Saved(register, after - offset)));
            }
        }
        depth = after;
    }
    changes
}
