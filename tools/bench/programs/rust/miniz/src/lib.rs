//! Compresses text into a zlib stream and expands it again.
#![no_std]

use guest_support::{fill_text, mix};
use miniz_oxide::{deflate::compress_to_vec_zlib, inflate::decompress_to_vec_zlib};
use static_alloc::Bump;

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
