//! `planish host`: the loader and the header for a firmware.

use planish_header::host::Firmware;
use planish_wasm::{Config, Description};

use super::loader;
use super::port::Core;
use crate::{Error, FloatAbi, Target, tooling};

/// What a firmware is built for, serves and insists on. Each method changes one default.
#[derive(Clone, Debug)]
#[must_use]
pub struct HostOptions {
    pub(crate) target: Target,
    pub(crate) name: String,
    pub(crate) fixed_r9: bool,
    pub(crate) fuel: bool,
    pub(crate) wasi: bool,
    pub(crate) suspend: bool,
}

impl HostOptions {
    /// The defaults for a target. The loader takes images for that core and for any that it includes, with its float ABI.
    pub fn new(target: Target) -> HostOptions {
        HostOptions { target, name: "plugin".to_owned(), fixed_r9: false, fuel: false, wasi: false, suspend: false }
    }

    /// The target that [`HostOptions::new`] was given.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The prefix of every symbol: a C identifier. The default is `plugin`.
    pub fn name(self, name: impl Into<String>) -> HostOptions {
        HostOptions { name: name.into(), ..self }
    }

    /// Whether the loader refuses images that were compiled without [`Options::fixed_r9`](crate::Options::fixed_r9).
    pub fn fixed_r9(self, fixed_r9: bool) -> HostOptions {
        HostOptions { fixed_r9, ..self }
    }

    /// Whether it refuses Cortex-M images that were compiled without [`Options::strict_align`](crate::Options::strict_align).
    pub fn strict_align(self, strict_align: bool) -> HostOptions {
        HostOptions { target: self.target.with_strict_align(strict_align), ..self }
    }

    /// Whether it refuses images that take no fuel.
    pub fn fuel(self, fuel: bool) -> HostOptions {
        HostOptions { fuel, ..self }
    }

    /// Whether the firmware serves the hooks of images that were compiled with [`Options::wasi`](crate::Options::wasi).
    pub fn wasi(self, wasi: bool) -> HostOptions {
        HostOptions { wasi, ..self }
    }

    /// Whether calls can be suspended. An image and its firmware must agree in this.
    pub fn suspend(self, suspend: bool) -> HostOptions {
        HostOptions { suspend, ..self }
    }
}

/// What [`host`] makes of a description.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Host {
    /// The loader, as a relocatable ELF object.
    pub object: Vec<u8>,
    /// The C header that declares it, the imports and the typed calls.
    pub header: String,
    /// The flash that the loader takes if the firmware uses all of it, without the names.
    pub loader_bytes: u32,
    /// The flash that the names and types of the description take.
    pub name_bytes: u32,
}

/// [`Host`], with what it takes to write bindings for another language.
#[derive(Clone, Debug)]
pub struct HostParts {
    pub host: Host,
    pub firmware: Firmware,
    /// What the object's functions have after their names, in a second symbol that changes with the header.
    pub suffix: String,
    /// The loader as a WebAssembly module, and the two tables that it reads.
    pub source: loader::Source,
}

/// Makes the loader for a firmware. `description` is a module, in the binary or the text format, whose imports are what
/// the firmware serves and whose exports are what it asks of an image.
pub fn host(description: &[u8], options: &HostOptions) -> Result<Host, Error> {
    host_parts(description, options).map(|parts| parts.host)
}

pub(crate) fn describe(input: &[u8], options: &HostOptions) -> Result<Description, Error> {
    let back_end = options.target.back_end();
    let config = Config { wasi: options.wasi, ..Config::new(&options.name, back_end.spec(), back_end.os()) };
    Description::read(&tooling::to_binary(input)?, &config).map_err(|error| Error::from_front_end(error, input))
}

pub fn host_parts(description: &[u8], options: &HostOptions) -> Result<HostParts, Error> {
    let (core, HostOptions { target, name, wasi, suspend, .. }) = (Core::of(options.target)?, options);
    let firmware = Firmware {
        name: name.clone(),
        description: describe(description, options)?,
        hard_float: target.float_abi() == FloatAbi::Hard,
        has_float_modes: target.back_end().spec().float_modes.is_some(),
        wasi: *wasi,
        suspend: *suspend,
    };
    let (source, (header, suffix)) =
        (loader::Source::new(&firmware, options, core)?, planish_header::host::write(&firmware));
    let mut image = loader::compile(&source, &firmware, *target);
    let aliases = header.aliases.into_iter().map(|(of, name)| planish_object::Alias { name, of });
    image.add_aliases(&Vec::from_iter(aliases));
    let name_bytes = (source.served.bytes.len() + source.wanted.bytes.len()) as u32;
    let host = Host {
        object: planish_object::write_elf(&image).map_err(|error| Error::TooLarge { message: error.to_string() })?,
        header: header.text,
        loader_bytes: image.sections.iter().map(|section| section.contents.size() as u32).sum::<u32>() - name_bytes,
        name_bytes,
    };
    Ok(HostParts { host, firmware, suffix, source })
}
