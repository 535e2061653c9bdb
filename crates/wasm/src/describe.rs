//! Describes a planned module to C.

use crate::module::{Init, Item, MOST_PAGES, Mode, PAGE_SHIFT};
use crate::plan::Plan;
use crate::plan::layout::{MemoryHome, Room, TableHome};
use crate::uses::Use;
use crate::{Descriptor, Export, Import, Interface, Limits, Memory, MemoryPlace, Table, names};

pub fn interface(plan: &Plan) -> Interface {
    let Plan { module, config, layout, .. } = plan;
    let offset = |field: i32| layout.context - field.unsigned_abs();
    let binding = |item| layout.bindings.get(&item).copied().map(offset);
    let mut import_names = names::c_names(module, config);
    let export_names = import_names.split_off(module.imports.len());

    let imports = module.imports.iter().zip(import_names).map(|(import, c_name)| Import {
        module: import.module.to_owned(),
        field: import.field.to_owned(),
        c_name,
        ty: module.item_type(import.item),
        binding: binding(import.item),
    });
    let exports = module.exports.iter().zip(export_names).map(|(export, c_name)| {
        let own = layout.descriptors.get(&export.item).map(|&field| Descriptor::Own(offset(field)));
        let descriptor = own.or(binding(export.item).map(Descriptor::Bound));
        Export { name: export.name.to_owned(), c_name, ty: module.item_type(export.item), descriptor }
    });
    let memory = layout.memory.map(|home| Memory {
        limits: module.memory_limits(),
        place: match home {
            MemoryHome::Own(Room { initial, size, .. }) if let Some(mapping) = layout.mapping => {
                MemoryPlace::Mapped { data: offset(mapping.base), initial, size: size.map(offset) }
            }
            MemoryHome::Own(Room { size: None, capacity, .. }) => {
                MemoryPlace::Fixed { offset: layout.context, bytes: capacity as u32 }
            }
            MemoryHome::Own(Room { size: Some(size), capacity, .. }) => {
                MemoryPlace::Growable { offset: layout.context, capacity: capacity as u32, size: offset(size) }
            }
            MemoryHome::Imported => MemoryPlace::Imported { binding: offset(layout.bindings[&Item::Memory]) },
        },
    });
    let tables = (0..).zip(&module.tables).map(|(index, &ty)| Table {
        ty,
        capacity: match layout.tables[index as usize] {
            TableHome::Constant => Some(plan.constant_tables[&index].size),
            TableHome::Own { room, .. } => Some(room.capacity as u32),
            TableHome::Imported => None,
        },
    });
    Interface {
        name: config.name.clone(),
        abi: config.abi,
        pointer_bytes: config.pointer.bytes(),
        imports: imports.collect(),
        exports: exports.collect(),
        memory,
        tables: tables.collect(),
        instance_bytes: layout.bytes,
        host_context: 0,
        reentrant: plan.recursion.reentrant,
        notes: memory_notes(plan).into_iter().chain(table_notes(plan)).collect(),
    }
}

/// Whether the limits allow growth for which no room is reserved.
fn lacks_room(limits: Limits, room: Room) -> bool {
    room.size.is_none() && limits.maximum != Some(limits.minimum)
}

fn memory_notes(plan: &Plan) -> Vec<String> {
    let module = plan.module;
    let Some(MemoryHome::Own(room)) = plan.layout.memory else { return Vec::new() };
    let limits = module.memory_limits();
    let declared = limits.minimum << PAGE_SHIFT;
    let mut notes = Vec::new();
    if module.uses.contains(&Use::MemoryGrow) && lacks_room(limits, room) && limits.minimum < MOST_PAGES {
        let least = declared + (1 << PAGE_SHIFT);
        notes.push(format!("the module grows its memory but has no room; pass --memory {}K or more", least >> 10));
    }
    let ends = module.data.iter().filter_map(|segment| match segment.mode {
        Mode::Active { offset: Init::Bits(offset), .. } => Some(offset + segment.bytes.len() as u64),
        Mode::Active { .. } | Mode::Passive | Mode::Declared => None,
    });
    if let Some(end) = ends.max().filter(|&end| end > room.initial) {
        let (name, size) = (&plan.config.name, room.initial);
        notes.push(format!(
            "the module's data ends at {end}, past its {size} bytes of memory, so {name}_init will trap"
        ));
    }
    notes
}

fn table_notes(plan: &Plan) -> Vec<String> {
    let tables = (0..).zip(&plan.module.tables).zip(&plan.layout.tables);
    let cramped = tables.filter(|&((index, ty), home)| {
        plan.module.uses.contains(&Use::TableGrow(index))
            && matches!(*home, TableHome::Own { room, .. } if lacks_room(ty.limits, room))
    });
    let note =
        |index: u32, least| format!("the module grows table {index} but has no room; pass --table {least} or more");
    cramped.map(|((index, ty), _)| note(index, ty.limits.minimum + 1)).collect()
}
