//! Writes a function's proof, with only the claims that it uses. `planish-check` describes the format.

use planish_check::joins::{HAS_COUNTER, IS_CHARGED, IS_DEAD, KEEPS_FLAGS, Kind};
use planish_check::proof::{Rule, Source};
use planish_check::reader::Code;
use planish_check::walk::{ARRIVE, DECLARE};
use planish_check::{Definition, Extent, Form, Integer, Interval, Symbol};

use crate::bits::Bits;
use crate::graph::{Event, Graph, Join, Knowledge, Point};
use crate::memos::{Memos, Use};
use crate::solve::{Citation, NO_PROOF, ProofId, Solver, Step, excess_zeros};

/// The proofs of a function's goals, and which alternative each choice takes.
pub struct Answers {
    pub proofs: Vec<ProofId>,
    pub choices: Vec<u32>,
}

pub struct Written {
    pub bytes: Vec<u8>,
    /// The clauses that it takes as true.
    pub assumed: Vec<u32>,
}

struct Writer<'a, W> {
    graph: &'a Graph<W>,
    solver: &'a Solver<'a, W>,
    /// By join, if the function is metered.
    ranks: Option<Vec<u32>>,
    /// By join, the claims that are used. By claim, its position among the checker's. By node, how many those are.
    claims: Vec<Vec<u32>>,
    positions: Vec<u32>,
    claim_counts: Vec<u32>,
    assumed: Vec<u32>,
    memos: Memos<'a, W>,
    /// Whether it only learns which proofs are recalled.
    is_rehearsal: bool,
}

pub fn write<W: Integer>(graph: &Graph<W>, solver: &Solver<W>, answers: &Answers, is_metered: bool) -> Written {
    let (claims, positions) = (vec![Vec::new(); graph.joins.len()], vec![0; solver.claims.len()]);
    let mut writer = Writer {
        graph,
        solver,
        ranks: is_metered.then(|| ranks(graph)),
        claims,
        positions,
        claim_counts: Vec::new(),
        assumed: Vec::new(),
        memos: Memos::new(&solver.proofs),
        is_rehearsal: true,
    };
    writer.find_used(&answers.proofs);
    writer.number_claims();
    writer.events(answers);
    writer.memos.start_again();
    writer.is_rehearsal = false;
    let bytes = writer.events(answers);
    writer.assumed.sort_unstable();
    writer.assumed.dedup();
    Written { bytes, assumed: writer.assumed }
}

/// Ranks that rise along each edge that takes no fuel, unless such edges make a cycle.
fn ranks<W>(graph: &Graph<W>) -> Vec<u32> {
    let count = graph.joins.len();
    let (mut ranks, mut waits, mut successors) = (vec![1; count], vec![0; count], vec![Vec::new(); count]);
    for arrival in graph.arrivals.iter().filter(|it| !it.is_dead && it.fuel.rank > 0) {
        successors[arrival.fuel.rank as usize - 1].push(arrival.join as usize);
        waits[arrival.join as usize] += 1;
    }
    let mut ready = Vec::from_iter((0..count).filter(|&join| waits[join] == 0));
    while let Some(join) = ready.pop() {
        for &next in &successors[join] {
            (ranks[next], waits[next]) = (ranks[next].max(ranks[join] + 1), waits[next] - 1);
            ready.extend((waits[next] == 0).then_some(next));
        }
    }
    ranks
}

