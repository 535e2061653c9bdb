//! Sums of products of narrow loads, in the loops and rows that unrolling and packed multiplications work on, and some
//! that are nearly so. Each is called on ranges that end at the edges of memory, and just past them.

use anyhow::Result;
use fastrand::Rng;
use planish_run::Value;

use crate::{Call, Program};

const BYTES: i32 = 1 << 16;
/// So many bytes at each end of memory do not start as zeros.
const DATA_BYTES: i32 = 320;
const EXPORTS: usize = 4;
const CALLS: usize = 10;

struct Kernel {
    /// The size of each side's elements, and how far apart they are.
    sizes: [i32; 2],
    strides: [i32; 2],
    /// How many products one trip adds.
    products: i32,
    trips: Option<i32>,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn generate(rng: &mut Rng) -> Result<Program> {
    let mut text = "(module\n  (memory (export \"memory\") 1 1)\n".to_owned();
    for start in [0, BYTES - DATA_BYTES] {
        // The most negative factors give the only sums of two products that overflow.
        let bytes: String = (0..DATA_BYTES / 2)
            .map(|_| if rng.u8(..3) == 0 { pick(rng, &[0x8000, 0x8080, 0x7fff]) } else { rng.u16(..) })
            .map(|half| format!("\\{:02x}\\{:02x}", half & 0xff, half >> 8))
            .collect();
        text += &format!("  (data (i32.const {start}) \"{bytes}\")\n");
    }
    let mut calls = Vec::new();
    for index in 0..EXPORTS {
        let (kernel, export) = (Kernel::new(rng), format!("e{index}"));
        text += &format!(
            "  (func (export {export:?}) (param $a i32) (param $b i32) (param $n i32) (result i64)\n{})\n",
            kernel.body(rng)
        );
        calls.extend((0..CALLS).map(|_| Call { export: export.clone(), arguments: kernel.arguments(rng) }));
    }
    text += ")\n";
    Ok(Program { wasm: planish::tooling::to_binary(text.as_bytes())?.into_owned(), text, calls })
}

impl Kernel {
    fn new(rng: &mut Rng) -> Kernel {
        let size = pick(rng, &[1, 2]);
        let sizes = [size, if rng.u8(..12) == 0 { 3 - size } else { size }];
        Kernel {
            sizes,
            strides: sizes.map(|size| size * pick(rng, &[1, 1, 1, 1, 1, 1, -1, -1, 2])),
            products: pick(rng, &[1, 1, 1, 2, 2, 3, 4, 8]),
            trips: (rng.u8(..3) == 0).then(|| pick(rng, &[1, 2, 3, 4, 5, 8, 12, 16, 17])),
        }
    }

    /// One factor: a narrow load, a part of a word, or a value from before the loop.
    fn factor(&self, rng: &mut Rng, side: usize, at: i32, style: u8) -> String {
        let (pointer, size) = (["$a", "$b"][side], self.sizes[side]);
        let (offset, bits) = (at * self.strides[side], 8 * size);
        let address = |offset: i32| match offset {
            0.. => format!("offset={offset} (local.get {pointer})"),
            _ => format!("(i32.add (local.get {pointer}) (i32.const {offset}))"),
        };
        match style {
            0 => format!(
                "(i32.extend{bits}_s (i32.shr_u (i32.load {}) (i32.const {})))",
                address(offset & !3),
                8 * (offset & 3)
            ),
            1 if side == 1 => format!("(local.get $k{at})"),
            _ => format!("(i32.load{bits}_{} {})", if rng.u8(..60) == 0 { "u" } else { "s" }, address(offset)),
        }
    }

