//! Integer arithmetic.

use planish_ir::{Op, Type, Value};
use planish_mach::Reg;

use super::Selector;
use crate::inst::{Alu, Area, Bits, Inst, Mem, Operand, Shift, Size, Unary};
use crate::regs::RSP;

impl Selector<'_> {
    pub(super) fn integer(&mut self, value: Value) -> bool {
        let (dst, size) = (self.reg(value), self.size(value));
        let inst = match self.def(value) {
            (Op::Add, &[a, b]) => self.add(dst, a, b),
            (Op::Sub, &[a, b]) if self.immediate(a) == Some(0) => self.unary(Unary::Neg, dst, b),
            (Op::Sub, &[a, b]) => self.alu(Alu::Sub, dst, a, b),
            (Op::And, &[a, b]) => self.and(dst, a, b),
            (Op::Or, &[a, b]) => self.alu(Alu::Or, dst, a, b),
            (Op::Xor, &[a, b]) if self.immediate(b) == Some(-1) => self.unary(Unary::Not, dst, a),
            (Op::Xor, &[a, b]) => self.alu(Alu::Xor, dst, a, b),
            (Op::Mul, &[a, b]) => self.multiply(dst, a, b),
            (op @ (Op::MulHighS | Op::MulHighU), &[a, b]) => {
                Inst::MulHigh { signed: op == Op::MulHighS, dst, a: self.source(a), b: self.source(b) }
            }
            (op @ (Op::DivS | Op::DivU | Op::RemS | Op::RemU), &[a, b]) => {
                let (signed, remainder) = (matches!(op, Op::DivS | Op::RemS), matches!(op, Op::RemS | Op::RemU));
                Inst::Divide { signed, remainder, size, dst, a: self.source(a), b: self.source(b) }
            }
            (Op::Shl, &[a, b]) => self.shift(Shift::Shl, dst, a, b),
            (Op::ShrU, &[a, b]) => self.shift(Shift::Shr, dst, a, b),
            (Op::ShrS, &[a, b]) => self.shift(Shift::Sar, dst, a, b),
            (Op::Rotr, &[a, b]) => self.rotate(dst, a, b),
            (Op::Clz, &[a]) => Inst::Bits { op: Bits::Lzcnt, size, dst, src: self.rm(a) },
            (Op::Ctz, &[a]) => Inst::Bits { op: Bits::Tzcnt, size, dst, src: self.rm(a) },
            (Op::Popcnt, &[a]) => Inst::Bits { op: Bits::Popcnt, size, dst, src: self.rm(a) },
            (Op::Bswap, &[a]) => match self.absorb_load(a, size) {
                Some(from) => Inst::LoadSwapped { size, dst, from },
                None => self.unary(Unary::Bswap, dst, a),
            },
            (Op::Extend8, &[a]) => self.extend(true, Size::Byte, size, dst, a),
            (Op::Extend16, &[a]) => self.extend(true, Size::Word, size, dst, a),
            (Op::ExtendS, &[a]) => match self.sole_def(a) {
                Some((Op::Extend8, &[byte])) => self.extend(true, Size::Byte, size, dst, byte),
                Some((Op::Extend16, &[word])) => self.extend(true, Size::Word, size, dst, word),
                _ => self.extend(true, Size::Dword, size, dst, a),
            },
            (Op::ExtendU, &[a]) => Inst::Widen { dst, src: self.reg(a) },
            (Op::Low, &[a]) => self.extend(false, Size::Dword, size, dst, a),
            (Op::Select, &[condition, then, otherwise]) => self.choose(dst, condition, then, otherwise),
            (Op::ReturnAddress, _) => Inst::move_whole(dst, Mem { offset: -8, ..Mem::stack(Area::Incoming, 0) }),
            (Op::StackPointer, _) => Inst::move_whole(dst, RSP),
            _ => return false,
        };
        self.emit(inst);
        true
    }

    fn unary(&mut self, op: Unary, dst: Reg, a: Value) -> Inst {
        Inst::Unary { op, size: self.size(a), dst, src: self.source(a) }
    }

    fn extend(&mut self, signed: bool, from: Size, size: Size, dst: Reg, a: Value) -> Inst {
        let src = self.absorb_load(a, from).map_or_else(|| self.source(a).into(), Operand::Mem);
        Inst::Extend { signed, from, size, dst, src }
    }

    fn alu(&mut self, op: Alu, dst: Reg, a: Value, b: Value) -> Inst {
        let (a, b) = if op == Alu::Sub { (a, b) } else { self.commuted(a, b) };
        Inst::Alu { op, size: self.size(a), dst, a: self.source(a), b: self.operand(b) }
    }

    fn add(&mut self, dst: Reg, a: Value, b: Value) -> Inst {
        let (a, b) = self.commuted(a, b);
        match self.long_sum(a, b) {
            Some(address) => Inst::Lea { size: self.size(a), dst, address },
            None => self.alu(Alu::Add, dst, a, b),
        }
    }

    fn and(&mut self, dst: Reg, a: Value, b: Value) -> Inst {
        let size = self.size(a);
        for (x, y) in [(a, b), (b, a)] {
            match self.function.as_constant(y) {
                Some(0xff) => return self.extend(false, Size::Byte, size, dst, x),
                Some(0xffff) => return self.extend(false, Size::Word, size, dst, x),
                Some(0xffff_ffff) => return self.extend(false, Size::Dword, size, dst, x),
                _ if self.immediate(x).is_some() => continue,
                _ => {}
            }
            match self.def(y) {
                // However often the complement is used, this costs no more than a plain `and`.
                (Op::Xor, &[inverted, ones]) if self.immediate(ones) == Some(-1) && self.is_near(y) => {
                    return Inst::AndNot { size, dst, inverted: self.source(inverted), src: self.rm(x) };
                }
                (Op::Add, &[same, step]) if same == x && self.immediate(step) == Some(-1) => {
                    return Inst::Bits { op: Bits::Blsr, size, dst, src: self.source(x).into() };
                }
                (Op::Sub, &[zero, same]) if same == x && self.immediate(zero) == Some(0) => {
                    return Inst::Bits { op: Bits::Blsi, size, dst, src: self.source(x).into() };
                }
                _ => {}
            }
        }
        self.alu(Alu::And, dst, a, b)
    }

    fn multiply(&mut self, dst: Reg, a: Value, b: Value) -> Inst {
        let ((a, b), size) = (self.commuted(a, b), self.size(a));
        match self.immediate(b) {
            Some(by @ (3 | 5 | 9)) => {
                let src = self.source(a);
                Inst::Lea { size, dst, address: Mem::indexed(src, src, (by - 1).trailing_zeros() as u8) }
            }
            Some(by) => Inst::MulImm { size, dst, src: self.rm(a), by },
            None => Inst::Mul { size, dst, a: self.source(a), b: self.rm(b) },
        }
    }

    /// The register of a shift count, skipping masks and extensions that do not change the bits that the shift reads.
    pub(super) fn count(&mut self, mut count: Value, size: Size) -> Reg {
        let matter = size.bits() as i32 - 1;
        loop {
            count = match self.def(count) {
                (Op::And, &[whole, mask])
                    if self.is_near(count) && self.immediate(mask).is_some_and(|mask| mask & matter == matter) =>
                {
                    whole
                }
                (Op::ExtendU | Op::ExtendS, &[narrow]) => narrow,
                _ => return self.source(count),
            }
        }
    }

    fn constant_count(&self, count: Value) -> Option<u8> {
        self.function.as_constant(count).map(|bits| (bits % u64::from(self.ty(count).bits())) as u8)
    }

    fn shift(&mut self, op: Shift, dst: Reg, a: Value, count: Value) -> Inst {
        let size = self.size(a);
        match self.constant_count(count) {
            Some(0) => Inst::Move { size, dst, src: self.reg(a).into() },
            Some(count) => Inst::Shift { op, size, dst, src: self.source(a), count },
            None => Inst::ShiftBy { op, size, dst, src: self.rm(a), count: self.count(count, size) },
        }
    }

    /// A varying count takes two shifts, since `ror` would tie up cl.
    fn rotate(&mut self, dst: Reg, a: Value, count: Value) -> Inst {
        let (ty, size) = (self.ty(a), self.size(a));
        if let Some(count) = self.constant_count(count) {
            return Inst::RotateRight { size, dst, src: self.rm(a), count };
        }
        let (src, count) = (self.source(a).into(), self.count(count, size));
        let back = self.compute(Type::I32, |dst| Inst::Unary { op: Unary::Neg, size: Size::Dword, dst, src: count });
        let low = self.compute(ty, |dst| Inst::ShiftBy { op: Shift::Shr, size, dst, src, count });
        let high = self.compute(ty, |dst| Inst::ShiftBy { op: Shift::Shl, size, dst, src, count: back });
        Inst::Alu { op: Alu::Or, size, dst, a: low, b: high.into() }
    }

    fn choose(&mut self, dst: Reg, condition: Value, then: Value, otherwise: Value) -> Inst {
        let size = self.size(then);
        // A conditional move reads its memory operand either way.
        let flips = self.commuted(otherwise, then).0 == then && self.immediate(otherwise).is_none();
        let (then, otherwise) = if flips { (otherwise, then) } else { (then, otherwise) };
        let (then, otherwise, cond) = (self.rm(then), self.source(otherwise), self.condition(condition));
        Inst::Select { cond: if flips { cond.inverse() } else { cond }, size, dst, then, otherwise }
    }
}
