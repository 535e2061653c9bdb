//! Finds a range for a form at a join: the hull of its ranges on the edges. At the head of a cycle that is an induction.

use planish_check::{Form, Integer, Interval, Symbol};
use smallvec::SmallVec;

use super::{Answer, Depth, Key, MAX_NESTING, NO_PROOF, ProofId, Solver, WORK_PER_ATTEMPT, is_vacuous};

/// Each induction repeats those inside it, so few may be under way at once.
const MAX_OPEN: usize = 4;
/// How many claims may wait for each other, beyond one for each join.
const MAX_POSTPONED: usize = 64;
/// In a mask of open inductions, this stands for the claims that are postponed.
pub const WAITING: u64 = 1 << 63;
/// The most effort for a counter's claims.
const COUNTER_EFFORT: u8 = 2;

pub struct Claim<W> {
    pub join: u32,
    pub form: Form<W>,
    pub range: Interval<W>,
    /// For each of the join's arrivals.
    pub proofs: SmallVec<[ProofId; 4]>,
    /// Whether the proofs show that no edge can be taken, so that the range is arbitrary.
    pub is_absurd: bool,
}

/// An induction that is under way.
pub struct Open<W> {
    key: Key<W>,
    join: u32,
    /// What may be assumed of the key so far.
    pub claims: SmallVec<[u32; 4]>,
    /// The answers that must be forgotten when that changes.
    pub dependents: Vec<(Key<W>, u8)>,
}

/// The bits of a range that are zero, beyond those that its ends show.
pub fn excess_zeros<W: Integer>(range: Interval<W>) -> W {
    let plain = Interval { ones: W::MAX, ..range };
    !range.ones & if plain.high() < plain.low { W::MAX } else { plain.high().smear() }
}

/// The range that the checker will read.
fn as_written<W: Integer>(range: Interval<W>) -> Interval<W> {
    Interval { ones: !excess_zeros(range), ..range }.tightened()
}

/// The least range that includes both.
pub fn hull<W: Integer>(a: Interval<W>, b: Interval<W>) -> Interval<W> {
    let from = |a: Interval<W>, b: Interval<W>| {
        let end = Some(b.low.minus(a.low).plus(b.span)).filter(|&end| end >= b.span).unwrap_or(W::MAX);
        Interval { low: a.low, span: a.span.max(end), ones: a.ones | b.ones }
    };
    let found = [from(a, b), from(b, a)].into_iter().min_by_key(|range| range.span).expect("there are two").tightened();
    if found.includes(a) && found.includes(b) { found } else { Interval::masked(a.ones | b.ones) }
}

pub fn hull_of<W: Integer>(a: Option<Interval<W>>, b: Option<Interval<W>>) -> Option<Interval<W>> {
    a.zip(b).map(|(a, b)| hull(a, b)).or(a).or(b)
}

