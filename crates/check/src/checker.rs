//! What is checked once for an object: that the layout, the contracts and the tables agree with it.

use core::marker::PhantomData;

use crate::calls::GUEST_STACK_BYTES;
use crate::certificate::{Area, Clause, Contract, Field, NONE, Table, clause, flag, holds, kind, sort, usage};
use crate::fault::ensure;
use crate::isa::Isa;
use crate::{Certificate, Fault, Image, Integer, budget};

/// The most bytes in one frame, or in its arguments.
const MAX_FRAME: u32 = 1 << 24;
/// Enough for two words in each of a function's thousand arguments and thousand results, and a buffer for each result.
const MAX_CLAUSES: u32 = 1 << 13;
/// For each byte of code, so many clauses may be compared with those of tables' types.
const CLAUSES_PER_BYTE: u64 = 1 << 9;
/// No section is longer, and so no sum of two offsets wraps.
const MAX_SECTION: u32 = i32::MAX as u32;

/// An object and its certificate. It is isolated if [`Checker::check_object`] passes, and so does each function.
///
/// The certificate also says what lies outside the object: the contracts of entries and imports, the areas after the
/// first, and the fields that have a target or are only read. Those are assumed here, and the caller must vouch for them.
pub struct Checker<'a, I> {
    pub image: Image<'a>,
    pub certificate: Certificate<'a>,
    pub instance_bytes: u32,
    instance: Area,
    pub(crate) guest_stack: Option<Field>,
    lifter: PhantomData<I>,
}

impl<'a, I: Isa> Checker<'a, I> {
    /// Checks what the execution of any function relies on.
    #[inline(never)]
    pub fn new(image: Image<'a>, certificate: Certificate<'a>) -> Result<Self, Fault> {
        let (policy, instance) = (certificate.policy, certificate.areas.get(0)?);
        let is_sized = |Area { least, most, .. }| {
            least <= most
                && most <= if least == most { I::Word::MAX_LENGTH } else { I::Word::MAX_UNKNOWN_LENGTH }.into()
        };
        let sizes = [image.code.len() as u64, image.constant_bytes.into(), instance.most];
        let is_valid = policy.isa == I::ID
            && sizes.into_iter().all(|bytes| bytes <= MAX_SECTION.into())
            && (instance.holds, instance.least) == (holds::FIELDS, instance.most)
            && u64::from(policy.context) <= instance.most
            && certificate.areas.iter().all(is_sized)
            && policy.unchanged >> I::REGISTERS == 0
            && (image.static_bytes == 0 || u64::from(image.static_bytes) >= instance.most);
        ensure(is_valid, Fault::Contract)?;
        ensure(image.relocations.is_sorted_by(|a, b| u64::from(a.offset) + 4 <= b.offset.into()), Fault::Relocation)?;
        // Nothing is shared, so the work on each part is paid for by its own bytes.
        let (mut clauses, mut proof_bytes, mut inits, mut deinits) = (0, 0, 0, 0);
        for it in certificate.contracts.iter() {
            (clauses, proof_bytes) = (clauses + u64::from(it.clauses), proof_bytes + u64::from(it.proof_bytes));
            (inits, deinits) = (inits + u32::from(it.has(flag::INIT)), deinits + u32::from(it.has(flag::DEINIT)));
        }
        ensure(clauses <= certificate.clauses.count().into(), Fault::TooLong)?;
        ensure(proof_bytes <= certificate.proofs.len() as u64, Fault::TooLong)?;
        ensure(inits == 1 && deinits <= 1, Fault::Contract)?;

        let guest_stack = certificate.fields.iter().find(|field| field.kind == kind::GUEST_STACK);
        let checker = Checker {
            image,
            certificate,
            instance_bytes: instance.most as u32,
            instance,
            guest_stack,
            lifter: PhantomData,
        };
        checker.check_fields()?;
        let mut previous = None;
        for contract in certificate.contracts.iter() {
            let group = contract.flags & (flag::IMPORT | flag::TYPE);
            ensure(previous.is_none_or(|end| end <= (group, contract.offset.into())), Fault::Contract)?;
            previous = Some((group, u64::from(contract.offset) + u64::from(contract.size.max(1))));
            checker.check_contract(&contract)?;
        }
        certificate.tables.iter().try_for_each(|table| checker.check_shape(&table))?;
        Ok(checker)
    }

    /// The functions that have code, which must each be checked.
    pub fn functions(&self) -> impl Iterator<Item = Contract> {
        self.certificate.contracts.iter().take_while(|contract| !contract.has(flag::IMPORT | flag::TYPE))
    }

    #[inline]
    pub(crate) fn area(&self, index: u32) -> Result<Area, Fault> {
        if index == 0 { Ok(self.instance) } else { self.certificate.areas.get(index) }
    }

