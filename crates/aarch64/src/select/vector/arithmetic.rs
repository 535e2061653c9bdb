//! Sums, products and shifts of lanes, with extensions and accumulation folded in.

use planish_ir::{Lanes, Value, VectorOp};
use planish_mach::Reg;

use super::{Selector, WHOLE, halved};
use crate::inst::{Alu, Inst, Operand, RegView, Size};
use crate::neon::{Elem, Neon, NeonOp};
use crate::regs::ZR;

/// How half of a vector's narrow lanes become wide ones.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Widening {
    from: Elem,
    signed: bool,
    high: bool,
}

impl Widening {
    fn of(op: VectorOp, to: Elem) -> Option<Widening> {
        use VectorOp::*;
        let (signed, high) = match op {
            ExtendLowS | WideMulLowS => (true, false),
            ExtendLowU | WideMulLowU => (false, false),
            ExtendHighS | WideMulHighS => (true, true),
            ExtendHighU | WideMulHighU => (false, true),
            _ => return None,
        };
        Some(Widening { from: halved(to)?, signed, high })
    }

    fn neon(self, [signed, unsigned]: [NeonOp; 2], rn: Reg, rm: Reg) -> Neon {
        Neon { high: self.high, ..Neon::binary(if self.signed { signed } else { unsigned }, self.from, rn, rm) }
    }
}

/// The form of an operation that adds its result to a register, or subtracts it.
fn accumulating(op: NeonOp, subtracts: bool) -> Option<NeonOp> {
    use NeonOp::*;
    Some(match (op, subtracts) {
        (Mul, false) => Mla,
        (Mul, true) => Mls,
        (Smull, false) => Smlal,
        (Smull, true) => Smlsl,
        (Umull, false) => Umlal,
        (Umull, true) => Umlsl,
        (Saddlp, false) => Sadalp,
        (Uaddlp, false) => Uadalp,
        (Sshr, false) => Ssra,
        (Ushr, false) => Usra,
        _ => return None,
    })
}

