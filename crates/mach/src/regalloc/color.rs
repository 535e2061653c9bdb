//! Chooses a register for each node of the interference graph.
//!
//! Move-related nodes are coalesced into chunks, and each chunk reserves a register, the most valuable chunk first.
//! Then nodes are coloured in definition order, which in SSA form almost always leaves a colour free, avoiding their
//! neighbours' reservations. Last, two colours are swapped along a Kempe chain wherever that lowers the cost. A node
//! may stay uncoloured, in which case [`super::assign`] finds it a register.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::RegisterFile;
use super::graph::{Graph, leader};
use crate::{Reg, RegSet};

/// Bounds on one attempt to swap colours, and on the search for interference between chunks.
const MAX_CHAIN_LENGTH: usize = 24;
const MAX_VISITS: usize = 1500;
const ROUNDS: usize = 3;
const UNCOLORED: u8 = u8::MAX;

pub fn color(registers: &RegisterFile, graph: &Graph) -> Vec<Option<Reg>> {
    let count = graph.nodes.len();
    let mut colorer = Colorer { registers, graph, colors: vec![UNCOLORED; count], users: [0; Reg::PHYSICAL] };
    let reservations = colorer.reserve(&chunks(graph));
    for node in 0..count {
        colorer.choose_color(node, &reservations);
    }
    let mut unsettled = vec![true; count];
    for _ in 0..ROUNDS {
        for node in 0..count {
            if std::mem::take(&mut unsettled[node]) {
                colorer.improve(node, &mut unsettled);
            }
        }
    }
    (0..count).map(|node| colorer.color(node)).collect()
}

/// Groups of move-related nodes that do not interfere.
fn chunks(graph: &Graph) -> Vec<Chunk> {
    let mut pairs = Vec::new();
    for (a, node) in graph.nodes.iter().enumerate() {
        pairs.extend(node.partners.iter().filter(|&&(b, _)| a < b as usize).map(|&(b, gain)| (gain, a, b as usize)));
    }
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut leaders: Vec<u32> = (0..graph.nodes.len() as u32).collect();
    let mut members: Vec<Chunk> = (0..graph.nodes.len()).map(|node| Chunk::from_buf_and_len([node; 2], 1)).collect();
    let mut degrees: Vec<usize> = (0..graph.nodes.len()).map(|node| graph.neighbours(node).len()).collect();
    // Chunks only grow, so two that interfere need not be searched again for each edge between them.
    let mut interfering = FxHashSet::default();
    for (_, a, b) in pairs {
        let (a, b) = (leader(&mut leaders, a), leader(&mut leaders, b));
        let (small, large) = if degrees[a] < degrees[b] { (a, b) } else { (b, a) };
        if small == large || degrees[small] > 8 * MAX_VISITS || interfering.contains(&(small, large)) {
            continue;
        }
        let mut neighbours = members[small].iter().flat_map(|&member| graph.neighbours(member));
        if neighbours.any(|&neighbour| leader(&mut leaders, neighbour as usize) == large) {
            interfering.insert((small, large));
        } else {
            let moved = std::mem::take(&mut members[small]);
            members[large].extend(moved);
            degrees[large] += degrees[small] + 1;
            leaders[small] = large as u32;
        }
    }
    let has_preference = |node: usize| graph.nodes[node].crosses_call || !graph.nodes[node].fixed.is_empty();
    let with_preferences =
        members.into_iter().filter(|chunk| chunk.len() > 1 || chunk.first().is_some_and(|&n| has_preference(n)));
    with_preferences.collect()
}

struct Colorer<'a> {
    registers: &'a RegisterFile,
    graph: &'a Graph,
    /// Register numbers, stored as bytes since most of the work is reading neighbours' colours.
    colors: Vec<u8>,
    /// How many nodes have each colour.
    users: [i32; Reg::PHYSICAL],
}

