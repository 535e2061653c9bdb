//! Why a module or an option is refused.

use std::fmt;

use crate::text;

/// Why a module was not compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is malformed, or does not validate.
    #[error("invalid module: {message} ({})", Place(position, function))]
    #[non_exhaustive]
    Invalid {
        /// What is wrong.
        message: String,
        /// Where it is.
        position: Position,
        /// The function that holds it.
        function: Option<String>,
    },
    /// The module uses a proposal that is not supported, or is turned off.
    #[error("unsupported feature: {feature} ({})", Place(position, function))]
    #[non_exhaustive]
    Unsupported {
        /// The proposal.
        feature: String,
        /// Its first use.
        position: Position,
        /// The function that holds that use.
        function: Option<String>,
    },
    /// The module does not fit the target, or is past one of the compiler's limits.
    #[error("too large: {message}")]
    #[non_exhaustive]
    TooLarge {
        /// What is too large, and the limit.
        message: String,
    },
    /// The guest's stack and data do not suit [`Options::memory`](crate::Options::memory) or
    /// [`Options::guest_stack`](crate::Options::guest_stack), or the module imports what an image cannot.
    #[error("{message}")]
    #[non_exhaustive]
    Layout {
        /// The addresses, and the flags that would mend them.
        message: String,
    },
    /// The module's DWARF cannot be used for [`Options::debug`](crate::Options::debug).
    #[error("{message}")]
    #[non_exhaustive]
    Debug {
        /// What is wrong with it.
        message: String,
    },
    /// What was given to [`Options::use_profile`](crate::Options::use_profile) is no whole profile of this module.
    #[error("{message}")]
    #[non_exhaustive]
    Profile {
        /// What is wrong with it.
        message: String,
    },
    /// The description that was given to [`Options::host`](crate::Options::host) cannot be used.
    #[error("in the host's description: {0}")]
    Host(Box<Error>),
    /// The firmware of that description would refuse the image.
    #[error("the host would refuse the image with code {code}, for {name:?}: {why}")]
    #[non_exhaustive]
    Unmatched {
        /// The loader's code.
        code: u32,
        /// The import or the export, as the loader would name it.
        name: String,
        /// What is missing or different.
        why: String,
    },
    /// An option cannot be used.
    #[error(transparent)]
    Option(#[from] OptionError),
    /// No code could be made for a valid function.
    #[error("cannot compile function {function:?}: {cause}")]
    #[non_exhaustive]
    BackEnd {
        /// The function's name.
        function: String,
        /// What went wrong.
        cause: String,
    },
}

impl Error {
    pub(crate) fn from_debug(error: planish_debug::Error) -> Error {
        Error::Debug { message: error.to_string() }
    }

    pub(crate) fn from_front_end(error: planish_wasm::Error, input: &[u8]) -> Error {
        use planish_wasm::Error as Front;
        let position = |offset| text::position_of(input, offset).unwrap_or(Position::Offset(offset));
        match error {
            Front::Invalid { message, offset, function } => {
                Error::Invalid { message, position: position(offset), function }
            }
            Front::Unsupported { feature, offset, function } => {
                Error::Unsupported { feature, position: position(offset), function }
            }
            Front::TooLarge { message } => Error::TooLarge { message },
            Front::Layout { message } => Error::Layout { message },
            Front::Profile { .. } => Error::Profile { message: error.to_string() },
            Front::Name { .. } => OptionError(error.to_string()).into(),
        }
    }
}

/// A place in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// Bytes from the start of the module's binary form.
    Offset(u64),
    /// A place in the text format.
    Text {
        /// Counted from 1.
        line: usize,
        /// Counted in characters, from 1.
        column: usize,
    },
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Position::Offset(offset) => write!(f, "offset {offset:#x}"),
            Position::Text { line, column } => write!(f, "line {line}, column {column}"),
        }
    }
}

struct Place<'a>(&'a Position, &'a Option<String>);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Place(position, Some(function)) => write!(f, "in function {function:?}, at {position}"),
            Place(position, None) => write!(f, "at {position}"),
        }
    }
}

/// Why a target, a float ABI, a feature or a name cannot be used. The message says what can.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct OptionError(pub(crate) String);
