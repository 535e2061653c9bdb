//! Values whose range a compiler can infer, and uses of them that are only just in bounds or only just out.

use super::expressions::{COMPARISONS, Int};
use super::{Writer, get, plus, times, word};

/// An i32 that stays between its bounds, and often reaches them.
pub struct Bounded {
    pub text: String,
    pub low: i64,
    pub high: i64,
}

impl Writer<'_> {
    pub(super) fn bounded(&mut self, depth: u32) -> Bounded {
        if depth > 0 && self.rng.bool() {
            return self.combined(depth - 1);
        }
        let ty = if self.one_in(4) { Int::I64 } else { Int::I32 };
        let (x, bits) = (self.expression(ty, depth.min(1)), ty.bits());
        let (kept, limit) = (self.pick(&[1, 1, 2, 2, 3, 4, 8]), self.rng.i64(1..12));
        let with = |op: &str, constant: i64| format!("({ty}.{op} {x} {})", ty.constant(constant));
        let least = |op: &str, constant: i64| format!("(select {x} {} {})", ty.constant(constant), with(op, constant));
        let (text, low, high) = match self.rng.u8(..14) {
            0 => (with("and", (1 << kept) - 1), 0, (1 << kept) - 1),
            1 => (with("and", limit << kept), 0, limit << kept),
            2 => (with("shr_u", bits - kept), 0, (1 << kept) - 1),
            3 => (with("shr_s", bits - kept), -1 << (kept - 1), (1 << (kept - 1)) - 1),
            4 => (with("rem_u", limit), 0, limit - 1),
            5 => (with("rem_s", self.pick(&[limit, limit, -limit])), 1 - limit, limit - 1),
            6 => (with("div_u", 0x3000_0000 << (bits - 32)), 0, 5),
            7 => (with("div_s", 0x3000_0000 << (bits - 32)), -2, 2),
            8 => (least(self.pick(&["lt_u", "le_u"]), limit), 0, limit),
            9 => {
                let (capped, floor) = (least("lt_s", limit), ty.constant(-kept));
                (format!("(select {capped} {floor} {})", with("gt_s", -kept)), -kept, limit)
            }
            10 => (format!("({ty}.{} {x})", self.pick(&["clz", "ctz", "popcnt"])), 0, bits),
            11 => (format!("({ty}.extend8_s {x})"), -128, 127),
            12 => (format!("({ty}.load8_u {})", self.access(1)), 0, 255),
            _ => return Bounded { text: with(self.pick(&COMPARISONS), limit), low: 0, high: 1 },
        };
        Bounded { text: if ty == Int::I64 { format!("(i32.wrap_i64 {text})") } else { text }, low, high }
    }

    fn combined(&mut self, depth: u32) -> Bounded {
        let (Bounded { text: a, low, high }, b) = (self.bounded(depth), self.bounded(0));
        let (constant, count) = (self.rng.i64(1..10), self.rng.i64(1..4));
        let both = |op: &str| format!("(i32.{op} {a} {})", b.text);
        let with = |op: &str, constant: i64| format!("(i32.{op} {a} {})", word(constant));
        let are_natural = low >= 0 && b.low >= 0;
        let (text, low, high) = match self.rng.u8(..13) {
            0 => (both("add"), low + b.low, high + b.high),
            1 => (both("sub"), low - b.high, high - b.low),
            2 => (times(&a, constant), low * constant, high * constant),
            3 => (times(&a, -constant), -high * constant, -low * constant),
            4 => (with("xor", -1), !high, !low),
            5 => (with("shr_s", count), low >> count, high >> count),
            6 => (with("div_s", constant), low / constant, high / constant),
            7 => (format!("(select {a} {} {})", b.text, self.condition(0)), low.min(b.low), high.max(b.high)),
            8 => {
                let text = format!("(if (result i32) {} (then {a}) (else {}))", self.condition(0), b.text);
                (text, low.min(b.low), high.max(b.high))
            }
            9 if are_natural => (both(self.pick(&["or", "xor"])), 0, high | b.high),
            10 if are_natural => (both("mul"), low * b.low, high * b.high),
            11 if are_natural && b.high < 8 => (both("shl"), low << b.low, high << b.high),
            _ => (plus(&a, -constant), low - constant, high - constant),
        };
        Bounded { text, low, high }
    }

    /// Compares a value with one of its bounds or a neighbour, perhaps after moving it across where numbers wrap.
    pub(super) fn edge_comparison(&mut self, depth: u32) -> String {
        let Bounded { text, low, high } = self.bounded(depth);
        let bound = self.pick(&[low, high]);
        let shift = self.pick(&[0, 0, (1 << 31) - bound, -bound, -bound - 1, (1 << 31) - bound - 1]);
        let limit = word(bound + shift + self.rng.i64(-1..=1));
        format!("(i32.{} {} {limit})", self.pick(&COMPARISONS), plus(&text, shift))
    }

    /// An access whose index is bounded only by the tests before it.
    pub(super) fn guarded_access(&mut self) -> String {
        let index = get(self.pick(&["$n", "$n", "$x"]));
        let (low, high) = (self.pick(&[0, 0, 1, 3, -2]), self.rng.i64(3..20));
        let test = |op: &str, limit: i64| format!("(i32.{op} {index} {})", word(limit));
        let shifted = format!("(i32.gt_u {} {})", plus(&index, -low), word(high - low));
        let (refusals, low) = match self.rng.u8(..7) {
            0 => (vec![test("gt_u", high)], 0),
            1 => (vec![test("ge_u", high + 1)], 0),
            2 => (vec![test("lt_s", low), test("gt_s", high)], low),
            3 => (vec![format!("(i32.or {} {})", test("le_s", low - 1), test("ge_s", high + 1))], low),
            4 => (vec![test("gt_u", high + 1), test("eq", high + 1), test("eq", 0)], 1),
            // Nothing stops a negative index.
            5 => (vec![test("gt_s", high)], 0),
            _ => (vec![shifted], low),
        };
        let bytes = self.pick(&[1, 2, 4, 8]);
        let access = self.fitted(&Bounded { text: index, low, high }, bytes);
        let (label, store) = (self.name("skip"), self.store_at(bytes, &access));
        let refusals: String = refusals.iter().map(|refusal| format!(" (br_if {label} {refusal})")).collect();
        format!("    (block {label}{refusals}\n{store}    )\n")
    }
}
