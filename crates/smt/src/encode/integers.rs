//! Terms as integers, in linear arithmetic. That settles at once what bit vectors cannot: chains of inequalities,
//! division by constants, and long multiplication. What is not linear is only bounded, so a condition that cannot hold
//! here cannot hold at all, but a model may be false.
//!
//! A term is encoded as any integer whose low bits match it, together with bounds. It is reduced modulo 2^width only
//! where its signed or unsigned value is needed, and the bounds do not show it to be in range already.

use num_bigint::BigInt;
use rustc_hash::{FxHashMap, FxHashSet};

use super::forms::{Forms, Integer, Range, power};
use super::{Query, logic, name};
use crate::term::{Kind, Term, ones, signed};

fn whole_range(width: u32, is_signed: bool) -> Range {
    let least = if is_signed { -power(width - 1) } else { BigInt::ZERO };
    (least.clone(), least + ones(width))
}

#[derive(Default)]
struct Encoder {
    forms: Forms,
    is_relaxed: bool,
    /// Each term's integer. A condition gets one only when it is first used as a number.
    integers: FxHashMap<Term, Integer>,
    /// The signed and the unsigned values.
    views: FxHashMap<(Term, bool), Integer>,
    read_as_signed: FxHashSet<Term>,
}

/// Encodes the condition in linear arithmetic. If `is_relaxed`, unknowns are reals, and only comparisons use the fact
/// that distinct integers differ by at least 1.
pub(crate) fn in_integers(condition: Term, is_relaxed: bool) -> Query {
    let (mut encoder, cone) = (Encoder { is_relaxed, ..Encoder::default() }, condition.cone());
    encoder.forms.sort = if is_relaxed { "Real" } else { "Int" };
    for node in cone.iter().map(|term| term.node()).filter(|node| matches!(node.kind, Kind::SignExtend | Kind::Less)) {
        encoder.read_as_signed.extend(&node.args);
    }
    for term in cone {
        if term.width() == 1 {
            encoder.condition(term);
        } else {
            let integer = encoder.number(term);
            encoder.integers.insert(term, integer);
        }
    }
    encoder.forms.query.require(&name(condition));
    encoder.forms.query
}

/// If one operand is a sign-extended condition, returns that condition and the other operand.
fn masked(args: &[Term]) -> Option<(Term, Term)> {
    let is_mask = |at: &usize| args[*at].node().kind == Kind::SignExtend && args[*at].node().args[0].width() == 1;
    (0..2).find(is_mask).map(|at| (args[at].node().args[0], args[1 - at]))
}

impl Encoder {
    fn integer(&mut self, term: Term) -> Integer {
        if let Some(known) = self.integers.get(&term) {
            return known.clone();
        }
        let node = term.node();
        let bit = match node.kind {
            Kind::Constant(bit) => Integer::constant(bit),
            Kind::Not => Integer::constant(1).plus(-1, &self.integer(node.args[0])),
            // Unsigned `<` is the borrow of the subtraction.
            Kind::Below => {
                let difference = self.view(node.args[0], false).plus(-1, &self.view(node.args[1], false));
                Integer::default().plus(-1, &self.forms.shifted(&difference, node.args[0].width()))
            }
            _ => self.choice(format!("{}_bit", name(term)), term, Integer::constant(1), Integer::constant(0)),
        };
        self.integers.insert(term, bit.clone());
        bit
    }

    fn choice(&mut self, own: String, condition: Term, then: Integer, otherwise: Integer) -> Integer {
        let text = format!("(ite {} {} {})", name(condition), self.forms.text(&then), self.forms.text(&otherwise));
        self.forms.query.define(&own, &text);
        self.forms.named(own, (then.range.0.min(otherwise.range.0), then.range.1.max(otherwise.range.1)))
    }

    fn open(&mut self, term: Term, range: Range) -> Integer {
        self.forms.query.leave_open(term, self.forms.sort);
        let integer = self.forms.named(name(term), range);
        self.forms.require_range(&integer);
        integer
    }

    fn view(&mut self, term: Term, is_signed: bool) -> Integer {
        if let Some(known) = self.views.get(&(term, is_signed)) {
            return known.clone();
        }
        let (own, node, range) = (self.integer(term), term.node(), whole_range(term.width(), is_signed));
        let view = match node.kind {
            // The bits above the slice are encoded as a quotient of the whole term, so that they cancel against a
            // carry.
            Kind::Slice(from) if node.width > 1 && !is_signed && !own.is_within(&range) => {
                let whole = self.integer(node.args[0]);
                own.plus(-power(node.width), &self.forms.shifted(&whole, from + node.width)).known_within(range)
            }
            _ => self.forms.wrapped(&own, node.width, range.0),
        };
        self.forms.require_range(&view);
        self.views.insert((term, is_signed), view.clone());
        view
    }

    fn view_text(&mut self, term: Term, is_signed: bool) -> String {
        let view = self.view(term, is_signed);
        self.forms.text(&view)
    }

    fn compare(&mut self, operator: &str, args: &[Term], is_signed: bool) -> String {
        let [a, b] = [0, 1].map(|at| self.view_text(args[at], is_signed));
        self.relate(operator, &a, &b)
    }

