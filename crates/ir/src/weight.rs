//! How often edges are taken.

use cranelift_entity::SecondaryMap;

use crate::{Block, Function};

/// How often an edge is taken in a typical run of the program, if that is known. Only ratios between weights matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Weight(u32);

impl Weight {
    /// The back end guesses from the shape of the code.
    pub const UNKNOWN: Weight = Weight(u32::MAX);
    /// The edge is expected not to be taken.
    pub const COLD: Weight = Weight(0);

    pub fn of_count(count: u32) -> Weight {
        Weight(count.min(u32::MAX - 1))
    }

    pub fn count(self) -> Option<u32> {
        (self != Weight::UNKNOWN).then_some(self.0)
    }

    pub fn is_cold(self) -> bool {
        self == Weight::COLD
    }

    /// [`Weight::COLD`] or else [`Weight::UNKNOWN`].
    pub fn cold_if(is_cold: bool) -> Weight {
        if is_cold { Weight::COLD } else { Weight::UNKNOWN }
    }
}

impl Function {
    /// The blocks that only cold edges lead to.
    pub fn cold_blocks(&self) -> SecondaryMap<Block, bool> {
        let edges = || self.blocks.values().flat_map(|block| &block.term.edges);
        let mut cold = SecondaryMap::new();
        edges().filter(|edge| edge.weight.is_cold()).for_each(|edge| cold[edge.to] = true);
        if !cold.is_empty() {
            edges().filter(|edge| !edge.weight.is_cold()).for_each(|edge| cold[edge.to] = false);
        }
        if self.entry_weight.is_cold() {
            cold[Function::ENTRY] = true;
        }
        cold
    }

    /// Makes every edge into these blocks cold. This scans all edges, so a pass should call it only once.
    pub fn make_cold(&mut self, blocks: impl IntoIterator<Item = Block>) {
        let mut cold: SecondaryMap<Block, bool> = SecondaryMap::new();
        blocks.into_iter().for_each(|block| cold[block] = true);
        if cold.is_empty() {
            return;
        }
        let edges = self.blocks.values_mut().flat_map(|block| &mut block.term.edges);
        edges.filter(|edge| cold[edge.to]).for_each(|edge| edge.weight = Weight::COLD);
        if cold[Function::ENTRY] {
            self.entry_weight = Weight::COLD;
        }
    }
}
