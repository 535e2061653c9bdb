//! Races planish against native code and wasm2c + LLVM on a Cortex-M4F. docs/performance.md gives the method.

mod aarch64;
mod baseline;
mod c_guest;
mod chart;
mod compiler;
mod core;
mod device;
mod docs;
mod exceptions;
mod f16;
mod firmware;
mod images;
mod inspect;
mod linux;
mod package;
mod profiles;
mod program;
mod race;
mod rust_guest;
mod scaling;
mod sparse;
mod suspension;
mod table;
mod wasm2c;
mod wasmtime;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Parser};
use planish_bench::{cache, host};
use planish_meter::Profile;

use crate::core::Core;
use cache::Cache;
use compiler::Compiler;
use firmware::{DEFAULT_SEED, FirmwareMeter};
use program::{Level, Program};
use race::{FirmwareBench, Route, Row};
use table::{Column, Figure, Table};

/// Races planish against native code and wasm2c + LLVM on a Cortex-M4F
#[derive(Parser)]
#[command(bin_name = "cargo bench-race")]
#[command(group(ArgGroup::new("inspection").args(["profile", "annotate"]).conflicts_with_all(["names", "bounds", "peers"])))]
#[command(group(ArgGroup::new("record").args(["check", "bless", "write_docs"])
    .conflicts_with_all(["inspection", "names", "level", "bounds", "peers", "flags", "paths", "seed", "declared_ram", "no_wasm2c"])))]
struct Arguments {
    /// The programs to run; all by default
    names: Vec<String>,
    /// What to compile for
    #[arg(long, default_value = "cortex-m4f")]
    target: BenchTarget,
    /// The optimization level of every route
    #[arg(short = 'O', default_value = "2")]
    level: Level,
    /// Build the C programs with `-msimd128`, and add ggml's; for the Linux targets
    #[arg(long, conflicts_with_all = ["bounds", "peers", "check", "bless"])]
    simd: bool,
    /// Add the route `unchecked`: planish with `--bounds none`
    #[arg(long, value_parser = ["none"])]
    bounds: Option<String>,
    /// Compare the route `sparse` with planish's own and with native code
    #[arg(long, conflicts_with_all = ["inspection", "bounds", "peers", "scaling", "check", "bless", "target", "use_profile"])]
    sparse: bool,
    /// Show what `--suspend` costs while nothing suspends, with fuel and without, and what each crossing costs
    #[arg(long, conflicts_with_all = ["inspection", "bounds", "peers", "scaling", "check", "bless", "target", "use_profile", "sparse"])]
    suspend: bool,
    /// Compare each program's image, run through the loader, with its object
    #[arg(long, conflicts_with_all = ["inspection", "bounds", "peers", "scaling", "check", "bless", "target", "use_profile", "sparse", "suspend"])]
    images: bool,
    /// Show what it costs a device to check each program's image; with --profile or --annotate, where its cycles go
    #[arg(long, conflicts_with_all = ["bounds", "peers", "scaling", "check", "bless", "target", "use_profile", "sparse", "suspend", "images"])]
    device: bool,
    /// Show what exceptions cost Lua while none is thrown, and race loops that throw against Wasmtime
    #[arg(long, conflicts_with_all = ["inspection", "names", "bounds", "peers", "scaling", "check", "bless", "target", "use_profile", "sparse", "suspend", "images", "device"])]
    exceptions: bool,
    /// Use this compiler, and do not build the release one
    #[arg(long, value_name = "BINARY")]
    planish: Option<PathBuf>,
    /// More flags for `planish compile`, with spaces between them
    #[arg(long, allow_hyphen_values = true)]
    flags: Option<String>,
    /// Leave out each program's `--guest-stack` and `--memory`, as --flags does when it has either, or `--sparse`
    #[arg(long)]
    declared_ram: bool,
    /// The number that picks each program's input
    #[arg(long, default_value_t = DEFAULT_SEED)]
    seed: u32,
    /// Run the other routes only
    #[arg(long, conflicts_with_all = ["bounds", "planish", "flags"])]
    peers: bool,
    /// Leave out the two routes through wasm2c, which take longest to build
    #[arg(long)]
    no_wasm2c: bool,
    /// Rebuild the wasm2c route, one job at a time, and compare compile times
    #[arg(long)]
    fresh: bool,
    /// Print the paths of the modules, objects and firmwares
    #[arg(long)]
    paths: bool,
    /// Show a program's cycles by function and by mnemonic
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Show a function's instructions with their runs and cycles; a part of its name will do
    #[arg(long, num_args = 2, value_names = ["NAME", "FUNCTION"], action = clap::ArgAction::Set)]
    annotate: Vec<String>,
    /// The route to profile or annotate
    #[arg(long, default_value = "planish", requires = "inspection")]
    route: Route,
    /// Show how compile time and memory grow with ten times the input, and fail past 15 times
    #[arg(long, conflicts_with_all = ["inspection", "names", "peers", "check", "bless"])]
    scaling: bool,
    /// Train each program on --seed, and compare --use-profile with -O2 and -Os, on that seed and on the next
    #[arg(long, conflicts_with_all = ["inspection", "peers", "bounds", "scaling", "check", "bless", "target"])]
    use_profile: bool,
    /// Fail if a count of the quick programs, on any target, is worse than in tools/bench/baseline.toml
    #[arg(long)]
    check: bool,
    /// Rewrite tools/bench/baseline.toml
    #[arg(long)]
    bless: bool,
    /// Rewrite the tables and the chart of docs/performance.md; with --fresh, its compile times too
    #[arg(long)]
    write_docs: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum BenchTarget {
    /// Modelled cycles, bytes and RAM, against native code and wasm2c + LLVM
    CortexM4f,
    /// The same, with the cycles of a Cortex-M0+
    CortexM0,
    /// Executed instructions and bytes, against native code and wasm2c + LLVM
    Rv32imc,
    /// Executed instructions, against native code
    #[value(name = "aarch64-linux")]
    Aarch64,
    /// Run time and compile time on this machine, against Wasmtime and native code
    #[value(name = "x86_64-linux")]
    X64,
}

impl Arguments {
    /// The name of the program to profile or annotate.
    fn inspected(&self) -> Option<&String> {
        self.profile.as_ref().or(self.annotate.first())
    }