    fn trip(&self, rng: &mut Rng, ty: &str) -> String {
        let (styles, widens_factors) = ([rng.u8(..8), rng.u8(..8)], rng.bool());
        let mut held = Vec::new();
        let product = |at| {
            let mut factors = [0, 1].map(|side| self.factor(rng, side, at, styles[side]));
            rng.shuffle(&mut factors);
            let [a, b] = factors;
            let term = match ty {
                "i32" => format!("(i32.mul {a} {b})"),
                _ if widens_factors => format!("(i64.mul (i64.extend_i32_s {a}) (i64.extend_i32_s {b}))"),
                _ => format!("(i64.extend_i32_s (i32.mul {a} {b}))"),
            };
            // Some terms wait to be added to each other first.
            if rng.u8(..6) == 0 {
                held.push(term);
                return String::new();
            }
            let term = held.drain(..).fold(term, |sum, other| format!("({ty}.add {other} {sum})"));
            let (sum, op) =
                (if rng.u8(..16) == 0 { "$other" } else { "$sum" }, if rng.u8(..24) == 0 { "sub" } else { "add" });
            let store = if rng.u8(..24) == 0 { " (i32.store8 offset=2 (local.get $a) (local.get $n))" } else { "" };
            format!("      (local.set {sum} ({ty}.{op} (local.get {sum}) {term})){store}\n")
        };
        let mut lines = Vec::from_iter((0..self.products).map(product));
        if rng.u8(..4) == 0 {
            rng.shuffle(&mut lines);
        }
        lines.concat()
    }

    fn body(&self, rng: &mut Rng) -> String {
        let ty = pick(rng, &["i32", "i32", "i64"]);
        let add =
            |local: &str, step: i32| format!("(local.tee {local} (i32.add (local.get {local}) (i32.const {step})))");
        let [step_a, step_b] = self.strides.map(|stride| stride * self.products);
        let (trips, unit) = (
            self.trips.map_or("(local.get $n)".to_owned(), |it| format!("(i32.const {it})")),
            pick(rng, &[1, self.products]),
        );
        let (end, goes_on) = match rng.u8(..4) {
            0 => (
                format!("(i32.add (local.get $a) (i32.mul {trips} (i32.const {step_a})))"),
                "(i32.ne (local.get $a) (local.get $end))".to_owned(),
            ),
            1 => (format!("(i32.mul {trips} (i32.const {unit}))"), add("$end", -unit)),
            _ => {
                let op = pick(rng, &["ne", "lt_s", "lt_u", "le_s"]);
                (
                    format!("(i32.mul {trips} (i32.const {unit}))"),
                    format!("(i32.{op} {} (local.get $end))", add("$i", unit)),
                )
            }
        };
        let invariants = || 0..self.products;
        let locals: String = invariants().map(|at| format!(" (local $k{at} i32)")).collect();
        let loads: String =
            invariants().map(|at| format!(" (local.set $k{at} (i32.load16_s (i32.const {})))", 6 * at)).collect();
        let result = format!("({ty}.sub (local.get $sum) ({ty}.mul (local.get $other) ({ty}.const 3)))");
        let result = if ty == "i32" { format!("(i64.extend_i32_u {result})") } else { result };
        let result =
            if rng.u8(..4) == 0 { format!("(i64.add {result} (i64.extend_i32_u (local.get $b)))") } else { result };
        format!(
            "    (local $i i32) (local $end i32) (local $sum {ty}) (local $other {ty}){locals}\n   {loads} (local.set $end {end})\n    (loop $again\n{}      (drop {}) (drop {})\n      (br_if $again {goes_on}))\n    {result}",
            self.trip(rng, ty),
            add("$a", step_a),
            add("$b", step_b),
        )
    }

    fn arguments(&self, rng: &mut Rng) -> Vec<Value> {
        let count = pick(rng, &[1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 18]);
        let pointer = |side: usize| {
            let reach = (self.trips.unwrap_or(count) * self.products - 1) * self.strides[side];
            let slack = pick(rng, &[-1, 0, 0, 0, 1, 2, 3, 5, 8, 20]);
            if rng.bool() { slack - reach.min(0) } else { BYTES - self.sizes[side] - reach.max(0) - slack }
        };
        [0, 1].map(pointer).into_iter().chain([count]).map(Value::I32).collect()
    }
}
