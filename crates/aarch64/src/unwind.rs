//! How a trap leaves: the frames of catching functions, and the stubs that checks branch to.
//!
//! A catching function saves every register that its caller keeps, with the instance's unwind and stack limit
//! fields, and points the unwind field at them. It returns, and a trap leaves, by the same shared code, which
//! restores all that with the result in w0.

use std::collections::BTreeMap;

use planish_ir::{FuncId, Landmark, Program, Trap, TrapExit};
use planish_mach::stubs::Exits;
use planish_mach::{RegSet, stubs};

use crate::frame::{field, save, saved_bytes};
use crate::immediate::{self, Steps};
use crate::inst::{Direction, Inst, Place};
use crate::regs::{FLOAT, GENERAL, PRESERVED, SP, x};

/// The registers that carry the fields to and from the stack. C passes nothing in them.
const CARRIERS: RegSet = RegSet::range(x(9), x(10));

pub struct Unwinder {
    exit: TrapExit,
    /// The offsets of the fields that a catching function saves.
    fields: Vec<i32>,
    kept: RegSet,
    /// They take the code in w0.
    pub exits: Exits,
}

impl Unwinder {
    /// `written` are the registers that any function writes.
    pub fn declare(program: &mut Program, written: RegSet) -> Unwinder {
        let (fields, exits) = (stubs::caught_fields(program), Exits::declare(program));
        Unwinder { exit: program.trap_exit, fields, kept: PRESERVED & (GENERAL | (written & FLOAT)), exits }
    }

    pub fn catch_bytes(&self) -> u32 {
        saved_bytes(self.kept) + saved_bytes(CARRIERS)
    }

    fn carry(&self, direction: Direction) -> impl Iterator<Item = Inst> {
        CARRIERS.iter().zip(&self.fields).flat_map(move |(reg, &offset)| field(direction, reg, offset))
    }

    /// The start of a catching function, around the instructions that set its context.
    pub fn catch(&self, set_context: Steps) -> Vec<Inst> {
        let mut insts = save(Direction::Store, self.kept, saved_bytes(self.kept));
        insts.extend(set_context);
        insts.extend(self.carry(Direction::Load));
        insts.extend(save(Direction::Store, CARRIERS, saved_bytes(CARRIERS)));
        insts.extend(immediate::add(x(9), SP, 0));
        insts.extend(self.fields.iter().take(1).flat_map(|&unwind| field(Direction::Store, x(9), unwind)));
        insts
    }

    fn leave_code(&self) -> Vec<Inst> {
        match self.exit {
            TrapExit::Call(handler) => vec![Inst::TailCall(handler)],
            TrapExit::Unwind(unwind) => {
                let mut insts = field(Direction::Load, x(9), unwind).into_vec();
                insts.extend(immediate::add(SP, x(9), 0));
                insts.extend(save(Direction::Load, CARRIERS, saved_bytes(CARRIERS)));
                insts.extend(self.carry(Direction::Store));
                insts.extend(save(Direction::Load, self.kept, saved_bytes(self.kept)));
                insts.push(Inst::Ret);
                insts
            }
        }
    }

    /// Appends the stubs that `functions` use, and returns that of each trap.
    pub fn add_stubs(&self, program: &mut Program, functions: &mut Vec<(FuncId, Vec<Inst>)>) -> BTreeMap<Trap, FuncId> {
        let insts = || functions.iter().flat_map(|(_, insts)| insts);
        let trap = |inst: &Inst| match *inst {
            Inst::Trap(_, trap) => Some(trap),
            Inst::Locate { place: Place::Landmark(Landmark::OutOfBoundsStub), .. } => Some(Trap::MemoryOutOfBounds),
            _ => None,
        };
        let traps = stubs::declare_traps(program, insts().filter_map(trap));
        let leaves = !traps.is_empty() || insts().any(|inst| *inst == Inst::TailCall(self.exits.leave));
        for (trap, &id) in &traps {
            let set_code = immediate::moves(x(0), trap.code().into());
            functions.push((id, set_code.into_iter().chain([Inst::TailCall(self.exits.trap)]).collect()));
        }
        functions.extend(leaves.then(|| (self.exits.leave, self.leave_code())));
        traps
    }
}