    fn check_fields(&self) -> Result<(), Fault> {
        let Certificate { policy, areas, fields, .. } = &self.certificate;
        let (mut end, mut kinds) = ((0, 0), 0u32);
        for field in fields.iter() {
            ensure(end <= (field.area, field.offset.into()), Fault::Contract)?;
            end = (field.area, u64::from(field.offset) + u64::from(field.bytes));
            let (is_word, is_own) = (field.bytes == I::Word::BYTES, field.area == 0 && field.target == NONE);
            let is_small = field.bytes == 4 && (field.low | field.span) >> 32 == 0;
            let is_valid = match field.kind {
                kind::PLAIN => true,
                _ if field.is(usage::FITS | usage::GROWS) && !is_word => false,
                kind::NUMBER => (is_word || is_small) && !(is_own && field.is(usage::GIVEN)),
                kind::REFERENCE | kind::POINTER => is_word && !(is_own && field.is(usage::GIVEN)),
                kind::UNWIND | kind::LIMIT => is_word,
                kind::SUSPENDED => is_word && (field.usage, field.low, field.span) == (0, 0, 0),
                kind::FUEL => is_small,
                kind::GUEST_STACK => {
                    let first = field.range::<u32>().high();
                    is_small && field.low == 1 << 31 && first < GUEST_STACK_BYTES && field.usage == 0
                }
                _ => false,
            };
            let room = if field.area == 0 { policy.context.into() } else { areas.get(field.area)?.least };
            ensure(
                is_valid && field.bytes > 0 && end.1 <= room && (field.target == NONE || field.target < areas.count()),
                Fault::Contract,
            )?;
            ensure(field.kind < kind::UNWIND || (is_own && kinds >> field.kind & 1 == 0), Fault::Contract)?;
            kinds |= 1 << field.kind;
        }
        Ok(())
    }

    fn check_contract(&self, contract: &Contract) -> Result<(), Fault> {
        let (Contract { flags, clobbers, stack_arguments, frame, .. }, policy) = (*contract, &self.certificate.policy);
        let is_sized = |bytes: u32| bytes <= MAX_FRAME && bytes.is_multiple_of(I::Word::BYTES);
        let (is_entry, is_import) = (contract.has(flag::ENTRY), contract.has(flag::IMPORT));
        let is_valid = is_sized(stack_arguments)
            && is_sized(frame)
            && contract.stack_results <= if is_entry || is_import { 0 } else { stack_arguments }
            && !(contract.has(flag::KEEPS_SCRATCH | flag::WRITE_ONLY) && contract.has(flag::IMPORT | flag::TYPE))
            && (self.image.veneers.is_none() || !is_entry || contract.has(flag::WRITE_ONLY))
            && (!is_import || contract.results & !(1 << I::RESULT) == 0)
            && contract.clauses <= MAX_CLAUSES
            && clobbers >> I::REGISTERS == 0
            && clobbers & (1 << I::STACK | policy.unchanged) == 0
            && (flags & (flag::ENTRY | flag::IMPORT | flag::TYPE)).count_ones() <= 1
            && (flags & flag::BARE).count_ones() <= is_entry.into()
            && !(contract.has(flag::BARE) && contract.has(flag::RESUMES))
            && (self.guest_stack.is_some() || !contract.has(flag::GUEST_STACK))
            && (!contract.has(flag::MEMORY)
                || (I::MEMORY != NONE && (policy.guarded == NONE || policy.guarded < self.certificate.areas.count())))
            && (contract.has(flag::CONTEXT) || !contract.has(flag::NEEDS))
            && (!is_entry || (clobbers & !I::C_CLOBBERS == 0 && !contract.has(flag::NEEDS)))
            && (!contract.has(flag::SUSPENDS) || (contract.has(flag::TRAPS) && !is_import))
            && (!contract.has(flag::MATCHED) || self.matches_routine(contract))
            && (!is_import || I::C_CLOBBERS & !clobbers == 0)
            && (!contract.is_host() || !contract.has(flag::RETURNS) || policy.is_reentrant != 0)
            && (contract.has(flag::IMPORT | flag::TYPE)
                || (frame >= I::RETURN_BYTES
                    && contract.offset.is_multiple_of(I::INSTRUCTION_ALIGNMENT)
                    && contract.offset.saturating_add(contract.size) as usize <= self.image.code.len()));
        ensure(is_valid, Fault::Contract)?;
        // The host promises only what the header asks of it.
        let is_free = |it: Clause| it.range::<I::Word>().is_none() && it.sort != sort::NARROW;
        // A buffer may lie in a frame, so a function that is lent one may not return a pointer. Nor may the host.
        let may_point = !contract.has(flag::ENTRY | flag::IMPORT | flag::TYPE)
            && self.certificate.clauses_of(contract).flatten().all(|(_, it)| it.kind < clause::READS);
        for item in self.certificate.clauses_of(contract) {
            let is_valid = match item?.1 {
                it if it.place == I::STACK || it.place == I::LINK || it.sort > sort::READABLE => false,
                it if it.sort == sort::READABLE => {
                    may_point && it.kind == clause::RESULT && it.target != I::STACK && it.target != I::LINK
                }
                it if it.kind == clause::ARGUMENT => !is_entry || is_free(it),
                it if it.kind == clause::RESULT => !contract.is_host() || is_free(it),
                it if it.kind == clause::ADDRESS && is_entry => {
                    (it.target, it.low, self.image.static_bytes) == (0, 0, 0)
                }
                it if it.kind == clause::ADDRESS => it.target == NONE || it.target < self.certificate.areas.count(),
                it if it.kind == clause::GAP => {
                    (is_entry || is_import) && it.place.wrapping_sub(I::REGISTERS) < stack_arguments / I::Word::BYTES
                }
                it if it.kind == clause::SETS => is_import && it.target < self.certificate.fields.count(),
                it => {
                    it.kind <= clause::WRITES
                        && it.low.max(it.span) <= MAX_FRAME.into()
                        && (it.ones <= MAX_FRAME.into() || it.ones == u64::MAX)
                        && (it.target == NONE || !(is_entry || it.target == I::STACK || it.target == I::LINK))
                }
            };
            ensure(is_valid, Fault::Contract)?;
        }
        Ok(())
    }

