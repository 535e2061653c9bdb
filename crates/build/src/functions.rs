//! The module's functions: a method for each export, and a trait for the imports.

use planish_wasm::{FuncType, Import, ItemType};

use crate::bindings::{Boundary, quote, rust_type};
use crate::wasi;

/// A function's type, spelled in each way that the bindings need. Parameters are `p0` and on, and results `r0`.
pub struct SignatureText {
    /// `, p0: i32, p1: f32`
    params: String,
    /// `, p0, p1`
    arguments: String,
    /// The C form's parameters: the instance, those above, and a pointer for each result.
    pub c_params: String,
    /// `(i32, i64)`
    results: String,
}

impl SignatureText {
    pub fn of(ty: &FuncType) -> SignatureText {
        let params: String =
            ty.params.iter().enumerate().map(|(at, &ty)| format!(", p{at}: {}", rust_type(ty))).collect();
        let pointers: String =
            ty.results.iter().enumerate().map(|(at, &ty)| format!(", r{at}: *mut {}", rust_type(ty))).collect();
        SignatureText {
            arguments: (0..ty.params.len()).map(|at| format!(", p{at}")).collect(),
            c_params: format!("instance: *const c_void{params}{pointers}"),
            results: tuple(ty.results.iter().map(|&ty| rust_type(ty).to_owned())),
            params,
        }
    }
}

/// A tuple of the items, or just the item if there is only one.
pub fn tuple(items: impl Iterator<Item = String>) -> String {
    match Vec::from_iter(items).as_slice() {
        [only] => only.clone(),
        items => format!("({})", items.join(", ")),
    }
}

/// Writes an export's method. It starts with the statements `preamble`, and `call` makes the C call of its arguments.
pub fn export(
    out: &mut String,
    boundary: &Boundary,
    (name, method): (&str, &str),
    ty: &FuncType,
    preamble: &str,
    call: impl FnOnce(&str) -> String,
) {
    let (SignatureText { params, arguments, results, .. }, places) = (SignatureText::of(ty), 0..ty.results.len());
    let (is_async, awaited) = boundary.asyncness();
    put!(out, "    /// Calls the export `{}`.", quote(name));
    put!(out, "    pub {is_async}fn {method}(&mut self{params}) -> Result<{results}, Trap> {{{preamble}");
    places.clone().for_each(|at| put!(out, "        let mut r{at} = Default::default();"));
    let pointers: String = places.clone().map(|at| format!(", &raw mut r{at}")).collect();
    let call = call(&format!("instance{arguments}{pointers}"));
    put!(out, "        // SAFETY: the instance is set up, and nothing else borrows it.");
    put!(out, "        self.enter(&mut |instance| unsafe {{ {call} }}){awaited}?;");
    put!(out, "        Ok({})\n    }}\n", tuple(places.map(|at| format!("r{at}"))));
}

/// The pieces of text that each import and each hook adds to.
#[derive(Default)]
pub struct ImportsText {
    /// Of the trait.
    pub methods: String,
    /// The C functions that the guest calls.
    pub definitions: String,
    /// If calls can be suspended: the variants of `Request` and of `Reply`, and the arms of `dispatch`.
    pub requests: String,
    pub replies: String,
    pub arms: String,
}

pub fn imports(out: &mut String, boundary: &Boundary) {
    let mut text = ImportsText::default();
    boundary.imports.iter().for_each(|it| import(&mut text, boundary, it));
    wasi::write(&mut text, boundary);
    let ImportsText { methods, definitions, requests, replies, arms } = text;
    put!(out, "/// What the module imports. An `Err` unwinds the guest, and comes back from the call that entered it.");
    put!(out, "pub trait Imports {{\n{methods}}}");
    if boundary.imports.is_empty() && boundary.hooks.iter().flatten().all(|hook| hook.is_optional()) {
        put!(out, "\nimpl Imports for () {{}}");
    }
    *out += &definitions;
    if boundary.suspends {
        put!(out, "\n/// A call of an import that may wait, with its arguments.\nenum Request {{\n{requests}}}");
        put!(out, "\n/// Its results.\nenum Reply {{\n{replies}}}");
        put!(out, "\nasync fn dispatch<H: Imports>(host: &mut H, storage: &Storage, request: Request) -> Answer {{");
        put!(out, "    let mut caller = Caller {{ storage }};\n    match request {{\n{arms}    }}\n}}");
    }
}

fn import(text: &mut ImportsText, boundary: &Boundary, Import { module, field, c_name, ty, .. }: &Import) {
    let ItemType::Function(ty) = ty else { unreachable!("any other import has been refused") };
    let SignatureText { params, arguments, c_params, results } = SignatureText::of(ty);
    let (method, places) = (boundary.rust_name(c_name), 0..ty.results.len());
    let signature = format!("fn {method}(&mut self, caller: &mut Caller<'_>{params}) -> Result<{results}, Trap>");
    put!(text.methods, "    /// The import `{}` `{}`.", quote(module), quote(field));

    let values = tuple(places.clone().map(|at| format!("v{at}")));
    let stores: String = places.map(|at| format!("                r{at}.write_unaligned(v{at});\n")).collect();
    let out = &mut text.definitions;
    put!(out, "\n#[unsafe(export_name = \"{c_name}\")]\nunsafe extern \"C\" fn {method}({c_params}) -> u32 {{");
    put!(out, "    // SAFETY: only the guest calls this, and it has room for each result.\n    unsafe {{");
    if boundary.suspends {
        let request = format!("Request::{method}({})", arguments.trim_start_matches(", "));
        let types = Vec::from_iter(ty.params.iter().map(|&ty| rust_type(ty))).join(", ");
        put!(text.methods, "    async {signature}\n    where\n        Self: Sized;");
        put!(text.requests, "    {method}({types}),");
        put!(text.replies, "    {method}({results}),");
        put!(text.arms, "        {request} => host.{method}(&mut caller{arguments}).await.map(Reply::{method}),");
        put!(out, "        match ask(instance, {request}) {{");
        put!(out, "            Ok(Reply::{method}({values})) => {{\n{stores}                0\n            }}");
        put!(out, "            Ok(_) => Trap::Busy.code(),\n            Err(trap) => trap.code(),\n        }}");
    } else {
        put!(text.methods, "    {signature};");
        put!(out, "        serve(instance, |host, caller| {{");
        match ty.results.is_empty() {
            true => put!(out, "            host.{method}(caller{arguments})"),
            false => {
                put!(out, "            host.{method}(caller{arguments}).map(|{values}| {{\n{stores}            }})")
            }
        }
        put!(out, "        }})");
    }
    put!(out, "    }}\n}}");
}
