//! The values, the calls and the plain statements of one function.

use fastrand::Rng;

use super::{ELEMENTS, Family, Function, Shape, Ty, list};

/// Of each type.
pub const LOCALS: u32 = 2;
pub const MOST_NESTING: u32 = 3;

const IS_SPENT: &str = "(i32.le_s (global.get $budget) (i32.const 0))";
const SPEND: &str = "(global.set $budget (i32.sub (global.get $budget) (i32.const 1)))";

pub struct Body<'a> {
    pub shape: &'a Shape,
    pub rng: &'a mut Rng,
    own: &'a Family,
    /// The labels in scope that take no values, and those of the legacy handlers that are running.
    pub labels: Vec<String>,
    pub caught: Vec<String>,
    pub is_in_try_table: bool,
    nesting: u32,
    named: u32,
}

impl<'a> Body<'a> {
    pub fn function(shape: &'a Shape, rng: &'a mut Rng, index: usize) -> String {
        let Function { family, member } = shape.functions[index];
        let own = &shape.families[family];
        let mut body = Body {
            shape,
            rng,
            own,
            labels: Vec::new(),
            caught: Vec::new(),
            is_in_try_table: false,
            nesting: 0,
            named: 0,
        };
        let local = |ty: Ty| (0..LOCALS).map(move |at| format!(" (local {}_{at} {ty})", ty.stem()));
        let locals = String::from_iter(shape.types().into_iter().flat_map(local));
        let zeros = String::from_iter(own.results.iter().map(|ty| ty.zero()));
        let mut text = format!(
            "  (func $f{index} (type $t{family}_{member}){locals}\n    (if {IS_SPENT} (then (return {zeros})))\n    {SPEND}\n"
        );
        // Every argument counts, or is kept.
        for (at, &ty) in own.params.iter().enumerate() {
            let local = body.local(ty);
            text += &match ty {
                Ty::I32 | Ty::I64 => {
                    format!("    (local.set {local} ({ty}.xor (local.get {local}) (local.get {at})))\n")
                }
                Ty::F64 | Ty::Exn | Ty::Func(_) => format!("    (local.set {local} (local.get {at}))\n"),
            };
        }
        text + &body.statements(6) + &body.values(&own.results) + ")\n"
    }

    pub fn label(&mut self) -> String {
        self.named += 1;
        format!("$l{}", self.named)
    }

    pub fn local(&mut self, ty: Ty) -> String {
        format!("{}_{}", ty.stem(), self.rng.u32(..LOCALS))
    }

    pub fn values(&mut self, types: &[Ty]) -> String {
        types.iter().map(|&ty| self.value(ty, 2) + " ").collect()
    }

    /// Takes values off the stack.
    pub fn keep(&mut self, types: &[Ty]) -> String {
        types.iter().rev().map(|&ty| format!(" (local.set {})", self.local(ty))).collect()
    }

    /// It holds about one time in `1 << bits`.
    pub fn condition(&mut self, bits: u32) -> String {
        let mixed = format!(
            "(i32.mul (i32.add {} (global.get $budget)) (i32.const {}))",
            self.value(Ty::I32, 1),
            self.rng.i32(..) | 1
        );
        format!("(i32.eqz (i32.shr_u {mixed} (i32.const {})))", 32 - bits)
    }

    /// Rarely out of bounds.
    fn index(&mut self, length: u32) -> String {
        format!("(i32.rem_u {} (i32.const {}))", self.value(Ty::I32, 1), length + u32::from(self.rng.u8(..40) == 0))
    }

    fn address(&mut self) -> String {
        format!(
            "(i32.and {} (i32.const {}))",
            self.value(Ty::I32, 1),
            if self.rng.u8(..60) == 0 { 0x1_00ff } else { 0xff }
        )
    }

