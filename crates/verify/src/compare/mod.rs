//! Asks the solver for inputs on which the module and the object differ.

mod assumptions;
mod differences;
mod evidence;
mod search;

use planish_smt::{Answer, Solver, Term};

pub use self::assumptions::callers_keep;
use self::differences::{Comparison, Difference};
use self::search::{MOST_AT_ALL, Search};
use crate::machine::Entry;
use crate::subject::Subject;
use crate::wasm::Discipline;
use crate::world::TOO_LARGE;
use crate::{Error, Verdict};

const TOO_HARD: &str = "is beyond the solver's limit of work";

fn arguments(subject: &Subject, function: u32) -> Vec<Term> {
    let widths = subject.module.signature(function).into_iter().flat_map(|signature| &signature.params);
    widths.enumerate().map(|(index, &width)| Term::variable(width, &format!("parameter {index}"))).collect()
}

/// Gives the verdict on one entry, and whether the proof relied on the record's assumptions about the arguments.
pub fn judge(subject: &Subject, solver: &mut Solver, function: u32, entry: Entry) -> Result<(Verdict, bool), Error> {
    let judged = judge_against(subject, solver, function, entry, entry != Entry::Private)?;
    // An export may call a function that is not followed, or may have a copy of its body.
    let may_be_copy = entry != Entry::Private && subject.callees[function as usize].is_opaque;
    match judged {
        (Verdict::NotAttempted { .. }, _) if may_be_copy => judge_against(subject, solver, function, entry, false),
        _ => Ok(judged),
    }
}

/// Compares the entry with a call of the function if `as_call` is set, and otherwise with its body.
fn judge_against(
    subject: &Subject,
    solver: &mut Solver,
    function: u32,
    entry: Entry,
    as_call: bool,
) -> Result<(Verdict, bool), Error> {
    let not_attempted = |reason: &str| Ok((Verdict::NotAttempted { reason: reason.to_owned() }, false));
    let comparison = match Comparison::new(subject, function, entry, as_call) {
        Ok(comparison) => comparison,
        Err(reason) => return not_attempted(&reason),
    };
    let assumptions = [
        assumptions::of_stack_pointer(subject, &comparison.trace),
        Term::truth(entry != Entry::Private) | assumptions::of_arguments(subject, function, &comparison.args),
        assumptions::of_descriptors(subject, &comparison.trace),
    ];
    let mut search = Search { solver, given: comparison.given(), assumptions, needed: [false; 3] };
    let gaps = &comparison.machine.gaps;
    let in_gap = Term::any(gaps.iter().map(|&(happens, _)| happens));
    let groups = comparison.differences();
    let any_of = |group: &[Difference]| Term::any(group.iter().map(|difference| difference.happens));
    let is_too_large = groups.iter().any(|group| (search.given & any_of(group)).size() > MOST_AT_ALL);
    let mut open = match search.find(in_gap, !is_too_large)? {
        Answer::Never => is_too_large.then(|| TOO_LARGE.to_owned()),
        Answer::When(mut model) => gaps.iter().find(|&&(happens, _)| model.holds(happens)).map(|(_, gap)| gap.clone()),
        Answer::Unknown => Some(TOO_HARD.to_owned()),
    };
    // There can be no proof now, but the other paths may still be refuted.
    if open.is_some() {
        search.given = search.given & !in_gap;
    }
    let all_return = Term::all(comparison.trace.calls.iter().map(|call| call.returned.trap.is_zero()));
    'groups: for group in groups {
        let differs = any_of(&group);
        // If the first counterexample may be spurious, one in which no call traps may still be real.
        for question in [differs, differs & all_return] {
            let mut model = match search.find(question, open.is_none())? {
                Answer::Never => continue 'groups,
                Answer::When(model) => model,
                Answer::Unknown if open.is_some() => break 'groups,
                Answer::Unknown => {
                    open = Some(TOO_HARD.to_owned());
                    continue 'groups;
                }
            };
            let difference = group.iter().find(|it| model.holds(it.happens)).expect("one of them holds");
            let Some(doubt) = comparison.doubt(&mut model, difference) else {
                return Ok((comparison.refutation(&mut model, difference), false));
            };
            open.get_or_insert(doubt);
        }
    }
    let [needs_stack_pointer, needs_callers, _] = search.needed;
    match open {
        Some(reason) => not_attempted(&reason),
        None if needs_stack_pointer && subject.stack_pointer.is_some_and(|(_, shown)| shown == Discipline::None) => {
            not_attempted("is right only while the guest's stack pointer keeps a bound that could not be checked")
        }
        None => Ok((Verdict::Proved { given: comparison.unfollowed(function) }, needs_callers)),
    }
}
