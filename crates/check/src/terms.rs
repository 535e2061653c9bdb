//! The values that one path has computed, and the conditions under which it runs.

use crate::reader::{Code, Reader};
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
    /// So many of an area's elements, of `unit` bytes each, fit in its `length`. It is from `low` to `low + span`.
    Size {
        length: Symbol,
        unit: u32,
        low: W,
        span: W,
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
    /// If it is a function of others: a hash of those, and how far before it is the last of its bucket, or 0.
    hash: u8,
    previous: u16,
}

/// A value has at most this many terms, which leaves room for those that a proof adds.
const MAX_TERMS: usize = 5;
const BUCKETS: usize = 64;
/// How many symbols of one bucket are compared with a new one.
const MAX_PROBES: usize = 32;

pub struct Terms<'w, W> {
    pub symbols: Stack<'w, Entry<W>>,
    pub sums: Stack<'w, Term<W>>,
    pub conditions: Stack<'w, Condition<W>>,
    /// By bucket, the latest symbol or 0. So a computation that is repeated gives the same symbol.
    latest: [Symbol; BUCKETS],
    /// An error once anything has found no room. Values are wrong from then on, so the step that made them must fail.
    pub(crate) fitted: Result<(), Fault>,
    /// A mask of the symbols that [`crate::suspension`] calls movable.
    pub(crate) movable: u64,
}

impl<'w, W: Integer> Terms<'w, W> {
    pub(crate) fn new(
        symbols: &'w mut [Entry<W>],
        sums: &'w mut [Term<W>],
        conditions: &'w mut [Condition<W>],
    ) -> Self {
        let fitted =
            crate::fault::ensure(symbols.len().max(sums.len()) < Content::<W>::MAX_TERMS as usize / 2, Fault::TooLong);
        let (symbols, sums, conditions) = (
            Stack::new(symbols, Store::Symbols),
            Stack::new(sums, Store::Sums),
            Stack::new(conditions, Store::Conditions),
        );
        Terms { symbols, sums, conditions, latest: [0; BUCKETS], fitted, movable: 0 }
    }

    #[inline]
    pub fn definition(&self, symbol: Symbol) -> Definition<W> {
        self.symbols[symbol as usize].definition
    }

    /// `single` is room for a term.
    #[inline]
    pub(crate) fn terms_of<'s>(&'s self, value: Value<W>, single: &'s mut Term<W>) -> &'s [Term<W>] {
        match value.terms {
            0 => &[],
            odd if odd & 1 == 1 => {
                *single = Term { symbol: odd / 2, factor: W::ONE };
                core::slice::from_ref(single)
            }
            even => self.sums.terms(even / 2 - 1),
        }
    }

    /// Adds `factor * value` to a form, as [`Form::add`] does.
    pub fn add_to(&self, form: &mut Form<W>, value: Value<W>, factor: W) -> Option<()> {
        form.constant = form.constant.plus(value.offset.times(factor));
        if value.terms == 0 { Some(()) } else { form.add(self.terms_of(value, &mut Term::default()), factor) }
    }

    /// Makes a form `factor * value`.
    #[inline]
    pub(crate) fn load(&self, form: &mut Form<W>, value: Value<W>, factor: W) {
        form.clear(W::ZERO);
        self.add_to(form, value, factor).expect("each value has been a form");
    }

    #[inline]
    pub fn form(&self, value: Value<W>) -> Form<W> {
        let mut form = Form::default();
        self.load(&mut form, value, W::ONE);
        form
    }

    /// Reads a form: the count of its terms, each term's symbol and factor, and its constant. A symbol is given by its
    /// distance from the last of the first `old` and of as many more as there are `witnesses`, which stand for those.
    pub(crate) fn read(
        &self,
        reader: &mut Reader,
        (old, witnesses): (u32, &[Content<W>]),
        form: &mut Form<W>,
    ) -> Result<(), Fault> {
        form.clear(W::ZERO);
        for _ in 0..reader.count()? {
            let symbol = (old + witnesses.len() as u32).checked_sub(reader.number(Code::Symbol)? + 1);
            let symbol = symbol.ok_or(Fault::Malformed)?;
            let value = symbol.checked_sub(old).map_or(Value::symbol(symbol), |new| witnesses[new as usize].value());
            self.add_to(form, value, reader.factor()?).ok_or(Fault::Malformed)?;
        }
        form.constant = form.constant.plus(reader.signed(Code::Constant)?);
        Ok(())
    }

