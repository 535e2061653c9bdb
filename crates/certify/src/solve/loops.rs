//! Guesses what holds on every trip round a loop, and proves it by induction.

use planish_check::proof::axiom;
use planish_check::{Form, Range, Relation, Symbol, Term};
use smallvec::SmallVec;

use super::claims::{hull, hull_of};
use super::{ProofId, Solver};
use crate::graph::{Knowledge, Origin, Scope};

/// How many conditions on a counter are taken as possible exit tests.
const MAX_TESTS: usize = 6;
/// How many values that flow round a loop to one symbol are looked at.
const MAX_SOURCES: usize = 64;
/// How often a guess is stretched to fit the back edges, before it is widened.
const STRETCHES: usize = 3;
/// A widened range goes no further, so that its multiples and sums seldom wrap.
const FAR: u32 = 1 << 30;

/// A form's range on the edges that enter a loop.
struct Entry {
    join: u32,
    form: Form,
    range: Range,
    proofs: SmallVec<[ProofId; 4]>,
}

fn factor_of(form: &Form, symbol: Symbol) -> i32 {
    form.terms().iter().find(|term| term.symbol == symbol).map_or(0, |term| term.factor as i32)
}

fn low_zeros(bits: u32) -> u32 {
    !bits & bits.wrapping_sub(1)
}

