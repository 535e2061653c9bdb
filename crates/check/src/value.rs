//! Forms in little room, what a location holds of one, and conditions on two.

use crate::{Form, Integer, Symbol};

/// A form whose terms are shared with the values that differ from it by a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value<W> {
    /// 0 for no terms, `2 * symbol + 1` for one symbol, and otherwise `2 * (index + 1)` for one of the sums.
    pub terms: u32,
    pub offset: W,
}

impl<W: Integer> Value<W> {
    pub const ZERO: Self = Value::constant(W::ZERO);

    pub const fn constant(offset: W) -> Self {
        Value { terms: 0, offset }
    }

    pub const fn symbol(symbol: Symbol) -> Self {
        Value { terms: 2 * symbol + 1, offset: W::ZERO }
    }

    pub fn plus(self, amount: W) -> Self {
        Value { offset: self.offset.plus(amount), ..self }
    }

    /// The constant by which this exceeds `base`, if the two plainly differ by one.
    pub fn distance_from(self, base: Self) -> Option<W> {
        (self.terms == base.terms).then(|| self.offset.minus(base.offset))
    }

    pub fn as_constant(self) -> Option<W> {
        self.distance_from(Value::ZERO)
    }

    pub fn as_symbol(self) -> Option<Symbol> {
        (self.terms & 1 == 1 && self.offset == W::ZERO).then_some(self.terms / 2)
    }

    /// `sum` gives the sum that has an index.
    #[inline]
    pub fn form(self, sum: impl FnOnce(usize) -> Form<W>) -> Form<W> {
        match self.terms {
            0 => Form::constant(self.offset),
            odd if odd & 1 == 1 => Form::symbol(odd / 2).offset(self.offset),
            even => sum(even as usize / 2 - 1).offset(self.offset),
        }
    }
}

/// How much of a location a value tells. With 32-bit words it is all or nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Whole,
    /// The low 32 bits, and that the rest are zeros. A location holds that as a whole symbol.
    Narrow,
    /// Only the low 32 bits. A location holds those as a symbol too.
    Low,
    /// Nothing. Two such locations need not be equal.
    Unknown,
}

impl Extent {
    /// By their numbers.
    pub const ALL: [Extent; 4] = [Extent::Whole, Extent::Narrow, Extent::Low, Extent::Unknown];
}

/// A value, with its extent in the top two bits of its `terms`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Content<W>(Value<W>);

impl<W: Integer> Content<W> {
    pub const UNKNOWN: Self = Content::new(Value::ZERO, Extent::Unknown);
    /// No `terms` may be larger.
    pub(crate) const MAX_TERMS: u32 = (1 << 30) - 1;

    pub const fn new(value: Value<W>, extent: Extent) -> Self {
        Content(Value { terms: value.terms | (extent as u32) << 30, ..value })
    }

    pub fn extent(self) -> Extent {
        Extent::ALL[self.0.terms as usize >> 30]
    }

    /// The value, however much it tells.
    pub fn value(self) -> Value<W> {
        Value { terms: self.0.terms & Self::MAX_TERMS, ..self.0 }
    }

    /// The constant by which the whole location exceeds `base`, if it plainly does.
    pub fn distance_from(self, base: Value<W>) -> Option<W> {
        self.0.distance_from(base)
    }

    pub fn as_constant(self) -> Option<W> {
        self.0.as_constant()
    }
}

impl<W> From<Value<W>> for Content<W> {
    fn from(value: Value<W>) -> Self {
        Content(value)
    }
}

impl<W: Integer> PartialEq<Value<W>> for Content<W> {
    fn eq(&self, value: &Value<W>) -> bool {
        self.0 == *value
    }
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
pub struct Condition<W> {
    pub relation: Relation,
    pub left: Value<W>,
    pub right: Value<W>,
}

impl<W: Integer> Condition<W> {
    pub fn negated(self) -> Self {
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
