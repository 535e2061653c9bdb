//! The stack pointer and the frame. An offset in the frame counts from the stack pointer before the function was called.

use core::ops::Range as Offsets;

use crate::certificate::{Contract, flag};
use crate::fault::ensure;
use crate::isa::Isa;
use crate::state::Special;
use crate::{Condition, Content, Fault, Integer, Interval, Judge, Reason, Relation, StackUse, State, Value};

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    /// Code may lower the stack pointer by less than this to align it and call. The processor may round that up.
    const ALIGNMENT_SLACK: u32 = 2 * W::BYTES + I::RETURN_BYTES;

    fn depth_of(content: Content<W>) -> Option<u32> {
        content.distance_from(Self::STACK)?.negated().small()
    }

    pub(crate) fn depth(&self) -> Result<u32, Fault> {
        Self::depth_of(self.contents[I::STACK as usize]).filter(|&it| it <= self.contract.frame).ok_or(Fault::Frame)
    }

    /// The depth of the frame that traps return from, if this function has recorded one.
    pub(crate) fn armed_depth(&mut self) -> Option<u32> {
        Self::depth_of(*self.special(Special::Unwind))
    }

    /// A function that does not return may be reached by a jump. Then the place of its return address is its caller's.
    pub(crate) fn borrowed_depth(contract: &Contract) -> u32 {
        if contract.has(flag::RETURNS) { 0 } else { I::RETURN_BYTES }
    }

    /// Requires that what lies below a depth may be overwritten.
    pub(crate) fn give_up_below(&mut self, depth: u32) -> Result<(), Fault> {
        ensure(depth >= Self::borrowed_depth(&self.contract), Fault::Frame)?;
        if self.armed_depth().is_some_and(|armed| depth < armed) {
            *self.special(Special::Unwind) = Content::UNKNOWN;
        }
        Ok(())
    }

    /// The location of the word at a depth.
    pub(crate) fn slot_at(&self, depth: u32) -> u32 {
        self.first_slot + (self.contract.frame - depth) / W::BYTES
    }

    /// The location that holds the return address for a function which is now entered.
    pub(crate) fn link_location(&self) -> Result<u32, Fault> {
        if I::RETURN_BYTES == 0 {
            Ok(I::LINK)
        } else {
            Ok(self.slots(-i64::from(self.depth()?), I::RETURN_BYTES)?.start)
        }
    }

    pub(crate) fn use_stack(&mut self, depth: u32, callee: Option<Contract>) -> Result<(), Fault> {
        let checked_at = self.special(Special::CheckedAt).as_constant().and_then(W::small);
        self.judge.use_stack(StackUse { depth, checked_at, callee })
    }

    pub(crate) fn note_stack_check(&mut self, Condition { relation, left, right }: Condition<W>) {
        let is_check =
            relation == Relation::AtMost && left == Self::FIRST_LIMIT && self.contents[I::STACK as usize] == right;
        let counts = self.contract.has(flag::LIMITED | flag::ENTRY) && !self.contract.has(flag::UNCHECKED);
        if let (true, Ok(depth)) = (is_check && counts, self.depth()) {
            *self.special(Special::CheckedAt) = Value::constant(W::of(depth)).into();
        }
    }

    /// The locations of the words that hold some bytes.
    pub(crate) fn slots(&self, offset: i64, bytes: u32) -> Result<Offsets<u32>, Fault> {
        let last = i64::from(self.contract.stack_arguments) - i64::from(bytes);
        ensure((-i64::from(self.depth()?)..=last).contains(&offset), Fault::Frame)?;
        let start = (offset + i64::from(self.contract.frame)) as u32;
        Ok(self.first_slot + start / W::BYTES..self.first_slot + (start + bytes).div_ceil(W::BYTES))
    }

    /// Forgets what the bytes hold. If they are in the frame that traps return from, there is no such frame any more.
    pub(crate) fn clobber_slots(&mut self, offset: i64, bytes: u32) -> Result<Offsets<u32>, Fault> {
        let slots = self.slots(offset, bytes)?;
        self.judge.spend(bytes / W::BYTES)?;
        self.contents.forget(slots.clone());
        if bytes > 0 && offset < 0 {
            self.give_up_below((-offset - i64::from(bytes)).max(0) as u32)?;
        }
        Ok(slots)
    }

    /// Gives the location that the bytes are the start of, if they are followed. Those in the red zone are not.
    pub(crate) fn access_frame(&mut self, offset: i64, bytes: u32, writes: bool) -> Result<Option<u32>, Fault> {
        let below = -i64::from(self.depth()?);
        if (below - i64::from(I::RED_ZONE)..=below - i64::from(bytes)).contains(&offset) {
            return self.use_stack(-offset as u32, None).map(|()| None);
        }
        let slots = if writes { self.clobber_slots(offset, bytes) } else { self.slots(offset, bytes) }?;
        Ok((bytes >= 4 && offset % i64::from(W::BYTES) == 0).then_some(slots.start))
    }

    /// An interrupt may overwrite whatever lies below the stack pointer.
    pub(crate) fn move_stack_pointer(&mut self, to: Content<W>) -> Result<(), Fault> {
        let (from, old) = (self.depth(), self.contents[I::STACK as usize]);
        match Self::depth_of(to) {
            Some(depth) => {
                ensure(depth <= self.contract.frame && depth.is_multiple_of(W::BYTES), Fault::Frame)?;
                let (start, end) = (self.slot_at(from.unwrap_or(self.contract.frame)), self.slot_at(depth));
                self.judge.spend(end.saturating_sub(start))?;
                self.contents.forget(start..end);
                let lowest = from.unwrap_or(self.contract.frame);
                self.own_bytes(-i64::from(lowest), lowest.saturating_sub(depth), false);
                self.give_up_below(depth)?;
                *self.special(Special::Unaligned) = Content::UNKNOWN;
                if from.is_ok_and(|from| depth > from) || from.is_err() {
                    self.use_stack(depth, None)?;
                }
            }
            // The frame cannot be used after this.
            None => {
                if let Ok(depth) = from {
                    self.judge.spend(self.contract.frame)?;
                    let end = self.slot_at(0);
                    self.contents.forget(self.first_slot..end);
                    self.own_bytes(-i64::from(depth), depth, false);
                    *self.special(Special::Unwind) = Content::UNKNOWN;
                    *self.special(Special::Unaligned) = old;
                    self.use_stack(depth + Self::ALIGNMENT_SLACK, None)?;
                }
                let (top, slack) = (self.read_special(Special::Unaligned), W::of(Self::ALIGNMENT_SLACK - 1));
                self.require_distance(top, to, Interval::between(W::ZERO, slack), Reason::Stack)?;
            }
        }
        self.contents[I::STACK as usize] = to;
        Ok(())
    }
}
