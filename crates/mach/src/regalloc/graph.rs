//! The interference graph. A node is one stay of a value in a register, from its definition or reloads to
//! its last uses. Spilling has bounded how many are live at once, so the graph's size is linear.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use planish_ir::Block;
use smallvec::SmallVec;

use super::problem::Problem;
use super::residency::{Plan, Supply};
use super::spills::Spills;
use crate::{Reg, RegSet, Role};

#[derive(Clone, Default)]
pub struct Node {
    /// The bank, less what the calls that it crosses destroy.
    pub allowed: RegSet,
    pub crosses_call: bool,
    /// What is lost if its register is not a cheap one.
    pub cheap_gain: f32,
    /// What is gained if it has this register.
    pub fixed: SmallVec<[(Reg, f32); 2]>,
    /// What is gained if it has the same register as this node.
    pub partners: SmallVec<[(u32, f32); 2]>,
    neighbours: Range<u32>,
}

/// Nodes are numbered in the order in which they first appear, in reverse postorder.
pub struct Graph {
    pub nodes: Vec<Node>,
    /// The node of each operand, but for those supplied directly.
    pub of_operand: Vec<usize>,
    /// The node of each value in [`Plan::entry`].
    pub of_entry: SecondaryMap<Block, Vec<usize>>,
    neighbours: Vec<u32>,
}

impl Graph {
    /// In ascending order.
    pub fn neighbours(&self, node: usize) -> &[u32] {
        let Range { start, end } = self.nodes[node].neighbours;
        &self.neighbours[start as usize..end as usize]
    }

    /// Lists each node's neighbours twice over: as they come, and then from the other end, which sorts them.
    fn connect(&mut self, pairs: &[[u32; 2]]) {
        let mut ends = vec![0u32; self.nodes.len()];
        pairs.as_flattened().iter().for_each(|&node| ends[node as usize] += 1);
        let mut start = 0;
        for (node, end) in self.nodes.iter_mut().zip(&mut ends) {
            node.neighbours = start..start;
            start += std::mem::replace(end, start);
        }
        let mut unsorted = vec![0; 2 * pairs.len()];
        for [node, other] in pairs.iter().flat_map(|&[a, b]| [[a, b], [b, a]]) {
            unsorted[ends[node as usize] as usize] = other;
            ends[node as usize] += 1;
        }
        self.neighbours = vec![0; unsorted.len()];
        let mut start = 0;
        for (node, end) in (0..).zip(ends) {
            for &other in &unsorted[std::mem::replace(&mut start, end) as usize..end as usize] {
                let list = &mut self.nodes[other as usize].neighbours;
                if list.start == list.end || self.neighbours[list.end as usize - 1] != node {
                    self.neighbours[list.end as usize] = node;
                    list.end += 1;
                }
            }
        }
    }
}

/// The root of `item` in a union-find forest.
pub fn leader(leaders: &mut [usize], mut item: usize) -> usize {
    while leaders[item] != item {
        leaders[item] = leaders[leaders[item]];
        item = leaders[item];
    }
    item
}

pub fn build(problem: &Problem, plan: &Plan, spills: &Spills) -> Graph {
    let (graph, pairs) = (number_nodes(problem, plan, spills), Vec::with_capacity(4 * problem.operands.len()));
    let mut builder = GraphBuilder { problem, plan, spills, graph, pairs, live: Vec::new() };
    for &block in &problem.cfg.order {
        builder.block(block);
    }
    builder.graph.connect(&builder.pairs);
    builder.graph
}

/// Makes a stay for each definition, reload and block entry, and joins those that an edge connects.
fn number_nodes(problem: &Problem, plan: &Plan, spills: &Spills) -> Graph {
    let mut graph = Graph {
        nodes: Vec::new(),
        of_operand: vec![0; problem.operands.len()],
        of_entry: SecondaryMap::new(),
        neighbours: Vec::new(),
    };
    let mut values: Vec<Reg> = Vec::with_capacity(problem.operands.len());
    let mut current = vec![0; problem.value_count()];
    let mut at_exit: SecondaryMap<Block, Vec<usize>> = SecondaryMap::new();
    for &block in &problem.cfg.order {
        graph.of_entry[block] = (values.len()..values.len() + plan.entry[block].len()).collect();
        for resident in &plan.entry[block] {
            current[resident.value.index()] = values.len();
            values.push(resident.value);
        }
        for inst in problem.blocks[block].insts.clone() {
            for (index, operand) in problem.uses_of(inst).chain(problem.defs_of(inst)) {
                if operand.role.is_def() || plan.supply[index] == Supply::Reload {
                    current[operand.value.index()] = values.len();
                    values.push(operand.value);
                }
                graph.of_operand[index] = current[operand.value.index()];
            }
        }
        at_exit[block] = spills.live_out[block].iter().map(|value| current[value.index()]).collect();
    }

    let mut leaders: Vec<usize> = (0..values.len()).collect();
    for &block in &problem.cfg.order {
        for &stay in graph.of_entry[block].iter().filter(|&&stay| !problem.is_param_of(values[stay], block)) {
            for &pred in problem.cfg.preds(block) {
                if let Some(&before) = at_exit[pred].iter().find(|&&before| values[before] == values[stay]) {
                    let (a, b) = (leader(&mut leaders, before), leader(&mut leaders, stay));
                    leaders[a.max(b)] = a.min(b);
                }
            }
        }
    }
    graph.nodes.reserve_exact((0..values.len()).filter(|&stay| leaders[stay] == stay).count());
    let mut node_of = vec![0; values.len().max(1)];
    for (stay, &value) in values.iter().enumerate() {
        let first = leader(&mut leaders, stay);
        node_of[stay] = if first == stay { graph.nodes.len() } else { node_of[first] };
        if first == stay {
            graph.nodes.push(Node { allowed: problem.machine.bank(problem.class(value)), ..Node::default() });
        }
    }
    for stay in graph.of_operand.iter_mut().chain(graph.of_entry.values_mut().flatten()) {
        *stay = node_of[*stay];
    }
    graph
}

