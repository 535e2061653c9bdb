//! Unrolls short loops that have one way round, keeping the exit tests in each copy, so that fewer branches are taken.

use planish_ir::{Block, LoopId, Loops};

use crate::frequency::COLD_ODDS;
use crate::{Code, MachInst};

/// The maximum size of an unrolled loop, in bytes.
const MAX_BYTES: u32 = 48;
const MAX_COPIES: u32 = 4;

/// Each block of a loop with its one edge that stays in the loop, if all have just one, and it is not cold.
fn cycle<I: MachInst>(code: &Code<I>, loops: &Loops, id: LoopId) -> Option<Vec<(Block, usize)>> {
    let step = |&block: &Block| {
        let data = &code.blocks[block];
        let mut inward = data.edges.iter().enumerate().filter(|(_, edge)| loops.contains(id, edge.to));
        let (index, edge) = inward.next().filter(|_| inward.next().is_none() && data.edges.len() <= 2)?;
        (edge.odds > COLD_ODDS * 100.0 && data.insts.iter().all(|inst| inst.clobbers().is_empty()))
            .then_some((block, index))
    };
    loops.all[id].own_blocks.iter().map(step).collect()
}

pub fn unroll<I: MachInst>(code: &mut Code<I>) {
    let loops = Loops::new(&code.cfg());
    for (id, found) in loops.all.iter().filter(|(_, found)| found.children.is_empty()) {
        let Some(cycle) = cycle(code, &loops, id).filter(|_| code.blocks[found.header].frequency >= 1.0) else {
            continue;
        };
        let blocks = || cycle.iter().map(|&(block, onward)| (&code.blocks[block], onward));
        if blocks().all(|(data, _)| data.edges.len() == 1) {
            continue;
        }
        let bytes: u32 = blocks().flat_map(|(data, _)| &data.insts).map(|inst| inst.bytes()).sum();
        let mut copies = (MAX_BYTES / bytes.max(1)).min(MAX_COPIES);
        if blocks().any(|(data, onward)| data.edges[onward].is_counted) {
            let stays = blocks()
                .map(|(data, onward)| data.edges[onward].odds / data.edges.iter().map(|it| it.odds).sum::<f32>());
            copies = copies.min((1.0 / (1.0 - stays.product::<f32>())).round() as u32);
        }
        let (latch, back) = cycle[cycle.len() - 1];
        for _ in 1..copies {
            // Makes the back edge the least frequent, so that layout lets the other edges fall through.
            let mut next = code.blocks[latch].edges[back].to;
            let scale = if next == found.header { 0.5 } else { 1.0 };
            for &(block, onward) in cycle.iter().rev() {
                let mut copy = code.blocks[block].clone();
                copy.frequency *= if block == latch { scale } else { 1.0 };
                copy.edges[onward].to = next;
                next = code.blocks.push(copy);
            }
            code.blocks[latch].edges[back].to = next;
        }
    }
}
