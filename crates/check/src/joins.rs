//! What a certificate says of a join, where paths meet.
//!
//! A join is declared at a point that all those paths pass. It keeps what was known there, except for the locations
//! that it lists. It brings new symbols, and claims about them. It is written as:
//!
//! 1. Its flags, which are [`KEEPS_FLAGS`] and [`HAS_COUNTER`], and its [`crate::Status::charged`] if the function is metered.
//! 2. The count of locations that get new symbols. For each: its distance from the one before, and 0 or one more than a
//!    base symbol. The location holds that base plus the new symbol. A counter is a new symbol too, and comes last.
//! 3. The count of other locations. For each: twice that distance, plus 1 if a form follows. Otherwise it is unknown.
//! 4. The count of claims, and each one's form and range.
//!
//! An edge into the join gives the counter's value, and a proof of each claim.

use crate::certificate::flag;
use crate::fault::ensure;
use crate::isa::{Flags, Isa};
use crate::proof::Claim;
use crate::reader::Reader;
use crate::walk::Auditor;
use crate::{Definition, Fault, Form, Reason, Saved, State, Value};

pub const KEEPS_FLAGS: u32 = 1;
pub const HAS_COUNTER: u32 = 2;

#[derive(Clone, Copy, Default)]
pub struct Join<'c> {
    pub(crate) offset: u32,
    pub(crate) description: Reader<'c>,
    /// The state where it was declared.
    pub(crate) saved: Saved,
    /// The least [`crate::Status::charged`] of a charge after it was entered. Until then it is 0.
    pub(crate) order: u32,
}

impl<'c, I: Isa> State<'_, '_, I, Auditor<'c, '_>> {
    fn read_head(&self, reader: &mut Reader) -> Result<(u32, u32), Fault> {
        Ok((reader.number()?, if self.contract.has(flag::METERED) { reader.number()? } else { 0 }))
    }

    /// Moves `next` past the location that a list names next, and returns that.
    fn read_location(&self, next: &mut u32, distance: u32) -> Result<u32, Fault> {
        let location = next.checked_add(distance).filter(|&it| (it as usize) < self.locations().len());
        *next = location.ok_or(Fault::Malformed)? + 1;
        Ok(*next - 1)
    }

    fn read_base(reader: &mut Reader, symbols: u32) -> Result<Value, Fault> {
        match reader.number()? {
            0 => Ok(Value::constant(0)),
            base => (base <= symbols).then(|| Value::symbol(base - 1)).ok_or(Fault::Malformed),
        }
    }

    /// Makes the state what the join says. The caller has restored the one at its declaration.
    pub(crate) fn enter(&mut self, join: &Join) -> Result<(), Fault> {
        let reader = &mut { join.description };
        let ((flags, charged), mut next) = (self.read_head(reader)?, 0);
        for _ in 0..reader.number()? {
            let location = self.read_location(&mut next, reader.number()?)?;
            let (base, symbol) = (Self::read_base(reader, join.saved.symbols)?, self.terms.fresh(Definition::Any));
            self.values[location as usize] = self.terms.sum(symbol, base, 1);
        }
        if flags & HAS_COUNTER != 0 {
            self.terms.fresh(Definition::Any);
        }
        let (symbols, mut next) = (self.terms.symbols.count(), 0);
        for _ in 0..reader.number()? {
            let number = reader.number()?;
            let location = self.read_location(&mut next, number / 2)?;
            self.values[location as usize] =
                if number & 1 == 0 { Value::UNKNOWN } else { self.terms.value(&reader.form(symbols)?) };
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
    pub(crate) fn arrive(&mut self, join: &Join) -> Result<(), Fault> {
        let (reader, old) = (&mut { join.description }, join.saved.symbols);
        let ((flags, charged), mut next) = (self.read_head(reader)?, 0);
        ensure(flags & KEEPS_FLAGS == 0 || self.status.flags == join.saved.status.flags, Fault::Join)?;
        // Every cycle has an edge to the first of its joins to be entered, which forgets earlier charges.
        let is_charged = self.status.charged >= charged.max(join.order) || self.status.is_dead;
        ensure(is_charged || !self.contract.has(flag::METERED), Fault::Uncharged)?;

        // The listed locations are struck from a copy of the state, which must then match the one at the declaration.
        let unlisted = self.save()?;
        let witnesses = self.values.len();
        for _ in 0..reader.number()? {
            let location = self.read_location(&mut next, reader.number()?)?;
            let (base, value) = (Self::read_base(reader, old)?, self.read(location));
            let witness = self.terms.form(value).minus(&self.terms.form(base)).ok_or(Fault::Join)?;
            let witness = self.terms.value(&witness);
            self.values.push(witness)?;
            self.strike(&unlisted, &join.saved, location);
        }
        if flags & HAS_COUNTER != 0 {
            let counter = self.judge.reader.form(self.terms.symbols.count())?;
            let counter = self.terms.value(&counter);
            self.values.push(counter)?;
        }
        let (symbols, mut next) = (old + (self.values.len() - witnesses) as u32, 0);
        let on_edge = |state: &Self, reader: &mut Reader| {
            let witness = |symbol: u32| symbol.checked_sub(old).map(|new| state.values[witnesses + new as usize]);
            let replace = |symbol| Some(witness(symbol).map_or(Form::symbol(symbol), |it| state.terms.form(it)));
            reader.form(symbols)?.substitute(replace).ok_or(Fault::Join)
        };
        for _ in 0..reader.number()? {
            let number = reader.number()?;
            let location = self.read_location(&mut next, number / 2)?;
            if number & 1 == 1 {
                let (expected, found) = (on_edge(self, reader)?, self.values[location as usize]);
                ensure(found != Value::UNKNOWN && self.terms.form(found) == expected, Fault::Join)?;
            }
            self.strike(&unlisted, &join.saved, location);
        }
        let mut pairs = self.saved_locations(&join.saved).iter().zip(self.saved_locations(&unlisted));
        let is_kept = |(&then, &now)| then == now || then == Value::UNKNOWN || self.terms.are_same(now, then);
        ensure(pairs.all(is_kept), Fault::Join)?;
        for _ in 0..reader.number()? {
            let (form, range) = (on_edge(self, reader)?, reader.range()?);
            self.require_form(&form, range, Reason::Claim)?;
        }
        ensure(!self.terms.is_full, Fault::Workspace)
    }
}
