//! Removes comparisons whose answer the flags already hold, or can be made to. The code is in SSA form.

use planish_mach::{At, FlagEffect, MachInst};

use crate::inst::{Alu, Cond, Inst, Operand};
use crate::regs::{SP, ZR};

/// How far back the instruction that could set the flags may be.
const WINDOW: usize = 12;

pub fn reuse_flags(insts: &mut Vec<At<Inst>>) {
    let old = std::mem::take(insts);
    for (at, inst) in old.iter().enumerate() {
        let is_comparison = matches!(**inst, Inst::Alu { rd: ZR, .. } | Inst::FloatCompare { .. });
        if !is_comparison || !reuse_earlier(insts, inst, &old[at + 1..]) {
            insts.push(inst.clone());
        }
    }
}

/// Makes an `earlier` instruction set the flags for `comparison`, if possible. Returns whether one now does.
fn reuse_earlier(earlier: &mut [At<Inst>], comparison: &Inst, following: &[At<Inst>]) -> bool {
    let mut is_read = false;
    for At { inst, .. } in earlier.iter_mut().rev().take(WINDOW) {
        if let Some(setter) = as_setter(inst, comparison, following).filter(|setter| !is_read || setter == inst) {
            *inst = setter;
            return true;
        }
        if inst.flag_effect() != FlagEffect::Keeps {
            return false;
        }
        is_read |= inst.reads_flags();
    }
    false
}

/// The form of `inst` that leaves in the flags what the readers of `comparison` need.
fn as_setter(inst: &Inst, comparison: &Inst, following: &[At<Inst>]) -> Option<Inst> {
    let (&Inst::Alu { op, size, rd, rn, src }, &Inst::Alu { op: test, size: compared, rn: left, src: right, .. }) =
        (inst, comparison)
    else {
        return (inst == comparison).then(|| inst.clone());
    };
    let op = match op {
        Alu::Add | Alu::Adds => Alu::Adds,
        Alu::Sub | Alu::Subs => Alu::Subs,
        Alu::And | Alu::Ands => Alu::Ands,
        Alu::Bic | Alu::Bics => Alu::Bics,
        Alu::Orr | Alu::Orn | Alu::Eor | Alu::Eon => return None,
    };
    let is_same = (op, rn, src) == (test, left, right);
    let tests_result = (test, left, right) == (Alu::Subs, rd, Operand::Imm(0)) && only_sign_and_zero(following);
    (size == compared && rd != SP && (is_same || tests_result)).then_some(Inst::Alu { op, size, rd, rn, src })
}

/// Whether the instructions that read the flags from here on look only at N and Z.
fn only_sign_and_zero(following: &[At<Inst>]) -> bool {
    for inst in following {
        if inst.cond().is_some_and(|cond| !matches!(cond, Cond::Eq | Cond::Ne | Cond::Mi | Cond::Pl)) {
            return false;
        }
        if inst.flag_effect() != FlagEffect::Keeps {
            break;
        }
    }
    true
}
