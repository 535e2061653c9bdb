//! Comparisons. The flags are set right before each instruction that reads them.

use planish_ir::{self as ir, Trap, Type, Value};
use planish_mach::{Reg, RegSet};

use super::Selector;
use super::operand::{is_immediate, one_move_makes};
use crate::inst::{Alu, Cond, Flags, Op, Operand, Shift, Test};
use crate::regs::SP;

/// The condition that holds of `b, a` when `cond` holds of `a, b`.
pub fn swapped(cond: Cond) -> Cond {
    match cond {
        Cond::Lo => Cond::Hi,
        Cond::Ls => Cond::Hs,
        Cond::Lt => Cond::Gt,
        Cond::Le => Cond::Ge,
        Cond::Hi => Cond::Lo,
        Cond::Hs => Cond::Ls,
        Cond::Gt => Cond::Lt,
        Cond::Ge => Cond::Le,
        other => other,
    }
}

/// An equivalent comparison with the adjacent constant: `x < 5` is `x <= 4`.
pub fn neighbour(cond: Cond, bits: u32) -> Option<(Cond, u32)> {
    let signed = bits as i32;
    Some(match cond {
        Cond::Lo => (Cond::Ls, bits.checked_sub(1)?),
        Cond::Hs => (Cond::Hi, bits.checked_sub(1)?),
        Cond::Ls => (Cond::Lo, bits.checked_add(1)?),
        Cond::Hi => (Cond::Hs, bits.checked_add(1)?),
        Cond::Lt => (Cond::Le, signed.checked_sub(1)? as u32),
        Cond::Ge => (Cond::Gt, signed.checked_sub(1)? as u32),
        Cond::Le => (Cond::Lt, signed.checked_add(1)? as u32),
        Cond::Gt => (Cond::Ge, signed.checked_add(1)? as u32),
        _ => return None,
    })
}

/// A comparison with a constant that needs no register for it.
fn with_immediate(cond: Cond, bits: u32) -> Option<(Cond, Test, u32)> {
    let forms = [Some((cond, bits)), neighbour(cond, bits)].into_iter().flatten();
    let direct = forms.clone().filter(|&(_, bits)| is_immediate(bits)).min_by_key(|&(_, bits)| bits);
    // `cmn` of -k sets the flags as `cmp` of k does, but for 0 and the least integer, which are immediates.
    let negated = || forms.clone().find(|&(_, bits)| is_immediate(bits.wrapping_neg()));
    (direct.map(|(cond, bits)| (cond, Test::Cmp, bits)))
        .or_else(|| negated().map(|(cond, bits)| (cond, Test::Cmn, bits.wrapping_neg())))
}

