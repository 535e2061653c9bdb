//! Writes a checked allocation into the code.

use super::problem::Problem;
use super::{Allocation, Move, Place, Source, Step};
use crate::{At, Code, MachBlock, MachEdge, MachInst};

pub fn apply<I: MachInst>(code: &mut Code<I>, problem: &Problem, allocation: &Allocation) {
    let mut assigned = allocation.operands.iter();
    for &block in &problem.cfg.order {
        let given = &allocation.blocks[block];
        let mut old = std::mem::take(&mut code.blocks[block].insts).into_iter();
        let mut insts = Vec::with_capacity(given.steps.len());
        for step in &given.steps {
            insts.push(match step {
                Step::Move(step) => instruction(code, step),
                Step::Inst => {
                    let mut inst = old.next().expect("the checker counted the instructions");
                    inst.operands(&mut |reg, _| {
                        if reg.is_virtual() {
                            *reg = *assigned.next().expect("operands are visited in a fixed order");
                        }
                    });
                    inst
                }
            });
        }
        for (index, moves) in given.edge_moves.iter().enumerate() {
            let moves: Vec<At<I>> = moves.iter().map(|step| instruction(code, step)).collect();
            let edge = &problem.blocks[block].edges[index];
            code.blocks[block].edges[index].args.clear();
            if given.edge_moves.len() == 1 {
                insts.extend(moves);
            } else if !moves.is_empty() {
                let edges = vec![MachEdge::plain(edge.to)];
                let between = MachBlock { params: Vec::new(), insts: moves, edges, frequency: edge.frequency };
                code.blocks[block].edges[index].to = code.blocks.push(between);
            }
        }
        code.blocks[block].insts = insts;
        code.blocks[block].params.clear();
    }
}

fn instruction<I: MachInst>(code: &Code<I>, step: &Move) -> At<I> {
    At::from(match (step.from, step.to) {
        (Source::At(Place::Reg(from)), Place::Reg(to)) => I::copy(step.class, to, from),
        (Source::At(Place::Reg(from)), Place::Slot(offset)) => I::spill(step.class, from, offset),
        (Source::At(Place::Slot(offset)), Place::Reg(to)) => I::reload(step.class, to, offset),
        (Source::Remat(value), Place::Reg(to)) => {
            let mut inst = code.remat(value).expect("the checker saw that it can be rematerialized").inst.clone();
            inst.operands(&mut |reg, _| {
                if *reg == value {
                    *reg = to;
                }
            });
            inst
        }
        (Source::At(Place::Slot(_)) | Source::Remat(_), Place::Slot(_)) => unreachable!("the checker refuses it"),
    })
}
