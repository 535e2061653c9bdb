//! Hashes a message with SHA-256 and SHA-512, each round keyed by the one before.
#![no_std]

use guest_support::{fill_text, mix};
use sha2::{Digest, Sha256, Sha512};

#[unsafe(no_mangle)]
pub extern "C" fn run(seed: u32) -> u32 {
    let mut message = [0; 4096];
    fill_text(&mut message, seed);
    let mut key = Sha512::digest([]);
    for _ in 0..4 {
        let inner = Sha256::new().chain_update(key).chain_update(message).finalize();
        key = Sha512::new().chain_update(inner).chain_update(message).finalize();
    }
    mix(0, &key)
}