struct GraphBuilder<'a> {
    problem: &'a Problem,
    plan: &'a Plan,
    spills: &'a Spills,
    graph: Graph,
    /// The nodes that interfere.
    pairs: Vec<[u32; 2]>,
    live: Vec<(Reg, usize)>,
}

impl GraphBuilder<'_> {
    fn interfere(&mut self, a: usize, b: usize) {
        if a != b && !(self.graph.nodes[a].allowed & self.graph.nodes[b].allowed).is_empty() {
            self.pairs.push([a as u32, b as u32]);
        }
    }

    fn interfere_with_live(&mut self, node: usize) {
        for position in 0..self.live.len() {
            self.interfere(node, self.live[position].1);
        }
    }

    fn attract(&mut self, a: usize, b: usize, gain: f32) {
        if a != b {
            self.graph.nodes[a].partners.push((b as u32, gain));
            self.graph.nodes[b].partners.push((a as u32, gain));
        }
    }

    fn block(&mut self, block: Block) {
        let (problem, spills) = (self.problem, self.spills);
        let values = self.plan.entry[block].iter().map(|resident| resident.value);
        self.live.clear();
        self.live.extend(values.zip(self.graph.of_entry[block].iter().copied()));
        for position in 0..self.live.len() {
            let (value, node) = self.live[position];
            // Values that arrive together in registers have met before.
            let is_new = |&pred: &Block| !spills.live_out[pred].contains(&value);
            if problem.is_param_of(value, block) || problem.cfg.preds(block).iter().any(is_new) {
                self.interfere_with_live(node);
            }
        }
        self.live.retain(|(value, _)| spills.live_in[block].contains(value));
        for inst in problem.blocks[block].insts.clone() {
            self.inst(inst, problem.machine.inst_cost(problem.blocks[block].frequency));
        }
        for edge in &problem.blocks[block].edges {
            // A move on a critical edge needs a block of its own, and so perhaps a jump.
            let critical = problem.blocks[block].edges.len() > 1 && problem.cfg.preds(edge.to).len() > 1;
            let gain = problem.machine.inst_cost(edge.frequency) * if critical { 2.0 } else { 1.0 };
            for (position, resident) in self.plan.entry[edge.to].iter().enumerate() {
                let source = problem.before_edge(edge, resident.value);
                let node = self.graph.of_entry[edge.to][position];
                match self.live.iter().find(|&&(value, _)| value == source) {
                    Some(&(_, before)) => self.attract(node, before, gain),
                    None => self.graph.nodes[node].cheap_gain += problem.machine.size_cost(),
                }
            }
        }
    }

    fn inst(&mut self, inst: usize, cost: f32) {
        let (problem, plan, spills) = (self.problem, self.plan, self.spills);
        let info = &problem.insts[inst];
        let size_cost = problem.machine.size_cost();
        for (index, operand) in problem.operands_of(inst).filter(|&(index, _)| plan.supply[index] != Supply::Direct) {
            let node = self.graph.of_operand[index];
            if plan.supply[index] == Supply::Reload {
                self.interfere_with_live(node);
                self.live.push((operand.value, node));
            }
            let is_stored = operand.role.is_def() && spills.store(operand.value) != super::spills::Store::Never;
            let moves = u8::from(is_stored) + u8::from(plan.supply[index] == Supply::Reload);
            let node = &mut self.graph.nodes[node];
            node.cheap_gain += size_cost * (f32::from(moves) + if info.wishes.cheap { 0.7 } else { 0.0 });
            if let Role::FixedUse(reg) | Role::FixedDef(reg) = operand.role {
                match node.fixed.iter_mut().find(|(wanted, _)| *wanted == reg) {
                    Some((_, gain)) => *gain += cost,
                    None => node.fixed.push((reg, cost)),
                }
            }
        }
        for (tied, def) in problem.ties_of(inst) {
            // The tied value may be copied to the result's register while the other operands are live.
            let (tied, def) = (self.graph.of_operand[tied], self.graph.of_operand[def]);
            self.attract(tied, def, cost);
            for (index, _) in problem.uses_of(inst) {
                if self.graph.of_operand[index] != tied {
                    self.interfere(def, self.graph.of_operand[index]);
                }
            }
        }
        if let Some((def, _)) = problem.defs_of(inst).next() {
            let gain = if info.wishes.reuse_saves_inst { cost } else { size_cost * 0.7 };
            for (index, operand) in problem.uses_of(inst) {
                if spills.last[index] && info.wishes.reuse.contains(&Some(operand.value)) {
                    self.attract(self.graph.of_operand[def], self.graph.of_operand[index], gain);
                }
            }
        }
        self.drop_last(problem.uses_of(inst).map(|(index, _)| index));
        if info.is_fixed() {
            for &(_, node) in &self.live {
                self.graph.nodes[node].allowed -= info.clobbers;
                self.graph.nodes[node].crosses_call = true;
            }
        }
        for (index, operand) in problem.defs_of(inst) {
            self.interfere_with_live(self.graph.of_operand[index]);
            self.live.push((operand.value, self.graph.of_operand[index]));
        }
        self.drop_last(problem.defs_of(inst).map(|(index, _)| index));
    }

    fn drop_last(&mut self, operands: impl Iterator<Item = usize>) {
        for index in operands.filter(|&index| self.spills.last[index]) {
            self.live.retain(|&(value, _)| value != self.problem.operands[index].value);
        }
    }
}
