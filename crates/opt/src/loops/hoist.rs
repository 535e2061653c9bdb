//! Loop-invariant code motion. Hoists arithmetic, loads of the instance's fields, and the bounds checks that the first
//! iteration makes before any other side effect.

use planish_ir::{Access, Block, Builder, Function, Op, Space, Value};
use planish_target::Division;

use super::counter::latches;
use super::nest::{InnerLoop, Nest};
use crate::alias::Writes;
use crate::edit::use_counts;
use crate::{Context, Level};

/// A check and its access take a smaller constant as an offset, at no cost.
const FIELD_OFFSETS: u64 = 256;

/// Returns whether there is any loop to work on.
pub fn hoist_invariants(function: &mut Function, context: &Context) -> bool {
    Nest::new(function).map(|nest| hoist_from(function, context, nest)).is_some()
}

pub(super) fn hoist_from(function: &mut Function, context: &Context, mut nest: Nest) {
    let writes = Writes::of_loops(function, context, &nest.loops);
    let uses = use_counts(function);
    // Where guest addresses are not words, a constant stays in its sum, from which it may yet become an offset.
    let free_below = if context.target.has_pairs() { FIELD_OFFSETS } else { u64::MAX };
    let mut old = Vec::new();
    for inner in std::mem::take(&mut nest.inner) {
        // Keeping a value live across a call costs as much as recomputing it, and hoisting saves no code size.
        let hoists_values = context.level == Level::Speed && !inner.has_calls;
        for &block in &inner.blocks {
            let always_runs = latches(&nest.cfg, inner.header).all(|latch| nest.dominators.dominates(block, latch));
            let mut before_effects = block == inner.header;
            old.append(&mut function.blocks[block].insts);
            for inst in old.drain(..) {
                if !inner.has_calls
                    && let Some(part) = reassociate(function, &nest, &inner, inst, free_below, |value| uses[value] == 1)
                {
                    function.blocks[inner.preheader].insts.push(part);
                }
                let op = function.op(inst);
                let may_move = match op {
                    Op::Bounds { memory, .. } => before_effects && !context.is_guarded(memory),
                    Op::DivS | Op::DivU | Op::RemS | Op::RemU if context.target.division == Division::Faults => false,
                    Op::Load(access @ Access { space: Space::Field, .. }) => {
                        hoists_values
                            && !writes[inner.id].may_change(&context.place(function, function.args(inst)[0], access))
                    }
                    Op::DivS | Op::DivU | Op::RemS | Op::RemU | Op::FDiv | Op::FSqrt => hoists_values && always_runs,
                    _ => hoists_values && op.is_arithmetic() && !op.is_int_comparison() && !op.is_float_comparison(),
                };
                let moves = may_move && function.args(inst).iter().all(|&arg| nest.is_invariant(&inner, arg));
                let home = if moves { inner.preheader } else { block };
                let divides = matches!(op, Op::DivS | Op::DivU | Op::RemS | Op::RemU);
                if moves && divides && context.target.division == Division::MayFaultOnZero {
                    avoid_zero_divisor(function, inst, home);
                }
                nest.homes[inst] = Some(home);
                function.blocks[home].insts.push(inst);
                before_effects &= !op.has_effect() || matches!(op, Op::Bounds { .. });
            }
        }
    }
}

/// A hoisted division runs before its zero check, so a zero divisor is replaced with 1. The result is then unused.
fn avoid_zero_divisor(function: &mut Function, division: Value, preheader: Block) {
    let divisor = function.args(division)[1];
    if function.as_constant(divisor).is_some_and(|bits| bits != 0) {
        return;
    }
    let mut builder = Builder::new(function, preheader);
    let (is_zero, one) = (builder.binary_with(Op::Eq, divisor, 0), builder.constant(builder.function.ty(divisor), 1));
    function.values[division].args[1] = builder.select(is_zero, one, divisor);
}

/// Reassociates `a + (b + x)`, where only `x` varies, to `(a + b) + x`. Returns `a + b` for the caller to place.
/// Only `a` may be a constant, of at least `free_below`.
fn reassociate(
    function: &mut Function,
    nest: &Nest,
    inner: &InnerLoop,
    inst: Value,
    free_below: u64,
    used_once: impl Fn(Value) -> bool,
) -> Option<Value> {
    let split = |value: Value| {
        let (Op::Add, &[a, b]) = (function.op(value), function.args(value)) else { return None };
        let is_fixed = |value| nest.is_invariant(inner, value);
        let (fixed, varying) = if is_fixed(a) { (a, b) } else { (b, a) };
        (is_fixed(fixed) && !is_fixed(varying)).then_some((fixed, varying))
    };
    let is_free = |value| {
        function.as_constant(value).is_some_and(|bits| function.ty(value).signed(bits).unsigned_abs() < free_below)
    };
    let (a, rest) = split(inst).filter(|&(a, rest)| used_once(rest) && !is_free(a))?;
    let (b, varying) = split(rest).filter(|&(b, _)| function.as_constant(b).is_none())?;
    let sum = function.create(Op::Add, function.ty(inst), &[b, a]);
    function.values[inst].args = [sum, varying][..].into();
    Some(sum)
}
