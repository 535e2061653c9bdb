//! Exact linear forms over integer unknowns, and their quotients by powers of two.
//!
//! Each quotient becomes a new unknown. It is identified by what remains of the dividend after all multiples of the
//! divisor are taken out. So the carries of multi-word arithmetic cancel here, and the solver need not search for them.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use rustc_hash::FxHashMap;

use super::{Query, apply};

/// Quotients are taken a word at a time, as a machine's carries are.
const DIGIT: u32 = 32;
/// If a quotient has at most this many possible values, the query lists them as cases.
const MOST_CASES: u32 = 6;

/// The least and the greatest value.
pub type Range = (BigInt, BigInt);

pub fn power(exponent: u32) -> BigInt {
    BigInt::from(1) << exponent
}

pub fn literal(number: &BigInt) -> String {
    if *number < BigInt::ZERO { format!("(- {})", number.magnitude()) } else { number.to_string() }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Form {
    /// The factor of each unknown, by its index. No factor is 0.
    factors: BTreeMap<usize, BigInt>,
    constant: BigInt,
}

#[derive(Clone, Default)]
pub struct Integer {
    form: Form,
    pub range: Range,
}

impl Integer {
    pub fn constant(number: impl Into<BigInt>) -> Integer {
        let constant = number.into();
        Integer { range: (constant.clone(), constant.clone()), form: Form { constant, ..Form::default() } }
    }

    pub fn plus(mut self, factor: impl Into<BigInt>, other: &Integer) -> Integer {
        let factor = factor.into();
        for (&unknown, own) in &other.form.factors {
            *self.form.factors.entry(unknown).or_default() += own * &factor;
        }
        self.form.factors.retain(|_, factor| *factor != BigInt::ZERO);
        self.form.constant += &other.form.constant * &factor;
        let mut ends = [&other.range.0 * &factor, &other.range.1 * &factor];
        ends.sort();
        let [low, high] = ends;
        Integer { range: (self.range.0 + low, self.range.1 + high), ..self }
    }

    pub fn known_within(self, range: Range) -> Integer {
        Integer { range, ..self }
    }

    pub fn is_within(&self, range: &Range) -> bool {
        range.0 <= self.range.0 && self.range.1 <= range.1
    }
}

/// A query, and the unknowns that its forms are made of.
#[derive(Default)]
pub struct Forms {
    pub query: Query,
    /// The unknowns' sort: `Int`, or `Real` for the linear relaxation.
    pub sort: &'static str,
    unknowns: Vec<(String, Range)>,
    quotients: FxHashMap<(Form, u32), Integer>,
}

impl Forms {
    /// Makes an unknown of what the query has declared or defined under this name.
    pub fn named(&mut self, name: String, range: Range) -> Integer {
        self.unknowns.push((name, range.clone()));
        self.unknown(self.unknowns.len() - 1)
    }

    fn unknown(&self, index: usize) -> Integer {
        let form = Form { factors: [(index, 1.into())].into(), ..Form::default() };
        Integer { form, range: self.unknowns[index].1.clone() }
    }

    pub fn text(&self, Integer { form, .. }: &Integer) -> String {
        let products =
            form.factors.iter().map(|(&at, factor)| format!("(* {} {})", literal(factor), self.unknowns[at].0));
        apply(&format!("+ {}", literal(&form.constant)), products)
    }

    pub fn require_range(&mut self, integer: &Integer) {
        let (text, (low, high)) = (self.text(integer), &integer.range);
        self.query.require(&format!("(<= {} {text} {})", literal(low), literal(high)));
    }

    /// Divided by two to the `count`, and rounded down.
    pub fn shifted(&mut self, integer: &Integer, count: u32) -> Integer {
        if count > DIGIT {
            let high = self.shifted(integer, DIGIT);
            return self.shifted(&high, count - DIGIT);
        }
        let range = (&integer.range.0 >> count, &integer.range.1 >> count);
        let (mut whole, mut rest) = (Integer::default(), Integer::constant(integer.form.constant.clone()));
        for (&index, factor) in &integer.form.factors {
            let multiple: BigInt = (factor + (power(count) >> 1)) >> count;
            rest = rest.plus(factor - (&multiple << count), &self.unknown(index));
            whole = whole.plus(multiple, &self.unknown(index));
        }
        let known = (range.0 == range.1).then(|| Integer::constant(range.0.clone()).plus(-1, &whole));
        let quotient = Integer { range, ..whole.plus(1, &self.quotient(rest, count, known)) };
        if !quotient.form.factors.is_empty() {
            self.require_range(&quotient);
            self.list_cases(&quotient);
        }
        quotient
    }

    /// The quotient of a form from which all multiples of the divisor have been taken. `known` is its value, if the
    /// dividend's range decides that.
    fn quotient(&mut self, rest: Integer, count: u32, known: Option<Integer>) -> Integer {
        let range = (&rest.range.0 >> count, &rest.range.1 >> count);
        if range.0 == range.1 {
            return Integer::constant(range.0);
        }
        // The complement of a number has the complement of its quotient.
        if rest.form.factors.values().next().is_some_and(|factor| *factor < BigInt::ZERO) {
            let complement = |integer: &Integer| Integer::constant(-1).plus(-1, integer);
            return complement(&self.quotient(complement(&rest), count, known.as_ref().map(complement)));
        }
        let common = rest.form.factors.values().filter_map(BigInt::trailing_zeros).min().map_or(0, |it| it as u32);
        let whole = Integer::constant(&rest.form.constant >> count);
        if whole.form.constant != BigInt::ZERO {
            let known = known.map(|known| known.plus(-1, &whole));
            return self.quotient(rest.plus(-power(count), &whole), count, known).plus(1, &whole);
        }
        let factors = rest.form.factors.into_iter().map(|(index, factor)| (index, factor >> common)).collect();
        let key = (Form { factors, constant: rest.form.constant >> common }, count - common);
        if let Some(quotient) = self.quotients.get(&key) {
            return quotient.clone();
        }
        let quotient = known.unwrap_or_else(|| {
            let name = format!("q{}", self.unknowns.len());
            self.query.declare(&name, self.sort);
            self.named(name, range)
        });
        let remainder = Integer { form: key.0.clone(), ..Integer::default() }.plus(-power(key.1), &quotient);
        self.require_range(&Integer { range: (BigInt::ZERO, power(key.1) - 1), ..remainder });
        self.quotients.insert(key, quotient.clone());
        quotient
    }

    fn list_cases(&mut self, integer: &Integer) {
        let (text, (low, high)) = (self.text(integer), &integer.range);
        if low < high && high - low < MOST_CASES.into() {
            let values = (0..MOST_CASES).map(|step| low + step).filter(|value| value <= high);
            self.query.require(&apply("or", values.map(|value| format!("(= {text} {})", literal(&value)))));
        }
    }

    /// The integer that has the same low `width` bits, and lies in the 2^width values from `least` up.
    pub fn wrapped(&mut self, integer: &Integer, width: u32, least: BigInt) -> Integer {
        let range = (least.clone(), &least + power(width) - 1);
        if integer.is_within(&range) {
            return integer.clone();
        }
        let wraps = self.shifted(&Integer::constant(-least).plus(1, integer), width);
        Integer { range, ..integer.clone().plus(-power(width), &wraps) }
    }
}
