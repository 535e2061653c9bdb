//! Prototypes, and the inline accessors and binders.

mod exceptions;
mod sparse;
mod suspension;

use planish_wasm::{
    Abi, AddressType, Descriptor, Export, FuncType, Import, Interface, ItemType, Memory, MemoryPlace, SparsePlace,
    Suspension, ValueType,
};

use crate::comment::{item_type, quote};
use crate::instance::{descriptor_type, member, memories_member};
use crate::wasi;

struct Writer<'a> {
    out: &'a mut String,
    interface: &'a Interface,
    /// The expression for the instance's address.
    instance: String,
}

pub fn write(out: &mut String, interface: &Interface) {
    let instance = match interface.abi {
        Abi::Instance => "instance".to_owned(),
        Abi::Direct if interface.locates_state => format!("{}_locate_state()", interface.name),
        Abi::Direct => format!("(&{}_state)", interface.name),
    };
    let mut writer = Writer { out, interface, instance };
    writer.life_cycle();
    writer.host_context();
    writer.fuel();
    writer.suspension();
    writer.trap_address();
    writer.profile();
    interface.memories.iter().enumerate().for_each(|(index, memory)| writer.memory(index, memory));
    writer.wasi();
    writer.exceptions();
    interface.host_imports().for_each(|import| writer.import(import));
    interface.exports.iter().for_each(|export| writer.export(export));
}

/// The functions that the object defines, and that the header declares with `PLANISH_SYMBOL`.
pub fn symbols(interface: &Interface) -> impl Iterator<Item = String> {
    let own = ["init", "deinit"].into_iter().chain(interface.locates_state.then_some("locate_state"));
    let exports = interface.exports.iter().filter(|export| matches!(export.ty, ItemType::Function(_)));
    let sparse = interface.sparse().into_iter().flat_map(|_| SparsePlace::entries(&interface.name));
    own.map(|suffix| format!("{}_{suffix}", interface.name))
        .chain(sparse)
        .chain(interface.suspension.map(|_| Suspension::resume_name(&interface.name)))
        .chain(exports.map(|export| export.c_name.clone()))
}

