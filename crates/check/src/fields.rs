//! The fields that may not hold just anything.
//!
//! In a bare entry each field has a *mark*, a location that holds 0 once the field has its value, and 1 at first.

use crate::certificate::{Field, NONE, flag, kind, usage};
use crate::fault::ensure;
use crate::isa::Isa;
use crate::state::Special;
use crate::{Content, Definition, Fault, Integer, Interval, Judge, Reason, State, Value};

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    /// The field that is not plain, if the access is to exactly that, and its index.
    pub(crate) fn typed_field(&self, address: Value<W>, bytes: u32) -> Option<(u32, Field)> {
        let area = self.area_of(Value { offset: W::ZERO, ..address }.as_symbol()?)?;
        let offset = address.offset.small().filter(|&it| area > 0 || it < self.checker.certificate.policy.context)?;
        let found = self.checker.certificate.field_at(area, offset);
        found.filter(|(_, field)| field.kind != kind::PLAIN && (field.offset, field.bytes) == (offset, bytes))
    }

    /// The entry that does not return is the default trap handler, which may be called before the fields are set.
    fn has_fields(&self) -> bool {
        let own = self.contract;
        own.has(flag::CONTEXT) || (own.has(flag::ENTRY) && own.has(flag::RETURNS))
    }

    pub(crate) fn mark_of(&self, field: u32) -> Option<u32> {
        self.contract.has(flag::BARE).then_some(Self::FIRST_MARK + field)
    }

    fn require_mark(&mut self, mark: u32) -> Result<(), Fault> {
        match self.read(mark) {
            set if set == Value::ZERO => Ok(()),
            content => self.require(content, Interval::exactly(W::ZERO), Reason::Field),
        }
    }

    /// Requires that each field has its value.
    pub(crate) fn require_initialized(&mut self) -> Result<(), Fault> {
        self.judge.spend(self.first_slot - Self::FIRST_MARK)?;
        (Self::FIRST_MARK..self.first_slot).try_for_each(|mark| self.require_mark(mark))
    }

    /// What a field holds, if it tells of the length of an area.
    pub fn size_in(&self, field: Field) -> Option<Definition<W>> {
        let length = self.length_of(field.target).ok()?.as_symbol().filter(|_| field.is(usage::FITS))?;
        let (unit, Interval { low, span, .. }) = (self.checker.area(field.target).ok()?.unit, field.range());
        Some(Definition::Size { length, unit, low, span })
    }

    pub(crate) fn load_field(&mut self, index: u32, field: Field) -> Result<Content<W>, Fault> {
        ensure(self.has_fields(), Fault::Field)?;
        match self.mark_of(index) {
            Some(mark) if self.contents[mark as usize] == Value::constant(W::ONE) => {
                return Ok(self.terms.fresh(Definition::Any).into());
            }
            mark => mark.map_or(Ok(()), |mark| self.require_mark(mark))?,
        }
        let definition = match field.kind {
            kind::UNWIND => return Ok(self.read_special(Special::Unwind)),
            kind::LIMIT => return Ok(self.read_special(Special::Limit)),
            kind::GUEST_STACK => return Ok(self.read_special(Special::GuestStack)),
            kind::FUEL => return Ok(self.read_special(Special::Fuel)),
            // What it points to may be in the instance, and need its own first values.
            kind::POINTER if field.target != NONE => {
                let needs = if field.is(usage::READ_ONLY) { Ok(()) } else { self.require_initialized() };
                return needs.map(|()| Self::area(field.target).into());
            }
            // It may be one of the instance's own, which nothing else may see yet.
            kind::REFERENCE if field.area == 0 => self.require_initialized().map(|()| Definition::Reference)?,
            kind::REFERENCE => Definition::Reference,
            kind::NUMBER if let Some(size) = self.size_in(field) => size,
            kind::NUMBER if !field.is(usage::VOLATILE) => Definition::Within(field.range()),
            _ => Definition::Any,
        };
        let content = self.terms.fresh(definition).into();
        if field.is(usage::GROWS) {
            *self.special(Special::Size) = content;
            *self.special(Special::SizeField) = Value::constant(W::of(index)).into();
        }
        Ok(content)
    }

    pub(crate) fn store_field(&mut self, index: u32, field: Field, content: Content<W>) -> Result<(), Fault> {
        ensure(self.has_fields() && !field.is(usage::READ_ONLY), Fault::Field)?;
        match field.kind {
            kind::UNWIND => {
                ensure(self.contract.has(flag::ENTRY), Fault::Field)?;
                *self.special(Special::Unwind) = content;
                self.has_armed = self.armed_depth().is_some();
            }
            kind::LIMIT => self.store_limit(content)?,
            kind::FUEL => self.set_fuel(I::REGISTERS + Special::Fuel as u32, content),
            kind::POINTER => ensure(content == Self::INSTANCE.plus(W::wrap(field.low)), Fault::Field)?,
            kind::REFERENCE if field.area > 0 => self.require_reference(content)?,
            kind::REFERENCE if self.is_given_reference(content) => {}
            kind::REFERENCE => self.require_record(content)?,
            kind::GUEST_STACK => {
                self.require_low(content, Value::ZERO, field.range(), Reason::GuestStack)?;
                *self.special(Special::GuestStack) = content;
            }
            _ if field.is(usage::GROWS) => self.store_size(index, field, content)?,
            _ if field.bytes < W::BYTES => self.require_low(content, Value::ZERO, field.range(), Reason::Field)?,
            _ => self.require(content, field.range(), Reason::Field)?,
        }
        self.mark_of(index).into_iter().for_each(|mark| self.contents[mark as usize] = Value::ZERO.into());
        Ok(())
    }

    /// Two imports may be one item, so any store of a size makes the last load stale.
    fn store_size(&mut self, index: u32, field: Field, size: Content<W>) -> Result<(), Fault> {
        let loaded = core::mem::replace(self.special(Special::SizeField), Content::UNKNOWN);
        ensure(loaded == Value::constant(W::of(index)), Fault::Field)?;
        let (area, old) = (self.checker.certificate.areas.get(field.target)?, self.read_special(Special::Size));
        let elements = Interval::between(W::ZERO, W::wrap(area.most) / W::of(area.unit.max(1)));
        [(size, Value::ZERO.into()), (old, Value::ZERO.into()), (size, old)]
            .into_iter()
            .try_for_each(|(a, b)| self.require_distance(a, b, elements, Reason::Field))?;
        let size = self.terms.whole(size);
        let (bytes, length) = (self.terms.sum(Value::ZERO, size, W::of(area.unit)), self.length_of(field.target)?);
        self.require_distance(length.into(), bytes.into(), Interval::between(W::ZERO, W::MAX_LENGTH), Reason::Field)
    }

    /// A call that re-enters the instance may raise the limit that it finds, and put it back, but never lower it. So the
    /// limit stays between the one that was found and the stack pointer that passed the check.
    fn store_limit(&mut self, limit: Content<W>) -> Result<(), Fault> {
        let (own, found) = (self.contract, self.read_special(Special::Limit));
        if !own.has(flag::ENTRY) {
            ensure(!own.has(flag::RETURNS), Fault::Limit)?;
        } else if self.may_be_nested() && limit != Self::FIRST_LIMIT {
            let depth = self.special(Special::CheckedAt).as_constant().ok_or(Fault::Limit)?;
            let (checked, near) = (Self::STACK.plus(depth.negated()), Interval::between(W::ZERO, W::of(u32::MAX >> 2)));
            match limit.distance_from(checked).filter(|_| found == Self::FIRST_LIMIT) {
                Some(above) => {
                    self.require_distance(
                        checked.into(),
                        found,
                        Interval::between(above.negated(), W::MAX),
                        Reason::Stack,
                    )?;
                }
                None => {
                    self.require_distance(checked.into(), limit, near, Reason::Stack)?;
                    self.require_distance(limit, found, near, Reason::Stack)?;
                }
            }
        }
        *self.special(Special::Limit) = limit;
        Ok(())
    }

    pub(crate) fn may_be_nested(&self) -> bool {
        self.checker.certificate.policy.is_reentrant != 0 && !self.contract.has(flag::INIT)
    }
}
