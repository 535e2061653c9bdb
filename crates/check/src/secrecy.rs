//! Keeps from an image's code whatever the host has left in the registers and on the stack.
//!
//! A *unit* is a register, whether or not its value is followed, or a flag. A unit or a byte of the frame is *owned* if it
//! holds what the code has made or was given, and is otherwise *foreign*. An instruction may move a foreign word between
//! a register and the frame, which is how the host's registers are saved. It may do nothing else with one, so no foreign bit
//! can decide an address, a branch or an owned bit. Addresses of the stack and of the host's code are no secret.
//!
//! The bits that say all this are constants in the last locations. So they are saved with the state, and a join may list
//! them. Anything but a constant counts as zeros, and an edge may bring more ones than its join has.

use core::ops::Range;

use crate::certificate::{Contract, clause, flag};
use crate::clauses::Site;
use crate::fault::ensure;
use crate::isa::Isa;
use crate::{Content, Definition, Fault, Integer, Judge, State, Value};

/// The locations of the bits, from the first. Two have the owned units. One has those of [`Isa::SCRATCH`] that hold their
/// first values, from unit 32 on. Then each has 32 bytes of the frame.
pub const UNIT_LOCATIONS: u32 = 2;
const PRISTINE: u32 = UNIT_LOCATIONS;
const FRAME: u32 = PRISTINE + 1;

pub(crate) fn locations(frame_bytes: u32) -> u32 {
    FRAME + frame_bytes.div_ceil(32)
}

/// The bits that one of those locations has.
pub fn bits_of<W: Integer>(content: Content<W>) -> u32 {
    content.as_constant().map_or(0, |bits| bits.into() as u32)
}

/// What the current instruction has done with foreign words.
#[derive(Clone, Copy, Default)]
pub(crate) enum Carrying<W> {
    #[default]
    Nothing,
    /// It has read this one, and must put it down before it does anything else.
    Word(Content<W>),
    Leak,
}

