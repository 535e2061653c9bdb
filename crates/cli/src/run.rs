//! `planish run`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use planish::tooling::{Extras, Locator};
use planish::{Features, Options, Target};
use planish_ir::Trap;
use planish_run::{Ending, Entry, Module, Profiler, Program, Run, TrapAddress, Value, check_imports, executor_with};

use crate::flags::{Code, Emulation};
use crate::terminal::{self, tell};
use crate::wasi::Grants;
use crate::{UsageError, files, print_remarks};

/// What a shell reports for a program that aborts.
const TRAP_STATUS: u8 = 134;

const EXAMPLES: &str = "\
Examples:
  planish run lua.wasm --dir . -- script.lua                    Run a WASI program on this machine
  planish run app.wasm --target cortex-m4f                      Call _start or main on an emulated board
  planish run app.wat -t cortex-m3 --invoke add -- 40 -2        Print 38
  planish run app.wasm --save-profile app.profile               Record what runs, for compile --use-profile

The module may import WASI preview 1. Any target but this machine needs QEMU and that target's gcc. There, and with
--wasi, the object serves WASI itself, and the program has no files.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The module, as .wasm or .wat
    input: PathBuf,
    /// Call this export and print each result on a line [default: call _start or main, and exit with its result]
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    #[command(flatten)]
    grants: Grants,
    /// Print the modelled cycles of each function to standard error; only on Cortex-M
    #[arg(long)]
    profile: bool,
    /// Count calls and branches, and write the counts to this file for --use-profile, even after a trap
    #[arg(long, value_name = "FILE", conflicts_with = "profile")]
    save_profile: Option<PathBuf>,
    /// The program's arguments, or with --invoke the export's, as in the text format: 7, -0x10, 1.5, inf, nan:0x1
    #[arg(last = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    code: Code,
    #[command(flatten)]
    emulation: Emulation,
}

impl Arguments {
    /// Locating traps changes the code, so it is off for a profile, which must measure what `planish compile` emits.
    fn extras(&self) -> Extras {
        Extras { locates_traps: !self.profile, ..Extras::default() }
    }
}

pub fn main(mut arguments: Arguments) -> Result<ExitCode> {
    arguments.code.prefer_guard_pages();
    arguments.code.instrument |= arguments.save_profile.is_some();
    let options = arguments.code.options(Features::default())?.source_path(arguments.input.display().to_string());
    let target = options.target();
    ensure!(
        !arguments.profile || !(target.is_linux() || target.is_riscv()),
        UsageError("--profile is for the Cortex-M targets")
    );
    let entry = Entry { name: arguments.invoke.as_deref(), arguments: &arguments.arguments };
    let program = Program {
        arguments: entry.program_arguments(&arguments.input.display().to_string()),
        environment: arguments.grants.environment(),
    };
    let run = if Target::host() == Ok(target) && !arguments.code.wasi { run_here } else { run_emulated };
    let input = files::read(&arguments.input)?;
    arguments.save_profile.iter().try_for_each(|path| check_destination(&arguments, path))?;
    let (Run { ending, profile, peak_ram }, locator) = run(&arguments, &input, options, entry, program)?;
    match arguments.save_profile.as_deref().zip(profile) {
        Some((path, file)) if files::is_stream(path) => files::write_to_stream(path, &file)?,
        Some((path, file)) => files::write_all(&[(path, &file)])?,
        None => {}
    }
    match (peak_ram, &ending) {
        (Some(_), Ending::Trapped(Trap::OutOfMemory, _)) => tell("note: a write found no RAM; raise --sparse"),
        (Some(bytes), _) => {
            tell(format_args!("note: the instance used {bytes} bytes of RAM; give --sparse at least that"))
        }
        (None, _) => {}
    }
    let trapped = |why: &str, address: Option<TrapAddress>| {
        tell(format_args!("trap: {why}"));
        locator
            .as_ref()
            .zip(address)
            .map(|(locator, address)| print_trap_location(locator, &input, address))
            .transpose()?;
        Ok(ExitCode::from(TRAP_STATUS))
    };
    match ending {
        Ending::Exited(status) => return Ok(ExitCode::from(status as u8)),
        Ending::Trapped(trap, address) => return trapped(trap.message(), address),
        Ending::BelowStack(bytes, address) => {
            let status = trapped(Trap::MemoryOutOfBounds.message(), address);
            tell(format_args!(
                "note: the access lies {bytes} bytes below what is kept of the guest's stack; raise --guest-stack, \
                 and any --memory by as much"
            ));
            return status;
        }
        Ending::Aborted(why) => return trapped(&why, None),
        Ending::Instantiated => tell("note: the module has no _start or main; --invoke calls another export"),
        Ending::Returned(values) => match (entry.name, values.first()) {
            (None, Some(&Value::I32(status))) => return Ok(ExitCode::from(status as u8)),
            _ => values.iter().try_for_each(terminal::print)?,
        },
    }
    Ok(ExitCode::SUCCESS)
}

