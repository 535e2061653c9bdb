//! Removes the instructions and parameters that nothing with an effect depends on.

use cranelift_entity::EntityRef;
use planish_ir::{Block, BlockData, Cfg, Function, Op, Value};

pub fn remove_dead_code(function: &mut Function) {
    remove_dead_code_in(function, &Cfg::new(function));
}

/// Like [`remove_dead_code`], given the function's CFG, which remains valid.
pub fn remove_dead_code_in(function: &mut Function, cfg: &Cfg) {
    for (block, data) in &mut function.blocks {
        if !cfg.reaches(block) {
            *data = BlockData::default();
        }
    }
    let (live, to_sweep) = live_values(function, cfg);
    for block in to_sweep {
        function.blocks[block].insts.retain(|inst| live[inst.index()]);
        if block != Function::ENTRY {
            retain_params(function, cfg, block, |param| live[param.index()]);
        }
    }
}

/// Returns which values are live, and the blocks that may contain dead values. One backward walk sees every use before
/// its definition, except for arguments on back edges, which a worklist handles afterward.
fn live_values(function: &Function, cfg: &Cfg) -> (Vec<bool>, Vec<Block>) {
    let mut live = vec![false; function.values.len()];
    let (mut worklist, mut to_sweep, mut unmarked_params) = (Vec::new(), Vec::new(), Vec::new());
    let arguments = |block: Block, index: u32| {
        cfg.incoming(block).map(move |(pred, edge)| (pred, function.blocks[pred].term.edges[edge].args[index as usize]))
    };
    for &block in cfg.order.iter().rev() {
        let data = &function.blocks[block];
        let mut needs_sweep = false;
        data.term.args.iter().for_each(|arg| live[arg.index()] = true);
        for &value in data.insts.iter().rev() {
            let inst = &function.values[value];
            if live[value.index()] || inst.op.has_effect() {
                live[value.index()] = true;
                inst.args.iter().for_each(|arg| live[arg.index()] = true);
            } else {
                needs_sweep = true;
            }
        }
        for (index, &param) in (0..).zip(&data.params) {
            if !live[param.index()] {
                unmarked_params.push((param, block, index));
                needs_sweep = true;
                continue;
            }
            for (pred, arg) in arguments(block, index) {
                if cfg.position(pred) < cfg.position(block) { live[arg.index()] = true } else { worklist.push(arg) }
            }
        }
        if needs_sweep {
            to_sweep.push(block);
        }
    }
    worklist.retain(|value| !live[value.index()]);
    if !worklist.is_empty() {
        unmarked_params.sort_unstable_by_key(|&(param, ..)| param);
    }
    while let Some(value) = worklist.pop() {
        if std::mem::replace(&mut live[value.index()], true) {
            continue;
        }
        worklist.extend(function.args(value).iter().filter(|arg| !live[arg.index()]));
        if function.op(value) == Op::Param {
            let found = unmarked_params.binary_search_by_key(&value, |&(param, ..)| param);
            let (_, block, index) = unmarked_params[found.expect("the walk met it before it was live")];
            worklist.extend(arguments(block, index).map(|(_, arg)| arg));
        }
    }
    (live, to_sweep)
}

/// Drops the parameters of `block` that are not to be kept, and their arguments.
pub fn retain_params(function: &mut Function, cfg: &Cfg, block: Block, keep: impl Fn(Value) -> bool) {
    if function.blocks[block].params.iter().all(|&param| keep(param)) {
        return;
    }
    let mut params = std::mem::take(&mut function.blocks[block].params);
    for (pred, edge) in cfg.incoming(block) {
        let mut kept = params.iter().map(|&param| keep(param));
        function.blocks[pred].term.edges[edge].args.retain(|_| kept.next() == Some(true));
    }
    params.retain(|&param| keep(param));
    function.blocks[block].params = params;
}
