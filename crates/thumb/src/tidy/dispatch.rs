//! Threads jumps through switches: a block that sets a constant and goes to a switch on it goes straight to its case.
//!
//! That is how state machines, and `goto`s that WebAssembly cannot express, reach their next state. The graph may become
//! irreducible, so only layout may follow.

use planish_ir::Block;
use planish_mach::{Code, MachBlock, Reg, layout};

use crate::inst::{Cond, Inst, Op, Operand, Test};

/// How far back in a block the constant is looked for.
const MAX_DISTANCE: usize = 32;

/// For a block that only tests the range of a switch: the index, and the block that jumps through the table.
fn as_range_test(code: &Code<Inst>, block: Block) -> Option<(Reg, &MachBlock<Inst>)> {
    let ([test, branch], [_, inside]) = (&code.blocks[block].insts[..], &code.blocks[block].edges[..]) else {
        return None;
    };
    let switch = &code.blocks[inside.to];
    let [jump] = &switch.insts[..] else { return None };
    match (&test.op, &branch.op, &jump.op) {
        (
            &Op::Test { op: Test::Cmp, rn, src: Operand::Imm(limit) },
            Op::Branch(Cond::Hs),
            Op::Switch { index, table },
        ) if rn == *index && limit as usize == table.len() => Some((rn, switch)),
        _ => None,
    }
}

fn constant_at_end(block: &MachBlock<Inst>, reg: Reg) -> Option<u32> {
    let mut recent = block.insts.iter().rev().take(MAX_DISTANCE);
    match recent.find(|inst| inst.touched().writes.contains(reg))?.inst {
        Inst { op: Op::Mov { src: Operand::Imm(bits), .. }, when: None } => Some(bits),
        _ => None,
    }
}

pub fn thread_switches(code: &mut Code<Inst>) {
    let mut any = false;
    for block in code.blocks.keys() {
        for edge in 0..code.blocks[block].edges.len() {
            let data = &code.blocks[block];
            if let Some((index, switch)) = as_range_test(code, data.edges[edge].to)
                && let Some(case) = constant_at_end(data, index)
                && let Op::Switch { table, .. } = &switch.insts[0].op
                && let Some(&taken) = table.get(case as usize)
            {
                (code.blocks[block].edges[edge].to, any) = (switch.edges[taken as usize].to, true);
            }
        }
    }
    if any {
        layout::merge_blocks(code);
    }
}
