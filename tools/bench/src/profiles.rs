//! Measures `--use-profile` against `-O2` and `-Os` of the same module, on the input that it was trained on and on another.

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::cache::empty_folder;
use crate::docs;
use crate::firmware::FirmwareMeter;
use crate::host::target_folder;
use crate::program::{BuildTarget, Level, Program};
use crate::race::FirmwareBench;
use crate::table::Table;

const TITLES: [[&str; 2]; 6] = [
    ["", "program"],
    ["cycles ×", "-O2"],
    ["unseen cycles ×", "-O2"],
    ["bytes ×", "-Os"],
    ["-O2's bytes ×", "-Os"],
    ["-Os's cycles ×", "-O2"],
];

/// A figure for each title after the first.
type Ratios = [f64; TITLES.len() - 1];

/// `level` is that of the modules. The profile is of `seed`, and the next seed is the unseen input.
pub fn race(bench: &FirmwareBench, programs: &[&Program], level: Level, seed: u32, writes_docs: bool) -> Result<()> {
    let unseen = FirmwareMeter::new(&bench.cache, bench.meter.core, seed.wrapping_add(1))?;
    let measure = |program: &&Program| ratios(bench, &unseen, program, level, seed).context(program.name.clone());
    let rows: Vec<Ratios> = programs.par_iter().with_max_len(1).map(measure).collect::<Result<_>>()?;
    let mean = |column: usize| (rows.iter().map(|row| row[column].ln()).sum::<f64>() / rows.len() as f64).exp();
    let line =
        |name: &str, row: &Ratios| [name.to_owned()].into_iter().chain(row.map(|it| format!("{it:.3}"))).collect();
    let mut lines = Vec::from_iter(programs.iter().zip(&rows).map(|(program, row)| line(&program.name, row)));
    lines.push(line("mean", &std::array::from_fn(mean)));
    let table = Table { titles: TITLES.into(), lines };
    io::stdout().write_all(table.plain().as_bytes())?;
    if writes_docs { docs::write_part("profiles", &table.markdown()) } else { Ok(()) }
}

fn ratios(bench: &FirmwareBench, unseen: &FirmwareMeter, program: &Program, level: Level, seed: u32) -> Result<Ratios> {
    let compiler = bench.compiler.context("this needs the compiler")?;
    let wasm = program.build(&bench.cache, level, BuildTarget::Wasm)?;
    let folder = target_folder()?.join("race").join(format!("{}{level}/profile", program.name));
    empty_folder(&folder)?;
    let ram = || program.ram.split_whitespace().filter(|_| bench.fits_ram);
    let profile = folder.join("app.profile");
    // The counts are the same under all flags, and these compile soonest.
    let mut train = Command::new(&compiler.binary);
    train
        .arg("run")
        .arg(&wasm)
        .args(["--target", "cortex-m4f", "-O0", "--bounds=none", "--invoke", "run", "--save-profile"])
        .arg(&profile);
    compiler.run(train.args(ram()).args(["--", &seed.to_string()]))?;

    let build = |name: &str, level, profile: Option<&Path>| {
        let object = folder.join(name).join("app.o");
        empty_folder(&folder.join(name))?;
        let mut compile = compiler.command(&wasm, &object, "cortex-m4f", level);
        compile.args(ram()).args(profile.into_iter().flat_map(|file| [Path::new("--use-profile"), file]));
        compiler.run(&mut compile).map(|_| object)
    };
    let score =
        |meter: &FirmwareMeter, object: &Path| meter.measure_planish(object.parent().unwrap_or(&folder), object);
    let (speed, size) = (build("speed", Level::Speed, None)?, build("size", Level::Size, None)?);
    let guided = build("guided", Level::Speed, Some(&profile))?;
    let (speed_unseen, guided_unseen) = (score(unseen, &speed)?, score(unseen, &guided)?);
    let (speed, size, guided) =
        (score(&bench.meter, &speed)?, score(&bench.meter, &size)?, score(&bench.meter, &guided)?);
    ensure!(
        guided.result == speed.result && guided_unseen.result == speed_unseen.result,
        "the profile changes the result"
    );
    let pairs = [
        (guided.cycles, speed.cycles),
        (guided_unseen.cycles, speed_unseen.cycles),
        (guided.bytes, size.bytes),
        (speed.bytes, size.bytes),
        (size.cycles, speed.cycles),
    ];
    Ok(pairs.map(|(figure, base)| figure as f64 / base as f64))
}
