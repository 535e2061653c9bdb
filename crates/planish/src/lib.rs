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

mod back_end;
mod error;
mod features;
mod hooks;
#[allow(missing_docs)]
mod image;
#[allow(missing_docs)]
mod isolation;
mod options;
mod pipeline;
mod record;
#[allow(missing_docs)]
mod runtime;
mod target;
mod text;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod tooling;

pub use error::{Error, OptionError, Position};
pub use features::Features;
pub use image::{
    Host, HostOptions, ImageError, ImageInfo, ImageItem, KeyError, Signature, SignatureScheme, SigningKey, host,
    inspect,
};
pub use options::{Abi, Bounds, OptLevel, Options, Output, TrapStack};
pub use planish_ir::{PassLog, Progress};
pub use target::{FloatAbi, Target};

/// What [`compile`] makes of a module.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Artifacts {
    /// The ELF object, or the text or the image that [`Options::output`] asked for.
    pub code: Vec<u8>,
    /// The C header that declares the object's symbols. An image has none: see [`host`].
    pub header: String,
    /// What the user should be told, such as that `memory.grow` has no room.
    pub notes: Vec<String>,
    /// What may keep the guest from running in the RAM that it was given.
    pub warnings: Vec<String>,
    /// The most native stack that any call uses: the header's `APP_STACK_BYTES`.
    pub stack_bytes: u32,
    /// The RAM that one instance takes, its own linear memory included except on Linux.
    pub instance_bytes: u32,
}

/// Compiles a module, in the binary or the text format, whole or not at all.
pub fn compile(input: &[u8], options: &Options) -> Result<Artifacts, Error> {
    pipeline::compile(input, options, tooling::Extras::default()).map(|compilation| compilation.artifacts)
}
