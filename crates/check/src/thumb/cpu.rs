//! One instruction's view of the machine, and the operations that many instructions share.

use super::{PC, allow, field, general};
use crate::isa::{Flags, Flow, Machine, Pc, Target};
use crate::{Fault, Image, Operation, Range, Reference};

pub struct Cpu<'a, M: Machine<Word = u32>> {
    pub machine: &'a mut M,
    pub image: &'a Image<'a>,
    pub pc: Pc,
    pub next: Pc,
    pub flow: Flow<M::Value>,
}

pub type Done = Result<(), Fault>;

/// The shifts, by their numbers in an encoding.
pub const LSL: u32 = 0;
pub const LSR: u32 = 1;
pub const ASR: u32 = 2;
pub const ROR: u32 = 3;

impl<'a, M: Machine<Word = u32>> Cpu<'a, M> {
    pub fn new(machine: &'a mut M, image: &'a Image<'a>, pc: Pc, next: Pc) -> Self {
        Cpu { machine, image, pc, next, flow: Flow::To(Target::Next(next)) }
    }

    #[inline]
    pub fn execute(mut self, bits: u32, reference: Option<Reference>) -> Result<Flow<M::Value>, Fault> {
        match (reference, bits >> 25) {
            (Some(reference), _) => self.relocated_branch(bits, reference),
            (_, 0) => self.narrow(bits),
            (_, 0b111_0100) => self.multiple_or_dual(bits),
            (_, 0b111_0101) => self.with_shifted_register(bits),
            (_, 0b111_0110 | 0b111_0111 | 0b111_1111) => self.float(bits),
            (_, 0b111_1000..=0b111_1011) if field(bits, 15, 1) == 1 => self.wide_branch(bits),
            (_, 0b111_1000 | 0b111_1010) => self.with_modified_immediate(bits),
            (_, 0b111_1001 | 0b111_1011) => self.with_plain_immediate(bits),
            (_, 0b111_1100) => self.single_access(bits),
            (_, 0b111_1101) if field(bits, 24, 1) == 0 => self.with_register(bits),
            (_, 0b111_1101) => self.multiply(bits),
            _ => Err(Fault::Instruction),
        }?;
        Ok(self.flow)
    }

    pub fn in_it_block(&self) -> bool {
        self.pc.mode != 0
    }

    /// The path through an `it` block is chosen at its start, so only its last instruction may change the flags.
    pub fn set_flags(&mut self, flags: Flags<M::Value>) -> Done {
        self.machine.set_flags(flags);
        allow(self.next.mode == 0)
    }

    pub fn go(&mut self, target: Target<M::Value>) -> Done {
        self.flow = Flow::To(target);
        allow(self.next.mode == 0)
    }

    /// Any register but pc.
    pub fn get(&mut self, register: u32) -> Result<M::Value, Fault> {
        allow(register != PC).map(|()| self.machine.get(register))
    }

    pub fn operand(&mut self, register: u32) -> Result<M::Value, Fault> {
        Ok(self.machine.get(general(register)?))
    }

    pub fn result(&mut self, register: u32, value: M::Value) -> Done {
        self.machine.set(general(register)?, value)
    }

    /// Gives the register a result of which nothing is known.
    pub fn overwrite(&mut self, register: u32) -> Done {
        self.machine.forget(general(register)?).map(|()| self.machine.defines(1 << register))
    }

    pub fn constant(&mut self, bits: u32) -> M::Value {
        self.machine.constant(bits)
    }

    pub fn unknown(&mut self) -> M::Value {
        self.machine.any(Range::ANY)
    }

    pub fn add(&mut self, a: M::Value, b: M::Value) -> M::Value {
        self.machine.sum(a, b, 1)
    }

    pub fn subtract(&mut self, a: M::Value, b: M::Value) -> M::Value {
        self.machine.sum(a, b, u32::MAX)
    }

    pub fn offset(&mut self, value: M::Value, amount: u32) -> M::Value {
        let amount = self.constant(amount);
        self.add(value, amount)
    }

    pub fn with(&mut self, operation: Operation, value: M::Value, bits: u32) -> M::Value {
        let operand = self.constant(bits);
        self.machine.apply(operation, value, operand)
    }

    pub fn not(&mut self, value: M::Value) -> M::Value {
        self.with(Operation::Xor, value, u32::MAX)
    }

    /// The `width` bits from `lowest` up, extended. Flipping the sign's bit makes an unsigned field of a signed one.
    pub fn extract(&mut self, value: M::Value, lowest: u32, width: u32, is_signed: bool) -> M::Value {
        let sign = u32::from(is_signed) << (width - 1);
        let flipped = self.offset(value, sign << lowest);
        let mut bits = self.with(Operation::ShiftRight, flipped, lowest);
        if lowest + width < 32 {
            bits = self.with(Operation::And, bits, (1 << width) - 1);
        }
        self.offset(bits, sign.wrapping_neg())
    }

    /// Shifts by an encoded amount, in which 0 means 32 for a shift to the right.
    pub fn shift(&mut self, value: M::Value, shift: u32, amount: u32) -> Result<M::Value, Fault> {
        Ok(match (shift, amount) {
            (LSL, 0) => value,
            (LSL, _) => self.with(Operation::ShiftLeft, value, amount),
            (LSR, 0) => self.constant(0),
            (ASR, 0) => self.extract(value, 31, 1, true),
            (LSR | ASR, _) => self.extract(value, amount, 32 - amount, shift == ASR),
            (_, 0) => return Err(Fault::Instruction),
            _ => self.unknown(),
        })
    }

    pub fn shift_by_register(&mut self, value: M::Value, shift: u32, count: M::Value) -> M::Value {
        let operation = match shift {
            LSL => Operation::ShiftLeft,
            LSR => Operation::ShiftRight,
            _ => return self.unknown(),
        };
        let count = self.with(Operation::And, count, 0xff);
        self.machine.apply(operation, value, count)
    }
}
