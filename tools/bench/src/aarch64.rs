//! Races planish against native code on AArch64 Linux, in executed instructions.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use planish_meter::Meter;
use rayon::prelude::*;

use crate::cache::Cache;
use crate::compiler::Compiler;
use crate::firmware::{METER_SOURCES, Score, TIME_LIMIT, harness, seeded};
use crate::host::{package_versions, read, read_text, target_folder};
use crate::linux::{AARCH64, EXECUTABLE};
use crate::program::{BuildTarget, Level, Program};
use crate::race::{Measurement, Route, Row};
use crate::table::{Column, Figure, Table};
use crate::{Arguments, docs, f16, inspect};

/// The packages whose versions decide the figures, besides those of the other race.
const TOOLCHAIN: [&str; 3] = ["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"];

struct Aarch64Bench<'a> {
    cache: Cache,
    meter: Meter,
    versions: Vec<String>,
    compiler: Option<&'a Compiler>,
    seed: u32,
    /// Which kind of module to build.
    wasm: BuildTarget,
}

pub fn run(arguments: &Arguments, programs: &[Program], cache: Cache, compiler: Option<&Compiler>) -> Result<()> {
    ensure!(!matches!(arguments.route, Route::Wasm2c | Route::Tuned), "this race has no wasm2c routes");
    let wasm = if arguments.simd { BuildTarget::WasmSimd } else { BuildTarget::Wasm };
    let bench = Aarch64Bench {
        cache,
        meter: Meter::new()?,
        versions: package_versions(&TOOLCHAIN, &[])?,
        compiler,
        seed: arguments.seed,
        wasm,
    };
    if let Some(name) = arguments.inspected() {
        let row = bench.row(Program::find(programs, name)?, arguments.level, &[arguments.route])?;
        let measurement = row.measurement(arguments.route).context("the route did not run")?;
        let profile = bench.meter.run_linux(&measurement.firmware, TIME_LIMIT)?.profile;
        return Ok(io::stdout().write_all(inspect::report(&profile, arguments.annotate.get(1))?.as_bytes())?);
    }

    if arguments.simd {
        return bench.compare_f16(arguments, &crate::chosen(arguments, programs));
    }
    let mut routes = if arguments.peers { vec![] } else { vec![Route::Planish, Route::Guard] };
    routes.extend((arguments.bounds.is_some() || arguments.write_docs).then_some(Route::Unchecked));
    let ratios = routes.iter().map(|&route| Column::Ratio(Figure::Instructions, route));
    let ratios = Vec::from_iter(ratios.chain(routes.iter().take(2).map(|&route| Column::OverVectorized(route))));
    routes.push(Route::Vectorized);
    let chosen = crate::chosen(arguments, programs).into_par_iter().with_max_len(1);
    let row = |program: &Program| bench.row(program, arguments.level, &routes).context(program.name.clone());
    let rows: Vec<Row> = chosen.map(row).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
    let counts =
        [Route::Native, Route::Vectorized, Route::Planish].map(|route| Column::Count(Figure::Instructions, route));
    let table = Table::new(&rows, programs, ratios.into_iter().chain(counts));
    if arguments.write_docs {
        return bench.write_docs("aarch64", &table);
    }
    if arguments.paths {
        rows.iter().try_for_each(crate::print_paths)?;
    }
    Ok(io::stdout().write_all(table.plain().as_bytes())?)
}

