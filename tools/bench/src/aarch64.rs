//! Races planish against native code on AArch64 Linux, in executed instructions.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use planish_meter::{Meter, Run};
use rayon::prelude::*;

use crate::cache::{Cache, empty_folder};
use crate::firmware::{METER_SOURCES, Score, TIME_LIMIT, harness};
use crate::host::{Call, command, package_versions, read, read_text, repository, target_folder};
use crate::program::{Level, Program, Target};
use crate::race::{Compiler, Lap, Route, Row};
use crate::table::{Column, Figure, Table};
use crate::{Arguments, docs, halves, inspect};

/// The packages whose versions decide the figures, besides those of the other race.
const TOOLCHAIN: [&str; 3] = ["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"];
const LINKER: &str = "aarch64-linux-gnu-gcc -O2 -static -Wl,--gc-sections";
const EXECUTABLE: &str = "main.elf";

struct Track {
    cache: Cache,
    meter: Meter,
    versions: Vec<String>,
    compiler: Option<Compiler>,
    /// Which kind of module to build.
    wasm: Target,
}

pub fn run(arguments: &Arguments, programs: &[Program], cache: Cache, compiler: Option<Compiler>) -> Result<()> {
    ensure!(!matches!(arguments.route, Route::Wasm2c | Route::Tuned), "this race has no wasm2c routes");
    let wasm = if arguments.simd { Target::WasmSimd } else { Target::Wasm };
    let track = Track { cache, meter: Meter::new()?, versions: package_versions(&TOOLCHAIN, &[])?, compiler, wasm };
    if let Some(name) = arguments.profile.as_ref().or(arguments.annotate.first()) {
        let row = track.row(Program::find(programs, name)?, arguments.level, &[arguments.route])?;
        let lap = row.lap(arguments.route).context("the route did not run")?;
        let profile = track.meter.run_linux(&lap.firmware, TIME_LIMIT)?.profile;
        return Ok(io::stdout().write_all(inspect::report(&profile, arguments.annotate.get(1))?.as_bytes())?);
    }

    if arguments.simd {
        return track.compare_halves(arguments, &crate::chosen(arguments, programs));
    }
    let mut routes = if arguments.peers { vec![] } else { vec![Route::Planish, Route::Guard] };
    routes.extend((arguments.bounds.is_some() || arguments.write_docs).then_some(Route::Unchecked));
    let chosen = crate::chosen(arguments, programs).into_par_iter().with_max_len(1);
    let row = |program: &Program| track.row(program, arguments.level, &routes).context(program.name.clone());
    let rows: Vec<Row> = chosen.map(row).collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
    let counts = [Route::Native, Route::Planish].map(|route| Column::Count(Figure::Instructions, route));
    let columns = routes.iter().map(|&route| Column::Ratio(Figure::Instructions, route)).chain(counts);
    let table = Table::new(&rows, programs, columns);
    if arguments.write_docs {
        return track.write_docs("aarch64", &table);
    }
    if arguments.paths {
        rows.iter().try_for_each(crate::print_paths)?;
    }
    Ok(io::stdout().write_all(table.plain().as_bytes())?)
}

impl Track {
    fn write_docs(&self, part: &str, table: &Table) -> Result<()> {
        docs::write_part(part, &format!("{}\nMeasured with {}.\n", table.markdown(), self.versions.join(", ")))
    }

    /// Counts each program's instructions with the half-float rewrites, and without.
    fn compare_halves(&self, arguments: &Arguments, programs: &[&Program]) -> Result<()> {
        let line = |program: &&Program| self.halves_line(program, arguments.level).context(program.name.clone());
        let counts = ["planish", "no rewrites", "native"].map(|route| [route, "instructions"]);
        let titles = [["", "program"], ["with over", "without"]].into_iter().chain(counts).collect();
        let table = Table { titles, lines: programs.iter().map(line).collect::<Result<_>>()? };
        io::stdout().write_all(table.plain().as_bytes())?;
        if arguments.write_docs { self.write_docs("aarch64 halves", &table) } else { Ok(()) }
    }

