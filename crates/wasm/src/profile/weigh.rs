//! Turns a profile's counts into the weights of edges and the heat of functions. Neither can change what code does.

use planish_ir::{Convention, FuncId, Function, Heat, Op, Program, Weight};

use super::CountedBranch;

/// An edge that was never taken weighs this much less than one that was taken once. It does not become cold, which is for
/// paths that no input is expected to take.
const UNITS_PER_COUNT: u64 = 64;
/// The hot blocks are the most frequent ones that together ran this share of the instructions.
const HOT_SHARE: f64 = 0.99;

/// A branch that was never reached keeps its guessed odds.
pub(crate) fn weigh(function: &mut Function, calls: u32, branches: &[CountedBranch], counts: &[u32]) {
    function.heat = Some(Heat { calls, hot_runs: 1, is_hot: false });
    for &(block, first) in branches {
        let edges = &mut function.blocks[block].term.edges;
        let counts = &counts[first as usize..][..edges.len()];
        let total: u64 = counts.iter().copied().map(u64::from).sum();
        if total == 0 || edges.len() == 1 {
            continue;
        }
        // The sum of a branch's weights must be a weight too.
        let divisor = (total * UNITS_PER_COUNT).div_ceil(1 << 30);
        for (edge, &count) in edges.iter_mut().zip(counts) {
            edge.weight = Weight::of_count((u64::from(count) * UNITS_PER_COUNT / divisor).max(1) as u32);
        }
    }
}

/// Decides which functions are hot, once the guest's are weighed and the runtime's exist. `ends` are `NAME_init` and
/// `NAME_deinit`, which run once.
pub(crate) fn heat_program(program: &mut Program, ends: [FuncId; 2]) {
    let hot_runs = hot_runs(program);
    // An entry runs no more often than the function that it calls, which may be inlined in it.
    let calls_of =
        |op| if let Op::Call(callee) = op { Some(program.bodies[callee].as_ref()?.heat?.calls) } else { None };
    let entries = program.functions().filter(|&(id, _)| program.declarations[id].signature.convention == Convention::C);
    let entries = entries.filter_map(|(id, body)| Some((id, body.ops().filter_map(calls_of).max()?)));
    for (id, calls) in Vec::from_iter(entries.chain(ends.map(|id| (id, 1)))) {
        program.bodies[id].iter_mut().for_each(|body| body.heat = Some(Heat { calls, hot_runs, is_hot: false }));
    }
    for body in program.bodies.values_mut().flatten() {
        body.heat = body.heat.map(|heat| Heat { hot_runs, ..heat });
        body.take_temperature();
    }
}

fn hot_runs(program: &Program) -> u32 {
    // The runs of each block, and the instructions that it executed.
    let mut blocks = Vec::new();
    for (_, body) in program.functions() {
        let Some(Heat { calls: calls @ 1.., .. }) = body.heat else { continue };
        for (block, frequency) in body.frequencies().iter() {
            let runs = frequency * f64::from(calls);
            blocks.push((runs, runs * (body.blocks[block].insts.len() + 1) as f64));
        }
    }
    blocks.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut wanted = HOT_SHARE * blocks.iter().map(|&(_, work)| work).sum::<f64>();
    let last = blocks.iter().find(|&&(_, work)| {
        wanted -= work;
        wanted <= 0.0
    });
    // The margin keeps that last block hot when passes have changed the estimate of its runs a little.
    last.map_or(1, |&(runs, _)| (0.9 * runs) as u32).max(1)
}
