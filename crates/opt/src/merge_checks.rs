//! Merges the bounds checks in a block whose addresses share a base.
//!
//! The checks all pass exactly when their whole span is in bounds. If no side effect lies between them, the first is
//! widened. Otherwise a guard tests the span, and if the guard fails, a cold copy of the code runs with the original
//! checks, up to the trap that is then certain.
//!
//! A test of an address's sign is taken as a check of one byte against a size of 2^31, which it equals for any address.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Builder, Edge, Function, Op, Terminator, Trap, Type, Value};
use planish_target::TargetSpec;
use rustc_hash::FxHashMap;

use crate::alias::{split_constant, split_last_constant};
use crate::edit::Copier;
use crate::{Context, Level};

const MAX_SPAN: i64 = 1 << 20;
/// How many instructions may be copied for each check that a guard saves.
const COPIES_PER_CHECK: usize = 24;

/// How many i32s are not negative. No memory of a 32-bit target has more bytes.
const NOT_NEGATIVE: u64 = 1 << 31;

type Wanted<'a> = &'a dyn Fn(Op) -> bool;

/// Checks of one base against one size.
#[derive(Clone)]
struct Group {
    base: Value,
    /// `None` if all are tests of the sign.
    size: Option<Value>,
    span: Range<i64>,
    /// The address at the span's start.
    lowest: Value,
    /// Positions in the block.
    members: Vec<usize>,
}

pub fn merge_checks(function: &mut Function, context: &Context) {
    // A check that is left to guard pages, or to the shared code of its access, is free already.
    let is_shared = context.level == Level::Size && context.target.tuning.shares_accesses;
    let is_explicit = |op| match op {
        Op::Bounds { memory, .. } => !context.is_guarded(memory) && !is_shared,
        _ => op == Op::TrapIf(Trap::MemoryOutOfBounds) && context.target.has_pairs(),
    };
    if !function.ops().any(is_explicit) {
        return;
    }
    let (mut positions, cold) = (SecondaryMap::new(), crate::heat::blocks_not_worth_copying(function));
    for block in function.blocks.keys() {
        // A widened check could not say which of its accesses has failed.
        if context.runtime.traps.recorder.is_none() {
            widen_first_checks(function, block, &is_explicit);
        }
        if context.level == Level::Speed && !cold[block] {
            add_guards(function, context, block, &is_explicit, &mut positions);
        }
    }
}

/// The address, the constant extent and the size of a check.
fn as_check(function: &Function, inst: Value) -> Option<(Value, u64, Option<Value>)> {
    match (function.op(inst), function.args(inst)) {
        (Op::Bounds { .. }, &[address, extent, size]) => Some((address, function.as_constant(extent)?, Some(size))),
        (Op::TrapIf(Trap::MemoryOutOfBounds), &[test]) => match (function.op(test), function.args(test)) {
            (Op::LtS, &[address, zero]) if function.as_constant(zero) == Some(0) && function.ty(zero) == Type::I32 => {
                Some((address, 1, None))
            }
            _ => None,
        },
        _ => None,
    }
}

/// The groups of two or more `wanted` checks. No group spans an instruction for which `ends` holds.
fn groups(function: &Function, insts: &[Value], wanted: Wanted, ends: impl Fn(Op) -> bool) -> Vec<Group> {
    let mut found: Vec<Group> = Vec::new();
    let mut open: FxHashMap<(Value, Option<Value>), usize> = FxHashMap::default();
    // By base, its latest group that has a size.
    let mut sized: FxHashMap<Value, usize> = FxHashMap::default();
    for (at, &inst) in insts.iter().enumerate() {
        if ends(function.op(inst)) && !open.is_empty() {
            (open, sized) = Default::default();
        }
        let Some((address, extent, size)) = as_check(function, inst).filter(|_| wanted(function.op(inst))) else {
            continue;
        };
        let (Some(base), offset) = split_constant(function, address) else { continue };
        let (Ok(start), Ok(extent)) = (i32::try_from(function.ty(address).signed(offset)), u32::try_from(extent))
        else {
            continue;
        };
        let span = i64::from(start)..i64::from(start) + i64::from(extent);
        let fits = |group: &&mut Group| group.span.end.max(span.end) - group.span.start.min(span.start) < MAX_SPAN;
        // Below another check's end, a test of the sign is as good as a whole check.
        let above = sized.get(&base).filter(|&&index| size.is_none() && span.end <= found[index].span.end);
        if let Some(group) = above.or(open.get(&(base, size))).map(|&index| &mut found[index]).filter(fits) {
            group.lowest = if span.start < group.span.start { address } else { group.lowest };
            group.span = group.span.start.min(span.start)..group.span.end.max(span.end);
            group.members.push(at);
        } else {
            open.insert((base, size), found.len());
            sized.extend(size.map(|_| (base, found.len())));
            found.push(Group { base, size, span, lowest: address, members: vec![at] });
        }
    }
    // Two tests of the sign are as quick as a comparison that needs its limit in a register, and smaller.
    found.retain(|group| group.members.len() > if group.size.is_some() { 1 } else { 2 });
    found
}

