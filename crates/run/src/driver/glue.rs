//! Writes the C that joins the driver to a batch of modules.
//!
//! It is mostly tables, with one function for each signature rather than for each export, because the C
//! compiler's time would otherwise be most of a run.

use planish_wasm::{Abi, FuncType, Interface, ItemType, ValueType};

use crate::{Fence, Module};

/// The modules have one ABI, and each one's header is `NAME.h`. With `serves_wasi` there is one module.
pub fn glue(modules: &[Module], serves_wasi: bool) -> String {
    let Interface { abi, pointer_bytes, .. } = modules[0].interface;
    let is_fenced = modules.iter().any(|module| module.fence.is_some());
    let mut glue = Glue { abi, pointer_bytes, is_fenced, signatures: Vec::new(), text: String::new() };
    let entries: String = modules.iter().enumerate().map(|(index, module)| glue.module(index, module)).collect();
    let includes: String = modules.iter().map(|module| format!("#include \"{}.h\"\n", module.interface.name)).collect();
    let thunks: String = glue.signatures.iter().enumerate().map(|(index, ty)| glue.thunk(index, ty)).collect();
    let by_abi = match abi {
        Abi::Instance if is_fenced => FENCED_THUNKS,
        Abi::Instance => INSTANCE_THUNKS,
        Abi::Direct => DIRECT_THUNKS,
    };
    // Calls are made under unusual float modes, except for a WASI program, which gets an ordinary host, and under the
    // direct ABI, whose code uses its caller's modes.
    let odd_modes = u8::from(abi == Abi::Instance && !serves_wasi);
    let (text, count) = (glue.text, modules.len());
    format!(
        "{includes}#include \"shared_items.h\"\n\n#define THUNK(name) static uint32_t name(any_function target, \
         void *instance, const slot *in, slot *out)\n{by_abi}{thunks}{text}\nstruct instance instances[{count}];\n\
         const int has_odd_float_modes = {odd_modes};\nconst struct module modules[] = {{\n{entries}}};\n"
    )
}

const INSTANCE_THUNKS: &str = "\
THUNK(thunk_init) { return ((planish_trap (*)(void *))target)(instance); }
THUNK(thunk_deinit) { ((void (*)(void *))target)(instance); return 0; }
";

/// Only the arguments lie below what `alloca` gives, so this canary is the first thing above the callee's own stack.
const FENCED_THUNKS: &str = "\
#define UNDER_CANARY(call) ({ void *canary = plant_canary(__builtin_alloca(256), 256); \
    uint32_t code = call; check_canary(canary, 256, DAMAGED_CALLERS_FRAME); code; })
THUNK(thunk_init) { return UNDER_CANARY(((planish_trap (*)(void *))target)(instance)); }
THUNK(thunk_deinit) { return UNDER_CANARY((((void (*)(void *))target)(instance), 0)); }
";

const DIRECT_THUNKS: &str = "\
THUNK(thunk_init) { return ((planish_trap (*)(void))target)(); }
THUNK(thunk_deinit) { target(); return 0; }
void planish_trap_handler(planish_trap trap) { leave_by_trap(trap); }
";

struct Glue<'a> {
    abi: Abi,
    pointer_bytes: u32,
    is_fenced: bool,
    /// The distinct signatures. `thunk_N` calls functions that have the Nth.
    signatures: Vec<&'a FuncType>,
    text: String,
}

/// A C parameter or argument list: the instance first, if the ABI passes it, and then `rest`.
fn list(abi: Abi, instance: &str, rest: impl IntoIterator<Item = String>) -> String {
    let instance = (abi == Abi::Instance).then(|| instance.to_owned());
    instance.into_iter().chain(rest).collect::<Vec<_>>().join(", ")
}

/// Declares `declarator` as a function of this type, with parameters `instance`, `aN` and `rN`.
fn prototype(abi: Abi, instance_type: &str, declarator: &str, ty: &FuncType) -> String {
    let (returned, stored) = abi.split_results(ty);
    let params = ty.params.iter().enumerate().map(|(index, ty)| format!("{} a{index}", ty.c_type()));
    let pointers = stored.iter().enumerate().map(|(index, ty)| format!("{} *r{index}", ty.c_type()));
    let params = list(abi, &format!("{instance_type} *instance"), params.chain(pointers));
    let result = match abi {
        Abi::Instance => "planish_trap",
        Abi::Direct => returned.map_or("void", ValueType::c_type),
    };
    format!("{result} {declarator}({})", if params.is_empty() { "void" } else { &params })
}

