//! The state of one path through a function.

use core::mem::take;

use crate::certificate::{Contract, flag, usage};
use crate::isa::{Flags, Isa};
use crate::secrecy::{self, Carrying};
use crate::{Checker, Content, Definition, Fault, Form, Integer, Interval, Judge, Range, Reason};
use crate::{Locations, Snapshot, Stack, Store, Symbol, Terms, Value, Workspace};

pub const STACK_SYMBOL: Symbol = 0;
pub const GUEST_STACK_SYMBOL: Symbol = 5;
/// After the symbols that every function has come the registers' first values, and each area's address and length.
const FIXED_SYMBOLS: u32 = 7;

/// The locations after the registers. Then come the fields' marks in a bare entry, the words of the frame, and in an
/// image the bits of [`secrecy`].
#[derive(Clone, Copy)]
pub(crate) enum Special {
    Unwind,
    Limit,
    GuestStack,
    Fuel,
    /// Holds a constant once the function has checked the stack limit: its depth there.
    CheckedAt,
    /// The stack pointer before it was aligned.
    Unaligned,
    /// What a size that only grows held when it was last loaded, and that field's index.
    Size,
    SizeField,
    End,
}

/// What a path knows besides the contents of its locations.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status<W> {
    pub flags: Flags<Value<W>>,
    /// Whether the path has passed a condition that is plainly false, so that it needs no proofs.
    pub is_dead: bool,
    /// The fuel, shifted to the top of a word, if it was last changed by taking one unit.
    pub(crate) debited: Option<Value<W>>,
    pub fuel: Metering,
}

/// Each join has a rank. An edge that takes no fuel must lead to a higher one, so no cycle is made of such edges.
#[derive(Clone, Copy, Debug, Default)]
pub struct Metering {
    /// Whether fuel has been taken since the function began.
    pub is_charged: bool,
    /// That of the latest join, or 0 if fuel has been taken since.
    pub rank: u32,
}

impl Metering {
    pub(crate) const CHARGED: Metering = Metering { is_charged: true, rank: 0 };
}

/// A state to come back to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Saved<W> {
    pub contents: Snapshot,
    pub symbols: u32,
    sums: u32,
    conditions: u32,
    pub status: Status<W>,
}

pub struct State<'a, 'w, I: Isa, J> {
    pub(crate) checker: &'a Checker<'a, I>,
    pub(crate) contract: Contract,
    pub(crate) lifter: I,
    pub judge: J,
    pub terms: Terms<'w, I::Word>,
    pub(crate) contents: Locations<'w, I::Word>,
    /// What one call or one edge has to keep for a moment.
    pub(crate) scratch: Stack<'w, Content<I::Word>>,
    /// The location of the frame's lowest word.
    pub first_slot: u32,
    /// The location after its highest.
    pub first_bits: u32,
    pub(crate) carrying: Carrying<I::Word>,
    pub status: Status<I::Word>,
    /// Whether the current instruction has recorded the frame for traps to return from.
    pub(crate) has_armed: bool,
}

impl<'a, 'w, W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'a, 'w, I, J> {
    /// The stack pointer before the function was called.
    pub(crate) const STACK: Value<W> = Value::symbol(STACK_SYMBOL);
    pub(crate) const CODE: Value<W> = Value::symbol(1);
    pub(crate) const CONSTANTS: Value<W> = Value::symbol(2);
    /// This and the next two are what the fields of those kinds hold at the function's start.
    pub(crate) const FIRST_UNWIND: Value<W> = Value::symbol(3);
    pub(crate) const FIRST_LIMIT: Value<W> = Value::symbol(4);
    pub(crate) const FIRST_GUEST_STACK: Value<W> = Value::symbol(GUEST_STACK_SYMBOL);
    /// What the innermost entry has saved of the platform register.
    pub(crate) const HOST_PLATFORM: Value<W> = Value::symbol(6);
    pub(crate) const FIRST_AREA: Symbol = FIXED_SYMBOLS + I::REGISTERS;
    pub const INSTANCE: Value<W> = Value::symbol(Self::FIRST_AREA);
    pub(crate) const FIRST_MARK: u32 = I::REGISTERS + Special::End as u32;

    /// The state at the start of the function that has the contract. It takes its own stores out of `room`.
    pub fn new(
        checker: &'a Checker<'a, I>,
        contract: Contract,
        room: &mut Workspace<'w, W>,
        judge: J,
    ) -> Result<Self, Fault> {
        let mut state = Self::unbegun(checker, contract, room, judge)?;
        state.begin().map(|()| state)
    }

