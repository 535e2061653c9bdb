//! Turns addresses in an image into symbol names.

use std::fs;
use std::path::Path;

use object::{Architecture, Object, ObjectSymbol, SymbolKind};

/// `lr` is 0 on a machine with no link register.
pub fn place(image: &Path, pc: u64, lr: u64) -> String {
    let bytes = fs::read(image).unwrap_or_default();
    let file = object::File::parse(bytes.as_slice()).ok();
    let locate = |address: u64| {
        let symbol = file.as_ref().and_then(|file| symbol_at(file, address));
        format!("{address:#x}{}", symbol.map(|symbol| format!(" <{symbol}>")).unwrap_or_default())
    };
    if lr == 0 { format!("at pc {}", locate(pc)) } else { format!("at pc {}, lr {}", locate(pc), locate(lr)) }
}

fn symbol_at(file: &object::File, address: u64) -> Option<String> {
    // Only on Arm is the low bit no part of an address.
    let mask = !u64::from(file.architecture() == Architecture::Arm);
    file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).find_map(|symbol| {
        let offset = (address & mask).checked_sub(symbol.address() & mask).filter(|&offset| offset < symbol.size())?;
        Some(format!("{}+{offset:#x}", symbol.name().ok()?.escape_debug()))
    })
}
