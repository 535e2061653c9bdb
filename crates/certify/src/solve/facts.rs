//! The facts that may help to bound a form.

use planish_check::proof::{Axiom, Source, axiom, extended_range, plain_range};
use planish_check::{Definition, Extent, Form, GUEST_STACK_SYMBOL, Integer, Interval, Operation, Relation, Symbol};
use smallvec::SmallVec;

use super::search::Cited;
use super::{Bound, Citation, Depth, NO_PROOF, Solver, factor_of, is_low, is_vacuous, unit};
use crate::graph::{Graph, Knowledge, Origin, Scope};

/// How many nodes that mention a symbol are tried, and how many of the joins since a form's latest symbol.
pub const MAX_MENTIONS: usize = 32;
const MAX_JOINS: usize = 3;
/// How far back the first mentions of a symbol are looked for.
const MAX_ROW: usize = 4096;

/// A fact whose range has not been worked out.
pub struct Candidate<W> {
    pub form: Form<W>,
    pub is_against_constant: bool,
    kind: Kind<W>,
}

#[derive(Clone, Copy)]
enum Kind<W> {
    Condition(Scope, Source),
    Axiom(Symbol, Interval<W>),
    /// One that this join could claim.
    Join(u32),
    Claim(u32),
    /// One that is searched to this depth.
    Lemma(u8),
}

impl<W: Integer> Candidate<W> {
    fn new(form: Form<W>, kind: Kind<W>) -> Self {
        Candidate { form, is_against_constant: false, kind }
    }

    /// Whether it says what sum the symbol stands for.
    pub fn expands(&self, graph: &Graph<W>, symbol: Symbol) -> bool {
        matches!((self.kind, graph.symbols[symbol as usize].definition), (Kind::Axiom(own, _), Definition::Alias(_)) if own == symbol)
    }

    /// The symbol that extends a sum, if this is its axiom.
    pub fn extension(&self, graph: &Graph<W>) -> Option<Symbol> {
        if let Kind::Axiom(symbol, _) = self.kind { graph.extended(symbol).map(|_| symbol) } else { None }
    }

    /// The node of the condition, if this says that two values are unequal.
    pub fn inequality(&self, graph: &Graph<W>) -> Option<Scope> {
        let Kind::Condition(node, _) = self.kind else { return None };
        matches!(graph.nodes[node as usize].knowledge, Knowledge::Condition(it, _) if it.relation == Relation::Unequal)
            .then_some(node)
    }

    pub fn may_be_divided(&self) -> bool {
        !matches!(self.kind, Kind::Lemma(_))
    }
}

/// What a node says of a symbol, if it is a condition.
pub fn of_condition<W: Integer>(graph: &Graph<W>, node: Scope, symbol: Symbol) -> SmallVec<[Candidate<W>; 2]> {
    select(graph, node, |form| form.terms().iter().any(|term| term.symbol == symbol))
}

pub fn of_whole_condition<W: Integer>(graph: &Graph<W>, node: Scope) -> SmallVec<[Candidate<W>; 2]> {
    select(graph, node, |_| true)
}

fn select<W: Integer>(
    graph: &Graph<W>,
    node: Scope,
    is_wanted: impl Fn(&Form<W>) -> bool,
) -> SmallVec<[Candidate<W>; 2]> {
    let mut found = SmallVec::new();
    let Knowledge::Condition(condition, _) = graph.nodes[node as usize].knowledge else { return found };
    let (left, right) = (graph.form(condition.left), graph.form(condition.right));
    let is_ordering = matches!(condition.relation, Relation::Below | Relation::AtMost);
    let is_against_constant = is_ordering && (left.terms().is_empty() || right.terms().is_empty());
    let mut offer = |form: Form<W>, source| {
        if is_wanted(&form) {
            found.push(Candidate { form, is_against_constant, kind: Kind::Condition(node, source) });
        }
    };
    if is_ordering {
        offer(left, Source::Left);
        offer(right, Source::Right);
    }
    if !is_against_constant {
        right.minus(&left).into_iter().for_each(|difference| offer(difference, Source::Difference));
    }
    found
}

pub fn of_axiom<W: Integer>(graph: &Graph<W>, symbol: Symbol) -> Option<Candidate<W>> {
    let Axiom { operand, scale, factor, range } = axiom(graph.symbols[symbol as usize].definition)?;
    let form = graph.form(operand).times(scale).plus(&Form::symbol(symbol), factor.negated())?;
    Some(Candidate::new(form, Kind::Axiom(symbol, range)))
}

