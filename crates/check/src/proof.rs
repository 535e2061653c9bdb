//! Replays proofs that a form lies in a range.
//!
//! A proof is a tree of steps, written root first. Each step is told a form, and gives a range that holds of it on the
//! current path, or `None` if the path cannot be taken. A constant needs no step. A step is one number: its [`Rule`] in
//! the low four bits, and above them how far its symbol, condition or claim is from the latest.

use crate::reader::Reader;
use crate::{Definition, Fault, Form, Operation, Range, Relation, Symbol, Terms, Value};

/// Bounds the checker's own stack.
pub const MAX_DEPTH: u32 = 64;

/// Where a fact comes from. A fact is a form and its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A symbol, with a proof of its own.
    Symbol,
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
            Multiple(Symbol),
            Multiple(Definition),
            Multiple(Axiom),
            Multiple(Left),
            Multiple(Right),
            Multiple(Difference),
            Multiple(Claim),
            Fraction(Symbol),
            Fraction(Definition),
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
pub fn is_narrowed(source: Source, factor: u32) -> bool {
    matches!(source, Source::Left | Source::Right | Source::Difference) && factor != 1 && factor != u32::MAX
}

/// A fact that the certificate states at a join, and proves on each edge into it.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub value: Value,
    pub range: Range,
}

/// A linear relation between a symbol and its operand: the range of `operand - factor * symbol`. Returns those three.
pub fn axiom(definition: Definition) -> Option<(Value, u32, Range)> {
    let remainder = |of, divisor: u32| Some((of, divisor, Range::between(0, divisor.checked_sub(1)?)));
    match definition {
        Definition::Alias(sum) => Some((sum, 1, Range::exactly(0))),
        Definition::Result(Operation::And, a, mask) => Some((a, 1, Range::masked(!mask.as_constant()?))),
        Definition::Result(Operation::ShiftRight, a, count) => remainder(a, 1u32.checked_shl(count.as_constant()?)?),
        Definition::Result(Operation::Divide, a, divisor) => remainder(a, divisor.as_constant()?),
        _ => None,
    }
}

/// The range of a symbol that is not computed from others.
pub fn plain_range(definition: Definition) -> Range {
    match definition {
        Definition::Within(range) | Definition::Promised(_, range) => range,
        Definition::Loaded { bytes: bytes @ ..4, .. } => Range::masked((1 << (8 * bytes)) - 1),
        _ => Range::ANY,
    }
}

pub(crate) struct Replay<'a, 'c, 'w> {
    pub reader: &'a mut Reader<'c>,
    pub terms: &'a Terms<'w>,
    pub claims: &'a [Claim],
}

type Bound = Result<Option<Range>, Fault>;

impl Replay<'_, '_, '_> {
    pub fn bound(&mut self, form: &Form, depth: u32) -> Bound {
        let constant = Range::exactly(form.constant);
        if form.terms().is_empty() {
            return Ok(Some(constant));
        }
        let (form, step) = (form.without_constant(), self.reader.number()?);
        let depth = Some(depth + 1).filter(|&depth| depth <= MAX_DEPTH).ok_or(Fault::Malformed)?;
        let range = match Rule::ALL[step as usize & 15] {
            Rule::Any => Some(Range::ANY),
            Rule::Meet => self.bound(&form, depth)?.zip(self.bound(&form, depth)?).and_then(|(a, b)| a.meet(b)),
            Rule::Multiple(source) => {
                let (part, range, factor) = self.scaled_fact(source, step >> 4, depth)?;
                let rest = self.bound(&form.plus(&part, factor.wrapping_neg()).ok_or(Fault::Malformed)?, depth)?;
                range.zip(rest).map(|(range, rest)| range.times(factor).plus(rest))
            }
            Rule::Fraction(source) => {
                let (whole, range, factor) = self.scaled_fact(source, step >> 4, depth)?;
                let coarse = self.bound(&form, depth)?;
                let rest = self.bound(&whole.plus(&form, factor.wrapping_neg()).ok_or(Fault::Malformed)?, depth)?;
                let products = range.zip(rest).map(|(range, rest)| range.plus(rest.negated()));
                coarse.zip(products).and_then(|(coarse, products)| coarse.given_product(factor, products))
            }
        };
        Ok(range.map(|range| range.plus(constant)))
    }

    fn of(&mut self, value: Value, depth: u32) -> Bound {
        self.bound(&self.terms.form(value), depth)
    }

    fn scaled_fact(&mut self, source: Source, distance: u32, depth: u32) -> Result<(Form, Option<Range>, u32), Fault> {
        let ((form, mut range), factor) = (self.fact(source, distance, depth)?, self.reader.signed()?);
        if is_narrowed(source, factor) {
            range = range.zip(self.bound(&form, depth)?).and_then(|(range, more)| range.meet(more));
        }
        Ok((form, range, factor))
    }

    fn fact(&mut self, source: Source, distance: u32, depth: u32) -> Result<(Form, Option<Range>), Fault> {
        match source {
            Source::Symbol | Source::Definition | Source::Axiom => {
                let (symbol, definition) = self.terms.symbols.back(distance)?;
                self.fact_of_symbol(source, symbol, definition, depth)
            }
            Source::Left | Source::Right | Source::Difference => self.fact_of_condition(source, distance, depth),
            Source::Claim => {
                let claim = self.claims.iter().nth_back(distance as usize).ok_or(Fault::Malformed)?;
                Ok((self.terms.form(claim.value), Some(claim.range)))
            }
        }
    }

    fn fact_of_symbol(
        &mut self,
        source: Source,
        symbol: Symbol,
        definition: Definition,
        depth: u32,
    ) -> Result<(Form, Option<Range>), Fault> {
        let form = Form::symbol(symbol);
        Ok(match (source, definition) {
            (Source::Symbol, _) => (form, self.bound(&form, depth)?),
            (Source::Definition, Definition::Result(operation, a, b)) => {
                (form, self.of(a, depth)?.zip(self.of(b, depth)?).map(|(a, b)| operation.range(a, b)))
            }
            (Source::Definition, Definition::Alias(sum)) => (form, self.of(sum, depth)?),
            (Source::Definition, _) => (form, Some(plain_range(definition))),
            _ => {
                let (operand, factor, range) = axiom(definition).ok_or(Fault::Malformed)?;
                (self.terms.form(operand).plus(&form, factor.wrapping_neg()).ok_or(Fault::Malformed)?, Some(range))
            }
        })
    }

    fn fact_of_condition(&mut self, source: Source, distance: u32, depth: u32) -> Result<(Form, Option<Range>), Fault> {
        let (_, condition) = self.terms.conditions.back(distance)?;
        let (left, right) = (self.terms.form(condition.left), self.terms.form(condition.right));
        let gap = u32::from(condition.relation == Relation::Below);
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
                    Relation::Equal => Some(Range::exactly(0)),
                    Relation::Unequal => self.bound(&difference, depth)?.and_then(Range::without_zero),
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
