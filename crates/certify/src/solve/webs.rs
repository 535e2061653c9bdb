//! Claims one range for all the symbols of joins that are only copied to each other, as two buffers are that change places
//! in nested loops. An induction on any one of them would need the others' first.

use planish_check::proof::Source;
use planish_check::{Form, Integer, Symbol};
use smallvec::SmallVec;

use super::claims::hull_of;
use super::loops::far;
use super::{Citation, Depth, NO_PROOF, ProofId, Solver, Step, unit};
use crate::graph::{Origin, Scope};

const MAX_WEB: usize = 32;

/// What an edge gives a symbol of the web.
enum Input {
    /// The symbol at this position in the web.
    Member(usize),
    Bounded(ProofId),
}

impl<W: Integer> Solver<'_, W> {
    fn is_bounded_by_conditions(&mut self, form: &Form<W>, scope: Scope) -> bool {
        let bound = self.at_effort(0, |this| this.bound(form, scope, Depth::Facts(1)));
        bound.range.is_none_or(|range| range.span < far())
    }

    /// Gives the claim for `form`, if that is one symbol of the join and has a web.
    pub(super) fn claim_of_web(&mut self, join: u32, form: &Form<W>) -> Option<u32> {
        let (graph, unit) = (self.graph, unit(form));
        let as_phi = |form: &Form<W>| {
            let symbol =
                form.terms().first().map(|it| it.symbol).filter(|&it| *form == Form::symbol(it).times(unit))?;
            if let Origin::Phi(join, _) = graph.symbols[symbol as usize].origin { Some((symbol, join)) } else { None }
        };
        let mut web: Vec<(Symbol, u32)> = vec![as_phi(form).filter(|it| it.1 == join)?];
        let (mut inputs, mut range) = (Vec::<Vec<Input>>::new(), None);
        while let Some(&(symbol, join)) = web.get(inputs.len()) {
            let mut own = Vec::new();
            for arrival in graph.joins[join as usize].arrivals.iter().map(|&it| &graph.arrivals[it as usize]) {
                let before = graph.before_join(arrival, &Form::symbol(symbol).times(unit))?;
                own.push(match as_phi(&before) {
                    _ if arrival.is_dead => Input::Bounded(NO_PROOF),
                    Some(phi) if let Some(position) = web.iter().position(|&it| it == phi) => Input::Member(position),
                    // One that a check has bounded on the way may have had any value at its own join.
                    Some(phi)
                        if web.len() < MAX_WEB && !self.is_bounded_by_conditions(&before, arrival.point.scope) =>
                    {
                        web.push(phi);
                        Input::Member(web.len() - 1)
                    }
                    _ => {
                        let bound = self.bound_fully(&before, arrival.point.scope);
                        range = hull_of(range, bound.range);
                        Input::Bounded(bound.proof)
                    }
                });
            }
            inputs.push(own);
        }
        let (range, first) = (range.filter(|_| web.len() > 1)?, self.claims.len() as u32);
        for (&(symbol, join), inputs) in web.iter().zip(inputs) {
            let proof = |input| match input {
                Input::Bounded(proof) => Some(proof),
                Input::Member(position) => {
                    let fact = Citation::new(Source::Claim, first + position as u32, [NO_PROOF; 2]);
                    self.add(Step::Multiple { fact, factor: W::ONE, rest: NO_PROOF })
                }
            };
            let proofs: SmallVec<_> = inputs.into_iter().map(proof).collect::<Option<_>>()?;
            self.state(join, Form::symbol(symbol).times(unit), range, proofs)?;
        }
        Some(first)
    }
}
