//! Unrolls short counted loops, with one test for several trips.
//!
//! While the counter is far enough from its limit, a row of copies runs with no tests between them. A copy of the loop does
//! the trips that are left, and the original serves if there are too few for a row. If those two were one, the isolation check
//! would lose track of its counters. A constant number of trips needs no such remainder.

use planish_ir::{Access, Builder, Edge, Function, Op, Terminator, Type, Value, Weight};

use super::affine::Affine;
use super::close::close;
use super::counter::{self, ExitTest};
use super::nest::{InnerLoop, Nest};
use crate::Context;
use crate::alias::split_last_constant;
use crate::edit::Copier;

/// The most instructions in the copies: of a loop that goes, of one that stays, and of one whose products can be packed.
const STRAIGHT_SIZE: usize = 48;
const EVEN_SIZE: usize = 24;
const PACKED_SIZE: usize = 64;
/// With a step and an offset below this, a distance near the limit cannot wrap.
const MAX_STEP: i64 = 1 << 16;

struct Plan {
    test: ExitTest,
    step: i64,
    copies: u32,
    shape: Shape,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// The copies do all the trips.
    Straight,
    /// The number of trips is a multiple of the copies.
    Even,
    WithRemainder,
}

/// Returns whether it has unrolled any loop.
pub fn unroll_loops(function: &mut Function, context: &Context) -> bool {
    let Some(mut nest) = Nest::new(function) else { return false };
    let unworthy = crate::heat::loops_not_worth_copying(function);
    nest.inner.retain(|inner| !unworthy[inner.header]);
    let mut wanted =
        Vec::from_iter(nest.inner.iter().map(|it| plan(function, &nest, it, context).is_some())).into_iter();
    nest.inner.retain(|_| wanted.next() == Some(true));
    if nest.inner.is_empty() {
        return false;
    }
    let closed = close(function, &mut nest, |_| true);
    for inner in nest.inner.iter().filter(|inner| closed[inner.id]) {
        if let Some(plan) = plan(function, &nest, inner, context) {
            unroll(function, inner, &plan);
        }
    }
    true
}

fn plan(function: &Function, nest: &Nest, inner: &InnerLoop, context: &Context) -> Option<Plan> {
    let (&[block], false) = (&inner.blocks[..], inner.has_calls) else { return None };
    let test = counter::tests(function, &nest.cfg, &nest.dominators, &nest.loops, inner.id);
    let test = test.into_iter().find(|test| test.bounds_trips(nest, inner))?;
    let (step, insts) = (inner.step(test.counter)?, &function.blocks[block].insts);
    // The steps and the test are not copied, and a check costs about two instructions.
    let checks =
        insts.iter().filter(|&&it| matches!(function.op(it), Op::Bounds { .. } | Op::TrapIf(_) | Op::Charge)).count();
    let size = (insts.len() + checks).saturating_sub(inner.steps.len() + 1).max(1);
    let trips = constant_trips(function, inner, &test, step);
    if let Some(trips) = trips.filter(|&trips| trips as usize * size <= STRAIGHT_SIZE) {
        return Some(Plan { test, step, copies: trips, shape: Shape::Straight });
    }
    let packed = packed_bytes_per_trip(function, inner, insts).filter(|_| context.target.has_packed_products);
    let (most, budget) = packed.map_or((4, EVEN_SIZE), |bytes| (8 / bytes, PACKED_SIZE));
    let mut fitting = [8, 4, 2].into_iter().filter(|&copies| copies <= most && copies as usize * size <= budget);
    if let Some(copies) = fitting.clone().find(|&copies| trips.is_some_and(|trips| trips % copies == 0)) {
        return Some(Plan { test, step, copies, shape: Shape::Even });
    }
    // Two more copies of the loop and their tests pay only if the products could not be packed otherwise.
    let is_worthwhile =
        packed.is_some_and(|bytes| bytes < 4) && checks == 0 && step.abs().max(test.offset.abs()) < MAX_STEP;
    Some(Plan { test, step, copies: fitting.next().filter(|_| is_worthwhile)?, shape: Shape::WithRemainder })
}

/// How far a loop steps through the factors of its products, if those are neighbouring signed bytes or halves.
fn packed_bytes_per_trip(function: &Function, inner: &InnerLoop, insts: &[Value]) -> Option<u32> {
    let walk = |factor: Value| match function.op(factor) {
        Op::Load(Access { bytes: bytes @ (1 | 2), signed: true, .. }) => {
            Some((u64::from(bytes), inner.step(function.args(factor)[0])?.unsigned_abs()))
        }
        _ => None,
    };
    let products = insts.iter().filter(|&&it| matches!(function.op(it), Op::Mul | Op::MulWideS));
    let walks =
        products.filter_map(|&it| walk(function.args(it)[0]).filter(|&own| walk(function.args(it)[1]) == Some(own)));
    let (count, (bytes, step)) = (walks.clone().count() as u64, walks.min()?);
    let stores = insts.iter().any(|&it| matches!(function.op(it), Op::Store(_)));
    (!stores && step <= count * bytes && step <= 8).then_some(step as u32)
}

