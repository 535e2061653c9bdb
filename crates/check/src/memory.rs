//! What may be loaded and stored.

use core::ops::Range as Offsets;

use crate::certificate::{Field, NONE, flag, kind};
use crate::fault::ensure;
use crate::isa::Isa;
use crate::state::{CODE, CONSTANTS, CONTEXT, FIRST_LIMIT, FIRST_UNWIND, HOST_PLATFORM, STACK, Special};
use crate::{Definition, Fault, Form, Judge, Range, Reason, Reference, Span, State, Value};

/// Code may lower the stack pointer by less than this to align it. The processor may round that up.
pub(crate) const ALIGNMENT_SLACK: u32 = 8;

impl<I: Isa, J: Judge> State<'_, '_, I, J> {
    pub(crate) fn load_literal(&mut self, offset: u32) -> Result<Value, Fault> {
        let (image, policy) = (&self.checker.image, &self.checker.certificate.policy);
        ensure(image.is_word_aligned, Fault::Instruction)?;
        if let Some(bits) = image.number(offset, 4) {
            return Ok(Value::constant(bits));
        }
        match image.next_relocation(offset).filter(|it| it.offset == offset).map(|it| it.reference) {
            Some(Reference::Constants(addend)) => {
                Ok(self.terms.sum(CONSTANTS.plus(addend), CODE.plus(offset), u32::MAX))
            }
            Some(Reference::Instance(addend)) if image.static_bytes > 0 => {
                Ok(CONTEXT.plus(addend.wrapping_sub(policy.context)))
            }
            _ => Err(Fault::Relocation),
        }
    }

    pub(crate) fn load_from(&mut self, address: Value, bytes: u32) -> Result<Value, Fault> {
        let policy = &self.checker.certificate.policy;
        if let Some(offset) = address.distance_from(STACK) {
            let slots = self.slots(offset, bytes)?;
            if bytes == 4 && slots.len() == 1 {
                return Ok(self.read(slots.start));
            }
        } else if let Some((index, field)) = self.typed_field(address, bytes) {
            return self.load_field(index, field);
        } else if address == FIRST_UNWIND.plus(policy.platform_slot) && policy.platform_slot != NONE {
            ensure(self.contract.has(flag::TRAPS) && bytes == 4, Fault::WildAccess)?;
            return Ok(HOST_PLATFORM);
        } else if self.access(address, Form::constant(bytes), false)? == CODE {
            return Ok(self.terms.fresh(Definition::Loaded { address, bytes }));
        }
        Ok(self.terms.fresh(Definition::Within(Range::masked(u32::MAX >> (32 - 8 * bytes)))))
    }

    pub(crate) fn store_to(&mut self, address: Value, bytes: u32, value: Value) -> Result<(), Fault> {
        if let Some(offset) = address.distance_from(STACK) {
            let slots = self.clobber_slots(offset, bytes)?;
            if bytes == 4 && slots.len() == 1 {
                self.values[slots.start as usize] = value;
            }
            return Ok(());
        }
        match self.typed_field(address, bytes) {
            Some((index, field)) => self.store_field(index, field, value),
            None => self.access(address, Form::constant(bytes), true).map(drop),
        }
    }

    /// Requires that bytes which the check does not follow may be accessed. Returns the base of their area.
    pub(crate) fn access(&mut self, address: Value, bytes: Form, writes: bool) -> Result<Value, Fault> {
        if self.status.is_dead {
            return Ok(Value::UNKNOWN);
        }
        let (image, certificate) = (&self.checker.image, &self.checker.certificate);
        let (symbol, offset) = self.terms.split_base(&self.terms.form(address)).ok_or(Fault::WildAccess)?;
        let span = |start: u32, length| Span { offset: offset.offset(start.wrapping_neg()), bytes, length };
        let (base, context) = (Value::symbol(symbol), certificate.policy.context);
        let (length, is_writable) = match (base, self.terms.symbols[symbol as usize]) {
            (CONTEXT, _) => {
                let memory = span(0, Form::constant(certificate.policy.instance_bytes - context));
                let field = match offset.as_constant() {
                    Some(offset) => self.field_at(offset).map(|(_, field)| field),
                    None => certificate.fields.get(certificate.policy.elements).ok(),
                };
                let plain = field.filter(|field| field.kind == kind::PLAIN);
                let plain = plain.map(|field| span(field.offset.wrapping_sub(context), Form::constant(field.bytes)));
                let spans = [memory, plain.unwrap_or(memory)];
                return self.judge.require_one(&self.terms, &spans[..1 + usize::from(plain.is_some())]).map(|()| base);
            }
            (CODE, _) => (Form::constant(image.code.len() as u32), false),
            (CONSTANTS, _) => (Form::constant(image.constant_bytes), false),
            (_, Definition::Buffer { length, is_writable }) => (self.terms.form(length), is_writable),
            _ => return Err(Fault::WildAccess),
        };
        ensure(is_writable || !writes, Fault::ReadOnly)?;
        self.judge.require_one(&self.terms, &[span(0, length)]).map(|()| base)
    }

