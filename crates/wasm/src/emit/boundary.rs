//! What changes when control passes between the host and the guest.

use planish_ir::{Args, Op, Trap, Type, Value};
use planish_target::FloatModes;

use super::Emitter;
use crate::plan::Helper;
use crate::plan::layout::Restored;

impl Emitter<'_> {
    fn restored(&self) -> Option<(Restored, Type)> {
        let restored = self.plan.layout.restored?;
        Some((restored, self.plan.config.lower(self.plan.module.globals[restored.global as usize].ty.value)))
    }

    /// Saves the guest's stack pointer. An entry must do this before anything can trap.
    pub fn save_guest_stack(&mut self) {
        if let Some(Restored { global, at_entry }) = self.plan.layout.restored {
            let top = self.global_get(global);
            self.store_field(at_entry, top);
        }
    }

    pub fn restore_guest_stack(&mut self) {
        if let Some((Restored { global, at_entry }, ty)) = self.restored() {
            let top = self.load_field(ty, at_entry);
            self.global_set(global, top);
        }
    }

    /// Calls [`Helper::EnterFloatModes`] or [`Helper::LeaveFloatModes`], if the module needs them.
    pub fn switch_float_modes(&mut self, helper: Helper) {
        if self.plan.layout.float_modes.is_some() {
            self.call_helper(helper, &[], &[]);
        }
    }

    fn float_modes_field(&self) -> i32 {
        self.plan.layout.float_modes.expect("the helpers exist only where there is the field")
    }

    /// The body of [`Helper::EnterFloatModes`]. Writing the modes is slow, so it is skipped if they are right already.
    pub fn enter_float_modes_body(&mut self) {
        let FloatModes { mask, standard } = self.plan.config.target.float_modes.expect("the target has an FPU");
        let register = self.inst(Op::FloatModes, Type::I32, &[]);
        let modes = self.binary_with(Op::And, register, mask.into());
        let difference = self.binary_with(Op::Xor, modes, standard.into());
        self.when_unlikely(difference, |this| this.flip_float_modes(register, difference, difference));
        self.ret(&[]);
    }

    /// The body of [`Helper::LeaveFloatModes`].
    pub fn leave_float_modes_body(&mut self) {
        let difference = self.load_field(Type::I32, self.float_modes_field());
        self.when_unlikely(difference, |this| {
            let (register, none) = (this.inst(Op::FloatModes, Type::I32, &[]), this.i32(0));
            this.flip_float_modes(register, difference, none);
        });
        self.ret(&[]);
    }

    fn flip_float_modes(&mut self, register: Value, bits: Value, noted: Value) {
        let flipped = self.binary(Op::Xor, register, bits);
        self.inst(Op::SetFloatModes, Type::Void, &[flipped]);
        self.store_field(self.float_modes_field(), noted);
    }

    /// Loads [`crate::plan::layout::InstanceLayout::incarnation`], which each `NAME_init` and `NAME_deinit` increments.
    pub fn incarnation(&mut self) -> Value {
        self.load_field(Type::I32, self.plan.layout.incarnation.expect("a module that calls out has the field"))
    }

    pub fn next_incarnation(&mut self) {
        if let Some(field) = self.plan.layout.incarnation {
            let incarnation = self.incarnation();
            let next = self.binary_with(Op::Add, incarnation, 1);
            self.store_field(field, next);
        }
    }

    /// Checks the state after a call out of the instance. Traps if the call returned a nonzero `code`, if a stop was
    /// requested, or if the counter no longer equals `incarnation`. In the last case the host has run `NAME_init` or
    /// `NAME_deinit`, so whatever the guest's frames have cached of the instance is stale.
    pub fn check_after_call_outside(&mut self, incarnation: Value, code: Option<Value>) {
        code.into_iter().for_each(|code| self.raise_if_failed(code, incarnation));
        let now = self.incarnation();
        let has_ended = self.binary(Op::Ne, now, incarnation);
        self.trap_if(has_ended, Trap::Stopped);
        self.poll_stop();
    }

    /// Calls code outside the instance. That may re-enter it, so the running entry's fields are saved around the call.
    ///
    /// Under the direct ABI, a trap in a re-entrant call must restore the current stack limit, since the trap handler
    /// may jump back only as far as the code called here.
    pub fn call_outside(&mut self, op: Op, args: &[Value], results: &[Type]) -> Args {
        let layout = &self.plan.layout;
        let at_entry = self.restored().map(|(restored, ty)| (restored.at_entry, ty));
        let noted = at_entry.into_iter().chain(layout.outer_stack_limit.map(|field| (field, self.pointer)));
        let noted = noted.chain(layout.trampoline.map(|fields| (fields.offer, Type::I32)));
        let mut saved: Vec<_> = noted.map(|(field, ty)| (field, self.load_field(ty, field))).collect();
        saved.extend(self.hold_pins());
        if let Some((limit, outer_limit)) = layout.stack_limit.zip(layout.outer_stack_limit) {
            let current = self.load_field(self.pointer, limit);
            self.store_field(outer_limit, current);
        }
        // If this were inlined, the caller's float arithmetic could sink to where the host's modes are in force.
        self.function.is_never_inlined = layout.float_modes.is_some();
        self.switch_float_modes(Helper::LeaveFloatModes);
        let results = self.call(op, args, results);
        self.switch_float_modes(Helper::EnterFloatModes);
        saved.into_iter().for_each(|(field, value)| self.store_field(field, value));
        results
    }
}
