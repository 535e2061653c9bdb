//! The facts that may help to bound a form.

use planish_check::proof::{Source, axiom, plain_range};
use planish_check::{Definition, Form, Range, Relation, Symbol};
use smallvec::SmallVec;

use super::{Citation, NO_PROOF, Solver};
use crate::graph::{Graph, Knowledge, Origin, Scope};

/// How many nodes that mention a symbol are tried, and how many of the joins since a form's latest symbol.
const MAX_MENTIONS: usize = 32;
const MAX_JOINS: usize = 3;

/// A fact whose range has not been worked out.
pub struct Candidate {
    pub form: Form,
    pub is_against_constant: bool,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Condition(Scope, Source),
    Axiom(Symbol, Range),
    /// One that this join could claim.
    Join(u32),
    Claim(u32),
}

impl Candidate {
    /// Whether it says what sum the symbol stands for.
    pub fn expands(&self, graph: &Graph, symbol: Symbol) -> bool {
        matches!((self.kind, graph.symbols[symbol as usize].definition), (Kind::Axiom(own, _), Definition::Alias(_)) if own == symbol)
    }
}

fn candidate(form: Form, kind: Kind) -> Candidate {
    Candidate { form, is_against_constant: false, kind }
}

/// What a node says of a symbol, if it is a condition.
pub fn of_condition(graph: &Graph, node: Scope, symbol: Symbol) -> SmallVec<[Candidate; 2]> {
    let mut found = SmallVec::new();
    let Knowledge::Condition(condition, _) = graph.nodes[node as usize].knowledge else { return found };
    let (left, right) = (graph.form(condition.left), graph.form(condition.right));
    let is_against_constant = left.terms().is_empty() || right.terms().is_empty();
    let is_ordering = matches!(condition.relation, Relation::Below | Relation::AtMost);
    let mut offer = |form: Form, source| {
        if form.terms().iter().any(|term| term.symbol == symbol) {
            found.push(Candidate {
                form,
                is_against_constant: is_against_constant && is_ordering,
                kind: Kind::Condition(node, source),
            });
        }
    };
    if is_ordering {
        offer(left, Source::Left);
        offer(right, Source::Right);
    }
    if !is_ordering || !is_against_constant {
        right.minus(&left).into_iter().for_each(|difference| offer(difference, Source::Difference));
    }
    found
}

fn of_axiom(graph: &Graph, symbol: Symbol) -> Option<Candidate> {
    let (operand, factor, range) = axiom(graph.symbols[symbol as usize].definition)?;
    Some(candidate(graph.form(operand).plus(&Form::symbol(symbol), factor.wrapping_neg())?, Kind::Axiom(symbol, range)))
}

