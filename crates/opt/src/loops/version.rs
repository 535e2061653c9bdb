//! Loop versioning: checks the bounds of a loop's accesses once, before the loop runs.
//!
//! If an address has a constant stride and an exit test bounds the iterations, a guard computes the whole range that
//! the loop may access. An index that is a byte or is masked widens that range to its whole table.
//! If that range is in bounds, the loop runs without those checks. Otherwise a cold copy runs with
//! all checks, so a trap occurs exactly where it would have. The same guard tests alignment, where the target needs it.

use std::ops::Range;

use planish_ir::{Block, Builder, Edge, Exit, Function, Op, Terminator, Type, Value, Weight};
use planish_target::{Action, TargetSpec};
use rustc_hash::FxHashSet;

use super::affine::Affine;
use super::aligned::AlignedAccesses;
use super::close::close;
use super::counter::{self, ExitTest};
use super::nest::{InnerLoop, Nest};
use crate::edit::Copier;
use crate::merge_checks::{least_size, round_down};

const MAX_SPAN: i64 = 1 << 24;
/// How many instructions may be copied for each check that is removed from the loop.
const COPIES_PER_CHECK: usize = 60;
/// An index that could reach more than this part of a memory is not taken to be that of a table.
const TABLES_PER_MEMORY: i64 = 4;

/// Checks whose addresses differ by constants.
struct Group {
    address: Affine,
    stride: i32,
    size: Value,
    least: u64,
    span: Range<i64>,
    checks: Vec<Value>,
}

/// What a guard will test.
struct Plan {
    exit: Option<ExitTest>,
    groups: Vec<Group>,
    aligned: AlignedAccesses,
}

pub fn version_for_checks(function: &mut Function, target: &TargetSpec) {
    let Some(mut nest) = Nest::new(function) else { return };
    let unworthy = crate::heat::loops_not_worth_copying(function);
    nest.inner.retain(|inner| !unworthy[inner.header]);
    let worthwhile: Vec<bool> = nest.inner.iter().map(|inner| plan(function, &nest, inner, target).is_some()).collect();
    let mut worthwhile = worthwhile.into_iter();
    nest.inner.retain(|_| worthwhile.next() == Some(true));
    if nest.inner.is_empty() {
        return;
    }
    let closed = close(function, &mut nest, |_| true);
    for inner in nest.inner.iter().filter(|inner| closed[inner.id]) {
        if let Some(plan) = plan(function, &nest, inner, target) {
            version(function, target, inner, plan);
        }
    }
}

fn plan(function: &Function, nest: &Nest, inner: &InnerLoop, target: &TargetSpec) -> Option<Plan> {
    let test = counter::tests(function, &nest.cfg, &nest.dominators, &nest.loops, inner.id)
        .into_iter()
        .find(|test| test.bounds_trips(nest, inner))
        .filter(|test| !ends_in_two_trips(function, inner, test));
    let insts = || inner.blocks.iter().flat_map(|&block| &function.blocks[block].insts).copied();
    let branches =
        inner.blocks.iter().map(|&block| &function.blocks[block].term).filter(|term| term.exit == Exit::Branch);
    let tested: FxHashSet<Value> = branches.map(|term| term.args[0]).collect();
    let mut groups: Vec<Group> = Vec::new();
    for check in insts() {
        let (Op::Bounds { .. }, &[address, extent, size]) = (function.op(check), function.args(check)) else {
            continue;
        };
        let (Some((address, indices)), Some(extent)) =
            (Affine::with_indices(function, nest, inner, address), function.as_constant(extent))
        else {
            continue;
        };
        let (stride, start) = (address.stride(inner), i64::from(address.constant as i32));
        // A pointer that the loop tests may be null, and then the guard would always fail.
        let may_be_null = matches!(address.terms[..], [(pointer, 1)] if stride == 0 && tested.contains(&pointer));
        if may_be_null || !nest.is_invariant(inner, size) || (stride != 0 && test.is_none()) {
            continue;
        }
        let span = start + indices.start()..start + indices.end() + extent as i64;
        // A table that is not wholly in bounds would fail the guard every time, and the other groups with it.
        if indices != (0..=0)
            && (address.terms.is_empty()
                || span.end - span.start > least_size(function, check) as i64 / TABLES_PER_MEMORY)
        {
            continue;
        }
        match groups.iter_mut().find(|group| group.address.terms == address.terms && group.size == size) {
            Some(group) => {
                group.span = group.span.start.min(span.start)..group.span.end.max(span.end);
                group.checks.push(check);
            }
            None => groups.push(Group {
                address,
                stride,
                size,
                least: least_size(function, check),
                span,
                checks: vec![check],
            }),
        }
    }
    groups.retain(|group| group.bytes(true) < MAX_SPAN.min(group.least as i64));
    let is_strict = target.memory.unaligned.is_strict();
    let aligned = if is_strict { AlignedAccesses::of(function, nest, inner, &tested) } else { Default::default() };
    let saved = groups.iter().map(|group| group.checks.len()).sum::<usize>() + aligned.count();
    (saved > 0 && !inner.has_calls && insts().count() <= COPIES_PER_CHECK * saved).then_some(Plan {
        exit: test,
        groups,
        aligned,
    })
}

