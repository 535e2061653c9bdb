//! Repeats a short loop of one block, test and all, so that fewer of its branches are taken.

use crate::{Code, MachInst};

/// The most bytes that the copies of a loop may come to, and the most copies.
const BUDGET: u32 = 48;
const MOST_COPIES: u32 = 4;

pub fn unroll<I: MachInst>(code: &mut Code<I>) {
    for block in code.cfg().order {
        let data = &code.blocks[block];
        let (Some(back), 2) = (data.edges.iter().position(|edge| edge.to == block), data.edges.len()) else { continue };
        if data.frequency < 1.0 || data.insts.iter().any(|inst| !inst.clobbers().is_empty()) {
            continue;
        }
        let copies = (BUDGET / data.insts.iter().map(|inst| inst.bytes()).sum::<u32>()).min(MOST_COPIES);
        for _ in 1..copies {
            let mut copy = code.blocks[block].clone();
            // The edge that closes the loop is then the least busy, and so the one that is left as a branch.
            copy.frequency *= if copy.edges[back].to == block { 0.9 } else { 1.0 };
            code.blocks[block].edges[back].to = code.blocks.push(copy);
        }
    }
}
