//! What may be loaded and stored.

use crate::certificate::{NONE, flag, holds, kind, usage};
use crate::fault::ensure;
use crate::isa::Isa;
use crate::state::Special;
use crate::{
    Condition, Content, Definition, Extent, Fault, Integer, Interval, Judge, Reason, Relation, Span, State, Term, Value,
};

/// The words in the record that a function reference points to.
pub const RECORD_WORDS: u32 = 4;

/// What an address points into.
#[derive(Clone, Copy)]
struct Region<W> {
    base: Value<W>,
    area: Option<u32>,
    address: Value<W>,
    length: Value<W>,
    /// So many bytes from its start hold references.
    references: W,
    is_writable: bool,
}

impl<W: Integer> Region<W> {
    fn is_at_reference(&self) -> bool {
        self.references == W::MAX || self.address.distance_from(self.base).is_some_and(|it| it < self.references)
    }

    /// So many bytes at the address, in the part from `start` to `end`.
    fn span(&self, bytes: Value<W>, start: W, end: Value<W>) -> Span<W> {
        Span { address: self.address, bytes, start: self.base.plus(start), length: end.plus(start.negated()) }
    }
}

impl<W: Integer, I: Isa<Word = W>, J: Judge<W>> State<'_, '_, I, J> {
    pub(crate) fn load_from(&mut self, address: Value<W>, bytes: u32) -> Result<Content<W>, Fault> {
        let platform_slot = self.checker.certificate.policy.platform_slot;
        if let Some(offset) = address.distance_from(Self::STACK) {
            if let Some(slot) = self.access_frame(offset.signed(), bytes, false)? {
                let content = self.read(slot);
                return Ok(self.part(content, bytes, Extent::Narrow));
            }
        } else if let Some((index, field)) = self.typed_field(address, bytes) {
            let content = self.load_field(index, field)?;
            return Ok(self.part(content, bytes, Extent::Narrow));
        } else if address == Self::FIRST_UNWIND.plus(W::of(platform_slot)) && platform_slot != NONE {
            ensure(self.contract.has(flag::TRAPS) && bytes == W::BYTES, Fault::WildAccess)?;
            return Ok(Self::HOST_PLATFORM.into());
        } else if !self.status.is_dead {
            let (region, size) = (self.region(address)?, Value::constant(W::of(bytes)));
            if region.is_at_reference() && bytes == W::BYTES {
                self.access_references(address, size, false)?;
                return Ok(self.terms.fresh(Definition::Reference).into());
            }
            self.access_in(&region, size, false, true)?;
            if region.base == Self::CODE {
                return Ok(self.terms.fresh(Definition::Loaded { address, bytes }).into());
            }
        }
        Ok(self.terms.fresh(Definition::Within(Interval::masked(!W::MAX.shift_left(W::of(8 * bytes))))).into())
    }

    pub(crate) fn store_to(&mut self, address: Value<W>, bytes: u32, content: Content<W>) -> Result<(), Fault> {
        let size = Value::constant(W::of(bytes));
        if let Some(offset) = address.distance_from(Self::STACK) {
            if let Some(slot) = self.access_frame(offset.signed(), bytes, true)? {
                self.contents[slot as usize] = self.part(content, bytes, Extent::Low);
            }
            return Ok(());
        }
        if let Some((index, field)) = self.typed_field(address, bytes) {
            let content = self.part(content, bytes, Extent::Low);
            return self.store_field(index, field, content);
        }
        // A call that follows the aligning of the stack pointer pushes its return address.
        if self.contents[I::STACK as usize] == address && bytes == I::RETURN_BYTES {
            let top = self.read_special(Special::Unaligned);
            return self.require_distance(
                top,
                address.into(),
                Interval::between(W::of(bytes), W::MAX_LENGTH),
                Reason::Stack,
            );
        }
        match self.region(address) {
            _ if self.status.is_dead => Ok(()),
            Ok(region) if region.is_at_reference() && bytes == W::BYTES => {
                self.require_reference(content)?;
                self.access_references(address, size, true)
            }
            region => self.access_in(&region?, size, true, true),
        }
    }