/// Such a loop gains nothing from a guard, and later passes may fold away the counter that the guard relies on.
fn ends_in_two_trips(function: &Function, inner: &InnerLoop, test: &ExitTest) -> bool {
    let (step, start) = (inner.step(test.counter).expect("it is a counter"), inner.at_start(function, test.counter));
    let to_limit = test.limit.and_then(|limit| Affine::constant_difference(function, limit, start));
    let to_zero = function.as_constant(start).filter(|_| step < 0 && matches!(test.op, Op::LtU | Op::LeU));
    let distance = to_limit.or(to_zero.map(|start| (start as u32).wrapping_neg()));
    distance.is_some_and(|it| (0..=1).contains(&((i64::from(it as i32) - test.offset) / step)))
}

impl Group {
    /// The bytes that one iteration may access, or two consecutive iterations.
    fn bytes(&self, two_iterations: bool) -> i64 {
        self.span.end - self.span.start + if two_iterations { i64::from(self.stride).abs() } else { 0 }
    }
}

pub(super) struct Guard<'a> {
    pub builder: Builder<'a>,
    pub checked_loop: Block,
    /// Those of the edge to the checked loop, and of the edge onward.
    pub weights: [Weight; 2],
    pub target: &'a TargetSpec,
}

impl Guard<'_> {
    /// Takes the checked loop if `a op b`.
    pub fn fall_back_if(&mut self, op: Op, a: Value, b: Value) {
        let (condition, onward) = (self.builder.binary(op, a, b), self.builder.function.add_block(&[]));
        let edge = |to, weight| Edge::weighted(to, &[], weight);
        let [back, on] = self.weights;
        self.builder.end(Terminator::branch(condition, edge(self.checked_loop, back), edge(onward, on)));
        self.builder.block = onward;
    }

    /// Emits a bound on how often the back edge is taken. Also returns whether the real count may exceed it by one.
    pub fn back_edges(&mut self, inner: &InnerLoop, test: &ExitTest) -> (Value, bool) {
        let step = inner.step(test.counter).expect("the test is of a counter");
        let builder = &mut self.builder;
        let zero = builder.constant(Type::I32, 0);
        let first = builder.binary_with(Op::Add, inner.at_start(builder.function, test.counter), test.offset as u64);
        let limit = test.limit.unwrap_or(zero);
        let (from, to) = if step > 0 { (first, limit) } else { (limit, first) };
        let distance = match Affine::constant_difference(builder.function, to, from) {
            Some(constant) => builder.constant(Type::I32, constant.into()),
            None => builder.binary(Op::Sub, to, from),
        };
        let iterations = builder.binary_with(Op::DivU, distance, step.unsigned_abs());
        // The isolation check must see each extent as a multiple of this very number.
        let iterations = builder.inst(Op::Opaque, Type::I32, &[iterations]);
        if test.op == Op::Ne {
            // With a word of 32 bits, the isolation check must see a product, as it does where a remainder is expanded.
            let is_kept =
                self.target.has_pairs() && (self.target.actions)(Op::RemU, Type::I32, Type::I32) == Action::Native;
            let (a, b) = if is_kept {
                let quotient = builder.binary_with(Op::DivU, distance, step.unsigned_abs());
                (distance, builder.binary_with(Op::Mul, quotient, step.unsigned_abs()))
            } else {
                (builder.binary_with(Op::RemU, distance, step.unsigned_abs()), zero)
            };
            self.fall_back_if(Op::Ne, a, b);
            return (iterations, false);
        }
        // The tested sum may pass the limit by this much, and must not wrap in doing so.
        let overshoot = step.unsigned_abs() - u64::from(matches!(test.op, Op::LtS | Op::LtU));
        let (less, lowest) =
            if matches!(test.op, Op::LtS | Op::LeS) { (Op::LtS, Type::I32.sign_bit()) } else { (Op::LtU, 0) };
        if step > 0 {
            let highest = builder.constant(Type::I32, lowest.wrapping_sub(1 + overshoot));
            self.fall_back_if(less, highest, limit);
        } else {
            let lowest = builder.constant(Type::I32, lowest + overshoot);
            self.fall_back_if(less, limit, lowest);
        }
        (iterations, overshoot > 0)
    }

    fn cover(&mut self, inner: &InnerLoop, test: Option<ExitTest>, groups: &[Group]) {
        let moving = || groups.iter().filter(|group| group.stride != 0);
        let counted = test.filter(|_| moving().next().is_some()).map(|test| self.back_edges(inner, &test));
        let (iterations, one_more) = counted.unwrap_or_else(|| (self.builder.constant(Type::I32, 0), false));
        // Groups with the same stride and size use the same extent, so that their `room` is a common subexpression.
        let bytes = |group: &Group| {
            let alike = groups.iter().filter(|other| other.stride == group.stride && other.size == group.size);
            alike.map(|other| other.bytes(one_more) as u64).max().expect("it is like itself")
        };
        // With at most this many iterations, the subtractions that compute `room` cannot wrap.
        if let Some(most) =
            moving().map(|group| (group.least - bytes(group)) / u64::from(group.stride.unsigned_abs())).min()
        {
            let most = self.builder.constant(Type::I32, round_down(most, self.target));
            self.fall_back_if(Op::LtU, most, iterations);
        }
        for group in groups {
            let builder = &mut self.builder;
            let behind = if one_more { group.stride.min(0) } else { 0 };
            let constant = (group.span.start + i64::from(behind)) as u32;
            let start = Affine { constant, ..group.address.clone() }.at_start(builder, inner);
            let travel = builder.binary_with(Op::Mul, iterations, group.stride.unsigned_abs().into());
            let lowest = if group.stride < 0 { builder.binary(Op::Sub, start, travel) } else { start };
            let room = builder.binary_with(Op::Sub, group.size, bytes(group));
            let room = builder.binary(Op::Sub, room, travel);
            self.fall_back_if(Op::LtU, room, lowest);
        }
    }
}

