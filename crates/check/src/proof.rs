//! Replays proofs that a form lies in a range.
//!
//! A proof is a tree of steps, written root first. Each step is told a form, and gives a range that holds of it on the
//! current path, or `None` if the path cannot be taken. A constant needs no step. A step is the number of its [`Rule`]. If
//! that has a [`Source`], the fact follows, and a factor. A fact is a lemma's form, or else the distance of its symbol,
//! condition or claim from the latest. Then come the proofs that the source needs, and those that the rule does.

use crate::fault::ensure;
use crate::reader::{Code, Reader};
use crate::word::trailing_zeros;
use crate::{Condition, Definition, Fault, Form, Integer, Interval, Operation, Relation, Stack, Term, Terms, Value};

/// Where a fact comes from. A fact is a form and its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A symbol, with a proof of its own.
    Symbol,
    /// Any form, with a proof of its own.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rule {
    #[default]
    Any,
    /// Two proofs follow, and both hold.
    Meet,
    /// A proof of the form follows, and one of its low 32 bits, which is its multiple by [`Integer::LOW`].
    Halves,
    /// The form is a multiple of the fact's, plus a rest. A proof of the rest follows.
    Multiple(Source),
    /// The fact's form is a multiple of this one, plus a rest. Proofs of this form and of the rest follow.
    Fraction(Source),
    /// A proof follows, whose result becomes a [`Memo`].
    Keep,
    /// The distance of the form's memo from the latest follows.
    Recall,
}

impl Rule {
    /// By their numbers. The commonest come first.
    pub const ALL: [Rule; 18] = {
        use {Rule::*, Source::*};
        [
            Recall,
            Multiple(Left),
            Multiple(Definition),
            Multiple(Claim),
            Meet,
            Multiple(Symbol),
            Keep,
            Multiple(Difference),
            Any,
            Multiple(Right),
            Halves,
            Fraction(Difference),
            Fraction(Right),
            Fraction(Axiom),
            Multiple(Axiom),
            Fraction(Left),
            Fraction(Claim),
            Multiple(Lemma),
        ]
    };
}

/// Whether the source's proofs are followed by one more proof of the fact's form. A condition bounds only one end of a range, and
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

impl<W: Integer> Default for Claim<W> {
    fn default() -> Self {
        Claim { value: Value::ZERO, range: Interval::ANY }
    }
}

/// What a proof has shown earlier on this path. No fact names a movable symbol, so a suspension cannot make it false.
#[derive(Clone, Copy, Default)]
pub struct Memo<W> {
    /// As a [`Value`] has them.
    terms: u32,
    bound: Bound<W>,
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
            Some(plain(Value::symbol(length), W::of(unit), Interval::between(W::ZERO, W::MAX_UNKNOWN_LENGTH)))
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
        Definition::Within(range) | Definition::Promised(_, range) => range,
        Definition::Size { low, span, .. } => Interval { low, span, ones: W::MAX },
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
    aligned_as(form.bits(), range)
}

#[inline]
fn aligned_as<W: Integer>(bits: W, range: Interval<W>) -> Interval<W> {
    let zeros = trailing_zeros(bits) & range.ones;
    if zeros == W::ZERO { range } else { Interval { ones: range.ones & !zeros, ..range }.tightened() }
}

pub type Bound<W> = Option<Interval<W>>;

/// How a fact's range follows from those of its operands.
#[derive(Clone, Copy, Default)]
enum Deduction<W> {
    Given(Interval<W>),
    /// These have one operand. An ordering says by how much at least its sides differ.
    #[default]
    Same,
    Extended,
    NotZero,
    Below(W),
    Above(W),
    /// These have two.
    Result(Operation),
    Distance(W),
}

/// A step that waits for the bounds of its premises.
#[derive(Clone, Copy, Default)]
pub struct Inference<W> {
    rule: Rule,
    /// How many there are, and where the first will lie.
    premises: u8,
    first: u32,
    /// The [`Form::bits`] of its form without the constant. Only [`Rule::Keep`] notes the terms of the `value`.
    bits: W,
    value: Value<W>,
    deduction: Deduction<W>,
    fact_bits: W,
    factor: W,
}

/// It does not recurse, so no proof can exhaust the native stack.
pub(crate) struct Replay<'c, 'w, W> {
    pub reader: Reader<'c>,
    pub claims: Stack<'w, Claim<W>>,
    pub memos: Stack<'w, Memo<W>>,
    /// The forms whose proofs are still to come, with the next one last.
    pub goals: Stack<'w, Term<W>>,
    pub inferences: Stack<'w, Inference<W>>,
    pub bounds: Stack<'w, Bound<W>>,
}

