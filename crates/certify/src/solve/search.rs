//! One level of the search for a form's range. Each range is worked out exactly as the checker will.

use planish_check::proof::{Source, aligned, is_narrowed};
use planish_check::{Definition, Form, Integer, Interval, Relation, Term};
use smallvec::SmallVec;

use super::facts::{self, Candidate};
use super::{
    ANY, Bound, Citation, Depth, EVERY_PATH, NO_PROOF, ProofId, Solver, Step, factor_of, is_low, is_vacuous, unit,
};
use crate::graph::{Graph, Knowledge, Origin, Scope};

/// A fact and its range.
pub type Cited<W> = (Citation, Option<Interval<W>>);

/// A form without a constant, and the best that is known of it so far.
struct Quest<W> {
    form: Form<W>,
    scope: Scope,
    best: Bound<W>,
    /// Ranges that have only cut a piece out of the middle of the best one. They may yet cut off an end.
    spare: SmallVec<[(Interval<W>, Step<W>); 2]>,
}

/// Whether a form is what the length of an area has beyond a size, which one axiom bounds.
fn is_slack<W: Integer>(graph: &Graph<W>, form: &Form<W>) -> bool {
    let &[length, size] = form.terms() else { return false };
    matches!(graph.symbols[size.symbol as usize].definition, Definition::Size { length: own, .. } if own == length.symbol)
}

