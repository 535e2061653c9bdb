//! The loader's source for one firmware. `primitives.wat` gives its conventions.

mod compile;
mod tables;

use planish_header::host::{Firmware, image_at, instance_at};
use planish_image::{Header, Refusal, at, flag, names, prefix};
use planish_ir::Trap;

pub use self::compile::compile;
pub use self::tables::Table;
use super::port::{Core, bits};
use crate::{Error, HostOptions, text};

/// WASI's `ENOSYS`, negated.
const NO_SUCH_CALL: u32 = 52u32.wrapping_neg();

#[derive(Clone, Debug)]
pub struct Source {
    /// In the binary format, with the names of its functions.
    pub module: Vec<u8>,
    /// The values of its globals.
    constants: Vec<u32>,
    pub served: Table,
    pub wanted: Table,
}

impl Source {
    pub(crate) fn new(firmware: &Firmware, options: &HostOptions, core: Core) -> Result<Source, Error> {
        let (served, wanted) = (Table::served(firmware)?, Table::wanted(firmware)?);
        let demands = bits(&[(options.fixed_r9, flag::FIXED_R9), (options.fuel, flag::FUEL)]);
        let plain = [
            ("MAGIC", planish_image::MAGIC),
            ("VERSION", planish_image::VERSION),
            ("HEADER_BYTES", Header::BYTES),
            ("AT_ISA", at::FORMAT + 2),
            ("UNKNOWN_FLAGS", flag::UNKNOWN),
            ("SUSPEND_FLAG", flag::SUSPEND),
            ("FLOAT_MODES_FLAG", flag::FLOAT_MODES),
            ("FLOAT_MODES", options.target.back_end().spec().float_modes.map_or(0, |modes| modes.mask)),
            ("SEAL", planish_wasm::Interface::SEAL),
            ("KEY_NAME", names::SIZE_BYTES),
            ("GLOBAL_BYTES", planish_image::GLOBAL_BYTES),
            ("PEEK_BYTES", planish_image::PEEK_BYTES),
            ("PREFIX_IMAGE", instance_at::IMAGE),
            ("PREFIX_STAMP", instance_at::STAMP),
            ("PREFIX_CALLABLE", instance_at::CALLABLE),
            ("PREFIX_CALLS", instance_at::CALLS),
            ("PREFIX_FUEL", prefix::FUEL),
            ("PREFIX_FUEL_SEAL", prefix::FUEL_SEAL),
            ("PREFIX_IMPORTS", prefix::IMPORTS),
            ("IMAGE_HEADER", image_at::HEADER),
            ("IMAGE_STAMP", image_at::STAMP),
            ("IMAGE_UNMATCHED", image_at::UNMATCHED),
            ("IMAGE_EXPORTS", image_at::EXPORTS),
            ("IS_REQUIRED", tables::IS_REQUIRED),
            ("IS_GLOBAL", tables::IS_GLOBAL),
            ("NO_SUCH_CALL", NO_SUCH_CALL),
            ("ISA", core.isa.into()),
            ("LACKED_FEATURES", !core.features),
            ("FLAGS", core.flags | demands | bits(&[(options.suspend, flag::SUSPEND)])),
            ("INSISTED_FLAGS", flag::HARD_FLOAT | flag::SUSPEND | demands),
            ("SERVES_WASI", options.wasi.into()),
            ("SERVED_BYTES", served.end),
            ("WANTED_BYTES", wanted.end),
        ];
        let (names, constants): (Vec<String>, Vec<u32>) =
            (plain.map(|(name, value)| (name.to_owned(), value)).into_iter())
                .chain(at::ALL.iter().map(|&(name, offset)| (format!("AT_{name}"), offset)))
                .chain(Refusal::ALL.iter().map(|refusal| (refusal.name().to_owned(), refusal.code())))
                .chain(Trap::ALL.map(|trap| (trap.name().to_uppercase(), trap.code())))
                .unzip();

        let mut text = [
            include_str!("primitives.wat"),
            include_str!("names.wat"),
            include_str!("open.wat"),
            include_str!("instance.wat"),
            include_str!("memory.wat"),
            if options.suspend { include_str!("suspend.wat") } else { include_str!("unbroken.wat") },
            if firmware.has_float_modes { include_str!("float_modes.wat") } else { include_str!("no_float_modes.wat") },
            if options.wasi { include_str!("wasi.wat") } else { "" },
        ]
        .concat();
        text.extend(
            names.iter().zip(&constants).map(|(name, value)| format!("(global ${name} i32 (i32.const {value}))\n")),
        );
        text.extend(firmware.functions().map(|name| format!("(export \"{name}\" (func ${name}))\n")));
        let module = text::encode(text.as_bytes()).unwrap_or_else(|error| panic!("the loader's text: {error}"));
        Ok(Source { module, constants, served, wanted })
    }
}
