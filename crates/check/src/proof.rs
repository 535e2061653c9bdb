//! Replays proofs that a form lies in a range.
//!
//! A proof is a tree of steps, written root first. Each step is told a form, and gives a range that holds of it on the
//! current path, or `None` if the path cannot be taken. A constant needs no step. A step is one number: its [`Rule`] in
//! the low four bits, and above them how far its symbol, condition or claim is from the latest.

use crate::reader::Reader;
use crate::word::trailing_zeros;
use crate::{Definition, Fault, Form, Integer, Interval, Operation, Relation, Symbol, Terms, Value};

/// Bounds the checker's own stack.
pub const MAX_DEPTH: u32 = 64;

/// Where a fact comes from. A fact is a form and its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A symbol, with a proof of its own.
    Symbol,
    /// Any form. It follows, and then its proof.
    Lemma,
    /// A symbol, by its definition. The proofs of its operands follow.
    Definition,
    /// What [`axiom`] says of a symbol.
    Axiom,
    /// One side of an ordering. The proof of the other side follows.
    Left,
    Right,
    /// The right side of a condition less the left. An ordering needs proofs of both sides, and an inequality of this.
    Difference,
    Claim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Any,
    /// Two proofs follow, and both hold.
    Meet,
    /// A proof of the form follows, and one of its low 32 bits, which is its multiple by [`Integer::LOW`].
    Halves,
    /// The form is a multiple of the fact's, plus a rest. The factor and the proof of the rest follow.
    Multiple(Source),
    /// The fact's form is a multiple of this one, plus a rest. The factor follows, and proofs of this form and the rest.
    Fraction(Source),
}

impl Rule {
    /// By their numbers.
    pub const ALL: [Rule; 16] = {
        use {Rule::*, Source::*};
        [
            Any,
            Meet,
            Halves,
            Multiple(Symbol),
            Multiple(Lemma),
            Multiple(Definition),
            Multiple(Axiom),
            Multiple(Left),
            Multiple(Right),
            Multiple(Difference),
            Multiple(Claim),
            Fraction(Axiom),
            Fraction(Left),
            Fraction(Right),
            Fraction(Difference),
            Fraction(Claim),
        ]
    };
}

/// Whether the factor is followed by one more proof of the fact's form. A condition bounds only one end of a range, and
/// a multiple of such a range would wrap.
pub fn is_narrowed<W: Integer>(source: Source, factor: W) -> bool {
    matches!(source, Source::Left | Source::Right | Source::Difference) && factor != W::ONE && factor != W::MAX
}

/// A fact that the certificate states at a join, and proves on each edge into it.
#[derive(Clone, Copy, Debug)]
pub struct Claim<W> {
    pub value: Value<W>,
    pub range: Interval<W>,
}

/// A linear relation between a symbol and its operand: `scale * operand - factor * symbol` is in the range.
#[derive(Clone, Copy)]
pub struct Axiom<W> {
    pub operand: Value<W>,
    pub scale: W,
    pub factor: W,
    pub range: Interval<W>,
}

pub fn axiom<W: Integer>(definition: Definition<W>) -> Option<Axiom<W>> {
    let plain = |operand, factor, range| Axiom { operand, scale: W::ONE, factor, range };
    let remainder = |of, by: W| (by != W::ZERO).then(|| plain(of, by, Interval::between(W::ZERO, by.minus(W::ONE))));
    let zero = Interval::exactly(W::ZERO);
    match definition {
        Definition::Alias(sum) => Some(plain(sum, W::ONE, zero)),
        Definition::Extended(value) => Some(Axiom { scale: W::LOW, ..plain(value, W::LOW, zero) }),
        Definition::Size { length, unit, .. } => {
            Some(plain(length, W::of(unit), Interval::between(W::ZERO, W::MAX_UNKNOWN_LENGTH)))
        }
        Definition::Result(Operation::And, a, mask) => Some(plain(a, W::ONE, Interval::masked(!mask.as_constant()?))),
        Definition::Result(Operation::ShiftRight, a, count) => remainder(a, W::ONE.shift_left(count.as_constant()?)),
        Definition::Result(Operation::Divide, a, divisor) => remainder(a, divisor.as_constant()?),
        _ => None,
    }
}

/// The range of a symbol that is not computed from others.
pub fn plain_range<W: Integer>(definition: Definition<W>) -> Interval<W> {
    match definition {
        Definition::Within(range) | Definition::Promised(_, range) | Definition::Size { range, .. } => range,
        Definition::Loaded { bytes, .. } => Interval::masked(!W::MAX.shift_left(W::of(8 * bytes))),
        _ => Interval::ANY,
    }
}

/// The range of an [`Definition::Extended`] symbol, given that of its operand's multiple by [`Integer::LOW`].
pub fn extended_range<W: Integer>(top: Interval<W>) -> Interval<W> {
    Operation::ShiftRight.range(top, Interval::exactly(W::of(W::BITS - 32)))
}

/// Adds to a form's range the low bits that its factors make zero.
#[inline]
pub fn aligned<W: Integer>(form: &Form<W>, range: Interval<W>) -> Interval<W> {
    let zeros = trailing_zeros(form.terms().iter().fold(form.constant, |all, term| all | term.factor)) & range.ones;
    if zeros == W::ZERO { range } else { Interval { ones: range.ones & !zeros, ..range }.tightened() }
}

pub(crate) struct Replay<'a, 'c, 'w, W> {
    pub reader: &'a mut Reader<'c>,
    pub terms: &'a Terms<'w, W>,
    pub claims: &'a [Claim<W>],
}

type Bound<W> = Option<Interval<W>>;
type Fact<W> = (Form<W>, Bound<W>);

