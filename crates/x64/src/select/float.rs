//! Float arithmetic.

use planish_ir::{Op, Value};
use planish_mach::Reg;

use super::Selector;
use crate::inst::{FloatAlu, FloatLogic, FloatUnary, Inst, Precision, Predicate};

impl Selector<'_> {
    pub(super) fn float(&mut self, value: Value) -> bool {
        let (dst, ty) = (self.reg(value), self.ty(value));
        let precision = Precision::of(ty);
        let logic = |op, dst, a, b| Inst::FloatLogic { op, precision, dst, a, b };
        let unary = |op, src| Inst::FloatUnary { op, precision, dst, src };
        let inst = match self.def(value) {
            (Op::FAdd, &[a, b]) => self.float_alu(FloatAlu::Add, dst, self.commuted(a, b)),
            (Op::FMul, &[a, b]) => self.float_alu(FloatAlu::Mul, dst, self.commuted(a, b)),
            (Op::FSub, &[a, b]) => self.float_alu(FloatAlu::Sub, dst, (a, b)),
            (Op::FDiv, &[a, b]) => self.float_alu(FloatAlu::Div, dst, (a, b)),
            (Op::FMin, &[a, b]) => self.min_max(FloatAlu::Min, FloatLogic::Or, dst, a, b),
            (Op::FMax, &[a, b]) => self.min_max(FloatAlu::Max, FloatLogic::And, dst, a, b),
            (Op::FAbs, &[a]) => logic(FloatLogic::Andn, dst, self.constant(ty, ty.sign_bit()), self.reg(a)),
            (Op::FNeg, &[a]) => logic(FloatLogic::Xor, dst, self.constant(ty, ty.sign_bit()), self.reg(a)),
            (Op::FCopysign, &[a, b]) => {
                let (mask, a, b) = (self.constant(ty, ty.sign_bit()), self.reg(a), self.reg(b));
                let magnitude = self.compute(ty, |dst| logic(FloatLogic::Andn, dst, mask, a));
                let sign = self.compute(ty, |dst| logic(FloatLogic::And, dst, mask, b));
                logic(FloatLogic::Or, dst, magnitude, sign)
            }
            (Op::FSqrt, &[a]) => unary(FloatUnary::Sqrt, self.reg(a)),
            (Op::FCeil, &[a]) => unary(FloatUnary::Ceil, self.reg(a)),
            (Op::FFloor, &[a]) => unary(FloatUnary::Floor, self.reg(a)),
            (Op::FTrunc, &[a]) => unary(FloatUnary::Trunc, self.reg(a)),
            (Op::FNearest, &[a]) => unary(FloatUnary::Nearest, self.reg(a)),
            (Op::Promote | Op::Demote, &[a]) => unary(FloatUnary::Convert, self.reg(a)),
            (Op::Select, &[condition, then, otherwise]) => self.choose_float(dst, condition, then, otherwise),
            _ => return false,
        };
        self.emit(inst);
        true
    }

    fn float_alu(&mut self, op: FloatAlu, dst: Reg, (a, b): (Value, Value)) -> Inst {
        Inst::FloatAlu { op, precision: Precision::of(self.ty(a)), dst, a: self.reg(a), b: self.rm(b) }
    }

    /// `min` or `max` depends on the operand order only for zeros and NaNs. `join` combines both orders to get the sign
    /// of a zero right, and an addition supplies the quiet NaN.
    fn min_max(&mut self, op: FloatAlu, join: FloatLogic, dst: Reg, a: Value, b: Value) -> Inst {
        let (ty, precision, a, b) = (self.ty(a), Precision::of(self.ty(a)), self.reg(a), self.reg(b));
        let [one, other, sum] = [(op, a, b), (op, b, a), (FloatAlu::Add, a, b)]
            .map(|(op, a, b)| self.compute(ty, |dst| Inst::FloatAlu { op, precision, dst, a, b: b.into() }));
        let ordered = self.compute(ty, |dst| Inst::FloatLogic { op: join, precision, dst, a: one, b: other });
        let mask =
            self.compute(ty, |dst| Inst::FloatMask { predicate: Predicate::Unord, precision, dst, a, b: b.into() });
        Inst::Blend { precision, dst, mask, then: sum, otherwise: ordered }
    }

    fn choose_float(&mut self, dst: Reg, condition: Value, then: Value, otherwise: Value) -> Inst {
        let (ty, precision) = (self.ty(then), Precision::of(self.ty(then)));
        let (predicate, a, b) = match self.def(condition) {
            (Op::FLt, &[a, b]) if (a, b) == (then, otherwise) => return self.float_alu(FloatAlu::Min, dst, (a, b)),
            (Op::FLt, &[a, b]) if (b, a) == (then, otherwise) => return self.float_alu(FloatAlu::Max, dst, (b, a)),
            (Op::FLt, &[a, b]) if self.ty(a) == ty => (Predicate::Lt, a, b),
            (Op::FLe, &[a, b]) if self.ty(a) == ty => (Predicate::Le, a, b),
            (Op::FEq, &[a, b]) if self.ty(a) == ty => (Predicate::Eq, a, b),
            (Op::FNe, &[a, b]) if self.ty(a) == ty => (Predicate::Neq, a, b),
            _ => {
                let (then, otherwise) = (self.reg(then), self.reg(otherwise));
                return Inst::FloatSelect { cond: self.condition(condition), precision, dst, then, otherwise };
            }
        };
        let (a, b) = (self.reg(a), self.reg(b).into());
        let mask = self.compute(ty, |dst| Inst::FloatMask { predicate, precision, dst, a, b });
        Inst::Blend { precision, dst, mask, then: self.reg(then), otherwise: self.reg(otherwise) }
    }
}
