//! What a certificate says of a join, where paths meet.
//!
//! A join is declared at a point that all those paths pass. It keeps what was known there, except for the locations
//! that it lists. It brings new symbols, and claims about them. It is written as:
//!
//! 1. Its flags, which are [`KEEPS_FLAGS`], [`HAS_COUNTER`], [`IS_CHARGED`] and [`IS_DEAD`], and its rank if the
//!    function is metered.
//! 2. The count of locations that get new symbols. For each: its *position* and its [`Kind`]. A counter is a new symbol
//!    too, and comes last.
//! 3. The count of other locations. For each: its position, and a form. If nothing is known of it, there is instead
//!    the count of the next locations of which that holds too.
//! 4. The count of claims, and each one's form and range.
//!
//! A position is 4 times the distance from the location before, plus an [`Extent`]. An edge into the join gives the
//! counter's value, and a proof of each claim.

use crate::certificate::flag;
use crate::fault::ensure;
use crate::isa::{Flags, Isa};
use crate::proof::Claim;
use crate::reader::{Code, Reader};
use crate::secrecy::bits_of;
use crate::walk::{Auditor, WORK_PER_BIT};
use crate::{
    Content, Definition, Extent, Fault, Form, Integer, Interval, Judge, Metering, Reason, Saved, State, Symbol, Value,
};

pub const KEEPS_FLAGS: u32 = 1;
pub const HAS_COUNTER: u32 = 2;
pub const IS_CHARGED: u32 = 4;
pub const IS_DEAD: u32 = 8;

/// What a location with a new symbol holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Reference,
    /// The new symbol plus this older one.
    Based(Symbol),
    /// Something that was loaded from the field with this index.
    Size(u32),
}

impl Kind {
    fn of(number: u32) -> Kind {
        match number {
            0 => Kind::Plain,
            1 => Kind::Reference,
            _ if number & 1 == 0 => Kind::Based(number / 2 - 1),
            _ => Kind::Size(number / 2 - 1),
        }
    }

