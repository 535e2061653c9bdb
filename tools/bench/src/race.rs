//! Builds and measures programs by each route, which is one way from source to machine code, and checks that each gives
//! the native result.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use crate::cache::{Cache, empty_folder};
use crate::compiler::Compiler;
use crate::core::Core;
use crate::firmware::{FIRMWARE, FirmwareMeter, Score, harness};
use crate::host::{Call, command, read_text, target_folder};
use crate::program::{BuildTarget, Level, NativeBuild, Program, Set};
use crate::{images, wasm2c};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Route {
    Native,
    /// Native code with vectorization on, on AArch64
    Vectorized,
    Wasm2c,
    Tuned,
    Planish,
    /// planish with `--bounds none`
    Unchecked,
    /// planish with `--bounds guard`
    Guard,
    /// planish with `--fuel`
    Fuel,
    /// planish with `--suspend`
    Suspend,
    /// planish with `--fuel` and `--suspend`
    FuelAndSuspend,
    /// planish with `-g`
    Debug,
    /// planish with `--sparse`, in just the RAM that `planish run` says the program needs
    Sparse,
    /// planish with `--emit image`
    Image,
}

impl Route {
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Vectorized => "vectorized",
            Self::Wasm2c => "wasm2c",
            Self::Tuned => "tuned",
            Self::Planish => "planish",
            Self::Unchecked => "unchecked",
            Self::Guard => "guard",
            Self::Fuel => "fuel",
            Self::Suspend => "suspend",
            Self::FuelAndSuspend => "fuel-and-suspend",
            Self::Debug => "debug",
            Self::Sparse => "sparse",
            Self::Image => "image",
        }
    }

    /// What it adds to `planish compile`, if it is one of planish's.
    pub fn flags(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Native | Self::Vectorized | Self::Wasm2c | Self::Tuned => None,
            Self::Planish | Self::Sparse => Some(&[]),
            Self::Unchecked => Some(&["--bounds", "none"]),
            Self::Guard => Some(&["--bounds", "guard"]),
            Self::Fuel => Some(&["--fuel"]),
            Self::Suspend => Some(&["--suspend"]),
            Self::FuelAndSuspend => Some(&["--fuel", "--suspend"]),
            Self::Debug => Some(&["-g"]),
            Self::Image => Some(&["--emit", "image"]),
        }
    }

    pub fn is_ours(self) -> bool {
        self.flags().is_some()
    }
}

/// One program on one route.
pub struct Measurement {
    pub route: Route,
    pub score: Score,
    pub object: PathBuf,
    pub firmware: PathBuf,
    /// From module to object, if that was timed in this run.
    pub seconds: Option<f64>,
    pub peak_megabytes: Option<f64>,
}

/// One program on every route that was asked for.
pub struct Row {
    pub name: String,
    pub set: Set,
    pub wasm: PathBuf,
    pub native: Measurement,
    /// The best of the native builds, where there was a choice.
    pub native_build: Option<NativeBuild>,
    pub measurements: Vec<Measurement>,
}

impl Row {
    pub fn measurement(&self, route: Route) -> Option<&Measurement> {
        self.all_measurements().find(|measurement| measurement.route == route)
    }

    pub fn all_measurements(&self) -> impl Iterator<Item = &Measurement> {
        [&self.native].into_iter().chain(&self.measurements)
    }
}

pub struct FirmwareBench<'a> {
    pub cache: Cache,
    pub meter: FirmwareMeter,
    /// Absent when only peers run.
    pub compiler: Option<&'a Compiler>,
    /// Whether to try every native build. One is enough to give the right result.
    pub wants_best_native: bool,
    /// Whether planish gets each program's own flags for RAM.
    pub fits_ram: bool,
    /// Whether compile times are compared, for which the wasm2c route is built again.
    pub is_timed: bool,
}

