//! Builds a C program from its driver and a package's sources.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::cache::Cache;
use crate::core::Core;
use crate::host::{Call, command, read, repository};
use crate::package::Package;
use crate::program::{BuildTarget, Level, NativeBuild};

pub const COMMON: &str =
    "-w -DNDEBUG -ffunction-sections -fdata-sections -fomit-frame-pointer -fno-math-errno -ffp-contract=off";
const INTERNALIZE: &str = "opt-19 -passes=internalize,globaldce -internalize-public-api-list=run";
/// The last two exports show planish where the statics end.
const LINK_WASM: &str = "-nostartfiles -Wl,--no-entry,--strip-debug,--stack-first,-z,stack-size=32768 \
                         -Wl,--export=run,--export=__data_end,--export=__heap_base";
const JUMPS_BY_EXCEPTIONS: &str = "-mexception-handling -mllvm -wasm-enable-sjlj";
/// gcc takes a program for whole only in a final link, so this makes one and keeps the object that it generates.
const LINK_WHOLE: &str =
    "-flto -flto-partition=one -save-temps -nostdlib -Wl,--entry=run,--unresolved-symbols=ignore-all";

#[derive(Deserialize, Hash)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Recipe {
    package: Package,
    /// The folder in the package that `sources` and `include` start from.
    root: String,
    sources: Vec<String>,
    #[serde(default)]
    include: Vec<String>,
    /// The driver's headers besides support.h. Those in a folder take the place of the C library's or the package's.
    #[serde(default)]
    own_headers: Vec<String>,
    #[serde(default)]
    flags: Vec<String>,
    /// For every build but the native ones for the Cortex-M, which may use its own instructions.
    #[serde(default)]
    portable_flags: Vec<String>,
    /// What the library's makers advise for speed.
    #[serde(default)]
    recommended: Vec<String>,
}

impl Recipe {
    /// The native builds of which the best is the baseline.
    pub fn native_builds(&self, level: Level) -> &'static [NativeBuild] {
        if level == Level::Speed && !self.recommended.is_empty() {
            &[NativeBuild::Clang, NativeBuild::Gcc, NativeBuild::ClangRecommended, NativeBuild::GccRecommended]
        } else {
            &[NativeBuild::Clang, NativeBuild::Gcc]
        }
    }

    /// Whether the program calls `setjmp`.
    pub fn jumps(&self) -> bool {
        self.own_headers.iter().any(|header| header.ends_with("/setjmp.h"))
    }

    fn flags_for(&self, target: BuildTarget) -> impl Iterator<Item = &String> {
        let is_portable = !matches!(target, BuildTarget::Arm(_));
        self.flags.iter().chain(self.portable_flags.iter().filter(move |_| is_portable))
    }
}

/// The C compiler and its flags for the target.
fn compiler_for(target: BuildTarget, level: Level) -> String {
    match target {
        BuildTarget::Wasm | BuildTarget::WasmWithoutExceptions => {
            format!("clang-19 --target=wasm32-wasi -mbulk-memory -mnontrapping-fptoint {COMMON}")
        }
        BuildTarget::WasmSimd => format!("{} -msimd128", compiler_for(BuildTarget::Wasm, level)),
        BuildTarget::Aarch64 | BuildTarget::Aarch64Scalar => format!("clang-19 --target=aarch64-linux-gnu {COMMON}"),
        BuildTarget::X64 => format!("clang-19 --target=x86_64-linux-gnu -march=x86-64-v3 {COMMON}"),
        BuildTarget::Arm(build) => Core::CortexM4f.compiler(build, level),
        BuildTarget::Thumb1(build) => Core::CortexM0.compiler(build, level),
        BuildTarget::Riscv(build) => Core::Rv32imc.compiler(build, level),
    }
}

/// The same at a level, which goes first because it turns vectorization back on.
pub fn compiler_at(target: BuildTarget, level: Level) -> String {
    let scalar = if target == BuildTarget::Aarch64Scalar { " -fno-vectorize -fno-slp-vectorize" } else { "" };
    format!("{} {level}{scalar}", compiler_for(target, level))
}

