//! Gives each join its shape on entering it, and corrects that once the edges that come back are known.

use planish_check::isa::{Flags, Isa};
use planish_check::joins::Kind;
use planish_check::{Content, Definition, Extent, Fault, Form, Integer, Metering, State, Symbol};
use rustc_hash::FxHashSet;

use super::Explorer;
use super::crowds::{MAX_CELLS, MAX_FOLLOWED, is_precious, is_precious_symbol};
use crate::graph::{Join, Knowledge, Origin, Recorder};
use crate::shapes::{Class, Phi, Row, Shape, Values};

/// How many of [`Explorer::restless`] are kept.
const MAX_RESTLESS: usize = 64;

impl<W: Integer, I: Isa<Word = W>> Explorer<'_, '_, I> {
    pub(super) fn values(&self, join: u32) -> Values<'_, W> {
        let (graph, instance) = (&*self.state.judge.graph, State::<I, Recorder<W>>::INSTANCE.terms / 2);
        let mut arrivals = graph.joins[join as usize].arrivals.iter().map(|&it| &graph.arrivals[it as usize]);
        Values {
            is_reached: arrivals.any(|it| !it.is_dead && !it.is_retreating),
            graph,
            join: &graph.joins[join as usize],
            records: (instance, self.records.clone()),
            sizes: &self.sizes,
            relates_only_twins: !self.tactic.relates_multiples,
        }
    }

    /// The locations that some edge changes, or that have a class. The state is the one at the join's declaration.
    fn rows(&mut self, join: u32) -> Vec<Row<W>> {
        let graph = &*self.state.judge.graph;
        let Join { block, ref arrivals, is_crowded, .. } = graph.joins[join as usize];
        let (classes, block) = (&self.lessons[block as usize].classes, &self.flow.blocks[block as usize]);
        let is_dead = |location: u32| {
            location < I::REGISTERS && ![I::STACK, I::CONTEXT].contains(&location) && block.live >> location & 1 == 0
        };
        let changes = arrivals.iter().flat_map(|&arrival| graph.changes(&graph.arrivals[arrival as usize]));
        let mut locations = Vec::from_iter(changes.clone().map(|it| it.0).chain(classes.iter().map(|it| it.0)));
        // Whatever is dead may change freely.
        let is_known = |&location: &u32| self.state.locations()[location as usize] != Content::UNKNOWN;
        locations
            .extend((0..if block.is_cyclic { I::REGISTERS } else { 0 }).filter(|&it| is_dead(it)).filter(is_known));
        let is_plain =
            |location: &u32| !is_precious::<I>(&self.state.terms, self.state.locations()[*location as usize]);
        if is_crowded {
            locations.extend(self.state.locations().known(self.state.first_slot).filter(is_plain));
        }
        locations.retain(|&location| location < self.state.first_bits);
        locations.sort_unstable();
        locations.dedup();
        let is_crowded = is_crowded
            || (self.tactic.may_forget
                && locations.len() > MAX_FOLLOWED as usize
                && locations.len() * arrivals.len() > MAX_CELLS);
        let gets_precious = |(_, content): &&(u32, Content<W>)| {
            let is_precious =
                |symbol: Symbol| is_precious_symbol::<I>(symbol, graph.symbols[symbol as usize].definition);
            graph.form(content.value()).terms().iter().any(|it| is_precious(it.symbol))
        };
        let is_unknown = |location: &u32| self.state.locations()[*location as usize] == Content::UNKNOWN;
        let kept = changes.take_while(|_| is_crowded).filter(gets_precious).map(|it| it.0);
        let kept = FxHashSet::from_iter(kept.filter(is_unknown));
        let row = |location: u32| {
            let declared = self.state.locations()[location as usize];
            let is_dropped = is_crowded
                && location >= self.state.first_slot
                && !is_precious::<I>(&self.state.terms, declared)
                && !kept.contains(&location);
            let (class, extent) = match classes.binary_search_by_key(&location, |it| it.0) {
                _ if is_dead(location) || is_dropped => (Class::Unknown, Extent::Unknown),
                found => found.map_or((Class::Invariant, Extent::Narrow), |index| (classes[index].1, classes[index].2)),
            };
            Row { location, declared: self.state.judge.content(&self.state.terms, declared), class, extent }
        };
        let rows = locations.into_iter().map(row).collect();
        self.state.judge.graph.has_forgotten |= is_crowded;
        rows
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
        let (block, needs) = (
            values.join.block,
            Vec::from_iter(rows.iter().filter(|row| row.extent != Extent::Unknown).filter_map(need)),
        );
        self.must_repeat |= !needs.is_empty();
        self.lessons[block as usize].prepared.extend(needs);
    }

    pub(super) fn enter(&mut self, join: u32) -> Option<u32> {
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
        let mut shape = Shape { keeps_flags, is_charged, is_dead, ..values.shape(&rows, graph.symbols.len() as u32) };
        shape.others.extend(self.owned_at(join));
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
    pub(super) fn revise(&mut self, join: u32) -> Result<(), Fault> {
        let Join { block, ref shape, ref arrivals, .. } = self.state.judge.graph.joins[join as usize];
        let Some((shape, _)) = shape else {
            return if arrivals.is_empty() { Ok(()) } else { Err(Fault::Join) };
        };
        if !self.flow.blocks[block as usize].is_cyclic {
            return Ok(());
        }
        let counter = shape.has_counter.then_some(shape.first_symbol + shape.phis.len() as u32);
        let phis = Vec::from_iter(shape.phis.iter().map(|phi| phi.location));
        let forgotten = FxHashSet::from_iter(shape.others.iter().filter(|it| it.1 == Extent::Unknown).map(|it| it.0));
        let may_stride =
            self.flow.blocks[block as usize].is_natural_loop && self.is_patient && self.tactic.counts_trips;
        let assumed = self.rows(join);
        let mut rows = assumed.clone();
        self.fit_extents(join, &mut rows);
        let (values, known) = (self.values(join), &self.lessons[block as usize].classes);
        values.classify(&mut rows, may_stride, counter);
        let (mut has_changed, mut restless) = (false, Vec::new());
        for (row, assumed) in rows.iter_mut().zip(assumed) {
            // The shape has assumed nothing of a location that starts unknown.
            let is_forgotten = assumed.extent == Extent::Unknown && row.declared != Content::UNKNOWN;
            has_changed |= is_forgotten && !forgotten.contains(&row.location);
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
            let is_changed = row.class != assumed.class
                || if is_new { !values.on_edges(row).all(is_kept) } else { row.extent != assumed.extent };
            has_changed |= is_changed;
            restless.extend((is_changed && !self.is_patient).then_some(row.location));
        }
        let edges = values.join.arrivals[0]..*values.join.arrivals.last().expect("it has been entered");
        self.must_repeat |= has_changed;
        self.revise_owned(join);
        self.learn_preparations(join, &rows, |row| phis.binary_search(&row.location).is_ok());
        let mut classes = Vec::from_iter(rows.iter().map(|it| (it.location, it.class, it.extent)));
        for (location, edge) in self.restless.iter_mut().filter(|it| edges.contains(&it.1)) {
            if let Err(index) = classes.binary_search_by_key(location, |it| it.0) {
                classes.insert(index, (*location, Class::Phi { has_base: true }, Extent::Narrow));
            }
            *edge = edges.end;
        }
        self.restless.extend(restless.into_iter().map(|location| (location, edges.end)));
        self.restless.drain(..self.restless.len().saturating_sub(MAX_RESTLESS));
        self.lessons[block as usize].classes = classes;
        Ok(())
    }
}
