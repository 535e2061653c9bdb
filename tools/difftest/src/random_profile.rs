//! Profiles whose counts no run could give.

use fastrand::Rng;
use planish_wasm::profile::{format, survey};

/// The same for the same module and seed. There is none for a module that is invalid, which fails to compile anyway.
pub fn random_profile(wasm: &[u8], seed: u64) -> Option<Vec<u8>> {
    let mut rng = Rng::with_seed(seed);
    // With a narrow range most code is hot, and with a wide one only a loop or two.
    let (bits, zeros_in_eight) = (rng.choice([1, 3, 3, 6, 6, 12, 32])?, rng.u32(0..4));
    let count = || match rng.u32(0..8) {
        eighth if eighth < zeros_in_eight => 0,
        _ => u32::MAX >> rng.u32(32 - bits..32),
    };
    Some(format::write(&survey(wasm).ok()?, count))
}
