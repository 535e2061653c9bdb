//! `planish-device` for C. `planish_check.h` describes it, and the script `build` makes the library.

#![no_std]

use core::mem::MaybeUninit;
use core::slice;

use planish_device::Error;

/// `planish_verdict`
#[repr(C)]
pub struct Verdict {
    code: u32,
    offset: u32,
}

/// # Safety
///
/// Each range must be valid, or empty. They must not overlap, and nothing else may write to either during the call.
// No other symbol has this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planish_check(
    bytes: *const u8,
    length: usize,
    scratch: *mut MaybeUninit<u8>,
    scratch_bytes: usize,
) -> Verdict {
    // SAFETY: the caller vouches for each range that is not at NULL.
    let (bytes, scratch) = unsafe {
        (
            if bytes.is_null() { &[] } else { slice::from_raw_parts(bytes, length) },
            if scratch.is_null() { &mut [] } else { slice::from_raw_parts_mut(scratch, scratch_bytes) },
        )
    };
    let (code, offset) = match planish_device::check(bytes, scratch) {
        Ok(()) => (0, 0),
        Err(Error::NoCertificate) => (1, 0),
        Err(Error::TooLittleScratch) => (2, 0),
        Err(Error::Refused { offset, .. }) => (3, offset),
    };
    Verdict { code, offset }
}

/// No image should lead here. If one does, the firmware's fault handler hears of it.
#[cfg(target_os = "none")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: the instruction only raises an exception.
    unsafe { core::arch::asm!(cfg_select! { target_arch = "arm" => { "udf #0" } _ => { "unimp" } }, options(noreturn)) }
}
