//! The values that one path has computed, and the conditions under which it runs.

use crate::{Condition, Content, Extent, Fault, Form, Integer, Interval, Operation, Stack, Store, Symbol, Term, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Definition<W> {
    #[default]
    Any,
    Within(Interval<W>),
    /// In the range of the contracts' clause with this index.
    Promised(u32, Interval<W>),
    /// The address of the frame, the code, the constants or an area.
    Base,
    /// The address of `length` bytes that the caller has passed, of which the first `references` hold such.
    Buffer {
        length: Value<W>,
        references: W,
        is_writable: bool,
    },
    Result(Operation, Value<W>, Value<W>),
    /// Another name for a sum that has too many terms to take more.
    Alias(Value<W>),
    /// The low 32 bits of a value.
    Extended(Value<W>),
    /// Loaded from a table among the code.
    Loaded {
        address: Value<W>,
        bytes: u32,
    },
    /// So many of an area's elements, of `unit` bytes each, fit in its `length`.
    Size {
        length: Value<W>,
        unit: u32,
        range: Interval<W>,
    },
    /// Null, or a function reference of some instance.
    Reference,
}

impl<W> Definition<W> {
    pub fn is_base(&self) -> bool {
        matches!(self, Definition::Base | Definition::Buffer { .. })
    }
}

/// What is kept of a symbol.
#[derive(Clone, Copy, Default)]
pub struct Entry<W> {
    pub definition: Definition<W>,
    /// Whether it plainly fits in 32 bits.
    pub is_narrow: bool,
    /// If it is a function of others: a hash of those, and the previous symbol with that hash or 0.
    hash: Option<u8>,
    previous: Symbol,
}

/// A value has at most this many terms, which leaves room for those that a proof adds.
const MAX_TERMS: usize = 5;
/// How many symbols with one hash are compared with a new one.
const MAX_PROBES: usize = 8;

pub struct Terms<'w, W> {
    pub symbols: Stack<'w, Entry<W>>,
    pub sums: Stack<'w, Form<W>>,
    pub conditions: Stack<'w, Condition<W>>,
    /// By hash, the latest symbol or 0. So a computation that is repeated gives the same symbol.
    latest: [Symbol; 256],
    /// An error once anything has found no room. Values are wrong from then on, so the step that made them must fail.
    pub(crate) fitted: Result<(), Fault>,
    /// A mask of the symbols that [`crate::suspension`] calls movable.
    pub(crate) movable: u64,
}

impl<'w, W: Integer> Terms<'w, W> {
    pub(crate) fn new(
        symbols: &'w mut [Entry<W>],
        sums: &'w mut [Form<W>],
        conditions: &'w mut [Condition<W>],
    ) -> Self {
        let fitted =
            crate::fault::ensure(symbols.len().max(sums.len()) < Content::<W>::MAX_TERMS as usize / 2, Fault::TooLong);
        let (symbols, sums, conditions) = (
            Stack::new(symbols, Store::Symbols),
            Stack::new(sums, Store::Sums),
            Stack::new(conditions, Store::Conditions),
        );
        Terms { symbols, sums, conditions, latest: [0; 256], fitted, movable: 0 }
    }

    #[inline]
    pub fn definition(&self, symbol: Symbol) -> Definition<W> {
        self.symbols[symbol as usize].definition
    }

    #[inline]
    pub fn form(&self, value: Value<W>) -> Form<W> {
        value.form(|index| self.sums[index])
    }

    pub fn value(&mut self, form: &Form<W>) -> Value<W> {
        match *form.terms() {
            [] => Value::constant(form.constant),
            [Term { symbol, factor }] if factor == W::ONE => Value::symbol(symbol).plus(form.constant),
            _ => {
                let index = self.sums.push(form.without_constant());
                self.or_full(index.map(|index| Value { terms: 2 * (index + 1), offset: form.constant }))
            }
        }
    }

    fn or_full(&mut self, value: Result<Value<W>, Fault>) -> Value<W> {
        self.fitted = self.fitted.and(value.map(drop));
        value.unwrap_or_default()
    }

    /// Whether the two are certainly equal.
    pub fn are_same(&self, a: Value<W>, b: Value<W>) -> bool {
        a == b || ((a.terms | b.terms) & 1 == 0 && self.form(a) == self.form(b))
    }

    pub(crate) fn is_movable(&self, value: Value<W>) -> bool {
        let moves = |term: &Term<W>| self.movable.checked_shr(term.symbol).is_some_and(|bits| bits & 1 == 1);
        self.movable != 0 && self.form(value).terms().iter().any(moves)
    }

