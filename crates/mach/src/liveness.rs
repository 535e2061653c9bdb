//! Liveness of physical registers, after allocation and before the frame is added.

use cranelift_entity::SecondaryMap;
use planish_ir::Block;

use crate::{Code, RegSet};

/// The registers that an allocated instruction reads and writes.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegEffects {
    pub reads: RegSet,
    pub writes: RegSet,
}

impl RegEffects {
    /// What is live before the instruction, given what is live after it.
    pub fn live_before(self, after: RegSet) -> RegSet {
        (after - self.writes) | self.reads
    }
}

/// The live-out registers of each block.
pub fn at_exits<I>(code: &Code<I>, touched: impl Fn(&I) -> RegEffects) -> SecondaryMap<Block, RegSet> {
    let cfg = code.cfg();
    let mut summaries: SecondaryMap<Block, (RegSet, RegSet)> = SecondaryMap::new();
    for &block in &cfg.order {
        let (read, written) = &mut summaries[block];
        for touched in code.blocks[block].insts.iter().map(|inst| touched(inst)) {
            *read |= touched.reads - *written;
            *written |= touched.writes;
        }
    }
    let mut exits: SecondaryMap<Block, RegSet> = SecondaryMap::new();
    // A block is visited again only when a register is added to its set.
    let mut pending = cfg.order.clone();
    while let Some(block) = pending.pop() {
        let at_entry = summaries[block].0 | (exits[block] - summaries[block].1);
        for &pred in cfg.preds(block) {
            if !(at_entry - exits[pred]).is_empty() {
                exits[pred] |= at_entry;
                pending.push(pred);
            }
        }
    }
    exits
}
