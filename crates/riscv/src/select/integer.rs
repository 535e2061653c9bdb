//! Integer arithmetic.

use planish_ir::{self as ir, Value};
use planish_mach::Reg;

use super::Selector;
use crate::immediate::fits;
use crate::inst::Inst;
use crate::millicode::Millicode;
use crate::op::{Alu, Op};
use crate::regs::{SP, ZERO};

impl Selector<'_> {
    pub(super) fn integer(&mut self, value: Value) -> bool {
        let ((op, args), rd) = (self.def(value), self.reg(value));
        let alu = match op {
            ir::Op::Add => Some(Alu::Add),
            ir::Op::Sub => Some(Alu::Sub),
            ir::Op::Mul => Some(Alu::Mul),
            ir::Op::And => Some(Alu::And),
            ir::Op::Or => Some(Alu::Or),
            ir::Op::Xor => Some(Alu::Xor),
            ir::Op::Shl => Some(Alu::Sll),
            ir::Op::ShrS => Some(Alu::Sra),
            ir::Op::ShrU => Some(Alu::Srl),
            // For a divisor of 0 these two give -1 where the IR has 0. The guest has trapped before it can see either.
            ir::Op::DivS => Some(Alu::Div),
            ir::Op::DivU => Some(Alu::Divu),
            ir::Op::RemS => Some(Alu::Rem),
            ir::Op::RemU => Some(Alu::Remu),
            _ => None,
        };
        let last: Inst = match (op, args) {
            (ir::Op::And, &[bits, mask]) if let Some(inst) = self.mask_by_shifts(rd, bits, mask) => inst,
            (_, &[a, b]) if let Some(alu) = alu => self.binary(alu, rd, a, b).into(),
            (_, &[a, b]) if op.is_int_comparison() && self.function.ty(a).bits() == 32 => {
                self.comparison(rd, op, a, b).into()
            }
            (ir::Op::Rotr, &[bits, count]) => self.rotate(rd, bits, count).into(),
            (ir::Op::Bswap, &[bits]) => self.swap_bytes(rd, bits).into(),
            (ir::Op::Extend8 | ir::Op::Extend16, &[bits]) => {
                let (rs, count) = (self.source(bits), if op == ir::Op::Extend8 { 24 } else { 16 });
                Op::imm(Alu::Sra, rd, self.computed(|rd| Op::imm(Alu::Sll, rd, rs, count)), count).into()
            }
            (ir::Op::Clz, &[bits]) => {
                let operand = self.reg(bits);
                self.millicode(Millicode::LeadingZeros, &[operand], Some(rd));
                return true;
            }
            (ir::Op::StackPointer, _) => Op::mv(rd, SP).into(),
            (ir::Op::StackCheck, &[limit]) => Op::reg(Alu::Sltu, rd, SP, self.source(limit)).into(),
            (ir::Op::CpuIsSupported, _) => Op::li(rd, 1).into(),
            _ => return false,
        };
        self.emit(last);
        true
    }

    /// A widening product, of which each word has an instruction of its own.
    pub(super) fn wide(&mut self, value: Value) -> bool {
        let (op @ (ir::Op::MulWideS | ir::Op::MulWideU), &[a, b]) = self.def(value) else { return false };
        let ([low, high], rs1, rs2) = (self.wanted[value], self.source(a), self.source(b));
        let upper = if op == ir::Op::MulWideS { Alu::Mulh } else { Alu::Mulhu };
        for (op, rd) in [(upper, high), (Alu::Mul, low)] {
            self.out.extend(rd.map(|rd| Inst::Op(Op::reg(op, rd, rs1, rs2))));
        }
        true
    }

    /// `a op b`, with an immediate if one serves.
    pub(super) fn binary(&mut self, op: Alu, rd: Reg, a: Value, b: Value) -> Op {
        let (a, b) = if op.is_commutative() && self.constant_of(a).is_some() { (b, a) } else { (a, b) };
        match (op, self.constant_of(b)) {
            (Alu::Sll | Alu::Srl | Alu::Sra, Some(count)) if count & 31 == 0 => Op::mv(rd, self.source(a)),
            (Alu::Sll | Alu::Srl | Alu::Sra, Some(count)) => Op::imm(op, rd, self.source(a), count & 31),
            (Alu::Add | Alu::And | Alu::Or | Alu::Xor | Alu::Slt | Alu::Sltu, Some(imm)) if fits(imm) => {
                Op::imm(op, rd, self.source(a), imm)
            }
            (Alu::Sub, Some(imm)) if fits(imm.wrapping_neg()) => Op::imm(Alu::Add, rd, self.source(a), -imm),
            _ => Op::reg(op, rd, self.source(a), self.source(b)),
        }
    }

    /// Two shifts beat building a mask of low bits, unless a loop keeps that in a register.
    fn mask_by_shifts(&mut self, rd: Reg, bits: Value, mask: Value) -> Option<Inst> {
        let mask = self
            .constant_of(mask)
            .filter(|&mask| !fits(mask) && mask.cast_unsigned().wrapping_add(1).is_power_of_two())?;
        let is_kept = self.for_speed && self.is_in_loop();
        (!is_kept).then(|| Inst::ZeroExtend { rd, rs: self.source(bits), bits: mask.count_ones() as u8 })
    }

    fn rotate(&mut self, rd: Reg, bits: Value, count: Value) -> Op {
        let rs = self.source(bits);
        let (right, left) = match self.constant_of(count).map(|count| count & 31) {
            Some(0) => return Op::mv(rd, rs),
            Some(count) => (
                self.computed(|rd| Op::imm(Alu::Srl, rd, rs, count)),
                self.computed(|rd| Op::imm(Alu::Sll, rd, rs, 32 - count)),
            ),
            None => {
                // A rotation to the left comes as one by the negated count.
                let (opposite, count) = match (self.def(count), self.source(count)) {
                    ((ir::Op::Sub, &[zero, other]), count) if self.constant_of(zero) == Some(0) => {
                        (self.source(other), count)
                    }
                    (_, count) => (self.computed(|rd| Op::reg(Alu::Sub, rd, ZERO, count)), count),
                };
                (
                    self.computed(|rd| Op::reg(Alu::Srl, rd, rs, count)),
                    self.computed(|rd| Op::reg(Alu::Sll, rd, rs, opposite)),
                )
            }
        };
        Op::reg(Alu::Or, rd, right, left)
    }

    fn swap_bytes(&mut self, rd: Reg, bits: Value) -> Op {
        let (rs, second_byte) = (self.source(bits), self.constant(0xff00));
        let lowered = self.computed(|rd| Op::imm(Alu::Srl, rd, rs, 8));
        let second = self.computed(|rd| Op::reg(Alu::And, rd, lowered, second_byte));
        let first = self.computed(|rd| Op::imm(Alu::Srl, rd, rs, 24));
        let low = self.computed(|rd| Op::reg(Alu::Or, rd, first, second));
        let masked = self.computed(|rd| Op::reg(Alu::And, rd, rs, second_byte));
        let third = self.computed(|rd| Op::imm(Alu::Sll, rd, masked, 8));
        let fourth = self.computed(|rd| Op::imm(Alu::Sll, rd, rs, 24));
        Op::reg(Alu::Or, rd, low, self.computed(|rd| Op::reg(Alu::Or, rd, third, fourth)))
    }
}
