//! Proves goals, on demand and backward from each.
//!
//! To bound a form, the search takes its latest symbol, and tries that symbol's own range and each fact that mentions
//! it. A fact may leave a rest, which is bounded in turn, up to a depth. Most goals follow from one condition, so the
//! *effort*, which is that depth, starts at 0.

mod claims;
mod facts;
mod index;
mod loops;

use planish_check::proof::{MAX_DEPTH, Source, is_narrowed};
use planish_check::{Form, MAX_LENGTH, Range, Term, Value};
use rustc_hash::FxHashMap;

pub use self::claims::{Claim, excess_zeros};
use self::claims::{Open, WAITING};
use self::facts::Candidate;
use self::index::Index;
use crate::graph::{Goal, Graph, Origin, Scope};

const MAX_EFFORT: u8 = 3;
/// Like a depth of 0, for a search that takes no multiple of a fact. One that does may start such a search.
const UNSCALED: u8 = u8::MAX;
/// How many forms may be searched for one goal at one effort, and for a function, beyond so many for each goal.
const WORK_PER_ATTEMPT: u32 = 20_000;
const WORK_PER_GOAL: u64 = 400;
const SPARE_WORK: u64 = 400_000;
/// Bounds the search's own stack.
const MAX_NESTING: u32 = 160;
/// A proof is written as a tree, so one that shares its parts could be huge.
const MAX_PROOF_STEPS: u32 = 1000;

/// An index into [`Solver::proofs`].
pub type ProofId = u32;
/// The proof of a constant, which is not written.
pub const NO_PROOF: ProofId = 0;
const ANY: ProofId = 1;

/// A fact's source and index in the graph, with the proofs that it needs.
#[derive(Clone, Copy)]
pub struct Citation {
    pub source: Source,
    pub index: u32,
    pub operands: [ProofId; 2],
    /// See [`is_narrowed`].
    pub narrowing: ProofId,
}

#[derive(Clone, Copy)]
pub enum Step {
    Any,
    Meet(ProofId, ProofId),
    Multiple { fact: Citation, factor: u32, rest: ProofId },
    Fraction { fact: Citation, factor: u32, coarse: ProofId, rest: ProofId },
}

pub struct Proof {
    pub step: Step,
    steps: u32,
    depth: u32,
}

/// A range, or `None` on a path that cannot be taken, and its proof.
#[derive(Clone, Copy)]
struct Bound {
    range: Option<Range>,
    proof: ProofId,
}

const UNBOUNDED: Bound = Bound { range: Some(Range::ANY), proof: ANY };

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Bound { form: Form, scope: Scope, depth: u8 },
    Claim { join: u32, form: Form },
    Counters { join: u32, counter: u32 },
}

#[derive(Clone, Copy)]
enum Answer {
    Bound(Bound),
    /// So many of [`Solver::cited`], from an index on.
    Claims(u32, u32),
}

pub struct Solver<'g> {
    graph: &'g Graph,
    /// What may be assumed of each clause.
    clauses: &'g [Range],
    index: Index,
    pub proofs: Vec<Proof>,
    pub claims: Vec<Claim>,
    cited: Vec<u32>,
    /// Each answer has a mask of the open inductions that it has looked at.
    memo: FxHashMap<(Key, u8), (Answer, u64)>,
    open: Vec<Open>,
    consulted: u64,
    effort: u8,
    nesting: u32,
    /// Once either is 0, answers are worthless, and none is remembered.
    work: u32,
    total_work: u64,
    /// The claims that are to be found first, from the top, each with its effort. One that waits for a later one
    /// counts as unknown, and the answers in `provisional` have assumed that.
    postponed: Vec<(Key, u8)>,
    provisional: Vec<(Key, u8)>,
}