    fn relate(&mut self, operator: &str, a: &str, b: &str) -> String {
        if self.is_relaxed {
            self.forms.query.require(&format!("(or (<= (+ {a} 1) {b}) (= {a} {b}) (<= (+ {b} 1) {a}))"));
        }
        format!("({operator} {a} {b})")
    }

    fn condition(&mut self, term: Term) {
        let node = term.node();
        let args = &node.args;
        let condition = match node.kind {
            _ if let Some(condition) = logic(&node) => condition,
            Kind::Equal => {
                let is_signed = |&arg: &Term| arg.as_constant().is_none() && self.integer(arg).range.0 < BigInt::ZERO;
                let is_signed = args.iter().any(is_signed);
                self.compare("=", args, is_signed)
            }
            Kind::Below => self.compare("<", args, false),
            Kind::Less => self.compare("<", args, true),
            Kind::Slice(from) if from + 1 == args[0].width() => match self.integer(args[0]) {
                own if own.is_within(&whole_range(from + 1, true)) => self.relate("<", &self.forms.text(&own), "0"),
                _ => {
                    let own = self.view_text(args[0], false);
                    self.relate(">=", &own, &power(from).to_string())
                }
            },
            Kind::Slice(from) => {
                let own = self.integer(args[0]);
                let [all, above] = [from, from + 1].map(|count| self.forms.shifted(&own, count));
                let bit = all.plus(-2, &above).known_within(whole_range(1, false));
                self.forms.require_range(&bit);
                self.integers.insert(term, bit.clone());
                self.relate("=", &self.forms.text(&bit), "1")
            }
            _ => return self.forms.query.leave_open(term, self.forms.sort),
        };
        self.forms.query.define(&name(term), &condition);
    }

    fn number(&mut self, term: Term) -> Integer {
        let node = term.node();
        let (args, width) = (&node.args, node.width);
        let inverse = |integer: &Integer| Integer::constant(-1).plus(-1, integer);
        match &node.kind {
            Kind::Constant(bits) => Integer::constant(signed(*bits, width)),
            Kind::Sum(factors, constant) => (args.iter().zip(factors))
                .fold(Integer::constant(signed(*constant, width)), |sum, (&arg, &factor)| {
                    sum.plus(signed(factor, width), &self.integer(arg))
                }),
            Kind::Not => inverse(&self.integer(args[0])),
            Kind::Choose => {
                let (then, otherwise) = (self.integer(args[1]), self.integer(args[2]));
                self.choice(name(term), args[0], then, otherwise)
            }
            Kind::Xor | Kind::And if let Some((condition, other)) = masked(args) => {
                let other = self.view(other, false);
                match node.kind {
                    Kind::Xor => {
                        self.choice(name(term), condition, Integer::constant(ones(width)).plus(-1, &other), other)
                    }
                    _ => self.choice(name(term), condition, other, Integer::default()),
                }
            }
            Kind::Slice(from) => {
                let own = self.integer(args[0]);
                self.forms.shifted(&own, *from)
            }
            Kind::SignExtend if args[0].width() == 1 => Integer::default().plus(-1, &self.integer(args[0])),
            Kind::SignExtend => self.view(args[0], true),
            Kind::Join => {
                let (mut sum, mut from) = (Integer::default(), 0);
                for &part in args {
                    let digit = if from + part.width() == width { self.integer(part) } else { self.view(part, false) };
                    sum = sum.plus(power(from), &digit);
                    from += part.width();
                }
                sum
            }
            Kind::Mul if args.iter().all(|&arg| self.integer(arg).is_within(&whole_range(width / 2, false))) => {
                self.open(term, (BigInt::ZERO, BigInt::from(ones(width / 2)).pow(2)))
            }
            Kind::And | Kind::Or | Kind::ShrU | Kind::Div => self.bounded(term),
            Kind::Variable(_) | Kind::Lookup(_) | Kind::Mul | Kind::Xor | Kind::Shl | Kind::ShrS => {
                self.open(term, whole_range(width, self.read_as_signed.contains(&term)))
            }
            Kind::Equal | Kind::Below | Kind::Less => unreachable!("a comparison has one bit"),
        }
    }

    fn bounded(&mut self, term: Term) -> Integer {
        let (node, own) = (term.node(), name(term));
        let [a, b] = [0, 1].map(|at| self.view_text(node.args[at], false));
        let mut most = ones(node.width);
        self.forms.query.require(&match (&node.kind, node.args[1].as_constant()) {
            (Kind::And, _) => format!("(<= (- (+ {a} {b}) {most}) {own} {a}) (<= {own} {b})"),
            (Kind::Or, _) => format!("(<= {a} {own} (+ {a} {b})) (<= {b} {own})"),
            (Kind::ShrU, _) => format!("(<= {own} {a})"),
            (_, Some(divisor @ 1..)) => {
                most /= divisor;
                format!("(<= 0 (- {a} (* {divisor} {own})) {})", divisor - 1)
            }
            _ => "true".to_owned(),
        });
        self.open(term, (BigInt::ZERO, most.into()))
    }
}
