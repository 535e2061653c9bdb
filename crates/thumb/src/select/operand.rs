//! The forms of a second operand, tried in order: an immediate, a shifted register, a register.

use planish_ir::{self as ir, Value};
use planish_mach::Reg;

use super::Selector;
use crate::inst::{Alu, Op, Operand, Shift, modified_immediate};

pub fn is_immediate(bits: u32) -> bool {
    modified_immediate(bits).is_some()
}

pub fn one_move_makes(bits: u32) -> bool {
    bits <= 0xffff || is_immediate(bits) || is_immediate(!bits)
}

/// `rd = rn + amount` in one instruction that keeps the flags.
pub fn add_immediate(rd: Reg, rn: Reg, amount: u32) -> Option<Op> {
    let mut forms = [(Alu::Add, amount), (Alu::Sub, amount.wrapping_neg())];
    forms.sort_by_key(|&(_, imm)| imm);
    let (op, imm) = forms.into_iter().find(|&(_, imm)| imm < 4096 || is_immediate(imm))?;
    Some(Op::alu(op, rd, rn, Operand::Imm(imm)))
}

impl Selector<'_> {
    /// The value as a shift by a constant, whatever its other uses.
    pub(super) fn as_shift(&self, value: Value) -> Option<(Value, Shift, u8)> {
        let (op, &[shifted, count]) = self.def(value) else { return None };
        let shift = match op {
            ir::Op::Shl => Shift::Lsl,
            ir::Op::ShrU => Shift::Lsr,
            ir::Op::ShrS => Shift::Asr,
            ir::Op::Rotr => Shift::Ror,
            _ => return None,
        };
        let count = self.constant_of(count)? as u8 % 32;
        (count != 0).then_some((shifted, shift, count))
    }

    /// A shift is folded where all its users can take it, so that it is never also computed.
    pub(super) fn folded_shift(&self, value: Value) -> Option<(Value, Shift, u8)> {
        let uses = self.uses[value];
        self.as_shift(value).filter(|_| uses.all == 1 || (!self.for_size && uses.all == uses.shiftable))
    }

    /// The value as a register operand, with its shift folded in where that pays.
    pub(super) fn shifted(&mut self, value: Value) -> Operand {
        match self.folded_shift(value) {
            Some((shifted, shift, count)) => Operand::Shifted(self.reg(shifted), shift, count),
            None => Operand::Reg(self.base(value)),
        }
    }

    pub(super) fn operand(&mut self, value: Value) -> Operand {
        match self.constant_of(value) {
            Some(bits) if is_immediate(bits) => Operand::Imm(bits),
            _ => self.shifted(value),
        }
    }

    /// The arguments of a commutative operation, with the one that makes the better second operand last.
    pub(super) fn commuted(&self, a: Value, b: Value) -> (Value, Value) {
        let rank = |value| (self.constant_of(value).is_some(), self.folded_shift(value).is_some());
        if rank(a) > rank(b) { (b, a) } else { (a, b) }
    }

    /// One word of an i64, if it is a constant.
    pub(super) fn constant_word(&self, value: Value, word: usize) -> Option<u32> {
        let (value, word) = self.resolve(value, word);
        self.function.as_constant(value).map(|bits| (bits >> (32 * word)) as u32)
    }

    pub(super) fn word_operand(&mut self, value: Value, word: usize) -> Operand {
        match (self.constant_word(value, word), self.def(value)) {
            (Some(bits), _) if is_immediate(bits) => Operand::Imm(bits),
            (_, (ir::Op::Pair, words)) if self.uses[value].all == 1 => self.shifted(words[word]),
            _ => Operand::Reg(self.part(value, word)),
        }
    }
}
