//! Threads jumps through switches: a block that sets a constant and goes to a switch on it goes straight to its case.
//!
//! The graph may become irreducible, so only layout may follow.

use planish_ir::Block;
use planish_mach::{Code, MachBlock, Reg, layout};

use crate::inst::Inst;
use crate::op::{Cond, Test};

/// How far back in a block the constant is looked for.
const MAX_DISTANCE: usize = 32;

/// For a block that only tests the range of a switch: the index, the table, and the block that jumps through that.
fn as_range_test(code: &Code<Inst>, block: Block) -> Option<(Reg, &[u32], &MachBlock<Inst>)> {
    let ([length, branch], [_, inside]) = (&code.blocks[block].insts[..], &code.blocks[block].edges[..]) else {
        return None;
    };
    let switch = &code.blocks[inside.to];
    let [jump] = &switch.insts[..] else { return None };
    match (&length.inst, &branch.inst, &jump.inst) {
        (&Inst::TableLength { rd, .. }, &Inst::Branch(test), Inst::Switch { index, table })
            if test == Test::new(Cond::Geu, *index, rd) =>
        {
            Some((*index, table, switch))
        }
        _ => None,
    }
}

fn constant_at_end(block: &MachBlock<Inst>, reg: Reg) -> Option<usize> {
    match block.insts.iter().rev().take(MAX_DISTANCE).find(|inst| inst.writes().contains(reg))?.inst {
        Inst::Constant { value, .. } => value.try_into().ok(),
        _ => None,
    }
}

pub fn thread_switches(code: &mut Code<Inst>) {
    let mut any = false;
    for block in code.blocks.keys() {
        for edge in 0..code.blocks[block].edges.len() {
            let data = &code.blocks[block];
            if let Some((index, table, switch)) = as_range_test(code, data.edges[edge].to)
                && let Some(&taken) = constant_at_end(data, index).and_then(|case| table.get(case))
            {
                (code.blocks[block].edges[edge].to, any) = (switch.edges[taken as usize].to, true);
            }
        }
    }
    if any {
        layout::merge_blocks(code);
    }
}
