//! Asks the solver for inputs on which the module and the object differ.

use std::collections::BTreeSet;

use planish_object::record::Assumption;
use planish_smt::{Answer, Model, Solver, Term, Theory, with_fresh_terms};

use crate::machine::{Entry, Machine, Outcome};
use crate::subject::Subject;
use crate::wasm::{OUT_OF_BOUNDS, Source, trap_name};
use crate::world::{Call, Ending, MEMORY, Obstacle, Store, Trace, word};
use crate::{Error, Verdict};

/// How a question is put: first quickly, and then at length. Only integers settle a division by a constant.
const QUICK: [(Theory, u32); 2] = [(Theory::Shapes, 300_000), (Theory::Bits, 300_000)];
const THOROUGH: [(Theory, u32); 2] = [(Theory::Shapes, 4_000_000), (Theory::Bits, 4_000_000)];
const DIVIDING: [(Theory, u32); 2] = [(Theory::Integers, 500_000), (Theory::Bits, 300_000)];

/// The terms in the largest question that is put in each way. z3's limit of work holds it back only loosely in
/// integers, and not at all while it reads.
const MOST_DIVIDING: usize = 150;
const MOST_THOROUGH: usize = 600;
const MOST_QUICK: usize = 3000;

/// An entry gives up, as if the stack had run out, if traps have left the guest's stack pointer below this.
const LOWEST_AT_ENTRY: i64 = -(1 << 29);

const TRAP: &str = "the trap";
const TOO_HARD: &str = "is beyond the solver's limit of work";

/// A way in which the object may be wrong.
struct Difference {
    happens: Term,
    what: String,
    /// The object's value and the module's, if it is one of values.
    values: Option<[Term; 2]>,
    /// The address, if it is one of memory.
    address: Option<Term>,
    /// How many calls come before it, if it is in what a call is given.
    call: Option<Term>,
}

struct Comparison<'a> {
    subject: &'a Subject,
    function: u32,
    entry: Entry,
    args: Vec<Term>,
    trace: Trace,
    ending: Ending,
    machine: Outcome,
}

fn check(solver: &mut Solver, truth: Term, is_thorough: bool) -> Result<Answer, Error> {
    let size = truth.size();
    let attempts: &[_] = match size {
        ..=MOST_DIVIDING if truth.divides_by_constant() => &DIVIDING,
        ..=MOST_QUICK => &QUICK,
        _ => &[],
    };
    let answer = solver.check(truth, attempts)?;
    if !is_thorough || size > MOST_THOROUGH || !matches!(answer, Answer::Unknown) {
        return Ok(answer);
    }
    let swept = solver.sweep(truth, &THOROUGH)?;
    let mut answer = solver.check(swept, &THOROUGH)?;
    if let Answer::When(model) = &mut answer {
        assert!(model.holds(truth), "sweeping keeps a truth's meaning");
    }
    Ok(answer)
}

fn holds(assumption: Assumption, value: Term) -> Term {
    let ((least, most), (lowest, highest)) = (assumption.unsigned, assumption.signed);
    let unsigned = value.like(least).at_most(value) & value.at_most(value.like(most));
    let signed = !value.less(value.like(lowest as u64)) & !value.like(highest as u64).less(value);
    unsigned & signed & (value & value.like(assumption.zeros)).is_zero()
}

fn at_entry(assumption: Assumption) -> Assumption {
    Assumption { signed: (assumption.signed.0.max(LOWEST_AT_ENTRY), assumption.signed.1), ..assumption }
}

fn arguments(subject: &Subject, function: u32) -> Vec<Term> {
    let widths = subject.module.signature(function).into_iter().flat_map(|signature| &signature.params);
    widths.enumerate().map(|(index, &width)| Term::variable(width, &format!("parameter {index}"))).collect()
}

/// Also says whether a proof needs the guest's stack pointer to be within what the code assumes.
pub fn judge(subject: &Subject, solver: &mut Solver, function: u32, entry: Entry) -> Result<(Verdict, bool), Error> {
    let judged = judge_against(subject, solver, function, entry, entry != Entry::Private)?;
    // An export may call a function that is not followed, or may have a copy of its body.
    let may_be_copy = entry != Entry::Private && subject.callees[function as usize].is_opaque;
    match judged {
        (Verdict::NotAttempted { .. }, _) if may_be_copy => judge_against(subject, solver, function, entry, false),
        _ => Ok(judged),
    }
}

