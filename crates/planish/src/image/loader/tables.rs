//! The firmware's side of the matching: tables like an image's exports, with a word after each key.

use planish_header::host::Firmware;
use planish_wasm::ItemType;
use planish_wasm::wasi::Hook;

use crate::Error;
use crate::image::keys::Key;
use crate::image::port::bits;

/// The bits of the word after an export that is wanted.
pub const IS_REQUIRED: u32 = 1;
pub const IS_GLOBAL: u32 = 2;

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub bytes: Vec<u8>,
    /// Where the keys and their words end.
    pub end: u32,
    /// The words that are to hold their distance from a function, with its symbol.
    pub functions: Vec<(u32, String)>,
}

/// The symbol of what stands in for a hook that the firmware does not define.
pub fn stand_in(prefix: &str, is_optional: bool) -> String {
    format!("{prefix}.wasi_{}", if is_optional { "default" } else { "absent" })
}

impl Table {
    fn add_function(&mut self, symbol: String) {
        self.functions.push((self.bytes.len() as u32, symbol));
        self.bytes.extend([0; 4]);
    }

    /// The imports and the hooks. Under `--wasi` a last word leads to the stand-in of a hook that has no default.
    pub fn served(firmware: &Firmware) -> Result<Table, Error> {
        let imports = firmware.description.imports.iter().map(|import| (Key::of_import(import), import.c_name.clone()));
        let hooks =
            Hook::ALL.into_iter().filter(|_| firmware.wasi).map(|it| (Key::of_hook(it), it.c_name(&firmware.name)));
        let mut table = Table::default();
        for (key, symbol) in imports.chain(hooks) {
            table.bytes.extend(key.to_bytes()?);
            table.add_function(symbol);
        }
        table.end = table.bytes.len() as u32;
        if firmware.wasi {
            table.add_function(stand_in(&firmware.name, false));
        }
        Ok(table)
    }

    pub fn wanted(firmware: &Firmware) -> Result<Table, Error> {
        let mut bytes = Vec::new();
        for export in &firmware.description.exports {
            let kind = bits(&[
                (export.tester.is_none(), IS_REQUIRED),
                (!matches!(export.ty, ItemType::Function(_)), IS_GLOBAL),
            ]);
            bytes.extend(Key::of_export(&export.name, &export.ty).to_bytes()?.into_iter().chain(kind.to_le_bytes()));
        }
        if firmware.description.exception_position().is_some() {
            bytes.extend(Key::of_exception().to_bytes()?.into_iter().chain(IS_GLOBAL.to_le_bytes()));
        }
        Ok(Table { end: bytes.len() as u32, bytes, functions: Vec::new() })
    }
}
