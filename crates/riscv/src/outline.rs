//! What can be outlined, and what that saves.
//!
//! Outlined code returns through t0, which is free between instructions, so a run may save ra or move sp. A run that ends
//! in a call is called through ra, and one that leaves its function is jumped to.

use planish_ir::{FuncId, Program};
use planish_mach::repeats::{self, ILLEGAL};
use planish_mach::{At, Finished, Flow, HOT_FREQUENCY, MachInst, Options, RegSet, Routine};
use rustc_hash::FxHashMap;

use crate::backend::Riscv;
use crate::inst::{Callee, Inst};
use crate::op::{Alu, Op};
use crate::regs::{RA, SCRATCH, T0};

const CALL_BYTES: i64 = 4;
/// A block that runs less often than this per call is cold. For speed, only those are outlined from.
const COLD: f32 = 2e-5;
const HOT_FOR_SIZE: f32 = 2.0;

pub fn is_hot(frequency: f32, options: Options) -> bool {
    frequency
        > match options {
            Options { is_counted: true, .. } => HOT_FREQUENCY,
            Options { for_size: true, .. } => HOT_FOR_SIZE,
            _ => COLD,
        }
}

/// One distinct instruction.
struct Kind {
    inst: Inst,
    bytes: i64,
    names_ra: bool,
}

#[derive(Default)]
struct Text {
    kinds: Vec<Kind>,
    numbers: Vec<u32>,
    /// Whether each instruction is the second of two shifts that the isolation check takes as one step.
    is_joined: Vec<bool>,
}

pub fn outline(program: &mut Program, functions: Vec<Finished<Riscv>>) -> Vec<Routine<At<Inst>>> {
    let (mut text, mut known) = (Text::default(), FxHashMap::<&Inst, u32>::default());
    for Finished { insts, details: hot_blocks, .. } in &functions {
        let (mut is_hot, mut shifted) = (false, None);
        for At { inst, .. } in insts {
            is_hot = inst.as_label().map_or(is_hot, |block| hot_blocks.contains(&block));
            let number = || as_kind(inst).map_or(ILLEGAL, |kind| (text.kinds.len() as u32, text.kinds.push(kind)).0);
            let number = if is_hot { ILLEGAL } else { *known.entry(inst).or_insert_with(number) };
            text.numbers.push(number);
            text.is_joined
                .push(matches!(*inst, Inst::Op(Op::Imm { op: Alu::Srl | Alu::Sra, rs1, .. }) if shifted == Some(rs1)));
            shifted = if let Inst::Op(Op::Imm { op: Alu::Sll, rd, .. }) = *inst { Some(rd) } else { None };
        }
    }
    text.numbers.push(ILLEGAL);
    text.is_joined.push(false);
    repeats::outline(program, functions.into_iter().map(|function| (function.id, function.insts)).collect(), &text)
}

fn as_kind(inst: &Inst) -> Option<Kind> {
    let mut named = RegSet::EMPTY;
    inst.clone().visit(|&mut reg, _, _| named.insert(reg));
    match inst {
        Inst::Label(_) | Inst::Jump(_) | Inst::JumpIf(..) | Inst::JumpTable { .. } | Inst::Check { .. } => None,
        Inst::Millicode(..) | Inst::RetPointer(_) | Inst::Trap(None, _) | Inst::Op(Op::Unimp) => None,
        _ if !(named & SCRATCH).is_empty() => None,
        _ => Some(Kind { inst: inst.clone(), bytes: inst.bytes().into(), names_ra: named.contains(RA) }),
    }
}

impl Text {
    fn kinds_of(&self, start: u32, length: usize) -> impl Iterator<Item = &Kind> {
        self.numbers[start as usize..][..length].iter().map(|&number| &self.kinds[number as usize])
    }
}

impl repeats::Text for Text {
    type Inst = Inst;

    fn numbers(&self) -> &[u32] {
        &self.numbers
    }

    fn ends(&self, number: u32) -> bool {
        matches!(self.kinds[number as usize].inst, Inst::Call(..) | Inst::TailCall(_) | Inst::Ret(_))
    }

    fn gain(&self, start: u32, length: usize, places: usize) -> i64 {
        let (kinds, last) = (|| self.kinds_of(start, length), self.numbers[start as usize + length - 1]);
        if matches!(self.kinds[last as usize].inst, Inst::Call(..)) && kinds().any(|kind| kind.names_ra) {
            return 0;
        }
        let bytes: i64 = kinds().map(|kind| kind.bytes).sum();
        // Alone in a function, a check shares no jump to its trap.
        let unshared = 4 * kinds().filter(|kind| matches!(kind.inst, Inst::Trap(..))).count() as i64;
        places as i64 * (bytes - CALL_BYTES) - (bytes + unshared + if self.ends(last) { 0 } else { 2 })
    }

    fn allows(&self, start: u32, length: usize) -> bool {
        !self.is_joined[start as usize] && !self.is_joined[start as usize + length]
    }

    fn share(&self, start: u32, length: usize, id: FuncId) -> (Vec<Inst>, Inst) {
        let mut insts = Vec::from_iter(self.kinds_of(start, length).map(|kind| kind.inst.clone()));
        let call = match insts[length - 1] {
            Inst::Call(callee, _) => {
                insts[length - 1] = Inst::TailCall(callee);
                Inst::Call(Callee::Direct(id), Box::default())
            }
            Inst::TailCall(_) | Inst::Ret(_) => Inst::TailCall(Callee::Direct(id)),
            _ => {
                insts.push(Inst::Ret(T0));
                Inst::Outlined(id)
            }
        };
        (insts, call)
    }
}
