//! What a profile says of a function, and how often each of its blocks runs.
//!
//! Only the calls of a function are kept as a count. The runs of its blocks follow from the ratios between weights (Wu and
//! Larus), so a pass that copies, inlines or splits blocks has no counts to keep up.

use cranelift_entity::SecondaryMap;

use crate::{Block, Cfg, Edge, Function, Loops, Terminator};

/// Bounds the estimate for a loop that the weights never leave.
const MOST_TRIPS: f64 = 1e9;
/// Loops nested deeper than this are assumed to run once, which bounds the work.
const MAX_LOOP_DEPTH: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heat {
    pub calls: u32,
    /// A block that runs this often is hot. It is the same throughout a program, and never 0.
    pub hot_runs: u32,
    /// Whether any block is hot. Such a function is compiled for speed, and any other for size.
    pub is_hot: bool,
}

impl Heat {
    /// The heat of the entry block: its runs, in units of [`Heat::hot_runs`].
    pub fn at_entry(self) -> f64 {
        f64::from(self.calls) / f64::from(self.hot_runs)
    }
}

impl Edge {
    /// Whether the weights of a block's edges are counts. If all are cold, they do not say which is likelier.
    pub fn are_counted(edges: &[Edge]) -> bool {
        edges.iter().all(|edge| edge.weight.count().is_some()) && edges.iter().any(|edge| !edge.weight.is_cold())
    }
}

impl Terminator {
    /// Each edge with its probability. Without counts, the edges that are not cold are taken to be equally likely.
    pub fn shares(&self) -> impl Iterator<Item = (&Edge, f64)> {
        let (is_counted, is_all_cold) =
            (Edge::are_counted(&self.edges), self.edges.iter().all(|edge| edge.weight.is_cold()));
        let odds = move |edge: &Edge| match edge.weight.count() {
            Some(count) if is_counted => f64::from(count),
            _ => f64::from(u8::from(is_all_cold || !edge.weight.is_cold())),
        };
        let total: f64 = self.edges.iter().map(odds).sum();
        self.edges.iter().map(move |edge| (edge, odds(edge) / total))
    }
}

impl Function {
    /// Whether a profile has found nothing hot in it.
    pub fn is_for_size(&self) -> bool {
        self.heat.is_some_and(|heat| !heat.is_hot)
    }

    /// How often each block runs in one call.
    pub fn frequencies(&self) -> SecondaryMap<Block, f64> {
        let cfg = Cfg::new(self);
        let loops = Loops::new(&cfg);
        let (mut frequencies, mut trips) = (SecondaryMap::new(), SecondaryMap::with_default(1.0));
        // Starts from one run of the first block, and returns the share that flows back to it.
        let mut propagate = |blocks: &[Block], trips: &SecondaryMap<Block, f64>| {
            blocks.iter().for_each(|&block| frequencies[block] = 0.0);
            frequencies[blocks[0]] = 1.0;
            let mut back = 0.0;
            for &block in blocks {
                frequencies[block] *= trips[block];
                for (edge, share) in self.blocks[block].term.shares() {
                    if edge.to == blocks[0] {
                        back += frequencies[block] * share;
                    } else if cfg.position(edge.to) > cfg.position(block) {
                        frequencies[edge.to] += frequencies[block] * share;
                    }
                }
            }
            back
        };
        for (id, found) in loops.all.iter().filter(|(_, found)| found.depth <= MAX_LOOP_DEPTH) {
            let back: f64 = propagate(&loops.blocks(id, &cfg), &trips);
            trips[found.header] = 1.0 / (1.0 - back).max(1.0 / MOST_TRIPS);
        }
        propagate(&cfg.order, &trips);
        frequencies
    }

    /// With a profile, the runs of each block in units of [`Heat::hot_runs`]. A block is hot from 1 up.
    pub fn block_heats(&self) -> Option<SecondaryMap<Block, f64>> {
        let (at_entry, mut heats) = (self.heat?.at_entry(), self.frequencies());
        heats.values_mut().for_each(|heat| *heat *= at_entry);
        Some(heats)
    }

    /// Sets [`Heat::is_hot`] from the blocks as they now are.
    pub fn take_temperature(&mut self) {
        if let (Some(heats), Some(heat)) = (self.block_heats(), &mut self.heat) {
            heat.is_hot = heats.values().any(|&heat| heat >= 1.0);
        }
    }

    /// The blocks on which no bytes should be spent for speed: the cold ones, and in a hot function all that are not hot.
    pub fn rare_blocks(&self) -> SecondaryMap<Block, bool> {
        let mut rare = self.cold_blocks();
        if !self.is_for_size()
            && let Some(heats) = self.block_heats()
        {
            self.blocks.keys().for_each(|block| rare[block] |= heats[block] < 1.0);
        }
        rare
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_ratios_of_counts_give_the_counts_back() {
        let text = "func f(x: i32) heat 2 of 10 hot {
              jump outer
            outer:
              branch x, inner weight 6, seldom weight 2
            seldom:
              jump latch
            inner:
              branch x, inner weight 540, latch weight 60
            latch:
              branch x, outer weight 3, done weight 1
            done:
              return
            }";
        let program = crate::parse(text).unwrap();
        let (_, function) = program.functions().next().unwrap();
        let mut runs =
            Vec::from_iter(function.block_heats().unwrap().values().map(|heat| (10.0 * heat).round() as u32));
        runs.sort_unstable();
        assert_eq!(runs, [2, 2, 2, 8, 8, 60]);
        assert_eq!(function.rare_blocks().values().filter(|&&is_rare| !is_rare).count(), 1);
    }
}
