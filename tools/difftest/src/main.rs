//! The long differential run.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand};
use planish::{Bounds, OptLevel, Options, Target};
use planish_difftest::f16::{self, Floats};
use planish_difftest::{Failure, GENERATORS, Generator, Setup, campaign, mutate, random_profile};
use planish_run::{Executor, Settings, executor_for};

/// With the system's allocator, a fifth of a compile goes to allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LEVELS: [(&str, OptLevel); 3] = [("0", OptLevel::None), ("2", OptLevel::Speed), ("s", OptLevel::Size)];

/// Runs generated modules through planish, on this machine or an emulated one, and through wasmi or V8, and compares.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    check: Option<Check>,
    /// How many modules to test
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// The first module's seed; each next module has the next seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// What to compile for; give it several times to test each module on several targets
    #[arg(short, long = "target", value_name = "TARGET", default_value = "cortex-m4f")]
    targets: Vec<Target>,
    /// What to optimize for; give it several times to test each module at several levels
    #[arg(short = 'O', default_value = "2", value_parser = LEVELS.map(|(name, _)| name))]
    levels: Vec<String>,
    /// Compile with fuel that never runs out
    #[arg(long)]
    fuel: bool,
    /// Compile the Cortex-M targets with no unaligned access, and make one fault
    #[arg(long)]
    strict_align: bool,
    /// Compile the Linux targets with guard pages
    #[arg(long)]
    guard: bool,
    /// Compile with a sparse memory, which for each odd seed has so little RAM that writes may fail
    #[arg(long)]
    sparse: bool,
    /// Suspend each call at random imports and counts of fuel, and resume it
    #[arg(long)]
    suspend: bool,
    /// Compile with debug information
    #[arg(short = 'g')]
    debug: bool,
    /// Compile each module by a profile of random counts
    #[arg(long)]
    random_profile: bool,
    /// Compile code that counts its calls and branches
    #[arg(long)]
    instrument: bool,
    /// Leave out these passes
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    disable_pass: Vec<String>,
    /// Verify the code after every pass
    #[arg(long)]
    verify_each: bool,
    /// Where the modules come from
    #[arg(long, default_value = GENERATORS[0].name)]
    #[arg(value_parser = PossibleValuesParser::new(GENERATORS.iter().map(|generator| generator.name)))]
    generator: String,
    /// Where to save a script for each module that fails
    #[arg(long, value_name = "FOLDER", default_value = "target/difftest")]
    out: PathBuf,
}

