//! Why an image has not passed.

use core::fmt;

use planish_boundary::Breach;
use planish_check::{Fault, Refusal};

/// Why an image has not passed. It must not run in any of these cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// It was compiled with `--no-certificate`.
    NoCertificate,
    /// Says nothing of the image, which may pass with [`crate::scratch_bytes`].
    TooLittleScratch,
    /// `offset` is that of an instruction in the code, as `planish check` prints it, or 0 if no instruction is at fault.
    Refused { offset: u32, reason: Reason },
}

/// What is wrong with an image. It displays as a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(Cause);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Format(planish_image::Refusal),
    Boundary(Breach),
    Code(Fault),
}

impl From<planish_image::Refusal> for Error {
    fn from(refusal: planish_image::Refusal) -> Error {
        Error::Refused { offset: 0, reason: Reason(Cause::Format(refusal)) }
    }
}

impl From<Breach> for Error {
    fn from(breach: Breach) -> Error {
        match breach {
            Breach::NoCertificate => Error::NoCertificate,
            _ => Error::Refused { offset: 0, reason: Reason(Cause::Boundary(breach)) },
        }
    }
}

impl From<Refusal> for Error {
    fn from(Refusal { offset, fault }: Refusal) -> Error {
        Error::Refused { offset, reason: Reason(Cause::Code(fault)) }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Cause::Format(refusal) => refusal.fmt(f),
            Cause::Boundary(breach) => breach.fmt(f),
            Cause::Code(fault) => fault.fmt(f),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::NoCertificate => f.write_str("the image has no certificate"),
            Error::TooLittleScratch => f.write_str("the check needs more scratch"),
            Error::Refused { offset, reason: reason @ Reason(Cause::Code(_)) } => write!(f, "at {offset:#x}, {reason}"),
            Error::Refused { reason, .. } => reason.fmt(f),
        }
    }
}

impl core::error::Error for Error {}
