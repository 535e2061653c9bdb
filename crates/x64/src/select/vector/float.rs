//! Arithmetic on float lanes, and conversions.

use planish_ir::{Lanes, Type, Value, VectorOp};
use planish_mach::Reg;

use super::{DEPTH, Selector, by_precision};
use crate::inst::Simd::{self, *};
use crate::inst::{Precision, Predicate, VectorInst};

/// The immediates of a rounding. Their high bit suppresses the exception for an inexact result.
const NEAREST: u8 = 8;
const FLOOR: u8 = 9;
const CEIL: u8 = 10;
const TRUNC: u8 = 11;
/// The immediate of `vcvtps2ph` that rounds to nearest even, regardless of MXCSR.
const F16_TO_EVEN: u8 = 0;
/// From here up the least bit of an f64 is worth 1.
const TWO_TO_52: f64 = (1u64 << 52) as f64;
const TWO_TO_31: f32 = (1u32 << 31) as f32;

impl Selector<'_> {
    pub(super) fn float_lanes(&mut self, op: VectorOp, lanes: Lanes, args: &[Value]) -> Option<Reg> {
        use VectorOp::*;
        let of = |single, double| by_precision(lanes, single, double);
        let sign = 1 << (lanes.bits() - 1);
        Some(match (op, args) {
            (FAdd, &[a, b]) => self.apply2(of(Addps, Addpd), a, b),
            (FSub, &[a, b]) => self.apply2(of(Subps, Subpd), a, b),
            (FMul, &[a, b]) => self.apply2(of(Mulps, Mulpd), a, b),
            (FDiv, &[a, b]) => self.apply2(of(Divps, Divpd), a, b),
            (FMin, &[a, b]) => self.min_max_lanes(lanes, of(Minps, Minpd), Orps, a, b),
            (FMax, &[a, b]) => self.min_max_lanes(lanes, of(Maxps, Maxpd), Andps, a, b),
            (PseudoMin, &[b, a]) | (RelaxedMin, &[a, b]) => self.apply2(of(Minps, Minpd), a, b),
            (PseudoMax, &[b, a]) | (RelaxedMax, &[a, b]) => self.apply2(of(Maxps, Maxpd), a, b),
            (FAbs | FNeg, &[a]) => {
                let (op, bits) = if op == FAbs { (Andps, sign - 1) } else { (Xorps, sign) };
                let mask = self.repeated(lanes, bits);
                self.apply_to(op, mask, a, 0)
            }
            (FSqrt, &[a]) => self.apply1(of(Sqrtps, Sqrtpd), a, 0),
            (FCeil, &[a]) => self.apply1(of(Roundps, Roundpd), a, CEIL),
            (FFloor, &[a]) => self.apply1(of(Roundps, Roundpd), a, FLOOR),
            (FTrunc, &[a]) => self.apply1(of(Roundps, Roundpd), a, TRUNC),
            (FNearest, &[a]) => self.apply1(of(Roundps, Roundpd), a, NEAREST),
            (FEq | FNe | FLt | FLe, &[a, b]) => {
                let (predicate, (a, b)) = match op {
                    FEq => (Predicate::Eq, self.load_last(a, b)),
                    FNe => (Predicate::Neq, self.load_last(a, b)),
                    FLt => (Predicate::Lt, (a, b)),
                    _ => (Predicate::Le, (a, b)),
                };
                let a = self.reg(a);
                self.apply_to(of(Cmpps, Cmppd), a, b, predicate as u8)
            }
            (ToIntU, &[a]) => self.saturate_unsigned(lanes, a),
            (RelaxedToIntS, &[a]) => self.apply1(of(Cvttps2dq, Cvttpd2dq), a, 0),
            (ToFloatU, &[a]) if !self.is_below(a, Lanes::I32, 31) => self.floats_of_unsigned(lanes, a),
            (ToFloatS | ToFloatU, &[a]) => self.apply1(of(Cvtdq2ps, Cvtdq2pd), a, 0),
            (Promote, &[a]) => self.apply1(Cvtps2pd, a, 0),
            (Demote, &[a]) => self.apply1(Cvtpd2ps, a, 0),
            (FromF16, &[a]) => self.apply1(Cvtph2ps, a, 0),
            (ToF16, &[a]) => {
                let (op, src, imm) = (Cvtps2ph, self.reg(a), F16_TO_EVEN);
                self.compute(Type::V128, |dst| VectorInst::Out { op, to: dst.into(), src, imm }.into())
            }
            (RelaxedMulAdd | RelaxedMulSub, &[a, b, addend]) => {
                let (negated, precision, (a, b)) =
                    (op == RelaxedMulSub, Precision::of(lanes.scalar()), self.load_last(a, b));
                let (a, b, addend) = (self.reg(a), self.vector_rm(Mulps, b), self.reg(addend));
                self.compute(Type::V128, |dst| VectorInst::MulAdd { negated, precision, dst, a, b, addend }.into())
            }
            _ => return None,
        })
    }

    fn compare_float_lanes(&mut self, lanes: Lanes, predicate: Predicate, a: Reg, b: Reg) -> Reg {
        self.op2_imm(by_precision(lanes, Cmpps, Cmppd), a, b, predicate as u8)
    }

    /// Whether no lane is a negative zero.
    fn lacks_negative_zero(&self, value: Value, lanes: Lanes, depth: u32) -> bool {
        match self.vector_def(value) {
            Some((VectorOp::FAbs, own, _)) => own == lanes,
            Some((VectorOp::FMin | VectorOp::FMax, own, args)) if own == lanes && depth > 0 => {
                args.iter().all(|&arg| self.lacks_negative_zero(arg, lanes, depth - 1))
            }
            _ => self.all_lanes(value, lanes, |lane| lane != 1 << (lanes.bits() - 1)),
        }
    }

    /// `min` or `max` depends on the operand order only for NaNs and for zeros, whose signs `join` combines.
    fn min_max_lanes(&mut self, lanes: Lanes, op: Simd, join: Simd, a: Value, b: Value) -> Reg {
        let has_no_zero =
            [a, b].into_iter().any(|value| self.all_lanes(value, lanes, |lane| lane & lanes.mask() >> 1 != 0));
        let zeros_agree = has_no_zero || [a, b].into_iter().all(|value| self.lacks_negative_zero(value, lanes, DEPTH));
        let (a, b) = (self.reg(a), self.reg(b));
        let mut ordered = self.op2(op, a, b);
        if !zeros_agree {
            let other = self.op2(op, b, a);
            ordered = self.op2(join, ordered, other);
        }
        let unordered = self.compare_float_lanes(lanes, Predicate::Unord, a, b);
        let nan = self.repeated(lanes, by_precision(lanes, 0x7fc << 20, 0x7ff8 << 48));
        self.choose_lanes(by_precision(lanes, Blendvps, Blendvpd), unordered, nan, ordered)
    }

    /// An out-of-range lane converts to `i32::MIN`, which is right only for values below the range. For a NaN only the
    /// top bit is wrong, so that is fixed only if `needs_top`.
    pub(super) fn saturate_signed(&mut self, lanes: Lanes, a: Value, needs_top: bool) -> Reg {
        let a = self.reg(a);
        if lanes == Lanes::F64 {
            let ordered = self.compare_float_lanes(lanes, Predicate::Eq, a, a);
            // For a NaN the limit is zero, and the minimum is the limit.
            let limit = self.op2_repeated(Andps, ordered, lanes, f64::from(i32::MAX).to_bits());
            let limited = self.op2(Minpd, a, limit);
            return self.op1(Cvttpd2dq, limited);
        }
        let limit = self.repeated(lanes, TWO_TO_31.to_bits().into());
        let (plain, too_high) = (self.op1(Cvttps2dq, a), self.compare_float_lanes(lanes, Predicate::Le, limit, a));
        let saturated = self.op2(Pxor, plain, too_high);
        if !needs_top {
            return saturated;
        }
        let ordered = self.compare_float_lanes(lanes, Predicate::Eq, a, a);
        self.op2(Pand, saturated, ordered)
    }

    fn saturate_unsigned(&mut self, lanes: Lanes, a: Value) -> Reg {
        let (a, zero) = (self.reg(a), self.vector_constant(0));
        // This takes a NaN to zero too.
        let a = self.op2(by_precision(lanes, Maxps, Maxpd), a, zero);
        if lanes == Lanes::F64 {
            let limited = self.op2_repeated(Minpd, a, lanes, f64::from(u32::MAX).to_bits());
            let whole = self.op1_imm(Roundpd, limited, TRUNC);
            let biased = self.op2_repeated(Addpd, whole, lanes, TWO_TO_52.to_bits());
            return self.op2_imm(Shufps, biased, zero, 0b1000);
        }
        // From 2 ** 31 up, the conversion gives only the top bit. The other bits come from converting the excess.
        let top = self.repeated(lanes, TWO_TO_31.to_bits().into());
        let (plain, excess) = (self.op1(Cvttps2dq, a), self.op2(Subps, a, top));
        let (rest, too_high) =
            (self.op1(Cvttps2dq, excess), self.compare_float_lanes(lanes, Predicate::Le, top, excess));
        let rest = self.op2(Pxor, rest, too_high);
        let rest = self.op2(Pmaxsd, rest, zero);
        self.op2(Por, plain, rest)
    }

    /// Places the integer in the mantissa of a power of two, and then subtracts that power.
    fn floats_of_unsigned(&mut self, lanes: Lanes, a: Value) -> Reg {
        if lanes == Lanes::F64 {
            let (wide, power) = (self.apply1(Pmovzxdq, a, 0), self.repeated(lanes, TWO_TO_52.to_bits()));
            let biased = self.op2(Por, wide, power);
            return self.op2(Subpd, biased, power);
        }
        // Each 16-bit part converts exactly, so only the final sum rounds.
        let (a, powers) = (self.reg(a), [23, 39].map(|exponent| (1u64 << exponent) as f32));
        let upper = self.op1_imm(PsrldImm, a, 16);
        let [low, high] = [(a, powers[0]), (upper, powers[1])].map(|(word, power)| {
            let power = self.repeated(lanes, power.to_bits().into());
            self.op2_imm(Pblendw, word, power, 0xaa)
        });
        let high = self.op2_repeated(Subps, high, lanes, (powers[0] + powers[1]).to_bits().into());
        self.op2(Addps, low, high)
    }
}
