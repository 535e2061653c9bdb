//! Statements: control flow, calls, frames on the shadow stack, and traps between stores.

use super::expressions::{COMPARISONS, Int};
use super::{Writer, get, plus, times, word};

impl Writer<'_> {
    /// `depth` is how much more they may nest.
    pub(super) fn statements(&mut self, count: usize, depth: u32) -> String {
        (0..count).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        let in_loop = !self.counters.is_empty();
        if depth > 0 {
            match self.rng.u8(..if in_loop { 40 } else { 16 }) {
                0..5 => return self.counted_loop(depth - 1),
                5..7 => return self.choice(depth - 1),
                7 => return self.switch(depth - 1),
                8 | 9 => return self.group(),
                10 => return self.tangle(),
                11 | 12 => return self.firmware_idiom(depth - 1),
                _ => {}
            }
        }
        if self.module.has_vectors && self.one_in(2) {
            return self.vector_statement();
        }
        if !self.module.relays.is_empty() && self.one_in(6) {
            let call = format!("call {}", self.relay());
            return self.use_of(&call);
        }
        let ty = self.int();
        match self.rng.u8(..32) {
            0..2 if !self.exits.is_empty() => {
                let label = self.pick(&self.exits.clone());
                format!("    (br_if {label} {})\n", self.condition(1))
            }
            2..7 if self.module.helpers > 0 && (!in_loop || self.one_in(3)) => self.call(),
            7 | 8 => self.bulk(),
            9 => self.trap(),
            10 => self.guarded_access(),
            11 | 12 => format!("    (global.set {} {})\n", self.global(ty), self.expression(ty, 2)),
            13 if self.module.grows => {
                let (memory, ty) = self.memory();
                format!("    (if {} (then (drop (memory.grow {memory} {}))))\n", self.condition(0), ty.constant(1))
            }
            14 if self.one_in(3) => {
                let pointer = self.pointer();
                format!("    (local.set $q {})\n", plus(&pointer, self.displacement()))
            }
            23 => self.overlap(),
            15..23 => {
                let (variable, depth) = (self.variable(ty), self.pick(&[1, 2, 2, 3]));
                let value = self.expression(ty, depth);
                let value = if self.rng.bool() { value } else { format!("({ty}.add {} {value})", get(&variable)) };
                format!("    (local.set {variable} {value})\n")
            }
            _ => self.store(),
        }
    }

    fn choice(&mut self, depth: u32) -> String {
        let (condition, lengths) = (self.condition(1), [self.rng.usize(1..3), self.rng.usize(..2)]);
        let [then, otherwise] = lengths.map(|length| self.statements(length, depth));
        // Arms that end alike can share their code.
        let end = if self.one_in(4) { self.statement(0) } else { String::new() };
        format!("    (if {condition} (then\n{then}{end}    ) (else\n{otherwise}{end}    ))\n")
    }

    fn switch(&mut self, depth: u32) -> String {
        let (done, cases) = (self.name("switch"), self.rng.usize(1..7));
        let labels: Vec<String> = (0..cases).map(|_| self.name("case")).collect();
        let targets = [&labels[..], &labels, &self.exits, std::slice::from_ref(&done)].concat();
        let mut table = String::new();
        for _ in 0..self.rng.usize(1..12) {
            table += &format!(" {}", self.pick(&targets)).repeat(self.pick(&[1, 1, 1, 2, 3]));
        }
        let index = if self.rng.bool() { self.bounded(1).text } else { plus(&get("$n"), self.rng.i64(-3..2)) };
        let mut text = format!("    (br_table{table} {index})\n");
        for label in labels {
            let variable = self.variable(Int::I32);
            let body = match self.rng.bool() {
                true => self.statements(1, depth),
                false => format!("    (local.set {variable} {})\n", self.leaf(Int::I32)),
            };
            let end = if self.one_in(3) { String::new() } else { format!("    (br {done})\n") };
            text = format!("    (block {label}\n{text}    )\n{body}{end}");
        }
        format!("    (block {done}\n{text}    )\n")
    }

    /// Blocks that only pass flags and copies along, so that the predecessor often decides the successor. This is for
    /// jump threading.
    fn tangle(&mut self) -> String {
        let flags = [(); 3].map(|()| self.local("flag", Int::I32));
        let mut labels: Vec<String> = (0..self.rng.usize(2..6)).map(|_| self.name("join")).collect();
        let mut text: String = labels.iter().map(|label| format!("    (block {label}\n")).collect();
        text.extend(flags.iter().map(|flag| format!("    (local.set {flag} {})\n", self.leaf(Int::I32))));
        while !labels.is_empty() {
            for _ in 0..self.rng.usize(1..4) {
                let (flag, other, label) = (self.pick(&flags), get(&self.pick(&flags)), self.pick(&labels));
                let constant = word(self.rng.i64(0..3));
                text += &match self.rng.u8(..10) {
                    0..2 => format!("    (local.set {flag} {constant})\n"),
                    2..5 => format!("    (local.set {flag} {other})\n"),
                    5 | 6 => format!("    (br_if {label} {other})\n"),
                    7 => format!("    (br_if {label} (i32.{} {other} {constant}))\n", self.pick(&COMPARISONS)),
                    _ => format!("    (if {} (then (local.set {flag} {constant}) (br {label})))\n", self.condition(0)),
                };
            }
            text += "    )\n";
            labels.pop();
        }
        let sum = flags.iter().fold(word(0), |sum, flag| format!("(i32.add {} {})", times(&sum, 7), get(flag)));
        text + &format!("    (global.set {} {sum})\n", self.global(Int::I32))
    }

    /// Something that traps for a few values of `$n`, `$x` or a counter.
    fn trap(&mut self) -> String {
        let value = if self.counters.is_empty() { get(self.pick(&["$n", "$x"])) } else { self.counter().value };
        let (rarely_zero, variable) = (plus(&value, -self.rng.i64(0..8)), self.variable(Int::I32));
        let result = match self.rng.u8(..6) {
            0 => return format!("    (if (i32.eqz {rarely_zero}) (then unreachable))\n"),
            1 => return format!("    (if (i32.eqz {rarely_zero}) (then (return {})))\n", get(&variable)),
            2 => format!("(i32.{} {} {rarely_zero})", self.pick(&["div_u", "rem_u", "rem_s"]), get(&variable)),
            3 => format!("(i32.div_s {} {rarely_zero})", word(1 << 31)),
            4 => format!("(i32.wrap_i64 (i64.div_s {} (i64.extend_i32_s {rarely_zero})))", get("$w")),
            _ => format!(
                "(i32.trunc_f32_s (f32.div (f32.convert_i32_s {}) (f32.convert_i32_s {rarely_zero})))",
                get("$n")
            ),
        };
        if self.one_in(3) { format!("    (drop {result})\n") } else { format!("    (local.set {variable} {result})\n") }
    }

    fn call(&mut self) -> String {
        let [p, q] = [(); 2].map(|()| match self.rng.u8(..6) {
            0 => word(self.module.bytes - self.rng.i64(8..100)),
            1 => plus(&self.bounded(0).text, self.module.bytes - self.rng.i64(16..200)),
            2 => plus(&self.pointer(), self.displacement()),
            _ => self.pointer(),
        });
        let [n, x] = [get("$n"), self.expression(Int::I32, 1)].map(|usual| match self.rng.u8(..3) {
            0 => word(self.rng.i64(0..20)),
            1 => self.bounded(0).text,
            _ => usual,
        });
        let arguments = format!("{p} {q} {n} {x} {}", self.expression(Int::I64, 1));
        let length = self.module.table_length as i64;
        let call = if length > 0 && self.rng.bool() {
            let limit = length + i64::from(self.dares());
            let index = match self.rng.bool() {
                true => word(self.rng.i64(0..limit)),
                false => format!("(i32.rem_u {} {})", self.leaf(Int::I32), word(limit)),
            };
            format!("call_indirect (type $helper) {arguments} {index}")
        } else {
            format!("call $f{} {arguments}", self.rng.usize(..self.module.helpers))
        };
        self.use_of(&call)
    }

    /// Uses a call's result. `call` has no outer brackets, so that it can be turned into a tail call.
    fn use_of(&mut self, call: &str) -> String {
        if !self.module.relays.is_empty() && self.one_in(3) {
            return format!("    (if {} (then (return_{call})))\n", self.condition(0));
        }
        let (call, variable) = (format!("({call})"), self.variable(Int::I32));
        match self.rng.u8(..6) {
            0 => format!("    (drop {call})\n"),
            1 | 2 => format!("    (local.set {variable} {call})\n"),
            _ => format!("    (local.set {variable} (i32.add {} {call}))\n", get(&variable)),
        }
    }

    /// The helper calls itself, a few levels deep.
    pub(super) fn recursion(&mut self, helper: usize) -> String {
        let (n, p, variable) = (plus(&get("$n"), -1), plus(&get("$p"), self.displacement()), self.variable(Int::I32));
        let call = format!("(call $f{helper} {p} {} {n} {} {})", get("$q"), get(&variable), get("$w"));
        format!("    (if (i32.lt_u {n} {}) (then (local.set {variable} {call})))\n", word(5))
    }

    /// A frame on the shadow stack, as a C compiler makes it. A trap or an early return leaves it there.
    pub(super) fn in_frame(&mut self, work: impl FnOnce(&mut Self) -> String) -> String {
        let (frame, saved) = (self.local("frame", Int::I32), self.local("saved", Int::I32));
        let (bytes, is_aligned) = (self.pick(&[16, 32, 32, 48, 48, 128, 1024]), self.one_in(5));
        let lowered = format!("(i32.sub (local.tee {saved} (global.get $sp)) {})", word(bytes));
        let lowered = if is_aligned { format!("(i32.and {lowered} {})", word(-64)) } else { lowered };
        let mut enter = format!("    (local.set {frame} {lowered})\n");
        let mut leave = String::new();
        // A leaf function need not move the stack pointer. A few functions put it back wrongly.
        if !self.one_in(4) {
            let error = if self.one_in(12) { self.pick(&[-8, 8]) } else { 0 };
            let restored = if is_aligned { plus(&get(&saved), error) } else { plus(&get(&frame), bytes + error) };
            enter += &format!("    (global.set $sp {})\n", get(&frame));
            leave += &format!("    (global.set $sp {restored})\n");
        }
        self.pointers.push(frame);
        enter + &self.group() + &work(self) + &leave
    }
}
