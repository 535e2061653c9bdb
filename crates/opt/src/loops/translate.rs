//! Translates the addresses of a loop's accesses to a sparse memory once, before the loop runs.
//!
//! As in `version`, a guard computes the range that each group of addresses may cover. An address may also have an
//! index of a few bits, as a table's has. If each range lies in one piece, the loop runs on native pointers with no
//! checks. Otherwise a copy runs as it was, which is usual while it writes memory for the first time.
//!
//! Every write in the loop must be translated, to bytes that have RAM already. So nothing moves while it runs, and
//! nothing that it reads from flash is written.

use std::ops::Range;

use planish_ir::{Block, Builder, Edge, Function, Op, SparseMemory, SparseRoutine, Terminator, Type, Value, Weight};
use planish_target::TargetSpec;

use super::affine::{Affine, Terms};
use super::close::close;
use super::counter::{self, ExitTest};
use super::nest::{InnerLoop, Nest};
use super::version::Guard;
use crate::edit::Copier;
use crate::merge_checks::round_down;
use crate::sparse::{self, Key, Pointer};

/// Addresses that are further apart are likely to be of different arrays.
const LONGEST_GAP: i64 = 128;
const MAX_SPAN: i64 = 1 << 24;
/// The most bytes that an index may range over.
const LARGEST_TABLE: u32 = 1 << 13;
/// How many instructions may be copied for each access that is translated.
const COPIES_PER_ACCESS: usize = 60;
/// A loop is worth its guard if it would make so many look-ups for each range. Those that read flash cost far more.
const LOOK_UPS_PER_RANGE: usize = 4;
/// How often a test of the guard fails, and passes. The copy is not cold: it serves short loops and first writes.
const GUARD_ODDS: [u32; 2] = [1, 16];

/// A pointer of an instruction, with the constant part of its value.
struct Member {
    inst: Value,
    argument: usize,
    constant: i64,
}

/// Addresses that differ by small constants.
struct Group {
    /// The counters and the invariants.
    terms: Terms,
    /// The values that vary otherwise, and the most that they add.
    indices: Terms,
    spread: i64,
    stride: i32,
    span: Range<i64>,
    /// How far below the span a check starts. No address may wrap round on the way down to there.
    below: i64,
    is_written: bool,
    accesses: Vec<Member>,
    checks: Vec<Value>,
}

pub fn translate_loops(function: &mut Function, memory: &SparseMemory, target: &TargetSpec) {
    let Some(mut nest) = Nest::new(function) else { return };
    let unworthy = crate::heat::loops_not_worth_copying(function);
    let mut inner = std::mem::take(&mut nest.inner);
    inner.retain(|inner| !unworthy[inner.header] && plan(function, &nest, inner, memory).is_some());
    nest.inner = inner;
    if nest.inner.is_empty() {
        return;
    }
    let closed = close(function, &mut nest, |_| true);
    for inner in nest.inner.iter().filter(|inner| closed[inner.id]) {
        if let Some((test, groups)) = plan(function, &nest, inner, memory) {
            translate(function, memory, target, inner, test, &groups);
        }
    }
}

/// The largest that an i32 can be, by steps that the isolation check can take too.
fn largest(function: &Function, value: Value, depth: u32) -> u32 {
    let args = function.args(value);
    let of = |index: usize| if depth < 4 { largest(function, args[index], depth + 1) } else { u32::MAX };
    match (function.op(value), args.get(1).and_then(|&count| function.as_constant(count))) {
        (Op::Const(bits), _) => bits as u32,
        (Op::Load(access), _) if access.bytes < 4 && !access.signed => (1 << (8 * access.bytes)) - 1,
        (Op::And, _) => of(0).min(of(1)),
        (Op::Or | Op::Xor, _) => u32::MAX.checked_shr((of(0) | of(1)).leading_zeros()).unwrap_or(0),
        (Op::ShrU, Some(count)) => of(0) >> (count % 32),
        (Op::Shl, Some(count)) => of(0).saturating_mul(1 << (count % 32)),
        _ => u32::MAX,
    }
}