impl<W: Integer> Solver<'_, W> {
    pub(super) fn unbounded(form: &Form<W>) -> Bound<W> {
        Bound { range: Some(aligned(form, Interval::ANY)), ..Self::UNBOUNDED }
    }

    /// The usual cases: a recent comparison of this very form with a constant or with a size.
    pub(super) fn at_a_glance(&mut self, form: &Form<W>, scope: Scope, wanted: Interval<W>) -> Option<Bound<W>> {
        let (graph, &Term { symbol, factor }) = (self.graph, form.terms().last()?);
        let nodes = self.index.mentions(symbol, is_low(form), scope).take(2);
        for candidate in nodes.flat_map(|node| facts::of_condition(graph, node, symbol)).collect::<SmallVec<[_; 4]>>() {
            let Some(rest) = form.without_constant().minus(&candidate.form) else { continue };
            let is_direct =
                if candidate.is_against_constant { rest.terms().is_empty() } else { is_slack(graph, &rest) };
            if is_direct && factor_of(&candidate.form, symbol) == factor.signed() {
                let ((fact, range), rest) = (
                    self.narrowed(&candidate, W::ONE, scope, Depth::Unscaled),
                    self.bound(&rest, scope, Depth::Facts(0)),
                );
                let found = range.zip(rest.range).map(|(range, rest)| {
                    aligned(&form.without_constant(), range.plus(rest)).plus(Interval::exactly(form.constant))
                });
                if found.is_none_or(|found| wanted.includes(found)) {
                    let proof = self.add(Step::Multiple { fact, factor: W::ONE, rest: rest.proof })?;
                    return Some(Bound { range: found, proof });
                }
            }
        }
        None
    }

    /// The best upper or lower bound, as an unsigned number, that one comparison with a constant gives of a form.
    pub(super) fn by_constant(&mut self, form: &Form<W>, scope: Scope, is_upper: bool) -> Option<Bound<W>> {
        let (graph, symbol, mut best) = (self.graph, form.terms().last()?.symbol, None::<(W, Citation, Interval<W>)>);
        let nodes = Vec::from_iter(self.index.mentions(symbol, is_low(form), scope).take(facts::MAX_MENTIONS));
        for candidate in nodes.into_iter().flat_map(|node| facts::of_condition(graph, node, symbol)) {
            if candidate.is_against_constant
                && candidate.form.terms() == form.terms()
                && let (fact, Some(range)) = self.narrowed(&candidate, W::ONE, scope, Depth::Unscaled)
            {
                let terms =
                    aligned(&form.without_constant(), range.plus(Interval::exactly(candidate.form.constant.negated())));
                let range = terms.plus(Interval::exactly(form.constant));
                let (least, most) = range.unsigned();
                let room = if is_upper { most } else { !least };
                if range.low <= range.high() && best.is_none_or(|(old, ..)| room < old) {
                    best = Some((room, fact, range));
                }
            }
        }
        let Some((_, fact, range)) = best else {
            return self.by_inequality(form, scope).filter(|_| !is_upper);
        };
        Some(Bound { range: Some(range), proof: self.add(Step::Multiple { fact, factor: W::ONE, rest: NO_PROOF })? })
    }

    /// The range that has all but zero, if the form has been found unequal to that.
    fn by_inequality(&mut self, form: &Form<W>, scope: Scope) -> Option<Bound<W>> {
        let (graph, symbol) = (self.graph, form.terms().last()?.symbol);
        let (node, difference, factor) =
            self.index.mentions(symbol, is_low(form), scope).take(facts::MAX_MENTIONS).find_map(|node| {
                let Knowledge::Condition(condition, _) = graph.nodes[node as usize].knowledge else { return None };
                let difference = graph.form(condition.right).minus(&graph.form(condition.left))?;
                let factor = [W::ONE, W::MAX].into_iter().find(|&it| difference.times(it) == *form)?;
                (condition.relation == Relation::Unequal).then_some((node, difference, factor))
            })?;
        let any = Self::unbounded(&difference.without_constant()).range?.plus(Interval::exactly(difference.constant));
        let whole = aligned(&difference, any.without_zero()?).times(factor);
        let terms = aligned(&form.without_constant(), whole.plus(Interval::exactly(form.constant.negated())));
        let fact = Citation::new(Source::Difference, node, [ANY, NO_PROOF]);
        let proof = self.add(Step::Multiple { fact, factor, rest: NO_PROOF })?;
        Some(Bound { range: Some(terms.plus(Interval::exactly(form.constant))), proof })
    }

    pub(super) fn search(&mut self, form: &Form<W>, scope: Scope, depth: Depth) -> Bound<W> {
        let quest = &mut Quest { form: *form, scope, best: Self::unbounded(form), spare: SmallVec::new() };
        let (graph, &Term { symbol, factor }) = (self.graph, form.terms().last().expect("a constant is not searched"));
        if self.effort == EVERY_PATH {
            quest.best = self.at_effort(1, |this| this.bound_fully(form, scope));
            if let Some(claim) = self.at_latest_meeting(form, scope) {
                self.subtract(quest, claim, W::ONE, &Form::default(), depth);
            }
            return quest.best;
        }
        // The low half of an extension is that of its operand.
        if is_low(form)
            && depth != Depth::Extension
            && let Some(&Term { symbol, factor }) =
                form.terms().iter().rfind(|term| graph.extended(term.symbol).is_some())
            && let Some(axiom) = facts::of_axiom(graph, symbol)
            && let times = W::wrap((factor.signed() / W::LOW.signed()) as u64).negated()
            && let Some(rest) = form.plus(&axiom.form, times.negated())
        {
            let fact = self.narrowed(&axiom, times, scope, depth);
            self.subtract(quest, fact, times, &rest, depth);
            // A product of 64 bits may look like a low form, and have been compared as it is.
            if self.effort < 2 || self.index.mentions(symbol, true, scope).next().is_none() {
                return quest.best;
            }
        }
        if is_slack(graph, form)
            && let Some(axiom) = facts::of_axiom(graph, symbol)
            && axiom.form == *form
        {
            let fact = self.narrowed(&axiom, W::ONE, scope, depth);
            self.subtract(quest, fact, W::ONE, &Form::default(), depth);
            return quest.best;
        }
        self.by_lead(quest, depth);
        let candidates = self.candidates(form, scope, depth);
        let deeper = if let Depth::Facts(depth @ 1..) = depth { Some(Depth::Facts(depth - 1)) } else { None };
        let quotient = |a: i64, b: i64| {
            let times = (a.checked_rem(b)? == 0).then(|| a / b);
            times.filter(|times| depth != Depth::Unscaled || times.unsigned_abs() == 1)
        };
        let spare = if self.effort > 1 { Form::<W>::CAPACITY } else { 2 };
        let is_worthwhile = |rest: &Form<W>| {
            rest.terms().is_empty()
                || (depth != Depth::Unscaled && is_slack(graph, rest))
                || (deeper.is_some() && rest.terms().len() <= form.terms().len() + spare)
        };
        let narrowing = if depth == Depth::Extension { depth } else { deeper.unwrap_or(Depth::Unscaled) };
        for candidate in &candidates {
            let Some(times) = quotient(factor.signed(), factor_of(&candidate.form, symbol)) else { continue };
            let times = W::wrap(times as u64);
            let Some(rest) = form.plus(&candidate.form, times.negated()) else { continue };
            let onward = match candidate.extension(graph) {
                Some(extension) => {
                    Some(Depth::Extension).filter(|_| matches!(rest.terms(), [it] if it.symbol == extension))
                }
                // An alias only gives way to the sum that it stands for, so that costs no depth.
                None if deeper.is_some() && candidate.expands(graph, symbol) => Some(depth),
                None => is_worthwhile(&rest).then(|| deeper.unwrap_or(Depth::Facts(0))),
            };
            if let Some(onward) = onward {
                let fact = self.narrowed(candidate, times, scope, narrowing);
                self.subtract(quest, fact, times, &rest, onward);
            }
        }
        if let Some(deeper) = deeper.filter(|_| self.effort > 1 && is_low(form)) {
            self.by_whole_conditions(quest, deeper);
        }
        if let Some(deeper) = deeper.filter(|_| self.effort > 2) {
            self.by_other_symbols(quest, &candidates, deeper);
        }
        for candidate in candidates.iter().filter(|it| it.may_be_divided() && is_low(&it.form) == is_low(form)) {
            let times =
                quotient(factor_of(&candidate.form, symbol), factor.signed()).filter(|it| it.unsigned_abs() > 1);
            let Some((times, coarse)) = times.map(|it| W::wrap(it as u64)).zip(quest.best.range) else { continue };
            let Some(rest) = candidate.form.plus(form, times.negated()).filter(is_worthwhile) else { continue };
            let (fact, range) = self.narrowed(candidate, times, scope, narrowing);
            // No rule divides a lemma, which is what a join that cannot be reached gives.
            if fact.index == Citation::VOID || fact.source == Source::Lemma || range.is_some_and(is_vacuous) {
                continue;
            }
            let rest = self.bound(&rest, scope, deeper.unwrap_or(Depth::Facts(0)));
            let products = range.zip(rest.range).map(|(range, rest)| range.plus(rest.negated()));
            let range = products.and_then(|products| coarse.given_product(times, products));
            self.refine(
                quest,
                range,
                Step::Fraction { fact, factor: times, coarse: quest.best.proof, rest: rest.proof },
            );
        }
        self.by_low_half(quest, depth);
        for (range, step) in std::mem::take(&mut quest.spare) {
            self.offer(quest, Some(range), step);
        }
        if self.effort > 0 {
            candidates.iter().for_each(|it| self.without_end(quest, it));
        }
        quest.best
    }

    /// Cuts an end off the best range, if the fact says that the form is unequal to it. Later facts may have made it an end.
    fn without_end(&mut self, quest: &mut Quest<W>, candidate: &Candidate<W>) {
        let (Some(node), Some(best)) = (candidate.inequality(self.graph), quest.best.range) else { return };
        let terms = candidate.form.without_constant();
        let Some(sign) = [W::ONE, W::MAX].into_iter().find(|&it| quest.form.times(it) == terms) else { return };
        let constant = candidate.form.constant;
        let before = aligned(&terms, best.times(sign)).plus(Interval::exactly(constant));
        if before.without_zero() == Some(before) {
            return;
        }
        let fact = self.lemma(quest.form, quest.best.proof);
        let Some(proof) = self.add(Step::Multiple { fact, factor: sign, rest: NO_PROOF }) else { return };
        let range = before.without_zero().map(|it| aligned(&candidate.form, it));
        let rest = Form::constant(constant.times(sign).negated());
        let fact = Citation::new(Source::Difference, node, [proof, NO_PROOF]);
        self.subtract(quest, (fact, range), sign, &rest, Depth::Unscaled);
    }

    /// Takes the low halves of conditions on sums of extensions, of which one extends the latest symbol.
    fn by_whole_conditions(&mut self, quest: &mut Quest<W>, depth: Depth) {
        let (graph, form, scope) = (self.graph, quest.form, quest.scope);
        let lead = *form.terms().last().expect("a constant is not searched");
        let of_extension = |(extension, _)| {
            let nodes = self.index.mentions(extension, false, scope);
            nodes.flat_map(move |node| facts::of_condition(graph, node, extension))
        };
        let conditions = self.compared_extensions(lead.symbol, scope).flat_map(of_extension).take(facts::MAX_MENTIONS);
        for candidate in Vec::from_iter(conditions.filter(|it| it.form.terms().len() > 1)) {
            let low = graph.low_half(&candidate.form).without_constant();
            if let Some(times) = [W::LOW, W::LOW.negated()].into_iter().find(|&it| low.times(it) == form)
                && let Some(rest) = form.plus(&candidate.form, times.negated())
            {
                let fact = self.narrowed(&candidate, times, scope, depth);
                self.subtract(quest, fact, times, &rest, depth);
            }
        }
    }

    /// Takes the multiples of facts that leave none of an earlier symbol. The latest one's factor may have wrapped.
    fn by_other_symbols(&mut self, quest: &mut Quest<W>, candidates: &[Candidate<W>], depth: Depth) {
        let form = quest.form;
        let (_, earlier) = form.terms().split_last().expect("a constant is not searched");
        for (candidate, term) in candidates.iter().flat_map(|it| earlier.iter().map(move |term| (it, term))) {
            let (own, other) = (term.factor.signed(), factor_of(&candidate.form, term.symbol));
            if own.checked_rem(other) == Some(0)
                && let times = W::wrap((own / other) as u64)
                && let Some(rest) = form.plus(&candidate.form, times.negated())
                && rest.terms().len() <= form.terms().len()
            {
                let fact = self.narrowed(candidate, times, quest.scope, depth);
                self.subtract(quest, fact, times, &rest, depth);
            }
        }
    }

    /// Tries the definition of a symbol that is alone, and else the range of the latest symbol.
    fn by_lead(&mut self, quest: &mut Quest<W>, depth: Depth) {
        let (form, unit) = (quest.form, unit(&quest.form));
        let &Term { symbol, factor } = form.terms().last().expect("a constant is not searched");
        let alone = Form::symbol(symbol).times(unit);
        if form != alone {
            let own = self.bound(&alone, quest.scope, depth);
            let fact = match unit == W::ONE {
                true => Citation::new(Source::Symbol, symbol, [own.proof, NO_PROOF]),
                false => self.lemma(alone, own.proof),
            };
            let times = W::wrap((factor.signed() / unit.signed()) as u64);
            let rest = form.plus(&alone, times.negated()).expect("it is shorter");
            self.subtract(quest, (fact, own.range.map(|range| aligned(&alone, range))), times, &rest, depth);
        } else if self.graph.symbols[symbol as usize].definition != Definition::Any && depth != Depth::Extension {
            let fact = self.by_definition(symbol, quest.scope, depth);
            self.subtract(quest, fact, unit, &Form::default(), depth);
        }
    }

    /// Tries what 32-bit comparisons have shown, and what is left when extensions of like sums cancel.
    fn by_low_half(&mut self, quest: &mut Quest<W>, depth: Depth) {
        let (graph, form, window) = (self.graph, quest.form, W::LOW.times(W::of(4)));
        let Some(coarse) =
            quest.best.range.filter(|it| W::BITS > 32 && !is_low(&form) && it.span < window && it.span != W::ZERO)
        else {
            return;
        };
        let low = graph.low_half(&form);
        let is_compared = |term: &Term<W>| {
            self.index.mentions(term.symbol, true, quest.scope).next().is_some()
                || (self.effort > 0 && graph.symbols[term.symbol as usize].origin != Origin::Instruction)
                || (self.effort > 0 && self.compared_extensions(term.symbol, quest.scope).next().is_some())
        };
        let is_extension = matches!(form.terms(), [it] if graph.extended(it.symbol).is_some());
        let cancels = low.terms().len() < form.terms().len();
        if !is_extension
            && (cancels
                || (low.terms().last().is_some_and(is_compared) && (self.effort > 0 || form.terms().len() == 1)))
        {
            let top = self.bound(&form.times(W::LOW), quest.scope, depth);
            let range = top.range.and_then(|top| coarse.given_top(W::of(32), top));
            self.refine(quest, range, Step::Halves(quest.best.proof, top.proof));
        }
    }

    /// Improves a form's bound by taking it as a part plus the rest.
    pub(super) fn by_parts(
        &mut self,
        form: &Form<W>,
        (part, own): (&Form<W>, Bound<W>),
        scope: Scope,
        whole: Bound<W>,
    ) -> Bound<W> {
        let moved =
            |bound: Bound<W>, by: W| Bound { range: bound.range.map(|it| it.plus(Interval::exactly(by))), ..bound };
        let quest = &mut Quest {
            form: form.without_constant(),
            scope,
            best: moved(whole, form.constant.negated()),
            spare: SmallVec::new(),
        };
        let Some(rest) = quest.form.minus(part).filter(|it| !it.terms().is_empty() && !part.terms().is_empty()) else {
            return whole;
        };
        let fact = (self.lemma(*part, own.proof), own.range.map(|range| aligned(part, range)));
        self.subtract(quest, fact, W::ONE, &rest, Depth::Facts(self.effort));
        moved(quest.best, form.constant)
    }

    pub(super) fn lemma(&mut self, form: Form<W>, proof: ProofId) -> Citation {
        self.lemmas.push(form);
        Citation::new(Source::Lemma, self.lemmas.len() as u32 - 1, [proof, NO_PROOF])
    }

    fn narrowed(&mut self, candidate: &Candidate<W>, factor: W, scope: Scope, depth: Depth) -> Cited<W> {
        let (mut fact, mut range) = self.evaluate(candidate, scope);
        if is_narrowed(fact.source, factor) {
            let size = W::wrap(factor.signed().unsigned_abs());
            let is_wide =
                |it: Interval<W>| it.span.high_product(size) != W::ZERO || it.span.times(size) > W::MAX / W::of(4);
            // An extension is never negative, and nor is a narrow symbol whose low half is wanted.
            let is_halved = self.effort > 1 && W::BITS > 32 && size == W::LOW && !is_low(&candidate.form);
            let is_signed =
                |it: Interval<W>| (depth == Depth::Extension || is_halved) && it.low < candidate.form.constant;
            let more = match range.is_some_and(|it| is_wide(it) || is_signed(it))
                && (depth != Depth::Extension || self.effort > 1)
            {
                true if depth == Depth::Extension => {
                    self.bound(&candidate.form, self.graph.nodes[fact.index as usize].parent, Depth::Unscaled)
                }
                true => self.bound(&candidate.form, scope, depth),
                false => {
                    let any = Self::unbounded(&candidate.form.without_constant());
                    Bound { range: any.range.map(|it| it.plus(Interval::exactly(candidate.form.constant))), ..any }
                }
            };
            (fact.narrowing, range) = (more.proof, range.zip(more.range).and_then(|(range, more)| range.meet(more)));
        }
        (fact, range.map(|range| aligned(&candidate.form, range)))
    }

    /// Takes `factor` times a fact from the form, which leaves `rest`.
    fn subtract(&mut self, quest: &mut Quest<W>, (fact, range): Cited<W>, factor: W, rest: &Form<W>, depth: Depth) {
        let part = range.map(|range| range.times(factor));
        if fact.index == Citation::VOID
            || part.is_some_and(|part| part == Interval::ANY || (is_low(&quest.form) && is_vacuous(part)))
            || quest.best.range.is_none()
        {
            return;
        }
        let rest = self.bound(rest, quest.scope, depth);
        let range = part.zip(rest.range).map(|(part, rest)| aligned(&quest.form, part.plus(rest)));
        self.offer(quest, range, Step::Multiple { fact, factor, rest: rest.proof });
    }

    fn offer(&mut self, quest: &mut Quest<W>, range: Option<Interval<W>>, step: Step<W>) {
        let both =
            quest.best.range.zip(range).and_then(|(best, range)| best.meet(range)).map(|it| aligned(&quest.form, it));
        // A number with only its sign bit has two ranges, and a comparison has given the one that goes on to be of use.
        let is_signed_pair = |it: &Interval<W>| (it.low, it.span, it.ones) == (W::SIGN, W::SIGN, W::SIGN);
        if range.filter(is_signed_pair).is_some() && both.is_some_and(|it| it.span == W::SIGN) {
            quest.best = self.add(step).map_or(quest.best, |proof| Bound { range, proof });
            return;
        }
        let gains = |old: Interval<W>| both.is_none_or(|both| both.span < old.span || both.ones != old.ones);
        if quest.best.range.is_some_and(gains) {
            // The old range may have a hole that the new one lacks.
            if let Some((old, both)) = quest.best.range.zip(both).filter(|_| self.effort > 0)
                && !old.includes(both)
            {
                let fact = self.lemma(quest.form, quest.best.proof);
                quest.spare.push((old, Step::Multiple { fact, factor: W::ONE, rest: NO_PROOF }));
            }
            let own = self.add(step);
            let proof =
                if both == range { own } else { own.and_then(|own| self.add(Step::Meet(quest.best.proof, own))) };
            quest.best = proof.map_or(quest.best, |proof| Bound { range: both, proof });
        }
        if let (Some(range), Some(best)) = (range, quest.best.range)
            && self.effort > 0
            && !range.includes(Interval { ones: range.ones, ..best })
        {
            quest.spare.push((range, step));
        }
    }

    /// Takes a step that builds on the best proof so far, unless it gains nothing.
    fn refine(&mut self, quest: &mut Quest<W>, range: Option<Interval<W>>, step: Step<W>) {
        let range = range.map(|range| aligned(&quest.form, range));
        if range != quest.best.range
            && let Some(proof) = self.add(step)
        {
            quest.best = Bound { range, proof };
        }
    }
}
