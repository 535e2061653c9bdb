//! Builds and measures programs by each route, which is one way from source to machine code, and checks that each gives
//! the native result.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::cache::{Cache, empty_folder};
use crate::firmware::{FIRMWARE, FirmwareMeter, Score, check_stack, harness};
use crate::host::{Call, command, read_text, target_folder};
use crate::program::{BuildTarget, Level, Program, Set};
use crate::wasm2c;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Route {
    Native,
    Wasm2c,
    Tuned,
    Planish,
    /// planish with `--bounds none`
    Unchecked,
    /// planish with `--bounds guard`
    Guard,
    /// planish with `--fuel`
    Fuel,
    /// planish with `-g`
    Debug,
}

impl Route {
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Wasm2c => "wasm2c",
            Self::Tuned => "tuned",
            Self::Planish => "planish",
            Self::Unchecked => "unchecked",
            Self::Guard => "guard",
            Self::Fuel => "fuel",
            Self::Debug => "debug",
        }
    }

    /// What it adds to `planish compile`, if it is one of planish's.
    pub fn flags(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Native | Self::Wasm2c | Self::Tuned => None,
            Self::Planish => Some(&[]),
            Self::Unchecked => Some(&["--bounds", "none"]),
            Self::Guard => Some(&["--bounds", "guard"]),
            Self::Fuel => Some(&["--fuel"]),
            Self::Debug => Some(&["-g"]),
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

pub struct Compiler {
    pub binary: PathBuf,
    pub flags: Vec<String>,
}

pub struct CortexMBench {
    pub cache: Cache,
    pub meter: FirmwareMeter,
    /// Absent when only peers run.
    pub compiler: Option<Compiler>,
}

impl CortexMBench {
    /// A row or an error for each program, in order. The native route always runs, since it gives the right result.
    pub fn race(&self, programs: &[&Program], level: Level, routes: &[Route]) -> Vec<Result<Row>> {
        let row = |program: &&Program| self.row(program, level, routes).context(format!("{} {level}", program.name));
        // A fresh run compares compile times, so each compiler has the machine to itself.
        if self.cache.fresh {
            programs.iter().map(row).collect()
        } else {
            programs.par_iter().with_max_len(1).map(row).collect()
        }
    }

    fn row(&self, program: &Program, level: Level, routes: &[Route]) -> Result<Row> {
        let wasm = program.build(&self.cache, level, BuildTarget::Wasm)?;
        let measure =
            |route: Route| self.measure(program, &wasm, level, route).context(format!("route {}", route.name()));
        let native = measure(Route::Native)?;
        let expected = native.score.result;
        ensure!(expected != 0, "the native program reports failure");
        let mut measurements = Vec::new();
        for &route in routes.iter().filter(|&&route| route != Route::Native) {
            let measurement = measure(route)?;
            let (name, result, firmware) = (route.name(), measurement.score.result, measurement.firmware.display());
            ensure!(result == expected, "route {name} gives {result:08x}, not {expected:08x}: {firmware}");
            measurements.push(measurement);
        }
        Ok(Row { name: program.name.clone(), set: program.set, wasm, native, measurements })
    }

    fn measure(&self, program: &Program, wasm: &Path, level: Level, route: Route) -> Result<Measurement> {
        let entry = format!("{}{level}/{}", program.name, route.name());
        let (object, glue, seconds) = match route {
            Route::Native => (program.build(&self.cache, level, BuildTarget::Arm)?, harness("native.h")?, None),
            Route::Wasm2c | Route::Tuned => {
                let built = wasm2c::build(&self.cache, &entry, wasm, level, route == Route::Tuned)?;
                (built.object, built.glue, built.seconds.filter(|_| self.cache.fresh))
            }
            Route::Planish | Route::Unchecked | Route::Guard | Route::Fuel | Route::Debug => {
                return self.planish(&entry, wasm, level, route);
            }
        };
        let (score, folder) = self.meter.measure_cached(&self.cache, &format!("{entry}-firmware"), &glue, &object)?;
        Ok(Measurement { route, score, object, firmware: folder.join(FIRMWARE), seconds, peak_megabytes: None })
    }

    fn planish(&self, entry: &str, wasm: &Path, level: Level, route: Route) -> Result<Measurement> {
        let compiler = self.compiler.as_ref().context("this route needs the compiler")?;
        let folder = target_folder()?.join("race").join(entry);
        empty_folder(&folder)?;
        let (object, usage) = (folder.join("app.o"), folder.join("peak-kibibytes"));
        let mut compile = command("time --format=%M");
        compile.writing(&usage).arg(&compiler.binary).arg("compile").arg(wasm).writing(&object);
        compile.args(["--target", "cortex-m4f", "--name", "app", &level.to_string()]).args(&compiler.flags);
        compile.args(route.flags().unwrap_or_default());
        let began = Instant::now();
        compile.call_as("planish").with_context(|| format!("compiling {}", wasm.display()))?;
        let seconds = Some(began.elapsed().as_secs_f64());
        let peak_megabytes = Some(read_text(&usage)?.trim().parse::<f64>()? * 1024.0 / 1e6);
        let firmware = folder.join(FIRMWARE);
        let score = self.meter.measure(&folder, &harness("planish.h")?, &object);
        let score = score.with_context(|| firmware.display().to_string())?;
        check_stack(&folder, &object)?;
        Ok(Measurement { route, score, object, firmware, seconds, peak_megabytes })
    }
}

#[cfg(test)]
impl Row {
    /// A row with made-up cycles and bytes, the native route's first.
    pub fn example(name: &str, set: Set, figures: &[(Route, u64, u64)]) -> Self {
        let mut measurements = figures.iter().map(|&(route, cycles, bytes)| Measurement {
            route,
            score: Score { instructions: 1, cycles, bytes, result: 1 },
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
            measurements: measurements.collect(),
        }
    }
}
