//! Proves the functions in an order that lets each clause be settled before its callers look at it.
//!
//! A clause is only the optimizer's hint. One on an argument is dropped if the function's proof does not use it. Any
//! that cannot be proved is weakened or dropped, and then whatever has relied on it is proved again.

use std::ops::Range as Offsets;

use planish_check::certificate::{Clause, Contract, clause, flag, sort};
use planish_check::isa::Isa;
use planish_check::{Checker, Fault, Integer, Reason, Refusal, StackUse, Word};
use rayon::prelude::*;

use crate::Failure;
use crate::explore::explore;
use crate::flow::{ControlFlow, table_arguments};
use crate::graph::{Event, Goal, Graph};
use crate::room::{Pool, Room};
use crate::solve::{NO_PROOF, Solver};
use crate::tactics::{Reshaping, TACTICS, Tactic};
use crate::write::{Answers, Written, write};

#[derive(Default)]
pub struct Proved {
    pub bytes: Vec<u8>,
    pub stack_uses: Vec<StackUse>,
    /// The clauses that it has assumed, and those that it has proved. Both ascend.
    assumed: Vec<u32>,
    proved: Vec<u32>,
}

pub enum Outcome {
    Proved(Proved),
    /// These clauses must go first.
    Unprovable(Vec<u32>),
    Refused(Refusal),
}

/// Returns the proof of each function, and leaves the clauses as those need them.
pub fn prove_all<I: Isa + Sync>(
    checker: &Checker<I>,
    data: &[Offsets<u64>],
    clauses: &mut [Clause],
) -> Result<Vec<Proved>, Vec<Failure>> {
    let contracts = Vec::from_iter(checker.functions());
    let (arguments, storage) = (table_arguments(&checker.certificate), Pool::default());
    let flows = contracts
        .par_iter()
        .with_max_len(8)
        .map(|&own| ControlFlow::new(checker, own, data, arguments, Reshaping::None))
        .collect::<Vec<_>>();
    let own_clauses = |own: &Contract| own.first_clause..own.first_clause + own.clauses;
    let is_hint =
        Vec::from_iter(clauses.iter().map(|it| it.kind == clause::ARGUMENT && it.range::<I::Word>().is_some()));
    let hints = |own: &Contract| own_clauses(own).filter(|&it| is_hint[it as usize]);
    let has_hints = Vec::from_iter(contracts.iter().map(|own| hints(own).next().is_some()));

    let (mut proved, mut failures) = (Vec::from_iter(contracts.iter().map(|_| None::<Proved>)), Vec::new());
    // By clause, the functions whose proofs depend on it.
    let mut users = vec![Vec::new(); clauses.len()];
    let mut levels = levels(&flows, &has_hints);
    while let Some(mut level) = levels.pop() {
        level.sort_by_key(|&function| std::cmp::Reverse(contracts[function as usize].size));
        let attempt = |&function: &u32| match &flows[function as usize] {
            Ok(flow) => storage.with(|storage| {
                let own = contracts[function as usize];
                let mut outcomes = TACTICS.into_iter().filter_map(|tactic| match tactic.reshaping {
                    Reshaping::None => Some(prove(checker, own, flow, tactic, clauses, storage)),
                    reshaping => {
                        let other = ControlFlow::new(checker, own, data, arguments, reshaping).ok();
                        let other = other.filter(|it| it.blocks.len() > flow.blocks.len())?;
                        Some(prove(checker, own, &other, tactic, clauses, storage))
                    }
                });
                match outcomes.next().expect("the first is always tried") {
                    first @ Outcome::Refused(_) => {
                        outcomes.find(|it| !matches!(it, Outcome::Refused(_))).unwrap_or(first)
                    }
                    first => first,
                }
            }),
            Err(refusal) => Outcome::Refused(*refusal),
        };
        let outcomes: Vec<Outcome> = level.par_iter().with_max_len(1).map(attempt).collect();
        let (mut dropped, mut weakened, mut again) = (Vec::new(), Vec::new(), Vec::new());
        for (function, outcome) in level.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Proved(proof) => {
                    dropped.extend(
                        hints(&contracts[function as usize]).filter(|it| proof.assumed.binary_search(it).is_err()),
                    );
                    proof.assumed.iter().chain(&proof.proved).for_each(|&clause| users[clause as usize].push(function));
                    proved[function as usize] = Some(proof);
                }
                Outcome::Unprovable(clauses) => {
                    weakened.extend(clauses);
                    again.push(function);
                }
                Outcome::Refused(refusal) => {
                    dropped.extend(hints(&contracts[function as usize]));
                    failures.push(Failure { function: Some(function), refusal });
                }
            }
        }
        weakened.sort_unstable();
        weakened.dedup();
        let changes = weakened.into_iter().map(|it| (it, true)).chain(dropped.into_iter().map(|it| (it, false)));
        for (clause, keeps_some) in changes {
            let old = clauses[clause as usize];
            clauses[clause as usize] = weaker::<I::Word>(old).filter(|_| keeps_some).unwrap_or(Clause {
                low: 0,
                span: u64::MAX,
                ones: u64::MAX,
                ..old
            });
            again.extend(users[clause as usize].drain(..).filter(|&user| proved[user as usize].take().is_some()));
        }
        levels.extend((!again.is_empty()).then_some(again));
    }
    failures.sort_by_key(|failure| failure.function);
    proved.into_iter().collect::<Option<_>>().ok_or(failures)
}

