//! Calls that are suspended, and go on elsewhere on the stack.
//!
//! Two routines, whose bytes are matched, use the three words below the context: the field for the frame that traps return
//! from, the length of the saved frames, and a pointer to their room.
//!
//! - `capture` copies there all that lies below that frame, its own return address included, and returns 1.
//! - `restore` returns at once if the length is 0. Otherwise it makes that 0, puts the frames below its own entry's, and
//!   returns 0 from `capture` once more.
//!
//! So a function that [`flag::SUSPENDS`] may find, after a call of another, that the stack pointer, the fields that point into
//! the stack and the host's registers have all changed. Their symbols are *movable*, and always stand for the present values.
//! That holds because no condition, claim or definition may name one, and such a call forgets each copy of one.
//!
//! An entry has facts of those symbols, and its frame is left behind. So it may only leave after such a call, by the frame
//! of whichever entry has resumed it. Those frames all have one depth, so the stack is used as it would have been.

use crate::certificate::{Contract, Field, NONE, flag, kind};
use crate::fault::ensure;
use crate::isa::{Flow, Isa, Pc, Target};
use crate::state::Special;
use crate::{Checker, Content, Definition, Fault, Integer, Judge, State};

/// The codes with which an entry says that its call can be resumed: out of fuel, and suspended.
pub const RESUMABLE_CODES: [u32; 2] = [13, 16];

/// An entry may take so many steps from its call to the code that leaves.
const MAX_LEAVING_STEPS: u32 = 4;

impl<I: Isa> Checker<'_, I> {
    /// The field for the length of the saved frames, if calls can be suspended.
    pub fn suspension(&self) -> Option<Field> {
        self.word_below_context(2).filter(|field| field.kind == kind::SUSPENDED)
    }

    fn word_below_context(&self, words: u32) -> Option<Field> {
        let offset = self.certificate.policy.context.checked_sub(words * I::Word::BYTES)?;
        self.certificate.field_at(0, offset).map(|(_, field)| field).filter(|field| field.offset == offset)
    }

    /// Whether the contract holds of a routine whose bytes are matched, and those are the right ones.
    pub(crate) fn matches_routine(&self, own: &Contract) -> bool {
        let (policy, restores) = (&self.certificate.policy, own.has(flag::RESTORE));
        let code = if restores { I::RESTORE } else { I::CAPTURE };
        let is_room = |it: Field| (it.kind, it.target, it.low) == (kind::POINTER, NONE, self.instance_bytes.into());
        let has_limit = self.certificate.fields.iter().any(|field| field.kind == kind::LIMIT);
        let role = if restores {
            flag::RESTORE | flag::RESUMES | if has_limit { flag::LIMITED } else { 0 }
        } else {
            flag::CAPTURE
        };
        let kept = 1 << I::STACK | 1 << I::CONTEXT | policy.unchanged;
        // Neither routine touches this register, so `capture` gives back what `restore` was given.
        let fuel = policy.trap_arguments & 1u64.checked_shl(I::FUEL).unwrap_or(0);
        own.flags == role | flag::SUSPENDS | flag::TRAPS | flag::CONTEXT | flag::RETURNS
            && (0..).zip(code).all(|(at, &byte)| self.image.number(own.offset.saturating_add(at), 1) == Some(byte.into()))
            && (own.clobbers | kept, own.clobbers & I::C_CLOBBERS) == (u64::MAX >> (64 - I::REGISTERS), I::C_CLOBBERS)
            && (own.clauses, own.stack_arguments) == (0, 0)
            && (own.arguments & fuel, own.results & !(1 << I::RESULT | fuel)) == (fuel, 0)
            && own.stack >= I::SUSPENSION_FRAME
            && self.word_below_context(1).is_some_and(|field| field.kind == kind::UNWIND)
            && self.suspension().is_some()
            && self.word_below_context(3).is_some_and(is_room)
            && self.image.static_bytes == 0
            // Otherwise `capture`'s caller would put back the register of the host that first called.
            && (I::PLATFORM == NONE || policy.platform_slot != NONE || policy.unchanged >> I::PLATFORM & 1 == 1)
    }
}

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    /// Requires that this function may call one that suspends.
    pub(crate) fn allow_suspension(&mut self) -> Result<(), Fault> {
        let (own, catch_bytes) = (self.contract, self.checker.certificate.policy.catch_bytes);
        let is_ready_entry = own.has(flag::ENTRY)
            && own.has(flag::SUSPENDABLE)
            && !own.has(flag::BARE)
            && self.armed_depth() == Some(catch_bytes);
        ensure(is_ready_entry || own.has(flag::SUSPENDS), Fault::Suspension)
    }

    /// Forgets what a move of the frames would make stale.
    pub(crate) fn forget_movable(&mut self) -> Result<(), Fault> {
        self.judge.spend(self.contents.count())?;
        let mut next = 0;
        while let Some(location) = { self.contents.known(next).next() } {
            let content = self.contents[location as usize];
            let is_stale = match location.checked_sub(I::REGISTERS) {
                // The entry that resumes sets these two fields, whatever they held.
                Some(special) if special == Special::Unwind as u32 => content != Self::FIRST_UNWIND,
                Some(special) if special == Special::Limit as u32 => content != Self::FIRST_LIMIT,
                _ => location != I::STACK && self.terms.is_movable(content.value()),
            };
            if is_stale {
                self.contents[location as usize] = Content::UNKNOWN;
            }
            next = location + 1;
        }
        for register in (0..I::REGISTERS).filter(|it| self.checker.certificate.policy.unchanged >> it & 1 == 1) {
            self.contents[register as usize] = self.first_value(register).into();
        }
        Ok(())
    }

    /// Follows an entry from the return of a call that suspends to the code that leaves. It knows no address on the way, so
    /// it can neither store nor move the stack pointer.
    #[inline(never)]
    pub(crate) fn leave_after_suspension(&mut self, mut pc: Pc) -> Result<(), Fault> {
        ensure(self.contents[I::CONTEXT as usize] == self.context(), Fault::Context)?;
        self.judge.spend(self.contents.count())?;
        self.contents.forget(0..self.first_bits);
        let context = self.terms.fresh(Definition::Any);
        self.contents[I::CONTEXT as usize] = context.into();
        for _ in 0..MAX_LEAVING_STEPS {
            pc = match self.lift(pc)? {
                Flow::To(Target::Jump(offset) | Target::Call(offset))
                    if offset == self.checker.certificate.policy.leave =>
                {
                    self.require_owned(self.checker.certificate.policy.trap_arguments)?;
                    return ensure(self.contents[I::CONTEXT as usize] == context, Fault::Context);
                }
                Flow::To(Target::Jump(offset)) => Pc::at(offset),
                Flow::To(Target::Next(next)) => next,
                _ => break,
            };
        }
        Err(Fault::Suspension)
    }
}
