//! Reads and writes operands of each size, and sets the flags.

use super::decode::{Address, Operand, Place};
use crate::isa::{Flags, Machine};
use crate::{Fault, Image, Interval, Operation, Section};

pub struct Cpu<'a, M> {
    pub machine: &'a mut M,
    pub image: &'a Image<'a>,
}

pub type Done = Result<(), Fault>;

pub const MINUS_ONE: u64 = u64::MAX;

/// All the bits of 1 to 8 bytes.
pub fn ones(bytes: u32) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    pub fn constant(&mut self, bits: u64) -> M::Value {
        self.machine.constant(bits)
    }

    pub fn with(&mut self, operation: Operation, value: M::Value, bits: u64) -> M::Value {
        let operand = self.constant(bits);
        self.machine.apply(operation, value, operand)
    }

    /// The low bytes of `a + factor * b`, extended with zeros.
    pub fn sum(&mut self, a: M::Value, b: M::Value, factor: u64, bytes: u32) -> M::Value {
        match bytes {
            8 => self.machine.sum(a, b, factor),
            4 => self.machine.low_sum(a, b, factor),
            _ => {
                let sum = self.machine.sum(a, b, factor);
                self.with(Operation::And, sum, ones(bytes))
            }
        }
    }

    pub fn offset(&mut self, value: M::Value, amount: u64, bytes: u32) -> M::Value {
        let amount = self.constant(amount);
        self.sum(value, amount, 1, bytes)
    }

    /// The low bytes of `start + factor * value`, extended with zeros.
    pub fn scale(&mut self, start: u64, value: M::Value, factor: u64, bytes: u32) -> M::Value {
        let start = self.constant(start);
        self.sum(start, value, factor, bytes)
    }

    pub fn truncate(&mut self, value: M::Value, bytes: u32) -> M::Value {
        if bytes == 8 {
            return value;
        }
        let zero = self.constant(0);
        self.sum(value, zero, 0, bytes)
    }

    /// The low bytes of an address.
    pub fn locate(&mut self, address: Address, bytes: u32) -> Result<M::Value, Fault> {
        let whole = match address {
            Address::Code(offset) => self.machine.address(Section::Code, offset)?,
            Address::Linked(section, offset) => self.machine.address(section, offset)?,
            Address::Sum { base, index, displacement } => {
                let mut sum = self.constant(displacement);
                if let Some(base) = base {
                    let base = self.machine.get(base);
                    sum = self.machine.sum(base, sum, 1);
                }
                if let Some((index, factor)) = index {
                    let index = self.machine.get(index);
                    return Ok(self.sum(sum, index, factor, bytes));
                }
                sum
            }
        };
        Ok(self.truncate(whole, bytes))
    }

    fn literal(&self, offset: u64, bytes: u32) -> Option<u64> {
        self.image.number(offset.try_into().ok()?, bytes)
    }

    /// The bits above the operand's size may be anything.
    pub fn read(&mut self, Operand { place, bytes }: Operand) -> Result<M::Value, Fault> {
        match place {
            Place::Register(register) => Ok(self.machine.get(register)),
            Place::Immediate(bits) => Ok(self.constant(bits)),
            Place::Memory(Address::Code(offset)) => {
                self.literal(offset, bytes).map(|bits| self.constant(bits)).ok_or(Fault::WildAccess)
            }
            Place::Memory(address) => {
                let address = self.locate(address, 8)?;
                self.machine.load(address, bytes)
            }
            Place::Nowhere | Place::Label(_) | Place::Import(_) => Err(Fault::Instruction),
        }
    }

    /// Extends the operand with zeros.
    pub fn unsigned(&mut self, operand: Operand) -> Result<M::Value, Fault> {
        match operand.place {
            Place::Immediate(bits) => Ok(self.constant(bits & ones(operand.bytes))),
            Place::Memory(_) => self.read(operand),
            _ => self.read(operand).map(|value| self.truncate(value, operand.bytes)),
        }
    }

    /// For a register, the value must have no bit above the operand's size.
    pub fn write(&mut self, Operand { place, bytes }: Operand, value: M::Value) -> Done {
        match place {
            Place::Register(register) if bytes >= 4 => self.machine.set(register, value),
            Place::Register(register) => {
                let old = self.machine.get(register);
                let kept = self.with(Operation::And, old, !ones(bytes));
                let merged = self.machine.apply(Operation::Or, kept, value);
                self.machine.set(register, merged)
            }
            Place::Memory(address) => {
                let address = self.locate(address, 8)?;
                self.machine.store(address, bytes, value)
            }
            _ => Err(Fault::Instruction),
        }
    }

    /// Makes the access, if the operand is in memory.
    pub fn touch(&mut self, Operand { place, bytes }: Operand, writes: bool) -> Done {
        let Place::Memory(address) = place else { return Ok(()) };
        let address = self.locate(address, 8)?;
        self.machine.touch(address, bytes, writes)
    }

    /// Writes some value that has no bit outside the mask.
    pub fn clobber(&mut self, operand: Operand, mask: u64) -> Done {
        let Place::Register(register) = operand.place else { return self.touch(operand, true) };
        match mask & ones(operand.bytes) {
            u64::MAX => self.machine.forget(register),
            mask => {
                let value = self.machine.any(Interval::masked(mask));
                self.write(operand, value)
            }
        }
    }

    fn at_top(&mut self, value: M::Value, bytes: u32) -> M::Value {
        if bytes == 8 { value } else { self.scale(0, value, 1 << (64 - 8 * bytes), 8) }
    }

    pub fn compare(&mut self, a: M::Value, b: M::Value, bytes: u32) {
        let flags = Flags::Compared(self.at_top(a, bytes), self.at_top(b, bytes));
        self.machine.set_flags(flags);
    }

    pub fn flag_result(&mut self, value: M::Value, bytes: u32) {
        let flags = Flags::Result(self.at_top(value, bytes));
        self.machine.set_flags(flags);
    }

    pub fn forget_flags(&mut self) {
        self.machine.set_flags(Flags::Unknown);
    }
}
