//! The list of programs, and the ways to build one.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::cache::Cache;
use crate::f16::Conversion;
use crate::host::{read_text, repository};
use crate::{c_guest, rust_guest};

#[derive(Clone, Copy, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Level {
    #[value(name = "2")]
    Speed,
    #[value(name = "s")]
    Size,
}

impl Level {
    pub const ALL: [Self; 2] = [Self::Speed, Self::Size];

    /// What follows `-O`, for clang, rustc and planish alike.
    pub fn letter(self) -> &'static str {
        match self {
            Self::Speed => "2",
            Self::Size => "s",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "-O{}", self.letter())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BuildTarget {
    Wasm,
    /// The same, but `longjmp` traps. wasm2c and Wasmtime get this, since neither takes the exceptions that clang 19 emits.
    WasmWithoutExceptions,
    /// That, with `-msimd128`.
    WasmSimd,
    Arm(NativeBuild),
    Thumb1(NativeBuild),
    Riscv(NativeBuild),
    Aarch64,
    /// With vectorization off.
    Aarch64Scalar,
    X64,
}

impl BuildTarget {
    pub fn name(self) -> String {
        match self {
            Self::Wasm => "wasm".into(),
            Self::WasmWithoutExceptions => "wasm-without-exceptions".into(),
            Self::WasmSimd => "wasm-simd".into(),
            Self::Arm(build) => format!("native-{}", build.name()),
            Self::Thumb1(build) => format!("cortex-m0-{}", build.name()),
            Self::Riscv(build) => format!("rv32imc-{}", build.name()),
            Self::Aarch64 => "aarch64".into(),
            Self::Aarch64Scalar => "aarch64-scalar".into(),
            Self::X64 => "x86-64".into(),
        }
    }
}

/// A way to build a program natively for a microcontroller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NativeBuild {
    Clang,
    Gcc,
    /// With the flags that the library's makers recommend.
    ClangRecommended,
    GccRecommended,
    Rustc,
    /// With the C library's and libgcc's routines in place of Rust's own, which are often slower.
    RustcWithGnuLibraries,
}

impl NativeBuild {
    pub fn name(self) -> &'static str {
        match self {
            Self::Clang => "clang",
            Self::Gcc => "gcc",
            Self::ClangRecommended => "clang+",
            Self::GccRecommended => "gcc+",
            Self::Rustc => "rustc",
            Self::RustcWithGnuLibraries => "rustc+",
        }
    }

    pub fn is_gcc(self) -> bool {
        matches!(self, Self::Gcc | Self::GccRecommended)
    }

    pub fn is_recommended(self) -> bool {
        matches!(self, Self::ClangRecommended | Self::GccRecommended)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Set {
    Core,
    Wider,
    Firmware,
    /// These need SIMD.
    Ggml,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    pub name: String,
    pub set: Set,
    #[serde(default)]
    pub quick: bool,
    /// The flags that fit the guest into a board's RAM.
    #[serde(default)]
    pub ram: String,
    /// The half-float idiom that the program is there to measure.
    pub conversion: Option<Conversion>,
    source: Source,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Source {
    C(c_guest::Recipe),
    Rust(String),
}

impl Program {
    /// The programs that need no SIMD.
    pub fn all() -> Result<Vec<Self>> {
        Ok(Self::listed()?.into_iter().filter(|program| program.set != Set::Ggml).collect())
    }

    /// Those that clang builds with SIMD.
    pub fn with_simd() -> Result<Vec<Self>> {
        Ok(Self::listed()?.into_iter().filter(|program| matches!(program.source, Source::C(_))).collect())
    }

    fn listed() -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct List {
            program: Vec<Program>,
        }
        let list: List = toml::from_str(&read_text(&repository("tools/bench/programs/programs.toml"))?)?;
        Ok(list.program)
    }

    pub fn find<'a>(programs: &'a [Self], name: &str) -> Result<&'a Self> {
        programs.iter().find(|program| program.name == name).with_context(|| {
            let names = Vec::from_iter(programs.iter().map(|program| program.name.as_str()));
            format!("there is no program {name}; there are {}", names.join(", "))
        })
    }

    /// The native builds of which the best is the baseline on a microcontroller.
    pub fn native_builds(&self, level: Level) -> &'static [NativeBuild] {
        match &self.source {
            Source::C(recipe) => recipe.native_builds(level),
            Source::Rust(_) => &[NativeBuild::Rustc, NativeBuild::RustcWithGnuLibraries],
        }
    }

    /// The whole program as one module, or as one object or archive for a machine.
    pub fn build(&self, cache: &Cache, level: Level, target: BuildTarget) -> Result<PathBuf> {
        let jumps = matches!(&self.source, Source::C(recipe) if recipe.jumps());
        let target = if target == BuildTarget::WasmWithoutExceptions && !jumps { BuildTarget::Wasm } else { target };
        let entry = format!("{}{level}/{}", self.name, target.name());
        match &self.source {
            Source::C(recipe) => c_guest::build(cache, &entry, &self.name, recipe, level, target),
            Source::Rust(folder) => rust_guest::build(cache, &entry, folder, level, target),
        }
    }
}
