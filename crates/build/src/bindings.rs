//! Writes bindings: the fixed text in `templates/`, and around it what depends on the module. This file has what those to
//! an object and those to images share.
//!
//! They are sound because of these rules:
//! - An instance lies in a `Storage`, which the one `Instance` that has taken it borrows, so it cannot move.
//! - Guest code runs only under `&mut Instance`, and a slice of memory borrows the `Instance` or an import's `Caller`.
//! - A `Caller` has no exports, so the guest is never re-entered. No import starts within another, or outside a call.
//! - Imports are `extern "C"`, so a panic in one aborts, and never unwinds into the guest.
//! - Nothing that the code trusts crosses the boundary: no funcref, table or descriptor. `links.rs` binds functions itself.
//! - The object is linked whole, so two modules of one name are a linker's error, and not one module's code for both.
//! - No rule rests on a destructor. A call is resumed only by its own future, and each call first cancels any other.
//! - An import's future is dropped before the guest goes on, and a hook that may wait is lent a copy of the guest's bytes.
//! - An `Image` borrows its bytes, and exists only once it has been checked or vouched for. Of a checked one, nothing is
//!   assumed but what the check proves: it may call any import from any entry, and return any code.

use planish_ir::Trap;
use planish_wasm::wasi::Hook;
use planish_wasm::{GlobalType, Import, Interface, ItemType, ValueType};

use crate::functions;

/// The lints that the bindings allow: those that a module's names and shape can trigger, and those that a crate may
/// have turned on for its own code.
const LINTS: &str = "async_fn_in_trait, dead_code, missing_debug_implementations, non_camel_case_types, non_snake_case, \
    unreachable_code, unreachable_patterns, unreachable_pub, unsafe_code, unused_imports, unused_mut, unused_variables, \
    clippy::enum_variant_names, clippy::large_enum_variant, clippy::module_inception, clippy::nursery, clippy::pedantic, \
    clippy::redundant_closure, clippy::restriction, clippy::too_many_arguments, clippy::type_complexity";

/// What the guest's code and its host agree on, be that code an object or any image of a firmware's.
pub struct Boundary<'a> {
    /// The prefix of the symbols, and the name of the Rust module.
    pub name: &'a str,
    /// Those that the host serves.
    pub imports: Vec<&'a Import>,
    /// Absent without WASI.
    pub hooks: Option<Vec<Hook>>,
    pub suspends: bool,
    /// Where the `planish_fuel` lies.
    pub fuel: Option<u32>,
    pub is_linux: bool,
}

impl Boundary<'_> {
    /// Says why there can be no bindings, if that is so.
    pub fn check<'e>(&self, exports: impl Iterator<Item = (&'e str, &'e ItemType)>) -> Result<(), String> {
        let name = self.name;
        if ["_", "crate", "self", "Self", "super"].contains(&name) {
            return Err(format!("`{name}` cannot name a Rust module; choose another with `Options::name`"));
        }
        for Import { module, field, ty, .. } in &self.imports {
            check_item(&format!("the import {} {}", quote(module), quote(field)), ty, true)?;
        }
        exports.into_iter().try_for_each(|(name, ty)| check_item(&format!("the export {}", quote(name)), ty, false))
    }

    /// An item's C name without the prefix. It starts with a word such as `call_`, so it cannot be a keyword, or clash
    /// with another item or with a fixed method.
    pub fn rust_name<'n>(&self, c_name: &'n str) -> &'n str {
        &c_name[self.name.len() + 1..]
    }

    /// What goes before `fn` in a function that enters the guest, and what goes after a call of one.
    pub fn asyncness(&self) -> (&'static str, &'static str) {
        if self.suspends { ("async ", ".await") } else { ("", "") }
    }

    /// Fills in a template's `$ASYNC` and `$AWAIT`.
    pub fn with_asyncness(&self, template: &str) -> String {
        let (before, after) = self.asyncness();
        template.replace("$ASYNC", before).replace("$AWAIT", after)
    }

    /// The types of values, the imports, the way into the guest, and the fuel.
    pub fn write_shared(&self, out: &mut String, more_traps: &[Variant]) {
        trap(out, more_traps);
        *out += include_str!("../templates/common.rs.in");
        functions::imports(out, self);
        if self.suspends {
            let piece = match (self.hooks.iter().flatten().any(|&hook| crate::wasi::may_wait(hook)), self.is_linux) {
                (false, _) => "0",
                (true, false) => "128",
                (true, true) => "4096",
            };
            *out += &include_str!("../templates/suspend/calls.rs.in").replace("$PIECE_BYTES", piece);
        } else {
            *out += include_str!("../templates/unbroken/calls.rs.in");
        }
        if let Some(offset) = self.fuel {
            let template = include_str!("../templates/fuel.rs.in");
            *out += &template.replace("$OFFSET", &offset.to_string()).replace("$SEAL", &Interface::SEAL.to_string());
        }
        *out += match (self.suspends, self.fuel.is_some()) {
            (true, true) => include_str!("../templates/suspend/fuel.rs.in"),
            (true, false) => include_str!("../templates/suspend/no_fuel.rs.in"),
            (false, true) => include_str!("../templates/unbroken/fuel.rs.in"),
            (false, false) => "",
        };
    }

    /// Puts the body in a Rust module.
    pub fn module(&self, summary: &str, body: &str) -> String {
        let mut out = String::new();
        put!(out, "/// {summary} Generated by planish: do not edit.");
        put!(out, "#[allow({LINTS})]\npub mod r#{} {{", self.name);
        body.lines().for_each(|line| put!(out, "{}{line}", if line.is_empty() { "" } else { "    " }));
        put!(out, "}}");
        out
    }
}