/// Holds the entry to a call of the function, or to its body.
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
    let assumptions = [comparison.of_stack_pointer(), comparison.of_callers()];
    let mut search = Search { solver, given: comparison.given(), assumptions, needed: [false; 2] };
    let gaps = &comparison.machine.gaps;
    let in_gap = Term::any(gaps.iter().map(|&(happens, _)| happens));
    let mut open = match search.find(in_gap, true)? {
        Answer::Never => None,
        Answer::When(mut model) => gaps.iter().find(|&&(happens, _)| model.holds(happens)).map(|(_, gap)| gap.clone()),
        Answer::Unknown => Some(TOO_HARD.to_owned()),
    };
    // There can be no proof now, but the other paths may still be refuted.
    if open.is_some() {
        search.given = search.given & !in_gap;
    }
    let all_return = Term::all(comparison.trace.calls.iter().map(|call| call.returned.trap.is_zero()));
    'groups: for group in comparison.differences() {
        let differs = Term::any(group.iter().map(|difference| difference.happens));
        // A counterexample in which no call traps may settle the doubt about another.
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
    let [needs_stack_pointer, needs_callers] = search.needed;
    match open {
        Some(reason) => not_attempted(&reason),
        None if needs_callers => not_attempted("is right only for the arguments that its callers pass"),
        None => Ok((Verdict::Proved { given: comparison.unfollowed() }, needs_stack_pointer)),
    }
}

struct Search<'a> {
    solver: &'a mut Solver,
    given: Term,
    /// What the code assumes of the guest's stack pointer, and of its arguments.
    assumptions: [Term; 2],
    /// Whether each has been needed to rule something out.
    needed: [bool; 2],
}

impl Search<'_> {
    /// Looks for inputs that keep to the assumptions and make a truth hold. An assumption is made only once some
    /// inputs break it.
    fn find(&mut self, truth: Term, is_thorough: bool) -> Result<Answer, Error> {
        loop {
            let mut answer = check(self.solver, self.given & truth, is_thorough)?;
            let Answer::When(model) = &mut answer else { return Ok(answer) };
            let Some(broken) = self.assumptions.iter().position(|&assumed| !model.holds(assumed)) else {
                return Ok(answer);
            };
            (self.given, self.needed[broken]) = (self.given & self.assumptions[broken], true);
        }
    }
}

impl Difference {
    fn fault(happens: Term, what: &str) -> Difference {
        Difference { happens, what: what.to_owned(), values: None, address: None, call: None }
    }

    fn of_values(when: Term, what: &str, values: [Term; 2]) -> Difference {
        Difference { values: Some(values), ..Difference::fault(when & !values[0].equals(values[1]), what) }
    }
}

