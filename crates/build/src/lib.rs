//! Compiles a WebAssembly module in a build script, links it, and generates safe `no_std` bindings to it.
//!
//! ```no_run
//! // build.rs
//! fn main() -> Result<(), planish_build::Error> {
//!     planish_build::compile("guest.wasm", |options| options.guest_stack(4 << 10).memory(8 << 10))?;
//!     Ok(())
//! }
//! ```
//!
//! The crate then includes a module of the file's name. It needs no other crate, and no `unsafe` of its own.
//!
//! ```text
//! include!(concat!(env!("OUT_DIR"), "/guest.rs"));
//!
//! static STORAGE: guest::Storage = guest::Storage::new();
//!
//! fn sum() -> Result<i32, guest::Trap> {
//!     let mut instance = guest::Instance::new(&STORAGE, ())?;
//!     instance.call_add(1, 2)
//! }
//! ```
//!
//! A firmware that loads its modules while it runs calls [`host`] or [`host_with_check`] instead, and [`image`] compiles
//! a module for it.
//!
//! `cargo doc --document-private-items` on that crate shows the bindings, and so does the page
//! `docs/rust-interface.md` of planish's manual.

#![warn(missing_docs)]
// The example is a whole build script.
#![allow(clippy::needless_doctest_main)]

/// Appends a formatted line to a `String`.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        $out.push_str(&format!($($format)*));
        $out.push('\n');
    }};
}

mod bindings;
mod error;
mod exceptions;
mod functions;
mod host;
mod links;
mod object;
mod script;
mod state;
#[cfg(test)]
mod tests;
mod wasi;

use std::path::Path;

pub use error::Error;
pub use planish::{self, HostOptions, Options};

use planish::{Artifacts, Host};
use script::CargoEnv;

/// Compiles a `.wasm` or `.wat` file for the crate that is being built, and writes `NAME.rs` to `OUT_DIR`.
///
/// `configure` is given the defaults: the least core that runs the crate's target, and the file's stem as the NAME.
/// For a better core, it returns options of its own:
///
/// ```no_run
/// use planish_build::Options;
///
/// let core = "cortex-m7dp".parse()?;
/// let built = planish_build::compile("filter.wasm", |_| Options::new(core).name("filter").fuel(10_000))?;
/// assert!(built.instance_bytes <= 80 << 10, "the filter has outgrown its RAM");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Cargo is told to show the compiler's warnings, and to run the script again when the file changes.
pub fn compile(module: impl AsRef<Path>, configure: impl FnOnce(Options) -> Options) -> Result<Artifacts, Error> {
    CargoEnv::run(|job| job.compile(module.as_ref(), configure))
}

/// Links the loader of images into the crate that is being built, and writes its bindings to `NAME.rs` in `OUT_DIR`.
///
/// `description` is a module whose imports are what the firmware serves, and whose exports are what it asks of an image.
/// `configure` is given the defaults, as by [`compile`]. The bindings need no other crate, and their one way to open an
/// image is an `unsafe fn`, which takes the firmware's check of a signature.
///
/// ```no_run
/// planish_build::host("plugin.wat", |options| options.fuel(true))?;
/// # Ok::<(), planish_build::Error>(())
/// ```
pub fn host(description: impl AsRef<Path>, configure: impl FnOnce(HostOptions) -> HostOptions) -> Result<Host, Error> {
    CargoEnv::run(|job| job.host(description.as_ref(), false, configure))
}

/// As [`host`], and the bindings also have a safe way to open an image, which proves its isolation on the device. The
/// crate must depend on `planish-device`.
pub fn host_with_check(
    description: impl AsRef<Path>,
    configure: impl FnOnce(HostOptions) -> HostOptions,
) -> Result<Host, Error> {
    CargoEnv::run(|job| job.host(description.as_ref(), true, configure))
}

/// Compiles a `.wasm` or `.wat` file to an image, and writes `NAME.pli` to `OUT_DIR`. Nothing is linked.
///
/// `configure` is given the defaults, as by [`compile`], and may return options for any target that has images.
pub fn image(module: impl AsRef<Path>, configure: impl FnOnce(Options) -> Options) -> Result<Artifacts, Error> {
    CargoEnv::run(|job| job.image(module.as_ref(), configure))
}