    /// All of a word, or its low 32 bits.
    fn part(&mut self, content: Content<W>, bytes: u32, extent: Extent) -> Content<W> {
        if bytes == W::BYTES {
            return content;
        }
        let low = self.terms.low_sum(content, Value::ZERO.into(), W::ONE);
        if extent == Extent::Low { Content::new(low.value(), extent) } else { low }
    }

    fn region(&self, address: Value<W>) -> Result<Region<W>, Fault> {
        let symbol = self.terms.base(self.terms.terms_of(address, &mut Term::default())).ok_or(Fault::WildAccess)?;
        let (base, image) = (Value::symbol(symbol), &self.checker.image);
        let (area, length, references, is_writable) = match (self.terms.definition(symbol), self.area_of(symbol)) {
            (Definition::Buffer { length, references, is_writable }, _) => (None, length, references, is_writable),
            (_, Some(area)) => {
                let has_references = self.checker.area(area)?.holds == holds::REFERENCES;
                (Some(area), self.length_of(area)?, if has_references { W::MAX } else { W::ZERO }, true)
            }
            _ if base == Self::CODE => (None, Value::constant(W::of(image.code.len() as u32)), W::ZERO, false),
            _ if base == Self::CONSTANTS => (None, Value::constant(W::of(image.constant_bytes)), W::ZERO, false),
            _ => return Err(Fault::WildAccess),
        };
        Ok(Region { base, area, address, length, references, is_writable })
    }

    fn is_write_only(&self, region: &Region<W>) -> bool {
        self.keeps_secrets() && self.contract.has(flag::WRITE_ONLY) && region.area.is_none() && region.is_writable
    }

    /// Whether the address is in a buffer that this function must not read, nor let another.
    pub(crate) fn is_in_write_only(&self, address: Value<W>) -> bool {
        self.keeps_secrets() && self.region(address).is_ok_and(|region| self.is_write_only(&region))
    }

    /// The area whose address the symbol is.
    pub(crate) fn area_of(&self, symbol: u32) -> Option<u32> {
        let distance = symbol.checked_sub(Self::FIRST_AREA).filter(|it| it.is_multiple_of(2))?;
        Some(distance / 2).filter(|&area| area < self.checker.certificate.areas.count())
    }

    /// Requires that bytes which the check does not follow may be accessed. An instruction's own access `may_fault`.
    pub(crate) fn access(
        &mut self,
        address: Value<W>,
        bytes: Value<W>,
        writes: bool,
        may_fault: bool,
    ) -> Result<(), Fault> {
        let is_idle = self.status.is_dead || bytes == Value::ZERO;
        if is_idle { Ok(()) } else { self.access_in(&self.region(address)?, bytes, writes, may_fault) }
    }

    fn access_in(&mut self, region: &Region<W>, bytes: Value<W>, writes: bool, may_fault: bool) -> Result<(), Fault> {
        let (certificate, Region { base, area, address, length, .. }) = (&self.checker.certificate, *region);
        ensure(!writes || (region.is_writable && region.references != W::MAX), Fault::ReadOnly)?;
        ensure(writes || !self.is_write_only(region), Fault::Leak)?;
        let span = |start, end| region.span(bytes, start, end);
        let Some(area) = area else {
            let start = if writes { region.references } else { W::ZERO };
            ensure(start == W::ZERO || length.as_constant() >= Some(start), Fault::ReadOnly)?;
            return self.judge.require_one(&mut self.terms, &[span(start, length)]);
        };
        let policy = &certificate.policy;
        // Only a 64-bit address space has room for guard pages.
        let may_fault = may_fault && W::BITS > 32 && area == policy.guarded;
        let (first, second) = if self.checker.area(area)?.holds == holds::FIELDS {
            let field = match bytes.as_constant().and(address.distance_from(base)).and_then(W::small) {
                Some(offset) => certificate.field_at(area, offset).map(|(_, field)| field),
                None => certificate.fields.get(policy.elements).ok().filter(|field| field.area == area),
            };
            // A number may also be read into a float or a vector, where nothing is known of it.
            let plain = field.filter(|it| match it.kind {
                kind::PLAIN => !(writes && it.is(usage::READ_ONLY)),
                kind::NUMBER | kind::GUEST_STACK => !writes,
                _ => false,
            });
            let plain = plain.map(|it| span(W::of(it.offset), Value::constant(W::of(it.offset + it.bytes))));
            ((area == 0).then(|| span(W::of(policy.context), length)), plain)
        } else {
            let is_guarded = may_fault && self.survives_fault()?;
            (
                is_guarded.then(|| span(W::ZERO, Value::constant(W::wrap(policy.guarded_bytes)))),
                Some(span(W::ZERO, length)),
            )
        };
        match (first, second) {
            (Some(first), Some(second)) => self.judge.require_one(&mut self.terms, &[first, second]),
            _ => self.judge.require_one(&mut self.terms, &[first.or(second).ok_or(Fault::Field)?]),
        }?;
        // The path goes on only if the guard pages were not touched.
        if may_fault
            && let mut end = self.terms.form(address)
            && self.terms.add_to(&mut end, base, W::MAX).and(self.terms.add_to(&mut end, bytes, W::ONE)).is_some()
        {
            let (left, right) = (self.terms.value(&end), self.length_of(area)?);
            self.terms.assume(Condition { relation: Relation::AtMost, left, right })?;
        }
        Ok(())
    }

