//! Writes to the standard streams, which may be closed, full, or a terminal that interprets escape sequences.
//!
//! Names in a module and file names may be any text, so unprintable characters are escaped here in every line.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use planish::tooling::{is_unprintable, printable};

/// Writes a line to standard error. If that fails there is nowhere left to say so, and the work itself has not failed.
pub fn tell(line: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", printable(&line.to_string())).as_bytes());
}

pub fn print(line: impl Display) -> Result<()> {
    print_bytes(format!("{}\n", printable(&line.to_string())).as_bytes())
}

/// Also escapes the unprintable characters that JSON allows raw: it requires escapes only below U+0020.
pub fn print_json(value: &serde_json::Value) -> Result<()> {
    let mut text = String::new();
    for c in format!("{value:#}\n").chars() {
        if c != '\n' && is_unprintable(c) { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    print_bytes(text.as_bytes())
}

/// Writes without escaping, for text that is printable already or is not for a terminal.
pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).context("cannot write to standard output")
}

pub fn print_error(error: &anyhow::Error) {
    // A reader such as `head` has closed the pipe, which needs no message.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return;
    }
    let text = format!("error: {error:#}");
    match error.downcast_ref() {
        Some(planish_run::Error::Tool { .. } | planish_run::Error::Meter(_)) => text.lines().for_each(tell),
        _ => tell(text),
    }
}