#[derive(Subcommand)]
enum Check {
    /// Show that the half-float rewrites fire, and that they give the idioms' exact bits
    F16 {
        /// What to compile for. This machine's own target gets every float, and the others get the edges
        #[arg(short, long = "target", value_name = "TARGET")]
        #[arg(default_values = ["cortex-m3", "cortex-m4f", "cortex-m7dp", "aarch64-linux", "x86_64-linux"])]
        targets: Vec<Target>,
        /// Only the edges, on this machine too
        #[arg(long)]
        edges: bool,
    },
    /// Compile modules of every generator as images, under random flags, and show that each is proved to be isolated
    Images {
        /// How many modules to compile
        #[arg(long, default_value_t = 2000)]
        count: u64,
        /// The first module's seed; each next module has the next seed
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Each module is compiled for one of these
        #[arg(short, long = "target", value_name = "TARGET")]
        #[arg(default_values = ["cortex-m0", "cortex-m3", "cortex-m4f", "cortex-m7dp", "rv32imc", "rv32imafc"])]
        targets: Vec<Target>,
    },
    /// Change objects at random, and show that those which the isolation check still accepts harm nothing
    Mutate {
        /// How many changes to make for each target
        #[arg(long, default_value_t = 2000)]
        count: u64,
        /// The first change's seed; each next change has the next seed
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// What to compile for
        #[arg(short, long = "target", value_name = "TARGET")]
        #[arg(default_values = ["cortex-m4f", "aarch64-linux", "x86_64-linux"])]
        targets: Vec<Target>,
        /// Also run the changed code that is refused, to see how much of it the canaries catch
        #[arg(long)]
        run_refused: bool,
        /// Where to save each accepted object that does harm
        #[arg(long, value_name = "FOLDER", default_value = "target/difftest")]
        out: PathBuf,
    },
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let failures = match &arguments.check {
        Some(Check::F16 { targets, edges }) => check_f16(targets, *edges)?,
        Some(Check::Images { count, seed, targets }) => {
            check_images(*seed..seed.checked_add(*count).context("the last seed is too large")?, targets)
        }
        Some(Check::Mutate { count, seed, targets, run_refused, out }) => {
            let seeds = *seed..seed.checked_add(*count).context("the last seed is too large")?;
            targets.iter().map(|&target| check_mutants(target, seeds.clone(), *run_refused, out)).sum::<Result<_>>()?
        }
        None => compare(&arguments)?,
    };
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn executor(target: Target) -> Result<Box<dyn Executor>> {
    Ok(executor_for(target, Settings { timeout: Some(Duration::from_secs(10)), keep: None, watches_alignment: true })?)
}

/// Gives how many checks failed.
fn check_f16(targets: &[Target], only_edges: bool) -> Result<usize> {
    let mut failures = 0;
    for &target in targets {
        let floats = if !only_edges && Target::host() == Ok(target) { Floats::All } else { Floats::Edges };
        failures += f16::check(&*executor(target)?, &Options::new(target), floats, |name, result| match result {
            Ok(()) => println!("ok      {target}: {name}"),
            Err(error) => println!("FAILED  {target}: {name}: {error:#}"),
        });
    }
    println!("{failures} failed");
    Ok(failures)
}

/// Gives how many modules missed their proof.
fn check_images(seeds: Range<u64>, targets: &[Target]) -> usize {
    let (count, misses, mut failures) =
        (seeds.end - seeds.start, planish_difftest::images::campaign(seeds, targets), 0);
    for (seed, miss) in &misses {
        let planish_difftest::images::Miss::Unproved(message) = miss else { continue };
        println!("seed {seed}: {message}");
        failures += 1;
    }
    println!("{count} modules, {failures} failed, {} cannot be images", misses.len() - failures);
    failures
}

/// Gives how many accepted objects did harm.
fn check_mutants(target: Target, seeds: Range<u64>, runs_refused: bool, out: &Path) -> Result<usize> {
    let tally = mutate::campaign(target, seeds, runs_refused)?;
    for mutate::Harm { seed, why, object } in &tally.harms {
        let path = out.join(format!("mutant-{seed}-{target}.o"));
        fs::create_dir_all(out)?;
        fs::write(&path, object)?;
        println!("HARM  {target}, seed {seed} ({}): {why}", path.display());
    }
    println!("{target}: {tally}");
    Ok(tally.harms.len())
}

/// Gives how many modules failed.
fn compare(arguments: &Arguments) -> Result<usize> {
    let Arguments { count, seed, .. } = *arguments;
    let generator =
        GENERATORS.iter().find(|generator| generator.name == arguments.generator).context("no generator")?;
    let seeds = seed..seed.checked_add(count).context("the last seed is too large")?;
    let strict =
        |target: Target| Options::new(target).strict_align(arguments.strict_align && !target.is_linux()).target();
    let targets = Vec::from_iter(arguments.targets.iter().copied().map(strict));
    let executors: Vec<_> = targets.iter().copied().map(executor).collect::<Result<_>>()?;
    let mut setups = Vec::new();
    for (&target, executor) in targets.iter().zip(&executors) {
        for level in &arguments.levels {
            let (_, level) = LEVELS.into_iter().find(|(name, _)| name == level).context("no level")?;
            let options =
                Options::new(target).opt_level(level).debug(arguments.debug).verify_each(arguments.verify_each);
            let options = arguments.disable_pass.iter().fold(options, Options::disable_pass);
            let options = if arguments.fuel { options.fuel(u64::MAX) } else { options };
            let options = if arguments.guard && target.is_linux() { options.bounds(Bounds::Guard) } else { options };
            setups.push(Setup {
                executor: &**executor,
                options: options.instrument(arguments.instrument),
                has_random_profile: arguments.random_profile,
                is_sparse: arguments.sparse,
                is_interrupted: arguments.suspend,
            });
        }
    }

    let done = AtomicUsize::new(0);
    let tally = campaign(&setups, generator, seeds, |batch| {
        for failure in &batch.failures {
            let saved = save(arguments, generator, failure).unwrap_or_else(|error| format!("not saved: {error}"));
            println!("seed {} ({saved}): {}", failure.seed, failure.why);
        }
        let before = done.fetch_add(batch.modules, Ordering::Relaxed);
        if before / 1000 != (before + batch.modules) / 1000 {
            eprintln!("{} of {count}", before + batch.modules);
        }
    });
    println!("{tally}");
    Ok(tally.failures.len())
}

/// Gives the script's path.
fn save(arguments: &Arguments, generator: &Generator, failure: &Failure) -> Result<String> {
    let (Arguments { targets, levels, out, .. }, name, seed) = (arguments, generator.name, failure.seed);
    let (target, level) = (targets[failure.setup_index / levels.len()], &levels[failure.setup_index % levels.len()]);
    let path = out.join(format!("{name}-{seed}-{target}-O{level}.wast")).display().to_string();
    fs::create_dir_all(out)?;
    // A script cannot say what a host does.
    let is_script = !arguments.sparse && !arguments.suspend;
    let command = match generator.imports {
        [] if is_script && arguments.guard && target.is_linux() => format!("planish wast {path} --bounds guard"),
        [] if is_script => format!("planish wast {path}"),
        _ => {
            let modes =
                [(arguments.sparse, " --sparse"), (arguments.suspend, " --suspend"), (arguments.guard, " --guard")];
            let modes = String::from_iter(modes.into_iter().filter_map(|(is_on, flag)| is_on.then_some(flag)));
            format!("difftest --generator {name} --seed {seed} --count 1{modes}")
        }
    };
    let mut flags = format!("--target {target} -O{level}{}", if arguments.instrument { " --instrument" } else { "" });
    if let Some(profile) = random_profile(&failure.wasm, seed).filter(|_| arguments.random_profile) {
        let saved = Path::new(&path).with_extension("profile");
        fs::write(&saved, profile)?;
        fs::write(saved.with_extension("wasm"), &failure.wasm)?;
        flags += &match generator.imports {
            [] if is_script => format!(" --use-profile {}", saved.display()),
            _ => " --random-profile".to_owned(),
        };
    }
    fs::write(&path, format!(";; {command} {flags}\n{}", failure.script))?;
    Ok(path)
}
