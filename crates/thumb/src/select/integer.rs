//! Integer arithmetic.

use planish_ir::{self as ir, PackedOp, Value};
use planish_mach::Reg;

use super::Selector;
use super::operand::{add_immediate, is_immediate};
use crate::inst::{Alu, Binary, Flags, MulAdd, Op, Operand, Shift, Unary, Width};
use crate::regs::SP;

/// The lowest bit and the width of a mask whose ones are all in one run.
fn bit_run(mask: u32) -> Option<(u8, u8)> {
    let (lsb, width) = (mask.trailing_zeros(), mask.count_ones());
    (mask != 0 && lsb + width + mask.leading_zeros() == 32).then_some((lsb as u8, width as u8))
}

impl Selector<'_> {
    /// Selects an operation that gives an i32. Returns false if the core has no instruction for it.
    pub(super) fn integer(&mut self, value: Value) -> bool {
        let rd = self.reg(value);
        let op = match self.def(value) {
            (ir::Op::Add, &[a, b]) => self.add(rd, a, b),
            (ir::Op::Sub, &[a, b]) => self.subtract(rd, a, b),
            (ir::Op::Mul, &[a, b]) => match self.halfword_factors(a, b) {
                Some((rn, rm)) => Op::Binary { op: Binary::Smulbb, rd, rn, rm },
                None => Op::Mul { flags: Flags::Keep, rd, rn: self.reg(a), rm: self.reg(b) },
            },
            (ir::Op::DivS, &[a, b]) => Op::Binary { op: Binary::Sdiv, rd, rn: self.reg(a), rm: self.reg(b) },
            (ir::Op::DivU, &[a, b]) => Op::Binary { op: Binary::Udiv, rd, rn: self.reg(a), rm: self.reg(b) },
            (ir::Op::And, &[a, b]) => self.and(rd, a, b),
            (ir::Op::Or, &[a, b]) => self.logical(Alu::Orr, Some(Alu::Orn), rd, a, b),
            (ir::Op::Xor, &[a, b]) if self.constant_of(b) == Some(u32::MAX) => {
                Op::Mvn { flags: Flags::Keep, rd, src: self.shifted(a) }
            }
            (ir::Op::Xor, &[a, b]) => self.logical(Alu::Eor, None, rd, a, b),
            (ir::Op::Shl | ir::Op::ShrU | ir::Op::ShrS | ir::Op::Rotr, &[a, b]) if self.constant_of(b).is_some() => {
                match self.as_shift(value) {
                    Some((_, shift, count)) => self.constant_shift(rd, a, shift, count),
                    None => Op::mov(rd, self.reg(a)),
                }
            }
            (ir::Op::ShlSat, &[a, b]) => self.shift_by(Shift::Lsl, rd, a, b),
            (ir::Op::ShrSatU, &[a, b]) => self.shift_by(Shift::Lsr, rd, a, b),
            (ir::Op::ShrSatS, &[a, b]) => self.shift_by(Shift::Asr, rd, a, b),
            (ir::Op::Rotr, &[a, b]) => self.shift_by(Shift::Ror, rd, a, b),
            (ir::Op::Packed(op), &[a, b]) => {
                let op = if op == PackedOp::Dot { Binary::Smuad } else { Binary::Smuadx };
                Op::Binary { op, rd, rn: self.reg(a), rm: self.reg(b) }
            }
            (ir::Op::Packed(op), &[a]) => Op::Unary {
                op: if op == PackedOp::EvenBytes { Unary::Sxtb16 } else { Unary::Sxtb16Odd },
                rd,
                rm: self.reg(a),
            },
            (ir::Op::Clz, &[a]) => Op::Unary { op: Unary::Clz, rd, rm: self.reg(a) },
            (ir::Op::Bswap, &[a]) => Op::Unary { op: Unary::Rev, rd, rm: self.reg(a) },
            (ir::Op::Ctz, &[a]) => {
                let (reversed, rm) = (self.temp(), self.reg(a));
                self.emit(Op::Unary { op: Unary::Rbit, rd: reversed, rm });
                Op::Unary { op: Unary::Clz, rd, rm: reversed }
            }
            (ir::Op::Extend8, &[a]) => self.field(rd, a, true, 8),
            (ir::Op::Extend16, &[a]) => self.field(rd, a, true, 16),
            (ir::Op::Select, &[condition, then, otherwise]) => {
                self.saturation(rd, value).unwrap_or_else(|| self.choose(rd, condition, then, otherwise))
            }
            (ir::Op::StackPointer, _) => Op::mov(rd, SP),
            _ => return false,
        };
        self.emit(op);
        true
    }

    fn shift_by(&mut self, shift: Shift, rd: Reg, value: Value, count: Value) -> Op {
        Op::ShiftBy { shift, flags: Flags::Keep, rd, rn: self.reg(value), rm: self.reg(count) }
    }

    fn constant_shift(&mut self, rd: Reg, value: Value, shift: Shift, count: u8) -> Op {
        if let (Shift::Lsr | Shift::Asr, Some((inner, Shift::Lsl, left))) = (shift, self.folded_shift(value))
            && left <= count
        {
            let signed = shift == Shift::Asr;
            return Op::Extract { signed, rd, rn: self.reg(inner), lsb: count - left, width: 32 - count };
        }
        Op::Mov { flags: Flags::Keep, rd, src: Operand::Shifted(self.reg(value), shift, count) }
    }

    /// The low `width` bits of `value`, extended.
    fn field(&mut self, rd: Reg, value: Value, signed: bool, width: u8) -> Op {
        if let Some((inner, Shift::Lsr | Shift::Asr | Shift::Ror, lsb)) = self.as_shift(value)
            && lsb + width <= 32
            && (self.uses[value].all == 1 || !self.for_size)
        {
            return Op::Extract { signed, rd, rn: self.reg(inner), lsb, width };
        }
        let rm = self.reg(value);
        let width = match (signed, width) {
            (true, 8) => Width::S8,
            (false, 8) => Width::U8,
            (true, 16) => Width::S16,
            (false, 16) => Width::U16,
            _ => return Op::Extract { signed, rd, rn: rm, lsb: 0, width },
        };
        Op::Extend { width, rd, rm, rotate: 0, add: None }
    }

    fn as_extension(&self, value: Value) -> Option<(Value, Width)> {
        match self.sole_def(value)? {
            (ir::Op::Extend8, &[a]) => Some((a, Width::S8)),
            (ir::Op::Extend16, &[a]) => Some((a, Width::S16)),
            (ir::Op::And, &[a, mask]) if self.constant_of(mask) == Some(0xff) => Some((a, Width::U8)),
            (ir::Op::And, &[a, mask]) if self.constant_of(mask) == Some(0xffff) => Some((a, Width::U16)),
            _ => None,
        }
    }

    /// The registers for `smulbb`, if both factors are signed halfwords and that saves an extension.
    fn halfword_factors(&mut self, a: Value, b: Value) -> Option<(Reg, Reg)> {
        let halfword = |value| match self.def(value) {
            (ir::Op::Extend16, &[inner]) => Some(inner),
            (ir::Op::Load(access), _) if access.bytes == 1 || (access.bytes == 2 && access.signed) => Some(value),
            _ => None,
        };
        let factors = (halfword(a)?, halfword(b)?);
        (self.cpu.dsp && factors != (a, b)).then(|| (self.reg(factors.0), self.reg(factors.1)))
    }

    fn add(&mut self, rd: Reg, a: Value, b: Value) -> Op {
        let (a, b) = self.commuted(a, b);
        if let Some(amount) = self.constant_of(b) {
            // Asking for the register of `a` has it computed, even if it is then folded into a product below.
            let fits = |amount| add_immediate(rd, rd, amount).is_some();
            if fits(amount) {
                return add_immediate(rd, self.base(a), amount).expect("it fits");
            }
            // Two additions cost no more than making the constant, and take no register.
            let low = amount & 0xfff;
            if fits(amount - low) && !self.for_size && amount > 0xffff {
                let partial = self.temp();
                let first = add_immediate(partial, self.base(a), amount - low).expect("it fits");
                self.emit(first);
                return Op::alu(Alu::Add, rd, partial, Operand::Imm(low));
            }
        }
        for (term, other) in [(b, a), (a, b)] {
            if let Some((ir::Op::Mul, &[x, y])) = self.sole_def(term) {
                let (op, (rn, rm)) = match self.halfword_factors(x, y) {
                    Some(factors) => (MulAdd::Smlabb, factors),
                    None => (MulAdd::Mla, (self.reg(x), self.reg(y))),
                };
                return Op::MulAdd { op, rd, rn, rm, ra: self.base(other) };
            }
            if let Some((ir::Op::Packed(op), &[x, y])) = self.sole_def(term) {
                let op = if op == PackedOp::Dot { MulAdd::Smlad } else { MulAdd::Smladx };
                return Op::MulAdd { op, rd, rn: self.reg(x), rm: self.reg(y), ra: self.base(other) };
            }
            if let Some((inner, width)) = self.as_extension(term).filter(|_| self.cpu.dsp) {
                let (inner, rotate) = match self.folded_shift(inner) {
                    Some((word, Shift::Lsr | Shift::Asr, count @ (8 | 16))) => (word, count),
                    _ => (inner, 0),
                };
                return Op::Extend { width, rd, rm: self.reg(inner), rotate, add: Some(self.base(other)) };
            }
        }
        Op::alu(Alu::Add, rd, self.base(a), self.shifted(b))
    }

    fn subtract(&mut self, rd: Reg, a: Value, b: Value) -> Op {
        if let Some((ir::Op::Mul, &[x, y])) = self.sole_def(b) {
            return Op::MulAdd { op: MulAdd::Mls, rd, rn: self.reg(x), rm: self.reg(y), ra: self.reg(a) };
        }
        let is_shift = |value| self.folded_shift(value).is_some();
        if self.constant_of(a).is_some_and(is_immediate) || (is_shift(a) && !is_shift(b)) {
            return Op::alu(Alu::Rsb, rd, self.base(b), self.operand(a));
        }
        Op::alu(Alu::Sub, rd, self.base(a), self.operand(b))
    }

    fn and(&mut self, rd: Reg, a: Value, b: Value) -> Op {
        let (a, b) = self.commuted(a, b);
        if let Some(mask) = self.constant_of(b) {
            let fits = is_immediate(mask) || is_immediate(!mask);
            let is_field = matches!(self.as_shift(a), Some((_, Shift::Lsr | Shift::Asr, _)));
            match (bit_run(mask), bit_run(!mask)) {
                (Some((0, width)), _) if width < 32 && (is_field || width == 8 || !fits) => {
                    return self.field(rd, a, false, width);
                }
                (_, Some((lsb, width))) if !fits => return Op::Insert { rd, tied: self.reg(a), rn: None, lsb, width },
                _ => {}
            }
        }
        self.logical(Alu::And, Some(Alu::Bic), rd, a, b)
    }

    /// `inverted` is the same operation on the complement of its second operand.
    fn logical(&mut self, op: Alu, inverted: Option<Alu>, rd: Reg, a: Value, b: Value) -> Op {
        let (a, b) = self.commuted(a, b);
        if let Some(inverted) = inverted {
            if let Some(bits) = self.constant_of(b).filter(|&bits| !is_immediate(bits) && is_immediate(!bits)) {
                return Op::alu(inverted, rd, self.reg(a), Operand::Imm(!bits));
            }
            for (term, other) in [(b, a), (a, b)] {
                if let (ir::Op::Xor, &[inner, ones]) = self.def(term)
                    && self.constant_of(ones) == Some(u32::MAX)
                    && self.constant_of(other).is_none()
                {
                    return Op::alu(inverted, rd, self.reg(other), self.shifted(inner));
                }
            }
        }
        Op::alu(op, rd, self.reg(a), self.operand(b))
    }

    /// Selects one of the i64 operations that legalization leaves whole: those with a carry between the words.
    pub(super) fn wide(&mut self, value: Value) -> bool {
        let needs_high = self.wanted[value][1].is_some();
        let (lo, hi) = (self.part(value, 0), self.part(value, 1));
        match self.def(value) {
            (op @ (ir::Op::MulWideS | ir::Op::MulWideU), &[a, b]) => {
                let (rn, rm) = (self.reg(a), self.reg(b));
                self.emit(Op::MulLong { signed: op == ir::Op::MulWideS, lo, hi, rn, rm, tied: None });
            }
            (ir::Op::Packed(op), &[a, b]) => {
                let (rn, rm, zero) = (self.reg(a), self.reg(b), self.constant(0));
                self.emit(Op::DotLong { crossed: op == PackedOp::CrossDot, lo, hi, rn, rm, tied: (zero, zero) });
            }
            (ir::Op::Add, &[a, b]) => {
                if let Some(op) = self.accumulate(lo, hi, a, b).or_else(|| self.accumulate(lo, hi, b, a)) {
                    self.emit(op);
                } else {
                    let foldable = |value| matches!(self.def(value).0, ir::Op::Pair | ir::Op::Const(_));
                    let (a, b) = if foldable(a) && !foldable(b) { (b, a) } else { (a, b) };
                    self.carry_chain((Alu::Add, Alu::Adc), lo, needs_high.then_some(hi), a, b);
                }
            }
            (ir::Op::Sub, &[a, b]) => self.carry_chain((Alu::Sub, Alu::Sbc), lo, needs_high.then_some(hi), a, b),
            _ => return false,
        }
        true
    }

    fn accumulate(&mut self, lo: Reg, hi: Reg, sum: Value, product: Value) -> Option<Op> {
        let (op @ (ir::Op::MulWideS | ir::Op::MulWideU | ir::Op::Packed(_)), &[a, b]) = self.sole_def(product)? else {
            return None;
        };
        let (rn, rm, tied) = (self.reg(a), self.reg(b), (self.part(sum, 0), self.part(sum, 1)));
        Some(match op {
            ir::Op::Packed(op) => Op::DotLong { crossed: op == PackedOp::CrossDot, lo, hi, rn, rm, tied },
            _ => Op::MulLong { signed: op == ir::Op::MulWideS, lo, hi, rn, rm, tied: Some(tied) },
        })
    }

    fn carry_chain(&mut self, (mut low, high): (Alu, Alu), lo: Reg, hi: Option<Reg>, a: Value, b: Value) {
        let opposite = |op| match op {
            Alu::Add => Alu::Sub,
            Alu::Sub => Alu::Add,
            Alu::Adc => Alu::Sbc,
            _ => Alu::Adc,
        };
        // Adding k sets the carry just as subtracting -k does, for any k but 0, which is an immediate.
        let src = match self.constant_word(b, 0) {
            Some(bits) if !is_immediate(bits) && is_immediate(bits.wrapping_neg()) => {
                low = opposite(low);
                Operand::Imm(bits.wrapping_neg())
            }
            _ => self.word_operand(b, 0),
        };
        let (flags, rn) = (if hi.is_some() { Flags::Set } else { Flags::Keep }, self.part(a, 0));
        self.emit(Op::Alu { op: low, flags, rd: lo, rn, src });
        let Some(hi) = hi else { return };
        let (op, src) = match self.constant_word(b, 1) {
            Some(bits) if !is_immediate(bits) && is_immediate(!bits) => (opposite(high), Operand::Imm(!bits)),
            _ => (high, self.word_operand(b, 1)),
        };
        let rn = self.part(a, 1);
        self.emit(Op::alu(op, hi, rn, src));
    }
}