impl Selector<'_> {
    /// The value as an extension, to lanes of `elem`, of half of another.
    fn as_widened(&self, value: Value, elem: Elem) -> Option<(Widening, Value)> {
        let (op, own, &[source]) = self.vector_def(value)? else { return None };
        Some((Widening::of(op, own).filter(|_| own == elem)?, source))
    }

    /// The sources of `a` and `b`, if both are the same kind of extension.
    fn widened_alike(&self, elem: Elem, a: Value, b: Value) -> Option<(Widening, Value, Value)> {
        let ((widening, a), (other, b)) = (self.as_widened(a, elem)?, self.as_widened(b, elem)?);
        (widening == other).then_some((widening, a, b))
    }

    fn half(&mut self, widening: Widening, source: Value) -> Reg {
        self.low_bytes(source, if widening.high { WHOLE } else { WHOLE / 2 })
    }

    fn long(&mut self, ops: [NeonOp; 2], (widening, a, b): (Widening, Value, Value)) -> Neon {
        widening.neon(ops, self.half(widening, a), self.half(widening, b))
    }

    /// An extension, shifted left by `count`.
    pub(super) fn extension(&mut self, value: Value, count: u8) -> Option<Neon> {
        let (widening, source) = self.as_widened(value, self.vector_def(value)?.1)?;
        let (rn, high) = if widening.high { (self.reg(source), true) } else { self.low_or_moved_half(source) };
        Some(Neon { imm: count, high, ..widening.neon([NeonOp::Sshll, NeonOp::Ushll], rn, ZR) })
    }

    /// The count of a shift of such lanes, if it is constant.
    pub(super) fn constant_count(&self, elem: Elem, count: Value) -> Option<u8> {
        Some(self.constant_of(count)? as u8 % elem.bits())
    }

    pub(super) fn shift(&mut self, op: VectorOp, elem: Elem, source: Value, count: Value) -> Neon {
        let (by_constant, by_register) = match op {
            VectorOp::Shl => (NeonOp::Shl, NeonOp::Ushl),
            VectorOp::ShrS => (NeonOp::Sshr, NeonOp::Sshl),
            _ => (NeonOp::Ushr, NeonOp::Ushl),
        };
        if let Some(count) = self.constant_count(elem, count) {
            let is_long = op == VectorOp::Shl && count < elem.bits() / 2 && self.as_widened(source, elem).is_some();
            return match count {
                0 => Neon::copy(self.reg(source)),
                _ if is_long && let Some(neon) = self.extension(source, count) => neon,
                _ => Neon::with_imm(by_constant, elem, self.reg(source), count),
            };
        }
        let (word, count) = (RegView::Int(Size::W), self.reg(count));
        let last = Operand::Imm(u64::from(elem.bits() - 1));
        let mut count = self.computed(word, |rd| Inst::alu(Alu::And, Size::W, rd, count, last));
        if op != VectorOp::Shl {
            count = self.computed(word, |rd| Inst::alu(Alu::Sub, Size::W, rd, ZR, Operand::reg(count)));
        }
        // Only the low byte of each lane counts.
        let counts = self.step(Neon::unary(NeonOp::Dup, Elem::B, count));
        Neon::binary(by_register, elem, self.reg(source), counts)
    }

    pub(super) fn sum(&mut self, result: Value, subtracts: bool, elem: Elem, a: Value, b: Value) -> Neon {
        use NeonOp::*;
        let orders = &[(a, b), (b, a)][..if subtracts { 1 } else { 2 }];
        for &(total, term) in orders {
            if let Some(neon) = self.accumulated(subtracts, elem, term) {
                return Neon { tied: self.reg(total), ..neon };
            }
        }
        let (long, wide, plain) =
            if subtracts { ([Ssubl, Usubl], [Ssubw, Usubw], Sub) } else { ([Saddl, Uaddl], [Saddw, Uaddw], Add) };
        // An extension that is computed outside the loop is not folded into it.
        if let Some(both) = self.widened_alike(elem, a, b).filter(|_| self.is_near(a) || self.is_near(b)) {
            return self.long(long, both);
        }
        for &(total, term) in orders {
            if let Some((widening, source)) = self.as_widened(term, elem).filter(|_| self.is_near(term)) {
                return widening.neon(wide, self.reg(total), self.half(widening, source));
            }
        }
        self.lanewise(result, plain, elem, a, b)
    }

    /// The multiply-accumulate or similar instruction that computes `term` and adds it. The caller sets `tied`.
    fn accumulated(&mut self, subtracts: bool, elem: Elem, term: Value) -> Option<Neon> {
        use VectorOp::*;
        let (op, _, args) = self.sole_vector(term).filter(|&(_, own, _)| own == elem)?;
        let neon = match op {
            Mul if elem != Elem::D || self.widened_alike(elem, args[0], args[1]).is_some() => self.product(term)?,
            WideMulLowS | WideMulLowU | WideMulHighS | WideMulHighU => self.product(term)?,
            _ if subtracts => return None,
            AddPairsS | AddPairsU => self.pairs(term)?,
            Dot => self.dot_as_pairs(args[0], args[1])?,
            ShrS | ShrU if self.constant_count(elem, args[1])? > 0 => self.shift(op, elem, args[0], args[1]),
            _ => return None,
        };
        Some(Neon { op: accumulating(neon.op, subtracts).expect("each of these accumulates"), ..neon })
    }

    pub(super) fn product(&mut self, value: Value) -> Option<Neon> {
        use NeonOp::*;
        let (op, elem, &[a, b]) = self.vector_def(value)? else { return None };
        let long = Widening::of(op, elem).map(|widening| (widening, a, b));
        if let Some(factors) = long.or_else(|| self.widened_alike(elem, a, b)) {
            return Some(self.long([Smull, Umull], factors));
        }
        let (a, b) = (self.reg(a), self.reg(b));
        if elem != Elem::D {
            return Some(Neon::binary(Mul, elem, a, b));
        }
        // There is no 64-bit lane multiply: compute `((a.lo * b.hi + a.hi * b.lo) << 32) + a.lo * b.lo`.
        let swapped = self.step(Neon::unary(Rev64, Elem::S, b));
        let crossed = self.step(Neon::binary(Mul, Elem::S, swapped, a));
        let [rn, rm] = [a, b].map(|factor| self.step(Neon::unary(Xtn, Elem::S, factor)));
        let summed = self.step(Neon::unary(Uaddlp, Elem::S, crossed));
        Some(Neon { tied: self.step(Neon::with_imm(Shl, Elem::D, summed, 32)), ..Neon::binary(Umlal, Elem::S, rn, rm) })
    }

    /// A sum of neighbouring lanes, or of neighbouring products.
    pub(super) fn pairs(&mut self, value: Value) -> Option<Neon> {
        let (op, elem, args) = self.vector_def(value)?;
        let from = halved(elem)?;
        Some(match op {
            VectorOp::AddPairsS => Neon::unary(NeonOp::Saddlp, from, self.reg(args[0])),
            VectorOp::AddPairsU => Neon::unary(NeonOp::Uaddlp, from, self.reg(args[0])),
            VectorOp::Dot if let Some(neon) = self.dot_as_pairs(args[0], args[1]) => neon,
            _ => {
                let low = Neon::binary(NeonOp::Smull, from, self.reg(args[0]), self.reg(args[1]));
                Neon::binary(NeonOp::Addp, elem, self.step(low), self.step(Neon { high: true, ..low }))
            }
        })
    }

    /// A dot product whose products fit in 16 bits: a factor is 1 in every lane, or both are extended bytes.
    fn dot_as_pairs(&mut self, a: Value, b: Value) -> Option<Neon> {
        let is_ones = |value| self.function.as_vector_constant(value) == Some(Lanes::I16.splat(1));
        if let Some((other, _)) = [(a, b), (b, a)].into_iter().find(|&(_, ones)| is_ones(ones)) {
            return Some(Neon::unary(NeonOp::Saddlp, Elem::H, self.reg(other)));
        }
        let factors @ (widening, ..) = self.widened_alike(Elem::H, a, b)?;
        let products = self.long([NeonOp::Smull, NeonOp::Umull], factors);
        Some(Neon::unary(if widening.signed { NeonOp::Saddlp } else { NeonOp::Uaddlp }, Elem::H, self.step(products)))
    }

    /// `by_lane` is `plain` with one lane for its second factor.
    pub(super) fn float_product(&mut self, [plain, by_lane]: [NeonOp; 2], elem: Elem, a: Value, b: Value) -> Neon {
        for (other, factor) in [(a, b), (b, a)] {
            if let Some((rm, imm)) = self.repeated_lane(elem, factor) {
                return Neon { imm, ..Neon::binary(by_lane, elem, self.reg(other), rm) };
            }
        }
        Neon::binary(plain, elem, self.reg(a), self.reg(b))
    }
}
