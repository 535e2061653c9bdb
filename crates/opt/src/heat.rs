//! The optimizer's decisions that rest on a profile.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, CallGraph, Cfg, FuncId, Function, Heat, Loops, Op, Program, References};

use crate::{Level, calls};

/// A guard costs about as much as the checks of this many trips.
const LEAST_GUARDED_TRIPS: f64 = 2.0;
/// A copy doubles the bytes of code, so that code must be more than just hot.
const LEAST_COPIED_HEAT: f64 = 6.0;

impl Level {
    /// The level of one function, in a program that has this one.
    pub(crate) fn of(self, function: &Function) -> Level {
        if self == Level::Speed && function.is_for_size() { Level::Size } else { self }
    }
}

/// The blocks that run too seldom to repay a guard for a group of checks, with its copy of their code.
pub fn blocks_not_worth_copying(function: &Function) -> SecondaryMap<Block, bool> {
    let Some(heats) = function.block_heats() else { return function.cold_blocks() };
    function.blocks.keys().map(|block| (block, heats[block] < LEAST_COPIED_HEAT)).collect()
}

/// The headers of the loops that a profile shows to be too short or too rare to repay versioning or unrolling.
pub fn loops_not_worth_copying(function: &Function) -> SecondaryMap<Block, bool> {
    let Some(heats) = function.block_heats() else { return SecondaryMap::new() };
    let cfg = Cfg::new(function);
    let loops = Loops::new(&cfg);
    let mut entries: SecondaryMap<Block, f64> = SecondaryMap::new();
    for &block in &cfg.order {
        for (edge, share) in function.blocks[block].term.shares() {
            if cfg.position(edge.to) > cfg.position(block) {
                entries[edge.to] += heats[block] * share;
            }
        }
    }
    let least = |header| LEAST_COPIED_HEAT.max(LEAST_GUARDED_TRIPS * entries[header]);
    loops.all.values().map(|found| (found.header, heats[found.header] < least(found.header))).collect()
}

/// Takes the calls that have been inlined off their callees' counts, and decides again which functions are hot.
pub fn cool_inlined_callees(program: &mut Program, references: &References) {
    if program.functions().all(|(_, body)| body.heat.is_none()) {
        return;
    }
    let mut calls_left: SecondaryMap<FuncId, f64> = SecondaryMap::new();
    for (_, body) in program.functions() {
        let frequencies = body.frequencies();
        for (block, data) in &body.blocks {
            let runs = body.heat.map_or(f64::INFINITY, |heat| f64::from(heat.calls) * frequencies[block]);
            for &inst in &data.insts {
                if let Op::Call(callee) = body.op(inst) {
                    calls_left[callee] += runs;
                }
            }
        }
    }
    let graph = CallGraph::of(program, references);
    for id in Vec::from_iter(program.functions().map(|(id, _)| id)) {
        let is_direct = calls::is_called_only_directly(program, &graph, id);
        let Some(body) = &mut program.bodies[id] else { continue };
        if let Some(Heat { calls, .. }) = body.heat.as_mut().filter(|_| is_direct) {
            *calls = (calls_left[id].ceil() as u32).min(*calls);
        }
        body.take_temperature();
    }
}
