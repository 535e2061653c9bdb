//! What the tests of the lifters share.

pub mod flags;
pub mod machine;
pub mod tools;

use planish_check::{Image, Relocation};

pub fn image<'a>(code: &'a [u8], relocations: &'a [Relocation]) -> Image<'a> {
    Image {
        code,
        is_word_aligned: true,
        relocations,
        constant_bytes: 0,
        static_bytes: 0,
        veneers: None,
        floats: planish_check::Floats::Preserved,
    }
}

/// A seed for each round of a test. There is one round, unless `PLANISH_ROUNDS` asks for more.
pub fn seeds(first: u64) -> impl Iterator<Item = u64> {
    let rounds: u64 = std::env::var("PLANISH_ROUNDS").map_or(1, |count| count.parse().unwrap());
    assert!(rounds > 0, "PLANISH_ROUNDS must not be 0");
    (0..rounds).map(move |round| first + (round << 8))
}
