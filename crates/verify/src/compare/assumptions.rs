//! What the code assumes without testing it: of the guest's stack pointer, of imported memories, and of a private
//! function's arguments.

use std::collections::{BTreeMap, BTreeSet};

use planish_object::record::Assumption;
use planish_smt::{Answer, Solver, Term, with_fresh_terms};

use super::arguments;
use super::search::check;
use crate::Error;
use crate::instance::Cell;
use crate::subject::Subject;
use crate::wasm::{Array, Discipline, LOWEST_STACK_POINTER, WasmExecutor};
use crate::world::{Fixed, Store, Trace, word};

/// How many callers up an assumption is traced.
const MOST_LEVELS: u32 = 3;

fn holds(assumption: Assumption, value: Term) -> Term {
    let ((least, most), (lowest, highest)) = (assumption.unsigned, assumption.signed);
    let unsigned = value.like(least).at_most(value) & value.at_most(value.like(most));
    let signed = !value.less(value.like(lowest as u64)) & !value.like(highest as u64).less(value);
    unsigned & signed & (value & value.like(assumption.zeros)).is_zero()
}

pub fn of_arguments(subject: &Subject, function: u32, args: &[Term]) -> Term {
    let assumptions = subject.object.record.functions.get(&function).into_iter().flat_map(|own| &own.assumptions);
    Term::all(assumptions.filter_map(|(&index, &assumption)| Some(holds(assumption, *args.get(index as usize)?))))
}

/// The assumption that the guest's stack pointer is in range at the entry, and after each call that is not followed.
pub fn of_stack_pointer(subject: &Subject, trace: &Trace) -> Term {
    let Some((global, _)) = subject.stack_pointer else { return Term::truth(true) };
    let Some(first) = subject.module.globals[global as usize].first.as_ref().and_then(|it| it.as_constant()) else {
        return Term::truth(true);
    };
    let (cell, lowest) = (Cell::Global(global), word(LOWEST_STACK_POINTER.cast_unsigned()));
    let is_in_range = |value: Term| !value.less(lowest) & !word(first as u32).less(value);
    let after = trace.calls.iter().map(|call| call.reached.implies(is_in_range(call.cells[&cell])));
    is_in_range(Store::new(subject).get(cell)) & Term::all(after)
}

/// What the manual asks of an imported memory's descriptor: its size is that of its pages, as far as it has room.
pub fn of_descriptors(subject: &Subject, trace: &Trace) -> Term {
    let imported = (0..).zip(&subject.module.memories).filter(|(_, limits)| limits.is_imported);
    let are_valid = |cells: &BTreeMap<Cell, Term>| {
        Term::all(imported.clone().filter_map(|(index, limits)| {
            let array = Array::Memory(index);
            let [size, pages] = [cells.get(&Cell::Size(array))?, cells.get(&Cell::Pages(index))?];
            let [size, pages, capacity] = [*size, *pages, Fixed::Capacity.of(array)].map(|it| it.zero_extend(64));
            let declared = pages.times(1 << limits.page_bits);
            Some(size.equals(declared.below(capacity).choose(declared, capacity)))
        }))
    };
    let after = trace.calls.iter().map(|call| call.reached.implies(are_valid(&call.cells)));
    are_valid(&Store::new(subject).cells) & Term::all(after)
}

/// Shows, from the module alone, that every call of a function passes what its code assumes.
pub fn callers_keep(subject: &Subject, solver: &mut Solver, function: u32) -> Result<bool, Error> {
    keep(subject, solver, function, MOST_LEVELS)
}

fn keep(subject: &Subject, solver: &mut Solver, function: u32, levels: u32) -> Result<bool, Error> {
    let module = &subject.module;
    let is_open = |function: u32| module.is_entry(function) || module.referenced.contains(&function);
    // A function with no code of its own is followed from its callers.
    let is_root = |&caller: &u32| is_open(caller) || subject.object.record.functions.contains_key(&caller);
    let (mut callers, mut pending) = (BTreeSet::new(), vec![function]);
    while let Some(callee) = pending.pop() {
        let fresh = subject.callees[callee as usize].callers.iter().filter(|&&caller| callers.insert(caller));
        pending.extend(fresh.filter(|caller| !is_root(caller)));
    }
    callers.retain(is_root);
    if levels == 0 || is_open(function) || callers.iter().any(|&it| module.functions[it as usize].body.is_err()) {
        return Ok(false);
    }
    for caller in callers {
        let mut passes = |is_assumed| with_fresh_terms(|| passes(subject, solver, caller, is_assumed, function));
        // A recursive call is right by induction on its depth.
        if !(passes(caller == function)? || passes(true)? && keep(subject, solver, caller, levels - 1)?) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn passes(subject: &Subject, solver: &mut Solver, caller: u32, is_assumed: bool, callee: u32) -> Result<bool, Error> {
    let args = arguments(subject, caller);
    let Ok((trace, _, facts)) = WasmExecutor::run(subject, caller, &args, false) else { return Ok(false) };
    let calls = facts.calls.iter().filter(|&&(_, function, _)| function == callee);
    let mut breaks = Term::any(calls.map(|(reached, _, args)| *reached & !of_arguments(subject, callee, args)));
    if is_assumed {
        breaks = breaks & of_arguments(subject, caller, &args);
    }
    if subject.stack_pointer.is_some_and(|(_, shown)| shown >= Discipline::NeverRises) {
        breaks = breaks & of_stack_pointer(subject, &trace);
    }
    Ok(matches!(check(solver, breaks, false)?, Answer::Never))
}
