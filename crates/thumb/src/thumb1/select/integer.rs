//! Integer arithmetic.

use planish_ir::{self as ir, Value};
use planish_mach::Reg;

use super::Selector;
use crate::inst::{Alu, Binary, Flags, Op, Operand, Shift, Unary, Width};
use crate::regs::SP;
use crate::thumb1::inst::{alu, movs};
use crate::thumb1::millicode::Millicode;

fn extend(width: Width, rd: Reg, rm: Reg) -> Op {
    Op::Extend { width, rd, rm, rotate: 0, add: None }
}

fn shifted(rd: Reg, rm: Reg, shift: Shift, count: u32) -> Op {
    if count == 0 { Op::mov(rd, rm) } else { movs(rd, Operand::Shifted(rm, shift, count as u8)) }
}

impl Selector<'_> {
    /// Selects an operation that gives an i32. Returns false if the core has no instruction for it.
    pub(super) fn integer(&mut self, value: Value) -> bool {
        let (rd, divides) = (self.reg(value), self.thumb.cpu().architecture.divides());
        let op = match self.def(value) {
            (ir::Op::Add, &[a, b]) => match self.commuted(a, b) {
                (a, b) if let Some(amount) = self.constant_of(b) => {
                    let rn = self.base(a);
                    self.add_constant(rd, rn, amount)
                }
                _ => alu(Alu::Add, rd, self.base(a), Operand::Reg(self.base(b))),
            },
            (ir::Op::Sub, &[a, b]) if self.constant_of(a) == Some(0) => {
                alu(Alu::Rsb, rd, self.base(b), Operand::Imm(0))
            }
            (ir::Op::Sub, &[a, b]) if self.constant_of(b).is_some() => {
                alu(Alu::Sub, rd, self.base(a), self.word_operand(b, 0))
            }
            (ir::Op::Sub, &[a, b]) => alu(Alu::Sub, rd, self.base(a), Operand::Reg(self.base(b))),
            (ir::Op::Mul, &[a, b]) => Op::Mul { flags: Flags::Any, rd, rn: self.reg(a), rm: self.reg(b) },
            (op @ (ir::Op::DivS | ir::Op::DivU), &[a, b]) if divides => {
                let op = if op == ir::Op::DivS { Binary::Sdiv } else { Binary::Udiv };
                Op::Binary { op, rd, rn: self.reg(a), rm: self.reg(b) }
            }
            (ir::Op::DivU, &[a, b]) => {
                let args = [self.reg(a), self.reg(b)];
                self.millicode(Millicode::Divide, &args, &[rd])
            }
            (ir::Op::DivS, &[a, b]) => self.divide_signed(rd, a, b),
            (ir::Op::And, &[a, b]) => self.and(rd, a, b),
            (ir::Op::Or, &[a, b]) => alu(Alu::Orr, rd, self.reg(a), Operand::Reg(self.reg(b))),
            (ir::Op::Xor, &[a, b]) if self.constant_of(b) == Some(u32::MAX) => {
                Op::Mvn { flags: Flags::Any, rd, src: Operand::Reg(self.reg(a)) }
            }
            (ir::Op::Xor, &[a, b]) => alu(Alu::Eor, rd, self.reg(a), Operand::Reg(self.reg(b))),
            (ir::Op::Shl, &[a, b]) if let Some(count) = self.constant_of(b) => {
                shifted(rd, self.reg(a), Shift::Lsl, count % 32)
            }
            (ir::Op::ShrU, &[a, b]) if let Some(count) = self.constant_of(b) => {
                shifted(rd, self.reg(a), Shift::Lsr, count % 32)
            }
            (ir::Op::ShrS, &[a, b]) if let Some(count) = self.constant_of(b) => {
                shifted(rd, self.reg(a), Shift::Asr, count % 32)
            }
            (op @ (ir::Op::ShlSat | ir::Op::ShrSatU | ir::Op::ShrSatS | ir::Op::Rotr), &[a, b]) => {
                let (shift, mask) = match op {
                    ir::Op::ShlSat => (Shift::Lsl, 255),
                    ir::Op::ShrSatU => (Shift::Lsr, 255),
                    ir::Op::ShrSatS => (Shift::Asr, 255),
                    _ => (Shift::Ror, 31),
                };
                let rm = match self.constant_of(b) {
                    Some(count) => self.constant(count & mask),
                    None => self.reg(b),
                };
                Op::ShiftBy { shift, flags: Flags::Any, rd, rn: self.reg(a), rm }
            }
            (ir::Op::Clz, &[a]) => {
                let args = [self.reg(a)];
                self.millicode(Millicode::LeadingZeros, &args, &[rd])
            }
            (ir::Op::Ctz, &[a]) => {
                let (word, count) = (self.reg(a), self.temp());
                let less = self.define(|rd| alu(Alu::Sub, rd, word, Operand::Imm(1)));
                let zeros = self.compute(Alu::Bic, less, word);
                self.emit(self.millicode(Millicode::LeadingZeros, &[zeros], &[count]));
                alu(Alu::Sub, rd, self.constant(32), Operand::Reg(count))
            }
            (ir::Op::Bswap, &[a]) => Op::Unary { op: Unary::Rev, rd, rm: self.reg(a) },
            (ir::Op::Extend8, &[a]) => extend(Width::S8, rd, self.reg(a)),
            (ir::Op::Extend16, &[a]) => extend(Width::S16, rd, self.reg(a)),
            (ir::Op::Select, &[condition, then, otherwise]) => self.choose(rd, condition, then, otherwise),
            (ir::Op::StackPointer, _) => Op::mov(rd, SP),
            _ => return false,
        };
        self.emit(op);
        true
    }

    pub(super) fn add_constant(&mut self, rd: Reg, rn: Reg, amount: u32) -> Op {
        let (op, magnitude) =
            if amount.cast_signed() < 0 { (Alu::Sub, amount.wrapping_neg()) } else { (Alu::Add, amount) };
        alu(op, rd, rn, self.byte_or_reg(magnitude))
    }

    /// -1 if the word is negative, and otherwise 0.
    fn sign(&mut self, word: Reg) -> Reg {
        self.define(|rd| shifted(rd, word, Shift::Asr, 31))
    }

    /// Negates the word if `sign` is -1.
    fn with_sign(&mut self, rd: Reg, word: Reg, sign: Reg) -> Op {
        alu(Alu::Sub, rd, self.compute(Alu::Eor, word, sign), Operand::Reg(sign))
    }

    fn divide_signed(&mut self, rd: Reg, a: Value, b: Value) -> Op {
        let [(a, sign_of_a), (b, sign_of_b)] = [a, b].map(|value| {
            if let Some(0..0x8000_0000) = self.constant_of(value) {
                return (self.reg(value), None);
            }
            let (word, magnitude) = (self.reg(value), self.temp());
            let sign = self.sign(word);
            let op = self.with_sign(magnitude, word, sign);
            self.emit(op);
            (magnitude, Some(sign))
        });
        let sign = sign_of_a.into_iter().chain(sign_of_b).reduce(|a, b| self.compute(Alu::Eor, a, b));
        let Some(sign) = sign else { return self.millicode(Millicode::Divide, &[a, b], &[rd]) };
        let quotient = self.temp();
        self.emit(self.millicode(Millicode::Divide, &[a, b], &[quotient]));
        self.with_sign(rd, quotient, sign)
    }

    fn and(&mut self, rd: Reg, a: Value, b: Value) -> Op {
        let (a, b) = self.commuted(a, b);
        let Some(mask) = self.constant_of(b) else {
            for (term, other) in [(b, a), (a, b)] {
                if let Some((ir::Op::Xor, &[inner, ones])) = self.sole_def(term)
                    && self.constant_of(ones) == Some(u32::MAX)
                {
                    return alu(Alu::Bic, rd, self.reg(other), Operand::Reg(self.reg(inner)));
                }
            }
            return alu(Alu::And, rd, self.reg(a), Operand::Reg(self.reg(b)));
        };
        // Two shifts take a field, with no register for its mask.
        let (word, lowest) = match self.sole_def(a) {
            Some((ir::Op::ShrU | ir::Op::ShrS, &[word, count]))
                if let Some(count @ 1..32) = self.constant_of(count) =>
            {
                (word, count)
            }
            _ => (a, 0),
        };
        let spare = mask.leading_zeros();
        match mask {
            0xff => extend(Width::U8, rd, self.reg(a)),
            0xffff => extend(Width::U16, rd, self.reg(a)),
            1..0x8000_0000 if (mask + 1).is_power_of_two() && lowest < spare && (lowest > 0 || mask > 0xff) => {
                let word = self.reg(word);
                shifted(rd, self.define(|rd| shifted(rd, word, Shift::Lsl, spare - lowest)), Shift::Lsr, spare)
            }
            _ if !mask < 256 => alu(Alu::Bic, rd, self.reg(a), Operand::Reg(self.constant(!mask))),
            _ => alu(Alu::And, rd, self.reg(a), Operand::Reg(self.constant(mask))),
        }
    }

    /// Selects one of the i64 operations that legalization leaves whole: those with a carry between the words.
    pub(super) fn wide(&mut self, value: Value) -> bool {
        let (needs_high, (op, args)) = (self.wanted[value][1].is_some(), self.def(value));
        let (lo, hi, &[a, b]) = (self.part(value, 0), self.part(value, 1), args) else { return false };
        let last = match op {
            ir::Op::MulWideS | ir::Op::MulWideU if !needs_high => {
                Op::Mul { flags: Flags::Any, rd: lo, rn: self.reg(a), rm: self.reg(b) }
            }
            ir::Op::MulWideU => {
                let args = [self.reg(a), self.reg(b)];
                self.millicode(Millicode::MultiplyWide, &args, &[lo, hi])
            }
            // Taking a negative factor as unsigned adds the other factor to the high word.
            ir::Op::MulWideS => {
                let excess = [(a, b), (b, a)].map(|(factor, other)| match self.constant_of(factor) {
                    Some(0..0x8000_0000) => None,
                    Some(_) => Some(self.reg(other)),
                    None => {
                        let (factor, other) = (self.reg(factor), self.reg(other));
                        let sign = self.sign(factor);
                        Some(self.compute(Alu::And, sign, other))
                    }
                });
                let excess = excess.into_iter().flatten().reduce(|a, b| self.compute(Alu::Add, a, b));
                let (args, unsigned) = ([self.reg(a), self.reg(b)], self.temp());
                self.emit(self.millicode(Millicode::MultiplyWide, &args, &[lo, unsigned]));
                alu(Alu::Sub, hi, unsigned, excess.map_or(Operand::Imm(0), Operand::Reg))
            }
            ir::Op::Add | ir::Op::Sub => {
                let (low, high) = if op == ir::Op::Add { (Alu::Add, Alu::Adc) } else { (Alu::Sub, Alu::Sbc) };
                let (rn, src) = (self.part(a, 0), self.word_operand(b, 0));
                if needs_high {
                    self.emit(Op::Alu { op: low, flags: Flags::Set, rd: lo, rn, src });
                    alu(high, hi, self.part(a, 1), Operand::Reg(self.part(b, 1)))
                } else {
                    alu(low, lo, rn, src)
                }
            }
            _ => return false,
        };
        self.emit(last);
        true
    }
}
