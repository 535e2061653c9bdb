//! Operations of the floating-point unit.

use planish_ir::{self as ir, Type, Value};
use planish_mach::{Class, Reg};

use super::Selector;
use crate::inst::{Alu, Cond, Conversion, FloatBinary, FloatUnary, Op, Operand, Precision};

impl Selector<'_> {
    fn precision(&self, value: Value) -> Precision {
        if self.function.ty(value) == Type::F64 { Precision::Double } else { Precision::Single }
    }

    pub(super) fn float(&mut self, value: Value) -> bool {
        let (op, args) = self.def(value);
        let (rd, precision) = (self.reg(value), self.precision(value));
        let unary = |this: &mut Self, op| Op::FloatUnary { op, precision, rd, rm: this.reg(args[0]) };
        let binary =
            |this: &mut Self, op| Op::FloatBinary { op, precision, rd, rn: this.reg(args[0]), rm: this.reg(args[1]) };
        let selected = match (op, self.function.ty(value), self.function.ty(args[0])) {
            (ir::Op::FAdd, ..) => binary(self, FloatBinary::Add),
            (ir::Op::FSub, ..) => binary(self, FloatBinary::Sub),
            (ir::Op::FMul, ..) => binary(self, FloatBinary::Mul),
            (ir::Op::FDiv, ..) => binary(self, FloatBinary::Div),
            (ir::Op::FAbs, ..) => unary(self, FloatUnary::Abs),
            (ir::Op::FNeg, ..) => unary(self, FloatUnary::Neg),
            (ir::Op::FSqrt, ..) => unary(self, FloatUnary::Sqrt),
            (ir::Op::FCeil, ..) => unary(self, FloatUnary::Ceil),
            (ir::Op::FFloor, ..) => unary(self, FloatUnary::Floor),
            (ir::Op::FTrunc, ..) => unary(self, FloatUnary::Trunc),
            (ir::Op::FNearest, ..) => unary(self, FloatUnary::Nearest),
            (ir::Op::Select, ..) => {
                let (then, otherwise) = (self.reg(args[1]), self.reg(args[2]));
                Op::FloatSelect { cond: self.condition(args[0]), precision, rd, then, otherwise }
            }
            (ir::Op::Promote | ir::Op::Demote, ..) => {
                let op = if op == ir::Op::Promote { Conversion::Widen } else { Conversion::Narrow };
                Op::Convert { op, precision: Precision::Double, rd, rm: self.reg(args[0]) }
            }
            (ir::Op::ToIntS | ir::Op::ToIntU, Type::I32, _) => {
                let op = if op == ir::Op::ToIntS { Conversion::ToSigned } else { Conversion::ToUnsigned };
                let (single, rm) = (self.code.new_reg(Class::Single), self.reg(args[0]));
                self.emit(Op::Convert { op, precision: self.precision(args[0]), rd: single, rm });
                Op::Transfer { rd, rm: single }
            }
            (ir::Op::ToFloatS | ir::Op::ToFloatU, _, Type::I32) => {
                let op = if op == ir::Op::ToFloatS { Conversion::FromSigned } else { Conversion::FromUnsigned };
                let word = self.reg(args[0]);
                Op::Convert { op, precision, rd, rm: self.transfer(Class::Single, word) }
            }
            (ir::Op::ToF16, ..) => self.f16_of(rd, args[0]),
            (ir::Op::FromF16, ..) => {
                let word = self.reg(args[0]);
                Op::Convert { op: Conversion::FromF16, precision, rd, rm: self.transfer(Class::Single, word) }
            }
            (ir::Op::Bitcast, Type::F32 | Type::I32, _) => Op::Transfer { rd, rm: self.reg(args[0]) },
            (ir::Op::Bitcast, Type::F64, _) => {
                Op::ToDouble { rd, lo: self.part(args[0], 0), hi: self.part(args[0], 1) }
            }
            (ir::Op::Bitcast, Type::I64, _) => {
                Op::FromDouble { lo: rd, hi: self.part(value, 1), rm: self.reg(args[0]) }
            }
            _ => return false,
        };
        self.emit(selected);
        true
    }

    /// Converts an f32 to an f16. One mask clears both the upper 16 bits and a NaN's payload.
    fn f16_of(&mut self, rd: Reg, float: Value) -> Op {
        let (precision, single, rm) = (Precision::Single, self.code.new_reg(Class::Single), self.reg(float));
        self.emit(Op::Convert { op: Conversion::ToF16, precision, rd: single, rm });
        self.emit(Op::FloatCompare { precision, rn: rm, rm: Some(rm) });
        let (word, kept) = (self.transfer(Class::Int, single), self.temp());
        self.emit(Op::FloatFlags);
        self.emit(Op::Select { cond: Cond::Eq, rd: kept, then: Operand::Imm(0xffff), otherwise: Operand::Imm(0xfe00) });
        Op::alu(Alu::And, rd, word, Operand::Reg(kept))
    }

    /// A copy of the word in `rm`, in a register of the other bank.
    pub(super) fn transfer(&mut self, class: Class, rm: Reg) -> Reg {
        let rd = self.code.new_reg(class);
        self.emit(Op::Transfer { rd, rm });
        rd
    }

    /// Every condition but `Ne` is false for unordered operands, as the IR's comparisons are, so inverting it is exact.
    pub(super) fn float_condition(&mut self, comparison: Value) -> Cond {
        let (op, args) = self.def(comparison);
        let is_zero = |value| self.function.as_constant(value) == Some(0);
        let swap = is_zero(args[0]);
        let (left, right) = if swap { (args[1], args[0]) } else { (args[0], args[1]) };
        let rm = (!is_zero(right)).then(|| self.reg(right));
        let rn = self.reg(left);
        self.emit(Op::FloatCompare { precision: self.precision(left), rn, rm });
        self.emit(Op::FloatFlags);
        match (op, swap) {
            (ir::Op::FEq, _) => Cond::Eq,
            (ir::Op::FLt, false) => Cond::Mi,
            (ir::Op::FLt, true) => Cond::Gt,
            (ir::Op::FLe, false) => Cond::Ls,
            (ir::Op::FLe, true) => Cond::Ge,
            _ => Cond::Ne,
        }
    }
}