    /// No float is ever a NaN.
    pub fn value(&mut self, ty: Ty, depth: u32) -> String {
        let (stem, below) = (ty.stem(), depth.saturating_sub(1));
        match (self.rng.u8(..if depth == 0 { 5 } else { 12 }), ty) {
            (0, Ty::I32) => format!("(i32.const {})", self.rng.i32(..) >> self.rng.u32(..32)),
            (0, Ty::I64 | Ty::F64) => format!("({ty}.const {})", self.rng.i64(..) >> self.rng.u32(..64)),
            (0 | 2 | 7.., Ty::Func(family)) => self.function_reference(Function { family, member: 0 }),
            (1, _) => format!("(global.get {stem})"),
            (..5, _) => format!("(local.get {})", self.local(ty)),
            (5, _) => format!(
                "(select (result {ty}) {} {} {})",
                self.value(ty, below),
                self.value(ty, below),
                self.condition(1)
            ),
            (6, Ty::Func(_) | Ty::Exn) => format!("(table.get {stem} {})", self.index(ELEMENTS)),
            (6, Ty::I32 | Ty::I64) => format!("({ty}.load {})", self.address()),
            (7, Ty::I32) => {
                let reference = *self.rng.choice(&self.shape.types()[3..]).expect("there is a family");
                format!("(ref.is_null {})", self.value(reference, 0))
            }
            (8, Ty::I32) => format!("(i32.wrap_i64 {})", self.value(Ty::I64, below)),
            (7, Ty::I64) => format!("(i64.reinterpret_f64 {})", self.value(Ty::F64, below)),
            (8, Ty::I64) => format!("(i64.extend_i32_s {})", self.value(Ty::I32, below)),
            (_, Ty::I32 | Ty::I64) => {
                let operator = if self.rng.u8(..200) == 0 {
                    "div_s"
                } else {
                    ["add", "sub", "mul", "xor", "rotl"][self.rng.usize(..5)]
                };
                format!("({ty}.{operator} {} {})", self.value(ty, below), self.value(ty, below))
            }
            (_, Ty::F64) => {
                format!("(f64.add {} (f64.convert_i32_s {}))", self.value(ty, below), self.value(Ty::I32, below))
            }
            (_, Ty::Exn) => format!("(local.get {})", self.local(ty)),
        }
    }

    fn function_reference(&mut self, ty: Function) -> String {
        let null = format!("(ref.null $t{}_{})", ty.family, ty.member);
        self.rng.choice(self.shape.functions_of(ty)).map_or(null, |function| format!("(ref.func $f{function})"))
    }

    /// `prefix` makes it a tail call, or is empty.
    fn call_of(&mut self, prefix: &str, callee: usize) -> String {
        let Function { family, member } = self.shape.functions[callee];
        let (own, root) = (&self.shape.families[family], Ty::Func(family));
        let args = self.values(&own.params);
        let member = if self.rng.bool() { own.supertypes[member].unwrap_or(member) } else { member };
        let (ty, direct) = (format!("$t{family}_{member}"), format!("(ref.func $f{callee})"));
        match self.rng.u8(..16) {
            0..4 => format!("({prefix}call $f{callee} {args})"),
            4..7 => {
                let other = self.function_reference(Function { family, member });
                let reference = format!("(select (result (ref null {ty})) {direct} {other} {})", self.condition(1));
                format!("({prefix}call_ref {ty} {args} {reference})")
            }
            7..12 if self.rng.u8(..12) > 0 => {
                let (found, reference) = (self.label(), self.value(root, 2));
                let reference = format!(
                    "(block {found} (result (ref $t{family}_0)) (br_on_non_null {found} {reference}) {direct})"
                );
                format!("({prefix}call_ref $t{family}_0 {args} {reference})")
            }
            7..12 if self.rng.bool() => {
                format!("({prefix}call_ref $t{family}_0 {args} (ref.as_non_null {}))", self.value(root, 2))
            }
            7..12 => format!("({prefix}call_ref $t{family}_0 {args} {})", self.value(root, 2)),
            _ => {
                let (any, rarely) = (self.index(self.shape.functions.len() as u32), self.condition(2));
                let any = if self.rng.u8(..8) == 0 { any } else { format!("(i32.const {callee})") };
                format!("({prefix}call_indirect $all (type {ty}) {args} (select {any} (i32.const {callee}) {rarely}))")
            }
        }
    }