/// The body of a thunk that has a canary above the callee's stack, and one in the rest of each result's slot.
fn among_canaries(call: &str, results: &[ValueType]) -> String {
    let check = |(index, ty): (usize, &ValueType)| {
        let result = format!("out[{index}].{}", ty.name());
        format!("check_canary(&{result} + 1, sizeof(slot) - sizeof {result}, DAMAGED_RESULTS); ")
    };
    let (count, checks) = (results.len(), String::from_iter(results.iter().enumerate().map(check)));
    format!("plant_canary(out, {count} * sizeof(slot)); uint32_t trap = UNDER_CANARY({call}); {checks}return trap;")
}

impl<'a> Glue<'a> {
    fn thunk(&self, index: usize, ty: &FuncType) -> String {
        let (returned, stored) = self.abi.split_results(ty);
        // A 64-bit machine leaves the upper half of an i32 argument undefined, so the callee gets junk there.
        let has_junk = |ty: ValueType| ty == ValueType::I32 && self.pointer_bytes == 8;
        let arguments = ty.params.iter().enumerate().map(|(index, &ty)| {
            if has_junk(ty) { format!("WITH_JUNK(in[{index}].i32)") } else { format!("in[{index}].{}", ty.name()) }
        });
        let params = ty.params.iter().map(|&ty| if has_junk(ty) { ValueType::I64 } else { ty });
        let ty = &FuncType::plain(params.collect(), ty.results.clone());
        let pointers = stored.iter().enumerate().map(|(index, ty)| format!("&out[{index}].{}", ty.name()));
        let arguments = list(self.abi, "instance", arguments.chain(pointers));
        let call = format!("(({})target)({arguments})", prototype(self.abi, "void", "(*)", ty));
        let body = match (self.abi, returned) {
            (Abi::Instance, _) if self.is_fenced => among_canaries(&call, stored),
            (Abi::Instance, _) => format!("return {call};"),
            (Abi::Direct, Some(ty)) => format!("out[0].{} = {call}; return 0;", ty.name()),
            (Abi::Direct, None) => format!("{call}; return 0;"),
        };
        format!("THUNK(thunk_{index}) {{ {body} }}\n")
    }

    /// Writes what the module needs, and gives its entry in the table of modules.
    fn module(&mut self, index: usize, module @ Module { interface, fence, is_interrupted, .. }: &'a Module) -> String {
        if module.image.is_some() {
            return self.image(index, module);
        }
        let name = &interface.name;
        let reentry = if interface.reentrant { "_NO_REENTRY" } else { "" };
        let mut fields = vec![
            format!(".stack_bytes = {}_STACK_BYTES{reentry}", name.to_uppercase()),
            format!(".init = {{thunk_init, (any_function){name}_init}}"),
            format!(".deinit = {{thunk_deinit, (any_function){name}_deinit}}"),
        ];
        if self.abi == Abi::Instance {
            fields.push(format!(".instance_bytes = sizeof({name}_instance)"));
        }
        fields.extend(fence.map(|fence| match fence {
            Fence::Below => ".fence = FENCE_BELOW".to_owned(),
            Fence::Above => ".fence = FENCE_ABOVE".to_owned(),
        }));
        if interface.trap_address.is_some() {
            let arguments = list(self.abi, "instance", []);
            self.text += &format!(
                "static uintptr_t trap_address_{index}(void *instance) {{ return {name}_trap_address({arguments}); }}\n"
            );
            fields.push(format!(".trap_address = trap_address_{index}"));
        }
        if interface.wasi.is_some() {
            let arguments = list(self.abi, "instance", []);
            self.text += &format!(
                "static int32_t exit_status_{index}(void *instance) {{ return {name}_exit_status({arguments}); }}\n"
            );
            fields.push(format!(".exit_status = exit_status_{index}"));
        }
        if interface.profile.is_some() {
            let arguments = list(self.abi, "instance", []);
            self.text += &format!(
                "static const uint8_t *profile_{index}(void *instance) {{ return {name}_profile({arguments}); }}\n"
            );
            fields.push(format!(".profile = profile_{index}, .profile_bytes = {}_PROFILE_BYTES", name.to_uppercase()));
        }
        if *is_interrupted {
            self.interruptions(index, interface, &mut fields);
        }
        self.exceptions(index, interface, &mut fields);
        self.memories(index, interface, &mut fields);
        self.imports(index, interface, &mut fields);
        self.exports(index, interface, &mut fields);
        format!("    {{{}}},\n", fields.join(", "))
    }

