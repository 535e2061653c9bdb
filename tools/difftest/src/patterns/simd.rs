//! Vector expressions in the shapes that back ends match, and the statements that use them.

use super::expressions::Int;
use super::{Writer, get, word};
use crate::vectors::{self, with_fixed_nans};

/// A line lists lane shapes, and then the expressions for which `_` may be any of them. `<` and `>` are the shapes of
/// half and of twice the width, `~` is `s` or `u`, `^` is `low` or `high`, `?` is a comparison and `#` is a lane. Each
/// capital stands for the same text wherever it is: `X`, `Y` and `Z` for vectors, `K` for a constant, `O` for zeros,
/// `L` for a load, `E` for a lane's value, `S` for a count and `C` for a condition. Results in float shapes have their
/// NaNs fixed.
const SHAPES: &str = "\
i8x16 i16x8 i32x4 i64x2:(_.add X Y);(_.sub X Y);(_.add X K);(_.add X L);(_.sub O X);(_.neg X);(_.abs X);(_.splat E);(_.replace_lane # X E)
i8x16 i16x8 i32x4 i64x2:(_.shl X S);(_.shr_~ X S);(_.shr_~ (_.shl X S) S);(_.add X (_.shr_~ Y S));(v128.or (_.shl X S) (_.shr_u Y S))
i8x16 i16x8 i32x4 i64x2:(_.? X Y);(_.? X O);(_.? K X);(v128.not (_.? X Y));(v128.bitselect X Y (_.? X Y));(v128.bitselect X K (_.? Z O))
i8x16 i16x8 i32x4 i64x2:(v128.and X (_.? Y Z));(_.replace_lane # (_.replace_lane # (_.splat E) E) E);(_.replace_lane # O E)
i8x16:(v128.and X Y);(v128.or X Y);(v128.xor X Y);(v128.andnot X Y);(v128.not X);(v128.and X K);(v128.or X K);(v128.xor X K)
i8x16:(v128.and (v128.not X) Y);(v128.or X (v128.not Y));(v128.bitselect X Y Z);(v128.bitselect X Y K);(v128.xor X X);(select X Y C)
i8x16:(v128.or (v128.and X Z) (v128.andnot Y Z));(if (result v128) C (then X) (else Y));(_.popcnt X);(_.swizzle X Y);(_.swizzle X K)
i8x16:(_.swizzle K (v128.and X (_.splat (i32.const 15))));(_.swizzle X (v128.and Y (_.splat (i32.const 31))))
i8x16 i16x8:(_.add_sat_~ X Y);(_.sub_sat_~ X Y);(_.avgr_u X Y);(_.narrow_>_~ X Y);(_.narrow_>_~ X X);(_.narrow_>_~ (>.shr_~ X S) O)
i8x16 i16x8 i32x4:(_.min_~ X Y);(_.max_~ X Y);(_.min_~ (_.max_~ X K) Y);(_.sub (_.max_u X Y) (_.min_u X Y))
i16x8 i32x4 i64x2:(_.mul X Y);(_.mul X K);(_.mul X (_.splat E));(_.add (_.mul X Y) Z);(_.sub Z (_.mul X Y));(_.extend_^_<_~ X);(_.extend_^_<_~ L)
i16x8 i32x4 i64x2:(_.extmul_^_<_~ X Y);(_.add Z (_.extmul_^_<_~ X Y));(_.sub Z (_.extmul_^_<_~ X Y));(_.mul (_.extend_^_<_~ X) (_.extend_^_<_~ Y))
i16x8 i32x4 i64x2:(_.add Z (_.extend_^_<_~ X));(_.sub (_.extend_^_<_~ X) (_.extend_^_<_~ Y));(_.shl (_.extend_^_<_~ X) S)
i16x8 i32x4:(_.extadd_pairwise_<_~ X);(_.add Y (_.extadd_pairwise_<_~ X));(i16x8.q15mulr_sat_s X Y);(i32x4.dot_i16x8_s X Y)
i32x4:(_.add Z (_.dot_i16x8_s X Y));(_.dot_i16x8_s (<.extend_^_i8x16_~ X) (<.extend_^_i8x16_~ Y));(_.dot_i16x8_s X (<.splat (i32.const 1)))
i32x4:(_.add (_.dot_i16x8_s (<.extend_low_i8x16_s X) (<.extend_low_i8x16_s Y)) (_.dot_i16x8_s (<.extend_high_i8x16_s X) (<.extend_high_i8x16_s Y)))
i32x4:(_.extadd_pairwise_i16x8_~ (<.extmul_^_i8x16_~ X Y));(_.trunc_sat_f32x4_~ X);(_.trunc_sat_f64x2_~_zero X);(_.trunc_sat_f32x4_s (f32x4.nearest X))
i32x4:(f32x4.convert_i32x4_~ X);(f64x2.convert_low_i32x4_~ X);(f32x4.abs X);(f32x4.neg X);(f64x2.abs X);(f64x2.neg X);(f32x4.pmin X Y);(f64x2.pmax X Y)
f32x4 f64x2:(_.add X Y);(_.sub X Y);(_.mul X Y);(_.div X Y);(_.min X Y);(_.max X Y);(_.pmin X Y);(_.pmax X K);(_.sqrt X);(_.mul X L)
f32x4 f64x2:(_.ceil X);(_.floor X);(_.trunc X);(_.nearest X);(_.add (_.mul X Y) Z);(_.mul X (_.splat E));(_.abs (_.sub X Y));(_.splat E)
f32x4 f64x2:(_.replace_lane # X E);(_.? X Y);(_.? X O);(v128.not (_.? X Y));(v128.bitselect X Y (_.? X Y))
f32x4:(_.demote_f64x2_zero X);(_.mul (_.convert_i32x4_s X) K);(_.div (_.convert_i32x4_s X) (_.convert_i32x4_u Y))
f64x2:(_.promote_low_f32x4 X);(_.promote_low_f32x4 L);(_.div (_.convert_low_i32x4_s X) (_.convert_low_i32x4_u Y))";

/// These give an i32.
const REDUCTIONS: &str = "\
i8x16 i16x8 i32x4 i64x2:(v128.any_true X);(v128.any_true (_.? X Y));(v128.any_true (v128.and X Y));(_.all_true X);(_.all_true (_.? X Y))
i8x16 i16x8 i32x4 i64x2:(_.bitmask X);(_.bitmask (_.? X Y));(i32.eqz (_.bitmask X));(i32.eqz (_.all_true X));(i32.eqz (v128.any_true X))
i8x16 i16x8:(_.extract_lane_~ # X);(_.extract_lane_~ # L);(_.extract_lane_~ # (_.replace_lane # X E));(_.extract_lane_~ # (_.splat E))
i32x4:(_.extract_lane # X);(_.extract_lane # L);(i32.add (i32.add (_.extract_lane 0 X) (_.extract_lane 1 X)) (i32.add (_.extract_lane 2 X) (_.extract_lane 3 X)))
i64x2:(i32.wrap_i64 (_.extract_lane # X));(i32.wrap_i64 (i64.shr_u (_.extract_lane # X) (i64.const 29)));(i32.reinterpret_f32 (f32x4.extract_lane 3 X))";

const INTEGER_SHAPES: [&str; 4] = ["i8x16", "i16x8", "i32x4", "i64x2"];

fn lane_bytes(shape: &str) -> i64 {
    16 / shape.split_once('x').and_then(|(_, count)| count.parse::<i64>().ok()).expect("a shape ends in its count")
}

fn integer_shape(lane_bytes: i64) -> &'static str {
    INTEGER_SHAPES[lane_bytes.ilog2() as usize]
}

impl Writer<'_> {
    pub(super) fn vector(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return match self.rng.u8(..12) {
                0 => vectors::constant(vectors::edge(self.rng)),
                1 => "(global.get $vector)".to_owned(),
                _ => get(&self.vector_variable()),
            };
        };
        match self.rng.u8(..16) {
            0 => self.vector(0),
            1 | 2 => self.vector_load(None),
            3..6 => self.shuffle(depth),
            6 => {
                let (operator, operands) = self.pick(&vectors::relaxed_operators());
                let operands =
                    ["X", "Y", "Z"].iter().fold(operands, |text, letter| text.replace(letter, &self.vector(depth)));
                with_fixed_nans(&operator[..5], &format!("({operator} {operands})"), "$nans")
            }
            _ => self.vector_shape(SHAPES, depth),
        }
    }

    pub(super) fn reduction(&mut self, depth: u32) -> String {
        self.vector_shape(REDUCTIONS, depth)
    }

    pub(super) fn vector_variable(&mut self) -> String {
        format!("$v{}", self.rng.usize(..self.vectors))
    }

    fn vector_shape(&mut self, table: &str, depth: u32) -> String {
        let line = self.pick(&Vec::from_iter(table.lines()));
        let (shapes, expressions) = line.split_once(':').expect("a line starts with its shapes");
        let shape = self.pick(&Vec::from_iter(shapes.split(' ')));
        let expression = self.pick(&Vec::from_iter(expressions.split(';'))).replace("(_.", &format!("({shape}."));
        let (bytes, half) = (lane_bytes(shape), self.pick(&["low", "high"]));
        let sign = self.pick(&["s", "u"]);
        let mut chosen: [Option<String>; 26] = Default::default();
        let mut text = String::new();
        for letter in expression.chars() {
            match letter {
                '<' => text += integer_shape(bytes / 2),
                '>' => text += integer_shape(bytes * 2),
                // Back ends match operands that agree in sign and in half, so these rarely differ.
                '~' => text += if self.one_in(8) { self.pick(&["s", "u"]) } else { sign },
                '^' => text += if self.one_in(8) { self.pick(&["low", "high"]) } else { half },
                '#' => text += &self.rng.i64(0..16 / bytes).to_string(),
                '?' => text += &self.lane_comparison(shape),
                'A'..='Z' => {
                    text += chosen[letter as usize - 'A' as usize].get_or_insert_with(|| match letter {
                        'X' | 'Y' | 'Z' => self.vector(depth),
                        'K' => vectors::constant(vectors::edge(self.rng)),
                        'O' => vectors::constant(0),
                        'L' => self.vector_load(None),
                        'E' => self.lane_value(shape),
                        'S' if self.one_in(4) => self.leaf(Int::I32),
                        'S' => word(self.pick(&[1, 4, 8 * bytes - 1, 4 * bytes, 8 * bytes, 0, -3, 3, 7])),
                        'C' => self.condition(0),
                        _ => unreachable!("{letter} stands for nothing"),
                    });
                }
                _ => text.push(letter),
            }
        }
        with_fixed_nans(shape, &text, "$nans")
    }

    fn lane_comparison(&mut self, shape: &str) -> String {
        let (op, sign) = (self.pick(&["eq", "ne", "lt", "le", "gt", "ge"]), self.pick(&["s", "u"]));
        match shape {
            _ if op == "eq" || op == "ne" || shape.starts_with('f') => op.to_owned(),
            "i64x2" => format!("{op}_s"),
            _ => format!("{op}_{sign}"),
        }
    }

    /// Often one that comes from memory or from another vector.
    fn lane_value(&mut self, shape: &str) -> String {
        let bytes = lane_bytes(shape);
        let (ty, is_float) = (if bytes == 8 { Int::I64 } else { Int::I32 }, shape.starts_with('f'));
        let (narrow, lane) = (bytes < 4, self.rng.i64(0..16 / bytes));
        match self.rng.u8(..3) {
            0 if narrow => format!("(i32.load{}_{} {})", 8 * bytes, self.pick(&["s", "u"]), self.access(bytes)),
            0 => format!("({}.load {})", &shape[..3], self.access(bytes)),
            1 => format!("({shape}.extract_lane{} {lane} {})", if narrow { "_s" } else { "" }, self.vector(0)),
            _ if is_float => format!("({}.convert_{ty}_s {})", &shape[..3], self.leaf(ty)),
            _ => self.leaf(ty),
        }
    }

    /// At the given place, or else at one that suits its width.
    fn vector_load(&mut self, place: Option<String>) -> String {
        let (bytes, kind) = (self.pick(&[1, 2, 4, 8]), self.rng.u8(..8));
        let (op, bytes) = match kind {
            0 => (format!("load{}_splat", 8 * bytes), bytes),
            1 => (format!("load{}_lane", 8 * bytes), bytes),
            2 => (format!("load{}_{}", self.pick(&["8x8", "16x4", "32x2"]), self.pick(&["s", "u"])), 8),
            3 => (format!("load{}_zero", 8 * bytes.max(4)), bytes.max(4)),
            _ => ("load".to_owned(), 16),
        };
        let place = place.unwrap_or_else(|| self.access(bytes));
        match kind {
            1 => format!("(v128.{op} {} {})", self.with_lane(&place, bytes), self.vector(0)),
            _ => format!("(v128.{op} {place})"),
        }
    }

    /// The lane goes between the offset and the address.
    fn with_lane(&mut self, place: &str, bytes: i64) -> String {
        place.replacen(" (", &format!(" {} (", self.rng.i64(0..16 / bytes)), 1)
    }

    fn vector_store(&mut self, place: Option<String>) -> String {
        let (bytes, depth) = (self.pick(&[1, 2, 4, 8, 16, 16, 16, 16]), self.pick(&[0, 1, 1, 2]));
        let (place, value) = (place.unwrap_or_else(|| self.access(bytes)), self.vector(depth));
        let (shape, lane) =
            (if bytes == 4 { self.pick(&["i32x4", "f32x4"]) } else { "f64x2" }, self.rng.i64(0..16 / bytes));
        match bytes {
            16 => format!("    (v128.store {place} {value})\n"),
            _ if self.rng.bool() => {
                format!("    (v128.store{}_lane {} {value})\n", 8 * bytes, self.with_lane(&place, bytes))
            }
            1 | 2 => format!(
                "    (i32.store{} {place} ({}.extract_lane_u {lane} {value}))\n",
                8 * bytes,
                integer_shape(bytes)
            ),
            _ => format!("    ({}.store {place} ({shape}.extract_lane {lane} {value}))\n", &shape[..3]),
        }
    }

    pub(super) fn vector_statement(&mut self) -> String {
        let (variable, depth) = (self.vector_variable(), self.pick(&[1, 1, 2, 2]));
        match self.rng.u8(..12) {
            0..3 => self.vector_store(None),
            3 | 4 => self.vector_group(),
            5 => format!("    (global.set $vector {})\n", self.vector(depth)),
            6..9 => format!("    (local.set {variable} (i32x4.add {} {}))\n", get(&variable), self.vector(depth)),
            _ => format!("    (local.set {variable} {})\n", self.vector(depth)),
        }
    }

    /// Neighbouring accesses off one base, in either direction.
    fn vector_group(&mut self) -> String {
        let base = if self.counters.is_empty() { self.pointer() } else { self.moving_address() };
        let (first, stride) = (self.pick(&[0, 0, 2, 32]), self.pick(&[16, 16, 16, -16, 8, 17]));
        let length = self.rng.i64(2..5);
        let member = |at: i64| {
            let (place, variable) = (Some(self.displaced(&base, |_| first + at * stride)), self.vector_variable());
            match self.rng.bool() {
                true => self.vector_store(place),
                false => {
                    format!("    (local.set {variable} (v128.xor {} {}))\n", get(&variable), self.vector_load(place))
                }
            }
        };
        (0..length).map(member).collect()
    }

    /// Declares the vector variables. Gives the statements that start them, and an i64 that depends on them all.
    pub(super) fn vector_variables(&mut self) -> (String, String) {
        let (mut start, mut sum) = (String::new(), "(global.get $vector)".to_owned());
        self.locals += " (local $nans v128)";
        for index in 0..self.vectors {
            self.locals += &format!(" (local $v{index} v128)");
            let address = self.rng.i64(0..300);
            let varied = match self.rng.u8(..3) {
                0 => format!("(v128.load {})", self.place(0, &word(0), address)),
                1 => "(i64x2.splat (local.get $w))".to_owned(),
                _ => "(i32x4.splat (local.get $n))".to_owned(),
            };
            start += &format!(
                "    (local.set $v{index} (v128.xor {varied} {}))\n",
                vectors::constant(vectors::edge(self.rng))
            );
            sum = format!("({} {sum} (local.get $v{index}))", self.pick(&["i32x4.add", "i32x4.sub", "v128.xor"]));
        }
        let high = "(i64.rotl (i64x2.extract_lane 1 (local.get $nans)) (i64.const 11))";
        (start, format!("(i64.add (i64x2.extract_lane 0 (local.tee $nans {sum})) {high})"))
    }
}
