//! Proves the functions in an order that lets each clause be settled before its callers look at it.
//!
//! A clause is only the optimizer's hint. One on an argument is dropped if the function's proof does not use it. Any
//! that cannot be proved is weakened or dropped, and then whatever has relied on it is proved again.

use std::ops::Range as Offsets;

use planish_check::certificate::{Clause, Contract, clause, flag, sort};
use planish_check::isa::Isa;
use planish_check::{Checker, Integer, Refusal, Word};
use rayon::prelude::*;

use crate::Failure;
use crate::flow::{ControlFlow, table_arguments};
use crate::function::{Outcome, Proved, prove_function};
use crate::room::Pool;
use crate::tactics::Reshaping;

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
            _ if contracts[function as usize].has(flag::MATCHED) => Outcome::Proved(Proved::default()),
            Ok(flow) => storage.with(|storage| {
                let own = contracts[function as usize];
                let reshaped = |reshaping| ControlFlow::new(checker, own, data, arguments, reshaping).ok();
                prove_function(checker, own, flow, reshaped, clauses, storage)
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
