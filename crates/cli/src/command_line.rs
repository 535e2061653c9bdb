//! Parses the command line, and explains the mistakes in it that clap cannot.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Error, Parser};
use planish::tooling::printable;

pub fn parse<T: Parser>() -> Result<T, Error> {
    let words: Vec<OsString> = std::env::args_os().collect();
    let shown: Vec<String> = words.iter().map(|word| printable(&word.to_string_lossy())).collect();
    let flags = shown.split(|word| word == "--").next().unwrap_or_default();
    // The value of `--fuel` is optional, so clap would take a separate number for a file name.
    let is_number = |word: &String| {
        word.starts_with(|c: char| c.is_ascii_digit()) && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if let Some([_, units]) =
        flags.array_windows().find(|[flag, next]| flag == "--fuel" && is_number(next) && !Path::new(next).exists())
    {
        let message = format!("--fuel takes its number after an equals sign: --fuel={units}\n");
        return Err(Error::raw(ErrorKind::NoEquals, message));
    }
    T::try_parse_from(&words).map_err(|error| {
        // An error quotes the arguments, so parse again with their unprintable characters escaped.
        let mut error = T::try_parse_from(&shown).err().unwrap_or(error);
        let is_stray =
            matches!(error.get(ContextKind::InvalidArg), Some(ContextValue::String(word)) if !word.starts_with('-'));
        let takes_arguments = flags.iter().any(|word| word == "run" || word.starts_with("--invoke"));
        if error.kind() == ErrorKind::UnknownArgument && is_stray && takes_arguments {
            let tip = "the arguments of a program or of an export follow `--`, after all flags";
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error
    })
}
