//! Runs a function of the module on unknown inputs, as the specification says, joining its paths where blocks end.

use std::collections::{BTreeMap, BTreeSet};

use planish_smt::{Term, with_fresh_terms};

use super::access::narrow;
use super::{Array, Expression, MOST_SLOTS, Step};
use crate::instance::Cell;
use crate::subject::Subject;
use crate::world::{
    Ending, Obstacle, Path, RecordWord, Store, TOO_LARGE, Target, Trace, check_size, divide, merge_terms, reference,
    word,
};

/// The codes of the C interface.
const UNREACHABLE: u32 = 1;
pub const OUT_OF_BOUNDS: u32 = 2;
pub const BEYOND_TABLE: u32 = 3;
pub const NULL_ELEMENT: u32 = 4;
pub const WRONG_SIGNATURE: u32 = 5;
const DIVIDE_BY_ZERO: u32 = 6;
const OVERFLOW: u32 = 7;

const DEEPEST_CALL: u32 = 40;
const MOST_STEPS: usize = 50_000;

pub fn trap_name(code: u32) -> Option<&'static str> {
    Some(match code {
        UNREACHABLE => "unreachable",
        OUT_OF_BOUNDS => "out of bounds memory access",
        BEYOND_TABLE => "out of bounds table access",
        NULL_ELEMENT => "uninitialized element",
        WRONG_SIGNATURE => "indirect call type mismatch",
        DIVIDE_BY_ZERO => "integer divide by zero",
        OVERFLOW => "integer overflow",
        _ => return None,
    })
}

#[derive(Clone)]
pub struct State {
    path: Path,
    pub store: Store,
    /// The locals, and then the operands.
    pub values: Vec<Term>,
}

impl State {
    fn take(&mut self, count: usize) -> Vec<Term> {
        self.values.split_off(self.values.len() - count)
    }

    pub fn pop<const N: usize>(&mut self) -> [Term; N] {
        self.take(N).try_into().expect("so many were taken")
    }

    /// Restricts the state to where a condition holds. Returns `None` if that is obviously impossible.
    pub fn given(mut self, condition: Term) -> Option<State> {
        self.path.assume(condition).then_some(self)
    }
}

pub fn join(into: &mut Option<State>, state: Option<State>) {
    let Some(mut state) = state else { return };
    if let Some(other) = into.take() {
        let keeps = state.path.merge(&other.path);
        state.store.merge(keeps, &other.store);
        merge_terms(&mut state.values, keeps, &other.values);
    }
    *into = Some(state);
}

struct Label {
    /// How many values lie below the block's own.
    height: usize,
    results: usize,
    at_end: Option<State>,
    /// The state for an `else`.
    otherwise: Option<State>,
}

impl Label {
    fn reach(&mut self, state: Option<State>) {
        let Some(mut state) = state else { return };
        state.values.drain(self.height..state.values.len() - self.results);
        join(&mut self.at_end, Some(state));
    }
}

/// What the symbolic run of the module found, for use by the run of the object and by the checks of hints.
#[derive(Default)]
pub struct WasmFacts {
    /// Each reference that is called, with the condition under which it is. Under that condition it is not null.
    pub references: Vec<(Term, Term)>,
    /// The types that are called through tables.
    pub types: BTreeSet<u32>,
    /// How many elements it may write to ranges of tables.
    pub trips: u32,
    /// Each call of a function of the module, followed or not: its condition, the callee and the arguments.
    pub calls: Vec<(Term, u32, Vec<Term>)>,
}

pub struct WasmExecutor<'a> {
    pub(super) subject: &'a Subject,
    pub(super) trace: Trace,
    pub(super) facts: WasmFacts,
    traps: Vec<Ending>,
    depth: u32,
    steps: usize,
}

impl<'a> WasmExecutor<'a> {
    /// Runs the function's own body, or else a call of it.
    pub fn run(
        subject: &'a Subject,
        function: u32,
        args: &[Term],
        as_call: bool,
    ) -> Result<(Trace, Ending, WasmFacts), Obstacle> {
        let (trace, facts) = Default::default();
        let mut source = WasmExecutor { subject, trace, facts, traps: Vec::new(), depth: 0, steps: 0 };
        let state = State { path: Path::default(), store: Store::new(subject), values: args.to_vec() };
        let returned = if as_call { source.call(state, function)? } else { source.body(state, function)? };
        let mut ending =
            returned.map(|State { path, store, values }| Ending { path, trap: word(0), results: values, store });
        source.traps.into_iter().rev().for_each(|trap| trap.add_to(&mut ending));
        Ok((source.trace, ending.expect("every path returns or traps"), source.facts))
    }

