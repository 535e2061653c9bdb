//! The 16-bit instructions.

use super::arithmetic::{ADD, ORR, SUB};
use super::cpu::{Cpu, Done};
use super::{LR, PC, SP, allow, bit, field};
use crate::isa::{Machine, Target};
use crate::{Fault, Operation};

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    pub fn narrow(&mut self, bits: u32) -> Done {
        let (low, middle, high) = (field(bits, 0, 3), field(bits, 3, 3), field(bits, 6, 3));
        let (top, byte, five) = (field(bits, 8, 3), field(bits, 0, 8), field(bits, 6, 5));
        let (sets_flags, loads) = (!self.in_it_block(), bit(bits, 11));
        match bits >> 11 {
            0b00000 | 0b01000 if self.jump_through_table(bits)? => Ok(()),
            0b00000 if self.access_by_alignment(bits)? => Ok(()),
            shift @ 0b00000..=0b00010 => {
                let value = allow(sets_flags || bits >> 6 != 0).map(|()| self.machine.get(middle))?;
                let shifted = self.shift(value, shift, five)?;
                self.alu(ORR, Some(low), None, (shifted, None), sets_flags)?;
                self.shift_out(sets_flags && bits >> 6 != 0);
                Ok(())
            }
            0b00011 => {
                let a = self.machine.get(middle);
                let b = if bit(bits, 10) { self.immediate(high) } else { (self.machine.get(high), None) };
                self.alu(if bit(bits, 9) { SUB } else { ADD }, Some(low), Some(a), b, sets_flags)
            }
            op @ 0b00100..=0b00111 => {
                let (a, b) = ((op != 0b00100).then(|| self.machine.get(top)), self.immediate(byte));
                let rd = (op != 0b00101).then_some(top);
                self.alu([ORR, SUB, ADD, SUB][op as usize - 4], rd, a, b, sets_flags || rd.is_none())
            }
            0b01000 if bit(bits, 10) => self.with_high_registers(bits),
            0b01000 => self.narrow_data_processing(field(bits, 6, 4), low, middle),
            0b01001 => {
                let value = self.literal(4 * byte)?;
                self.machine.set(top, value)
            }
            0b01010 | 0b01011 => {
                let (op, base, index) = (field(bits, 9, 3), self.machine.get(middle), self.machine.get(high));
                let (address, bytes) = (self.add(base, index), [4, 2, 1, 1, 4, 2, 1, 2][op as usize]);
                self.transfer(op >= 3, low, address, bytes, op & 3 == 3)
            }
            op @ 0b01100..=0b10001 => {
                let (base, bytes) = (self.machine.get(middle), [4, 1, 2][(op as usize - 0b01100) / 2]);
                let address = self.offset(base, five * bytes);
                self.transfer(loads, low, address, bytes, false)
            }
            op @ (0b10010 | 0b10011 | 0b10101) => {
                let base = self.machine.get(SP);
                let address = self.offset(base, 4 * byte);
                if op == 0b10101 {
                    self.machine.set(top, address)
                } else {
                    self.transfer(loads, top, address, 4, false)
                }
            }
            0b10110 | 0b10111 => self.miscellaneous(bits),
            _ => self.narrow_branch(bits),
        }
    }

    fn with_high_registers(&mut self, bits: u32) -> Done {
        let (rdn, rm) = (field(bits, 7, 1) << 3 | field(bits, 0, 3), field(bits, 3, 4));
        match field(bits, 8, 2) {
            0 => {
                let a = self.operand(rdn)?;
                let b = if rm == PC { self.machine.code_address(self.pc.offset + 4) } else { self.machine.get(rm) };
                self.alu(ADD, Some(rdn), Some(a), (b, None), false)
            }
            1 => {
                let (a, b) = (allow(rdn | rm >= 8).and(self.get(rdn))?, self.operand(rm)?);
                self.alu(SUB, None, Some(a), (b, None), true)
            }
            2 => {
                let value = allow(rdn != PC).and(self.get(rm))?;
                self.machine.set(rdn, value)
            }
            _ => {
                let target = allow(rdn & 7 == 0).and(self.operand(rm))?;
                if rdn != 0 {
                    self.link()?;
                }
                self.go(Target::Computed(target))
            }
        }
    }

    fn miscellaneous(&mut self, bits: u32) -> Done {
        let (rd, rm, list) = (field(bits, 0, 3), field(bits, 3, 3), field(bits, 0, 8));
        match field(bits, 8, 4) {
            0b0000 => {
                let (a, b) = (self.machine.get(SP), self.immediate(4 * field(bits, 0, 7)));
                self.alu(if bit(bits, 7) { SUB } else { ADD }, Some(SP), Some(a), b, false)
            }
            0b0001 | 0b0011 | 0b1001 | 0b1011 => self.branch_on_zero(bits),
            0b0010 => {
                let value = self.machine.get(rm);
                let extended = self.extract(value, 0, if bit(bits, 6) { 8 } else { 16 }, !bit(bits, 7));
                self.machine.set(rd, extended)
            }
            0b0100 | 0b0101 => self.push(list | field(bits, 8, 1) << LR),
            0b1100 | 0b1101 => self.pop(list | field(bits, 8, 1) << PC),
            // rev, rev16
            0b1010 if !bit(bits, 7) => {
                let value = self.machine.get(rm);
                let reversed = self.with(Operation::Permute, value, field(bits, 6, 1));
                self.machine.set(rd, reversed)
            }
            // nop
            0b1111 if list == 0 => Ok(()),
            0b1111 if list & 15 != 0 => self.if_then(list >> 4, list & 15),
            _ => Err(Fault::Instruction),
        }
    }
}
