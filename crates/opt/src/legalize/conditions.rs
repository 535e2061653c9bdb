//! Short-circuits conditions: a branch, a choice or a trap that depends on an `and` or an `or` of comparisons tests each
//! comparison by itself, so that none has to become a number.

use cranelift_entity::SecondaryMap;
use planish_ir::{Builder, Edge, Exit, Function, Op, Terminator, Trap, Value, Weight};

use crate::Level;
use crate::edit::{Expansion, expand, split_edge, use_counts};

/// How deep the `and`s and `or`s of one condition may nest.
const DEPTH: u32 = 3;

struct Splitter {
    uses: SecondaryMap<Value, u32>,
    level: Level,
}

/// Returns whether there was any such condition. What it replaces is left for dead-code elimination.
pub fn short_circuit(function: &mut Function, level: Level) -> bool {
    let splitter = Splitter { uses: use_counts(function), level };
    if !function.blocks.values().flat_map(|block| &block.insts).any(|&inst| splitter.parts(function, inst).is_some()) {
        return false;
    }
    expand(function, |builder, inst| match (builder.function.op(inst), builder.function.args(inst)) {
        (Op::TrapIf(trap), &[condition]) if splitter.parts(builder.function, condition).is_some() => {
            splitter.trap_if(builder, condition, trap);
            Expansion::Drop
        }
        (Op::Select, &[condition, then, otherwise]) if splitter.parts(builder.function, condition).is_some() => {
            Expansion::Into(splitter.select(builder, condition, then, otherwise))
        }
        _ => Expansion::Keep,
    });
    for block in function.blocks.keys() {
        let term = &function.blocks[block].term;
        if term.exit == Exit::Branch && splitter.parts(function, term.args[0]).is_some() {
            let Terminator { args, edges, origin, .. } = std::mem::take(&mut function.blocks[block].term);
            let before = std::mem::replace(&mut function.origin, origin);
            splitter.branch(&mut Builder::new(function, block), args[0], [edges[0].clone(), edges[1].clone()]);
            function.origin = before;
        }
    }
    true
}

impl Splitter {
    /// The operation and the operands of an `and` or an `or` of conditions, if it has one use.
    fn parts(&self, function: &Function, value: Value) -> Option<(Op, Value, Value)> {
        self.parts_within(function, value, DEPTH)
    }

    fn parts_within(&self, function: &Function, value: Value, depth: u32) -> Option<(Op, Value, Value)> {
        let (op @ (Op::And | Op::Or), &[a, b]) = (function.op(value), function.args(value)) else { return None };
        let is_condition = |part: Value| {
            let op = function.op(part);
            op.is_int_comparison() || op.is_float_comparison() || self.parts_within(function, part, depth - 1).is_some()
        };
        (depth > 0 && self.uses[value] == 1 && is_condition(a) && is_condition(b)).then_some((op, a, b))
    }

    fn trap_if(&self, builder: &mut Builder, condition: Value, trap: Trap) {
        match self.parts(builder.function, condition) {
            None => builder.trap_if(condition, trap),
            Some((Op::Or, a, b)) => [a, b].into_iter().for_each(|part| self.trap_if(builder, part, trap)),
            Some((_, a, b)) => {
                let [rest, onward] = [(); 2].map(|()| builder.function.add_block(&[]));
                let weight = Weight::cold_if(self.level == Level::Speed);
                self.branch(builder, b, [Edge::weighted(rest, &[], weight), Edge::new(onward, &[])]);
                builder.block = rest;
                self.trap_if(builder, a, trap);
                builder.end(Terminator::jump(Edge::new(onward, &[])));
                builder.block = onward;
            }
        }
    }

    fn select(&self, builder: &mut Builder, condition: Value, then: Value, otherwise: Value) -> Value {
        let Some((op, a, b)) = self.parts(builder.function, condition) else {
            return builder.select(condition, then, otherwise);
        };
        let rest = self.select(builder, b, then, otherwise);
        if op == Op::And { self.select(builder, a, rest, otherwise) } else { self.select(builder, a, then, rest) }
    }

    fn branch(&self, builder: &mut Builder, condition: Value, mut edges: [Edge; 2]) {
        let Some((op, a, b)) = self.parts(builder.function, condition) else {
            let [then, otherwise] = edges;
            return builder.end(Terminator::branch(condition, then, otherwise));
        };
        // Either test can take this edge, so they share its arguments and its count.
        let (shared, second) = (usize::from(op == Op::And), builder.function.add_block(&[]));
        if !edges[shared].args.is_empty() {
            split_edge(builder.function, &mut edges[shared]);
        }
        let mut onward = Edge::new(second, &[]);
        if let ([Some(then), Some(otherwise)], true) =
            (edges.each_ref().map(|it| it.weight.count()), Edge::are_counted(&edges))
        {
            let counts = [then, otherwise];
            edges[shared].weight = Weight::of_count(counts[shared].div_ceil(2));
            onward.weight = Weight::of_count(counts[1 - shared].saturating_add(counts[shared] / 2));
        }
        let mut first = edges.clone();
        first[1 - shared] = onward;
        self.branch(builder, a, first);
        builder.block = second;
        self.branch(builder, b, edges);
    }
}
