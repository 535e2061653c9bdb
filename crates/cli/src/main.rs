//! The `planish` command: arguments, files, diagnostics and exit statuses.

// These macros panic if a stream is closed or full, and print any text raw.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod check;
mod command_line;
mod compile;
mod files;
mod flags;
mod host;
mod inspect;
mod passes;
mod progress;
mod provenance;
mod report;
mod run;
mod size;
mod terminal;
mod verify;
mod wasi;
mod wast;

use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use planish::{Artifacts, OptionError, Target};

use crate::terminal::tell;

/// With the system's allocator, a fifth of a compile goes to allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AFTER_HELP: &str = "\
Examples:
  planish compile app.wasm --target cortex-m4f        Write app.o and app.h
  planish run app.wasm -t cortex-m4f --invoke add -- 1 2
  planish run tool.wasm --dir . -- input.txt          Run a WASI program on this machine
  planish report app.wasm -t cortex-m4f               Show its flash, RAM and stack
  planish wast tests/ -t cortex-m3

Exit status: 0 for success, 1 for refused input, a failed assertion or a refutation, 2 for a wrong call, 134 for a trap,
and otherwise a WASI program's own.";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(planish completions bash)
  planish completions zsh > ~/.zfunc/_planish
  planish completions fish > ~/.config/fish/completions/planish.fish";

/// An optimizing ahead-of-time compiler from WebAssembly to code for Cortex-M, RISC-V 32, AArch64 and x86-64.
#[derive(Parser)]
#[command(name = "planish", bin_name = "planish", version, after_help = AFTER_HELP, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile a module to an object and a C header
    Compile(compile::Arguments),
    /// Compile a module and run it, on this machine or in an emulator
    Run(run::Arguments),
    /// Run scripts in the format of the specification's tests
    Wast(wast::Arguments),
    /// Make the loader and the C header for a firmware that loads images
    Host(host::Arguments),
    /// Show an image's target, sizes, imports, exports and signature
    Inspect(inspect::Arguments),
    /// Check from its bytes that an object or an image cannot leave its sandbox
    Check(check::Arguments),
    /// Prove that a Cortex-M object does what its module does
    Verify(verify::Arguments),
    /// Show where flash, RAM, stack and bounds checks go
    Report(report::Arguments),
    /// List the targets
    #[command(after_help = "Examples:\n  planish targets")]
    Targets,
    /// List the compiler's passes for a target, in order
    Passes(passes::Arguments),
    /// Print the script that completes this command in a shell
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell
        shell: Shell,
    },
}

/// A mistake in the arguments that clap cannot see.
#[derive(Debug)]
struct UsageError(&'static str);

impl std::fmt::Display for UsageError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for UsageError {}

fn main() -> ExitCode {
    let result = command_line::parse().map_or_else(print_help_or_mistake, perform);
    result.unwrap_or_else(|error| {
        terminal::print_error(&error);
        ExitCode::from(if is_usage_error(&error) { 2 } else { 1 })
    })
}

fn print_help_or_mistake(text: clap::Error) -> anyhow::Result<ExitCode> {
    let printed = text.print();
    if text.use_stderr() {
        return Ok(ExitCode::from(2));
    }
    printed.context("cannot write to standard output")?;
    Ok(ExitCode::SUCCESS)
}

fn perform(arguments: Arguments) -> anyhow::Result<ExitCode> {
    match arguments.command {
        Command::Compile(arguments) => compile::main(arguments),
        Command::Run(arguments) => run::main(arguments),
        Command::Wast(arguments) => wast::main(arguments),
        Command::Host(arguments) => host::main(arguments),
        Command::Inspect(arguments) => inspect::main(arguments),
        Command::Check(arguments) => check::main(arguments),
        Command::Verify(arguments) => verify::main(arguments),
        Command::Report(arguments) => report::main(arguments),
        Command::Passes(arguments) => passes::main(arguments),
        Command::Targets => list_targets(),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_remarks(artifacts: &Artifacts) {
    artifacts.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    artifacts.notes.iter().for_each(|note| tell(format_args!("note: {note}")));
}

fn is_usage_error(error: &anyhow::Error) -> bool {
    use planish_run::Error as Run;
    error.is::<UsageError>()
        || error.is::<OptionError>()
        || matches!(error.downcast_ref(), Some(planish::Error::Option(_)))
        || matches!(error.downcast_ref(), Some(Run::WrongCall(_) | Run::Compile(planish::Error::Option(_))))
}

fn list_targets() -> anyhow::Result<ExitCode> {
    for target in Target::all() {
        let aliases = target.aliases().collect::<Vec<_>>().join(", ");
        let line = format!("{target:<17} {:<50} {aliases}", target.description());
        terminal::print(line.trim_end())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_completions(shell: Shell) -> anyhow::Result<ExitCode> {
    // Listing every name and alias would clutter the help of `--target`, so only completions get the list.
    let names = || Target::all().flat_map(|target| target.aliases().chain([target.name()]));
    let offer_targets = |flag: clap::Arg| {
        if flag.get_id() == "target" { flag.value_parser(names().collect::<Vec<_>>()) } else { flag }
    };
    let mut command = Arguments::command().mut_subcommands(|command| command.mut_args(offer_targets));
    // `generate` panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "planish", &mut script);
    terminal::print_bytes(&script)?;
    Ok(ExitCode::SUCCESS)
}
