//! Where control may go: calls, returns and traps.
//!
//! Any jump to a function is a call, after which control goes where the link register said. So a tail call is a call and
//! then a return. A jump to any other code just goes on there, which is how outlined code is checked in each of its uses.

use crate::certificate::{Clause, Contract, NONE, clause, flag};
use crate::fault::ensure;
use crate::isa::{Flags, Flow, Isa, Pc, Target};
use crate::memory::ALIGNMENT_SLACK;
use crate::state::{CODE, CONTEXT, FIRST_GUEST_STACK, FIRST_LIMIT, FIRST_UNWIND, HOST_PLATFORM, STACK};
use crate::state::{Special, first_value};
use crate::{Condition, Definition, Fault, Form, Judge, MAX_LENGTH, Range, Reason, Relation, State, Value};

/// An entry finds the guest's stack pointer no further below zero than this, and active frames lower it by no more.
pub(crate) const GUEST_STACK_BYTES: u32 = 1 << 29;

const MAX_UNWINDING_STEPS: u32 = 64;

impl<I: Isa, J: Judge> State<'_, '_, I, J> {
    /// Returns where the path goes on in this function.
    pub(crate) fn transfer(&mut self, from: u32, mut target: Target<Value>) -> Result<Option<Pc>, Fault> {
        let (certificate, own) = (&self.checker.certificate, self.contract);
        let is_own = |offset: u32| offset.wrapping_sub(own.offset) < own.size;
        // A call leaves the link register unknown, so a second one cannot return.
        for _ in 0..3 {
            let callee = match target {
                Target::Next(pc) => return Ok(Some(pc)),
                Target::Jump(offset) if is_own(offset) && is_own(from) => return Ok(Some(Pc::at(offset))),
                Target::Jump(offset) | Target::Call(offset) if offset == certificate.policy.leave => {
                    return self.trap().map(|()| None);
                }
                Target::Jump(offset) | Target::Call(offset) => match certificate.function(offset) {
                    Some((_, callee)) => callee,
                    None => return Ok(Some(Pc::at(offset))),
                },
                Target::Import(number) => certificate.import(number).ok_or(Fault::Call)?.1,
                Target::Computed(address) if address == first_value(I::LINK) => return self.leave().map(|()| None),
                Target::Computed(address) => match address.distance_from(CODE) {
                    Some(offset) => {
                        ensure(offset & I::CODE_BIT == I::CODE_BIT, Fault::WildJump)?;
                        target = Target::Call(offset - I::CODE_BIT);
                        continue;
                    }
                    None => self.look_up(address)?,
                },
            };
            let link = self.read(I::LINK);
            self.call(callee)?;
            if !callee.has(flag::RETURNS) {
                return Ok(None);
            }
            match link.distance_from(CODE).filter(|offset| offset & I::CODE_BIT == I::CODE_BIT) {
                Some(offset) => return Ok(Some(Pc::at(offset - I::CODE_BIT))),
                None => target = Target::Computed(link),
            }
        }
        Err(Fault::WildJump)
    }

    /// The contract for a call of `table + table[index]`, on a path that has found `types[index]` equal to a number.
    fn look_up(&mut self, address: Value) -> Result<Contract, Fault> {
        let (certificate, terms) = (&self.checker.certificate, &self.terms);
        let in_code = |value| terms.split_base(&terms.form(value)).filter(|&(base, _)| Value::symbol(base) == CODE);
        let loaded_from = |form: Form, width: u32| match form.terms() {
            [term] if form == Form::symbol(term.symbol) => match terms.symbols[term.symbol as usize] {
                Definition::Loaded { address, bytes } if bytes == width => Some(in_code(address)?.1),
                _ => None,
            },
            _ => None,
        };
        let (_, target) = in_code(address).ok_or(Fault::WildJump)?;
        let is_table = |index| certificate.tables.get(index).is_ok_and(|table| table.code == target.constant);
        let table = certificate.tables.get(self.judge.choose(certificate.tables.count(), is_table)?)?;
        let entry = loaded_from(target.without_constant(), 4).ok_or(Fault::WildJump)?;

        let type_test = |distance| {
            let (_, Condition { relation, left, right }) = terms.conditions.back(distance).ok()?;
            let offset = loaded_from(terms.form(left), table.type_bytes)?.offset(table.types.wrapping_neg());
            let is_same_index = Form::constant(table.code).plus(&offset, 4 / table.type_bytes) == Some(entry);
            let position = right.as_constant()?.wrapping_sub(table.first_type);
            (relation == Relation::Equal && is_same_index && position < table.callable_types)
                .then_some((offset, position))
        };
        let distance = self.judge.choose(terms.conditions.count(), |distance| type_test(distance).is_some())?;
        let (offset, position) = type_test(distance).ok_or(Fault::WildJump)?;
        let entries = Range::between(0, table.length - 1).times(table.type_bytes);
        self.require_form(&offset, entries, Reason::Index)?;
        certificate.contracts.get(table.first_contract + position)
    }

