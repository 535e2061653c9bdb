//! Why a module is refused.

use thiserror::Error;
use wasmparser::WasmFeatures;

/// An `offset` counts bytes of the binary module. A `function` is the one whose body holds the fault.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum Error {
    /// Malformed, or refused by validation.
    #[error("invalid module: {message} {}", position(*offset, function))]
    Invalid { message: String, offset: u64, function: Option<String> },
    /// Uses a proposal that is not supported or is turned off. Under an older specification the module is invalid.
    #[error("unsupported feature: {feature} {}", position(*offset, function))]
    Unsupported { feature: String, offset: u64, function: Option<String> },
    /// Too large for the target, or past one of the compiler's limits.
    #[error("too large: {message}")]
    TooLarge { message: String },
    /// The guest's stack and data do not suit the RAM that was asked for.
    #[error("{message}")]
    Layout { message: String },
    /// [`crate::Config::profile`] cannot be used.
    #[error("the profile {message}")]
    Profile { message: String },
    /// [`crate::Config::name`] cannot prefix C identifiers.
    #[error("the name {name:?} cannot prefix C names: it must be a C identifier other than \"planish\"")]
    Name { name: String },
}

impl Error {
    pub(crate) fn unsupported(feature: impl Into<String>, offset: u64) -> Error {
        Error::Unsupported { feature: feature.into(), offset, function: None }
    }

    pub(crate) fn needs_gc(what: impl std::fmt::Display, offset: u64) -> Error {
        Error::unsupported(format!("gc: {what} needs garbage-collected objects"), offset)
    }

    pub(crate) fn past_limit(what: &str, limit: impl std::fmt::Display) -> Error {
        Error::TooLarge { message: format!("more than {limit} {what}") }
    }

    pub(crate) fn in_function(mut self, name: String) -> Error {
        match &mut self {
            Error::Invalid { function, .. } | Error::Unsupported { function, .. } => *function = Some(name),
            Error::TooLarge { message } => *message = format!("function {name:?} has {message}"),
            Error::Layout { .. } | Error::Profile { .. } | Error::Name { .. } => {}
        }
        self
    }
}

impl From<wasmparser::Error> for Error {
    fn from(error: wasmparser::Error) -> Error {
        // Some of wasmparser's messages span lines, to list bytes.
        let message = error.message().split_whitespace().collect::<Vec<_>>().join(" ");
        // wasmparser reports this one as a plain count past its limit.
        let multi_memory = (message == "multiple memories").then_some(WasmFeatures::MULTI_MEMORY);
        // The standard calls this invalid, though a proposal would allow it.
        let missing = error.missing_wasm_feature().filter(|_| !message.ends_with("non-empty tag result type"));
        // It has one flag for garbage collection and for these, and names none for a subtype.
        if ["to use subtypes", "rec group usage", "locally defined global"].iter().any(|it| message.contains(it)) {
            return Error::unsupported(format!("recursive-types: {message}"), error.offset());
        }
        match missing.or(multi_memory).and_then(|features| features.iter_names().next()) {
            Some((name, _)) => {
                Error::unsupported(format!("{}: {message}", name.to_lowercase().replace('_', "-")), error.offset())
            }
            None => Error::Invalid { message, offset: error.offset(), function: None },
        }
    }
}

fn position(offset: u64, function: &Option<String>) -> String {
    match function {
        Some(function) => format!("(in function {function:?}, at offset {offset:#x})"),
        None => format!("(at offset {offset:#x})"),
    }
}
