//! A guest with an import, a buffer and a small heap. It is linked with no flags, so it declares over 1 MiB.
#![no_std]

extern crate alloc;

use alloc::format;

/// The usual allocator asks `memory.grow` for 64 KiB at a time. This one has a static array.
#[global_allocator]
static HEAP: emballoc::Allocator<1024> = emballoc::Allocator::new();

static mut SAMPLES: [i16; 64] = [0; 64];

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    fn log(text: *const u8, length: usize);
}

/// Where the host puts samples, and finds them sorted.
#[unsafe(no_mangle)]
pub extern "C" fn samples() -> *mut i16 {
    (&raw mut SAMPLES).cast()
}

#[unsafe(no_mangle)]
pub extern "C" fn median(count: usize) -> i32 {
    // SAFETY: a guest has one thread, and this is the only reference.
    let samples = &mut unsafe { &mut *(&raw mut SAMPLES) }[..count];
    samples.sort_unstable();
    let text = format!("{count} samples from {} to {}", samples[0], samples[count - 1]);
    // SAFETY: the host only reads these bytes.
    unsafe { log(text.as_ptr(), text.len()) };
    samples[count / 2].into()
}

/// The steps that the Collatz sequence takes from `n` to 1. From 0 it never gets there.
#[unsafe(no_mangle)]
pub extern "C" fn collatz(mut n: u32) -> u32 {
    let mut steps = 0;
    while n != 1 {
        n = if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 };
        steps += 1;
    }
    steps
}

#[panic_handler]
fn trap(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
