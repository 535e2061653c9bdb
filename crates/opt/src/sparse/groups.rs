//! Finds the accesses and checks in a block that one look-up in the cache of translations can serve.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Function, Op, SparseMemory, Value};
use rustc_hash::FxHashMap;

use super::{Key, Pointer, checked, is_sparse, pointers};
use crate::alias::split_constant;
use crate::edit::Copier;

/// A translation is not kept for longer than so many instructions with no use, since it takes a register.
const LONGEST_WAIT: usize = 48;
/// All groups end after so many instructions, which bounds what passes from a quick path to its cold copy.
const LONGEST_RUN: usize = 192;
const TAIL: i64 = SparseMemory::TAIL as i64;

/// A use of a pointer: the argument of the instruction at a position in the block, which is the base plus `offset`.
#[derive(Clone, Copy)]
pub struct Member {
    pub position: usize,
    pub argument: usize,
    pub offset: i64,
}

/// Members whose bytes all lie within a tail of the start of the span.
pub struct Group {
    /// A group with no base has constant addresses that start in one granule, and its span starts with that.
    pub base: Option<Value>,
    pub span: Range<i64>,
    pub members: Vec<Member>,
}

impl Group {
    pub fn positions(&self) -> Range<usize> {
        self.members[0].position..self.members[self.members.len() - 1].position + 1
    }

    /// The operations of the members that are not checks.
    pub fn accesses(&self, function: &Function, insts: &[Value]) -> impl Iterator<Item = Op> {
        self.members.iter().map(|member| function.op(insts[member.position])).filter(|&op| is_sparse(op))
    }

    /// The address at an offset from the base, in one copy of the block.
    pub fn key(&self, copier: &Copier, offset: i64) -> Key {
        Key { base: self.base.map(|base| copier.value(base)), offset: offset as i32 }
    }
}

/// What an argument of an instruction accesses or checks. The argument is the base plus `offset`.
struct Reach {
    argument: usize,
    base: Option<Value>,
    offset: i64,
    bytes: Range<i64>,
}

fn reaches(function: &Function, inst: Value) -> impl Iterator<Item = Reach> {
    let check = checked(function, inst).filter(|check| check.bytes <= SparseMemory::TAIL.into());
    pointers(function, inst).chain(check).map(|Pointer { argument, address, offset: displacement, bytes }| {
        let (base, constant) = split_constant(function, address);
        let [offset, start] = [0, displacement].map(|it| i64::from((constant as i32).wrapping_add(it)));
        Reach { argument, base, offset, bytes: start..start + bytes as i64 }
    })
}

/// For each base, the offsets at which its groups start. They are chosen for the whole function, so that groups in
/// different blocks look up the same addresses.
pub struct Windows(FxHashMap<Value, Vec<i64>>);

impl Windows {
    pub fn of(function: &Function, rare: &SecondaryMap<Block, bool>) -> Windows {
        let insts = function.blocks.iter().filter(|&(block, _)| !rare[block]).flat_map(|(_, data)| &data.insts);
        let all = insts.flat_map(|&inst| reaches(function, inst));
        let mut all = Vec::from_iter(all.filter_map(|it| Some((it.base?, it.bytes.start, it.bytes.end))));
        all.sort_unstable();
        let mut windows: FxHashMap<Value, Vec<i64>> = FxHashMap::default();
        for (base, start, end) in all {
            let starts = windows.entry(base).or_default();
            if starts.last().is_none_or(|last| end > last + TAIL) {
                starts.push(Windows::first(start..end));
            }
        }
        Windows(windows)
    }

    /// Looking up the base itself saves an addition.
    fn first(bytes: Range<i64>) -> i64 {
        if bytes.end <= TAIL { bytes.start.min(0) } else { bytes.start }
    }

    fn start_for(&self, Reach { base, bytes, .. }: &Reach) -> i64 {
        let Some(base) = base else { return bytes.start - bytes.start.rem_euclid(SparseMemory::GRANULE.into()) };
        let starts = self.0.get(base).map_or(&[][..], Vec::as_slice);
        let first = starts.get(starts.partition_point(|start| start + TAIL < bytes.end));
        first.copied().filter(|&start| start <= bytes.start).unwrap_or_else(|| Windows::first(bytes.clone()))
    }
}

/// The groups that have an access, in the order of their first members. None spans what may move the memory's parts,
/// but for the accesses that are members of some group.
pub fn find(function: &Function, windows: &Windows, insts: &[Value]) -> Vec<Group> {
    let (mut groups, mut run_start): (Vec<Group>, _) = (Vec::new(), 0);
    let mut open: FxHashMap<(Option<Value>, i64), usize> = FxHashMap::default();
    for (position, &inst) in insts.iter().enumerate() {
        let op = function.op(inst);
        let moves = op.is_call() || (is_sparse(op) && pointers(function, inst).next().is_none());
        if open.is_empty() || moves || position - run_start >= LONGEST_RUN {
            (open, run_start) = (FxHashMap::default(), position);
        }
        for reach in reaches(function, inst) {
            let (start, Reach { argument, base, offset, bytes }) = (windows.start_for(&reach), reach);
            let is_recent = |index: &usize| position < groups[*index].positions().end + LONGEST_WAIT;
            let index = open.get(&(base, start)).copied().filter(is_recent).unwrap_or(groups.len());
            if index == groups.len() {
                open.insert((base, start), index);
                groups.push(Group { base, span: start..start, members: Vec::new() });
            }
            groups[index].span.end = groups[index].span.end.max(bytes.end);
            groups[index].members.push(Member { position, argument, offset });
        }
    }
    groups.retain(|group| group.accesses(function, insts).next().is_some());
    groups
}
