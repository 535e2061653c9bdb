//! What is checked once for an object: that the layout, the contracts and the tables agree with it.

use core::marker::PhantomData;

use crate::calls::GUEST_STACK_BYTES;
use crate::certificate::{Contract, Field, NONE, Table, clause, flag, kind};
use crate::fault::ensure;
use crate::isa::Isa;
use crate::state::SIGN;
use crate::{Certificate, Fault, Image, MAX_LENGTH, budget};

/// The most bytes in one frame, or in its arguments.
const MAX_FRAME: u32 = 1 << 24;
/// Enough for two words in each of a function's thousand arguments and thousand results, and a buffer for each result.
const MAX_CLAUSES: u32 = 1 << 13;

/// An object and its certificate. It is isolated if [`Checker::check_object`] passes, and so does each function.
pub struct Checker<'a, I> {
    pub image: Image<'a>,
    pub certificate: Certificate<'a>,
    pub(crate) guest_stack: Option<Field>,
    lifter: PhantomData<I>,
}

impl<'a, I: Isa> Checker<'a, I> {
    /// Checks what the execution of any function relies on.
    pub fn new(image: Image<'a>, certificate: Certificate<'a>) -> Result<Self, Fault> {
        let policy = certificate.policy;
        let fits = |bytes: usize| bytes <= MAX_LENGTH as usize;
        let sizes = [image.code.len(), image.constant_bytes as usize, policy.instance_bytes as usize];
        ensure(
            policy.isa == I::ID && sizes.into_iter().all(fits) && policy.context <= policy.instance_bytes,
            Fault::Contract,
        )?;
        ensure(u64::from(policy.unchanged) >> I::REGISTERS == 0, Fault::Contract)?;
        ensure(image.static_bytes == 0 || image.static_bytes >= policy.instance_bytes, Fault::Contract)?;
        ensure(image.relocations.is_sorted_by(|a, b| u64::from(a.offset) + 4 <= b.offset.into()), Fault::Relocation)?;

        let (mut end, mut kinds, mut guest_stack) = (0, 0u32, None);
        for field in certificate.fields.iter() {
            ensure(field.offset >= end && field.kind <= kind::FUEL, Fault::Contract)?;
            end = field.offset.checked_add(field.bytes).filter(|&end| end <= policy.context).ok_or(Fault::Contract)?;
            ensure(field.kind == kind::PLAIN || field.bytes == 4, Fault::Contract)?;
            ensure(field.kind < kind::UNWIND || kinds >> field.kind & 1 == 0, Fault::Contract)?;
            kinds |= 1 << field.kind;
            if field.kind == kind::GUEST_STACK {
                ensure(field.low == SIGN && field.range().high() < GUEST_STACK_BYTES, Fault::Contract)?;
                guest_stack = Some(field);
            }
        }
        let checker = Checker { image, certificate, guest_stack, lifter: PhantomData };
        // Nothing is shared, so the work on each part is paid for by its own bytes.
        let total = |part: fn(Contract) -> u32| certificate.contracts.iter().map(|it| u64::from(part(it))).sum::<u64>();
        ensure(total(|it| it.clauses) <= certificate.clauses.count().into(), Fault::TooLong)?;
        ensure(total(|it| it.proof_bytes) <= certificate.proofs.len() as u64, Fault::TooLong)?;
        ensure(total(|it| it.has(flag::INIT).into()) == 1, Fault::Contract)?;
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
    pub fn functions(&self) -> impl Iterator<Item = Contract> + use<'a, I> {
        self.certificate.contracts.iter().take_while(|contract| !contract.has(flag::IMPORT | flag::TYPE))
    }

