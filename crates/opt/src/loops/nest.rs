//! Puts innermost loops into the shape that the loop passes work on.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Dominators, Edge, Exit, Function, LoopId, Loops, Terminator, Type, Value};
use rustc_hash::FxHashMap;

use super::counter;
use crate::edit::homes;

/// Larger loops gain little from these passes, and would cost much to copy.
const LARGEST: usize = 1200;

/// An innermost loop that is not cold.
pub struct Inner {
    pub id: LoopId,
    /// The only way in, which ends in a jump to the header.
    pub preheader: Block,
    pub header: Block,
    pub blocks: Vec<Block>,
    pub has_calls: bool,
    /// What each trip adds to each of its i32 counters.
    pub steps: Vec<(Value, i64)>,
}

pub struct Nest {
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub loops: Loops,
    /// Values made since have none, so they count as invariant.
    pub homes: SecondaryMap<Value, Option<Block>>,
    pub inner: Vec<Inner>,
}

fn candidates<'a>(function: &'a Function, loops: &'a Loops) -> impl Iterator<Item = LoopId> + 'a {
    loops.all.iter().filter_map(|(id, found)| {
        let size: usize = found.own_blocks.iter().map(|&block| function.blocks[block].insts.len() + 1).sum();
        (found.children.is_empty() && !function.blocks[found.header].cold && size <= LARGEST).then_some(id)
    })
}

impl Nest {
    /// Gives each innermost loop a preheader, and each of its exits a block. None if there is no such loop.
    pub fn new(function: &mut Function) -> Option<Nest> {
        Nest::of(function, &Cfg::new(function))
    }

    pub fn of(function: &mut Function, cfg: &Cfg) -> Option<Nest> {
        let loops = Loops::new(cfg);
        let ids: Vec<LoopId> = candidates(function, &loops).collect();
        if ids.is_empty() {
            return None;
        }
        ids.iter().for_each(|&id| add_preheader(function, cfg, loops.all[id].header));
        for &id in &ids {
            for &block in &loops.all[id].own_blocks {
                for index in 0..function.blocks[block].term.edges.len() {
                    if !loops.contains(id, function.blocks[block].term.edges[index].to) {
                        split_edge(function, block, index);
                    }
                }
            }
        }
        let cfg = Cfg::new(function);
        let (dominators, loops) = (Dominators::new(&cfg), Loops::new(&cfg));
        let describe = |id: LoopId| {
            let (header, blocks) = (loops.all[id].header, loops.all[id].own_blocks.to_vec());
            let has_calls =
                blocks.iter().flat_map(|&block| &function.blocks[block].insts).any(|&inst| function.op(inst).is_call());
            let params = function.blocks[header]
                .params
                .iter()
                .enumerate()
                .filter(|&(_, &param)| function.ty(param) == Type::I32);
            let steps = params.filter_map(|(index, &param)| {
                let args = counter::back_edges(function, &cfg, header).map(|edge| edge.args[index]);
                Some((param, counter::step(function, param, args)?))
            });
            Inner { id, preheader: cfg.preds(header)[0], header, blocks, has_calls, steps: steps.collect() }
        };
        let inner = candidates(function, &loops).map(describe).collect();
        Some(Nest { homes: homes(function), inner, cfg, dominators, loops })
    }

    pub fn is_invariant(&self, inner: &Inner, value: Value) -> bool {
        self.homes[value].is_none_or(|home| self.loops.innermost(home) != Some(inner.id))
    }

