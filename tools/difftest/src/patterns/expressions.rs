//! Arithmetic, much of it in the shapes that rewrite rules look for, with constants at their edges.

use std::fmt;

use super::{GLOBALS, Writer, get, word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Int {
    I32,
    I64,
}

impl fmt::Display for Int {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "i{}", self.bits())
    }
}

impl Int {
    pub fn bits(self) -> i64 {
        32 << self as u32
    }

    pub fn constant(self, value: i64) -> String {
        format!("({self}.const {})", if self == Int::I32 { (value as i32).into() } else { value })
    }

    /// An i32 that depends on every bit of a value of this type, which is written twice.
    pub fn folded(self, value: &str) -> String {
        match self {
            Int::I32 => value.to_owned(),
            Int::I64 => format!("(i32.wrap_i64 (i64.add {value} (i64.shr_u {value} (i64.const 32))))"),
        }
    }
}

pub const COMPARISONS: [&str; 10] = ["eq", "ne", "lt_s", "lt_u", "le_s", "le_u", "gt_s", "gt_u", "ge_s", "ge_u"];

/// `_` is the type. Each capital stands for the same text wherever it is: `X`, `Y` and `Z` for values, `L` for a
/// load, `C` for a condition, `A` and `B` for constants, `D` for one that is not zero, `S` and `T` for counts, `R` for
/// the width less `S`, `M` for the ones that a shift right by `S` leaves, and `P` for a power of two.
const SHAPES: &str = "\
(_add X Y);(_sub X Y);(_mul X Y);(_and X Y);(_or X Y);(_xor X Y);(_add X A);(_sub A X);(_mul X A);(_and X A);(_or X A)
(_xor X A);(_shl X Y);(_shr_s X Y);(_shr_u X Y);(_rotl X Y);(_rotr X Y);(_shl X S);(_shr_s X S);(_shr_u X S);(_rotl X S)
(_rotr X S);(_shl A X);(_shr_u A X);(_shr_s A X);(_clz X);(_ctz X);(_popcnt X);(_extend8_s X);(_extend16_s X)
(_add (_add X A) B);(_sub (_sub A X) B);(_sub A (_add X B));(_sub A (_sub X Y));(_add X (_sub A Y));(_add (_sub X Y) Y)
(_sub (_add X Y) Y);(_sub X (_add X Y));(_sub X (_sub X Y));(_sub (_add X Y) (_add X Z));(_add X X);(_xor (_xor X Y) Y)
(_mul (_mul X A) B);(_mul X P);(_add (_mul X Y) Z);(_sub Z (_mul X Y));(_add X (_shl Y S));(_sub (_shr_u X S) Y)
(_div_u X D);(_div_s X D);(_rem_u X D);(_rem_s X D);(_div_s X P);(_rem_s X P);(_div_u X P);(_rem_u X P)
(_div_u X (_or Y D));(_div_s X (_or Y D));(_rem_u X (_or Y D));(_rem_s X (_or Y D));(_div_s (_shr_u X S) D)
(_and (_and X A) B);(_and (_or X Y) A);(_and (_or X (_shl Y S)) A);(_and (_shr_s X S) M);(_and (_shr_u X T) M)
(_and (_extend8_s X) A);(_and (_extend16_s X) A);(_or (_or X A) B);(_or (_shl X S) A);(_xor (_xor X A) B)
(_and X (_xor Y (_const -1)));(_or X (_xor Y (_const -1)));(_or (_shl X S) (_shr_u X R));(_or (_shl X S) (_shr_u Y R))
(_or (_and X M) (_shl Y R));(_or (_and X A) (_and Y (_xor A (_const -1))));(_rotr X (_and Y A));(_shl X (_and Y A))
(_shl (_shl X S) T);(_shr_u (_shr_u X S) T);(_shr_s (_shr_s X S) T);(_shr_u (_shl X S) S);(_shr_s (_shl X S) S)
(_shr_u (_shl X S) T);(_shr_s (_shl X S) T);(_shl (_shr_u X S) S);(_shl (_shr_s X S) T);(_shr_u X (_sub A Y))
(_add Y (_and (_shr_u X T) (_shl M (_const 2))));(_and (_shl L S) M);(_shr_u (_shr_u L S) T);(_and (_or (_shl L S) X) A);(_extend8_s (_shl L S))
(_shl X (_or Y (_const 32)));(_extend8_s (_and X A));(_extend16_s (_and X A));(_extend8_s (_shr_u X S))
(_add X (_extend16_s Y));(_add X (_and Y (_const 255)));(_mul (_extend16_s X) (_extend16_s Y));(_clz (_or X P))
(select X Y C);(select A B C);(select X A C);(select (_const 1) (_const 0) C);(select (_add X A) X C)
(select X Y (_lt_s X Y));(select X A (_lt_u X A));(select A X (_le_s X A));(select (_sub (_const 0) X) X (_lt_s X (_const 0)))
(select (_sub X Y) A (_ge_u X Y));(if (result _) C (then X) (else Y));(if (result _) (_lt_u X Y) (then (_sub Y X)) (else A))
(_trunc_sat_f32_s (f32.mul (f32.convert_@_s X) (f32.const 0.75)));(_trunc_sat_f64_u (f64.sqrt (f64.convert_@_u X)))
(_trunc_sat_f64_s (f64.max (f64.promote_f32 (f32.convert_@_s X)) (f64.floor (f64.div (f64.convert_@_s Y) (f64.const 3)))))";

