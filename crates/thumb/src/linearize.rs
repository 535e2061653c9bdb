//! Lays the blocks end to end, with the branches that their order needs.

use planish_ir::Block;
use planish_mach::{At, Code, Ending, FlagEffect, Flow, MachInst};

use crate::inst::{Cond, Flags, Inst, Op, Operand, Test};

impl Flow for Inst {
    fn ending(&self) -> Option<Ending<'_>> {
        match &self.op {
            Op::Branch(_) => Some(Ending::Branch),
            Op::Switch { table, .. } => Some(Ending::Switch(table)),
            Op::Return(_) | Op::ReturnCall(..) | Op::Raise(_) | Op::Trap(None, _) | Op::Undefined => {
                Some(Ending::Leaves)
            }
            _ => None,
        }
    }

    fn label(block: Block) -> Inst {
        Op::Label(block).into()
    }

    fn as_label(&self) -> Option<Block> {
        if let Op::Label(block) = self.op { Some(block) } else { None }
    }

    fn jump(to: Block) -> Inst {
        Op::Jump(to).into()
    }

    fn branch_to(self, holds: bool, to: Block) -> Inst {
        let Op::Branch(cond) = self.op else { unreachable!("nothing else ends in two ways") };
        Op::JumpIf(if holds { cond } else { cond.inverse() }, to).into()
    }

    fn switch_to(self, targets: Vec<Block>) -> Inst {
        let Op::Switch { index, .. } = self.op else { unreachable!("nothing else has a table") };
        Op::JumpTable { index, targets }.into()
    }
}

pub fn linearize(code: Code<Inst>, for_size: bool) -> Vec<At<Inst>> {
    let mut out: Vec<At<Inst>> = Vec::new();
    for inst in planish_mach::linearize(code, for_size) {
        match (&inst.op, out.last_mut().map(|last| &mut last.inst)) {
            (
                &Op::JumpIf(cond @ (Cond::Eq | Cond::Ne), to),
                Some(last @ &mut Inst { op: Op::Test { op: Test::Cmp, rn, src: Operand::Imm(0) }, when: None }),
            ) => last.op = Op::JumpIfZero { zero: cond == Cond::Eq, rn, to },
            _ => out.push(inst),
        }
    }
    release_flags(&mut out);
    out
}

/// Lets each instruction after which nothing reads the flags take its short, flag-setting encoding.
/// No flags are live from one block to the next.
fn release_flags(insts: &mut [At<Inst>]) {
    let mut live = false;
    for inst in insts.iter_mut().rev() {
        if let Some(flags @ Flags::Keep) = inst.op.flags_mut().filter(|_| !live) {
            *flags = Flags::Any;
        }
        live = inst.reads_flags() || (live && inst.flag_effect() == FlagEffect::Keeps);
    }
}