fn constant_trips(function: &Function, inner: &InnerLoop, test: &ExitTest, step: i64) -> Option<u32> {
    let first = inner.at_start(function, test.counter);
    let to_limit = match test.limit {
        Some(limit) => Affine::constant_difference(function, limit, first)?,
        None => (function.as_constant(first)? as u32).wrapping_neg(),
    };
    let distance = i64::from(to_limit.wrapping_sub(test.offset as u32) as i32);
    (test.op == Op::Ne && distance % step == 0 && (0..1 << 24).contains(&(distance / step)))
        .then(|| (distance / step) as u32 + 1)
}

/// Whether the tests of the next `copies - 1` trips are sure to pass, given the counter's value. The caller of the
/// first trip must also show that an ordering holds, since the distance may have wrapped.
fn is_far_from_limit(builder: &mut Builder, plan: &Plan, counter: Value) -> Value {
    let Plan { test, step, copies, .. } = plan;
    let limit = test.limit.unwrap_or_else(|| builder.constant(Type::I32, 0));
    let (distance, offset) = match *step > 0 {
        true => (builder.binary(Op::Sub, limit, counter), test.offset),
        false => (builder.binary(Op::Sub, counter, limit), -test.offset),
    };
    let margin = builder.constant(Type::I32, (i64::from(copies - 2) * step.abs() + offset) as u64);
    builder.binary(Op::LtS, margin, distance)
}

fn unroll(function: &mut Function, inner: &InnerLoop, plan: &Plan) {
    let old = function.blocks[inner.header].clone();
    let back = old.term.edges.iter().position(|edge| edge.to == inner.header).expect("it is a loop");
    let row = function.add_block(&Vec::from_iter(old.params.iter().map(|&param| function.ty(param))));
    let (first, mut copier) = (function.blocks[row].params.clone(), Copier::default());
    let mut builder = Builder::new(function, row);
    let mut values = first.clone();
    for trip in 0..plan.copies {
        copier.values.extend(old.params.iter().copied().zip(values.iter().copied()));
        for &inst in &old.insts {
            let copy = copier.inst(builder.function, inst);
            builder.function.blocks[row].insts.push(copy);
            point_from_start(builder.function, copy, &first);
        }
        for ((value, &param), (&start, &next)) in
            values.iter_mut().zip(&old.params).zip(first.iter().zip(&old.term.edges[back].args))
        {
            *value = match inner.step(param) {
                Some(step) => builder.binary_with(Op::Add, start, (i64::from(trip + 1) * step) as u64),
                None => copier.value(next),
            };
        }
    }
    // The last copy keeps its test.
    let mut term = old.term.clone();
    term.uses_mut().for_each(|value| *value = copier.value(*value));
    term.edges[back] = Edge::weighted(row, &values, term.edges[back].weight);
    let entry = builder.function.blocks[inner.preheader].term.edges[0].clone();
    // With counts, each new test goes on to a row as often as the loop went round.
    let [stays, leaves] = [back, 1 - back]
        .map(|edge| if Edge::are_counted(&old.term.edges) { old.term.edges[edge].weight } else { Weight::UNKNOWN });
    let (into_row, entry) = (Edge::weighted(row, &entry.args, stays), Edge { weight: leaves, ..entry });
    match plan.shape {
        Shape::Straight => builder.end(Terminator::jump(term.edges.swap_remove(1 - back))),
        Shape::Even => builder.end(term),
        Shape::WithRemainder => {
            let index = old.params.iter().position(|&it| it == plan.test.counter).expect("a counter is a parameter");
            let (is_far, near) =
                (is_far_from_limit(&mut builder, plan, values[index]), builder.function.add_block(&[]));
            builder.function.blocks[inner.header].term.edges[back].weight = Weight::COLD;
            let mut remainder = Copier::default();
            remainder.blocks(builder.function, &[inner.header]);
            let again = std::mem::replace(&mut term.edges[back], Edge::new(remainder.blocks[&inner.header], &values));
            builder.end(Terminator::branch(is_far, again, Edge::weighted(near, &[], leaves)));
            builder.block = near;
            builder.end(term);
            builder.block = inner.preheader;
            let (ExitTest { op, offset, limit, counter_is_left, .. }, start) = (plan.test, entry.args[index]);
            if op != Op::Ne {
                let (sum, onward) =
                    (builder.binary_with(Op::Add, start, offset as u64), builder.function.add_block(&[]));
                let limit = limit.unwrap_or_else(|| builder.constant(Type::I32, 0));
                let holds =
                    if counter_is_left { builder.binary(op, sum, limit) } else { builder.binary(op, limit, sum) };
                builder.end(Terminator::branch(holds, Edge::weighted(onward, &[], stays), entry.clone()));
                builder.block = onward;
            }
            let is_far = is_far_from_limit(&mut builder, plan, start);
            builder.end(Terminator::branch(is_far, into_row, entry));
            return;
        }
    }
    function.blocks[inner.preheader].term = Terminator::jump(into_row);
}

/// Has an access through a stepped pointer use the pointer that the row started with.
fn point_from_start(function: &mut Function, inst: Value, starts: &[Value]) {
    if let Op::Load(mut access) | Op::Store(mut access) = function.op(inst)
        && let (Some(pointer), offset) = split_last_constant(function, function.args(inst)[0])
        && starts.contains(&pointer)
    {
        access.offset = access.offset.wrapping_add(offset as i32);
        let data = &mut function.values[inst];
        (data.op, data.args[0]) = (if data.ty == Type::Void { Op::Store(access) } else { Op::Load(access) }, pointer);
    }
}
