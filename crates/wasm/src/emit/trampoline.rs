//! Tail calls that go to another instance. [`crate::plan::trampoline`] says how they take no stack.

use planish_ir::{Args, Op, Space, Type, Value};

use super::{CallKind, Emitter};
use crate::module::TypeId;
use crate::plan::descriptor::{mailbox, tail_site};
use crate::plan::routines::Service;
use crate::plan::trampoline::TrampolineFields;
use crate::plan::unwinding::Callee;

impl Emitter<'_> {
    /// Every entry does this, just before it calls the guest. Only one that a trampoline has called finds an offer.
    pub fn take_offer(&mut self) {
        if let Some(fields) = self.plan.layout.trampoline {
            let offer = self.load_field(Type::I32, fields.mailbox + mailbox::OFFER);
            self.store_field(fields.offer, offer);
            self.drop_untaken_offer();
        }
    }

    pub fn drop_untaken_offer(&mut self) {
        if let Some(fields) = self.plan.layout.trampoline {
            let none = self.i32(0);
            self.store_field(fields.mailbox + mailbox::OFFER, none);
        }
    }

    /// Makes a call of the guest's. Unless it is a tail call, its callee has a frame to return to, and so no offer.
    pub fn withholding_offer(&mut self, kind: CallKind, callee: Callee, call: impl FnOnce(&mut Self) -> Args) -> Args {
        let Some((fields, calls)) = self.plan.layout.trampoline.zip(self.plan.foreign_tail_calls.as_ref()) else {
            return call(self);
        };
        if kind == CallKind::Tail || matches!(callee, Callee::Function(it) if !calls.heeds_offer[it as usize]) {
            return call(self);
        }
        let (offer, none) = (self.load_field(Type::I32, fields.offer), self.i32(0));
        self.store_field(fields.offer, none);
        let results = call(self);
        self.store_field(fields.offer, offer);
        results
    }

    /// The body of [`crate::plan::Helper::ForeignTailCall`].
    pub fn foreign_tail_call_body(&mut self, ty: TypeId, args: &[Value], reference: Value) {
        let (plan, pointer) = (self.plan, self.pointer);
        let TrampolineFields { offer, capacity, .. } = plan.layout.trampoline.expect("the plan has seen the call");
        let (layout, results) = (plan.slots(ty), &plan.module.ty(ty).results);
        self.admit_exceptions(Callee::OfType(ty));
        let buffer = self.frame(tail_site::LEAD + layout.bytes + capacity);
        let slots = self.binary_with(Op::Add, buffer, tail_site::LEAD.into());
        self.store_slots(slots, &layout.params, args);
        self.clear_funcrefs(slots, &layout.results, results);
        let code = self.call_routine(Service::PostCall(ty), &[reference, slots]);
        let code = self.narrow(code);
        self.raise_if_trapped(code);

        let (types, offer, needed) =
            (plan.config.lower_all(results), self.load_field(Type::I32, offer), self.i32(layout.bytes));
        let (is_taken, unused) =
            (self.binary(Op::LeU, needed, offer), Args::from_iter(types.iter().map(|&ty| self.constant(ty, 0))));
        self.return_if(is_taken, &unused);

        let null = self.word(0);
        for offset in (0..tail_site::LEAD as i32 + layout.reference_bytes as i32).step_by(pointer.bytes() as usize) {
            self.store_at(Space::Indirect, buffer, offset, null);
        }
        let incarnation = self.incarnation();
        let (op, args) = self.prepare_routine(Service::Trampoline(ty), &[buffer]);
        let code = self.call_outside(op, &args, &[pointer])[0];
        let code = self.narrow(code);
        self.check_after_call_outside(incarnation, Some(code));
        let results = self.load_slots(slots, &layout.results, &types);
        self.ret(&results);
        // Its large frame must not become that of a function which mostly calls within the instance.
        self.function.is_never_inlined = true;
    }
}
