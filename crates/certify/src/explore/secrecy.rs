//! What a join in an image owns. See [`planish_check::secrecy`].

use planish_check::isa::Isa;
use planish_check::secrecy::{UNIT_LOCATIONS, bits_of};
use planish_check::{Extent, Form, Integer};

use super::Explorer;

impl<W: Integer, I: Isa<Word = W>> Explorer<'_, '_, I> {
    /// The locations of bits that may differ from the join's declaration, which is the present state. Each is given with
    /// its bits there, and with those that all the edges so far have.
    fn common_bits(&self, join: u32) -> Vec<(u32, u32, u32)> {
        let (graph, first) = (&*self.state.judge.graph, self.state.first_bits);
        let (join, units) = (&graph.joins[join as usize], first..first + UNIT_LOCATIONS);
        if first == self.state.locations().count() {
            return Vec::new();
        }
        let edges = || join.arrivals.iter().map(|&it| &graph.arrivals[it as usize]).filter(|it| !it.is_dead);
        let changed =
            edges().flat_map(|edge| graph.changes(edge).iter().rev().map(|it| it.0).take_while(|&at| at >= first));
        let lost = self.lessons[join.block as usize].lost.iter().map(|it| it.0);
        let mut locations = Vec::from_iter(changed.chain(lost).chain(units));
        locations.sort_unstable();
        locations.dedup();
        let row = |location: u32| {
            let declared = self.state.locations()[location as usize];
            let on_edges = edges().map(|edge| bits_of(graph.on_edge(edge, location, declared)));
            (location, bits_of(declared), on_edges.fold(u32::MAX, |all, bits| all & bits))
        };
        locations.into_iter().map(row).collect()
    }

    /// The entries of [`crate::shapes::Shape::others`] for the bits. A loop claims only the units that it needs, since it
    /// would take a walk to learn of each that it loses.
    pub(super) fn owned_at(&self, join: u32) -> impl Iterator<Item = (u32, Extent, Form<W>)> {
        let index = self.state.judge.graph.joins[join as usize].block as usize;
        let (block, lost) = (&self.flow.blocks[index], &self.lessons[index].lost);
        self.common_bits(join).into_iter().filter_map(move |(location, declared, common)| {
            let word = location - self.state.first_bits;
            let needed = if word < UNIT_LOCATIONS { (block.needed >> (32 * word)) as u32 } else { u32::MAX };
            let needed = needed | if word == 0 { 1 << I::STACK } else { 0 };
            let lost = lost.iter().filter(|it| it.0 == location).fold(0, |all, it| all | it.1);
            let bits = common & !lost & if block.is_cyclic { needed } else { u32::MAX };
            let serves = declared & !bits == 0 && bits & needed & !declared == 0;
            let extent = if bits & needed == 0 { Extent::Unknown } else { Extent::Whole };
            (!serves).then(|| (location, extent, Form::constant(W::of(bits & needed))))
        })
    }

    /// Learns what the edges that come back do not own. The state is the one at the join's declaration.
    pub(super) fn revise_owned(&mut self, join: u32) {
        let graph = &*self.state.judge.graph;
        let (block, (shape, _)) =
            (graph.joins[join as usize].block, graph.joins[join as usize].shape.as_ref().expect("it has been entered"));
        let lost = self.common_bits(join).into_iter().filter_map(|(location, declared, common)| {
            let listed = shape.others.binary_search_by_key(&location, |it| it.0).ok();
            let claimed = listed.map_or(declared, |at| shape.others[at].2.constant.into() as u32);
            (claimed & !common != 0).then_some((location, claimed & !common))
        });
        let lost = Vec::from_iter(lost);
        self.must_repeat |= !lost.is_empty();
        self.lessons[block as usize].lost.extend(lost);
    }
}
