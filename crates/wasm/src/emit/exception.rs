//! The pending exception: making it, reading it, and letting it into and out of the instance.

use planish_ir::{Args, Edge, Op, Space, Terminator, Trap, Type, Value};

use super::{CallKind, Emitter};
use crate::module::Item;
use crate::plan::Helper;
use crate::plan::exceptions::{ExceptionFields, ExnrefHelper};
use crate::plan::routines::Service;
use crate::plan::unwinding::Callee;
use crate::tags::exception;
use crate::{Abi, ValueType};

impl Emitter<'_> {
    pub fn exception_fields(&self) -> ExceptionFields {
        self.plan.layout.exceptions.expect("a module that uses exceptions has the fields")
    }

    /// The address of a tag's descriptor.
    pub fn tag(&mut self, tag: u32) -> Value {
        match self.plan.layout.descriptors.get(&Item::Tag(tag)) {
            Some(&descriptor) => self.state_address(descriptor),
            None => self.binding(Item::Tag(tag)),
        }
    }

    pub fn pending_tag(&mut self) -> Value {
        self.load_field(self.pointer, self.exception_fields().pending + exception::TAG)
    }

    fn set_pending_tag(&mut self, tag: Value) {
        self.store_field(self.exception_fields().pending + exception::TAG, tag);
    }

    pub fn clear_pending(&mut self) {
        let none = self.word(0);
        self.set_pending_tag(none);
    }

    /// The address of a shared funcref among the values of the exception that an i32 exnref names, or with 0 of the pending
    /// one.
    pub fn payload_funcref(&mut self, exnref: Value, position: u32) -> Option<Value> {
        let funcrefs = self.exception_fields().funcrefs?;
        let first = self.binary_with(Op::Shl, exnref, funcrefs.row.ilog2().into());
        let index = self.binary_with(Op::Add, first, position.into());
        Some(self.element_address(funcrefs.table, index))
    }

    /// For each value of the pending exception, its type, its field, and for a shared funcref the address of its copy.
    fn pending_places(&mut self, tag: u32) -> Vec<(Type, i32, Option<Value>)> {
        let (ty, first) = (self.plan.module.tag_type(tag), self.exception_fields().pending + exception::VALUES);
        let (pending, mut funcrefs) = (self.i32(0), 0..);
        let place = |(&ty, offset): (&ValueType, u32)| {
            let position = if ty == ValueType::FuncRef { funcrefs.next() } else { None };
            let copy = position.and_then(|position| self.payload_funcref(pending, position));
            (self.plan.config.lower(ty), first + offset.cast_signed(), copy)
        };
        ty.params.iter().zip(ty.offsets().0).map(place).collect()
    }

    pub fn set_pending(&mut self, tag: u32, values: &[Value]) {
        let identity = self.tag(tag);
        self.set_pending_tag(identity);
        for ((_, field, copy), &value) in self.pending_places(tag).into_iter().zip(values) {
            self.store_field(field, value);
            copy.into_iter().for_each(|copy| self.store_at(Space::Indirect, copy, 0, value));
        }
    }

    /// The pending exception must have the tag.
    pub fn pending_values(&mut self, tag: u32) -> Args {
        let places = self.pending_places(tag);
        let load = |(ty, field, copy)| match copy {
            Some(copy) => self.load_at(Space::Indirect, ty, copy, 0),
            None => self.load_field(ty, field),
        };
        places.into_iter().map(load).collect()
    }

    pub fn call_exnref_helper(&mut self, helper: ExnrefHelper, args: &[Value]) -> Args {
        let (_, _, results) = helper.declare(self.pointer);
        self.call_helper(Helper::Exnref(helper), args, &results)
    }

    /// The guest's stack pointer, and [`ExceptionFields::thrown_stack`].
    pub fn unwound_stack(&self) -> Option<(u32, i32)> {
        let layout = &self.plan.layout;
        Some((layout.restored?.global, layout.exceptions?.thrown_stack?))
    }

    /// Every throw must do this before it unwinds.
    pub fn note_thrown_stack(&mut self) {
        if let Some((global, field)) = self.unwound_stack() {
            let top = self.global_get(global);
            self.store_field(field, top);
        }
    }

    /// Ends the block: passes the pending exception on from the function that stands for `callee`.
    pub fn unwind(&mut self, callee: Callee) {
        if !self.plan.unwinding.has_status(callee) {
            return self.end(Terminator::trap(Trap::Exception));
        }
        let types = self.plan.signature_of(callee).results;
        let results =
            Args::from_iter((1..).zip(&types).map(|(nth, &ty)| self.constant(ty, (nth == types.len()).into())));
        self.ret(&results);
    }

    /// Calls one of the module's functions from an entry.
    pub fn call_from_entry(&mut self, function: u32, args: &[Value]) -> Args {
        self.refuse_exnrefs(&self.plan.module.function_type(function).params, args);
        self.take_offer();
        let mut results = self.call_function(CallKind::Plain, function, args);
        if let Some(status) = self.take_status(Callee::Function(function), &mut results) {
            self.trap_if(status, Trap::Exception);
        }
        results
    }

    /// Takes any status off a call's results, and gives it unless it is sure to be 0.
    pub fn take_status(&self, callee: Callee, results: &mut Args) -> Option<Value> {
        let status = self.plan.unwinding.has_status(callee).then(|| results.pop()).flatten();
        status.filter(|_| self.plan.unwinding.may_unwind(callee))
    }

    /// Traps unless each exnref among these values from outside is null. Any other is another store's, or may be stale.
    pub fn refuse_exnrefs(&mut self, types: &[ValueType], values: &[Value]) {
        for (&ty, &value) in types.iter().zip(values).filter(|_| self.plan.layout.exceptions.is_some()) {
            if ty == ValueType::ExnRef {
                let is_foreign = self.binary_with(Op::Ne, value, 0);
                self.trap_if(is_foreign, Trap::ForeignException);
            }
        }
    }

    /// Starts the function that stands for an import, or for the functions of other instances. Its calls may then throw.
    pub fn admit_exceptions(&mut self, callee: Callee) {
        if self.plan.layout.exceptions.is_some() && self.plan.config.abi == Abi::Instance {
            self.throwing_callee = Some(callee);
            // A callee that only returns the code must not throw an earlier exception again.
            match callee {
                Callee::Function(_) => self.clear_pending(),
                Callee::OfType(_) => _ = self.call_routine(Service::ReceiveException, &[]),
            }
        }
    }

    /// Unwinds if the code that came from outside says that an exception was thrown. `incarnation` is from before the call.
    pub fn unwind_if_thrown(&mut self, code: Value, incarnation: Value) {
        let Some(callee) = self.throwing_callee else { return };
        let thrown = self.cold_block(&[], |this, _| {
            this.check_after_call_outside(incarnation, None);
            let missing = match callee {
                Callee::Function(_) => Trap::NullException,
                Callee::OfType(_) => {
                    this.call_routine(Service::ReceiveException, &[]);
                    Trap::Unlinkable
                }
            };
            let tag = this.pending_tag();
            let is_missing = this.binary_with(Op::Eq, tag, 0);
            this.trap_if(is_missing, missing);
            if this.plan.helpers.contains_key(&Helper::RequirePortable) {
                this.call_helper(Helper::RequirePortable, &[tag], &[]);
            }
            this.note_thrown_stack();
            this.unwind(callee);
        });
        let is_thrown = self.binary_with(Op::Eq, code, Trap::Exception.code().into());
        self.leave_if(is_thrown, Edge::new(thrown, &[]));
    }

    /// The body of [`Helper::RequirePortable`].
    pub fn require_portable_body(&mut self, tag: Value) {
        for refused in self.plan.module.unportable_tags() {
            let refused = self.tag(refused);
            let is_refused = self.binary(Op::Eq, tag, refused);
            self.trap_if(is_refused, Trap::ForeignException);
        }
        self.ret(&[]);
    }

    /// Gives the pending exception to the instances that share funcrefs with this one, if the call ends with it.
    pub fn send_if_thrown(&mut self, code: Value) {
        if self.plan.routines.contains_key(&Service::SendException) {
            let is_thrown = self.binary_with(Op::Eq, code, Trap::Exception.code().into());
            self.when(is_thrown, |this| _ = this.call_routine(Service::SendException, &[]));
        }
    }

    /// Unpins what calls that have trapped left pinned. An entry does this once it is sure to run.
    pub fn forget_abandoned_pins(&mut self) {
        if let Some(store) = self.plan.exnref_store() {
            let pins = match store.outer_pins {
                Some(outer) => self.load_field(Type::I32, outer),
                None => self.i32(0),
            };
            self.store_field(store.pins, pins);
        }
    }

    /// Keeps an entry from unpinning what is pinned now. Gives the fields to put back after the call, with their values.
    pub fn hold_pins(&mut self) -> Vec<(i32, Value)> {
        let Some((pins, outer)) = self.plan.exnref_store().and_then(|it| Some((it.pins, it.outer_pins?))) else {
            return Vec::new();
        };
        let saved = [pins, outer].map(|field| (field, self.load_field(Type::I32, field)));
        self.store_field(outer, saved[0].1);
        saved.into()
    }
}
