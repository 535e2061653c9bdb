//! Removes the instructions and parameters that nothing with an effect depends on.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, BlockData, Cfg, Function, Op, Value};

pub fn remove_dead_code(function: &mut Function) {
    let cfg = Cfg::new(function);
    let mut incoming: SecondaryMap<Block, Vec<(Block, usize)>> = SecondaryMap::new();
    let mut param_at: SecondaryMap<Value, Option<(Block, usize)>> = SecondaryMap::new();
    let mut pending: Vec<Value> = function.blocks[Function::ENTRY].params.clone();
    for (block, data) in &mut function.blocks {
        if !cfg.reaches(block) {
            *data = BlockData::default();
        }
        pending.extend(data.insts.iter().filter(|&&inst| function.values[inst].op.has_effect()).chain(&data.term.args));
        for (index, &param) in data.params.iter().enumerate() {
            param_at[param] = Some((block, index));
        }
        for (index, edge) in data.term.edges.iter().enumerate().filter(|(_, edge)| !edge.args.is_empty()) {
            incoming[edge.to].push((block, index));
        }
    }
    let mut live = SecondaryMap::new();
    live.resize(function.values.len());
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut live[value], true) {
            continue;
        }
        pending.extend(function.args(value));
        if let (Op::Param, Some((block, index))) = (function.op(value), param_at[value]) {
            pending
                .extend(incoming[block].iter().map(|&(pred, edge)| function.blocks[pred].term.edges[edge].args[index]));
        }
    }
    for &block in &cfg.order {
        function.blocks[block].insts.retain(|&inst| live[inst]);
        retain_params(function, block, &incoming[block], |param| live[param]);
    }
}

/// Drops the parameters of `block` that are not to be kept, and their arguments on the `incoming` edges.
pub fn retain_params(function: &mut Function, block: Block, incoming: &[(Block, usize)], keep: impl Fn(Value) -> bool) {
    if function.blocks[block].params.iter().all(|&param| keep(param)) {
        return;
    }
    let params = std::mem::take(&mut function.blocks[block].params);
    for &(pred, edge) in incoming {
        let mut kept = params.iter().map(|&param| keep(param));
        function.blocks[pred].term.edges[edge].args.retain(|_| kept.next() == Some(true));
    }
    function.blocks[block].params = params.into_iter().filter(|&param| keep(param)).collect();
}
