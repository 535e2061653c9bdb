//! Arithmetic on integer lanes.

use planish_ir::{Lanes, Value, VectorOp};
use planish_mach::Reg;

use super::{DEPTH, Selector, by_width};
use crate::inst::Simd::{self, *};

/// How many bits are set in each number of four bits.
const BIT_COUNTS: [u8; 16] = [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4];

/// The one instruction that does an operation on two vectors, if there is one.
pub fn instruction(op: VectorOp, lanes: Lanes) -> Option<Simd> {
    use VectorOp::*;
    Some(match op {
        Add => by_width(lanes, [Paddb, Paddw, Paddd, Paddq]),
        Sub => by_width(lanes, [Psubb, Psubw, Psubd, Psubq]),
        Mul => by_width(lanes, [None, Some(Pmullw), Some(Pmulld), None])?,
        AddSatS => by_width(lanes, [Paddsb, Paddsw]),
        AddSatU => by_width(lanes, [Paddusb, Paddusw]),
        SubSatS => by_width(lanes, [Psubsb, Psubsw]),
        SubSatU => by_width(lanes, [Psubusb, Psubusw]),
        MinS => by_width(lanes, [Pminsb, Pminsw, Pminsd]),
        MinU => by_width(lanes, [Pminub, Pminuw, Pminud]),
        MaxS => by_width(lanes, [Pmaxsb, Pmaxsw, Pmaxsd]),
        MaxU => by_width(lanes, [Pmaxub, Pmaxuw, Pmaxud]),
        Average => by_width(lanes, [Pavgb, Pavgw]),
        NarrowS => by_width(lanes, [Packsswb, Packssdw]),
        NarrowU => by_width(lanes, [Packuswb, Packusdw]),
        Dot => Pmaddwd,
        RelaxedMulQ15 => Pmulhrsw,
        RelaxedSwizzle => Pshufb,
        _ => return None,
    })
}