impl Selector<'_> {
    /// Sets the flags, and returns the condition under which the i32 `value` is not zero.
    pub(super) fn condition(&mut self, value: Value) -> Cond {
        let (op, args) = self.def(value);
        let cond = match op {
            ir::Op::Eq if self.constant_of(args[1]) == Some(0) && self.function.ty(args[1]) == Type::I32 => {
                return match self.def(args[0]).0.is_float_comparison() {
                    true => self.float_condition(args[0]).inverse(),
                    false => self.nonzero(args[0]).inverse(),
                };
            }
            ir::Op::StackCheck => {
                let limit = self.reg(args[0]);
                self.emit(Op::cmp(SP, Operand::Reg(limit)));
                return Cond::Lo;
            }
            ir::Op::Eq => Cond::Eq,
            ir::Op::Ne => Cond::Ne,
            ir::Op::LtS => Cond::Lt,
            ir::Op::LeS => Cond::Le,
            ir::Op::LtU => Cond::Lo,
            ir::Op::LeU => Cond::Ls,
            _ if op.is_float_comparison() => return self.float_condition(value),
            _ => return self.nonzero(value),
        };
        match self.function.ty(args[0]) {
            Type::I64 => self.compare_wide(cond, args[0], args[1]),
            _ if cond == Cond::Lt
                && self.constant_of(args[1]) == Some(0)
                && let Some((pointer, offset)) =
                    self.as_field_address(args[0]).filter(|it| !self.is_near(args[0]) && is_immediate(it.1.into())) =>
            {
                let rn = self.reg(pointer);
                self.emit(Op::Test { op: Test::Cmn, rn, src: Operand::Imm(offset.into()) });
                Cond::Mi
            }
            _ if cond == Cond::Ne && self.constant_of(args[1]) == Some(0) => self.nonzero(args[0]),
            _ => self.compare(cond, args[0], args[1]),
        }
    }

    fn nonzero(&mut self, value: Value) -> Cond {
        let Some((ir::Op::And, &[a, b])) = self.sole_def(value) else {
            let rn = self.reg(value);
            self.emit(Op::cmp(rn, Operand::Imm(0)));
            return Cond::Ne;
        };
        let (a, b) = self.commuted(a, b);
        let rn = self.reg(a);
        // A shift into a spare register is half the size of `tst`, and needs no immediate.
        let by_shift = match self.constant_of(b).filter(|&mask| self.for_size || !is_immediate(mask)) {
            Some(mask @ 1..0x8000_0000) if (mask + 1).is_power_of_two() => Some((mask.leading_zeros(), Cond::Ne)),
            Some(mask @ 1..0x8000_0000) if mask.is_power_of_two() => Some((mask.leading_zeros(), Cond::Mi)),
            _ => None,
        };
        let (op, cond) = match by_shift {
            Some((count, cond)) => {
                let src = Operand::Shifted(rn, Shift::Lsl, count as u8);
                (Op::Mov { flags: Flags::Set, rd: self.temp(), src }, cond)
            }
            None => (Op::Test { op: Test::Tst, rn, src: self.operand(b) }, Cond::Ne),
        };
        self.emit(op);
        cond
    }

    fn compare(&mut self, cond: Cond, a: Value, b: Value) -> Cond {
        let (left, right) = self.commuted(a, b);
        let cond = if left == a { cond } else { swapped(cond) };
        if let Some((cond, op, imm)) = self.constant_of(right).and_then(|bits| with_immediate(cond, bits)) {
            let rn = self.reg(left);
            self.emit(Op::Test { op, rn, src: Operand::Imm(imm) });
            // Testing only N or Z lets `reuse-flags` take the flags from the instruction that computed the operand.
            return match (cond, imm) {
                (Cond::Lt, 0) => Cond::Mi,
                (Cond::Ge, 0) => Cond::Pl,
                (Cond::Hi, 0) => Cond::Ne,
                (Cond::Ls, 0) => Cond::Eq,
                _ => cond,
            };
        }
        let src = self.shifted(right);
        let rn = if matches!(src, Operand::Reg(_)) { self.base(left) } else { self.reg(left) };
        self.emit(Op::cmp(rn, src));
        cond
    }

    fn compare_wide(&mut self, cond: Cond, a: Value, b: Value) -> Cond {
        if matches!(cond, Cond::Eq | Cond::Ne) {
            let differences = [0, 1].map(|word| {
                let (rd, rn, src) = (self.temp(), self.part(a, word), self.word_operand(b, word));
                self.emit(Op::alu(Alu::Eor, rd, rn, src));
                rd
            });
            let (rd, [rn, rm]) = (self.temp(), differences);
            self.emit(Op::Alu { op: Alu::Orr, flags: Flags::Set, rd, rn, src: Operand::Reg(rm) });
            return cond;
        }
        // A subtraction with borrow gives no zero flag for the whole, so only "less" and its opposite work.
        let (cond, a, b) = if matches!(cond, Cond::Lo | Cond::Lt) { (cond, a, b) } else { (swapped(cond), b, a) };
        let (rn, src) = (self.part(a, 0), self.word_operand(b, 0));
        self.emit(Op::cmp(rn, src));
        let (rd, rn, src) = (self.temp(), self.part(a, 1), self.word_operand(b, 1));
        self.emit(Op::Alu { op: Alu::Sbc, flags: Flags::Set, rd, rn, src });
        cond
    }

    /// A comparison whose 0 or 1 is needed in a register.
    pub(super) fn comparison(&mut self, value: Value) -> bool {
        let (rd, cond) = (self.reg(value), self.condition(value));
        self.emit(Op::Select { cond, rd, then: Operand::Imm(1), otherwise: Operand::Imm(0) });
        true
    }

    pub(super) fn choose(&mut self, rd: Reg, condition: Value, then: Value, otherwise: Value) -> Op {
        let [then, otherwise] = [then, otherwise].map(|arm| match self.constant_of(arm) {
            Some(bits) if one_move_makes(bits) => Operand::Imm(bits),
            _ => match self.as_shift(arm).filter(|_| self.uses[arm].all == 1) {
                Some(_) => self.shifted(arm),
                None => Operand::Reg(self.reg(arm)),
            },
        });
        Op::Select { cond: self.condition(condition), rd, then, otherwise }
    }

    /// An address as a pointer plus an offset, if the sum serves only its check.
    fn as_field_address(&self, address: Value) -> Option<(Value, u16)> {
        let is_worthwhile = self.uses[address].all == 1 && !self.for_size;
        self.program.runtime.memories.as_field(self.function, address).filter(|_| is_worthwhile)
    }

    /// For size, a limit is a constant like any other, which the allocator may keep in a register.
    pub(super) fn trap_if(&mut self, condition: Value, trap: Trap) -> bool {
        if let (Trap::MemoryOutOfBounds, (ir::Op::LtU, &[limit, address])) = (trap, self.def(condition))
            && self.function.ty(limit) == Type::I32
            && let Some(limit) = self.constant_of(limit)
            && let (pointer, offset) =
                self.as_field_address(address).filter(|it| u32::from(it.1) < limit).unwrap_or((address, 0))
            && (offset != 0 || (with_immediate(Cond::Hi, limit).is_none() && !self.for_size))
        {
            let rn = self.reg(pointer);
            self.emit(Op::Check { rn, offset, limit, free: RegSet::EMPTY, hot: false });
        } else {
            let cond = self.condition(condition);
            self.emit(Op::Trap(Some(cond), trap));
        }
        true
    }
}
