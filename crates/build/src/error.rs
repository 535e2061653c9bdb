//! Why a build script fails.

use std::path::PathBuf;
use std::{fmt, io};

use planish::tooling::printable;
use planish::{OptionError, Target};

/// Why a module was not compiled or bound. `Debug` gives the message too, as that is what a failed `main` prints.
#[derive(thiserror::Error)]
#[error("{}", printable(&.0.to_string()))]
pub struct Error(Box<Cause>);

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Error {
        Error(Box::new(cause))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0} is not set: planish-build is for a build script")]
    NoBuildScript(&'static str),
    #[error(transparent)]
    Target(#[from] OptionError),
    #[error("code for {target} with the {} float ABI cannot go into a crate for {triple}", target.float_abi())]
    OtherTarget { target: Target, triple: String },
    #[error("cannot read {path}: {1}", path = .0.display())]
    Read(PathBuf, io::Error),
    #[error("cannot write {path}: {1}", path = .0.display())]
    Write(PathBuf, io::Error),
    #[error("{path}: {1}", path = .0.display())]
    Compile(PathBuf, planish::Error),
    #[error("{path} can have no safe Rust bindings: {1}", path = .0.display())]
    Bind(PathBuf, String),
}