    fn exceptions(&mut self, module: usize, interface @ Interface { name, .. }: &Interface, fields: &mut Vec<String>) {
        let Some(exceptions) = interface.exceptions.as_ref().filter(|_| self.abi == Abi::Instance) else { return };
        self.text += &format!("static void *exception_{module}(void *it) {{ return {name}_exception(it); }}\n");
        fields.push(format!(".exception = exception_{module}"));
        if exceptions.channel.is_some() {
            self.text +=
                &format!("static void share_{module}(void *it) {{ {name}_share_exceptions(it, &in_flight); }}\n");
            fields.push(format!(".share_exceptions = share_{module}"));
        }
    }

    fn interruptions(&mut self, module: usize, Interface { name, fuel, .. }: &Interface, fields: &mut Vec<String>) {
        self.text += &format!("static int is_suspended_{module}(void *it) {{ return {name}_is_suspended(it); }}\n");
        fields.push(format!(".resume = (uint32_t (*)(void *)){name}_resume, .is_suspended = is_suspended_{module}"));
        if fuel.is_some() {
            self.text +=
                &format!("static void set_fuel_{module}(void *it, uint64_t units) {{ {name}_set_fuel(it, units); }}\n");
            fields.push(format!(".set_fuel = set_fuel_{module}"));
        }
    }

    /// Like [`Glue::module`], with the header that `image.rs` writes.
    fn image(&mut self, index: usize, Module { interface, artifacts, is_interrupted, .. }: &'a Module) -> String {
        let name = &interface.name;
        let mut fields = vec![
            format!(".stack_bytes = {}_LOADED_STACK_BYTES", name.to_uppercase()),
            format!(".init = {{thunk_init, (any_function){name}_load}}"),
            format!(".deinit = {{thunk_deinit, (any_function){name}_deinit}}"),
            format!(".is_image = 1, .instance_bytes = {}", artifacts.instance_bytes),
            format!(".read = (uint32_t (*)(void *, uint32_t, void *, uint32_t)){name}_read"),
        ];
        if *is_interrupted {
            self.interruptions(index, interface, &mut fields);
        }
        self.imports(index, interface, &mut fields);
        self.exports(index, interface, &mut fields);
        format!("    {{{}}},\n", fields.join(", "))
    }

    fn memories(&mut self, module: usize, interface: &Interface, fields: &mut Vec<String>) {
        let count @ 1.. = interface.memories.len() else { return };
        if interface.sparse().is_some() {
            let (reader, arguments) =
                (&interface.memories[0].reader, list(self.abi, "instance", ["address, to, length".to_owned()]));
            self.text += &format!(
                "static uint32_t read_{module}(void *instance, uint32_t address, void *to, uint32_t length) {{ \
                 return {reader}({arguments}); }}\n\
                 static size_t peak_{module}(void *instance) {{ return {}_peak_ram({}); }}\n",
                interface.name,
                list(self.abi, "instance", [])
            );
            return fields.push(format!(".read = read_{module}, .peak_ram = peak_{module}"));
        }
        self.text += &format!("static uint8_t *memory_{module}(void *instance, uint32_t memory, uint32_t length) {{\n");
        for (index, memory) in interface.memories.iter().enumerate() {
            let arguments = list(self.abi, "instance", [format!("{}u, length", memory.first)]);
            self.text += &format!("    if (memory == {index}) return {}({arguments});\n", memory.c_name);
        }
        self.text += "    return NULL;\n}\n";
        fields.push(format!(".memory_count = {count}, .memory = memory_{module}"));
    }

