//! What firmware is made of: counters of 8 and 16 bits, lookups in tables, clamps, conversions and state machines.

use super::expressions::{COMPARISONS, Int};
use super::{Writer, get, plus, times, word};

impl Writer<'_> {
    pub(super) fn firmware_idiom(&mut self, depth: u32) -> String {
        match self.rng.u8(..9) {
            0..3 => self.narrow_loop(),
            3 | 4 => self.table_loop(),
            5 => self.state_machine(depth),
            6 => self.tested_conversion(),
            _ => {
                let clamped = self.clamp();
                self.mix(&clamped)
            }
        }
    }

    /// Makes a variable depend on the value, and on how often that is done.
    fn mix(&mut self, value: &str) -> String {
        let variable = self.variable(Int::I32);
        format!("    (local.set {variable} (i32.add {} {value}))\n", times(&get(&variable), 3))
    }

    /// Converts a float near an end of an integer's range, behind a test that is right or nearly so.
    fn tested_conversion(&mut self) -> String {
        let (float, bits, sign) = (self.pick(&["f32", "f64"]), self.pick(&[32, 64]), self.pick(&["s", "u"]));
        let top = bits - i32::from(sign == "s");
        let near = self.pick(&[format!("0x1p{top}"), format!("-0x1p{top}"), "-1".into(), "0".into(), "nan".into()]);
        let (ty, step) = (&float[1..], format!("(i32.sub (i32.and {} (i32.const 3)) (i32.const 1))", get("$x")));
        let step = if ty == "64" { format!("(i64.extend_i32_s {step})") } else { step };
        let value = format!(
            "({float}.reinterpret_i{ty} (i{ty}.add (i{ty}.reinterpret_{float} ({float}.const {near})) {step}))"
        );
        let limit = format!("({float}.const {}p{top})", self.pick(&["0x1", "0x1", "0x1.000002", "0x0.8"]));
        let least = format!("({float}.const {})", self.pick(&["0", "0", "-0.5", "-1"]));
        let fits = match (sign == "s") != self.one_in(6) {
            true => format!("({float}.lt ({float}.abs {value}) {limit})"),
            false => format!("(i32.and ({float}.lt {value} {limit}) ({float}.ge {value} {least}))"),
        };
        let whole = format!("(i{bits}.trunc_{float}_{sign} {value})");
        let whole = if bits == 64 { format!("(i32.wrap_i64 (i64.rotl {whole} (i64.const 16)))") } else { whole };
        self.mix(&format!("(if (result i32) {fits} (then {whole}) (else (i32.const 7)))"))
    }

    /// A loop whose counter is cut at some of its uses, and may wrap.
    fn narrow_loop(&mut self) -> String {
        let (form, low, high) = self.pick(&[
            ("(i32.and @ (i32.const 255))", 0, 255),
            ("(i32.and @ (i32.const 255))", 0, 255),
            ("(i32.and @ (i32.const 65535))", 0, 65535),
            ("(i32.extend8_s @)", -128, 127),
            ("(i32.extend16_s @)", -32768, 32767),
        ]);
        let cut = |value: &str| form.replace('@', value);
        let (name, again, done) = (self.local("narrow", Int::I32), self.name("again"), self.name("done"));
        let step: i64 = self.pick(&[1, 1, 1, 2, 3, 4]) * self.pick(&[1, 1, -1]);
        let (end, trips) = (self.pick(&[0, 0, low, high, high - 1, 9]), self.rng.i64(1..9));
        let start = match self.rng.u8(..4) {
            0 => plus(&times(&get("$n"), -step), end + self.pick(&[0, 0, 1 << 16, -1 << 20])),
            _ => word(end - trips * step + self.pick(&[0, 0, 0, 1, 256])),
        };
        let limit = match self.rng.u8(..8) {
            0 | 1 => cut(&plus(&get("$n"), end)),
            2 => plus(&times(&format!("(i32.and {} (i32.const 1))", get("$n")), -step.signum()), end),
            _ => word(end),
        };
        let toward = if step > 0 { ["lt_s", "lt_u", "le_u"] } else { ["gt_s", "gt_u", "ge_s"] };
        let op = if self.rng.bool() { "ne" } else { self.pick(&toward) };
        let goes_on = format!("(i32.{op} {} {limit})", cut(&get(&name)));
        let next = plus(&if self.one_in(4) { cut(&get(&name)) } else { get(&name) }, step);
        let next = format!("    (local.set {name} {})\n", if self.one_in(3) { cut(&next) } else { next });
        let index = if self.one_in(3) { word(1) } else { cut(&get(&name)) };
        let mut body = self.mix(&index);
        if self.rng.bool() {
            let address = format!("(i32.add {} {})", self.pointer(), plus(&index, -end));
            let access = self.displaced(&address, Self::displacement);
            body += &self.store_at(1, &access);
        }
        let trip = match self.rng.bool() {
            true => format!("{body}{next}    (br_if {again} {goes_on})\n"),
            false => format!("    (br_if {done} (i32.eqz {goes_on}))\n{body}{next}    (br {again})\n"),
        };
        format!("    (local.set {name} {start})\n    (block {done} (loop {again}\n{trip}    ))\n")
    }

    /// A loop that indexes a table with a few bits, which often reach both its ends.
    fn table_loop(&mut self) -> String {
        let (left, again) = (self.local("left", Int::I32), self.name("again"));
        let bits = format!(
            "(i32.sub {} {})",
            get(self.pick(&["$x", "$n"])),
            times(&get(&left), self.pick(&[1, 127, 1 << 29]))
        );
        let index = match self.rng.u8(..5) {
            0 | 1 => format!("(i32.and {bits} {})", word(self.pick(&[1, 3, 7, 12, 255]))),
            2 => format!("(i32.shr_u {bits} {})", word(self.pick(&[24, 29, 30]))),
            3 => format!("(i32.extend8_s {bits})"),
            _ => format!("(i32.load8_{} {})", self.pick(&["s", "u"]), self.access(1)),
        };
        let (bytes, scale) = (self.pick(&[1, 2, 4]), self.pick(&[1, 1, 2, 4, -1, -4]));
        let mut address = format!("(i32.add {} {})", self.pointer(), times(&index, scale));
        if self.one_in(4) {
            address = format!("(i32.add {address} {})", times(&get(&left), self.pick(&[1, 4, -2])));
        }
        let access = self.displaced(&address, Self::displacement);
        let body = match self.rng.bool() {
            true => self.store_at(bytes, &access),
            false => {
                let load = self.load_at(Int::I32, bytes, &access);
                self.mix(&load)
            }
        };
        let (trips, next) = (plus(&format!("(i32.and {} {})", get("$n"), word(7)), 1), plus(&get(&left), -1));
        format!(
            "    (local.set {left} {trips})\n    (loop {again}\n{body}    (br_if {again} (local.tee {left} {next})))\n"
        )
    }

    /// Both ends of a range of bits, or nearly so, in either order and with any spelling.
    fn clamp(&mut self) -> String {
        let high = (1 << self.pick(&[1, 7, 8, 15, 16, 30, 31])) - 1 + self.pick(&[0, 0, 0, 0, 0, 1]);
        let low = self.pick(&[0, 0, -high - 1, -high - 1, -high - 1, -high]);
        let value = match self.rng.bool() {
            true => plus(&format!("(i32.and {} {})", get("$n"), word(7)), self.pick(&[low, high]) - 3),
            false => self.leaf(Int::I32),
        };
        let mut ends = [(low, ["lt_s", "le_s"], ["ge_s", "gt_s"]), (high, ["gt_s", "ge_s"], ["le_s", "lt_s"])];
        self.rng.shuffle(&mut ends);
        ends.into_iter().fold(value.clone(), |kept, (limit, beyond, within)| {
            let tested = if self.rng.bool() { &kept } else { &value };
            let bound = word(limit + self.pick(&[0, 0, 0, 0, -1, 1]));
            match self.rng.u8(..12) {
                0 => format!("(select {} {kept} (i32.{} {tested} {bound}))", word(limit), self.pick(&COMPARISONS)),
                1..6 => format!("(select {} {kept} (i32.{} {tested} {bound}))", word(limit), self.pick(&beyond)),
                _ => format!("(select {kept} {} (i32.{} {tested} {bound}))", word(limit), self.pick(&within)),
            }
        })
    }

    /// A loop round a switch, whose cases set the next state. Each uses up a step, so the machine stops.
    fn state_machine(&mut self, depth: u32) -> String {
        let [state, steps] = ["state", "steps"].map(|stem| self.local(stem, Int::I32));
        let (again, done, count) = (self.name("dispatch"), self.name("done"), self.rng.i64(5..10));
        let labels: Vec<String> = (0..count).map(|_| self.name("state")).collect();
        let mut text = format!("    (br_table {} {done} {})\n", labels.join(" "), get(&state));
        for (number, label) in (1..).zip(&labels) {
            let mut body = self.mix(&word(number));
            if self.one_in(3) {
                body += &self.statements(1, depth);
            }
            body += &format!("    (br_if {done} (i32.eqz (local.tee {steps} {})))\n", plus(&get(&steps), -1));
            for _ in 0..self.rng.usize(1..3) {
                let next = word(self.rng.i64(0..=count));
                body += &format!("    (local.set {state} {next}) (br_if {again} {})\n", self.condition(0));
            }
            text = format!("    (block {label}\n{text}    )\n{body}");
        }
        let start = format!("(local.set {state} {}) (local.set {steps} {})", get("$n"), word(12));
        format!("    {start}\n    (block {done} (loop {again}\n{text}    ))\n")
    }
}
