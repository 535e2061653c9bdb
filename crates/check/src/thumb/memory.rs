//! Loads and stores of core registers.

use super::cpu::{Cpu, Done};
use super::{LR, PC, SP, allow, bit, field, general};
use crate::isa::{Flow, Machine, Target};
use crate::{Fault, Reference, Section};

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    /// The literal at this distance from the next multiple of 4.
    pub fn literal(&mut self, distance: u32) -> Result<M::Value, Fault> {
        allow(self.image.is_word_aligned)?;
        let offset = ((self.pc.offset + 4) & !3).wrapping_add(distance);
        if let Some(bits) = self.image.number(offset, 4) {
            return Ok(self.constant(bits as u32));
        }
        match self.image.next_relocation(offset).filter(|it| it.offset == offset).map(|it| it.reference) {
            Some(Reference::Absolute(section, addend)) => self.machine.address(section, addend as u32),
            Some(Reference::Relative(section, addend)) => {
                let (there, here) =
                    (self.machine.address(section, addend as u32)?, self.machine.address(Section::Code, offset)?);
                Ok(self.subtract(there, here))
            }
            _ => Err(Fault::Relocation),
        }
    }

    pub fn transfer(&mut self, loads: bool, rt: u32, address: M::Value, bytes: u32, is_signed: bool) -> Done {
        if !loads {
            let value = self.operand(rt)?;
            return self.machine.store(address, bytes, value);
        }
        let value = self.machine.load(address, bytes)?;
        let value = if is_signed { self.extract(value, 0, 8 * bytes, true) } else { value };
        if rt == PC && bytes == 4 { self.go(Target::Computed(value)) } else { self.result(rt, value) }
    }

    pub fn single_access(&mut self, bits: u32) -> Done {
        let (is_signed, bytes, loads) = (bit(bits, 24), 1 << field(bits, 21, 2), bit(bits, 20));
        let (rn, rt) = (field(bits, 16, 4), field(bits, 12, 4));
        allow(bytes <= 4 && (!is_signed || (loads && bytes < 4)))?;
        if rn == PC {
            let value =
                allow(loads && bytes == 4).and_then(|()| self.literal(signed(field(bits, 0, 12), bit(bits, 23))))?;
            return self.result(rt, value);
        }
        let base = self.machine.get(rn);
        let address = match field(bits, 8, 4) {
            _ if bit(bits, 23) => self.offset(base, field(bits, 0, 12)),
            0b0000 if field(bits, 6, 2) == 0 => {
                let index = self.operand(field(bits, 0, 4))?;
                self.machine.sum(base, index, 1 << field(bits, 4, 2))
            }
            0b1100 => self.offset(base, field(bits, 0, 8).wrapping_neg()),
            0b1001 | 0b1011 | 0b1101 | 0b1111 if rn != rt => {
                let stepped = self.offset(base, signed(field(bits, 0, 8), bit(bits, 9)));
                // The order keeps the word above the stack pointer when one register is pushed or popped.
                if bit(bits, 10) {
                    self.machine.set(rn, stepped)?;
                    return self.transfer(loads, rt, stepped, bytes, is_signed);
                }
                self.transfer(loads, rt, base, bytes, is_signed)?;
                return self.machine.set(rn, stepped);
            }
            _ => return Err(Fault::Instruction),
        };
        self.transfer(loads, rt, address, bytes, is_signed)
    }

    pub fn multiple_or_dual(&mut self, bits: u32) -> Done {
        let (list, rt, rt2) = (field(bits, 0, 16), field(bits, 12, 4), field(bits, 8, 4));
        match bits >> 16 {
            0xe92d if list.count_ones() > 1 && !bit(list, PC) => self.push(list),
            0xe8bd if list.count_ones() > 1 && !(bit(list, PC) && bit(list, LR)) => self.pop(list),
            // tbb, tbh
            0xe8df if list & 0xffe0 == 0xf000 && !self.in_it_block() => {
                let index = self.operand(field(bits, 0, 4))?;
                self.flow = Flow::Table { index, table: self.pc.offset + 4, bytes: 1 << field(bits, 4, 1) };
                Ok(())
            }
            // ldrd, strd, with an offset
            first if first & 0xff60 == 0xe940 && (rt != rt2 || !bit(bits, 20)) => {
                let base = self.get(field(bits, 16, 4))?;
                for (register, at) in [(general(rt)?, 0), (general(rt2)?, 4)] {
                    let address = self.offset(base, signed(4 * field(bits, 0, 8), bit(bits, 23)).wrapping_add(at));
                    self.transfer(bit(bits, 20), register, address, 4, false)?;
                }
                Ok(())
            }
            _ => Err(Fault::Instruction),
        }
    }

    pub fn push(&mut self, list: u32) -> Done {
        allow(list != 0)?;
        let registers = (0..16).filter(|&register| bit(list, register));
        self.push_with(list.count_ones(), registers, |cpu, register, at| cpu.transfer(false, register, at, 4, false))
    }

    pub fn pop(&mut self, list: u32) -> Done {
        allow(list != 0)?;
        let registers = (0..16).filter(|&register| bit(list, register));
        self.pop_with(registers, |cpu, register, at| cpu.transfer(true, register, at, 4, false))
    }

    pub fn push_with(
        &mut self,
        count: u32,
        registers: impl Iterator<Item = u32>,
        store: impl Fn(&mut Self, u32, M::Value) -> Done,
    ) -> Done {
        let top = self.machine.get(SP);
        let bottom = self.offset(top, (4 * count).wrapping_neg());
        self.machine.set(SP, bottom)?;
        self.each_word(bottom, registers, store).map(drop)
    }

    pub fn pop_with(
        &mut self,
        registers: impl Iterator<Item = u32>,
        load: impl Fn(&mut Self, u32, M::Value) -> Done,
    ) -> Done {
        let bottom = self.machine.get(SP);
        let top = self.each_word(bottom, registers, load)?;
        self.machine.set(SP, top)
    }

    /// Returns the address after the last word.
    pub fn each_word(
        &mut self,
        mut address: M::Value,
        registers: impl Iterator<Item = u32>,
        access: impl Fn(&mut Self, u32, M::Value) -> Done,
    ) -> Result<M::Value, Fault> {
        for register in registers {
            access(self, register, address)?;
            address = self.offset(address, 4);
        }
        Ok(address)
    }
}

pub fn signed(magnitude: u32, is_positive: bool) -> u32 {
    if is_positive { magnitude } else { magnitude.wrapping_neg() }
}
