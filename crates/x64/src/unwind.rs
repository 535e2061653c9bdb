//! How a trap leaves: the frames of catching functions, and the stubs that checks jump to.
//!
//! A catching function saves all callee-saved registers and the instance's unwind and stack limit fields, and points
//! the unwind field at them. Returns and traps both leave through one shared routine, which restores all that and
//! returns the result in eax.

use planish_ir::{FuncId, Trap, TrapExit};
use planish_mach::Reg;
use planish_mach::stubs::Exits;

use crate::inst::{Alu, Callee, Inst, Mem, Operand, Size};
use crate::regs::{CONTEXT, PRESERVED, RAX, RDI, RSP};

pub struct Unwinder {
    /// Each exit takes the trap code in eax, except the cleanup, which takes it as an argument.
    pub exits: Exits,
}

impl Unwinder {
    fn fields(&self) -> impl DoubleEndedIterator<Item = Mem> {
        self.exits.fields.iter().map(|&offset| Mem::at(CONTEXT, offset))
    }

    /// What a catching function pushes.
    pub fn catch_bytes(&self) -> u32 {
        8 * (PRESERVED.len() + self.exits.fields.len()) as u32
    }

    /// What a catching function does once it has saved the registers and set its context.
    pub fn catch(&self) -> impl Iterator<Item = Inst> {
        let mark = self.fields().next().map(|to| Inst::Store { size: Size::Qword, to, src: RSP.into() });
        self.fields().map(|field| Inst::Push(field.into())).chain(mark)
    }

    pub fn leave_code(&self) -> Vec<Inst> {
        match self.exits.exit {
            TrapExit::Call { handler, .. } => vec![
                Inst::Move { size: Size::Dword, dst: RDI, src: RAX.into() },
                Inst::in_place(Alu::And, Size::Qword, RSP, Operand::Imm(-16)),
                Inst::Call(Callee::Direct(handler), Box::default()),
                Inst::Undefined,
            ],
            TrapExit::Unwind { frame } => {
                let regs: Vec<Reg> = PRESERVED.iter().collect();
                let saved = regs.into_iter().map(Operand::Reg).chain(self.fields().map(Operand::Mem));
                let restore = Inst::move_whole(RSP, Mem::at(CONTEXT, frame.offset));
                [restore].into_iter().chain(saved.rev().map(Inst::Pop)).chain([Inst::Ret]).collect()
            }
        }
    }

    pub fn trap_stub(&self, trap: Trap) -> Vec<Inst> {
        [Inst::Constant { dst: RAX, bits: trap.code().into() }].into_iter().chain(self.jump(self.exits.trap)).collect()
    }

    /// Goes to one of the exits with the code that is in eax.
    pub fn jump(&self, exit: FuncId) -> impl Iterator<Item = Inst> {
        let argument = Inst::Move { size: Size::Dword, dst: RDI, src: RAX.into() };
        (exit != self.exits.leave).then_some(argument).into_iter().chain([Inst::TailCall(Callee::Direct(exit))])
    }
}
