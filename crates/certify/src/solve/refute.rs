//! Shows that a path cannot be taken, which proves any goal on it. The optimizer may have known that, and left the code.

use planish_check::Integer;

use super::facts::of_whole_condition;
use super::{ANY, ProofId, Solver, Step};
use crate::graph::{Knowledge, Scope};

/// How many of the latest nodes are looked at for a contradiction.
const MAX_NODES: usize = 96;

impl<W: Integer> Solver<'_, W> {
    pub(super) fn refute(&mut self, scope: Scope) -> Option<ProofId> {
        let graph = self.graph;
        let path = std::iter::successors(Some(scope), |&node| (node > 0).then(|| graph.nodes[node as usize].parent));
        path.take(MAX_NODES).find_map(|node| match graph.nodes[node as usize].knowledge {
            Knowledge::Join(join) => self.refute_join(join, scope),
            _ => self.refute_condition(node, scope),
        })
    }

    fn refute_join(&mut self, join: u32, scope: Scope) -> Option<ProofId> {
        self.index.shared.get(&join)?.clone().into_iter().find_map(|form| {
            let bound = Some(self.settle(2, |this| this.bound_fully(&form, scope))).filter(|it| it.range.is_none())?;
            let fact = self.lemma(form, bound.proof);
            self.add(Step::Multiple { fact, factor: W::ZERO, rest: ANY })
        })
    }

    fn refute_condition(&mut self, node: Scope, scope: Scope) -> Option<ProofId> {
        of_whole_condition(self.graph, node).into_iter().find_map(|candidate| {
            let ((mut fact, range), more) =
                self.settle(2, |this| (this.evaluate(&candidate, scope), this.bound_fully(&candidate.form, scope)));
            if range.zip(more.range).and_then(|(range, more)| range.meet(more)).is_some() {
                return None;
            }
            // A factor of 0 takes the second proof of the fact, and leaves the goal's form as the rest.
            fact.narrowing = more.proof;
            self.add(Step::Multiple { fact, factor: W::ZERO, rest: ANY })
        })
    }
}
