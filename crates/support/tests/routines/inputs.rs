//! Operands that find faults: boundaries, and random ones that lean toward ties, cancellation and extremes.

use planish_ir::{Op, Type};

use crate::oracle::Operation;

/// The bits of a float's fraction, and its exponent's bias.
fn format(ty: Type) -> (u64, u64) {
    if ty == Type::F32 { (23, 127) } else { (52, 1023) }
}

pub fn boundaries(ty: Type) -> Vec<u64> {
    let mut values = Vec::new();
    if ty.is_int() {
        for power in [0, 1, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 52, 53, 54, 62, 63].map(|bit| 1u64 << bit) {
            let near = [power - 1, power, power + 1, power + (power >> 24), power + (power >> 53)];
            values.extend(near.into_iter().flat_map(|value| [value, value + 1, value.wrapping_neg()]));
        }
    } else {
        let (width, bias) = format(ty);
        let around_one = [0, 1, width - 1, width, width + 1, width + 2, width + 3, 31, 32, 33, 63, 64];
        let extremes = [0, 1, 2, width + 1, bias - 1, bias - 2, bias / 2, 2 * bias - 1, 2 * bias, 2 * bias + 1];
        let demoted = if ty == Type::F64 { &[872, 873, 874, 896, 897, 1150, 1151][..] } else { &[] };
        let (half, all) = (1 << (width - 1), (1 << width) - 1);
        for exponent in around_one.map(|above| bias + above).iter().chain(&extremes).chain(demoted) {
            let magnitudes = [0, 1, half, half + 1, all].map(|fraction| exponent << width | fraction);
            values.extend(magnitudes.into_iter().flat_map(|magnitude| [magnitude, magnitude | ty.sign_bit()]));
        }
    }
    values.into_iter().map(|value| value & ty.mask()).collect()
}

/// A seeded generator (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.bits() % limit
    }

    fn near(&mut self, value: u64, reach: u64) -> u64 {
        value.wrapping_add(self.below(2 * reach + 1)).wrapping_sub(reach)
    }

    /// Random bits, often with long runs of zeros or ones.
    fn pattern(&mut self, width: u64) -> u64 {
        let run = (1u64 << self.below(width)).abs_diff(1 << self.below(width));
        let bits = match self.below(6) {
            0 => self.bits(),
            1 => self.bits() & !run,
            2 => self.bits() << self.below(width),
            3 => self.bits() & run,
            4 => run ^ 1 << self.below(width),
            _ => self.bits() << self.below(width) | 1 << self.below(width),
        };
        (if self.below(3) == 0 { !bits } else { bits }) & u64::MAX >> (64 - width)
    }

    fn float(&mut self, ty: Type, exponent: u64) -> u64 {
        let (width, _) = format(ty);
        (self.bits() & ty.sign_bit()) | (exponent << width & ty.mask() >> 1) | self.pattern(width)
    }

    fn operand(&mut self, ty: Type) -> u64 {
        let bits = u64::from(ty.bits());
        if ty.is_int() {
            let value = self.pattern(bits) >> (self.below(bits) * self.below(2));
            return (if self.below(4) == 0 { value.wrapping_neg() } else { value }) & ty.mask();
        }
        let (_, bias) = format(ty);
        let exponent = match self.below(6) {
            0 => self.bits(),
            1 => self.near(0, 2),
            2 => self.near(0, 60),
            3 => self.near(bias, 160),
            _ => self.near(bias + 30, 36),
        };
        self.float(ty, exponent)
    }

    /// Two operands, which are often related.
    pub fn operands(&mut self, ty: Type) -> (u64, u64) {
        let (b, c) = (self.operand(ty), self.operand(ty));
        let (width, bias) = format(ty);
        let product = |a: u64, b: u64| match ty {
            Type::I32 | Type::I64 => a.wrapping_mul(b),
            _ => Operation { op: Op::FMul, arg: ty, result: ty }.expected(a, b).unwrap(),
        };
        let a = match self.below(8) {
            0 => self.near(b, 3) ^ (self.bits() & ty.sign_bit()),
            // Quotients and roots that are exact, or nearly.
            1 if ty.is_int() => self.near(c - c.checked_rem(b).unwrap_or(0), 1),
            1 => self.near(product(b, c), 1),
            2 => self.near(product(c, c), 1),
            // Sums whose operands overlap, and products and quotients at the ends of the range.
            choice @ 3..=5 if ty.is_float() => {
                let own = b >> width;
                let centre = [own, bias.wrapping_sub(own), own + bias][choice as usize - 3];
                let exponent = self.near(centre, width + 5);
                self.float(ty, exponent)
            }
            _ => c,
        };
        (a & ty.mask(), b)
    }
}
