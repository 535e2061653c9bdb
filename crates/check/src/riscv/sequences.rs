//! Addresses, and the runs of instructions that count as one step.
//!
//! A jump into the middle of a run finds single instructions, each of which is lifted or refused by itself.

use super::cpu::{Cpu, Done};
use super::{AUIPC, Instruction, JALR, LOAD, OP_IMM, RA, SP, T0, T1, ZERO, allow, bits_at};
use crate::fault::ensure;
use crate::isa::{Flow, Machine, Target};
use crate::{Fault, Reference, Relocation, Section};

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    /// The instruction at an offset and its end, unless the linker changes it.
    fn at(&self, offset: u32) -> Option<(Instruction, u32)> {
        let (bits, size) =
            bits_at(self.image.code, offset).filter(|&(_, size)| self.image.number(offset, size).is_some())?;
        Some((Instruction::decode(bits, size)?, offset + size))
    }

    /// If these instructions come next, makes them part of this step.
    pub fn takes(&mut self, expected: &[Instruction]) -> bool {
        let end =
            expected.iter().try_fold(self.next, |offset, it| Some(self.at(offset).filter(|(own, _)| own == it)?.1));
        self.next = end.unwrap_or(self.next);
        end.is_some()
    }

    /// `auipc`, which may start a far jump, or a jump through a table.
    pub fn relative(&mut self, it: Instruction) -> Done {
        let offset = self.offset.wrapping_add(it.imm);
        if (it.rd, it.imm) == (T0, 0) && self.jump_table().is_some() {
            return self.machine.forget(T0).and_then(|()| self.machine.forget(T1));
        }
        let address = self.machine.address(Section::Code, offset)?;
        self.result(it.rd, address)?;
        match self.at(self.next) {
            Some((jump, end)) if (jump.opcode, jump.funct3, jump.rs1) == (JALR, 0, it.rd) => {
                self.next = end;
                self.jump(jump.rd, offset.wrapping_add(jump.imm))
            }
            _ => Ok(()),
        }
    }

    /// After `auipc t0, 0`: `slli t1, index, 2; add t1, t1, t0; lw t1, table(t1); add t0, t0, t1; jr table(t0)`.
    fn jump_table(&mut self) -> Option<()> {
        let (scale, sum) = self.at(self.next)?;
        let (load, _) = self.at(self.at(sum)?.1)?;
        let run = [
            Instruction::immediate(OP_IMM, 1, T1, scale.rs1, 2),
            Instruction::registers(0, 0, T1, T1, T0),
            Instruction::immediate(LOAD, 2, T1, T1, load.imm),
            Instruction::registers(0, 0, T0, T0, T1),
            Instruction::immediate(JALR, 0, ZERO, T0, load.imm),
        ];
        (scale.rs1 != T0 && self.takes(&run)).then(|| {
            let (index, table) = (self.operand(scale.rs1), self.offset.wrapping_add(load.imm));
            self.flow = Some(Flow::Table { index, table, bytes: 4 });
        })
    }

    /// A pair that the linker fills in: `auipc`, and then `addi` for an address or `jalr` for an import. Both
    /// immediates must be 0 before that.
    pub fn relocated(&mut self, it: Instruction, reference: Reference) -> Done {
        let second = bits_at(self.image.code, self.next).filter(|&(_, size)| size == 4);
        let second = second.and_then(|(bits, size)| Instruction::decode(bits, size));
        let is_pair = |expected: Instruction, reference| {
            (it.opcode, it.imm) == (AUIPC, 0)
                && second == Some(expected)
                && self.image.next_relocation(self.next) == Some(Relocation { offset: self.next, reference })
        };
        match reference {
            // The second relocation names the place of the first.
            Reference::Relative(section, addend) => {
                let low_part = Instruction::immediate(OP_IMM, 0, it.rd, it.rd, 0);
                ensure(
                    is_pair(low_part, Reference::InPage(Section::Code, self.offset as i32)) && it.rd != SP,
                    Fault::Relocation,
                )?;
                self.next += 4;
                let address = self.machine.address(section, addend as u32)?;
                self.result(it.rd, address)
            }
            // The relocation covers both instructions, so the second has one too.
            Reference::Call(import) => {
                let link = if it.rd == RA { RA } else { ZERO };
                let jump = Instruction::immediate(JALR, 0, link, it.rd, 0);
                ensure(is_pair(jump, Reference::Jump(import)), Fault::Relocation)?;
                allow(it.rd == RA || it.rd == T1)?;
                self.next += 4;
                self.machine.forget(it.rd)?;
                self.go(link, Target::Import(import))
            }
            _ => Err(Fault::Relocation),
        }
    }
}
