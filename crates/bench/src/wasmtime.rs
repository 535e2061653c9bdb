//! Races planish against Wasmtime on this machine, in run time and in compile time.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cache::{Cache, empty_folder};
use crate::docs::{PAGE, fill, processor};
use crate::host::{Call, command, read_text, repository, target_folder};
use crate::program::{Level, Program, Target};
use crate::race::Compiler;
use crate::table::Table;

const VERSION: &str = "51.0.0";
const COMPILATIONS: usize = 3;

/// Seconds of CPU time: planish's, and then Wasmtime's.
type Pair = [f64; 2];

struct Duel {
    name: String,
    run: Pair,
    compile: Pair,
}

/// Prints the table, and writes it into the manual too if `write_docs`.
pub fn race(cache: &Cache, compiler: &Compiler, programs: &[&Program], level: Level, write_docs: bool) -> Result<()> {
    let library = library(cache)?;
    let duel = |program: &&Program| duel(cache, compiler, &library, program, level).context(program.name.clone());
    let table = table(&programs.iter().map(duel).collect::<Result<Vec<_>>>()?);
    print!("{}", table.plain());
    if write_docs {
        let mut page = read_text(&repository(PAGE))?;
        let text = format!("{}\nMeasured on {}, against Wasmtime {VERSION}.\n", table.markdown(), processor()?);
        fill(&mut page, "x86-64", &text)?;
        fs::write(repository(PAGE), page)?;
    }
    Ok(())
}

/// The folder of the C library in Wasmtime's wheel.
fn library(cache: &Cache) -> Result<PathBuf> {
    ensure!(std::env::consts::ARCH == "x86_64", "this race needs an x86-64 machine");
    let folder = cache.for_downloads().entry("wasmtime", VERSION, |folder| {
        let install = format!("python3 -m pip install --no-deps --only-binary :all: wasmtime=={VERSION} --target");
        command(&install).arg(folder).call().map(drop)
    })?;
    Ok(folder.join("wasmtime/linux-x86_64"))
}

fn duel(cache: &Cache, compiler: &Compiler, library: &Path, program: &Program, level: Level) -> Result<Duel> {
    let wasm = program.build(cache, level, Target::Wasm)?;
    let folder = target_folder()?.join(format!("race/{}{level}/x86-64", program.name));
    empty_folder(&folder)?;
    let (object, duel) = (folder.join("app.o"), folder.join("duel"));
    let mut compile = Command::new(&compiler.binary);
    compile.arg("compile").arg(&wasm).writing(&object).args(["--target", "x86_64-linux", "--name", "app"]);
    compile.arg(level.to_string()).args(&compiler.flags).call_as("planish")?;

    let mut link = command("gcc -O2 -Wall -Wextra -Werror -I");
    link.arg(&folder).arg(repository("bench/harness/duel.c")).arg(&object).writing(&duel);
    link.arg("-L").arg(library).args(["-l:_libwasmtime.so", "-Xlinker", "-rpath", "-Xlinker"]).arg(library).call()?;

    let run = seconds(Command::new(&duel).arg("run").arg(&wasm))?;
    let mut best = [f64::INFINITY; 2];
    for _ in 0..COMPILATIONS {
        let [ours] = seconds(Command::new(&duel).arg("time").arg(compile.get_program()).args(compile.get_args()))?;
        let [theirs] = seconds(Command::new(&duel).arg("compile").arg(&wasm))?;
        best = [best[0].min(ours), best[1].min(theirs)];
    }
    Ok(Duel { name: program.name.clone(), run, compile: best })
}

fn seconds<const N: usize>(command: &mut Command) -> Result<[f64; N]> {
    let text = command.call()?;
    let numbers: Vec<f64> = text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    numbers.try_into().ok().with_context(|| format!("expected {N} times, not {text:?}"))
}

fn table(duels: &[Duel]) -> Table {
    let ratio = |[ours, theirs]: Pair| ours / theirs;
    let cells = |pair: Pair, scale: f64| {
        [format!("{:.3}", ratio(pair)), format!("{:.0}", pair[0] * scale), format!("{:.0}", pair[1] * scale)]
    };
    let line =
        |duel: &Duel| [duel.name.clone()].into_iter().chain(cells(duel.run, 1e6)).chain(cells(duel.compile, 1e3));
    let mut lines = Vec::from_iter(duels.iter().map(|duel| line(duel).collect()));
    let mean = |pair: fn(&Duel) -> Pair| {
        let logarithms: f64 = duels.iter().map(|duel| ratio(pair(duel)).ln()).sum();
        [format!("{:.3}", (logarithms / duels.len() as f64).exp()), String::new(), String::new()]
    };
    lines.push(["mean".into()].into_iter().chain(mean(|duel| duel.run)).chain(mean(|duel| duel.compile)).collect());
    let titles = vec![
        ["", "program"],
        ["run time", "ratio"],
        ["planish", "µs"],
        ["Wasmtime", "µs"],
        ["compile time", "ratio"],
        ["planish", "ms"],
        ["Wasmtime", "ms"],
    ];
    Table { titles, lines }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_geometric_and_planish_is_the_numerator() {
        let duel = |run, compile| Duel { name: "a".into(), run, compile };
        let text = table(&[duel([2e-3, 1e-3], [0.1, 0.4]), duel([8e-3, 1e-3], [0.2, 0.2])]).markdown();
        assert!(text.contains("| a | 2.000 | 2000 | 1000 | 0.250 | 100 | 400 |\n"), "{text}");
        assert!(text.ends_with("| mean | 4.000 |  |  | 0.500 |  |  |\n"), "{text}");
    }
}
