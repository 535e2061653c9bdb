//! Guesses what holds on every trip round a loop, and proves it by induction.

use planish_check::{Form, Integer, Interval, Relation, Symbol};
use smallvec::SmallVec;

use super::claims::{hull, hull_of};
use super::{Depth, ProofId, Solver, factor_of, is_low, is_vacuous, unit};
use crate::graph::{Knowledge, Origin, Scope};

/// How many conditions on a counter are taken as possible exit tests.
const MAX_TESTS: usize = 6;
const MAX_UNROLLED: u64 = 16;
const LARGE_STEP: u64 = 1 << 12;
const MAX_COUNTED_TRIPS: u32 = 24;
/// How many values that flow round a loop to one symbol are looked at.
const MAX_SOURCES: usize = 64;
/// How often a guess is stretched to fit the back edges, before it is widened.
const STRETCHES: usize = 3;

/// A form's range on the edges that enter a loop.
struct Entry<W> {
    join: u32,
    form: Form<W>,
    range: Interval<W>,
    proofs: SmallVec<[ProofId; 4]>,
}

/// What a loop's tests suggest of its counter.
#[derive(Default)]
struct Guesses<W> {
    /// The forms that should fall toward zero.
    falling: Vec<Form<W>>,
    /// Those that are to be widened, each with how far.
    rising: Vec<(Form<W>, W)>,
}

fn low_zeros<W: Integer>(bits: W) -> W {
    !bits & bits.minus(W::ONE)
}

/// A widened range goes no further, so that its multiples and sums seldom wrap.
pub fn far<W: Integer>() -> W {
    W::SIGN / W::of(2)
}

