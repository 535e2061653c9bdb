//! Races planish against Wasmtime and native code on this machine, in run time and in compile time.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Arguments;
use crate::cache::{Cache, empty_folder};
use crate::compiler::Compiler;
use crate::docs::{processor, write_part};
use crate::f16::require;
use crate::host::{Call, command, repository, target_folder};
use crate::program::{BuildTarget, Program};
use crate::table::Table;

pub const VERSION: &str = "51.0.0";
const TARGET: &str = "x86_64-linux";
const OBJECT: &str = "app.o";
const DRIVER: &str = "versus";
const COMPILATIONS: usize = 3;

/// An export whose presence makes the memory's size a variable. Nothing calls it.
const GROW: &str = r#"(func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))"#;

pub struct X64Bench<'a> {
    arguments: &'a Arguments,
    cache: &'a Cache,
    compiler: &'a Compiler,
    /// The folder of Wasmtime's.
    library: PathBuf,
}

/// Seconds of CPU time for one call, on sides that took turns.
#[derive(Clone, Copy)]
pub struct Times {
    pub planish: f64,
    pub wasmtime: f64,
    native: Option<f64>,
}

#[derive(Clone, Copy)]
enum Cell {
    Ratio(f64),
    /// In the unit of the column's title.
    Time(f64),
}

