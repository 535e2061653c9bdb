//! `planish wast`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use planish::Features;
use planish_run::executor_for;
use planish_wast::{Script, features_for, run_scripts};
use rayon::prelude::*;

use crate::flags::{Code, Emulation, TrapStack};
use crate::{UsageError, terminal};

const DEFAULT_TIMEOUT_SECONDS: u64 = 30;

/// Enough to amortize starting the tools, and few enough to keep several cores busy.
const SCRIPTS_IN_AN_IMAGE: usize = 12;

const EXAMPLES: &str = "\
Examples:
  planish wast tests/cases --target cortex-m4f -Os
  planish wast memory.wast -t cortex-m3 --keep /tmp/work        Leave the image behind, for gdb

Each module gets the room that its growth needs, unless --memory or --table is given. An assertion is skipped
only if it needs more RAM than the board has, or a feature that is not supported.
Needs the target's gcc, and QEMU for any target but this machine.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Scripts, and folders to search for .wast files
    #[arg(required = true, value_name = "FILE_OR_FOLDER")]
    paths: Vec<PathBuf>,
    /// Run each module that shares only functions as an image, through the loader
    #[arg(long)]
    images: bool,
    #[command(flatten)]
    code: Code,
    #[command(flatten)]
    emulation: Emulation,
}

pub fn main(mut arguments: Arguments) -> Result<ExitCode> {
    ensure!(!arguments.code.wasi, UsageError("--wasi is not for scripts, which link their own imports"));
    ensure!(arguments.code.link.is_empty(), UsageError("--link is not for scripts, which link their own imports"));
    arguments.code.default_trap_stack(TrapStack::Keep);
    let (options, room) = (arguments.code.options(Features::default())?, arguments.code.room());
    let target = options.target();
    let as_images = arguments.images;
    if as_images {
        planish::compile(b"(module)", &options.clone().output(planish::Output::Image))?;
    }
    if room.sparse.is_some() {
        // Only the script shows which memories can be sparse, so flags that conflict must be refused here.
        planish::compile(b"(module)", &options)?;
        arguments.code.withhold_sparse();
    }
    let mut scripts = Vec::new();
    for path in &arguments.paths {
        let found = find_scripts(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!found.is_empty(), "{} holds no .wast file", path.display());
        for path in found {
            let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
            scripts.push((arguments.code.options(features_for(&path))?, path, text));
        }
    }

    let settings = planish_run::Settings {
        watches_alignment: true,
        ..arguments.emulation.settings(Some(DEFAULT_TIMEOUT_SECONDS))
    };
    let together = if settings.keep.is_some() { 1 } else { SCRIPTS_IN_AN_IMAGE };
    let executor = executor_for(target, settings)?;
    let scripts: Vec<_> =
        scripts.iter().map(|(options, path, text)| Script { path, text, options, as_images }).collect();
    let reports: Vec<_> =
        scripts.par_chunks(together).flat_map(|scripts| run_scripts(&*executor, scripts, room)).collect();

    if room.sparse.is_some() {
        let [sparse, flat] =
            [0, 1].map(|at| reports.iter().map(|it| [it.sparse_modules, it.flat_modules][at]).sum::<usize>());
        terminal::print(format_args!(
            "{sparse} modules had a sparse memory, and {flat} could not, since they share theirs or have several"
        ))?;
    }
    if as_images {
        let (images, objects) = reports.iter().fold((0, 0), |sums, it| (sums.0 + it.images, sums.1 + it.objects));
        terminal::print(format_args!("{images} modules ran as images, and {objects} could not"))?;
    }
    let (mut passed, mut failed, mut skipped) = (0, 0, 0);
    for (Script { path, .. }, report) in scripts.iter().zip(reports) {
        for (line, finding) in report.findings {
            terminal::print(format_args!("{}:{line}: {finding}", path.display()))?;
        }
        passed += report.passed;
        failed += report.failed;
        skipped += report.skipped;
    }
    terminal::print(format_args!("{passed} passed, {failed} failed, {skipped} skipped"))?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The file itself, or all the scripts below a folder, by name.
fn find_scripts(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut scripts, mut folders) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if entry.path().extension().is_some_and(|extension| extension == "wast") {
                scripts.push(entry.path());
            }
        }
    }
    scripts.sort();
    Ok(scripts)
}
