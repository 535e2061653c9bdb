//! How a trap leaves: the frames of catching functions, and the stubs that checks branch to.
//!
//! A catching function saves all callee-saved registers and the instance's unwind and stack limit fields, and points
//! the unwind field at them. Returns and traps both leave through one shared routine, which restores all that and
//! returns the result in w0.

use planish_ir::{Trap, TrapExit};
use planish_mach::RegSet;
use planish_mach::stubs::Exits;

use crate::frame::{field, save, saved_bytes};
use crate::immediate::{self, Steps};
use crate::inst::{Direction, Inst};
use crate::regs::{FLOAT, GENERAL, PRESERVED, SP, x};

/// The registers that carry the fields to and from the stack. C passes nothing in them.
const CARRIERS: RegSet = RegSet::range(x(9), x(10));

pub struct Unwinder {
    pub kept: RegSet,
    /// Each exit takes the trap code in w0.
    pub exits: Exits,
}

impl Unwinder {
    pub fn new(exits: Exits, written: RegSet) -> Unwinder {
        Unwinder { kept: PRESERVED & (GENERAL | (written & FLOAT)), exits }
    }

    pub fn catch_bytes(&self) -> u32 {
        saved_bytes(self.kept) + saved_bytes(CARRIERS)
    }

    fn carry(&self, direction: Direction) -> impl Iterator<Item = Inst> {
        CARRIERS.iter().zip(&self.exits.fields).flat_map(move |(reg, &offset)| field(direction, reg, offset))
    }

    /// The start of a catching function, around the instructions that set its context.
    pub fn catch(&self, set_context: Steps) -> Vec<Inst> {
        let mut insts = save(Direction::Store, self.kept, saved_bytes(self.kept));
        insts.extend(set_context);
        insts.extend(self.carry(Direction::Load));
        insts.extend(save(Direction::Store, CARRIERS, saved_bytes(CARRIERS)));
        insts.extend(immediate::add(x(9), SP, 0));
        insts.extend(self.exits.fields.iter().take(1).flat_map(|&unwind| field(Direction::Store, x(9), unwind)));
        insts
    }

    pub fn leave_code(&self) -> Vec<Inst> {
        match self.exits.exit {
            TrapExit::Call { handler, .. } => vec![Inst::TailCall(handler)],
            TrapExit::Unwind { frame } => {
                let mut insts = field(Direction::Load, x(9), frame.offset).into_vec();
                insts.extend(immediate::add(SP, x(9), 0));
                insts.extend(save(Direction::Load, CARRIERS, saved_bytes(CARRIERS)));
                insts.extend(self.carry(Direction::Store));
                insts.extend(save(Direction::Load, self.kept, saved_bytes(self.kept)));
                insts.push(Inst::Ret);
                insts
            }
        }
    }

    pub fn trap_stub(&self, trap: Trap) -> Vec<Inst> {
        immediate::moves(x(0), trap.code().into()).into_iter().chain([Inst::TailCall(self.exits.trap)]).collect()
    }
}
