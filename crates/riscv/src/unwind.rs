//! How a trap leaves: the frames of catching functions, and the stubs that checks branch to.
//!
//! A catching function saves the callee-saved registers that any function writes, and below them the instance's unwind
//! and stack limit fields, at which it points the unwind field. Returns and traps both leave through one shared routine,
//! which restores all that and returns the result in a0.

use planish_ir::{Trap, TrapExit};
use planish_mach::stubs::Exits;
use planish_mach::{Reg, RegSet};

use crate::frame::{STACK_ALIGNMENT, restore, save};
use crate::immediate::at_any_offset;
use crate::inst::{Callee, Inst};
use crate::op::{Op, Width};
use crate::regs::{A0, CONTEXT, RA, SAVED, SP, T0};

pub struct Unwinder {
    pub kept: RegSet,
    /// Each exit takes the trap code in a0.
    pub exits: Exits,
}

fn load(rd: Reg, base: Reg, offset: i32) -> impl Iterator<Item = Inst> {
    at_any_offset(Op::Load { width: Width::Word, rd, base, offset }).into_iter().map(Inst::Op)
}

fn store(rs: Reg, base: Reg, offset: i32) -> impl Iterator<Item = Inst> {
    at_any_offset(Op::Store { width: Width::Word, rs, base, offset }).into_iter().map(Inst::Op)
}

impl Unwinder {
    pub fn new(exits: Exits, written: RegSet) -> Unwinder {
        Unwinder { kept: (written & SAVED) | RegSet::of(RA) | RegSet::of(CONTEXT), exits }
    }

    pub fn catch_bytes(&self) -> u32 {
        (4 * (self.kept.len() + self.exits.fields.len()) as u32).next_multiple_of(STACK_ALIGNMENT)
    }

    /// Each field's offset in the instance, and in the frame.
    fn fields(&self) -> impl Iterator<Item = (i32, i32)> {
        self.exits.fields.iter().copied().zip((0..).step_by(4))
    }

    /// The start of a catching function, around the instructions that set its context.
    pub fn catch(&self, set_context: Vec<Inst>) -> Vec<Inst> {
        let carry = self.fields().flat_map(|(field, slot)| load(T0, CONTEXT, field).chain(store(T0, SP, slot)));
        let arm = self.fields().take(1).flat_map(|(unwind, _)| store(SP, CONTEXT, unwind));
        save(self.kept, self.catch_bytes()).chain(set_context).chain(carry).chain(arm).collect()
    }

    pub fn leave_code(&self) -> Vec<Inst> {
        match self.exits.exit {
            TrapExit::Call { handler, .. } => vec![Inst::TailCall(Callee::Direct(handler))],
            TrapExit::Unwind { frame } => {
                let carry = self.fields().flat_map(|(field, slot)| load(T0, SP, slot).chain(store(T0, CONTEXT, field)));
                let restore = restore(self.kept, self.catch_bytes());
                load(SP, CONTEXT, frame.offset).chain(carry).chain(restore).chain([Inst::Ret(RA)]).collect()
            }
        }
    }

    pub fn trap_stub(&self, trap: Trap) -> Vec<Inst> {
        vec![Op::li(A0, trap.code() as i32).into(), Inst::TailCall(Callee::Direct(self.exits.trap))]
    }
}
