//! Computes a value plus a constant, or plus the context, again after a call, where the value itself has to
//! outlive the call anyway. One addition is cheaper than a second saved register or a spill.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Dominators, Function, LoopId, Loops, Op, Value};
use rustc_hash::FxHashMap;

use crate::dead::remove_dead_code_in;

/// How long a chain of such sums is computed again.
const DEPTH: u32 = 3;

/// A place in the code.
#[derive(Clone, Copy, Default)]
struct Point {
    /// Points of one stretch have no call between them.
    stretch: u32,
    /// The block's, in reverse postorder.
    position: u32,
}

struct Recomputer {
    cfg: Cfg,
    dominators: Dominators,
    loops: Loops,
    has_calls: SecondaryMap<LoopId, bool>,
    points: SecondaryMap<Value, Point>,
    ends: SecondaryMap<Block, Point>,
    /// The last point at which each value is used other than in such a sum.
    last_use: SecondaryMap<Value, Option<Point>>,
    /// How many of the sums of each value are used beyond a call.
    far_sums: SecondaryMap<Value, u32>,
    copies: FxHashMap<(Value, u32), (Value, Block)>,
}

/// The variable of a sum whose other term is always at hand.
fn variable_of(function: &Function, value: Value) -> Option<Value> {
    let (Op::Add, &[a, b]) = (function.op(value), function.args(value)) else { return None };
    let is_free = |term| match function.op(term) {
        Op::Const(bits) => function.ty(term).signed(bits).unsigned_abs() < 4096,
        op => op == Op::Context,
    };
    let variable = if is_free(b) { a } else { is_free(a).then_some(b)? };
    (function.ty(value).bits() == 32 && !function.op(variable).is_floating()).then_some(variable)
}

pub fn recompute_after_calls(function: &mut Function) {
    if !function.ops().any(Op::is_call) {
        return;
    }
    let mut recomputer = Recomputer::new(function);
    recomputer.survey(function);
    let mut old = Vec::new();
    for block in recomputer.cfg.order.clone() {
        old.append(&mut function.blocks[block].insts);
        for inst in old.drain(..) {
            for index in 0..function.args(inst).len() {
                let (arg, point) = (function.args(inst)[index], recomputer.points[inst]);
                function.values[inst].args[index] = recomputer.near(function, arg, block, point, DEPTH);
            }
            function.blocks[block].insts.push(inst);
        }
        let mut term = std::mem::take(&mut function.blocks[block].term);
        term.uses_mut()
            .for_each(|value| *value = recomputer.near(function, *value, block, recomputer.ends[block], DEPTH));
        function.blocks[block].term = term;
    }
    if !recomputer.copies.is_empty() {
        remove_dead_code_in(function, &recomputer.cfg);
    }
}

impl Recomputer {
    fn new(function: &Function) -> Recomputer {
        let cfg = Cfg::new(function);
        let loops = Loops::new(&cfg);
        let mut has_calls: SecondaryMap<LoopId, bool> = SecondaryMap::new();
        for (id, found) in &loops.all {
            let mut insts = found.own_blocks.iter().flat_map(|&block| &function.blocks[block].insts);
            has_calls[id] =
                insts.any(|&inst| function.op(inst).is_call()) || found.children.iter().any(|&child| has_calls[child]);
        }
        let (mut points, mut ends) = (SecondaryMap::new(), SecondaryMap::<Block, Point>::new());
        let mut stretches = 0;
        let mut fresh = || {
            stretches += 1;
            stretches
        };
        for (position, &block) in (0..).zip(&cfg.order) {
            let mut before =
                cfg.preds(block).iter().filter(|&&pred| cfg.position(pred) < position).map(|&pred| ends[pred].stretch);
            let common = before.next().filter(|&first| before.all(|other| other == first));
            let mut stretch =
                common.filter(|_| !loops.headed_by(block).is_some_and(|id| has_calls[id])).unwrap_or_else(&mut fresh);
            for &inst in &function.blocks[block].insts {
                points[inst] = Point { stretch, position };
                stretch = if function.op(inst).is_call() { fresh() } else { stretch };
            }
            ends[block] = Point { stretch, position };
        }
        let (last_use, far_sums, copies) = Default::default();
        Recomputer {
            dominators: Dominators::new(&cfg),
            cfg,
            loops,
            has_calls,
            points,
            ends,
            last_use,
            far_sums,
            copies,
        }
    }

    fn survey(&mut self, function: &Function) {
        let mut is_far: SecondaryMap<Value, bool> = SecondaryMap::new();
        for &block in &self.cfg.order {
            let data = &function.blocks[block];
            let by_insts =
                data.insts.iter().flat_map(|&inst| function.args(inst).iter().map(move |&arg| (Some(inst), arg)));
            for (user, value) in by_insts.chain(data.term.uses().map(|value| (None, value))) {
                let point = user.map_or(self.ends[block], |inst| self.points[inst]);
                if user.is_none_or(|user| {
                    variable_of(function, user).is_none() || self.points[value].stretch != point.stretch
                }) {
                    self.last_use[value] = Some(point);
                }
                if let Some(variable) =
                    variable_of(function, value).filter(|_| self.points[value].stretch != point.stretch)
                {
                    self.far_sums[variable] += u32::from(!std::mem::replace(&mut is_far[value], true));
                }
            }
        }
    }

    /// `value`, or a copy of it that no call separates from `point`.
    fn near(&mut self, function: &mut Function, value: Value, mut block: Block, point: Point, depth: u32) -> Value {
        let Some(variable) =
            variable_of(function, value).filter(|_| depth > 0 && self.points[value].stretch != point.stretch)
        else {
            return value;
        };
        // What a loop uses anywhere is live all through it.
        let around = std::iter::successors(self.loops.innermost(block), |&id| self.loops.all[id].parent).take(4);
        let headers = around.map(|id| self.cfg.position(self.loops.all[id].header));
        let looped_from = headers.filter(|&header| header > self.points[value].position).last();
        let is_live = self.last_use[variable].is_some_and(|last| match looped_from {
            Some(header) => last.position >= header,
            None => (last.position, last.stretch) >= (point.position, point.stretch),
        });
        if !is_live && self.far_sums[variable] < 2 {
            return value;
        }
        if let Some(&(copy, _)) =
            self.copies.get(&(value, point.stretch)).filter(|&&(_, home)| self.dominators.dominates(home, block))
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
        let near_variable = self.near(function, variable, block, point, depth - 1);
        copy.args.iter_mut().filter(|arg| **arg == variable).for_each(|arg| *arg = near_variable);
        let copy = function.append(block, copy.op, copy.ty, &copy.args);
        self.points[copy] = point;
        self.copies.insert((value, point.stretch), (copy, block));
        copy
    }
}
