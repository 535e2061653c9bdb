//! Rematerializes `x + constant` and `x + context` after a call, if `x` is live across the call anyway or several such
//! sums are. One addition is cheaper than another callee-saved register or a spill.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Dominators, Function, LoopId, Loops, Op, Value};
use rustc_hash::FxHashMap;

use crate::Context;
use crate::dead::remove_dead_code_in;

/// The longest chain of such sums that is rematerialized.
const DEPTH: u32 = 3;

/// A place in the code.
#[derive(Clone, Copy, Default)]
struct Point {
    /// Identifies a call-free region: points with the same number have no call between them.
    region: u32,
    /// The block's position in reverse postorder.
    position: u32,
}

/// The constants that one instruction adds.
#[derive(Clone, Copy)]
struct CheapSums {
    below: u64,
    /// See [`crate::rebase`].
    rebasing: u64,
}

struct Recomputer {
    cheap: CheapSums,
    cfg: Cfg,
    dominators: Dominators,
    loops: Loops,
    has_calls: SecondaryMap<LoopId, bool>,
    points: SecondaryMap<Value, Point>,
    ends: SecondaryMap<Block, Point>,
    /// The last point at which each value is used other than in such a sum.
    last_use: SecondaryMap<Value, Option<Point>>,
    /// For each value, how many sums of it are used across a call.
    sums_across_calls: SecondaryMap<Value, u32>,
    copies: FxHashMap<(Value, u32), (Value, Block)>,
}

/// The variable term of a 32-bit sum whose other term is the context, or a cheap constant.
fn variable_of(function: &Function, value: Value, cheap: CheapSums) -> Option<Value> {
    let (Op::Add, &[a, b]) = (function.op(value), function.args(value)) else { return None };
    let is_free = |term| match function.op(term) {
        Op::Const(bits) => function.ty(term).signed(bits).unsigned_abs() < cheap.below || bits == cheap.rebasing,
        op => op == Op::Context,
    };
    let variable = if is_free(b) { a } else { is_free(a).then_some(b)? };
    (function.ty(value).bits() == 32 && !function.op(variable).is_floating()).then_some(variable)
}

pub fn recompute_after_calls(function: &mut Function, context: &Context) {
    if !function.ops().any(Op::is_call) {
        return;
    }
    let mut recomputer = Recomputer::new(function, context);
    recomputer.survey(function);
    let mut old = Vec::new();
    for block in recomputer.cfg.order.clone() {
        old.append(&mut function.blocks[block].insts);
        for inst in old.drain(..) {
            for index in 0..function.args(inst).len() {
                let (arg, point) = (function.args(inst)[index], recomputer.points[inst]);
                function.values[inst].args[index] = recomputer.rematerialize(function, arg, block, point, DEPTH);
            }
            function.blocks[block].insts.push(inst);
        }
        let mut term = std::mem::take(&mut function.blocks[block].term);
        term.uses_mut().for_each(|value| {
            *value = recomputer.rematerialize(function, *value, block, recomputer.ends[block], DEPTH)
        });
        function.blocks[block].term = term;
    }
    if !recomputer.copies.is_empty() {
        remove_dead_code_in(function, &recomputer.cfg);
    }
}

