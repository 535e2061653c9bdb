//! Shows that a path cannot be taken, which proves any goal on it. The optimizer may have known that, and left the code.

use planish_check::proof::Source;
use planish_check::{Form, Integer, Interval};

use super::facts::{Candidate, of_whole_condition};
use super::{ANY, Bound, Citation, NO_PROOF, ProofId, Solver, Step};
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
            Knowledge::Join(join) => self.index.shared.get(&join)?.clone().into_iter().find_map(|form| {
                self.settle(2, |this| this.refute_form(&form, scope).or_else(|| this.refute_join(join, &form)))
            }),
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
        self.by_empty_range(*form, bound.proof)
    }

    /// Where no edge can be taken, a join may claim two ranges that have nothing in common.
    fn refute_join(&mut self, join: u32, form: &Form<W>) -> Option<ProofId> {
        let (None, proofs) = self.on_edges(join, form, |_| true) else { return None };
        let [a, b] = [W::ZERO, W::SIGN].map(|only| {
            let claim = self.state(join, *form, Interval::exactly(only), proofs.clone())?;
            let fact = Citation::new(Source::Claim, claim, [NO_PROOF; 2]);
            self.add(Step::Multiple { fact, factor: W::ONE, rest: NO_PROOF })
        });
        let both = self.add(Step::Meet(a?, b?))?;
        self.by_empty_range(*form, both)
    }

    fn by_empty_range(&mut self, form: Form<W>, proof: ProofId) -> Option<ProofId> {
        let fact = self.lemma(form, proof);
        self.add(Step::Multiple { fact, factor: W::ZERO, rest: ANY })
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
