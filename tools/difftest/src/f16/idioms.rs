//! The software conversions, and statements that apply them to the memory at `$from` and `$to`.

use super::term::Term;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From f32 to f16.
    Narrow,
    Widen,
}

/// The form in which an idiom appears in a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// Step for step as C has it.
    Source,
    /// As clang leaves it for a float, or for an f16 in a word whose upper bits are unknown.
    Clang,
    /// As clang leaves it for a float's bits, or for an f16 that was loaded with its sign.
    ClangBits,
}

pub const SPELLINGS: [Spelling; 3] = [Spelling::Source, Spelling::Clang, Spelling::ClangBits];

// Each reads the bits `$w`, which are also the float `$f` and the sign-extended f16 `$s`, and gives an i32.

const NARROW_SOURCE: &str = "(then
    ($twice= (i32.add $w $w))
    ($bias= (i32.and $twice 0xff000000))
    ($sum= (i32.reinterpret_f32 (f32.add
        (f32.reinterpret_i32 (i32.add (i32.shr_u (select 0x71000000 $bias (i32.lt_u $bias 0x71000000)) 1) 0x07800000))
        (f32.mul (f32.mul (f32.abs $f) f:0x77800000) f:0x08800000))))
    (i32.or (i32.shr_u (i32.and $w 0x80000000) 16)
        (select 0x7e00 (i32.add (i32.and (i32.shr_u $sum 13) 0x7c00) (i32.and $sum 0xfff)) (i32.gt_u $twice 0xff000000))))";

const NARROW_CLANG: &str = "(then
    ($twice= (i32.shl $w 1))
    (i32.or
        (select 0x7e00 (then
            ($sum= (i32.reinterpret_f32 (f32.add
                (f32.mul (f32.mul (f32.abs $f) f:0x77800000) f:0x08800000)
                (f32.reinterpret_i32
                    (select 0x40000000 (i32.add (i32.and $w 0x7f800000) 0x07800000) (i32.lt_u $twice 0x71000000))))))
            (i32.add (i32.and (i32.shr_u $sum 13) 0x7c00) (i32.and $sum 0xfff)))
            (i32.gt_u $twice 0xff000000))
        (i32.and (i32.shr_u $w 16) 0x8000)))";

const WIDEN_SOURCE: &str = "(then
    ($sum= (i32.shl $w 16))
    ($twice= (i32.add $sum $sum))
    (i32.or (i32.and $sum 0x80000000) (select
        (i32.reinterpret_f32 (f32.sub (f32.reinterpret_i32 (i32.or (i32.shr_u $twice 17) 0x3f000000)) f:0x3f000000))
        (i32.reinterpret_f32 (f32.mul (f32.reinterpret_i32 (i32.add (i32.shr_u $twice 4) 0x70000000)) f:0x07800000))
        (i32.lt_u $twice 0x08000000))))";

const WIDEN_CLANG: &str = "(then
    ($twice= (i32.shl $w 17))
    (i32.or (i32.and (i32.shl $w 16) 0x80000000) (i32.reinterpret_f32 (select
        (f32.add (f32.reinterpret_i32 (i32.or (i32.and $w 0x7fff) 0x3f000000)) f:0xbf000000)
        (f32.mul (f32.reinterpret_i32 (i32.or (i32.shr_u $twice 4) 0x70000000)) f:0x07800000)
        (i32.lt_u $twice 0x08000000)))))";

/// Those that the statements use.
pub const LOCALS: &str = "(local $w i32) (local $s i32) (local $f f32) (local $twice i32) (local $bias i32) \
    (local $sum i32) (local $ws v128) (local $ss v128) (local $fs v128) (local $twices v128) (local $sums v128) \
    (local $lanes v128) (local $seen_i32 i32) (local $seen_f32 f32) (local $seen_v128 v128)";

/// An idiom, and how it gets its operand.
#[derive(Clone)]
pub struct Idiom {
    pub direction: Direction,
    pub spelling: Spelling,
    pub term: Term,
}

/// How lanes are addressed.
#[derive(Clone, Copy, Debug)]
pub struct Addressing {
    pub is_memory64: bool,
    /// Whether addresses use an addition, which wraps, in place of `offset=`.
    pub adds: bool,
}

impl Addressing {
    pub const PLAIN: Addressing = Addressing { is_memory64: false, adds: false };

    pub fn ty(self) -> &'static str {
        if self.is_memory64 { "i64" } else { "i32" }
    }

    pub fn at(self, base: &str, offset: usize) -> String {
        let ty = self.ty();
        match self.adds && offset > 0 {
            true => format!("({ty}.add (local.get {base}) ({ty}.const {offset}))"),
            false => format!("offset={offset} (local.get {base})"),
        }
    }
}

impl Direction {
    /// The bytes of an input and of a result.
    pub fn widths(self) -> (usize, usize) {
        match self {
            Direction::Narrow => (4, 2),
            Direction::Widen => (2, 4),
        }
    }

