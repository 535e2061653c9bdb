//! Where control may go: calls, returns and traps.
//!
//! Any jump to a function is a call, after which control goes where the return address said. So a tail call is a call
//! and then a return. A jump to any other code just goes on there, which is how outlined code is checked in each use.

use crate::certificate::{Contract, Field, NONE, flag};
use crate::clauses::Site;
use crate::fault::ensure;
use crate::isa::{Flags, Flow, Isa, Pc, Target};
use crate::state::Special;
use crate::suspension::RESUMABLE_CODES;
use crate::{Content, Definition, Fault, Integer, Interval, Judge, Metering, Range, Reason, State, Value};

/// An entry finds the guest's stack pointer no further below zero than this, and active frames lower it by no more.
pub(crate) const GUEST_STACK_BYTES: u32 = 1 << 29;

const MAX_UNWINDING_STEPS: u32 = 64;

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    /// Returns where the path goes on in this function.
    #[inline(never)]
    pub(crate) fn transfer(&mut self, from: u32, mut target: Target<Content<W>>) -> Result<Option<Pc>, Fault> {
        let (certificate, own) = (&self.checker.certificate, self.contract);
        let is_own = |offset: u32| offset.wrapping_sub(own.offset) < own.size;
        let in_code = |address: Content<W>| {
            let offset = address.distance_from(Self::CODE)?.small()?;
            (offset & I::CODE_BIT == I::CODE_BIT).then(|| offset - I::CODE_BIT)
        };
        // A call leaves the return address unknown, so a second one cannot return.
        for _ in 0..3 {
            let callee = match target {
                Target::Next(pc) => return Ok(Some(pc)),
                Target::Jump(offset) if is_own(offset) && is_own(from) => return Ok(Some(Pc::at(offset))),
                Target::Jump(offset) | Target::Call(offset) if offset == certificate.policy.leave && offset != NONE => {
                    return self.trap().map(|()| None);
                }
                Target::Jump(offset) | Target::Call(offset)
                    if let Some(number) = self.checker.image.import_at(offset) =>
                {
                    certificate.import(number).ok_or(Fault::Call)?.1
                }
                Target::Jump(offset) | Target::Call(offset) => match certificate.function(offset) {
                    Some((_, callee)) => callee,
                    None => return Ok(Some(Pc::at(offset))),
                },
                Target::Import(number) => certificate.import(number).ok_or(Fault::Call)?.1,
                Target::Computed(address) if address == self.first_value(I::LINK) => {
                    return self.leave().map(|()| None);
                }
                Target::Computed(address) if let Some(offset) = in_code(address) => {
                    target = Target::Call(offset);
                    continue;
                }
                Target::Computed(address) => {
                    let address = self.terms.whole(address);
                    self.look_up(address)?
                }
            };
            let link = self.link_location().map_or(Content::UNKNOWN, |link| self.read(link));
            self.call(&callee)?;
            match in_code(link) {
                _ if !callee.has(flag::RETURNS) => return Ok(None),
                link if own.has(flag::ENTRY) && callee.has(flag::SUSPENDS) => {
                    return self.leave_after_suspension(Pc::at(link.ok_or(Fault::Suspension)?)).map(|()| None);
                }
                Some(offset) => return Ok(Some(Pc::at(offset))),
                None => target = Target::Computed(link),
            }
        }
        Err(Fault::WildJump)
    }

    #[inline(never)]
    fn call(&mut self, callee: &Contract) -> Result<(), Fault> {
        let own = self.contract;
        ensure(!callee.has(flag::ENTRY) || (own.has(flag::INIT) && !callee.has(flag::BARE)), Fault::Call)?;
        // The default trap handler is the one entry that does not return. Its callers count no stack for it.
        ensure(own.has(flag::RETURNS) || !own.has(flag::ENTRY), Fault::Call)?;
        ensure(own.has(flag::ENTRY) || !callee.has(flag::ENTRY_BODY), Fault::Call)?;
        ensure(own.has(flag::RESUMES) || !callee.has(flag::RESUMES), Fault::Call)?;
        let is_charged =
            own.has(flag::ENTRY | flag::ENTRY_BODY) || (own.has(flag::METERED) && self.status.fuel.is_charged);
        ensure(is_charged || !callee.has(flag::METERED), Fault::Uncharged)?;
        self.judge.spend(callee.clauses)?;
        // A stack pointer that has been aligned is no longer known, but has been counted.
        if callee.is_final() {
            self.require_owned(callee.arguments)?;
            return self.provide(callee, 0);
        }
        let depth = self.depth()?.checked_sub(I::RETURN_BYTES).ok_or(Fault::Frame)?;
        if callee.has(flag::ALIGNED | flag::ENTRY) || (callee.is_host() && callee.has(flag::RETURNS)) {
            let is_aligned = depth.is_multiple_of(I::CALL_ALIGNMENT);
            ensure(is_aligned && own.has(flag::ALIGNED | flag::ENTRY), Fault::Misaligned)?;
        }
        let site = &Site { contract: *callee, depth };
        self.pass_arguments(site)?;
        self.hand_over(site)?;
        self.give_up_below(depth + Self::borrowed_depth(callee))?;
        self.provide(callee, depth)?;
        if callee.has(flag::SUSPENDS) {
            self.allow_suspension()?;
        }
        self.use_stack(depth, Some(*callee))?;
        if !callee.has(flag::RETURNS) {
            return Ok(());
        }

        self.move_stack_pointer(Self::STACK.plus(W::of(depth).negated()).into())?;
        let mut clobbered = callee.clobbers | 1 << I::LINK;
        while clobbered != 0 {
            self.contents[clobbered.trailing_zeros() as usize] = Content::UNKNOWN;
            clobbered &= clobbered - 1;
        }
        (self.status.flags, self.status.debited) = (Flags::Unknown, None);
        *self.special(Special::Fuel) = Content::UNKNOWN;
        *self.special(Special::SizeField) = Content::UNKNOWN;
        if callee.has(flag::REFILL) {
            self.status.fuel = Metering::CHARGED;
        }
        if callee.has(flag::ENTRY) {
            *self.special(Special::Limit) = Content::UNKNOWN;
        }
        if callee.has(flag::SUSPENDS) && !own.has(flag::ENTRY) {
            self.forget_movable()?;
        }
        if (callee.is_host() || callee.has(flag::ENTRY | flag::CAPTURE)) && self.checker.guest_stack.is_some() {
            let range = Self::of_32_bits(self.guest_stack_range()).widened();
            *self.special(Special::GuestStack) = self.terms.fresh(Definition::Within(range)).into();
        }
        self.assume_results(site)
    }

    /// Requires what the callee needs besides its arguments.
    fn provide(&mut self, callee: &Contract, depth: u32) -> Result<(), Fault> {
        let (policy, own) = (&self.checker.certificate.policy, self.contract);
        let may_reenter = callee.is_host() && callee.has(flag::RETURNS);
        ensure(!callee.has(flag::CONTEXT) || self.contents[I::CONTEXT as usize] == self.context(), Fault::Context)?;
        ensure(
            !callee.has(flag::MEMORY) || self.contents[I::MEMORY as usize] == self.memory_register(),
            Fault::Context,
        )?;
        if let Some(bias) = self.bias().filter(|_| callee.has(flag::MEMORY)) {
            ensure(self.contents[I::BIAS as usize] == bias, Fault::Context)?;
        }
        if callee.has(flag::FIELDS | flag::CONTEXT | flag::ENTRY) || may_reenter {
            ensure(own.has(flag::CONTEXT | flag::ENTRY), Fault::Context)?;
            self.require_initialized()?;
        }
        ensure(!callee.has(flag::TRAPS) || self.can_unwind(), Fault::Trap)?;
        if I::PLATFORM != NONE && (callee.is_host() || callee.has(flag::ENTRY) || policy.platform_slot == NONE) {
            let is_saved = policy.platform_slot != NONE && !own.has(flag::ENTRY);
            let hosts = if is_saved { Self::HOST_PLATFORM } else { self.first_value(I::PLATFORM) };
            ensure(self.contents[I::PLATFORM as usize] == hosts, Fault::Register(I::PLATFORM as u8))?;
        }
        if callee.has(flag::LIMITED) || may_reenter {
            let (limit, reach) = (self.read_special(Special::Limit), Interval::between(W::ZERO, W::of(policy.reach)));
            match own.has(flag::ENTRY) {
                true if own.has(flag::UNCHECKED) => return Err(Fault::Limit),
                true => self.require_distance(Self::STACK.into(), limit, reach, Reason::Stack)?,
                false => ensure(own.has(flag::LIMITED) && limit == Self::FIRST_LIMIT, Fault::Limit)?,
            }
        }
        if callee.has(flag::GUEST_STACK) {
            // Each byte of native stack allows so many of the guest's, so all active frames together are bounded.
            let lowered = (GUEST_STACK_BYTES / policy.stack_bytes.max(1)).saturating_mul(depth).min(GUEST_STACK_BYTES);
            let (pointer, first) = (self.read_special(Special::GuestStack), self.guest_stack_range().high());
            let (start, highest) = match own.has(flag::ENTRY) {
                true => (Value::constant(W::of(GUEST_STACK_BYTES).negated()), first + GUEST_STACK_BYTES),
                false => (Self::FIRST_GUEST_STACK, first + 2 * GUEST_STACK_BYTES),
            };
            ensure(own.has(flag::ENTRY | flag::GUEST_STACK), Fault::Call)?;
            let range = Self::of_32_bits(Range::between(lowered.wrapping_neg(), highest));
            self.require_low(pointer, start, range, Reason::GuestStack)?;
        }
        Ok(())
    }

    /// The range of the guest's stack pointer at any time.
    fn guest_stack_range(&self) -> Range {
        self.checker.guest_stack.as_ref().map_or(Range::ANY, Field::range)
    }

    pub(crate) fn guest_stack_at_start(&self) -> Range {
        match self.contract {
            own if own.has(flag::BARE) => Range::ANY,
            own if own.has(flag::GUEST_STACK) => {
                Range::between((2 * GUEST_STACK_BYTES).wrapping_neg(), self.guest_stack_range().high())
            }
            _ => self.guest_stack_range(),
        }
    }

    fn can_unwind(&mut self) -> bool {
        if self.contract.has(flag::ENTRY) { self.armed_depth().is_some() } else { self.contract.has(flag::TRAPS) }
    }

    fn trap(&mut self) -> Result<(), Fault> {
        ensure(self.contents[I::CONTEXT as usize] == self.context(), Fault::Context)?;
        self.require_owned(self.checker.certificate.policy.trap_arguments)?;
        ensure(self.can_unwind(), Fault::Trap)
    }

    /// Whether a fault in the guard pages may happen here, and so a jump to the function that traps for it.
    pub(crate) fn survives_fault(&mut self) -> Result<bool, Fault> {
        let certificate = &self.checker.certificate;
        let (_, stub) = certificate.function(certificate.policy.guard_stub).ok_or(Fault::Contract)?;
        let is_simple =
            stub.flags & !(flag::CONTEXT | flag::TRAPS) == 0 && (stub.stack_arguments, stub.clauses) == (0, 0);
        let is_ready = self.contract.has(flag::CONTEXT | flag::ENTRY)
            && !self.contract.has(flag::BARE)
            && self.contents[I::CONTEXT as usize] == self.context()
            && (!stub.has(flag::TRAPS) || self.can_unwind());
        if is_simple && is_ready {
            let depth = self.depth()?.checked_sub(I::RETURN_BYTES).ok_or(Fault::Frame)?;
            self.use_stack(depth, Some(stub))?;
        }
        Ok(is_simple && is_ready)
    }

    /// An entry has just recorded its frame. Runs the unwinding code as a trap would, when only that frame and the
    /// context are known. The frame cannot change while it stays recorded, so this covers every such trap.
    #[inline(never)]
    pub(crate) fn rehearse_trap(&mut self) -> Result<(), Fault> {
        let (policy, armed) = (&self.checker.certificate.policy, self.armed_depth().ok_or(Fault::Trap)?);
        ensure(armed <= self.depth()? && armed.is_multiple_of(W::BYTES), Fault::Frame)?;
        self.require_initialized()?;
        if policy.platform_slot != NONE {
            ensure(policy.platform_slot < armed && I::PLATFORM != NONE, Fault::Frame)?;
            let saved = self.load_from(Self::STACK.plus(W::of(armed - policy.platform_slot).negated()), W::BYTES)?;
            ensure(saved == self.first_value(I::PLATFORM), Fault::Register(I::PLATFORM as u8))?;
        }
        let (saved, unwind) = (self.save()?, *self.special(Special::Unwind));
        self.judge.spend(self.contents.count())?;
        for location in (0..self.slot_at(armed)).chain(self.slot_at(0)..self.first_bits) {
            let is_kept = location < I::REGISTERS && policy.unchanged >> location & 1 == 1;
            if !is_kept && !(Self::FIRST_MARK..self.first_slot).contains(&location) {
                self.contents[location as usize] = Content::UNKNOWN;
            }
        }
        (self.contents[I::CONTEXT as usize], self.status.flags) = (self.context().into(), Flags::Unknown);
        *self.special(Special::Unwind) = unwind;
        self.own(u64::MAX, policy.trap_arguments);
        self.own_bytes(0, self.contract.stack_arguments, false);
        let (mut pc, conditions) = (Pc::at(policy.leave), self.terms.conditions.len());
        for _ in 0..MAX_UNWINDING_STEPS {
            // What it learns outlives the rehearsal. So it may make no call, and no access that could fault.
            match self.lift(pc)? {
                _ if self.has_armed || self.terms.conditions.len() > conditions => break,
                Flow::To(Target::Next(next)) => {
                    pc = next;
                    continue;
                }
                Flow::To(Target::Computed(address)) if address == self.first_value(I::LINK) => self.leave()?,
                Flow::To(Target::Import(number))
                    if let Some((_, handler)) = self.checker.certificate.import(number)
                        && handler.is_final() =>
                {
                    self.provide(&handler, 0)?
                }
                _ => break,
            }
            self.restore_locations(&saved, true);
            return Ok(());
        }
        Err(Fault::Trap)
    }

    /// Returns to the caller.
    fn leave(&mut self) -> Result<(), Fault> {
        let own = self.contract;
        ensure(own.has(flag::RETURNS) && self.depth() == Ok(0), Fault::Return)?;
        self.judge.spend(own.clauses)?;
        for register in (0..I::REGISTERS).filter(|&it| it != I::STACK && it != I::LINK && own.clobbers >> it & 1 == 0) {
            ensure(self.contents[register as usize] == self.first_value(register), Fault::Register(register as u8))?;
        }
        ensure(*self.special(Special::Unwind) == Self::FIRST_UNWIND, Fault::Return)?;
        let keeps_limit = !own.has(flag::ENTRY) || self.may_be_nested();
        ensure(!keeps_limit || *self.special(Special::Limit) == Self::FIRST_LIMIT, Fault::Limit)?;
        if !own.has(flag::ENTRY) {
            let pointer = self.read_special(Special::GuestStack);
            self.require_low(pointer, Self::FIRST_GUEST_STACK, Interval::exactly(W::ZERO), Reason::GuestStack)?;
        }
        self.require_results()?;
        self.require_owned_results()?;
        let code = self.contents[I::RESULT as usize];
        let is_failure = |code: W| code != W::ZERO && RESUMABLE_CODES.into_iter().all(|it| code != W::of(it));
        let has_failed =
            code != Content::UNKNOWN && code.value().as_constant().is_some_and(|it| is_failure(it.shortened()));
        if own.has(flag::INIT) && !has_failed { self.require_initialized() } else { Ok(()) }
    }
}
