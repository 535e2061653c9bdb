//! The isolation check of a loadable image, for the device that is about to run it.
//!
//! A firmware that calls [`check`] from its `NAME_trusts` needs to trust neither the compiler nor the sender. It is the
//! checker that `planish check` runs, and needs no allocator. `docs/images.md` says what it establishes.

#![no_std]

mod error;
mod scratch;

use core::mem::MaybeUninit;

use planish_boundary::{Breach, Port, admit};
use planish_check::Certificate;
use planish_image::Image;

pub use error::{Error, Reason};

/// Evaluates an expression with a type alias for an image's lifter. A build for a device has only its own.
macro_rules! with_port {
    ($image:expr, $port:ident => $body:expr) => {
        match $image.header.isa() {
            #[cfg(any(target_arch = "arm", not(target_os = "none")))]
            planish_image::isa::THUMB => {
                type $port = planish_check::thumb::Thumb;
                $body
            }
            #[cfg(any(target_arch = "riscv32", not(target_os = "none")))]
            planish_image::isa::RISCV => {
                type $port = planish_check::riscv::Riscv;
                $body
            }
            _ => Err(Breach::WrongCore.into()),
        }
    };
}

/// Proves that the image cannot leave its sandbox. `bytes` are those that the loader gives to `NAME_trusts`.
///
/// `scratch` may have any alignment and contents, and is free again afterwards. Nothing here recurses, so the native
/// stack that it takes does not depend on the image.
pub fn check(bytes: &[u8], scratch: &mut [MaybeUninit<u8>]) -> Result<(), Error> {
    let image = &Image::parse_signed(bytes)?;
    with_port!(image, P => check_as::<P>(image, scratch))
}

/// The scratch that an image says [`check`] needs. `planish check` prints the same number.
#[inline(never)]
pub fn scratch_bytes(bytes: &[u8]) -> Result<usize, Error> {
    let image = &Image::parse_signed(bytes)?;
    let missing = if image.certificate().is_empty() { Breach::NoCertificate } else { Breach::Unreadable };
    let certificate = &Certificate::parse(image.certificate()).ok_or(missing)?;
    with_port!(image, P => Ok(planish_boundary::scratch_bytes::<P>(certificate) as usize))
}

fn check_as<P: Port>(image: &Image, scratch: &mut [MaybeUninit<u8>]) -> Result<(), Error> {
    match &admit::<P>(image) {
        Err(breach) => Err((*breach).into()),
        Ok(checker) if scratch.len() < planish_boundary::scratch_bytes::<P>(&checker.certificate) as usize => {
            Err(Error::TooLittleScratch)
        }
        Ok(checker) => scratch::check_functions(checker, scratch),
    }
}
