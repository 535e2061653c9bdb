//! Small queries and edits that several passes share.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use planish_ir::{Block, BlockData, Builder, Edge, Exit, Function, Origin, Terminator, Value};
use rustc_hash::FxHashMap;

pub fn use_counts(function: &Function) -> SecondaryMap<Value, u32> {
    let mut counts = SecondaryMap::new();
    counts.resize(function.values.len());
    for block in function.blocks.values() {
        for &inst in &block.insts {
            function.args(inst).iter().for_each(|&arg| counts[arg] += 1);
        }
        block.term.uses().for_each(|value| counts[value] += 1);
    }
    counts
}

/// The block that defines each value. A floating value, such as a constant, has none.
pub fn homes(function: &Function) -> SecondaryMap<Value, Option<Block>> {
    let mut homes = SecondaryMap::new();
    homes.resize(function.values.len());
    for (block, data) in &function.blocks {
        data.params.iter().chain(&data.insts).for_each(|&value| homes[value] = Some(block));
    }
    homes
}

/// How many operands, parameters or jump-table entries count as one instruction.
const PARTS_PER_INSTRUCTION: usize = 16;

/// A function's size: its instructions plus its edges, or more if it has very many operands or table entries.
pub fn size(function: &Function) -> usize {
    let (mut insts, mut parts) = (0, 0);
    for block in function.blocks.values() {
        insts += block.insts.len() + block.term.edges.len();
        parts += block.insts.iter().map(|&inst| function.args(inst).len()).sum::<usize>();
        parts += block.params.len() + block.term.uses().count();
        parts += if let Exit::Switch(table) = &block.term.exit { table.len() } else { 0 };
    }
    insts.max(parts / PARTS_PER_INSTRUCTION)
}

/// Pending replacements of all uses of a value by another value.
#[derive(Default)]
pub struct Replacements {
    by: SecondaryMap<Value, PackedOption<Value>>,
    any: bool,
}

impl Replacements {
    pub fn insert(&mut self, old: Value, new: Value) {
        (self.by[old], self.any) = (new.into(), true);
    }

    #[inline]
    pub fn resolve(&mut self, value: Value) -> Value {
        if self.by[value].is_none() { value } else { self.follow(value) }
    }

    fn follow(&mut self, value: Value) -> Value {
        let mut last = value;
        while let Some(next) = self.by[last].expand() {
            last = next;
        }
        let mut at = value;
        while at != last {
            at = std::mem::replace(&mut self.by[at], last.into()).expect("the chain leads to the last");
        }
        last
    }

    pub fn apply(mut self, function: &mut Function) {
        if !self.any {
            return;
        }
        for block in function.blocks.values_mut() {
            for &inst in &block.insts {
                function.values[inst].args.iter_mut().for_each(|arg| *arg = self.resolve(*arg));
            }
            block.term.uses_mut().for_each(|value| *value = self.resolve(*value));
        }
    }
}

/// What becomes of an instruction in [`expand`].
pub enum Expansion {
    Keep,
    Drop,
    Into(Value),
}

/// Calls `visit` on each instruction, and lets it build a replacement. `visit` sees the original arguments, since
/// replacements are applied at the end. It may also end the block, leaving the builder in the continuation block.
pub fn expand(function: &mut Function, mut visit: impl FnMut(&mut Builder, Value) -> Expansion) {
    let (mut replacements, mut old) = (Replacements::default(), Vec::new());
    let mut continuations = Vec::new();
    for first in function.blocks.keys() {
        let BlockData { insts, term, .. } = &mut function.blocks[first];
        old.append(insts);
        let term = std::mem::take(term);
        let mut builder = Builder::new(function, first);
        for inst in old.drain(..) {
            builder.function.origin = builder.function.values[inst].origin;
            let block = builder.block;
            match visit(&mut builder, inst) {
                Expansion::Keep => builder.function.blocks[builder.block].insts.push(inst),
                Expansion::Drop => {}
                Expansion::Into(value) => replacements.insert(inst, value),
            }
            continuations.extend((builder.block != block).then_some((first, builder.block)));
        }
        builder.function.blocks[builder.block].term = term;
    }
    if !continuations.is_empty() {
        let cold = function.cold_blocks();
        function.make_cold(continuations.into_iter().filter(|&(first, _)| cold[first]).map(|(_, block)| block));
    }
    function.origin = Origin::NONE;
    replacements.apply(function);
}

/// Inserts a block on an edge. The edge's arguments move to the new block's jump.
pub fn split_edge(function: &mut Function, edge: &mut Edge) {
    let between = function.add_block(&[]);
    function.blocks[between].term =
        Terminator::jump(std::mem::replace(edge, Edge::weighted(between, &[], edge.weight)));
}

/// Copies code within one function. A value or a block that has not been copied maps to itself.
#[derive(Default)]
pub struct Copier {
    pub values: FxHashMap<Value, Value>,
    pub blocks: FxHashMap<Block, Block>,
}

impl Copier {
    pub fn value(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    /// Makes a copy that is in no block yet.
    pub fn inst(&mut self, function: &mut Function, inst: Value) -> Value {
        let mut copy = function.values[inst].clone();
        copy.args.iter_mut().for_each(|arg| *arg = self.value(*arg));
        let copy = function.values.push(copy);
        self.values.insert(inst, copy);
        copy
    }

    /// Copies blocks, which must be in reverse postorder, with the edges among them.
    pub fn blocks(&mut self, function: &mut Function, blocks: &[Block]) {
        self.blocks.extend(blocks.iter().map(|&block| (block, function.add_block(&[]))));
        for &block in blocks {
            let BlockData { params, insts, mut term } = function.blocks[block].clone();
            let [params, insts] =
                [params, insts].map(|values| values.into_iter().map(|value| self.inst(function, value)).collect());
            term.uses_mut().for_each(|value| *value = self.value(*value));
            term.edges.iter_mut().for_each(|edge| edge.to = self.blocks.get(&edge.to).copied().unwrap_or(edge.to));
            function.blocks[self.blocks[&block]] = BlockData { params, insts, term };
        }
    }
}