/// `V` and `W` stand for values of the other width.
const NARROW_SHAPES: &str = "\
C;(_xor C (_const 1));(_add X C);(_sub X C);(_sub (_const 0) C);(_wrap_i64 V);(_wrap_i64 (i64.shr_u V (i64.const 32)))
(_wrap_i64 (i64.shr_s V (i64.extend_i32_u S)));(_wrap_i64 (i64.add V W));(_wrap_i64 (i64.mul V W))
(_or (_or (_shl X (_const 24)) (_shl (_and X (_const 0xff00)) (_const 8))) (_or (_and (_shr_u X (_const 8)) (_const 0xff00)) (_shr_u X (_const 24))))
(_or (_rotr (_and X (_const 0xff00ff)) (_const 8)) (_and (_rotr X (_const 24)) (_const 0xff00ff)))";

const WIDE_SHAPES: &str = "\
(_extend_i32_s V);(_extend_i32_u V);(_extend32_s X);(_extend_i32_u C);(_and X (_const 0xffffffff));(_shl X (_const 32))
(_mul (_extend_i32_s V) (_extend_i32_s W));(_mul (_extend_i32_u V) (_extend_i32_u W));(_mul (_extend_i32_s V) A)
(_mul (_extend_i32_s V) (_extend_i32_u W));(_add X (_mul (_extend_i32_s V) (_extend_i32_s W)));(_add X (_shl Y (_const 32)))
(_add (_add (_mul (_extend_i32_u V) (_extend_i32_u W)) (_shr_u X (_const 32))) (_and Y (_const 0xffffffff)))
(_or (_shl (_extend_i32_u V) (_const 32)) (_extend_i32_u W));(_sub X (_extend_i32_u V));(_div_u (_extend_i32_u V) D)
(_rem_s (_extend_i32_s V) D);(_shr_s (_shl X (_const 32)) (_const 32));(_xor (_add128 X Y Z A));(_sub (_sub128 X Y A Z))
(_xor (_mul_wide_u X Y));(_sub (_mul_wide_s X Y));(select (_mul_wide_u X A) C);(select (_mul_wide_s X Y) (i32.const 0))
(select (_add128 X (_const 0) Y (_const 0)) (i32.const 0));(_xor (_add128 (_mul_wide_u X Y) Z (_const 0)))";

/// These give an i32. `?` is any comparison.
const CONDITIONS: &str = "\
(_? X Y);(_? X Y);(_? X A);(_? X A);(_? A X);(_? X (_const 0));(_eqz X);(_eqz (_and X A));(_eqz (_xor X Y));(_? (_add X A) B)
(_? (_sub X Y) (_const 0));(_? (_add X Y) X);(_? (_and X Y) (_const 0));(_? X (_shl Y S));(_? (_shr_s X S) A);(i32.eqz (_? X Y))
(i32.and (_? X A) (_? X B));(i32.or (_? X Y) (_? Y A));(f32.lt (f32.convert_@_s X) (f32.convert_@_u Y))
(i32.and (_? X Y) (i32.or (_? Y A) (_? Z B)));(i32.or (i32.and (_? X A) (_? Y B)) (_eqz Z))
(f64.ge (f64.div (f64.convert_@_s X) (f64.convert_@_s Y)) (f64.const 1))";

