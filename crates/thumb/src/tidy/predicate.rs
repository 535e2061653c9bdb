//! If-conversion: short arms of a branch become conditional instructions.

use planish_ir::Block;
use planish_mach::{At, Code, MachEdge, layout};

use crate::inst::{FloatUnary, Inst, Op};
use planish_mach::{FlagEffect, MachInst};

/// One `it` block. The isolation check would not remember, in a second, which arm the first had taken.
const LONGEST: usize = 4;

/// The cycles of an instruction that may be made conditional, whether it then runs or not.
fn cycles(inst: &Inst) -> Option<f32> {
    if inst.reads_flags() || inst.flag_effect() != FlagEffect::Keeps {
        return None;
    }
    match inst.op {
        Op::Load { .. } | Op::Literal { .. } => Some(2.0),
        Op::Alu { .. } | Op::Mov { .. } | Op::Mvn { .. } | Op::Movt { .. } | Op::ShiftBy { .. } => Some(1.0),
        Op::Mul { .. } | Op::MulAdd { .. } | Op::Unary { .. } | Op::Extend { .. } | Op::Extract { .. } => Some(1.0),
        Op::Insert { .. } | Op::Store { .. } | Op::Transfer { .. } | Op::FloatImm { .. } => Some(1.0),
        Op::FloatUnary { op: FloatUnary::Mov | FloatUnary::Abs | FloatUnary::Neg, .. } => Some(1.0),
        _ => None,
    }
}

/// One side of a branch: the block that could be predicated, if any, and the block that follows it.
#[derive(Clone, Copy)]
struct Arm {
    body: Option<Block>,
    length: usize,
    cycles: f32,
    join: Block,
}

pub fn predicate(code: &mut Code<Inst>, for_size: bool) {
    let cfg = code.cfg();
    for &block in cfg.order.iter().rev() {
        let data = &code.blocks[block];
        let Some(&Inst { op: Op::Branch(cond), .. }) = data.insts.last().map(|last| &last.inst) else { continue };
        let empty = |edge: &MachEdge| Arm { body: None, length: 0, cycles: 0.0, join: edge.to };
        let absorbed = |edge: &MachEdge| {
            let arm = &code.blocks[edge.to];
            let ([onward], 1, ..=LONGEST) = (&arm.edges[..], cfg.preds(edge.to).len(), arm.insts.len()) else {
                return None;
            };
            let cycles = arm.insts.iter().map(|inst| cycles(inst)).sum::<Option<f32>>()?;
            Some(Arm { body: Some(edge.to), length: arm.insts.len(), cycles, join: onward.to })
        };
        let (then, otherwise) = (&data.edges[0], &data.edges[1]);
        let shapes = [
            (Some(empty(then)), Some(empty(otherwise))),
            (absorbed(then), Some(empty(otherwise))),
            (Some(empty(then)), absorbed(otherwise)),
            (absorbed(then), absorbed(otherwise)),
        ];
        let Some((a, b)) = shapes.into_iter().filter_map(|(a, b)| a.zip(b)).find(|(a, b)| a.join == b.join) else {
            continue;
        };
        if !pays(a, b, then.odds / (then.odds + otherwise.odds), for_size) {
            continue;
        }
        code.blocks[block].insts.pop();
        for (arm, cond) in [(a, cond), (b, cond.inverse())] {
            let insts = arm.body.map(|body| std::mem::take(&mut code.blocks[body].insts));
            code.blocks[block].insts.extend(
                insts
                    .into_iter()
                    .flatten()
                    .map(|At { inst, origin }| At::new(Inst { when: Some(cond), ..inst }, origin)),
            );
        }
        code.blocks[block].edges = vec![MachEdge::plain(a.join)];
    }
    layout::merge_blocks(code);
}

/// `share` is how often the branch takes arm `a`.
fn pays(a: Arm, b: Arm, share: f32, for_size: bool) -> bool {
    let is_diamond = a.body.is_some() && b.body.is_some();
    if for_size || a.length + b.length == 0 {
        return a.length + b.length <= 4 && (is_diamond || a.length + b.length == 0);
    }
    // The likelier way falls through. The other takes a branch, and in a diamond a jump back.
    let rarer = share.min(1.0 - share);
    let skips = if a.body.is_some() { 1.0 - share } else { share };
    let refills = if is_diamond { 5.0 * rarer } else { (2.0 * skips).min(5.0 * (1.0 - skips)) };
    let branching = 1.0 + refills + share * a.cycles + (1.0 - share) * b.cycles;
    a.length + b.length <= LONGEST && 0.4 + a.cycles + b.cycles <= branching
}
