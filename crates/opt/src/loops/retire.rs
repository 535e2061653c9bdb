//! Induction-variable elimination: removes the counters that are used only by the exit test, or only after the loop.
//!
//! Such a counter differs from another counter of the same step by an invariant amount, which moves into the test's
//! limit and the exit blocks. If there is no other counter, it is rebased to end at zero, which the flags can test.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Builder, Cfg, Exit, Function, Op, Type, Value};

use super::close::close;
use super::counter::latches;
use super::nest::{InnerLoop, Nest};
use super::pointers::add_counter;
use crate::alias::split_constant;
use crate::dead::remove_dead_code_in;
use crate::edit::{Replacements, use_counts};

/// A counter with no use in the loop but its increment and at most one equality test.
struct Removable {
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

/// The counter that replaces a removable counter.
#[derive(Clone, Copy)]
struct Substitute {
    counter: Value,
    next: Value,
    step: i64,
    latch: Block,
}

impl Substitute {
    /// The value to use for the counter at the end of a block, and how much has been added to the counter in that
    /// value.
    fn at_end_of(self, block: Block) -> (Value, u64) {
        if block == self.latch { (self.next, self.step as u64) } else { (self.counter, 0) }
    }
}

/// Returns the loops, if there is any to work on.
pub fn retire_counters(function: &mut Function) -> Option<Nest> {
    let cfg = Cfg::new(function);
    remove_dead_code_in(function, &cfg);
    let mut nest = Nest::of(function, &cfg)?;
    let has_counters = |inner: &InnerLoop| !inner.steps.is_empty() && !inner.has_calls;
    if !nest.inner.iter().any(has_counters) {
        return Some(nest);
    }
    let closed = close(function, &mut nest, has_counters);
    let uses = use_counts(function);
    let mut replacements = Replacements::default();
    for inner in nest.inner.iter().filter(|inner| closed[inner.id]) {
        let [latch] = latches(&nest.cfg, inner.header).collect::<Vec<_>>()[..] else { continue };
        let removable: Vec<Removable> = inner
            .steps
            .iter()
            .filter_map(|&(counter, step)| as_removable(function, &nest, inner, &uses, counter, step))
            .collect();
        let working =
            inner.steps.iter().filter(|&&(counter, _)| removable.iter().all(|removable| removable.counter != counter));
        let mut substitutes: Vec<Substitute> = working
            .map(|&(counter, step)| Substitute { counter, next: next_of(function, inner, latch, counter), step, latch })
            .collect();
        let (tested, untested): (Vec<Removable>, Vec<Removable>) =
            removable.into_iter().partition(|removable| removable.test.is_some());
        for removable in tested.into_iter().chain(untested) {
            let substitute = substitutes.iter().copied().find(|substitute| substitute.step == removable.step);
            let is_new = substitute.is_none();
            let Some(substitute) = substitute.or_else(|| count_to_zero(function, inner, latch, &removable)) else {
                continue;
            };
            substitutes.push(substitute);
            replace_counter(function, &nest, inner, &removable, substitute, is_new, &mut replacements);
        }
    }
    replacements.apply(function);
    Some(nest)
}

fn next_of(function: &Function, inner: &InnerLoop, latch: Block, counter: Value) -> Value {
    let index = function.blocks[inner.header].params.iter().position(|&param| param == counter);
    let edge = function.blocks[latch].term.edges.iter().find(|edge| edge.to == inner.header);
    edge.zip(index).map(|(edge, index)| edge.args[index]).expect("a counter has an argument on the back edge")
}

fn as_removable(
    function: &Function,
    nest: &Nest,
    inner: &InnerLoop,
    uses: &SecondaryMap<Value, u32>,
    counter: Value,
    step: i64,
) -> Option<Removable> {
    let is_derived = |value: Value| split_constant(function, value).0 == Some(counter);
    let mut test = None;
    for &block in &inner.blocks {
        let data = &function.blocks[block];
        for &inst in data
            .insts
            .iter()
            .filter(|&&inst| !is_derived(inst) && function.args(inst).iter().any(|&arg| is_derived(arg)))
        {
            let (Op::Eq | Op::Ne, &[a, b]) = (function.op(inst), function.args(inst)) else { return None };
            let (sum, limit) = if is_derived(a) { (a, b) } else { (b, a) };
            let ends_block = data.term.exit == Exit::Branch && data.term.args[0] == inst && uses[inst] == 1;
            if !ends_block || !nest.is_invariant(inner, limit) || test.is_some() {
                return None;
            }
            test = Some(Equality { block, offset: split_constant(function, sum).1, limit });
        }
        let inward = data.term.edges.iter().filter(|edge| nest.loops.contains(inner.id, edge.to));
        let mut passed = inward.flat_map(|edge| edge.args.iter().zip(&function.blocks[edge.to].params));
        if data.term.args.iter().any(|&arg| is_derived(arg))
            || passed.any(|(&arg, &param)| is_derived(arg) && param != counter)
        {
            return None;
        }
    }
    Some(Removable { counter, step, test })
}

fn count_to_zero(
    function: &mut Function,
    inner: &InnerLoop,
    latch: Block,
    removable: &Removable,
) -> Option<Substitute> {
    let test = removable.test.filter(|test| test.block == latch)?;
    let start = inner.at_start(function, removable.counter);
    let mut builder = Builder::new(function, inner.preheader);
    let distance = builder.binary(Op::Sub, start, test.limit);
    let start = builder.binary_with(Op::Add, distance, test.offset.wrapping_sub(removable.step as u64));
    let (counter, next) = add_counter(function, inner, latch, start, removable.step);
    Some(Substitute { counter, next, step: removable.step, latch })
}

fn replace_test(function: &mut Function, block: Block, value: Value, limit: Value) {
    let op = function.op(function.blocks[block].term.args[0]);
    function.blocks[block].term.args[0] = Builder::new(function, block).binary(op, value, limit);
}

fn replace_counter(
    function: &mut Function,
    nest: &Nest,
    inner: &InnerLoop,
    removable: &Removable,
    substitute: Substitute,
    is_new: bool,
    replacements: &mut Replacements,
) {
    let starts = [removable.counter, substitute.counter].map(|counter| inner.at_start(function, counter));
    let mut builder = Builder::new(function, inner.preheader);
    let difference = builder.binary(Op::Sub, starts[0], starts[1]);
    if let Some(test) = removable.test {
        let (value, added) = substitute.at_end_of(test.block);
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
                    && base == removable.counter
                {
                    let (value, added) = substitute.at_end_of(block);
                    let mut builder = Builder::new(function, edge.to);
                    let sum = builder.binary(Op::Add, value, difference);
                    replacements.insert(param, builder.binary_with(Op::Add, sum, offset.wrapping_sub(added)));
                }
            }
            function.blocks[edge.to].insts.extend(old);
        }
    }
}
