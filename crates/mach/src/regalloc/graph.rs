//! The interference graph. A node is a live range of a value in a register, from its definition or reloads to its last
//! uses. Spilling has bounded how many are live at once, so the graph's size is linear.

use std::ops::Range;

use planish_ir::Block;
use smallvec::SmallVec;

use super::lists::BlockLists;
use super::problem::Problem;
use super::residency::{Plan, Supply};
use super::spills::Spills;
use crate::{Reg, RegSet, Role};

const NONE: u32 = u32::MAX;

#[derive(Clone, Default)]
pub struct Node {
    /// The node's bank, less the registers clobbered by the calls that the node is live across.
    pub allowed: RegSet,
    pub crosses_call: bool,
    /// The gain from getting one of [`super::RegisterFile::cheap`].
    pub cheap_gain: f32,
    /// Preferred registers, each with the gain from getting it.
    pub fixed: SmallVec<[(Reg, f32); 2]>,
    /// Move-related nodes, each with the gain from sharing its register.
    pub partners: SmallVec<[(u32, f32); 2]>,
}

/// Nodes are numbered in the order in which they first appear, in reverse postorder.
pub struct Graph {
    pub nodes: Vec<Node>,
    /// The node of each operand. Meaningless for an operand with [`Supply::Direct`].
    of_operand: Vec<u32>,
    /// The node of each value in [`Plan::entry`].
    pub of_entry: BlockLists<u32>,
    /// Each node's range in `neighbours`.
    ranges: Vec<Range<u32>>,
    neighbours: Vec<u32>,
}

impl Graph {
    pub fn of_operand(&self, operand: usize) -> usize {
        self.of_operand[operand] as usize
    }

    /// In ascending order.
    pub fn neighbours(&self, node: usize) -> &[u32] {
        let Range { start, end } = self.ranges[node];
        &self.neighbours[start as usize..end as usize]
    }

    /// Builds sorted, deduplicated adjacency lists by counting sort. Each pair must have its lower node first.
    fn connect(&mut self, pairs: &[[u32; 2]]) {
        // For each node, the number of pairs in which it is the lower node, and in which it is the higher.
        let mut counts = vec![[0u32; 2]; self.nodes.len()];
        for &[low, high] in pairs {
            counts[low as usize][0] += 1;
            counts[high as usize][1] += 1;
        }
        let (mut ends, mut start, mut unsorted_start) = (Vec::with_capacity(counts.len()), 0, 0);
        self.ranges.reserve_exact(counts.len());
        for [as_low, as_high] in counts {
            self.ranges.push(start..start);
            ends.push(unsorted_start);
            start += as_low + as_high;
            unsorted_start += as_low;
        }
        let mut unsorted = vec![0; pairs.len()];
        for &[low, high] in pairs {
            unsorted[ends[low as usize] as usize] = high;
            ends[low as usize] += 1;
        }
        let (mut neighbours, mut start) = (vec![0; 2 * pairs.len()], 0);
        let mut latest = vec![NONE; ends.len()];
        for (low, end) in (0..).zip(ends) {
            for &high in &unsorted[std::mem::replace(&mut start, end) as usize..end as usize] {
                let end = &mut self.ranges[high as usize].end;
                neighbours[*end as usize] = low;
                *end += u32::from(std::mem::replace(&mut latest[high as usize], low) != low);
            }
        }
        for high in 0..self.ranges.len() {
            for at in self.ranges[high].clone() {
                let end = &mut self.ranges[neighbours[at as usize] as usize].end;
                neighbours[*end as usize] = high as u32;
                *end += 1;
            }
        }
        self.neighbours = neighbours;
    }
}

/// The root of `item` in a union-find forest.
pub fn leader(leaders: &mut [u32], mut item: usize) -> usize {
    while leaders[item] as usize != item {
        leaders[item] = leaders[leaders[item] as usize];
        item = leaders[item] as usize;
    }
    item
}

pub fn build(problem: &Problem, plan: &Plan, spills: &Spills) -> Graph {
    let (graph, is_new) = number_nodes(problem, plan);
    let mut builder = GraphBuilder {
        problem,
        plan,
        spills,
        allowed: graph.nodes.iter().map(|node| node.allowed).collect(),
        graph,
        pairs: Vec::with_capacity(4 * problem.operands.len()),
        live: Vec::new(),
        positions: vec![NONE; problem.value_count()],
    };
    for &block in &problem.cfg.order {
        builder.block(block, &is_new[block]);
    }
    builder.graph.nodes.iter_mut().zip(builder.allowed).for_each(|(node, allowed)| node.allowed = allowed);
    builder.graph.connect(&builder.pairs);
    builder.graph
}

