//! Conditions: as the tests of branches, choices and traps, and as numbers.

use planish_ir::{self as ir, Trap, Value};
use planish_mach::select::Select as _;
use planish_mach::{Class, Reg};

use super::Selector;
use crate::immediate::fits;
use crate::inst::{Arm, Inst, is_set};
use crate::op::{Alu, Cond, Op, Test};
use crate::regs::{SP, ZERO};
use crate::spec::LIMIT_BITS;

impl Selector<'_> {
    /// The test that an i32 is not zero. A branch compares at no cost, so a comparison is repeated for each.
    pub(super) fn test(&mut self, condition: Value) -> Test {
        let (op, args) = self.def(condition);
        let is_folded = self.uses[condition].all == 1 || self.is_near(condition);
        let (cond, a, b) = match (op, args) {
            (ir::Op::StackCheck, &[limit]) => return Test::new(Cond::Ltu, SP, self.source(limit)),
            (ir::Op::FNe, &[a, b]) if self.sole_def(condition).is_some() => {
                return is_set(self.are_equal(a, b)).inverse();
            }
            (ir::Op::Ne, &[a, b]) if is_folded && self.constant_of(b) == Some(0) => return self.test_bits(a),
            (ir::Op::Eq, &[a, b]) if is_folded && self.constant_of(b) == Some(0) => return self.test_bits(a).inverse(),
            (ir::Op::Eq, &[a, b]) if is_folded => (Cond::Eq, a, b),
            (ir::Op::Ne, &[a, b]) if is_folded => (Cond::Ne, a, b),
            // These two need no constant in a register.
            (ir::Op::LtS, &[a, b]) if is_folded && self.constant_of(b) == Some(1) => {
                return Test::new(Cond::Ge, ZERO, self.source(a));
            }
            (ir::Op::LeS, &[a, b]) if is_folded && self.constant_of(a) == Some(1) => {
                return Test::new(Cond::Lt, ZERO, self.source(b));
            }
            (ir::Op::LtS, &[a, b]) if is_folded => (Cond::Lt, a, b),
            (ir::Op::LtU, &[a, b]) if is_folded => (Cond::Ltu, a, b),
            (ir::Op::LeS, &[a, b]) if is_folded => (Cond::Ge, b, a),
            (ir::Op::LeU, &[a, b]) if is_folded => (Cond::Geu, b, a),
            _ => return self.test_bits(condition),
        };
        Test::new(cond, self.source(a), self.source(b))
    }

    /// The test that a value is not zero. A shift can stand for a mask that no immediate holds.
    fn test_bits(&mut self, value: Value) -> Test {
        if let Some((ir::Op::And, &[bits, mask])) = self.sole_def(value)
            && let Some(mask) = self.constant_of(mask).filter(|&mask| !fits(mask)).map(i32::cast_unsigned)
        {
            let shifted = |this: &mut Self, op, count: u32| {
                let rs = this.source(bits);
                if count == 0 { rs } else { this.computed(|rd| Op::imm(op, rd, rs, count as i32)) }
            };
            if mask.is_power_of_two() {
                return Test::new(Cond::Lt, shifted(self, Alu::Sll, mask.leading_zeros()), ZERO);
            } else if mask.wrapping_add(1).is_power_of_two() {
                return is_set(shifted(self, Alu::Sll, mask.leading_zeros()));
            } else if mask.wrapping_neg().is_power_of_two() {
                return is_set(shifted(self, Alu::Srl, mask.trailing_zeros()));
            }
        }
        is_set(self.source(value))
    }

    /// A bounds check, or a test of an address's sign, that nearly always passes if a value is within the limit register.
    fn quick_check(&mut self, condition: Value) -> Option<Inst> {
        let held = self.pinned.limit.filter(|_| self.for_speed && !self.rare[self.block])?;
        let (address, beyond) = match self.def(condition) {
            (ir::Op::LtU, &[limit, address]) => {
                let beyond = self.constant_of(limit)?.cast_unsigned().checked_sub(held);
                (address, Some(beyond.filter(|&beyond| beyond <= held >> (LIMIT_BITS - 2))?))
            }
            (ir::Op::LtS, &[address, zero]) if self.constant_of(zero) == Some(0) => (address, None),
            _ => return None,
        };
        // The pointer to a structure can be tested in place of the address of its field.
        let room = beyond.unwrap_or(i32::MAX.cast_unsigned().saturating_sub(held));
        let field = self.program.runtime.memories.as_field(self.function, address);
        let field = field.filter(|&(_, offset)| u32::from(offset) <= room && !self.is_wanted(address));
        let (pointer, offset) = field.unwrap_or((address, 0));
        let is_plain = self.function.ty(address) != ir::Type::I32 || (offset == 0 && beyond.is_none_or(|it| it == 0));
        (!is_plain).then(|| Inst::Check { rs: self.source(pointer), offset, beyond })
    }

    pub(super) fn trap_if(&mut self, condition: Value, trap: Trap) {
        if trap == Trap::MemoryOutOfBounds
            && let Some(check) = self.quick_check(condition)
        {
            return self.emit(check);
        }
        let test = self.test(condition);
        self.emit(Inst::Trap(Some(test), trap));
    }

    pub(super) fn select(&mut self, value: Value) {
        let (class, args) = (self.class(value), self.function.args(value));
        let mut arm = |arm: Value| match self.constant_of(arm).filter(|&imm| class == Class::Int && fits(imm)) {
            Some(imm) => Arm::Imm(imm as i16),
            None => Arm::Reg(self.reg(arm)),
        };
        let (then, otherwise) = (arm(args[1]), arm(args[2]));
        let (test, rd) = (self.test(args[0]), self.reg(value));
        self.emit(Inst::Select { class, test, rd, then, otherwise });
    }

    /// The last instruction of those that make a comparison of integers 0 or 1.
    pub(super) fn comparison(&mut self, rd: Reg, op: ir::Op, a: Value, b: Value) -> Op {
        let (less, highest) =
            if matches!(op, ir::Op::LtS | ir::Op::LeS) { (Alu::Slt, i32::MAX) } else { (Alu::Sltu, -1) };
        let successor = |this: &Self, value| {
            this.constant_of(value).filter(|&it| it != highest).map(|it| it.wrapping_add(1)).filter(|&it| fits(it))
        };
        let negated = |this: &mut Self, opposite: Op| {
            this.emit(opposite);
            let (Op::Reg { rd: rs, .. } | Op::Imm { rd: rs, .. }) = opposite else {
                unreachable!("it sets a register")
            };
            Op::imm(Alu::Xor, rd, rs, 1)
        };
        match op {
            ir::Op::Eq | ir::Op::Ne => {
                let difference = match self.constant_of(b) {
                    Some(0) => self.source(a),
                    _ => {
                        let difference = self.temp();
                        let xor = self.binary(Alu::Xor, difference, a, b);
                        self.emit(xor);
                        difference
                    }
                };
                if op == ir::Op::Eq {
                    Op::imm(Alu::Sltu, rd, difference, 1)
                } else {
                    Op::reg(Alu::Sltu, rd, ZERO, difference)
                }
            }
            ir::Op::LtS if self.constant_of(b) == Some(0) => Op::imm(Alu::Srl, rd, self.source(a), 31),
            ir::Op::LtS | ir::Op::LtU => self.binary(less, rd, a, b),
            _ if let Some(bound) = successor(self, b) => Op::imm(less, rd, self.source(a), bound),
            _ => {
                let greater = self.temp();
                let opposite = self.binary(less, greater, b, a);
                negated(self, opposite)
            }
        }
    }
}