pub fn check_item(item: &str, ty: &ItemType, is_imported: bool) -> Result<(), String> {
    let values = match ty {
        ItemType::Function(ty) => [&ty.params[..], &ty.results].concat(),
        ItemType::Memory(_) | ItemType::Table(_) | ItemType::Global(_) if is_imported => {
            return Err(format!("{item} is not a function, and only the C interface can bind it"));
        }
        ItemType::Global(ty) => vec![ty.value],
        ItemType::Memory(_) | ItemType::Table(_) | ItemType::Tag(_) => Vec::new(),
    };
    if values.contains(&ValueType::ExnRef) {
        return Err(format!("{item} passes an exnref, which means nothing outside its instance"));
    }
    if values.contains(&ValueType::FuncRef) {
        return Err(format!("{item} passes a funcref, which could outlive its instance; pass a table's index"));
    }
    Ok(())
}

/// A name as a string, in ASCII. It can end neither a comment nor a span of code in one.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.escape_default().to_string().replace('`', "\\u{60}"))
}

pub fn rust_type(ty: ValueType) -> &'static str {
    match ty {
        ValueType::I32 | ValueType::I64 | ValueType::F32 | ValueType::F64 => ty.name(),
        ValueType::V128 => "V128",
        ValueType::ExternRef => "ExternRef",
        ValueType::FuncRef | ValueType::ExnRef => unreachable!("such a reference has been refused"),
    }
}

/// The type that a global's setter takes. It has the layout of [`rust_type`].
pub fn setter_type(global: &GlobalType) -> &'static str {
    if global.refinement.is_non_null { "core::num::NonZeroUsize" } else { rust_type(global.value) }
}

/// A code of the C interface, as a variant of an enum.
pub struct Variant {
    pub name: String,
    pub code: u32,
    pub message: &'static str,
}

impl Variant {
    /// `words` are joined by underscores, in either case.
    pub fn new(words: &str, code: u32, message: &'static str) -> Variant {
        let name = words.split('_').map(|word| word[..1].to_uppercase() + &word[1..].to_lowercase()).collect();
        Variant { name, code, message }
    }
}

fn trap(out: &mut String, more: &[Variant]) {
    let all = Trap::ALL.map(|trap| Variant::new(trap.name(), trap.code(), trap.message()));
    let each = |line: fn(&Variant) -> String| Vec::from_iter(all.iter().chain(more).map(line)).join("\n");
    *out += &include_str!("../templates/trap.rs.in")
        .replace("$VARIANTS", &each(|it| format!("    /// \"{}\"\n    {},", it.message, it.name)))
        .replace("$CODES", &each(|it| format!("            Trap::{} => {},", it.name, it.code)))
        .replace("$TRAPS", &each(|it| format!("            {} => Trap::{},", it.code, it.name)))
        .replace("$MESSAGES", &each(|it| format!("            Trap::{} => \"{}\",", it.name, it.message)))
        .replace("$FIRST_HOST_CODE", &Trap::FIRST_HOST_CODE.to_string());
}
