//! Comparisons. The flags are set right before the one instruction that reads them.

use planish_ir::{self as ir, Trap, Type, Value};
use planish_mach::{Reg, RegSet};

use super::Selector;
use crate::inst::{Alu, Cond, Flags, Op, Operand, Shift, Test};
use crate::regs::SP;
use crate::select::condition::{neighbour, swapped};
use crate::thumb1::inst::{alu, movs};
use crate::thumb1::limit::{self, LIMIT};

fn setting(op: Alu, rd: Reg, rn: Reg, src: Operand) -> Op {
    Op::Alu { op, flags: Flags::Set, rd, rn, src }
}

impl Selector<'_> {
    /// Sets the flags, and returns the condition under which the i32 `value` is not zero.
    pub(super) fn condition(&mut self, value: Value) -> Cond {
        let (op, args) = self.def(value);
        let cond = match op {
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
            _ => return self.nonzero(value),
        };
        match (cond, self.constant_of(args[1])) {
            _ if self.function.ty(args[0]) == Type::I64 => self.compare_wide(cond, args[0], args[1]),
            (Cond::Ne, Some(0)) => self.nonzero(args[0]),
            (Cond::Eq, Some(0)) => self.nonzero(args[0]).inverse(),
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
        let (shift, count, cond) = match self.constant_of(b) {
            Some(mask @ 1..0x8000_0000) if (mask + 1).is_power_of_two() => (Shift::Lsl, mask.leading_zeros(), Cond::Ne),
            Some(mask @ 1..0x8000_0000) if mask.is_power_of_two() => (Shift::Lsl, mask.leading_zeros(), Cond::Mi),
            Some(mask) if mask != u32::MAX && mask.wrapping_neg().is_power_of_two() => {
                (Shift::Lsr, mask.trailing_zeros(), Cond::Ne)
            }
            _ => {
                let src = Operand::Reg(self.reg(b));
                self.emit(Op::Test { op: Test::Tst, rn, src });
                return Cond::Ne;
            }
        };
        self.define(|rd| Op::Mov { flags: Flags::Set, rd, src: Operand::Shifted(rn, shift, count as u8) });
        cond
    }

    fn compare(&mut self, cond: Cond, a: Value, b: Value) -> Cond {
        let (left, right) = self.commuted(a, b);
        let (cond, rn) = (if left == a { cond } else { swapped(cond) }, self.base(left));
        let Some(bits) = self.constant_of(right) else {
            let src = Operand::Reg(self.base(right));
            self.emit(Op::cmp(rn, src));
            return cond;
        };
        // From the cheapest: an immediate, the limit register, a sum that sets the flags alike, a shifted byte.
        let cost = |&(_, bits): &(Cond, u32)| match bits {
            0..256 => bits,
            _ if Some(bits) == self.limit => 256,
            _ if bits.wrapping_neg() < 8 => 257,
            _ if bits >> bits.trailing_zeros() < 256 => 258,
            _ => 259,
        };
        let (cond, bits) =
            [(cond, bits)].into_iter().chain(neighbour(cond, bits)).min_by_key(cost).expect("there is one");
        let op = match bits {
            256.. if Some(bits) == self.limit => Op::cmp(rn, Operand::Reg(LIMIT)),
            256.. if bits.wrapping_neg() < 8 => setting(Alu::Add, self.temp(), rn, Operand::Imm(bits.wrapping_neg())),
            _ => Op::cmp(rn, self.byte_or_reg(bits)),
        };
        self.emit(op);
        // Testing only N or Z lets `reuse-flags` take the flags from the instruction that computed the operand.
        match (cond, bits) {
            (Cond::Lt, 0) => Cond::Mi,
            (Cond::Ge, 0) => Cond::Pl,
            (Cond::Hi, 0) => Cond::Ne,
            (Cond::Ls, 0) => Cond::Eq,
            _ => cond,
        }
    }

    pub(super) fn word_operand(&mut self, value: Value, word: usize) -> Operand {
        match self.constant_word(value, word) {
            Some(bits) => self.byte_or_reg(bits),
            None => Operand::Reg(self.part(value, word)),
        }
    }

    fn compare_wide(&mut self, cond: Cond, a: Value, b: Value) -> Cond {
        if matches!(cond, Cond::Eq | Cond::Ne) {
            let [rn, rm] = [0, 1].map(|word| {
                let (rn, rm) = (self.part(a, word), self.part(b, word));
                self.compute(Alu::Sub, rn, rm)
            });
            self.define(|rd| setting(Alu::Orr, rd, rn, Operand::Reg(rm)));
            return cond;
        }
        // A subtraction with borrow gives no zero flag for the whole, so only "less" and its opposite work.
        let (cond, a, b) = if matches!(cond, Cond::Lo | Cond::Lt) { (cond, a, b) } else { (swapped(cond), b, a) };
        let (rn, src) = (self.part(a, 0), self.word_operand(b, 0));
        self.emit(Op::cmp(rn, src));
        let (rn, rm) = (self.part(a, 1), self.part(b, 1));
        self.define(|rd| setting(Alu::Sbc, rd, rn, Operand::Reg(rm)));
        cond
    }

    /// A comparison whose 0 or 1 is needed in a register. Most take it from the carry, with no branch.
    pub(super) fn comparison(&mut self, value: Value) {
        let (rd, (op, args)) = (self.reg(value), self.def(value));
        let (a, b) = (args[0], args[1]);
        let last = match op {
            _ if self.function.ty(a) == Type::I64 => self.by_branch(rd, value),
            ir::Op::Eq => {
                let difference = self.difference(a, b);
                let negated = self.define(|rd| setting(Alu::Rsb, rd, difference, Operand::Imm(0)));
                alu(Alu::Adc, rd, negated, Operand::Reg(difference))
            }
            ir::Op::Ne => {
                let difference = self.difference(a, b);
                let less = self.define(|rd| setting(Alu::Sub, rd, difference, Operand::Imm(1)));
                alu(Alu::Sbc, rd, difference, Operand::Reg(less))
            }
            ir::Op::LtS if self.constant_of(b) == Some(0) => movs(rd, Operand::Shifted(self.reg(a), Shift::Lsr, 31)),
            ir::Op::LtU => alu(Alu::Rsb, rd, self.borrow(a, b), Operand::Imm(0)),
            ir::Op::LeU => alu(Alu::Add, rd, self.borrow(b, a), Operand::Imm(1)),
            _ => self.by_branch(rd, value),
        };
        self.emit(last);
    }

    fn difference(&mut self, a: Value, b: Value) -> Reg {
        let (a, b) = self.commuted(a, b);
        match (self.reg(a), self.word_operand(b, 0)) {
            (rn, Operand::Imm(0)) => rn,
            (rn, src) => self.define(|rd| alu(Alu::Sub, rd, rn, src)),
        }
    }

    /// -1 if `a` is below `b`, and otherwise 0.
    fn borrow(&mut self, a: Value, b: Value) -> Reg {
        let (rn, src) = (self.reg(a), self.word_operand(b, 0));
        let difference = self.define(|rd| setting(Alu::Sub, rd, rn, src));
        self.compute(Alu::Sbc, difference, difference)
    }

    fn by_branch(&mut self, rd: Reg, comparison: Value) -> Op {
        let otherwise = Operand::Reg(self.define(|rd| movs(rd, Operand::Imm(0))));
        Op::Select { cond: self.condition(comparison), rd, then: Operand::Imm(1), otherwise }
    }

    /// Only `then` may be an immediate, since setting one destroys the flags.
    pub(super) fn choose(&mut self, rd: Reg, condition: Value, then: Value, otherwise: Value) -> Op {
        let is_byte = |value| self.constant_of(value).is_some_and(|bits| bits < 256);
        let inverts = is_byte(otherwise) && !is_byte(then);
        let (then, otherwise) = if inverts { (otherwise, then) } else { (then, otherwise) };
        let otherwise = Operand::Reg(match self.constant_of(otherwise) {
            Some(bits @ 0..256) => self.define(|rd| movs(rd, Operand::Imm(bits))),
            _ => self.reg(otherwise),
        });
        let (then, cond) = (self.word_operand(then, 0), self.condition(condition));
        Op::Select { cond: if inverts { cond.inverse() } else { cond }, rd, then, otherwise }
    }

    pub(super) fn trap_if(&mut self, inst: Value, trap: Trap) {
        let op = match (limit::as_check(self.function, inst), self.limit) {
            (Some((limit, address)), Some(held)) if !self.for_size && limit != held && limit::is_near(held, limit) => {
                // A sum that serves only its check is left to the stub.
                let field = self.program.runtime.memories.as_field(self.function, address);
                let fits = |&(_, offset): &(Value, u16)| {
                    self.uses[address].all == 1 && u32::from(offset) <= (limit - held).min(255)
                };
                let (pointer, offset) = field.filter(fits).unwrap_or((address, 0));
                Op::Check { rn: self.reg(pointer), offset, limit, free: RegSet::EMPTY, hot: false }
            }
            _ => Op::Trap(Some(self.condition(self.function.args(inst)[0])), trap),
        };
        self.emit(op);
    }
}
