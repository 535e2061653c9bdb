//! Moves arithmetic down to where it is used: off the paths that do not need it, and out of loops.
//! An operation on one variable also moves to its first use within a block, which can only shorten lives.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Dominators, Function, Loops, Value};
use smallvec::SmallVec;

pub fn sink(function: &mut Function) {
    let cfg = Cfg::new(function);
    let (dominators, loops) = (Dominators::new(&cfg), Loops::new(&cfg));
    let mut users: SecondaryMap<Value, Option<Block>> = SecondaryMap::new();
    users.resize(function.values.len());
    let mut arrivals: SecondaryMap<Block, SmallVec<[Value; 12]>> = SecondaryMap::new();
    for &block in cfg.order.iter().rev() {
        let note = |users: &mut SecondaryMap<Value, Option<Block>>, value: Value, at: Block| {
            if function.op(value).is_arithmetic() {
                users[value] = Some(users[value].map_or(at, |other| dominators.common(other, at)));
            }
        };
        function.blocks[block].term.uses().for_each(|value| note(&mut users, value, block));
        for &inst in function.blocks[block].insts.iter().rev() {
            let mut to = users[inst].unwrap_or(block);
            while let Some(id) = loops.innermost(to).filter(|&id| !loops.contains(id, block)) {
                to = dominators.parent(loops.all[id].header).expect("a loop has a block before it");
            }
            let is_colder = function.blocks[to].cold || loops.depth(to) < loops.depth(block);
            let to = if is_colder || is_light(function, inst) { to } else { block };
            arrivals[to].push(inst);
            function.args(inst).iter().for_each(|&arg| note(&mut users, arg, to));
        }
    }
    let mut waiting: SecondaryMap<Value, bool> = SecondaryMap::new();
    for &block in &cfg.order {
        arrivals[block].reverse();
        function.blocks[block].insts = delay_light_insts(function, &arrivals[block], &mut waiting);
    }
}

/// Whether an instruction keeps no more registers busy by waiting than it would by running.
fn is_light(function: &Function, inst: Value) -> bool {
    let variables = function.args(inst).iter().filter(|&&arg| !function.op(arg).is_floating());
    function.op(inst).is_arithmetic()
        && function.ty(inst).bits() == 32
        && variables.map(|&arg| function.ty(arg).bits()).sum::<u32>() <= 32
}

fn delay_light_insts(function: &Function, insts: &[Value], waiting: &mut SecondaryMap<Value, bool>) -> Vec<Value> {
    let mut out = Vec::with_capacity(insts.len());
    let release = |value: Value, waiting: &mut SecondaryMap<Value, bool>, out: &mut Vec<Value>| {
        // A light instruction waits on one other at most, so they form a chain.
        let start = out.len();
        let mut next = Some(value);
        while let Some(value) = next.filter(|&value| std::mem::take(&mut waiting[value])) {
            out.push(value);
            next = function.args(value).iter().copied().find(|&arg| waiting[arg]);
        }
        out[start..].reverse();
    };
    for &inst in insts {
        if is_light(function, inst) {
            waiting[inst] = true;
            continue;
        }
        function.args(inst).iter().for_each(|&arg| release(arg, waiting, &mut out));
        out.push(inst);
    }
    insts.iter().for_each(|&inst| release(inst, waiting, &mut out));
    out
}
