//! Walks a function as the checker will, and again until each join's shape holds on all of its edges.

mod crowds;
mod joins;
mod secrecy;

use std::ops::Range;

use planish_check::certificate::Contract;
use planish_check::isa::{Isa, Pc};
use planish_check::{Checker, Definition, Edge, Extent, Fault, Integer, RECORD_WORDS, Refusal, Saved, State, Step};

use self::crowds::{MAX_FOLLOWED, is_precious};
use crate::flow::{ControlFlow, NOWHERE};
use crate::graph::{Arrival, Event, Graph, Join, Point, Recorder};
use crate::room::Room;
use crate::shapes::Class;
use crate::tactics::Tactic;

/// A path that waits to be followed, with the state and the place that it starts from, and how many events came before.
type Pending<W> = (Saved<W>, Point, u32, Work<W>);

/// After so many walks, a location that still changes its class gets no more chances.
const PATIENT_WALKS: u32 = 12;
const MAX_WALKS: u32 = 40;
/// Sizes are looked for among so many fields. Any others need claims.
const MAX_FIELDS: usize = 64;

enum Work<W> {
    Edge(Edge<W>, u32),
    Table { table: u32, bytes: u32, block: u32, next: u32 },
    Joins { all: Range<u32>, next: u32 },
}

/// What earlier walks have learned of a join. The first two ascend by location.
#[derive(Clone, Default)]
struct Lessons<W> {
    /// At the head of a cycle, the locations that some edge changes.
    classes: Vec<(u32, Class<W>, Extent)>,
    /// The locations that its edges must prepare, and whether as references.
    prepared: Vec<(u32, bool)>,
    /// In no order, locations of the bits that say what is owned, and those bits that some edge lacks.
    lost: Vec<(u32, u32)>,
}

struct Explorer<'a, 'w, I: Isa> {
    state: State<'a, 'w, I, Recorder<'a, I::Word>>,
    flow: &'a ControlFlow,
    /// By block.
    lessons: &'a mut [Lessons<I::Word>],
    /// See [`crate::shapes::Values::records`].
    records: Range<i64>,
    sizes: Vec<(u32, Definition<I::Word>)>,
    is_patient: bool,
    /// Whether any walk has met a crowded join.
    has_crowds: &'a mut bool,
    tactic: Tactic,
    /// By block, its join and the state at its declaration.
    declared: Vec<(u32, Saved<I::Word>)>,
    pending: Vec<Pending<I::Word>>,
    steps: u32,
    /// The first fault. It may come from a wrong assumption, so it only ends its path.
    refusal: Option<Refusal>,
    must_repeat: bool,
    /// Once patience has run out, the locations that a loop has newly been found to change, each with that loop's last
    /// edge. The loops round it take them to change too, or each would need a walk to learn that.
    restless: Vec<(u32, u32)>,
}

/// Leaves the last walk in `graph`.
pub fn explore<I: Isa>(
    checker: &Checker<I>,
    own: Contract,
    flow: &ControlFlow,
    tactic: Tactic,
    room: &mut Room<I::Word>,
    graph: &mut Graph<I::Word>,
) -> Result<(), Refusal> {
    let mut lessons = vec![Lessons::default(); flow.blocks.len()];
    let records = checker.certificate.fields.get(checker.certificate.policy.records).map_or(0..0, |it| {
        i64::from(it.offset) - i64::from(RECORD_WORDS * I::Word::BYTES)..i64::from(it.offset + it.bytes)
    });
    let mut has_crowds = false;
    for walk in 0..MAX_WALKS {
        let is_done =
            room.lend(own, |mut room| {
                let refusal = |fault| Refusal { offset: own.offset, fault };
                let state = State::new(checker, own, &mut room, Recorder::new(graph)).map_err(refusal)?;
                let fields = (0..)
                    .zip(checker.certificate.fields.iter())
                    .take(if checker.certificate.areas.count() > 1 { MAX_FIELDS } else { 0 });
                let mut explorer = Explorer {
                    sizes: fields.filter_map(|(index, field)| Some((index, state.size_in(field)?))).collect(),
                    state,
                    flow,
                    lessons: &mut lessons,
                    records: records.clone(),
                    is_patient: walk < PATIENT_WALKS,

                    has_crowds: &mut has_crowds,
                    tactic,
                    declared: vec![(NOWHERE, Saved::default()); flow.blocks.len()],
                    pending: Vec::new(),
                    steps: 0,
                    refusal: None,
                    must_repeat: false,
                    restless: Vec::new(),
                };
                explorer.run().map_err(refusal)?;
                explorer.refusal.filter(|_| !explorer.must_repeat).map_or(Ok(!explorer.must_repeat), Err)
            })?;
        if is_done {
            return Ok(());
        }
    }
    Err(Refusal { offset: own.offset, fault: Fault::Join })
}

