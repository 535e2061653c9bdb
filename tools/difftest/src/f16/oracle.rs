//! The idioms in the host's own arithmetic, and checksums of what they give.

use super::idioms::Direction;

pub const HASH_ROTATION: u32 = 29;
pub const HASH_FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

/// `count` inputs, `step` apart. The count is a multiple of [`Sweep::BLOCK`].
#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub first: u32,
    pub step: u32,
    pub count: u32,
}

fn narrow(bits: u32) -> u32 {
    let (magnitude, sign) = (bits & 0x7fff_ffff, bits >> 31 << 15);
    if magnitude > 0x7f80_0000 {
        return sign | 0x7e00;
    }
    let scaled = f32::from_bits(magnitude) * f32::from_bits((127 + 112) << 23) * f32::from_bits((127 - 110) << 23);
    let bias = f32::from_bits(((magnitude >> 23).max(113) + 15) << 23);
    let sum = (scaled + bias).to_bits();
    sign | ((sum >> 13 & 0x7c00) + (sum & 0xfff))
}

/// Widens an f16. For a NaN it gives only the bits that the standard fixes: the idiom's multiplication may choose the
/// sign, and also the payload below the quiet bit unless the operand's was canonical.
fn widen(f16_bits: u32) -> u32 {
    let (magnitude, sign) = (f16_bits & 0x7fff, (f16_bits & 0x8000) << 16);
    sign | match magnitude {
        0..0x400 => (f32::from_bits(magnitude | 126 << 23) - 0.5).to_bits(),
        0x400..=0x7c00 => {
            (f32::from_bits((magnitude << 13) + (224 << 23)) * f32::from_bits((127 - 112) << 23)).to_bits()
        }
        _ => 0x7fc0_0000,
    }
}

impl Sweep {
    /// How many inputs a guest converts at a time.
    pub const BLOCK: u32 = 512;

    /// Each step of the checksum is a bijection, so one wrong result always changes it.
    pub fn checksum(self, direction: Direction) -> u64 {
        let mut input = self.first.wrapping_sub(self.step);
        let mut next = |convert: fn(u32) -> u32| {
            input = input.wrapping_add(self.step);
            u64::from(convert(input))
        };
        let mix = |hash: u64, word: u64| (hash ^ word).rotate_left(HASH_ROTATION).wrapping_mul(HASH_FACTOR);
        match direction {
            Direction::Narrow => (0..self.count / 4).fold(0, |hash, _| {
                mix(hash, next(narrow) | next(narrow) << 16 | next(narrow) << 32 | next(narrow) << 48)
            }),
            Direction::Widen => (0..self.count / 2).fold(0, |hash, _| mix(hash, next(widen) | next(widen) << 32)),
        }
    }

    pub fn of_every_float() -> Vec<Sweep> {
        (0..1 << 10).map(|chunk| Sweep { first: chunk << 22, step: 1, count: 1 << 22 }).collect()
    }

    /// Both signs and every exponent, with each fraction of [`edge_fractions`], in each lane.
    pub fn of_edges() -> Vec<Sweep> {
        let lanes =
            |fraction| (0..4).map(move |lane| Sweep { first: fraction | lane << 23, step: 1 << 23, count: 512 });
        edge_fractions().into_iter().flat_map(lanes).collect()
    }

    /// Every f16, in each lane.
    pub fn of_every_f16() -> Vec<Sweep> {
        (0..4).map(|first| Sweep { first, step: 1, count: 1 << 16 }).collect()
    }
}

/// Fractions around each bit at which a normal or subnormal f16 is cut off: the exact values, and the ties that round
/// down, round up and carry, each with its neighbours. As NaNs, these are quiet and signalling, with and without
/// payload in the bits that an f16 keeps.
fn edge_fractions() -> Vec<u32> {
    let points = (12..=23).flat_map(|bit| [1u32 << bit, 3 << bit, u32::MAX << bit]);
    let around = points.flat_map(|point| [point - 1, point, point + 1]);
    let mut fractions = Vec::from_iter(around.map(|fraction| fraction & 0x7f_ffff));
    fractions.sort_unstable();
    fractions.dedup();
    fractions
}
