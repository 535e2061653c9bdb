//! What the host sees of a linked instance's state: memories, globals, fuel, the address of a trap and a profile.

use planish_wasm::{Descriptor, Interface, ItemType, Memory, MemoryPlace, ProfileFile, SparsePlace};

use crate::bindings::{Boundary, quote, rust_type, setter_type};

pub fn write(out: &mut String, boundary: &Boundary, interface: &Interface) {
    // These methods are generated both for the instance and for an import's `Caller`.
    let mut shared = String::new();
    for (index, memory) in interface.memories.iter().enumerate() {
        if let MemoryPlace::Sparse(place) = memory.place {
            sparse(out, &mut shared, interface, place);
            continue;
        }
        let name = boundary.rust_name(&memory.c_name);
        put!(out, "\nfn {name}(storage: &Storage) -> Span {{\n    {}\n}}", span(interface, memory));
        shared += &include_str!("../templates/object/memory.rs.in")
            .replace("$NAME", name)
            .replace("$READ", boundary.rust_name(&memory.reader))
            .replace("$WRITE", boundary.rust_name(&memory.writer))
            .replace("$INDEX", &index.to_string());
    }
    globals(&mut shared, boundary, interface);
    if interface.fuel.is_some() {
        *out += include_str!("../templates/object/stop.rs.in");
        shared += include_str!("../templates/fuel_methods.rs.in");
    }
    put!(out, "\nimpl Caller<'_> {{{shared}}}");
    if let Some(offset) = interface.trap_address {
        put!(
            shared,
            "\n    /// The address in the code of the last trap, for `addr2line` or a debugger. It starts as 0."
        );
        put!(shared, "    pub fn trap_address(&self) -> usize {{\n        self.storage.read({offset})\n    }}");
    }
    if let Some(wasi) = &interface.wasi {
        let status = wasi.exit_status.map_or("0".to_owned(), |offset| format!("self.storage.read({offset})"));
        put!(shared, "\n    /// What the guest gave `proc_exit`, after `Trap::Exit`. It starts as 0.");
        put!(shared, "    pub fn exit_status(&self) -> i32 {{\n        {status}\n    }}");
    }
    if let Some(ProfileFile { offset, bytes }) = interface.profile {
        let template = include_str!("../templates/object/profile.rs.in");
        shared += &template.replace("$OFFSET", &offset.to_string()).replace("$BYTES", &bytes.to_string());
    }
    put!(out, "\nimpl<H> Instance<'_, H> {{{shared}}}");
}

/// An expression for where a memory's bytes now are.
fn span(interface: &Interface, memory: &Memory) -> String {
    // The size of an exported memory is the second word of its descriptor.
    let present =
        |size: u32| format!("storage.read({})", memory.descriptor.map_or(size, |at| at + interface.pointer_bytes));
    let (data, bytes) = match memory.place {
        MemoryPlace::Fixed { offset, bytes } => (format!("storage.at({offset})"), bytes.to_string()),
        MemoryPlace::Growable { offset, size, .. } => (format!("storage.at({offset})"), present(size)),
        MemoryPlace::Mapped { data, initial, size } => {
            (format!("storage.read({data})"), size.map_or_else(|| initial.to_string(), present))
        }
        MemoryPlace::Sparse(_) => unreachable!("a sparse memory is not in one piece"),
        MemoryPlace::Imported { .. } => unreachable!("an imported memory has been refused"),
    };
    format!("Span {{ data: {data}, bytes: {bytes}, first: {} }}", memory.first)
}

fn sparse(out: &mut String, methods: &mut String, interface: &Interface, place: SparsePlace) {
    let [give, peek] = SparsePlace::entries(&interface.name);
    let fill = |template: &str| {
        template
            .replace("$PEEK_BYTES", &Interface::PEEK_BYTES.to_string())
            .replace("$PEEK", &peek)
            .replace("$PLACE", &give)
            .replace("$SIZE", &place.size.map_or_else(|| place.initial.to_string(), |at| format!("storage.read({at})")))
            .replace("$OFFSET", &place.offset.to_string())
            .replace("$BYTES", &place.bytes.to_string())
            .replace("$PEAK", &place.peak.to_string())
    };
    *out += &fill(include_str!("../templates/object/sparse.rs.in"));
    *methods += &fill(include_str!("../templates/object/sparse_methods.rs.in"));
}

fn globals(out: &mut String, boundary: &Boundary, interface: &Interface) {
    for export in &interface.exports {
        // The value is the descriptor's first member.
        let (ItemType::Global(global), Some(Descriptor::Own(offset))) = (&export.ty, export.descriptor) else {
            continue;
        };
        let (method, ty, name) = (boundary.rust_name(&export.c_name), rust_type(global.value), quote(&export.name));
        put!(out, "\n    /// The value of the exported global `{name}`.");
        put!(out, "    pub fn {method}(&self) -> {ty} {{\n        self.storage.read({offset})\n    }}");
        if global.mutable {
            put!(out, "\n    /// Sets the exported global `{name}`.");
            put!(out, "    pub fn set_{method}(&mut self, value: {}) {{", setter_type(global));
            put!(out, "        self.storage.write({offset}, value);\n    }}");
        }
    }
}
