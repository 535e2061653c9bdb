//! Removes a comparison with zero whose answer the instruction that computed its operand has left in the flags.

use planish_mach::{At, FlagEffect, MachInst};

use super::inst::Inst;
use crate::inst::{Cond, Flags, Op, Operand, Test};
use crate::regs::LOW;

/// How far back that instruction may be.
const WINDOW: usize = 8;

pub fn reuse_flags(insts: &mut Vec<At<Inst>>) {
    let mut dropped = vec![false; insts.len()];
    for at in 0..insts.len() {
        let Op::Test { op: Test::Cmp, rn, src: Operand::Imm(0) } = insts[at].op else { continue };
        // A move of the operand can test it on the way.
        let is_enough = only_sign_and_zero(&insts[at + 1..]);
        if let Some(Op::Mov { flags, rd, src: Operand::Reg(rm) }) = insts[..at].last_mut().map(|inst| &mut inst.op)
            && is_enough
            && [*rd, *rm].contains(&rn)
            && [*rd, *rm].iter().all(|&reg| LOW.contains(reg))
        {
            (*flags, dropped[at]) = (Flags::Set, true);
            continue;
        }
        let matters = |inst: &Inst| inst.flag_effect() != FlagEffect::Keeps || inst.touched().writes.contains(rn);
        let Some(earlier) = (at.saturating_sub(WINDOW)..at).rfind(|&earlier| matters(&insts[earlier])) else {
            continue;
        };
        // A large constant may yet become a load.
        let is_large = matches!(insts[earlier].op, Op::Mov { src: Operand::Imm(256..), .. });
        if let Op::Alu { flags, rd, .. }
        | Op::Mov { flags, rd, .. }
        | Op::Mvn { flags, rd, .. }
        | Op::ShiftBy { flags, rd, .. } = &mut insts[earlier].op
            && is_enough
            && !is_large
            && *rd == rn
            && *flags != Flags::Keep
        {
            (*flags, dropped[at]) = (Flags::Set, true);
        }
    }
    let mut dropped = dropped.into_iter();
    insts.retain(|_| dropped.next() == Some(false));
}

/// Whether the one instruction that reads a comparison's flags looks only at N and Z.
fn only_sign_and_zero(following: &[At<Inst>]) -> bool {
    match following.iter().find(|inst| inst.reads_flags()).map(|inst| &inst.op) {
        Some(Op::Branch(cond) | Op::Trap(Some(cond), _) | Op::Select { cond, .. }) => {
            matches!(cond, Cond::Eq | Cond::Ne | Cond::Mi | Cond::Pl)
        }
        _ => false,
    }
}