impl<W: Integer> Solver<'_, W> {
    fn entry(&mut self, join: u32, form: Form<W>) -> Option<Entry<W>> {
        let (range, proofs) = self.on_edges(join, &form, |is_retreating| !is_retreating);
        let range = range.unwrap_or(Interval::exactly(W::ZERO));
        (!is_vacuous(range)).then_some(Entry { join, form, range, proofs })
    }

    /// Assumes the guess, and keeps it as a claim if the back edges bear it out. Returns that, and what they give.
    fn attempt(&mut self, entry: &Entry<W>, guess: Interval<W>) -> (bool, Interval<W>) {
        let claim = self.state(entry.join, entry.form, guess, entry.proofs.clone());
        let Some(claim) = claim.filter(|&claim| self.claims[claim as usize].range.includes(entry.range)) else {
            return (false, Interval::ANY);
        };
        let (kept, level) = (self.reconsider(), self.open.len() - 1);
        self.open[level].claims.push(claim);
        let (back, proofs) = self.on_edges(entry.join, &entry.form, |is_retreating| is_retreating);
        let holds = back.is_none_or(|back| self.claims[claim as usize].range.includes(back));
        self.claims[claim as usize].proofs.extend(proofs);
        if !holds {
            self.open[level].claims.pop();
            self.forget_dependents(kept);
        }
        (holds, hull_of(Some(entry.range), back).expect("the first is there"))
    }

    /// Tries the guess, and then a few that each include what the back edges gave. Returns the last of those.
    fn stretch(&mut self, entry: &Entry<W>, mut guess: Interval<W>) -> Result<(), Interval<W>> {
        for _ in 0..STRETCHES {
            match self.attempt(entry, guess) {
                (true, _) => return Ok(()),
                (false, found) => {
                    // A form that only rises or only falls keeps one end, which the way back may show only once that is assumed.
                    let (grown, ends) = (hull(guess, found), |low: W, high: W, ones| {
                        Interval { low, span: high.minus(low), ones }.tightened()
                    });
                    let halves = [ends(grown.low, guess.high(), grown.ones), ends(guess.low, grown.high(), grown.ones)];
                    let has_spread = grown.low != guess.low && grown.high() != guess.high() && !is_vacuous(grown);
                    if has_spread && halves.into_iter().any(|half| self.attempt(entry, half).0) {
                        return Ok(());
                    }
                    guess = grown;
                }
            }
        }
        Err(guess)
    }

    /// Tries ranges that go far in one direction, and narrows the first that holds.
    fn widen(&mut self, entry: &Entry<W>, is_rising: bool, reach: W, zeros: W) {
        let (low, high) = (entry.range.low, entry.range.high());
        let ends = match is_rising {
            true => [low.plus(reach), W::MAX, W::MAX_LENGTH].map(|end| (low, end)),
            false => [high.minus(reach), W::ZERO, W::SIGN].map(|end| (end, high)),
        };
        let mut guesses = ends.map(|(low, high)| Interval { low, span: high.minus(low), ones: !zeros }.tightened());
        // A loop may end because its counter wraps, long before it has gone far.
        if self.is_thorough {
            guesses.sort_by_key(|guess| guess.span);
        }
        let room = self.is_distance(&entry.form).then(|| Interval::between(W::ZERO, W::MAX_LENGTH));
        for guess in guesses.into_iter().chain(room) {
            if let (true, found) = self.attempt(entry, guess) {
                let level = self.open.len() - 1;
                let wide = self.open[level].claims.pop().expect("it has just been added");
                if found == guess || !self.attempt(entry, found).0 {
                    self.open[level].claims.push(wide);
                    self.reconsider();
                }
                return;
            }
        }
    }

    /// For a form whose latest symbol is one that the loop assigns.
    pub(super) fn induct_on_phis(&mut self, join: u32, form: Form<W>) {
        if self.is_thorough
            && let Some(claim) = self.claim_of_web(join, &form)
        {
            self.open.last_mut().expect("an induction is open").claims.push(claim);
            self.reconsider();
            if self.claims[claim as usize].range.span < far() {
                return;
            }
        }
        let Some(entry) = self.entry(join, form) else { return };
        let is_own =
            |symbol: Symbol| matches!(self.graph.symbols[symbol as usize].origin, Origin::Phi(own, _) if own == join);
        let guess = match *form.terms() {
            [term] if term.factor == unit(&form) && is_own(term.symbol) => {
                self.assigned(term.symbol, term.factor, entry.range)
            }
            _ => Interval::ANY,
        };
        let is_good = self.attempt(&entry, guess).0;
        let is_counted = self.graph.is_counted(&form);
        if is_good && guess.span < far() && !self.is_thorough {
            return;
        }
        if self.effort < 2 && !self.is_distance(&form) && !is_counted {
            _ = self.effort > 0 && self.stops_at_limit(&entry, unit(&form).minus(W::ONE));
            return;
        }
        if let Err(grown) = self.stretch(&entry, entry.range)
            && !self.stops_at_limit(&entry, low_zeros(grown.ones))
        {
            self.widen(&entry, grown.high() != entry.range.high(), far(), low_zeros(grown.ones));
        }
    }

    /// Tries a range that ends just short of a constant which the form is found unequal to on a way back.
    fn stops_at_limit(&mut self, entry: &Entry<W>, zeros: W) -> bool {
        let graph = self.graph;
        let limit = |&arrival: &u32| {
            let arrival = Some(&graph.arrivals[arrival as usize]).filter(|it| it.is_retreating)?;
            let before = graph.before_join(arrival, &entry.form)?;
            let before = if is_low(&before) {
                graph.low_half(&before.map(|it| it.shift_right(W::of(32)))).times(W::LOW)
            } else {
                before
            };
            let mut tests = self
                .index
                .mentions(before.terms().last()?.symbol, is_low(&before), arrival.point.scope)
                .take(MAX_TESTS);
            tests.find_map(|node| match graph.nodes[node as usize].knowledge {
                Knowledge::Condition(it, _) if it.relation == Relation::Unequal => {
                    let limit = before.minus(&graph.form(it.left).minus(&graph.form(it.right))?)?.as_constant()?;
                    Some((limit, before.minus(&entry.form).and_then(|step| step.as_constant())))
                }
                _ => None,
            })
        };
        let Some((limit, stride)) =
            graph.joins[entry.join as usize].arrivals.iter().rev().take(MAX_TESTS).find_map(limit)
        else {
            return false;
        };
        let by_stride = stride.map(|stride| low_zeros(stride | entry.range.ones)).filter(|&it| it > zeros);
        by_stride.into_iter().chain([zeros]).any(|zeros| self.stops_short(entry, limit, zeros))
    }

    fn stops_short(&mut self, entry: &Entry<W>, limit: W, zeros: W) -> bool {
        let (step, ones) = (zeros.plus(W::ONE), !zeros);
        let ends = [(entry.range.low, limit.minus(step)), (limit.plus(step), entry.range.high())];
        let guesses = ends.map(|(low, high)| Interval { low, span: high.minus(low), ones }.tightened());
        guesses.into_iter().min_by_key(|it| it.span).is_some_and(|guess| self.attempt(entry, guess).0)
    }

    /// The hull of `start` and of every value but its own that flows to the symbol, with nothing assumed of it.
    fn assigned(&mut self, phi: Symbol, unit: W, start: Interval<W>) -> Interval<W> {
        let (graph, mut all, mut phis) = (self.graph, start, vec![phi]);
        let Origin::Phi(own, _) = graph.symbols[phi as usize].origin else { unreachable!("the caller has looked") };
        let (first, mut next) = (graph.joins[own as usize].old_symbols, 0);
        while let Some(&symbol) = phis.get(next) {
            let Origin::Phi(join, _) = graph.symbols[symbol as usize].origin else {
                unreachable!("only those are listed")
            };
            let arrivals = graph.joins[join as usize].arrivals.iter().map(|&arrival| &graph.arrivals[arrival as usize]);
            for arrival in arrivals.filter(|arrival| !arrival.is_dead && (arrival.is_retreating || next > 0)) {
                let Some(form) = graph.before_join(arrival, &Form::symbol(symbol).times(unit)) else {
                    return Interval::ANY;
                };
                let scope = arrival.point.scope;
                let copied = form
                    .terms()
                    .first()
                    .map(|term| term.symbol)
                    .filter(|&it| form == Form::symbol(it).times(unit) && it >= first);
                match copied.filter(|&it| matches!(graph.symbols[it as usize].origin, Origin::Phi(..))) {
                    Some(other) if phis.contains(&other) => {}
                    Some(other)
                        if phis.len() < MAX_SOURCES
                            && self.bound(&form, scope, Depth::Facts(0)).range.is_some_and(|it| it.span >= far()) =>
                    {
                        phis.push(other);
                    }
                    _ => all = hull_of(Some(all), self.bound_fully(&form, scope).range).unwrap_or(all),
                }
                if is_vacuous(all) {
                    return all;
                }
            }
            next += 1;
        }
        all
    }

    /// What can be claimed of a loop's counter. Each test of it gives guesses: that the distance to its limit never goes
    /// far below zero, nor the trips that a guard has worked out from that distance, and that the tested value is bounded.
    pub(super) fn induct_on_counter(&mut self, join: u32, counter: Symbol) {
        if self.is_thorough {
            self.count_trips(join, counter);
        }
        let Guesses { falling, rising } = self.guesses(join, counter);
        let zeros =
            |entry: &Entry<W>| low_zeros(entry.range.ones) & low_zeros(W::wrap(factor_of(&entry.form, counter) as u64));
        for form in falling {
            let Some(entry) = self.entry(join, form) else { continue };
            let (low, high) = (entry.range.low, entry.range.high());
            let low = if high < low { low } else { W::ZERO };
            _ = self.stretch(&entry, Interval { low, span: high.minus(low), ones: !zeros(&entry) }.tightened());
        }
        for (form, reach) in rising {
            let Some(entry) = self.entry(join, form) else { continue };
            self.widen(&entry, factor_of(&form, counter) > 0, reach, zeros(&entry));
        }
    }

    /// Tries each small number of trips in turn. That needs no guess about why the loop ends.
    fn count_trips(&mut self, join: u32, counter: Symbol) {
        let Some(entry) = self.entry(join, Form::symbol(counter)) else { return };
        self.at_effort(1, |this| {
            (0..=MAX_COUNTED_TRIPS).any(|most| this.attempt(&entry, Interval::between(W::ZERO, W::of(most))).0)
        });
    }

    fn first_way_back(&self, join: u32) -> Option<Scope> {
        let mut arrivals = self.graph.joins[join as usize].arrivals.iter().map(|&it| &self.graph.arrivals[it as usize]);
        arrivals.find(|arrival| arrival.is_retreating).map(|arrival| arrival.point.scope)
    }

    /// The conditions on a counter that lead round the loop: those before the first back edge, or else before any.
    fn tests(&self, join: u32, counter: Symbol) -> Vec<Scope> {
        let graph = self.graph;
        let Some(back) = self.first_way_back(join) else { return Vec::new() };
        let is_condition = |&node: &Scope| matches!(graph.nodes[node as usize].knowledge, Knowledge::Condition(..));
        let mut tests = Vec::from_iter([true, false].into_iter().flat_map(|it| self.index.mentions(counter, it, back)));
        tests.sort_unstable();
        // Copies of one test may have met again.
        if !tests.iter().all(is_condition) || self.is_thorough {
            let elsewhere =
                [true, false].into_iter().flat_map(|it| self.index.all_mentions(counter, it).take(8 * MAX_TESTS));
            tests.extend(elsewhere.filter(|&node| node < back));
        }
        tests
    }

    fn guesses(&self, join: u32, counter: Symbol) -> Guesses<W> {
        let (graph, data, mut guesses) = (self.graph, &self.graph.joins[join as usize], Guesses::<W>::default());
        let Guesses { falling, rising } = &mut guesses;
        let is_affine =
            |form: &Form<W>| form.terms().iter().all(|term| term.symbol < data.old_symbols || term.symbol == counter);
        // An unrolled loop tests the same distance several times, a few steps apart.
        let is_copy = |a: &Form<W>, b: &Form<W>| {
            let steps = a.constant.minus(b.constant).signed().unsigned_abs() / factor_of(b, counter).unsigned_abs();
            a.terms() == b.terms() && steps <= if self.is_thorough { 0 } else { MAX_UNROLLED }
        };
        let (mut largest_step, mut counts_low) = (1, false);
        let tests = self.tests(join, counter);
        // The last is the likeliest to end the loop, however many checks come before it.
        let last = tests.iter().copied().max();
        for node in tests {
            let Knowledge::Condition(condition, _) = graph.nodes[node as usize].knowledge else { continue };
            let (left, right) = (graph.form(condition.left), graph.form(condition.right));
            let is_ordering = matches!(condition.relation, Relation::Below | Relation::AtMost);
            let distance = match right.minus(&left).filter(is_affine) {
                Some(distance) if factor_of(&distance, counter) < 0 && condition.relation != Relation::Equal => {
                    distance
                }
                Some(distance) if factor_of(&distance, counter) > 0 && condition.relation == Relation::Unequal => {
                    distance.times(W::MAX)
                }
                // A test of the sign ends the loop when the value wraps.
                Some(distance) if factor_of(&distance, counter) > 0 && is_ordering && right.terms().is_empty() => left,
                Some(distance) if factor_of(&distance, counter) > 0 && is_ordering && left.terms().is_empty() => {
                    right.offset(unit(&right)).times(W::MAX)
                }
                // Whatever it is compared with, a value that stays above something has not passed zero.
                None if condition.relation == Relation::Below
                    && is_affine(&right)
                    && factor_of(&right, counter) < 0 =>
                {
                    right
                }
                _ => continue,
            };
            let is_crowded_out = (rising.len() >= MAX_TESTS || falling.len() > 3 * MAX_TESTS) && Some(node) != last;
            if is_crowded_out || falling.iter().any(|other| is_copy(other, &distance)) {
                continue;
            }
            largest_step = largest_step.max(factor_of(&distance, counter).unsigned_abs() / unit(&distance).into());
            counts_low |= is_low(&distance);
            if let [term] = distance.terms()
                && distance.constant.signed() >= 0
            {
                let trips = distance.constant / term.factor.negated();
                falling.push(Form::symbol(counter).times(W::MAX).offset(trips).times(unit(&distance)));
            }
            falling.push(distance);
            falling.extend(self.trips_left(&distance, counter, data.declared.scope));
            let value = if factor_of(&left, counter) != 0 { left } else { right };
            let is_new = rising.iter().all(|(other, _)| other.terms() != value.terms());
            rising.extend((is_new && is_affine(&value) && value.terms() != distance.terms()).then_some((value, far())));
        }
        // With 64-bit words, a bounds check may be all that ends the loop.
        if let Some(back) = self.first_way_back(join).filter(|_| self.is_thorough) {
            let checked = self.compared_extensions(counter, back).map(|(_, sum)| sum.times(W::LOW)).filter(is_affine);
            for address in checked.take(MAX_TESTS) {
                if factor_of(&address, counter) < 0 { falling.push(address) } else { rising.push((address, far())) }
            }
        }
        let (own, reach) = (Form::symbol(counter), far::<W>() / W::wrap(largest_step));
        // A test of a large multiple seldom is the one that ends the loop.
        if largest_step > LARGE_STEP {
            rising.push((own.times(if counts_low { W::LOW } else { W::ONE }), far::<W>() / W::wrap(LARGE_STEP)));
        }
        match counts_low || (W::BITS > 32 && falling.is_empty()) {
            true => _ = rising.splice(0..0, [(own.times(W::LOW), reach), (own, W::of(u32::MAX - 1))]),
            false => rising.insert(0, (own, reach)),
        }
        guesses
    }

    /// The forms that count a distance in whole steps, by a quotient that was computed before the loop or an exact one.
    fn trips_left(&self, distance: &Form<W>, counter: Symbol, before: Scope) -> SmallVec<[Form<W>; 2]> {
        let (graph, step) = (self.graph, factor_of(distance, counter).unsigned_abs());
        let start = distance.plus(&Form::symbol(counter), W::wrap(step)).expect("it is shorter");
        let by_quotient = |node: Scope| {
            let Knowledge::Axiom(quotient) = graph.nodes[node as usize].knowledge else { return None };
            let (dividend, divisor) = graph.division(quotient).map(|(dividend, divisor)| (dividend, divisor.into()))?;
            let is_distance = dividend.terms() == start.terms() && divisor > 1 && step.is_multiple_of(divisor);
            let skipped = start.constant.minus(dividend.constant).signed().div_euclid(divisor.max(1) as i64);
            Form::symbol(quotient)
                .offset(W::wrap(skipped as u64))
                .plus(&Form::symbol(counter), W::wrap(step / divisor).negated())
                .filter(|_| is_distance)
        };
        let mut mentions =
            start.terms().last().into_iter().flat_map(|lead| self.index.mentions(lead.symbol, false, before).take(32));
        let mut found = SmallVec::from_iter(mentions.find_map(by_quotient));
        let factors = distance.terms().iter().map(|term| term.factor).chain([distance.constant]);
        let gcd = |mut a: u64, mut b: u64| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a
        };
        let common = factors.map(|it| it.signed().unsigned_abs()).fold(0, gcd) / unit(distance).into();
        if let Ok(common @ 2..) = i32::try_from(common) {
            found.push(distance.map(|it| W::wrap((it.signed() / i64::from(common)) as u64)));
        }
        found
    }
}