/// Every build sees the whole program at once, so none gains by inlining across files.
pub fn build(
    cache: &Cache,
    entry: &str,
    name: &str,
    recipe: &Recipe,
    level: Level,
    target: BuildTarget,
) -> Result<PathBuf> {
    let programs = repository("tools/bench/programs");
    let driver = programs.join(format!("{name}.c"));
    let jumps = (target == BuildTarget::Wasm && recipe.jumps()).then(|| programs.join("setjmp"));
    let own_headers = recipe.own_headers.iter().map(String::as_str).chain(["support.h"]);
    let own_headers = own_headers.chain(jumps.iter().flat_map(|_| ["setjmp/setjmp.h", "setjmp/setjmp.c"]));
    let own_files = own_headers.map(|header| read(&programs.join(header))).chain([read(&driver)]);
    let mut compiler = compiler_at(target, level);
    if matches!(target, BuildTarget::Arm(build) | BuildTarget::Thumb1(build) | BuildTarget::Riscv(build) if build.is_recommended())
    {
        compiler = format!("{compiler} {}", recipe.recommended.join(" "));
    }
    if jumps.is_some() {
        compiler = format!("{compiler} {JUMPS_BY_EXCEPTIONS}");
    }
    let is_wasm = matches!(target, BuildTarget::Wasm | BuildTarget::WasmWithoutExceptions | BuildTarget::WasmSimd);
    // SQLite loads and stores some words as atomics. Without the A extension, only gcc would do that in line.
    if matches!(target, BuildTarget::Riscv(build) if !build.is_gcc()) && name == "sqlite" {
        compiler += " -Xclang -target-feature -Xclang +forced-atomics";
    }
    let inputs = (recipe, own_files.collect::<Result<Vec<_>>>()?, &compiler, INTERNALIZE, LINK_WASM, LINK_WHOLE);
    let folder = cache.entry(entry, inputs, |folder| {
        let root = recipe.package.fetch(&cache.for_downloads())?.join(&recipe.root);
        let own_folders = recipe.own_headers.iter().filter_map(|header| Some(programs.join(header.split_once('/')?.0)));
        let mut includes = Vec::from_iter([&root].into_iter().chain(&jumps).cloned());
        includes.extend(own_folders.chain(recipe.include.iter().map(|include| root.join(include))));
        let mut parts = Vec::new();
        for source in [driver].into_iter().chain(recipe.sources.iter().map(|source| root.join(source))) {
            let part = folder.join(format!("{}.o", parts.len()));
            let mut compile = command(&compiler);
            for include in &includes {
                compile.arg("-I").arg(include);
            }
            compile.args(recipe.flags_for(target)).args(["-flto", "-c"]).arg(source).writing(&part).call()?;
            parts.push(part);
        }
        let object = folder.join("app.o");
        match target {
            BuildTarget::Arm(build) | BuildTarget::Thumb1(build) | BuildTarget::Riscv(build) if build.is_gcc() => {
                join_with_gcc(&compiler, &parts, &object)?
            }
            _ => join_with_clang(&compiler, &parts, &object)?,
        }
        if is_wasm {
            // With a level, clang would also run any wasm-opt that it finds.
            let link = format!("{} {LINK_WASM}", compiler_for(target, level));
            // Only the code generator calls these, so they cannot be among the whole program.
            let mut objects = vec![object];
            if let Some(jumps) = &jumps {
                objects.push(folder.join("setjmp.o"));
                command(&compiler).arg("-c").arg(jumps.join("setjmp.c")).writing(&objects[1]).call()?;
            }
            command(&link).args(objects).writing(folder.join("app.wasm")).call()?;
        }
        Ok(())
    })?;
    Ok(folder.join(if is_wasm { "app.wasm" } else { "app.o" }))
}

fn join_with_clang(compiler: &str, parts: &[PathBuf], object: &Path) -> Result<()> {
    let whole = object.with_extension("bc");
    command("llvm-link-19").args(parts).writing(&whole).call()?;
    command(INTERNALIZE).arg(&whole).writing(&whole).call()?;
    command(compiler).arg("-c").arg(&whole).writing(object).call().map(drop)
}

fn join_with_gcc(compiler: &str, parts: &[PathBuf], object: &Path) -> Result<()> {
    command(&format!("{compiler} {LINK_WHOLE}")).args(parts).writing(object.with_file_name("whole")).call()?;
    Ok(fs::rename(object.with_file_name("whole.ltrans0.ltrans.o"), object)?)
}