impl Aarch64Bench<'_> {
    fn write_docs(&self, part: &str, table: &Table) -> Result<()> {
        docs::write_part(part, &format!("{}\nMeasured with {}.\n", table.markdown(), self.versions.join(", ")))
    }

    /// Counts each program's instructions with the half-float rewrites, and without.
    fn compare_f16(&self, arguments: &Arguments, programs: &[&Program]) -> Result<()> {
        let line = |program: &&Program| self.f16_line(program, arguments.level).context(program.name.clone());
        let counts = ["planish", "no rewrites", "native"].map(|route| [route, "instructions"]);
        let titles = [["", "program"], ["with over", "without"]].into_iter().chain(counts).collect();
        let table = Table { titles, lines: programs.iter().map(line).collect::<Result<_>>()? };
        io::stdout().write_all(table.plain().as_bytes())?;
        if arguments.write_docs { self.write_docs("aarch64 halves", &table) } else { Ok(()) }
    }

    fn f16_line(&self, program: &Program, level: Level) -> Result<Vec<String>> {
        let compiler = self.compiler.context("this race needs the compiler")?;
        let mnemonic = program.conversion.context("it has no half-floats")?.on_aarch64();
        let row = self.row(program, level, &[Route::Planish])?;
        let rewritten = row.measurement(Route::Planish).context("the route did not run")?;
        let folder = rewritten.object.parent().context("the object lies in no folder")?;
        f16::require(compiler, &row.wasm, AARCH64.name, level, mnemonic, folder)?;
        let flags = ["--disable-pass", "recognize-f16"];
        let kept = self.planish(&folder.join("software"), &row.wasm, level, &flags, Route::Planish)?;
        ensure!(kept.score.result == row.native.score.result, "the result is wrong without the rewrites");
        let vectorized = self.native(program, level, Route::Vectorized)?;
        let counts = [rewritten, &kept, &vectorized].map(|measurement| measurement.score.instructions);
        let ratio = format!("{:.3}", counts[0] as f64 / counts[1] as f64);
        Ok([program.name.clone(), ratio].into_iter().chain(counts.map(|count| count.to_string())).collect())
    }

    /// The native route always runs, since it gives the right result.
    fn row(&self, program: &Program, level: Level, routes: &[Route]) -> Result<Row> {
        let (wasm, native) =
            (program.build(&self.cache, level, self.wasm)?, self.native(program, level, Route::Native)?);
        let expected = native.score.result;
        ensure!(expected != 0, "the native program reports failure");
        let mut measurements = Vec::new();
        for &route in routes.iter().filter(|&&route| route != Route::Native) {
            let folder = target_folder()?.join(format!("race/{}{level}/aarch64-{}", program.name, route.name()));
            let measurement = if route.is_ours() {
                self.planish(&folder, &wasm, level, &[], route)?
            } else {
                self.native(program, level, route)?
            };
            let (name, result, path) = (route.name(), measurement.score.result, measurement.firmware.display());
            ensure!(result == expected, "route {name} gives {result:08x}, not {expected:08x}: {path}");
            measurements.push(measurement);
        }
        Ok(Row { name: program.name.clone(), set: program.set, wasm, native, native_build: None, measurements })
    }

    /// The native route is scalar, as the module is.
    fn native(&self, program: &Program, level: Level, route: Route) -> Result<Measurement> {
        let target = if route == Route::Vectorized { BuildTarget::Aarch64 } else { BuildTarget::Aarch64Scalar };
        let (object, glue) = (program.build(&self.cache, level, target)?, seeded(&harness("native.h")?, self.seed));
        let inputs = (&self.versions, METER_SOURCES, AARCH64.linker, harness("linux.c")?, &glue, read(&object)?);
        let folder =
            self.cache.entry(&format!("{}{level}/{}-score", program.name, target.name()), inputs, |folder| {
                Ok(fs::write(folder.join("score.toml"), toml::to_string(&self.measure(folder, &glue, &object)?)?)?)
            })?;
        Ok(measurement(route, toml::from_str(&read_text(&folder.join("score.toml"))?)?, object, &folder))
    }

    fn planish(&self, folder: &Path, wasm: &Path, level: Level, flags: &[&str], route: Route) -> Result<Measurement> {
        let compiler = self.compiler.context("this route needs the compiler")?;
        let flags = [flags, route.flags().unwrap_or_default()].concat();
        let object = AARCH64.compile(compiler, folder, wasm, level, &flags)?;
        Ok(measurement(
            route,
            self.measure(folder, &seeded(&harness("planish.h")?, self.seed), &object)?,
            object,
            folder,
        ))
    }

    /// Counts every instruction, the C library's too, so that both sides are charged for the routines that they call.
    fn measure(&self, folder: &Path, glue: &str, code: &Path) -> Result<Score> {
        Score::of(&AARCH64.run(&self.meter, folder, glue, code)?, 0)
    }
}

fn measurement(route: Route, score: Score, object: PathBuf, folder: &Path) -> Measurement {
    Measurement { route, score, object, firmware: folder.join(EXECUTABLE), seconds: None, peak_megabytes: None }
}
