//! Builds a `no_std` Rust program of the workspace in tools/bench/programs/rust.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use planish_bench::rust_toolchain::{AARCH64, ARM, Toolchain, WASM};

use crate::cache::Cache;
use crate::host::{Call, command, read, repository, user_folder};
use crate::program::{BuildTarget, Level, NativeBuild};

const THUMB1: &str = "thumbv6m-none-eabi";
const RV32IMC: &str = "riscv32imc-unknown-none-elf";
const X64: &str = "x86_64-unknown-linux-gnu";
/// The sha2 crate would otherwise swap the source that the module has for the machine's SHA instructions.
const PORTABLE: &str = "--cfg=sha2_backend=\"soft\"";
/// Hides the archive's own run-time routines, so that the linker takes the C toolchain's.
const HIDE_ROUTINES: &str = "llvm-objcopy-19 --regex --localize-symbol=(__aeabi_.*|mem(cpy|move|set|cmp))";

pub fn build(cache: &Cache, entry: &str, name: &str, level: Level, target: BuildTarget) -> Result<PathBuf> {
    let (triple, kind, cpu, built, product) = match target {
        BuildTarget::Wasm | BuildTarget::WasmWithoutExceptions => {
            (WASM, "cdylib", "generic", format!("guest_{name}.wasm"), "app.wasm")
        }
        BuildTarget::WasmSimd => anyhow::bail!("only the C programs are built with SIMD"),
        BuildTarget::Arm(_) => (ARM, "staticlib", "cortex-m4", format!("libguest_{name}.a"), "app.a"),
        BuildTarget::Thumb1(_) => (THUMB1, "staticlib", "cortex-m0plus", format!("libguest_{name}.a"), "app.a"),
        BuildTarget::Riscv(_) => (RV32IMC, "staticlib", "generic-rv32", format!("libguest_{name}.a"), "app.a"),
        BuildTarget::Aarch64 | BuildTarget::Aarch64Scalar => {
            (AARCH64, "staticlib", "generic", format!("libguest_{name}.a"), "app.a")
        }
        BuildTarget::X64 => (X64, "staticlib", "x86-64-v3", format!("libguest_{name}.a"), "app.a"),
    };
    let own_flags: &[&str] = match target {
        BuildTarget::Wasm
        | BuildTarget::WasmWithoutExceptions
        | BuildTarget::WasmSimd
        | BuildTarget::Arm(_)
        | BuildTarget::Thumb1(_) => &[],
        BuildTarget::Riscv(_) if level == Level::Size => &["-Ctarget-feature=+save-restore"],
        BuildTarget::Riscv(_) => &[],
        BuildTarget::Aarch64 | BuildTarget::X64 => &[PORTABLE],
        BuildTarget::Aarch64Scalar => &[PORTABLE, "-Cno-vectorize-loops", "-Cno-vectorize-slp"],
    };
    let workspace = repository("tools/bench/programs/rust");
    let (manifest, source) = (format!("{name}/Cargo.toml"), format!("{name}/src/lib.rs"));
    let own_files = ["Cargo.toml", "Cargo.lock", "support/src/lib.rs", &manifest, &source];
    let own_files = own_files.iter().map(|file| read(&workspace.join(file))).collect::<Result<Vec<_>>>()?;
    let toolchain = Toolchain::get()?;
    let cargo = format!("cargo rustc --locked --release --package guest-{name} --target {triple} --crate-type {kind}");
    let is_installed =
        toolchain.has_targets && ![THUMB1, RV32IMC].contains(&triple) && (triple != AARCH64 || toolchain.has_aarch64);
    let inputs = (own_files, &toolchain.version, is_installed, &cargo, cpu, own_flags, level, HIDE_ROUTINES);
    let folder = cache.entry(entry, inputs, |folder| {
        // Builds for one triple with other flags would overwrite each other's products.
        let suffix = if target == BuildTarget::Aarch64Scalar { "-scalar" } else { "" };
        let target_folder = cache.root.join(format!("cargo{level}{suffix}"));
        let mut cargo = command(&cargo);
        // Panic messages hold paths, and the size of the data must not depend on where the sources lie.
        let remap = |from: &Path, to: &str| format!("--remap-path-prefix={}={to}", from.display());
        let mut flags = vec![format!("-Ctarget-cpu={cpu}"), remap(&user_folder("CARGO_HOME", ".cargo")?, "cargo")];
        flags.extend(own_flags.iter().copied().map(String::from));
        if !is_installed {
            flags.push(remap(&toolchain.build_libraries_in(&mut cargo, cache)?, "library"));
        }
        cargo
            .current_dir(&workspace)
            .env("CARGO_TARGET_DIR", &target_folder)
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", level.letter())
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .call()?;
        fs::copy(target_folder.join(triple).join("release").join(built), folder.join(product))?;
        if let BuildTarget::Arm(NativeBuild::RustcWithGnuLibraries)
        | BuildTarget::Thumb1(NativeBuild::RustcWithGnuLibraries)
        | BuildTarget::Riscv(NativeBuild::RustcWithGnuLibraries) = target
        {
            command(HIDE_ROUTINES).arg(folder.join(product)).call()?;
        }
        Ok(())
    })?;
    Ok(folder.join(product))
}
