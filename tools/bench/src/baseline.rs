//! The committed counts that a change must not make worse.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::cache::empty_folder;
use crate::core::Core;
use crate::firmware::Score;
use crate::host::{package_versions, read_text, repository, target_folder};
use crate::linux::{AARCH64, LinuxTarget, X86_64, code_bytes};
use crate::program::{Level, Program};
use crate::race::{FirmwareBench, Route, Row};

const FILE: &str = "tools/bench/baseline.toml";
const BLESS: &str = "cargo bench-race --bless";

/// What the Linux targets need besides the Cortex-M race's packages.
const LINUX_PACKAGES: [&str; 3] = ["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"];

/// By what is counted, such as `bytes`.
type Counts = BTreeMap<String, u64>;

/// By target, and then by program and level.
type Baseline = BTreeMap<String, BTreeMap<String, Counts>>;

fn measure(bench: &FirmwareBench, programs: &[Program]) -> Result<Baseline> {
    package_versions(&[], &LINUX_PACKAGES)?;
    let quick = Vec::from_iter(programs.iter().filter(|program| program.quick));
    let mut baseline = Baseline::new();
    for level in Level::ALL {
        let mut record = |target: &str, row: &Row, counts: &[(&str, u64)]| {
            let counts = counts.iter().map(|&(figure, count)| (figure.to_owned(), count)).collect();
            baseline.entry(target.to_owned()).or_default().insert(format!("{}{level}", row.name), counts);
        };
        let rows: Vec<Row> = bench.race(&quick, level, &[Route::Planish]).into_iter().collect::<Result<_>>()?;
        for row in &rows {
            let score = row.measurements[0].score;
            record("cortex-m4f", row, &[("cycles", score.cycles), ("bytes", score.bytes)]);
            for core in [Core::CortexM0, Core::Rv32imc] {
                record(core.name(), row, &[("bytes", measure_bytes(bench, core, row, level)?)]);
            }
        }
        let jobs = Vec::from_iter(rows.iter().flat_map(|row| [(AARCH64, row), (X86_64, row)]));
        let scores: Vec<_> = jobs.par_iter().map(|&(target, row)| measure_linux(bench, target, row, level)).collect();
        for ((target, row), score) in jobs.into_iter().zip(scores) {
            let score = score.with_context(|| format!("{} {level} on {}", row.name, target.name))?;
            record(target.name, row, &[("instructions", score.instructions), ("bytes", score.bytes)]);
        }
    }
    Ok(baseline)
}

/// Only the bytes, since running it takes native builds for that core, which CI has no time for.
fn measure_bytes(bench: &FirmwareBench, core: Core, row: &Row, level: Level) -> Result<u64> {
    let compiler = bench.compiler.context("the baseline needs the compiler")?;
    let folder = target_folder()?.join(format!("race/{}{level}/baseline-{}", row.name, core.name()));
    empty_folder(&folder)?;
    let object = folder.join("app.o");
    compiler.run(&mut compiler.command(&row.wasm, &object, core.name(), level))?;
    Ok(code_bytes(&object::File::parse(&*std::fs::read(object)?)?))
}

/// Runs the row's module on a Linux target. It must give the same result as the native Cortex-M build did.
fn measure_linux(bench: &FirmwareBench, target: LinuxTarget, row: &Row, level: Level) -> Result<Score> {
    let compiler = bench.compiler.context("the baseline needs the compiler")?;
    let folder = target_folder()?.join(format!("race/{}{level}/baseline-{}", row.name, target.name));
    let object = target.compile(compiler, &folder, &row.wasm, level, &[])?;
    let score = target.measure_object(&bench.meter.plugin, &folder, &object)?;
    let (result, expected) = (score.result, row.native.score.result);
    ensure!(result == expected, "{} gives {result:08x}, not {expected:08x}", object.display());
    Ok(score)
}

pub fn bless(bench: &FirmwareBench, programs: &[Program]) -> Result<()> {
    let counts = toml::to_string(&measure(bench, programs)?)?;
    let heading = format!("# Bytes of code, and modelled cycles or executed instructions. `{BLESS}` writes this file.");
    fs::write(repository(FILE), format!("{heading}\n\n{counts}"))?;
    println!("wrote {FILE}");
    Ok(())
}

pub fn check(bench: &FirmwareBench, programs: &[Program]) -> Result<()> {
    let text = read_text(&repository(FILE)).with_context(|| format!("`{BLESS}` writes the baseline"))?;
    compare(&toml::from_str(text.trim_start_matches('\u{feff}')).context(FILE)?, &measure(bench, programs)?)
}

/// Each count under its whole name, such as `x86_64-linux lz4-O2 bytes`.
fn flatten(baseline: &Baseline) -> BTreeMap<String, u64> {
    let mut all = BTreeMap::new();
    for (target, programs) in baseline {
        for (program, counts) in programs {
            all.extend(counts.iter().map(|(figure, &count)| (format!("{target} {program} {figure}"), count)));
        }
    }
    all
}

fn compare(baseline: &Baseline, now: &Baseline) -> Result<()> {
    let (baseline, now) = (flatten(baseline), flatten(now));
    ensure!(baseline.keys().eq(now.keys()), "{FILE} does not list the counts that were taken; run `{BLESS}`");
    let (mut worse, mut better) = (Vec::new(), false);
    for ((name, old), new) in baseline.into_iter().zip(now.into_values()) {
        println!("{name:40} {old:9} -> {new:9} {:+7.2}%", (new as f64 / old as f64 - 1.0) * 100.0);
        better |= new < old;
        if new > old {
            worse.push(name);
        }
    }
    ensure!(worse.is_empty(), "worse than {FILE}: {}. If that is intended, run `{BLESS}`", worse.join(", "));
    if better {
        println!("Some counts are better. Keep the gain with `{BLESS}`.");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(program: &str, cycles: u64, bytes: u64, instructions: u64) -> Baseline {
        let text = format!(
            "cortex-m4f.{program} = {{ cycles = {cycles}, bytes = {bytes} }}
             x86_64-linux.{program}.instructions = {instructions}"
        );
        toml::from_str(&text).unwrap()
    }

    #[test]
    fn one_more_of_any_count_fails_whatever_else_improves() {
        let baseline = counts("lz4-O2", 100, 50, 70);
        assert!(compare(&baseline, &baseline).is_ok());
        assert!(compare(&baseline, &counts("lz4-O2", 99, 49, 69)).is_ok());
        assert!(compare(&baseline, &counts("lz4-O2", 101, 1, 1)).is_err());
        assert!(compare(&baseline, &counts("lz4-O2", 1, 51, 1)).is_err());
        assert!(compare(&baseline, &counts("lz4-O2", 1, 1, 71)).is_err());
        assert!(compare(&baseline, &counts("zlib-O2", 1, 1, 1)).is_err());
        assert!(compare(&Baseline::new(), &baseline).is_err());
    }
}