    fn halves_line(&self, program: &Program, level: Level) -> Result<Vec<String>> {
        let compiler = self.compiler.as_ref().context("this race needs the compiler")?;
        let mnemonic = program.conversion.context("it has no half-floats")?.on_aarch64();
        let row = self.row(program, level, &[Route::Planish])?;
        let rewritten = row.lap(Route::Planish).context("the route did not run")?;
        let folder = rewritten.object.parent().context("the object lies in no folder")?;
        halves::require(compiler, &row.wasm, "aarch64-linux", level, mnemonic, folder)?;
        let flags = ["--keep-software-halves"];
        let kept = self.planish(&folder.join("software"), &row.wasm, level, &flags, Route::Planish)?;
        ensure!(kept.score.result == row.native.score.result, "the result is wrong without the rewrites");
        let counts = [rewritten, &kept, &row.native].map(|lap| lap.score.instructions);
        let ratio = format!("{:.3}", counts[0] as f64 / counts[1] as f64);
        Ok([program.name.clone(), ratio].into_iter().chain(counts.map(|count| count.to_string())).collect())
    }

    /// The native route always runs, since it gives the right result.
    fn row(&self, program: &Program, level: Level, routes: &[Route]) -> Result<Row> {
        let (wasm, native) = (program.build(&self.cache, level, self.wasm)?, self.native(program, level)?);
        let expected = native.score.result;
        ensure!(expected != 0, "the native program reports failure");
        let mut laps = Vec::new();
        for &route in routes.iter().filter(|route| route.is_ours()) {
            let folder = target_folder()?.join(format!("race/{}{level}/aarch64-{}", program.name, route.name()));
            let lap = self.planish(&folder, &wasm, level, &[], route)?;
            let (name, result, path) = (route.name(), lap.score.result, lap.firmware.display());
            ensure!(result == expected, "route {name} gives {result:08x}, not {expected:08x}: {path}");
            laps.push(lap);
        }
        Ok(Row { name: program.name.clone(), set: program.set, wasm, native, laps })
    }

    fn native(&self, program: &Program, level: Level) -> Result<Lap> {
        let (object, glue) = (program.build(&self.cache, level, Target::Aarch64)?, harness("native.h")?);
        let inputs = (&self.versions, METER_SOURCES, LINKER, harness("linux.c")?, &glue, read(&object)?);
        let folder = self.cache.entry(&format!("{}{level}/aarch64-score", program.name), inputs, |folder| {
            Ok(fs::write(folder.join("score.toml"), toml::to_string(&self.measure(folder, &glue, &object)?)?)?)
        })?;
        Ok(lap(Route::Native, toml::from_str(&read_text(&folder.join("score.toml"))?)?, object, &folder))
    }

    fn planish(&self, folder: &Path, wasm: &Path, level: Level, flags: &[&str], route: Route) -> Result<Lap> {
        let compiler = self.compiler.as_ref().context("this route needs the compiler")?;
        empty_folder(folder)?;
        let (object, mut compile) = (folder.join("app.o"), std::process::Command::new(&compiler.binary));
        compile.arg("compile").arg(wasm).writing(&object);
        compile
            .args(["--target", "aarch64-linux", "--name", "app", &level.to_string()])
            .args(&compiler.flags)
            .args(flags);
        compile.args(route.flags().unwrap_or_default()).call()?;
        Ok(lap(route, self.measure(folder, &harness("planish.h")?, &object)?, object, folder))
    }

    /// Links `code` into an executable in `folder`, and runs it. `glue` says how to call it.
    fn measure(&self, folder: &Path, glue: &str, code: &Path) -> Result<Score> {
        fs::write(folder.join("route.h"), glue)?;
        let (executable, main) = (folder.join(EXECUTABLE), repository("tools/bench/harness/linux.c"));
        command(LINKER).arg("-I").arg(folder).arg(main).arg(code).arg("-lm").writing(&executable).call()?;
        let run: Run = self.meter.run_linux(&executable, TIME_LIMIT)?;
        Score::of(&run, 0)
    }
}

fn lap(route: Route, score: Score, object: PathBuf, folder: &Path) -> Lap {
    Lap { route, score, object, firmware: folder.join(EXECUTABLE), seconds: None, peak_megabytes: None }
}