    pub(super) fn trap_if(&mut self, state: State, fails: Term, trap: Term) -> Option<State> {
        let trapped = state.clone().given(fails);
        self.traps.extend(trapped.map(|State { path, store, .. }| Ending { path, trap, results: Vec::new(), store }));
        state.given(!fails)
    }

    fn call(&mut self, mut state: State, function: u32) -> Result<Option<State>, Obstacle> {
        let subject = self.subject;
        let signature = subject.module.signature(function).expect("only integer functions are called");
        let mut args = state.take(signature.params.len());
        self.facts.calls.push((state.path.condition(), function, args.clone()));
        if !subject.callees[function as usize].is_opaque {
            let below = std::mem::replace(&mut state.values, args);
            let returned = self.body(state, function)?;
            return Ok(returned.map(|state| State { values: [below, state.values].concat(), ..state }));
        }
        if !subject.module.is_imported(function) {
            let places = subject.object.record.functions[&function].params.iter();
            args = args.into_iter().zip(places).filter(|(_, words)| !words.is_empty()).map(|(arg, _)| arg).collect();
        }
        Ok(self.call_unfollowed(state, Target::Function(function), args))
    }

    fn call_unfollowed(&mut self, mut state: State, target: Target, args: Vec<Term>) -> Option<State> {
        let returned = self.trace.call(self.subject, &state.path, &mut state.store, target, args);
        state.values.extend(returned.results);
        self.trap_if(state, !returned.trap.is_zero(), returned.trap)
    }

    /// Runs a function's body. The state's values are the arguments on entry, and the results on return.
    fn body(&mut self, mut state: State, function: u32) -> Result<Option<State>, Obstacle> {
        let module = &self.subject.module;
        let body = module.functions[function as usize].body.as_ref();
        let body = body.map_err(|obstacle| format!("has a function inlined that {obstacle}"))?;
        (self.depth, self.steps) = (self.depth + 1, self.steps + body.steps.len());
        if self.depth > DEEPEST_CALL {
            return Err("has recursion that the code has made a loop of".to_owned());
        }
        if self.steps > MOST_STEPS {
            return Err(TOO_LARGE.to_owned());
        }
        state.values.extend(body.locals.iter().map(|&width| Term::constant(width, 0u8)));
        let results = module.signature(function).expect("it has a body").results.len();
        let (mut labels, mut live) = (vec![Label { height: 0, results, at_end: None, otherwise: None }], Some(state));
        for step in &body.steps {
            check_size()?;
            live = match (step, live) {
                (&(Step::Block(params, results) | Step::If(params, results)), mut live) => {
                    let mut otherwise = None;
                    if let (Step::If(..), Some(state)) = (step, &mut live) {
                        let [condition] = state.pop();
                        otherwise = state.clone().given(condition.is_zero());
                        live = state.clone().given(!condition.is_zero());
                    }
                    let height = live.as_ref().or(otherwise.as_ref()).map_or(0, |state| state.values.len() - params);
                    labels.push(Label { height, results, at_end: None, otherwise });
                    live
                }
                (Step::Else, live) => {
                    let label = labels.last_mut().expect("the module is valid");
                    label.reach(live);
                    label.otherwise.take()
                }
                (Step::End, live) => {
                    let mut label = labels.pop().expect("the module is valid");
                    [label.otherwise.take(), live].into_iter().for_each(|state| label.reach(state));
                    label.at_end
                }
                (_, None) => None,
                (_, Some(state)) => self.control(step, state, &mut labels)?,
            };
        }
        self.depth -= 1;
        Ok(live)
    }