/// The clause without its known bits, or else with a looser lower bound. Mostly the upper one is all that is needed.
fn weaker<W: Integer>(clause: Clause) -> Option<Clause> {
    let all = if clause.sort == sort::WORD { W::MAX.into() } else { u32::MAX.into() };
    let (low, high) = (clause.low & all, clause.low.wrapping_add(clause.span) & all);
    if high < low {
        // A frame's address may be negative, and then only must not come near to wrapping.
        let far_below = all / 2 + 1 + (all / 8 + 1);
        let looser =
            (low > far_below).then(|| Clause { low: far_below, span: clause.span + (low - far_below), ..clause });
        return looser.or((clause.ones & all != all).then_some(Clause { ones: u64::MAX, ..clause }));
    }
    match high.smear() {
        _ if high == all => None,
        ones if clause.ones & ones != ones => Some(Clause { ones, ..clause }),
        _ => (low != 0).then_some(Clause { low: 0, span: high, ..clause }),
    }
}

/// Groups of functions, the last first, in which a callee with hints comes before its callers unless there is a cycle.
fn levels(flows: &[Result<ControlFlow, Refusal>], has_hints: &[bool]) -> Vec<Vec<u32>> {
    let (mut callers, mut waits) = (vec![Vec::new(); flows.len()], vec![0; flows.len()]);
    for (caller, flow) in (0..).zip(flows) {
        for &callee in
            flow.iter().flat_map(|flow| &flow.callees).filter(|&&it| has_hints.get(it as usize) == Some(&true))
        {
            callers[callee as usize].push(caller);
            waits[caller as usize] += 1;
        }
    }
    let mut levels = vec![Vec::from_iter((0..flows.len() as u32).filter(|&it| waits[it as usize] == 0))];
    while let Some(last) = levels.last().filter(|last| !last.is_empty()) {
        let is_ready = |&caller: &u32| {
            waits[caller as usize] -= 1;
            waits[caller as usize] == 0
        };
        levels.push(last.iter().flat_map(|&callee| &callers[callee as usize]).copied().filter(is_ready).collect());
    }
    levels.push((0..flows.len() as u32).filter(|&it| waits[it as usize] > 0).collect());
    levels.reverse();
    levels
}

fn prove<I: Isa>(
    checker: &Checker<I>,
    own: Contract,
    flow: &ControlFlow,
    tactic: Tactic,
    clauses: &[Clause],
    (room, graph): &mut (Room<I::Word>, Graph<I::Word>),
) -> Outcome {
    if let Err(refusal) = explore(checker, own, flow, tactic, room, graph) {
        return Outcome::Refused(refusal);
    }
    let graph = &*graph;
    let mut solver = Solver::new(graph, clauses, tactic.is_thorough);
    let mut answers = Answers { proofs: vec![NO_PROOF; graph.goals.len()], choices: Vec::new() };
    let (mut proved, mut unprovable) = (Vec::new(), Vec::new());
    for event in &graph.events {
        let mut prove_each = |goals: &Offsets<u32>, is_optional: bool| {
            for index in goals.clone() {
                let goal = &graph.goals[index as usize];
                let proof = match goal.reason {
                    Reason::Clause(clause)
                        if clauses[clause as usize].range::<I::Word>().is_none() || unprovable.contains(&clause) =>
                    {
                        continue;
                    }
                    Reason::Clause(clause) => {
                        let is_own = (own.first_clause..own.first_clause + own.clauses).contains(&clause);
                        // The walk has read the clause as it was at first.
                        let now = clauses[clause as usize];
                        let range =
                            now.range().map_or(goal.range, |it| if now.sort == sort::WORD { it } else { it.raised() });
                        let proof = solver.prove(&Goal { range, ..*goal }, is_own);
                        if proof.is_some() { &mut proved } else { &mut unprovable }.push(clause);
                        proof.or(Some(NO_PROOF))
                    }
                    _ => solver.prove(goal, is_optional),
                };
                answers.proofs[index as usize] =
                    proof.ok_or(Refusal { offset: goal.offset, fault: Fault::Unproved(goal.reason) })?;
            }
            Ok(())
        };
        let result = match event {
            Event::Goals(goals) => prove_each(goals, false),
            Event::Either(both) => {
                let mut attempts = [(0, true), (1, true), (0, false), (1, false)].into_iter();
                let choice = attempts.find(|&(choice, is_optional)| prove_each(&both[choice], is_optional).is_ok());
                answers.choices.extend(choice.map(|(choice, _)| choice as u32));
                let refusal = Refusal {
                    offset: graph.goals[both[0].start as usize].offset,
                    fault: Fault::Unproved(Reason::Access),
                };
                choice.map(drop).ok_or(refusal)
            }
            _ => Ok(()),
        };
        if let Err(refusal) = result {
            return Outcome::Refused(refusal);
        }
    }
    if !unprovable.is_empty() {
        return Outcome::Unprovable(unprovable);
    }
    let Written { bytes, assumed } = write(graph, &solver, &answers, own.has(flag::METERED));
    proved.sort_unstable();
    proved.dedup();
    Outcome::Proved(Proved { bytes, stack_uses: graph.stack_uses.clone(), assumed, proved })
}
