//! The F extension. Its arithmetic only makes registers unknown, but words that it loads and stores are followed.

use super::cpu::{Cpu, Done};
use super::{Instruction, LOAD_FP, allow};
use crate::isa::Machine;
use crate::{Fault, Floats};

/// The check's number for a float register that calls preserve. Others are not followed.
fn followed(register: u32) -> Option<u32> {
    match register {
        8 | 9 => Some(register - 8 + 32),
        18..=27 => Some(register - 18 + 34),
        _ => None,
    }
}

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    pub fn float_access(&mut self, it: Instruction) -> Done {
        allow(it.funct3 == 2)?;
        let address = self.address(it);
        if it.opcode == LOAD_FP {
            let value = self.machine.load(address, 4)?;
            return followed(it.rd).map_or(Ok(()), |register| self.machine.set(register, value));
        }
        // This is the one way for a word that is followed to leave them.
        allow(followed(it.rs2).is_none() || self.image.floats == Floats::Preserved)?;
        let value = match followed(it.rs2) {
            Some(register) => self.machine.get(register),
            None => self.unknown(),
        };
        self.machine.store(address, 4, value)
    }

    /// The rounding mode must be in the instruction, since `frm` may hold one that is illegal.
    pub fn float(&mut self, it: Instruction) -> Done {
        let value = match (it.funct7, it.funct3, it.rs2) {
            // fadd, fsub, fmul, fdiv; fsgnj and its kin; fsqrt; fcvt from an integer; fmv.w.x
            (0x00 | 0x04 | 0x08 | 0x0c, 0..=4, _)
            | (0x10, 0..=2, _)
            | (0x2c, 0..=4, 0)
            | (0x68, 0..=4, 0 | 1)
            | (0x78, 0, 0) => {
                return followed(it.rd).map_or(Ok(()), |register| self.machine.forget(register));
            }
            // fle, flt, feq
            (0x50, 0..=2, _) => self.flag(),
            // fcvt to an integer; fmv.x.w
            (0x60, 0..=4, 0 | 1) | (0x70, 0, 0) => self.unknown(),
            _ => return Err(Fault::Instruction),
        };
        self.result(it.rd, value)
    }
}
