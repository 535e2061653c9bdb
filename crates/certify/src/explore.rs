//! Walks a function as the checker will, and again until each join's shape holds on all of its edges.

use std::ops::Range;

use planish_check::certificate::Contract;
use planish_check::isa::{Flags, Isa, Pc};
use planish_check::{Checker, Definition, Edge, Fault, Form, Refusal, Saved, State, Step, Value};

use crate::flow::{ControlFlow, NOWHERE};
use crate::graph::{Arrival, Event, Graph, Join, Knowledge, Origin, Point, Recorder};
use crate::room::with_room;
use crate::shapes::{Class, Classes, Phi, Row, Shape, Values};

/// After so many walks, a location that still changes its class gets no more chances.
const PATIENT_WALKS: u32 = 12;
const MAX_WALKS: u32 = 40;

enum Work {
    Edge(Edge, u32),
    Table { table: u32, bytes: u32, block: u32, next: u32 },
    Joins { all: Range<u32>, next: u32 },
}

struct Explorer<'a, 'w, I> {
    state: State<'a, 'w, I, Recorder<'a>>,
    flow: &'a ControlFlow,
    /// By block, what is assumed of the head of a cycle.
    classes: &'a mut [Classes],
    is_patient: bool,
    /// By block, its join and the state at its declaration.
    declared: Vec<(u32, Saved)>,
    pending: Vec<(Saved, Point, Work)>,
    steps: u32,
    /// The first fault. It may come from a wrong assumption, so it only ends its path.
    refusal: Option<Refusal>,
    must_repeat: bool,
}