impl Group {
    fn bytes(&self) -> u64 {
        (self.span.end - self.span.start) as u64
    }

    /// The address at the span's start, recomputed unless the existing value is available.
    fn start(&self, builder: &mut Builder, is_available: impl Fn(Value) -> bool) -> Value {
        match split_last_constant(builder.function, self.lowest) {
            _ if is_available(self.lowest) || self.lowest == self.base => self.lowest,
            (Some(pointer), offset) if is_available(pointer) => builder.binary_with(Op::Add, pointer, offset),
            _ => builder.binary_with(Op::Add, self.base, self.span.start as u64),
        }
    }

    fn last(&self) -> usize {
        self.members[self.members.len() - 1]
    }
}

fn widen_first_checks(function: &mut Function, block: Block, wanted: Wanted) {
    let is_observable =
        |op: Op| op.has_effect() && !matches!(op, Op::Bounds { .. } | Op::TrapIf(Trap::MemoryOutOfBounds));
    let groups = groups(function, &function.blocks[block].insts, wanted, is_observable);
    if groups.is_empty() {
        return;
    }
    let member_of: FxHashMap<usize, &Group> =
        groups.iter().flat_map(|group| group.members.iter().map(move |&at| (at, group))).collect();
    for (at, inst) in std::mem::take(&mut function.blocks[block].insts).into_iter().enumerate() {
        if let Some(group) = member_of.get(&at) {
            if at != group.members[0] {
                continue;
            }
            let (own, ..) = as_check(function, inst).expect("it is a member");
            let (pointer, mut builder) = (split_last_constant(function, own).0, Builder::new(function, block));
            let start = group.start(&mut builder, |value| value == own || Some(value) == pointer);
            let ty = builder.function.ty(start);
            function.values[inst].args = match group.size {
                Some(size) => [start, builder.constant(ty, group.bytes()), size][..].into(),
                None => {
                    let limit = builder.constant(ty, NOT_NEGATIVE - group.bytes());
                    [builder.binary(Op::LtU, limit, start)][..].into()
                }
            };
        }
        function.blocks[block].insts.push(inst);
    }
}

/// Groups whose guards are emitted together and share one cold copy.
struct GuardSite {
    copied: Range<usize>,
    groups: Vec<Group>,
    saved: usize,
}

