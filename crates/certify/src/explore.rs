//! Walks a function as the checker will, and again until each join's shape holds on all of its edges.

use std::ops::Range;

use planish_check::certificate::Contract;
use planish_check::isa::{Flags, Isa, Pc};
use planish_check::joins::Kind;
use planish_check::{Checker, Content, Definition, Edge, Extent, Fault, Form, Integer, RECORD_WORDS, Refusal};
use planish_check::{Metering, Saved, State, Step};

use crate::flow::{ControlFlow, NOWHERE};
use crate::graph::{Arrival, Event, Graph, Join, Knowledge, Origin, Point, Recorder};
use crate::room::Room;
use crate::shapes::{Class, Phi, Row, Shape, Values};
use crate::tactics::{Relating, Tactic};

/// A path that waits to be followed, with the state and the place that it starts from.
type Pending<W> = (Saved<W>, Point, Work<W>);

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

/// What earlier walks have learned of a join. Both ascend by location.
#[derive(Clone, Default)]
struct Lessons<W> {
    /// At the head of a cycle, the locations that some edge changes.
    classes: Vec<(u32, Class<W>, Extent)>,
    /// The locations that its edges must prepare, and whether as references.
    prepared: Vec<(u32, bool)>,
}

struct Explorer<'a, 'w, I: Isa> {
    state: State<'a, 'w, I, Recorder<'a, I::Word>>,
    flow: &'a ControlFlow,
    /// By block.
    lessons: &'a mut [Lessons<I::Word>],
    /// See [`Values::records`].
    records: Range<i64>,
    sizes: Vec<(u32, Definition<I::Word>)>,
    is_patient: bool,
    relating: Relating,
    /// By block, its join and the state at its declaration.
    declared: Vec<(u32, Saved<I::Word>)>,
    pending: Vec<Pending<I::Word>>,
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
    tactic: Tactic,
    room: &mut Room<I::Word>,
    graph: &mut Graph<I::Word>,
) -> Result<(), Refusal> {
    let mut lessons = vec![Lessons::default(); flow.blocks.len()];
    let records = checker.certificate.fields.get(checker.certificate.policy.records).map_or(0..0, |it| {
        i64::from(it.offset) - i64::from(RECORD_WORDS * I::Word::BYTES)..i64::from(it.offset + it.bytes)
    });
    for walk in 0..MAX_WALKS {
        let is_done =
            room.lend(|room, _| {
                let refusal = |fault| Refusal { offset: own.offset, fault };
                let state = State::new(checker, own, room, Recorder::new(graph)).map_err(refusal)?;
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
                    relating: tactic.relating,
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

    fn postpone(&mut self, work: Work<W>) -> Result<Saved<W>, Fault> {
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
            graph.joins.push(Join { block, offset, old_symbols, declared, ..Join::default() });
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
        let ([now, then], terms, recorder) = self.state.compare(&saved);
        for (location, (&now, &then)) in (0..).zip(now.iter().zip(then)) {
            if now != then {
                let value = recorder.content(terms, now);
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

    fn values(&self, join: u32) -> Values<'_, W> {
        let (graph, instance) = (&*self.state.judge.graph, State::<I, Recorder<W>>::INSTANCE.terms / 2);
        Values {
            graph,
            join: &graph.joins[join as usize],
            records: (instance, self.records.clone()),
            sizes: &self.sizes,
            relates_only_twins: self.relating == Relating::Twins,
        }
    }

    /// The locations that some edge changes, or that have a class. The state is the one at the join's declaration.
    fn rows(&mut self, join: u32) -> Vec<Row<W>> {
        let graph = &*self.state.judge.graph;
        let Join { block, ref arrivals, .. } = graph.joins[join as usize];
        let (classes, block) = (&self.lessons[block as usize].classes, &self.flow.blocks[block as usize]);
        let is_dead = |location: u32| {
            location < I::REGISTERS && ![I::STACK, I::CONTEXT].contains(&location) && block.live >> location & 1 == 0
        };
        let changes = arrivals.iter().flat_map(|&arrival| graph.changes(&graph.arrivals[arrival as usize]));
        let mut locations = Vec::from_iter(changes.map(|it| it.0).chain(classes.iter().map(|it| it.0)));
        // Whatever is dead may change freely.
        let is_known = |&location: &u32| self.state.locations()[location as usize] != Content::UNKNOWN;
        locations
            .extend((0..if block.is_cyclic { I::REGISTERS } else { 0 }).filter(|&it| is_dead(it)).filter(is_known));
        locations.sort_unstable();
        locations.dedup();
        let row = |location: u32| {
            let (class, extent) = match classes.binary_search_by_key(&location, |it| it.0) {
                _ if is_dead(location) => (Class::Unknown, Extent::Unknown),
                found => found.map_or((Class::Invariant, Extent::Narrow), |index| (classes[index].1, classes[index].2)),
            };
            let declared = self.state.locations()[location as usize];
            Row { location, declared: self.state.judge.content(&self.state.terms, declared), class, extent }
        };
        locations.into_iter().map(row).collect()
    }

    /// Lowers each row's extent to what its edges allow. Whole is taken as less than narrow, which says more.
    fn fit_extents(&self, join: u32, rows: &mut [Row<W>]) {
        let values = self.values(join);
        for row in rows.iter_mut().filter(|row| row.extent != Extent::Unknown) {
            row.extent = match (row.extent, values.extent(row)) {
                (Extent::Narrow, found) | (found, Extent::Narrow) => found,
                (old, found) => old.max(found),
            };
        }
    }

    /// Notes what the rows need of the edges. If this walk has not done that, there must be another.
    fn learn_preparations(&mut self, join: u32, rows: &[Row<W>], is_phi: impl Fn(&Row<W>) -> bool) {
        let values = self.values(join);
        let need = |row: &Row<W>| {
            let is_reference = row.class == Class::Typed(Kind::Reference);
            let is_unfit = |it: Content<W>| match is_reference {
                true => !values.is_given_reference(it),
                false => row.extent == Extent::Low && is_phi(row) && !values.is_narrow(it.value()),
            };
            values.on_edges(row).any(is_unfit).then_some((row.location, is_reference))
        };
        let (block, needs) = (values.join.block, Vec::from_iter(rows.iter().filter_map(need)));
        self.must_repeat |= !needs.is_empty();
        self.lessons[block as usize].prepared.extend(needs);
    }

    fn enter(&mut self, join: u32) -> Option<u32> {
        let mut rows = self.rows(join);
        self.fit_extents(join, &mut rows);
        let values = self.values(join);
        let (block, graph) = (values.join.block, values.graph);
        let mut arrivals = values.join.arrivals.iter().map(|&it| &graph.arrivals[it as usize]);
        let is_charged = arrivals.clone().map(|arrival| arrival.fuel.is_charged).min()?;
        let is_cyclic = self.flow.blocks[block as usize].is_cyclic;
        if !is_cyclic {
            values.classify(&mut rows, false, None);
        }
        let is_dead =
            arrivals.clone().all(|it| it.is_dead) && (!is_cyclic || self.flow.blocks[block as usize].is_natural_loop);
        let keeps_flags = !is_cyclic && arrivals.all(|arrival| arrival.keeps_flags);
        let shape = Shape { keeps_flags, is_charged, is_dead, ..values.shape(&rows, graph.symbols.len() as u32) };
        self.learn_preparations(join, &rows, |row| {
            shape.phis.binary_search_by_key(&row.location, |phi| phi.location).is_ok()
        });
        self.apply(join, shape);
        Some(block)
    }

    /// Does what the checker will do on reading the shape.
    fn apply(&mut self, join: u32, shape: Shape<W>) {
        let state = &mut self.state;
        state.judge.learn(Knowledge::Join(join));
        let node = state.judge.scope;
        let definition =
            |phi: &Phi<W>| state.definition_at_join(phi.kind, phi.extent).expect("the shape is well formed");
        let phis = Vec::from_iter(
            (0..).zip(&shape.phis).map(|(position, phi)| (Origin::Phi(join, position), definition(phi))),
        );
        for (origin, definition) in
            phis.into_iter().chain(shape.has_counter.then_some((Origin::Counter(join), Definition::Any)))
        {
            state.terms.fresh(definition);
            state.judge.catch_up(&state.terms);
            state.judge.graph.symbols.last_mut().expect("one has just been made").origin = origin;
        }
        let graph = &*state.judge.graph;
        let local = |symbol: u32| graph.symbols.get(symbol as usize).map_or(0, |symbol| symbol.local);
        let phis = (shape.first_symbol..).zip(&shape.phis).map(|(symbol, phi)| {
            (phi.location, phi.extent, phi.base().plus(&Form::symbol(symbol), W::ONE).expect("it is short"))
        });
        let content = |(location, extent, form): (u32, _, Form<W>)| {
            (location, state.terms.content(&form.renumbered(local), extent))
        };
        let contents = Vec::from_iter(phis.chain(shape.others.iter().copied()).map(content));
        contents.into_iter().for_each(|(location, content)| state.set_at_join(location, content));
        state.begin_join(Metering { is_charged: shape.is_charged, rank: join + 1 }, shape.is_dead);
        if !shape.keeps_flags {
            state.status.flags = Flags::Unknown;
        }
        state.judge.graph.joins[join as usize].shape = Some((shape, node));
    }

    /// Once all of a join's edges are known, corrects what was assumed of them.
    fn revise(&mut self, join: u32) -> Result<(), Fault> {
        let Join { block, ref shape, ref arrivals, .. } = self.state.judge.graph.joins[join as usize];
        let Some((shape, _)) = shape else {
            return if arrivals.is_empty() { Ok(()) } else { Err(Fault::Join) };
        };
        if !self.flow.blocks[block as usize].is_cyclic {
            return Ok(());
        }
        let counter = shape.has_counter.then_some(shape.first_symbol + shape.phis.len() as u32);
        let phis = Vec::from_iter(shape.phis.iter().map(|phi| phi.location));
        let may_stride =
            self.flow.blocks[block as usize].is_natural_loop && self.is_patient && self.relating == Relating::Counters;
        let assumed = self.rows(join);
        let mut rows = assumed.clone();
        self.fit_extents(join, &mut rows);
        let (values, known) = (self.values(join), &self.lessons[block as usize].classes);
        values.classify(&mut rows, may_stride, counter);
        let mut has_changed = false;
        for (row, assumed) in rows.iter_mut().zip(assumed) {
            // The shape has assumed nothing of a location that starts unknown.
            if assumed.extent == Extent::Unknown || values.on_edges(row).next() == Some(Content::UNKNOWN) {
                continue;
            }
            let is_new = known.binary_search_by_key(&row.location, |it| it.0).is_err();
            // A stride can only be judged by a walk that has followed as many bits.
            if matches!(assumed.class, Class::Stride(_))
                && assumed.extent != row.extent
                && row.extent != Extent::Unknown
            {
                row.class = assumed.class;
            }
            if !self.is_patient && row.class != assumed.class && assumed.class != Class::Invariant {
                (row.class, row.extent) = (Class::Unknown, Extent::Unknown);
            }
            let is_kept = |content: Content<W>| {
                content.extent() == row.declared.extent()
                    && values.graph.form(content.value()) == values.graph.form(row.declared.value())
            };
            has_changed |= row.class != assumed.class
                || if is_new { !values.on_edges(row).all(is_kept) } else { row.extent != assumed.extent };
        }
        self.must_repeat |= has_changed;
        self.learn_preparations(join, &rows, |row| phis.binary_search(&row.location).is_ok());
        self.lessons[block as usize].classes = rows.iter().map(|it| (it.location, it.class, it.extent)).collect();
        Ok(())
    }
}