impl<W: Integer, I: Isa<Word = W>> Explorer<'_, '_, I> {
    fn graph(&mut self) -> &mut Graph<W> {
        self.state.judge.graph
    }

    fn point(&mut self) -> Point {
        self.state.judge.catch_up(&self.state.terms)
    }

    /// Fails only for lack of room.
    fn run(&mut self) -> Result<(), Fault> {
        let mut next = Some(0);
        loop {
            let result = match next {
                Some(block) => self.block(block),
                None if self.pending.is_empty() => break,
                None => self.resume(),
            };
            next = match result {
                Err(fault @ Fault::Workspace(_)) => return Err(fault),
                Err(fault) => {
                    self.refusal.get_or_insert(Refusal { offset: self.state.judge.offset, fault });
                    None
                }
                Ok(next) => next,
            };
        }
        self.state.judge.graph.last_steps = self.steps;
        Ok(())
    }

    fn postpone(&mut self, work: Work<W>) -> Result<Saved<W>, Fault> {
        let (point, saved) = (self.point(), self.state.save()?);
        let events = self.graph().events.len() as u32;
        self.pending.push((saved, point, events, work));
        Ok(saved)
    }

    /// Runs a block, and returns the next one on this path.
    fn block(&mut self, index: u32) -> Result<Option<u32>, Fault> {
        let block = &self.flow.blocks[index as usize];
        let mut pc = block.pc;
        for _ in 0..block.steps - u32::from(block.forks) {
            match self.step(pc)? {
                Step::To(Some(next)) => pc = next,
                Step::To(None) => return Ok(None),
                _ => return Err(Fault::WildJump),
            }
        }
        self.declare(index, pc)?;
        if !block.forks {
            return self.go_to(Some(pc), block.successors[0]);
        }
        match self.step(pc)? {
            Step::Fork([then, otherwise]) => {
                self.postpone(Work::Edge(otherwise, block.successors[1]))?;
                self.follow(then, block.successors[0])
            }
            Step::Table { index: value, table, bytes } => {
                let entries = block.successors.len() as u32;
                self.graph().events.push(Event::Number(entries));
                self.state.bound_table(value, entries)?;
                self.postpone(Work::Table { table, bytes, block: index, next: 0 }).map(|_| None)
            }
            Step::To(_) => Ok(None),
        }
    }

    fn step(&mut self, pc: Pc) -> Result<Step<W>, Fault> {
        (self.state.judge.offset, self.steps) = (pc.offset, self.steps + 1);
        self.state.step(pc)
    }

    fn follow(&mut self, edge: Edge<W>, to: u32) -> Result<Option<u32>, Fault> {
        let pc = self.state.follow(edge)?;
        self.go_to(pc, to)
    }

    fn go_to(&mut self, pc: Option<Pc>, to: u32) -> Result<Option<u32>, Fault> {
        match (pc, self.flow.blocks.get(to as usize)) {
            (None, _) => Ok(None),
            (Some(pc), Some(block)) if pc == block.pc && block.is_join => self.arrive(to).map(|()| None),
            (Some(pc), Some(block)) if pc == block.pc => Ok(Some(to)),
            _ => Err(Fault::WildJump),
        }
    }

    fn declare(&mut self, block: u32, pc: Pc) -> Result<(), Fault> {
        let blocks = &self.flow.blocks[block as usize].joins;
        if blocks.is_empty() {
            return Ok(());
        }
        let (first, declared) = (self.graph().joins.len() as u32, self.point());
        let all = first..first + blocks.len() as u32;
        let saved = self.postpone(Work::Joins { all: all.clone(), next: first })?;
        let (steps, graph) = (std::mem::take(&mut self.steps), &mut *self.state.judge.graph);
        for (join, &block) in all.clone().zip(blocks) {
            let (offset, old_symbols) = (self.flow.blocks[block as usize].pc.offset, graph.symbols.len() as u32);
            let is_crowded = *self.has_crowds && self.flow.blocks[block as usize].is_cyclic;
            graph.joins.push(Join { block, offset, old_symbols, declared, is_crowded, ..Join::default() });
            self.declared[block as usize] = (join, saved);
        }
        graph.events.push(Event::Declare { steps, offset: pc.offset, joins: all });
        Ok(())
    }