/// A group of no members for the pointer, with the constant part of the pointer's value.
fn describe(function: &Function, nest: &Nest, inner: &InnerLoop, pointer: &Pointer) -> Option<(Group, i64)> {
    let is_regular = |value| nest.is_invariant(inner, value) || inner.step(value).is_some();
    let is_index = |value| largest(function, value, 0) < LARGEST_TABLE;
    let mut address =
        Affine::expand(function, &[(pointer.address, 1)], is_regular, |it| is_regular(it) || is_index(it))?;
    let indices: Terms = address.terms.iter().copied().filter(|&(term, _)| !is_regular(term)).collect();
    address.terms.retain(|&mut (term, _)| is_regular(term));
    let spread: u64 = indices.iter().map(|&(it, factor)| u64::from(largest(function, it, 0)) * u64::from(factor)).sum();
    let (constant, stride) = (i64::from(address.constant as i32), address.stride(inner));
    let start = constant + i64::from(pointer.offset);
    let group = Group {
        terms: address.terms,
        indices,
        spread: spread as i64,
        stride,
        span: start..start + pointer.bytes as i64,
        below: 0,
        is_written: false,
        accesses: Vec::new(),
        checks: Vec::new(),
    };
    (spread < LARGEST_TABLE.into() && (spread == 0 || stride == 0)).then_some((group, constant))
}

fn plan(
    function: &Function,
    nest: &Nest,
    inner: &InnerLoop,
    memory: &SparseMemory,
) -> Option<(Option<ExitTest>, Vec<Group>)> {
    if inner.has_calls {
        return None;
    }
    let test = counter::tests(function, &nest.cfg, &nest.dominators, &nest.loops, inner.id)
        .into_iter()
        .find(|test| test.bounds_trips(nest, inner));
    let insts = || inner.blocks.iter().flat_map(|&block| &function.blocks[block].insts).copied();
    let is_alike = |a: &Group, b: &Group| a.terms == b.terms && a.indices == b.indices;
    let mut groups: Vec<Group> = Vec::new();
    for inst in insts().filter(|&inst| sparse::is_sparse(function.op(inst))) {
        let (is_load, mut pointers) =
            (matches!(function.op(inst), Op::Load(_)), sparse::pointers(function, inst).peekable());
        pointers.peek()?;
        for pointer in pointers {
            let described = describe(function, nest, inner, &pointer).filter(|it| it.0.stride == 0 || test.is_some());
            let (own, constant) = match described {
                Some(described) => described,
                None if is_load => continue,
                None => return None,
            };
            let gap = LONGEST_GAP + i64::from(own.stride).abs();
            let is_near = |it: &Group| own.span.start - it.span.end < gap && it.span.start - own.span.end < gap;
            let (span, found) = (own.span.clone(), groups.iter().position(|it| is_alike(it, &own) && is_near(it)));
            let index = found.unwrap_or_else(|| {
                groups.push(own);
                groups.len() - 1
            });
            let group = &mut groups[index];
            group.span = group.span.start.min(span.start)..group.span.end.max(span.end);
            group.is_written |= !is_load && pointer.argument == 0;
            group.accesses.push(Member { inst, argument: pointer.argument, constant });
        }
    }
    for (check, pointer) in insts().filter_map(|inst| Some((inst, sparse::checked(function, inst)?))) {
        let Some((own, _)) = describe(function, nest, inner, &pointer) else { continue };
        let covers = |it: &&mut Group| {
            is_alike(it, &own) && own.span.end <= it.span.end && it.span.start - own.span.start < 1 << 30
        };
        if let Some(group) = groups.iter_mut().filter(covers).min_by_key(|it| it.span.end) {
            group.below = group.below.max(group.span.start - own.span.start);
            group.checks.push(check);
        }
    }
    let saved: usize = groups.iter().map(|group| group.accesses.len()).sum();
    let fits = groups.iter().all(|group| group.bytes(true) < group.room(memory));
    (fits && saved > 0 && insts().count() <= COPIES_PER_ACCESS * saved).then_some((test, groups))
}

impl Group {
    /// The bytes that one iteration may access, or two consecutive iterations.
    fn bytes(&self, two_iterations: bool) -> i64 {
        self.span.end - self.span.start + self.spread + if two_iterations { i64::from(self.stride).abs() } else { 0 }
    }

    /// About how many look-ups an iteration would need for it.
    fn look_ups(&self) -> usize {
        self.accesses.len().div_ceil(2)
    }

    /// Whether it is looked for only in RAM. A few fields of a structure are seldom constants, and that is quicker.
    fn needs_ram(&self) -> bool {
        self.is_written || (self.stride == 0 && self.spread == 0 && !self.terms.is_empty())
    }