impl<W: Integer> Replay<'_, '_, W> {
    /// Leaves nothing of use in the two forms.
    pub fn bound(&mut self, terms: &mut Terms<W>, [goal, fact]: &mut [Form<W>; 2]) -> Result<Bound<W>, Fault> {
        self.goals.truncate(0);
        self.inferences.truncate(0);
        self.bounds.truncate(0);
        loop {
            self.begin(terms, goal, fact)?;
            while let Ok((top, step)) = self.inferences.back(0)
                && self.bounds.count() == step.first + u32::from(step.premises)
            {
                let bound = conclude(step, &self.bounds[step.first as usize..]);
                if step.rule == Rule::Keep {
                    self.memos.push(Memo { terms: step.value.terms, bound })?;
                }
                self.bounds.truncate(step.first);
                self.bounds.push(moved(bound, step.value.offset))?;
                self.inferences.truncate(top);
            }
            if self.inferences.count() == 0 {
                return Ok(*self.bounds.back(0)?.1);
            }
            self.goals.pop_form(goal)?;
        }
    }

    /// Reads the goal's step, and notes either its bound or the premises, of which the last goes first.
    #[inline(never)]
    fn begin(&mut self, terms: &mut Terms<W>, goal: &mut Form<W>, fact: &mut Form<W>) -> Result<(), Fault> {
        let constant = core::mem::take(&mut goal.constant);
        if goal.terms().is_empty() {
            return self.bounds.push(Some(Interval::exactly(constant))).map(drop);
        }
        let rule = *Rule::ALL.get(self.reader.number(Code::Rule)? as usize).ok_or(Fault::Malformed)?;
        let (first, bits, value) = (self.bounds.count(), goal.bits(), Value::constant(constant));
        let mut step = Inference { rule, first, bits, value, ..Inference::default() };
        match rule {
            Rule::Any => {}
            Rule::Recall => {
                let (_, memo) = self.memos.back(self.reader.number(Code::Fact)?)?;
                ensure(terms.is_form(Value { terms: memo.terms, offset: W::ZERO }, goal), Fault::Malformed)?;
                return self.bounds.push(moved(memo.bound, constant)).map(drop);
            }
            Rule::Keep => {
                step.value = terms.value(goal).plus(constant);
                terms.fitted?;
                self.need(&mut step, goal)?;
            }
            Rule::Meet | Rule::Halves => {
                fact.clear(W::ZERO);
                fact.add_form(goal, if rule == Rule::Meet { W::ONE } else { W::LOW }).ok_or(Fault::Malformed)?;
                self.need(&mut step, fact)?;
                self.need(&mut step, goal)?;
            }
            Rule::Multiple(source) | Rule::Fraction(source) => {
                let (deduction, [a, b]) = self.fact(terms, source, fact)?;
                (step.deduction, step.fact_bits, step.factor) = (deduction, fact.bits(), self.reader.factor()?);
                if let Rule::Fraction(_) = rule {
                    self.need_rest(&mut step, fact, goal)?;
                } else {
                    goal.add_form(fact, step.factor.negated()).ok_or(Fault::Malformed)?;
                }
                self.need(&mut step, goal)?;
                if is_narrowed(source, step.factor) {
                    self.need(&mut step, fact)?;
                }
                if let Deduction::Result(_) | Deduction::Distance(_) = deduction {
                    terms.load(fact, b, W::ONE);
                    self.need(&mut step, fact)?;
                }
                match (deduction, source) {
                    (Deduction::Given(_), _) | (Deduction::NotZero, _) | (_, Source::Symbol | Source::Lemma) => {}
                    (Deduction::Extended, _) => terms.load(fact, a, W::LOW),
                    _ => terms.load(fact, a, W::ONE),
                }
                if !matches!(deduction, Deduction::Given(_)) {
                    self.need(&mut step, fact)?;
                }
            }
        }
        self.inferences.push(step).map(drop)
    }

    fn need(&mut self, step: &mut Inference<W>, premise: &Form<W>) -> Result<(), Fault> {
        step.premises += 1;
        self.goals.push_form(premise).map(drop)
    }

    #[inline(never)]
    fn need_rest(&mut self, step: &mut Inference<W>, whole: &Form<W>, part: &Form<W>) -> Result<(), Fault> {
        let mut rest = *whole;
        rest.add_form(part, step.factor.negated()).ok_or(Fault::Malformed)?;
        self.need(step, &rest)
    }