    /// The spelling that clang gives a vector.
    pub fn vectorized(self) -> Idiom {
        match self {
            Direction::Narrow => self.spelled(Spelling::Clang),
            Direction::Widen => self.spelled(Spelling::ClangBits),
        }
    }

    pub fn spelled(self, spelling: Spelling) -> Idiom {
        let text = match (self, spelling) {
            (Direction::Narrow, Spelling::Source) => NARROW_SOURCE.to_owned(),
            (Direction::Narrow, Spelling::Clang) => NARROW_CLANG.to_owned(),
            (Direction::Narrow, Spelling::ClangBits) => {
                NARROW_CLANG.replace("(f32.abs $f)", "(f32.reinterpret_i32 (i32.and $w 0x7fffffff))")
            }
            (Direction::Widen, Spelling::Source) => WIDEN_SOURCE.to_owned(),
            (Direction::Widen, Spelling::Clang) => WIDEN_CLANG.to_owned(),
            (Direction::Widen, Spelling::ClangBits) => WIDEN_CLANG.replace("(i32.shl $w 16)", "$s"),
        };
        Idiom { direction: self, spelling, term: Term::parse(&text) }
    }
}

impl Idiom {
    pub fn with(&self, term: Term) -> Idiom {
        Idiom { term, ..*self }
    }

    /// The conversion of a value, which is a float or its bits as the spelling has it.
    fn of_float(&self, float: &str, bits: &str) -> String {
        let operand = match self.spelling {
            Spelling::Source | Spelling::Clang => {
                format!("(local.set $w (i32.reinterpret_f32 (local.tee $f {float})))")
            }
            Spelling::ClangBits => format!("(local.set $f (f32.reinterpret_i32 (local.tee $w {bits})))"),
        };
        format!("(block (result i32) {operand}\n      {})", self.term.scalar())
    }

    fn of_half(&self, load: &str, place: &str) -> String {
        let operand = format!("(local.set $s (i32.extend16_s (local.tee $w ({load} {place}))))");
        format!("(block (result i32) {operand}\n      {})", self.term.scalar())
    }

    /// Converts one value.
    pub fn scalar(&self) -> String {
        let from = "(local.get $from)";
        let (store, value) = match (self.direction, self.spelling) {
            (Direction::Narrow, _) => {
                ("i32.store16", self.of_float(&format!("(f32.load {from})"), &format!("(i32.load {from})")))
            }
            (Direction::Widen, Spelling::Source) => ("i32.store", self.of_half("i32.load16_u", from)),
            (Direction::Widen, Spelling::Clang) => ("i32.store", self.of_half("i32.load", from)),
            (Direction::Widen, Spelling::ClangBits) => ("i32.store", self.of_half("i32.load16_s", from)),
        };
        format!("    ({store} (local.get $to) {value})\n")
    }

    /// Converts four values with vector operations.
    pub fn vector(&self) -> String {
        let term = self.term.vector();
        match self.direction {
            Direction::Narrow => format!(
                "    (local.set $fs (local.tee $ws (v128.load (local.get $from))))\n    (v128.store64_lane 0 (local.get $to) \
                 (i8x16.shuffle 0 1 4 5 8 9 12 13 0 1 0 1 0 1 0 1 {term} (local.get $ws)))\n"
            ),
            Direction::Widen => format!(
                "    (local.set $ss (i32x4.extend_low_i16x8_s (local.tee $lanes (v128.load64_zero (local.get $from)))))\n    \
                 (local.set $ws (i32x4.extend_low_i16x8_u (local.get $lanes)))\n    (v128.store (local.get $to) {term})\n"
            ),
        }
    }

    /// Converts one lane of `$lanes`, whose f16 lies `offset` bytes from `$to` or `$from`.
    pub fn lane(&self, addressing: Addressing, lane: usize, offset: usize) -> String {
        let extract = |shape: &str| format!("({shape}.extract_lane {lane} (local.get $lanes))");
        match self.direction {
            Direction::Narrow => {
                let f16_bits = self.of_float(&extract("f32x4"), &extract("i32x4"));
                format!("    (i32.store16 {} {f16_bits})\n", addressing.at("$to", offset))
            }
            Direction::Widen => {
                let load = if self.spelling == Spelling::ClangBits { "i32.load16_s" } else { "i32.load16_u" };
                let bits = self.of_half(load, &addressing.at("$from", offset));
                format!("    (local.set $lanes (i32x4.replace_lane {lane} (local.get $lanes) {bits}))\n")
            }
        }
    }

    /// Puts statements on single lanes after the load of their vector, or before its store.
    pub fn around_lanes(&self, statements: &str) -> String {
        match self.direction {
            Direction::Narrow => format!("    (local.set $lanes (v128.load (local.get $from)))\n{statements}"),
            Direction::Widen => format!("{statements}    (v128.store (local.get $to) (local.get $lanes))\n"),
        }
    }

    /// Converts four values one at a time, in this order.
    pub fn lanes(&self, addressing: Addressing, order: [usize; 4]) -> String {
        self.around_lanes(&order.map(|lane| self.lane(addressing, lane, 2 * lane)).concat())
    }
}
