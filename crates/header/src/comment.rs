//! A module's names and types as the text of a C comment.

use planish_wasm::{FuncType, GlobalType, ItemType, Limits, TableType, ValueType};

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
        ItemType::Function(FuncType { params, results }) => {
            format!("(func{}{})", list("param", params), list("result", results))
        }
        ItemType::Memory(memory) => format!("(memory {})", limits(*memory)),
        ItemType::Table(TableType { element, limits: table }) => {
            format!("(table {} {})", limits(*table), element.name())
        }
        ItemType::Global(GlobalType { value, mutable: true }) => format!("(global (mut {}))", value.name()),
        ItemType::Global(GlobalType { value, mutable: false }) => format!("(global {})", value.name()),
    }
}

fn list(keyword: &str, types: &[ValueType]) -> String {
    let names: Vec<_> = types.iter().map(|ty| ty.name()).collect();
    if names.is_empty() { String::new() } else { format!(" ({keyword} {})", names.join(" ")) }
}

fn limits(Limits { minimum, maximum }: Limits) -> String {
    maximum.map_or_else(|| minimum.to_string(), |maximum| format!("{minimum} {maximum}"))
}
