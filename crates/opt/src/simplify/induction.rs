//! Facts that hold of a loop header's parameters in every iteration.

use std::cell::OnceCell;

use planish_ir::{Function, LoopId, Op, Type, Value};

use super::Simplifier;
use crate::facts::Facts;
use crate::loops::counter::{self, ExitTest};

/// How many operations deep an argument on a back edge is examined.
const DEPTH: u32 = 4;
const MAX_JOINED: usize = 16;

impl Simplifier<'_> {
    /// The facts of the header's parameter at `index`, given the facts `start` of its arguments from outside the loop.
    /// `tests` caches the loop's exit tests for all its parameters.
    pub(super) fn loop_facts(&self, id: LoopId, index: usize, start: Facts, tests: &OnceCell<Vec<ExitTest>>) -> Facts {
        let function = &*self.function;
        let header = self.loops.all[id].header;
        let param = function.blocks[header].params[index];
        let ty = function.ty(param);
        if !ty.is_int() {
            return Facts::unknown(ty);
        }
        let back = counter::back_edges(function, self.cfg, header).map(|edge| edge.args[index]);
        let unknown = Facts::unknown(ty);
        let joined = || {
            let widen = |all: Facts, arg| (all != unknown).then(|| all.or(self.before_visit(arg, param, start, DEPTH)));
            back.clone().try_fold(start, widen).unwrap_or(unknown)
        };
        let mut sums = back.clone().map(|arg| counter::split_narrow(function, arg));
        let first = sums.next().filter(|&(base, step, _)| base == Some(param) && step != 0);
        let Some((_, step, narrow)) = first.filter(|&first| sums.all(|sum| sum == first)) else { return joined() };
        let step = ty.signed(step);
        let zeros =
            start.zeros & !u64::MAX.checked_shl(step.trailing_zeros().min(start.zeros.trailing_ones())).unwrap_or(0);
        let whatever_tests = if narrow.is_some() { joined() } else { unknown.and(ty, Facts { zeros, ..unknown }) };
        let tests = tests.get_or_init(|| counter::tests(function, self.cfg, self.dominators, self.loops, id));
        let bounds =
            tests.iter().filter(|test| test.counter == param && self.knowledge.follows(ty)).filter_map(|test| {
                // The limit may vary between iterations, as long as these facts hold of it in each.
                let limit = test
                    .limit
                    .map_or(Facts::exactly(ty, 0), |limit| self.before_visit(limit, param, Facts::unknown(ty), DEPTH));
                let test = &ExitTest { narrow: counter::intersection(narrow, test.narrow), ..*test };
                counter_range(ty, start, step, test, limit, test.limit.is_none_or(|limit| self.is_fixed(limit)))
            });
        bounds.fold(whatever_tests, |all, facts| all.and(ty, facts))
    }

    /// Whether a value is known to have been computed before the loop.
    fn is_fixed(&self, value: Value) -> bool {
        let value = self.replacements[value].expand().unwrap_or(value);
        let is_visited = self.knowledge.at_definition(value).is_some();
        self.function.op(value).is_floating() || (is_visited && self.loop_params[value].0 != self.block.into())
    }

    /// The facts of a value that the walk may not have reached. The induction hypothesis `assumed` applies to `param`
    /// only where `param` is passed on unchanged.
    fn before_visit(&self, value: Value, param: Value, assumed: Facts, depth: u32) -> Facts {
        let function: &Function = self.function;
        let value = self.replacements[value].expand().unwrap_or(value);
        let inst = &function.values[value];
        let unknown = Facts::unknown(function.ty(param));
        match inst.op {
            _ if value == param => assumed,
            _ if self.knowledge.at_definition(value).is_some() || depth == 0 || !inst.ty.is_int() => {
                self.knowledge.of(function, value)
            }
            Op::Load(access) => Facts::of_load(inst.ty, access),
            Op::Param => self.through_joins(value, param, assumed, depth),
            op if op.is_arithmetic() => {
                let of = |(at, &arg)| {
                    self.before_visit(arg, param, if op == Op::Select && at > 0 { assumed } else { unknown }, depth - 1)
                };
                let args: Vec<Facts> = inst.args.iter().enumerate().map(of).collect();
                Facts::of_op(op, inst.ty, function.ty(inst.args[0]), &args)
            }
            _ => self.knowledge.of(function, value),
        }
    }

    /// The facts of a block parameter that the walk has not reached: the join over all values that can flow into it.
    fn through_joins(&self, start: Value, param: Value, assumed: Facts, depth: u32) -> Facts {
        let function: &Function = self.function;
        let unknown = Facts::unknown(function.ty(start));
        let (mut seen, mut next, mut all) = (vec![start], 0, None);
        while let Some(&value) = seen.get(next) {
            next += 1;
            let (block, index) = self.loop_params[value];
            let block = block.expand().filter(|_| value != param && self.knowledge.at_definition(value).is_none());
            let Some(block) = block else {
                let facts = self.before_visit(value, param, assumed, depth.min(2) - 1);
                all = Some(all.map_or(facts, |other: Facts| other.or(facts)));
                continue;
            };
            for (pred, edge) in self.cfg.incoming(block).take(MAX_JOINED + 1) {
                // The walk may have swapped a branch's edges, or left a block with one edge. Other edge indices are
                // unchanged.
                let edges = &function.blocks[pred].term.edges[..];
                let edges = if edges.len() > 2 { &edges[edge..=edge] } else { edges };
                for arg in edges.iter().filter(|edge| edge.to == block).map(|edge| edge.args[index as usize]) {
                    if !seen.contains(&arg) {
                        seen.push(arg)
                    }
                }
            }
            if seen.len() > MAX_JOINED || self.cfg.preds(block).len() > MAX_JOINED || all == Some(unknown) {
                return unknown;
            }
        }
        all.unwrap_or(unknown)
    }
}

