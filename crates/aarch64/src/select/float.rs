//! Arithmetic on floats, and conversions.

use planish_ir::{Op, Value};
use planish_mach::Reg;

use super::Selector;
use crate::inst::{Cond, Convert, FloatBinary, FloatUnary, Inst, Size};

impl Selector<'_> {
    /// Selects an operation with a float operand or result. Returns the last instruction, which writes `rd`.
    pub(super) fn float(&mut self, rd: Reg, value: Value) -> Option<Inst> {
        let (size, (op, args)) = (self.size(value), self.def(value));
        let binary =
            |this: &mut Self, op| Inst::FloatBinary { op, size, rd, rn: this.reg(args[0]), rm: this.reg(args[1]) };
        let unary = |this: &mut Self, op| Inst::FloatUnary { op, size, rd, rn: this.reg(args[0]) };
        let convert = |this: &mut Self, op: Convert| {
            let (int, float) = if op.gives_float() { (this.size(args[0]), size) } else { (size, this.size(args[0])) };
            Inst::Convert { op, int, float, rd, rn: this.reg(args[0]) }
        };
        Some(match op {
            Op::FAdd => binary(self, FloatBinary::Add),
            Op::FSub => binary(self, FloatBinary::Sub),
            Op::FMul => binary(self, FloatBinary::Mul),
            Op::FDiv => binary(self, FloatBinary::Div),
            Op::FMin => binary(self, FloatBinary::Min),
            Op::FMax => binary(self, FloatBinary::Max),
            Op::FAbs => unary(self, FloatUnary::Abs),
            Op::FNeg => unary(self, FloatUnary::Neg),
            Op::FSqrt => unary(self, FloatUnary::Sqrt),
            Op::FCeil => unary(self, FloatUnary::Ceil),
            Op::FFloor => unary(self, FloatUnary::Floor),
            Op::FTrunc => unary(self, FloatUnary::Trunc),
            Op::FNearest => unary(self, FloatUnary::Nearest),
            Op::ToIntS => convert(self, Convert::Fcvtzs),
            Op::ToIntU => convert(self, Convert::Fcvtzu),
            Op::ToFloatS => convert(self, Convert::Scvtf),
            Op::ToFloatU => convert(self, Convert::Ucvtf),
            Op::Bitcast if self.function.ty(value).is_float() => convert(self, Convert::FromBits),
            Op::Bitcast => convert(self, Convert::ToBits),
            Op::Promote | Op::Demote => Inst::Resize { to: size, rd, rn: self.reg(args[0]) },
            Op::Select => {
                let (rn, rm) = (self.reg(args[1]), self.reg(args[2]));
                Inst::FloatChoose { size, cond: self.condition(args[0]), rd, rn, rm }
            }
            _ if op.is_float_comparison() => self.boolean(rd, value),
            _ => return None,
        })
    }

    /// Sets the flags and returns the condition, if the value is a comparison of floats.
    pub(super) fn compare_floats(&mut self, value: Value) -> Option<Cond> {
        // The conditions for the operands in order and swapped. Only `Ne` holds if an operand is a NaN.
        let ([cond, swapped], a, b) = match self.def(value) {
            (Op::FEq, &[a, b]) => ([Cond::Eq, Cond::Eq], a, b),
            (Op::FNe, &[a, b]) => ([Cond::Ne, Cond::Ne], a, b),
            (Op::FLt, &[a, b]) => ([Cond::Mi, Cond::Gt], a, b),
            (Op::FLe, &[a, b]) => ([Cond::Ls, Cond::Ge], a, b),
            _ => return None,
        };
        let size: Size = self.size(a);
        let (cond, a, b) = if self.constant_of(a) == Some(0) { (swapped, b, a) } else { (cond, a, b) };
        let (rn, rm) = (self.reg(a), (self.constant_of(b) != Some(0)).then(|| self.reg(b)));
        self.emit(Inst::FloatCompare { size, rn, rm });
        Some(cond)
    }
}