    /// The locations of the words that hold some bytes of the frame, at an offset from the first stack pointer.
    pub(crate) fn slots(&self, offset: u32, bytes: u32) -> Result<Offsets<u32>, Fault> {
        let (depth, frame) = (self.depth()?, self.contract.frame);
        let above = offset.wrapping_add(depth);
        let end = above.checked_add(bytes).filter(|&end| end <= depth + self.contract.stack_arguments);
        let unused = frame - depth;
        Ok(self.first_slot + (unused + above) / 4..self.first_slot + (unused + end.ok_or(Fault::Frame)?).div_ceil(4))
    }

    /// Forgets what the bytes hold. If they are in the frame that traps return from, there is no such frame any more.
    pub(crate) fn clobber_slots(&mut self, offset: u32, bytes: u32) -> Result<Offsets<u32>, Fault> {
        let slots = self.slots(offset, bytes)?;
        self.judge.spend(bytes / 4)?;
        self.values[slots.start as usize..slots.end as usize].fill(Value::UNKNOWN);
        let (start, end) = (i64::from(offset as i32), i64::from(offset as i32) + i64::from(bytes));
        if self.armed_depth().is_some_and(|depth| bytes > 0 && start < 0 && end > -i64::from(depth)) {
            *self.special(Special::Unwind) = Value::UNKNOWN;
        }
        Ok(slots)
    }

    /// The depth of the frame that traps return from, if this function has recorded one.
    pub(crate) fn armed_depth(&mut self) -> Option<u32> {
        STACK.distance_from(*self.special(Special::Unwind))
    }

    /// An interrupt may overwrite whatever lies below the stack pointer.
    pub(crate) fn move_stack_pointer(&mut self, to: Value) -> Result<(), Fault> {
        let from = self.depth();
        match STACK.distance_from(to) {
            Some(depth) => {
                ensure(depth <= self.contract.frame && depth.is_multiple_of(4), Fault::Frame)?;
                let freed = |depth: u32| (self.first_slot + (self.contract.frame - depth) / 4) as usize;
                let (start, end) = (freed(from.unwrap_or(self.contract.frame)), freed(depth));
                self.judge.spend(end.saturating_sub(start) as u32)?;
                self.values[start.min(end)..end].fill(Value::UNKNOWN);
                if self.armed_depth().is_some_and(|armed| depth < armed) {
                    *self.special(Special::Unwind) = Value::UNKNOWN;
                }
                if from.is_ok_and(|from| depth > from) || from.is_err() {
                    self.use_stack(depth, None)?;
                }
            }
            // The frame cannot be used after this.
            None => {
                self.require_distance(
                    self.values[I::STACK as usize],
                    to,
                    Range::between(0, ALIGNMENT_SLACK - 1),
                    Reason::Stack,
                )?;
                self.use_stack(from? + ALIGNMENT_SLACK, None)?;
            }
        }
        self.values[I::STACK as usize] = to;
        Ok(())
    }

    /// The field that has the byte at this offset from the context, and its index.
    fn field_at(&self, offset: u32) -> Option<(u32, Field)> {
        let certificate = &self.checker.certificate;
        let offset = offset.wrapping_add(certificate.policy.context);
        let found =
            (offset < certificate.policy.context).then(|| certificate.fields.last_where(|it| it.offset <= offset));
        found?.filter(|(_, field)| offset - field.offset < field.bytes)
    }