    fn core(&self) -> Core {
        match self.target {
            BenchTarget::CortexM0 => Core::CortexM0,
            BenchTarget::Rv32imc => Core::Rv32imc,
            _ => Core::CortexM4f,
        }
    }

    fn fits_ram(&self) -> bool {
        let has_own = |flags: &String| ["--guest-stack", "--memory", "--sparse"].iter().any(|it| flags.contains(it));
        !self.declared_ram && !self.flags.as_ref().is_some_and(has_own)
    }
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // A listing was piped into a program that has read enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    let mut programs = if arguments.simd { Program::with_simd()? } else { Program::all()? };
    if arguments.simd && arguments.target == BenchTarget::Aarch64 {
        programs.retain(|program| program.conversion.is_some());
    }
    for name in arguments.names.iter().chain(arguments.inspected()) {
        Program::find(&programs, name)?;
    }
    let (cache, compiler) = prepare(arguments)?;
    race(arguments, &programs, cache, compiler.as_ref())?;
    compiler.as_ref().map_or(Ok(()), Compiler::require_certified)
}

fn race(arguments: &Arguments, programs: &[Program], cache: Cache, compiler: Option<&Compiler>) -> Result<()> {
    let inspected = arguments.inspected().map(|name| Program::find(programs, name)).transpose()?;
    if arguments.scaling {
        return scaling::run(&cache, compiler.context("this needs the compiler")?, arguments.write_docs);
    }
    let bench = match arguments.target {
        BenchTarget::CortexM4f | BenchTarget::CortexM0 | BenchTarget::Rv32imc if arguments.simd => {
            bail!("--simd needs --target x86_64-linux or aarch64-linux")
        }
        BenchTarget::CortexM0 | BenchTarget::Rv32imc if arguments.check || arguments.bless => {
            bail!("the baseline has no --target")
        }
        BenchTarget::CortexM4f | BenchTarget::CortexM0 | BenchTarget::Rv32imc => FirmwareBench {
            is_timed: arguments.fresh,
            meter: FirmwareMeter::new(&cache, arguments.core(), arguments.seed)?,
            cache,
            compiler,
            wants_best_native: !arguments.check && !arguments.bless && !arguments.images,
            fits_ram: arguments.fits_ram(),
        },
        _ if arguments.check || arguments.bless => bail!("the baseline covers every target, so leave out --target"),
        BenchTarget::Aarch64 => return aarch64::run(arguments, programs, cache, compiler),
        BenchTarget::X64 => {
            ensure!(inspected.is_none() && arguments.bounds.is_none(), "this race has no profiles or other routes");
            let (compiler, chosen) = (compiler.context("this race needs the compiler")?, chosen(arguments, programs));
            return wasmtime::race(arguments, &cache, compiler, &chosen);
        }
    };
    if arguments.check {
        baseline::check(&bench, programs)
    } else if arguments.bless {
        baseline::bless(&bench, programs)
    } else if arguments.use_profile {
        profiles::race(&bench, &chosen(arguments, programs), arguments.level, arguments.seed, arguments.write_docs)
    } else if let Some(program) = inspected.filter(|_| arguments.device) {
        let report = device::profile(&bench, program, arguments.level, arguments.annotate.get(1))?;
        Ok(io::stdout().write_all(report.as_bytes())?)
    } else if arguments.device {
        device::race(&bench, &chosen(arguments, programs), arguments.level, arguments.write_docs)
    } else if arguments.exceptions {
        exceptions::race(arguments, &bench, programs)
    } else if arguments.images {
        images::race(&bench, &chosen(arguments, programs), arguments.level, arguments.write_docs)
    } else if arguments.sparse {
        sparse::race(&bench, &chosen(arguments, programs), programs, arguments.level, arguments.write_docs)
    } else if arguments.suspend {
        suspension::race(&bench, &chosen(arguments, programs), programs, arguments.level, arguments.write_docs)
    } else if arguments.write_docs && arguments.target != BenchTarget::CortexM4f {
        docs::write_other_core(&bench, programs)
    } else if arguments.write_docs {
        docs::write(bench, programs)
    } else if let Some(program) = inspected {
        let profile = profile(arguments, &bench, program)?;
        Ok(io::stdout().write_all(inspect::report(&profile, arguments.annotate.get(1))?.as_bytes())?)
    } else {
        compare(arguments, &bench, programs)
    }
}

fn prepare(arguments: &Arguments) -> Result<(Cache, Option<Compiler>)> {
    let cache = Cache { salt: host::toolchain_versions()?, ..Cache::of_user()? };
    let compiler = if arguments.route.is_ours() && !arguments.peers {
        let binary = arguments.planish.clone().map_or_else(host::build_planish, Ok)?;
        let flags = arguments.flags.iter().flat_map(|flags| flags.split_whitespace()).map(String::from).collect();
        Some(Compiler::new(binary, flags))
    } else {
        None
    };
    Ok((cache, compiler))
}

fn profile(arguments: &Arguments, bench: &FirmwareBench, program: &Program) -> Result<Profile> {
    let row = bench.race(&[program], arguments.level, &[arguments.route]).remove(0)?;
    if arguments.paths {
        print_paths(&row)?;
    }
    Ok(bench.meter.run(&row.measurement(arguments.route).context("the route did not run")?.firmware)?.profile)
}

fn chosen<'a>(arguments: &Arguments, programs: &'a [Program]) -> Vec<&'a Program> {
    programs.iter().filter(|program| arguments.names.is_empty() || arguments.names.contains(&program.name)).collect()
}

