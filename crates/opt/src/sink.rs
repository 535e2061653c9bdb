//! Sinks arithmetic toward its uses: off the paths that do not need it, and out of loops. An operation on one variable
//! also sinks to its first use within a block, which cannot raise register pressure.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Dominators, Function, LoopId, Loops, Value};
use smallvec::SmallVec;

pub fn sink(function: &mut Function) {
    let cfg = Cfg::new(function);
    let (dominators, loops) = (Dominators::new(&cfg), Loops::new(&cfg));
    let mut users: SecondaryMap<Value, Option<Block>> = SecondaryMap::new();
    users.resize(function.values.len());
    let mut arrivals: SecondaryMap<Block, SmallVec<[Value; 12]>> = SecondaryMap::new();
    let cold = function.cold_blocks();
    let mut climber = LoopClimber::new(&cfg, &dominators, &loops);
    for &block in cfg.order.iter().rev() {
        let note = |users: &mut SecondaryMap<Value, Option<Block>>, value: Value, at: Block| {
            if function.op(value).is_arithmetic() {
                users[value] = Some(users[value].map_or(at, |other| dominators.common(other, at)));
            }
        };
        function.blocks[block].term.uses().for_each(|value| note(&mut users, value, block));
        for &inst in function.blocks[block].insts.iter().rev() {
            let to = climber.before_later_loops(users[inst].unwrap_or(block), block);
            let is_colder = cold[to] || loops.depth(to) < loops.depth(block);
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

/// Climbs the dominator tree out of loops, with path compression.
struct LoopClimber<'a> {
    cfg: &'a Cfg,
    loops: &'a Loops,
    /// For each loop, a dominator of its header: at first the immediate dominator, later where a search through it
    /// ended.
    before: SecondaryMap<LoopId, Block>,
    path: Vec<LoopId>,
}

impl<'a> LoopClimber<'a> {
    fn new(cfg: &'a Cfg, dominators: &Dominators, loops: &'a Loops) -> LoopClimber<'a> {
        let mut before = SecondaryMap::with_default(Function::ENTRY);
        for (id, found) in &loops.all {
            before[id] = dominators.parent(found.header).expect("a loop has a block before it");
        }
        LoopClimber { cfg, loops, before, path: Vec::new() }
    }

    /// The nearest dominator of `to` that is in no loop that starts after `home`, which must dominate `to`. Successive
    /// calls must not move `home` later, so that a search can resume where an earlier search ended.
    fn before_later_loops(&mut self, mut to: Block, home: Block) -> Block {
        let is_later = |&id: &LoopId| self.cfg.position(self.loops.all[id].header) > self.cfg.position(home);
        while let Some(id) = self.loops.innermost(to).filter(is_later) {
            self.path.push(id);
            to = self.before[id];
        }
        self.path.drain(..).for_each(|id| self.before[id] = to);
        to
    }
}

/// Whether delaying an instruction cannot raise register pressure.
fn is_light(function: &Function, inst: Value) -> bool {
    let variables = function.args(inst).iter().filter(|&&arg| !function.op(arg).is_floating());
    function.op(inst).is_arithmetic()
        && function.ty(inst).bits() == 32
        && variables.map(|&arg| function.ty(arg).bits()).sum::<u32>() <= 32
}

fn delay_light_insts(function: &Function, insts: &[Value], waiting: &mut SecondaryMap<Value, bool>) -> Vec<Value> {
    let mut out = Vec::with_capacity(insts.len());
    let release = |value: Value, waiting: &mut SecondaryMap<Value, bool>, out: &mut Vec<Value>| {
        // A light instruction has at most one variable operand, so the waiting instructions form a chain.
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
