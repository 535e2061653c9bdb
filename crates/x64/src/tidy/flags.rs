//! Removes redundant comparisons within a block, and uses shorter encodings where the flags are dead.

use planish_mach::{At, FlagEffect, MachInst};

use crate::inst::{Alu, Cond, Inst, Operand, Size, Unary};

/// Drops a comparison of virtual registers whose result is still in the flags.
pub fn drop_repeated_comparisons(insts: &mut Vec<At<Inst>>) {
    let mut held: Option<Inst> = None;
    insts.retain(|At { inst, .. }| {
        if held.as_ref() == Some(inst) {
            return false;
        }
        match inst {
            Inst::Compare { a, b, .. } | Inst::Test { a, b, .. } if !a.is_memory() && !b.is_memory() => {
                held = Some(inst.clone());
            }
            Inst::FloatCompare { b: Operand::Reg(_), .. } => held = Some(inst.clone()),
            _ if inst.flag_effect() != FlagEffect::Keeps => held = None,
            _ => {}
        }
        true
    });
}

/// How many instructions the update of a loop counter may move down past.
const LONGEST_DELAY: usize = 4;

/// Moves the step of a counter down to the test that ends its block, for [`reuse_flags`] to find.
pub fn delay_counter(insts: &mut [At<Inst>]) {
    let [before @ .., test, last] = insts else { return };
    let (Inst::Test { a: Operand::Reg(counter), b, .. }, Inst::Branch(_)) = (&test.inst, &last.inst) else { return };
    if *b != (*counter).into() {
        return;
    }
    for at in (0..before.len()).rev().take(LONGEST_DELAY + 1) {
        let touched = before[at].touched();
        match before[at].inst {
            Inst::Alu { dst, b: Operand::Imm(_), .. } if dst == *counter => return before[at..].rotate_left(1),
            ref inst if inst.reads_flags() || (touched.reads | touched.writes).contains(*counter) => return,
            _ => {}
        }
    }
}

/// Drops a test of a register where the instruction that computed it has set the zero and sign flags alike.
pub fn reuse_flags(insts: &mut Vec<At<Inst>>) {
    let mut needless = vec![false; insts.len()];
    let mut described = None;
    for at in 0..insts.len() {
        described = match insts[at].inst {
            Inst::Test { size, a: Operand::Reg(a), b } if b == a.into() && described == Some((size, a)) => {
                needless[at] = reads_only_zero_and_sign(&mut insts[at + 1..]);
                described
            }
            Inst::Alu { size, dst, .. }
            | Inst::AndNot { size, dst, .. }
            | Inst::Shift { size, dst, .. }
            | Inst::Unary { op: Unary::Neg, size, dst, .. } => Some((size, dst)),
            ref inst => described
                .filter(|&(_, reg)| inst.flag_effect() == FlagEffect::Keeps && !inst.touched().writes.contains(reg)),
        };
    }
    let mut needless = needless.into_iter();
    insts.retain(|_| needless.next() == Some(false));
}

fn reads_only_zero_and_sign(following: &mut [At<Inst>]) -> bool {
    let readers = following.iter_mut().take_while(|inst| inst.flag_effect() == FlagEffect::Keeps);
    readers.filter_map(|inst| inst.cond_mut()).all(|cond| matches!(cond, Cond::E | Cond::Ne | Cond::S | Cond::Ns))
}

/// Takes the shorter encodings that change the flags, where nothing reads them.
pub fn use_dead_flags(insts: &mut [At<Inst>]) {
    let mut live = false;
    for At { inst, .. } in insts.iter_mut().rev() {
        match *inst {
            Inst::Constant { dst, bits: 0 } if !live => *inst = Inst::Zero(dst),
            Inst::Alu { op: Alu::Add, size: size @ (Size::Dword | Size::Qword), dst, b: Operand::Imm(128), .. }
                if !live =>
            {
                *inst = Inst::in_place(Alu::Sub, size, dst, Operand::Imm(-128));
            }
            _ => {}
        }
        live = inst.reads_flags() || (live && inst.flag_effect() == FlagEffect::Keeps);
    }
}
