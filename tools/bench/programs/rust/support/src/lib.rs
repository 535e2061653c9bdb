//! Shared by the guests. Each exports `run`, which returns a checksum, or 0 on failure. Its seed picks the
//! input.
#![no_std]

fn next(state: u32) -> u32 {
    state.wrapping_mul(1103515245).wrapping_add(12345)
}

/// The next of a repeatable series of 16-bit numbers.
pub fn draw(state: &mut u32) -> u32 {
    *state = next(*state);
    *state >> 16
}

/// Repeatable, compressible text.
pub fn fill_text(buffer: &mut [u8], seed: u32) {
    const WORDS: [&str; 8] = ["sensor ", "ok\n", "temperature=", "21.5 ", "retry ", "node-", "7 ", "timeout\n"];
    let states = core::iter::successors(Some(seed.wrapping_add(1)), |&state| Some(next(state)));
    let text = states.flat_map(|state| {
        let digit = (state & 0x100000 != 0).then_some(b'0' + (state >> 8 & 7) as u8);
        WORDS[(state >> 29) as usize].bytes().chain(digit)
    });
    for (slot, byte) in buffer.iter_mut().zip(text) {
        *slot = byte;
    }
}

pub fn mix(hash: u32, data: &[u8]) -> u32 {
    data.iter().fold(hash, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
}

/// The meter reports a program that does not exit.
#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
