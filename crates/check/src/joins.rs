//! What a certificate says of a join, where paths meet.
//!
//! A join is declared at a point that all those paths pass. It keeps what was known there, except for the locations
//! that it lists. It brings new symbols, and claims about them. It is written as:
//!
//! 1. Its flags, which are [`KEEPS_FLAGS`] and [`HAS_COUNTER`], and its [`crate::Status::charged`] if the function is metered.
//! 2. The count of locations that get new symbols. For each: its *position*, and then 0, [`REFERENCE`], or 2 more than a
//!    base symbol. The location holds any base plus the new symbol. A counter is a new symbol too, and comes last.
//! 3. The count of other locations. For each: its position, and a form unless nothing is known of it.
//! 4. The count of claims, and each one's form and range.
//!
//! A position is 4 times the distance from the location before, plus an [`Extent`]. An edge into the join gives the
//! counter's value, and a proof of each claim.

use crate::certificate::flag;
use crate::fault::ensure;
use crate::isa::{Flags, Isa};
use crate::proof::Claim;
use crate::reader::Reader;
use crate::walk::Auditor;
use crate::{Content, Definition, Extent, Fault, Form, Integer, Judge, Reason, Saved, State, Value};

pub const KEEPS_FLAGS: u32 = 1;
pub const HAS_COUNTER: u32 = 2;
pub const REFERENCE: u32 = 1;

#[derive(Clone, Copy, Default)]
pub struct Join<'c, W> {
    pub(crate) offset: u32,
    pub(crate) description: Reader<'c>,
    /// The state where it was declared.
    pub(crate) saved: Saved<W>,
    /// The least [`crate::Status::charged`] of a charge after it was entered. Until then it is 0.
    pub(crate) order: u32,
}

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    /// Gives a location a symbol of its own, before a join: for a reference if it must hold one, and else for all its bits.
    pub fn prepare(&mut self, location: u32, is_reference: bool) -> Result<(), Fault> {
        let content = *self.locations().get(location as usize).ok_or(Fault::Malformed)?;
        let value = match is_reference {
            true => self.require_reference(content).map(|()| self.terms.fresh(Definition::Reference))?,
            false => self.terms.whole(content),
        };
        self.contents[location as usize] = value.into();
        ensure(!self.terms.is_full, Fault::Workspace)
    }

    /// So much of a location as a form, which it must plainly have.
    fn view(&self, location: u32, extent: Extent) -> Result<Form<W>, Fault> {
        let content = self.contents[location as usize];
        let form = self.terms.form(content.value());
        match extent {
            Extent::Whole => ensure(content.extent() == extent, Fault::Join).map(|()| form),
            Extent::Narrow => ensure(self.terms.is_narrow(content), Fault::Join).map(|()| self.terms.low_half(&form)),
            _ => ensure(content != Content::UNKNOWN, Fault::Join).map(|()| self.terms.low_half(&form)),
        }
    }
}

