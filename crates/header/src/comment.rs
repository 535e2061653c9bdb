//! A module's names and types as the text of a C comment.

use planish_wasm::{AddressType, GlobalType, ItemType, Limits, MemoryType, Refinement, TableType, ValueType};

/// A name as a string of WebAssembly's text format. Without `*`, `?` and raw control characters, it can
/// neither end a comment, nor open one, nor form a trigraph.
pub fn quote(name: &str) -> String {
    let escape = |c: char| match c {
        '*' | '?' | '"' | '\\' => format!("\\{:02x}", u32::from(c)),
        ' '..='~' => c.to_string(),
        _ => format!("\\u{{{:x}}}", u32::from(c)),
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}

/// A type in WebAssembly's text format.
pub fn item_type(ty: &ItemType) -> String {
    match ty {
        ItemType::Function(ty) => {
            let [params, results] = ty.refinements();
            format!("(func{}{})", list("param", &ty.params, params), list("result", &ty.results, results))
        }
        ItemType::Tag(ty) => format!("(tag{})", list("param", &ty.params, &[])),
        ItemType::Memory(MemoryType { address, limits: pages, page_shift }) => {
            let is_usual = *page_shift == MemoryType::USUAL_PAGE_SHIFT;
            let page = if is_usual { String::new() } else { format!(" (pagesize {})", 1 << page_shift) };
            format!("(memory {}{page})", limits(*address, *pages))
        }
        ItemType::Table(TableType { address, element, refinement, limits: table }) => {
            format!("(table {} {})", limits(*address, *table), refinement.text(*element))
        }
        ItemType::Global(GlobalType { value, refinement, mutable: true }) => {
            format!("(global (mut {}))", refinement.text(*value))
        }
        ItemType::Global(GlobalType { value, refinement, mutable: false }) => {
            format!("(global {})", refinement.text(*value))
        }
    }
}

fn list(keyword: &str, types: &[ValueType], refinements: &[Refinement]) -> String {
    let text = |(at, &ty): (usize, &ValueType)| refinements.get(at).copied().unwrap_or_default().text(ty);
    let names: Vec<_> = types.iter().enumerate().map(text).collect();
    if names.is_empty() { String::new() } else { format!(" ({keyword} {})", names.join(" ")) }
}

fn limits(address: AddressType, Limits { minimum, maximum }: Limits) -> String {
    let minimum = match address {
        AddressType::I32 => minimum.to_string(),
        AddressType::I64 => format!("i64 {minimum}"),
    };
    maximum.map_or_else(|| minimum.clone(), |maximum| format!("{minimum} {maximum}"))
}
