//! Integer arithmetic and logic.

use planish_ir::{Op, Type, Value};
use planish_mach::Reg;

use super::Selector;
use crate::immediate;
use crate::inst::{Alu, Binary, Bytes, Choice, Convert, Extend, Inst, Multiply, Operand, RegView, Shift, Size, Unary};
use crate::regs::{SP, ZR};

impl Selector<'_> {
    /// Selects an integer operation. Returns the last instruction, which writes `rd`.
    pub(super) fn integer(&mut self, rd: Reg, value: Value) -> Option<Inst> {
        let size = self.size(value);
        if let Some(inst) = self.bit_field(rd, value) {
            return Some(inst);
        }
        let binary = |this: &mut Self, op, a, b| Inst::Binary { op, size, rd, rn: this.source(a), rm: this.source(b) };
        Some(match self.def(value) {
            (Op::Add | Op::Sub, _) if let Some(inst) = self.with_carry(rd, value) => inst,
            (Op::Add, &[a, b]) => self.add(rd, a, b),
            (Op::Sub, &[a, b]) => self.subtract(rd, a, b),
            (Op::Mul, &[a, b]) => self.multiply(rd, a, b),
            (Op::DivS, &[a, b]) => binary(self, Binary::Sdiv, a, b),
            (Op::DivU, &[a, b]) => binary(self, Binary::Udiv, a, b),
            (Op::MulHighS, &[a, b]) => binary(self, Binary::Smulh, a, b),
            (Op::MulHighU, &[a, b]) => binary(self, Binary::Umulh, a, b),
            (Op::Shl, &[a, b]) => binary(self, Binary::Lsl, a, b),
            (Op::ShrU, &[a, b]) => binary(self, Binary::Lsr, a, b),
            (Op::ShrS, &[a, b]) => binary(self, Binary::Asr, a, b),
            (Op::Rotr, &[a, b]) => binary(self, Binary::Ror, a, b),
            (Op::And, &[a, b]) => self.logic([Alu::And, Alu::Bic], rd, a, b),
            (Op::Or, &[a, b]) => self.logic([Alu::Orr, Alu::Orn], rd, a, b),
            (Op::Xor, _) if let Some(inverted) = self.as_not(value) => {
                Inst::alu(Alu::Orn, size, rd, ZR, self.shifted(Alu::Orn, inverted))
            }
            (Op::Xor, &[a, b]) => self.logic([Alu::Eor, Alu::Eon], rd, a, b),
            (Op::Clz, &[a]) => Inst::Unary { op: Unary::Clz, size, rd, rn: self.source(a) },
            (Op::Bswap, &[a]) => Inst::Unary { op: Unary::Rev, size, rd, rn: self.source(a) },
            (Op::Ctz, &[a]) => {
                let rn = self.source(a);
                let rn = self.computed(RegView::Int(size), |rd| Inst::Unary { op: Unary::Rbit, size, rd, rn });
                Inst::Unary { op: Unary::Clz, size, rd, rn }
            }
            (Op::Popcnt, &[a]) => self.count_ones(rd, a),
            (Op::ExtendU, &[a]) => Inst::mov(Size::W, rd, self.reg(a)),
            (Op::Select, &[condition, then, otherwise]) => self.choose(rd, condition, then, otherwise),
            (Op::StackPointer, _) => Inst::alu(Alu::Add, Size::X, rd, SP, Operand::Imm(0)),
            (op, _) if op.is_int_comparison() => self.boolean(rd, value),
            _ => return None,
        })
    }

    pub(super) fn alu(&mut self, op: Alu, rd: Reg, a: Value, b: Value) -> Inst {
        let (op, src) = self.operand(op, b);
        // In the other forms of arithmetic, the number of the zero register names the stack pointer.
        let rn = if op.is_arithmetic() && !matches!(src, Operand::Shifted(..)) { self.base(a) } else { self.source(a) };
        Inst::alu(op, self.size(a), rd, rn, src)
    }

    /// If `value` is the carry of an addition (or the borrow, if `op` is `Sub`), the operands of that operation.
    fn as_carry(&self, op: Op, value: Value) -> Option<(Value, Value)> {
        let (Op::ExtendU, &[flag]) = self.sole_def(value)? else { return None };
        let (Op::LtU, &[less, greater]) = self.sole_def(flag)? else { return None };
        match self.def(less) {
            _ if op == Op::Sub => Some((less, greater)),
            (Op::Add, &[a, b]) if greater == a || greater == b => Some(self.commuted(Alu::Adds, a, b)),
            _ => None,
        }
    }

    /// `adc` or `sbc`, if the value is the high word of a multi-word sum or difference.
    fn with_carry(&mut self, rd: Reg, value: Value) -> Option<Inst> {
        let (op, &[a, b]) = self.def(value) else { return None };
        let orders = &[(a, b), (b, a)][..if op == Op::Sub { 1 } else { 2 }];
        let (high, (left, right)) = orders.iter().find_map(|&(high, carry)| Some((high, self.as_carry(op, carry)?)))?;
        let (rn, rm) = match self.sole_def(high) {
            Some((own, &[a, b])) if own == op => (self.source(a), self.source(b)),
            _ => (self.source(high), ZR),
        };
        let (sets_carry, op) = if op == Op::Sub { (Alu::Subs, Binary::Sbc) } else { (Alu::Adds, Binary::Adc) };
        let low = self.alu(sets_carry, ZR, left, right);
        self.emit(low);
        Some(Inst::Binary { op, size: Size::X, rd, rn, rm })
    }

    fn add(&mut self, rd: Reg, a: Value, b: Value) -> Inst {
        let size = self.size(a);
        let (a, b) = self.commuted(Alu::Add, a, b);
        if let Some(bits) = self.constant_of(b) {
            let signed = self.function.ty(b).signed(bits);
            let (op, distance) = (if signed < 0 { Alu::Sub } else { Alu::Add }, signed.unsigned_abs());
            if immediate::arithmetic(distance).is_some() {
                return self.alu(Alu::Add, rd, a, b);
            }
            // Two additions of immediates are shorter than materializing a constant that takes two moves.
            if distance >> 24 == 0 && !self.is_in_loop() && immediate::moves(rd, bits).len() > 1 {
                let rn = self.base(a);
                let rn = self
                    .computed(RegView::Int(size), |rd| Inst::alu(op, size, rd, rn, Operand::Imm(distance & !0xfff)));
                return Inst::alu(op, size, rd, rn, Operand::Imm(distance & 0xfff));
            }
        }
        for (term, other) in [(b, a), (a, b)] {
            match self.sole_def(term) {
                Some((Op::Mul, &[x, y])) => return self.accumulate(false, rd, x, y, Some(other)),
                Some((op, _)) if op.is_int_comparison() => {
                    let (rn, cond) = (self.source(other), self.condition(term).inverse());
                    return Inst::Choose { op: Choice::Csinc, size, cond, rd, rn, rm: rn };
                }
                _ => {}
            }
        }
        self.alu(Alu::Add, rd, a, b)
    }

    fn subtract(&mut self, rd: Reg, a: Value, b: Value) -> Inst {
        let (size, negates) = (self.size(a), self.constant_of(a) == Some(0));
        match self.sole_def(b) {
            Some((Op::Mul, &[x, y])) => self.accumulate(true, rd, x, y, Some(a)),
            Some((op, _)) if negates && op.is_int_comparison() => {
                Inst::Choose { op: Choice::Csinv, size, cond: self.condition(b).inverse(), rd, rn: ZR, rm: ZR }
            }
            _ if negates => Inst::alu(Alu::Sub, size, rd, ZR, self.shifted(Alu::Sub, b)),
            _ => self.alu(Alu::Sub, rd, a, b),
        }
    }

    fn multiply(&mut self, rd: Reg, a: Value, b: Value) -> Inst {
        let size = self.size(a);
        let power = |bits: u64| Some(bits & size.mask()).filter(|bits| bits.is_power_of_two()).map(u64::ilog2);
        let by_shift = |bits: u64| {
            let sum = power(bits.wrapping_sub(1)).map(|count| (Alu::Add, count));
            sum.or_else(|| power(1u64.wrapping_sub(bits)).map(|count| (Alu::Sub, count)))
        };
        let Some((op, count)) = self.constant_of(b).and_then(by_shift) else {
            return self.accumulate(false, rd, a, b, None);
        };
        let rn = self.source(a);
        Inst::alu(op, size, rd, rn, Operand::Shifted(rn, Shift::Lsl, count as u8))
    }

    /// `sum + a * b`, or `sum - a * b`.
    fn accumulate(&mut self, subtracts: bool, rd: Reg, a: Value, b: Value, sum: Option<Value>) -> Inst {
        let size = self.size(a);
        let narrow = |value: Value, wanted: Extend| match (self.constant_of(value), self.def(value)) {
            (Some(bits), _) if wanted.is_signed() => i32::try_from(bits as i64).is_ok().then_some(value),
            (Some(bits), _) => u32::try_from(bits).is_ok().then_some(value),
            (None, (Op::Load(access), _)) => (access.bytes < 8 && access.signed == wanted.is_signed()).then_some(value),
            // A single-use load can do the extension itself.
            (None, (Op::ExtendS, &[source])) if wanted.is_signed() => {
                Some(if self.is_widenable(source) { value } else { source })
            }
            (None, (Op::ExtendU | Op::And, &[source, ..])) if !wanted.is_signed() => {
                self.as_extension(value).is_some_and(|found| found == (source, wanted)).then_some(source)
            }
            _ => None,
        };
        let long =
            [(Extend::Uxtw, Multiply::Umaddl, Multiply::Umsubl), (Extend::Sxtw, Multiply::Smaddl, Multiply::Smsubl)]
                .into_iter()
                .find_map(|(extend, add, sub)| Some((narrow(a, extend)?, narrow(b, extend)?, [add, sub])));
        let (rn, rm, ops) = match long.filter(|_| size == Size::X) {
            Some((a, b, ops)) => (self.low32(a), self.low32(b), ops),
            None => (self.source(a), self.source(b), [Multiply::Madd, Multiply::Msub]),
        };
        Inst::Multiply { op: ops[usize::from(subtracts)], size, rd, rn, rm, ra: sum.map_or(ZR, |sum| self.source(sum)) }
    }

    /// Matches `!x`, and returns `x`.
    pub(super) fn as_not(&self, value: Value) -> Option<Value> {
        let (Op::Xor, &[inverted, ones]) = self.def(value) else { return None };
        (self.constant_of(ones) == Some(self.size(value).mask())).then_some(inverted)
    }

    /// `inverting` is `op` on the complement of its second operand.
    pub(super) fn logic(&mut self, [op, inverting]: [Alu; 2], rd: Reg, a: Value, b: Value) -> Inst {
        if matches!(op, Alu::And | Alu::Orr) && self.chained(a, b, 0).is_some() {
            let cond = self.chain(op == Alu::And, a, b, 0).inverse();
            return Inst::Choose { op: Choice::Csinc, size: Size::W, cond, rd, rn: ZR, rm: ZR };
        }
        for (kept, other) in [(a, b), (b, a)] {
            if let Some(inverted) = self.as_not(other).filter(|_| self.constant_of(kept).is_none()) {
                let (rn, src) = (self.source(kept), self.shifted(inverting, inverted));
                return Inst::alu(inverting, self.size(a), rd, rn, src);
            }
        }
        let (a, b) = self.commuted(op, a, b);
        self.alu(op, rd, a, b)
    }

    /// The base instruction set counts ones only in the bytes of a vector.
    fn count_ones(&mut self, rd: Reg, value: Value) -> Inst {
        let (mut rn, double) = (self.reg(value), RegView::Float(Size::X));
        if self.function.ty(value) == Type::I32 && self.dirty[value] {
            rn = self.computed(RegView::Int(Size::W), |rd| Inst::mov(Size::W, rd, rn));
        }
        let bits =
            self.computed(double, |rd| Inst::Convert { op: Convert::FromBits, int: Size::X, float: Size::X, rd, rn });
        let counts = self.computed(double, |rd| Inst::Bytes { op: Bytes::Count, rd, rn: bits });
        let sum = self.computed(RegView::Float(Size::W), |rd| Inst::Bytes { op: Bytes::Sum, rd, rn: counts });
        Inst::Convert { op: Convert::ToBits, int: Size::W, float: Size::W, rd, rn: sum }
    }
}