    /// The most bytes that its range may have.
    fn room(&self, memory: &SparseMemory) -> i64 {
        if self.needs_ram() { MAX_SPAN.min(memory.ram_bytes.into()) } else { MAX_SPAN }
    }
}

impl Guard<'_> {
    /// The native address of a range, which must all be in RAM.
    fn find_in_ram(&mut self, memory: &SparseMemory, lowest: Value, length: Value) -> Value {
        let builder = &mut self.builder;
        let found = builder.function.add_block(&[Type::I32]);
        if let Some(bytes) = builder.function.as_constant(length).filter(|&it| it <= SparseMemory::TAIL.into()) {
            let search = builder.function.add_block(&[]);
            let sum = sparse::translate(builder, memory, Key::of(lowest));
            sparse::require_hit(builder, memory, sum, bytes as u32, Edge::cold(search, &[]));
            builder.jump(found, &[sum]);
            builder.block = search;
        }
        let offset =
            builder.call(Op::Call(memory.routine(SparseRoutine::Resident)), &[lowest, length], &[Type::I32])[0];
        let ram = builder.constant(Type::I32, memory.ram_bytes.into());
        let highest = builder.binary(Op::Sub, ram, length);
        self.fall_back_if(Op::LtU, highest, offset);
        self.builder.jump(found, &[offset]);
        self.builder.block = found;
        let (context, offset) =
            (self.builder.function.floating(Op::Context, Type::I32), self.builder.function.blocks[found].params[0]);
        self.builder.binary(Op::Add, context, offset)
    }

    /// The native address of a range, which must all be in RAM or all in flash.
    fn find_anywhere(&mut self, memory: &SparseMemory, lowest: Value, length: Value) -> Value {
        let view = self.builder.call(Op::Call(memory.routine(SparseRoutine::View)), &[lowest, length], &[Type::I32; 2]);
        self.fall_back_if(Op::LtU, view[1], length);
        view[0]
    }

    /// Has a loop that ends on reaching a limit compute that from its number of trips, which the guard has shown to give
    /// the same. The isolation check could not always follow a limit of many terms once it is a native pointer.
    fn restate_limit(&mut self, inner: &InnerLoop, test: ExitTest, iterations: Value) {
        let builder = &mut self.builder;
        let limit = test.limit.filter(|&limit| test.op == Op::Ne && builder.function.as_constant(limit).is_none());
        let Some((limit, step)) = limit.zip(inner.step(test.counter)) else { return };
        let travel = builder.binary_with(Op::Mul, iterations, step as u64);
        let last = builder.binary(Op::Add, inner.at_start(builder.function, test.counter), travel);
        let restated = builder.binary_with(Op::Add, last, test.offset as u64);
        for &block in &inner.blocks {
            for inst in builder.function.blocks[block].insts.clone() {
                if matches!(builder.function.op(inst), Op::Eq | Op::Ne) {
                    let args = &mut builder.function.values[inst].args;
                    args.iter_mut().filter(|arg| **arg == limit).for_each(|arg| *arg = restated);
                }
            }
        }
    }

    /// Gives for each group the native address of the start of its span in the first iteration.
    fn find_all(
        &mut self,
        memory: &SparseMemory,
        inner: &InnerLoop,
        test: Option<ExitTest>,
        groups: &[Group],
    ) -> Vec<Value> {
        let moving = || groups.iter().filter(|group| group.stride != 0);
        let counted = test.filter(|_| moving().next().is_some()).map(|test| self.back_edges(inner, &test));
        let (iterations, one_more) = counted.unwrap_or_else(|| (self.builder.constant(Type::I32, 0), false));
        // With at most this many iterations, no length wraps round, or exceeds the RAM that it is taken from.
        let most = |it: &Group| (it.room(memory) - it.bytes(one_more)) as u64 / u64::from(it.stride.unsigned_abs());
        if let Some(most) = moving().map(most).min() {
            let least = (LOOK_UPS_PER_RANGE * groups.len() / groups.iter().map(Group::look_ups).sum::<usize>()) as u64;
            let [most, least] = [round_down(most, self.target), least].map(|it| self.builder.constant(Type::I32, it));
            self.fall_back_if(Op::LtU, most, iterations);
            self.fall_back_if(Op::LtU, iterations, least);
        }
        if let Some(test) = test.filter(|_| counted.is_some()) {
            self.restate_limit(inner, test, iterations);
        }
        let find = |group: &Group| {
            let (builder, stride) = (&mut self.builder, i64::from(group.stride));
            let behind = if one_more { stride.min(0) } else { 0 };
            let start = Affine { terms: group.terms.clone(), constant: (group.span.start + behind) as u32 };
            let (mut lowest, mut length) =
                (start.at_start(builder, inner), builder.constant(Type::I32, group.bytes(one_more) as u64));
            let travel = (stride != 0).then(|| builder.binary_with(Op::Mul, iterations, stride.unsigned_abs()));
            let descent = travel.filter(|_| stride < 0);
            length = travel.map_or(length, |travel| builder.binary(Op::Add, travel, length));
            lowest = descent.map_or(lowest, |descent| builder.binary(Op::Sub, lowest, descent));
            if group.below > 0 {
                let least = builder.constant(Type::I32, group.below as u64);
                self.fall_back_if(Op::LtU, lowest, least);
            }
            let find = if group.needs_ram() { Guard::find_in_ram } else { Guard::find_anywhere };
            let pointer = find(self, memory, lowest, length);
            let pointer = descent.map_or(pointer, |descent| self.builder.binary(Op::Add, pointer, descent));
            self.builder.binary_with(Op::Sub, pointer, behind as u64)
        };
        groups.iter().map(find).collect()
    }
}