impl Writer<'_> {
    pub(super) fn int(&mut self) -> Int {
        self.pick(&[Int::I32, Int::I32, Int::I64])
    }

    pub(super) fn expression(&mut self, ty: Int, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        match (self.rng.u8(..16), ty) {
            (0..2, _) => self.leaf(ty),
            (2..4, _) => self.load(ty),
            (15, Int::I32) if self.module.has_vectors => self.reduction(depth.min(1)),
            (4, Int::I32) => self.bounded(depth).text,
            (4, Int::I64) => format!("(i64.extend_i32_{} {})", self.pick(&["s", "u"]), self.bounded(depth).text),
            (5..8, Int::I32) => self.shape(NARROW_SHAPES, ty, depth),
            (5..9, Int::I64) => self.shape(WIDE_SHAPES, ty, depth),
            _ => self.shape(SHAPES, ty, depth),
        }
    }

    pub(super) fn condition(&mut self, depth: u32) -> String {
        match self.rng.u8(..8) {
            0 => format!("(i32.and {} {})", self.leaf(Int::I32), word(1 << self.rng.u32(..3))),
            1 => self.edge_comparison(depth),
            2 if !self.counters.is_empty() => self.counter_comparison(),
            3 if self.module.has_vectors && self.rng.bool() => self.reduction(0),
            _ => {
                let ty = self.int();
                self.shape(CONDITIONS, ty, depth)
            }
        }
    }

    pub(super) fn variable(&mut self, ty: Int) -> String {
        format!("${ty}_{}", self.rng.usize(..self.variables[ty as usize]))
    }

    pub(super) fn global(&mut self, ty: Int) -> String {
        if ty == Int::I32 { format!("$g{}", self.rng.usize(..GLOBALS)) } else { "$wide".to_owned() }
    }

    pub(super) fn leaf(&mut self, ty: Int) -> String {
        match (self.rng.u8(..12), ty) {
            (0, _) => ty.constant(self.edge(ty)),
            (1, _) => format!("(global.get {})", self.global(ty)),
            (2, Int::I32) => get(self.pick(&["$n", "$n", "$p"])),
            (3, Int::I32) if !self.counters.is_empty() => self.counter().value,
            (2..7, Int::I32) => get("$x"),
            (2..7, Int::I64) => get("$w"),
            _ => get(&self.variable(ty)),
        }
    }

    fn edge(&mut self, ty: Int) -> i64 {
        edge(self.rng, ty)
    }

    fn count(&mut self, ty: Int) -> i64 {
        let any = self.rng.i64(0..ty.bits());
        self.pick(&[any, any, any, any, 0, 1, 8, 16, 24, 31, 32, 33, ty.bits() - 8, ty.bits() - 1, ty.bits(), -1])
    }

    fn shape(&mut self, shapes: &str, ty: Int, depth: u32) -> String {
        let shape = self.pick(&shapes.split([';', '\n']).collect::<Vec<_>>());
        let other = if ty == Int::I32 { Int::I64 } else { Int::I32 };
        let count = self.count(ty);
        let mut chosen: [Option<String>; 26] = Default::default();
        let mut text = String::new();
        for letter in shape.replace("(_", "(@.").replace("_)", "@)").chars() {
            match letter {
                '@' => text += &ty.to_string(),
                '?' => text += self.pick(&COMPARISONS),
                'A'..='Z' => {
                    text += chosen[letter as usize - 'A' as usize].get_or_insert_with(|| match letter {
                        'X' | 'Y' | 'Z' => self.expression(ty, depth),
                        'V' | 'W' => self.expression(other, depth),
                        'L' => self.load(ty),
                        'C' => self.condition(depth.saturating_sub(1)),
                        'A' | 'B' => ty.constant(self.edge(ty)),
                        'D' => ty.constant(Some(self.edge(ty)).filter(|&bits| bits as i32 != 0).unwrap_or(7)),
                        'S' => ty.constant(count),
                        'T' => ty.constant(self.count(ty)),
                        'R' => ty.constant(ty.bits() - count),
                        'M' => ty.constant((u64::MAX >> (64 - ty.bits() + count.rem_euclid(ty.bits()))) as i64),
                        'P' => ty.constant(1 << self.rng.i64(0..ty.bits())),
                        _ => unreachable!("{letter} stands for nothing"),
                    });
                }
                _ => text.push(letter),
            }
        }
        text
    }
}

/// Mostly a small number, the neighbour of a power of two, or a run of ones.
pub fn edge(rng: &mut fastrand::Rng, ty: Int) -> i64 {
    let (any, nudge) = (rng.i64(0..ty.bits()), rng.i64(-1..=1));
    let power = 1i64 << [any, any, 7, 8, 15, 16, 31, ty.bits() / 2, ty.bits() - 1][rng.usize(..9)];
    match rng.u8(..12) {
        0 | 1 => rng.i64(-2..=2),
        2 | 3 => rng.i64(-8..40),
        4..7 => power.wrapping_add(nudge),
        7 => power.wrapping_neg().wrapping_add(nudge),
        8 => power.wrapping_sub(1) << rng.i64(0..ty.bits()),
        9 => rng.i64(-5000..5000),
        10 => rng.i64(0..256).wrapping_mul([0x0101_0101, 0x0001_0001, 1 << any][rng.usize(..3)]),
        _ => rng.i64(..),
    }
}