/// Starts a segment at each definition, reload and block entry, and unites the segments that an edge connects into
/// nodes. Also returns, for each value in [`Plan::entry`], whether some incoming edge lacks it in a register.
fn number_nodes(problem: &Problem, plan: &Plan) -> (Graph, BlockLists<bool>) {
    let (mut of_operand, mut of_entry) = (vec![0; problem.operands.len()], plan.entry.same_shape(0));
    let mut values: Vec<Reg> = Vec::with_capacity(problem.operands.len());
    let (mut current, mut at_exit) = (vec![0; problem.value_count()], plan.exit.same_shape(0));
    for &block in &problem.cfg.order {
        for (segment, resident) in of_entry[block].iter_mut().zip(&plan.entry[block]) {
            *segment = values.len() as u32;
            current[resident.value.index()] = *segment;
            values.push(resident.value);
        }
        for inst in problem.blocks[block].insts.clone() {
            problem.uses_of(inst).chain(problem.defs_of(inst)).for_each(|(index, operand)| {
                if operand.role.is_def() || plan.supply[index] == Supply::Reload {
                    current[operand.value.index()] = values.len() as u32;
                    values.push(operand.value);
                }
                of_operand[index] = current[operand.value.index()];
            });
        }
        for (segment, resident) in at_exit[block].iter_mut().zip(&plan.exit[block]) {
            *segment = current[resident.value.index()];
        }
    }

    let mut leaders: Vec<u32> = (0..values.len() as u32).collect();
    let (mut is_new, mut arrivals) = (plan.entry.same_shape(false), Vec::new());
    for &block in &problem.cfg.order {
        let Some(&first) = of_entry[block].first() else { continue };
        for (&segment, resident) in of_entry[block].iter().zip(&plan.entry[block]) {
            current[resident.value.index()] = if problem.is_param_of(resident.value, block) { NONE } else { segment };
        }
        arrivals.clear();
        arrivals.resize(of_entry[block].len(), 0);
        for &pred in problem.cfg.preds(block) {
            for (&before, resident) in at_exit[pred].iter().zip(&plan.exit[pred]) {
                // The segments of one block entry have consecutive numbers.
                let segment = current[resident.value.index()];
                if let Some(count) = arrivals.get_mut(segment.wrapping_sub(first) as usize) {
                    *count += 1;
                    let (a, b) = (leader(&mut leaders, before as usize), leader(&mut leaders, segment as usize));
                    leaders[a.max(b)] = a.min(b) as u32;
                }
            }
        }
        for (is_new, &count) in is_new[block].iter_mut().zip(&arrivals) {
            *is_new = count < problem.cfg.preds(block).len();
        }
    }

    // A segment's leader has a lower number, so one ascending pass maps every segment to its node.
    let mut nodes = Vec::with_capacity((0..).zip(&leaders).filter(|&(segment, &first)| first == segment).count());
    let mut node_of = leaders;
    for (segment, &value) in values.iter().enumerate() {
        let earlier = node_of[segment] as usize;
        node_of[segment] = if earlier == segment { nodes.len() as u32 } else { node_of[earlier] };
        if earlier == segment {
            nodes.push(Node { allowed: problem.registers.bank(problem.class(value)), ..Node::default() });
        }
    }
    // An operand with `Supply::Direct` may refer to segment 0, which need not exist.
    node_of.push(0);
    of_operand.iter_mut().for_each(|segment| *segment = node_of[*segment as usize]);
    for &block in &problem.cfg.order {
        of_entry[block].iter_mut().for_each(|segment| *segment = node_of[*segment as usize]);
    }
    (Graph { nodes, of_operand, of_entry, ranges: Vec::new(), neighbours: Vec::new() }, is_new)
}

struct GraphBuilder<'a> {
    problem: &'a Problem,
    plan: &'a Plan,
    spills: &'a Spills,
    graph: Graph,
    /// [`Node::allowed`] so far, in a separate array for cache locality.
    allowed: Vec<RegSet>,
    /// The nodes that interfere, the lower first.
    pairs: Vec<[u32; 2]>,
    /// The values in registers, with their nodes.
    live: Vec<(Reg, u32)>,
    /// Where each value is in `live`.
    positions: Vec<u32>,
}

