//! Compresses text into a zlib stream and expands it again.
#![no_std]

use guest_support::{fill_text, mix};
use miniz_oxide::{deflate::compress_to_vec_zlib, inflate::decompress_to_vec_zlib};
#[cfg(target_has_atomic = "ptr")]
use static_alloc::Bump;
#[cfg(not(target_has_atomic = "ptr"))]
use without_atomics::Bump;

#[global_allocator]
static HEAP: Bump<[u8; 384 * 1024]> = Bump::uninit();

#[unsafe(no_mangle)]
pub extern "C" fn run(seed: u32) -> u32 {
    let mut text = [0; 16384];
    fill_text(&mut text, seed);
    let packed = compress_to_vec_zlib(&text, 6);
    match decompress_to_vec_zlib(&packed) {
        Ok(back) if back == text => mix(0, &packed),
        _ => 0,
    }
}

/// A Cortex-M0 has no atomic exchange, which `static-alloc` needs.
#[cfg(not(target_has_atomic = "ptr"))]
mod without_atomics {
    use core::alloc::{GlobalAlloc, Layout};
    use core::cell::{Cell, UnsafeCell};
    use core::mem::MaybeUninit;

    pub struct Bump<T> {
        used: Cell<usize>,
        room: UnsafeCell<MaybeUninit<T>>,
    }

    // SAFETY: The harness has one thread and no interrupts.
    unsafe impl<T> Sync for Bump<T> {}

    impl<T> Bump<T> {
        pub const fn uninit() -> Self {
            Bump { used: Cell::new(0), room: UnsafeCell::new(MaybeUninit::uninit()) }
        }
    }

    // SAFETY: Each block is aligned, lies within the room, and starts after all earlier ones.
    unsafe impl<T> GlobalAlloc for Bump<T> {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let room = self.room.get().cast::<u8>();
            let start = (room.addr() + self.used.get()).next_multiple_of(layout.align()) - room.addr();
            if start + layout.size() > size_of::<T>() {
                return core::ptr::null_mut();
            }
            self.used.set(start + layout.size());
            room.wrapping_add(start)
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }
}
