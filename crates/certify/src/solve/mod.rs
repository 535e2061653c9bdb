//! Proves goals, on demand and backward from each.
//!
//! To bound a form, the search takes its latest symbol, and tries that symbol's own range and each fact that mentions
//! it. A fact may leave a rest, which is bounded in turn, up to a depth. The *effort* is the depth for what a fact
//! itself relies on, and decides which joins are asked for claims. Most goals follow from one condition, so both start at 0.
//!
//! With 64-bit words a form is *low* if each of its factors is a multiple of 2^32. It then stands for a 32-bit number.

mod claims;
mod facts;
mod halves;
mod index;
mod loops;
mod refute;
mod search;
mod webs;

use planish_check::certificate::Clause;
use planish_check::proof::Source;
use planish_check::{Form, Integer, Interval, Value};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::claims::{Claim, excess_zeros};
use self::claims::{Open, WAITING};
use self::index::Index;
use crate::graph::{Goal, Graph, Scope};

/// The efforts and the depths that a goal is tried with, in turn.
const STAGES: [(u8, u8); 7] = [(0, 0), (0, 1), (1, 1), (1, 2), (2, 2), (3, 3), (EVERY_PATH, EVERY_PATH)];
/// Those that a thorough search adds.
const DEEPER_STAGES: [(u8, u8); 2] = [(2, 4), (3, 5)];
/// The last effort follows every path back through the joins, and spends little on each.
const EVERY_PATH: u8 = 4;
/// How many forms may be searched for one goal, times the square of the effort, and for a function, beyond so many for each goal.
const WORK_PER_ATTEMPT: u32 = 20_000;
const WORK_PER_GOAL: u64 = 400;
const SPARE_WORK: u64 = 400_000;
/// How many ranges are kept from one goal to the next.
const MAX_REMEMBERED: usize = 1 << 18;
/// Bounds the search's own stack.
const MAX_NESTING: u32 = 160;
/// A search that is nested deeper may have come back to itself, and is then cut off.
const USUAL_NESTING: u32 = 24;
/// A proof is written as a tree, so one that shares its parts could be huge.
const MAX_PROOF_STEPS: u32 = 4000;
/// Bounds the writer's own stack.
const MAX_DEPTH: u32 = 64;

/// An index into [`Solver::proofs`].
pub type ProofId = u32;
/// The proof of a constant, which is not written.
pub const NO_PROOF: ProofId = 0;
const ANY: ProofId = 1;

/// A fact's source and index in the graph, with the proofs that it needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Citation {
    pub source: Source,
    pub index: u32,
    pub operands: [ProofId; 2],
    /// See [`planish_check::proof::is_narrowed`].
    pub narrowing: ProofId,
}

impl Citation {
    /// The index of a claim that could not be made.
    const VOID: u32 = u32::MAX;