/// This comes before the run, which may be long.
fn check_destination(arguments: &Arguments, profile: &Path) -> Result<()> {
    let mut inputs = arguments.code.use_profile.iter().chain([&arguments.input]);
    ensure!(!inputs.any(|input| files::is_same(input, profile)), UsageError("the output would replace the input"));
    ensure!(profile != Path::new("-"), UsageError("--save-profile needs a file, as standard output is the program's"));
    if files::is_stream(profile) { Ok(()) } else { files::check_writable(profile) }
}

/// A line for the function that trapped, and one for each that it was inlined in.
fn print_trap_location(locator: &Locator, input: &[u8], TrapAddress { trap, init }: TrapAddress) -> Result<()> {
    let frames = locator.frames(input, trap, init, true).or_else(|error| {
        tell(format_args!("warning: {error}"));
        locator.frames(input, trap, init, false)
    })?;
    for (depth, frame) in frames.iter().enumerate() {
        tell(format_args!("  {} {frame}", if depth == 0 { "in" } else { "inlined in" }));
    }
    Ok(())
}

type RunResult = (Run, Option<Locator>);

fn run_here(
    arguments: &Arguments,
    input: &[u8],
    options: Options,
    entry: Entry,
    program: Program,
) -> Result<RunResult> {
    let settings = arguments.emulation.settings(None);
    ensure!(settings.keep.is_none(), UsageError("a run on this machine makes no files for --keep"));
    let module = planish_native::Module::compile(input, options, arguments.extras())
        .with_context(|| arguments.input.display().to_string())?;
    print_remarks(&module.compiled().artifacts);
    let locator = module.compiled().locator.clone();
    Ok((module.run(entry, &program, &arguments.grants.folders, settings.timeout)?, locator))
}

fn run_emulated(
    arguments: &Arguments,
    input: &[u8],
    options: Options,
    entry: Entry,
    program: Program,
) -> Result<RunResult> {
    ensure!(
        arguments.grants.folders.is_empty(),
        UsageError("--dir needs the target to be this machine, and no --wasi, as an object serves no files")
    );
    let (target, settings) = (options.target(), arguments.emulation.settings(None));
    let module = Module::compile_with(input, options.wasi(true), arguments.extras())
        .with_context(|| arguments.input.display().to_string())?;
    print_remarks(&module.artifacts);
    let locator = module.locator.clone();
    check_imports(&module.interface)?;

    let program = (!module.interface.imports.is_empty()).then_some(program);
    if !arguments.profile {
        return Ok((planish_run::run(&*executor_with(target, settings, program)?, &module, entry)?, locator));
    }
    let profiler = Profiler::new(target, settings, program)?;
    let run = planish_run::run(&profiler, &module, entry)?;
    profiler.into_report().lines().for_each(tell);
    Ok((run, locator))
}
