//! Removes comparisons whose answer the flags already hold, or can be made to.

use crate::emit;
use crate::inst::{Alu, Cond, Flags, Inst, Op, Operand, Test};
use planish_mach::{At, FlagEffect, MachInst};

/// How far back the instruction that could set the flags may be.
const WINDOW: usize = 8;

/// In SSA form, a comparison that is repeated while the flags still hold it gives the same answer.
pub fn drop_repeated_comparisons(insts: &mut Vec<At<Inst>>) {
    let mut held: Option<(Op, Option<Op>)> = None;
    let mut rest = std::mem::take(insts).into_iter().peekable();
    while let Some(inst) = rest.next() {
        if !matches!(inst.op, Op::Test { .. } | Op::FloatCompare { .. }) {
            held = held.filter(|_| inst.flag_effect() == FlagEffect::Keeps);
            insts.push(inst);
            continue;
        }
        // A comparison of floats or of i64s takes a second instruction, whose result, if any, nothing reads.
        let second =
            rest.next_if(|next| matches!(next.op, Op::FloatFlags | Op::Alu { op: Alu::Sbc, flags: Flags::Set, .. }));
        let without_result = second.as_ref().map(|second| match second.op {
            Op::Alu { op, flags, rn, src, .. } => Op::Alu { op, flags, rd: rn, rn, src },
            _ => second.op.clone(),
        });
        let comparison = Some((inst.op.clone(), without_result));
        if held != comparison {
            held = comparison;
            insts.extend([inst].into_iter().chain(second));
        }
    }
}

/// Lets an earlier instruction set the flags in place of a comparison.
pub fn reuse_flags(insts: &mut Vec<At<Inst>>, for_size: bool) {
    let mut dropped = vec![false; insts.len()];
    for at in 0..insts.len() {
        let Inst { op: Op::Test { op: Test::Cmp, rn, src }, when: None } = *insts[at] else { continue };
        let compared = insts[at].touched().reads;
        // Instructions in between must keep the flags, and so lose their 16-bit encodings.
        let window = if for_size { 1 } else { WINDOW };
        for earlier in (at.saturating_sub(window)..at).rev() {
            let inst = &insts[earlier];
            if inst.reads_flags() || inst.flag_effect() != FlagEffect::Keeps {
                break;
            }
            let overwrites = !(inst.touched().writes & compared).is_empty();
            let gives_flags = match inst.op {
                Op::Alu { op: Alu::Sub, rn: left, src: right, .. } if (left, right) == (rn, src) && !overwrites => true,
                Op::Mov { src: Operand::Reg(from), .. } if from == rn => {
                    src == Operand::Imm(0) && only_sign_and_zero(&insts[at + 1..])
                }
                _ => overwrites && src == Operand::Imm(0) && only_sign_and_zero(&insts[at + 1..]),
            };
            if let Some(op) = setting_flags(&inst.op).filter(|_| gives_flags) {
                (insts[earlier].op, dropped[at]) = (op, true);
                break;
            }
            if overwrites {
                break;
            }
        }
    }
    let mut dropped = dropped.into_iter();
    insts.retain(|_| dropped.next() == Some(false));
}

fn setting_flags(op: &Op) -> Option<Op> {
    let mut op = op.clone();
    *op.flags_mut()? = Flags::Set;
    emit::encode(&op, false).is_ok().then_some(op)
}

/// Whether the instructions that read the flags from here on look only at N and Z.
fn only_sign_and_zero(following: &[At<Inst>]) -> bool {
    for inst in following {
        let cond = match inst.op {
            Op::Branch(cond) | Op::Trap(Some(cond), _) => Some(cond),
            Op::Alu { op: Alu::Adc | Alu::Sbc, .. } => return false,
            _ => inst.when,
        };
        if cond.is_some_and(|cond| !matches!(cond, Cond::Eq | Cond::Ne | Cond::Mi | Cond::Pl)) {
            return false;
        }
        if inst.flag_effect() != FlagEffect::Keeps {
            break;
        }
    }
    true
}