    fn new(source: Source, index: u32, operands: [ProofId; 2]) -> Citation {
        Citation { source, index, operands, narrowing: NO_PROOF }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step<W> {
    Any,
    Meet(ProofId, ProofId),
    Halves(ProofId, ProofId),
    Multiple { fact: Citation, factor: W, rest: ProofId },
    Fraction { fact: Citation, factor: W, coarse: ProofId, rest: ProofId },
}

pub struct Proof<W> {
    pub step: Step<W>,
    pub steps: u32,
    depth: u32,
}

/// A range, or `None` on a path that cannot be taken, and its proof.
#[derive(Clone, Copy)]
struct Bound<W> {
    range: Option<Interval<W>>,
    proof: ProofId,
}

/// How many more facts that leave a rest a search may take.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Depth {
    Facts(u8),
    /// None, and no multiple of a fact. A search that takes one may start such a search.
    Unscaled,
    /// Only conditions on a symbol that extends another, whose range is being sought.
    Extension,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<W> {
    Bound { form: Form<W>, scope: Scope, depth: Depth },
    Claim { join: u32, form: Form<W> },
    Counters { join: u32, counter: u32 },
}

#[derive(Clone, Copy)]
enum Answer<W> {
    Bound(Bound<W>),
    /// So many of [`Solver::cited`], from an index on.
    Claims(u32, u32),
}

pub struct Solver<'g, W> {
    graph: &'g Graph<W>,
    /// What may be assumed of each clause.
    clauses: &'g [Clause],
    index: Index<W>,
    pub proofs: Vec<Proof<W>>,
    pub claims: Vec<Claim<W>>,
    pub lemmas: Vec<Form<W>>,
    cited: Vec<u32>,
    /// Each answer has a mask of the open inductions that it has looked at.
    memo: FxHashMap<(Key<W>, u8), (Answer<W>, u64)>,
    memo_limit: usize,
    open: Vec<Open<W>>,
    consulted: u64,
    effort: u8,
    is_thorough: bool,
    nesting: u32,
    /// The searches under way beyond [`USUAL_NESTING`], each with how many inductions were open.
    deep_keys: Vec<((Key<W>, u8), usize)>,
    /// Once either is 0, answers are worthless, and none is remembered.
    work: u32,
    total_work: u64,
    /// The claims that are to be found first, from the top, each with its effort. One that waits for a later one
    /// counts as unknown, and the answers in `provisional` have assumed that.
    postponed: Vec<(Key<W>, u8)>,
    waiting: FxHashSet<Key<W>>,
    provisional: Vec<(Key<W>, u8)>,
}

/// What stands for 1 in a form: 2^32 if it is low.
fn unit<W: Integer>(form: &Form<W>) -> W {
    if W::BITS > 32 && form.terms().iter().all(|term| term.factor.shortened() == W::ZERO) { W::LOW } else { W::ONE }
}

fn is_low<W: Integer>(form: &Form<W>) -> bool {
    unit(form) != W::ONE
}

/// Whether the range has every word, or every value of a low form.
fn is_vacuous<W: Integer>(range: Interval<W>) -> bool {
    range == Interval::ANY || (W::BITS > 32 && range == Interval::masked(W::LOW.negated()))
}

fn factor_of<W: Integer>(form: &Form<W>, symbol: u32) -> i64 {
    form.terms().iter().find(|term| term.symbol == symbol).map_or(0, |term| term.factor.signed())
}

impl<'g, W: Integer> Solver<'g, W> {
    const UNBOUNDED: Bound<W> = Bound { range: Some(Interval::ANY), proof: ANY };

    pub fn new(graph: &'g Graph<W>, clauses: &'g [Clause], is_thorough: bool) -> Self {
        let leaf = |steps| Proof { step: Step::Any, steps, depth: steps };
        Solver {
            graph,
            clauses,
            index: Index::new(graph),
            proofs: vec![leaf(0), leaf(1)],
            claims: Vec::new(),
            lemmas: Vec::new(),
            cited: Vec::new(),
            memo: FxHashMap::default(),
            memo_limit: MAX_REMEMBERED,
            open: Vec::new(),
            consulted: 0,
            effort: 0,
            is_thorough,
            nesting: 0,
            deep_keys: Vec::new(),
            work: 0,
            total_work: SPARE_WORK * if is_thorough { 4 } else { 1 } + WORK_PER_GOAL * graph.goals.len() as u64,
            postponed: Vec::new(),
            waiting: FxHashSet::default(),
            provisional: Vec::new(),
        }
    }

    /// An optional goal gets less effort.
    pub fn prove(&mut self, goal: &Goal<W>, is_optional: bool) -> Option<ProofId> {
        let (form, scope, range) = (self.graph.form(goal.value), goal.point.scope, goal.range);
        let fits = |bound: Bound<W>| bound.range.is_none_or(|found| range.includes(found)).then_some(bound.proof);
        if range == Interval::ANY {
            return Some(NO_PROOF);
        }
        // Ranges are mostly asked for again only by goals that are near.
        if self.memo.len() > self.memo_limit {
            self.memo.retain(|(key, _), _| !matches!(key, Key::Bound { .. }));
            self.memo_limit = self.memo.len() + MAX_REMEMBERED;
        }
        (self.effort, self.work) = (0, WORK_PER_ATTEMPT);
        if let Some(bound) = self.at_a_glance(&form, scope, range) {
            return Some(bound.proof);
        }
        let deeper = DEEPER_STAGES.iter().filter(|_| self.is_thorough && !is_optional).collect::<Vec<_>>();
        let found =
            STAGES[..STAGES.len() - 2 * usize::from(is_optional)].iter().chain(deeper).find_map(|&(effort, depth)| {
                fits(self.settle(effort, |this| {
                    let bound = this.bound(&form, scope, Depth::Facts(depth));
                    match goal.part.filter(|_| effort > 0 && fits(bound).is_none()) {
                        Some(part) => {
                            let part = this.graph.form(part);
                            let own = this.bound_fully(&part, scope);
                            this.by_parts(&form, (&part, own), scope, bound)
                        }
                        None => bound,
                    }
                }))
            });
        if is_optional { found } else { found.or_else(|| self.refute(scope)) }
    }