impl<'g> Solver<'g> {
    pub fn new(graph: &'g Graph, clauses: &'g [Range]) -> Solver<'g> {
        let leaf = |steps| Proof { step: Step::Any, steps, depth: steps };
        Solver {
            graph,
            clauses,
            index: Index::new(graph),
            proofs: vec![leaf(0), leaf(1)],
            claims: Vec::new(),
            cited: Vec::new(),
            memo: FxHashMap::default(),
            open: Vec::new(),
            consulted: 0,
            effort: 0,
            nesting: 0,
            work: 0,
            total_work: SPARE_WORK + WORK_PER_GOAL * graph.goals.len() as u64,
            postponed: Vec::new(),
            provisional: Vec::new(),
        }
    }

    /// Proves that the goal's value is in `range`. An optional goal gets less effort.
    pub fn prove(&mut self, goal: &Goal, range: Range, is_optional: bool) -> Option<ProofId> {
        let (form, scope) = (self.graph.form(goal.value), goal.point.scope);
        let fits = |bound: Bound| bound.range.is_none_or(|found| range.includes(found)).then_some(bound.proof);
        if range == Range::ANY {
            return Some(NO_PROOF);
        }
        (self.effort, self.work) = (0, WORK_PER_ATTEMPT);
        if let Some(proof) = self.by_one_comparison(&form, scope, range) {
            return Some(proof);
        }
        (0..=MAX_EFFORT - u8::from(is_optional)).find_map(|effort| {
            loop {
                (self.effort, self.work) = (effort, WORK_PER_ATTEMPT);
                let bound = self.bound(&form, scope, effort);
                if self.postponed.is_empty() {
                    return fits(bound);
                }
                self.find_postponed();
            }
        })
    }

    /// Runs `search` at another effort.
    fn at_effort<T>(&mut self, effort: u8, search: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.effort, effort);
        let found = search(self);
        self.effort = outer;
        found
    }

    /// The effort for what a search only relies on: operands, and the claims of single symbols.
    fn lesser_effort(&self) -> u8 {
        if self.effort > 1 { self.effort - 1 } else { self.effort }
    }

    /// Bounds an operand of a condition or of an operation.
    fn operand(&mut self, value: Value, scope: Scope) -> Bound {
        let form = self.graph.form(value);
        self.at_effort(self.lesser_effort(), |this| this.bound(&form, scope, this.effort))
    }

    /// The usual case: a recent comparison of this very form with a constant.
    fn by_one_comparison(&mut self, form: &Form, scope: Scope, wanted: Range) -> Option<ProofId> {
        let lead = form.terms().last()?.symbol;
        let graph = self.graph;
        let candidates =
            self.index.mentions(lead, scope).take(2).flat_map(|node| facts::of_condition(graph, node, lead));
        let is_direct = |it: &Candidate| it.form.terms() == form.terms() && it.is_against_constant;
        for candidate in candidates.filter(is_direct).collect::<smallvec::SmallVec<[_; 2]>>() {
            let (fact, range) = self.evaluate(&candidate);
            let shifted = |range: Range| {
                range.plus(Range::exactly(candidate.form.constant.wrapping_neg())).plus(Range::exactly(form.constant))
            };
            if range.is_none_or(|range| wanted.includes(shifted(range))) {
                return self.add(Step::Multiple { fact, factor: 1, rest: NO_PROOF });
            }
        }
        None
    }

    /// Gives `None` if the proof would be too large.
    fn add(&mut self, step: Step) -> Option<ProofId> {
        let parts = match step {
            Step::Any => [NO_PROOF; 5],
            Step::Meet(a, b) => [a, b, NO_PROOF, NO_PROOF, NO_PROOF],
            Step::Multiple { fact, rest, .. } => [fact.operands[0], fact.operands[1], fact.narrowing, rest, NO_PROOF],
            Step::Fraction { fact, coarse, rest, .. } => {
                [fact.operands[0], fact.operands[1], fact.narrowing, coarse, rest]
            }
        };
        let parts = parts.iter().map(|&part| &self.proofs[part as usize]);
        let (steps, depth) = parts.fold((1, 1), |(steps, depth), it| (steps + it.steps, depth.max(it.depth + 1)));
        (steps <= MAX_PROOF_STEPS && depth <= MAX_DEPTH).then(|| {
            self.proofs.push(Proof { step, steps, depth });
            self.proofs.len() as ProofId - 1
        })
    }

    /// Runs `compute` unless its answer is known. `None` means that the search has been cut off.
    fn remembered(&mut self, key: Key, compute: impl FnOnce(&mut Self) -> Answer) -> Option<Answer> {
        let key = (key, self.effort);
        if let Some(&(answer, consulted)) = self.memo.get(&key) {
            self.consulted |= consulted;
            return Some(answer);
        }
        if self.nesting >= MAX_NESTING {
            self.work = 0;
        }
        (self.work, self.total_work) = self.work.checked_sub(1).zip(self.total_work.checked_sub(1))?;
        let outer = std::mem::take(&mut self.consulted);
        self.nesting += 1;
        let answer = compute(self);
        self.nesting -= 1;
        if self.work > 0 && self.total_work > 0 {
            self.memo.insert(key, (answer, self.consulted));
            if let Some(innermost) = (self.consulted & !WAITING).checked_ilog2() {
                self.open[innermost as usize].dependents.push(key);
            }
            self.provisional.extend((self.consulted & WAITING != 0).then_some(key));
        }
        self.consulted |= outer;
        Some(answer)
    }

    fn bound(&mut self, form: &Form, scope: Scope, depth: u8) -> Bound {
        let constant = Range::exactly(form.constant);
        if form.terms().is_empty() {
            return Bound { range: Some(constant), proof: NO_PROOF };
        }
        let form = form.without_constant();
        // With no effort only facts about these symbols matter, so many scopes give the same answer.
        let scope = if self.effort == 0 { self.index.latest_about(self.graph, &form, scope) } else { scope };
        match self.remembered(Key::Bound { form, scope, depth }, |this| Answer::Bound(this.search(&form, scope, depth)))
        {
            Some(Answer::Bound(bound)) => Bound { range: bound.range.map(|range| range.plus(constant)), ..bound },
            _ => UNBOUNDED,
        }
    }

    fn search(&mut self, form: &Form, scope: Scope, depth: u8) -> Bound {
        let &Term { symbol, factor } = form.terms().last().expect("a constant is not searched");
        let mut best = UNBOUNDED;
        if *form == Form::symbol(symbol) {
            if self.graph.symbols[symbol as usize].origin == Origin::Instruction {
                let (fact, range) = self.by_definition(symbol, scope);
                self.improve(&mut best, range, Step::Multiple { fact, factor: 1, rest: NO_PROOF });
            }
        } else {
            let own = self.bound(&Form::symbol(symbol), scope, depth);
            let fact = Citation {
                source: Source::Symbol,
                index: symbol,
                operands: [own.proof, NO_PROOF],
                narrowing: NO_PROOF,
            };
            let rest = form.plus(&Form::symbol(symbol), factor.wrapping_neg()).expect("it is shorter");
            self.subtract(&mut best, (fact, own.range), factor, &rest, scope, depth);
        }

        let candidates = self.candidates(form, scope, depth);
        let factor_in =
            |of: &Form| of.terms().iter().find(|term| term.symbol == symbol).map_or(0, |term| term.factor as i32);
        let quotient = |a: i32, b: i32| (a.checked_rem(b)? == 0).then(|| (a / b) as u32);
        let quotient =
            |a, b| quotient(a, b).filter(|&times: &u32| depth != UNSCALED || (times as i32).unsigned_abs() == 1);
        let spare = if self.effort > 1 { Form::CAPACITY } else { 2 };
        let deeper = depth.checked_sub(1).filter(|_| depth != UNSCALED);
        let is_worthwhile = |rest: &Form| {
            rest.terms().is_empty() || (deeper.is_some() && rest.terms().len() <= form.terms().len() + spare)
        };
        for candidate in &candidates {
            let Some(times) = quotient(factor as i32, factor_in(&candidate.form)) else { continue };
            // An alias only gives way to the sum that it stands for, so that costs no depth.
            let rest = form.plus(&candidate.form, times.wrapping_neg());
            let is_alias = deeper.is_some() && candidate.expands(self.graph, symbol);
            if let Some(rest) = rest.filter(|rest| is_alias || is_worthwhile(rest)) {
                let fact = self.narrowed(candidate, times, scope, deeper);
                self.subtract(&mut best, fact, times, &rest, scope, if is_alias { depth } else { deeper.unwrap_or(0) });
            }
        }
        for candidate in &candidates {
            let times =
                quotient(factor_in(&candidate.form), factor as i32).filter(|times| (*times as i32).unsigned_abs() > 1);
            let Some((times, coarse)) = times.zip(best.range) else { continue };
            let Some(rest) = candidate.form.plus(form, times.wrapping_neg()).filter(is_worthwhile) else { continue };
            let (fact, range) = self.narrowed(candidate, times, scope, deeper);
            let rest = if range == Some(Range::ANY) { continue } else { self.bound(&rest, scope, deeper.unwrap_or(0)) };
            let products = range.zip(rest.range).map(|(range, rest)| range.plus(rest.negated()));
            let range = products.and_then(|products| coarse.given_product(times, products));
            if range != best.range
                && let Some(proof) =
                    self.add(Step::Fraction { fact, factor: times, coarse: best.proof, rest: rest.proof })
            {
                best = Bound { range, proof };
            }
        }
        best
    }

    fn narrowed(
        &mut self,
        candidate: &Candidate,
        factor: u32,
        scope: Scope,
        depth: Option<u8>,
    ) -> (Citation, Option<Range>) {
        let (fact, range) = self.evaluate(candidate);
        if !is_narrowed(fact.source, factor) {
            return (fact, range);
        }
        let is_wide = range.is_some_and(|range| {
            range.span.checked_mul((factor as i32).unsigned_abs()).is_none_or(|span| span > MAX_LENGTH)
        });
        let more = if is_wide { self.bound(&candidate.form, scope, depth.unwrap_or(UNSCALED)) } else { UNBOUNDED };
        (Citation { narrowing: more.proof, ..fact }, range.zip(more.range).and_then(|(range, more)| range.meet(more)))
    }

    /// Improves `best` by taking `factor` times a fact from the form, which leaves `rest`.
    fn subtract(
        &mut self,
        best: &mut Bound,
        fact: (Citation, Option<Range>),
        factor: u32,
        rest: &Form,
        scope: Scope,
        depth: u8,
    ) {
        let (fact, part) = (fact.0, fact.1.map(|range| range.times(factor)));
        if part == Some(Range::ANY) || best.range.is_none() {
            return;
        }
        let rest = self.bound(rest, scope, depth);
        let range = part.zip(rest.range).map(|(part, rest)| part.plus(rest));
        self.improve(best, range, Step::Multiple { fact, factor, rest: rest.proof });
    }

    /// Adds what a step shows to `best`, unless that gains nothing.
    fn improve(&mut self, best: &mut Bound, range: Option<Range>, step: Step) {
        let both = best.range.zip(range).and_then(|(best, range)| best.meet(range));
        let gains = |old: Range| both.is_none_or(|both| both.span < old.span || both.ones != old.ones);
        if !best.range.is_some_and(gains) {
            return;
        }
        let own = self.add(step);
        let proof = if both == range { own } else { own.and_then(|own| self.add(Step::Meet(best.proof, own))) };
        if let Some(proof) = proof {
            *best = Bound { range: both, proof };
        }
    }
}

