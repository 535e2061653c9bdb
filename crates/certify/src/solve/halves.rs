//! Carries what is known of 32-bit numbers over to the whole words that extend them.

use planish_check::{Form, Integer, Symbol};
use smallvec::SmallVec;

use super::facts::{MAX_MENTIONS, of_condition};
use super::{Solver, factor_of, is_low};
use crate::graph::{Knowledge, Origin, Scope};

const MAX_LEMMAS: usize = 8;

impl<W: Integer> Solver<'_, W> {
    fn extension_at(&self, node: Scope) -> Option<(Symbol, Form<W>)> {
        let Knowledge::Axiom(extension) = self.graph.nodes[node as usize].knowledge else { return None };
        Some((extension, self.graph.extended(extension)?))
    }

    /// The latest extensions of sums with this symbol.
    fn extensions(&self, symbol: Symbol, scope: Scope) -> impl Iterator<Item = (Symbol, Form<W>)> {
        self.index.extensions(symbol, scope).take(MAX_MENTIONS).filter_map(|node| self.extension_at(node))
    }

    pub(super) fn compared_extensions(&self, symbol: Symbol, scope: Scope) -> impl Iterator<Item = (Symbol, Form<W>)> {
        let nodes = self.index.compared_extensions(symbol, scope).take(self.most_mentions());
        nodes
            .filter_map(|node| self.extension_at(node))
            .filter(move |&(it, _)| self.index.mentions(it, false, scope).next().is_some())
    }

    /// A form of whole words with the same low half. Each sum in it gives way to an extension, that of `lead` first.
    fn lift(&self, mut low: Form<W>, lead: (Symbol, Form<W>), scope: Scope) -> Option<Form<W>> {
        let mut lifted = Form::default();
        while let Some(&term) = low.terms().last() {
            let is_part = |(_, sum): &(Symbol, Form<W>)| {
                sum.terms().last().is_some_and(|it| {
                    it.symbol == term.symbol && term.factor.signed().checked_rem(it.factor.signed()) == Some(0)
                })
            };
            let info = &self.graph.symbols[term.symbol as usize];
            let is_plain = info.is_narrow || matches!(info.origin, Origin::Counter(_));
            let is_within =
                |sum: &Form<W>| sum.terms().len() > 1 && sum.terms().iter().all(|it| low.terms().contains(it));
            let others = self
                .extensions(term.symbol, scope)
                .filter(|(_, sum)| if is_plain { is_within(sum) } else { sum.terms().len() <= low.terms().len() });
            let best = Some(lead)
                .filter(is_part)
                .or_else(|| others.filter(is_part).min_by_key(|it| (it.1.terms().len(), it.1.constant != W::ZERO)));
            let (symbol, sum) = best.unwrap_or((term.symbol, Form::symbol(term.symbol)));
            let times = W::wrap((term.factor.signed() / factor_of(&sum, term.symbol)) as u64);
            (low, lifted) =
                (low.plus(&sum, times.negated())?.map(W::shortened), lifted.plus(&Form::symbol(symbol), times)?);
        }
        Some(lifted)
    }

    /// Forms with this symbol, whose low halves are those of facts. They may be as small in all their bits.
    pub(super) fn lifted_facts(&mut self, symbol: Symbol, scope: Scope) -> SmallVec<[Form<W>; 4]> {
        let (graph, own) = (self.graph, Form::symbol(symbol));
        let (sum, mut found) = (graph.extended(symbol).unwrap_or(own), SmallVec::<[Form<W>; 4]>::new());
        let Some(root) = sum.terms().last().map(|term| term.symbol) else { return found };
        let claims = match graph.symbols[root as usize].origin {
            Origin::Counter(join) => self.counter_claims(join, root),
            _ => SmallVec::new(),
        };
        let conditions =
            self.index.mentions(root, true, scope).take(MAX_MENTIONS).flat_map(|node| of_condition(graph, node, root));
        let facts = claims.into_iter().map(|it| self.claims[it as usize].form).chain(conditions.map(|it| it.form));
        let relations = facts
            .filter(|it| is_low(it) && it.terms().len() > 1)
            .map(|it| it.map(|top| W::wrap((top.signed() >> 32) as u64)));

        let siblings = self.compared_extensions(root, scope).filter(|&(other, _)| other != symbol);
        let siblings = siblings
            .filter_map(|(other, its_sum)| Form::symbol(other).minus(&self.lift(its_sum, (symbol, sum), scope)?));
        let unwrapped = self
            .lift(sum, (root, Form::default()), scope)
            .filter(|_| sum != own)
            .into_iter()
            .chain([sum.without_constant()]);
        let unwrapped = unwrapped.filter_map(|parts| own.minus(&parts));
        for form in siblings.chain(unwrapped).chain(relations.filter_map(|it| self.lift(it, (symbol, sum), scope))) {
            if factor_of(&form, symbol) != 0
                && form.terms().len() > 1
                && !found.contains(&form)
                && found.len() < MAX_LEMMAS
            {
                found.push(form);
            }
        }
        found
    }
}
