//! Exports a module's private state, since wasmi gives access only to exports.

use planish_run::with_added_exports;
use planish_wasm::Interface;
use wasm_encoder::ExportKind;

/// The name under which [`with_storage_exported`] exports a memory.
pub fn memory_export(index: usize) -> String {
    format!("\0memory {index}")
}

pub fn table_export(index: usize) -> String {
    format!("\0table {index}")
}

/// The name under which it exports the guest's stack pointer, if traps restore that.
pub const STACK_POINTER_EXPORT: &str = "\0stack pointer";

/// Exports every memory and table, and the guest's stack pointer.
pub fn with_storage_exported(wasm: &[u8], interface: &Interface) -> Vec<u8> {
    let memories = (0..interface.memories.len()).map(|index| (memory_export(index), ExportKind::Memory, index));
    let tables = (0..interface.tables.len()).map(|index| (table_export(index), ExportKind::Table, index));
    let restored = interface.internals.restored.map(|(global, _)| global as usize);
    let stack_pointer = restored.map(|index| (STACK_POINTER_EXPORT.to_owned(), ExportKind::Global, index));
    with_added_exports(wasm, memories.chain(tables).chain(stack_pointer))
}
