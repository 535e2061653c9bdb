//! Data processing on general registers.

use super::cpu::{Cpu, Done, MINUS_ONE};
use super::{SP, ZR, allow, bit, field, ones, registers, size_of};
use crate::isa::{Flags, Machine};
use crate::{Fault, Operation};

// The logical operations, by their numbers in an encoding.
const ORR: u32 = 1;
const EOR: u32 = 2;
const ANDS: u32 = 3;

// The shifts, likewise.
const LSL: u32 = 0;
const LSR: u32 = 1;
const ASR: u32 = 2;
const ROR: u32 = 3;

#[derive(Clone, Copy)]
pub enum Addend<V> {
    /// Less than 2^24.
    Immediate(u64),
    /// A value, and how far to shift it left.
    Shifted(V, u32),
}

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    pub fn with_immediate(&mut self, bits: u32) -> Done {
        let (size, (rd, rn, _)) = (size_of(bits), registers(bits));
        match field(bits, 23, 3) {
            0b000 | 0b001 if !bit(bits, 31) => self.relative_address(bits),
            0b010 => {
                let (a, immediate) = (self.machine.get(rn), field(bits, 10, 12) << (12 * field(bits, 22, 1)));
                self.add_or_subtract(bits, a, Addend::Immediate(immediate.into()), true)
            }
            0b100 => self.logical_immediate(bits),
            0b101 => self.move_wide(bits),
            0b110 => self.move_field(bits),
            // extr
            0b111 => {
                allow(field(bits, 29, 2) == 0 && bit(bits, 22) == bit(bits, 31) && !bit(bits, 21))?;
                let value = allow(field(bits, 10, 6) < size).map(|()| self.unknown(size))?;
                self.result(rd, value)
            }
            _ => Err(Fault::Instruction),
        }
    }

    /// The flags of `a + b` or `a - b`, as bit 30 says.
    pub fn compare(&mut self, bits: u32, a: M::Value, b: Addend<M::Value>) {
        let (unused, subtracts) = (64 - size_of(bits), bit(bits, 30));
        let a = self.shift_left(64, a, unused);
        let flags = match b {
            Addend::Immediate(number) if subtracts => Flags::Compared(a, self.constant(number << unused)),
            Addend::Immediate(0) => Flags::Result(a),
            // Adding k sets the flags as subtracting -k does, unless k is its own opposite.
            Addend::Immediate(number) => Flags::Compared(a, self.constant(number.wrapping_neg() << unused)),
            Addend::Shifted(b, amount) if subtracts => Flags::Compared(a, self.shift_left(64, b, amount + unused)),
            Addend::Shifted(b, amount) => Flags::Result(self.machine.sum(a, b, 1 << (amount + unused))),
        };
        self.machine.set_flags(flags);
    }

    fn add_or_subtract(&mut self, bits: u32, a: M::Value, b: Addend<M::Value>, may_set_sp: bool) -> Done {
        let (size, rd, sets_flags) = (size_of(bits), field(bits, 0, 5), bit(bits, 29));
        if sets_flags {
            self.compare(bits, a, b);
        }
        if rd == SP && (sets_flags || !may_set_sp) {
            return Ok(());
        }
        let sign = if bit(bits, 30) { MINUS_ONE } else { 1 };
        let value = match b {
            Addend::Immediate(number) => self.offset(size, a, number.wrapping_mul(sign)),
            Addend::Shifted(b, amount) => self.sum(size, a, b, sign << amount),
        };
        self.set(rd, value)
    }

    fn logical_result(&mut self, bits: u32, value: M::Value) -> Done {
        if field(bits, 29, 2) == ANDS {
            let top = self.at_top(size_of(bits), value);
            self.machine.set_flags(Flags::Result(top));
        }
        self.result(field(bits, 0, 5), value)
    }

    /// Applies the operation to a register and to `b`, which is cut if the operation is not an AND.
    fn logical(&mut self, bits: u32, b: M::Value) -> M::Value {
        let (op, rn) = (field(bits, 29, 2), field(bits, 5, 5));
        let operation = match op {
            ORR if rn == ZR => return b,
            ORR => Operation::Or,
            EOR => Operation::Xor,
            _ => Operation::And,
        };
        let a = self.cut_operand(size_of(bits), rn);
        self.machine.apply(operation, a, b)
    }

    fn logical_immediate(&mut self, bits: u32) -> Done {
        let (op, (rd, rn, _)) = (field(bits, 29, 2), registers(bits));
        let mask = bit_mask(bits).ok_or(Fault::Instruction)?;
        let value = if matches!(op, ORR | EOR) {
            let b = self.constant(mask);
            self.logical(bits, b)
        } else {
            let a = self.operand(rn);
            self.masked(size_of(bits), a, mask)
        };
        if op == ANDS { self.logical_result(bits, value) } else { self.set(rd, value) }
    }

    /// `movn`, `movz`, `movk`
    fn move_wide(&mut self, bits: u32) -> Done {
        let (size, rd, amount) = (size_of(bits), field(bits, 0, 5), 16 * field(bits, 21, 2));
        allow(amount < size)?;
        if self.probe(bits)? {
            return Ok(());
        }
        let immediate = u64::from(field(bits, 5, 16)) << amount;
        let value = match field(bits, 29, 2) {
            0b00 => self.constant(!immediate & ones(size)),
            0b10 => self.constant(immediate),
            0b11 => {
                let old = self.operand(rd);
                let kept = self.masked(size, old, !(0xffff << amount));
                self.offset(64, kept, immediate)
            }
            _ => return Err(Fault::Instruction),
        };
        self.result(rd, value)
    }

    /// `sbfm`, `bfm`, `ubfm`
    fn move_field(&mut self, bits: u32) -> Done {
        let (size, op, (rd, rn, _)) = (size_of(bits), field(bits, 29, 2), registers(bits));
        let (rotation, last) = (field(bits, 16, 6), field(bits, 10, 6));
        allow(op != 0b11 && bit(bits, 22) == bit(bits, 31) && rotation < size && last < size)?;
        let (from, width, to) =
            if rotation <= last { (rotation, last + 1 - rotation, 0) } else { (0, last + 1, size - rotation) };
        let mut value = self.operand(rn);
        // A field that ends at the top is only shifted.
        if to + width < size {
            value = self.extract(value, from, width, op == 0b00);
        }
        let is_cut = op != 0b00 && to + width < size;
        value = self.shift_left(if is_cut { 64 } else { size }, value, to);
        if op == 0b01 {
            let old = self.operand(rd);
            let kept = self.masked(size, old, !(ones(width) << to));
            value = self.sum(size, kept, value, 1);
        }
        self.result(rd, value)
    }

    /// The logical operations, `add` and `sub`, with a register that is shifted or extended.
    pub fn with_shifted_register(&mut self, bits: u32) -> Done {
        let (size, (_, rn, rm)) = (size_of(bits), registers(bits));
        let (is_arithmetic, shift, amount) = (bit(bits, 24), field(bits, 22, 2), field(bits, 10, 6));
        if is_arithmetic && bit(bits, 21) {
            allow(shift == 0 && amount & 7 <= 4)?;
            let (a, b) = (self.machine.get(rn), self.extended(size, rm, amount >> 3));
            return self.add_or_subtract(bits, a, Addend::Shifted(b, amount & 7), true);
        }
        allow(amount < size && !(is_arithmetic && shift == ROR))?;
        let b = self.operand(rm);
        let (b, left) = match shift {
            LSL => (b, amount),
            ROR => (self.unknown(size), 0),
            _ => (self.extract(b, amount, size - amount, shift == ASR), 0),
        };
        if is_arithmetic {
            let a = self.operand(rn);
            return self.add_or_subtract(bits, a, Addend::Shifted(b, left), false);
        }
        let mut b = if matches!(shift, LSL | ASR) { self.shift_left(size, b, left) } else { b };
        if bit(bits, 21) {
            b = self.not(if matches!(field(bits, 29, 2), ORR | EOR) { size } else { 64 }, b);
        }
        let value = self.logical(bits, b);
        self.logical_result(bits, value)
    }

    pub fn with_registers(&mut self, bits: u32) -> Done {
        let (size, (rd, rn, rm), opcode) = (size_of(bits), registers(bits), field(bits, 10, 6));
        let value = match (field(bits, 21, 4), field(bits, 29, 2)) {
            // adc, sbc
            (0b0000, 0b00 | 0b10) if opcode == 0 => {
                let (a, b, carry) = (self.operand(rn), self.operand(rm), self.unknown(1));
                let b = if bit(bits, 30) { self.not(64, b) } else { b };
                let sum = self.machine.sum(a, b, 1);
                self.sum(size, sum, carry, 1)
            }
            (0b0010 | 0b0100, _) => return self.conditional(bits),
            (0b0110, 0b00) => self.two_sources(size, opcode, rn, rm)?,
            (0b0110, 0b10) if rm == 0 => self.one_source(size, opcode, rn)?,
            (0b1000.., 0b00) => self.multiply(bits)?,
            _ => return Err(Fault::Instruction),
        };
        self.result(rd, value)
    }

    fn one_source(&mut self, size: u32, opcode: u32, rn: u32) -> Result<M::Value, Fault> {
        let a = self.cut_operand(size, rn);
        Ok(match (opcode, size) {
            // rbit, rev16, rev32, rev. The second operand tells one order from another.
            (0..=2, _) | (3, 64) => {
                let moved = self.with(Operation::Permute, a, (size + opcode).into());
                self.cut(size, moved)
            }
            (4, _) => {
                let zeros = self.with(Operation::LeadingZeros, a, 0);
                self.offset(64, zeros, u64::from(size).wrapping_sub(64))
            }
            _ => return Err(Fault::Instruction),
        })
    }

    /// Divisions, and shifts by a register.
    fn two_sources(&mut self, size: u32, opcode: u32, rn: u32, rm: u32) -> Result<M::Value, Fault> {
        let (a, b) = (self.cut_operand(size, rn), self.cut_operand(size, rm));
        match opcode {
            0b0010 => return Ok(self.machine.apply(Operation::Divide, a, b)),
            // sdiv, ror
            0b0011 | 0b1011 => return Ok(self.unknown(size)),
            _ => allow(opcode >> 2 == 0b10)?,
        }
        let count = self.with(Operation::And, b, (size - 1).into());
        Ok(match opcode & 3 {
            LSL => {
                let shifted = self.machine.apply(Operation::ShiftLeft, a, count);
                self.cut(size, shifted)
            }
            LSR => self.machine.apply(Operation::ShiftRight, a, count),
            _ => {
                let sign = 1 << (size - 1);
                let both = [self.offset(size, a, sign), self.constant(sign)];
                let [flipped, bias] = both.map(|it| self.machine.apply(Operation::ShiftRight, it, count));
                self.sum(size, flipped, bias, MINUS_ONE)
            }
        })
    }

    fn multiply(&mut self, bits: u32) -> Result<M::Value, Fault> {
        let (size, (_, rn, rm), ra, subtracts) = (size_of(bits), registers(bits), field(bits, 10, 5), bit(bits, 15));
        let (a, b) = (self.operand(rn), self.operand(rm));
        let (width, is_signed) = match (field(bits, 21, 3), size) {
            (0b000, _) => (size, false),
            (0b001, 64) => (32, true),
            (0b101, 64) => (32, false),
            (0b010, 64) if ra == ZR && !subtracts => return Ok(self.unknown(64)),
            (0b110, 64) if ra == ZR && !subtracts => return Ok(self.machine.apply(Operation::MultiplyHigh, a, b)),
            _ => return Err(Fault::Instruction),
        };
        let [a, b] = [a, b].map(|it| self.extract(it, 0, width, is_signed));
        let (addend, product) = (self.operand(ra), self.machine.apply(Operation::Multiply, a, b));
        Ok(self.sum(size, addend, product, if subtracts { MINUS_ONE } else { 1 }))
    }
}

/// A logical instruction's immediate: a run of ones, rotated within an element, which repeats.
fn bit_mask(bits: u32) -> Option<u64> {
    let element = 1 << (field(bits, 22, 1) << 6 | field(!bits, 10, 6)).checked_ilog2()?;
    let run = field(bits, 10, 6) % element + 1;
    (run < element && element <= size_of(bits)).then(|| {
        let repeated = u64::MAX / ones(element) * ones(run);
        repeated.rotate_right(field(bits, 16, 6)) & ones(size_of(bits))
    })
}
