//! Branches and `it` blocks.

use super::cpu::{Cpu, Done};
use super::{CARRY, LR, NZ, OVERFLOW, allow, bit, bits_at, field};
use crate::fault::ensure;
use crate::isa::{Comparison, Flow, Machine, Pc, Target, Test};
use crate::{Fault, Reference};

// Conditions, by their numbers.
const EQ: u32 = 0;
const NE: u32 = 1;
const HS: u32 = 2;
const LO: u32 = 3;
const HI: u32 = 8;
const LS: u32 = 9;
const GE: u32 = 10;
const LT: u32 = 11;
const GT: u32 = 12;
const LE: u32 = 13;
const ALWAYS: u32 = 14;

/// A branch to a trap may go by way of so many other branches.
const MAX_HOPS: u32 = 128;

fn sign_extended(bits: u32, width: u32) -> u32 {
    ((bits << (32 - width)) as i32 >> (32 - width)) as u32
}

/// The distance of a `b.w` or a `bl`.
fn long_distance(bits: u32) -> u32 {
    let sign = field(bits, 26, 1);
    let [first, second] = [13, 11].map(|position| field(bits, position, 1) ^ sign ^ 1);
    sign_extended(sign << 24 | first << 23 | second << 22 | field(bits, 16, 10) << 12 | field(bits, 0, 11) << 1, 25)
}

/// The condition of a `b`, and its distance from four bytes after its start.
fn decode_branch(bits: u32) -> Option<(u32, u32)> {
    match bits {
        0xd000..0xde00 => Some((field(bits, 8, 4), sign_extended(field(bits, 0, 8) << 1, 9))),
        0xe000..0xe800 => Some((ALWAYS, sign_extended(field(bits, 0, 11) << 1, 12))),
        _ if bits & 0xf800_d000 == 0xf000_9000 => Some((ALWAYS, long_distance(bits))),
        _ if bits & 0xf800_d000 == 0xf000_8000 && field(bits, 22, 4) < ALWAYS => {
            let high = field(bits, 26, 1) << 20 | field(bits, 11, 1) << 19 | field(bits, 13, 1) << 18;
            Some((field(bits, 22, 4), sign_extended(high | field(bits, 16, 6) << 12 | field(bits, 0, 11) << 1, 21)))
        }
        _ => None,
    }
}

/// Whether the second condition holds of any flags that the first holds of.
fn implies(first: u32, second: u32) -> bool {
    first == second
        || matches!((first, second), (_, ALWAYS) | (EQ, LS | LE) | (LO, LS) | (HI, HS | NE) | (LT, LE) | (GT, GE | NE))
}

impl<M: Machine<Word = u32>> Cpu<'_, M> {
    fn branch_if(&mut self, condition: u32, then: Target<M::Value>, otherwise: Pc) -> Done {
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
        self.machine.reads(match comparison {
            Equal | Negative => NZ,
            Below => CARRY,
            Other => OVERFLOW,
            BelowOrEqual => NZ | CARRY,
            Less | LessOrEqual => NZ | OVERFLOW,
        });
        self.flow =
            Flow::Branch { test: Test::Flags(comparison), wanted: when_even ^ bit(condition, 0), then, otherwise };
        allow(!self.in_it_block())
    }

    /// Where a branch that is taken under the condition leads, after any others that it is then sure to take.
    fn thread(&self, condition: u32, mut offset: u32) -> u32 {
        for _ in 0..MAX_HOPS {
            match self.branch_at(offset) {
                Some((own, target)) if implies(condition, own) => offset = target,
                _ => break,
            }
        }
        offset
    }

    /// The condition and the target of a branch. A far one is alone in an `it` block.
    fn branch_at(&self, offset: u32) -> Option<(u32, u32)> {
        let fetch = |at: u32| bits_at(self.image.code, at).filter(|&(_, size)| self.image.number(at, size).is_some());
        let (first, _) = fetch(offset)?;
        let is_far = first & !0xf0 == 0xbf08 && field(first, 4, 4) < ALWAYS;
        let start = if is_far { offset + 2 } else { offset };
        let (own, distance) = decode_branch(fetch(start)?.0).filter(|&(own, _)| own == ALWAYS || !is_far)?;
        Some((if is_far { field(first, 4, 4) } else { own }, (start + 4).wrapping_add(distance)))
    }

    pub fn narrow_branch(&mut self, bits: u32) -> Done {
        let (condition, distance) = decode_branch(bits).ok_or(Fault::Instruction)?;
        let offset = (self.pc.offset + 4).wrapping_add(distance);
        match condition {
            ALWAYS => self.go(Target::Jump(offset)),
            _ => self.branch_if(condition, Target::Jump(self.thread(condition, offset)), self.next),
        }
    }

    pub fn wide_branch(&mut self, bits: u32) -> Done {
        if bits & 0xd000 != 0xd000 {
            return self.narrow_branch(bits);
        }
        let offset = (self.pc.offset + 4).wrapping_add(long_distance(bits));
        self.link()?;
        if self.run_millicode(offset)? { Ok(()) } else { self.go(Target::Call(offset)) }
    }

    pub fn link(&mut self) -> Done {
        let address = self.machine.code_address(self.next.offset + 1);
        self.machine.set(LR, address)
    }

    /// The linker adds the distance that the instruction has, so that must be the one of a branch to itself.
    pub fn relocated_branch(&mut self, bits: u32, reference: Reference) -> Done {
        let (Reference::Call(import) | Reference::Jump(import)) = reference else { return Err(Fault::Relocation) };
        let is_call = reference == Reference::Call(import);
        ensure(bits == if is_call { 0xf7ff_fffe } else { 0xf7ff_bffe }, Fault::Relocation)?;
        if is_call {
            self.link()?;
        }
        self.go(Target::Import(import))
    }

    pub fn branch_on_zero(&mut self, bits: u32) -> Done {
        let then = Target::Jump(self.pc.offset + 4 + (field(bits, 9, 1) << 6 | field(bits, 3, 5) << 1));
        let test = Test::IsZero(self.machine.get(field(bits, 0, 3)));
        self.flow = Flow::Branch { test, wanted: !bit(bits, 11), then, otherwise: self.next };
        allow(!self.in_it_block())
    }

    /// Forks once for the whole block.
    pub fn if_then(&mut self, condition: u32, mask: u32) -> Done {
        let length = 4 - mask.trailing_zeros();
        let has_condition = |slot: u32| slot == 0 || bit(mask, 4 - slot) == bit(condition, 0);
        let path = |holds: bool| {
            let mode =
                (0..length).fold(1 << length, |mode, slot| mode | u32::from(has_condition(slot) == holds) << slot);
            Pc { mode, ..self.next }
        };
        self.branch_if(condition, Target::Next(path(true)), path(false))
    }
}
