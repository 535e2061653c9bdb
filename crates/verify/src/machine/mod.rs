//! Runs the object's code on unknown inputs, joining its paths where they meet.
//!
//! The instance, the stack, the code and each result lie apart, at unknown addresses. A path that does what the code
//! must never do ends in a fault, and one that does what is not modelled ends in a gap. Neither counts for anything
//! until the solver finds inputs that take it.

mod bus;
mod calls;
mod fuel;
pub mod order;
mod references;
mod regions;
mod routines;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use planish_smt::Term;
use rustc_hash::FxHashMap;

use self::bus::Access;
use self::order::{Fetched, Order, fetch, order, thread};
use crate::instance::Field;
use crate::subject::Subject;
use crate::thumb::{Cpu, Effect, Instruction, LR, SP};
use crate::wasm::WasmFacts;
use crate::world::{
    Ending, Obstacle, Path, RecordWord, Store, TOO_LARGE, Trace, aligned_variable, check_size, context,
    instance_address, merge_terms,
};

/// The register that points into the instance.
const CONTEXT: usize = 7;

const MOST_STEPS: usize = 50_000;
const DEEPEST_CALL: usize = 64;
/// How often a path goes round the loops that write to tables.
const MOST_TRIPS: u32 = 16;
const MOST_TARGETS: usize = 4096;

/// A way into a function's code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    /// As the module's other functions call it.
    Private,
    /// As C does, at this offset.
    Export(u32),
}

/// The addresses at which things lie.
struct Bases {
    instance: Term,
    context: Term,
    /// The stack pointer at the entry.
    stack: Term,
    text: Term,
    /// The read-only data.
    constants: Term,
    /// The pointer to each result that goes through one, and the result's width.
    results: Vec<(Term, u32)>,
}

/// A frame of the symbolic run. A call starts one, and so does a backward jump or a jump to code outside the present
/// order.
#[derive(Clone)]
struct Frame {
    order: Rc<Order>,
    /// The place, in the order of the frame below, from which it was entered.
    site: u32,
    /// The address to which it returns.
    back: Option<Term>,
    /// Whether it is one more trip round a loop.
    is_loop_trip: bool,
}

#[derive(Clone)]
struct State {
    path: Path,
    cpu: Cpu,
    store: Store,
    /// The words that are known, by their offset from [`Bases::stack`].
    stack: BTreeMap<i32, Term>,
    /// The runtime's own fields of the instance, which have no counterpart in the module.
    fields: BTreeMap<i32, Term>,
    /// What each of [`Bases::results`] points to.
    results: Vec<Term>,
    frames: Vec<Frame>,
}

/// Pending states are run in this order, and states with equal positions are merged. A position is the place in each
/// frame's order, the offset, the state of `it`, the stack pointer, and each frame's return address.
type Position = (Vec<u32>, u32, u32, Term, Vec<Option<Term>>);

/// What comes of running an entry.
#[derive(Default)]
pub struct Outcome {
    pub trace: Trace,
    pub ending: Option<Ending>,
    /// Each with the condition that it happens.
    pub faults: Vec<(Term, String)>,
    pub gaps: Vec<(Term, String)>,
    /// The compiler's routines that were taken to be right.
    pub routines: BTreeSet<String>,
    /// Preconditions on the code's environment, such as enough native stack.
    pub given: Vec<Term>,
}

pub struct ThumbExecutor<'a> {
    subject: &'a Subject,
    facts: &'a WasmFacts,
    function: u32,
    entry: Entry,
    bases: Bases,
    /// The registers at the entry.
    first: Cpu,
    /// The bytes of the caller's stack that hold arguments or results.
    incoming: u32,
    /// The most bytes that the stack pointer goes down.
    deepest: u32,
    pending: BTreeMap<Position, State>,
    orders: FxHashMap<u32, Rc<Order>>,
    /// What has been read from the records of references: the reference, and which word it is.
    record_words: FxHashMap<Term, (Term, RecordWord)>,
    /// How many accesses have been made at either of two addresses.
    splits: u32,
    /// The reserve of fuel at the entry, and after each call that is not followed.
    reserves: Vec<Term>,
    unknowns: u32,
    outcome: Outcome,
}

fn first_field(offset: i32) -> Term {
    Term::variable(32, &format!("field {offset}"))
}