impl Solver<'_> {
    fn entry(&mut self, join: u32, form: Form) -> Option<Entry> {
        let (range, proofs) = self.on_edges(join, &form, |is_retreating| !is_retreating);
        let range = range.unwrap_or(Range::exactly(0));
        (range != Range::ANY).then_some(Entry { join, form, range, proofs })
    }

    /// Assumes the guess, and keeps it as a claim if the back edges bear it out. Returns that, and what they give.
    fn attempt(&mut self, entry: &Entry, guess: Range) -> (bool, Range) {
        let claim = self.state(entry.join, entry.form, guess, entry.proofs.clone());
        let Some(claim) = claim.filter(|&claim| self.claims[claim as usize].range.includes(entry.range)) else {
            return (false, Range::ANY);
        };
        self.forget_dependents();
        let level = self.open.len() - 1;
        self.open[level].claims.push(claim);
        let (back, proofs) = self.on_edges(entry.join, &entry.form, |is_retreating| is_retreating);
        let holds = back.is_none_or(|back| self.claims[claim as usize].range.includes(back));
        self.claims[claim as usize].proofs.extend(proofs);
        if !holds {
            self.open[level].claims.pop();
            self.forget_dependents();
        }
        (holds, hull_of(Some(entry.range), back).expect("the first is there"))
    }

    /// Tries the guess, and then a few that each include what the back edges gave. Returns the last of those.
    fn stretch(&mut self, entry: &Entry, mut guess: Range) -> Result<(), Range> {
        for _ in 0..STRETCHES {
            match self.attempt(entry, guess) {
                (true, _) => return Ok(()),
                (false, found) => guess = hull(guess, found),
            }
        }
        Err(guess)
    }

    /// Tries ranges that go far in one direction, and narrows the first that holds.
    fn widen(&mut self, entry: &Entry, is_rising: bool, reach: u32, zeros: u32) {
        let (low, high) = (entry.range.low, entry.range.high());
        let ends = match is_rising {
            true => [low.wrapping_add(reach), u32::MAX, i32::MAX as u32].map(|end| (low, end)),
            false => [high.wrapping_sub(reach), 0, i32::MIN as u32].map(|end| (end, high)),
        };
        for (low, high) in ends {
            let guess = Range { low, span: high.wrapping_sub(low), ones: !zeros }.tightened();
            if let (true, found) = self.attempt(entry, guess) {
                let level = self.open.len() - 1;
                let wide = self.open[level].claims.pop().expect("it has just been added");
                if found == guess || !self.attempt(entry, found).0 {
                    self.open[level].claims.push(wide);
                    self.forget_dependents();
                }
                return;
            }
        }
    }

    /// For a form whose latest symbol is one that the loop assigns.
    pub(super) fn induct_on_phis(&mut self, join: u32, form: Form) {
        let Some(entry) = self.entry(join, form) else { return };
        let guess = match *form.terms() {
            [Term { symbol, factor: 1 }] if matches!(self.graph.symbols[symbol as usize].origin, Origin::Phi(own, _) if own == join) => {
                self.assigned(symbol, entry.range)
            }
            _ => Range::ANY,
        };
        let is_good = self.attempt(&entry, guess).0;
        if self.effort < 2 || (is_good && guess.span < FAR) {
            return;
        }
        if let Err(grown) = self.stretch(&entry, entry.range) {
            self.widen(&entry, grown.high() != entry.range.high(), FAR, low_zeros(grown.ones));
        }
    }

    /// The hull of `start` and of every value but its own that flows to the symbol, with nothing assumed of it.
    fn assigned(&mut self, phi: Symbol, start: Range) -> Range {
        let (graph, mut all, mut phis) = (self.graph, start, vec![phi]);
        let mut next = 0;
        while let Some(&symbol) = phis.get(next) {
            let Origin::Phi(join, _) = graph.symbols[symbol as usize].origin else {
                unreachable!("only those are listed")
            };
            let arrivals = graph.joins[join as usize].arrivals.iter().map(|&arrival| &graph.arrivals[arrival as usize]);
            for arrival in arrivals.filter(|arrival| !arrival.is_dead && (arrival.is_retreating || next > 0)) {
                let Some(form) = graph.before_join(arrival, &Form::symbol(symbol)) else { return Range::ANY };
                let copied =
                    form.terms().first().map(|term| term.symbol).filter(|&it| form == Form::symbol(it) && it >= phi);
                match copied.filter(|&it| matches!(graph.symbols[it as usize].origin, Origin::Phi(..))) {
                    Some(other) if phis.contains(&other) => {}
                    Some(other)
                        if phis.len() < MAX_SOURCES
                            && self.bound(&form, arrival.point.scope, 0).range.is_some_and(|it| it.span >= FAR) =>
                    {
                        phis.push(other);
                    }
                    _ => {
                        all =
                            hull_of(Some(all), self.bound(&form, arrival.point.scope, self.effort).range).unwrap_or(all)
                    }
                }
                if all == Range::ANY {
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
        let (falling, rising) = self.guesses(join, counter);
        for form in falling {
            let Some(entry) = self.entry(join, form) else { continue };
            let zeros = low_zeros(entry.range.ones) & low_zeros(factor_of(&form, counter) as u32);
            let (low, high) = (entry.range.low, entry.range.high());
            let low = if high < low { low } else { 0 };
            _ = self.stretch(&entry, Range { low, span: high.wrapping_sub(low), ones: !zeros }.tightened());
        }
        for (form, reach) in rising {
            let (Some(entry), step) = (self.entry(join, form), factor_of(&form, counter)) else { continue };
            self.widen(&entry, step > 0, reach, low_zeros(entry.range.ones) & low_zeros(step as u32));
        }
    }

    /// The forms that should fall toward zero, and those that are to be widened, each with how far.
    fn guesses(&self, join: u32, counter: Symbol) -> (Vec<Form>, Vec<(Form, u32)>) {
        let (graph, mut falling, mut tested) = (self.graph, Vec::<Form>::new(), Vec::<(Form, u32)>::new());
        let data = &graph.joins[join as usize];
        let arrivals = || data.arrivals.iter().map(|&arrival| &graph.arrivals[arrival as usize]);
        let Some(back) = arrivals().find(|arrival| arrival.is_retreating) else { return (falling, tested) };
        let is_affine =
            |form: &Form| form.terms().iter().all(|term| term.symbol < data.old_symbols || term.symbol == counter);
        let tests = Vec::from_iter(self.index.mentions(counter, back.point.scope));
        let mut largest_step = 1;
        for &node in tests.iter().rev() {
            let Knowledge::Condition(condition, _) = graph.nodes[node as usize].knowledge else { continue };
            let (left, right) = (graph.form(condition.left), graph.form(condition.right));
            let distance = match right.minus(&left).filter(is_affine) {
                Some(distance) if factor_of(&distance, counter) < 0 && condition.relation != Relation::Equal => {
                    distance
                }
                Some(distance) if factor_of(&distance, counter) > 0 && condition.relation == Relation::Unequal => {
                    left.minus(&right).expect("it is the opposite")
                }
                _ => continue,
            };
            if tested.len() == MAX_TESTS || falling.iter().any(|other| other.terms() == distance.terms()) {
                continue;
            }
            let step = factor_of(&distance, counter).unsigned_abs();
            largest_step = largest_step.max(step);
            falling.push(distance);
            falling.extend(self.trips_left(&distance, counter, data.declared.scope));
            let value = if factor_of(&left, counter) != 0 { left } else { right };
            let is_new = tested.iter().all(|(other, _)| other.terms() != value.terms());
            tested.extend((is_new && is_affine(&value) && value.terms() != distance.terms()).then_some((value, FAR)));
        }
        tested.insert(0, (Form::symbol(counter), FAR / largest_step));
        (falling, tested)
    }

    /// The forms that count a distance in whole steps, by a quotient that was computed before the loop or an exact one.
    fn trips_left(&self, distance: &Form, counter: Symbol, before: Scope) -> SmallVec<[Form; 2]> {
        let (graph, step) = (self.graph, factor_of(distance, counter).unsigned_abs());
        let start = distance.plus(&Form::symbol(counter), step).expect("it is shorter");
        let by_quotient = |node: Scope| {
            let Knowledge::Axiom(quotient) = graph.nodes[node as usize].knowledge else { return None };
            let (dividend, divisor, _) = axiom(graph.symbols[quotient as usize].definition)?;
            let is_distance =
                graph.form(dividend).terms() == start.terms() && divisor > 1 && step.is_multiple_of(divisor);
            Form::symbol(quotient).plus(&Form::symbol(counter), (step / divisor).wrapping_neg()).filter(|_| is_distance)
        };
        let mut mentions =
            start.terms().last().into_iter().flat_map(|lead| self.index.mentions(lead.symbol, before).take(32));
        let mut found = SmallVec::from_iter(mentions.find_map(by_quotient));
        let magnitudes = distance
            .terms()
            .iter()
            .map(|term| term.factor)
            .chain([distance.constant])
            .map(|it| (it as i32).unsigned_abs());
        let gcd = |mut a: u32, mut b: u32| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a
        };
        if let Ok(unit @ 2..) = i32::try_from(magnitudes.fold(0, gcd)) {
            let divided =
                |sum: Form, term: &Term| sum.plus(&Form::symbol(term.symbol), (term.factor as i32 / unit) as u32);
            found.extend(
                distance.terms().iter().try_fold(Form::constant((distance.constant as i32 / unit) as u32), divided),
            );
        }
        found
    }
}