    /// The first half of that, which is apart so that a device need not copy the state.
    #[inline(always)]
    pub(crate) fn unbegun(
        checker: &'a Checker<'a, I>,
        contract: Contract,
        room: &mut Workspace<'w, W>,
        mut judge: J,
    ) -> Result<Self, Fault> {
        let certificate = &checker.certificate;
        let first_slot = Self::FIRST_MARK + if contract.has(flag::BARE) { certificate.fields.count() } else { 0 };
        let frame_bytes = contract.stack_arguments + contract.frame;
        let first_bits = first_slot + frame_bytes / W::BYTES;
        let locations = first_bits + checker.image.veneers.map_or(0, |_| secrecy::locations(frame_bytes));
        judge.spend(locations.saturating_add(contract.clauses).saturating_add(certificate.areas.count()))?;
        Ok(State {
            checker,
            contract,
            lifter: I::default(),
            judge,
            terms: Terms::new(take(&mut room.symbols), take(&mut room.sums), take(&mut room.conditions)),
            contents: Locations::new(locations, take(&mut room.pages), take(&mut room.lists))?,
            scratch: Stack::new(take(&mut room.scratch), Store::Scratch),
            first_slot,
            first_bits,
            carrying: Carrying::Nothing,
            status: Status::default(),
            has_armed: false,
        })
    }

    #[inline(never)]
    pub(crate) fn begin(&mut self) -> Result<(), Fault> {
        let (certificate, contract, first_slot) = (&self.checker.certificate, self.contract, self.first_slot);
        for symbol in (0..Self::FIRST_AREA).map(Value::symbol) {
            self.terms.fresh(match symbol {
                _ if [Self::STACK, Self::CODE, Self::CONSTANTS, Self::FIRST_UNWIND].contains(&symbol) => {
                    Definition::Base
                }
                _ if symbol == Self::FIRST_GUEST_STACK => {
                    Definition::Within(Self::of_32_bits(self.guest_stack_at_start()).widened())
                }
                _ => Definition::Any,
            });
        }
        for area in certificate.areas.iter() {
            self.terms.fresh(Definition::Base);
            self.terms.fresh(Definition::Within(Interval::between(W::wrap(area.least), W::wrap(area.most))));
        }
        self.own_arguments()?;
        self.terms.fitted?;
        if contract.has(flag::SUSPENDS) {
            const { assert!(FIXED_SYMBOLS + I::REGISTERS <= u64::BITS) };
            let fixed = [Self::STACK, Self::FIRST_UNWIND, Self::FIRST_LIMIT, Self::HOST_PLATFORM];
            let symbols = fixed.into_iter().filter_map(Value::as_symbol);
            self.terms.movable = symbols.fold(certificate.policy.unchanged << FIXED_SYMBOLS, |all, it| all | 1 << it);
        }
        for register in (0..I::REGISTERS).filter(|&it| contract.clobbers >> it & 1 == 0 || it == I::LINK) {
            self.contents[register as usize] = self.first_value(register).into();
        }
        for (location, field) in (Self::FIRST_MARK..first_slot).zip(certificate.fields.iter()) {
            self.contents[location as usize] = Value::constant(W::of((!field.is(usage::GIVEN)).into())).into();
        }
        self.contents[I::STACK as usize] = Self::STACK.plus(W::of(I::RETURN_BYTES).negated()).into();
        if I::RETURN_BYTES > 0 {
            let link = self.link_location()?;
            self.contents[link as usize] = self.first_value(I::LINK).into();
        }
        *self.special(Special::Unwind) = Self::FIRST_UNWIND.into();
        *self.special(Special::Limit) = Self::FIRST_LIMIT.into();
        *self.special(Special::GuestStack) = Self::FIRST_GUEST_STACK.into();
        self.assume_contract()
    }

    /// What a register that the function preserves holds at its start.
    pub(crate) fn first_value(&self, register: u32) -> Value<W> {
        match self.contract {
            own if register == I::CONTEXT && own.has(flag::CONTEXT) => self.context(),
            own if register == I::MEMORY && own.has(flag::MEMORY) => self.memory_register(),
            own if register == I::BIAS
                && own.has(flag::MEMORY)
                && let Some(bias) = self.bias() =>
            {
                bias
            }
            _ => Value::symbol(FIXED_SYMBOLS + register),
        }
    }

    /// What [`flag::MEMORY`] asks for.
    pub(crate) fn memory_register(&self) -> Value<W> {
        match &self.checker.certificate.policy {
            policy if policy.guarded == crate::certificate::NONE => Value::constant(W::wrap(policy.guarded_bytes)),
            policy => Self::area(policy.guarded),
        }
    }

    /// What it asks for in [`Isa::BIAS`].
    pub(crate) fn bias(&self) -> Option<Value<W>> {
        let bits = self.checker.certificate.policy.guarded_bytes >> 32;
        (I::BIAS != crate::certificate::NONE && bits != 0).then(|| Value::constant(W::wrap(bits)))
    }

