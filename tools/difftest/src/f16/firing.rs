//! Whether a rewrite fired, by the code that it left.

use anyhow::{Result, bail, ensure};
use planish::{Options, Output};

use super::idioms::Direction;

/// What must become of an idiom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rewrite {
    Scalar,
    /// One conversion of four lanes, where the machine has vectors.
    Packed,
}

/// The module does nothing else with floats.
pub fn require(module: &str, options: &Options, direction: Direction, rewrite: Rewrite) -> Result<()> {
    let (target, is_packed) = (options.target(), rewrite == Rewrite::Packed);
    let (conversion, product) = match (target.name(), direction) {
        ("x86_64-linux", Direction::Narrow) => ("vcvtps2ph", "vmul"),
        ("x86_64-linux", Direction::Widen) => ("vcvtph2ps", "vmul"),
        ("aarch64-linux", Direction::Narrow) if is_packed => ("fcvtn", "fmul"),
        ("aarch64-linux", Direction::Widen) if is_packed => ("fcvtl", "fmul"),
        ("aarch64-linux", _) => ("fcvt", "fmul"),
        ("cortex-m0" | "cortex-m23" | "cortex-m3" | "cortex-m4" | "rv32imc" | "rv32imac" | "rv32imafc", _) => {
            return Ok(());
        }
        (_, Direction::Narrow) if !target.is_linux() => ("vcvtb.f16.f32", "vmul"),
        (_, Direction::Widen) if !target.is_linux() => ("vcvtb.f32.f16", "vmul"),
        _ => bail!("the conversions of {target} are not known"),
    };
    let text = |output| -> Result<String> {
        Ok(String::from_utf8(planish::compile(module.as_bytes(), &options.clone().output(output))?.code)?)
    };
    let assembly = text(Output::Assembly)?;
    ensure!(assembly.split_whitespace().any(|word| word == conversion), "the code has no {conversion}");
    ensure!(!assembly.split_whitespace().any(|word| word.starts_with(product)), "the code still has {product}");
    // x86-64 has one instruction for both.
    if is_packed && target.name() == "x86_64-linux" {
        let is_conversion = |word: &str| word.contains("_half") && word.contains("f32x4");
        ensure!(text(Output::Ir)?.split_whitespace().any(is_conversion), "the lanes are converted one by one");
    }
    Ok(())
}