struct Comparison {
    name: String,
    /// With their columns' titles.
    cells: Vec<([&'static str; 2], Cell)>,
    /// Half-float programs are left out of the mean, since their large gains would skew it.
    is_in_mean: bool,
}

/// Prints the table, and writes it into the manual too if that is asked for. A program that fails does not hide the
/// others' figures.
pub fn race(arguments: &Arguments, cache: &Cache, compiler: &Compiler, programs: &[&Program]) -> Result<()> {
    let bench = X64Bench::new(arguments, cache, compiler)?;
    let mut comparisons = Vec::new();
    for program in programs {
        match bench.compare(program) {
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

impl<'a> X64Bench<'a> {
    pub fn new(arguments: &'a Arguments, cache: &'a Cache, compiler: &'a Compiler) -> Result<Self> {
        Ok(X64Bench { arguments, cache, compiler, library: library(cache)? })
    }

    /// The race with SIMD has no native side, growable memory or compile times.
    fn compare(&self, program: &Program) -> Result<Comparison> {
        let Arguments { level, simd, .. } = *self.arguments;
        let wasm = program.build(
            self.cache,
            level,
            if simd { BuildTarget::WasmSimd } else { BuildTarget::WasmWithoutExceptions },
        )?;
        let suffix = if simd { "-simd" } else { "" };
        let folder = target_folder()?.join(format!("race/{}{level}/x86-64{suffix}", program.name));
        empty_folder(&folder)?;
        if let Some(conversion) = program.conversion {
            require(self.compiler, &wasm, TARGET, level, conversion.on_x64(), &folder)?;
        }
        if self.arguments.paths {
            println!("{} {} {}", program.name, wasm.display(), folder.display());
        }
        let native = (!simd).then(|| self.native(program, &folder)).transpose()?;
        let time = |wasm: &Path, flags| self.run_times(&folder, wasm, flags, native.as_deref());
        let growable = (!simd).then(|| time(&growable(&wasm, &folder)?, &[])).transpose()?;
        let (guarded, checked) = (time(&wasm, &["--bounds", "guard"])?, time(&wasm, &[])?);

        let over_wasmtime = |times: Times| Cell::Ratio(times.planish / times.wasmtime);
        let over_native = |times: Times| Some(Cell::Ratio(times.planish / times.native?));
        let compile = self.compiler.command(&wasm, &folder.join(OBJECT), TARGET, level);
        let compile = (!simd).then(|| compile_times(&folder.join(DRIVER), &compile, &wasm)).transpose()?;
        let cells = [
            (["with guard pages", "ratio"], Some(over_wasmtime(guarded))),
            (["run time", "ratio"], Some(over_wasmtime(checked))),
            (["growable", "ratio"], growable.map(over_wasmtime)),
            (["with guard pages", "× native"], over_native(guarded)),
            (["run time", "× native"], over_native(checked)),
            (["planish", "µs"], Some(Cell::Time(checked.planish * 1e6))),
            (["Wasmtime", "µs"], Some(Cell::Time(checked.wasmtime * 1e6))),
            (["native", "µs"], checked.native.map(|seconds| Cell::Time(seconds * 1e6))),
            (["compile time", "ratio"], compile.map(over_wasmtime)),
            (["planish", "ms"], compile.map(|times| Cell::Time(times.planish * 1e3))),
            (["Wasmtime", "ms"], compile.map(|times| Cell::Time(times.wasmtime * 1e3))),
        ];
        let cells = cells.into_iter().filter_map(|(title, cell)| Some((title, cell?))).collect();
        Ok(Comparison { name: program.name.clone(), cells, is_in_mean: program.conversion.is_none() })
    }

    /// The native build, copied under the name by which native-state.ld knows it.
    fn native(&self, program: &Program, folder: &Path) -> Result<PathBuf> {
        let built = program.build(self.cache, self.arguments.level, BuildTarget::X64)?;
        let copy = folder.join("native").with_extension(built.extension().unwrap_or_default());
        fs::copy(built, &copy)?;
        Ok(copy)
    }

    pub fn run_times(&self, folder: &Path, wasm: &Path, flags: &[&str], native: Option<&Path>) -> Result<Times> {
        let (object, driver) = (folder.join(OBJECT), folder.join(DRIVER));
        self.compiler.run(self.compiler.command(wasm, &object, TARGET, self.arguments.level).args(flags))?;
        let mut link = command(&format!("gcc -O2 -Wall -Wextra -Werror -DSEED={}u -I", self.arguments.seed));
        link.arg(folder).arg(repository("tools/bench/harness/versus.c")).arg(&object).writing(&driver);
        if let Some(native) = native {
            link.args(["-DHAS_NATIVE", "-T"])
                .arg(repository("tools/bench/harness/native-state.ld"))
                .arg(native)
                .arg("-lm");
        }
        link.arg("-L").arg(&self.library).args(["-l:_libwasmtime.so", "-Xlinker", "-rpath", "-Xlinker"]);
        link.arg(&self.library).call()?;
        let mut run = Command::new(&driver);
        run.arg("run").arg(wasm);
        Ok(if native.is_some() {
            let [planish, wasmtime, native] = seconds(&mut run)?;
            Times { planish, wasmtime, native: Some(native) }
        } else {
            let [planish, wasmtime] = seconds(&mut run)?;
            Times { planish, wasmtime, native: None }
        })
    }
}

/// A copy of the module in `folder` whose memory can grow, as that of any guest with the usual allocator can.
fn growable(wasm: &Path, folder: &Path) -> Result<PathBuf> {
    let text = command("wasm2wat").arg(wasm).call()?;
    let fields = text.trim_end().strip_suffix(')').context("wasm2wat printed no module")?;
    let path = folder.join("growable.wasm");
    fs::write(&path, wat::parse_str(format!("{fields} {GROW})"))?)?;
    Ok(path)
}

fn compile_times(driver: &Path, compile: &Command, wasm: &Path) -> Result<Times> {
    let mut best = [f64::INFINITY; 2];
    for _ in 0..COMPILATIONS {
        let [ours] = seconds(Command::new(driver).arg("time").arg(compile.get_program()).args(compile.get_args()))?;
        let [theirs] = seconds(Command::new(driver).arg("compile").arg(wasm))?;
        best = [best[0].min(ours), best[1].min(theirs)];
    }
    Ok(Times { planish: best[0], wasmtime: best[1], native: None })
}

fn seconds<const N: usize>(command: &mut Command) -> Result<[f64; N]> {
    let text = command.call()?;
    let numbers: Vec<f64> = text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    numbers.try_into().ok().with_context(|| format!("expected {N} times, not {text:?}"))
}

fn table(comparisons: &[Comparison]) -> Table {
    let line = |comparison: &&Comparison| {
        let cells = comparison.cells.iter().map(|(_, cell)| match cell {
            Cell::Ratio(ratio) => format!("{ratio:.3}"),
            Cell::Time(time) => format!("{time:.0}"),
        });
        [comparison.name.clone()].into_iter().chain(cells).collect()
    };
    let (counted, apart): (Vec<&Comparison>, Vec<&Comparison>) =
        comparisons.iter().partition(|comparison| comparison.is_in_mean);
    let mean = |column: usize| {
        let logarithms = counted.iter().map(|comparison| match comparison.cells[column].1 {
            Cell::Ratio(ratio) => Some(ratio.ln()),
            Cell::Time(_) => None,
        });
        logarithms
            .sum::<Option<f64>>()
            .map_or(String::new(), |sum| format!("{:.3}", (sum / counted.len() as f64).exp()))
    };
    let mut lines = Vec::from_iter(counted.iter().map(line));
    if let Some(first) = counted.first() {
        lines.push(["mean".into()].into_iter().chain((0..first.cells.len()).map(mean)).collect());
    }
    lines.extend(apart.iter().map(line));
    let titles = comparisons.iter().take(1).flat_map(|first| &first.cells).map(|&(title, _)| title);
    Table { titles: [["", "program"]].into_iter().chain(titles).collect(), lines }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comparison(ratio: f64, is_in_mean: bool) -> Comparison {
        let cells = vec![(["", "ratio"], Cell::Ratio(ratio)), (["", "µs"], Cell::Time(1000.0))];
        Comparison { name: "a".into(), cells, is_in_mean }
    }

    #[test]
    fn ratios_have_a_geometric_mean_and_times_have_none() {
        let text = table(&[comparison(2.0, true), comparison(8.0, true)]).markdown();
        assert!(text.ends_with("| a | 8.000 | 1000 |\n| mean | 4.000 |  |\n"), "{text}");
    }

    #[test]
    fn half_float_programs_follow_the_mean_and_do_not_move_it() {
        let text = table(&[comparison(0.125, false), comparison(2.0, true)]).markdown();
        assert!(text.ends_with("| mean | 2.000 |  |\n| a | 0.125 | 1000 |\n"), "{text}");
    }
}
