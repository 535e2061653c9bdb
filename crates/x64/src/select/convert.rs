//! Conversions between integers and floats. The machine has only signed ones, which do not saturate.

use planish_ir::{Op, Type, Value};
use planish_mach::Reg;

use super::{Selector, class_of};
use crate::effects;
use crate::inst::Size::{Dword, Qword};
use crate::inst::{Alu, Cond, FloatAlu, Inst, Mem, Operand, Precision, Shift, Size, Target};

/// `2 ** exponent` in memory.
fn power_of_two(precision: Precision, exponent: u32) -> Operand {
    let bits = match precision {
        Precision::Single => u64::from(127 + exponent) << 23,
        Precision::Double => u64::from(1023 + exponent) << 52,
    };
    Mem::rip(Target::Literal(bits)).into()
}

impl Selector<'_> {
    pub(super) fn convert(&mut self, value: Value) -> bool {
        let (op, &[a]) = self.def(value) else { return false };
        if op == Op::Bitcast && self.extract_cast(value, a) {
            return true;
        }
        let (dst, to, from) = (self.reg(value), self.ty(value), self.ty(a));
        let precision = Precision::of(to);
        let inst = match op {
            Op::Bitcast => match self.absorb_load(a, Size::of(to)) {
                Some(mem) => effects::load(class_of(to), Size::of(to), dst, mem.into()),
                None if to.is_float() => Inst::FloatOfBits { precision, dst, src: self.source(a) },
                None => Inst::FloatBits { precision, dst, src: self.reg(a) },
            },
            Op::ToIntS => self.truncate_signed(dst, to, a),
            Op::ToIntU => self.truncate_unsigned(dst, to, a),
            Op::ToFloatU if from == Type::I64 => self.float_of_u64(dst, to, a),
            // An unsigned i32 is a signed i64 as it lies in its register.
            Op::ToFloatU => {
                Inst::ToFloat { precision, size: Qword, dst, lanes: self.constant(to, 0), src: self.reg(a) }
            }
            Op::ToFloatS => {
                Inst::ToFloat { precision, size: Size::of(from), dst, lanes: self.constant(to, 0), src: self.source(a) }
            }
            _ => return false,
        };
        self.emit(inst);
        true
    }

    /// A value below the range already converts to the minimum, so only large values and NaNs need fixing.
    fn truncate_signed(&mut self, dst: Reg, to: Type, a: Value) -> Inst {
        let (precision, size, src) = (Precision::of(self.ty(a)), Size::of(to), self.reg(a));
        let plain = self.compute(to, |dst| Inst::ToInt { precision, size, dst, src });
        self.emit(Inst::FloatCompare { precision, a: src, b: power_of_two(precision, to.bits() - 1) });
        let then = self.constant(to, to.mask() >> 1).into();
        let otherwise = self.compute(to, |dst| Inst::Select { cond: Cond::Ae, size, dst, then, otherwise: plain });
        Inst::Select { cond: Cond::P, size, dst, then: self.constant(to, 0).into(), otherwise }
    }

    fn truncate_unsigned(&mut self, dst: Reg, to: Type, a: Value) -> Inst {
        let (from, precision) = (self.ty(a), Precision::of(self.ty(a)));
        let (a, zero) = (self.reg(a), self.constant(from, 0).into());
        // This takes a NaN to zero too.
        let src = self.compute(from, |dst| Inst::FloatAlu { op: FloatAlu::Max, precision, dst, a, b: zero });
        let mut plain = self.compute(Type::I64, |dst| Inst::ToInt { precision, size: Qword, dst, src });
        if to == Type::I64 {
            // From 2 ** 63 up, the conversion gave only the top bit. The other bits come from converting the excess.
            let top = power_of_two(precision, 63);
            let excess = self.compute(from, |dst| Inst::FloatAlu { op: FloatAlu::Sub, precision, dst, a: src, b: top });
            let rest = self.compute(to, |dst| Inst::ToInt { precision, size: Qword, dst, src: excess });
            let mask = self.compute(to, |dst| Inst::Shift { op: Shift::Sar, size: Qword, dst, src: plain, count: 63 });
            let rest = self.wide_alu(Alu::And, rest, mask.into());
            plain = self.wide_alu(Alu::Or, plain, rest.into());
        }
        self.emit(Inst::FloatCompare { precision, a: src, b: power_of_two(precision, to.bits()) });
        Inst::Select {
            cond: Cond::Ae,
            size: Size::of(to),
            dst,
            then: self.constant(to, u64::MAX).into(),
            otherwise: plain,
        }
    }

    /// A number with its top bit set is halved, with its lowest bit kept for the rounding, and doubled afterward.
    fn float_of_u64(&mut self, dst: Reg, to: Type, a: Value) -> Inst {
        let (precision, size, src, lanes) = (Precision::of(to), Qword, self.reg(a), self.constant(to, 0));
        let half = self.compute(Type::I64, |dst| Inst::Shift { op: Shift::Shr, size, dst, src, count: 1 });
        let odd =
            self.compute(Type::I32, |dst| Inst::Alu { op: Alu::And, size: Dword, dst, a: src, b: Operand::Imm(1) });
        let then = self.wide_alu(Alu::Or, half, odd.into()).into();
        self.emit(Inst::test(size, src));
        let src = self.compute(Type::I64, |dst| Inst::Select { cond: Cond::S, size, dst, then, otherwise: src });
        let a = self.compute(to, |dst| Inst::ToFloat { precision, size, dst, lanes, src });
        let twice = self.compute(to, |dst| Inst::FloatAlu { op: FloatAlu::Add, precision, dst, a, b: a.into() });
        Inst::FloatSelect { cond: Cond::S, precision, dst, then: twice, otherwise: a }
    }

    fn wide_alu(&mut self, op: Alu, a: Reg, b: Operand) -> Reg {
        self.compute(Type::I64, |dst| Inst::Alu { op, size: Qword, dst, a, b })
    }
}