/// `first` plus the terms, or less them.
fn sum(builder: &mut Builder, op: Op, first: Value, terms: impl IntoIterator<Item = (Value, u32)>) -> Value {
    terms.into_iter().fold(first, |sum, (term, factor)| {
        let part = builder.binary_with(Op::Mul, term, factor.into());
        builder.binary(op, sum, part)
    })
}

fn translate(
    function: &mut Function,
    memory: &SparseMemory,
    target: &TargetSpec,
    inner: &InnerLoop,
    test: Option<ExitTest>,
    groups: &[Group],
) {
    let mut copier = Copier::default();
    copier.blocks(function, &inner.blocks);
    let entry = function.blocks[inner.preheader].term.edges[0].clone();
    let [checked_loop, first]: [Block; 2] = std::array::from_fn(|_| function.add_block(&[]));
    function.blocks[checked_loop].term = Terminator::jump(Edge::new(copier.blocks[&inner.header], &entry.args));

    let mut guard = Guard {
        builder: Builder::new(function, first),
        checked_loop,
        weights: GUARD_ODDS.map(Weight::of_count),
        target,
    };
    let starts = guard.find_all(memory, inner, test, groups);
    let mut builder = guard.builder;
    let counters =
        |group: &Group| Terms::from_iter(group.terms.iter().copied().filter(|it| inner.step(it.0).is_some()));
    let anchor = |(group, start): (&Group, Value)| {
        let terms =
            Terms::from_iter(counters(group).into_iter().map(|it| (inner.at_start(builder.function, it.0), it.1)));
        // This keeps the guard's last block from being empty, so the loop's counters still have plain first values.
        let start = builder.inst(Op::Opaque, Type::I32, &[start]);
        sum(&mut builder, Op::Sub, start, terms)
    };
    let anchors = Vec::from_iter(groups.iter().zip(starts).map(anchor));
    builder.end(Terminator::jump(entry));
    function.blocks[inner.preheader].term = Terminator::jump(Edge::new(first, &[]));

    let mut members = Vec::from_iter((0..).zip(groups).flat_map(|(at, it)| it.accesses.iter().map(move |it| (it, at))));
    members.sort_by_key(|(member, _)| member.inst);
    let mut covered = Vec::from_iter(groups.iter().flat_map(|group| group.checks.iter().copied()));
    covered.sort_unstable();
    for &block in &inner.blocks {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let own =
                members[members.partition_point(|it| it.0.inst < inst)..].iter().take_while(|it| it.0.inst == inst);
            for &(member, index) in own {
                let (group, mut builder): (&Group, _) = (&groups[index], Builder::new(function, block));
                let terms = counters(group).into_iter().chain(group.indices.iter().copied());
                let pointer = sum(&mut builder, Op::Add, anchors[index], terms);
                sparse::point_at(
                    &mut builder,
                    inst,
                    member.argument,
                    pointer,
                    (member.constant - group.span.start) as i32,
                );
            }
            if covered.binary_search(&inst).is_err() {
                function.blocks[block].insts.push(inst);
            }
        }
    }
}
