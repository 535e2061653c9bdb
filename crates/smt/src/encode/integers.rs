//! Terms as integers, in linear arithmetic. That settles at once what bit vectors cannot: chains of inequalities, and
//! division by constants. What is not linear is only bounded, so a truth that cannot hold here cannot hold at all,
//! but a model may be false.
//!
//! A term is any integer that has its bits, with bounds. It is wrapped only where its signed or its unsigned value
//! is needed and the bounds do not show it to be that already.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Query, apply, logic, name};
use crate::term::{Kind, Term, ones, signed};

/// The least and the greatest value, unless they are beyond an `i128`.
type Range = Option<(i128, i128)>;

#[derive(Clone)]
struct Integer {
    text: String,
    range: Range,
}

fn power(exponent: u32) -> String {
    1u128.checked_shl(exponent).map_or_else(|| format!("(+ {} 1)", u128::MAX), |power| power.to_string())
}

fn literal(number: i128) -> String {
    if number < 0 { format!("(- {})", number.unsigned_abs()) } else { number.to_string() }
}

fn whole_range(width: u32, is_signed: bool) -> Range {
    let most = i128::try_from(ones(width - u32::from(is_signed))).ok()?;
    Some((if is_signed { !most } else { 0 }, most))
}

fn within(inner: Range, outer: Range) -> bool {
    inner.zip(outer).is_some_and(|(inner, outer)| outer.0 <= inner.0 && inner.1 <= outer.1)
}

fn sum(constant: i128, addends: &[(Integer, i128)]) -> Integer {
    let range = addends.iter().try_fold((constant, constant), |(low, high), (addend, factor)| {
        let ends = [addend.range?.0.checked_mul(*factor)?, addend.range?.1.checked_mul(*factor)?];
        Some((low.checked_add(ends[0].min(ends[1]))?, high.checked_add(ends[0].max(ends[1]))?))
    });
    let products = addends.iter().map(|(addend, factor)| format!("(* {} {})", literal(*factor), addend.text));
    Integer { text: apply(&format!("+ {}", literal(constant)), products), range }
}

#[derive(Default)]
struct Encoder {
    query: Query,
    integers: FxHashMap<Term, Integer>,
    /// The signed and the unsigned values.
    views: FxHashMap<(Term, bool), Integer>,
    /// Each term divided by a power of two, rounded down.
    quotients: FxHashMap<(Term, u32), Integer>,
    read_as_signed: FxHashSet<Term>,
}

pub(crate) fn in_integers(truth: Term) -> Query {
    let (mut encoder, cone) = (Encoder::default(), truth.cone());
    for node in cone.iter().map(|term| term.node()).filter(|node| matches!(node.kind, Kind::SignExtend | Kind::Less)) {
        encoder.read_as_signed.extend(&node.args);
    }
    for term in cone {
        let integer = encoder.encode(term);
        let bit = || Integer { text: format!("(ite {} 1 0)", name(term)), range: Some((0, 1)) };
        encoder.integers.insert(term, integer.unwrap_or_else(bit));
    }
    encoder.query.require(&name(truth));
    encoder.query
}

impl Encoder {
    fn named(&mut self, name: String, integer: Integer) -> Integer {
        self.query.define(&name, &integer.text);
        Integer { text: name, ..integer }
    }

    fn require_range(&mut self, text: &str, width: u32, is_signed: bool) {
        let least = if is_signed { format!("(- {})", power(width - 1)) } else { "0".to_owned() };
        self.query.require(&format!("(<= {least} {text} {})", ones(width - u32::from(is_signed))));
    }

    fn open(&mut self, term: Term, is_signed: bool) -> Option<Integer> {
        self.query.leave_open(term, "Int");
        (term.width() > 1).then(|| {
            self.require_range(&name(term), term.width(), is_signed);
            Integer { text: name(term), range: whole_range(term.width(), is_signed) }
        })
    }

    fn view(&mut self, term: Term, is_signed: bool) -> Integer {
        let (own, width) = (self.integers[&term].clone(), term.width());
        let range = whole_range(width, is_signed);
        if let Some(bits) = term.as_constant() {
            let number = if is_signed { Some(signed(bits, width)) } else { bits.try_into().ok() };
            return Integer { text: number.map_or(bits.to_string(), literal), range: number.map(|it| (it, it)) };
        }
        if within(own.range, range) {
            return own;
        }
        if let Some(known) = self.views.get(&(term, is_signed)) {
            return known.clone();
        }
        let (name, period, text) = (format!("{}_{is_signed}", name(term)), power(width), &own.text);
        let view = match range.filter(|_| width < 120) {
            Some((low, high)) if within(own.range, Some((low - (1 << width), high + (1 << width)))) => {
                let (low, high) = (literal(low), literal(high));
                format!("(ite (< {text} {low}) (+ {text} {period}) (ite (> {text} {high}) (- {text} {period}) {text}))")
            }
            _ => {
                self.query.declare(&format!("{name}_wraps"), "Int");
                self.require_range(&name, width, is_signed);
                format!("(- {text} (* {period} {name}_wraps))")
            }
        };
        let view = self.named(name, Integer { text: view, range });
        self.views.insert((term, is_signed), view.clone());
        view
    }