// DEBUG
impl Solver<'_> {
    pub fn explain(&mut self, goal: &Goal) {
        let g = self.graph;
        let f = |form: Form| {
            let mut s = String::new();
            for t in form.terms() {
                s += &format!("{:+}*s{} ", t.factor as i32, t.symbol);
            }
            s + &format!("{:+}", form.constant as i32)
        };
        let r = |r: Option<Range>| {
            r.map_or("none".into(), |r| format!("[{},{}]&{:x}", r.low as i32, r.high() as i32, r.ones))
        };
        let form = g.form(goal.value);
        println!("GOAL {} in {} total work {}", f(form), r(Some(goal.range)), self.total_work);
        let mut todo: Vec<u32> = form.terms().iter().map(|t| t.symbol).collect();
        let mut i = 0;
        while i < todo.len().min(9) {
            let s = todo[i];
            i += 1;
            let info = &g.symbols[s as usize];
            let mut more = vec![];
            self.total_work = 1000000;
            let b = loop {
                (self.effort, self.work) = (2, 100000);
                let b = self.bound(&Form::symbol(s), goal.point.scope, 2);
                if self.postponed.is_empty() {
                    break b;
                }
                self.find_postponed()
            };
            print!("s{s} {} ", r(b.range));
            match (info.origin, info.definition) {
                (Origin::Instruction, planish_check::Definition::Result(op, a, b)) => {
                    println!("{op:?}({}, {})", f(g.form(a)), f(g.form(b)));
                    more.push(g.form(a));
                }
                (Origin::Instruction, d) => println!("{d:?}"),
                (Origin::Phi(j, _), _) => {
                    print!("phi at {:x}:", g.joins[j as usize].offset);
                    for &a in &g.joins[j as usize].arrivals {
                        let a = &g.arrivals[a as usize];
                        let x = g.before_join(a, &Form::symbol(s)).unwrap();
                        self.work = 100000;
                        print!(
                            " ({}{} {})",
                            if a.is_retreating { "back " } else { "" },
                            f(x),
                            r(self.bound(&x, a.point.scope, 2).range)
                        );
                    }
                    println!();
                }
                (Origin::Counter(j), _) => {
                    print!("counter at {:x}:", g.joins[j as usize].offset);
                    self.work = 100000;
                    for c in self.counter_claims(j, s) {
                        print!(" ({} {})", f(self.claims[c as usize].form), r(Some(self.claims[c as usize].range)));
                        more.push(self.claims[c as usize].form);
                    }
                    println!();
                    let back = &g.arrivals[*g.joins[j as usize].arrivals.last().unwrap() as usize];
                    for n in self.index.mentions(s, back.point.scope).take(6) {
                        if let crate::graph::Knowledge::Condition(c, _) = g.nodes[n as usize].knowledge {
                            println!("    back: {} {:?} {}", f(g.form(c.left)), c.relation, f(g.form(c.right)));
                            more.extend([g.form(c.left), g.form(c.right)]);
                        }
                    }
                }
            }
            for n in self.index.mentions(s, goal.point.scope).take(5) {
                match g.nodes[n as usize].knowledge {
                    crate::graph::Knowledge::Condition(c, _) => {
                        println!("    {} {:?} {}", f(g.form(c.left)), c.relation, f(g.form(c.right)));
                        more.extend([g.form(c.left), g.form(c.right)]);
                    }
                    crate::graph::Knowledge::Axiom(a) => more.push(Form::symbol(a)),
                    _ => {}
                }
            }
            for t in more.iter().flat_map(|m| m.terms()) {
                if !todo.contains(&t.symbol) {
                    todo.push(t.symbol);
                }
            }
        }
    }
}