impl Solver<'_> {
    /// The facts about the form's latest symbol, the oldest first.
    pub(super) fn candidates(&mut self, form: &Form, scope: Scope, depth: u8) -> SmallVec<[Candidate; 4]> {
        let (graph, lead) = (self.graph, form.terms()[form.terms().len() - 1].symbol);
        let (info, mut found) = (&graph.symbols[lead as usize], SmallVec::<[Candidate; 4]>::new());
        if self.effort >= 2 && depth == self.effort {
            let joins = self.index.joins(graph, scope).take_while(|&(_, node)| node > info.scope);
            let is_forward = |&(join, _): &(u32, Scope)| !self.is_cyclic(join);
            found.extend(joins.take(MAX_JOINS).filter(is_forward).map(|(join, _)| candidate(*form, Kind::Join(join))));
        }
        for node in self.index.mentions(lead, scope).take(MAX_MENTIONS) {
            match graph.nodes[node as usize].knowledge {
                Knowledge::Axiom(symbol) => found.extend(of_axiom(graph, symbol).filter(|_| depth > 0)),
                Knowledge::Join(join) => {
                    found.extend(self.index.shared[&join].iter().map(|&it| candidate(it, Kind::Join(join))))
                }
                _ => found.extend(of_condition(graph, node, lead)),
            }
        }
        match info.origin {
            Origin::Instruction => found.extend(of_axiom(graph, lead)),
            Origin::Phi(join, _) => {
                let is_alone = *form == Form::symbol(lead);
                let is_related = form.terms().len() > 1 && self.effort > 1 && depth == self.effort;
                found.extend((is_alone || is_related).then(|| candidate(*form, Kind::Join(join))));
                // A location that is like this symbol's had a range of its own before they were related.
                if self.effort > 0 && form.terms().len() > 1 && !is_related {
                    let others = graph.joins[join as usize].shape.iter().flat_map(|(shape, _)| &shape.others);
                    let is_same = |other: &Form| {
                        [1, u32::MAX]
                            .iter()
                            .any(|&sign| form.plus(other, sign).is_some_and(|rest| graph.is_base(&rest)))
                    };
                    found.extend(
                        others.flat_map(|(_, other)| other).any(is_same).then(|| candidate(*form, Kind::Join(join))),
                    );
                }
            }
            Origin::Counter(join) if self.effort > 0 => {
                let claims = self.counter_claims(join, lead);
                found.extend(claims.into_iter().map(|it| candidate(self.claims[it as usize].form, Kind::Claim(it))));
            }
            Origin::Counter(_) => {}
        }
        found.reverse();
        found
    }

    /// A condition's operands are bounded as they were before it, so that no proof depends on itself.
    pub(super) fn evaluate(&mut self, candidate: &Candidate) -> (Citation, Option<Range>) {
        let cite = |source, index, operands| Citation { source, index, operands, narrowing: NO_PROOF };
        let (node, source) = match candidate.kind {
            Kind::Condition(node, source) => (node, source),
            Kind::Axiom(symbol, range) => return (cite(Source::Axiom, symbol, [NO_PROOF; 2]), Some(range)),
            Kind::Join(_) | Kind::Claim(_) => {
                let claim = match candidate.kind {
                    Kind::Join(join) => self.at_effort(self.lesser_effort(), |this| this.claim(join, candidate.form)),
                    Kind::Claim(claim) => Some(claim),
                    _ => None,
                };
                let range = claim.map_or(Range::ANY, |claim| self.claims[claim as usize].range);
                return (cite(Source::Claim, claim.unwrap_or(0), [NO_PROOF; 2]), Some(range));
            }
        };
        let graph = self.graph;
        let Knowledge::Condition(condition, _) = graph.nodes[node as usize].knowledge else {
            unreachable!("it has been a candidate")
        };
        let (before, gap) = (graph.nodes[node as usize].parent, u32::from(condition.relation == Relation::Below));
        let mut side = |value| self.operand(value, before);
        let (operands, range) = match (source, condition.relation) {
            (Source::Left, _) => {
                let right = side(condition.right);
                ([right.proof, NO_PROOF], right.range.and_then(|right| right.below(gap)))
            }
            (Source::Right, _) => {
                let left = side(condition.left);
                ([left.proof, NO_PROOF], left.range.and_then(|left| left.above(gap)))
            }
            (_, Relation::Equal) => ([NO_PROOF; 2], Some(Range::exactly(0))),
            (_, Relation::Unequal) => {
                let difference = self.bound(&candidate.form, before, self.effort.min(1));
                ([difference.proof, NO_PROOF], difference.range.and_then(Range::without_zero))
            }
            _ => {
                let (left, right) = (side(condition.left), side(condition.right));
                (
                    [left.proof, right.proof],
                    left.range.zip(right.range).and_then(|(left, right)| left.distance_to(right, gap)),
                )
            }
        };
        (cite(source, node, operands), range)
    }

    /// With enough effort, this uses what has been learned of the operands since.
    pub(super) fn by_definition(&mut self, symbol: Symbol, scope: Scope) -> (Citation, Option<Range>) {
        let info = &self.graph.symbols[symbol as usize];
        let scope = if self.effort < 2 { info.scope } else { scope };
        let mut operand = |value| self.operand(value, scope);
        let (operands, range) = match info.definition {
            Definition::Result(operation, a, b) => {
                let (a, b) = (operand(a), operand(b));
                ([a.proof, b.proof], a.range.zip(b.range).map(|(a, b)| operation.range(a, b)))
            }
            Definition::Alias(sum) => {
                let sum = operand(sum);
                ([sum.proof, NO_PROOF], sum.range)
            }
            Definition::Promised(clause, _) => ([NO_PROOF; 2], Some(self.clauses[clause as usize])),
            plain => ([NO_PROOF; 2], Some(plain_range(plain))),
        };
        (Citation { source: Source::Definition, index: symbol, operands, narrowing: NO_PROOF }, range)
    }
}