/// The range of a counter at the header, given that the loop continues only if `test` holds.
fn counter_range(ty: Type, start: Facts, step: i64, test: &ExitTest, limit: Facts, is_fixed: bool) -> Option<Facts> {
    let (step, offset) = (i128::from(step), i128::from(test.offset));
    let whole = Facts::unknown(ty);
    let signed = |facts: Facts| (i128::from(facts.smin), i128::from(facts.smax));
    let unsigned = |facts: Facts| (i128::from(facts.umin), i128::from(facts.umax));
    let views: &[&dyn Fn(Facts) -> (i128, i128)] = match test.op {
        Op::LtS | Op::LeS => &[&signed],
        Op::LtU | Op::LeU => &[&unsigned],
        _ => &[&signed, &unsigned],
    };
    views.iter().find_map(|view| {
        let (first, limits, whole) = (view(start), view(limit), view(whole));
        let strict = i128::from(matches!(test.op, Op::LtS | Op::LtU));
        // The most extreme value of the tested sum for which the loop continues.
        let farthest = match (test.op, test.counter_is_left, step > 0) {
            (Op::Ne, _, rising) => {
                // The sum must start on the near side of the limit, and must not step over the limit.
                let distance = limits.0 - (first.0 + offset);
                let lands = step.abs() == 1 || (first.0 == first.1 && limits.0 == limits.1 && distance % step == 0);
                let before = if rising { first.1 + offset <= limits.0 } else { first.0 + offset >= limits.1 };
                (is_fixed && lands && before).then_some(if rising { limits.1 } else { limits.0 } - step)?
            }
            (Op::Eq, ..) => return None,
            (_, true, true) => limits.1 - strict,
            (_, false, false) => limits.0 + strict,
            _ => return None,
        };
        let last = farthest - offset + step;
        let (low, high) = if step > 0 { (first.0, first.1.max(last)) } else { (first.0.min(last), first.1) };
        // Neither the counter nor the sum may wrap, so a narrow counter then counts as a whole one does.
        let whole = test.narrow.map_or(whole, |(low, high)| (whole.0.max(low.into()), whole.1.min(high.into())));
        // The isolation check follows a narrow counter to a variable limit only if the step's cut goes, so even a step
        // from the limit must not wrap.
        let spare = if test.narrow.is_some() && test.op == Op::Ne && limits.0 != limits.1 { step } else { 0 };
        let fits = |addend: i128| low + addend.min(0) >= whole.0 && high + addend.max(0) <= whole.1;
        (fits(offset) && fits(spare)).then(|| Facts::wrapping(ty, low, high))
    })
}

#[cfg(test)]
mod tests;