    /// Makes each value of the `wanted` loops reach its uses outside through a parameter of an exit's block.
    pub fn close(&mut self, function: &mut Function, wanted: impl Fn(&Inner) -> bool) {
        let mut closed: SecondaryMap<LoopId, bool> = SecondaryMap::new();
        self.inner.iter().for_each(|inner| closed[inner.id] = wanted(inner));
        let preheaders = self.inner.iter().map(|inner| (inner.id, Some(inner.preheader))).collect();
        let mut closer = Closer { nest: self, closed, preheaders, found: FxHashMap::default(), added: Vec::new() };
        for &block in &self.cfg.order {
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
        while let Some(&(value, block, _)) = closer.added.get(next) {
            for pred in self.cfg.preds(block).chunk_by(|a, b| a == b).map(|same| same[0]) {
                let arg = closer.name_in(function, value, pred);
                function.blocks[pred]
                    .term
                    .edges
                    .iter_mut()
                    .filter(|edge| edge.to == block)
                    .for_each(|edge| edge.args.push(arg));
            }
            next += 1;
        }
        for (_, block, param) in closer.added {
            self.homes[param] = Some(block);
        }
    }
}

impl Inner {
    pub fn step(&self, value: Value) -> Option<i64> {
        self.steps.iter().find(|&&(counter, _)| counter == value).map(|&(_, step)| step)
    }

    /// What a parameter of the header is on the first trip. Any other value is itself.
    pub fn at_start(&self, function: &Function, value: Value) -> Value {
        let index = function.blocks[self.header].params.iter().position(|&param| param == value);
        index.map_or(value, |index| function.blocks[self.preheader].term.edges[0].args[index])
    }
}

struct Closer<'a> {
    nest: &'a Nest,
    closed: SecondaryMap<LoopId, bool>,
    preheaders: SecondaryMap<LoopId, Option<Block>>,
    found: FxHashMap<(Value, Block), Value>,
    /// Each new parameter, after the value that it stands for and its block.
    added: Vec<(Value, Block, Value)>,
}

impl Closer<'_> {
    #[inline]
    fn name_in(&mut self, function: &mut Function, value: Value, block: Block) -> Value {
        let Nest { homes, loops, .. } = self.nest;
        match homes[value].and_then(|home| loops.innermost(home)) {
            Some(id) if self.closed[id] && !loops.contains(id, block) => self.name_outside(function, id, value, block),
            _ => value,
        }
    }

    fn name_outside(&mut self, function: &mut Function, id: LoopId, value: Value, block: Block) -> Value {
        let Nest { loops, cfg, .. } = self.nest;
        let mut path = Vec::new();
        let mut at = block;
        let name = loop {
            if loops.contains(id, at) {
                break value;
            }
            if let Some(&name) = self.found.get(&(value, at)) {
                break name;
            }
            path.push(at);
            match cfg.preds(at) {
                // A parameter inside another loop would be a value of that loop, which nothing then closes.
                _ if let Some(preheader) = loops.innermost(at).and_then(|other| self.preheaders[other]) => {
                    at = preheader
                }
                &[pred] if !loops.contains(id, pred) => at = pred,
                _ => {
                    let param = function.add_param(at, function.ty(value));
                    self.added.push((value, at, param));
                    break param;
                }
            }
        };
        self.found.extend(path.into_iter().map(|block| ((value, block), name)));
        name
    }
}

fn split_edge(function: &mut Function, block: Block, index: usize) {
    let between = function.add_block(&[]);
    let edge = std::mem::replace(&mut function.blocks[block].term.edges[index], Edge::new(between, &[]));
    function.blocks[between].cold = function.blocks[edge.to].cold;
    function.blocks[between].term = Terminator::jump(edge);
}

fn add_preheader(function: &mut Function, cfg: &Cfg, header: Block) {
    let outside: Vec<Block> =
        cfg.preds(header).iter().copied().filter(|&pred| cfg.position(pred) < cfg.position(header)).collect();
    if matches!(outside[..], [only] if function.blocks[only].term.exit == Exit::Jump) {
        return;
    }
    let types: Vec<Type> = function.blocks[header].params.iter().map(|&param| function.ty(param)).collect();
    let preheader = function.add_block(&types);
    for pred in outside.chunk_by(|a, b| a == b).map(|same| same[0]) {
        function.blocks[pred]
            .term
            .edges
            .iter_mut()
            .filter(|edge| edge.to == header)
            .for_each(|edge| edge.to = preheader);
    }
    function.blocks[preheader].term = Terminator::jump(Edge::new(header, &function.blocks[preheader].params));
}
