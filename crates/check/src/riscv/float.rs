//! The F extension. Its arithmetic only makes registers unknown, but words that it loads and stores are followed.

use super::cpu::{Cpu, Done};
use super::{Instruction, LOAD_FP, Riscv, ZERO, allow};
use crate::isa::{Isa, Machine};
use crate::{Fault, Floats};

fn is_followed(unit: u32) -> bool {
    unit < Riscv::REGISTERS
}

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    /// Those that calls preserve come first. Code may use them only if the host's calls do too.
    fn unit(&self, register: u32) -> Result<u32, Fault> {
        let unit = match register {
            0..8 => register + 44,
            8 | 9 => register - 8 + 32,
            10..18 => register - 10 + 52,
            18..28 => register - 18 + 34,
            _ => register + 32,
        };
        allow(!is_followed(unit) || self.image.floats == Floats::Preserved).map(|()| unit)
    }

    pub fn float_access(&mut self, it: Instruction) -> Done {
        allow(it.funct3 == 2)?;
        let (address, unit) = (self.address(it), self.unit(if it.opcode == LOAD_FP { it.rd } else { it.rs2 })?);
        if it.opcode != LOAD_FP {
            let value = if is_followed(unit) { self.machine.get(unit) } else { self.machine.get_scratch(unit) };
            return self.machine.store(address, 4, value);
        }
        let value = self.machine.load(address, 4)?;
        if is_followed(unit) {
            return self.machine.set(unit, value);
        }
        self.machine.set_scratch(unit, value);
        Ok(())
    }

    /// The rounding mode must be in the instruction, since `frm` may hold one that is illegal.
    pub fn float(&mut self, it: Instruction) -> Done {
        let float = |register| self.unit(register).map(|unit| 1u64 << unit);
        let operands = match (it.funct7, it.funct3, it.rs2) {
            // fadd, fsub, fmul, fdiv; fsgnj and its kin; fle, flt, feq
            (0x00 | 0x04 | 0x08 | 0x0c, 0..=4, _) | (0x10 | 0x50, 0..=2, _) => float(it.rs1)? | float(it.rs2)?,
            // fsqrt; fcvt to an integer; fmv.x.w
            (0x2c, 0..=4, 0) | (0x60, 0..=4, 0 | 1) | (0x70, 0, 0) => float(it.rs1)?,
            // fcvt from an integer; fmv.w.x
            (0x68, 0..=4, 0 | 1) | (0x78, 0, 0) => 1 << it.rs1 & !(1 << ZERO),
            _ => return Err(Fault::Instruction),
        };
        self.machine.reads(operands);
        let value = match it.funct7 {
            0x50 => self.flag(),
            0x60 | 0x70 => self.unknown(),
            _ => {
                let unit = self.unit(it.rd)?;
                if is_followed(unit) {
                    self.machine.forget(unit)?;
                }
                self.machine.defines(1 << unit);
                return Ok(());
            }
        };
        self.result(it.rd, value)
    }
}