/// `positions` is scratch space for the block and the position of each instruction.
fn add_guards(
    function: &mut Function,
    context: &Context,
    first: Block,
    wanted: Wanted,
    positions: &mut SecondaryMap<Value, Option<(Block, usize)>>,
) {
    let insts = function.blocks[first].insts.clone();
    let groups = groups(function, &insts, wanted, Op::is_call);
    insts.iter().enumerate().for_each(|(at, &inst)| positions[inst] = Some((first, at)));
    let is_before = |value: Value, at: usize| positions[value].is_none_or(|(home, own)| home != first || own < at);
    let mut sites: Vec<GuardSite> = Vec::new();
    let fits = |group: &Group| group.size.is_none() || least_size(function, insts[group.members[0]]) >= group.bytes();
    for group in groups.into_iter().filter(fits) {
        let (saved, end) = (group.members.len() - 1, group.last() + 1);
        match sites.last_mut() {
            Some(site)
                if group.members[0] < site.copied.end
                    && group.size.into_iter().chain([group.base]).all(|value| is_before(value, site.copied.start))
                    && end - site.copied.start <= COPIES_PER_CHECK * (site.saved + saved) =>
            {
                (site.copied.end, site.saved) = (site.copied.end.max(end), site.saved + saved);
                site.groups.push(group);
            }
            _ if end - group.members[0] <= COPIES_PER_CHECK * saved => {
                sites.push(GuardSite { copied: group.members[0]..end, groups: vec![group], saved });
            }
            _ => {}
        }
    }
    if sites.is_empty() {
        return;
    }

    let mut guarded = vec![false; insts.len()];
    let term = std::mem::take(&mut function.blocks[first].term);
    function.blocks[first].insts.clear();
    let mut builder = Builder::new(function, first);
    let mut sites = sites.into_iter().peekable();
    for (at, &inst) in insts.iter().enumerate() {
        if let Some(site) = sites.next_if(|site| site.copied.start == at) {
            let unproved = site.copied.clone().filter(|&at| !guarded[at]).map(|at| insts[at]);
            let exact = exact_copy(builder.function, unproved.collect());
            for group in &site.groups {
                let start = group.start(&mut builder, |value| is_before(value, at));
                guard(&mut builder, context, group, start, exact);
                group.members.iter().for_each(|&member| guarded[member] = true);
            }
        }
        if !guarded[at] {
            builder.function.blocks[builder.block].insts.push(inst);
        }
    }
    builder.end(term);
}

/// A lower bound on the memory size that a check compares with.
pub fn least_size(function: &Function, check: Value) -> u64 {
    let least = if let Op::Bounds { least, .. } = function.op(check) { least.into() } else { 0 };
    function.as_constant(function.args(check)[2]).unwrap_or(least)
}

/// Builds the cold copy of `insts`. The last is a check that must fail if reached, so it becomes a trap.
fn exact_copy(function: &mut Function, insts: Vec<Value>) -> Block {
    let (block, mut copier) = (function.add_block(&[]), Copier::default());
    let copies = insts[..insts.len() - 1].iter().map(|&inst| copier.inst(function, inst)).collect();
    let origin = function.values[insts[insts.len() - 1]].origin;
    let data = &mut function.blocks[block];
    (data.insts, data.term) = (copies, Terminator { origin, ..Terminator::trap(Trap::MemoryOutOfBounds) });
    block
}

/// The greatest number up to `limit` that a comparison takes as an immediate.
pub fn round_down(limit: u64, target: &TargetSpec) -> u64 {
    let dropped = target.immediate_span.map_or(0, |span| (u64::BITS - limit.leading_zeros()).saturating_sub(span));
    limit >> dropped << dropped
}

/// Branches to `exact` unless the group's span is in bounds, and leaves the builder on the in-bounds path.
fn guard(builder: &mut Builder, context: &Context, group: &Group, start: Value, exact: Block) {
    let (onward, ty) = (builder.function.add_block(&[]), builder.function.ty(start));
    let leave_above = |builder: &mut Builder, limit: Value, address: Value, to: Block| {
        let beyond = builder.binary(Op::LtU, limit, address);
        builder.end(Terminator::branch(beyond, Edge::cold(to, &[]), Edge::new(onward, &[])));
    };
    let size = group.size.unwrap_or_else(|| builder.constant(ty, NOT_NEGATIVE));
    let limit = match builder.function.as_constant(size) {
        None => builder.binary_with(Op::Sub, size, group.bytes()),
        Some(size) => {
            // A quick test passes nearly all addresses, with no register for the limit and no sum.
            let limit = size - group.bytes();
            let field = context.runtime.memories.as_field(builder.function, start).filter(|it| u64::from(it.1) < limit);
            let (pointer, offset) = field.filter(|_| context.target.has_pairs()).unwrap_or((start, 0));
            let near = round_down(limit - u64::from(offset), context.target);
            if near != limit {
                let (near, exact_test) = (builder.constant(ty, near), builder.function.add_block(&[]));
                leave_above(builder, near, pointer, exact_test);
                builder.block = exact_test;
            }
            builder.constant(ty, limit)
        }
    };
    leave_above(builder, limit, start, exact);
    builder.block = onward;
}
