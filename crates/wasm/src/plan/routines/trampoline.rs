//! The symbols for tail calls that go to another instance.

use planish_ir::{DataContents, Pointer};

use super::{Declarer, Service};
use crate::ValueType;
use crate::fixed::Argument::{Data, Free, Number, State};
use crate::fixed::Routine;
use crate::module::TypeId;
use crate::plan::Plan;
use crate::plan::descriptor::tail_site;
use crate::plan::funcrefs::TypeTag;

impl Declarer<'_> {
    pub(super) fn add_trampolines(&mut self, plan @ Plan { config, layout, funcrefs, .. }: &Plan) {
        let Some((fields, calls)) = layout.trampoline.zip(plan.foreign_tail_calls.as_ref()) else { return };
        let (mailbox, count) = (State(fields.mailbox), funcrefs.functions.len() as u64);
        self.add(Service::OpenMailbox, Routine::OpenMailbox, vec![mailbox, State(layout.records), Number(count)]);
        for &ty in &calls.types {
            let contents = DataContents::Table(site_of(plan, ty, fields.capacity));
            let site = Data(config.add_data(self.program, &format!("type{}.tail_site", ty.0), contents, 4));
            let id = self.add(Service::PostCall(ty), Routine::PostCall, vec![Free, Free, site, mailbox]);
            self.program.pointers[id] = vec![plan.slots_pointer(ty, 1)];
            self.program.funcrefs[id].params = vec![true, false, false, false];

            let arguments = vec![Free, site, mailbox, layout.fuel.map_or(Number(0), State)];
            let (id, slots) = (self.add(Service::Trampoline(ty), Routine::Trampoline, arguments), plan.slots(ty));
            let buffer = Pointer::writes(0, tail_site::LEAD + slots.bytes + fields.capacity, None);
            self.program.pointers[id] = vec![buffer.with_references(tail_site::LEAD + slots.reference_bytes)];
        }
    }
}

/// The contents of a [`tail_site`].
fn site_of(plan: &Plan, ty: TypeId, capacity: u32) -> Vec<u8> {
    let (tag, unpacked) = match TypeTag::of(plan.module.ty(ty)) {
        TypeTag::Packed(tag) => (tag, Vec::new()),
        TypeTag::Unpacked(bytes) => (tail_site::END, bytes),
    };
    let arguments = plan.module.ty(ty).params.iter().filter(|&&ty| ty == ValueType::FuncRef).count() as u32;
    let (slots, results) = (plan.slots(ty), arguments * plan.config.target.word.bytes());
    let words = [tag, results, slots.reference_bytes, slots.bytes, capacity];
    words.into_iter().flat_map(u32::to_le_bytes).chain(unpacked).collect()
}
