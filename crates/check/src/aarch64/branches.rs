//! Branches, and the few hints and system instructions that are allowed.

use super::cpu::{Cpu, Done};
use super::{LR, bit, field, signed_field, size_of};
use crate::fault::ensure;
use crate::isa::{Flow, Machine, Pc, Target, Test};
use crate::{Fault, Reference};

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    /// The offset that a field's signed count of words leads to.
    pub fn relative(&self, bits: u32, lowest: u32, count: u32) -> Result<u32, Fault> {
        self.pc.offset.checked_add_signed(4 * signed_field(bits, lowest, count)).ok_or(Fault::WildJump)
    }

    pub fn branch(&mut self, test: Test<M::Value>, wanted: bool, target: u32) {
        self.flow = Flow::Branch { test, wanted, then: Target::Jump(target), otherwise: Pc::at(self.pc.offset + 4) };
    }

    fn go(&mut self, target: Target<M::Value>, links: bool) -> Done {
        self.flow = Flow::To(target);
        if links {
            let address = self.machine.code_address(self.pc.offset + 4);
            self.set(LR, address)?;
        }
        Ok(())
    }

    pub fn branch_or_system(&mut self, bits: u32) -> Done {
        match bits >> 24 {
            0x14..=0x17 => self.go(Target::Jump(self.relative(bits, 0, 26)?), false),
            0x94..=0x97 => self.go(Target::Call(self.relative(bits, 0, 26)?), true),
            0x34..=0x37 | 0xb4..=0xb7 => self.branch_on_register(bits),
            0x54 => self.conditional_branch(bits),
            // br, blr, ret
            _ if matches!(bits & !0x3e0, 0xd61f_0000 | 0xd63f_0000 | 0xd65f_0000) => {
                let address = self.operand(field(bits, 5, 5));
                self.go(Target::Computed(address), bit(bits, 21))
            }
            // nop, bti, and msr of the FPCR
            _ if bits == 0xd503_201f || bits & !0xc0 == 0xd503_241f || bits & !0x1f == 0xd51b_4400 => Ok(()),
            // mrs of the FPCR
            _ if bits & !0x1f == 0xd53b_4400 => {
                let value = self.unknown(64);
                self.result(field(bits, 0, 5), value)
            }
            _ => Err(Fault::Instruction),
        }
    }

    /// `cbz`, `cbnz`, `tbz`, `tbnz`
    fn branch_on_register(&mut self, bits: u32) -> Done {
        let (size, tests_bit, if_set) = (size_of(bits), bit(bits, 25), bit(bits, 24));
        let (value, position) = (self.operand(field(bits, 0, 5)), size - 32 + field(bits, 19, 5));
        let (test, wanted) = match tests_bit {
            false => (Test::IsZero(self.at_top(size, value)), !if_set),
            true if position == size - 1 => (Test::IsNegative(self.at_top(size, value)), if_set),
            true => (Test::IsZero(self.masked(size, value, 1 << position)), !if_set),
        };
        let target = self.relative(bits, 5, if tests_bit { 14 } else { 19 })?;
        self.branch(test, wanted, target);
        Ok(())
    }

    /// A linker may combine the distance with what the instruction has, so that must be 0.
    pub fn relocated_branch(&mut self, bits: u32, reference: Reference) -> Done {
        let (Reference::Call(import) | Reference::Jump(import)) = reference else { return Err(Fault::Relocation) };
        let is_call = reference == Reference::Call(import);
        ensure(bits == if is_call { 0x9400_0000 } else { 0x1400_0000 }, Fault::Relocation)?;
        self.go(Target::Import(import), is_call)
    }
}