impl<W: Integer> Replay<'_, '_, '_, W> {
    pub fn bound(&mut self, form: &Form<W>, depth: u32) -> Result<Bound<W>, Fault> {
        let constant = Interval::exactly(form.constant);
        if form.terms().is_empty() {
            return Ok(Some(constant));
        }
        let (form, step) = (form.without_constant(), self.reader.number()?);
        let depth = Some(depth + 1).filter(|&depth| depth <= MAX_DEPTH).ok_or(Fault::Malformed)?;
        let range = match Rule::ALL[step as usize & 15] {
            Rule::Any => Some(Interval::ANY),
            Rule::Meet => self.bound(&form, depth)?.zip(self.bound(&form, depth)?).and_then(|(a, b)| a.meet(b)),
            Rule::Halves => {
                let both = self.bound(&form, depth)?.zip(self.bound(&form.times(W::LOW), depth)?);
                both.and_then(|(whole, top)| whole.given_top(W::of(W::BITS - 32), top))
            }
            Rule::Multiple(source) => {
                let ((part, range), factor) = self.scaled_fact(source, step >> 4, depth)?;
                let rest = self.bound(&form.plus(&part, factor.negated()).ok_or(Fault::Malformed)?, depth)?;
                range.zip(rest).map(|(range, rest)| range.times(factor).plus(rest))
            }
            Rule::Fraction(source) => {
                let ((whole, range), factor) = self.scaled_fact(source, step >> 4, depth)?;
                let coarse = self.bound(&form, depth)?;
                let rest = self.bound(&whole.plus(&form, factor.negated()).ok_or(Fault::Malformed)?, depth)?;
                let products = range.zip(rest).map(|(range, rest)| range.plus(rest.negated()));
                coarse.zip(products).and_then(|(coarse, products)| coarse.given_product(factor, products))
            }
        };
        Ok(range.map(|range| aligned(&form, range).plus(constant)))
    }

    fn of(&mut self, value: Value<W>, depth: u32) -> Result<Bound<W>, Fault> {
        self.bound(&self.terms.form(value), depth)
    }

    fn scaled_fact(&mut self, source: Source, distance: u32, depth: u32) -> Result<(Fact<W>, W), Fault> {
        let ((form, mut range), factor) = (self.fact(source, distance, depth)?, self.reader.signed()?);
        if is_narrowed(source, factor) {
            range = range.zip(self.bound(&form, depth)?).and_then(|(range, more)| range.meet(more));
        }
        Ok(((form, range.map(|range| aligned(&form, range))), factor))
    }

    fn fact(&mut self, source: Source, distance: u32, depth: u32) -> Result<Fact<W>, Fault> {
        match source {
            Source::Lemma => {
                let form = self.reader.form(self.terms.symbols.count())?;
                Ok((form, self.bound(&form, depth)?))
            }
            Source::Symbol | Source::Definition | Source::Axiom => {
                self.fact_of_symbol(source, self.terms.symbols.back(distance)?.0, depth)
            }
            Source::Left | Source::Right | Source::Difference => self.fact_of_condition(source, distance, depth),
            Source::Claim => {
                let claim = self.claims.iter().nth_back(distance as usize).ok_or(Fault::Malformed)?;
                Ok((self.terms.form(claim.value), Some(claim.range)))
            }
        }
    }

    fn fact_of_symbol(&mut self, source: Source, symbol: Symbol, depth: u32) -> Result<Fact<W>, Fault> {
        let form = Form::symbol(symbol);
        Ok(match (source, self.terms.definition(symbol)) {
            (Source::Symbol, _) => (form, self.bound(&form, depth)?),
            (Source::Definition, Definition::Result(operation, a, b)) => {
                (form, self.of(a, depth)?.zip(self.of(b, depth)?).map(|(a, b)| operation.range(a, b)))
            }
            (Source::Definition, Definition::Alias(sum)) => (form, self.of(sum, depth)?),
            (Source::Definition, Definition::Extended(value)) => {
                (form, self.bound(&self.terms.form(value).times(W::LOW), depth)?.map(extended_range))
            }
            (Source::Definition, definition) => (form, Some(plain_range(definition))),
            (_, definition) => {
                let Axiom { operand, scale, factor, range } = axiom(definition).ok_or(Fault::Malformed)?;
                (
                    self.terms.form(operand).times(scale).plus(&form, factor.negated()).ok_or(Fault::Malformed)?,
                    Some(range),
                )
            }
        })
    }

    fn fact_of_condition(&mut self, source: Source, distance: u32, depth: u32) -> Result<Fact<W>, Fault> {
        let (_, condition) = self.terms.conditions.back(distance)?;
        let (left, right) = (self.terms.form(condition.left), self.terms.form(condition.right));
        let gap = W::of((condition.relation == Relation::Below).into());
        Ok(match (source, condition.relation) {
            (Source::Left, Relation::Below | Relation::AtMost) => {
                (left, self.bound(&right, depth)?.and_then(|right| right.below(gap)))
            }
            (Source::Right, Relation::Below | Relation::AtMost) => {
                (right, self.bound(&left, depth)?.and_then(|left| left.above(gap)))
            }
            (_, relation) => {
                let difference = right.minus(&left).ok_or(Fault::Malformed)?;
                let range = match relation {
                    Relation::Equal => Some(Interval::exactly(W::ZERO)),
                    Relation::Unequal => self.bound(&difference, depth)?.and_then(Interval::without_zero),
                    Relation::Below | Relation::AtMost => {
                        let sides = self.bound(&left, depth)?.zip(self.bound(&right, depth)?);
                        sides.and_then(|(left, right)| left.distance_to(right, gap))
                    }
                };
                (difference, range)
            }
        })
    }
}
