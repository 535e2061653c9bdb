//! Comparisons, logic, choices by a mask, and tests.
//!
//! The machine compares integers only for "equal" and signed "greater". Where a comparison is cheaper inverted, its
//! user takes the inverted mask and compensates.

use planish_ir::{Lanes, Op, Type, Value, VectorOp};
use planish_mach::Reg;

use super::{DEPTH, Selector, by_precision, by_width};
use crate::inst::Simd::*;
use crate::inst::{Cond, VectorInst};

impl Selector<'_> {
    /// The widest lanes of the value that are known to be all ones or all zeros, in bits.
    fn mask_bits(&self, value: Value, depth: u32) -> u32 {
        use VectorOp::*;
        let (Some((op, lanes, args)), 1..) = (self.vector_def(value), depth) else { return 1 };
        let (bits, of) = (lanes.bits(), |&arg: &Value| self.mask_bits(arg, depth - 1));
        let least = || args.iter().map(of).fold(64, u32::min);
        match op {
            Eq | Ne | LtS | LeS | LtU | LeU | FEq | FNe | FLt | FLe => bits,
            ShrS if self.lane_count(lanes, args[1]) == Some(bits as u8 - 1) => bits,
            Not | And | AndNot | Or | Xor | Blend => least(),
            ExtendLowS | ExtendHighS if least() >= bits / 2 => bits,
            NarrowS if least() >= 2 * bits => bits,
            Shuffle if of(&args[0]).min(of(&args[1])) >= 8 => 8,
            _ => 1,
        }
    }

    fn invert(&mut self, a: Reg) -> Reg {
        self.op2_repeated(Pxor, a, Lanes::I8, 0xff)
    }

    /// Converts between `<` and `<=` by adjusting a constant operand by one. Returns it, and whether it is `a`.
    fn stepped(&self, op: VectorOp, lanes: Lanes, a: Value, b: Value) -> Option<(u128, bool)> {
        let is_first = self.bits_of(a).is_some();
        let constant = if is_first { a } else { b };
        let (least, rises) = match op {
            VectorOp::LeS => (1 << (lanes.bits() - 1), !is_first),
            VectorOp::LtU => (0u64, is_first),
            _ => return None,
        };
        let (step, last) = if rises { (1, least.wrapping_sub(1) & lanes.mask()) } else { (u64::MAX, least) };
        let bits = self.bits_of(constant).filter(|_| self.all_lanes(constant, lanes, |lane| lane != last))?;
        let lane = |at| u128::from(lanes.lane(bits, at).wrapping_add(step) & lanes.mask()) << (at * lanes.bits());
        Some(((0..lanes.count()).map(lane).sum(), is_first))
    }

    /// Whether the complement of a comparison takes fewer instructions than the comparison.
    fn is_inverted(&self, op: VectorOp, lanes: Lanes, a: Value, b: Value) -> bool {
        matches!(op, VectorOp::Ne | VectorOp::LeS | VectorOp::LtU) && self.stepped(op, lanes, a, b).is_none()
    }

    /// The comparison, or its complement if that [`Selector::is_inverted`].
    fn raw_comparison(&mut self, op: VectorOp, lanes: Lanes, a: Value, b: Value) -> Reg {
        use VectorOp::*;
        let equal = by_width(lanes, [Pcmpeqb, Pcmpeqw, Pcmpeqd, Pcmpeqq]);
        let greater = by_width(lanes, [Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq]);
        let (low, high) = match (op, self.stepped(op, lanes, a, b)) {
            (_, Some((bits, true))) => (self.vector_constant(bits), self.reg(b)),
            (_, Some((bits, false))) => (self.reg(a), self.vector_constant(bits)),
            (Eq | Ne, _) => return self.apply2(equal, a, b),
            (LtS, _) => return self.apply2(greater, b, a),
            (LeS, _) => return self.apply2(greater, a, b),
            (LtU, _) => (self.reg(b), self.reg(a)),
            _ => (self.reg(a), self.reg(b)),
        };
        if op == LeS {
            return self.op2(greater, high, low);
        }
        let least = self.op2(by_width(lanes, [Pminub, Pminuw, Pminud]), low, high);
        self.op2(equal, least, low)
    }

    pub(super) fn compare_lanes(&mut self, op: VectorOp, lanes: Lanes, a: Value, b: Value) -> Reg {
        let raw = self.raw_comparison(op, lanes, a, b);
        if self.is_inverted(op, lanes, a, b) { self.invert(raw) } else { raw }
    }

    /// The complement of the value, if that takes fewer instructions than the value.
    fn complement(&mut self, value: Value) -> Option<Reg> {
        match (self.def(value), self.sole_def(value)) {
            ((Op::Vector(VectorOp::Not, _), &[a]), _) if self.is_near(value) => Some(self.reg(a)),
            (_, Some((Op::Vector(op, lanes), &[a, b]))) if self.is_inverted(op, lanes, a, b) => {
                Some(self.raw_comparison(op, lanes, a, b))
            }
            _ => None,
        }
    }

    pub(super) fn not(&mut self, a: Value) -> Reg {
        self.complement(a).unwrap_or_else(|| {
            let ones = self.vector_constant(u128::MAX);
            self.apply_to(Pxor, ones, a, 0)
        })
    }

    pub(super) fn logic(&mut self, op: VectorOp, a: Value, b: Value) -> Reg {
        let is_of_floats = self.is_of_floats(a) || self.is_of_floats(b);
        let [and, and_not, or, xor] =
            if is_of_floats { [Andps, Andnps, Orps, Xorps] } else { [Pand, Pandn, Por, Pxor] };
        match op {
            VectorOp::And => {
                for (x, y) in [(a, b), (b, a)] {
                    if let Some(result) = self.masked_shift(x, y) {
                        return result;
                    }
                    if let Some(inverse) = self.complement(x) {
                        return self.apply_to(and_not, inverse, y, 0);
                    }
                }
                self.apply2(and, a, b)
            }
            VectorOp::AndNot => match self.complement(b) {
                Some(inverse) => self.apply_to(and, inverse, a, 0),
                None => self.apply2(and_not, b, a),
            },
            VectorOp::Or => self.apply2(or, a, b),
            _ => self.apply2(xor, a, b),
        }
    }

    pub(super) fn blend(&mut self, value: Value, mask: Value, ones: Value, zeros: Value) -> Reg {
        match (self.bits_of(mask), self.def(mask)) {
            (Some(bits), _) if self.all_lanes(mask, Lanes::I8, |byte| byte == 0 || byte == 0xff) => {
                let picks = u128::from_le_bytes(std::array::from_fn(|at| at as u8)) | bits & Lanes::I8.splat(16);
                return self.shuffle(value, [zeros, ones], picks);
            }
            (_, (Op::Vector(VectorOp::FLt, lanes), &[a, b])) if (a, b) == (ones, zeros) || (b, a) == (ones, zeros) => {
                let (single, double) = if a == ones { (Minps, Minpd) } else { (Maxps, Maxpd) };
                return self.apply2(by_precision(lanes, single, double), ones, zeros);
            }
            _ if self.bits_of(zeros) == Some(0) => return self.logic(VectorOp::And, mask, ones),
            _ if self.bits_of(ones) == Some(0) => return self.logic(VectorOp::AndNot, zeros, mask),
            _ => {}
        }
        let bits = self.mask_bits(mask, DEPTH);
        let op = if bits >= 32 && self.is_of_floats(mask) { Blendvps } else { Pblendvb };
        let (mask, ones, zeros) = match self.complement(mask) {
            Some(inverse) => (inverse, zeros, ones),
            None => (self.reg(mask), ones, zeros),
        };
        if bits >= 8 {
            let (then, otherwise) = (self.vector_rm(op, ones), self.reg(zeros));
            return self.choose_lanes(op, mask, then, otherwise);
        }
        let (set, clear) = (self.apply_to(Pand, mask, ones, 0), self.apply_to(Pandn, mask, zeros, 0));
        self.op2(Por, set, clear)
    }

    /// The top bit of each lane decides. Words have no instruction of their own for that.
    pub(super) fn relaxed_blend(&mut self, lanes: Lanes, mask: Value, ones: Value, zeros: Value) -> Reg {
        let (op, mut signs) = (by_width(lanes, [Pblendvb, Pblendvb, Blendvps, Blendvpd]), self.reg(mask));
        if lanes == Lanes::I16 && self.mask_bits(mask, DEPTH) < 16 {
            signs = self.op1_imm(PsrawImm, signs, 15);
        }
        let (then, otherwise) = (self.vector_rm(op, ones), self.reg(zeros));
        self.choose_lanes(op, signs, then, otherwise)
    }

    pub(super) fn sign_bits(&mut self, lanes: Lanes, a: Value) -> Reg {
        let mut src = self.reg(a);
        if lanes == Lanes::I16 {
            src = self.op2_repeated(Packsswb, src, lanes, 0);
        }
        let op = by_width(lanes, [Pmovmskb, Pmovmskb, Movmskps, Movmskpd]);
        self.compute(Type::I32, |dst| VectorInst::Unary { op, dst, src: src.into(), imm: 0 }.into())
    }

    /// Sets the flags, and returns the condition under which all lanes of `a`, or else any, are not zero.
    pub(in crate::select) fn test_lanes(&mut self, all: bool, lanes: Lanes, a: Value) -> Cond {
        let (a, b, cond) = if all && self.mask_bits(a, DEPTH) < lanes.bits() {
            let zero = self.vector_constant(0);
            let empty = self.apply_to(by_width(lanes, [Pcmpeqb, Pcmpeqw, Pcmpeqd, Pcmpeqq]), zero, a, 0);
            (empty, empty.into(), Cond::E)
        } else {
            match (all, self.complement(a), self.sole_def(a)) {
                (true, Some(inverse), _) => (inverse, inverse.into(), Cond::E),
                (true, None, _) => (self.reg(a), self.vector_constant(u128::MAX).into(), Cond::B),
                (false, Some(inverse), _) => (inverse, self.vector_constant(u128::MAX).into(), Cond::Ae),
                (false, None, Some((Op::Vector(VectorOp::And, _), &[x, y]))) => {
                    let (x, y) = self.load_last(x, y);
                    (self.reg(x), self.vector_rm(Pand, y), Cond::Ne)
                }
                (false, None, Some((Op::Vector(VectorOp::AndNot, _), &[x, y]))) => {
                    (self.reg(y), self.vector_rm(Pandn, x), Cond::Ae)
                }
                (false, None, _) => (self.reg(a), self.reg(a).into(), Cond::Ne),
            }
        };
        self.emit(VectorInst::Test { a, b }.into());
        cond
    }
}
