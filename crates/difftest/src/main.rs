//! The long differential run.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use planish::{OptLevel, Options, Target};
use planish_difftest::{Failure, GENERATORS, campaign};
use planish_run::{Settings, machine_for};

/// With the system's allocator, a fifth of a compile goes to allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LEVELS: [(&str, OptLevel); 3] = [("0", OptLevel::None), ("2", OptLevel::Speed), ("s", OptLevel::Size)];

/// Runs generated modules through planish, on an emulated board, and through wasmi, and compares.
#[derive(Parser)]
struct Arguments {
    /// How many modules to test
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// The first module's seed; each next module has the next seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The core
    #[arg(short, long, default_value = "cortex-m4f")]
    target: Target,
    /// What to optimize for; give it several times to test each module at several levels
    #[arg(short = 'O', default_value = "2", value_parser = LEVELS.map(|(name, _)| name))]
    levels: Vec<String>,
    /// Where the modules come from
    #[arg(long, default_value = GENERATORS[0].name)]
    #[arg(value_parser = PossibleValuesParser::new(GENERATORS.iter().map(|generator| generator.name)))]
    generator: String,
    /// Where to save a script for each module that fails
    #[arg(long, value_name = "FOLDER", default_value = "target/difftest")]
    out: PathBuf,
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let Arguments { count, seed, target, .. } = arguments;
    let generator =
        GENERATORS.iter().find(|generator| generator.name == arguments.generator).context("no generator")?;
    let variant = |level: &String| {
        let (_, level) = LEVELS.into_iter().find(|(name, _)| name == level).context("no level")?;
        Ok(Options::new(target).opt_level(level))
    };
    let variants: Vec<Options> = arguments.levels.iter().map(variant).collect::<Result<_>>()?;
    let seeds = seed..seed.checked_add(count).context("the last seed is too large")?;
    let machine = machine_for(target, Settings { timeout: Some(Duration::from_secs(10)), keep: None })?;

    let done = AtomicUsize::new(0);
    let tally = campaign(&*machine, &variants, generator, seeds, |image| {
        for failure in &image.failures {
            let saved = save(&arguments, failure).unwrap_or_else(|error| format!("not saved: {error}"));
            println!("seed {} ({saved}): {}", failure.seed, failure.why);
        }
        let before = done.fetch_add(image.modules, Ordering::Relaxed);
        if before / 1000 != (before + image.modules) / 1000 {
            eprintln!("{} of {count}", before + image.modules);
        }
    });
    println!("{tally}");
    Ok(if tally.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Gives the script's path.
fn save(arguments: &Arguments, failure: &Failure) -> Result<String> {
    let Arguments { generator, target, levels, out, .. } = arguments;
    let level = &levels[failure.variant];
    let path = out.join(format!("{generator}-{}-{target}-O{level}.wast", failure.seed)).display().to_string();
    fs::create_dir_all(out)?;
    fs::write(&path, format!(";; planish wast {path} --target {target} -O{level}\n{}", failure.script))?;
    Ok(path)
}
