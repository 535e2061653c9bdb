//! Makes distinct C identifiers from a module's names, which may be any text.

use planish_target::Os;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::fixed::libc;
use crate::module::{Item, Module};
use crate::wasi::{self, Hook, Served};
use crate::{Abi, Config, Error, SparsePlace};

/// What a header or its object may declare, after the prefix and an underscore.
const GENERATED: [&str; 15] = [
    "instance",
    "init",
    "deinit",
    "context",
    "set_context",
    "state",
    "locate_state",
    "layout_check",
    "fuel",
    "set_fuel",
    "add_fuel",
    "stop",
    "trap_address",
    "trapped",
    "profile",
];

/// The macros that a header may have, after the prefix in capitals and an underscore.
const GENERATED_MACROS: [&str; 4] = ["STACK_BYTES", "STACK_BYTES_NO_REENTRY", "MEMORY_START", "PROFILE_BYTES"];

/// The keywords of C and C++, and other words that their compilers or `<stddef.h>` give a meaning.
const KEYWORDS: &str = "NULL alignas alignof and and_eq asm auto bitand bitor bool break case catch char class \
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue \
    contract_assert decltype default delete do double dynamic_cast else enum explicit export extern false float \
    for friend goto i386 if inline int linux long main mutable namespace new noexcept not not_eq nullptr offsetof \
    operator or or_eq private protected public register reinterpret_cast requires restrict return short signed \
    sizeof static static_assert static_cast std struct switch template this thread_local throw true try typedef \
    typeid typename typeof typeof_unqual union unix unreachable unsigned using virtual void volatile while xor xor_eq";

/// The global names of newlib and picolibc, and then those that only glibc and musl have. A function of ours by such a
/// name would take the place of the library's in the whole program.
const EMBEDDED_C_LIBRARY: &str = include_str!("../c-library/embedded.txt");
const LINUX_C_LIBRARY: &str = include_str!("../c-library/linux.txt");

/// The prefixes and suffixes of the macros of `<stdint.h>`.
const LIMIT_PREFIXES: [&str; 7] = ["INT", "UINT", "SIZE_", "PTRDIFF_", "WCHAR_", "WINT_", "SIG_ATOMIC_"];
const LIMIT_SUFFIXES: [&str; 4] = ["_MIN", "_MAX", "_WIDTH", "_C"];

pub fn check_prefix(name: &str) -> Result<(), Error> {
    // The header's shared part declares `planish_memory`.
    if is_identifier(name) && name != "planish" { Ok(()) } else { Err(Error::Name { name: name.to_owned() }) }
}

/// The functions that give a range of a memory, that copy from it, and that copy to it.
pub fn memory_accessors(prefix: &str, index: u32) -> [String; 3] {
    let number = if index == 0 { String::new() } else { index.to_string() };
    ["memory", "read", "write"].map(|verb| format!("{prefix}_{verb}{number}"))
}