    /// The location that a clause names, seen from a stack pointer at this depth.
    fn place(&self, place: u32, contract: &Contract, depth: u32) -> Result<u32, Fault> {
        let Some(word) = place.checked_sub(I::REGISTERS) else { return Ok(place) };
        ensure(word < contract.stack_arguments / 4, Fault::Contract)?;
        Ok(self.slots((4 * word).wrapping_sub(depth), 4)?.start)
    }

    fn argument(&mut self, place: u32, contract: &Contract, depth: u32) -> Result<Value, Fault> {
        Ok(self.read(self.place(place, contract, depth)?))
    }

    fn buffer_length(&mut self, buffer: Clause, contract: &Contract, depth: u32) -> Result<Value, Fault> {
        let units = if buffer.ones == NONE { Value::constant(0) } else { self.argument(buffer.ones, contract, depth)? };
        Ok(self.terms.sum(Value::constant(buffer.low), units, buffer.span))
    }

    fn instance(&self) -> Value {
        CONTEXT.plus(self.checker.certificate.policy.context.wrapping_neg())
    }

    pub(crate) fn assume_contract(&mut self) -> Result<(), Fault> {
        let own = self.contract;
        if own.has(flag::CONTEXT) {
            self.values[I::CONTEXT as usize] = CONTEXT;
        }
        for item in self.checker.certificate.clauses_of(&own) {
            let (index, clause) = item?;
            let value = match clause.kind {
                clause::RESULT => continue,
                clause::ARGUMENT => self.terms.fresh(Definition::Promised(index, clause.range())),
                clause::INSTANCE => self.instance(),
                _ => {
                    let length = self.buffer_length(clause, &own, 0)?;
                    self.terms.fresh(Definition::Buffer { length, is_writable: clause.kind == clause::WRITES })
                }
            };
            let location = self.place(clause.place, &own, 0)?;
            self.values[location as usize] = value;
        }
        ensure(!self.terms.is_full, Fault::Workspace)
    }

    fn call(&mut self, callee: Contract) -> Result<(), Fault> {
        let (certificate, own) = (&self.checker.certificate, self.contract);
        ensure(!callee.has(flag::ENTRY) || (own.has(flag::INIT) && !callee.has(flag::INIT)), Fault::Call)?;
        // The default trap handler is the one entry that does not return. Its callers count no stack for it.
        ensure(own.has(flag::RETURNS) || !own.has(flag::ENTRY), Fault::Call)?;
        self.judge.spend(callee.clauses + callee.stack_arguments / 4)?;
        let is_charged = own.has(flag::ENTRY) || (own.has(flag::METERED) && self.status.charged > 0);
        ensure(is_charged || !callee.has(flag::METERED), Fault::Uncharged)?;
        let is_handler = callee.has(flag::IMPORT) && !callee.has(flag::RETURNS) && callee.stack_arguments == 0;
        // A stack pointer that has been aligned is no longer known, but has been counted.
        let depth =
            self.depth().or_else(|fault| if is_handler { Ok(own.frame + ALIGNMENT_SLACK) } else { Err(fault) })?;
        self.pass_arguments(&callee, depth)?;
        self.provide(&callee, depth)?;
        if !is_handler {
            self.use_stack(depth, Some(callee))?;
        }
        if !callee.has(flag::RETURNS) {
            return Ok(());
        }

        let mut clobbered = callee.clobbers | 1 << I::LINK;
        while clobbered != 0 {
            self.values[clobbered.trailing_zeros() as usize] = Value::UNKNOWN;
            clobbered &= clobbered - 1;
        }
        (self.status.flags, self.status.debited) = (Flags::Unknown, None);
        *self.special(Special::Fuel) = Value::UNKNOWN;
        if callee.has(flag::REFILL) {
            self.status.charged = self.joins_entered;
        }
        if callee.has(flag::ENTRY) {
            *self.special(Special::Limit) = Value::UNKNOWN;
        }
        if callee.has(flag::IMPORT | flag::ENTRY) && self.checker.guest_stack.is_some() {
            *self.special(Special::GuestStack) = self.terms.fresh(Definition::Within(self.guest_stack_range()));
        }
        for item in certificate.clauses_of(&callee) {
            if let (index, result @ Clause { kind: clause::RESULT, .. }) = item? {
                let location = self.place(result.place, &callee, depth)?;
                self.values[location as usize] = self.terms.fresh(Definition::Promised(index, result.range()));
            }
        }
        Ok(())
    }