    pub fn number(self) -> u32 {
        match self {
            Kind::Plain => 0,
            Kind::Reference => 1,
            Kind::Based(base) => 2 * base + 2,
            Kind::Size(field) => 2 * field + 3,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Join {
    pub(crate) offset: u32,
    /// Where its description starts in the proof.
    pub(crate) description: u32,
    /// The index of the pending work that holds the state where it was declared.
    pub(crate) declared: u32,
}

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    /// Gives a location a symbol before a join: for the reference that it must hold, or else for its low 32 bits.
    pub fn prepare(&mut self, location: u32, is_reference: bool) -> Result<(), Fault> {
        ensure(location < self.contents.count(), Fault::Malformed)?;
        let content = self.contents[location as usize];
        self.contents[location as usize] = match is_reference {
            true => self.require_reference(content).map(|()| self.terms.fresh(Definition::Reference).into())?,
            false => {
                let low = self.terms.low(content);
                self.terms.content(&low, Extent::Low)
            }
        };
        self.terms.fitted
    }

    /// What a location holds in a saved state, if it plainly has the extent.
    fn view(&self, state: &Saved<W>, location: u32, extent: Extent) -> Result<Value<W>, Fault> {
        let content = self.contents.saved(&state.contents, location);
        let is_known = content.extent() == Extent::Whole || (content.extent(), extent) == (Extent::Low, Extent::Low);
        ensure(is_known && (extent != Extent::Narrow || self.terms.is_narrow(content.value())), Fault::Join)
            .map(|()| content.value())
    }

    /// What a symbol of a join is, by its [`Kind`].
    pub fn definition_at_join(&self, kind: Kind, extent: Extent) -> Result<Definition<W>, Fault> {
        ensure(extent == Extent::Whole || (kind == Kind::Plain && extent != Extent::Unknown), Fault::Malformed)?;
        match kind {
            Kind::Reference => Ok(Definition::Reference),
            Kind::Size(field) => self.size_in(self.checker.certificate.fields.get(field)?).ok_or(Fault::Malformed),
            _ if extent == Extent::Whole => Ok(Definition::Any),
            _ => Ok(Definition::Within(Interval::masked(W::of(u32::MAX)))),
        }
    }
}

impl<'c, W: Integer, I: Isa<Word = W>> State<'_, '_, I, Auditor<'c, '_, W>> {
    fn read_head(&self, reader: &mut Reader) -> Result<(u32, Metering), Fault> {
        let (flags, rank) =
            (reader.count()?, if self.contract.has(flag::METERED) { reader.number(Code::Rank)? } else { 0 });
        Ok((flags, Metering { is_charged: flags & IS_CHARGED != 0, rank }))
    }

    /// Moves `next` past the location that a list names next, and returns that.
    fn read_position(&self, reader: &mut Reader, next: &mut u32) -> Result<(u32, Extent), Fault> {
        let position = reader.number(Code::Position)?;
        let location = next.checked_add(position / 4).filter(|&it| it < self.contents.count());
        *next = location.ok_or(Fault::Malformed)? + 1;
        Ok((*next - 1, Extent::ALL[position as usize % 4]))
    }

    /// Moves `next` past the rest of a run of unknown locations.
    fn read_run(&self, reader: &mut Reader, next: &mut u32) -> Result<(), Fault> {
        *next = next.checked_add(reader.count()?).filter(|&it| it <= self.contents.count()).ok_or(Fault::Malformed)?;
        Ok(())
    }

    /// Also gives what the new symbol is added to.
    fn read_kind(reader: &mut Reader, symbols: u32) -> Result<(Kind, Value<W>), Fault> {
        match Kind::of(reader.count()?) {
            Kind::Based(base) if base >= symbols => Err(Fault::Malformed),
            Kind::Based(base) => Ok((Kind::Based(base), Value::symbol(base))),
            kind => Ok((kind, Value::ZERO)),
        }
    }

    /// Makes the state what the join says. The caller has restored the one at its declaration.
    #[inline(never)]
    pub(crate) fn enter(&mut self, join: Join) -> Result<(), Fault> {
        let (reader, form) = (&mut Reader { at: join.description, ..self.judge.replay.reader }, &mut Form::default());
        let ((flags, fuel), old, mut next) = (self.read_head(reader)?, self.terms.symbols.count(), 0);
        for _ in 0..reader.count()? {
            let ((location, extent), (kind, base)) =
                (self.read_position(reader, &mut next)?, Self::read_kind(reader, old)?);
            let symbol = self.terms.fresh(self.definition_at_join(kind, extent)?);
            self.terms.load(form, base, W::ONE);
            self.terms.add_to(form, symbol, W::ONE).ok_or(Fault::Malformed)?;
            self.contents[location as usize] = self.terms.content(form, extent);
        }
        if flags & HAS_COUNTER != 0 {
            self.terms.fresh(Definition::Any);
        }
        let (symbols, mut next) = (self.terms.symbols.count(), 0);
        for _ in 0..reader.count()? {
            let (location, extent) = self.read_position(reader, &mut next)?;
            if extent == Extent::Unknown {
                self.read_run(reader, &mut next)?;
                self.contents.forget(location..next);
            } else {
                self.terms.read(reader, (symbols, &[]), form)?;
                self.contents[location as usize] = self.terms.content(form, extent);
            }
        }
        for _ in 0..reader.count()? {
            self.terms.read(reader, (symbols, &[]), form)?;
            let claim = Claim { value: self.terms.value(form), range: reader.range()? };
            ensure(!self.terms.is_movable(claim.value), Fault::Suspension)?;
            self.judge.replay.claims.push(claim)?;
        }
        self.begin_join(fuel, flags & IS_DEAD != 0);
        if flags & KEEPS_FLAGS == 0 {
            self.status.flags = Flags::Unknown;
        }
        self.finish(join, reader)
    }

    fn finish(&mut self, join: Join, reader: &Reader) -> Result<(), Fault> {
        self.judge.spend((reader.at - join.description).saturating_mul(WORK_PER_BIT)).and(self.terms.fitted)
    }

    /// Requires that what the join says holds of this path.
    #[inline(never)]
    pub(crate) fn arrive(&mut self, join: Join, declared: &Saved<W>) -> Result<(), Fault> {
        let (reader, form) = (&mut Reader { at: join.description, ..self.judge.replay.reader }, &mut Form::default());
        let ((flags, fuel), old, mut next) = (self.read_head(reader)?, declared.symbols, 0);
        if self.status.is_dead {
            return Ok(());
        }
        ensure(flags & IS_DEAD == 0, Fault::Join)?;
        ensure(flags & KEEPS_FLAGS == 0 || self.status.flags == declared.status.flags, Fault::Join)?;
        let is_paid = self.status.fuel.rank < fuel.rank && (self.status.fuel.is_charged || !fuel.is_charged);
        ensure(is_paid || !self.contract.has(flag::METERED), Fault::Uncharged)?;

        // The listed locations are read from a copy of the state, and put back in the state itself to what they held at the
        // declaration. The two must then match.
        let actual = self.save()?;
        self.scratch.truncate(0);
        for _ in 0..reader.count()? {
            let ((location, extent), (kind, base)) =
                (self.read_position(reader, &mut next)?, Self::read_kind(reader, old)?);
            let (value, definition) = (self.view(&actual, location, extent)?, self.definition_at_join(kind, extent)?);
            let fits = match kind {
                _ if location >= self.first_bits => false,
                Kind::Reference => self.is_given_reference(value.into()),
                Kind::Size(_) => value.as_symbol().is_some_and(|symbol| self.terms.definition(symbol) == definition),
                _ => extent == Extent::Whole || self.terms.is_narrow(value),
            };
            self.terms.load(form, value, W::ONE);
            self.terms.add_to(form, base, W::MAX).filter(|()| fits).ok_or(Fault::Join)?;
            let witness = if base == Value::ZERO { value } else { self.terms.value(form) };
            self.scratch.push(witness.into())?;
            self.contents[location as usize] = self.contents.saved(&declared.contents, location);
        }
        if flags & HAS_COUNTER != 0 {
            self.terms.read(&mut self.judge.replay.reader, (self.terms.symbols.count(), &[]), form)?;
            let counter = self.terms.value(form);
            self.scratch.push(counter.into())?;
        }
        next = 0;
        for _ in 0..reader.count()? {
            let (location, extent) = self.read_position(reader, &mut next)?;
            if extent == Extent::Unknown {
                self.read_run(reader, &mut next)?;
            } else if location >= self.first_bits {
                self.terms.read(reader, (old, &self.scratch), form)?;
                let found = bits_of(self.contents.saved(&actual.contents, location));
                ensure(form.as_constant().is_some_and(|bits| bits & !W::of(found) == W::ZERO), Fault::Leak)?;
            } else {
                self.terms.read(reader, (old, &self.scratch), form)?;
                let found = self.view(&actual, location, extent)?;
                let is_same = match extent == Extent::Whole || W::BITS == 32 {
                    true => self.terms.is_form(found, form),
                    false => self.terms.low_half(&self.terms.form(found)) == self.terms.low_half(form),
                };
                ensure(is_same, Fault::Join)?;
            }
            self.contents.copy(location..next, Some(&declared.contents));
        }
        for page in 0..self.contents.pages_per_state() {
            let (then, now) = self.contents.both(&declared.contents, page);
            self.judge.spend(then.len() as u32)?;
            for (location, (&then, &now)) in (page * then.len() as u32..).zip(then.iter().zip(now)) {
                if location >= self.first_bits {
                    ensure(bits_of(then) & !bits_of(now) == 0, Fault::Leak)?;
                } else if then != now && then != Content::UNKNOWN {
                    ensure(
                        then.extent() == now.extent() && self.terms.are_same(now.value(), then.value()),
                        Fault::Join,
                    )?;
                }
            }
        }
        for _ in 0..reader.count()? {
            self.terms.read(reader, (old, &self.scratch), form)?;
            self.require_form(form, reader.range()?, Reason::Claim)?;
        }
        self.finish(join, reader)
    }
}
