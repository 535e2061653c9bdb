//! Describes a planned module to C.

use planish_target::Os;

use crate::internals::Internals;
use crate::module::{ImportEntry, Init, Item, Mode};
use crate::plan::Plan;
use crate::plan::guest_layout::{GuestLayout, MemoryFit};
use crate::plan::layout::{MemoryHome, MemoryStart, Room, TableHome};
use crate::profile::format;
use crate::uses::Use;
use crate::{
    Abi, Bounds, Descriptor, Export, Import, Interface, Limits, Memory, MemoryPlace, ProfileFile, SparsePlace,
    Suspension, Table, Wasi, names, wasi,
};

pub fn interface(plan: &Plan) -> Interface {
    let Plan { module, config, layout, .. } = plan;
    let offset = |field: i32| layout.context - field.unsigned_abs();
    let binding = |item| layout.bindings.get(&module.linked_item(item)).copied().map(offset);
    let mut import_names = names::c_names(module, config);
    let exceptions = crate::Exceptions::of(plan, &import_names);
    let mut export_names = import_names.split_off(module.imports.len());
    let mut function_accessors = export_names.split_off(module.exports.len()).into_iter();

    let imports = module.imports.iter().zip(import_names).map(|(import, c_name)| Import {
        module: import.module.to_owned(),
        field: import.field.to_owned(),
        c_name,
        ty: module.item_type(import.item),
        binding: binding(import.item),
        is_built_in: plan.wasi.has(import.item),
    });
    let exports = module.exports.iter().zip(export_names).map(|(export, c_name)| {
        let own = layout.descriptors.get(&module.linked_item(export.item)).map(|&field| Descriptor::Own(offset(field)));
        let is_function = matches!(export.item, Item::Function(_));
        let function_accessor = if is_function { function_accessors.next() } else { None };
        let descriptor =
            own.or(binding(export.item).map(Descriptor::Bound)).filter(|_| !is_function || config.is_linkable);
        Export {
            name: export.name.to_owned(),
            c_name,
            ty: module.item_type(export.item),
            descriptor,
            function_accessor,
        }
    });
    let accessors = (0..).map(|index| (index, names::memory_accessors(&config.name, index)));
    let memories = accessors.zip(&module.memories).map(|((index, [c_name, reader, writer]), &ty)| Memory {
        ty,
        c_name,
        reader,
        writer,
        first: layout.first_address_of(index),
        descriptor: layout.descriptors.get(&Item::Memory(index)).copied().map(offset),
        place: match layout.memories[index as usize] {
            MemoryHome::Own { start: MemoryStart::Mapped(mapping), room: Room { initial, size, .. } } => {
                MemoryPlace::Mapped { data: offset(mapping.record), initial, size: size.map(offset) }
            }
            MemoryHome::Own { start: MemoryStart::Inside(start), room } => {
                let (start, capacity) = (layout.context + start, room.capacity as u32);
                match room.size {
                    None => MemoryPlace::Fixed { offset: start, bytes: capacity },
                    Some(size) => MemoryPlace::Growable { offset: start, capacity, size: offset(size) },
                }
            }
            MemoryHome::Own { start: MemoryStart::Sparse { state }, room } => MemoryPlace::Sparse(SparsePlace {
                offset: layout.context,
                bytes: layout.bytes - layout.context,
                initial: room.initial as u32,
                size: room.size.map(offset),
                peak: offset(state),
            }),
            MemoryHome::Imported => MemoryPlace::Imported { binding: offset(layout.bindings[&Item::Memory(index)]) },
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
    let fit = |kept| MemoryFit::new(module, config, 0, kept);
    let kept = match layout.memories.first().filter(|_| plan.sparse.is_none()) {
        Some(MemoryHome::Own { room, .. }) => Some(layout.first_address..layout.first_address + room.capacity),
        Some(MemoryHome::Imported) | None => None,
    };
    Interface {
        exceptions,
        fuel: layout.fuel.map(offset),
        obeys_float_modes: config.target.float_modes.is_some() && module.uses.contains(&crate::uses::Use::FloatModes),
        trap_address: layout.trap_address.map(offset),
        suspension: layout.suspension.map(|fields| Suspension { state: offset(fields.length), frames_bytes: 0 }),
        profile: layout.profile.zip(plan.survey.as_ref()).map(|(file, survey)| ProfileFile {
            offset: offset(file),
            bytes: format::file_bytes(survey.counters) as u32,
        }),
        wasi: config
            .wasi
            .then(|| Wasi { hooks: Vec::from_iter(plan.wasi.hooks()), exit_status: layout.exit_status.map(offset) }),
        warnings: kept
            .iter()
            .filter(|_| is_cut_short(plan, 0))
            .flat_map(|kept| fit(kept.clone()).warnings())
            .chain(unchecked_stack_warning(plan))
            .collect(),
        saving: kept.clone().filter(|_| config.advises).and_then(|kept| fit(kept).saving(config)),
        memory_parts: kept.filter(|_| config.origins).map(|kept| GuestLayout::find(module, config, 0).parts(kept)),
        name: config.name.clone(),
        abi: config.abi,
        pointer_bytes: config.target.word.bytes(),
        imports: imports.collect(),
        exports: exports.collect(),
        memories: memories.collect(),
        tables: tables.collect(),
        instance_bytes: layout.bytes,
        host_context: 0,
        locates_state: config.abi == Abi::Direct && config.os.is_linux(),
        reentrant: plan.recursion.reentrant,
        grows: module.uses.iter().any(|used| matches!(used, Use::MemoryGrow(_) | Use::TableGrow(_))),
        internals: Internals::new(plan),
        notes: (0..module.memories.len() as u32)
            .flat_map(|index| memory_notes(plan, index))
            .chain(table_notes(plan))
            .chain(library_note(plan))
            .chain(wasi_note(plan))
            .collect(),
    }
}

/// Whether a memory of the module's own ends below its declared size.
fn is_cut_short(plan: &Plan, index: u32) -> bool {
    let (ty, first) = (plan.module.memories[index as usize], plan.layout.first_address_of(index));
    let home = plan.layout.memories[index as usize];
    matches!(home, MemoryHome::Own { room, .. } if first + room.capacity < ty.bytes(ty.limits.minimum))
}

fn unchecked_stack_warning(plan: &Plan) -> Option<String> {
    let bytes = plan.config.guest_stack.filter(|_| plan.config.bounds == Bounds::None)?;
    let harm = match plan.config.os {
        Os::BareMetal => "overwrites the instance and whatever lies below it",
        Os::Linux(_) => "may crash the process",
    };
    Some(format!(
        "under --bounds none nothing catches an overflow of the {bytes} bytes of --guest-stack, \
         and one {harm}"
    ))
}

/// Whether the limits allow growth for which no room is reserved.
fn lacks_room(limits: Limits, room: Room) -> bool {
    room.size.is_none() && limits.maximum != Some(limits.minimum)
}

fn memory_notes(plan: &Plan, index: u32) -> Vec<String> {
    let module = plan.module;
    let MemoryHome::Own { room, .. } = plan.layout.memories[index as usize] else { return Vec::new() };
    let ty = module.memories[index as usize];
    let memory = if module.memories.len() == 1 { "memory".to_owned() } else { format!("memory {index}") };
    let mut notes = Vec::new();
    let grows = module.uses.contains(&Use::MemoryGrow(index));
    let (first, is_warned_of) = (plan.layout.first_address_of(index), index == 0 && is_cut_short(plan, 0));
    if grows
        && plan.sparse.is_none()
        && lacks_room(ty.limits, room)
        && ty.limits.minimum < ty.most_pages()
        && !is_warned_of
    {
        // How far it grows is not in the module, so no one size can be advised.
        let (declared, page) = (ty.bytes(ty.limits.minimum) - first, ty.bytes(1));
        notes.push(format!(
            "the module grows its {memory} but has no room; give --memory the declared {declared} bytes, and {page} \
             more for each page that it adds"
        ));
    }
    let ends = module.data.iter().filter_map(|segment| match segment.mode {
        Mode::Active { into, offset: Init::Bits(offset) } if into == Item::Memory(index) => {
            Some(u128::from(offset) + segment.bytes.len() as u128)
        }
        Mode::Active { .. } | Mode::Passive | Mode::Declared => None,
    });
    if let Some(end) = ends.max().filter(|&end| end > ty.bytes(ty.limits.minimum).into()) {
        let (name, size) = (&plan.config.name, ty.bytes(ty.limits.minimum));
        notes.push(format!(
            "the module's data ends at {end}, past its {size} bytes of {memory}, so {name}_init will trap"
        ));
    }
    notes
}

/// Notes the exports that were prefixed to avoid the C library's names. C code that declared them unprefixed would call
/// the library instead.
fn library_note(plan: &Plan) -> Option<String> {
    let library = names::c_library(plan.config);
    let functions = plan.module.exports.iter().filter(|export| matches!(export.item, Item::Function(_)));
    let taken: Vec<&str> = functions.map(|export| export.name).filter(|name| library.contains(name)).collect();
    let prefix = &plan.config.name;
    (!taken.is_empty())
        .then(|| format!("the C library has these names, so the exports start with {prefix}_: {}", taken.join(", ")))
}

/// Notes the imports from WASI that are left to the host. A host that boxes its calls is planish's own.
fn wasi_note(plan: &Plan) -> Option<String> {
    let is_left = |import: &&ImportEntry| import.module == wasi::MODULE && !plan.wasi.has(import.item);
    let names = Vec::from_iter(plan.module.imports.iter().filter(is_left).map(|import| format!("{:?}", import.field)));
    match plan.config.wasi {
        _ if names.is_empty() || plan.config.boxed_calls => None,
        true => Some(format!(
            "WASI preview 1 has no such function of that type, so the host must define: {}",
            names.join(", ")
        )),
        false => Some(
            "the module imports WASI, which the host must then define; with --wasi the object serves it".to_owned(),
        ),
    }
}

fn table_notes(plan: &Plan) -> Vec<String> {
    let tables = (0..).zip(&plan.module.tables).zip(&plan.layout.tables);
    let cramped = tables.filter(|&((index, ty), home)| {
        plan.module.uses.contains(&Use::TableGrow(index))
            && matches!(*home, TableHome::Own { room, .. } if lacks_room(ty.limits, room))
    });
    let note = |index: u32, declared| {
        format!(
            "the module grows table {index} but has no room; give --table the declared {declared} elements, and \
                 those that it adds"
        )
    };
    cramped.map(|((index, ty), _)| note(index, ty.limits.minimum)).collect()
}
