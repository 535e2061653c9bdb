//! Builds a C program from its driver and a package's sources.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::cache::Cache;
use crate::host::{Call, command, read, repository, user_folder};
use crate::program::{BuildTarget, Level};

pub const CPU: &str = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16";
pub const COMMON: &str =
    "-w -DNDEBUG -ffunction-sections -fdata-sections -fomit-frame-pointer -fno-math-errno -ffp-contract=off";
const INTERNALIZE: &str = "opt-19 -passes=internalize,globaldce -internalize-public-api-list=run";
const LINK_WASM: &str = "-nostartfiles -Wl,--no-entry,--export=run,--strip-debug,--stack-first,-z,stack-size=32768";

#[derive(Deserialize, Hash)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Recipe {
    package: Package,
    /// The folder in the package that `sources` and `include` start from.
    root: String,
    sources: Vec<String>,
    #[serde(default)]
    include: Vec<String>,
    /// Headers beside the driver that take the place of the C library's.
    #[serde(default)]
    own_headers: Vec<String>,
    #[serde(default)]
    flags: Vec<String>,
}

#[derive(Deserialize, Hash)]
#[serde(rename_all = "lowercase")]
enum Package {
    /// `NAME@VERSION`
    Crate(String),
    /// `NAME==VERSION`
    Pypi(String),
}

pub fn clang(target: BuildTarget) -> String {
    match target {
        BuildTarget::Wasm => format!("clang-19 --target=wasm32-wasi -mbulk-memory -mnontrapping-fptoint {COMMON}"),
        BuildTarget::WasmSimd => format!("{} -msimd128", clang(BuildTarget::Wasm)),
        BuildTarget::Aarch64 => {
            format!("clang-19 --target=aarch64-linux-gnu -fno-vectorize -fno-slp-vectorize {COMMON}")
        }
        BuildTarget::Arm => format!(
            "clang-19 --target=thumbv7em-none-eabihf {CPU} {COMMON} -meabi gnu -isystem /usr/lib/arm-none-eabi/include"
        ),
    }
}

/// Both targets see the whole program at once, so neither gains by inlining across files.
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
    let own_headers = Vec::from_iter(recipe.own_headers.iter().map(|header| programs.join(header)));
    let support = programs.join("support.h");
    let own_files = [&driver, &support].into_iter().chain(&own_headers).map(|path| read(path));
    let compiler = format!("{} {level}", clang(target));
    let inputs = (recipe, own_files.collect::<Result<Vec<_>>>()?, &compiler, INTERNALIZE, LINK_WASM);
    let folder = cache.entry(entry, inputs, |folder| {
        let root = recipe.package.fetch(&cache.for_downloads())?.join(&recipe.root);
        let mut includes = vec![root.clone()];
        includes.extend(own_headers.iter().filter_map(|header| header.parent().map(Path::to_owned)));
        includes.extend(recipe.include.iter().map(|include| root.join(include)));
        let mut parts = Vec::new();
        for source in [driver].into_iter().chain(recipe.sources.iter().map(|source| root.join(source))) {
            let part = folder.join(format!("{}.bc", parts.len()));
            let mut compile = command(&compiler);
            for include in &includes {
                compile.arg("-I").arg(include);
            }
            compile.args(&recipe.flags).args(["-flto", "-c"]).arg(source).writing(&part).call()?;
            parts.push(part);
        }
        let (whole, object) = (folder.join("app.bc"), folder.join("app.o"));
        command("llvm-link-19").args(parts).writing(&whole).call()?;
        command(INTERNALIZE).arg(&whole).writing(&whole).call()?;
        command(&compiler).arg("-c").arg(&whole).writing(&object).call()?;
        if let BuildTarget::Wasm | BuildTarget::WasmSimd = target {
            // With a level, clang would also run any wasm-opt that it finds.
            let link = format!("{} {LINK_WASM}", clang(target));
            command(&link).arg(&object).writing(folder.join("app.wasm")).call()?;
        }
        Ok(())
    })?;
    Ok(folder.join(match target {
        BuildTarget::Wasm | BuildTarget::WasmSimd => "app.wasm",
        BuildTarget::Arm | BuildTarget::Aarch64 => "app.o",
    }))
}

impl Package {
    /// The folder of the unpacked package.
    fn fetch(&self, downloads: &Cache) -> Result<PathBuf> {
        match self {
            Self::Crate(package) => {
                // Outside any workspace, whose lock file cargo would consult.
                fs::create_dir_all(&downloads.root)?;
                command("cargo info").arg(package).current_dir(&downloads.root).call()?;
                unpacked_crate(&package.replace('@', "-"))
            }
            Self::Pypi(package) => {
                let (name, version) = package.split_once("==").context("a PyPI package is NAME==VERSION")?;
                let stem = format!("{name}-{version}");
                let folder = downloads.entry(name, package, |folder| {
                    let download = format!("python3 -m pip download --no-deps --no-binary {name} {package}");
                    command(&download).current_dir(folder).call()?;
                    command(&format!("tar -xzf {stem}.tar.gz")).current_dir(folder).call().map(drop)
                })?;
                Ok(folder.join(stem))
            }
        }
    }
}

/// Finds `NAME-VERSION` among cargo's sources. The folder's name may go on with `+BUILD`.
fn unpacked_crate(stem: &str) -> Result<PathBuf> {
    let mut found = Vec::new();
    for registry in fs::read_dir(user_folder("CARGO_HOME", ".cargo")?.join("registry/src"))? {
        for folder in fs::read_dir(registry?.path())? {
            let folder = folder?;
            if folder.file_name().to_string_lossy().split('+').next() == Some(stem) {
                found.push(folder.path());
            }
        }
    }
    found.into_iter().min().with_context(|| format!("cargo did not unpack {stem}"))
}
