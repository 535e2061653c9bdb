//! Compiles a WebAssembly module to an ELF object and a C header, ready to link into a firmware or a Linux program.
//!
//! ```
//! let module = r#"(module (func (export "add") (param i32 i32) (result i32)
//!                   (i32.add (local.get 0) (local.get 1))))"#;
//! let options = planish::Options::new("cortex-m4f".parse()?).name("calc");
//! let artifacts = planish::compile(module.as_bytes(), &options)?;
//! assert!(artifacts.code.starts_with(b"\x7fELF"));
//! assert!(artifacts.header.contains("calc_call_add"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The library does no I/O and runs no other program. The same input and options give the same bytes.

#![warn(missing_docs)]

#[doc(hidden)]
#[allow(missing_docs)]
pub mod details;
mod error;
mod features;
mod options;
mod pipeline;
mod record;
mod target;
mod text;

pub use error::{Error, OptionError, Position};
pub use features::Features;
pub use options::{Abi, Bounds, OptLevel, Options, Output, TrapStack};
pub use planish_ir::Progress;
pub use target::{FloatAbi, Target};

use planish_header::StackBytes;
use planish_wasm::{Interface, Translation};

/// The stack that is allowed for the functions of the C library that an object calls on Linux.
const LIBC_STACK_BYTES: u32 = 1024;

/// What [`compile`] makes of a module.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Artifacts {
    /// The ELF object, or the text that [`Options::output`] asked for.
    pub code: Vec<u8>,
    /// The C header that declares the object's symbols.
    pub header: String,
    /// What the user should be told, such as that `memory.grow` has no room.
    pub notes: Vec<String>,
    /// What may keep the guest from running in the RAM that it was given.
    pub warnings: Vec<String>,
    /// The most native stack that any call uses: the header's `APP_STACK_BYTES`.
    pub stack_bytes: u32,
    /// The RAM that one instance takes, its own linear memory included except on Linux.
    pub instance_bytes: u32,
    interface: Interface,
    usage: Option<details::Usage>,
    locator: Option<details::Locator>,
}

impl Artifacts {
    /// The names and types in the header, for planish's own tools. It may change in any release.
    #[doc(hidden)]
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// Present after [`Options::measure_usage`].
    #[doc(hidden)]
    pub fn usage(&self) -> Option<&details::Usage> {
        self.usage.as_ref()
    }

    /// Present after [`Options::locate_traps`] or [`Options::debug`].
    #[doc(hidden)]
    pub fn locator(&self) -> Option<&details::Locator> {
        self.locator.as_ref()
    }
}

/// Compiles a module, in the binary or the text format, whole or not at all.
pub fn compile(input: &[u8], options: &Options) -> Result<Artifacts, Error> {
    options.progress.iter().for_each(Progress::restart);
    let binary = to_binary(input)?;
    let Translation { program, interface } =
        planish_wasm::translate(&binary, &options.front_end()).map_err(|error| Error::from_front_end(error, input))?;
    let compiled = pipeline::run(program, &interface, options, input, &binary)?;
    let allowance = if options.target.is_linux() { LIBC_STACK_BYTES } else { 0 };
    let stack = StackBytes {
        most: compiled.stack.most.saturating_add(allowance),
        without_reentry: compiled.stack.without_reentry.saturating_add(allowance),
    };
    options.progress.iter().for_each(|progress| progress.stage(100, 1).step());
    Ok(Artifacts {
        code: compiled.bytes,
        header: planish_header::write(&interface, stack),
        notes: interface.notes.clone(),
        stack_bytes: stack.most,
        instance_bytes: interface.instance_bytes,
        warnings: interface.warnings.clone(),
        interface,
        usage: compiled.usage.map(|usage| details::Usage { stack_without_reentry: stack.without_reentry, ..usage }),
        locator: compiled.locator,
    })
}

/// The input in the binary format, not yet validated. For planish's own tools.
#[doc(hidden)]
pub fn to_binary(input: &[u8]) -> Result<std::borrow::Cow<'_, [u8]>, Error> {
    if text::is_binary(input) { Ok(input.into()) } else { text::encode(input).map(Into::into) }
}

/// The input's stem, made a C identifier. For planish's own tools.
#[doc(hidden)]
pub fn default_name(input: &std::path::Path) -> String {
    let stem = input.file_stem().unwrap_or_default().to_string_lossy();
    let name: String = stem.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}