impl Colorer<'_> {
    fn color(&self, node: usize) -> Option<Reg> {
        Some(self.colors[node]).filter(|&color| color != UNCOLORED).map(|color| Reg::from_index(color.into()))
    }

    fn has(&self, node: usize, reg: Reg) -> bool {
        self.colors[node] == reg.index() as u8
    }

    /// The cost of the first use of a register: saving and restoring it, if it is callee-saved.
    fn first_use_cost(&self, reg: Reg) -> f32 {
        match (self.registers.saved.contains(reg), self.registers.for_size) {
            (false, _) => 0.0,
            (true, false) => 2.0,
            (true, true) if self.registers.cheap.contains(reg) => 0.1,
            (true, true) => 0.8,
        }
    }

    /// The cost of `reg` for `node`, independent of other nodes' colours.
    fn own_cost(&self, node: usize, reg: Reg) -> f32 {
        let node = &self.graph.nodes[node];
        let fixed = node.fixed.iter().find(|&&(wanted, _)| wanted == reg).map_or(0.0, |&(_, gain)| gain);
        (if self.registers.cheap.contains(reg) { 0.0 } else { node.cheap_gain }) - fixed
    }

    fn taken_around(&self, node: usize) -> RegSet {
        self.graph.neighbours(node).iter().filter_map(|&other| self.color(other as usize)).collect()
    }

    fn set(&mut self, node: usize, reg: Reg) {
        if let Some(old) = self.color(node) {
            self.users[old.index()] -= 1;
        }
        self.colors[node] = reg.index() as u8;
        self.users[reg.index()] += 1;
    }

    fn cheapest(&self, choices: RegSet, cost: impl Fn(Reg) -> f32) -> Option<Reg> {
        let first_use = |reg: Reg| if self.users[reg.index()] == 0 { self.first_use_cost(reg) } else { 0.0 };
        choices
            .iter()
            .map(|reg| (cost(reg) + first_use(reg), reg))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, reg)| reg)
    }

    /// The cost to a node of not getting its reserved register.
    fn stake(&self, node: usize) -> f32 {
        let node = &self.graph.nodes[node];
        let partners: f32 = node.partners.iter().map(|&(_, gain)| gain).sum();
        let fixed = node.fixed.iter().map(|&(_, gain)| gain).fold(0.0, f32::max);
        partners + if node.crosses_call { 4.0 + node.cheap_gain } else { fixed }
    }

    /// For each node, its reserved register and the cost of losing that register.
    fn reserve(&mut self, chunks: &[Chunk]) -> Vec<Option<(Reg, f32)>> {
        let graph = self.graph;
        let mut order: Vec<(bool, f32, &[usize])> = (chunks.iter())
            .map(|chunk| {
                let crosses_call = chunk.iter().any(|&node| graph.nodes[node].crosses_call);
                (crosses_call, chunk.iter().map(|&node| self.stake(node)).sum(), &chunk[..])
            })
            .collect();
        order.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        for (_, _, chunk) in order {
            let free: SmallVec<[RegSet; 8]> =
                chunk.iter().map(|&n| graph.nodes[n].allowed - self.taken_around(n)).collect();
            let cost = |reg: Reg| {
                let member = |(&node, free): (&usize, &RegSet)| match free.contains(reg) {
                    true => self.own_cost(node, reg),
                    false => self.stake(node) + graph.nodes[node].cheap_gain,
                };
                chunk.iter().zip(&free).map(member).sum()
            };
            let Some(best) = self.cheapest(free.iter().fold(RegSet::EMPTY, |all, &free| all | free), cost) else {
                continue;
            };
            for (&node, free) in chunk.iter().zip(free) {
                if free.contains(best) {
                    self.set(node, best);
                } else if let Some(reg) = self.cheapest(free, |reg| self.own_cost(node, reg)) {
                    self.set(node, reg);
                }
            }
        }
        let reservations = (0..graph.nodes.len()).map(|node| Some((self.color(node)?, self.stake(node)))).collect();
        self.colors.fill(UNCOLORED);
        reservations
    }

    fn choose_color(&mut self, node: usize, reservations: &[Option<(Reg, f32)>]) {
        let info = &self.graph.nodes[node];
        let mut costs = [0.0; Reg::PHYSICAL];
        let mut free = info.allowed;
        for &other in self.graph.neighbours(node) {
            match (self.color(other as usize), reservations[other as usize]) {
                (Some(reg), _) => free.remove(reg),
                (None, Some((reg, stake))) => costs[reg.index()] += stake,
                (None, None) => {}
            }
        }
        for &(other, gain) in &info.partners {
            if let Some(reg) = self.color(other as usize).or(reservations[other as usize].map(|(reg, _)| reg)) {
                costs[reg.index()] -= gain;
            }
        }
        let reserved = reservations[node].map(|(reg, _)| reg);
        if let Some(reg) = reserved {
            costs[reg.index()] -= self.registers.size_cost() / 16.0;
        }
        let best = self.cheapest(free, |reg| costs[reg.index()] + self.own_cost(node, reg));
        if let Some(reg) = reserved {
            self.users[reg.index()] -= 1;
        }
        if let Some(reg) = best.or_else(|| self.make_room(node)) {
            self.set(node, reg);
        }
    }

    /// Frees a colour for `node` by recolouring the neighbours that have that colour.
    fn make_room(&mut self, node: usize) -> Option<Reg> {
        let info = &self.graph.nodes[node];
        let bank = self.registers.banks.into_iter().find(|&bank| !(bank & info.allowed).is_empty())?;
        let mut best: Option<(f32, Chain, Reg, Reg)> = None;
        for wanted in info.allowed.iter() {
            let holders = self.graph.neighbours(node).iter().map(|&other| other as usize);
            let holders: Chain = holders.filter(|&other| self.has(other, wanted)).collect();
            for other in (bank - RegSet::of(wanted)).iter() {
                let mut chain = holders.clone();
                if !self.extend_chain(&mut chain, wanted, other, false) {
                    continue;
                }
                let comes_back = |&member: &usize| {
                    self.has(member, other) && self.graph.neighbours(node).binary_search(&(member as u32)).is_ok()
                };
                let cost = self.swap_cost(&chain, wanted, other);
                if !chain.iter().any(comes_back) && best.as_ref().is_none_or(|best| cost < best.0) {
                    best = Some((cost, chain, wanted, other));
                }
            }
        }
        let (_, chain, wanted, other) = best?;
        self.swap(&chain, wanted, other);
        Some(wanted)
    }

    fn improve(&mut self, node: usize, unsettled: &mut [bool]) {
        let (info, Some(own)) = (&self.graph.nodes[node], self.color(node)) else { return };
        let partners = info.partners.iter().filter_map(|&(other, gain)| Some((self.color(other as usize)?, gain)));
        let hints = partners.chain(info.fixed.iter().copied()).filter(|&(_, gain)| gain >= self.registers.least_gain());
        let mut wanted: RegSet = hints.map(|(reg, _)| reg).collect();
        if info.cheap_gain > 0.0 && !self.registers.cheap.contains(own) {
            wanted |= self.registers.cheap;
        }
        if self.registers.saved.contains(own) && self.users[own.index()] <= 4 {
            wanted |= info.allowed;
        }
        let (mut best, mut chain): (Option<(f32, Vec<usize>, Reg)>, _) = (None, Chain::new());
        for reg in ((wanted & info.allowed) - RegSet::of(own)).iter() {
            for with_partners in [false, true] {
                if with_partners && !self.leaves_partners(&chain, own, reg) {
                    break;
                }
                chain.clear();
                chain.push(node);
                if !self.extend_chain(&mut chain, own, reg, with_partners) {
                    break;
                }
                let cost = self.swap_cost(&chain, own, reg);
                if cost < best.as_ref().map_or(-1e-3, |best| best.0) {
                    best = Some((cost, chain.to_vec(), reg));
                }
            }
        }
        if let Some((_, chain, reg)) = best {
            self.swap(&chain, own, reg);
            for &member in &chain {
                let info = &self.graph.nodes[member];
                unsettled[member] = true;
                for &other in self.graph.neighbours(member).iter().chain(info.partners.iter().map(|(other, _)| other)) {
                    unsettled[other as usize] = true;
                }
            }
        }
    }

    /// The move-related nodes that share the node's colour, and could change to `new` with it.
    fn followers(&self, node: usize, new: Reg) -> impl Iterator<Item = usize> {
        let partners = self.graph.nodes[node].partners.iter().map(|&(other, _)| other as usize);
        partners.filter(move |&other| {
            self.colors[other] == self.colors[node] && self.graph.nodes[other].allowed.contains(new)
        })
    }

    fn leaves_partners(&self, chain: &[usize], a: Reg, b: Reg) -> bool {
        let new = |node| if self.has(node, a) { b } else { a };
        chain.iter().any(|&node| self.followers(node, new(node)).any(|other| !chain.contains(&other)))
    }

    /// Extends `chain` to a Kempe chain for colours `a` and `b`. Fails if a member cannot take its new colour or the
    /// chain grows too long. `with_partners` also adds each member's [`Self::followers`].
    fn extend_chain(&self, chain: &mut Chain, a: Reg, b: Reg, with_partners: bool) -> bool {
        let (mut next, mut visits) = (0, 0);
        while let Some(&node) = chain.get(next) {
            let (info, neighbours) = (&self.graph.nodes[node], self.graph.neighbours(node));
            let new = if self.has(node, a) { b } else { a };
            visits += neighbours.len() + info.partners.len();
            if !info.allowed.contains(new) || chain.len() > MAX_CHAIN_LENGTH || visits > MAX_VISITS {
                return false;
            }
            let (colors, blocked) = (&self.colors[..], new.index() as u8);
            for other in neighbours.iter().map(|&other| other as usize) {
                if colors[other] == blocked && !chain.contains(&other) {
                    // Most chains fail, so fail early, before visiting the queued members.
                    let is_stuck = !self.graph.nodes[other].allowed.contains(if new == a { b } else { a });
                    if is_stuck || chain.len() == MAX_CHAIN_LENGTH {
                        return false;
                    }
                    chain.push(other);
                }
            }
            for other in with_partners.then(|| self.followers(node, new)).into_iter().flatten() {
                if !chain.contains(&other) {
                    if chain.len() == MAX_CHAIN_LENGTH {
                        return false;
                    }
                    chain.push(other);
                }
            }
            next += 1;
        }
        true
    }

    fn swap_cost(&self, chain: &[usize], a: Reg, b: Reg) -> f32 {
        let mut cost = 0.0;
        let mut moved_to_b = 0;
        for &node in chain {
            let (old, new) = if self.has(node, a) { (a, b) } else { (b, a) };
            moved_to_b += if old == a { 1 } else { -1 };
            cost += self.own_cost(node, new) - self.own_cost(node, old);
            for &(other, gain) in &self.graph.nodes[node].partners {
                let color = self.color(other as usize);
                if (color == Some(old) || color == Some(new)) && !chain.contains(&(other as usize)) {
                    cost += if color == Some(old) { gain } else { -gain };
                }
            }
        }
        for (reg, change) in [(a, -moved_to_b), (b, moved_to_b)] {
            let (before, after) = (self.users[reg.index()] > 0, self.users[reg.index()] + change > 0);
            cost += self.first_use_cost(reg) * (f32::from(after) - f32::from(before));
        }
        cost
    }

    fn swap(&mut self, chain: &[usize], a: Reg, b: Reg) {
        for &node in chain {
            self.set(node, if self.has(node, a) { b } else { a });
        }
    }
}

type Chunk = SmallVec<[usize; 2]>;
type Chain = SmallVec<[usize; 32]>;
