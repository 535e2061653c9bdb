//! What a caller must be held to, for a routine of the fixed runtime or of the C library to be safe.

mod trampoline;

use planish_check::certificate::{Clause, Contract, Field, NONE, clause, flag, kind, sort, usage};
use planish_check::{Certificate, Image, RECORD_WORDS};
use planish_wasm::fixed::Routine;

use super::architecture::Architecture;
use super::items::{Item, Kind, MAX_MAPPING, is_room};

/// How far the runtime's guard pages reach from the start of a memory.
const GUARDED_BYTES: u64 = planish_ir::Memories::GUARDED_BYTES;

/// A type's codes in a tag. Three bits hold each, and 0 parts the parameters from the results.
const V128: u8 = 5;
const FUNCREF: u8 = 6;
/// The last code of a type whose lineage follows.
const REFINED: u8 = 0xff;

/// What a contract says of one argument.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Argument {
    Free,
    Number(u64),
    Instance(u32),
    Code(u32),
    Area(u32),
    Reference,
    /// With the bytes of references that it starts with.
    Buffer {
        bytes: u64,
        references: u64,
    },
    /// As many bytes as the third argument says.
    Counted {
        is_written: bool,
    },
}

pub struct Judge<'a> {
    pub certificate: &'a Certificate<'a>,
    pub image: Image<'a>,
    pub architecture: Architecture,
    pub items: &'a [Item],
}

