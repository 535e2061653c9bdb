//! Widens counters of 8 or 16 bits that only count the trips until they are zero.
//!
//! Such a counter has other bits above its own, which its test masks off. Cutting its start down once lets the test take the
//! whole word. If the step does not divide that start, neither form ever reaches zero, since the step is a power of two.

use planish_ir::{Builder, Function, Op, Value};

use super::counter::{back_edges, tests};
use super::nest::Nest;
use crate::alias::split_last_constant;
use crate::edit::{Replacements, use_counts};

/// The parts of `(param + step) & mask`: the sum, the parameter and the mask.
fn as_masked_step(function: &Function, value: Value) -> Option<(Value, Value, u64)> {
    let (Op::And, &[sum, mask]) = (function.op(value), function.args(value)) else { return None };
    let mask = function.as_constant(mask).filter(|mask| [0xff, 0xffff].contains(mask))?;
    let param = split_last_constant(function, sum).0.filter(|&it| it != sum && function.op(it) == Op::Param)?;
    Some((sum, param, mask))
}

pub fn widen_counters(function: &mut Function) {
    let tested = || function.blocks.values().filter_map(|block| block.term.args.first());
    if !tested().any(|&condition| as_masked_step(function, condition).is_some()) {
        return;
    }
    let Some(nest) = Nest::new(function) else { return };
    let (uses, mut replacements) = (use_counts(function), Replacements::default());
    for inner in &nest.inner {
        let exit_tests = tests(function, &nest.cfg, &nest.dominators, &nest.loops, inner.id);
        for &block in &inner.blocks {
            let Some(&condition) = function.blocks[block].term.args.first() else { continue };
            let Some((sum, counter, mask)) = as_masked_step(function, condition) else { continue };
            let Some(step) = inner.step(counter) else { continue };
            let index = function.blocks[inner.header].params.iter().position(|&param| param == counter);
            let index = index.expect("a counter is a parameter of the header");
            let only_counts = [uses[counter], uses[sum], uses[condition]] == [1, 2, 1]
                && back_edges(function, &nest.cfg, inner.header).all(|edge| edge.args[index] == sum);
            // Every trip makes the test, and the first zero ends the loop.
            let ends_at_zero = exit_tests.iter().any(|test| test.counter == counter && test.op == Op::Ne);
            if !(only_counts && ends_at_zero && step.unsigned_abs().is_power_of_two() && step.unsigned_abs() < mask) {
                continue;
            }
            let start = inner.at_start(function, counter);
            let mut builder = Builder::new(function, inner.preheader);
            let zero = builder.constant(builder.function.ty(start), 0);
            let toward_zero = |builder: &mut Builder, it| if step > 0 { builder.binary(Op::Sub, zero, it) } else { it };
            let first = builder.binary_with(Op::Add, start, step as u64);
            let distance = toward_zero(&mut builder, first);
            let distance = builder.binary_with(Op::And, distance, mask);
            let first = toward_zero(&mut builder, distance);
            function.blocks[inner.preheader].term.edges[0].args[index] =
                builder.binary_with(Op::Add, first, step.wrapping_neg() as u64);
            replacements.insert(condition, sum);
        }
    }
    replacements.apply(function);
}
