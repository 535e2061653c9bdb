//! Comparisons. The flags are set right before each instruction that reads them.

use planish_ir::{Op, Trap, Type, Value, VectorOp};

use super::Selector;
use crate::inst::{Cond, Inst, Operand, Precision, Predicate, Size};
use crate::regs::RSP;

/// The condition that holds of `b, a` when `cond` holds of `a, b`.
fn swapped(cond: Cond) -> Cond {
    match cond {
        Cond::B => Cond::A,
        Cond::Be => Cond::Ae,
        Cond::L => Cond::G,
        Cond::Le => Cond::Ge,
        other => other,
    }
}

impl Selector<'_> {
    /// Sets the flags, and returns the condition under which the i32 `value` is not zero.
    pub(super) fn condition(&mut self, value: Value) -> Cond {
        let op = self.function.op(value);
        if !(op.is_int_comparison() || op.is_float_comparison() || op == Op::StackCheck) || !self.is_near(value) {
            return self.nonzero(value);
        }
        // Each use repeats the comparison, so with several uses none may fold its loads.
        let now = self.now;
        self.now = now.filter(|_| self.uses[value].all == 1);
        let cond = self.compare(value);
        self.now = now;
        cond
    }

    fn compare(&mut self, value: Value) -> Cond {
        let (op, args) = self.def(value);
        if let Op::Vector(test, lanes) = op {
            return self.test_lanes(test == VectorOp::AllTrue, lanes, args[0]);
        }
        if op == Op::StackCheck {
            let limit = self.rm(args[0]);
            self.emit(Inst::Compare { size: Size::Qword, a: RSP.into(), b: limit });
            return Cond::B;
        }
        let (a, b) = (args[0], args[1]);
        let cond = match op {
            Op::Eq => Cond::E,
            Op::Ne => Cond::Ne,
            Op::LtS => Cond::L,
            Op::LeS => Cond::Le,
            Op::LtU => Cond::B,
            Op::LeU => Cond::Be,
            _ => return self.compare_floats(op, a, b),
        };
        if let Some(cond) =
            self.compare_narrow_load(cond, a, b).or_else(|| self.compare_narrow_load(swapped(cond), b, a))
        {
            return cond;
        }
        let (left, right) = self.commuted(a, b);
        let cond = if left == a { cond } else { swapped(cond) };
        let size = self.size(left);
        let (size, a, b) = match (self.immediate(right), cond) {
            (Some(0), Cond::Ne) => return self.nonzero(left),
            (Some(0), Cond::E) => return self.nonzero(left).inverse(),
            (Some(0), _) if self.absorbable(left).is_none_or(|access| access.bytes != size as u8) => {
                let reg = self.source(left);
                self.emit(Inst::test(size, reg));
                // Testing only the sign lets `reuse-flags` take the flags from the instruction that computed the value.
                return match cond {
                    Cond::L => Cond::S,
                    Cond::Ge => Cond::Ns,
                    _ => cond,
                };
            }
            (Some(constant), _) => (size, self.rm(left), Operand::Imm(constant)),
            (None, _) => (size, self.source(left).into(), self.rm(right)),
        };
        self.emit(Inst::Compare { size, a, b });
        cond
    }

    /// Compares memory at the width of a zero-extending load, if the other value has that width too.
    fn compare_narrow_load(&mut self, cond: Cond, load: Value, other: Value) -> Option<Cond> {
        let access = self.absorbable(load).filter(|access| !access.signed && access.bytes <= 2)?;
        let size = match (access.bytes, self.bound(other, 2), self.immediate(other)) {
            (1, ..0x100, _) => Size::Byte,
            // An immediate of 16 bits stalls some decoders.
            (2, ..0x80, _) | (2, ..0x10000, None) => Size::Word,
            _ => return None,
        };
        let a = self.absorb_load(load, size)?.into();
        let b = self.stored(other, size);
        self.emit(Inst::Compare { size, a, b });
        Some(match cond {
            Cond::L => Cond::B,
            Cond::Le => Cond::Be,
            Cond::G => Cond::A,
            Cond::Ge => Cond::Ae,
            other => other,
        })
    }

    /// Folds a load of any width into the current instruction.
    fn any_load(&mut self, value: Value) -> Option<(Size, Operand)> {
        let size = Size::from_bytes(self.absorbable(value)?.bytes)?;
        Some((size, self.absorb_load(value, size)?.into()))
    }

    fn nonzero(&mut self, value: Value) -> Cond {
        let inst = match self.sole_def(value) {
            Some((Op::And, &[a, b])) => return self.test_bits(a, b),
            Some((Op::Vector(VectorOp::AnyTrue | VectorOp::AllTrue, _), _)) => return self.compare(value),
            _ => match self.any_load(value) {
                Some((size, a)) => Inst::Compare { size, a, b: Operand::Imm(0) },
                None => Inst::test(self.size(value), self.source(value)),
            },
        };
        self.emit(inst);
        Cond::Ne
    }

    fn test_bits(&mut self, a: Value, b: Value) -> Cond {
        let ((a, b), size) = (self.commuted(a, b), self.size(a));
        let is_one = |value| self.immediate(value) == Some(1);
        let bit = [(a, b), (b, a)].into_iter().find_map(|(x, y)| match self.sole_def(x)? {
            (Op::Shl, &[one, count]) if is_one(one) && self.immediate(count).is_none() => Some((y, count)),
            (Op::ShrU | Op::ShrS, &[whole, count]) if is_one(y) && self.immediate(count).is_none() => {
                Some((whole, count))
            }
            _ => None,
        });
        let loaded = self.absorbable(a).map(|access| access.bytes);
        let inst = match (bit, self.function.as_constant(b)) {
            (Some((whole, count)), _) => {
                Inst::BitTest { size, src: self.source(whole), bit: self.count(count, size).into() }
            }
            (_, Some(mask @ ..256)) if loaded.is_none_or(|bytes| bytes == 1) => {
                let a = self.absorb_load(a, Size::Byte).map_or_else(|| self.source(a).into(), Operand::Mem);
                Inst::Test { size: Size::Byte, a, b: Operand::Imm((mask as i8).into()) }
            }
            _ if let Some(mask) = self.immediate(b) => Inst::Test { size, a: self.rm(a), b: Operand::Imm(mask) },
            (_, Some(mask)) if mask.is_power_of_two() => {
                Inst::BitTest { size, src: self.source(a), bit: Operand::Imm(mask.trailing_zeros() as i32) }
            }
            _ => Inst::Test { size, a: self.rm(b), b: self.source(a).into() },
        };
        let cond = if matches!(inst, Inst::BitTest { .. }) { Cond::B } else { Cond::Ne };
        self.emit(inst);
        cond
    }

    fn compare_floats(&mut self, op: Op, a: Value, b: Value) -> Cond {
        let (ty, precision) = (self.ty(a), Precision::of(self.ty(a)));
        let cond = match op {
            // Only "above" and "above or equal" fail for a NaN.
            Op::FLt => Cond::A,
            Op::FLe => Cond::Ae,
            Op::FEq if a == b => Cond::Np,
            Op::FNe if a == b => Cond::P,
            // After `vucomiss`, no single condition tells equal from unordered.
            _ => {
                let (a, b, predicate) = (self.reg(a), self.rm(b), Predicate::Eq);
                let src = self.compute(ty, |dst| Inst::FloatMask { predicate, precision, dst, a, b });
                let mask = self.compute(ty.as_int(), |dst| Inst::FloatBits { precision, dst, src });
                self.emit(Inst::test(Size::Dword, mask));
                return if op == Op::FEq { Cond::Ne } else { Cond::E };
            }
        };
        let inst = Inst::FloatCompare { precision, a: self.reg(b), b: self.rm(a) };
        self.emit(inst);
        cond
    }

    /// A comparison whose 0 or 1 is needed in a register.
    pub(super) fn comparison(&mut self, value: Value) -> bool {
        // Other uses may have repeated the comparison with its operands in registers, so their loads must stay.
        self.now = self.now.filter(|_| self.uses[value].all == 1);
        let zero = self.compute(Type::I32, |dst| Inst::Constant { dst, bits: 0 });
        let (dst, cond) = (self.reg(value), self.compare(value));
        self.emit(Inst::SetIf { cond, dst, zero });
        true
    }

    pub(super) fn trap_if(&mut self, condition: Value, trap: Trap) -> bool {
        let cond = self.condition(condition);
        self.emit(Inst::Trap(Some(cond), trap));
        true
    }
}
