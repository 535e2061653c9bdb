//! `planish check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use planish::tooling::{CheckedFunction, Verdict, check};

use crate::{files, terminal};

const EXAMPLES: &str = "\
The exit status is 1 if the object or any function is refused, or if there is no certificate.

Examples:
  planish check app.o
  planish check app.pli";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// An object or an image from `planish compile`
    object: PathBuf,
}

pub fn main(Arguments { object }: Arguments) -> Result<ExitCode> {
    let verdict = check(&files::read(&object)?).with_context(|| object.display().to_string())?;
    let Verdict { functions, instance_bytes, stack_bytes, instance, runtime_bytes, items, entries, imports, .. } =
        verdict;
    let symbol = instance.map(|name| format!(" at {name}")).unwrap_or_default();
    terminal::print(format_args!("instance: {instance_bytes} bytes{symbol}"))?;
    terminal::print(format_args!("stack: {stack_bytes} bytes"))?;
    if let Some(bytes) = verdict.scratch_bytes {
        terminal::print(format_args!("scratch, for a device to check it: {bytes} bytes"))?;
    }
    if runtime_bytes > 0 {
        terminal::print(format_args!("runtime: {runtime_bytes} bytes, the same as this release's"))?;
    }
    let unmetered = Vec::from_iter(functions.iter().filter(|it| !it.is_metered).map(|it| &it.name));
    match unmetered.len() < functions.len() {
        true => terminal::print(format_args!("fuel: taken in every loop, except in {unmetered:?}"))?,
        false => terminal::print(format_args!("fuel: not taken"))?,
    }
    items.iter().try_for_each(|item| terminal::print(format_args!("item: {item}")))?;
    entries.iter().try_for_each(|entry| terminal::print(format_args!("entry: {entry}")))?;
    imports.iter().try_for_each(|import| terminal::print(format_args!("import: {import}")))?;
    let mut refused = 0;
    for CheckedFunction { name, refusal, .. } in &functions {
        if let Some(refusal) = refusal {
            terminal::print(format_args!("{name:?} is refused: {refusal}"))?;
            refused += 1;
        }
    }
    terminal::print(format_args!("{} isolated, {refused} refused", functions.len() - refused))?;
    Ok(ExitCode::from(u8::from(refused > 0)))
}