impl Recomputer {
    fn new(function: &Function, context: &Context) -> Recomputer {
        let cfg = Cfg::new(function);
        let loops = Loops::new(&cfg);
        let mut has_calls: SecondaryMap<LoopId, bool> = SecondaryMap::new();
        for (id, found) in &loops.all {
            let mut insts = found.own_blocks.iter().flat_map(|&block| &function.blocks[block].insts);
            has_calls[id] =
                insts.any(|&inst| function.op(inst).is_call()) || found.children.iter().any(|&child| has_calls[child]);
        }
        let (mut points, mut ends) = (SecondaryMap::new(), SecondaryMap::<Block, Point>::new());
        let mut regions = 0;
        let mut fresh = || {
            regions += 1;
            regions
        };
        for (position, &block) in (0..).zip(&cfg.order) {
            let mut before =
                cfg.preds(block).iter().filter(|&&pred| cfg.position(pred) < position).map(|&pred| ends[pred].region);
            let common = before.next().filter(|&first| before.all(|other| other == first));
            let mut region =
                common.filter(|_| !loops.headed_by(block).is_some_and(|id| has_calls[id])).unwrap_or_else(&mut fresh);
            for &inst in &function.blocks[block].insts {
                points[inst] = Point { region, position };
                region = if function.op(inst).is_call() { fresh() } else { region };
            }
            ends[block] = Point { region, position };
        }
        let (last_use, sums_across_calls, copies) = Default::default();
        Recomputer {
            cheap: CheapSums {
                below: context.target.tuning.add_immediate,
                rebasing: context.runtime.memories.first_address.wrapping_neg().into(),
            },
            dominators: Dominators::new(&cfg),
            cfg,
            loops,
            has_calls,
            points,
            ends,
            last_use,
            sums_across_calls,
            copies,
        }
    }

    fn survey(&mut self, function: &Function) {
        let mut crosses_call: SecondaryMap<Value, bool> = SecondaryMap::new();
        for &block in &self.cfg.order {
            let data = &function.blocks[block];
            let by_insts =
                data.insts.iter().flat_map(|&inst| function.args(inst).iter().map(move |&arg| (Some(inst), arg)));
            for (user, value) in by_insts.chain(data.term.uses().map(|value| (None, value))) {
                let point = user.map_or(self.ends[block], |inst| self.points[inst]);
                if user.is_none_or(|user| {
                    variable_of(function, user, self.cheap).is_none() || self.points[value].region != point.region
                }) {
                    self.last_use[value] = Some(point);
                }
                if let Some(variable) =
                    variable_of(function, value, self.cheap).filter(|_| self.points[value].region != point.region)
                {
                    self.sums_across_calls[variable] += u32::from(!std::mem::replace(&mut crosses_call[value], true));
                }
            }
        }
    }

    /// `value`, or a copy of it that no call separates from `point`.
    fn rematerialize(
        &mut self,
        function: &mut Function,
        value: Value,
        mut block: Block,
        point: Point,
        depth: u32,
    ) -> Value {
        let Some(variable) =
            variable_of(function, value, self.cheap).filter(|_| depth > 0 && self.points[value].region != point.region)
        else {
            return value;
        };
        // A value that is defined before a loop and used in it is live throughout the loop.
        let around = std::iter::successors(self.loops.innermost(block), |&id| self.loops.all[id].parent).take(4);
        let headers = around.map(|id| self.cfg.position(self.loops.all[id].header));
        let looped_from = headers.filter(|&header| header > self.points[value].position).last();
        let is_live = self.last_use[variable].is_some_and(|last| match looped_from {
            Some(header) => last.position >= header,
            None => (last.position, last.region) >= (point.position, point.region),
        });
        if !is_live && self.sums_across_calls[variable] < 2 {
            return value;
        }
        if let Some(&(copy, _)) =
            self.copies.get(&(value, point.region)).filter(|&&(_, home)| self.dominators.dominates(home, block))
        {
            return copy;
        }
        if let Some(id) = self.loops.innermost(block).filter(|&id| !self.has_calls[id]) {
            block = self.dominators.parent(self.loops.all[id].header).expect("a loop has a block before it");
            if self.cfg.position(block) <= self.points[value].position {
                return value;
            }
        }
        let mut copy = function.values[value].clone();
        let new_variable = self.rematerialize(function, variable, block, point, depth - 1);
        copy.args.iter_mut().filter(|arg| **arg == variable).for_each(|arg| *arg = new_variable);
        let copy = function.append(block, copy.op, copy.ty, &copy.args);
        self.points[copy] = point;
        self.copies.insert((value, point.region), (copy, block));
        copy
    }
}