impl<'c, W: Integer, I: Isa<Word = W>> State<'_, '_, I, Auditor<'c, '_, W>> {
    fn read_head(&self, reader: &mut Reader) -> Result<(u32, u32), Fault> {
        Ok((reader.number()?, if self.contract.has(flag::METERED) { reader.number()? } else { 0 }))
    }

    /// Moves `next` past the location that a list names next, and returns that.
    fn read_position(&self, reader: &mut Reader, next: &mut u32) -> Result<(u32, Extent), Fault> {
        let position = reader.number()?;
        let location = next.checked_add(position / 4).filter(|&it| (it as usize) < self.locations().len());
        *next = location.ok_or(Fault::Malformed)? + 1;
        Ok((*next - 1, Extent::ALL[position as usize % 4]))
    }

    /// Gives `None` for a reference.
    fn read_base(reader: &mut Reader, symbols: u32) -> Result<Option<Form<W>>, Fault> {
        match reader.number()? {
            0 => Ok(Some(Form::default())),
            REFERENCE => Ok(None),
            base => ensure(base - 2 < symbols, Fault::Malformed).map(|()| Some(Form::symbol(base - 2))),
        }
    }

    /// Makes the state what the join says. The caller has restored the one at its declaration.
    pub(crate) fn enter(&mut self, join: &Join<W>) -> Result<(), Fault> {
        let reader = &mut { join.description };
        let ((flags, charged), mut next) = (self.read_head(reader)?, 0);
        for _ in 0..reader.number()? {
            let ((location, extent), base) =
                (self.read_position(reader, &mut next)?, Self::read_base(reader, join.saved.symbols)?);
            let symbol = self.terms.fresh(if base.is_some() { Definition::Any } else { Definition::Reference });
            let form = self.terms.form(symbol).plus(&base.unwrap_or_default(), W::ONE).ok_or(Fault::Malformed)?;
            self.contents[location as usize] = self.terms.content(&form, extent);
        }
        if flags & HAS_COUNTER != 0 {
            self.terms.fresh(Definition::Any);
        }
        let (symbols, mut next) = (self.terms.symbols.count(), 0);
        for _ in 0..reader.number()? {
            let (location, extent) = self.read_position(reader, &mut next)?;
            let form = if extent == Extent::Unknown { Form::default() } else { reader.form(symbols)? };
            self.contents[location as usize] = self.terms.content(&form, extent);
        }
        for _ in 0..reader.number()? {
            let claim = Claim { value: self.terms.value(&reader.form(symbols)?), range: reader.range()? };
            self.judge.claims.push(claim)?;
        }
        self.begin_join(charged);
        if flags & KEEPS_FLAGS == 0 {
            self.status.flags = Flags::Unknown;
        }
        ensure(!self.terms.is_full, Fault::Workspace)
    }

    /// Requires that what the join says holds of this path.
    pub(crate) fn arrive(&mut self, join: &Join<W>) -> Result<(), Fault> {
        let (reader, old) = (&mut { join.description }, join.saved.symbols);
        let ((flags, charged), mut next) = (self.read_head(reader)?, 0);
        if self.status.is_dead {
            return Ok(());
        }
        ensure(flags & KEEPS_FLAGS == 0 || self.status.flags == join.saved.status.flags, Fault::Join)?;
        // Every cycle has an edge to the first of its joins to be entered, which forgets earlier charges.
        ensure(self.status.charged >= charged.max(join.order) || !self.contract.has(flag::METERED), Fault::Uncharged)?;

        // The listed locations are struck from a copy of the state, which must then match the one at the declaration.
        let unlisted = self.save()?;
        let witnesses = self.contents.len();
        for _ in 0..reader.number()? {
            let ((location, extent), base) = (self.read_position(reader, &mut next)?, Self::read_base(reader, old)?);
            let is_reference = extent == Extent::Whole && self.is_given_reference(self.contents[location as usize]);
            ensure(base.is_some() || is_reference, Fault::Join)?;
            let witness = self.view(location, extent)?.minus(&base.unwrap_or_default()).ok_or(Fault::Join)?;
            let witness = self.terms.value(&witness);
            self.contents.push(witness.into())?;
            self.strike(&unlisted, &join.saved, location);
        }
        if flags & HAS_COUNTER != 0 {
            let counter = self.judge.reader.form(self.terms.symbols.count())?;
            let counter = self.terms.value(&counter);
            self.contents.push(counter.into())?;
        }
        let (symbols, mut next) = (old + (self.contents.len() - witnesses) as u32, 0);
        let on_edge = |state: &Self, reader: &mut Reader| {
            let witness =
                |symbol: u32| symbol.checked_sub(old).map(|new| state.contents[witnesses + new as usize].value());
            let replace = |symbol| Some(state.terms.form(witness(symbol).unwrap_or(Value::symbol(symbol))));
            reader.form(symbols)?.substitute(replace).ok_or(Fault::Join)
        };
        for _ in 0..reader.number()? {
            let (location, extent) = self.read_position(reader, &mut next)?;
            if extent != Extent::Unknown {
                let expected = on_edge(self, reader)?;
                let expected = if extent == Extent::Whole { expected } else { self.terms.low_half(&expected) };
                ensure(self.view(location, extent)? == expected, Fault::Join)?;
            }
            self.strike(&unlisted, &join.saved, location);
        }
        let mut pairs = self.saved_locations(&join.saved).iter().zip(self.saved_locations(&unlisted));
        let is_kept = |(&then, &now): (&Content<W>, &Content<W>)| {
            then == now
                || then == Content::UNKNOWN
                || (then.extent() == now.extent() && self.terms.are_same(now.value(), then.value()))
        };
        ensure(pairs.all(is_kept), Fault::Join)?;
        for _ in 0..reader.number()? {
            let (form, range) = (on_edge(self, reader)?, reader.range()?);
            self.require_form(&form, range, Reason::Claim)?;
        }
        ensure(!self.terms.is_full, Fault::Workspace)
    }
}