    fn shifted(&mut self, term: Term, count: u32) -> Integer {
        let own = self.integers[&term].clone();
        if count == 0 {
            return own;
        }
        let quotient = self.quotients.entry((term, count)).or_insert_with(|| {
            let text = format!("{}_{count}", name(term));
            self.query.declare(&text, "Int");
            self.query.require(&format!("(<= 0 (- {} (* {} {text})) {})", own.text, power(count), ones(count)));
            Integer { text, range: own.range.map(|(low, high)| (low >> count, high >> count)) }
        });
        quotient.clone()
    }

    fn compare(&mut self, operator: &str, args: &[Term], is_signed: bool) -> String {
        apply(operator, args.iter().map(|&arg| self.view(arg, is_signed).text))
    }

    /// A truth gives nothing, and is only defined.
    fn encode(&mut self, term: Term) -> Option<Integer> {
        let node = term.node();
        let (args, width) = (&node.args, node.width);
        let is_signed =
            |arg: &Term| self.integers[arg].range.is_none_or(|(low, _)| low < 0) && arg.as_constant().is_none();
        let truth = match node.kind {
            _ if let Some(truth) = logic(&node) => truth,
            Kind::Equal => self.compare("=", args, args.iter().any(is_signed)),
            Kind::Below => self.compare("<", args, false),
            Kind::Less => self.compare("<", args, true),
            Kind::Slice(from) if from + 1 == args[0].width() => format!("(< {} 0)", self.view(args[0], true).text),
            Kind::Slice(from) if width == 1 => {
                format!("(= {} (+ 1 (* 2 {})))", self.shifted(args[0], from).text, self.shifted(args[0], from + 1).text)
            }
            _ if width == 1 => return self.open(term, false),
            _ => return self.number(term),
        };
        self.query.define(&name(term), &truth);
        None
    }

    fn number(&mut self, term: Term) -> Option<Integer> {
        let node = term.node();
        let (args, width) = (&node.args, node.width);
        let own = |at: usize| self.integers[&args[at]].clone();
        let integer = match &node.kind {
            Kind::Constant(bits) => sum(signed(*bits, width), &[]),
            Kind::Sum(factors, constant) => {
                let addends = factors.iter().enumerate().map(|(at, &factor)| (own(at), signed(factor, width)));
                sum(signed(*constant, width), &addends.collect::<Vec<_>>())
            }
            Kind::Not => sum(-1, &[(own(0), -1)]),
            Kind::Choose => {
                let (then, otherwise) = (own(1), own(2));
                let range = then.range.zip(otherwise.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
                Integer { text: format!("(ite {} {} {})", name(args[0]), then.text, otherwise.text), range }
            }
            Kind::Slice(from) => self.shifted(args[0], *from),
            Kind::SignExtend => self.view(args[0], true),
            Kind::Join => {
                let (mut addends, mut from) = (Vec::new(), 0);
                for &part in args {
                    let is_top = from + part.width() == width;
                    let digit = if is_top { self.integers[&part].clone() } else { self.view(part, false) };
                    addends.push((digit, 1 << from));
                    from += part.width();
                }
                sum(0, &addends)
            }
            Kind::And | Kind::Or | Kind::ShrU | Kind::Div => return self.bounded(term),
            Kind::Variable(_) | Kind::Lookup(_) | Kind::Mul | Kind::Xor | Kind::Shl | Kind::ShrS => {
                return self.open(term, self.read_as_signed.contains(&term));
            }
            Kind::Equal | Kind::Below | Kind::Less => unreachable!("a comparison has one bit"),
        };
        Some(self.named(name(term), integer))
    }

    fn bounded(&mut self, term: Term) -> Option<Integer> {
        let (node, own) = (term.node(), name(term));
        let [a, b] = [0, 1].map(|at| self.view(node.args[at], false).text);
        self.query.require(&match (&node.kind, node.args[1].as_constant()) {
            (Kind::And, _) => format!("(<= (- (+ {a} {b}) {}) {own} {a}) (<= {own} {b})", ones(node.width)),
            (Kind::Or, _) => format!("(<= {a} {own} (+ {a} {b})) (<= {b} {own})"),
            (Kind::ShrU, _) => format!("(<= {own} {a})"),
            (_, Some(divisor @ 1..)) => format!("(<= 0 (- {a} (* {divisor} {own})) {})", divisor - 1),
            _ => "true".to_owned(),
        });
        self.open(term, false)
    }
}