/// A program that fails does not hide the others' figures.
fn compare(arguments: &Arguments, bench: &FirmwareBench, programs: &[Program]) -> Result<()> {
    let chosen = chosen(arguments, programs);
    let mut routes = Vec::new();
    routes.extend((!arguments.peers).then_some(Route::Planish));
    routes.extend(arguments.bounds.is_some().then_some(Route::Unchecked));
    if !arguments.no_wasm2c {
        routes.extend([Route::Tuned, Route::Wasm2c]);
    }

    let mut rows = Vec::new();
    for row in bench.race(&chosen, arguments.level, &routes) {
        match row {
            Ok(row) => rows.push(row),
            Err(error) => eprintln!("{error:#}"),
        }
    }
    if arguments.paths {
        rows.iter().try_for_each(print_paths)?;
    }
    let mut columns = Vec::new();
    let time = bench.meter.core.time();
    for figure in [time, Figure::Bytes] {
        columns.extend(routes.iter().map(|&route| Column::Ratio(figure, route)));
    }
    columns.push(Column::Ratio(Figure::Ram, Route::Planish));
    for route in [Route::Planish, Route::Native] {
        columns.extend([time, Figure::Bytes, Figure::Ram].map(|figure| Column::Count(figure, route)));
    }
    columns.extend([
        Column::PeakMemory,
        Column::Seconds(Route::Planish),
        Column::Seconds(Route::Wasm2c),
        Column::Speedup,
    ]);
    if !rows.is_empty() {
        io::stdout().write_all(Table::new(&rows, programs, columns).naming_native_builds(&rows).plain().as_bytes())?;
    }
    ensure!(rows.len() == chosen.len(), "{} of {} programs failed", chosen.len() - rows.len(), chosen.len());
    Ok(())
}

fn print_paths(row: &Row) -> Result<()> {
    let mut out = io::stdout();
    writeln!(out, "{} wasm {}", row.name, row.wasm.display())?;
    for measurement in row.all_measurements() {
        writeln!(
            out,
            "{} {} {} {}",
            row.name,
            measurement.route.name(),
            measurement.object.display(),
            measurement.firmware.display()
        )?;
    }
    Ok(())
}
