//! What planish's own crates need of the library beyond its public API. Any of it may change in any release.

pub(crate) mod details;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use planish_wasm::Interface;

pub use crate::image::loader::{Source as LoaderSource, Table as LoaderTable};
pub use crate::image::{HostParts, host_parts};
pub use crate::isolation::{CheckError, CheckedFunction, Crossing, Verdict, check};
pub use crate::pipeline::{UNCERTIFIED, compile};
pub use crate::runtime::{CompiledPart, parts as runtime_parts};
use crate::{Artifacts, Error, OptLevel, Options, text};
pub use details::{Checks, Locator, Usage};
pub use planish_debug::{is_unprintable, printable};
pub use planish_header::host::{Firmware, image_at, instance_at};

/// What a tool asks of a compile besides the user's options.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    /// Generates the same code as [`Options::debug`], but no DWARF. Under [`Options::guest_stack`] it also
    /// distinguishes an overflow of that stack from other accesses out of bounds.
    pub locates_traps: bool,
    /// Gathers [`Compilation::usage`]. The code is the same.
    pub measures_usage: bool,
    /// Passes every call into and out of the module through slots, for a loader. The header does not describe that.
    pub boxed_calls: bool,
}

#[derive(Clone, Debug)]
pub struct Compilation {
    pub artifacts: Artifacts,
    /// The names and types in the header.
    pub interface: Interface,
    pub usage: Option<Usage>,
    /// Present under [`Extras::locates_traps`] or [`Options::debug`].
    pub locator: Option<Locator>,
}

/// The input in the binary format, not yet validated.
pub fn to_binary(input: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    if text::is_binary(input) { Ok(input.into()) } else { text::encode(input).map(Into::into) }
}

/// The input's stem, made a C identifier.
pub fn default_name(input: &Path) -> String {
    let stem = input.file_stem().unwrap_or_default().to_string_lossy();
    let name: String = stem.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// The flags of the command line that give these options, as an object records them.
pub fn flags(options: &Options, extras: Extras) -> BTreeMap<String, String> {
    // The pattern is exhaustive so that a new option cannot be forgotten: `planish verify` must see every flag, to
    // decline those that it does not know.
    let Options {
        target,
        name,
        opt_level,
        abi,
        bounds,
        trap_stack,
        features,
        memory,
        table,
        exnrefs,
        stack_limit,
        fixed_r9,
        strict_align,
        guest_stack,
        sparse,
        fuel,
        suspend,
        wasi,
        links,
        linkable,
        debug,
        instrument,
        profile,
        source_path: _,
        output: _,
        host: _,
        key: _,
        certificate: _,
        passes: _,
    } = options;
    let level = match opt_level {
        OptLevel::None => "0",
        OptLevel::Speed => "2",
        OptLevel::Size => "s",
    };
    let flags = [
        ("target", Some(target.to_string())),
        ("float-abi", Some(target.float_abi().to_string())),
        ("name", Some(name.clone())),
        ("O", Some(level.to_owned())),
        ("abi", Some(format!("{abi:?}").to_lowercase())),
        ("bounds", Some(format!("{bounds:?}").to_lowercase())),
        ("trap-stack", Some(format!("{trap_stack:?}").to_lowercase())),
        ("features", Some(features.names().collect::<Vec<_>>().join(","))),
        ("memory", memory.map(|bytes| bytes.to_string())),
        ("table", table.map(|elements| elements.to_string())),
        ("exnrefs", exnrefs.map(|count| count.to_string())),
        ("stack-limit", Some(stack_limit.to_string())),
        ("fixed-r9", fixed_r9.then(String::new)),
        ("strict-align", strict_align.then(String::new)),
        ("guest-stack", guest_stack.map(|bytes| bytes.to_string())),
        ("sparse", sparse.map(|bytes| bytes.to_string())),
        ("fuel", fuel.map(|units| units.to_string())),
        ("suspend", suspend.then(String::new)),
        ("wasi", wasi.then(String::new)),
        (
            "link",
            (!links.is_empty())
                .then(|| Vec::from_iter(links.iter().map(|it| it.escape_default().to_string())).join(",")),
        ),
        ("linkable", linkable.then(String::new)),
        ("g", (*debug || extras.locates_traps).then(String::new)),
        ("instrument", instrument.then(String::new)),
        ("use-profile", profile.as_ref().map(|file| format!("{:08x}", planish_wasm::profile::format::checksum(file)))),
        ("boxed-calls", extras.boxed_calls.then(String::new)),
    ];
    flags.into_iter().filter_map(|(flag, value)| Some((flag.to_owned(), value?))).collect()
}
