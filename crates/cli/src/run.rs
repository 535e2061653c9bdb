//! `planish run`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use planish::Features;
use planish_run::{Ending, Entry, Module, Profiler, Program, Value, machine_with};

use crate::files;
use crate::flags::{Code, Emulation};

/// What a shell reports for a program that aborts.
const TRAP_STATUS: u8 = 134;

const EXAMPLES: &str = "\
Examples:
  planish run app.wasm --target cortex-m4f                      Call _start or main
  planish run app.wat -t cortex-m3 --invoke add -- 40 -2        Print 38

Needs qemu-system-arm and arm-none-eabi-gcc. The module may have no imports.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The module, as .wasm or .wat
    input: PathBuf,
    /// Call this export and print each result on a line [default: call _start or main, and exit with its result]
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// Print the modelled cycles of each function to standard error
    #[arg(long)]
    profile: bool,
    /// The export's arguments, written as in the text format: 7, -0x10, 1.5, inf, nan:0x1
    #[arg(last = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    code: Code,
    #[command(flatten)]
    emulation: Emulation,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let options = arguments.code.options(Features::default())?;
    let target = options.target();
    let input = files::read(&arguments.input)?;
    let module = Module::compile(&input, options).with_context(|| arguments.input.display().to_string())?;
    module.artifacts.notes.iter().for_each(|note| eprintln!("note: {note}"));

    let own_arguments = arguments.arguments.iter().filter(|_| arguments.invoke.is_none()).cloned();
    let program = Program {
        arguments: [arguments.input.display().to_string()].into_iter().chain(own_arguments).collect(),
        environment: Vec::new(),
    };
    let program = (!module.interface.imports.is_empty()).then_some(program);
    let settings = arguments.emulation.settings(None);
    let entry = Entry { name: arguments.invoke.as_deref(), arguments: &arguments.arguments };
    let ending = if arguments.profile {
        let profiler = Profiler::new(target, settings, program)?;
        let ending = planish_run::run(&profiler, &module, entry)?;
        eprint!("{}", profiler.into_report());
        ending
    } else {
        planish_run::run(&*machine_with(target, settings, program)?, &module, entry)?
    };
    match ending {
        Ending::Exited(status) => return Ok(ExitCode::from(status as u8)),
        Ending::Trapped(trap) => {
            eprintln!("trap: {}", trap.message());
            return Ok(ExitCode::from(TRAP_STATUS));
        }
        Ending::Instantiated => eprintln!("note: the module has no _start or main; --invoke calls another export"),
        Ending::Returned(values) => match (entry.name, values.first()) {
            (None, Some(&Value::I32(status))) => return Ok(ExitCode::from(status as u8)),
            _ => values.iter().try_for_each(|value| writeln!(io::stdout(), "{value}"))?,
        },
    }
    Ok(ExitCode::SUCCESS)
}
