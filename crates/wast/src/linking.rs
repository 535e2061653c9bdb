//! Resolves a script's imports.

use std::collections::HashMap;

use planish_run::{Binding, Command, Error, Module, Value};
use planish_wasm::{FuncType, Import, ItemType, MemoryPlace, ValueType};
use rayon::prelude::*;

/// Matches names, kinds and function types, which in a firmware is the work of the C compiler and linker.
/// All other types are checked by the importer's `init`. `registered` maps names to indices of `modules`.
pub fn resolve(import: &Import, registered: &HashMap<&str, usize>, modules: &[Module]) -> Result<Binding, String> {
    let found = match registered.get(import.module.as_str()) {
        Some(&module) => modules[module].export(&import.field).map(|export| {
            (Binding::Export { module, export }, suits(&modules[module].interface.exports[export].ty, &import.ty))
        }),
        None if import.module == "spectest" => spectest(import),
        None => None,
    };
    match found {
        Some((binding, true)) => Ok(binding),
        Some((_, false)) => Err(format!("incompatible import type for {:?} {:?}", import.module, import.field)),
        None => Err(format!("unknown import {:?} {:?}", import.module, import.field)),
    }
}

/// Links directly each function that one module imports from another, unless either is to run as an image.
pub fn link_functions(modules: &mut [Module], commands: &[Command], as_images: bool) -> Result<(), Error> {
    let bars = bars_to_images(modules, commands);
    let is_object = |module: usize| !as_images || bars[module].is_some();
    let mut needs = vec![(Vec::new(), false); modules.len()];
    for command in commands {
        let Command::Instantiate { module: user, imports } = command else { continue };
        for (import, binding) in modules[*user].interface.imports.iter().zip(imports) {
            if let (ItemType::Function(_), &Binding::Export { module: owner, .. }) = (&import.ty, binding)
                && is_object(*user)
                && is_object(owner)
            {
                needs[*user].0.push(import.module.clone());
                needs[owner].1 = true;
            }
        }
    }
    modules.par_iter_mut().zip(needs).try_for_each(|(module, (links, is_linkable))| module.link(&links, is_linkable))
}

/// For each module, whether it has one memory, which is its own and which no other imports.
pub fn private_memories(modules: &[Module], commands: &[Command]) -> Vec<bool> {
    let has_one = |module: &Module| match &module.interface.memories[..] {
        [only] => !matches!(only.place, MemoryPlace::Imported { .. }),
        _ => false,
    };
    let mut private = Vec::from_iter(modules.iter().map(has_one));
    for command in commands {
        let Command::Instantiate { imports, .. } = command else { continue };
        for binding in imports {
            if let Binding::Export { module, export } = *binding {
                private[module] &= !matches!(modules[module].interface.exports[export].ty, ItemType::Memory(_));
            }
        }
    }
    private
}

/// For each module, why it cannot run as an image, if it cannot.
pub fn bars_to_images(modules: &[Module], commands: &[Command]) -> Vec<Option<&'static str>> {
    let imports_item =
        |module: &Module| module.interface.imports.iter().any(|it| !matches!(it.ty, ItemType::Function(_)));
    let bar = |module| imports_item(module).then_some("it imports a memory, a table, a global or a tag");
    let mut bars = Vec::from_iter(modules.iter().map(bar));
    for command in commands {
        let (user, imports) = match command {
            Command::Instantiate { module, imports } => (*module, &imports[..]),
            Command::HashMemory { module } if modules[*module].interface.memories.len() > 1 => {
                bars[*module].get_or_insert("the host reads its second memory");
                continue;
            }
            _ => continue,
        };
        for (import, binding) in modules[user].interface.imports.iter().zip(imports) {
            let Binding::Export { module, export } = *binding else { continue };
            let (why, has_funcref) = match &modules[module].interface.exports[export].ty {
                ItemType::Memory(_) | ItemType::Table(_) => (Some("another imports its memory or its table"), false),
                ItemType::Tag(_) => (Some("another imports its tag"), false),
                ItemType::Global(ty) => (None, ty.value == ValueType::FuncRef),
                // Only a reference keeps its function's own type.
                given @ ItemType::Function(ty) => (
                    None,
                    *given != import.ty || ty.params.iter().chain(&ty.results).any(|&it| it == ValueType::FuncRef),
                ),
            };
            for end in [module, user].into_iter().filter(|&end| modules[end].interface.exceptions.is_some()) {
                bars[end].get_or_insert("it may pass exceptions to another, or take them");
            }
            let shares = has_funcref.then_some("it shares a funcref with another");
            (bars[module], bars[user]) = (bars[module].or(why).or(shares), bars[user].or(shares));
        }
    }
    bars
}

fn suits(given: &ItemType, wanted: &ItemType) -> bool {
    match (given, wanted) {
        // An import that is exported again may be bound to a narrower function than it says, which only `init` can tell.
        (ItemType::Function(given), ItemType::Function(wanted)) => {
            given.is_subtype_of(wanted) || wanted.is_subtype_of(given)
        }
        _ => std::mem::discriminant(given) == std::mem::discriminant(wanted),
    }
}

/// Resolves an import from `spectest`, the host module of the specification's tests. Also returns whether its type
/// matches.
fn spectest(import: &Import) -> Option<(Binding, bool)> {
    use ValueType::{F32, F64, I32, I64};
    let print = |params: &[ValueType]| {
        let ty = FuncType::plain(params.to_vec(), Vec::new());
        (Binding::IdleFunction, import.ty == ItemType::Function(ty))
    };
    let constant = |value| (Binding::Constant(value), matches!(import.ty, ItemType::Global(_)));
    Some(match import.field.as_str() {
        "print" => print(&[]),
        "print_i32" => print(&[I32]),
        "print_i64" => print(&[I64]),
        "print_f32" => print(&[F32]),
        "print_f64" => print(&[F64]),
        "print_i32_f32" => print(&[I32, F32]),
        "print_f64_f64" => print(&[F64, F64]),
        "global_i32" => constant(Value::I32(666)),
        "global_i64" => constant(Value::I64(666)),
        "global_f32" => constant(Value::F32(666.6f32.to_bits())),
        "global_f64" => constant(Value::F64(666.6f64.to_bits())),
        "memory" => (Binding::HostMemory, matches!(import.ty, ItemType::Memory(_))),
        "table" => (Binding::HostTable, matches!(import.ty, ItemType::Table(_))),
        "table64" => (Binding::HostTable64, matches!(import.ty, ItemType::Table(_))),
        _ => return None,
    })
}