impl<W: Integer> Writer<'_, W> {
    fn find_used(&mut self, roots: &[ProofId]) {
        let (mut pending, solver) = (roots.to_vec(), self.solver);
        let (mut seen, mut seen_claims) = (vec![false; solver.proofs.len()], vec![false; solver.claims.len()]);
        while let Some(proof) = pending.pop() {
            let (Citation { source, index, operands, narrowing }, parts) = match solver.proofs[proof as usize].step {
                _ if std::mem::replace(&mut seen[proof as usize], true) => continue,
                Step::Any => continue,
                Step::Meet(a, b) | Step::Halves(a, b) => {
                    pending.extend([a, b]);
                    continue;
                }
                Step::Multiple { fact, rest, .. } => (fact, [rest, NO_PROOF]),
                Step::Fraction { fact, coarse, rest, .. } => (fact, [coarse, rest]),
            };
            pending.extend(operands.into_iter().chain(parts).chain([narrowing]).filter(|&part| part != NO_PROOF));
            match source {
                Source::Claim if !std::mem::replace(&mut seen_claims[index as usize], true) => {
                    let claim = &solver.claims[index as usize];
                    self.claims[claim.join as usize].push(index);
                    pending.extend(&claim.proofs);
                }
                Source::Definition
                    if let Definition::Promised(clause, _) = self.graph.symbols[index as usize].definition =>
                {
                    self.assumed.push(clause);
                }
                _ => {}
            }
        }
    }

    fn number_claims(&mut self) {
        for node in &self.graph.nodes {
            let mut count = self.claim_counts.get(node.parent as usize).copied().unwrap_or(0);
            if let Knowledge::Join(join) = node.knowledge {
                for &claim in &self.claims[join as usize] {
                    (self.positions[claim as usize], count) = (count, count + 1);
                }
            }
            self.claim_counts.push(count);
        }
    }

    /// A command comes before the answers that its instructions need, so those wait in `answered`.
    fn events(&mut self, answers: &Answers) -> Vec<u8> {
        let (graph, mut out, mut answered) = (self.graph, Bits::default(), Bits::default());
        let mut choices = answers.choices.iter();
        // By join, its position among the checker's, and the first of those that the checker drops on entering it.
        let (mut positions, mut closes) = (vec![0; graph.joins.len()], vec![None; graph.joins.len()]);
        let mut declared: Vec<u32> = Vec::new();
        for (index, event) in (0..).zip(&graph.events) {
            self.memos.event = index;
            let mut goals = |out: &mut Bits, goals: &std::ops::Range<u32>| {
                for goal in goals.clone() {
                    self.proof(out, answers.proofs[goal as usize], graph.goals[goal as usize].point);
                }
            };
            match *event {
                Event::Goals(ref all) => goals(&mut answered, all),
                Event::Either(ref both) => {
                    let &choice = choices.next().expect("each has been made");
                    answered.number(Code::Count, choice);
                    goals(&mut answered, &both[choice as usize]);
                }
                Event::Number(number) => answered.number(Code::Count, number),
                Event::Declare { .. } if self.is_rehearsal => {}
                Event::Arrive { arrival, .. } if self.is_rehearsal => self.edge(&mut out, arrival),
                Event::Declare { steps, offset, ref joins } => {
                    let entered =
                        Vec::from_iter(joins.clone().filter(|&join| graph.joins[join as usize].shape.is_some()));
                    let mut arrivals = entered.iter().flat_map(|&join| &graph.joins[join as usize].arrivals);
                    let closes_early = arrivals.all(|&it| !graph.arrivals[it as usize].is_retreating);
                    if let Some(&last) = entered.last().filter(|_| closes_early) {
                        closes[last as usize] = Some(joins.start);
                    }
                    out.number(Code::Command, 2 * steps + DECLARE);
                    out.append(&mut answered);
                    out.number(Code::Count, 2 * entered.len() as u32 + u32::from(closes_early));
                    for join in entered {
                        let mut description = self.description(join);
                        out.signed(Code::Distance, graph.joins[join as usize].offset.wrapping_sub(offset));
                        out.number(Code::Length, description.count());
                        out.append(&mut description);
                        positions[join as usize] = declared.len() as u32;
                        declared.push(join);
                    }
                }
                Event::Resume { since, join } => {
                    self.memos.go_back(since);
                    if let Some(first) = join.and_then(|join| closes[join as usize]) {
                        declared.truncate(declared.partition_point(|&join| join < first));
                    }
                }
                Event::Close(first) => declared.truncate(declared.partition_point(|&join| join < first)),
                Event::Arrive { steps, arrival } => {
                    let data = &graph.arrivals[arrival as usize];
                    out.number(Code::Command, 2 * steps + ARRIVE);
                    out.append(&mut answered);
                    out.number(Code::Count, declared.len() as u32 - 1 - positions[data.join as usize]);
                    self.edge(&mut out, arrival);
                }
            }
        }
        out.number(Code::Command, 2 * graph.last_steps + DECLARE);
        out.append(&mut answered);
        out.into_bytes()
    }

    fn local(&self, symbol: Symbol) -> Symbol {
        self.graph.symbols[symbol as usize].local
    }

    fn description(&self, join: u32) -> Bits {
        let Join { shape, declared, .. } = &self.graph.joins[join as usize];
        let ((shape, _), mut out) = (shape.as_ref().expect("it has been entered"), Bits::default());
        let flags = [
            (shape.keeps_flags, KEEPS_FLAGS),
            (shape.has_counter, HAS_COUNTER),
            (shape.is_charged, IS_CHARGED),
            (shape.is_dead, IS_DEAD),
        ];
        out.number(Code::Count, flags.into_iter().map(|(is_set, flag)| u32::from(is_set) * flag).sum::<u32>());
        if let Some(ranks) = &self.ranks {
            out.number(Code::Rank, ranks[join as usize]);
        }
        let (symbols, mut next) = (declared.symbols + shape.phis.len() as u32 + u32::from(shape.has_counter), 0);
        out.number(Code::Count, shape.phis.len() as u32);
        let position = |next: &mut u32, location: u32, extent: Extent| {
            4 * (location - std::mem::replace(next, location + 1)) + extent as u32
        };
        for phi in &shape.phis {
            out.number(Code::Position, position(&mut next, phi.location, phi.extent));
            out.number(
                Code::Count,
                if let Kind::Based(base) = phi.kind { Kind::Based(self.local(base)) } else { phi.kind }.number(),
            );
        }
        let runs = shape.others.chunk_by(|a, b| a.0 + 1 == b.0 && [a.1, b.1] == [Extent::Unknown; 2]);
        out.number(Code::Count, runs.clone().count() as u32);
        next = 0;
        for run in runs {
            let ((location, extent, form), more) = (&run[0], run.len() as u32 - 1);
            out.number(Code::Position, position(&mut next, *location, *extent));
            if *extent == Extent::Unknown {
                out.number(Code::Count, more);
                next += more;
            } else {
                out.form(form, symbols, |symbol| self.local(symbol));
            }
        }
        out.number(Code::Count, self.claims[join as usize].len() as u32);
        for claim in self.claims[join as usize].iter().map(|&claim| &self.solver.claims[claim as usize]) {
            out.form(&claim.form, symbols, |symbol| self.local(symbol));
            out.signed(Code::Constant, claim.range.low);
            out.word(Code::Span, claim.range.span);
            out.word(Code::Constant, excess_zeros(claim.range));
        }
        out
    }

    fn edge(&mut self, out: &mut Bits, arrival: u32) {
        let data = &self.graph.arrivals[arrival as usize];
        let join = &self.graph.joins[data.join as usize];
        let (shape, _) = join.shape.as_ref().expect("a join with an edge is entered");
        if data.is_dead {
            return;
        }
        if shape.has_counter {
            let counter = Form::symbol(shape.first_symbol + shape.phis.len() as Symbol);
            let witness = self.graph.before_join(data, &counter).expect("it is short");
            out.form(&witness, data.point.symbols, |symbol| self.local(symbol));
        }
        let position = join.arrivals.partition_point(|&other| other < arrival);
        for index in 0..self.claims[data.join as usize].len() {
            let claim = &self.solver.claims[self.claims[data.join as usize][index] as usize];
            // A constant that fits has no proof, even on an edge that cannot be taken.
            let constant = self.graph.before_join(data, &claim.form).and_then(|it| it.as_constant());
            if !constant.is_some_and(|it| claim.range.includes(Interval::exactly(it))) {
                self.proof(out, claim.proofs[position], data.point);
            }
        }
    }

    fn proof(&mut self, out: &mut Bits, proof: ProofId, point: Point) {
        if proof == NO_PROOF {
            return;
        }
        match self.memos.plan(proof) {
            Use::Plain => self.step(out, proof, point),
            Use::Keep(ticket) => {
                self.rule(out, Rule::Keep);
                self.step(out, proof, point);
                self.memos.keep(proof, ticket);
            }
            Use::Recall { distance } => {
                self.rule(out, Rule::Recall);
                out.number(Code::Fact, distance);
            }
        }
    }

    fn rule(&self, out: &mut Bits, rule: Rule) {
        if !self.is_rehearsal {
            out.number(Code::Rule, Rule::ALL.iter().position(|&it| it == rule).expect("it has them all") as u32);
        }
    }

    fn step(&mut self, out: &mut Bits, proof: ProofId, point: Point) {
        let (fact, rule, factor, parts) = match self.solver.proofs[proof as usize].step {
            Step::Any => return self.rule(out, Rule::Any),
            step @ (Step::Meet(a, b) | Step::Halves(a, b)) => {
                self.rule(out, if matches!(step, Step::Meet(..)) { Rule::Meet } else { Rule::Halves });
                return [a, b].into_iter().for_each(|part| self.proof(out, part, point));
            }
            Step::Multiple { fact, factor, rest } => (fact, Rule::Multiple(fact.source), factor, [rest, NO_PROOF]),
            Step::Fraction { fact, factor, coarse, rest } => {
                (fact, Rule::Fraction(fact.source), factor, [coarse, rest])
            }
        };
        if !self.is_rehearsal {
            self.rule(out, rule);
            self.fact(out, fact, point);
            out.factor(factor);
        }
        fact.operands.into_iter().chain([fact.narrowing]).chain(parts).for_each(|part| self.proof(out, part, point));
    }

    fn fact(&self, out: &mut Bits, Citation { source, index, .. }: Citation, point: Point) {
        match source {
            Source::Symbol | Source::Definition | Source::Axiom => {
                out.number(Code::Symbol, point.symbols - 1 - self.local(index));
            }
            Source::Lemma => out.form(&self.solver.lemmas[index as usize], point.symbols, |symbol| self.local(symbol)),
            Source::Claim => {
                out.number(Code::Fact, self.claim_counts[point.scope as usize] - 1 - self.positions[index as usize]);
            }
            Source::Left | Source::Right | Source::Difference => match self.graph.nodes[index as usize].knowledge {
                Knowledge::Condition(_, local) => out.number(Code::Fact, point.conditions - 1 - local),
                _ => unreachable!("only a condition has sides"),
            },
        }
    }
}