impl<W: Integer> Solver<'_, W> {
    /// A thorough search takes many more, since an early check of a frame may be the one that covers a long row of accesses.
    pub(super) fn most_mentions(&self) -> usize {
        MAX_MENTIONS * if self.is_thorough { 8 } else { 1 }
    }

    /// The facts about the form's latest symbol, the oldest first.
    pub(super) fn candidates(&mut self, form: &Form<W>, scope: Scope, depth: Depth) -> SmallVec<[Candidate<W>; 4]> {
        let (graph, lead) = (self.graph, form.terms()[form.terms().len() - 1].symbol);
        let (info, mut found) = (&graph.symbols[lead as usize], SmallVec::<[Candidate<W>; 4]>::new());
        let (is_first, is_deep) =
            (depth == Depth::Facts(self.effort), !matches!(depth, Depth::Facts(0) | Depth::Extension));
        if self.effort >= 2 && is_first {
            let joins = self.index.joins(graph, scope).take_while(|&(_, node)| node > info.scope);
            let is_forward = |&(join, _): &(u32, Scope)| !self.graph.is_cyclic(join);
            found.extend(
                joins.take(MAX_JOINS).filter(is_forward).map(|(join, _)| Candidate::new(*form, Kind::Join(join))),
            );
        }
        // A fact about a whole word also tells of its low half.
        for halves in [true, false].into_iter().filter(|&it| !it || (is_low(form) && depth != Depth::Extension)) {
            let mut mentions = self.index.mentions(lead, halves, scope);
            let mut nodes = SmallVec::<[Scope; 8]>::from_iter(mentions.by_ref().take(self.most_mentions()));
            // The first test of a value is often the one that covers a long row of accesses.
            if self.effort > 1 && is_first {
                let rest = Vec::from_iter(mentions.take(MAX_ROW));
                nodes.extend_from_slice(&rest[rest.len().saturating_sub(MAX_JOINS)..]);
            }
            for node in nodes {
                match graph.nodes[node as usize].knowledge {
                    Knowledge::Axiom(symbol) if is_deep => found.extend(of_axiom(graph, symbol)),
                    Knowledge::Join(join) if depth != Depth::Extension => {
                        found.extend(self.index.shared[&join].iter().map(|&it| Candidate::new(it, Kind::Join(join))))
                    }
                    _ => found.extend(of_condition(graph, node, lead)),
                }
            }
        }
        if is_low(form) && is_deep {
            for (extension, sum) in self.compared_extensions(lead, scope) {
                found.extend(of_axiom(graph, extension));
                let sum = sum.without_constant().times(W::LOW);
                found.extend(
                    (self.effort >= 2 && is_first && sum != *form).then(|| Candidate::new(sum, Kind::Lemma(1))),
                );
            }
        }
        found.extend(of_axiom(graph, lead).filter(|_| graph.extended(lead).is_none()));
        // What is known of a dividend's low bits may show that there is no remainder, and a range that a mask clears nothing.
        let is_masked = matches!(info.definition, Definition::Result(Operation::And, ..));
        if self.effort > 2 && is_deep && (graph.is_quotient(lead) || is_masked) {
            let remainder = of_axiom(graph, lead).filter(|it| it.form.terms() != form.terms());
            found.extend(remainder.map(|it| Candidate::new(it.form, Kind::Lemma(0))));
        }
        match info.origin {
            // The axiom of a size mostly says all that is needed.
            Origin::Phi(..) if self.effort < 2 && matches!(info.definition, Definition::Size { .. }) => {}
            Origin::Instruction => {}
            Origin::Phi(join, _) => {
                found.extend(self.is_claimable(form, join, is_first).then(|| Candidate::new(*form, Kind::Join(join))));
                if self.effort > 2 && self.open.is_empty() && is_deep {
                    found.extend(
                        self.relatives(form, join, scope).into_iter().map(|it| Candidate::new(it, Kind::Join(join))),
                    );
                }
            }
            Origin::Counter(join) if self.effort > 0 => {
                let (claims, own) = (self.counter_claims(join, lead), *form);
                for (claim, form) in claims.into_iter().map(|it| (it, self.claims[it as usize].form)) {
                    // In an unrolled loop, each test that is passed raises the least number of trips that are left.
                    let counts_trips = matches!(form.terms(), [it, _] if graph.is_quotient(it.symbol))
                        || (form.terms().len() == 1
                            && form.constant != W::ZERO
                            && factor_of(&form, lead) == -unit(&form).signed()
                            && form.terms() != own.terms());
                    let kind = if is_first && self.effort >= if counts_trips { 2 } else { 3 } {
                        Kind::Lemma(1)
                    } else {
                        Kind::Claim(claim)
                    };
                    found.push(Candidate::new(form, kind));
                }
                if is_first && self.open.is_empty() && (self.effort > 2 || self.is_tested_on_the_way_back(form, join)) {
                    found.push(Candidate::new(*form, Kind::Join(join)));
                }
            }
            Origin::Counter(_) => {}
        }
        if W::BITS > 32
            && !is_low(form)
            && matches!(depth, Depth::Facts(1..))
            && form.terms().len() > 1
            && self.effort > 0
        {
            found.extend(self.lifted_facts(lead, scope).into_iter().map(|lemma| Candidate::new(lemma, Kind::Lemma(0))));
        }
        found.reverse();
        found
    }

    /// The claim for a form at the latest join where paths have met that each know of its symbols.
    pub(super) fn at_latest_meeting(&mut self, form: &Form<W>, scope: Scope) -> Option<Cited<W>> {
        let (graph, lead) = (self.graph, form.terms().last()?.symbol);
        let is_meeting = |&(join, _): &(u32, Scope)| {
            let second = graph.joins[join as usize].arrivals.get(1);
            second.is_some_and(|&it| !graph.arrivals[it as usize].is_retreating)
        };
        let info = &graph.symbols[lead as usize];
        // An instruction's symbol in the scope of a join itself comes after that join.
        let knows = |node: Scope| node > info.scope || (node == info.scope && info.origin != Origin::Instruction);
        let joins = self.index.joins(graph, scope).take_while(|&(_, node)| knows(node));
        let (join, _) = joins.into_iter().find(is_meeting)?;
        let claim = self.claim(join, *form)?;
        Some(self.cite(claim))
    }

    /// Forms that a join may have kept small, though its shape does not say so: the whole word of a low half, and the
    /// difference from each other symbol of the join that has since been compared.
    fn relatives(&self, form: &Form<W>, join: u32, scope: Scope) -> SmallVec<[Form<W>; 4]> {
        let (Some((shape, _)), Some(lead)) = (&self.graph.joins[join as usize].shape, form.terms().last()) else {
            return SmallVec::new();
        };
        let own = Form::symbol(lead.symbol);
        let is_compared = |&other: &Symbol| {
            other != lead.symbol
                && [false, true].iter().any(|&it| self.index.mentions(other, it, scope).next().is_some())
        };
        let others = (shape.first_symbol..).take(shape.phis.len()).filter(is_compared).take(MAX_JOINS);
        let differences = others.filter_map(|other| Some(own.minus(&Form::symbol(other))?.times(unit(form))));
        differences.chain(is_low(form).then_some(own)).collect()
    }

    /// Whether a loop ends with a copy of a check that has let it start.
    fn is_tested_on_the_way_back(&self, form: &Form<W>, join: u32) -> bool {
        let graph = self.graph;
        let arrivals = &graph.joins[join as usize].arrivals;
        [arrivals.first(), arrivals.last()].into_iter().flatten().all(|&arrival| {
            let arrival = &graph.arrivals[arrival as usize];
            let Some(before) = graph.before_join(arrival, form) else { return false };
            let Some(lead) = before.terms().last() else { return !arrival.is_retreating };
            let mut tests = self.index.mentions(lead.symbol, is_low(form), arrival.point.scope).take(2);
            tests.any(|node| of_condition(graph, node, lead.symbol).iter().any(|it| it.form.terms() == before.terms()))
        })
    }

    /// Whether a form has only its latest symbol and what never changes: bases, the lengths of areas, and the
    /// guest's first stack pointer.
    pub(super) fn is_distance(&self, form: &Form<W>) -> bool {
        let is_fixed = |symbol: Symbol| {
            self.graph.is_base_symbol(symbol)
                || symbol == GUEST_STACK_SYMBOL
                || symbol.checked_sub(1).is_some_and(|it| {
                    self.graph.is_base_symbol(it)
                        && matches!(self.graph.symbols[symbol as usize].definition, Definition::Within(_))
                })
        };
        form.terms().len() > 1 && form.terms().iter().rev().skip(1).all(|term| is_fixed(term.symbol))
    }

    /// Whether to ask the join of the form's latest symbol for the form's range.
    fn is_claimable(&self, form: &Form<W>, join: u32, is_first: bool) -> bool {
        let lead = form.terms()[form.terms().len() - 1];
        if form.terms().len() == 1 {
            return lead.factor == unit(form);
        }
        // A location that is like this symbol's had a range of its own before they were related.
        let others = self.graph.joins[join as usize].shape.iter().flat_map(|(shape, _)| &shape.others);
        let is_same = |(_, extent, other): &(u32, Extent, Form<W>)| {
            let scale = if *extent == Extent::Whole { W::ONE } else { W::LOW };
            [scale, scale.negated()]
                .iter()
                .any(|&it| form.plus(other, it).is_some_and(|rest| self.graph.is_base(&rest)))
        };
        let is_distance = self.is_distance(form);
        (self.effort > 1 && is_first) || (self.effort > 0 && (is_distance || others.into_iter().any(is_same)))
    }

    /// A condition's operands are bounded as they were before it, so that no proof depends on itself.
    pub(super) fn evaluate(&mut self, candidate: &Candidate<W>, scope: Scope) -> Cited<W> {
        let (node, source) = match candidate.kind {
            Kind::Condition(node, source) => (node, source),
            Kind::Axiom(symbol, range) => return (Citation::new(Source::Axiom, symbol, [NO_PROOF; 2]), Some(range)),
            Kind::Lemma(depth) => {
                let bound = self.bound(&candidate.form, scope, Depth::Facts(depth));
                return (self.lemma(candidate.form, bound.proof), bound.range);
            }
            Kind::Join(_) | Kind::Claim(_) => {
                let claim = match candidate.kind {
                    Kind::Join(join)
                        if self.graph.join_of(&candidate.form) == Some(join) && !self.graph.is_cyclic(join) =>
                    {
                        self.claim(join, candidate.form)
                    }
                    Kind::Join(join) => self.at_effort(self.lesser_effort(), |this| this.claim(join, candidate.form)),
                    Kind::Claim(claim) => Some(claim),
                    _ => None,
                };
                return match claim {
                    Some(claim) => self.cite(claim),
                    None => (Citation::new(Source::Claim, Citation::VOID, [NO_PROOF; 2]), Some(Interval::ANY)),
                };
            }
        };
        let graph = self.graph;
        let Knowledge::Condition(condition, _) = graph.nodes[node as usize].knowledge else {
            unreachable!("it has been a candidate")
        };
        let (before, gap) = (graph.nodes[node as usize].parent, W::of((condition.relation == Relation::Below).into()));
        let wraps = |it: Bound<W>| it.range.is_some_and(|it| it.high() < it.low || is_vacuous(it));
        let mut side = |value, is_upper| self.side(value, before, is_upper);
        let (operands, range) = match (source, condition.relation) {
            (Source::Left, _) => {
                let right = side(condition.right, true);
                ([right.proof, NO_PROOF], right.range.and_then(|right| right.below(gap)))
            }
            (Source::Right, _) => {
                let left = side(condition.left, false);
                ([left.proof, NO_PROOF], left.range.and_then(|left| left.above(gap)))
            }
            (_, Relation::Equal) => ([NO_PROOF; 2], Some(Interval::exactly(W::ZERO))),
            (_, Relation::Unequal) => {
                let is_counted = graph.is_counted(&candidate.form);
                let difference = self.bound(
                    &candidate.form,
                    before,
                    Depth::Facts(if is_counted { self.effort } else { self.effort.min(1) }),
                );
                ([difference.proof, NO_PROOF], difference.range.and_then(Interval::without_zero))
            }
            _ => {
                let (mut left, mut right) = (side(condition.left, false), side(condition.right, true));
                // A loop's counter may be known only by its distance from the limit.
                if self.effort > 1 && graph.is_counted(&candidate.form) {
                    let [lower, upper] = [condition.left, condition.right].map(|it| graph.form(it));
                    match (wraps(left), wraps(right)) {
                        (false, true) => right = self.by_parts(&upper, (&lower, left), before, right),
                        (true, false) => left = self.by_parts(&lower, (&upper, right), before, left),
                        _ => {}
                    }
                }
                let range = left.range.zip(right.range).and_then(|(left, right)| left.distance_to(right, gap));
                ([left.proof, right.proof], range)
            }
        };
        (Citation::new(source, node, operands), range)
    }

    /// With enough effort, this uses what has been learned of the operands since.
    pub(super) fn by_definition(&mut self, symbol: Symbol, scope: Scope, depth: Depth) -> Cited<W> {
        let info = &self.graph.symbols[symbol as usize];
        let known = if self.effort < 2 { info.scope } else { scope };
        let (operands, range) = match info.definition {
            Definition::Result(operation, a, b) => {
                let (a, b) = (self.operand(a, known), self.operand(b, known));
                ([a.proof, b.proof], a.range.zip(b.range).map(|(a, b)| operation.range(a, b)))
            }
            Definition::Alias(sum) => {
                let sum = self.operand(sum, known);
                ([sum.proof, NO_PROOF], sum.range)
            }
            Definition::Extended(value) => {
                let top = self.bound(&self.graph.form(value).times(W::LOW), scope, depth);
                ([top.proof, NO_PROOF], top.range.map(extended_range))
            }
            Definition::Promised(clause, _) => ([NO_PROOF; 2], Some(self.clauses[clause as usize].promise())),
            plain => ([NO_PROOF; 2], Some(plain_range(plain))),
        };
        (Citation::new(Source::Definition, symbol, operands), range)
    }
}
