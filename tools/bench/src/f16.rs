//! Checks that a program's software half-floats became the machine's own instruction.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::host::{Call, read_text};
use crate::program::Level;
use crate::race::Compiler;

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
    let (listing, mut compile) = (folder.join("app.s"), Command::new(&compiler.binary));
    compile.arg("compile").arg(wasm).writing(&listing).args(["--target", target, "--emit", "asm", &level.to_string()]);
    compile.args(&compiler.flags).call_as("planish")?;
    let has_fired = read_text(&listing)?.split_whitespace().any(|word| word == mnemonic);
    ensure!(has_fired, "the half-float rewrites did not fire: there is no {mnemonic} in {}", listing.display());
    Ok(())
}
