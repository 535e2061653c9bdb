//! The second operand of arithmetic and logic. Each form is tried in turn: an immediate, a negated immediate, an
//! extended register, a shifted register, and a plain one.
//!
//! Folding a producer into a user never changes the producer, so it stays right for its other users.

use planish_ir::{Op, Value};

use super::Selector;
use crate::immediate;
use crate::inst::{Alu, Extend, Operand, Shift, Size};

/// The most by which an extended register may be shifted.
const LONGEST_EXTENDED_SHIFT: u8 = 4;
/// The longest chain of extensions that is merged into one.
const MOST_EXTENSIONS: usize = 4;

/// The operation and the immediate that add, or subtract, a constant.
pub fn with_immediate(op: Alu, size: Size, bits: u64) -> Option<(Alu, Operand)> {
    // The opposite operation on the negated constant sets the same flags, except for 0, which is never negated.
    let opposite = match op {
        Alu::Add => Alu::Sub,
        Alu::Sub => Alu::Add,
        Alu::Adds => Alu::Subs,
        _ => Alu::Adds,
    };
    let forms = [(op, bits), (opposite, bits.wrapping_neg() & size.mask())];
    forms
        .into_iter()
        .find(|&(_, bits)| immediate::arithmetic(bits).is_some())
        .map(|(op, bits)| (op, Operand::Imm(bits)))
}

impl Selector<'_> {
    /// Whether folding pays: the value is near, and has one use or only uses that can fold it.
    fn folds(&self, value: Value) -> bool {
        let uses = self.uses[value];
        self.is_near(value) && (uses.all == 1 || uses.all == uses.shiftable)
    }

    /// A shift by a constant, with the count taken modulo the width.
    pub(super) fn as_shift(&self, value: Value) -> Option<(Value, Shift, u8)> {
        let (op, &[source, count]) = self.def(value) else { return None };
        let shift = match op {
            Op::Shl => Shift::Lsl,
            Op::ShrU => Shift::Lsr,
            Op::ShrS => Shift::Asr,
            Op::Rotr => Shift::Ror,
            _ => return None,
        };
        Some((source, shift, self.constant_of(count)? as u8 % self.size(value).bits()))
    }

    fn one_extension(&self, value: Value) -> Option<(Value, Extend)> {
        let (op, args) = self.def(value);
        let extend = match (op, args.get(1).and_then(|&mask| self.constant_of(mask))) {
            (Op::Extend8, _) => Extend::Sxtb,
            (Op::Extend16, _) => Extend::Sxth,
            (Op::ExtendS, _) => Extend::Sxtw,
            (Op::ExtendU, _) => Extend::Uxtw,
            (Op::And, Some(0xff)) => Extend::Uxtb,
            (Op::And, Some(0xffff)) => Extend::Uxth,
            (Op::And, Some(0xffff_ffff)) if self.size(value) == Size::X => Extend::Uxtw,
            _ => return None,
        };
        Some((args[0], extend))
    }

    /// The value as one extension of the low bits of another, of either type.
    pub(super) fn as_extension(&self, value: Value) -> Option<(Value, Extend)> {
        let (mut source, mut outer) = self.one_extension(value)?;
        for _ in 0..MOST_EXTENSIONS {
            let Some((deeper, inner)) = self.one_extension(source).filter(|_| self.folds(source)) else { break };
            (source, outer) = match () {
                // The outer extension reads no bit that the inner extension filled in.
                () if outer.bits() <= inner.bits() => (deeper, outer),
                // The outer extension only continues the inner extension's fill.
                () if outer.is_signed() || !inner.is_signed() => (deeper, inner),
                () => break,
            };
        }
        Some((source, outer))
    }

    fn as_extended_operand(&self, value: Value) -> Option<(Value, Extend, u8)> {
        let (extended, count) = match self.as_shift(value) {
            Some((source, Shift::Lsl, count @ ..=LONGEST_EXTENDED_SHIFT)) if self.folds(value) => (source, count),
            _ => (value, 0),
        };
        let (source, extend) = self.as_extension(extended)?;
        // An i32 whose upper bits are already zero needs no `uxtw`.
        let pays = match self.def(extended) {
            (Op::ExtendU, &[narrow]) if narrow == source => self.dirty[narrow],
            _ => self.folds(extended),
        };
        pays.then_some((source, extend, count))
    }

    fn as_shifted_operand(&self, op: Alu, value: Value) -> Option<(Value, Shift, u8)> {
        self.as_shift(value).filter(|&(_, shift, _)| self.folds(value) && (shift != Shift::Ror || !op.is_arithmetic()))
    }

    /// How much folding the value into the second operand of `op` saves. Higher is better.
    fn fold_rank(&self, op: Alu, value: Value) -> u8 {
        match () {
            () if self.constant_of(value).is_some() => 3,
            () if op.is_arithmetic() && self.as_extended_operand(value).is_some() => 2,
            () => self.as_shifted_operand(op, value).is_some().into(),
        }
    }

    /// The operands of a commutative operation, with the one that folds better second.
    pub(super) fn commuted(&self, op: Alu, a: Value, b: Value) -> (Value, Value) {
        if self.fold_rank(op, a) > self.fold_rank(op, b) { (b, a) } else { (a, b) }
    }

    /// The operation to use in place of `op`, and the second operand for it.
    pub(super) fn operand(&mut self, op: Alu, value: Value) -> (Alu, Operand) {
        let size = self.size(value);
        let immediate = self.constant_of(value).and_then(|bits| match op {
            _ if op.is_arithmetic() => with_immediate(op, size, bits),
            _ => immediate::logical(size, bits).map(|_| (op, Operand::Imm(bits))),
        });
        if let Some(found) = immediate {
            return found;
        }
        match self.as_extended_operand(value).filter(|_| op.is_arithmetic()) {
            Some((source, extend, count)) => (op, Operand::Extended(self.low32(source), extend, count)),
            None => (op, self.shifted(op, value)),
        }
    }

    /// The value as a shifted or a plain register operand.
    pub(super) fn shifted(&mut self, op: Alu, value: Value) -> Operand {
        let Some((source, shift, count)) = self.as_shifted_operand(op, value) else {
            return Operand::reg(self.source(value));
        };
        match self.def(source) {
            // The shift discards every bit that the extension filled in.
            (Op::ExtendS | Op::ExtendU, &[narrow]) if shift == Shift::Lsl && count >= 32 => {
                Operand::Shifted(self.source(narrow), shift, count)
            }
            _ => Operand::Shifted(self.source(source), shift, count),
        }
    }
}