    fn check_contract(&self, contract: &Contract) -> Result<(), Fault> {
        let Contract { flags, clobbers, stack_arguments, frame, .. } = *contract;
        let is_sized = |bytes: u32| bytes <= MAX_FRAME && bytes.is_multiple_of(4);
        let (is_entry, is_import) = (contract.has(flag::ENTRY), contract.has(flag::IMPORT));
        let is_valid = is_sized(stack_arguments)
            && is_sized(frame)
            && contract.clauses <= MAX_CLAUSES
            && u64::from(clobbers) >> I::REGISTERS == 0
            && clobbers & (1 << I::STACK | self.certificate.policy.unchanged) == 0
            && (flags & (flag::ENTRY | flag::IMPORT | flag::TYPE)).count_ones() <= 1
            && (is_entry || !contract.has(flag::INIT))
            && (self.guest_stack.is_some() || !contract.has(flag::GUEST_STACK))
            && (contract.has(flag::CONTEXT) || !contract.has(flag::NEEDS))
            && (!is_entry || (clobbers & !I::C_CLOBBERS == 0 && !contract.has(flag::NEEDS)))
            && (!is_import || I::C_CLOBBERS & !clobbers == 0)
            && (!is_import || !contract.has(flag::RETURNS) || self.certificate.policy.is_reentrant != 0)
            && (contract.has(flag::IMPORT | flag::TYPE)
                || contract.offset.saturating_add(contract.size) as usize <= self.image.code.len());
        ensure(is_valid, Fault::Contract)?;
        // The host promises only what the header asks of it.
        for item in self.certificate.clauses_of(contract) {
            let is_valid = match item?.1 {
                _ if contract.has(flag::TYPE) => false,
                it if it.place == I::STACK || it.place == I::LINK => false,
                it if it.kind == clause::ARGUMENT => !is_entry,
                it if it.kind == clause::RESULT => !is_import,
                it if it.kind == clause::INSTANCE => !is_entry || self.image.static_bytes == 0,
                it => it.kind <= clause::WRITES && it.low <= MAX_LENGTH && (it.ones == NONE || !is_entry),
            };
            ensure(is_valid, Fault::Contract)?;
        }
        Ok(())
    }

    fn check_shape(&self, table: &Table) -> Result<(), Fault> {
        let last_type = table.first_contract.checked_add(table.callable_types);
        let is_valid = matches!(table.type_bytes, 1 | 2 | 4)
            && (1..=MAX_LENGTH / 4).contains(&table.length)
            && table.types <= MAX_LENGTH
            && table.code <= MAX_LENGTH
            && last_type.is_some_and(|end| end <= self.certificate.contracts.count());
        ensure(is_valid, Fault::Contract)
    }

    /// Checks the bound on the stack, and that each function in a table keeps its type's contract.
    pub fn check_object(&self) -> Result<(), Fault> {
        let Certificate { policy, contracts, tables, .. } = &self.certificate;
        let fits = |entry: Contract| budget::most(policy, &entry) <= policy.stack_bytes.into();
        ensure(self.functions().filter(|it| it.has(flag::ENTRY)).all(fits), Fault::StackBound)?;
        let entries: u64 = tables.iter().map(|table| u64::from(table.length)).sum();
        ensure(entries <= self.image.code.len() as u64, Fault::TooLong)?;
        for table in tables.iter() {
            for index in 0..table.length {
                let number = self.image.number(table.types + index * table.type_bytes, table.type_bytes);
                let position = number.ok_or(Fault::Contract)?.wrapping_sub(table.first_type);
                if position < table.callable_types {
                    let address = self.image.number(table.code + 4 * index, 4).map(|it| it.wrapping_add(table.code));
                    let function = address.and_then(|it| self.certificate.function(it.wrapping_sub(I::CODE_BIT)));
                    let general = contracts.get(table.first_contract + position)?;
                    ensure(function.is_some_and(|(_, function)| self.serves_as(&function, &general)), Fault::Contract)?;
                }
            }
        }
        Ok(())
    }

    fn serves_as(&self, function: &Contract, general: &Contract) -> bool {
        let asks_nothing =
            self.certificate.clauses_of(function).all(|it| it.is_ok_and(|it| it.1.kind == clause::RESULT));
        asks_nothing
            && general.has(flag::TYPE)
            && !general.has(flag::REFILL)
            && function.offset.is_multiple_of(2 * I::CODE_BIT.max(1))
            && function.flags & !general.flags & (flag::NEEDS | flag::RETURNS | flag::ENTRY | flag::METERED) == 0
            && function.clobbers & !general.clobbers == 0
            && function.stack_arguments <= general.stack_arguments
            && function.stack <= general.stack
            && function.stack_to_import <= general.stack_to_import
    }
}
