//! Checks that a program's software half-floats became the machine's own instruction.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::compiler::Compiler;
use crate::host::read_text;
use crate::program::Level;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Conversion {
    /// From f32 to f16.
    Narrow,
    Widen,
}

impl Conversion {
    pub fn on_x64(self) -> &'static str {
        match self {
            Self::Narrow => "vcvtps2ph",
            Self::Widen => "vcvtph2ps",
        }
    }

    /// The packed form.
    pub fn on_aarch64(self) -> &'static str {
        match self {
            Self::Narrow => "fcvtn",
            Self::Widen => "fcvtl",
        }
    }
}

/// Leaves the module's assembly in `folder`, and fails unless it has the mnemonic.
pub fn require(
    compiler: &Compiler,
    wasm: &Path,
    target: &str,
    level: Level,
    mnemonic: &str,
    folder: &Path,
) -> Result<()> {
    let listing = folder.join("app.s");
    compiler.run(compiler.command(wasm, &listing, target, level).args(["--emit", "asm"]))?;
    let has_fired = read_text(&listing)?.split_whitespace().any(|word| word == mnemonic);
    ensure!(has_fired, "the half-float rewrites did not fire: there is no {mnemonic} in {}", listing.display());
    Ok(())
}
