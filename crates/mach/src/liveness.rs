//! Which physical registers hold something that will be read, before the frame is laid out.

use cranelift_entity::SecondaryMap;
use planish_ir::Block;

use crate::{Code, RegSet};

/// The registers that an allocated instruction reads and writes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Touched {
    pub reads: RegSet,
    pub writes: RegSet,
}

impl Touched {
    /// What is live before the instruction, given what is live after it.
    pub fn live_before(self, after: RegSet) -> RegSet {
        (after - self.writes) | self.reads
    }
}

/// What is live at the end of each block.
pub fn at_exits<I>(code: &Code<I>, touched: impl Fn(&I) -> Touched) -> SecondaryMap<Block, RegSet> {
    let order = code.cfg().order;
    let mut summaries: SecondaryMap<Block, (RegSet, RegSet)> = SecondaryMap::new();
    for &block in &order {
        let (read, written) = &mut summaries[block];
        for touched in code.blocks[block].insts.iter().map(|inst| touched(inst)) {
            *read |= touched.reads - *written;
            *written |= touched.writes;
        }
    }
    let mut exits: SecondaryMap<Block, RegSet> = SecondaryMap::new();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in order.iter().rev() {
            let at_entry = |to: Block| summaries[to].0 | (exits[to] - summaries[to].1);
            let live = code.blocks[block].edges.iter().fold(RegSet::EMPTY, |live, edge| live | at_entry(edge.to));
            changed |= std::mem::replace(&mut exits[block], live) != live;
        }
    }
    exits
}