    /// Reads a fact into `form`, and gives its operands. A symbol, a lemma and an inequality are their own.
    #[inline]
    fn fact(
        &mut self,
        terms: &Terms<W>,
        source: Source,
        form: &mut Form<W>,
    ) -> Result<(Deduction<W>, [Value<W>; 2]), Fault> {
        let (none, given) = ([Value::ZERO; 2], |range| (Deduction::Given(range), [Value::ZERO; 2]));
        Ok(match source {
            Source::Lemma => {
                terms.read(&mut self.reader, (terms.symbols.count(), &[]), form)?;
                (Deduction::Same, none)
            }
            Source::Claim => {
                let (_, claim) = self.claims.back(self.reader.number(Code::Fact)?)?;
                terms.load(form, claim.value, W::ONE);
                given(claim.range)
            }
            Source::Axiom => {
                let (symbol, entry) = terms.symbols.back(self.reader.number(Code::Symbol)?)?;
                let Axiom { operand, scale, factor, range } = axiom(entry.definition).ok_or(Fault::Malformed)?;
                terms.load(form, operand, scale);
                terms.add_to(form, Value::symbol(symbol), factor.negated()).ok_or(Fault::Malformed)?;
                given(range)
            }
            Source::Symbol | Source::Definition => {
                let (symbol, entry) = terms.symbols.back(self.reader.number(Code::Symbol)?)?;
                terms.load(form, Value::symbol(symbol), W::ONE);
                match entry.definition {
                    _ if source == Source::Symbol => (Deduction::Same, none),
                    Definition::Result(operation, a, b) => (Deduction::Result(operation), [a, b]),
                    Definition::Alias(sum) => (Deduction::Same, [sum; 2]),
                    Definition::Extended(value) => (Deduction::Extended, [value; 2]),
                    definition => given(plain_range(definition)),
                }
            }
            Source::Left | Source::Right | Source::Difference => {
                let (_, &Condition { relation, left, right }) =
                    terms.conditions.back(self.reader.number(Code::Fact)?)?;
                let gap = W::of((relation == Relation::Below).into());
                let ((plus, minus), found) = match (source, relation) {
                    (Source::Left, Relation::Below | Relation::AtMost) => {
                        ((left, Value::ZERO), (Deduction::Below(gap), [right; 2]))
                    }
                    (Source::Right, Relation::Below | Relation::AtMost) => {
                        ((right, Value::ZERO), (Deduction::Above(gap), [left; 2]))
                    }
                    (_, Relation::Below | Relation::AtMost) => {
                        ((right, left), (Deduction::Distance(gap), [left, right]))
                    }
                    (_, Relation::Equal) => ((right, left), given(Interval::exactly(W::ZERO))),
                    (_, Relation::Unequal) => ((right, left), (Deduction::NotZero, none)),
                };
                terms.load(form, plus, W::ONE);
                terms.add_to(form, minus, W::MAX).ok_or(Fault::Malformed)?;
                found
            }
        })
    }
}

fn moved<W: Integer>(bound: Bound<W>, by: W) -> Bound<W> {
    if by == W::ZERO { bound } else { Some(bound?.plus(Interval::exactly(by))) }
}

/// The bound of a step's form without its constant. If any premise shows that the path cannot be taken, so does this.
#[inline(never)]
fn conclude<W: Integer>(step: &Inference<W>, premises: &[Bound<W>]) -> Bound<W> {
    let mut premises = premises.iter();
    let mut next = || *premises.next().expect("it has asked for as many");
    let range = match step.rule {
        Rule::Keep | Rule::Recall => return next(),
        Rule::Any => Interval::ANY,
        Rule::Meet => next()?.meet(next()?)?,
        Rule::Halves => next()?.given_top(W::of(W::BITS - 32), next()?)?,
        Rule::Multiple(source) | Rule::Fraction(source) => {
            let mut fact = match step.deduction {
                Deduction::Given(range) => range,
                Deduction::Same => next()?,
                Deduction::Extended => extended_range(next()?),
                Deduction::NotZero => next()?.without_zero()?,
                Deduction::Below(gap) => next()?.below(gap)?,
                Deduction::Above(gap) => next()?.above(gap)?,
                Deduction::Result(operation) => operation.range(next()?, next()?),
                Deduction::Distance(gap) => next()?.distance_to(next()?, gap)?,
            };
            if is_narrowed(source, step.factor) {
                fact = fact.meet(next()?)?;
            }
            let fact = aligned_as(step.fact_bits, fact);
            match step.rule {
                Rule::Multiple(_) => fact.times(step.factor).plus(next()?),
                _ => next()?.given_product(step.factor, fact.plus(next()?.negated()))?,
            }
        }
    };
    Some(aligned_as(step.bits, range))
}
