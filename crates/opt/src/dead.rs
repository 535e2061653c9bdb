//! Removes the instructions and parameters that nothing with an effect depends on.

use cranelift_entity::EntityRef;
use planish_ir::{Block, BlockData, Cfg, Function, Op, Value};

pub fn remove_dead_code(function: &mut Function) {
    remove_dead_code_in(function, &Cfg::new(function));
}

/// The graph stays as it is.
pub fn remove_dead_code_in(function: &mut Function, cfg: &Cfg) {
    for (block, data) in &mut function.blocks {
        if !cfg.reaches(block) {
            *data = BlockData::default();
        }
    }
    let (live, doubtful) = live_values(function, cfg);
    for block in doubtful {
        function.blocks[block].insts.retain(|inst| live[inst.index()]);
        if block != Function::ENTRY {
            retain_params(function, cfg, block, |param| live[param.index()]);
        }
    }
}

/// One walk backward meets every use before its definition, but for the arguments of back edges. What those
/// keep alive is followed afterward. Also gives the blocks in which the walk met a value that was not yet live.
fn live_values(function: &Function, cfg: &Cfg) -> (Vec<bool>, Vec<Block>) {
    let mut live = vec![false; function.values.len()];
    let (mut late, mut doubtful, mut idle_params) = (Vec::new(), Vec::new(), Vec::new());
    let arguments = |block: Block, index: u32| {
        cfg.incoming(block).map(move |(pred, edge)| (pred, function.blocks[pred].term.edges[edge].args[index as usize]))
    };
    for &block in cfg.order.iter().rev() {
        let data = &function.blocks[block];
        let mut is_doubtful = false;
        data.term.args.iter().for_each(|arg| live[arg.index()] = true);
        for &value in data.insts.iter().rev() {
            let inst = &function.values[value];
            if live[value.index()] || inst.op.has_effect() {
                live[value.index()] = true;
                inst.args.iter().for_each(|arg| live[arg.index()] = true);
            } else {
                is_doubtful = true;
            }
        }
        for (index, &param) in (0..).zip(&data.params) {
            if !live[param.index()] {
                idle_params.push((param, block, index));
                is_doubtful = true;
                continue;
            }
            for (pred, arg) in arguments(block, index) {
                if cfg.position(pred) < cfg.position(block) { live[arg.index()] = true } else { late.push(arg) }
            }
        }
        if is_doubtful {
            doubtful.push(block);
        }
    }
    late.retain(|value| !live[value.index()]);
    if !late.is_empty() {
        idle_params.sort_unstable_by_key(|&(param, ..)| param);
    }
    while let Some(value) = late.pop() {
        if std::mem::replace(&mut live[value.index()], true) {
            continue;
        }
        late.extend(function.args(value).iter().filter(|arg| !live[arg.index()]));
        if function.op(value) == Op::Param {
            let found = idle_params.binary_search_by_key(&value, |&(param, ..)| param);
            let (_, block, index) = idle_params[found.expect("the walk met it before it was live")];
            late.extend(arguments(block, index).map(|(_, arg)| arg));
        }
    }
    (live, doubtful)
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
