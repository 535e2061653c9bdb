//! The isolation check of a loadable image, for the device that is about to run it.
//!
//! A firmware that calls [`check`] from its `NAME_trusts` needs to trust neither the compiler nor the sender. It is the
//! checker that `planish check` runs, and needs no allocator. `docs/images.md` says what it establishes.

#![no_std]

mod error;
mod scratch;

use core::mem::MaybeUninit;

use planish_boundary::{Breach, Port, admit};
use planish_image::Image;

pub use error::{Error, Reason};

/// Proves that the image cannot leave its sandbox. `bytes` are those that the loader gives to `NAME_trusts`.
///
/// `scratch` may have any alignment and contents, and is free again afterwards.
pub fn check(bytes: &[u8], scratch: &mut [MaybeUninit<u8>]) -> Result<(), Error> {
    let image = Image::parse_signed(bytes)?;
    // A build for a device has only its own lifter.
    match image.header.isa() {
        #[cfg(any(target_arch = "arm", not(target_os = "none")))]
        planish_image::isa::THUMB => check_as::<planish_check::thumb::Thumb>(&image, scratch),
        _ => Err(Breach::WrongCore.into()),
    }
}

fn check_as<P: Port>(image: &Image, scratch: &mut [MaybeUninit<u8>]) -> Result<(), Error> {
    let checker = admit::<P>(image)?;
    checker.functions().try_for_each(|function| scratch::check_function(&checker, function, scratch))
}