/// Leaves the last walk in `graph`.
pub fn explore<I: Isa>(
    checker: &Checker<I>,
    own: Contract,
    flow: &ControlFlow,
    graph: &mut Graph,
) -> Result<(), Refusal> {
    let mut classes = vec![Classes::new(); flow.blocks.len()];
    for walk in 0..MAX_WALKS {
        let is_done = with_room(|room, _| {
            let refusal = |fault| Refusal { offset: own.offset, fault };
            let mut explorer = Explorer {
                state: State::new(checker, own, room, Recorder::new(graph)).map_err(refusal)?,
                flow,
                classes: &mut classes,
                is_patient: walk < PATIENT_WALKS,
                declared: vec![(NOWHERE, Saved::default()); flow.blocks.len()],
                pending: Vec::new(),
                steps: 0,
                refusal: None,
                must_repeat: false,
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

impl<I: Isa> Explorer<'_, '_, I> {
    fn graph(&mut self) -> &mut Graph {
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
                Err(Fault::Workspace) => return Err(Fault::Workspace),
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

    fn postpone(&mut self, work: Work) -> Result<Saved, Fault> {
        let (point, saved) = (self.point(), self.state.save()?);
        self.pending.push((saved, point, work));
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

    fn step(&mut self, pc: Pc) -> Result<Step, Fault> {
        (self.state.judge.offset, self.steps) = (pc.offset, self.steps + 1);
        self.state.step(pc)
    }

    fn follow(&mut self, edge: Edge, to: u32) -> Result<Option<u32>, Fault> {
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
            graph.joins.push(Join { block, offset, old_symbols, declared, ..Join::default() });
            self.declared[block as usize] = (join, saved);
        }
        graph.events.push(Event::Declare { steps, offset: pc.offset, joins: all });
        Ok(())
    }

    fn arrive(&mut self, block: u32) -> Result<(), Fault> {
        let ((join, saved), point) = (self.declared[block as usize], self.point());
        let first = self.graph().changes.len() as u32;
        let (now, then, terms, recorder) = self.state.compare(&saved);
        for (location, (&now, &then)) in (0..).zip(now.iter().zip(then)) {
            if now != then {
                let value = recorder.value(terms, now);
                recorder.graph.changes.push((location, value));
            }
        }
        let (status, steps, graph) = (self.state.status, std::mem::take(&mut self.steps), &mut *self.state.judge.graph);
        let arrival = graph.arrivals.len() as u32;
        graph.arrivals.push(Arrival {
            point,
            is_dead: status.is_dead,
            is_retreating: graph.joins[join as usize].shape.is_some(),
            keeps_flags: status.flags == saved.status.flags,
            charged: status.charged,
            changes: first..graph.changes.len() as u32,
            join,
        });
        graph.joins[join as usize].arrivals.push(arrival);
        graph.events.push(Event::Arrive { steps, arrival });
        Ok(())
    }

    /// Takes up the latest work that is pending.
    fn resume(&mut self) -> Result<Option<u32>, Fault> {
        let (saved, point, work) = self.pending.pop().expect("the caller has looked");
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
        self.pending.extend(rest.map(|rest| (saved, point, rest)));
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

    /// The locations that some edge changes, or that have a class. The state is the one at the join's declaration.
    fn rows(&mut self, join: u32) -> Vec<Row> {
        let graph = &*self.state.judge.graph;
        let Join { block, ref arrivals, .. } = graph.joins[join as usize];
        let (classes, live) = (&self.classes[block as usize], self.flow.blocks[block as usize].live);
        let changes = arrivals.iter().flat_map(|&arrival| graph.changes(&graph.arrivals[arrival as usize]));
        let mut locations = Vec::from_iter(changes.map(|it| it.0).chain(classes.iter().map(|it| it.0)));
        locations.sort_unstable();
        locations.dedup();
        let row = |location: u32| {
            let class = match classes.binary_search_by_key(&location, |it| it.0) {
                _ if location < I::REGISTERS && location != I::STACK && live >> location & 1 == 0 => Class::Unknown,
                found => found.map_or(Class::Invariant, |index| classes[index].1),
            };
            let declared = self.state.locations()[location as usize];
            Row { location, declared: self.state.judge.value(&self.state.terms, declared), class }
        };
        locations.into_iter().map(row).collect()
    }

    fn enter(&mut self, join: u32) -> Option<u32> {
        let mut rows = self.rows(join);
        let graph = &*self.state.judge.graph;
        let values = Values { graph, join: &graph.joins[join as usize] };
        let (block, arrivals) =
            (values.join.block, values.join.arrivals.iter().map(|&it| &graph.arrivals[it as usize]));
        let charged = arrivals.clone().map(|arrival| arrival.charged).min()?;
        let is_cyclic = self.flow.blocks[block as usize].is_cyclic;
        if is_cyclic {
            // Whatever is dead may change freely.
            let live = self.flow.blocks[block as usize].live | 1 << I::STACK;
            let is_listed = |location: u32| rows.binary_search_by_key(&location, |row| row.location).is_ok();
            let dead = Vec::from_iter((0..I::REGISTERS).filter(|&it| live >> it & 1 == 0 && !is_listed(it)));
            for location in dead {
                let declared = self.state.locations()[location as usize];
                rows.push(Row {
                    location,
                    declared: self.state.judge.value(&self.state.terms, declared),
                    class: Class::Unknown,
                });
            }
            rows.sort_unstable_by_key(|row| row.location);
        }
        let graph = &*self.state.judge.graph;
        let values = Values { graph, join: &graph.joins[join as usize] };
        if !is_cyclic {
            values.classify(&mut rows, false, None);
        }
        let mut arrivals = values.join.arrivals.iter().map(|&it| &graph.arrivals[it as usize]);
        let keeps_flags = !is_cyclic && arrivals.all(|arrival| arrival.keeps_flags);
        let shape = Shape { keeps_flags, charged, ..values.shape(&rows, graph.symbols.len() as u32) };
        self.apply(join, shape);
        Some(block)
    }

    /// Does what the checker will do on reading the shape.
    fn apply(&mut self, join: u32, shape: Shape) {
        let state = &mut self.state;
        state.judge.learn(Knowledge::Join(join));
        let phis = (0..).zip(&shape.phis).map(|(position, _)| Origin::Phi(join, position));
        for origin in phis.chain(shape.has_counter.then_some(Origin::Counter(join))) {
            state.terms.fresh(Definition::Any);
            state.judge.catch_up(&state.terms);
            state.judge.graph.symbols.last_mut().expect("one has just been made").origin = origin;
        }
        let graph = &*state.judge.graph;
        let local = |symbol: u32| graph.symbols.get(symbol as usize).map_or(0, |symbol| symbol.local);
        let phi = |(symbol, phi): (u32, &Phi)| (phi.location, graph.form(phi.base).plus(&Form::symbol(symbol), 1));
        let forms = (shape.first_symbol..).zip(&shape.phis).map(phi).chain(shape.others.iter().copied());
        let values = Vec::from_iter(forms.map(|(location, form)| {
            (location, form.map_or(Value::UNKNOWN, |form| state.terms.value(&form.renumbered(local))))
        }));
        values.into_iter().for_each(|(location, value)| state.set_at_join(location, value));
        state.begin_join(shape.charged);
        if !shape.keeps_flags {
            state.status.flags = Flags::Unknown;
        }
        state.judge.graph.joins[join as usize].shape = Some((shape, state.judge.scope));
    }

    /// Once all of a join's edges are known, corrects what was assumed of them.
    fn revise(&mut self, join: u32) -> Result<(), Fault> {
        let graph = &*self.state.judge.graph;
        let Join { block, ref shape, ref arrivals, .. } = graph.joins[join as usize];
        let Some((shape, _)) = shape else {
            return if arrivals.is_empty() { Ok(()) } else { Err(Fault::Join) };
        };
        if !self.flow.blocks[block as usize].is_cyclic {
            return Ok(());
        }
        let counter = shape.has_counter.then_some(shape.first_symbol + shape.phis.len() as u32);
        let may_stride = self.flow.blocks[block as usize].is_natural_loop && self.is_patient;
        let mut rows = self.rows(join);
        let graph = &*self.state.judge.graph;
        let values = Values { graph, join: &graph.joins[join as usize] };
        // The shape has assumed nothing of these.
        rows.iter_mut().filter(|row| values.starts_unknown(row)).for_each(|row| row.class = Class::Unknown);
        let before = Vec::from_iter(rows.iter().map(|row| row.class));
        self.must_repeat |= values.classify(&mut rows, may_stride, counter);
        for (row, before) in rows.iter_mut().zip(before) {
            if !self.is_patient && row.class != before && before != Class::Invariant {
                row.class = Class::Unknown;
            }
        }
        self.classes[block as usize] =
            rows.iter().filter(|it| it.class != Class::Invariant).map(|it| (it.location, it.class)).collect();
        Ok(())
    }
}
