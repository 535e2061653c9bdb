//! Why a module is refused.

use thiserror::Error;

/// An `offset` counts bytes of the binary module. A `function` is the one whose body holds the fault.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum Error {
    /// Malformed, or refused by validation.
    #[error("invalid module: {message} {}", position(*offset, function))]
    Invalid { message: String, offset: u64, function: Option<String> },
    /// Uses a proposal that is not supported or is turned off. An older specification calls that invalid.
    #[error("unsupported feature: {feature} {}", position(*offset, function))]
    Unsupported { feature: String, offset: u64, function: Option<String> },
    /// Too large for the target, or past one of the compiler's limits.
    #[error("too large: {message}")]
    TooLarge { message: String },
    /// [`crate::Config::name`] cannot prefix C identifiers.
    #[error("the name {name:?} is not a C identifier")]
    Name { name: String },
}

fn position(offset: u64, function: &Option<String>) -> String {
    match function {
        Some(function) => format!("(in function {function:?}, at offset {offset:#x})"),
        None => format!("(at offset {offset:#x})"),
    }
}