    pub fn value(&mut self, form: &Form<W>) -> Value<W> {
        match *form.terms() {
            [] => Value::constant(form.constant),
            [Term { symbol, factor }] if factor == W::ONE => Value::symbol(symbol).plus(form.constant),
            _ => {
                let index = self.sums.push_form(form);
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
        let is_sum = |value: Value<W>| value.terms != 0 && value.terms & 1 == 0;
        let terms = |sum: Value<W>| self.sums.terms(sum.terms / 2 - 1);
        a.offset == b.offset && (a.terms == b.terms || (is_sum(a) && is_sum(b) && terms(a) == terms(b)))
    }

    pub(crate) fn is_form(&self, value: Value<W>, form: &Form<W>) -> bool {
        value.offset == form.constant && self.terms_of(value, &mut Term::default()) == form.terms()
    }

    pub(crate) fn is_movable(&self, value: Value<W>) -> bool {
        let moves = |term: &Term<W>| self.movable.checked_shr(term.symbol).is_some_and(|bits| bits & 1 == 1);
        self.movable != 0 && self.terms_of(value, &mut Term::default()).iter().any(moves)
    }

    fn names_movable(&self, definition: Definition<W>) -> bool {
        match definition {
            Definition::Result(_, a, b) => self.is_movable(a) || self.is_movable(b),
            Definition::Buffer { length: value, .. }
            | Definition::Loaded { address: value, .. }
            | Definition::Alias(value)
            | Definition::Extended(value) => self.is_movable(value),
            Definition::Any | Definition::Within(_) | Definition::Promised(..) => false,
            // The length of an area is not movable.
            Definition::Base | Definition::Reference | Definition::Size { .. } => false,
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

    fn add(&mut self, mut definition: Definition<W>, mut hash: Option<u8>) -> Value<W> {
        use Operation::{And, Divide, LeadingZeros, Or, ShiftRight, Xor};
        if self.movable != 0 && self.names_movable(definition) {
            (definition, hash) = (Definition::Any, None);
        }
        let fits = |value: Value<W>| self.is_narrow(value);
        let is_narrow = match definition {
            _ if W::BITS == 32 => true,
            Definition::Within(range) => range.ones.small().is_some(),
            Definition::Loaded { bytes, .. } => bytes <= 4,
            Definition::Extended(_) | Definition::Result(LeadingZeros, ..) => true,
            Definition::Result(And, a, b) => fits(a) || fits(b),
            Definition::Result(Or | Xor, a, b) => fits(a) && fits(b),
            Definition::Result(ShiftRight, _, b) if b.as_constant() >= Some(W::of(32)) => true,
            Definition::Result(ShiftRight | Divide, a, _) => fits(a),
            _ => false,
        };
        let latest = hash.map_or(0, |hash| self.latest[usize::from(hash) % BUCKETS]);
        let previous = if latest == 0 { 0 } else { (self.symbols.count() - latest).try_into().unwrap_or(0) };
        let symbol = self.symbols.push(Entry { definition, is_narrow, hash: hash.unwrap_or(0), previous });
        if let (Some(hash), Ok(symbol)) = (hash, symbol) {
            self.latest[usize::from(hash) % BUCKETS] = symbol;
        }
        self.or_full(symbol.map(Value::symbol))
    }

    /// The symbol before this one in its bucket, or 0.
    fn previous(&self, symbol: Symbol) -> Symbol {
        let distance = self.symbols[symbol as usize].previous;
        if distance == 0 { 0 } else { symbol - u32::from(distance) }
    }

    pub(crate) fn truncate_symbols(&mut self, count: u32) {
        for symbol in (count..self.symbols.count()).rev() {
            let bucket = usize::from(self.symbols[symbol as usize].hash) % BUCKETS;
            if self.latest[bucket] == symbol {
                self.latest[bucket] = self.previous(symbol);
            }
        }
        self.symbols.truncate(count);
    }

    /// The symbol for a pure function of `a` and `b`.
    fn numbered(&mut self, a: Value<W>, b: Value<W>, define: impl Fn(Value<W>, Value<W>) -> Definition<W>) -> Value<W> {
        let mix = |hash: u32, number: u32| (hash ^ number).wrapping_mul(0x9e37_79b9).rotate_left(13);
        let hash = |hash: u32, value: Value<W>| {
            let hash = mix(hash, value.offset.into() as u32);
            self.terms_of(value, &mut Term::default()).iter().fold(hash, |hash, it| mix(hash, it.symbol))
        };
        let hash = [a, b].into_iter().fold(0, hash) as u8;
        let (mut symbol, mut probes) = (self.latest[usize::from(hash) % BUCKETS], 0);
        while symbol != 0 && probes < MAX_PROBES {
            let entry = &self.symbols[symbol as usize];
            if entry.hash == hash
                && let Definition::Result(_, x, y) | Definition::Alias(x @ y) | Definition::Extended(x @ y) =
                    entry.definition
                && entry.definition == define(x, y)
                && self.are_same(x, a)
                && self.are_same(y, b)
            {
                return Value::symbol(symbol);
            }
            (symbol, probes) = (self.previous(symbol), probes + 1);
        }
        self.add(define(a, b), Some(hash))
    }

    /// The symbol that an address is an offset from.
    pub(crate) fn base(&self, terms: &[Term<W>]) -> Option<Symbol> {
        let is_base =
            |term: &&Term<W>| term.factor == W::ONE && self.symbols[term.symbol as usize].definition.is_base();
        terms.iter().find(is_base).map(|term| term.symbol)
    }

    /// Makes a form at most a base and one other symbol, and keeps its value.
    fn shorten(&mut self, form: &mut Form<W>) {
        let base = self.base(form.terms()).map_or(Value::ZERO, Value::symbol).plus(form.constant);
        self.add_to(form, base, W::MAX).expect("that takes a term away");
        let rest = match self.value(form) {
            sum if form.terms().len() >= 2 => self.numbered(sum, sum, |sum, _| Definition::Alias(sum)),
            short => short,
        };
        self.load(form, rest, W::ONE);
        self.add_to(form, base, W::ONE).expect("it has at most two terms");
    }

    /// Leaves the sum in the first.
    #[inline(never)]
    fn add_forms(&mut self, forms: &mut [Form<W>; 2], factor: W) {
        loop {
            match forms[0].plus(&forms[1], factor) {
                Some(sum) if sum.terms().len() <= MAX_TERMS => return forms[0] = sum,
                _ => self.shorten(&mut forms[usize::from(forms[0].terms().len() < forms[1].terms().len())]),
            }
        }
    }

    /// `a + factor * b`
    pub fn sum(&mut self, a: Value<W>, b: Value<W>, factor: W) -> Value<W> {
        match (a.as_constant(), b.as_constant()) {
            (_, Some(b)) => a.plus(b.times(factor)),
            (Some(a), _) if factor == W::ONE => b.plus(a),
            _ => {
                let mut sum = self.form(a);
                match self.add_to(&mut sum, b, factor) {
                    Some(()) if sum.terms().len() <= MAX_TERMS => self.value(&sum),
                    _ => self.long_sum(a, b, factor),
                }
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn long_sum(&mut self, a: Value<W>, b: Value<W>, factor: W) -> Value<W> {
        let forms = &mut [self.form(a), self.form(b)];
        self.add_forms(forms, factor);
        self.value(&forms[0])
    }

    pub fn apply(&mut self, operation: Operation, a: Value<W>, b: Value<W>) -> Value<W> {
        use Operation::{And, Multiply, ShiftLeft, ShiftRight, Xor};
        let is_reversed = matches!(operation, And | Multiply | Xor) && a.terms == 0 && b.terms != 0;
        let (a, b) = if is_reversed { (b, a) } else { (a, b) };
        match (operation, a.as_constant(), b.as_constant()) {
            (And, Some(a), Some(b)) => Value::constant(a & b),
            (ShiftRight, Some(a), Some(b)) => Value::constant(a.shift_right(b)),
            (Multiply, _, Some(factor)) => self.sum(Value::ZERO, a, factor),
            (ShiftLeft, _, Some(count)) => self.sum(Value::ZERO, a, W::ONE.shift_left(count)),
            // A mask of high bits is minus a power of two.
            (ShiftLeft, Some(factor), None) if factor.shortened() == W::MAX => {
                let power = self.result(ShiftLeft, Value::constant(W::ONE), b);
                self.sum(Value::ZERO, power, factor)
            }
            (ShiftRight, _, Some(count)) if count == W::ZERO => a,
            (Xor, _, Some(mask)) if mask == W::MAX => self.sum(b, a, W::MAX),
            // Rounding down is a shift and a product, so that it is linear in the quotient.
            (And, _, Some(mask)) if mask.negated().into().is_power_of_two() => {
                let count = Value::constant(W::of(mask.into().trailing_zeros()));
                let quotient = if count == Value::ZERO { a } else { self.result(ShiftRight, a, count) };
                self.sum(Value::ZERO, quotient, mask.negated())
            }
            _ => self.result(operation, a, b),
        }
    }

    fn result(&mut self, operation: Operation, a: Value<W>, b: Value<W>) -> Value<W> {
        self.numbered(a, b, |a, b| Definition::Result(operation, a, b))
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
            Extent::Low if W::BITS > 32 => {
                let upper = self.fresh(Definition::Any);
                self.sum(content.value(), upper, W::LOW)
            }
            Extent::Low => content.value(),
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
        if W::BITS == 32 {
            let (a, b) = (self.whole(a), self.whole(b));
            return self.sum(a, b, factor).into();
        }
        let forms = &mut [self.low(a), self.low(b)];
        self.add_forms(forms, factor);
        self.content(&forms[0], Extent::Narrow)
    }
}