impl<'a> Comparison<'a> {
    fn new(subject: &'a Subject, function: u32, entry: Entry, as_call: bool) -> Result<Comparison<'a>, Obstacle> {
        let args = arguments(subject, function);
        let (trace, ending) = Source::run(subject, function, &args, as_call)?;
        let machine = Machine::run(subject, function, entry, &args)?;
        Ok(Comparison { subject, function, entry, args, trace, ending, machine })
    }

    /// What the caller of any function owes it.
    fn given(&self) -> Term {
        let stays_in_bounds = Term::truth(self.subject.is_checked) | !self.ending.trap.equals(word(OUT_OF_BOUNDS));
        Term::all(self.machine.has_room) & stays_in_bounds
    }

    fn of_callers(&self) -> Term {
        let own = self.subject.object.record.functions.get(&self.function).filter(|_| self.entry == Entry::Private);
        let assumptions = own.into_iter().flat_map(|own| &own.assumptions);
        Term::all(
            assumptions.filter_map(|(&index, &assumption)| Some(holds(assumption, *self.args.get(index as usize)?))),
        )
    }

    fn of_stack_pointer(&self) -> Term {
        let Some((global, assumption)) = self.subject.stack_pointer() else { return Term::truth(true) };
        let first = if self.entry == Entry::Private { assumption } else { at_entry(assumption) };
        let after = |call: &Call| call.reached.implies(holds(assumption, call.globals[global as usize]));
        holds(first, Store::new(self.subject).globals[global as usize]) & Term::all(self.trace.calls.iter().map(after))
    }

    fn of_stores(&self, when: Term, moment: &str, stores: [&Store; 2]) -> [Vec<Difference>; 2] {
        let pairs =
            stores[0].globals.iter().zip(&stores[1].globals).enumerate().filter(|(_, (found, wanted))| found != wanted);
        let global = |(index, (&found, &wanted))| {
            Difference::of_values(when, &format!("global {index} {moment}"), [found, wanted])
        };
        let address = Term::variable(32, "address");
        let bytes = [self.machine.trace.load(stores[0], address, 1), self.trace.load(stores[1], address, 1)];
        let memory =
            Difference { address: Some(address), ..Difference::of_values(when, &format!("memory {moment}"), bytes) };
        [pairs.map(global).collect(), vec![memory]]
    }

    /// In groups, each of which is one question.
    fn differences(&self) -> Vec<Vec<Difference>> {
        let faults =
            self.machine.faults.iter().map(|(happens, what)| Difference::fault(*happens, &format!("it {what}")));
        let mut groups: Vec<Vec<Difference>> = vec![faults.collect()];
        for (found, wanted) in
            self.machine.trace.calls.iter().flat_map(|found| self.trace.calls.iter().map(move |it| (found, it)))
        {
            let meet = found.store.calls.equals(wanted.store.calls);
            if meet.is_false() {
                continue;
            }
            let (meet, name) = (meet & found.reached & wanted.reached, self.subject.module.name(wanted.function));
            if found.function != wanted.function {
                let other = self.subject.module.name(found.function);
                groups[0].push(Difference::fault(meet, &format!("it calls {other}, where the module calls {name}")));
                continue;
            }
            let arg = |(index, (&a, &b))| Difference::of_values(meet, &format!("argument {index} of {name}"), [a, b]);
            let args: Vec<Difference> = found.args.iter().zip(&wanted.args).enumerate().map(arg).collect();
            let stores = self.of_stores(meet, &format!("when {name} is called"), [&found.store, &wanted.store]);
            let all = args.into_iter().chain(stores.into_iter().flatten());
            groups.push(all.map(|difference| Difference { call: Some(wanted.store.calls), ..difference }).collect());
        }
        // Every path that has no ending has a fault or a gap.
        let Some(found) = &self.machine.ending else { return groups };
        let (wanted, always) = (&self.ending, Term::truth(true));
        let result =
            |(index, (&a, &b))| Difference::of_values(wanted.trap.is_zero(), &format!("result {index}"), [a, b]);
        groups.push(vec![
            Difference::of_values(always, TRAP, [found.trap, wanted.trap]),
            Difference::of_values(always, "the number of calls", [found.store.calls, wanted.store.calls]),
        ]);
        groups.push(found.results.iter().zip(&wanted.results).enumerate().map(result).collect());
        groups.extend(self.of_stores(always, "at the end", [&found.store, &wanted.store]));
        groups
    }

    /// Why a counterexample may be false. A function of the module that is not followed can do less than the model
    /// has it do, and the compiler may know that, or may have inlined it.
    fn doubt(&self, model: &mut Model, difference: &Difference) -> Option<String> {
        let [found, wanted] = [&self.machine.trace, &self.trace].map(|trace| {
            trace.calls.iter().filter(|call| model.holds(call.reached)).map(|call| call.function).collect::<Vec<u32>>()
        });
        let is_own = |&function: &u32| !self.subject.module.is_imported(function);
        let first = wanted.iter().chain(&found).position(is_own)?;
        let callee = *wanted.iter().chain(&found).nth(first)?;
        // If both sides make the same calls to the end, and the callee would have left a gap, none was inlined.
        let all_return =
            self.trace.calls.iter().all(|call| model.holds(call.reached.implies(call.returned.trap.is_zero())));
        let would_show = self.subject.module.functions[callee as usize].body.is_err() && self.machine.gaps.is_empty();
        let comes_first = difference.call.is_some_and(|number| model.value(number) <= first as u128);
        if found == wanted && all_return && would_show && comes_first {
            return None;
        }
        let name = self.subject.module.name(callee);
        Some(format!("depends on more of what {name} does than its arguments show, and that is not followed"))
    }

    fn refutation(&self, model: &mut Model, difference: &Difference) -> Verdict {
        let mut text = difference.what.clone();
        if let Some([found, wanted]) =
            difference.values.map(|values| values.map(|value| (model.value(value), value.width())))
        {
            let show =
                |(bits, width)| if difference.what == TRAP { trap_text(bits as u32) } else { number(bits, width) };
            let at = difference.address.map_or(String::new(), |address| format!(" at {}", model.value(address)));
            text = format!("{text} is {}{at}, and should be {}", show(found), show(wanted));
        }
        let first = Store::new(self.subject);
        let mut named: Vec<(String, Term)> =
            (0..).zip(&self.args).map(|(index, &arg)| (format!("parameter {index}"), arg)).collect();
        named.extend((0..).zip(first.globals).map(|(index, global)| (format!("global {index}"), global)));
        named.push(("memory size".to_owned(), first.memory_size));
        for (number, call) in
            self.trace.calls.iter().filter(|call| model.holds(call.reached)).enumerate().collect::<Vec<_>>()
        {
            named.push((format!("trap of call {number}"), call.returned.trap));
            named.extend(
                (0..).zip(&call.returned.results).map(|(at, &it)| (format!("result {at} of call {number}"), it)),
            );
        }
        named.retain(|(_, term)| term.as_constant().is_none());
        let mut inputs: Vec<_> =
            named.into_iter().map(|(name, term)| (name, number(model.value(term), term.width()))).collect();
        let bytes = model.table(MEMORY).into_iter().filter(|&(address, _)| address < self.subject.memory.1.into());
        inputs.extend(bytes.map(|(address, byte)| (format!("memory[{address}]"), byte.to_string())));
        Verdict::Refuted { difference: text, inputs }
    }

    fn unfollowed(&self) -> BTreeSet<String> {
        let module = &self.subject.module;
        let own = self.trace.calls.iter().map(|call| call.function).filter(|&function| !module.is_imported(function));
        own.map(|function| module.name(function)).chain(self.machine.routines.iter().cloned()).collect()
    }
}

fn trap_text(code: u32) -> String {
    trap_name(code)
        .map_or_else(|| if code == 0 { "none".to_owned() } else { format!("code {code}") }, |name| format!("{name:?}"))
}

/// As `planish run` reads and prints it. A byte has no sign.
fn number(bits: u128, width: u32) -> String {
    if width == 32 { (bits as i32).to_string() } else { (bits as i64).to_string() }
}

/// Shows, from the module alone, that the guest's stack pointer starts within what the code assumes, and that no
/// call from the host takes it out. That needs every function which may set it to be followed.
pub fn stack_pointer_stays_in_range(subject: &Subject, solver: &mut Solver) -> Result<bool, Error> {
    let (module, Some((global, assumption))) = (&subject.module, subject.stack_pointer()) else { return Ok(true) };
    let starts_within = |own: crate::wasm::Global| {
        !own.is_exported && holds(at_entry(assumption), Term::constant(own.width, own.first)).is_true()
    };
    if module.may_share_references() || !module.globals[global as usize].is_some_and(starts_within) {
        return Ok(false);
    }
    let sets = |function: u32| subject.callees[function as usize].effects.sets_global(global);
    for function in
        module.exports.iter().filter_map(|&(_, function)| function).chain(module.start).filter(|&it| sets(it))
    {
        let is_kept = with_fresh_terms(|| -> Result<bool, Error> {
            let run =
                module.signature(function).map(|_| Source::run(subject, function, &arguments(subject, function), true));
            let Some(Ok((trace, ending))) = run else { return Ok(false) };
            if trace.calls.iter().any(|call| sets(call.function)) {
                return Ok(false);
            }
            let [before, after] = [&Store::new(subject), &ending.store].map(|store| store.globals[global as usize]);
            Ok(matches!(
                check(solver, holds(at_entry(assumption), before) & !holds(assumption, after), true)?,
                Answer::Never
            ))
        })?;
        if !is_kept {
            return Ok(false);
        }
    }
    Ok(true)
}
