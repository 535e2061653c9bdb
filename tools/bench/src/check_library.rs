//! The static library with which a C firmware checks an image.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cache::Cache;
use crate::host::{Call, repository};
use crate::rust_toolchain::{ARM, Toolchain};

/// Builds it for a Cortex-M4F as the manual says, and gives its path. The header lies beside it. Cargo works in `target`.
pub fn build(target: &Path, folder: &Path) -> Result<PathBuf> {
    let (mut script, toolchain) = (Command::new(repository("crates/device-c/build")), Toolchain::get()?);
    if !toolchain.has_targets {
        toolchain.build_libraries_in(&mut script, &Cache::of_user()?)?;
        script.env("CARGO_UNSTABLE_BUILD_STD", "core");
    }
    script.env("CARGO_TARGET_DIR", target).arg(ARM).arg(folder).call()?;
    Ok(folder.join("libplanish_check.a"))
}