    /// A call, and the types that it leaves on the stack.
    pub fn call(&mut self) -> (String, &'a [Ty]) {
        let callee = self.rng.usize(..self.shape.functions.len());
        (self.call_of("", callee), &self.shape.families[self.shape.functions[callee].family].results)
    }

    /// Leaves the function, or a block.
    fn exit(&mut self) -> String {
        let (shape, results) = (self.shape, &self.own.results);
        let suits = |&callee: &usize| shape.families[shape.functions[callee].family].results == *results;
        let callee =
            self.rng.choice(Vec::from_iter((0..shape.functions.len()).filter(suits))).expect("it suits itself");
        match (self.rng.u8(..4), self.rng.choice(&self.labels).cloned()) {
            (0 | 1, _) if shape.has_tail_calls => self.call_of("return_", callee),
            (1 | 2, Some(label)) => format!("(br {label})"),
            _ => format!("(return {})", self.values(results)),
        }
    }

    pub fn statements(&mut self, most: usize) -> String {
        (0..self.rng.usize(1..=most)).map(|_| format!("    {}\n", self.statement())).collect()
    }

    /// The statements inside a construct, which has this label if a plain branch may name it.
    pub fn nested(&mut self, label: Option<&str>) -> String {
        self.labels.extend(label.map(str::to_owned));
        self.nesting += 1;
        let text = self.statements(3);
        self.nesting -= 1;
        label.into_iter().for_each(|_| _ = self.labels.pop());
        format!("\n{text}   ")
    }

    fn statement(&mut self) -> String {
        let (ty, label) = (self.rng.choice(self.shape.types()).expect("there are types"), self.label());
        let has_tags = !self.shape.tags.is_empty();
        match self.rng.u8(..if self.nesting < MOST_NESTING { 22 } else { 13 }) {
            0 => format!("(local.set {} {})", self.local(ty), self.value(ty, 2)),
            1 if matches!(ty, Ty::Func(_) | Ty::Exn) => {
                format!("(table.set {} {} {})", ty.stem(), self.index(ELEMENTS), self.value(ty, 2))
            }
            1 | 2 => format!("(global.set {} {})", ty.stem(), self.value(ty, 2)),
            3 => format!("(i64.store {} {})", self.address(), self.value(Ty::I64, 2)),
            4 | 5 => format!(
                "(global.set $i32 (i32.add (i32.rotl (global.get $i32) (i32.const 5)) {}))",
                self.value(Ty::I32, 2)
            ),
            6 => format!("(if {} (then {}))", self.condition(2), self.exit()),
            7..10 if has_tags => self.throw(),
            13 => format!(
                "(if {label} {} (then {}) (else {}))",
                self.condition(1),
                self.nested(Some(&label)),
                self.nested(None)
            ),
            14 => format!(
                "(loop {label} {} {SPEND} (br_if {label} (i32.and (i32.eqz {IS_SPENT}) {})))",
                self.nested(None),
                self.condition(1)
            ),
            15 if matches!(ty, Ty::Func(_) | Ty::Exn) => {
                let (reference, local) = (self.value(ty, 2), self.local(ty));
                format!(
                    "(block {label} (local.set {local} (br_on_null {label} {reference})) {})",
                    self.nested(Some(&label))
                )
            }
            15.. if has_tags => self.handler(),
            // A value stays on the stack across the call.
            10 => {
                let (held, (call, results)) = (self.value(ty, 1), self.call());
                format!("{held} {call}{}{}", self.keep(results), self.keep(&[ty]))
            }
            11 => {
                let (call, results) = self.call();
                format!("(block {} {call}){}", list("result", results), self.keep(results))
            }
            _ => {
                let (call, results) = self.call();
                call + &self.keep(results)
            }
        }
    }
}
