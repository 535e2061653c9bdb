//! Draws encodings that the lifter accepts, and makes programs of them.

use std::collections::BTreeSet;

use fastrand::Rng;
use planish_check::Fault;
use planish_check::isa::{Inert, Isa, Pc};
use planish_check::thumb::Thumb;

use crate::case::Program;
use crate::code::{halfwords, size};
use crate::common::image;

/// Values of [`Pc::mode`].
pub const OUTSIDE: u32 = 0;
pub const LAST: u32 = 0b11;
pub const NOT_LAST: u32 = 0b111;

pub const ALWAYS: u32 = 14;

/// Forms with so many fixed bits, or so many variants, that they need draws of their own. An `x` is a random digit.
const RARE: [&str; 24] = [
    "e8dff0xx", "e92dxxxx", "e8bdxxxx", "f85xfxxx", "f8dxfxxx", "f85fxxxx", "f8dfxxxx", "f36fxxxx", "f30x0xxx",
    "f38x0xxx", "fa9xfxxx", "fabxfx8x", "ed2dxbxx", "ecbdxbxx", "eef1xa10", "eee1xa10", "eebxxaxx", "eefxxaxx",
    "eebxxbxx", "eefxxbxx", "febxxxxx", "fefxxxxx", "f1bxxfxx", "f11xxfxx",
];

pub fn accepts(bits: u32, mode: u32) -> bool {
    let mut code = [0; 4];
    halfwords(bits).zip(code.as_chunks_mut().0).for_each(|(half, bytes)| *bytes = half.to_le_bytes());
    let step =
        |code: &[u8], offset| Thumb::default().step(&image(code, &[]), Pc { offset, mode }, &mut Inert::default());
    match step(&code, 0) {
        // A literal must lie within the code, and may be a page away on either side.
        Err(Fault::Relocation) => step(&[&[0; 4096], &code[..], &[0; 4100]].concat(), 4096).is_ok(),
        flow => flow.is_ok(),
    }
}

pub fn narrow(mode: u32) -> Vec<u32> {
    (0..0xe800).filter(|&bits| accepts(bits, mode)).collect()
}

/// Every class of encoding is tried, whether or not the lifter is meant to know it.
pub fn wide(rng: &mut Rng) -> Vec<u32> {
    let mut found = BTreeSet::new();
    let mut draw = |fixed: u32, free: u32, wanted: usize, tries: usize| {
        let candidates = std::iter::repeat_with(|| fixed | digits(rng) & free).take(tries);
        candidates.filter(|&bits| accepts(bits, OUTSIDE) && found.insert(bits)).take(wanted).count()
    };
    for class in 0xe80..=0xfff {
        for variant in 0..16 {
            draw(class << 20 | variant << 4, 0x000f_ff0f, 24, 2000);
        }
    }
    for template in RARE {
        let number = |text: String| u32::from_str_radix(&text, 16).unwrap();
        let fixed = number(template.replace('x', "0"));
        assert!(draw(fixed, fixed ^ number(template.replace('x', "f")), 1000, 40_000) > 0, "{template}");
    }
    found.into_iter().collect()
}

/// Fields that are all zeros or ones, or that name sp, often have meanings of their own.
fn digits(rng: &mut Rng) -> u32 {
    (0..8)
        .fold(0, |bits, _| bits << 4 | [0, 0, 0, 15, 15, 15, 13].get(rng.usize(..20)).copied().unwrap_or(rng.u32(..16)))
}

pub fn straight(instructions: impl IntoIterator<Item = u32>) -> Program {
    let place = |end: &mut i32, bits| Some((std::mem::replace(end, *end + size(bits) as i32), bits));
    instructions.into_iter().scan(0, place).collect()
}

pub fn is_it(bits: u32) -> bool {
    bits >> 8 == 0xbf && bits & 15 != 0
}

/// The `it`, and instructions from the pools to fill its block.
pub fn block(rng: &mut Rng, it: u32, pools: &[&[u32]]) -> Vec<u32> {
    let modes = std::iter::repeat_n(NOT_LAST, 3 - it.trailing_zeros() as usize).chain([LAST]);
    let body = modes.map(|mode| {
        let pool = pools[rng.usize(..pools.len())];
        std::iter::repeat_with(|| pool[rng.usize(..pool.len())]).find(|&bits| accepts(bits, mode)).unwrap()
    });
    [it].into_iter().chain(body).collect()
}

/// Branches under these conditions, each of which leads to the next.
pub fn chain(rng: &mut Rng, conditions: &[u32]) -> Program {
    let mut places: Vec<i32> = (-7..=7).filter(|&it| it != 0).map(|it| 16 * it + 2 * rng.i32(0..4)).collect();
    rng.shuffle(&mut places);
    places.insert(0, 0);
    let branch = |(&condition, ends): (&u32, &[i32])| {
        let halves = ((ends[1] - ends[0] - 4) / 2) as u32;
        let bits = match (condition, rng.bool()) {
            (ALWAYS, false) => 0xe000 | halves & 0x7ff,
            (_, false) => 0xd000 | condition << 8 | halves & 0xff,
            (ALWAYS, true) => 0xf000_b800 | halves & 0x07ff_07ff,
            (_, true) => 0xf000_8000 | condition << 22 | halves & 0x043f_2fff,
        };
        (ends[0], bits)
    };
    conditions.iter().zip(places.windows(2)).map(branch).collect()
}