/// The C names of the imports and then of the exports, and then the accessors of any linkable functions.
pub fn c_names(module: &Module, config: &Config) -> Vec<String> {
    let prefix = &config.name;
    let is_taken = |name: &str| is_reserved(name) || (config.os.is_linux() && libc::is_used(name));
    let plain = |name: &str| if is_taken(&clean(name)) { format!("{prefix}_{name}") } else { name.to_owned() };
    let served = Served::new(module, config);
    let imports = module.imports.iter().map(|import| match (import.item, config.abi) {
        // No symbol has this name, so it leaves the plain one to an export.
        (item, Abi::Direct) if served.has(item) => format!("{prefix}_{}", import.field),
        (Item::Function(function), _) if module.linked_import(function).is_some() => {
            format!("{prefix}_bind_{}_{}", import.module, import.field)
        }
        (Item::Function(_), Abi::Direct) => plain(import.field),
        (Item::Function(_), Abi::Instance) => format!("{prefix}_import_{}_{}", import.module, import.field),
        (Item::Memory(_) | Item::Table(_) | Item::Global(_) | Item::Tag(_), _) => {
            format!("{prefix}_bind_{}_{}", import.module, import.field)
        }
    });
    let library = c_library(config);
    let exports = module.exports.iter().map(|export| match (export.item, config.abi) {
        (Item::Function(_), Abi::Direct) if library.contains(clean(export.name).as_str()) => {
            format!("{prefix}_{}", export.name)
        }
        (Item::Function(_), Abi::Direct) => plain(export.name),
        (Item::Function(_), Abi::Instance) => format!("{prefix}_call_{}", export.name),
        (Item::Memory(_), _) => format!("{prefix}_memory_{}", export.name),
        (Item::Table(_), _) => format!("{prefix}_table_{}", export.name),
        (Item::Global(_), _) => format!("{prefix}_global_{}", export.name),
        (Item::Tag(_), _) => format!("{prefix}_tag_{}", export.name),
    });
    let linkable =
        module.exports.iter().filter(|export| config.is_linkable && matches!(export.item, Item::Function(_)));
    let exports = exports.chain(linkable.map(|export| format!("{prefix}_function_{}", export.name)));
    let generated = GENERATED.iter().map(|suffix| format!("{prefix}_{suffix}"));
    let macros = GENERATED_MACROS.iter().map(|suffix| format!("{}_{suffix}", prefix.to_uppercase()));
    let memories = (0..module.memories.len().max(1) as u32).flat_map(|index| memory_accessors(prefix, index));
    let hooks = Hook::ALL.into_iter().map(|hook| hook.c_name(prefix));
    let of_wasi = hooks.chain([wasi::default_hook(prefix), format!("{prefix}_exit_status")]).filter(|_| config.wasi);
    let sparse = SparsePlace::entries(prefix).into_iter().chain([format!("{prefix}_peak_ram")]);
    let sparse = sparse.filter(|_| config.sparse.is_some());
    let of_exceptions = ["exception", "share_exceptions"].iter().filter(|_| module.has_exceptions());
    let of_exceptions = of_exceptions.map(|suffix| format!("{prefix}_{suffix}"));
    let taken = generated.chain(memories).chain(macros).chain(of_wasi).chain(sparse).chain(of_exceptions);
    make_unique(imports.chain(exports).collect(), taken.collect())
}

/// The names that an export must not take from the C library.
pub fn c_library(config: &Config) -> FxHashSet<&'static str> {
    let lists: &[&str] = match (config.abi, config.os) {
        (Abi::Instance, _) => &[],
        (Abi::Direct, Os::BareMetal) => &[EMBEDDED_C_LIBRARY],
        (Abi::Direct, Os::Linux(_)) => &[EMBEDDED_C_LIBRARY, LINUX_C_LIBRARY],
    };
    lists.iter().flat_map(|list| list.split_whitespace()).collect()
}

/// Valid identifiers claim their names first. The other names are cleaned, and get a suffix from `_2` up if taken.
pub fn make_unique(wanted: Vec<String>, mut taken: FxHashSet<String>) -> Vec<String> {
    let granted: Vec<bool> = wanted.iter().map(|name| is_identifier(name) && taken.insert(name.clone())).collect();
    let mut attempts: FxHashMap<String, u32> = FxHashMap::default();
    let mut rename = |name: &str| {
        let base = clean(name);
        let attempt = attempts.entry(base.clone()).or_insert(0);
        loop {
            *attempt += 1;
            let candidate = if *attempt == 1 { base.clone() } else { format!("{base}_{attempt}") };
            if taken.insert(candidate.clone()) {
                return candidate;
            }
        }
    };
    wanted.into_iter().zip(granted).map(|(name, granted)| if granted { name } else { rename(&name) }).collect()
}

fn clean(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether a cleaned name cannot be declared as a function without a prefix.
fn is_reserved(name: &str) -> bool {
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_implementations =
        name.strip_prefix('_').is_some_and(|rest| rest.starts_with(|c: char| c == '_' || c.is_ascii_uppercase()));
    !is_identifier(name)
        || is_implementations
        || name.ends_with("_t")
        || starts_with_any(&["planish_", "PLANISH_"])
        || starts_with_any(&LIMIT_PREFIXES) && LIMIT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || KEYWORDS.split(' ').any(|keyword| keyword == name)
}
