//! Removes the counters that a loop needs only to know when to stop, or only afterward.
//!
//! Such a counter is another of the same step plus a constant difference, which the test's limit and the
//! exits take up. Where there is no other, it is shifted so that the loop stops at zero, which the flags tell.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Builder, Cfg, Exit, Function, Op, Type, Value};

use super::close::close;
use super::counter::latches;
use super::nest::{Inner, Nest};
use super::pointers::add_counter;
use crate::alias::split_constant;
use crate::dead::remove_dead_code_in;
use crate::edit::{Replacements, use_counts};

/// A counter that does no work, and its test for equality, if it has one.
struct Idle {
    counter: Value,
    step: i64,
    test: Option<Equality>,
}

#[derive(Clone, Copy)]
struct Equality {
    block: Block,
    offset: u64,
    limit: Value,
}

/// The counter that takes another's place.
#[derive(Clone, Copy)]
struct Heir {
    counter: Value,
    next: Value,
    step: i64,
    latch: Block,
}

impl Heir {
    /// What best stands for the counter at the end of a block, and what that has had added.
    fn at_end_of(self, block: Block) -> (Value, u64) {
        if block == self.latch { (self.next, self.step as u64) } else { (self.counter, 0) }
    }
}

/// Returns the loops, if there is any to work on.
pub fn retire_counters(function: &mut Function) -> Option<Nest> {
    let cfg = Cfg::new(function);
    remove_dead_code_in(function, &cfg);
    let mut nest = Nest::of(function, &cfg)?;
    let has_counters = |inner: &Inner| !inner.steps.is_empty() && !inner.has_calls;
    if !nest.inner.iter().any(has_counters) {
        return Some(nest);
    }
    let closed = close(function, &mut nest, has_counters);
    let uses = use_counts(function);
    let mut replacements = Replacements::default();
    for inner in nest.inner.iter().filter(|inner| closed[inner.id]) {
        let [latch] = latches(&nest.cfg, inner.header).collect::<Vec<_>>()[..] else { continue };
        let idle: Vec<Idle> = inner
            .steps
            .iter()
            .filter_map(|&(counter, step)| as_idle(function, &nest, inner, &uses, counter, step))
            .collect();
        let working = inner.steps.iter().filter(|&&(counter, _)| idle.iter().all(|idle| idle.counter != counter));
        let mut heirs: Vec<Heir> = working
            .map(|&(counter, step)| Heir { counter, next: next_of(function, inner, latch, counter), step, latch })
            .collect();
        let (tested, untested): (Vec<Idle>, Vec<Idle>) = idle.into_iter().partition(|idle| idle.test.is_some());
        for idle in tested.into_iter().chain(untested) {
            let heir = heirs.iter().copied().find(|heir| heir.step == idle.step);
            let is_new = heir.is_none();
            let Some(heir) = heir.or_else(|| count_to_zero(function, inner, latch, &idle)) else { continue };
            heirs.push(heir);
            hand_over(function, &nest, inner, &idle, heir, is_new, &mut replacements);
        }
    }
    replacements.apply(function);
    Some(nest)
}

fn next_of(function: &Function, inner: &Inner, latch: Block, counter: Value) -> Value {
    let index = function.blocks[inner.header].params.iter().position(|&param| param == counter);
    let edge = function.blocks[latch].term.edges.iter().find(|edge| edge.to == inner.header);
    edge.zip(index).map(|(edge, index)| edge.args[index]).expect("a counter has an argument on the back edge")
}

fn as_idle(
    function: &Function,
    nest: &Nest,
    inner: &Inner,
    uses: &SecondaryMap<Value, u32>,
    counter: Value,
    step: i64,
) -> Option<Idle> {
    let is_kin = |value: Value| split_constant(function, value).0 == Some(counter);
    let mut test = None;
    for &block in &inner.blocks {
        let data = &function.blocks[block];
        for &inst in
            data.insts.iter().filter(|&&inst| !is_kin(inst) && function.args(inst).iter().any(|&arg| is_kin(arg)))
        {
            let (Op::Eq | Op::Ne, &[a, b]) = (function.op(inst), function.args(inst)) else { return None };
            let (sum, limit) = if is_kin(a) { (a, b) } else { (b, a) };
            let ends_block = data.term.exit == Exit::Branch && data.term.args[0] == inst && uses[inst] == 1;
            if !ends_block || !nest.is_invariant(inner, limit) || test.is_some() {
                return None;
            }
            test = Some(Equality { block, offset: split_constant(function, sum).1, limit });
        }
        let inward = data.term.edges.iter().filter(|edge| nest.loops.contains(inner.id, edge.to));
        let mut passed = inward.flat_map(|edge| edge.args.iter().zip(&function.blocks[edge.to].params));
        if data.term.args.iter().any(|&arg| is_kin(arg)) || passed.any(|(&arg, &param)| is_kin(arg) && param != counter)
        {
            return None;
        }
    }
    Some(Idle { counter, step, test })
}

fn count_to_zero(function: &mut Function, inner: &Inner, latch: Block, idle: &Idle) -> Option<Heir> {
    let test = idle.test.filter(|test| test.block == latch)?;
    let start = inner.at_start(function, idle.counter);
    let mut builder = Builder::new(function, inner.preheader);
    let distance = builder.binary(Op::Sub, start, test.limit);
    let start = builder.binary_with(Op::Add, distance, test.offset.wrapping_sub(idle.step as u64));
    let (counter, next) = add_counter(function, inner, latch, start, idle.step);
    Some(Heir { counter, next, step: idle.step, latch })
}

fn replace_test(function: &mut Function, block: Block, value: Value, limit: Value) {
    let op = function.op(function.blocks[block].term.args[0]);
    function.blocks[block].term.args[0] = Builder::new(function, block).binary(op, value, limit);
}

fn hand_over(
    function: &mut Function,
    nest: &Nest,
    inner: &Inner,
    idle: &Idle,
    heir: Heir,
    is_new: bool,
    replacements: &mut Replacements,
) {
    let starts = [idle.counter, heir.counter].map(|counter| inner.at_start(function, counter));
    let mut builder = Builder::new(function, inner.preheader);
    let difference = builder.binary(Op::Sub, starts[0], starts[1]);
    if let Some(test) = idle.test {
        let (value, added) = heir.at_end_of(test.block);
        let distance = builder.binary(Op::Sub, test.limit, starts[0]);
        let distance = builder.binary_with(Op::Add, distance, added.wrapping_sub(test.offset));
        let limit = builder.binary(Op::Add, starts[1], distance);
        let limit = if is_new { builder.constant(Type::I32, 0) } else { limit };
        replace_test(function, test.block, value, limit);
    }
    for &block in &inner.blocks {
        for edge in
            function.blocks[block].term.edges.clone().into_iter().filter(|edge| !nest.loops.contains(inner.id, edge.to))
        {
            let old = std::mem::take(&mut function.blocks[edge.to].insts);
            for (&arg, param) in edge.args.iter().zip(function.blocks[edge.to].params.clone()) {
                if let (Some(base), offset) = split_constant(function, arg)
                    && base == idle.counter
                {
                    let (value, added) = heir.at_end_of(block);
                    let mut builder = Builder::new(function, edge.to);
                    let sum = builder.binary(Op::Add, value, difference);
                    replacements.insert(param, builder.binary_with(Op::Add, sum, offset.wrapping_sub(added)));
                }
            }
            function.blocks[edge.to].insts.extend(old);
        }
    }
}
