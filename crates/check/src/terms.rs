//! The values that one path has computed, and the conditions under which it runs.

use crate::{Fault, Form, Operation, Range, Stack, Symbol, Term};

/// A form in little room: its terms are shared with the values that differ from it by a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value {
    /// 0 for no terms, `2 * symbol + 1` for one symbol, and otherwise `2 * (index + 1)` for one of the sums.
    pub terms: u32,
    pub offset: u32,
}

impl Value {
    /// The contents of a place that nothing has read. Two such places need not be equal.
    pub const UNKNOWN: Value = Value { terms: u32::MAX, offset: 0 };

    pub const fn constant(offset: u32) -> Value {
        Value { terms: 0, offset }
    }

    pub const fn symbol(symbol: Symbol) -> Value {
        Value { terms: 2 * symbol + 1, offset: 0 }
    }

    pub const fn plus(self, amount: u32) -> Value {
        Value { offset: self.offset.wrapping_add(amount), ..self }
    }

    /// The constant by which this exceeds `base`, if the two plainly differ by one.
    pub fn distance_from(self, base: Value) -> Option<u32> {
        (self.terms == base.terms && self != Value::UNKNOWN).then_some(self.offset.wrapping_sub(base.offset))
    }

    pub fn as_constant(self) -> Option<u32> {
        self.distance_from(Value::constant(0))
    }

