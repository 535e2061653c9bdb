//! The integer instructions of the base set and of the M extension.

use super::cpu::{Cpu, Done};
use super::{Instruction, OP_IMM, allow, field};
use crate::isa::Machine;
use crate::{Fault, Operation};

const MINUS_ONE: u32 = u32::MAX;
/// In a shift's immediate, the bit that makes it arithmetic.
const ARITHMETIC: u32 = 1 << 10;

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    /// The `width` bits from `lowest` up, with their sign. Flipping the sign's bit makes an unsigned field of them.
    pub fn signed_field(&mut self, value: M::Value, lowest: u32, width: u32) -> M::Value {
        let sign = 1u32 << (width - 1);
        let flipped = self.plus(value, sign << lowest);
        let mut bits = self.with(Operation::ShiftRight, flipped, lowest);
        if lowest + width < 32 {
            bits = self.with(Operation::And, bits, (1 << width) - 1);
        }
        self.plus(bits, sign.wrapping_neg())
    }

    pub fn with_immediate(&mut self, it: Instruction) -> Done {
        let (a, count) = (self.operand(it.rs1), field(it.imm, 0, 5));
        let value = match (it.funct3, it.imm - count) {
            (0, _) => self.plus(a, it.imm),
            (1, 0) => self.shift_left(it, a),
            (2 | 3, _) => self.flag(),
            (4, _) => self.with(Operation::Xor, a, it.imm),
            (5, 0) => self.with(Operation::ShiftRight, a, count),
            (5, ARITHMETIC) => self.signed_field(a, count, 32 - count),
            (6, _) => self.with(Operation::Or, a, it.imm),
            (7, _) => self.with(Operation::And, a, it.imm),
            _ => return Err(Fault::Instruction),
        };
        self.result(it.rd, value)
    }

    /// If the next instruction shifts the result back in place, the two are one step that extends a field.
    fn shift_left(&mut self, it: Instruction, value: M::Value) -> M::Value {
        let back = |imm| Instruction::immediate(OP_IMM, 5, it.rd, it.rd, imm);
        if it.imm == 0 || it.rd == super::SP {
            self.with(Operation::ShiftLeft, value, it.imm)
        } else if self.takes(&[back(it.imm)]) {
            self.with(Operation::And, value, u32::MAX >> it.imm)
        } else if self.takes(&[back(ARITHMETIC | it.imm)]) {
            self.signed_field(value, 0, 32 - it.imm)
        } else {
            self.with(Operation::ShiftLeft, value, it.imm)
        }
    }

    pub fn with_registers(&mut self, it: Instruction) -> Done {
        allow(matches!((it.funct7, it.funct3), (0 | 1, _) | (0x20, 0 | 5)))?;
        let (a, b) = (self.operand(it.rs1), self.operand(it.rs2));
        let value = match (it.funct7, it.funct3) {
            (0, 0) => self.machine.sum(a, b, 1),
            (0x20, 0) => self.machine.sum(a, b, MINUS_ONE),
            (0, 1 | 5) => {
                let count = self.with(Operation::And, b, 31);
                self.machine.apply(if it.funct3 == 1 { Operation::ShiftLeft } else { Operation::ShiftRight }, a, count)
            }
            (0, 2 | 3) => self.flag(),
            (0, 4) => self.machine.apply(Operation::Xor, a, b),
            (0, 6) => self.machine.apply(Operation::Or, a, b),
            (0, 7) => self.machine.apply(Operation::And, a, b),
            (1, 0) => self.machine.apply(Operation::Multiply, a, b),
            (1, 3) => self.machine.apply(Operation::MultiplyHigh, a, b),
            // `divu` gives all ones for a divisor of 0, where the operation gives 0.
            (1, 5) => {
                let (quotient, is_zero) = (self.machine.apply(Operation::Divide, a, b), self.is_zero(b));
                self.machine.sum(quotient, is_zero, MINUS_ONE)
            }
            (1, 7) => {
                let quotient = self.machine.apply(Operation::Divide, a, b);
                let product = self.machine.apply(Operation::Multiply, quotient, b);
                self.machine.sum(a, product, MINUS_ONE)
            }
            // sra, mulh, mulhsu, div, rem
            _ => self.unknown(),
        };
        self.result(it.rd, value)
    }

    /// 1 or 0, as a constant if the value is one. Only 0 borrows from a top bit that is clear.
    fn is_zero(&mut self, value: M::Value) -> M::Value {
        let (less, inverse) = (self.plus(value, MINUS_ONE), self.with(Operation::Xor, value, MINUS_ONE));
        let borrows = self.machine.apply(Operation::And, less, inverse);
        self.with(Operation::ShiftRight, borrows, 31)
    }
}
