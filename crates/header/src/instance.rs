//! Declares the instance's structure. Each field that an inline function touches is a typed member, which avoids casts
//! that would break aliasing rules. The rest is padding.

use std::collections::BTreeMap;

use planish_wasm::{Abi, Descriptor, Exceptions, Interface, ItemType, MemoryPlace};

/// The type of a member that is an array of bytes.
const BYTES: &str = "uint8_t[]";

/// The member at an offset.
pub fn member(offset: u32) -> String {
    format!("at_{offset}")
}

/// The C type of the descriptor of an item.
pub fn descriptor_type(ty: &ItemType) -> &'static str {
    match ty {
        ItemType::Function(_) => "planish_function",
        ItemType::Memory(_) => "planish_memory",
        ItemType::Table(_) => "planish_table",
        ItemType::Global(_) => "planish_global",
        ItemType::Tag(_) => "planish_tag",
    }
}

/// The offset of the member that holds the memories that lie in the instance, if any has bytes.
pub fn memories_member(interface: &Interface) -> Option<u32> {
    let first = interface.memories.iter().find_map(|memory| match memory.place {
        MemoryPlace::Fixed { offset, .. } | MemoryPlace::Growable { offset, .. } => Some(offset),
        MemoryPlace::Sparse(place) => Some(place.offset),
        MemoryPlace::Mapped { .. } | MemoryPlace::Imported { .. } => None,
    });
    first.filter(|&offset| offset < interface.instance_bytes)
}

/// By offset, the type and the size of each member.
fn typed_members(interface: &Interface) -> BTreeMap<u32, (&'static str, u32)> {
    let word = interface.pointer_bytes;
    let sealed = interface.imports.iter().filter_map(|import| import.binding).chain([interface.host_context]);
    let mut members: BTreeMap<_, _> = sealed.map(|offset| (offset, ("planish_sealed", 2 * word))).collect();
    members.extend(interface.fuel.map(|offset| (offset, ("planish_fuel", 24))));
    members.extend(interface.suspension.map(|it| (it.state, ("size_t", word))));
    members.extend(interface.trap_address.map(|offset| (offset, ("uintptr_t", word))));
    members.extend(interface.wasi.iter().filter_map(|wasi| wasi.exit_status).map(|offset| (offset, ("int32_t", 4))));
    members.extend(interface.profile.map(|file| (file.offset, (BYTES, file.bytes))));
    let sparse = interface.sparse().into_iter().flat_map(|place| place.size.into_iter().chain([place.peak]));
    members.extend(sparse.map(|offset| (offset, ("size_t", word))));
    for export in &interface.exports {
        let Some(Descriptor::Own(offset)) = export.descriptor else { continue };
        let bytes = match export.ty {
            ItemType::Memory(_) => 6 * word,
            ItemType::Table(_) => 5 * word,
            ItemType::Function(_) | ItemType::Global(_) | ItemType::Tag(_) => 24,
        };
        members.insert(offset, (descriptor_type(&export.ty), bytes));
    }
    if let Some(Exceptions { pending, channel, tags }) = &interface.exceptions {
        members.insert(*pending, ("planish_exception", Exceptions::BYTES));
        members.extend(channel.map(|offset| (offset, ("planish_sealed", 2 * word))));
        let own = tags
            .iter()
            .filter_map(|tag| if let Descriptor::Own(offset) = tag.descriptor { Some(offset) } else { None });
        members.extend(own.map(|offset| (offset, ("planish_tag", 24))));
    }
    for memory in &interface.memories {
        if let MemoryPlace::Mapped { data, .. } = memory.place
            && memory.descriptor.is_none()
        {
            members.insert(data, ("uint8_t *", word));
        }
        if let MemoryPlace::Growable { size, .. } | MemoryPlace::Mapped { size: Some(size), .. } = memory.place
            && memory.descriptor.is_none()
        {
            members.insert(size, ("size_t", word));
        }
    }
    members
}

pub fn write(out: &mut String, interface: &Interface) {
    let Interface { name, instance_bytes, pointer_bytes, .. } = interface;
    let members = typed_members(interface);
    put!(out, "/* All of the module's state. The members are private, and it must not move after {name}_init. */");
    put!(out, "typedef struct {name}_instance {{");
    let pad = |out: &mut String, from: u32, to: u32| {
        if from < to {
            put!(out, "    uint8_t {}[{}];", member(from), to - from);
        }
    };
    let mut end = 0;
    for (&offset, (ty, bytes)) in &members {
        pad(out, end, offset);
        match *ty {
            BYTES => pad(out, offset, offset + bytes),
            _ => put!(out, "    {ty}{}{};", if ty.ends_with('*') { "" } else { " " }, member(offset)),
        }
        end = offset + bytes;
    }
    let state_bytes = memories_member(interface).unwrap_or(*instance_bytes);
    pad(out, end, state_bytes);
    pad(out, state_bytes, *instance_bytes);
    put!(out, "}} {name}_instance;\n");

    put!(out, "/* An error here means that the module was compiled for another target. */");
    put!(out, "typedef char {name}_layout_check[");
    put!(out, "    sizeof(void *) == {pointer_bytes} && sizeof({name}_instance) == {instance_bytes}");
    for &offset in members.keys() {
        put!(out, "    && offsetof({name}_instance, {}) == {offset}", member(offset));
    }
    put!(out, "    ? 1 : -1];\n");
    if interface.locates_state {
        put!(out, "{name}_instance *{name}_locate_state(void) PLANISH_SYMBOL({name}_locate_state);\n");
    } else if interface.abi == Abi::Direct {
        put!(out, "extern {name}_instance {name}_state;\n");
    }
}
