//! Shows that a path cannot be taken, which proves any goal on it. The optimizer may have known that, and left the code.

use planish_check::proof::Source;
use planish_check::{Form, Integer, Interval};

use super::facts::{Candidate, of_whole_condition};
use super::search::Cited;
use super::{ANY, Bound, Citation, Claim, NO_PROOF, ProofId, Solver, Step};
use crate::graph::{Arrival, Knowledge, Scope};

/// How many of the latest nodes are looked at for a contradiction: before a goal, and before an edge into a join.
const MAX_NODES: usize = 96;
const MAX_EDGE_NODES: usize = 4;

impl<'g, W: Integer> Solver<'g, W> {
    fn path(&self, scope: Scope) -> impl Iterator<Item = Scope> + use<'g, W> {
        let graph = self.graph;
        std::iter::successors(Some(scope), |&node| (node > 0).then(|| graph.nodes[node as usize].parent))
    }

    pub(super) fn refute(&mut self, scope: Scope) -> Option<ProofId> {
        let graph = self.graph;
        self.path(scope).take(MAX_NODES).find_map(|node| match graph.nodes[node as usize].knowledge {
            Knowledge::Join(join) => self
                .index
                .shared
                .get(&join)?
                .clone()
                .into_iter()
                .find_map(|form| self.settle(2, |this| this.refute_form(&form, scope))),
            _ => of_whole_condition(graph, node)
                .into_iter()
                .find_map(|candidate| self.settle(2, |this| this.refute_condition(&candidate, scope))),
        })
    }

    /// A thorough search leaves out an edge whose last conditions cannot hold.
    pub(super) fn unless_refuted(&mut self, bound: Bound<W>, arrival: &Arrival) -> Bound<W> {
        let (graph, scope) = (self.graph, arrival.point.scope);
        if !self.is_thorough || self.effort < 2 || bound.range.is_none() {
            return bound;
        }
        let own = self.path(scope).take_while(|&node| node > graph.joins[arrival.join as usize].declared.scope);
        let mut facts = own.take(MAX_EDGE_NODES).flat_map(|node| of_whole_condition(graph, node));
        let proof = self.at_effort(1, |this| facts.find_map(|it| this.refute_condition(&it, scope)));
        proof.map_or(bound, |proof| Bound { range: None, proof })
    }

    fn refute_form(&mut self, form: &Form<W>, scope: Scope) -> Option<ProofId> {
        let bound = Some(self.bound_fully(form, scope)).filter(|it| it.range.is_none())?;
        let fact = self.lemma(*form, bound.proof);
        self.add(Step::Multiple { fact, factor: W::ZERO, rest: ANY })
    }

    /// Where no edge can be taken, a join may claim two ranges that have nothing in common.
    pub(super) fn cite(&mut self, claim: u32) -> Cited<W> {
        let Claim { join, form, range, is_absurd, .. } = self.claims[claim as usize];
        let cite = |claim| Citation::new(Source::Claim, claim, [NO_PROOF; 2]);
        let mut contradict = || {
            let other =
                self.state(join, form, Interval::exactly(W::SIGN), self.claims[claim as usize].proofs.clone())?;
            let [a, b] =
                [claim, other].map(|it| self.add(Step::Multiple { fact: cite(it), factor: W::ONE, rest: NO_PROOF }));
            let both = self.add(Step::Meet(a?, b?))?;
            Some((self.lemma(form, both), None))
        };
        is_absurd.then(&mut contradict).flatten().unwrap_or((cite(claim), Some(range)))
    }

    fn refute_condition(&mut self, candidate: &Candidate<W>, scope: Scope) -> Option<ProofId> {
        let ((mut fact, range), more) = (self.evaluate(candidate, scope), self.bound_fully(&candidate.form, scope));
        if range.zip(more.range).and_then(|(range, more)| range.meet(more)).is_some() {
            return None;
        }
        // A factor of 0 takes the second proof of the fact, and leaves the goal's form as the rest.
        fact.narrowing = more.proof;
        self.add(Step::Multiple { fact, factor: W::ZERO, rest: ANY })
    }
}
