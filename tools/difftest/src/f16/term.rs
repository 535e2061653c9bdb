//! An idiom as a tree, which can be reordered, altered, and written for scalars or for vectors.

use fastrand::Rng;
use planish_run::Value;

#[derive(Clone)]
pub enum Term {
    /// The bits of each lane. A scalar takes the last.
    Constant { is_float: bool, lanes: [u32; 4] },
    /// The head is an operator with its immediates. `seen` keeps its operand in a local, for another user.
    Apply { head: String, operands: Vec<Term> },
}

impl Term {
    /// Reads folded WebAssembly text, in which `$x` reads a local, a number is an i32, and `f:BITS` is an f32.
    /// The head `$x=` sets a local, and `then` gives the last of its operands.
    pub fn parse(text: &str) -> Term {
        let text = text.replace('(', " ( ").replace(')', " ) ");
        Term::next(&mut text.split_whitespace()).expect("an idiom is not empty")
    }

    /// Gives nothing at a closing bracket.
    fn next<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<Term> {
        let word = words.next().filter(|&word| word != ")")?;
        if word == "(" {
            let head = words.next()?.to_owned();
            return Some(Term::Apply { head, operands: std::iter::from_fn(|| Term::next(words)).collect() });
        }
        if word.starts_with('$') {
            return Some(Term::Apply { head: word.to_owned(), operands: Vec::new() });
        }
        let digits = word.trim_start_matches("f:");
        let bits = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u32::from_str_radix(hex, 16));
        Some(Term::Constant { is_float: digits != word, lanes: [bits.expect("an idiom's other words are numbers"); 4] })
    }

    /// Visits the operands before their user.
    fn visit(&mut self, visitor: &mut impl FnMut(&mut Term)) {
        if let Term::Apply { operands, .. } = self {
            operands.iter_mut().for_each(|operand| operand.visit(visitor));
        }
        visitor(self);
    }

    fn with_operators(mut self, mut change: impl FnMut(&mut String, &mut Vec<Term>)) -> Term {
        self.visit(&mut |term| {
            if let Term::Apply { head, operands } = term {
                change(head, operands);
            }
        });
        self
    }

    pub fn with_branches(self) -> Term {
        self.with_operators(|head, _| *head = head.replace("select", "if"))
    }

    /// The same function, with operands swapped, comparisons mirrored and choices inverted at random.
    pub fn reordered(self, rng: &mut Rng) -> Term {
        let exchange = |head: &mut String, pairs: [(&str, &str); 2]| {
            let mut both_ways = pairs.into_iter().flat_map(|(one, other)| [(one, other), (other, one)]);
            both_ways.find(|(from, _)| head == from).map(|(_, to)| *head = to.to_owned()).is_some()
        };
        self.with_operators(|head, operands| {
            let swaps = rng.bool()
                && match (head.as_str(), operands.last_mut()) {
                    ("i32.add" | "i32.and" | "i32.or" | "f32.add" | "f32.mul", _) => true,
                    ("select" | "if", Some(Term::Apply { head: test, .. })) => {
                        exchange(test, [("i32.lt_u", "i32.ge_u"), ("i32.gt_u", "i32.le_u")])
                    }
                    _ => exchange(head, [("i32.lt_u", "i32.gt_u"), ("i32.le_u", "i32.ge_u")]),
                };
            if swaps {
                operands.swap(0, 1);
            }
        })
    }

    /// One copy for each part that `change` alters and returns true for.
    fn each_changed(&self, change: impl Fn(&mut Term) -> bool) -> Vec<Term> {
        let mut parts = 0;
        self.clone().visit(&mut |_| parts += 1);
        let changed_at = |wanted| {
            let (mut copy, mut at, mut is_changed) = (self.clone(), 0, false);
            copy.visit(&mut |part| {
                is_changed |= at == wanted && change(part);
                at += 1;
            });
            is_changed.then_some(copy)
        };
        (0..parts).filter_map(changed_at).collect()
    }

    pub fn with_each_constant_changed(&self, change: impl Fn(&mut [u32; 4])) -> Vec<Term> {
        self.each_changed(|part| match part {
            Term::Constant { lanes, .. } => {
                change(lanes);
                true
            }
            Term::Apply { .. } => false,
        })
    }

    pub fn with_each_value_seen(&self) -> Vec<Term> {
        self.each_changed(|part| {
            let is_computed = matches!(part, Term::Apply { head, .. } if head != "then" && !head.starts_with('$'));
            if is_computed {
                *part = Term::Apply { head: "seen".to_owned(), operands: vec![part.clone()] };
            }
            is_computed
        })
    }

    fn ty(&self) -> &'static str {
        match self {
            Term::Apply { head, operands } if ["select", "if", "seen"].contains(&head.as_str()) => operands[0].ty(),
            Term::Apply { head, .. } if head == "$f" || head.starts_with("f32.") => "f32",
            Term::Constant { is_float: true, .. } => "f32",
            Term::Apply { .. } | Term::Constant { .. } => "i32",
        }
    }

    pub fn scalar(&self) -> String {
        let (head, operands) = match self {
            Term::Constant { is_float: true, lanes } => return Value::F32(lanes[3]).to_wast(),
            Term::Constant { is_float: false, lanes } => return format!("(i32.const {:#x})", lanes[3]),
            Term::Apply { head, operands } => (head.as_str(), Vec::from_iter(operands.iter().map(Term::scalar))),
        };
        let (ty, all) = (self.ty(), operands.join(" "));
        match (head, head.strip_suffix('=')) {
            ("if", _) => format!("(if (result {ty}) {} (then {}) (else {}))", operands[2], operands[0], operands[1]),
            ("then", _) => format!("(block (result i32) {all})"),
            ("seen", _) => format!("(local.tee $seen_{ty} {all})"),
            (_, Some(local)) => format!("(local.set {local} {all})"),
            _ if head.starts_with('$') => format!("(local.get {head})"),
            _ => format!("({head} {all})"),
        }
    }

    /// As clang vectorizes it. The local `$x` becomes `$xs`.
    pub fn vector(&self) -> String {
        let (head, operands) = match self {
            Term::Constant { lanes: [a, b, c, d], .. } => {
                return format!("(v128.const i32x4 {a:#x} {b:#x} {c:#x} {d:#x})");
            }
            Term::Apply { head, operands } => (head.as_str(), operands),
        };
        let all = Vec::from_iter(operands.iter().map(Term::vector)).join(" ");
        let wide = head.replace("32.", "32x4.");
        match (head, head.strip_suffix('=')) {
            ("i32.reinterpret_f32" | "f32.reinterpret_i32", _) => all,
            ("i32.shl" | "i32.shr_u", _) => format!("({wide} {} {})", operands[0].vector(), operands[1].scalar()),
            ("i32.and" | "i32.or", _) => format!("({} {all})", head.replace("i32", "v128")),
            ("select", _) => format!("(v128.bitselect {all})"),
            ("then", _) => format!("(block (result v128) {all})"),
            ("seen", _) => format!("(local.tee $seen_v128 {all})"),
            (_, Some(local)) => format!("(local.set {local}s {all})"),
            _ if head.starts_with('$') => format!("(local.get {head}s)"),
            _ => format!("({wide} {all})"),
        }
    }
}
