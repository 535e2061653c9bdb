//! Makes a QR code, choosing the best of its masks, and reads out its modules as for a display.
#![no_std]

use guest_support::fill_text;
use qrcodegen_no_heap::{QrCode, QrCodeEcc, Version};

const LARGEST: Version = Version::new(7);

#[unsafe(no_mangle)]
pub extern "C" fn run(seed: u32) -> u32 {
    let mut text = [0; 60];
    fill_text(&mut text, seed);
    let Ok(text) = str::from_utf8(&text) else { return 0 };
    let (mut scratch, mut modules) = ([0; LARGEST.buffer_len()], [0; LARGEST.buffer_len()]);
    let made =
        QrCode::encode_text(text, &mut scratch, &mut modules, QrCodeEcc::Medium, Version::MIN, LARGEST, None, true);
    let Ok(code) = made else { return 0 };
    let places = (0..code.size()).flat_map(|y| (0..code.size()).map(move |x| (x, y)));
    places.fold(0, |hash, (x, y)| hash.wrapping_mul(31).wrapping_add(code.get_module(x, y).into()))
}