    fn names_movable(&self, definition: Definition<W>) -> bool {
        match definition {
            Definition::Result(_, a, b) => self.is_movable(a) || self.is_movable(b),
            Definition::Buffer { length: value, .. }
            | Definition::Size { length: value, .. }
            | Definition::Loaded { address: value, .. }
            | Definition::Alias(value)
            | Definition::Extended(value) => self.is_movable(value),
            Definition::Any | Definition::Within(_) | Definition::Promised(..) => false,
            Definition::Base | Definition::Reference => false,
        }
    }

    /// Notes a condition of this path, unless a suspension could make it false.
    pub(crate) fn assume(&mut self, condition: Condition<W>) -> Result<(), Fault> {
        let is_lasting = !self.is_movable(condition.left) && !self.is_movable(condition.right);
        if is_lasting { self.conditions.push(condition).map(drop) } else { Ok(()) }
    }

    pub fn fresh(&mut self, definition: Definition<W>) -> Value<W> {
        self.add(definition, None)
    }

    fn add(&mut self, definition: Definition<W>, hash: Option<u8>) -> Value<W> {
        use Operation::{And, Divide, LeadingZeros, Or, ShiftRight, Xor};
        if self.movable != 0 && self.names_movable(definition) {
            return self.add(Definition::Any, None);
        }
        let fits = |value: Value<W>| self.is_narrow(value);
        let is_narrow = match definition {
            Definition::Within(range) => range.ones.small().is_some(),
            Definition::Loaded { bytes, .. } => bytes <= 4,
            Definition::Extended(_) | Definition::Result(LeadingZeros, ..) => true,
            Definition::Result(And, a, b) => fits(a) || fits(b),
            Definition::Result(Or | Xor, a, b) => fits(a) && fits(b),
            Definition::Result(ShiftRight, _, b) if b.as_constant() >= Some(W::of(32)) => true,
            Definition::Result(ShiftRight | Divide, a, _) => fits(a),
            _ => false,
        };
        let previous = hash.map_or(0, |hash| self.latest[usize::from(hash)]);
        let symbol = self.symbols.push(Entry { definition, is_narrow, hash, previous });
        if let (Some(hash), Ok(symbol)) = (hash, symbol) {
            self.latest[usize::from(hash)] = symbol;
        }
        self.or_full(symbol.map(Value::symbol))
    }

    pub(crate) fn truncate_symbols(&mut self, count: u32) {
        for entry in self.symbols.iter().skip(count as usize).rev() {
            entry.hash.into_iter().for_each(|hash| self.latest[usize::from(hash)] = entry.previous);
        }
        self.symbols.truncate(count);
    }

    /// The symbol for a pure function of `a` and `b`.
    fn numbered(&mut self, a: Value<W>, b: Value<W>, define: impl Fn(Value<W>, Value<W>) -> Definition<W>) -> Value<W> {
        let mix = |hash: u32, number: u32| (hash ^ number).wrapping_mul(0x9e37_79b9).rotate_left(13);
        let hash =
            |form: Form<W>| form.terms().iter().fold(form.constant.into() as u32, |hash, it| mix(hash, it.symbol));
        let hash = mix(mix(0, hash(self.form(a))), hash(self.form(b))) as u8;
        let previous = |&symbol: &Symbol| Some(self.symbols.get(symbol as usize)?.previous);
        let is_same = |&symbol: &Symbol| match self.definition(symbol) {
            it @ (Definition::Result(_, x, y) | Definition::Alias(x @ y) | Definition::Extended(x @ y)) => {
                it == define(x, y) && self.are_same(x, a) && self.are_same(y, b)
            }
            _ => false,
        };
        let chain = core::iter::successors(Some(self.latest[usize::from(hash)]), previous);
        let found = chain.take(MAX_PROBES).take_while(|&symbol| symbol != 0).find(is_same);
        found.map_or_else(|| self.add(define(a, b), Some(hash)), Value::symbol)
    }

    /// Splits an address into the symbol that it is an offset from, and that offset.
    pub fn split_base(&self, form: &Form<W>) -> Option<(Symbol, Form<W>)> {
        let is_base = |term: &&Term<W>| term.factor == W::ONE && self.definition(term.symbol).is_base();
        let base = form.terms().iter().find(is_base)?.symbol;
        Some((base, form.minus(&Form::symbol(base))?))
    }

    /// The same value, as at most a base and one other symbol.
    fn shortened(&mut self, form: Form<W>) -> Form<W> {
        let offset = self.split_base(&form).map_or(form, |(_, offset)| offset).without_constant();
        if offset.terms().len() < 2 {
            return form;
        }
        let sum = self.value(&offset);
        let alias = self.numbered(sum, sum, |sum, _| Definition::Alias(sum));
        form.minus(&offset).and_then(|rest| rest.plus(&self.form(alias), W::ONE)).expect("it has at most two terms")
    }

