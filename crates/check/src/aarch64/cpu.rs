//! One instruction's view of the machine, and the operations that many instructions share.
//!
//! A `size` is 32 or 64. A value is *cut* to a size if it has no bit above that.

use super::{ZR, field, ones};
use crate::fault::ensure;
use crate::isa::{Flow, Machine, Pc, Target};
use crate::{Fault, Image, Interval, Operation, Reference};

/// Some systems keep their own data in it.
const X18: u32 = 18;

pub const MINUS_ONE: u64 = u64::MAX;

pub struct Cpu<'a, M: Machine<Word = u64>> {
    pub machine: &'a mut M,
    pub image: &'a Image<'a>,
    pub pc: Pc,
    pub flow: Flow<M::Value>,
}

pub type Done = Result<(), Fault>;

impl<'a, M: Machine<Word = u64>> Cpu<'a, M> {
    pub fn new(machine: &'a mut M, image: &'a Image<'a>, pc: Pc) -> Self {
        Cpu { machine, image, pc, flow: Flow::To(Target::Next(Pc::at(pc.offset + 4))) }
    }

    #[inline]
    pub fn execute(mut self, bits: u32, reference: Option<Reference>) -> Result<Flow<M::Value>, Fault> {
        match (reference, field(bits, 25, 4)) {
            (Some(Reference::Page(section, addend)), _) => self.page_address(bits, section, addend),
            (Some(reference), _) => self.relocated_branch(bits, reference),
            (_, 0b1000 | 0b1001) => self.with_immediate(bits),
            (_, 0b1010 | 0b1011) => self.branch_or_system(bits),
            (_, 0b0100 | 0b0110 | 0b1100 | 0b1110) => self.load_or_store(bits),
            (_, 0b0101) => self.with_shifted_register(bits),
            (_, 0b1101) => self.with_registers(bits),
            (_, 0b0111 | 0b1111) => self.float_or_vector(bits),
            _ => Err(Fault::Instruction),
        }?;
        Ok(self.flow)
    }

    /// Reads a register, of which 31 is zr.
    pub fn operand(&mut self, register: u32) -> M::Value {
        if register == ZR { self.constant(0) } else { self.machine.get(register) }
    }

    pub fn cut_operand(&mut self, size: u32, register: u32) -> M::Value {
        let value = self.operand(register);
        self.cut(size, value)
    }

    /// Writes a register, of which 31 is sp. This is the only way to a general register that an encoding names.
    pub fn set(&mut self, register: u32, value: M::Value) -> Done {
        ensure(register != X18, Fault::Register(X18 as u8))?;
        self.machine.set(register, value)
    }

    /// Writes a register, of which 31 is zr.
    pub fn result(&mut self, register: u32, value: M::Value) -> Done {
        if register == ZR { Ok(()) } else { self.set(register, value) }
    }

    pub fn constant(&mut self, bits: u64) -> M::Value {
        self.machine.constant(bits)
    }

    pub fn unknown(&mut self, width: u32) -> M::Value {
        self.machine.any(Interval::masked(ones(width)))
    }

    /// `a + factor * b`, cut.
    pub fn sum(&mut self, size: u32, a: M::Value, b: M::Value, factor: u64) -> M::Value {
        if size == 32 { self.machine.low_sum(a, b, factor) } else { self.machine.sum(a, b, factor) }
    }

    /// `value + amount`, cut.
    pub fn offset(&mut self, size: u32, value: M::Value, amount: u64) -> M::Value {
        if size == 64 && amount == 0 {
            return value;
        }
        let operand = self.constant(amount);
        self.sum(size, value, operand, (amount != 0).into())
    }

    pub fn cut(&mut self, size: u32, value: M::Value) -> M::Value {
        self.offset(size, value, 0)
    }

    /// `value << amount`, cut.
    pub fn shift_left(&mut self, size: u32, value: M::Value, amount: u32) -> M::Value {
        if amount == 0 {
            return self.cut(size, value);
        }
        let zero = self.constant(0);
        self.sum(size, zero, value, 1 << amount)
    }

    /// Moves the low `size` bits to the top, where the machine wants them for flags.
    pub fn at_top(&mut self, size: u32, value: M::Value) -> M::Value {
        self.shift_left(64, value, 64 - size)
    }

    /// The complement, cut.
    pub fn not(&mut self, size: u32, value: M::Value) -> M::Value {
        let all = self.constant(MINUS_ONE);
        self.sum(size, all, value, MINUS_ONE)
    }

    pub fn with(&mut self, operation: Operation, value: M::Value, bits: u64) -> M::Value {
        let operand = self.constant(bits);
        self.machine.apply(operation, value, operand)
    }

    /// `value & mask`, cut. A 32-bit mask has its sign extended, so that one that rounds down still looks like it.
    pub fn masked(&mut self, size: u32, value: M::Value, mask: u64) -> M::Value {
        if mask == ones(32) {
            return self.cut(32, value);
        }
        let value = self.cut(size, value);
        self.with(Operation::And, value, if size == 32 { mask as i32 as u64 } else { mask })
    }

    /// The `width` bits from `lowest` up, extended. Flipping the sign's bit makes an unsigned field of a signed one.
    pub fn extract(&mut self, value: M::Value, lowest: u32, width: u32, is_signed: bool) -> M::Value {
        if width == 64 {
            return value;
        }
        let (sign, size) = (u64::from(is_signed) << (width - 1), if lowest + width <= 32 { 32 } else { 64 });
        let mut bits = self.offset(size, value, sign << lowest);
        if lowest > 0 {
            bits = self.with(Operation::ShiftRight, bits, lowest.into());
        }
        if lowest + width < size {
            bits = self.masked(64, bits, ones(width));
        }
        self.offset(64, bits, sign.wrapping_neg())
    }

    /// Reads a register as an `option` field says, from `uxtb` to `sxtx`. Only the low `size` bits count.
    pub fn extended(&mut self, size: u32, register: u32, option: u32) -> M::Value {
        let (value, width) = (self.operand(register), 8 << (option & 3));
        if width < size { self.extract(value, 0, width, option >= 4) } else { value }
    }
}
