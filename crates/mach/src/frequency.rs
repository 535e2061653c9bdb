//! Estimates how often each block runs, from the odds of its edges (Wu and Larus).

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Loops};

use crate::Code;

/// The odds of leaving a loop, against those of staying.
const EXIT_ODDS: f32 = 1.0 / 15.0;
const MOST_TRIPS: f32 = 32.0;
/// Deeper loops are taken to run once, which bounds both the work and the estimates.
const DEEPEST: u32 = 8;

/// Lowers the odds of the edges that leave loops, and sets every block's frequency.
pub fn estimate_frequencies<I>(code: &mut Code<I>) {
    let cfg = code.cfg();
    let loops = Loops::new(&cfg);
    for &block in &cfg.order {
        let Some(id) = loops.innermost(block) else { continue };
        for edge in code.blocks[block].edges.iter_mut().filter(|edge| !loops.contains(id, edge.to)) {
            edge.odds *= EXIT_ODDS;
        }
    }
    let mut trips = SecondaryMap::with_default(1.0);
    for (id, found) in loops.all.iter().filter(|(_, found)| found.depth <= DEEPEST) {
        let back = spread(code, &cfg, &loops.blocks(id, &cfg), &trips);
        trips[found.header] = 1.0 / (1.0 - back).max(1.0 / MOST_TRIPS);
    }
    spread(code, &cfg, &cfg.order, &trips);
}

/// Sends one run through `blocks` from the first, and returns how much of it comes back there.
fn spread<I>(code: &mut Code<I>, cfg: &Cfg, blocks: &[Block], trips: &SecondaryMap<Block, f32>) -> f32 {
    for &block in blocks {
        code.blocks[block].frequency = 0.0;
    }
    code.blocks[blocks[0]].frequency = 1.0;
    let mut back = 0.0;
    let mut shares = Vec::new();
    for &block in blocks {
        code.blocks[block].frequency *= trips[block];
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