impl FirmwareBench<'_> {
    /// A row or an error for each program, in order. The native route always runs, since it gives the right result.
    pub fn race(&self, programs: &[&Program], level: Level, routes: &[Route]) -> Vec<Result<Row>> {
        let row = |program: &&Program| self.row(program, level, routes).context(format!("{} {level}", program.name));
        // Each compiler that is timed has the machine to itself.
        if self.is_timed {
            programs.iter().map(row).collect()
        } else {
            programs.par_iter().with_max_len(1).map(row).collect()
        }
    }

    fn row(&self, program: &Program, level: Level, routes: &[Route]) -> Result<Row> {
        let wasm = program.build(&self.cache, level, BuildTarget::Wasm)?;
        let (native_build, native) = self.best_native(program, level)?;
        let expected = native.score.result;
        let mut measurements = Vec::new();
        for &route in routes.iter().filter(|&&route| route != Route::Native) {
            let measurement = self.measure(program, &wasm, level, route).context(format!("route {}", route.name()))?;
            let (name, result, firmware) = (route.name(), measurement.score.result, measurement.firmware.display());
            ensure!(result == expected, "route {name} gives {result:08x}, not {expected:08x}: {firmware}");
            measurements.push(measurement);
        }
        Ok(Row {
            name: program.name.clone(),
            set: program.set,
            wasm,
            native,
            native_build: Some(native_build),
            measurements,
        })
    }

    /// The quickest native build at `-O2`, and the smallest at `-Os`. All must agree on the result.
    fn best_native(&self, program: &Program, level: Level) -> Result<(NativeBuild, Measurement)> {
        let builds = program.native_builds(level);
        let mut natives: Vec<(NativeBuild, Measurement)> = Vec::new();
        for &build in if self.wants_best_native { builds } else { &builds[..1] } {
            let native = self.native(program, level, build).context(format!("the native build by {}", build.name()))?;
            let (result, firmware) = (native.score.result, native.firmware.display());
            ensure!(result != 0, "the native program reports failure: {firmware}");
            ensure!(
                natives.iter().all(|(_, other)| other.score.result == result),
                "native builds disagree: {firmware}"
            );
            natives.push((build, native));
        }
        let cost = |(_, native): &(NativeBuild, Measurement)| match level {
            Level::Speed => (native.score.cycles, native.score.bytes),
            Level::Size => (native.score.bytes, native.score.cycles),
        };
        natives.into_iter().min_by_key(cost).context("there is no native build")
    }

    fn native(&self, program: &Program, level: Level, build: NativeBuild) -> Result<Measurement> {
        let target = self.meter.core.native(build);
        let (entry, object) =
            (format!("{}{level}/{}", program.name, target.name()), program.build(&self.cache, level, target)?);
        self.peer(&entry, Route::Native, object, &harness("native.h")?)
    }

    fn measure(&self, program: &Program, wasm: &Path, level: Level, route: Route) -> Result<Measurement> {
        let suffix =
            if self.meter.core == Core::CortexM4f { String::new() } else { format!("-{}", self.meter.core.name()) };
        let entry = format!("{}{level}/{}{suffix}", program.name, route.name());
        match route {
            Route::Native | Route::Vectorized => bail!("it does not start from the module"),
            Route::Wasm2c | Route::Tuned => {
                let cache = Cache { fresh: self.is_timed && route == Route::Wasm2c, ..self.cache.clone() };
                let wasm = program.build(&self.cache, level, BuildTarget::WasmWithoutExceptions)?;
                let built = wasm2c::build(&cache, &entry, &wasm, self.meter.core, level, route == Route::Tuned)?;
                let seconds = built.seconds.filter(|_| cache.fresh);
                Ok(Measurement { seconds, ..self.peer(&entry, route, built.object, &built.glue)? })
            }
            Route::Planish
            | Route::Unchecked
            | Route::Guard
            | Route::Fuel
            | Route::Suspend
            | Route::FuelAndSuspend
            | Route::Debug
            | Route::Sparse
            | Route::Image => self.planish(&entry, program, wasm, level, route),
        }
    }

    fn peer(&self, entry: &str, route: Route, object: PathBuf, glue: &str) -> Result<Measurement> {
        let (score, folder) = self.meter.measure_cached(&self.cache, &format!("{entry}-firmware"), glue, &object)?;
        Ok(Measurement { route, score, object, firmware: folder.join(FIRMWARE), seconds: None, peak_megabytes: None })
    }

    pub fn planish(
        &self,
        entry: &str,
        program: &Program,
        wasm: &Path,
        level: Level,
        route: Route,
    ) -> Result<Measurement> {
        let compiler = self.compiler.context("this route needs the compiler")?;
        let folder = target_folder()?.join("race").join(entry);
        empty_folder(&folder)?;
        let object = if route == Route::Image { images::path_in(&folder) } else { folder.join("app.o") };
        let usage = folder.join("peak-kibibytes");
        let mut compile = compiler.command(wasm, &object, self.meter.core.name(), level);
        if route == Route::Sparse {
            compile.arg("--sparse").arg(compiler.sparse_size(wasm, level, self.meter.seed)?.to_string());
        } else if self.fits_ram {
            compile.args(program.ram.split_whitespace());
        }
        compile.args(route.flags().unwrap_or_default());
        let mut timed = command("time --format=%M");
        timed.writing(&usage).arg(compile.get_program()).args(compile.get_args());
        let began = Instant::now();
        compiler.run(&mut timed)?;
        let seconds = Some(began.elapsed().as_secs_f64());
        let peak_megabytes = Some(read_text(&usage)?.trim().parse::<f64>()? * 1024.0 / 1e6);
        let firmware = folder.join(FIRMWARE);
        let score = match route {
            Route::Image => images::loader(compiler, &object)
                .and_then(|(loader, glue)| Ok(self.meter.measure(&folder, &glue, &loader)?.0)),
            _ => self.meter.measure_planish(&folder, &object),
        };
        let score = score.with_context(|| firmware.display().to_string())?;
        Ok(Measurement { route, score, object, firmware, seconds, peak_megabytes })
    }
}

#[cfg(test)]
impl Row {
    /// A row with made-up cycles and bytes, the native route's first.
    pub fn example(name: &str, set: Set, figures: &[(Route, u64, u64)]) -> Self {
        let mut measurements = figures.iter().map(|&(route, cycles, bytes)| Measurement {
            route,
            score: Score { instructions: 1, cycles, bytes, ram: None, result: 1 },
            object: PathBuf::new(),
            firmware: PathBuf::new(),
            seconds: None,
            peak_megabytes: None,
        });
        Self {
            name: name.into(),
            set,
            wasm: PathBuf::new(),
            native: measurements.next().unwrap(),
            native_build: None,
            measurements: measurements.collect(),
        }
    }
}