impl Writer<'_> {
    /// A parameter list, after the instance if the ABI passes it.
    fn params(&self, params: &[&str]) -> String {
        let instance = format!("{}_instance *instance", self.interface.name);
        match self.interface.abi {
            Abi::Instance => [&[instance.as_str()], params].concat().join(", "),
            Abi::Direct if params.is_empty() => "void".to_owned(),
            Abi::Direct => params.join(", "),
        }
    }

    fn member(&self, offset: u32) -> String {
        format!("{}->{}", self.instance, member(offset))
    }

    fn unseal(&self, offset: u32) -> String {
        format!("planish_unseal(&{}, {})", self.member(offset), self.instance)
    }

    /// `head` is the result type and the name.
    fn inline(&mut self, head: &str, params: &[&str], statements: &[String]) {
        put!(self.out, "static inline {head}({}) {{", self.params(params));
        for statement in statements {
            put!(self.out, "    {statement};");
        }
        put!(self.out, "}}\n");
    }

    fn setter(&mut self, name: &str, ty: &str, offset: u32) {
        let seal = format!("planish_seal(&{}, {}, pointer)", self.member(offset), self.instance);
        self.inline(&format!("void {name}"), &[&format!("{ty} *pointer")], &[seal]);
    }

    fn prototype(&self, name: &str, ty: &FuncType) -> String {
        let (returned, through_pointers) = self.interface.abi.split_results(ty);
        let result = match self.interface.abi {
            Abi::Instance => "planish_trap",
            Abi::Direct => returned.map_or("void", ValueType::c_type),
        };
        let pointers: Vec<_> = through_pointers.iter().map(|ty| format!("{} *", ty.c_type())).collect();
        let params: Vec<_> =
            ty.params.iter().map(|ty| ty.c_type()).chain(pointers.iter().map(String::as_str)).collect();
        format!("{result} {name}({})", self.params(&params))
    }

    fn life_cycle(&mut self) {
        let (name, params) = (&self.interface.name, self.params(&[]));
        put!(
            self.out,
            "/* Sets up the instance, whatever its storage holds, and runs the start function and constructors. */"
        );
        put!(self.out, "planish_trap {name}_init({params}) PLANISH_SYMBOL({name}_init);");
        put!(self.out, "void {name}_deinit({params}) PLANISH_SYMBOL({name}_deinit);\n");
        if self.interface.abi == Abi::Direct {
            put!(self.out, "/* Called on a trap, and must not return. Unless the firmware defines it, it spins. */");
            put!(self.out, "void {}(planish_trap);\n", Interface::TRAP_HANDLER);
        }
    }

    fn host_context(&mut self) {
        let Interface { name, host_context, .. } = self.interface;
        put!(self.out, "/* One pointer of the host's own, NULL until it is set. {name}_init leaves it alone. */");
        self.setter(&format!("{name}_set_context"), "void", *host_context);
        self.inline(&format!("void *{name}_context"), &[], &[format!("return {}", self.unseal(*host_context))]);
    }

    fn fuel(&mut self) {
        let Interface { name, fuel: Some(offset), .. } = self.interface else { return };
        let fuel = self.member(*offset);
        put!(
            self.out,
            "/* A call, a trip of a loop and 64 bytes of a copy or a fill each take a unit. This also withdraws a stop. */"
        );
        let refuel = format!("planish_refuel(&{fuel}, {}, units)", self.instance);
        self.inline(&format!("void {name}_set_fuel"), &["uint64_t units"], &[refuel]);
        put!(self.out, "/* This leaves a stop in force, so an import that gives more fuel should use it. */");
        self.inline(
            &format!("void {name}_add_fuel"),
            &["uint64_t units"],
            &[format!("planish_top_up(&{fuel}, units)")],
        );
        self.inline(
            &format!("uint64_t {name}_fuel"),
            &[],
            &[format!("return {fuel}.reserve + (uint32_t){fuel}.slice")],
        );
        put!(
            self.out,
            "/* Makes the running call, and later ones, trap. An interrupt handler or another thread may call it. */"
        );
        self.inline(&format!("void {name}_stop"), &[], &[format!("{fuel}.stop = 1")]);
    }

    fn trap_address(&mut self) {
        let Interface { name, trap_address: Some(offset), .. } = self.interface else { return };
        put!(
            self.out,
            "/* The address in the code of the last trap, for addr2line or a debugger. {name}_init makes it 0. */"
        );
        self.inline(&format!("uintptr_t {name}_trap_address"), &[], &[format!("return {}", self.member(*offset))]);
    }

    /// The checksum is a CRC-32, a bit at a time, since a table would take more flash than all the rest.
    fn profile(&mut self) {
        let Interface { name, profile: Some(file), .. } = self.interface else { return };
        let length = format!("{}_PROFILE_BYTES", name.to_uppercase());
        put!(
            self.out,
            "/* The file for --use-profile: what has run since {name}_init. It holds until the guest runs again. */"
        );
        put!(self.out, "#define {length} {}u", file.bytes);
        let statements = [
            format!("uint8_t *file = {}", self.member(file.offset)),
            "uint32_t crc = 0xffffffffu, at, bit".to_owned(),
            format!(
                "for (at = 0; at < {length} - 4; at++)\n        for (crc ^= file[at], bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320u : 0)"
            ),
            "for (bit = 0; bit < 32; bit += 8) file[at++] = (uint8_t)(~crc >> bit)".to_owned(),
            "return file".to_owned(),
        ];
        self.inline(&format!("const uint8_t *{name}_profile"), &[], &statements);
    }

    fn wasi(&mut self) {
        let Interface { name, wasi: Some(wasi), .. } = self.interface else { return };
        put!(self.out, "/* What the guest gave proc_exit, after PLANISH_TRAP_EXIT. {name}_init makes it 0. */");
        let statements = match wasi.exit_status {
            Some(offset) => vec![format!("return {}", self.member(offset))],
            None => vec![format!("(void){}", self.instance), "return 0".to_owned()],
        };
        self.inline(&format!("int32_t {name}_exit_status"), &[], &statements);
        for &hook in &wasi.hooks {
            let params = hook.c_params();
            let params = self.params(&Vec::from_iter(params.iter().map(String::as_str)));
            put!(self.out, "{}\nint32_t {}({params});\n", wasi::comment(hook), hook.c_name(name));
        }
    }

    /// The address of a memory that lies at this offset in the instance.
    fn memory_start(&self, offset: u32) -> String {
        match memories_member(self.interface) {
            Some(first) if first == offset => self.member(first),
            Some(first) => format!("{} + {}", self.member(first), offset - first),
            // If all memories are empty the structure has no member for them, so each starts at the instance's end.
            None => format!("(uint8_t *)({} + 1)", self.instance),
        }
    }

    fn memory(&mut self, index: usize, memory: &Memory) {
        let start = format!("{}_MEMORY_START", self.interface.name.to_uppercase());
        let mut address = "address".to_owned();
        if memory.first > 0 {
            put!(self.out, "/* The lowest address that has RAM. */\n#define {start} {}u\n", memory.first);
            address = format!("planish_cut({start}, address, length)");
        }
        let range = |data: &str, size: &str| format!("planish_range({data}, {size}, {address}, length)");
        let present_size =
            |offset| memory.descriptor.map_or_else(|| self.member(offset), |at| format!("{}.size", self.member(at)));
        let params = match memory.ty.address {
            AddressType::I32 => ["uint32_t address", "uint32_t length"],
            AddressType::I64 => ["uint64_t address", "uint64_t length"],
        };
        let statements = match memory.place {
            MemoryPlace::Sparse(place) => return self.sparse_memory(memory, place, params),
            MemoryPlace::Fixed { offset, bytes } => {
                vec![format!("return {}", range(&self.memory_start(offset), &format!("{bytes}u")))]
            }
            MemoryPlace::Growable { offset, size, .. } => {
                vec![format!("return {}", range(&self.memory_start(offset), &present_size(size)))]
            }
            MemoryPlace::Mapped { data, initial, size } => {
                let size = size.map_or_else(|| format!("{initial}u"), present_size);
                let data = self.member(data) + if memory.descriptor.is_some() { ".data" } else { "" };
                vec![format!("return {data} ? {} : NULL", range(&data, &size))]
            }
            MemoryPlace::Imported { binding } => vec![
                format!("planish_memory *memory = (planish_memory *){}", self.unseal(binding)),
                format!("return memory ? {} : NULL", range("memory->data", "memory->size")),
            ],
        };
        put!(self.out, "/* So many bytes of memory {index}, or NULL unless all of them are in bounds. */");
        self.inline(&format!("uint8_t *{}", memory.c_name), &params, &statements);
        self.copies(memory, params);
    }

    /// `NAME_read` and `NAME_write`, for a memory that lies in one piece.
    fn copies(&mut self, memory: &Memory, [address, length]: [&str; 2]) {
        let instance = if self.interface.abi == Abi::Instance { "instance, " } else { "" };
        let find = format!("uint8_t *bytes = {}({instance}address, length)", memory.c_name);
        put!(
            self.out,
            "/* These copy from that memory and to it. Unless the whole range is in bounds they copy nothing. */"
        );
        for (name, buffer, operands) in
            [(&memory.reader, "void *to", "to, bytes"), (&memory.writer, "const void *from", "bytes, from")]
        {
            let statements = [
                find.clone(),
                "if (!bytes) return PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS".to_owned(),
                format!("planish_move({operands}, (size_t)length)"),
                "return PLANISH_TRAP_NONE".to_owned(),
            ];
            self.inline(&format!("planish_trap {name}"), &[address, buffer, length], &statements);
        }
    }

    fn import(&mut self, Import { module, field, c_name, ty, binding, .. }: &Import) {
        let source = format!("(import {} {} {})", quote(module), quote(field), item_type(ty));
        if let (ItemType::Function(ty), None) = (ty, binding) {
            put!(self.out, "/* {source}: the host defines this. */");
            put!(self.out, "{};\n", self.prototype(c_name, ty));
        } else if let Some(binding) = *binding {
            put!(self.out, "/* {source}: call this before {}_init. */", self.interface.name);
            self.setter(c_name, descriptor_type(ty), binding);
        }
    }

    fn export(&mut self, Export { name, c_name, ty, descriptor, function_accessor }: &Export) {
        put!(self.out, "/* (export {} {}) */", quote(name), item_type(ty));
        if let ItemType::Function(ty) = ty {
            put!(self.out, "{} PLANISH_SYMBOL({c_name});\n", self.prototype(c_name, ty));
        }
        if let Some(descriptor) = *descriptor {
            let c_name = function_accessor.as_ref().unwrap_or(c_name);
            let ty = descriptor_type(ty);
            let pointer = match descriptor {
                Descriptor::Own(offset) => format!("&{}", self.member(offset)),
                Descriptor::Bound(binding) => format!("({ty} *){}", self.unseal(binding)),
            };
            self.inline(&format!("{ty} *{c_name}"), &[], &[format!("return {pointer}")]);
        } else if let ItemType::Memory(_) = ty {
            put!(self.out, "/* A sparse memory has no descriptor, so no other module can import it. */\n");
        }
    }
}