impl Judge<'_> {
    fn clauses(&self, contract: &Contract) -> impl Iterator<Item = Clause> {
        self.certificate.clauses_of(contract).flatten().map(|(_, clause)| clause)
    }

    fn arguments<const N: usize>(&self, contract: &Contract) -> [Argument; N] {
        let read = |it: Clause| match (it.kind, it.sort, u32::try_from(it.low)) {
            (clause::ARGUMENT, sort::REFERENCE, _) => Argument::Reference,
            (clause::ARGUMENT, sort::WORD, _) if it.span == 0 => Argument::Number(it.low),
            (clause::ADDRESS, _, Ok(offset)) if it.target == 0 => Argument::Instance(offset),
            (clause::ADDRESS, _, Ok(offset)) if it.target == NONE => Argument::Code(offset),
            (clause::ADDRESS, _, Ok(0)) => Argument::Area(it.target),
            (clause::WRITES, ..) if it.target == NONE => Argument::Buffer { bytes: it.low, references: it.ones },
            (clause::READS | clause::WRITES, sort::WORD, _)
                if (it.target, it.low, it.span, it.ones) == (self.architecture.argument(2).0, 0, 1, 0) =>
            {
                Argument::Counted { is_written: it.kind == clause::WRITES }
            }
            _ => Argument::Free,
        };
        std::array::from_fn(|index| {
            let (place, _) = self.architecture.argument(index as u32);
            self.clauses(contract)
                .find(|it| it.place == place && ![clause::SETS, clause::RESULT].contains(&it.kind))
                .map_or(Argument::Free, read)
        })
    }

    /// The offsets of the fields that a contract says are set.
    fn sets(&self, contract: &Contract) -> Vec<(u32, u32)> {
        let fields = self
            .clauses(contract)
            .filter(|it| it.kind == clause::SETS)
            .flat_map(|it| self.certificate.fields.get(it.target));
        fields.map(|field| (field.area, field.offset)).collect()
    }

    /// What a contract says of the result.
    fn promises(&self, contract: &Contract) -> Vec<Clause> {
        let is_promise =
            |it: &Clause| it.kind == clause::RESULT && (it.sort, it.span, it.ones) != (sort::LOW, u64::MAX, u64::MAX);
        self.clauses(contract).filter(is_promise).collect()
    }

    /// Whether an import that is no routine of the runtime can keep the contract. If the object `has_default` code for
    /// it, nothing is proved of that code's result.
    pub fn suits_import(&self, name: &str, has_default: bool, contract: &Contract) -> bool {
        const WRITTEN: Argument = Argument::Counted { is_written: true };
        let is_true = match name {
            _ if !contract.has(flag::LIBRARY) => true,
            "memset" => self.arguments(contract) == [WRITTEN],
            "memcpy" | "memmove" => matches!(self.arguments::<2>(contract), [WRITTEN, Argument::Counted { .. }]),
            _ => false,
        };
        let may_promise = contract.is_host() && !has_default;
        is_true && self.sets(contract).is_empty() && (may_promise || self.promises(contract).is_empty())
    }

    pub fn suits_routine(&self, routine: Routine, stack_bytes: u32, contract: &Contract) -> bool {
        use Argument::{Area, Buffer, Code, Instance, Number, Reference};
        let (policy, word, sets) = (&self.certificate.policy, self.architecture.word(), self.sets(contract));
        let mapping = |offset: u32, wanted: bool| match self.item_at(offset) {
            Some(Kind::Mapping { least, most, is_guarded })
                if is_guarded == wanted && sets == [(0, offset), (0, offset + word)] =>
            {
                Some((least, most))
            }
            _ => None,
        };
        let is_mapped_as =
            |offset, is_guarded, [first, size, capacity, flags]: [Argument; 4]| match (first, size, capacity, flags) {
                (Number(first), Number(size), Number(capacity), Number(flags)) => {
                    mapping(offset, is_guarded) == Some((size, capacity))
                        && capacity <= MAX_MAPPING
                        && first <= u32::MAX.into()
                        && flags & !0b110 == 0
                }
                _ => false,
            };
        let page = if self.architecture == Architecture::Aarch64 { 64 << 10 } else { 4 << 10 };
        let is_ready = contract.has(flag::FIELDS) && sets.is_empty();
        let (count, is_true) = match (routine, self.arguments::<10>(contract)) {
            (Routine::StackLimit, [Buffer { bytes: 24.., references: 0 }, ..]) => (3, sets.is_empty()),
            (Routine::Map, [Instance(record), a, b, c, d, Number(..=GUARDED_BYTES), ..]) => {
                (6, is_mapped_as(record, false, [a, b, c, d]))
            }
            (Routine::MapGuarded, [Instance(record), a, b, c, d, context, Code(0), Code(end), stub, trap_address]) => {
                let is_true = is_mapped_as(record, true, [a, b, c, d])
                    && matches!((a, c), (Number(first), Number(capacity @ ..=0x1_0000_0000)) if (first + capacity).is_multiple_of(page))
                    && policy.guarded_bytes <= GUARDED_BYTES
                    && (context, stub) == (Instance(policy.context), Code(policy.guard_stub))
                    && end as usize == self.image.code.len()
                    && (trap_address == Number(0)
                        || matches!(trap_address, Instance(offset) if self.is_plain(offset, word)));
                (10, is_true)
            }
            (Routine::Unmap | Routine::UnmapGuarded, [Instance(record), ..]) => {
                (1, mapping(record, routine == Routine::UnmapGuarded).is_some())
            }
            (Routine::Grow, [Instance(record), ..]) => {
                (2, is_ready && matches!(self.item_at(record), Some(Kind::Mapping { .. })))
            }
            (Routine::Grow, [Area(area), ..]) => {
                let item = self.items.binary_search_by_key(&area, |it| it.area);
                (2, is_ready && item.is_ok_and(|index| self.items[index].kind == Kind::Memory))
            }
            (Routine::Share, [Instance(0), Code(spec), Code(entries), ..]) => {
                (3, self.shares(spec, entries, &sets).is_some())
            }
            (Routine::CallForeign, [Reference, Buffer { bytes, references }, tag, fuel, ..]) => {
                let fits = self.slots(tag).is_some_and(|needed| needed.0 <= bytes && needed.1 == references);
                (4, is_ready && fits && !contract.has(flag::LIBRARY) && (fuel == Number(0) || self.is_fuel(fuel)))
            }
            (Routine::OpenMailbox | Routine::PostCall | Routine::Trampoline, _) => {
                (4, self.suits_trampoline(routine, contract).is_some())
            }
            (Routine::HasType, [Reference, tag, ..]) => (2, sets.is_empty() && self.slots(tag).is_some()),
            (Routine::HoldsType, [Area(area), Number(offset), tag, ..]) => {
                let item = self.items.binary_search_by_key(&area, |it| it.area).map(|index| self.items[index].kind);
                let type_word = match item {
                    Ok(Kind::Table { .. }) => Some(4 * u64::from(word)),
                    Ok(Kind::Global { .. }) => Some(16),
                    _ => None,
                };
                (4, sets.is_empty() && type_word == Some(offset) && self.slots(tag).is_some())
            }
            (Routine::IsStopped | Routine::EnterHost | Routine::LeaveHost | Routine::SettleLoans, [fuel, ..]) => {
                (1, is_ready && self.is_fuel(fuel))
            }
            (
                Routine::SendException | Routine::ReceiveException,
                [Instance(0), Buffer { bytes, references: 0 }, ..],
            ) => {
                // The runtime follows the pointer in the instance's fifth word, which the sixth seals.
                let is_withheld =
                    (4 * word..6 * word).all(|byte| self.field_at(byte).is_none()) && self.field_at(6 * word).is_some();
                (2, sets.is_empty() && is_withheld && bytes >= planish_wasm::Exceptions::BYTES.into())
            }
            _ => return false,
        };
        let keeps = |it: &Clause| {
            matches!(routine, Routine::Share | Routine::OpenMailbox)
                && (it.place, it.sort, it.low) == (self.architecture.result(), sort::WORD, 0)
                && it.span == 0
        };
        is_true
            && self.promises(contract).iter().all(keeps)
            && contract.stack >= stack_bytes
            && contract.stack_arguments >= self.architecture.argument(count - 1).1
    }

    fn item_at(&self, offset: u32) -> Option<Kind> {
        self.items.binary_search_by_key(&offset, |item| item.offset).ok().map(|index| self.items[index].kind)
    }

    fn field_at(&self, offset: u32) -> Option<Field> {
        self.certificate.field_at(0, offset).map(|(_, field)| field)
    }

    /// Whether the runtime, or another instance, may write anything to these bytes of the instance.
    fn is_plain(&self, offset: u32, bytes: u32) -> bool {
        let is_free = |it: Field| matches!(it.kind, kind::PLAIN | kind::FUEL) && !it.is(usage::READ_ONLY);
        (0..bytes).all(|byte| offset.checked_add(byte).and_then(|it| self.field_at(it)).is_some_and(is_free))
    }

    /// Whether a word is 0 after initialization, and no code of the object stores anything else to it.
    fn starts_null(&self, offset: u32) -> bool {
        let wanted = (offset, self.architecture.word(), kind::NUMBER, 0, 0);
        self.field_at(offset).is_some_and(|it| (it.offset, it.bytes, it.kind, it.low, it.span) == wanted)
    }

    /// The runtime follows the pointer to a loan, and treats the rest as numbers.
    fn is_fuel(&self, fuel: Argument) -> bool {
        let Argument::Instance(offset) = fuel else { return false };
        self.is_plain(offset, 24)
            && self.starts_null(offset + 24)
            && self.field_at(offset + 24).is_some_and(|it| it.is(usage::VOLATILE))
            && self.is_plain(offset + 32, 16)
    }

    /// The bytes of the slots for a call of this type, and of the references among them.
    fn slots(&self, tag: Argument) -> Option<(u64, u64)> {
        let codes: Vec<u8> = match tag {
            Argument::Number(packed) if packed & 1 == 1 && packed <= u32::MAX.into() => {
                let count = (packed >> 1).checked_ilog2()? / 3;
                (0..count).rev().map(|position| (packed >> 1 >> (3 * position) & 7) as u8).collect()
            }
            Argument::Code(offset) if offset.is_multiple_of(2) => {
                let count = self.image.number(offset, 4).filter(|&count| count <= 2048)? as u32;
                let mut codes: Vec<u8> = (0..count)
                    .map(|index| self.image.number((offset + 4).checked_add(index)?, 1).map(|code| code as u8))
                    .collect::<Option<_>>()?;
                // The runtime reads the lineage: a count, and 16 bytes for each.
                if codes.pop_if(|code| *code == REFINED).is_some() {
                    let lineage = offset + 4 + count.next_multiple_of(4);
                    let digests = self.image.number(lineage, 4).filter(|&count| count <= 64)? as u32;
                    self.image.number(lineage + 16 * digests, 4)?;
                }
                codes
            }
            _ => return None,
        };
        let references =
            codes.iter().filter(|&&code| code == FUNCREF).count() as u64 * u64::from(self.architecture.word());
        let bytes =
            |part: &[u8]| part.iter().map(|&code| if code == V128 { 16 } else { 8 * u64::from(code != FUNCREF) }).sum();
        Some((
            references.next_multiple_of(8) + codes.split(|&code| code == 0).map(bytes).max().unwrap_or(0),
            references,
        ))
        .map(|(all, references)| (all.max(8), references))
    }

    /// Other instances rely on the records, and find the fuel through the instance's third word.
    fn shares(&self, spec: u32, entries: u32, sets: &[(u32, u32)]) -> Option<()> {
        let (word, number) = (self.architecture.word(), |offset: u32, index: u32| {
            self.image.number(offset.checked_add(index.checked_mul(4)?)?, 4).map(|it| it as u32)
        });
        let [records, count, elements, element_bytes] = [0, 1, 2, 3].map(|index| number(spec, index));
        let parts = [(records?, count?.checked_mul(RECORD_WORDS * word)?), (elements?, element_bytes?)];
        let is_whole = |&(offset, bytes): &(u32, u32)| {
            self.field_at(offset).is_some_and(|it| {
                is_room(&it) && (it.offset, it.bytes) == (offset, bytes) && bytes.is_multiple_of(word)
            })
        };
        let parts = Vec::from_iter(parts.into_iter().filter(|&(_, bytes)| bytes > 0));
        let stated = self.certificate.fields.get(self.certificate.policy.records).ok().map(|it| it.offset);
        let fuel =
            self.field_at(2 * word).filter(|it| (it.offset, it.kind, it.target) == (2 * word, kind::POINTER, NONE));
        let is_true = parts.iter().all(is_whole)
            && sets.iter().all(|set| parts.iter().any(|&(offset, _)| *set == (0, offset)))
            && stated == records.filter(|_| count > Some(0))
            && stated != elements.filter(|_| element_bytes > Some(0)).or(Some(NONE))
            && (self.starts_null(2 * word)
                || fuel.is_some_and(|it| it.low.try_into().is_ok_and(|it| self.is_fuel(Argument::Instance(it)))));
        is_true.then_some(())?;
        for index in 0..count? {
            let tag = number(spec, 4 + index)?;
            let needed = self.slots(if tag & 1 == 1 {
                Argument::Number(tag.into())
            } else {
                Argument::Code(spec.checked_add(tag)?)
            })?;
            let code_bit = u32::from(self.architecture == Architecture::Thumb);
            let offset = entries.checked_add_signed(number(entries, index)? as i32)?.checked_sub(code_bit)?;
            let (_, entry) = self.certificate.function(offset).filter(|(_, it)| {
                it.flags & (flag::ENTRY | flag::BARE | flag::RESUMES | flag::RETURNS) == flag::ENTRY | flag::RETURNS
            })?;
            let [instance, slots] = [0, 1].map(|index| self.architecture.argument(index).0);
            let is_given = |it: Clause| match it.kind {
                clause::RESULT => true,
                clause::ADDRESS => it.place == instance,
                clause::WRITES => it.place == slots && it.low <= needed.0 && it.ones == needed.1,
                _ => false,
            };
            (entry.stack_arguments == 0 && entry.clauses <= 3 && self.clauses(&entry).all(is_given)).then_some(())?;
        }
        Some(())
    }
}
