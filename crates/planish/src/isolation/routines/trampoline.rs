//! What a caller must be held to, for the routines that make tail calls between instances to be safe.

use planish_check::RECORD_WORDS;
use planish_check::certificate::{Contract, Field, flag};
use planish_wasm::fixed::Routine;

use super::Argument::{self, Buffer, Code, Instance, Number, Reference};
use super::Judge;
use crate::isolation::items::{Item, Kind, is_room};

/// The bytes of a mailbox before its slots, and of a trampoline's buffer before its first slots.
const MAILBOX_HEAD: u64 = 16;
const LEAD: u64 = 8;

/// What the constant table for a call says of its slots, in bytes.
struct Site {
    references: u64,
    bytes: u64,
    capacity: u64,
}

impl Judge<'_> {
    pub(super) fn suits_trampoline(&self, routine: Routine, contract: &Contract) -> Option<()> {
        let (sets, word) = (self.sets(contract), self.architecture.word());
        let is_ready = contract.has(flag::FIELDS) && sets.is_empty();
        let is_true = match (routine, self.arguments::<4>(contract)) {
            (Routine::OpenMailbox, [Instance(mailbox), Instance(start), Number(count), _]) => {
                let records = self.certificate.fields.get(self.certificate.policy.records).ok();
                let bytes = count.checked_mul((RECORD_WORDS * word).into())?;
                self.mailbox_room(mailbox).is_some()
                    && sets == [(0, mailbox)]
                    && (count == 0 || records.is_some_and(|it| (it.offset, it.bytes.into()) == (start, bytes)))
            }
            (Routine::PostCall, [Reference, Buffer { bytes, references }, Code(site), Instance(mailbox)]) => {
                let site = self.site(site)?;
                is_ready && references == site.references && site.bytes <= bytes.min(self.mailbox_room(mailbox)?)
            }
            // The core lets a buffer that mixes references and numbers lie only in a frame, where no callee can reach it.
            (Routine::Trampoline, [Buffer { bytes, references }, Code(site), Instance(mailbox), fuel]) => {
                let site = self.site(site)?;
                is_ready
                    && !contract.has(flag::LIBRARY)
                    && (references, bytes) == (LEAD + site.references, LEAD + site.bytes + site.capacity)
                    && site.capacity > 0
                    && self.mailbox_room(mailbox).is_some()
                    && (fuel == Number(0) || self.is_fuel(fuel))
            }
            _ => false,
        };
        is_true.then_some(())
    }

    /// The bytes of slots that a mailbox has, if only the runtime can write it. Its offer lies just below it.
    fn mailbox_room(&self, offset: u32) -> Option<u64> {
        let (index, room) = self.certificate.field_at(0, offset)?;
        let range = room.offset..room.offset + room.bytes;
        let is_table =
            self.items.iter().any(|it| matches!(it.kind, Kind::References { start, .. } if range.contains(&start)));
        let is_runtimes =
            is_room(&room) && index != self.certificate.policy.records && !is_table && !self.is_mapping(&room);
        (is_runtimes && room.offset == offset && self.is_plain(offset.checked_sub(8)?, 4)).then_some(())?;
        u64::from(room.bytes).checked_sub(MAILBOX_HEAD)
    }

    /// Whether a field is part of the record of a mapping, which other routines write.
    fn is_mapping(&self, field: &Field) -> bool {
        let is_part = |item: &Item| item.describe(self.architecture).1.contains(field);
        self.items.iter().any(is_part)
    }

    fn site(&self, offset: u32) -> Option<Site> {
        let member = |index: u32| self.image.number(offset.checked_add(4 * index)?, 4);
        let (tag, results, references, bytes, capacity) = (member(0)?, member(1)?, member(2)?, member(3)?, member(4)?);
        let tag: Argument = if tag & 1 == 1 { Number(tag) } else { Code(offset.checked_add(tag as u32)?) };
        let needed = self.slots(tag)?;
        let is_true = needed.0 <= bytes
            && needed.1 == references
            && results <= references
            && results.is_multiple_of(self.architecture.word().into())
            && bytes.is_multiple_of(8);
        is_true.then_some(Site { references, bytes, capacity })
    }
}