    fn pass_arguments(&mut self, callee: &Contract, depth: u32) -> Result<(), Fault> {
        let clauses = || self.checker.certificate.clauses_of(callee);
        // Nothing in the frame is forgotten until every argument has been read.
        let mut lent: Option<(i64, i64)> = None;
        for item in clauses() {
            let (index, clause) = item?;
            if clause.kind == clause::RESULT {
                continue;
            }
            let value = self.argument(clause.place, callee, depth)?;
            match clause.kind {
                clause::ARGUMENT => self.require(value, clause.range(), Reason::Clause(index))?,
                clause::INSTANCE => ensure(value == self.instance(), Fault::Context)?,
                _ => {
                    if clause.ones != NONE {
                        let units = self.argument(clause.ones, callee, depth)?;
                        self.require(units, Range::between(0, MAX_LENGTH / clause.span.max(1)), Reason::Access)?;
                    }
                    let length = self.buffer_length(clause, callee, depth)?;
                    let Some(offset) = value.distance_from(STACK) else {
                        self.access(value, self.terms.form(length), clause.kind == clause::WRITES)?;
                        continue;
                    };
                    // A private callee assumes that its own arguments change only when it changes them.
                    let (bytes, start) = (length.as_constant().ok_or(Fault::Frame)?, i64::from(offset as i32));
                    ensure(start + i64::from(depth) >= callee.stack_arguments.into(), Fault::Frame)?;
                    self.slots(offset, bytes)?;
                    let end = start + i64::from(bytes);
                    lent = Some(lent.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
                }
            }
        }
        if let Some((start, end)) = lent {
            self.clobber_slots(start as u32, (end - start) as u32)?;
        }
        if callee.stack_arguments > 0 {
            self.clobber_slots(depth.wrapping_neg(), callee.stack_arguments)?;
        }
        Ok(())
    }

    /// Requires what the callee needs besides its arguments.
    fn provide(&mut self, callee: &Contract, depth: u32) -> Result<(), Fault> {
        let (policy, own) = (&self.checker.certificate.policy, self.contract);
        let may_reenter = callee.has(flag::IMPORT) && callee.has(flag::RETURNS);
        if callee.has(flag::CONTEXT) {
            ensure(self.values[I::CONTEXT as usize] == CONTEXT, Fault::Context)?;
        }
        if callee.has(flag::CONTEXT | flag::ENTRY) || may_reenter {
            ensure(own.has(flag::CONTEXT | flag::ENTRY), Fault::Context)?;
            self.require_initialized()?;
        }
        if callee.has(flag::TRAPS) {
            ensure(self.can_unwind(), Fault::Trap)?;
        }
        if callee.has(flag::IMPORT | flag::ENTRY) || policy.platform_slot == NONE {
            let is_saved = policy.platform_slot != NONE && !own.has(flag::ENTRY);
            let hosts = if is_saved { HOST_PLATFORM } else { first_value(I::PLATFORM) };
            ensure(self.values[I::PLATFORM as usize] == hosts, Fault::Register(I::PLATFORM))?;
        }
        if callee.has(flag::LIMITED) || may_reenter {
            let limit = self.read_special(Special::Limit);
            match own.has(flag::ENTRY) {
                true => self.require_distance(STACK, limit, Range::between(0, policy.reach), Reason::Stack)?,
                false => ensure(own.has(flag::LIMITED) && limit == FIRST_LIMIT, Fault::Limit)?,
            }
        }
        if callee.has(flag::GUEST_STACK) {
            // Each byte of native stack allows so many of the guest's, so all active frames together are bounded.
            let lowered = (GUEST_STACK_BYTES / policy.stack_bytes.max(1)).saturating_mul(depth).min(GUEST_STACK_BYTES);
            let (pointer, first) = (self.read_special(Special::GuestStack), self.guest_stack_range().high());
            let (start, highest) = match own.has(flag::ENTRY) {
                true => (Value::constant(GUEST_STACK_BYTES.wrapping_neg()), first + GUEST_STACK_BYTES),
                false => (FIRST_GUEST_STACK, first + 2 * GUEST_STACK_BYTES),
            };
            ensure(own.has(flag::ENTRY | flag::GUEST_STACK), Fault::Call)?;
            self.require_distance(pointer, start, Range::between(lowered.wrapping_neg(), highest), Reason::GuestStack)?;
        }
        Ok(())
    }

    pub(crate) fn guest_stack_at_start(&self) -> Range {
        match self.contract {
            own if own.has(flag::INIT) => Range::ANY,
            own if own.has(flag::GUEST_STACK) => {
                Range::between((2 * GUEST_STACK_BYTES).wrapping_neg(), self.guest_stack_range().high())
            }
            _ => self.guest_stack_range(),
        }
    }

    pub(crate) fn note_stack_check(&mut self, Condition { relation, left, right }: Condition) {
        let is_check = relation == Relation::AtMost && left == FIRST_LIMIT && right == self.values[I::STACK as usize];
        if let (true, Ok(depth)) = (is_check && self.contract.has(flag::LIMITED | flag::ENTRY), self.depth()) {
            *self.special(Special::CheckedAt) = Value::constant(depth);
        }
    }

    fn can_unwind(&mut self) -> bool {
        if self.contract.has(flag::ENTRY) { self.armed_depth().is_some() } else { self.contract.has(flag::TRAPS) }
    }

    fn trap(&mut self) -> Result<(), Fault> {
        ensure(self.values[I::CONTEXT as usize] == CONTEXT, Fault::Context)?;
        ensure(self.can_unwind(), Fault::Trap)
    }

    /// An entry has just recorded its frame. Runs the unwinding code as a trap would, when only that frame and the
    /// context are known. The frame cannot change while it stays recorded, so this covers every such trap.
    pub(crate) fn rehearse_trap(&mut self) -> Result<(), Fault> {
        let (policy, armed) = (&self.checker.certificate.policy, self.armed_depth().ok_or(Fault::Trap)?);
        ensure(armed <= self.depth()? && armed.is_multiple_of(4), Fault::Frame)?;
        self.require_initialized()?;
        if policy.platform_slot != NONE {
            ensure(policy.platform_slot < armed, Fault::Frame)?;
            let saved = self.load_from(STACK.plus(policy.platform_slot.wrapping_sub(armed)), 4)?;
            ensure(saved == first_value(I::PLATFORM), Fault::Register(I::PLATFORM))?;
        }
        let (saved, unwind) = (self.save()?, *self.special(Special::Unwind));
        let (frame, end) =
            (self.first_slot + (self.contract.frame - armed) / 4, self.first_slot + self.contract.frame / 4);
        for location in (0..frame).chain(end..self.locations().len() as u32) {
            let is_kept = location < I::REGISTERS && policy.unchanged >> location & 1 == 1;
            let is_mark = (I::REGISTERS + Special::End as u32..self.first_slot).contains(&location);
            if !is_kept && !is_mark {
                self.values[location as usize] = Value::UNKNOWN;
            }
        }
        (self.values[I::CONTEXT as usize], self.status.flags) = (CONTEXT, Flags::Unknown);
        *self.special(Special::Unwind) = unwind;
        let mut next = Some(Pc::at(policy.leave));
        for _ in 0..MAX_UNWINDING_STEPS {
            let Some(pc) = next else {
                self.restore_locations(&saved, true);
                return Ok(());
            };
            // Its symbols outlive the rehearsal, so it may make no call, whose results could be promised to be impossible.
            next = match self.lift(pc)? {
                _ if self.has_armed => break,
                Flow::To(Target::Next(pc)) => Some(pc),
                Flow::To(Target::Computed(address)) if address == first_value(I::LINK) => {
                    self.leave().map(|()| None)?
                }
                _ => break,
            };
        }
        Err(Fault::Trap)
    }

    /// Returns to the caller.
    fn leave(&mut self) -> Result<(), Fault> {
        let (certificate, own) = (&self.checker.certificate, self.contract);
        ensure(own.has(flag::RETURNS) && self.depth() == Ok(0), Fault::Return)?;
        self.judge.spend(own.clauses)?;
        for register in (0..I::REGISTERS).filter(|&it| it != I::STACK && it != I::LINK && own.clobbers >> it & 1 == 0) {
            let first = if register == I::CONTEXT && own.has(flag::CONTEXT) { CONTEXT } else { first_value(register) };
            ensure(self.values[register as usize] == first, Fault::Register(register))?;
        }
        ensure(*self.special(Special::Unwind) == FIRST_UNWIND, Fault::Return)?;
        let keeps_limit = !own.has(flag::ENTRY) || (certificate.policy.is_reentrant != 0 && !own.has(flag::INIT));
        ensure(!keeps_limit || *self.special(Special::Limit) == FIRST_LIMIT, Fault::Limit)?;
        if !own.has(flag::ENTRY) {
            let pointer = self.read_special(Special::GuestStack);
            self.require_distance(pointer, FIRST_GUEST_STACK, Range::exactly(0), Reason::GuestStack)?;
        }
        for item in certificate.clauses_of(&own) {
            if let (index, result @ Clause { kind: clause::RESULT, .. }) = item? {
                let value = self.argument(result.place, &own, 0)?;
                self.require(value, result.range(), Reason::Clause(index))?;
            }
        }
        self.require_initialized()
    }
}
