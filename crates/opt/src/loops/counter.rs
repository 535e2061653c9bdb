//! Recognizes counters, the basic induction variables of a loop, and the exit tests that bound them. A counter is a
//! parameter of the header that changes by a constant in each iteration.

use planish_ir::{Block, Cfg, Dominators, Edge, Exit, Function, LoopId, Loops, Op, Type, Value};

use super::nest::{InnerLoop, Nest};
use crate::alias::split_constant;
use crate::facts::negated;

/// How many dominators of the latches are searched for exit tests.
const SEARCH_DEPTH: usize = 32;

pub fn latches(cfg: &Cfg, header: Block) -> impl Iterator<Item = Block> + Clone {
    let repeats = cfg.preds(header).chunk_by(|a, b| a == b);
    repeats.map(|same| same[0]).filter(move |&pred| cfg.position(pred) >= cfg.position(header))
}

pub fn back_edges<'a>(function: &'a Function, cfg: &'a Cfg, header: Block) -> impl Iterator<Item = &'a Edge> + Clone {
    let back = cfg.incoming(header).filter(move |&(pred, _)| cfg.position(pred) >= cfg.position(header));
    back.map(|(latch, index)| &function.blocks[latch].term.edges[index])
}

/// The step of `param`, if its `arguments` on the back edges all add the same nonzero constant to it.
pub fn step(function: &Function, param: Value, arguments: impl Iterator<Item = Value>) -> Option<i64> {
    let mut sums = arguments.map(|arg| split_constant(function, arg));
    let first = sums.next().filter(|&(base, step)| base == Some(param) && step != 0)?;
    sums.all(|sum| sum == first).then(|| function.ty(param).signed(first.1))
}

/// The least and the greatest number that pass unchanged through some masks and sign extensions.
pub type Unchanged = (i64, i64);

/// Splits a value into a base and a constant addend, looking through a mask or a sign extension before the addition and
/// after it. If there is any, the result is right only while the base and the sum lie in the range that is returned too.
pub fn split_narrow(function: &Function, value: Value) -> (Option<Value>, u64, Option<Unchanged>) {
    let peel = |value: Value| match (function.op(value), function.args(value)) {
        _ if function.ty(value) != Type::I32 => (value, None),
        (Op::And, &[inner, mask]) if let Some(mask @ (0xff | 0xffff)) = function.as_constant(mask) => {
            (inner, Some((0, mask as i64)))
        }
        (Op::Extend8, &[inner]) => (inner, Some((i8::MIN.into(), i8::MAX.into()))),
        (Op::Extend16, &[inner]) => (inner, Some((i16::MIN.into(), i16::MAX.into()))),
        _ => (value, None),
    };
    let (sum, after) = peel(value);
    let (base, addend) = split_constant(function, sum);
    let (base, before) = base.map(peel).unzip();
    (base, addend, intersection(before.flatten(), after))
}

pub fn intersection(a: Option<Unchanged>, b: Option<Unchanged>) -> Option<Unchanged> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.max(b.0), a.1.min(b.1)))
}

/// A comparison of `counter + offset` with a limit, which must hold for the loop to continue.
#[derive(Clone, Copy)]
pub struct ExitTest {
    pub counter: Value,
    pub offset: i64,
    pub op: Op,
    pub counter_is_left: bool,
    /// `None` stands for zero.
    pub limit: Option<Value>,
    /// If the counter has only 8 or 16 bits, the range in which the test is as stated.
    pub narrow: Option<Unchanged>,
}

impl ExitTest {
    /// Whether its counter moves toward a limit that stays.
    pub(super) fn bounds_trips(&self, nest: &Nest, inner: &InnerLoop) -> bool {
        let moves_toward = |step: i64| self.op == Op::Ne || (self.op != Op::Eq && self.counter_is_left == (step > 0));
        self.narrow.is_none()
            && inner.step(self.counter).is_some_and(moves_toward)
            && self.limit.is_none_or(|limit| nest.is_invariant(inner, limit))
    }
}

/// The exit tests that every iteration makes of the header's parameters, which need not be counters.
pub fn tests(function: &Function, cfg: &Cfg, dominators: &Dominators, loops: &Loops, id: LoopId) -> Vec<ExitTest> {
    let header = loops.all[id].header;
    let last = latches(cfg, header).reduce(|a, b| dominators.common(a, b));
    let passed = std::iter::successors(last, |&block| dominators.parent(block).filter(|_| block != header));
    let mut found = Vec::new();
    for block in passed.take(SEARCH_DEPTH).filter(|&block| loops.innermost(block) == Some(id)) {
        let term = &function.blocks[block].term;
        let (Exit::Branch, [then, otherwise]) = (&term.exit, &term.edges[..]) else { continue };
        let stays = loops.contains(id, then.to);
        if stays == loops.contains(id, otherwise.to) {
            continue;
        }
        let (op, a, b) = match (function.op(term.args[0]), function.args(term.args[0])) {
            (op, &[a, b]) if op.is_int_comparison() => (op, Some(a), Some(b)),
            _ => (Op::Ne, Some(term.args[0]), None),
        };
        let (op, a, b) = if stays { (op, a, b) } else { negated(op, a, b) };
        for (sum, limit, counter_is_left) in [(a, b, true), (b, a, false)] {
            if let Some((Some(counter), offset, narrow)) = sum.map(|sum| split_narrow(function, sum))
                && function.blocks[header].params.contains(&counter)
            {
                found.push(ExitTest {
                    counter,
                    offset: function.ty(counter).signed(offset),
                    op,
                    counter_is_left,
                    limit,
                    narrow,
                });
            }
        }
    }
    found
}
