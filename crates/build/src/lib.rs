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
mod functions;
mod state;
#[cfg(test)]
mod tests;
mod wasi;

use std::path::{Path, PathBuf};
use std::{env, fs};

pub use error::Error;
pub use planish::{self, Options};

use error::Cause;
use planish::tooling::{self, Compilation, Extras};
use planish::{Artifacts, FloatAbi, Output, Target};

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
    let variable = |name| env::var_os(name).ok_or(Cause::NoBuildScript(name));
    let job =
        CargoEnv { triple: variable("TARGET")?.to_string_lossy().into_owned(), folder: variable("OUT_DIR")?.into() };
    let (artifacts, directives) = job.run(module.as_ref(), configure)?;
    print!("{directives}");
    Ok(artifacts)
}

/// What cargo tells a build script through its environment.
struct CargoEnv {
    triple: String,
    folder: PathBuf,
}

impl CargoEnv {
    /// Compiles the module and writes its bindings. Also returns the directives to print for cargo.
    fn run(&self, path: &Path, configure: impl FnOnce(Options) -> Options) -> Result<(Artifacts, String), Cause> {
        let least: Target = self.triple.parse()?;
        let options = configure(Options::new(least).name(tooling::default_name(path)));
        let options = options.output(Output::Object).source_path(path.display().to_string());
        if !can_stand_for(options.target(), least) {
            return Err(Cause::OtherTarget { target: options.target(), triple: self.triple.clone() });
        }
        let input = fs::read(path).map_err(|cause| Cause::Read(path.to_owned(), cause))?;
        let extras = Extras { measures_usage: true, ..Extras::default() };
        let compiled =
            tooling::compile(&input, &options, extras).map_err(|cause| Cause::Compile(path.to_owned(), cause))?;
        let bindings = bindings::write(&compiled, &options).map_err(|why| Cause::Bind(path.to_owned(), why))?;

        let Compilation { artifacts, interface, .. } = compiled;
        let name = &interface.name;
        self.write(&format!("lib{}.a", library(name)), &archive(&artifacts.code))?;
        self.write(&format!("{name}.rs"), bindings.as_bytes())?;

        let mut directives = String::new();
        // Cargo reads one directive a line, so a newline in a name or a path must not get through.
        let mut tell = |key: &str, text: &str| put!(directives, "cargo::{key}={}", text.replace(['\r', '\n'], " "));
        tell("rerun-if-changed", &path.display().to_string());
        tell("rustc-link-search", &format!("native={}", self.folder.display()));
        for message in artifacts.warnings.iter().chain(&artifacts.notes) {
            tell("warning", &tooling::printable(&format!("{}: {message}", path.display())));
        }
        Ok((artifacts, directives))
    }

    fn write(&self, file: &str, contents: &[u8]) -> Result<(), Cause> {
        let path = self.folder.join(file);
        fs::write(&path, contents).map_err(|cause| Cause::Write(path, cause))
    }
}

/// Whether code for one target links with code for the other, and passes arguments alike.
fn can_stand_for(target: Target, other: Target) -> bool {
    let is_hard = |target: Target| target.float_abi() == FloatAbi::Hard;
    if target.is_linux() || other.is_linux() { target == other } else { is_hard(target) == is_hard(other) }
}

/// The name of the static library that holds a module's object.
fn library(name: &str) -> String {
    format!("planish_{name}")
}

/// An `ar` archive of one member. It is linked whole, so it needs no index.
fn archive(object: &[u8]) -> Vec<u8> {
    let (name, date, owner, group, mode, bytes) = ("module.o/", 0, 0, 0, 644, object.len());
    let header = format!("!<arch>\n{name:<16}{date:<12}{owner:<6}{group:<6}{mode:<8}{bytes:<10}`\n");
    [header.as_bytes(), object, &b"\n"[..bytes % 2]].concat()
}
