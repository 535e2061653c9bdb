//! Puts innermost loops into the shape that the loop passes work on.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Dominators, Edge, Exit, Function, LoopId, Loops, Terminator, Type, Value};

use super::counter;
use crate::edit::{homes, split_edge};

/// Larger loops gain little from these passes, and would cost much to copy.
const MAX_LOOP_SIZE: usize = 1200;
/// The passes scan the loop once per counter, so counters beyond this number are treated as ordinary variables.
const MAX_COUNTERS: usize = 64;

/// An innermost loop that is neither cold nor rare.
pub struct InnerLoop {
    pub id: LoopId,
    /// The header's only predecessor outside the loop. It ends in a jump.
    pub preheader: Block,
    pub header: Block,
    pub blocks: Vec<Block>,
    pub has_calls: bool,
    /// Each i32 counter with its step per iteration.
    pub steps: Vec<(Value, i64)>,
}

pub struct Nest {
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub loops: Loops,
    /// The block that defines each value. Values created later have none, and so count as invariant.
    pub homes: SecondaryMap<Value, Option<Block>>,
    pub inner: Vec<InnerLoop>,
}

fn candidates<'a>(function: &'a Function, loops: &'a Loops) -> impl Iterator<Item = LoopId> + 'a {
    let cold = if loops.all.is_empty() { SecondaryMap::new() } else { function.rare_blocks() };
    loops.all.iter().filter_map(move |(id, found)| {
        let size: usize = found.own_blocks.iter().map(|&block| function.blocks[block].insts.len() + 1).sum();
        (found.children.is_empty() && !cold[found.header] && size <= MAX_LOOP_SIZE).then_some(id)
    })
}

impl Nest {
    /// Gives each innermost loop a preheader and dedicated exit blocks. Returns `None` if there is no suitable loop.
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
                        let mut edge = function.blocks[block].term.edges[index].clone();
                        split_edge(function, &mut edge);
                        function.blocks[block].term.edges[index] = edge;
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
            InnerLoop {
                id,
                preheader: cfg.preds(header)[0],
                header,
                blocks,
                has_calls,
                steps: steps.take(MAX_COUNTERS).collect(),
            }
        };
        let inner = candidates(function, &loops).map(describe).collect();
        Some(Nest { homes: homes(function), inner, cfg, dominators, loops })
    }

    pub fn is_invariant(&self, inner: &InnerLoop, value: Value) -> bool {
        self.homes[value].is_none_or(|home| self.loops.innermost(home) != Some(inner.id))
    }
}

impl InnerLoop {
    pub fn step(&self, value: Value) -> Option<i64> {
        self.steps.iter().find(|&&(counter, _)| counter == value).map(|&(_, step)| step)
    }

    /// The initial value of a parameter of the header. Any other value is returned unchanged.
    pub fn at_start(&self, function: &Function, value: Value) -> Value {
        let index = function.blocks[self.header].params.iter().position(|&param| param == value);
        index.map_or(value, |index| function.blocks[self.preheader].term.edges[0].args[index])
    }
}

fn add_preheader(function: &mut Function, cfg: &Cfg, header: Block) {
    let outside: Vec<_> = cfg.incoming(header).filter(|&(pred, _)| cfg.position(pred) < cfg.position(header)).collect();
    if matches!(outside[..], [(only, _)] if function.blocks[only].term.exit == Exit::Jump) {
        return;
    }
    let types: Vec<Type> = function.blocks[header].params.iter().map(|&param| function.ty(param)).collect();
    let preheader = function.add_block(&types);
    for (pred, index) in outside {
        function.blocks[pred].term.edges[index].to = preheader;
    }
    function.blocks[preheader].term = Terminator::jump(Edge::new(header, &function.blocks[preheader].params));
}