    fn control(&mut self, step: &Step, mut state: State, labels: &mut [Label]) -> Result<Option<State>, Obstacle> {
        let innermost = labels.len() - 1;
        let mut branch = |depth: u32, state| labels[innermost - depth as usize].reach(state);
        match *step {
            Step::Branch(depth) => branch(depth, Some(state)),
            Step::Return => branch(innermost as u32, Some(state)),
            Step::BranchIf(depth) => {
                let [condition] = state.pop();
                branch(depth, state.clone().given(!condition.is_zero()));
                return Ok(state.given(condition.is_zero()));
            }
            Step::BranchTable(ref depths) => {
                let ([index], listed) = (state.pop(), depths.len() as u32 - 1);
                let picks = |at: u32| if at < listed { index.equals(word(at)) } else { !index.below(word(listed)) };
                for (depth, condition) in grouped((0..).zip(depths).map(|(at, &depth)| (depth, picks(at)))) {
                    branch(depth, state.clone().given(condition));
                }
            }
            Step::Unreachable => _ = self.trap_if(state, Term::truth(true), word(UNREACHABLE)),
            Step::Call(function) => return self.call(state, function),
            Step::CallIndirect { ty, table } => return self.call_indirect(state, ty, table),
            _ => return self.compute(step, state),
        }
        Ok(None)
    }

    fn call_indirect(&mut self, mut state: State, ty: u32, table: u32) -> Result<Option<State>, Obstacle> {
        let module = &self.subject.module;
        let Some(functions) = &module.tables[table as usize].functions else {
            return self.call_reference(state, ty, table);
        };
        let (index, is_near) = narrow(state.pop::<1>()[0]);
        if functions.len() > MOST_SLOTS && index.as_constant().is_none() {
            return Err(TOO_LARGE.to_owned());
        }
        self.facts.types.insert(ty);
        let slots = functions.iter().map(|(&slot, &function)| (function, is_near & index.equals(word(slot as u32))));
        let (fitting, others): (Vec<_>, Vec<_>) =
            grouped(slots).into_iter().partition(|&(function, _)| module.functions[function as usize].ty == ty);
        let [fits, is_other] =
            [&fitting, &others].map(|slots| Term::any(slots.iter().map(|&(_, condition)| condition)));
        let missed = is_other.choose(word(WRONG_SIGNATURE), word(NULL_ELEMENT));
        let trap = (is_near & index.below(word(self.subject.instance.constant_tables[&table])))
            .choose(missed, word(BEYOND_TABLE));
        let (Some(state), mut returned) = (self.trap_if(state, !fits, trap), None) else { return Ok(None) };
        for (function, condition) in fitting {
            let Some(state) = state.clone().given(condition) else { continue };
            join(&mut returned, self.call(state, function)?);
        }
        Ok(returned)
    }

    /// Calls through a table that can change.
    fn call_reference(&mut self, state: State, ty: u32, table: u32) -> Result<Option<State>, Obstacle> {
        let (subject, instance) = (self.subject, &self.subject.instance);
        let Some(mut state) = self.load(state, Array::Table(table), 0, 4) else { return Ok(None) };
        let [callee] = state.pop();
        let Some(state) = self.trap_if(state, callee.is_zero(), word(NULL_ELEMENT)) else { return Ok(None) };
        self.facts.types.insert(ty);
        if !subject.object.record.calls_by_position() {
            return self.call_record(state, ty, callee);
        }
        if subject.module.referenced.len() > MOST_SLOTS {
            return Err(TOO_LARGE.to_owned());
        }
        // No reference points into the middle of a record, and none is a number past the last. Such values need only
        // have some meaning.
        let width = word(if instance.shares_references { instance.record_bytes() } else { 1 });
        let own = subject.module.referenced.iter().map(|&it| (it, (callee - reference(subject, it)).below(width)));
        let (fitting, others): (Vec<_>, Vec<_>) =
            own.partition(|&(it, _)| subject.module.functions[it as usize].ty == ty);
        let [fits, is_other] = [&fitting, &others].map(|own| Term::any(own.iter().map(|&(_, condition)| condition)));
        let (Some(state), mut returned) = (self.trap_if(state, is_other, word(WRONG_SIGNATURE)), None) else {
            return Ok(None);
        };
        for (function, condition) in fitting {
            let Some(state) = state.clone().given(condition) else { continue };
            join(&mut returned, self.call(state, function)?);
        }
        match state.given(!fits) {
            Some(state) if instance.shares_references => join(&mut returned, self.call_record(state, ty, callee)?),
            Some(state) => _ = self.trap_if(state, Term::truth(true), word(NULL_ELEMENT)),
            None => {}
        }
        Ok(returned)
    }