    fn add_forms(&mut self, mut forms: [Form<W>; 2], factor: W) -> Form<W> {
        loop {
            match forms[0].plus(&forms[1], factor) {
                Some(sum) if sum.terms().len() <= MAX_TERMS => return sum,
                _ => {
                    let longer = usize::from(forms[0].terms().len() < forms[1].terms().len());
                    forms[longer] = self.shortened(forms[longer]);
                }
            }
        }
    }

    /// `a + factor * b`
    pub fn sum(&mut self, a: Value<W>, b: Value<W>, factor: W) -> Value<W> {
        match (a.as_constant(), b.as_constant()) {
            (_, Some(b)) => a.plus(b.times(factor)),
            (Some(a), _) if factor == W::ONE => b.plus(a),
            _ => {
                let sum = self.add_forms([self.form(a), self.form(b)], factor);
                self.value(&sum)
            }
        }
    }

    pub fn apply(&mut self, operation: Operation, a: Value<W>, b: Value<W>) -> Value<W> {
        use Operation::{And, Multiply, ShiftLeft, ShiftRight, Xor};
        match (operation, a.as_constant(), b.as_constant()) {
            (And, Some(a), Some(b)) => Value::constant(a & b),
            (ShiftRight, Some(a), Some(b)) => Value::constant(a.shift_right(b)),
            (And | Multiply | Xor, Some(_), None) => self.apply(operation, b, a),
            (Multiply, _, Some(factor)) => self.sum(Value::ZERO, a, factor),
            (ShiftLeft, _, Some(count)) => self.sum(Value::ZERO, a, W::ONE.shift_left(count)),
            // A mask of high bits is minus a power of two.
            (ShiftLeft, Some(factor), None) if factor.shortened() == W::MAX => {
                let power = self.apply(ShiftLeft, Value::constant(W::ONE), b);
                self.sum(Value::ZERO, power, factor)
            }
            (ShiftRight, _, Some(count)) if count == W::ZERO => a,
            (Xor, _, Some(mask)) if mask == W::MAX => self.sum(b, a, W::MAX),
            // Rounding down is a shift and a product, so that it is linear in the quotient.
            (And, _, Some(mask)) if mask.negated().into().is_power_of_two() => {
                let quotient = self.apply(ShiftRight, a, Value::constant(W::of(mask.into().trailing_zeros())));
                self.sum(Value::ZERO, quotient, mask.negated())
            }
            _ => self.numbered(a, b, |a, b| Definition::Result(operation, a, b)),
        }
    }

    /// Whether all but the low 32 bits are plainly zeros.
    pub fn is_narrow(&self, value: Value<W>) -> bool {
        W::BITS == 32
            || value.as_constant().is_some_and(|bits| bits.small().is_some())
            || value.as_symbol().is_some_and(|symbol| self.symbols[symbol as usize].is_narrow)
    }

    /// All of what a location holds.
    #[inline]
    pub fn whole(&mut self, content: Content<W>) -> Value<W> {
        match content.extent() {
            Extent::Whole | Extent::Narrow => content.value(),
            Extent::Low => {
                let upper = self.fresh(Definition::Any);
                self.sum(content.value(), upper, W::LOW)
            }
            Extent::Unknown => self.fresh(Definition::Any),
        }
    }

    pub fn low_half(&self, form: &Form<W>) -> Form<W> {
        form.low_half(|symbol| match self.definition(symbol) {
            Definition::Extended(value) => Some(self.form(value)),
            _ => None,
        })
    }

    /// A form with the same low 32 bits as a location.
    pub fn low(&mut self, content: Content<W>) -> Form<W> {
        let value = if content.extent() == Extent::Unknown { self.whole(content) } else { content.value() };
        self.low_half(&self.form(value))
    }

    /// A location that holds so much of the form.
    pub fn content(&mut self, form: &Form<W>, extent: Extent) -> Content<W> {
        if extent == Extent::Unknown {
            return Content::UNKNOWN;
        }
        if extent == Extent::Whole || W::BITS == 32 {
            return self.value(form).into();
        }
        let value = match self.value(&self.low_half(form)) {
            Value { terms: 0, offset } => Value::constant(offset & W::of(u32::MAX)),
            value if self.is_narrow(value) => value,
            value => self.numbered(value, value, |value, _| Definition::Extended(value)),
        };
        if extent == Extent::Low { Content::new(value, extent) } else { value.into() }
    }

    /// See [`crate::isa::Machine::low_sum`].
    pub fn low_sum(&mut self, a: Content<W>, b: Content<W>, factor: W) -> Content<W> {
        if b == Value::ZERO && a != Content::UNKNOWN && self.is_narrow(a.value()) {
            return a.value().into();
        }
        let forms = [self.low(a), self.low(b)];
        let sum = self.add_forms(forms, factor);
        self.content(&sum, Extent::Narrow)
    }
}