fn version(function: &mut Function, target: &TargetSpec, inner: &InnerLoop, Plan { exit, groups, aligned }: Plan) {
    let mut copier = Copier::default();
    copier.blocks(function, &inner.blocks);
    let copies: FxHashSet<Block> = copier.blocks.values().copied().collect();
    for &copy in &copies {
        let edges = function.blocks[copy].term.edges.iter_mut();
        edges.filter(|edge| copies.contains(&edge.to)).for_each(|edge| edge.weight = Weight::COLD);
    }
    let entry = function.blocks[inner.preheader].term.edges[0].clone();
    let checked_loop = function.add_block(&[]);
    function.blocks[checked_loop].term = Terminator::jump(Edge::cold(copier.blocks[&inner.header], &entry.args));

    let first = function.add_block(&[]);
    let mut guard = Guard {
        builder: Builder::new(function, first),
        checked_loop,
        weights: [Weight::COLD, Weight::UNKNOWN],
        target,
    };
    guard.cover(inner, exit, &groups);
    aligned.guard(&mut guard, inner);
    guard.builder.end(Terminator::jump(entry));
    function.blocks[inner.preheader].term = Terminator::jump(Edge::new(first, &[]));

    let mut covered: Vec<Value> = groups.iter().flat_map(|group| group.checks.iter().copied()).collect();
    covered.sort_unstable();
    for &block in &inner.blocks {
        function.blocks[block].insts.retain(|inst| covered.binary_search(inst).is_err());
    }
}
