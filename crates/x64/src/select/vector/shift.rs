//! Shifts of lanes. The machine has none of bytes, and no signed one of quadwords.

use planish_ir::{Lanes, Op, Type, Value, VectorOp};
use planish_mach::Reg;

use super::{Selector, by_width};
use crate::inst::Simd::{self, *};
use crate::inst::{Alu, Inst, Operand, Precision, Size};

/// The instructions that take a count as an immediate and in a vector. Bytes get those for words.
fn instructions(op: VectorOp, lanes: Lanes) -> (Simd, Simd) {
    match op {
        VectorOp::Shl => by_width(lanes, [(PsllwImm, Psllw), (PsllwImm, Psllw), (PslldImm, Pslld), (PsllqImm, Psllq)]),
        VectorOp::ShrU => by_width(lanes, [(PsrlwImm, Psrlw), (PsrlwImm, Psrlw), (PsrldImm, Psrld), (PsrlqImm, Psrlq)]),
        _ => by_width(lanes, [(PsrawImm, Psraw), (PsrawImm, Psraw), (PsradImm, Psrad)]),
    }
}

impl Selector<'_> {
    pub(super) fn lane_count(&self, lanes: Lanes, count: Value) -> Option<u8> {
        self.function.as_constant(count).map(|count| (count % u64::from(lanes.bits())) as u8)
    }

    pub(super) fn shift_lanes(&mut self, op: VectorOp, lanes: Lanes, a: Value, count: Value) -> Reg {
        let a = self.reg(a);
        match self.lane_count(lanes, count) {
            Some(count) => self.shift_by_constant(op, lanes, a, count),
            None => self.shift_by_value(op, lanes, a, count),
        }
    }

    /// `a & mask`, if `a` is a shift of bytes, which has a mask of its own to merge with this one.
    pub(super) fn masked_shift(&mut self, a: Value, mask: Value) -> Option<Reg> {
        let (Op::Vector(op @ (VectorOp::Shl | VectorOp::ShrU), Lanes::I8), &[a, count]) = self.sole_def(a)? else {
            return None;
        };
        let (count, mask) = (self.lane_count(Lanes::I8, count)?, self.bits_of(mask)?);
        let a = self.reg(a);
        Some(self.shift_bytes(op, a, count, mask))
    }

    fn shift_bytes(&mut self, op: VectorOp, a: Reg, count: u8, mask: u128) -> Reg {
        let kept = if op == VectorOp::Shl { 0xff << count } else { 0xff >> count };
        let words = self.op1_imm(instructions(op, Lanes::I8).0, a, count);
        let mask = self.vector_constant(mask & Lanes::I8.splat(kept));
        self.op2(Pand, words, mask)
    }

    /// Extends the sign of each lane of an unsigned shift. `sign` has the bit where that now lies.
    fn restore_sign(&mut self, lanes: Lanes, shifted: Reg, sign: Reg) -> Reg {
        let flipped = self.op2(Pxor, shifted, sign);
        self.op2(if lanes == Lanes::I8 { Psubb } else { Psubq }, flipped, sign)
    }

    fn shift_by_constant(&mut self, op: VectorOp, lanes: Lanes, a: Reg, count: u8) -> Reg {
        use VectorOp::{Shl, ShrS, ShrU};
        match (op, lanes, count) {
            (_, _, 0) => a,
            (Shl, _, 1) => self.op2(by_width(lanes, [Paddb, Paddw, Paddd, Paddq]), a, a),
            (ShrS, Lanes::I8, 7) | (ShrS, Lanes::I64, 63) => {
                let zero = self.vector_constant(0);
                self.op2(if lanes == Lanes::I8 { Pcmpgtb } else { Pcmpgtq }, zero, a)
            }
            // The upper 32 bits of each lane come from a signed shift of i32s.
            (ShrS, Lanes::I64, ..=32) => {
                let (low, high) = (self.op1_imm(PsrlqImm, a, count), self.op1_imm(PsradImm, a, count.min(31)));
                self.op2_imm(Pblendd, low, high, 0b1010)
            }
            (ShrS, Lanes::I8 | Lanes::I64, _) => {
                let shifted = self.shift_by_constant(ShrU, lanes, a, count);
                let sign = self.repeated(lanes, 1 << (lanes.bits() - 1) >> count);
                self.restore_sign(lanes, shifted, sign)
            }
            (_, Lanes::I8, _) => self.shift_bytes(op, a, count, u128::MAX),
            _ => self.op1_imm(instructions(op, lanes).0, a, count),
        }
    }

    fn shift_by_value(&mut self, op: VectorOp, lanes: Lanes, a: Reg, count: Value) -> Reg {
        let (size, most, is_signed) = (Size::Dword, lanes.bits() - 1, op == VectorOp::ShrS);
        let mut src = self.reg(count);
        let needs_mask = self.bound(count, 2) > most.into();
        // A byte is shifted with its sign from the top of a word.
        let steps = [(needs_mask, Alu::And, most), (is_signed && lanes == Lanes::I8, Alu::Add, 8)];
        for (_, op, by) in steps.into_iter().filter(|&(is_needed, ..)| is_needed) {
            src = self.compute(Type::I32, |dst| Inst::Alu { op, size, dst, a: src, b: Operand::Imm(by as i32) });
        }
        let count = self.compute(Type::V128, |dst| Inst::FloatOfBits { precision: Precision::Single, dst, src });
        match (lanes, is_signed) {
            (Lanes::I8, true) => {
                let [low, high] = [Punpcklbw, Punpckhbw].map(|unpack| {
                    let words = self.op2(unpack, a, a);
                    self.op2(Psraw, words, count)
                });
                self.op2(Packsswb, low, high)
            }
            (Lanes::I8, false) => {
                let (op, byte) = (instructions(op, lanes).1, self.repeated(Lanes::I16, 0xff));
                let (words, kept) = (self.op2(op, a, count), self.op2(op, byte, count));
                let mask = self.op1(Pbroadcastb, kept);
                self.op2(Pand, words, mask)
            }
            (Lanes::I64, true) => {
                let top = self.repeated(lanes, 1 << 63);
                let (shifted, sign) = (self.op2(Psrlq, a, count), self.op2(Psrlq, top, count));
                self.restore_sign(lanes, shifted, sign)
            }
            _ => self.op2(instructions(op, lanes).1, a, count),
        }
    }
}