    /// Runs `search` until nothing that it needs is postponed.
    fn settle<T>(&mut self, effort: u8, search: impl Fn(&mut Self) -> T) -> T {
        loop {
            (self.effort, self.work) = (effort, WORK_PER_ATTEMPT * u32::from(effort.max(1)).pow(2));
            let found = search(self);
            if self.postponed.is_empty() {
                return found;
            }
            self.find_postponed();
        }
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
        if self.effort > 1 && !(self.is_thorough && self.effort < EVERY_PATH) { self.effort - 1 } else { self.effort }
    }

    /// Bounds a form with all the depth that the effort allows.
    fn bound_fully(&mut self, form: &Form<W>, scope: Scope) -> Bound<W> {
        self.bound(form, scope, Depth::Facts(self.effort))
    }

    /// Bounds an operand of a condition or of an operation.
    fn operand(&mut self, value: Value<W>, scope: Scope) -> Bound<W> {
        let form = self.graph.form(value);
        self.at_effort(self.lesser_effort(), |this| this.bound_fully(&form, scope))
    }

    /// Bounds a side of an ordering. The narrowest range tells nothing of an unsigned number if it passes through 0.
    fn side(&mut self, value: Value<W>, scope: Scope, is_upper: bool) -> Bound<W> {
        let bound = self.operand(value, scope);
        // Each of a row of comparisons could otherwise repeat the proofs of all before it.
        if self.proofs[bound.proof as usize].steps > MAX_PROOF_STEPS / 64
            && let Some(lead) = self.graph.form(value).terms().last()
            && let plain = self.operand(value, self.graph.symbols[lead.symbol as usize].scope)
            && plain.range.is_some_and(|it| it.low <= it.high() && it.high() <= W::MAX_LENGTH)
        {
            return plain;
        }
        if self.effort == 0 || bound.range.is_none_or(|it| it.low <= it.high()) {
            return bound;
        }
        self.by_constant(&self.graph.form(value), scope, is_upper).unwrap_or(bound)
    }

    /// Gives `None` if the proof would be too large.
    fn add(&mut self, step: Step<W>) -> Option<ProofId> {
        let parts = match step {
            Step::Any => [NO_PROOF; 5],
            Step::Meet(a, b) | Step::Halves(a, b) => [a, b, NO_PROOF, NO_PROOF, NO_PROOF],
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
    fn remembered(&mut self, key: Key<W>, compute: impl FnOnce(&mut Self) -> Answer<W>) -> Option<Answer<W>> {
        let key = (key, self.effort);
        if let Some(&(answer, consulted)) = self.memo.get(&key) {
            self.consulted |= consulted;
            return Some(answer);
        }
        let may_be_circular = self.nesting >= USUAL_NESTING && matches!(key.0, Key::Bound { .. });
        if may_be_circular && self.deep_keys.contains(&(key, self.open.len())) {
            return None;
        }
        if self.nesting >= MAX_NESTING {
            self.work = 0;
        }
        (self.work, self.total_work) = self.work.checked_sub(1).zip(self.total_work.checked_sub(1))?;
        let outer = std::mem::take(&mut self.consulted);
        self.nesting += 1;
        self.deep_keys.extend(may_be_circular.then_some((key, self.open.len())));
        let answer = compute(self);
        self.deep_keys.truncate(self.deep_keys.len() - usize::from(may_be_circular));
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

    fn bound(&mut self, form: &Form<W>, scope: Scope, depth: Depth) -> Bound<W> {
        let constant = Interval::exactly(form.constant);
        if form.terms().is_empty() {
            return Bound { range: Some(constant), proof: NO_PROOF };
        }
        let form = form.without_constant();
        // With no effort only facts about these symbols matter, so many scopes give the same answer.
        let scope = if self.effort == 0 { self.index.latest_about(self.graph, &form, scope) } else { scope };
        let key = Key::Bound { form, scope, depth };
        match self.remembered(key, |this| Answer::Bound(this.search(&form, scope, depth))) {
            Some(Answer::Bound(bound)) => Bound { range: bound.range.map(|range| range.plus(constant)), ..bound },
            _ => Bound { range: Self::unbounded(&form).range.map(|range| range.plus(constant)), proof: ANY },
        }
    }
}