/// Gives each word of a bitmap that a range touches, with the range's bits in it.
fn words(Range { mut start, end }: Range<u32>) -> impl Iterator<Item = (u32, u32)> {
    core::iter::from_fn(move || {
        let (first, count) = (start, end.checked_sub(start).filter(|&left| left > 0)?.min(32 - start % 32));
        start += count;
        Some((FRAME + first / 32, u32::MAX >> (32 - count) << (first % 32)))
    })
}

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    #[inline(always)]
    pub(crate) fn keeps_secrets(&self) -> bool {
        W::BITS == 32 && self.checker.image.veneers.is_some()
    }

    fn bits(&self, index: u32) -> u32 {
        bits_of(self.contents[(self.first_bits + index) as usize])
    }

    /// Gives the bits of the mask the values that they have in `bits`. A page that does not change stays shared.
    fn change(&mut self, index: u32, mask: u32, bits: u32) {
        if mask != 0
            && let old = self.bits(index)
            && (old ^ bits) & mask != 0
        {
            let new = Value::constant(W::of(old & !mask | bits & mask));
            self.contents[(self.first_bits + index) as usize] = new.into();
        }
    }

    fn owns(&self, units: u64) -> bool {
        let has = |index, mask: u32| mask == 0 || self.bits(index) & mask == mask;
        !self.keeps_secrets() || (has(0, units as u32) && has(1, (units >> 32) as u32))
    }

    pub(crate) fn require_owned(&self, units: u64) -> Result<(), Fault> {
        ensure(self.owns(units), Fault::Leak)
    }

    /// Notes that the units have changed, and which of them are now owned.
    pub(crate) fn own(&mut self, units: u64, owned: u64) {
        if self.keeps_secrets() {
            self.change(0, units as u32, owned as u32);
            self.change(1, (units >> 32) as u32, (owned >> 32) as u32);
            self.change(PRISTINE, (units >> 32) as u32, 0);
        }
    }

    /// The caller has seen to it that the bytes are in the frame.
    fn in_frame(&self, offset: i64, bytes: u32) -> Range<u32> {
        let start = (offset + i64::from(self.contract.frame)) as u32;
        start..start + bytes
    }

    pub(crate) fn owns_bytes(&self, offset: i64, bytes: u32) -> bool {
        !self.keeps_secrets() || words(self.in_frame(offset, bytes)).all(|(at, mask)| self.bits(at) & mask == mask)
    }

    pub(crate) fn own_bytes(&mut self, offset: i64, bytes: u32, is_owned: bool) {
        if self.keeps_secrets() {
            let bits = if is_owned { u32::MAX } else { 0 };
            words(self.in_frame(offset, bytes)).for_each(|(at, mask)| self.change(at, mask, bits));
        }
    }

    /// The instruction goes on to something other than putting down what it carries.
    #[inline(always)]
    pub(crate) fn compute(&mut self) {
        if !matches!(self.carrying, Carrying::Nothing) {
            self.carrying = Carrying::Leak;
        }
    }

    pub(crate) fn pick_up(&mut self, content: Content<W>, is_owned: bool) -> Content<W> {
        self.compute();
        if let (Carrying::Nothing, false) = (self.carrying, is_owned || !self.keeps_secrets()) {
            self.carrying = Carrying::Word(content);
        }
        content
    }

    pub(crate) fn pick_up_unit(&mut self, unit: u32, content: Content<W>) -> Content<W> {
        self.pick_up(content, self.owns(1 << unit))
    }

    /// Says whether what the instruction writes is owned.
    pub(crate) fn put_down(&mut self, content: Content<W>) -> bool {
        let is_carried = matches!(self.carrying, Carrying::Word(word) if word == content);
        if is_carried {
            self.carrying = Carrying::Nothing
        } else {
            self.compute()
        }
        !is_carried
    }

    pub(crate) fn depend_on(&mut self, units: u64) {
        if !self.owns(units) {
            self.carrying = Carrying::Leak;
        }
    }

    pub(crate) fn end_instruction(&mut self) -> Result<(), Fault> {
        ensure(matches!(core::mem::take(&mut self.carrying), Carrying::Nothing), Fault::Leak)
    }

    /// What one of [`Isa::SCRATCH`] held at the start. Only a function that keeps those has symbols for them.
    fn first_scratch(&self, unit: u32) -> Option<Value<W>> {
        let first = Self::FIRST_AREA + 2 * self.checker.certificate.areas.count();
        let has_symbols = self.keeps_secrets() && self.contract.has(flag::KEEPS_SCRATCH);
        has_symbols.then(|| Value::symbol(first + unit - I::SCRATCH.trailing_zeros()))
    }

    pub(crate) fn read_scratch(&mut self, unit: u32) -> Content<W> {
        let first = self.first_scratch(unit).filter(|_| self.bits(PRISTINE) >> (unit - 32) & 1 == 1);
        let content = first.unwrap_or_else(|| self.terms.fresh(Definition::Within(crate::Interval::ANY))).into();
        self.pick_up_unit(unit, content)
    }

    pub(crate) fn write_scratch(&mut self, unit: u32, content: Content<W>) {
        let is_owned = self.put_down(content);
        self.own(1 << unit, u64::from(is_owned) << unit);
        if self.first_scratch(unit).is_some_and(|first| content == first) {
            self.change(PRISTINE, 1 << (unit - 32), u32::MAX);
        }
    }

    /// The units that a function is given. One that does not return may be reached by a jump, with no return address.
    fn given_units(contract: &Contract) -> u64 {
        contract.arguments | 1 << I::STACK | u64::from(contract.has(flag::RETURNS)) << I::LINK
    }

    /// Gives `visit` each run of a function's arguments on the stack: its offset from the first, and its bytes.
    fn each_argument(
        &mut self,
        contract: &Contract,
        mut visit: impl FnMut(&mut Self, u32, u32) -> bool,
    ) -> Result<(), Fault> {
        let (end, mut start) = (contract.stack_arguments - contract.stack_results, 0);
        let clauses = self.checker.certificate.clauses_of(contract).take_while(|_| end > 0).flatten();
        let gaps = clauses.filter(|(_, it)| it.kind == clause::GAP).map(|(_, it)| (it.place - I::REGISTERS) * W::BYTES);
        for gap in gaps.chain([end]) {
            ensure(start <= gap && visit(self, start, gap - start), Fault::Leak)?;
            start = gap + W::BYTES;
        }
        Ok(())
    }

    /// It must follow the symbols of the areas.
    pub(crate) fn own_arguments(&mut self) -> Result<(), Fault> {
        if !self.keeps_secrets() {
            return Ok(());
        }
        let own = self.contract;
        self.own(u64::MAX, Self::given_units(&own));
        if own.has(flag::KEEPS_SCRATCH) {
            (0..I::SCRATCH.count_ones()).for_each(|_| _ = self.terms.fresh(Definition::Any));
            self.change(PRISTINE, (I::SCRATCH >> 32) as u32, u32::MAX);
        }
        self.each_argument(&own, |state, offset, bytes| {
            state.own_bytes(offset.into(), bytes, true);
            true
        })
    }

    /// Requires that the callee's arguments are owned, and notes what it leaves. Those on the stack must be in the frame.
    pub(crate) fn hand_over(&mut self, Site { contract: callee, depth }: &Site) -> Result<(), Fault> {
        if !self.keeps_secrets() {
            return Ok(());
        }
        let (first, Contract { stack_arguments, stack_results, .. }) = (-i64::from(*depth), *callee);
        self.require_owned(Self::given_units(callee))?;
        self.each_argument(callee, |state, offset, bytes| state.owns_bytes(first + i64::from(offset), bytes))?;
        self.own_bytes(first, stack_arguments, false);
        self.own_bytes(first + i64::from(stack_arguments - stack_results), stack_results, true);
        let kept = if callee.has(flag::KEEPS_SCRATCH) { I::SCRATCH } else { 0 };
        self.own(callee.clobbers | 1 << I::LINK | u64::MAX << I::REGISTERS & !kept, callee.results);
        Ok(())
    }

    pub(crate) fn require_owned_results(&self) -> Result<(), Fault> {
        let own = self.contract;
        let first = i64::from(own.stack_arguments - own.stack_results);
        let must_keep = self.keeps_secrets() && own.has(flag::KEEPS_SCRATCH);
        let has_kept = !must_keep || u64::from(self.bits(PRISTINE)) << 32 == I::SCRATCH;
        ensure(self.owns(own.results) && self.owns_bytes(first, own.stack_results) && has_kept, Fault::Leak)
    }
}
