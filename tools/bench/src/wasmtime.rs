//! Races planish against Wasmtime on this machine, in run time and in compile time.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Arguments;
use crate::cache::{Cache, empty_folder};
use crate::docs::{processor, write_part};
use crate::f16::require;
use crate::host::{Call, command, repository, target_folder};
use crate::program::{BuildTarget, Program};
use crate::race::Compiler;
use crate::table::Table;

const VERSION: &str = "51.0.0";
const COMPILATIONS: usize = 3;

/// Seconds of CPU time: planish's, and then Wasmtime's.
type Times = [f64; 2];

struct Comparison {
    name: String,
    run: Times,
    /// The same under `--bounds guard`.
    guarded: Times,
    /// Only the scalar race times compilation.
    compile: Option<Times>,
    /// Half-float programs are left out of the mean, since their large gains would skew it.
    is_in_mean: bool,
}

/// Prints the table, and writes it into the manual too if that is asked for. A program that fails does not hide the
/// others' figures.
pub fn race(arguments: &Arguments, cache: &Cache, compiler: &Compiler, programs: &[&Program]) -> Result<()> {
    let library = library(cache)?;
    let mut comparisons = Vec::new();
    for program in programs {
        match compare(arguments, cache, compiler, &library, program) {
            Ok(comparison) => comparisons.push(comparison),
            Err(error) => eprintln!("{}: {error:#}", program.name),
        }
    }
    let table = table(&comparisons);
    print!("{}", table.plain());
    ensure!(
        comparisons.len() == programs.len(),
        "{} of {} programs failed",
        programs.len() - comparisons.len(),
        programs.len()
    );
    if arguments.write_docs {
        let text = format!("{}\nMeasured on {}, against Wasmtime {VERSION}.\n", table.markdown(), processor()?);
        write_part(if arguments.simd { "x86-64 simd" } else { "x86-64" }, &text)?;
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

fn compare(
    arguments: &Arguments,
    cache: &Cache,
    compiler: &Compiler,
    library: &Path,
    program: &Program,
) -> Result<Comparison> {
    let Arguments { level, simd, .. } = *arguments;
    let wasm = program.build(cache, level, if simd { BuildTarget::WasmSimd } else { BuildTarget::Wasm })?;
    let suffix = if simd { "-simd" } else { "" };
    let folder = target_folder()?.join(format!("race/{}{level}/x86-64{suffix}", program.name));
    empty_folder(&folder)?;
    if let Some(conversion) = program.conversion {
        require(compiler, &wasm, "x86_64-linux", level, conversion.on_x64(), &folder)?;
    }
    let (object, driver) = (folder.join("app.o"), folder.join("versus"));
    let mut compile = Command::new(&compiler.binary);
    compile.arg("compile").arg(&wasm).writing(&object).args(["--target", "x86_64-linux", "--name", "app"]);
    compile.arg(level.to_string()).args(&compiler.flags);
    let mut compile_guarded = Command::new(&compiler.binary);
    compile_guarded.args(compile.get_args()).args(["--bounds", "guard"]);

    let mut link = command("gcc -O2 -Wall -Wextra -Werror -I");
    link.arg(&folder).arg(repository("tools/bench/harness/versus.c")).arg(&object).writing(&driver);
    link.arg("-L").arg(library).args(["-l:_libwasmtime.so", "-Xlinker", "-rpath", "-Xlinker"]).arg(library);

    if arguments.paths {
        println!("{} {} {} {}", program.name, wasm.display(), object.display(), driver.display());
    }
    let mut time = |compile: &mut Command| {
        compile.call_as("planish")?;
        link.call()?;
        seconds(Command::new(&driver).arg("run").arg(&wasm))
    };
    let (guarded, run) = (time(&mut compile_guarded)?, time(&mut compile)?);
    let compile = (!simd).then(|| compile_times(&driver, &compile, &wasm)).transpose()?;
    Ok(Comparison { name: program.name.clone(), run, guarded, compile, is_in_mean: program.conversion.is_none() })
}

fn compile_times(driver: &Path, compile: &Command, wasm: &Path) -> Result<Times> {
    let mut best = [f64::INFINITY; 2];
    for _ in 0..COMPILATIONS {
        let [ours] = seconds(Command::new(driver).arg("time").arg(compile.get_program()).args(compile.get_args()))?;
        let [theirs] = seconds(Command::new(driver).arg("compile").arg(wasm))?;
        best = [best[0].min(ours), best[1].min(theirs)];
    }
    Ok(best)
}

fn seconds<const N: usize>(command: &mut Command) -> Result<[f64; N]> {
    let text = command.call()?;
    let numbers: Vec<f64> = text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    numbers.try_into().ok().with_context(|| format!("expected {N} times, not {text:?}"))
}

fn table(comparisons: &[Comparison]) -> Table {
    let ratio = |[ours, theirs]: Times| ours / theirs;
    let cells = |times: Times, scale: f64| {
        [format!("{:.3}", ratio(times)), format!("{:.0}", times[0] * scale), format!("{:.0}", times[1] * scale)]
    };
    let line = |comparison: &&Comparison| {
        let compile = comparison.compile.into_iter().flat_map(|times| cells(times, 1e3));
        [comparison.name.clone(), format!("{:.3}", ratio(comparison.guarded))]
            .into_iter()
            .chain(cells(comparison.run, 1e6))
            .chain(compile)
            .collect()
    };
    let (counted, apart): (Vec<&Comparison>, Vec<&Comparison>) =
        comparisons.iter().partition(|comparison| comparison.is_in_mean);
    let mean = |times: fn(&Comparison) -> Option<Times>| {
        let logarithms: Option<f64> = counted.iter().map(|comparison| Some(ratio(times(comparison)?).ln())).sum();
        Some([format!("{:.3}", (logarithms? / counted.len() as f64).exp()), String::new(), String::new()])
    };
    let mut lines = Vec::from_iter(counted.iter().map(line));
    if !counted.is_empty() {
        let guarded = mean(|comparison| Some(comparison.guarded)).into_iter().map(|[ratio, ..]| ratio);
        let means = [mean(|comparison| Some(comparison.run)), mean(|comparison| comparison.compile)]
            .into_iter()
            .flatten()
            .flatten();
        lines.push(["mean".into()].into_iter().chain(guarded).chain(means).collect());
    }
    lines.extend(apart.iter().map(line));
    let mut titles = vec![
        ["", "program"],
        ["with guard pages", "ratio"],
        ["run time", "ratio"],
        ["planish", "µs"],
        ["Wasmtime", "µs"],
    ];
    if comparisons.iter().any(|comparison| comparison.compile.is_some()) {
        titles.extend([["compile time", "ratio"], ["planish", "ms"], ["Wasmtime", "ms"]]);
    }
    Table { titles, lines }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_geometric_and_planish_is_the_numerator() {
        let comparison = |run, compile| Comparison {
            name: "a".into(),
            run,
            guarded: [1.0, 2.0],
            compile: Some(compile),
            is_in_mean: true,
        };
        let text = table(&[comparison([2e-3, 1e-3], [0.1, 0.4]), comparison([8e-3, 1e-3], [0.2, 0.2])]).markdown();
        assert!(text.contains("| a | 0.500 | 2.000 | 2000 | 1000 | 0.250 | 100 | 400 |\n"), "{text}");
        assert!(text.ends_with("| mean | 0.500 | 4.000 |  |  | 0.500 |  |  |\n"), "{text}");
    }

    #[test]
    fn half_float_programs_follow_the_mean_and_do_not_move_it() {
        let comparison =
            |run, is_in_mean| Comparison { name: "a".into(), run, guarded: [1.0, 2.0], compile: None, is_in_mean };
        let text = table(&[comparison([1e-3, 8e-3], false), comparison([2e-3, 1e-3], true)]).markdown();
        assert!(text.ends_with("| mean | 0.500 | 2.000 |  |  |\n| a | 0.500 | 0.125 | 1000 | 8000 |\n"), "{text}");
    }
}