    fn imports(&mut self, module: usize, interface: &Interface, fields: &mut Vec<String>) {
        let mut binders = String::new();
        for (index, import) in interface.imports.iter().enumerate() {
            match &import.ty {
                ItemType::Function(_) if import.is_built_in => {}
                ItemType::Function(ty) if !import.is_linked() => {
                    let head = prototype(self.abi, &format!("{}_instance", interface.name), &import.c_name, ty);
                    self.text += &format!("{head} {{\n{}}}\n", self.forwarding(module, index, ty));
                }
                ItemType::Function(_)
                | ItemType::Memory(_)
                | ItemType::Table(_)
                | ItemType::Global(_)
                | ItemType::Tag(_) => {
                    let arguments = list(self.abi, "instance", ["item".to_owned()]);
                    binders += &format!("    if (import == {index}) {}({arguments});\n", import.c_name);
                }
            }
        }
        if !binders.is_empty() {
            self.text +=
                &format!("static void bind_{module}(void *instance, uint32_t import, void *item) {{\n{binders}}}\n");
            fields.push(format!(".bind = bind_{module}"));
        }
        if let count @ 1.. = interface.imports.len() {
            self.text += &format!("static struct binding bindings_{module}[{count}];\n");
            fields.push(format!(".import_count = {count}, .bindings = bindings_{module}"));
        }
    }

    /// The body of an imported function.
    fn forwarding(&self, module: usize, import: usize, ty: &FuncType) -> String {
        let (returned, stored) = self.abi.split_results(ty);
        let mut lines = vec![format!("slot in[{}], out[{}];", ty.params.len() + 1, ty.results.len() + 1)];
        lines.extend(ty.params.iter().enumerate().map(|(index, ty)| format!("in[{index}].{} = a{index};", ty.name())));
        lines.push(match self.abi {
            Abi::Instance => {
                format!("uint32_t trap = call_import({module}, {import}, instance, in, out); if (trap) return trap;")
            }
            Abi::Direct => format!("call_import({module}, {import}, NULL, in, out);"),
        });
        lines.extend(stored.iter().enumerate().map(|(index, ty)| format!("*r{index} = out[{index}].{};", ty.name())));
        lines.extend(match self.abi {
            Abi::Instance => Some("return 0;".to_owned()),
            Abi::Direct => returned.map(|ty| format!("return out[0].{};", ty.name())),
        });
        lines.iter().map(|line| format!("    {line}\n")).collect()
    }

    fn exports(&mut self, module: usize, interface: &'a Interface, fields: &mut Vec<String>) {
        let (mut functions, mut accessors) = (String::new(), String::new());
        for (index, export) in interface.exports.iter().enumerate() {
            match &export.ty {
                ItemType::Function(ty) => {
                    let pointer = prototype(self.abi, &format!("{}_instance", interface.name), "(*)", ty);
                    let thunk = self.signature(ty);
                    functions += &format!("    {{thunk_{thunk}, TYPED({}, {pointer})}},\n", export.c_name);
                    if let Some(accessor) = &export.function_accessor {
                        accessors += &format!(
                            "    if (export == {index}) return {accessor}({});\n",
                            list(self.abi, "instance", [])
                        );
                    }
                }
                ItemType::Memory(_) | ItemType::Table(_) | ItemType::Global(_) | ItemType::Tag(_) => {
                    let arguments = list(self.abi, "instance", []);
                    functions += "    {0},\n";
                    if export.descriptor.is_some() {
                        accessors += &format!("    if (export == {index}) return {}({arguments});\n", export.c_name);
                    }
                }
            }
        }
        if !functions.is_empty() {
            self.text += &format!("static const struct function exports_{module}[] = {{\n{functions}}};\n");
            fields.push(format!(".exports = exports_{module}"));
        }
        if !accessors.is_empty() {
            self.text += &format!(
                "static void *item_{module}(void *instance, uint32_t export) {{\n{accessors}    return NULL;\n}}\n"
            );
            fields.push(format!(".item = item_{module}"));
        }
    }

    fn signature(&mut self, ty: &'a FuncType) -> usize {
        self.signatures.iter().position(|&known| known == ty).unwrap_or_else(|| {
            self.signatures.push(ty);
            self.signatures.len() - 1
        })
    }
}