    /// `sum` gives the sum that has an index.
    #[inline]
    pub fn form(self, sum: impl FnOnce(usize) -> Form) -> Form {
        match self.terms {
            0 => Form::constant(self.offset),
            odd if odd & 1 == 1 => Form::symbol(odd / 2).offset(self.offset),
            even => sum(even as usize / 2 - 1).offset(self.offset),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Definition {
    #[default]
    Any,
    Within(Range),
    /// In the range of the contracts' clause with this index.
    Promised(u32, Range),
    /// An address that is fixed for the whole call, such as the context.
    Base,
    /// The address of `length` bytes that the caller has passed.
    Buffer {
        length: Value,
        is_writable: bool,
    },
    Result(Operation, Value, Value),
    /// Another name for a sum that has too many terms to take more.
    Alias(Value),
    /// Loaded from a table among the code.
    Loaded {
        address: Value,
        bytes: u32,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Relation {
    #[default]
    Equal,
    Unequal,
    /// As unsigned numbers.
    Below,
    AtMost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Condition {
    pub relation: Relation,
    pub left: Value,
    pub right: Value,
}

impl Condition {
    pub fn negated(self) -> Condition {
        let Condition { left, right, .. } = self;
        match self.relation {
            Relation::Equal => Condition { relation: Relation::Unequal, left, right },
            Relation::Unequal => Condition { relation: Relation::Equal, left, right },
            Relation::Below => Condition { relation: Relation::AtMost, left: right, right: left },
            Relation::AtMost => Condition { relation: Relation::Below, left: right, right: left },
        }
    }

    /// Whether it compares constants, and fails.
    pub fn is_false(self) -> bool {
        self.left.as_constant().zip(self.right.as_constant()).is_some_and(|(left, right)| match self.relation {
            Relation::Equal => left != right,
            Relation::Unequal => left == right,
            Relation::Below => left >= right,
            Relation::AtMost => left > right,
        })
    }
}

/// A value has at most this many terms, which leaves room for those that a proof adds.
const MAX_TERMS: usize = 5;

pub struct Terms<'w> {
    pub symbols: Stack<'w, Definition>,
    pub sums: Stack<'w, Form>,
    pub conditions: Stack<'w, Condition>,
    /// By a hash of its definition, a symbol that may have it. So a computation that is repeated gives the same symbol.
    recent: [Symbol; 256],
    /// Set once anything has found no room. Values are wrong from then on, so the step that made them must fail.
    pub(crate) is_full: bool,
}

impl<'w> Terms<'w> {
    pub(crate) fn new(symbols: &'w mut [Definition], sums: &'w mut [Form], conditions: &'w mut [Condition]) -> Self {
        let (symbols, sums, conditions) = (Stack::new(symbols), Stack::new(sums), Stack::new(conditions));
        Terms { symbols, sums, conditions, recent: [0; 256], is_full: false }
    }

    #[inline]
    pub fn form(&self, value: Value) -> Form {
        value.form(|index| self.sums[index])
    }

    pub fn value(&mut self, form: &Form) -> Value {
        match *form.terms() {
            [] => Value::constant(form.constant),
            [Term { symbol, factor: 1 }] => Value::symbol(symbol).plus(form.constant),
            _ => {
                let index = self.sums.push(form.without_constant());
                self.or_full(index.map(|index| Value { terms: 2 * (index + 1), offset: form.constant }))
            }
        }
    }

    fn or_full(&mut self, value: Result<Value, Fault>) -> Value {
        self.is_full |= value.is_err();
        value.unwrap_or_default()
    }

    /// Whether the two are certainly equal.
    pub fn are_same(&self, a: Value, b: Value) -> bool {
        let are_sums = (a.terms | b.terms) & 1 == 0;
        a != Value::UNKNOWN && (a == b || (are_sums && self.form(a) == self.form(b)))
    }

    pub fn fresh(&mut self, definition: Definition) -> Value {
        let symbol = self.symbols.push(definition);
        self.or_full(symbol.map(Value::symbol))
    }

    /// The symbol for a pure function of `a` and `b`.
    fn numbered(&mut self, a: Value, b: Value, define: impl Fn(Value, Value) -> Definition) -> Value {
        let mix = |hash: u32, number: u32| (hash ^ number).wrapping_mul(0x9e37_79b9).rotate_left(13);
        let hash = |form: Form| form.terms().iter().fold(form.constant, |hash, term| mix(hash, term.symbol));
        let slot = (mix(mix(0, hash(self.form(a))), hash(self.form(b))) & 0xff) as usize;
        let earlier = self.symbols.get(self.recent[slot] as usize).copied().unwrap_or_default();
        if let Definition::Result(_, x, y) | Definition::Alias(x @ y) = earlier
            && earlier == define(x, y)
            && self.are_same(x, a)
            && self.are_same(y, b)
        {
            return Value::symbol(self.recent[slot]);
        }
        self.recent[slot] = self.symbols.count();
        self.fresh(define(a, b))
    }

    /// Splits an address into the symbol that it is an offset from, and that offset.
    pub fn split_base(&self, form: &Form) -> Option<(Symbol, Form)> {
        let is_base = |term: &&Term| {
            term.factor == 1
                && matches!(self.symbols[term.symbol as usize], Definition::Base | Definition::Buffer { .. })
        };
        let base = form.terms().iter().find(is_base)?.symbol;
        Some((base, form.minus(&Form::symbol(base))?))
    }

    /// The same value, as at most a base and one other symbol.
    fn shortened(&mut self, form: Form) -> Form {
        let offset = self.split_base(&form).map_or(form, |(_, offset)| offset).without_constant();
        if offset.terms().len() < 2 {
            return form;
        }
        let sum = self.value(&offset);
        let alias = self.numbered(sum, sum, |sum, _| Definition::Alias(sum));
        form.minus(&offset).and_then(|rest| rest.plus(&self.form(alias), 1)).expect("it has at most two terms")
    }

    /// `a + factor * b`
    pub fn sum(&mut self, a: Value, b: Value, factor: u32) -> Value {
        match (a.as_constant(), b.as_constant()) {
            (_, Some(b)) => return a.plus(b.wrapping_mul(factor)),
            (Some(a), _) if factor == 1 => return b.plus(a),
            _ => {}
        }
        let mut forms = [self.form(a), self.form(b)];
        loop {
            match forms[0].plus(&forms[1], factor) {
                Some(sum) if sum.terms().len() <= MAX_TERMS => return self.value(&sum),
                _ => {
                    let longer = usize::from(forms[0].terms().len() < forms[1].terms().len());
                    forms[longer] = self.shortened(forms[longer]);
                }
            }
        }
    }

    pub fn apply(&mut self, operation: Operation, a: Value, b: Value) -> Value {
        use Operation::{And, Multiply, ShiftLeft, ShiftRight, Xor};
        let zero = Value::constant(0);
        match (operation, a.as_constant(), b.as_constant()) {
            (And, Some(a), Some(b)) => Value::constant(a & b),
            (And | Multiply | Xor, Some(_), None) => self.apply(operation, b, a),
            (Multiply, _, Some(factor)) => self.sum(zero, a, factor),
            (ShiftLeft, _, Some(count @ ..32)) => self.sum(zero, a, 1 << count),
            (ShiftRight, _, Some(0)) | (And, _, Some(u32::MAX)) => a,
            (Xor, _, Some(u32::MAX)) => self.sum(b, a, u32::MAX),
            // Rounding down is a shift and a product, so that it is linear in the quotient.
            (And, _, Some(mask)) if mask.wrapping_neg().is_power_of_two() => {
                let quotient = self.apply(ShiftRight, a, Value::constant(mask.trailing_zeros()));
                self.sum(zero, quotient, mask.wrapping_neg())
            }
            _ => self.numbered(a, b, |a, b| Definition::Result(operation, a, b)),
        }
    }
}