impl<'a> ThumbExecutor<'a> {
    pub fn run(
        subject: &'a Subject,
        facts: &'a WasmFacts,
        function: u32,
        entry: Entry,
        args: &[Term],
    ) -> Result<Outcome, Obstacle> {
        let bases = Bases {
            instance: instance_address(),
            context: context(subject),
            stack: aligned_variable("stack", if entry == Entry::Private { 2 } else { 3 }),
            text: aligned_variable("code", subject.object.aligned_bits),
            constants: Term::variable(32, "constants"),
            results: Vec::new(),
        };
        let mut first = Cpu::unknown("first");
        first.registers[SP] = bases.stack;
        let own_fields = subject
            .instance
            .fields
            .iter()
            .filter(|(_, field)| matches!(field, Field::Unwind | Field::StackLimit | Field::AtEntry));
        let mut state = State {
            path: Path::default(),
            cpu: first.clone(),
            store: Store::new(subject),
            stack: BTreeMap::new(),
            fields: own_fields.map(|(&offset, _)| (offset, first_field(offset))).collect(),
            results: Vec::new(),
            frames: Vec::new(),
        };
        let (pending, orders, record_words, outcome) = Default::default();
        let mut machine = ThumbExecutor {
            subject,
            facts,
            function,
            entry,
            bases,
            first,
            incoming: 0,
            deepest: 0,
            pending,
            orders,
            record_words,
            splits: 0,
            reserves: Vec::new(),
            unknowns: 0,
            outcome,
        };
        machine.find_fuel(&mut state);
        let start = machine.enter(&mut state, args);
        machine.first = state.cpu.clone();
        machine.descend(state, 0, start, None);
        for _ in 0..MOST_STEPS {
            let Some(((places, offset, ..), state)) = machine.pending.pop_first() else { return Ok(machine.finish()) };
            check_size()?;
            machine.step(state, places[places.len() - 1], offset);
        }
        Err(TOO_LARGE.to_owned())
    }

    fn finish(mut self) -> Outcome {
        let (stack, deepest) = (self.bases.stack, self.bases.stack.like(self.deepest));
        let limits = self.subject.instance.fields.iter().filter(|&(_, &field)| field == Field::StackLimit);
        let above_limits = Term::all(limits.map(|(&offset, _)| first_field(offset).at_most(stack - deepest)));
        self.outcome.given.push(deepest.at_most(stack) & above_limits);
        self.outcome
    }

    /// A fresh unknown word.
    fn unknown(&mut self) -> Term {
        self.unknowns += 1;
        Term::variable(32, &format!("unknown {}", self.unknowns))
    }

    fn fault_unless(&mut self, path: &Path, holds: Term, fault: impl Into<String>) {
        if !path.has(holds) {
            self.outcome.faults.push((path.condition() & !holds, fault.into()));
        }
    }

    fn fault(&mut self, path: &Path, fault: impl Into<String>) {
        self.fault_unless(path, Term::truth(false), fault);
    }

    fn gap(&mut self, path: &Path, gap: impl Into<String>) {
        self.outcome.gaps.push((path.condition(), gap.into()));
    }

    /// The offset of an address from the stack pointer at the entry, if it is a constant.
    fn stack_offset(&self, address: Term) -> Option<i32> {
        (address - self.bases.stack).as_constant().map(|offset| offset as i32)
    }

    fn step(&mut self, mut state: State, place: u32, offset: u32) {
        let fetched = fetch(&self.subject.object, offset).and_then(|fetched| {
            let guard = state.cpu.guard(&fetched.instruction).ok_or("has an `it` block that is unpredictable")?;
            Ok((fetched, guard))
        });
        let (Fetched { instruction, bytes, symbol }, guard) = match fetched {
            Ok(both) => both,
            Err(gap) => return self.gap(&state.path, gap),
        };
        if !guard.is_true() {
            let mut skipped = state.clone();
            skipped.cpu.skip();
            if skipped.path.assume(!guard) {
                self.go(skipped, place, offset + bytes);
            }
        }
        if !state.path.assume(guard) {
            return;
        }
        if instruction.needs_dsp() && !self.subject.has_dsp {
            return self.fault(&state.path, format!("runs an instruction that the core lacks, at {offset:#x}"));
        }
        let (mut cpu, address) = (state.cpu.clone(), self.bases.text.plus(offset.into()));
        let effect =
            cpu.execute(&instruction, address, bytes, &mut Access { machine: self, state: &mut state, offset });
        state.cpu = cpu;
        // An interrupt may overwrite what lies below the stack pointer.
        let Some(lowest) = self.stack_offset(state.cpu.registers[SP]).filter(|&lowest| lowest % 4 == 0 && lowest <= 0)
        else {
            return self.fault(&state.path, format!("moves sp out of its frame, at {offset:#x}"));
        };
        state.stack = state.stack.split_off(&lowest);
        self.deepest = self.deepest.max(lowest.unsigned_abs());
        match (effect, symbol, instruction) {
            (Effect::Next, ..) => self.go(state, place, offset + bytes),
            (Effect::Fault, ..) => {
                self.fault(&state.path, format!("runs an undefined or unpredictable instruction, at {offset:#x}"))
            }
            (_, Some(symbol), _) => self.call_outside(state, place, symbol),
            (_, _, Instruction::Branch { condition, offset: distance }) => {
                let to = thread(&self.subject.object, condition, order::target(offset, distance));
                self.arrive(state, place, to, false);
            }
            (Effect::Jump(target), ..) => self.jump(state, place, target, false),
            (Effect::Call(target), ..) => self.jump(state, place, target, true),
        }
    }

