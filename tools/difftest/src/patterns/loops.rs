//! Counted loops of every form, and accesses that are affine in their counters.

use super::bounded::Bounded;
use super::expressions::{COMPARISONS, Int};
use super::{Writer, get, plus, times, word};

#[derive(Clone)]
pub struct Counter {
    /// As an i32.
    pub value: String,
    origin: Origin,
    /// Roughly its least and greatest distance from its origin, if those are constants.
    reach: Option<(i64, i64)>,
}

/// Where a counter starts or ends.
#[derive(Clone)]
enum Origin {
    Constant(i64),
    Pointer(String),
    /// `$x`
    Anywhere,
}

impl Origin {
    fn text(&self) -> String {
        match self {
            Origin::Constant(value) => word(*value),
            Origin::Pointer(pointer) => pointer.clone(),
            Origin::Anywhere => get("$x"),
        }
    }
}

impl Writer<'_> {
    pub(super) fn counted_loop(&mut self, depth: u32) -> String {
        let ty =
            if self.one_in(if self.module.memories[0] == Int::I64 { 2 } else { 10 }) { Int::I64 } else { Int::I32 };
        let step: i64 = self.pick(&[1, 1, 1, 1, 2, 3, 4, 4, 7, 8, 12, 260]) * self.pick(&[1, 1, -1]);
        // A counter that wraps as it passes its limit does not stop there.
        let brink = self
            .one_in(6)
            .then(|| self.pick(&[0, 1 << 31]) - i64::from(step > 0) - self.pick(&[0, 0, step - step.signum()]));
        let starts_there = brink.is_none() && !self.one_in(4);
        let origin = brink.map_or_else(|| self.origin(step), Origin::Constant);
        let (span, trips) = self.span(step);
        let far = format!("(i32.{} {} {span})", if starts_there { "add" } else { "sub" }, origin.text());
        let (start, limit) = if starts_there { (origin.text(), far) } else { (far, origin.text()) };
        let extension = self.pick(&["s", "u"]);
        let widened =
            |value: String| if ty == Int::I64 { format!("(i64.extend_i32_{extension} {value})") } else { value };

        let (name, end) = (self.local("i", ty), self.local("end", ty));
        let mut before = format!("    (local.set {name} {}) (local.set {end} {})\n", widened(start), widened(limit));
        let reach = trips.map(|trips| {
            let first = if starts_there { 0 } else { -step * trips };
            let last = first + step * (trips - self.pick(&[0, 1, 1, 1, 2])).max(0);
            (first.min(last), first.max(last))
        });
        let value = if ty == Int::I64 { format!("(i32.wrap_i64 {})", get(&name)) } else { get(&name) };
        let outer = self.counters.len();
        self.counters.push(Counter { value, origin, reach });
        let mut steps = format!("    (local.set {name} ({ty}.add {} {}))\n", get(&name), ty.constant(step));
        for _ in 0..self.pick(&[0, 0, 1, 1, 2]) {
            let (start, next) = self.companion(step);
            before += &start;
            steps += &next;
        }
        let goes_on = self.test(ty, &name, &end, step);
        let text = before + &self.trips(depth, &steps, &goes_on);
        let afterward = self.after_loop(outer);
        self.counters.truncate(outer);
        text + &afterward
    }

    fn origin(&mut self, step: i64) -> Origin {
        let near = self.rng.i64(-3..=3) - step * self.pick(&[0, 0, 1, 3, 6]);
        match self.rng.u8(..12) {
            0..4 => Origin::Constant(0),
            4 => Origin::Constant(self.rng.i64(-2..6)),
            5 => Origin::Constant(near),
            6 | 7 => Origin::Constant((1 << 31) + near),
            8 => Origin::Anywhere,
            _ => Origin::Pointer(self.pointer()),
        }
    }

    /// The distance from the start to the limit, and the trip count if it is constant.
    fn span(&mut self, step: i64) -> (String, Option<i64>) {
        let constant = self.rng.i64(1..12);
        let (trips, most) = match self.rng.u8(..8) {
            0..3 => (word(constant), Some(constant)),
            3 => (plus(&format!("(i32.and {} {})", get("$n"), word(3)), constant), Some(constant + 3)),
            4 if !self.counters.is_empty() => (plus(&self.index(), 1), None),
            _ => (get("$n"), None),
        };
        let uneven = if self.one_in(4) { self.rng.i64(0..step.abs()) } else { 0 };
        (plus(&times(&trips, step), uneven), most)
    }

    /// Another counter, as the statements that start it and step it.
    fn companion(&mut self, lead: i64) -> (String, String) {
        let (name, step) = (self.local("j", Int::I32), self.pick(&[lead, lead, 1, 2, 4, 4, -1, -4, 5]));
        let origin = if self.one_in(4) { Origin::Constant(0) } else { Origin::Pointer(self.pointer()) };
        let start = format!("    (local.set {name} {})\n", origin.text());
        self.counters.push(Counter { value: get(&name), origin, reach: None });
        let next = format!("(local.set {name} {})", plus(&get(&name), step));
        (
            start,
            if self.one_in(8) {
                format!("    (if {} (then {next}))\n", self.condition(0))
            } else {
                format!("    {next}\n")
            },
        )
    }

    /// The condition for another trip.
    fn test(&mut self, ty: Int, counter: &str, end: &str, step: i64) -> String {
        let toward = if step > 0 { ["lt_s", "lt_u", "le_s", "le_u"] } else { ["gt_s", "gt_u", "ge_s", "ge_u"] };
        let op = match self.rng.u8(..16) {
            0 => self.pick(&COMPARISONS),
            1..6 => "ne",
            _ => self.pick(&toward),
        };
        let ahead = self.pick(&[0, 0, 0, 0, 0, step, -step, 1]);
        let sum = format!("({ty}.add {} {})", get(counter), ty.constant(ahead));
        format!("({ty}.{op} {sum} {})", get(end))
    }

    fn trips(&mut self, depth: u32, steps: &str, goes_on: &str) -> String {
        let (done, again, next) = (self.name("done"), self.name("again"), self.name("next"));
        self.exits.extend([done.clone(), next.clone()]);
        let (length, rest) = (self.rng.usize(1..=3), self.pick(&[0, 0, 1]));
        let mut body = self.statements(length, depth);
        if self.rng.bool() {
            body += &self.store();
        }
        self.exits.pop();
        let rest = self.statements(rest, 0);
        self.exits.pop();
        let body = format!("    (block {next}\n{body}    )\n");
        let (leave, repeat) =
            (format!("    (br_if {done} (i32.eqz {goes_on}))\n"), format!("    (br_if {again} {goes_on})\n"));
        let (guard, trip) = match self.rng.u8(..8) {
            0 => ("", format!("{leave}{body}{steps}{rest}    (br {again})\n")),
            1 => ("", format!("{body}{leave}{rest}{steps}    (br {again})\n")),
            2 => {
                ("", format!("{body}{steps}{leave}    (br_if {again} {})\n{rest}    (br {again})\n", self.condition(0)))
            }
            3 | 4 => ("", format!("{body}{steps}{rest}{repeat}")),
            _ => (leave.as_str(), format!("{body}{rest}{steps}{repeat}")),
        };
        format!("    (block {done}\n{guard}    (loop {again}\n{trip}    ))\n")
    }

    /// Uses some of the counters from `first` on, now that their loop is over.
    fn after_loop(&mut self, first: usize) -> String {
        let mut text = if self.one_in(6) { self.store() } else { String::new() };
        for index in first..self.counters.len() {
            if self.one_in(3) {
                let variable = self.variable(Int::I32);
                text += &format!(
                    "    (local.set {variable} (i32.xor {} {}))\n",
                    get(&variable),
                    self.counters[index].value
                );
            }
        }
        text
    }

    /// One of the enclosing loops' counters, most often one of the innermost's.
    pub(super) fn counter(&mut self) -> Counter {
        let skipped = if self.rng.bool() { self.counters.len().saturating_sub(2) } else { 0 };
        self.counters[self.rng.usize(skipped..self.counters.len())].clone()
    }

    /// How far some counter is from its origin.
    fn index(&mut self) -> String {
        self.counter().distance()
    }

    pub(super) fn counter_comparison(&mut self) -> String {
        let counter = self.counter();
        let (low, high) = counter.reach.unwrap_or((0, 5));
        let distance = self.pick(&[low, high]) + self.rng.i64(-1..=1);
        format!("(i32.{} {} {})", self.pick(&COMPARISONS), counter.value, plus(&counter.origin.text(), distance))
    }

    pub(super) fn moving_address(&mut self) -> String {
        let counter = self.counter();
        let (scale, other_scale) = (self.pick(&[1, 1, 2, 4, 4, 8, 3, -1, -4]), self.pick(&[1, 4, 16, -2]));
        let address = match counter.origin {
            Origin::Pointer(_) if !self.one_in(4) => counter.value,
            _ => format!("(i32.add {} {})", self.pointer(), times(&counter.distance(), scale)),
        };
        if self.one_in(6) { format!("(i32.add {address} {})", times(&self.index(), other_scale)) } else { address }
    }

    pub(super) fn moving_access(&mut self, bytes: i64) -> String {
        let counter = self.counter();
        if let (Origin::Constant(_), Some((low, high)), true) = (&counter.origin, counter.reach, self.rng.bool()) {
            return self.fitted(&Bounded { text: counter.distance(), low, high }, bytes);
        }
        let address = self.moving_address();
        self.displaced(&address, Self::displacement)
    }
}

impl Counter {
    fn distance(&self) -> String {
        match self.origin {
            Origin::Constant(origin) => plus(&self.value, -origin),
            Origin::Pointer(_) | Origin::Anywhere => format!("(i32.sub {} {})", self.value, self.origin.text()),
        }
    }
}
