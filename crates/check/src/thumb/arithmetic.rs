//! Data processing.

use super::cpu::{Cpu, Done, LSL, ROR};
use super::{CARRY, NZ, NZCV, PC, SP, allow, bit, field, general};
use crate::isa::{Flags, Machine};
use crate::{Fault, Operation, Range};

// The operations, by their numbers in a 32-bit encoding.
pub const AND: u32 = 0;
pub const BIC: u32 = 1;
pub const ORR: u32 = 2;
pub const ORN: u32 = 3;
pub const EOR: u32 = 4;
pub const ADD: u32 = 8;
pub const ADC: u32 = 10;
pub const SBC: u32 = 11;
pub const SUB: u32 = 13;
pub const RSB: u32 = 14;

/// A second operand, and its bits if it is an immediate.
pub type Operand<V> = (V, Option<u32>);

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    pub fn immediate(&mut self, bits: u32) -> Operand<M::Value> {
        (self.constant(bits), Some(bits))
    }

    /// Computes `a` and `b`, with no `a` for a move and no `rd` for a comparison.
    pub fn alu(
        &mut self,
        op: u32,
        rd: Option<u32>,
        a: Option<M::Value>,
        b: Operand<M::Value>,
        sets_flags: bool,
    ) -> Done {
        let (b, immediate) = b;
        let b = if matches!(op, BIC | ORN) { self.not(b) } else { b };
        let mut flags = None;
        let value = match (op, a) {
            (ORR | ORN, None) => b,
            (AND | BIC, Some(a)) => self.machine.apply(Operation::And, a, b),
            (ORR | ORN, Some(a)) => self.machine.apply(Operation::Or, a, b),
            (EOR, Some(a)) => self.machine.apply(Operation::Xor, a, b),
            (ADD, Some(a)) => {
                // Adding k sets the flags as subtracting -k does, unless k is its own opposite.
                let opposite = immediate.map(u32::wrapping_neg).filter(|&opposite| Some(opposite) != immediate);
                flags = opposite.map(|opposite| Flags::Compared(a, self.constant(opposite)));
                self.add(a, b)
            }
            (SUB, Some(a)) if rd.is_none() => {
                return self.set_flags(Flags::Compared(a, b)).map(|()| self.machine.defines(NZCV));
            }
            (SUB | RSB, Some(a)) => {
                let (a, b) = if op == SUB { (a, b) } else { (b, a) };
                flags = Some(Flags::Compared(a, b));
                self.subtract(a, b)
            }
            (ADC | SBC, Some(a)) => {
                self.machine.reads(CARRY);
                let (b, carry) = (if op == SBC { self.not(b) } else { b }, self.machine.any(Range::masked(1)));
                let sum = self.add(a, b);
                self.add(sum, carry)
            }
            _ => return Err(Fault::Instruction),
        };
        if sets_flags {
            self.set_flags(flags.unwrap_or(Flags::Result(value)))?;
            self.machine.defines(if op >= ADD { NZCV } else { NZ });
        }
        rd.map_or(Ok(()), |rd| self.machine.set(rd, value))
    }

    /// What the encodings with a modified immediate and with a shifted register share.
    fn data_processing(&mut self, bits: u32, b: Operand<M::Value>, may_set_sp: bool) -> Done {
        let (op, sets_flags, rn, rd) = (field(bits, 21, 4), bit(bits, 20), field(bits, 16, 4), field(bits, 8, 4));
        let a = match (op, rn) {
            (ORR | ORN, PC) => None,
            (ADD | SUB, _) => Some(self.get(rn)?),
            _ => Some(self.operand(rn)?),
        };
        let rd = match (op, rd) {
            (AND | EOR | ADD | SUB, PC) if sets_flags => None,
            (ADD | SUB, SP) if rn == SP && may_set_sp => Some(SP),
            _ => Some(general(rd)?),
        };
        self.alu(op, rd, a, b, sets_flags)
    }

    pub fn with_shifted_register(&mut self, bits: u32) -> Done {
        allow(!bit(bits, 15))?;
        let value = self.operand(field(bits, 0, 4))?;
        let shifted = self.shift(value, field(bits, 4, 2), split_amount(bits))?;
        self.data_processing(bits, (shifted, None), false)?;
        self.shift_out(bit(bits, 20) && (field(bits, 4, 2), split_amount(bits)) != (LSL, 0));
        Ok(())
    }

    /// A shift by a constant gives the carry its last bit, if it moves any and the instruction sets the flags.
    pub fn shift_out(&mut self, does: bool) {
        if does {
            self.machine.defines(CARRY);
        }
    }

    pub fn with_modified_immediate(&mut self, bits: u32) -> Done {
        let encoded = split_immediate(bits);
        let byte = encoded & 0xff;
        let value = match encoded >> 8 {
            0 => byte,
            pattern @ 1..=3 => {
                allow(byte != 0).map(|()| byte * [0x0001_0001, 0x0100_0100, 0x0101_0101][pattern as usize - 1])?
            }
            _ => (byte | 0x80).rotate_right(encoded >> 7),
        };
        let operand = self.immediate(value);
        self.data_processing(bits, operand, true)
    }

    pub fn with_plain_immediate(&mut self, bits: u32) -> Done {
        let (op, rn, rd, immediate) =
            (field(bits, 20, 5), field(bits, 16, 4), field(bits, 8, 4), split_immediate(bits));
        let (lowest, last) = (split_amount(bits), field(bits, 0, 5));
        allow(op < 0b1_0000 || !(bit(bits, 26) || bit(bits, 5)))?;
        let value = match op {
            0b0_0000 | 0b0_1010 => {
                allow(rd != PC && (rd != SP || rn == SP))?;
                let (a, b) = (self.get(rn)?, self.immediate(immediate));
                return self.alu(if op == 0 { ADD } else { SUB }, Some(rd), Some(a), b, false);
            }
            // movw, movt
            0b0_0100 => self.constant(rn << 12 | immediate),
            0b0_1100 => {
                let old = self.operand(rd)?;
                let low = self.with(Operation::And, old, 0xffff);
                self.offset(low, (rn << 12 | immediate) << 16)
            }
            // ssat, usat, with no shift
            0b1_0000 | 0b1_1000 => {
                allow(lowest == 0).and(self.operand(rn))?;
                let most = (1u32 << last) - 1;
                self.machine.any(Range::between(if op == 0b1_0000 { !most } else { 0 }, most))
            }
            // sbfx, ubfx
            0b1_0100 | 0b1_1100 => {
                let value = allow(lowest + last < 32).and(self.operand(rn))?;
                self.extract(value, lowest, last + 1, op == 0b1_0100)
            }
            // bfi, bfc
            0b1_0110 => {
                let old = allow(lowest <= last).and(self.operand(rd))?;
                let (width, source) = (last + 1 - lowest, if rn == PC { self.constant(0) } else { self.operand(rn)? });
                let kept = self.with(Operation::And, old, !(u32::MAX >> (32 - width) << lowest));
                let inserted = self.extract(source, 0, width, false);
                self.machine.sum(kept, inserted, 1 << lowest)
            }
            _ => return Err(Fault::Instruction),
        };
        self.result(rd, value)
    }

    /// Shifts by a register, extensions, and the operations on one register.
    pub fn with_register(&mut self, bits: u32) -> Done {
        let (op, rn, rd, rm) = (field(bits, 20, 4), field(bits, 16, 4), field(bits, 8, 4), field(bits, 0, 4));
        let b = allow(field(bits, 12, 4) == 15).and(self.operand(rm))?;
        let value = match (op, field(bits, 4, 4)) {
            (0..=7, 0) => {
                let a = self.operand(rn)?;
                let value = self.shift_by_register(a, op >> 1, b);
                return self.alu(ORR, Some(general(rd)?), None, (value, None), op & 1 == 1);
            }
            (0 | 1 | 4 | 5, rotation @ 8..12) => {
                let (lowest, width) = (8 * (rotation - 8), if op < 4 { 16 } else { 8 });
                let (from, lowest) = if lowest + width > 32 { (self.unknown(), 0) } else { (b, lowest) };
                let extended = self.extract(from, lowest, width, op & 1 == 0);
                let addend = if rn == PC { self.constant(0) } else { self.operand(rn)? };
                self.add(addend, extended)
            }
            // sxtb16
            (0b0010, 8..12) if rn == PC => self.unknown(),
            // rev, rev16, rbit
            (0b1001, 8..=10) if rn == rm => self.with(Operation::Permute, b, field(bits, 4, 2)),
            (0b1011, 8) if rn == rm => self.with(Operation::LeadingZeros, b, 0),
            _ => return Err(Fault::Instruction),
        };
        self.result(rd, value)
    }

    /// Multiplications and divisions.
    pub fn multiply(&mut self, bits: u32) -> Done {
        let (ra, rd) = (field(bits, 12, 4), field(bits, 8, 4));
        let (a, b) = (self.operand(field(bits, 16, 4))?, self.operand(field(bits, 0, 4))?);
        let value = match (field(bits, 20, 4), field(bits, 4, 4)) {
            // mla, mls, smlabb, and the forms with no addend
            (op @ 0, variant @ (0 | 1)) | (op @ 1, variant @ 0) => {
                let [a, b] = [a, b].map(|it| if op == 0 { it } else { self.extract(it, 0, 16, true) });
                let addend = if ra == PC && variant == 0 { self.constant(0) } else { self.operand(ra)? };
                let product = self.machine.apply(Operation::Multiply, a, b);
                self.machine.sum(addend, product, if variant == 0 { 1 } else { u32::MAX })
            }
            // smlad, smuad, and their crossed forms
            (0b0010, 0 | 1) => {
                self.machine.reads(1 << ra & !(1 << PC));
                allow(ra != SP).map(|()| self.unknown())?
            }
            (0b1001, 15) if ra == PC => self.unknown(),
            (0b1011, 15) if ra == PC => self.machine.apply(Operation::Divide, a, b),
            // smull, umull
            (op @ (0b1000 | 0b1010), 0) if ra != rd => {
                let low = self.machine.apply(Operation::Multiply, a, b);
                self.result(ra, low)?;
                if op == 0b1000 { self.unknown() } else { self.machine.apply(Operation::MultiplyHigh, a, b) }
            }
            // umlal
            (0b1110, 0) if ra != rd => {
                let (high, carry) =
                    (self.machine.apply(Operation::MultiplyHigh, a, b), self.machine.any(Range::masked(1)));
                let old = self.operand(rd)?;
                self.machine.reads(1 << ra);
                self.overwrite(ra)?;
                let sum = self.add(old, high);
                self.add(sum, carry)
            }
            // smlal, smlald, umaal
            (0b1100, 0 | 12 | 13) | (0b1110, 6) if ra != rd => {
                self.machine.reads(1 << ra | 1 << rd);
                return self.overwrite(ra).and_then(|()| self.overwrite(rd));
            }
            _ => return Err(Fault::Instruction),
        };
        self.result(rd, value)
    }

    /// The 16-bit operations on two low registers.
    pub fn narrow_data_processing(&mut self, op: u32, rdn: u32, rm: u32) -> Done {
        let (sets_flags, b) = (!self.in_it_block(), self.machine.get(rm));
        match op {
            9 => {
                let zero = self.immediate(0);
                return self.alu(RSB, Some(rdn), Some(b), zero, sets_flags);
            }
            15 => return self.alu(ORN, Some(rdn), None, (b, None), sets_flags),
            _ => {}
        }
        let a = self.machine.get(rdn);
        let value = match op {
            2..=4 | 7 => self.shift_by_register(a, if op == 7 { ROR } else { LSL + op - 2 }, b),
            13 => self.machine.apply(Operation::Multiply, a, b),
            8 | 10 | 11 => return self.alu([AND, AND, SUB, ADD][op as usize - 8], None, Some(a), (b, None), true),
            _ => {
                let op = match op {
                    0 => AND,
                    1 => EOR,
                    5 => ADC,
                    6 => SBC,
                    12 => ORR,
                    _ => BIC,
                };
                return self.alu(op, Some(rdn), Some(a), (b, None), sets_flags);
            }
        };
        self.alu(ORR, Some(rdn), None, (value, None), sets_flags)
    }
}

/// `imm3:imm2`
fn split_amount(bits: u32) -> u32 {
    field(bits, 12, 3) << 2 | field(bits, 6, 2)
}

/// `i:imm3:imm8`
fn split_immediate(bits: u32) -> u32 {
    field(bits, 26, 1) << 11 | field(bits, 12, 3) << 8 | field(bits, 0, 8)
}
