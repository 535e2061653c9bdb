//! What changes when control passes between the host and the guest.

use planish_ir::{Args, Op, Type, Value};

use super::Emitter;
use crate::plan::layout::Restored;

impl Emitter<'_> {
    fn restored(&self) -> Option<(Restored, Type)> {
        let restored = self.plan.layout.restored?;
        Some((restored, self.plan.config.lower(self.plan.module.globals[restored.global as usize].ty.value)))
    }

    /// The first thing that an entry does, before anything in it can trap.
    pub fn note_guest_stack(&mut self) {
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

    /// Calls code outside the instance, which may call back in and so overwrite what the running entry has noted.
    ///
    /// Under the direct ABI, a trap in such a call must leave the stack limit in force, since its handler may jump to
    /// no farther than that code.
    pub fn call_outside(&mut self, op: Op, args: &[Value], results: &[Type]) -> Args {
        let layout = &self.plan.layout;
        let at_entry = self.restored().map(|(restored, ty)| (restored.at_entry, ty));
        let noted = at_entry.into_iter().chain(layout.outer_stack_limit.map(|field| (field, self.pointer)));
        let saved: Vec<_> = noted.map(|(field, ty)| (field, self.load_field(ty, field))).collect();
        if let Some((limit, outer_limit)) = layout.stack_limit.zip(layout.outer_stack_limit) {
            let current = self.load_field(self.pointer, limit);
            self.store_field(outer_limit, current);
        }
        let results = self.call(op, args, results);
        saved.into_iter().for_each(|(field, value)| self.store_field(field, value));
        results
    }
}