    fn arrive(&mut self, block: u32) -> Result<(), Fault> {
        let (join, saved) = self.declared[block as usize];
        let mut prepared = self.lessons[block as usize].prepared.clone();
        prepared.retain(|&(location, is_reference)| {
            let content = self.state.locations()[location as usize];
            if !is_reference {
                return !self.state.terms.is_narrow(content.value());
            }
            self.point();
            let content = self.state.judge.content(&self.state.terms, content);
            self.values(join).is_own_reference(content)
        });
        self.graph().events.push(Event::Number(prepared.len() as u32));
        for (location, is_reference) in prepared {
            self.graph().events.push(Event::Number(2 * location + u32::from(is_reference)));
            self.state.prepare(location, is_reference)?;
        }
        let point = self.point();
        let first = self.graph().changes.len() as u32;
        let slots = self.state.first_slot..self.state.first_bits;

        let (locations, terms, recorder) = self.state.parts();
        let is_crowded = self.tactic.may_forget
            && locations.count() > MAX_FOLLOWED
            && locations.changes(saved.contents).nth(MAX_FOLLOWED as usize).is_some();
        locations.changes(saved.contents).for_each(|(location, then, now)| {
            if !is_crowded
                || !slots.contains(&location)
                || is_precious::<I>(terms, then)
                || is_precious::<I>(terms, now)
            {
                let value = recorder.content(terms, now);
                recorder.graph.changes.push((location, value));
            }
        });
        self.graph().joins[join as usize].is_crowded |= is_crowded;
        // The rest of this walk could take quadratic room, for what the next will forget at the heads of loops.
        if is_crowded && !std::mem::replace(self.has_crowds, true) {
            self.must_repeat = true;
            self.pending.clear();
        }
        let (status, steps, graph) = (self.state.status, std::mem::take(&mut self.steps), &mut *self.state.judge.graph);
        let arrival = graph.arrivals.len() as u32;
        graph.arrivals.push(Arrival {
            point,
            is_dead: status.is_dead,
            is_retreating: graph.joins[join as usize].shape.is_some(),
            keeps_flags: status.flags == saved.status.flags,
            fuel: status.fuel,
            changes: first..graph.changes.len() as u32,
            join,
        });
        graph.joins[join as usize].arrivals.push(arrival);
        graph.events.push(Event::Arrive { steps, arrival });
        Ok(())
    }

    /// Takes up the latest work that is pending.
    fn resume(&mut self) -> Result<Option<u32>, Fault> {
        let (saved, point, since, work) = self.pending.pop().expect("the caller has looked");
        let rest = match work {
            Work::Table { table, bytes, block, next }
                if (next as usize + 1) < self.flow.blocks[block as usize].successors.len() =>
            {
                Some(Work::Table { table, bytes, block, next: next + 1 })
            }
            Work::Joins { ref all, next } if next < all.end => Some(Work::Joins { all: all.clone(), next: next + 1 }),
            _ => None,
        };
        self.state.restore(&saved, rest.is_none());
        self.state.judge.go_back(&self.state.terms, point.scope);
        self.pending.extend(rest.map(|rest| (saved, point, since, rest)));
        let join = if let Work::Joins { all, next } = &work { all.contains(next).then_some(*next) } else { None };
        self.graph().events.push(Event::Resume { since, join });
        match work {
            Work::Edge(edge, to) => self.follow(edge, to),
            Work::Table { table, bytes, block, next } => self.follow(
                self.state.table_edge(table, bytes, next)?,
                self.flow.blocks[block as usize].successors[next as usize],
            ),
            Work::Joins { all, next } if next < all.end => Ok(self.enter(next)),
            Work::Joins { mut all, .. } => {
                self.graph().events.push(Event::Close(all.start));
                all.try_for_each(|join| self.revise(join)).map(|()| None)
            }
        }
    }
}
