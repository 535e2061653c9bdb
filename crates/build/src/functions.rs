//! The module's functions: a method for each export, and a trait for the imports.

use planish_wasm::{FuncType, Interface, ItemType};

use crate::bindings::{quote, rust_name, rust_type};
use crate::wasi;

/// A function's type, spelled in each way that the bindings need. Parameters are `p0` and on, and results `r0`.
struct SignatureText {
    /// `, p0: i32, p1: f32`
    params: String,
    /// `, p0, p1`
    arguments: String,
    /// The C form's parameters: the instance, those above, and a pointer for each result.
    c_params: String,
    /// `Result<(i32, i64), Trap>`
    returned: String,
}

impl SignatureText {
    fn of(ty: &FuncType) -> SignatureText {
        let params: String =
            ty.params.iter().enumerate().map(|(at, &ty)| format!(", p{at}: {}", rust_type(ty))).collect();
        let pointers: String =
            ty.results.iter().enumerate().map(|(at, &ty)| format!(", r{at}: *mut {}", rust_type(ty))).collect();
        SignatureText {
            arguments: (0..ty.params.len()).map(|at| format!(", p{at}")).collect(),
            c_params: format!("instance: *const c_void{params}{pointers}"),
            returned: format!("Result<{}, Trap>", tuple(ty.results.iter().map(|&ty| rust_type(ty).to_owned()))),
            params,
        }
    }
}

/// A tuple of the items, or just the item if there is only one.
fn tuple(items: impl Iterator<Item = String>) -> String {
    match Vec::from_iter(items).as_slice() {
        [only] => only.clone(),
        items => format!("({})", items.join(", ")),
    }
}

fn function_type(ty: &ItemType) -> Option<&FuncType> {
    if let ItemType::Function(ty) = ty { Some(ty) } else { None }
}

pub fn write(out: &mut String, interface: &Interface) {
    exports(out, interface);
    imports(out, interface);
}

fn exports(out: &mut String, interface: &Interface) {
    let name = &interface.name;
    let mut externs = String::new();
    put!(out, "\nimpl<H: Imports> Instance<'_, H> {{");
    for (export, ty) in interface.exports.iter().filter_map(|export| Some((export, function_type(&export.ty)?))) {
        let SignatureText { params, arguments, c_params, returned } = SignatureText::of(ty);
        let (method, results) = (rust_name(interface, &export.c_name), 0..ty.results.len());
        put!(externs, "    #[link_name = \"{}\"]\n    fn {method}({c_params}) -> u32;", export.c_name);

        put!(out, "    /// Calls the export `{}`.", quote(&export.name));
        put!(out, "    pub fn {method}(&mut self{params}) -> {returned} {{");
        results.clone().for_each(|at| put!(out, "        let mut r{at} = Default::default();"));
        let pointers: String = results.clone().map(|at| format!(", &raw mut r{at}")).collect();
        put!(out, "        // SAFETY: the instance is set up, and nothing else borrows it.");
        put!(out, "        self.enter(|instance| unsafe {{ {method}(instance{arguments}{pointers}) }})?;");
        put!(out, "        Ok({})\n    }}\n", tuple(results.map(|at| format!("r{at}"))));
    }
    put!(out, "}}\n");
    put!(out, "#[link(name = \"{}\", kind = \"static\", modifiers = \"+whole-archive\")]", crate::library(name));
    put!(out, "unsafe extern \"C\" {{");
    put!(out, "    #[link_name = \"{name}_init\"]\n    fn init(instance: *const c_void) -> u32;");
    put!(out, "    #[link_name = \"{name}_deinit\"]\n    fn deinit(instance: *const c_void);");
    put!(out, "{externs}}}");
}

fn imports(out: &mut String, interface: &Interface) {
    let mut definitions = String::new();
    put!(
        out,
        "\n/// What the module imports. An `Err` unwinds the guest, and comes back from the call that entered it."
    );
    put!(out, "pub trait Imports {{");
    for (import, ty) in interface.host_imports().filter_map(|import| Some((import, function_type(&import.ty)?))) {
        let SignatureText { params, arguments, c_params, returned } = SignatureText::of(ty);
        let (method, results) = (rust_name(interface, &import.c_name), 0..ty.results.len());
        put!(out, "    /// The import `{}` `{}`.", quote(&import.module), quote(&import.field));
        put!(out, "    fn {method}(&mut self, caller: &mut Caller<'_>{params}) -> {returned};");

        put!(definitions, "\n#[unsafe(export_name = \"{}\")]", import.c_name);
        put!(definitions, "unsafe extern \"C\" fn {method}({c_params}) -> u32 {{");
        put!(
            definitions,
            "    // SAFETY: only the guest calls this, from within `enter`, and it has room for each result."
        );
        put!(definitions, "    unsafe {{\n        serve(instance, |host, caller| {{");
        let call = format!("host.{method}(caller{arguments})");
        if results.is_empty() {
            put!(definitions, "            {call}");
        } else {
            put!(definitions, "            let {} = {call}?;", tuple(results.clone().map(|at| format!("v{at}"))));
            results.for_each(|at| put!(definitions, "            r{at}.write_unaligned(v{at});"));
            put!(definitions, "            Ok(())");
        }
        put!(definitions, "        }})\n    }}\n}}");
    }
    let needs_host = !definitions.is_empty() || interface.hooks().any(|hook| !hook.is_optional());
    wasi::write(out, &mut definitions, interface);
    put!(out, "}}");
    *out += if needs_host { "" } else { "\nimpl Imports for () {}\n" };
    *out += &definitions;
}
