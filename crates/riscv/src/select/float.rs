//! Operations of the F extension. Any NaN that its arithmetic gives is the canonical one, which WebAssembly always allows.

use planish_ir::{self as ir, Type, Value};
use planish_mach::Reg;

use super::Selector;
use crate::op::{Alu, FloatBinary, FloatUnary, Op};
use crate::regs::ZERO;

impl Selector<'_> {
    pub(super) fn float(&mut self, value: Value) -> bool {
        let ((op, args), rd) = (self.def(value), self.reg(value));
        // With one argument, both operands are that.
        let binary = |this: &mut Self, op| Op::FloatBinary {
            op,
            rd,
            rs1: this.reg(args[0]),
            rs2: this.reg(args[args.len() - 1]),
        };
        let unary = |this: &mut Self, op| Op::FloatUnary { op, rd, rs: this.reg(args[0]) };
        let last = match (op, self.function.ty(value), self.function.ty(args[0])) {
            (ir::Op::FAdd, ..) => binary(self, FloatBinary::Add),
            (ir::Op::FSub, ..) => binary(self, FloatBinary::Sub),
            (ir::Op::FMul, ..) => binary(self, FloatBinary::Mul),
            (ir::Op::FDiv, ..) => binary(self, FloatBinary::Div),
            (ir::Op::FCopysign, ..) => binary(self, FloatBinary::Sgnj),
            (ir::Op::FNeg, ..) => binary(self, FloatBinary::Sgnjn),
            (ir::Op::FAbs, ..) => binary(self, FloatBinary::Sgnjx),
            (ir::Op::FEq, ..) => binary(self, FloatBinary::Eq),
            (ir::Op::FLt, ..) => binary(self, FloatBinary::Lt),
            (ir::Op::FLe, ..) => binary(self, FloatBinary::Le),
            (ir::Op::FNe, ..) => Op::imm(Alu::Xor, rd, self.are_equal(args[0], args[1]), 1),
            (ir::Op::FSqrt, ..) => unary(self, FloatUnary::Sqrt),
            (ir::Op::ToFloatS, _, Type::I32) => unary(self, FloatUnary::FromSigned),
            (ir::Op::ToFloatU, _, Type::I32) => unary(self, FloatUnary::FromUnsigned),
            (ir::Op::Bitcast, Type::F32, _) => unary(self, FloatUnary::FromBits),
            (ir::Op::Bitcast, ..) => unary(self, FloatUnary::ToBits),
            // The conversions saturate as the IR's do, but give the greatest integer for a NaN.
            (ir::Op::ToIntS | ir::Op::ToIntU, Type::I32, _) => {
                let op = if op == ir::Op::ToIntS { FloatUnary::ToSigned } else { FloatUnary::ToUnsigned };
                let (rs, is_number) = (self.reg(args[0]), self.are_equal(args[0], args[0]));
                let mask = self.computed(|rd| Op::reg(Alu::Sub, rd, ZERO, is_number));
                Op::reg(Alu::And, rd, self.computed(|rd| Op::FloatUnary { op, rd, rs }), mask)
            }
            _ => return false,
        };
        self.emit(last);
        true
    }

    pub(super) fn are_equal(&mut self, a: Value, b: Value) -> Reg {
        let (rs1, rs2) = (self.reg(a), self.reg(b));
        self.computed(|rd| Op::FloatBinary { op: FloatBinary::Eq, rd, rs1, rs2 })
    }
}