    pub(crate) fn area(index: u32) -> Value<W> {
        Value::symbol(Self::FIRST_AREA + 2 * index)
    }

    /// All that is known of this is that the area has been at least so long, so it holds whenever it is used.
    pub(crate) fn length_of(&self, area: u32) -> Result<Value<W>, Fault> {
        let it = self.checker.area(area)?;
        Ok(if it.least == it.most {
            Value::constant(W::wrap(it.most))
        } else {
            Value::symbol(Self::FIRST_AREA + 2 * area + 1)
        })
    }

    pub(crate) fn context(&self) -> Value<W> {
        Self::INSTANCE.plus(W::of(self.checker.certificate.policy.context))
    }

    pub(crate) fn of_32_bits(Range { low, span, ones }: Range) -> Interval<W> {
        Interval { low: W::of(low), span: W::of(span), ones: W::of(ones) }
    }

    pub fn locations(&self) -> &Locations<'w, W> {
        &self.contents
    }

    /// The parts that a judge needs to look at the locations.
    pub fn parts(&mut self) -> (&Locations<'w, W>, &Terms<'w, W>, &mut J) {
        (&self.contents, &self.terms, &mut self.judge)
    }

    pub fn begin_join(&mut self, fuel: Metering, is_dead: bool) {
        self.status = Status { fuel, is_dead: is_dead || self.status.is_dead, debited: None, ..self.status };
    }

    /// Only a join may give a location contents other than by an instruction.
    pub fn set_at_join(&mut self, location: u32, content: Content<W>) {
        self.contents[location as usize] = content;
    }

    pub(crate) fn special(&mut self, special: Special) -> &mut Content<W> {
        &mut self.contents[(I::REGISTERS + special as u32) as usize]
    }

    /// Gives the location a symbol if nothing is known of it.
    pub(crate) fn read(&mut self, location: u32) -> Content<W> {
        let mut content = self.contents[location as usize];
        if content == Content::UNKNOWN {
            content = self.terms.fresh(Definition::Any).into();
            self.contents[location as usize] = content;
        }
        content
    }

    pub(crate) fn read_special(&mut self, special: Special) -> Content<W> {
        self.read(I::REGISTERS + special as u32)
    }

    pub(crate) fn require_form(&mut self, form: &Form<W>, range: Interval<W>, reason: Reason) -> Result<(), Fault> {
        if self.status.is_dead { Ok(()) } else { self.judge.require(&mut self.terms, form, range, reason) }
    }

    /// Requires that `a - b` is in the range.
    pub(crate) fn require_distance(
        &mut self,
        a: Content<W>,
        b: Content<W>,
        range: Interval<W>,
        reason: Reason,
    ) -> Result<(), Fault> {
        let (a, b) = (self.terms.whole(a), self.terms.whole(b));
        let mut distance = self.terms.form(a);
        self.terms.add_to(&mut distance, b, W::MAX).ok_or(Fault::Unproved(reason))?;
        self.require_form(&distance, range, reason)
    }

    pub(crate) fn require(&mut self, content: Content<W>, range: Interval<W>, reason: Reason) -> Result<(), Fault> {
        self.require_distance(content, Value::ZERO.into(), range, reason)
    }

    /// Requires that the low 32 bits of `a - b` are in the range.
    pub(crate) fn require_low(
        &mut self,
        a: Content<W>,
        b: Value<W>,
        range: Interval<W>,
        reason: Reason,
    ) -> Result<(), Fault> {
        if W::BITS == 32 {
            return self.require_distance(a, b.into(), range, reason);
        }
        let distance = self.terms.low(a).minus(&self.terms.form(b)).ok_or(Fault::Unproved(reason))?;
        self.require_form(&distance.times(W::LOW), range.raised(), reason)
    }

    pub fn save(&mut self) -> Result<Saved<W>, Fault> {
        self.judge.spend(self.contents.pages_per_state())?;
        let Terms { symbols, sums, conditions, .. } = &self.terms;
        let (symbols, sums, conditions) = (symbols.count(), sums.count(), conditions.count());
        let contents = self.contents.save()?;
        Ok(Saved { contents, symbols, sums, conditions, status: self.status })
    }

    /// Goes back to the state, and drops those that were saved after it. It stays saved unless this is its `last` use.
    pub fn restore(&mut self, saved: &Saved<W>, last: bool) {
        self.restore_locations(saved, last);
        self.terms.truncate_symbols(saved.symbols);
        self.terms.sums.truncate(saved.sums);
        self.terms.conditions.truncate(saved.conditions);
    }

    pub(crate) fn restore_locations(&mut self, saved: &Saved<W>, last: bool) {
        self.contents.restore(saved.contents, last);
        self.status = saved.status;
    }
}