    /// Requires that the bytes can be read for as long as the caller runs. So they are in the instance, the code or the
    /// constants, or in what a callee has shown to be so: no frame is a region, and any other area may be replaced.
    pub(crate) fn require_lasting(&mut self, address: Value<W>, bytes: Value<W>) -> Result<(), Fault> {
        if self.status.is_dead || bytes == Value::ZERO {
            return Ok(());
        }
        let region = self.region(address)?;
        ensure(region.area.is_none_or(|area| area == 0), Fault::WildAccess)?;
        self.access_in(&region, bytes, false, false)
    }

    /// Requires that the bytes are whole references.
    pub(crate) fn access_references(&mut self, address: Value<W>, bytes: Value<W>, writes: bool) -> Result<(), Fault> {
        let region @ Region { base, length, references, is_writable, .. } = self.region(address)?;
        ensure(is_writable || !writes, Fault::ReadOnly)?;
        ensure(writes || !self.is_write_only(&region), Fault::Leak)?;
        self.require_distance(address.into(), base.into(), Interval::masked(!W::of(W::BYTES - 1)), Reason::Reference)?;
        if references != W::MAX {
            self.judge.require_one(&mut self.terms, &[region.span(bytes, W::ZERO, Value::constant(references))])?;
        }
        self.judge.require_one(&mut self.terms, &[region.span(bytes, W::ZERO, length)])
    }

    /// A reference is null, or has been given as one, or points to one of the instance's own records.
    pub(crate) fn require_reference(&mut self, content: Content<W>) -> Result<(), Fault> {
        if self.is_given_reference(content) {
            Ok(())
        } else {
            self.require_initialized().and_then(|()| self.require_record(content))
        }
    }

    pub fn is_given_reference(&self, content: Content<W>) -> bool {
        let symbol = content.value().as_symbol().filter(|_| content.extent() == Extent::Whole);
        content == Value::ZERO || symbol.is_some_and(|symbol| self.terms.definition(symbol) == Definition::Reference)
    }

    pub(crate) fn require_record(&mut self, content: Content<W>) -> Result<(), Fault> {
        let (certificate, stride) = (&self.checker.certificate, RECORD_WORDS * W::BYTES);
        let records = certificate.fields.get(certificate.policy.records).ok().filter(|it| it.bytes >= stride);
        let Some(records) = records.filter(|_| self.contract.has(flag::ENTRY | flag::CONTEXT)) else {
            return self.require(content, Interval::exactly(W::ZERO), Reason::Reference);
        };
        let starts = Interval { low: W::ZERO, span: W::of(records.bytes - stride), ones: !W::of(stride - 1) };
        self.require_distance(content, Self::INSTANCE.plus(W::of(records.offset)).into(), starts, Reason::Reference)
    }
}
