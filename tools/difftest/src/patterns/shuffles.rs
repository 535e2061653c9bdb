//! Shuffles of each class that some machine has an instruction for, and others that miss one by a byte.

use fastrand::Rng;

use super::Writer;
use crate::vectors;

impl Writer<'_> {
    pub(super) fn shuffle(&mut self, depth: u32) -> String {
        let width = 1 << self.rng.u32(..4);
        let elements = elements(self.rng, 16 / width);
        let mut bytes = Vec::from_iter(elements.iter().flat_map(|element| element * width..(element + 1) * width));
        if self.one_in(8) {
            bytes[self.rng.usize(..16)] = self.rng.usize(..32);
        }
        let first = self.vector(depth);
        let second = match self.rng.u8(..6) {
            0 => first.clone(),
            1 => vectors::constant(0),
            _ => self.vector(depth),
        };
        let (flip, [first, second]) = if self.one_in(3) { (16, [second, first]) } else { (0, [first, second]) };
        let mask = if self.one_in(6) { 15 } else { 31 };
        let bytes: String = bytes.iter().map(|byte| format!(" {}", (byte ^ flip) & mask)).collect();
        format!("(i8x16.shuffle{bytes} {first} {second})")
    }
}

/// For each of `count` elements, its source among those of both operands.
fn elements(rng: &mut Rng, count: usize) -> Vec<usize> {
    let (class, part, any, place) = (rng.u8(..14), rng.usize(..2), rng.usize(..2 * count), rng.usize(..count));
    let (half, group) = (count / 2, 2usize << rng.u32(..count.ilog2()));
    let element = |at: usize| match class {
        // A splat, an interleaving, its inverse, and a transposition.
        0 => any,
        1 => part * half + at / 2 + at % 2 * count,
        2 => 2 * at + part,
        3 => (at & !1) + part + at % 2 * count,
        // A window on both operands, and a reversal and a rotation within groups.
        4 => at + place,
        5 => at ^ (group - 1),
        6 => at / group * group + (at + place) % group,
        // A blend, and an insertion.
        7 => at + rng.usize(..2) * count,
        8 if at == place => any,
        8 => at,
        // One operand permuted, each half from its own operand, and one half permuted.
        9 => rng.usize(..count),
        10 => rng.usize(..count) + at / half * count,
        11 if at / half == part => part * half + rng.usize(..half),
        11 => at,
        // A truncation whose upper half is filler.
        12 => 2 * at * usize::from(at < half),
        _ => rng.usize(..2 * count),
    };
    (0..count).map(element).collect()
}
