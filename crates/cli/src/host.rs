//! `planish host`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use planish::{HostOptions, Target};

use crate::flags::{FloatAbi, with_float_abi};
use crate::terminal::tell;
use crate::{UsageError, files, provenance};

const EXAMPLES: &str = "\
The description is an ordinary module. Its imports are what the firmware serves, and its exports what the firmware calls.
(@custom \"planish.optional\" \"NAME\") in it lets an image lack the export NAME.

Examples:
  planish host plugin.wat --target cortex-m4f                  Write plugin.o and plugin.h
  planish host plugin.wat -t cortex-m3 --fuel --wasi -o build/plugin.o";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The description, as .wasm or .wat
    description: PathBuf,
    /// The object, or - for standard output; its header lies beside it [default: the description's stem, here]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The prefix of every symbol [default: the description's stem]
    #[arg(long)]
    name: Option<String>,
    /// The firmware's core, such as cortex-m4f, or a Rust target triple
    #[arg(short, long)]
    target: Target,
    /// As in gcc [default: hard on a core with an FPU]
    #[arg(long, value_name = "ABI")]
    float_abi: Option<FloatAbi>,
    /// Refuse images that were compiled without --fixed-r9
    #[arg(long)]
    fixed_r9: bool,
    /// Refuse Cortex-M images that were compiled without --strict-align
    #[arg(long)]
    strict_align: bool,
    /// Refuse images that were compiled without --fuel
    #[arg(long)]
    fuel: bool,
    /// Serve the hooks of images that were compiled with --wasi
    #[arg(long)]
    wasi: bool,
    /// Let calls be suspended and resumed; images must then be compiled with --suspend
    #[arg(long)]
    suspend: bool,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let input = &arguments.description;
    let options = HostOptions::new(with_float_abi(arguments.target, arguments.float_abi)?)
        .name(arguments.name.unwrap_or_else(|| planish::tooling::default_name(input)))
        .fixed_r9(arguments.fixed_r9)
        .strict_align(arguments.strict_align)
        .fuel(arguments.fuel)
        .wasi(arguments.wasi)
        .suspend(arguments.suspend);
    let stem = Path::new(input.file_stem().unwrap_or_default());
    let output = arguments.output.clone().unwrap_or_else(|| stem.with_added_extension("o"));
    let header = output.with_extension("h");
    ensure!(header != output, UsageError("the object cannot end in .h, which is for its header"));
    ensure!(
        ![&header, &output].iter().any(|it| files::is_same(input, it)),
        UsageError("the output would replace the input")
    );
    ensure!(!files::is_terminal(&output), UsageError("an ELF file is not for a terminal"));

    let host = planish::host(&files::read(input)?, &options).with_context(|| input.display().to_string())?;
    if files::is_stream(&output) {
        files::write_to_stream(&output, &host.object)?;
    } else {
        provenance::check(&header, provenance::is_header)?;
        if arguments.output.is_none() {
            provenance::check(&output, provenance::is_object)?;
        }
        files::write_all(&[(&header, host.header.as_bytes()), (&output, &host.object)])?;
    }
    let (loader, names) = (host.loader_bytes, host.name_bytes);
    tell(format_args!("{}: at most {loader} bytes of flash for the loader, and {names} for names", output.display()));
    Ok(ExitCode::SUCCESS)
}