    fn check_shape(&self, table: &Table) -> Result<(), Fault> {
        let last_type = table.first_contract.checked_add(table.callable_types);
        let is_valid = matches!((table.type_bytes, table.callable_types), (1 | 2 | 4, _) | (0, 1))
            && (1..=MAX_SECTION / 4).contains(&table.length)
            && table.types.max(table.code) <= MAX_SECTION
            && last_type.is_some_and(|end| end <= self.certificate.contracts.count());
        ensure(is_valid, Fault::Contract)
    }

    /// Checks the bound on the stack, and that each function in a table keeps its type's contract.
    #[inline(never)]
    pub fn check_object(&self) -> Result<(), Fault> {
        let Certificate { policy, contracts, tables, .. } = &self.certificate;
        let fits = |entry: Contract| budget::most(policy, &entry) <= policy.stack_bytes.into();
        ensure(self.functions().filter(|it| it.has(flag::ENTRY)).all(fits), Fault::StackBound)?;
        let entries: u64 = tables.iter().map(|table| u64::from(table.length)).sum();
        ensure(entries <= self.image.code.len() as u64, Fault::TooLong)?;
        let mut work_left = CLAUSES_PER_BYTE * self.image.code.len() as u64;
        for table in tables.iter() {
            for index in 0..table.length {
                if let Some((general, function)) = self.member(&table, index)? {
                    let general = contracts.get(general)?;
                    work_left =
                        work_left.checked_sub((function.clauses + general.clauses).into()).ok_or(Fault::TooLong)?;
                    ensure(self.serves_as(&function, &general), Fault::Contract)?;
                }
            }
        }
        Ok(())
    }

    /// If an entry of a table can be called: the index of its type's contract, and its own contract.
    pub fn member(&self, table: &Table, index: u32) -> Result<Option<(u32, Contract)>, Fault> {
        let number = match table.type_bytes {
            0 => Some(table.first_type.into()),
            bytes => self.image.number(table.types + index * bytes, bytes),
        };
        let position = (number.ok_or(Fault::Contract)? as u32).wrapping_sub(table.first_type);
        if position >= table.callable_types {
            return Ok(None);
        }
        let distance = self.image.number(table.code + 4 * index, 4).ok_or(Fault::Contract)? as i32;
        let offset = table.code.checked_add_signed(distance).and_then(|it| it.checked_sub(I::CODE_BIT));
        let (_, function) = offset.and_then(|it| self.certificate.function(it)).ok_or(Fault::Contract)?;
        Ok(Some((table.first_contract + position, function)))
    }

    fn serves_as(&self, function: &Contract, general: &Contract) -> bool {
        // Whether the first contract has each of the second's clauses of one kind, in their order.
        let grants = |giver: &Contract, taker: &Contract, are_results: bool| {
            let clauses = |of| self.certificate.clauses_of(of).flatten().map(|(_, clause)| clause);
            let mut given = clauses(giver);
            clauses(taker).filter(|it| (it.kind == clause::RESULT) == are_results).all(|taken| {
                let is_bare = taken.kind <= clause::RESULT && taken.range::<I::Word>().is_none();
                is_bare && given.any(|it| (it.kind, it.place, it.sort) == (taken.kind, taken.place, taken.sort))
            })
        };
        grants(general, function, false)
            && (grants(function, general, true) || !function.has(flag::RETURNS))
            && general.has(flag::TYPE)
            && !general.has(flag::REFILL)
            && function.offset & I::CODE_BIT == 0
            && function.flags & !general.flags & (flag::NEEDS | flag::RETURNS | flag::METERED) == 0
            && !function.has(flag::ENTRY | flag::ENTRY_BODY | flag::MATCHED | flag::RESUMES)
            && function.clobbers & !general.clobbers == 0
            && function.arguments & !general.arguments == 0
            && general.results & !function.results == 0
            && function.stack_arguments <= general.stack_arguments
            && (function.stack_arguments == general.stack_arguments || general.stack_results == 0)
            && function.stack_results == general.stack_results
            && function.stack <= general.stack
            && function.stack_to_import <= general.stack_to_import
    }
}
