//! `planish passes`, and the flags that watch passes.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use planish::{Options, PassLog, Target};

use crate::flags::Level;
use crate::terminal::{self, tell};

pub const PASSES_HEADING: &str = "For work on the compiler";

const EXAMPLES: &str = "\
Examples:
  planish passes --target cortex-m4f -Os
  planish compile app.wat -t cortex-m4f --print-after simplify --time-passes";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The core, or a Rust target triple [default: this machine]
    #[arg(short, long)]
    target: Option<Target>,
    /// What to optimize for
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2")]
    level: Level,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let options = Options::new(arguments.target.map_or_else(Target::host, Ok)?).opt_level(arguments.level.into());
    options.passes().into_iter().try_for_each(terminal::print)?;
    Ok(ExitCode::SUCCESS)
}

#[derive(Args)]
#[command(next_help_heading = PASSES_HEADING)]
pub struct PassReport {
    /// Print the code to standard error after each run of a pass that `planish passes` lists
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    print_after: Vec<String>,
    /// Print the time of each pass to standard error, summed over threads
    #[arg(long)]
    time_passes: bool,
}

impl PassReport {
    /// Runs `compile`, and prints what was asked for even if that fails.
    pub fn around<T>(&self, options: Options, compile: impl FnOnce(Options) -> T) -> T {
        if self.print_after.is_empty() && !self.time_passes {
            return compile(options);
        }
        let log = PassLog::default();
        let result = compile(self.print_after.iter().fold(options.pass_log(&log), Options::print_after));
        log.listings().lines().for_each(tell);
        let times = if self.time_passes { log.times() } else { Vec::new() };
        let total: Duration = times.iter().map(|&(_, time)| time).sum();
        for (pass, time) in times {
            tell(format_args!(
                "{:10.3} ms {:5.1}%  {pass}",
                time.as_secs_f64() * 1e3,
                time.div_duration_f64(total) * 100.0
            ));
        }
        result
    }
}
