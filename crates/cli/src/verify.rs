//! `planish verify`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use planish::Features;
use planish_verify::{Function, Verdict, Verifier};
use serde_json::{Value, json};

use crate::flags::Code;
use crate::{files, terminal};

const EXAMPLES: &str = "\
The object records the flags that made it. Any that is given here must agree with it. This command needs z3.

Examples:
  planish verify app.wasm app.o
  planish verify app.wasm app.o --json";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The module, as .wasm or .wat
    input: PathBuf,
    /// The Cortex-M object that was compiled from it
    object: PathBuf,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    expected: Expected,
}

/// The flags that shape code, and the names of those that were given.
struct Expected {
    code: Code,
    given: Vec<String>,
}

impl Args for Expected {
    fn augment_args(command: Command) -> Command {
        Code::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Code::augment_args_for_update(command)
    }
}

impl FromArgMatches for Expected {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Expected, clap::Error> {
        let all = Code::augment_args(Command::new("verify"));
        let given = all
            .get_arguments()
            .filter(|flag| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine));
        let names = given.filter_map(|flag| flag.get_long().map(str::to_owned).or(flag.get_short().map(String::from)));
        Ok(Expected { code: Code::from_arg_matches(matches)?, given: names.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Expected::from_arg_matches(matches).map(|fresh| *self = fresh)
    }
}

impl Expected {
    fn check(mut self, recorded: &BTreeMap<String, String>) -> Result<()> {
        if self.given.is_empty() {
            return Ok(());
        }
        self.code.default_target(recorded.get("target").context("the object records no target")?.parse()?);
        let expected = planish::tooling::flags(&self.code.options(Features::default())?, Default::default());
        for flag in self.given {
            let spell = |value: Option<&String>| match value {
                Some(value) if flag.len() == 1 => format!("with -{flag}{value}"),
                Some(value) => format!("with --{flag} {value}").trim_end().to_owned(),
                None => format!("without --{flag}"),
            };
            let (found, wanted) = (recorded.get(&flag), expected.get(&flag));
            ensure!(found == wanted, "it was compiled {}, and not {}", spell(found), spell(wanted));
        }
        Ok(())
    }
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { input, object, json, expected } = arguments;
    let (module, code) = (files::read(&input)?, files::read(&object)?);
    let module = planish::tooling::to_binary(&module).with_context(|| input.display().to_string())?;
    let mut verifier = Verifier::new(&module, &code)?;
    expected.check(verifier.flags()).with_context(|| object.display().to_string())?;

    let mut records = Vec::new();
    let (mut proved, mut refuted, mut not_attempted) = (0, 0, 0);
    for function in verifier.functions() {
        let verdict = verifier.verify(&function).with_context(|| format!("{:?}", function.name))?;
        *match verdict {
            Verdict::Proved { .. } => &mut proved,
            Verdict::Refuted { .. } => &mut refuted,
            Verdict::NotAttempted { .. } => &mut not_attempted,
        } += 1;
        match json {
            true => records.push(record(&function, verdict)),
            false => terminal::print(format_args!("{}: {}", function.name, sentence(verdict)))?,
        }
    }
    if json {
        let all = json!({ "proved": proved, "refuted": refuted, "not_attempted": not_attempted, "functions": records });
        terminal::print_json(&all)?;
    } else {
        terminal::print(format_args!("{proved} proved, {refuted} refuted, {not_attempted} not attempted"))?;
    }
    Ok(if refuted == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn sentence(verdict: Verdict) -> String {
    match verdict {
        Verdict::Proved { given } if given.is_empty() => "proved".to_owned(),
        Verdict::Proved { given } => format!("proved, given {}", Vec::from_iter(given).join(", ")),
        Verdict::Refuted { difference, inputs } if inputs.is_empty() => format!("refuted: {difference}"),
        Verdict::Refuted { difference, inputs } => {
            let inputs: Vec<String> = inputs.iter().map(|(name, value)| format!("{name} = {value}")).collect();
            format!("refuted: {difference}, when {}", inputs.join(", "))
        }
        Verdict::NotAttempted { reason } => format!("not attempted: it {reason}"),
    }
}

fn record(Function { index, name }: &Function, verdict: Verdict) -> Value {
    match verdict {
        Verdict::Proved { given } => json!({ "index": index, "name": name, "verdict": "proved", "given": given }),
        Verdict::Refuted { difference, inputs } => {
            let inputs = BTreeMap::from_iter(inputs);
            json!({ "index": index, "name": name, "verdict": "refuted", "difference": difference, "inputs": inputs })
        }
        Verdict::NotAttempted { reason } => {
            json!({ "index": index, "name": name, "verdict": "not_attempted", "reason": reason })
        }
    }
}
