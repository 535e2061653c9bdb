//! The instructions that compute on integers.

use super::cpu::{Cpu, Done, MINUS_ONE};
use super::decode::{Operand, Place};
use super::form::{Op, Shift};
use crate::isa::Machine;
use crate::{Fault, Interval, Operation};

fn sign_bit(bytes: u32) -> u64 {
    1 << (8 * bytes - 1)
}

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    /// Executes an instruction that has one result, which goes to its first operand.
    pub fn compute(&mut self, op: Op, [to, a, b, _]: [Operand; 4]) -> Done {
        let bytes = to.bytes;
        let result = match op {
            Op::Move if matches!(to.place, Place::Memory(_)) => self.read(a)?,
            Op::Move => self.unsigned(a)?,
            Op::MoveSigned => {
                // Flipping the sign's bit makes an unsigned number of a signed one.
                let (value, sign) = (self.read(a)?, sign_bit(a.bytes));
                let flipped = self.offset(value, sign, a.bytes);
                self.offset(flipped, sign.wrapping_neg(), bytes)
            }
            Op::Lea => match a.place {
                Place::Memory(address) => self.locate(address, bytes)?,
                _ => return Err(Fault::Instruction),
            },
            Op::SetIf(_) => self.machine.any(Interval::masked(1)),
            Op::Not => self.read(to).map(|value| self.scale(MINUS_ONE, value, MINUS_ONE, bytes))?,
            Op::Subtract => {
                let (left, right) = (self.read(to)?, self.read(a)?);
                self.compare(left, right, bytes);
                self.sum(left, right, MINUS_ONE, bytes)
            }
            Op::SpreadSign => self.shift_by(Shift::Arithmetic, a, 8 * u64::from(bytes) - 1)?,
            Op::ShiftQuietly(shift) => self.shift(shift, a, b)?,
            _ => match self.with_zero_and_sign(op, [to, a, b])? {
                Some(result) => {
                    self.flag_result(result, bytes);
                    result
                }
                None => {
                    self.forget_flags();
                    self.with_unknown_flags(op, a, b)?
                }
            },
        };
        self.write(to, result)
    }

    /// The result, if the instruction is one that sets the zero and sign flags by it.
    fn with_zero_and_sign(&mut self, op: Op, [to, a, b]: [Operand; 3]) -> Result<Option<M::Value>, Fault> {
        let bytes = to.bytes;
        Ok(Some(match (op, b.place) {
            (Op::Add, _) => {
                let (left, right) = (self.read(to)?, self.read(a)?);
                self.sum(left, right, 1, bytes)
            }
            (Op::Negate, _) => self.read(to).map(|value| self.scale(0, value, MINUS_ONE, bytes))?,
            (Op::Xor, _) if to == a => self.constant(0),
            (Op::Xor, _) => self.bitwise(Operation::Xor, to, a)?,
            (Op::Or, _) => self.bitwise(Operation::Or, to, a)?,
            (Op::And, _) => self.bitwise(Operation::And, to, a)?,
            (Op::AndNot, _) => {
                let (inverted, other) = (self.read(a)?, self.unsigned(b)?);
                let mask = self.scale(MINUS_ONE, inverted, MINUS_ONE, bytes);
                self.machine.apply(Operation::And, mask, other)
            }
            // A count of 0 would keep the flags.
            (Op::Shift(shift), Place::Immediate(count)) if (1..8 * u64::from(bytes)).contains(&count) => {
                self.shift_by(shift, a, count)?
            }
            _ => return Ok(None),
        }))
    }

    fn with_unknown_flags(&mut self, op: Op, a: Operand, b: Operand) -> Result<M::Value, Fault> {
        let (bytes, bits) = (a.bytes, 8 * u64::from(a.bytes));
        Ok(match (op, b.place) {
            (Op::Shift(shift), _) => self.shift(shift, a, b)?,
            (Op::Multiply, Place::Immediate(factor)) => {
                self.read(a).map(|value| self.scale(0, value, factor, bytes))?
            }
            (Op::Multiply, _) => {
                let product = self.bitwise(Operation::Multiply, a, b)?;
                self.truncate(product, bytes)
            }
            (Op::ClearLowestBit | Op::KeepLowestBit, _) => {
                let value = self.unsigned(a)?;
                let (start, factor) = if op == Op::ClearLowestBit { (MINUS_ONE, 1) } else { (0, MINUS_ONE) };
                let mask = self.scale(start, value, factor, bytes);
                self.machine.apply(Operation::And, value, mask)
            }
            (Op::LeadingZeros, _) => {
                let value = self.unsigned(a)?;
                let zeros = self.with(Operation::LeadingZeros, value, 0);
                self.offset(zeros, bits.wrapping_sub(64), bytes)
            }
            (Op::CountBits, _) => self.read(a).map(|_| self.machine.any(Interval::between(0, bits)))?,
            _ => return Err(Fault::Instruction),
        })
    }

    /// Applies the operation to operands that are extended with zeros.
    pub fn bitwise(&mut self, operation: Operation, a: Operand, b: Operand) -> Result<M::Value, Fault> {
        // A mask keeps its sign, so that the check can tell when it rounds down.
        let is_mask = operation == Operation::And && matches!(b.place, Place::Immediate(_));
        let (a, b) = (self.unsigned(a)?, if is_mask { self.read(b)? } else { self.unsigned(b)? });
        Ok(self.machine.apply(operation, a, b))
    }

    /// The count is below the operand's width.
    fn shift_by(&mut self, shift: Shift, operand: Operand, count: u64) -> Result<M::Value, Fault> {
        let (bytes, sign) = (operand.bytes, sign_bit(operand.bytes));
        Ok(match shift {
            Shift::Left => self.read(operand).map(|value| self.scale(0, value, 1 << count, bytes))?,
            Shift::Right => self.unsigned(operand).map(|value| self.with(Operation::ShiftRight, value, count))?,
            Shift::Arithmetic => {
                let flipped = self.read(operand).map(|value| self.offset(value, sign, bytes))?;
                let shifted = self.with(Operation::ShiftRight, flipped, count);
                self.offset(shifted, (sign >> count).wrapping_neg(), bytes)
            }
        })
    }

    fn shift(&mut self, shift: Shift, operand: Operand, count: Operand) -> Result<M::Value, Fault> {
        let (bytes, value, count) = (operand.bytes, self.unsigned(operand)?, self.read(count)?);
        let count = self.with(Operation::And, count, 8 * u64::from(bytes) - 1);
        Ok(match shift {
            Shift::Left => {
                let shifted = self.machine.apply(Operation::ShiftLeft, value, count);
                self.truncate(shifted, bytes)
            }
            Shift::Right => self.machine.apply(Operation::ShiftRight, value, count),
            Shift::Arithmetic => {
                let both = [self.offset(value, sign_bit(bytes), bytes), self.constant(sign_bit(bytes))];
                let [flipped, sign] = both.map(|it| self.machine.apply(Operation::ShiftRight, it, count));
                self.sum(flipped, sign, MINUS_ONE, bytes)
            }
        })
    }

    /// If both halves go to one register, it gets the high one.
    pub fn multiply_wide(&mut self, [high, low, a, b]: [Operand; 4]) -> Done {
        let (a, b) = (self.unsigned(a)?, self.unsigned(b)?);
        let product = self.machine.apply(Operation::Multiply, a, b);
        let upper = match high.bytes {
            8 => self.machine.apply(Operation::MultiplyHigh, a, b),
            _ => self.with(Operation::ShiftRight, product, 32),
        };
        let lower = self.truncate(product, low.bytes);
        self.write(low, lower)?;
        self.write(high, upper)
    }
}
