//! The instructions that read the flags.
//!
//! A conditional select or compare takes two steps. The first forks, and comes back to the same instruction with the
//! outcome in [`Pc::mode`]. A conditional compare whose condition fails sets the flags to an immediate, which
//! [`Flags`] cannot express. So the mode carries that for as long as each next instruction reads the flags.

use super::arithmetic::Addend;
use super::cpu::{Cpu, Done, MINUS_ONE};
use super::{ZR, allow, bit, field, ones, registers, size_of};
use crate::isa::{Comparison, Flags, Flow, Machine, Pc, Target, Test};
use crate::{Fault, Interval};

// The modes.
const HOLDS: u32 = 1;
const FAILS: u32 = 2;
/// The four bits below this one are N, Z, C and V.
const KNOWN: u32 = 16;

fn is_branch(bits: u32) -> bool {
    bits & 0xff00_0010 == 0x5400_0000
}

fn is_compare(bits: u32) -> bool {
    bits & 0x3fe0_0410 == 0x3a40_0000
}

fn is_select(bits: u32) -> bool {
    bits & 0x3fe0_0800 == 0x1a80_0000
}

/// A comparison, and the outcome of it for which the condition holds.
fn decode(condition: u32) -> Result<(Comparison, bool), Fault> {
    use Comparison::*;
    // An odd condition is the opposite of the even one before it.
    let (comparison, when_even) = *[
        (Equal, true),
        (Below, false),
        (Negative, true),
        (Other, true),
        (BelowOrEqual, false),
        (Less, false),
        (LessOrEqual, false),
    ]
    .get(condition as usize / 2)
    .ok_or(Fault::Instruction)?;
    Ok((comparison, when_even ^ bit(condition, 0)))
}

/// Whether the condition holds, if the mode says.
fn outcome(mode: u32, (comparison, wanted): (Comparison, bool)) -> Option<bool> {
    if mode & KNOWN == 0 {
        return (mode != 0).then_some(mode == HOLDS);
    }
    let [negative, zero, carry, overflow] = [3, 2, 1, 0].map(|position| bit(mode, position));
    let found = match comparison {
        Comparison::Equal => zero,
        Comparison::Negative => negative,
        Comparison::Below => !carry,
        Comparison::BelowOrEqual => !carry || zero,
        Comparison::Less => negative != overflow,
        Comparison::LessOrEqual => negative != overflow || zero,
        Comparison::Other => overflow,
    };
    Some(found == wanted)
}

impl<M: Machine<Word = u64>> Cpu<'_, M> {
    /// Goes on to the next instruction, with any flags that `mode` has if that reads them.
    fn carry(&mut self, mode: u32) {
        let offset = self.pc.offset + 4;
        let reads_flags = |bits| is_branch(bits) || is_compare(bits) || is_select(bits);
        if mode & KNOWN != 0 && self.image.number(offset, 4).is_some_and(|bits| reads_flags(bits as u32)) {
            self.flow = Flow::To(Target::Next(Pc { offset, mode }));
        }
    }

    pub fn conditional_branch(&mut self, bits: u32) -> Done {
        let condition @ (comparison, wanted) = allow(is_branch(bits)).and(decode(field(bits, 0, 4)))?;
        let target = self.relative(bits, 5, 19)?;
        match outcome(self.pc.mode, condition) {
            None => self.branch(Test::Flags(comparison), wanted, target),
            Some(true) => self.flow = Flow::To(Target::Jump(target)),
            Some(false) => self.carry(self.pc.mode),
        }
        Ok(())
    }

    /// A conditional select or compare.
    pub fn conditional(&mut self, bits: u32) -> Done {
        let (size, (rd, rn, rm)) = (size_of(bits), registers(bits));
        let condition @ (comparison, wanted) = decode(field(bits, 12, 4))?;
        allow(is_select(bits) || is_compare(bits))?;
        // A select gives `addend + factor * rm` if its condition fails: csel, csinc, csinv, csneg.
        let (addend, factor) = match (bit(bits, 30), u64::from(bit(bits, 10))) {
            (false, one) => (one, 1),
            (true, one) => (MINUS_ONE.wrapping_add(one), MINUS_ONE),
        };
        let value = match outcome(self.pc.mode, condition) {
            // cset, csetm
            None if is_select(bits) && rn == ZR && rm == ZR => {
                let range = if addend == MINUS_ONE { Interval::between(addend, 0) } else { Interval::masked(addend) };
                let value = self.machine.any(range);
                if addend & !ones(size) == 0 { value } else { self.cut(size, value) }
            }
            None => {
                let [then, otherwise] = [HOLDS, FAILS].map(|mode| Pc { mode, ..self.pc });
                self.flow = Flow::Branch { test: Test::Flags(comparison), wanted, then: Target::Next(then), otherwise };
                return Ok(());
            }
            Some(holds) if is_compare(bits) => {
                self.conditional_compare(bits, holds);
                return Ok(());
            }
            Some(true) => self.cut_operand(size, rn),
            Some(false) if (addend, factor) == (0, 1) => self.cut_operand(size, rm),
            Some(false) => {
                let (a, b) = (self.constant(addend), self.operand(rm));
                self.sum(size, a, b, factor)
            }
        };
        self.carry(self.pc.mode);
        self.result(rd, value)
    }

    fn conditional_compare(&mut self, bits: u32, holds: bool) {
        let (nzcv, rn, rm) = registers(bits);
        if holds {
            let a = self.operand(rn);
            let b = if bit(bits, 11) { Addend::Immediate(rm.into()) } else { Addend::Shifted(self.operand(rm), 0) };
            self.compare(bits, a, b);
        } else {
            self.machine.set_flags(Flags::Unknown);
            self.carry(KNOWN | nzcv);
        }
    }
}
