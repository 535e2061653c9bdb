//! Proves one function, by one tactic after another.

use std::ops::Range as Offsets;

use planish_check::certificate::{Clause, Contract, flag, sort};
use planish_check::isa::Isa;
use planish_check::{Checker, Fault, Reason, Refusal, StackUse};

use crate::explore::explore;
use crate::flow::ControlFlow;
use crate::graph::{Event, Goal, Graph};
use crate::room::Room;
use crate::solve::{NO_PROOF, Solver};
use crate::tactics::{Reshaping, TACTICS, Tactic, USUAL};
use crate::write::{Answers, Written, write};

#[derive(Default)]
pub struct Proved {
    pub bytes: Vec<u8>,
    pub stack_uses: Vec<StackUse>,
    /// The clauses that it has assumed, and those that it has proved. Both ascend.
    pub assumed: Vec<u32>,
    pub proved: Vec<u32>,
}

pub enum Outcome {
    Proved(Proved),
    /// These clauses must go first.
    Unprovable(Vec<u32>),
    Refused(Refusal),
}

/// If no tactic serves, the refusal is that of the first.
pub fn prove_function<I: Isa>(
    checker: &Checker<I>,
    own: Contract,
    flow: &ControlFlow,
    reshaped: impl Fn(Reshaping) -> Option<ControlFlow>,
    clauses: &[Clause],
    storage: &mut (Room<I::Word>, Graph<I::Word>),
) -> Outcome {
    let first = prove(checker, own, flow, TACTICS[0], &[], clauses, storage);
    let Outcome::Refused(refusal) = first else { return first };
    let (has_forgotten, mut suspects) = (storage.1.has_forgotten, vec![refusal.offset]);
    for &tactic in TACTICS[1..].iter().filter(|&&it| it != USUAL || has_forgotten) {
        let other = match tactic.reshaping {
            Reshaping::None => None,
            reshaping => match reshaped(reshaping).filter(|it| it.blocks.len() > flow.blocks.len()) {
                None => continue,
                other => other,
            },
        };
        match prove(checker, own, other.as_ref().unwrap_or(flow), tactic, &suspects, clauses, storage) {
            Outcome::Refused(refusal) => suspects.push(refusal.offset),
            outcome => return outcome,
        }
    }
    first
}

/// `suspects` are the offsets at which other tactics have failed. They come first, so that one more failure is quick.
fn prove<I: Isa>(
    checker: &Checker<I>,
    own: Contract,
    flow: &ControlFlow,
    tactic: Tactic,
    suspects: &[u32],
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
    let is_suspect = |event: &&Event| {
        let Event::Goals(goals) = event else { return false };
        graph.goals[goals.start as usize..goals.end as usize].iter().any(|it| suspects.contains(&it.offset))
    };
    let suspected = graph.events.iter().take_while(|_| !suspects.is_empty()).filter(is_suspect);
    for event in suspected.chain(&graph.events) {
        let mut prove_each = |goals: &Offsets<u32>, is_optional: bool| {
            for index in goals.clone() {
                let goal = &graph.goals[index as usize];
                let clause = goal.clause;
                let proof = match goal.reason {
                    Reason::Clause
                        if clauses[clause as usize].range::<I::Word>().is_none() || unprovable.contains(&clause) =>
                    {
                        continue;
                    }
                    Reason::Clause => {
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
