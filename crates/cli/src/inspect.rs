//! `planish inspect`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use planish::{ImageInfo, ImageItem, Signature};
use serde_json::{Value, json};

use crate::{files, terminal};

const EXAMPLES: &str = "\
It shows what the image says of itself. `planish check` shows whether that is true.

Examples:
  planish inspect app.pli
  planish inspect app.pli --json";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// An image from `planish compile --emit image`
    image: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main(Arguments { image, json }: Arguments) -> Result<ExitCode> {
    let info = planish::inspect(&files::read(&image)?).with_context(|| image.display().to_string())?;
    match json {
        true => terminal::print_json(&to_json(&info))?,
        false => lines(&info).iter().try_for_each(terminal::print)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn flags(info: &ImageInfo) -> [(&'static str, bool); 4] {
    [("fixed-r9", info.fixed_r9), ("fuel", info.fuel), ("sparse", info.sparse), ("suspend", info.suspend)]
}

fn scheme(signature: &Signature) -> String {
    signature.scheme.map_or_else(|| "unknown".to_owned(), |scheme| scheme.to_string())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn lines(info: &ImageInfo) -> Vec<String> {
    let ImageInfo { bytes, code_bytes, name_bytes, certificate_bytes, signed_bytes, .. } = info;
    let target = info.target.map_or_else(|| "unknown".to_owned(), |it| format!("{it}, {} float ABI", it.float_abi()));
    let flags = Vec::from_iter(flags(info).into_iter().filter(|it| it.1).map(|it| format!("--{}", it.0)));
    let signature = |it: &Signature| format!("{} over the first {signed_bytes} bytes, {}", scheme(it), hex(&it.bytes));
    let mut lines = vec![
        format!("format: {}", info.version),
        format!("target: {target}"),
        format!("flags: {}", if flags.is_empty() { "none".to_owned() } else { flags.join(" ") }),
        format!(
            "flash: {bytes} bytes, with {code_bytes} of code and data, {name_bytes} of names and {certificate_bytes} of certificate"
        ),
        format!("RAM: {} bytes for each instance", info.ram_bytes),
        format!("stack: {} bytes, or {} if no import calls back in", info.stack_bytes, info.stack_bytes_no_reentry),
    ];
    for (kind, items) in [("import", &info.imports), ("export", &info.exports)] {
        lines.extend(items.iter().map(|item| format!("{kind}: {} {}", item.name, item.ty)));
    }
    lines.push(format!("signature: {}", info.signature.as_ref().map_or_else(|| "none".to_owned(), signature)));
    lines
}

fn to_json(info: &ImageInfo) -> Value {
    let items =
        |items: &[ImageItem]| Value::from_iter(items.iter().map(|it| json!({ "name": it.name, "type": it.ty })));
    json!({
        "format": info.version,
        "target": info.target.map(|target| target.name()),
        "float_abi": info.target.map(|target| target.float_abi().to_string()),
        "flags": Value::from_iter(flags(info).into_iter().filter(|it| it.1).map(|it| it.0)),
        "bytes": info.bytes,
        "code_bytes": info.code_bytes,
        "name_bytes": info.name_bytes,
        "certificate_bytes": info.certificate_bytes,
        "signed_bytes": info.signed_bytes,
        "ram_bytes": info.ram_bytes,
        "stack_bytes": info.stack_bytes,
        "stack_bytes_no_reentry": info.stack_bytes_no_reentry,
        "imports": items(&info.imports),
        "exports": items(&info.exports),
        "signature": info.signature.as_ref().map(|it| json!({ "scheme": scheme(it), "bytes": hex(&it.bytes) })),
    })
}