impl Selector<'_> {
    pub(super) fn integer_lanes(&mut self, op: VectorOp, lanes: Lanes, args: &[Value]) -> Option<Reg> {
        use VectorOp::*;
        Some(match (op, lanes, args) {
            (Mul, Lanes::I32, &[a, b]) if let Some(product) = self.multiply_words(a, b) => product,
            (Mul, Lanes::I64, &[a, b]) => self.multiply_quadwords(a, b),
            (Neg, _, &[a]) => {
                let zero = self.vector_constant(0);
                self.apply_to(instruction(Sub, lanes)?, zero, a, 0)
            }
            (Abs, Lanes::I64, &[a]) => {
                let (zero, a) = (self.vector_constant(0), self.reg(a));
                let negated = self.op2(Psubq, zero, a);
                self.choose_lanes(Blendvpd, a, negated, a)
            }
            (Abs, _, &[a]) => self.apply1(by_width(lanes, [Pabsb, Pabsw, Pabsd]), a, 0),
            (Popcnt, _, &[a]) => {
                let (a, counts) = (self.reg(a), self.vector_constant(u128::from_le_bytes(BIT_COUNTS)));
                let high = self.op1_imm(PsrlwImm, a, 4);
                let [low, high] = [a, high].map(|half| {
                    let half = self.op2_repeated(Pand, half, Lanes::I8, 0xf);
                    self.op2(Pshufb, counts, half)
                });
                self.op2(Paddb, low, high)
            }
            // Only -32768 squared overflows. It gives 0x8000, which must saturate to 0x7fff.
            (MulQ15, _, &[a, b]) => {
                let product = self.apply2(Pmulhrsw, a, b);
                if [a, b].into_iter().any(|factor| self.all_lanes(factor, lanes, |lane| lane != 0x8000)) {
                    return Some(product);
                }
                let overflows = self.op2_repeated(Pcmpeqw, product, lanes, 0x8000);
                self.op2(Pxor, product, overflows)
            }
            // The instruction's first operand is unsigned, and its second is signed.
            (RelaxedDot, _, &[a, b]) => self.apply2(Pmaddubsw, b, a),
            (AddPairsS, Lanes::I16, &[a]) => {
                let ones = self.repeated(Lanes::I8, 1);
                self.apply_to(Pmaddubsw, ones, a, 0)
            }
            (AddPairsU, Lanes::I16, &[a]) => {
                let a = self.reg(a);
                self.op2_repeated(Pmaddubsw, a, Lanes::I8, 1)
            }
            (AddPairsU, _, &[a]) if !self.is_below(a, Lanes::I16, 15) => {
                let a = self.reg(a);
                let (low, high) = (self.op2_repeated(Pand, a, lanes, 0xffff), self.op1_imm(PsrldImm, a, 16));
                self.op2(Paddd, low, high)
            }
            (AddPairsS | AddPairsU, _, &[a]) => {
                let ones = self.repeated(Lanes::I16, 1);
                self.apply_to(Pmaddwd, ones, a, 0)
            }
            (_, _, &[a, b]) => self.apply2(instruction(op, lanes)?, a, b),
            _ => return None,
        })
    }

    /// Whether each lane is known to be below `1 << bits`.
    pub(super) fn is_below(&self, value: Value, lanes: Lanes, bits: u32) -> bool {
        self.possible_bits(value, DEPTH) & !lanes.splat((1 << bits) - 1) == 0
    }

    /// The bits of a vector that may be set.
    fn possible_bits(&self, value: Value, depth: u32) -> u128 {
        use VectorOp::*;
        let (Some((op, lanes, args)), 1..) = (self.vector_def(value), depth) else {
            return self.bits_of(value).unwrap_or(u128::MAX);
        };
        let of = |at: usize| self.possible_bits(args[at], depth - 1);
        match op {
            And => of(0) & of(1),
            Or | Xor => of(0) | of(1),
            ShrU if let Some(count) = self.lane_count(lanes, args[1]) => {
                of(0) >> count & lanes.splat(lanes.mask() >> count)
            }
            ExtendLowU | ExtendHighU => {
                let (half, inner) = (lanes.bits() / 2, of(0));
                let any = (0..128).step_by(half as usize).fold(0, |any, at| any | (inner >> at) as u64);
                lanes.splat(any & lanes.mask() >> half)
            }
            AddPairsU => lanes.splat(lanes.mask() >> (lanes.bits() / 2 - 1)),
            _ => u128::MAX,
        }
    }

    /// Whether each lane is the sign extension of its low half.
    fn is_signed_half(&self, value: Value, lanes: Lanes) -> bool {
        use VectorOp::*;
        let half = lanes.bits() / 2;
        match self.vector_def(value) {
            Some((ExtendLowS | ExtendHighS, own, _)) => own == lanes,
            Some((ShrS, own, &[_, count])) => own == lanes && self.lane_count(lanes, count) >= Some(half as u8),
            _ => {
                self.all_lanes(value, lanes, |lane| (lane.wrapping_add(1 << (half - 1)) & lanes.mask()) >> half == 0)
                    || self.is_below(value, lanes, half - 1)
            }
        }
    }

    /// Multiplies i32 lanes with the faster `vpmaddwd`, if one factor fits in 15 bits and the other in a signed 16.
    fn multiply_words(&mut self, a: Value, b: Value) -> Option<Reg> {
        let suits = |a, b| self.is_below(a, Lanes::I32, 15) && self.is_signed_half(b, Lanes::I32);
        (suits(a, b) || suits(b, a)).then(|| self.apply2(Pmaddwd, a, b))
    }

    /// There is no 64-bit lane multiply: computes `a.lo * b.lo + ((a.hi * b.lo + a.lo * b.hi) << 32)`.
    fn multiply_quadwords(&mut self, a: Value, b: Value) -> Reg {
        let [a_is_short, b_is_short] = [a, b].map(|factor| self.is_below(factor, Lanes::I64, 32));
        if self.is_signed_half(a, Lanes::I64) && self.is_signed_half(b, Lanes::I64) {
            return self.apply2(Pmuldq, a, b);
        }
        let mut crossed = None;
        for (long, other, _) in [(a, b, a_is_short), (b, a, b_is_short)].into_iter().filter(|&(.., short)| !short) {
            let upper = match self.bits_of(long) {
                Some(bits) => self.vector_constant(bits >> 32),
                None => {
                    let long = self.reg(long);
                    self.op1_imm(PsrlqImm, long, 32)
                }
            };
            let other = self.reg(other);
            let product = self.op2(Pmuludq, upper, other);
            crossed = Some(crossed.map_or(product, |first| self.op2(Paddq, first, product)));
        }
        let Some(crossed) = crossed else { return self.apply2(Pmuludq, a, b) };
        let (a, b) = (self.reg(a), self.reg(b));
        let (high, low) = (self.op1_imm(PsllqImm, crossed, 32), self.op2(Pmuludq, a, b));
        self.op2(Paddq, low, high)
    }
}
