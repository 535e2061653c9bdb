//! Runs both sides, and lists the ways in which they may differ.

use planish_smt::Term;

use super::arguments;
use crate::instance::Cell;
use crate::machine::{Entry, Outcome, ThumbExecutor};
use crate::subject::Subject;
use crate::wasm::{Array, OUT_OF_BOUNDS, WasmExecutor, WasmFacts};
use crate::world::{Ending, Obstacle, Store, Target, Trace, instance_address, word};

pub const TRAP: &str = "the trap";

/// A way in which the object may be wrong.
pub struct Difference {
    pub happens: Term,
    pub what: String,
    /// The object's value and the module's, if the difference is between two values.
    pub values: Option<[Term; 2]>,
    /// The address or the index, if the difference is in a memory or a table.
    pub address: Option<Term>,
    /// The number of earlier calls, if the difference is in a call's arguments or state.
    pub call: Option<Term>,
}

pub struct Comparison<'a> {
    pub subject: &'a Subject,
    pub args: Vec<Term>,
    pub trace: Trace,
    pub ending: Ending,
    pub facts: WasmFacts,
    pub machine: Outcome,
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
    pub fn new(subject: &'a Subject, function: u32, entry: Entry, as_call: bool) -> Result<Comparison<'a>, Obstacle> {
        let args = arguments(subject, function);
        let (trace, mut ending, facts) = WasmExecutor::run(subject, function, &args, as_call)?;
        if let (Entry::Export(_), Some(restored)) = (entry, subject.object.record.boundary.restored) {
            let cell = Cell::Global(restored.global);
            let top = ending.trap.is_zero().choose(ending.store.get(cell), Store::new(subject).get(cell));
            ending.store.set(subject, cell, top);
        }
        let machine = ThumbExecutor::run(subject, &facts, function, entry, &args)?;
        Ok(Comparison { subject, args, trace, ending, facts, machine })
    }

    /// The preconditions that the proof of every function assumes.
    pub fn given(&self) -> Term {
        let (subject, instance) = (self.subject, instance_address());
        let stays_in_bounds = Term::truth(subject.is_checked) | !self.ending.trap.equals(word(OUT_OF_BOUNDS));
        // The instance is not at address 0 and does not wrap, so no reference to one of its functions is null.
        let is_in_memory = !instance.is_zero() & instance.at_most(-word(subject.object.record.layout.bytes));
        let is_in_memory = Term::truth(subject.module.referenced.is_empty()) | is_in_memory;
        Term::all(self.machine.given.iter().copied()) & stays_in_bounds & is_in_memory
    }

    fn of_stores(&self, when: Term, moment: &str, stores: [&Store; 2]) -> [Vec<Difference>; 2] {
        let subject = self.subject;
        let cells = stores[0].cells.iter().zip(stores[1].cells.values()).filter(|((_, found), wanted)| found != wanted);
        let cells = cells.map(|((cell, &found), &wanted)| {
            Difference::of_values(when, &format!("{} {moment}", cell.name(subject)), [found, wanted])
        });
        let of_array = |&array: &Array| {
            let (view, address) = (stores[1].view(subject, array), Term::variable(32, "address"));
            let sides = [(&self.machine.trace, stores[0]), (&self.trace, stores[1])];
            let held = sides.map(|(trace, store)| trace.load(store, view.space, view.key(address), view.unit));
            let what = format!("{} {moment}", subject.module.array_name(array));
            Difference { address: Some(address), ..Difference::of_values(when & view.may_hold(address), &what, held) }
        };
        [cells.collect(), subject.instance.arrays.keys().map(of_array).collect()]
    }

    /// All possible differences, in groups. Each group is one query to the solver.
    pub fn differences(&self) -> Vec<Vec<Difference>> {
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
            let (meet, name) = (meet & found.reached & wanted.reached, self.name(wanted.target));
            if found.target != wanted.target {
                let other = self.name(found.target);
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

    pub fn name(&self, target: Target) -> String {
        match target {
            Target::Function(function) => self.subject.module.name(function),
            Target::Reference(ty) => format!("a function of type {ty}"),
        }
    }
}
