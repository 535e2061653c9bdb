//! Rust's libraries for the targets of guests and firmware: rustup's, or else built from source.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::cache::Cache;
use crate::host::{Call, command};

pub const WASM: &str = "wasm32-unknown-unknown";
pub const ARM: &str = "thumbv7em-none-eabihf";
pub const AARCH64: &str = "aarch64-unknown-linux-gnu";

pub struct Toolchain {
    pub version: String,
    /// Whether rustup has installed both targets. If not, `core` and `alloc` are built from source for both.
    pub has_targets: bool,
    pub has_aarch64: bool,
}

impl Toolchain {
    pub fn get() -> Result<&'static Self> {
        static FOUND: OnceLock<Toolchain> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return Ok(found);
        }
        let version = command("rustc --version").call()?;
        let version = version.split(' ').nth(1).context("rustc gave no version")?.to_owned();
        let libraries = Path::new(command("rustc --print sysroot").call()?.trim_end()).join("lib/rustlib");
        let has_targets = [WASM, ARM].iter().all(|triple| libraries.join(triple).exists());
        Ok(FOUND.get_or_init(|| Self { version, has_targets, has_aarch64: libraries.join(AARCH64).exists() }))
    }

    /// Has any cargo that `command` runs build `core` and `alloc` from source. Gives the folder of that source.
    pub fn build_libraries_in(&self, command: &mut Command, cache: &Cache) -> Result<PathBuf> {
        let library = self.library_sources(cache)?;
        command
            .env("RUSTC_BOOTSTRAP", "1")
            .env("CARGO_UNSTABLE_BUILD_STD", "core,alloc")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &library);
        Ok(library)
    }

    fn library_sources(&self, cache: &Cache) -> Result<PathBuf> {
        let package = format!("rust-src={}", self.version);
        let folder = cache.for_downloads().entry("rust-src", &package, |folder| {
            let mut install = command("micromamba create --yes --channel conda-forge --prefix");
            install.arg(folder.join("prefix")).arg(&package).call().map(drop).with_context(|| {
                format!("the Rust programs need `rustup target add {WASM} {ARM}`, or micromamba to fetch {package}")
            })
        })?;
        Ok(folder.join("prefix/lib/rustlib/src/rust/library"))
    }
}
