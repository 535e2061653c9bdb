//! Puts loops into loop-closed SSA form: a value defined in a loop reaches uses outside it through block parameters.
//!
//! Parameters are needed only in gates: the blocks outside the loop whose immediate dominator is inside. These are the
//! loop's exits, and the joins of paths from several exits. Every path from the loop to a block that a gate dominates
//! passes through that gate, so the work does not depend on how far a use is from the loop.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Function, LoopId, Value};
use rustc_hash::FxHashMap;

use super::nest::{InnerLoop, Nest};

/// Each live-out value may need an argument on each edge into a gate, so either the values or the edges must be few.
const FEW: usize = 64;

/// Closes each `wanted` loop that can be closed in linear time, and returns which loops were closed.
pub fn close(
    function: &mut Function,
    nest: &mut Nest,
    wanted: impl Fn(&InnerLoop) -> bool,
) -> SecondaryMap<LoopId, bool> {
    let mut closer = Closer {
        nest,
        closed: SecondaryMap::new(),
        gates: gates(nest),
        params: FxHashMap::default(),
        added: Vec::new(),
    };
    nest.inner.iter().for_each(|inner| closer.closed[inner.id] = wanted(inner));
    closer.leave_dense_loops_open(function);
    for &block in &nest.cfg.order {
        for position in 0..function.blocks[block].insts.len() {
            let inst = function.blocks[block].insts[position];
            for index in 0..function.args(inst).len() {
                function.values[inst].args[index] = closer.name_in(function, function.args(inst)[index], block);
            }
        }
        let mut term = std::mem::take(&mut function.blocks[block].term);
        term.uses_mut().for_each(|value| *value = closer.name_in(function, *value, block));
        function.blocks[block].term = term;
    }
    let mut next = 0;
    while let Some(&(value, gate, _)) = closer.added.get(next) {
        for (pred, index) in nest.cfg.incoming(gate) {
            let arg = closer.name_in(function, value, pred);
            function.blocks[pred].term.edges[index].args.push(arg);
        }
        next += 1;
    }
    let Closer { added, closed, .. } = closer;
    added.into_iter().for_each(|(_, gate, param)| nest.homes[param] = Some(gate));
    closed
}

/// The gates of each loop, in preorder of the dominator tree.
fn gates(nest: &Nest) -> SecondaryMap<LoopId, Vec<Block>> {
    let mut gates: SecondaryMap<LoopId, Vec<Block>> = SecondaryMap::new();
    for &block in &nest.dominators.preorder {
        let above = nest.dominators.parent(block).and_then(|parent| nest.loops.innermost(parent));
        if let Some(id) = above.filter(|&id| !nest.loops.contains(id, block)) {
            gates[id].push(block);
        }
    }
    gates
}

struct Closer<'a> {
    nest: &'a Nest,
    closed: SecondaryMap<LoopId, bool>,
    gates: SecondaryMap<LoopId, Vec<Block>>,
    /// The parameter that stands for a value at a gate.
    params: FxHashMap<(Value, Block), Value>,
    /// Each new parameter, as (original value, gate, parameter).
    added: Vec<(Value, Block, Value)>,
}

impl Closer<'_> {
    fn leave_dense_loops_open(&mut self, function: &Function) {
        let cfg = &self.nest.cfg;
        let has_many_ways = |gates: &[Block]| gates.iter().map(|&gate| cfg.preds(gate).len()).sum::<usize>() > FEW;
        if !self.gates.iter().any(|(id, gates)| self.closed[id] && has_many_ways(gates)) {
            return;
        }
        let (mut seen, mut leaving) = (SecondaryMap::<Value, bool>::new(), SecondaryMap::<LoopId, usize>::new());
        for &block in &cfg.order {
            let data = &function.blocks[block];
            for value in data.insts.iter().flat_map(|&inst| function.args(inst)).copied().chain(data.term.uses()) {
                if let Some(id) = self.loop_left(value, block) {
                    leaving[id] += usize::from(!std::mem::replace(&mut seen[value], true));
                }
            }
        }
        for (id, gates) in self.gates.iter() {
            self.closed[id] &= leaving[id] <= FEW || !has_many_ways(gates);
        }
    }

    /// The loop that defines `value`, if that loop is being closed and `block` is outside it.
    #[inline]
    fn loop_left(&self, value: Value, block: Block) -> Option<LoopId> {
        let Nest { homes, loops, .. } = self.nest;
        loops.innermost(homes[value]?).filter(|&id| self.closed[id] && !loops.contains(id, block))
    }

    #[inline]
    fn name_in(&mut self, function: &mut Function, value: Value, block: Block) -> Value {
        let Some(id) = self.loop_left(value, block) else { return value };
        let (gates, number) = (&self.gates[id], |block| self.nest.dominators.dominated(block).start);
        let gate = gates[gates.partition_point(|&gate| number(gate) <= number(block)) - 1];
        *self.params.entry((value, gate)).or_insert_with(|| {
            let param = function.add_param(gate, function.ty(value));
            self.added.push((value, gate, param));
            param
        })
    }
}