impl GraphBuilder<'_> {
    fn interfere(&mut self, a: usize, b: usize) {
        if a != b && !(self.allowed[a] & self.allowed[b]).is_empty() {
            self.pairs.push([a.min(b) as u32, a.max(b) as u32]);
        }
    }

    fn interfere_with_live(&mut self, node: u32) {
        let (own, mut end) = (self.allowed[node as usize], self.pairs.len());
        self.pairs.resize(end + self.live.len(), [0; 2]);
        let (pairs, allowed) = (&mut self.pairs[..], &self.allowed[..]);
        for &(_, other) in &self.live {
            pairs[end] = [node.min(other), node.max(other)];
            end += usize::from((other != node) & !(own & allowed[other as usize]).is_empty());
        }
        self.pairs.truncate(end);
    }

    fn add_live(&mut self, value: Reg, node: u32) {
        self.positions[value.index()] = self.live.len() as u32;
        self.live.push((value, node));
    }

    fn remove_live(&mut self, value: Reg) {
        let position = std::mem::replace(&mut self.positions[value.index()], NONE);
        if position != NONE {
            self.live.swap_remove(position as usize);
            if let Some((moved, _)) = self.live.get(position as usize) {
                self.positions[moved.index()] = position;
            }
        }
    }

    fn add_affinity(&mut self, a: usize, b: usize, gain: f32) {
        if a != b {
            self.graph.nodes[a].partners.push((b as u32, gain));
            self.graph.nodes[b].partners.push((a as u32, gain));
        }
    }

    fn block(&mut self, block: Block, is_new: &[bool]) {
        let (problem, entry) = (self.problem, &self.plan.entry[block]);
        for (position, resident) in entry.iter().enumerate() {
            self.add_live(resident.value, self.graph.of_entry[block][position]);
        }
        // Values that are in registers on every incoming edge already interfere in the predecessors.
        for position in (0..entry.len()).filter(|&position| is_new[position]) {
            self.interfere_with_live(self.live[position].1);
        }
        for (resident, _) in entry.iter().zip(&self.spills.stays[block]).filter(|&(_, &stays)| !stays) {
            self.remove_live(resident.value);
        }
        for inst in problem.blocks[block].insts.clone() {
            self.inst(inst, problem.registers.inst_cost(problem.blocks[block].frequency));
        }
        for edge in &problem.blocks[block].edges {
            // A move on a critical edge needs a block of its own, and so perhaps a jump.
            let critical = problem.blocks[block].edges.len() > 1 && problem.cfg.preds(edge.to).len() > 1;
            let gain = problem.registers.inst_cost(edge.frequency) * if critical { 2.0 } else { 1.0 };
            for (position, resident) in self.plan.entry[edge.to].iter().enumerate() {
                let source = problem.before_edge(edge, resident.value);
                let node = self.graph.of_entry[edge.to][position] as usize;
                match self.live.get(self.positions[source.index()] as usize) {
                    Some(&(_, before)) => self.add_affinity(node, before as usize, gain),
                    None => self.graph.nodes[node].cheap_gain += problem.registers.size_cost(),
                }
            }
        }
        self.live.drain(..).for_each(|(value, _)| self.positions[value.index()] = NONE);
    }

    fn inst(&mut self, inst: usize, cost: f32) {
        let (problem, plan, spills) = (self.problem, self.plan, self.spills);
        let info = &problem.insts[inst];
        let size_cost = problem.registers.size_cost();
        for (index, operand) in problem.operands_of(inst).filter(|&(index, _)| plan.supply[index] != Supply::Direct) {
            let node = self.graph.of_operand(index);
            if plan.supply[index] == Supply::Reload {
                self.interfere_with_live(node as u32);
                self.add_live(operand.value, node as u32);
            }
            let is_stored = operand.role.is_def() && spills.store(operand.value) != super::spills::Store::Never;
            let moves = u8::from(is_stored) + u8::from(plan.supply[index] == Supply::Reload);
            let node = &mut self.graph.nodes[node];
            node.cheap_gain += size_cost * (f32::from(moves) + if info.hints.cheap { 0.7 } else { 0.0 });
            if let Role::FixedUse(reg) | Role::FixedDef(reg) = operand.role {
                match node.fixed.iter_mut().find(|(wanted, _)| *wanted == reg) {
                    Some((_, gain)) => *gain += cost,
                    None => node.fixed.push((reg, cost)),
                }
            }
        }
        for (tied, def) in problem.ties_of(inst) {
            // The tied value may be copied to the result's register while the other operands are live.
            let (tied, def) = (self.graph.of_operand(tied), self.graph.of_operand(def));
            self.add_affinity(tied, def, cost);
            for (index, _) in problem.uses_of(inst) {
                if self.graph.of_operand(index) != tied {
                    self.interfere(def, self.graph.of_operand(index));
                }
            }
        }
        if let Some((def, _)) = problem.defs_of(inst).next() {
            let gain = if info.hints.reuse_saves_inst { cost } else { size_cost * 0.7 };
            for (index, operand) in problem.uses_of(inst) {
                if spills.last[index] && info.hints.reuse.contains(&Some(operand.value)) {
                    self.add_affinity(self.graph.of_operand(def), self.graph.of_operand(index), gain);
                }
            }
        }
        self.drop_last(problem.uses_of(inst).map(|(index, _)| index));
        if info.is_fixed() && !info.is_detour {
            for &(_, node) in &self.live {
                self.allowed[node as usize] -= info.clobbers;
                self.graph.nodes[node as usize].crosses_call = true;
            }
        }
        for (index, operand) in problem.defs_of(inst) {
            self.interfere_with_live(self.graph.of_operand[index]);
            self.add_live(operand.value, self.graph.of_operand[index]);
        }
        self.drop_last(problem.defs_of(inst).map(|(index, _)| index));
    }

    fn drop_last(&mut self, operands: impl Iterator<Item = usize>) {
        let spills = self.spills;
        for index in operands.filter(|&index| spills.last[index]) {
            self.remove_live(self.problem.operands[index].value);
        }
    }
}