impl<W: Integer> Solver<'_, W> {
    /// The claims for a key: those so far if its induction is open.
    fn claims_for(&mut self, key: Key<W>, join: u32) -> SmallVec<[u32; 4]> {
        if let Some(level) = self.open.iter().position(|open| open.key == key) {
            self.consulted |= 1 << level;
            return self.open[level].claims.clone();
        }
        if !self.memo.contains_key(&(key, self.effort)) && self.work > 0 {
            // An induction does not start inside one on the same loop or a later one, or each would repeat the other.
            let is_misplaced = self.graph.is_cyclic(join)
                && self.open.first().is_some_and(|open| open.join >= join)
                && !self.is_copied_to_open(key);
            let is_due = self.nesting == 0 && self.postponed.last().is_some_and(|it| it.0 == key);
            let is_postponed = is_misplaced || self.nesting >= MAX_NESTING / 2;
            // Two loops may ask each other for ever new forms.
            let is_runaway = self.postponed.len() >= MAX_POSTPONED + self.graph.joins.len();
            if !is_due && (self.waiting.contains(&key) || (is_postponed && is_runaway)) {
                self.consulted |= WAITING;
                return SmallVec::new();
            }
            if is_postponed {
                self.waiting.insert(key);
                self.postponed.push((key, self.effort));
                self.work = 0;
            }
        }
        let cite = |this: &mut Self| {
            let claims = match key {
                Key::Counters { counter, .. } => {
                    this.inducting(key, join, |this| this.induct_on_counter(join, counter))
                }
                Key::Claim { form, .. } if this.graph.is_cyclic(join) => {
                    this.inducting(key, join, |this| this.induct_on_phis(join, form))
                }
                Key::Claim { form, .. } => {
                    let (range, proofs) = this.on_edges(join, &form, |_| true);
                    let claim = this.state(join, form, range.unwrap_or(Interval::exactly(W::ZERO)), proofs);
                    claim.into_iter().inspect(|&it| this.claims[it as usize].is_absurd = range.is_none()).collect()
                }
                Key::Bound { .. } => unreachable!("it is not a claim's key"),
            };
            this.cited.extend(&claims[..]);
            Answer::Claims((this.cited.len() - claims.len()) as u32, claims.len() as u32)
        };
        match self.remembered(key, cite) {
            Some(Answer::Claims(first, count)) => self.cited[first as usize..][..count as usize].into(),
            _ => SmallVec::new(),
        }
    }

    /// Whether the innermost induction's symbol takes the value of this one, as when two change places on each trip.
    fn is_copied_to_open(&self, key: Key<W>) -> bool {
        let (Key::Claim { join, form }, Some(&Open { key: Key::Claim { form: outer, .. }, .. })) =
            (key, self.open.last())
        else {
            return false;
        };
        let mut arrivals = self.graph.joins[join as usize].arrivals.iter().map(|&it| &self.graph.arrivals[it as usize]);
        [form, outer].iter().all(|it| self.graph.join_of(it) == Some(join))
            && arrivals.any(|it| self.graph.before_join(it, &outer) == Some(form))
    }

    pub(super) fn claim(&mut self, join: u32, form: Form<W>) -> Option<u32> {
        self.claims_for(Key::Claim { join, form }, join).last().copied()
    }

    pub(super) fn counter_claims(&mut self, join: u32, counter: Symbol) -> SmallVec<[u32; 4]> {
        self.at_effort(self.effort.clamp(1, COUNTER_EFFORT + u8::from(self.is_thorough)), |this| {
            this.claims_for(Key::Counters { join, counter }, join)
        })
    }

    /// Each answer is final, even if it has had to do without one that waited for it.
    pub(super) fn find_postponed(&mut self) {
        while let Some(&(key @ (Key::Claim { join, .. } | Key::Counters { join, .. }), effort)) = self.postponed.last()
        {
            let waiting = self.postponed.len();
            (self.effort, self.work) = (effort, WORK_PER_ATTEMPT);
            self.claims_for(key, join);
            if self.postponed.len() == waiting {
                let answer = self.memo.get(&(key, effort)).map_or(Answer::Claims(0, 0), |&(answer, _)| answer);
                self.provisional.drain(..).for_each(|key| _ = self.memo.remove(&key));
                self.memo.insert((key, effort), (answer, 0));
                self.postponed.pop();
                self.waiting.remove(&key);
            }
        }
        self.consulted = 0;
    }

    /// The hull of a form on those edges of a join that are chosen by whether they are retreating, and their proofs.
    pub(super) fn on_edges(
        &mut self,
        join: u32,
        form: &Form<W>,
        is_chosen: impl Fn(bool) -> bool,
    ) -> (Option<Interval<W>>, SmallVec<[ProofId; 4]>) {
        let (graph, mut all, mut proofs) = (self.graph, None, SmallVec::new());
        // A guard's quotient is two facts away from a counter.
        let depth = Depth::Facts(if graph.is_counted(form) { self.effort.max(2) } else { self.effort });
        let arrivals = graph.joins[join as usize].arrivals.iter().map(|&arrival| &graph.arrivals[arrival as usize]);
        for arrival in arrivals.filter(|arrival| is_chosen(arrival.is_retreating)) {
            self.total_work = self.total_work.saturating_sub(1);
            let Some(before) = graph.before_join(arrival, form).filter(|_| !all.is_some_and(is_vacuous)) else {
                return (Some(Interval::ANY), proofs);
            };
            let bound = (!arrival.is_dead).then(|| {
                let bound = self.bound(&before, arrival.point.scope, depth);
                self.unless_refuted(bound, arrival)
            });
            proofs.push(bound.map_or(NO_PROOF, |bound| bound.proof));
            all = hull_of(all, bound.and_then(|bound| bound.range));
        }
        (all, proofs)
    }

    /// Makes a claim, unless it says nothing.
    pub(super) fn state(
        &mut self,
        join: u32,
        form: Form<W>,
        range: Interval<W>,
        proofs: SmallVec<[ProofId; 4]>,
    ) -> Option<u32> {
        let range = Some(as_written(range)).filter(|written| !is_vacuous(*written) && written.includes(range))?;
        self.claims.push(Claim { join, form, range, proofs, is_absurd: false });
        Some(self.claims.len() as u32 - 1)
    }

    /// Opens an induction while `prove` runs, and returns the claims that it leaves.
    fn inducting(&mut self, key: Key<W>, join: u32, prove: impl FnOnce(&mut Self)) -> SmallVec<[u32; 4]> {
        if self.open.len() == MAX_OPEN {
            self.consulted |= 1 << (MAX_OPEN - 1);
            return SmallVec::new();
        }
        self.open.push(Open { key, join, claims: SmallVec::new(), dependents: Vec::new() });
        prove(self);
        self.forget_dependents(0);
        self.consulted &= !(1 << (self.open.len() - 1));
        self.open.pop().expect("it is still the last").claims
    }

    /// Forgets the answers that have looked at the innermost induction, but for the first `kept`.
    pub(super) fn forget_dependents(&mut self, kept: usize) {
        let open = self.open.last_mut().expect("an induction is open");
        open.dependents.drain(kept..).for_each(|key| _ = self.memo.remove(&key));
    }

    /// Forgets the answers that one more claim could improve, and returns how many are left. With little effort, the
    /// inner loops are not proved again.
    pub(super) fn reconsider(&mut self) -> usize {
        let (open, keeps_loops) = (self.open.last_mut().expect("an induction is open"), self.effort < 2);
        open.dependents.retain(|key| {
            let is_kept = keeps_loops
                && matches!(key.0, Key::Claim { join, .. } | Key::Counters { join, .. } if self.graph.is_cyclic(join));
            if !is_kept {
                self.memo.remove(key);
            }
            is_kept
        });
        open.dependents.len()
    }
}
