//! Estimates how often each block runs, from the odds of its edges (Wu and Larus).

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Heat, Loops};

use crate::{Code, MachInst};

/// The odds of leaving a loop, against those of staying.
const EXIT_ODDS: f32 = 1.0 / 15.0;
/// The odds of an edge that is not expected to be taken.
pub const COLD_ODDS: f32 = 1e-6;
/// The least frequency of an innermost loop that makes no call.
const MIN_INNER_LOOP_FREQUENCY: f32 = 4.0;
const MAX_TRIP_COUNT: f32 = 32.0;
/// The same with a profile. An f32 cannot tell longer loops apart.
const MAX_COUNTED_TRIP_COUNT: f32 = 1e6;
/// With a profile, the frequency of a block that is only just hot. It is about where passes start to spend bytes on speed.
pub const HOT_FREQUENCY: f32 = 0.03;
/// Keeps the product of many trip counts finite.
const MAX_FREQUENCY: f32 = 1e12;
/// Loops nested deeper than this are assumed to run once, which bounds both the work and the estimates.
const MAX_LOOP_DEPTH: u32 = 8;

/// Lowers the guessed odds of the edges that leave loops, and sets every block's frequency.
///
/// Frequencies are per call, except in a function that a profile saw run. There they are on one scale for the whole
/// program, so that bytes go to the code that takes the time.
pub fn estimate_frequencies<I: MachInst>(code: &mut Code<I>, heat: Option<Heat>) {
    let heat = heat.filter(|heat| heat.calls > 0);
    let most_trips = if heat.is_some() { MAX_COUNTED_TRIP_COUNT } else { MAX_TRIP_COUNT };
    let cfg = code.cfg();
    let loops = Loops::new(&cfg);
    for &block in &cfg.order {
        let Some(id) = loops.innermost(block) else { continue };
        for edge in code.blocks[block].edges.iter_mut().filter(|edge| !edge.is_counted && !loops.contains(id, edge.to))
        {
            edge.odds *= EXIT_ODDS;
        }
    }
    let mut trip_counts = SecondaryMap::with_default(1.0);
    for (id, found) in loops.all.iter().filter(|(_, found)| found.depth <= MAX_LOOP_DEPTH) {
        let back = propagate(code, &cfg, &loops.blocks(id, &cfg), &trip_counts);
        trip_counts[found.header] = 1.0 / (1.0 - back).max(1.0 / most_trips);
    }
    propagate(code, &cfg, &cfg.order, &trip_counts);
    if let Some(heat) = heat {
        let scale = HOT_FREQUENCY * heat.at_entry() as f32;
        return code.blocks.values_mut().for_each(|block| block.frequency *= scale);
    }

    // Multiplying guessed odds over many branches can make a loop look cold, yet such loops are where time goes. So
    // call-free innermost loops get a minimum frequency, unless only cold edges reach them.
    let mut is_expected: SecondaryMap<Block, bool> = SecondaryMap::new();
    is_expected[cfg.order[0]] = true;
    for &block in &cfg.order {
        for edge in &code.blocks[block].edges {
            is_expected[edge.to] |= is_expected[block] && edge.odds > COLD_ODDS * 100.0;
        }
    }
    for found in loops.all.values().filter(|found| found.children.is_empty() && is_expected[found.header]) {
        let mut insts = found.own_blocks.iter().flat_map(|&block| &code.blocks[block].insts);
        let scale = MIN_INNER_LOOP_FREQUENCY / code.blocks[found.header].frequency.max(f32::MIN_POSITIVE);
        if scale > 1.0 && insts.all(|inst| inst.clobbers().is_empty() || inst.is_preserving_call()) {
            found.own_blocks.iter().for_each(|&block| code.blocks[block].frequency *= scale);
        }
    }
}

/// Propagates a frequency of 1 from the first of `blocks`, and returns the share that flows back to that block.
fn propagate<I>(code: &mut Code<I>, cfg: &Cfg, blocks: &[Block], trip_counts: &SecondaryMap<Block, f32>) -> f32 {
    for &block in blocks {
        code.blocks[block].frequency = 0.0;
    }
    code.blocks[blocks[0]].frequency = 1.0;
    let mut back = 0.0;
    let mut shares = Vec::new();
    for &block in blocks {
        code.blocks[block].frequency = (code.blocks[block].frequency * trip_counts[block]).min(MAX_FREQUENCY);
        shares.extend(code.blocks[block].edge_frequencies().map(|(edge, share)| (edge.to, share)));
        for (to, share) in shares.drain(..) {
            if to == blocks[0] {
                back += share;
            } else if cfg.position(to) > cfg.position(block) {
                code.blocks[to].frequency += share;
            }
        }
    }
    back
}
