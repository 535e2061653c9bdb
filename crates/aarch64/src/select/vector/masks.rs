//! Logic on vectors, comparisons of lanes, and what reads their masks.

use planish_ir::{Value, VectorOp};
use planish_mach::Reg;

use super::Selector;
use crate::inst::{Alu, Choice, Cond, Convert, Inst, Operand, RegView, Size};
use crate::neon::{Elem, Neon, NeonOp};
use crate::regs::ZR;

/// The recursion limit of [`Selector::is_mask`].
const MASK_DEPTH: u32 = 2;

impl Selector<'_> {
    /// The last instruction of a comparison, and whether its result is inverted.
    pub(super) fn compare_lanes(&mut self, value: Value) -> Option<(Neon, bool)> {
        use NeonOp::*;
        let (op, elem, &[a, b]) = self.vector_def(value)? else { return None };
        // The instruction for swapped operands, and those that compare `a` and `b` with zero.
        let (swapped, with_zero) = match op {
            VectorOp::Eq | VectorOp::Ne => (Cmeq, Some([CmeqZero, CmeqZero])),
            VectorOp::LtS => (Cmgt, Some([CmltZero, CmgtZero])),
            VectorOp::LeS => (Cmge, Some([CmleZero, CmgeZero])),
            VectorOp::LtU => (Cmhi, None),
            VectorOp::LeU => (Cmhs, None),
            VectorOp::FEq | VectorOp::FNe => (Fcmeq, Some([FcmeqZero, FcmeqZero])),
            VectorOp::FLt => (Fcmgt, Some([FcmltZero, FcmgtZero])),
            VectorOp::FLe => (Fcmge, Some([FcmleZero, FcmgeZero])),
            _ => return None,
        };
        let against_zero = with_zero.into_iter().flatten().zip([(a, b), (b, a)]).find(|(_, pair)| self.is_zero(pair.1));
        let neon = match against_zero {
            Some((_, (tested, _))) if op == VectorOp::Ne => {
                let (a, b) = match self.sole_vector(tested) {
                    Some((VectorOp::And, _, &[a, b])) => (a, b),
                    _ => (tested, tested),
                };
                return Some((Neon::binary(Cmtst, elem, self.reg(a), self.reg(b)), false));
            }
            Some((op, (tested, _))) => Neon::unary(op, elem, self.reg(tested)),
            None => Neon::binary(swapped, elem, self.reg(b), self.reg(a)),
        };
        Some((neon, matches!(op, VectorOp::Ne | VectorOp::FNe)))
    }

    /// Whether the value's complement takes fewer instructions than it does.
    fn is_complement(&self, value: Value) -> bool {
        match (self.vector_def(value), self.sole_vector(value)) {
            (Some((VectorOp::Not, ..)), _) | (_, Some((VectorOp::FNe, ..))) => true,
            (_, Some((VectorOp::Ne, _, args))) => !args.iter().any(|&arg| self.is_zero(arg)),
            _ => false,
        }
    }

    /// The register of the value, or else of its complement, and whether it is the latter.
    fn maybe_inverted(&mut self, value: Value) -> (Reg, bool) {
        if !self.is_complement(value) {
            return (self.reg(value), false);
        }
        match self.compare_lanes(value) {
            Some((neon, inverted)) => (self.step(neon), inverted),
            None => (self.reg(self.function.args(value)[0]), true),
        }
    }

    /// `And`, `AndNot` or `Or`.
    pub(super) fn bitwise(&mut self, result: Value, op: VectorOp, a: Value, b: Value) -> Neon {
        let [plain, inverting] = match op {
            VectorOp::And => [NeonOp::And, NeonOp::Bic],
            VectorOp::AndNot => [NeonOp::Bic, NeonOp::And],
            _ => [NeonOp::Orr, NeonOp::Orn],
        };
        for &(a, b) in &[(a, b), (b, a)][..if op == VectorOp::AndNot { 1 } else { 2 }] {
            if self.is_complement(b) {
                let (rm, inverted) = self.maybe_inverted(b);
                return Neon::binary(if inverted { inverting } else { plain }, Elem::B, self.reg(a), rm);
            }
            if op == VectorOp::Or
                && let Some(neon) = self.funnel(a, b)
            {
                return neon;
            }
        }
        self.lanewise(result, plain, Elem::B, a, b)
    }

    /// `sri`, if `high` is shifted left by just the bits that a shift right leaves in `low`.
    fn funnel(&mut self, high: Value, low: Value) -> Option<Neon> {
        let (VectorOp::Shl, elem, &[_, left]) = self.vector_def(high)? else { return None };
        let (VectorOp::ShrU, own, &[source, right]) = self.sole_vector(low)? else { return None };
        let (left, right) = (self.constant_count(elem, left)?, self.constant_count(elem, right)?);
        (own == elem && left + right == elem.bits())
            .then(|| Neon { tied: self.reg(high), ..Neon::with_imm(NeonOp::Sri, elem, self.reg(source), right) })
    }

    pub(super) fn blend(&mut self, rd: Reg, mask: Value, ones: Value, zeros: Value) -> Inst {
        let mask_lasts = self.sole_def(mask).is_none();
        let (mask, inverted) = self.maybe_inverted(mask);
        let (ones, zeros) = if inverted { (zeros, ones) } else { (ones, zeros) };
        Inst::Blend { rd, mask, ones: self.reg(ones), zeros: self.reg(zeros), mask_lasts }
    }

    pub(super) fn pseudo_min_max(&mut self, rd: Reg, is_min: bool, elem: Elem, a: Value, b: Value) -> Inst {
        let (a, b) = (self.reg(a), self.reg(b));
        let (greater, less) = if is_min { (a, b) } else { (b, a) };
        let mask = self.step(Neon::binary(NeonOp::Fcmgt, elem, greater, less));
        Inst::Blend { rd, mask, ones: b, zeros: a, mask_lasts: false }
    }

    pub(in crate::select) fn choose_vector(&mut self, rd: Reg, condition: Value, then: Value, other: Value) -> Inst {
        let (op, size, cond) = (Choice::Csinv, Size::W, self.condition(condition).inverse());
        let word = self.computed(RegView::Int(size), |rd| Inst::Choose { op, size, cond, rd, rn: ZR, rm: ZR });
        let mask = self.step(Neon::unary(NeonOp::Dup, Elem::S, word));
        Inst::Blend { rd, mask, ones: self.reg(then), zeros: self.reg(other), mask_lasts: false }
    }

    /// Whether each lane of `elem` is all ones or all zeros.
    fn is_mask(&self, value: Value, elem: Elem, depth: u32) -> bool {
        use VectorOp::*;
        match self.vector_def(value) {
            Some((Eq | Ne | LtS | LeS | LtU | LeU | FEq | FNe | FLt | FLe, own, _)) => own >= elem,
            Some((And | AndNot | Or | Xor | Not, _, args)) => {
                depth > 0 && args.iter().all(|&arg| self.is_mask(arg, elem, depth - 1))
            }
            _ => false,
        }
    }

    /// Gives each negative lane its own bit, and adds them up.
    pub(super) fn bitmask(&mut self, elem: Elem, source: Value) -> Neon {
        let mut signs = self.reg(source);
        if !self.is_mask(source, elem, MASK_DEPTH) {
            signs = self.step(Neon::unary(NeonOp::CmltZero, elem, signs));
        }
        let weights = (0..elem.count()).fold(0, |bits, lane| bits | 1 << (lane % 8) << (lane * elem.bits()));
        let weights = self.vector_constant(weights);
        let bits = self.step(Neon::binary(NeonOp::And, Elem::B, signs, weights));
        let total = match elem {
            Elem::B => {
                let high = self.step(Neon { imm: 8, ..Neon::binary(NeonOp::Ext, elem, bits, bits) });
                Neon::unary(NeonOp::Addv, Elem::H, self.step(Neon::binary(NeonOp::Zip1, elem, bits, high)))
            }
            Elem::H | Elem::S => Neon::unary(NeonOp::Addv, elem, bits),
            Elem::D => Neon::unary(NeonOp::AddPair, elem, bits),
        };
        Neon::unary(NeonOp::Umov, Elem::S, self.step(total))
    }

    /// Reduces an `AnyTrue` or `AllTrue` to a general register. Also returns whether zero there means true.
    pub(in crate::select) fn reduce_test(&mut self, value: Value) -> Option<(Reg, bool)> {
        let (op @ (VectorOp::AnyTrue | VectorOp::AllTrue), elem, &[source]) = self.vector_def(value)? else {
            return None;
        };
        let (folded, is_zero) = if op == VectorOp::AllTrue && elem != Elem::D {
            (Neon::unary(NeonOp::Uminv, elem, self.reg(source)), false)
        } else {
            let mut rn = self.reg(source);
            if op == VectorOp::AllTrue {
                rn = self.step(Neon::unary(NeonOp::CmeqZero, elem, rn));
            }
            (Neon::binary(NeonOp::Umaxp, Elem::S, rn, rn), op == VectorOp::AllTrue)
        };
        let (op, rn) = (Convert::ToBits, self.step(folded));
        Some((
            self.computed(RegView::Int(Size::X), |rd| Inst::Convert { op, int: Size::X, float: Size::X, rd, rn }),
            is_zero,
        ))
    }

    /// Sets the flags and returns the condition, if the value tests a vector.
    pub(in crate::select) fn compare_reduced(&mut self, value: Value) -> Option<Cond> {
        let (rn, is_zero) = self.reduce_test(value)?;
        self.emit(Inst::alu(Alu::Subs, Size::X, ZR, rn, Operand::Imm(0)));
        Some(if is_zero { Cond::Eq } else { Cond::Ne })
    }

    /// A test whose 0 or 1 is needed in a register.
    pub(super) fn truth(&mut self, rd: Reg, value: Value) -> Option<Inst> {
        let cond = self.compare_reduced(value)?.inverse();
        Some(Inst::Choose { op: Choice::Csinc, size: Size::W, cond, rd, rn: ZR, rm: ZR })
    }
}