    /// Goes to an address that has its Thumb bit.
    fn jump(&mut self, mut state: State, place: u32, target: Term, links: bool) {
        if target == self.first.registers[LR] {
            return self.returned(state);
        }
        let offset = target - self.bases.text;
        if let Some(depth) = state.frames.iter().rposition(|frame| frame.back == Some(target)).filter(|_| !links) {
            let site = state.frames[depth].site;
            state.frames.truncate(depth);
            return self.go(state, site, offset.as_constant().expect("a call is made from the code") as u32 - 1);
        }
        if let Some(&(reference, entry)) = self.record_words.get(&target) {
            return self.call_record(state, place, reference, entry);
        }
        let Some(offsets) = offset.possible_values(MOST_TARGETS) else {
            let known = self.record_words.keys().chain([&self.first.registers[LR]]).map(|&it| target.equals(it));
            let is_own = Term::any(known) | offset.below(offset.like(self.subject.object.text.len() as u32));
            self.fault_unless(&state.path, is_own, "jumps to an address that is not its own");
            state.path.restrict(is_own);
            return self.gap(&state.path, "jumps to a place that cannot be worked out");
        };
        // A table holds functions of other types too, and the code must have ruled those out.
        let (subject, types) = (self.subject, &self.facts.types);
        let is_stray = |&to: &u128| {
            let function = subject.function_at.get(&(to as u32 & !1));
            offset.as_constant().is_none()
                && function.is_some_and(|&it| !types.contains(&subject.module.functions[it as usize].ty))
        };
        let (strays, offsets): (Vec<u128>, Vec<u128>) = offsets.into_iter().partition(is_stray);
        let mut astray = state.path.clone();
        if astray.assume(Term::any(strays.into_iter().map(|to| offset.equals(offset.like(to))))) {
            self.gap(&astray, "calls through a table with a type that the module does not");
        }
        for to in offsets {
            let mut state = state.clone();
            match (state.path.assume(offset.equals(offset.like(to))), to % 2) {
                (true, 1) => self.arrive(state, place, to as u32 - 1, links),
                (true, _) => self.fault(&state.path, "jumps to an address without the Thumb bit"),
                (false, _) => {}
            }
        }
    }

    fn arrive(&mut self, state: State, place: u32, to: u32, links: bool) {
        if to as usize >= self.subject.object.text.len() {
            self.fault(&state.path, "jumps out of the object");
        } else if self.is_summarized(to) {
            self.call_summarized(state, place, to);
        } else if links {
            let back = state.cpu.registers[LR];
            self.descend(state, place, to, Some(back));
        } else {
            self.go(state, place, to);
        }
    }

    fn descend(&mut self, mut state: State, site: u32, start: u32, back: Option<Term>) {
        if state.frames.len() == DEEPEST_CALL {
            return self.gap(&state.path, "has calls that go too deep");
        }
        let known = self.orders.get(&start).cloned();
        let order = known.unwrap_or_else(|| Rc::new(order(&self.subject.object, start, |to| self.is_summarized(to))));
        self.orders.insert(start, order.clone());
        let is_loop_trip =
            state.frames.last().and_then(|it| it.order.get(&start)).is_some_and(|&it| back.is_none() && it <= site);
        state.frames.push(Frame { order, site, back, is_loop_trip });
        self.wait(state, 0, start);
    }

    /// Goes on within the present frame, from the instruction at `place` in its order.
    fn go(&mut self, state: State, place: u32, to: u32) {
        match state.frames[state.frames.len() - 1].order.get(&to) {
            Some(&next) if next > place => self.wait(state, next, to),
            Some(_) if self.facts.trips == 0 => self.gap(&state.path, "has a loop in its machine code"),
            Some(_)
                if state.frames.iter().filter(|frame| frame.is_loop_trip).count() as u32
                    == self.facts.trips.min(MOST_TRIPS) =>
            {
                self.gap(&state.path, "writes more elements of a table than its loop is followed for")
            }
            Some(_) | None => self.descend(state, place, to, None),
        }
    }

    fn wait(&mut self, mut state: State, place: u32, offset: u32) {
        let places = state.frames.iter().map(|frame| frame.site).chain([place]).collect();
        let returns = state.frames.iter().map(|frame| frame.back).collect();
        let position = (places, offset, state.cpu.it, state.cpu.registers[SP], returns);
        if let Some(other) = self.pending.remove(&position) {
            let keeps = state.path.merge(&other.path);
            self.merge(&mut state, keeps, other);
        }
        self.pending.insert(position, state);
    }

    /// Merges `other` into `state`, except for the path. The result is `state` where `keeps` holds, and `other`
    /// elsewhere.
    fn merge(&mut self, state: &mut State, keeps: Term, other: State) {
        state.cpu.merge(keeps, &other.cpu);
        state.store.merge(keeps, &other.store);
        merge_terms(&mut state.results, keeps, &other.results);
        for (own, others) in [(&mut state.stack, other.stack), (&mut state.fields, other.fields)] {
            for offset in own.keys().chain(others.keys()).copied().collect::<BTreeSet<i32>>() {
                let [a, b] =
                    [own.get(&offset), others.get(&offset)].map(|it| it.copied().unwrap_or_else(|| self.unknown()));
                own.insert(offset, keeps.choose(a, b));
            }
        }
    }
}
