//! Unrolls short single-block loops, keeping the exit test in each copy, so that fewer branches are taken.

use crate::frequency::COLD_ODDS;
use crate::{Code, MachInst};

/// The maximum size of an unrolled loop, in bytes.
const MAX_BYTES: u32 = 48;
const MAX_COPIES: u32 = 4;

pub fn unroll<I: MachInst>(code: &mut Code<I>) {
    for block in code.cfg().order {
        let data = &code.blocks[block];
        let (Some(back), 2) = (data.edges.iter().position(|edge| edge.to == block), data.edges.len()) else { continue };
        if data.edges[back].odds <= COLD_ODDS * 100.0
            || data.frequency < 1.0
            || data.insts.iter().any(|inst| !inst.clobbers().is_empty())
        {
            continue;
        }
        let copies = (MAX_BYTES / data.insts.iter().map(|inst| inst.bytes()).sum::<u32>()).min(MAX_COPIES);
        let trips = 1.0 + data.edges[back].odds / data.edges[1 - back].odds;
        let copies = if data.edges[back].is_counted { copies.min(trips.round() as u32) } else { copies };
        for _ in 1..copies {
            let mut copy = code.blocks[block].clone();
            // Makes the back edge the least frequent, so that layout lets the other edges fall through.
            copy.frequency *= if copy.edges[back].to == block { 0.9 } else { 1.0 };
            code.blocks[block].edges[back].to = code.blocks.push(copy);
        }
    }
}