    /// The field that is not plain, if the access is to exactly that.
    fn typed_field(&self, address: Value, bytes: u32) -> Option<(u32, Field)> {
        let offset = address.distance_from(CONTEXT)?;
        let start = offset.wrapping_add(self.checker.certificate.policy.context);
        self.field_at(offset)
            .filter(|(_, field)| field.kind != kind::PLAIN && (field.offset, field.bytes) == (start, bytes))
    }

    /// In an initializer, this location holds a constant once the field has been set.
    fn mark_of(&mut self, field: u32) -> Option<&mut Value> {
        let location = I::REGISTERS + Special::End as u32 + field;
        self.contract.has(flag::INIT).then(|| &mut self.values[location as usize])
    }

    /// Requires that each field is in its range.
    pub(crate) fn require_initialized(&mut self) -> Result<(), Fault> {
        let fields = self.checker.certificate.fields;
        let count = if self.contract.has(flag::INIT) { fields.count() } else { 0 };
        self.judge.spend(count)?;
        for (index, field) in (0..count).zip(fields.iter()) {
            let has_range = matches!(field.kind, kind::RANGED | kind::POINTER | kind::GUEST_STACK);
            ensure(!has_range || self.mark_of(index).is_some_and(|mark| mark.as_constant().is_some()), Fault::Field)?;
        }
        Ok(())
    }

    fn load_field(&mut self, index: u32, field: Field) -> Result<Value, Fault> {
        ensure(self.contract.has(flag::ENTRY | flag::CONTEXT), Fault::Field)?;
        let is_set = self.mark_of(index).is_none_or(|mark| mark.as_constant().is_some());
        Ok(match field.kind {
            kind::UNWIND => self.read_special(Special::Unwind),
            kind::LIMIT => self.read_special(Special::Limit),
            kind::GUEST_STACK => self.read_special(Special::GuestStack),
            kind::FUEL => self.read_special(Special::Fuel),
            kind::RANGED if is_set => self.terms.fresh(Definition::Within(field.range())),
            _ => self.terms.fresh(Definition::Any),
        })
    }

    fn store_field(&mut self, index: u32, field: Field, value: Value) -> Result<(), Fault> {
        ensure(self.contract.has(flag::ENTRY | flag::CONTEXT), Fault::Field)?;
        match field.kind {
            kind::UNWIND => {
                ensure(self.contract.has(flag::ENTRY), Fault::Field)?;
                *self.special(Special::Unwind) = value;
                self.has_armed = self.armed_depth().is_some();
            }
            kind::LIMIT => self.store_limit(value)?,
            kind::FUEL => self.set_fuel(I::REGISTERS + Special::Fuel as u32, value),
            kind::POINTER => self.require_distance(value, CONTEXT, field.range(), Reason::Field)?,
            kind::GUEST_STACK => {
                self.require(value, field.range(), Reason::GuestStack)?;
                *self.special(Special::GuestStack) = value;
            }
            _ => self.require(value, field.range(), Reason::Field)?,
        }
        self.mark_of(index).into_iter().for_each(|mark| *mark = Value::constant(1));
        Ok(())
    }

    /// A call that re-enters the instance may raise the limit that it finds, and put it back, but never lower it.
    fn store_limit(&mut self, value: Value) -> Result<(), Fault> {
        let (contract, found) = (self.contract, *self.special(Special::Limit));
        if !contract.has(flag::ENTRY) {
            ensure(!contract.has(flag::RETURNS), Fault::Limit)?;
        } else if self.checker.certificate.policy.is_reentrant != 0 && !contract.has(flag::INIT) && value != FIRST_LIMIT
        {
            let checked_at = self.special(Special::CheckedAt).as_constant().filter(|_| found == FIRST_LIMIT);
            let checked = STACK.plus(checked_at.ok_or(Fault::Limit)?.wrapping_neg());
            let below = checked.distance_from(value).ok_or(Fault::Limit)?;
            self.require_distance(checked, found, Range::between(below, u32::MAX), Reason::Stack)?;
        }
        *self.special(Special::Limit) = value;
        Ok(())
    }
}
