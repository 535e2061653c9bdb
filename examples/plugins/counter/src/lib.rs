//! Plugin 1 counts the times that the samples rise past a threshold.
#![no_std]

use core::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

static WAS_HIGH: AtomicBool = AtomicBool::new(false);
static PULSES: AtomicI32 = AtomicI32::new(0);

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    /// The firmware checks the range, and only reads it.
    safe fn log(label: *const u8, length: usize, value: i32);
}

#[unsafe(no_mangle)]
pub extern "C" fn id() -> i32 {
    1
}

#[unsafe(no_mangle)]
pub extern "C" fn version() -> i32 {
    1
}

#[unsafe(no_mangle)]
pub extern "C" fn step(sample: i32) {
    let is_high = sample > 500;
    if !WAS_HIGH.swap(is_high, Relaxed) && is_high {
        let label = "pulses";
        log(label.as_ptr(), label.len(), PULSES.fetch_add(1, Relaxed) + 1);
    }
}

#[panic_handler]
fn trap(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
