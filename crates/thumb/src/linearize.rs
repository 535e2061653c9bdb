//! Lays the blocks end to end, with the branches that their order needs.

use planish_ir::Block;
use planish_mach::{Code, MachEdge, layout};

use crate::inst::{Cond, Flags, Inst, Op, Operand, Test};
use planish_mach::{FlagEffect, MachInst};

pub fn linearize(mut code: Code<Inst>, for_size: bool) -> Vec<Inst> {
    let order = layout::order(&code, for_size);
    let mut out: Vec<Inst> = Vec::new();
    for (position, &block) in order.iter().enumerate() {
        let data = std::mem::take(&mut code.blocks[block]);
        let mut insts = data.insts;
        leave_by(&mut insts, &data.edges, order.get(position + 1).copied());
        release_flags(&mut insts);
        out.push(Op::Label(block).into());
        out.extend(insts);
    }
    out
}

fn leave_by(insts: &mut Vec<Inst>, edges: &[MachEdge], next: Option<Block>) {
    let onward = match insts.pop_if(|inst| matches!(inst.op, Op::Branch(_) | Op::Switch { .. })).map(|inst| inst.op) {
        Some(Op::Branch(cond)) => {
            // With neither edge next, the likelier takes the conditional branch and so only one jump.
            let flip = Some(edges[0].to) == next || (Some(edges[1].to) != next && edges[1].odds > edges[0].odds);
            let (cond, to, onward) =
                if flip { (cond.inverse(), edges[1].to, edges[0].to) } else { (cond, edges[0].to, edges[1].to) };
            let branch = match (cond, insts.last()) {
                (
                    Cond::Eq | Cond::Ne,
                    Some(&Inst { op: Op::Test { op: Test::Cmp, rn, src: Operand::Imm(0) }, when: None }),
                ) => {
                    insts.pop();
                    Op::JumpIfZero { zero: cond == Cond::Eq, rn, to }
                }
                _ => Op::JumpIf(cond, to),
            };
            insts.push(branch.into());
            Some(onward)
        }
        Some(Op::Switch { index, table }) => {
            let targets = table.iter().map(|&edge| edges[edge as usize].to).collect();
            insts.push(Op::JumpTable { index, targets }.into());
            None
        }
        _ => edges.first().map(|edge| edge.to),
    };
    insts.extend(onward.filter(|&to| Some(to) != next).map(|to| Op::Jump(to).into()));
}

/// Lets each instruction after which nothing reads the flags take its short, flag-setting encoding.
/// No flags are live from one block to the next.
fn release_flags(insts: &mut [Inst]) {
    let mut live = false;
    for inst in insts.iter_mut().rev() {
        if let Some(flags @ Flags::Keep) = inst.op.flags_mut().filter(|_| !live) {
            *flags = Flags::Any;
        }
        live = inst.reads_flags() || (live && inst.flag_effect() == FlagEffect::Keeps);
    }
}