    /// Calls through the record behind a reference that is not null.
    fn call_record(&mut self, state: State, ty: u32, callee: Term) -> Result<Option<State>, Obstacle> {
        let subject = self.subject;
        let tag = subject.instance.tags.get(&ty).ok_or("calls through a shared table with more than nine values")?;
        self.facts.references.push((state.path.condition(), callee));
        let fits = RecordWord::Tag.of(callee).equals(word(*tag));
        let Some(mut state) = self.trap_if(state, !fits, word(WRONG_SIGNATURE)) else { return Ok(None) };
        let mut args = state.take(subject.module.types[ty as usize].declared.params().len());
        args.push(callee);
        Ok(self.call_unfollowed(state, Target::Reference(ty), args))
    }

    fn compute(&mut self, step: &Step, mut state: State) -> Result<Option<State>, Obstacle> {
        let result = match *step {
            Step::Constant(width, bits) => Term::constant(width, bits),
            Step::Unary(meaning) => meaning(state.pop::<1>()[0]),
            Step::Binary(meaning) | Step::Compare(meaning) => {
                let [a, b] = state.pop();
                meaning(a, b).zero_extend(if matches!(step, Step::Compare(_)) { 32 } else { a.width() })
            }
            Step::Wide(count, meaning) => {
                let whole = meaning(&state.take(count));
                state.values.push(whole.slice(0, 64));
                whole.slice(64, 64)
            }
            Step::Divide { signed, remainder } => {
                let [a, b] = state.pop();
                let overflows =
                    Term::truth(signed && !remainder) & a.equals(a.like(1u64 << (a.width() - 1))) & (!b).is_zero();
                state.values.push(divide(signed, remainder, a, b));
                let state = self.trap_if(state, b.is_zero(), word(DIVIDE_BY_ZERO));
                return Ok(state.and_then(|state| self.trap_if(state, overflows, word(OVERFLOW))));
            }
            Step::Select => {
                let [a, b, condition] = state.pop();
                condition.is_zero().choose(b, a)
            }
            Step::LocalGet(local) => state.values[local as usize],
            Step::GlobalGet(global) => state.store.get(Cell::Global(global)),
            Step::Reference(function) => reference(self.subject, function),
            Step::LocalSet(_) | Step::LocalTee(_) | Step::GlobalSet(_) | Step::Drop => {
                let [value] = state.pop();
                match *step {
                    Step::LocalSet(local) | Step::LocalTee(local) => state.values[local as usize] = value,
                    Step::GlobalSet(global) => state.store.set(self.subject, Cell::Global(global), value),
                    _ => {}
                }
                state.values.extend(matches!(step, Step::LocalTee(_)).then_some(value));
                return Ok(Some(state));
            }
            _ => return self.access(step, state),
        };
        state.values.push(result);
        Ok(Some(state))
    }
}

/// The value of a constant expression, given those of the globals and the references in it.
fn compute(expression: &Expression, other: impl Fn(&Step) -> Option<Term>) -> Option<Term> {
    let mut values = Vec::new();
    for step in &expression.0 {
        let value = match *step {
            Step::Constant(width, bits) => Term::constant(width, bits),
            Step::Binary(meaning) => values.pop().zip(values.pop()).map(|(b, a)| meaning(a, b))?,
            _ => other(step)?,
        };
        values.push(value);
    }
    values.pop()
}

pub fn evaluate(subject: &Subject, store: &Store, expression: &Expression) -> Term {
    let other = |step: &Step| match *step {
        Step::GlobalGet(global) => Some(store.get(Cell::Global(global))),
        Step::Reference(function) => Some(reference(subject, function)),
        _ => None,
    };
    compute(expression, other).expect("the module is valid")
}

/// The value of an expression that has only numbers.
pub fn fold(expression: &Expression) -> Option<u64> {
    with_fresh_terms(|| Some(compute(expression, |_| None)?.as_constant()? as u64))
}

/// For each key, the condition that any of its conditions holds.
fn grouped(conditions: impl Iterator<Item = (u32, Term)>) -> BTreeMap<u32, Term> {
    let mut groups = BTreeMap::new();
    for (key, condition) in conditions {
        groups.entry(key).and_modify(|any: &mut Term| *any = *any | condition).or_insert(condition);
    }
    groups
}
