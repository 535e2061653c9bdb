//! Liveness, with the distance from each point to each value's next use (Braun and Hack).
//!
//! Leaving a loop or taking an unlikely edge counts as far. A value that can be rematerialized is live only
//! within a horizon of its use, and never across a call, which keeps the sets small.
//!
//! Whole sets can still come to the product of a function's blocks and its values. Once they take more work than its
//! size allows, each block keeps only its parameters and the values that it will use soonest. That is enough to
//! choose what is in registers, and [`super::spans`] then tells how long the others need their slots.

use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;
use planish_ir::Block;

use super::problem::{EdgeInfo, Origin, Problem};
use crate::Reg;

pub const NEVER: u32 = u32::MAX;
pub const LOOP_EXIT: u32 = 10_000;
const FARTHEST: u32 = 1 << 28;
/// Distances are only a guide, so after this many rounds only new values are worth passing on.
const MEASURING_ROUNDS: usize = 3;

/// What the analysis may spend.
#[derive(Clone, Copy)]
pub struct Effort {
    /// How many values and operands it may visit for the sake of whole sets.
    pub visits: usize,
    /// How many values a block keeps otherwise, besides its parameters.
    pub nearest: usize,
}

impl Effort {
    pub fn for_size_of(problem: &Problem) -> Effort {
        let edges = problem.blocks.values().flat_map(|block| &block.edges);
        let parts = problem.operands.len() + edges.map(|edge| 4 + edge.args.len()).sum::<usize>();
        Effort { visits: (1 << 20) + 12 * parts, nearest: Reg::PHYSICAL }
    }
}

pub struct NextUses {
    /// What is live when each block starts, its parameters included, sorted by value.
    pub entry: SecondaryMap<Block, Vec<(Reg, u32)>>,
    /// For each operand, the next use of its value after the instruction, counted from the block's start.
    pub after: Vec<u32>,
    /// Otherwise a value that is far from its next use may seem to be dead, unless it is a parameter at its block's start.
    pub is_whole: bool,
}

pub fn analyze(problem: &Problem, effort: Effort) -> NextUses {
    iterate(problem, effort.visits, None)
        .or_else(|| iterate(problem, usize::MAX, Some(effort.nearest)))
        .expect("a few rounds end")
}

/// Goes backward through the blocks, round after round, until nothing changes. With `nearest` the sets are cut to
/// that size, and need not settle.
fn iterate(problem: &Problem, mut visits: usize, nearest: Option<usize>) -> Option<NextUses> {
    let cfg = &problem.cfg;
    let after = vec![NEVER; problem.operands.len()];
    let mut found = NextUses { entry: SecondaryMap::new(), after, is_whole: nearest.is_none() };
    found.entry.resize(cfg.block_count());
    let mut scan = Scan { problem, next: vec![NEVER; problem.value_count()], touched: Vec::new() };
    // The positions of the blocks to be scanned in this round, and in the next.
    let (mut now, mut later) = (BinaryHeap::from_iter((0..cfg.order.len() as u32).rev()), Vec::new());
    let mut is_queued = vec![true; cfg.order.len()];
    let mut live = Vec::new();
    for round in 0..if found.is_whole { usize::MAX } else { MEASURING_ROUNDS } {
        while let Some(position) = now.pop() {
            let block = cfg.order[position as usize];
            is_queued[position as usize] = false;
            let info = &problem.blocks[block];
            let passed: usize = info.edges.iter().map(|edge| 1 + found.entry[edge.to].len()).sum();
            visits = visits.checked_sub(passed + info.insts.len())?;
            scan.block(block, &mut found, &mut live);
            if let Some(nearest) = nearest {
                keep_nearest(problem, block, nearest, &mut live);
            }
            let grew = live.len() != found.entry[block].len();
            if grew || (round < MEASURING_ROUNDS && live != found.entry[block]) {
                visits = visits.checked_sub(cfg.preds(block).len())?;
                for pred in cfg.preds(block).iter().map(|&pred| cfg.position(pred)) {
                    match std::mem::replace(&mut is_queued[pred as usize], true) {
                        true => {}
                        false if pred < position => now.push(pred),
                        false => later.push(pred),
                    }
                }
            }
            found.entry[block].clone_from(&live);
        }
        if later.is_empty() {
            break;
        }
        now.extend(later.drain(..));
    }
    Some(found)
}

/// Leaves so many values, and every parameter: one that seems dead may have a use beyond what its successors keep.
fn keep_nearest(problem: &Problem, block: Block, count: usize, live: &mut Vec<(Reg, u32)>) {
    let distance = |param| live.binary_search_by_key(&param, |&(value, _)| value).map_or(FARTHEST, |at| live[at].1);
    let params: Vec<_> = problem.blocks[block].params.iter().map(|&param| (param, distance(param))).collect();
    live.retain(|&(value, _)| !problem.is_param_of(value, block));
    if live.len() > count {
        live.select_nth_unstable_by_key(count, |&(value, distance)| (distance, value));
        live.truncate(count);
    }
    live.extend(params);
    live.sort_unstable();
}

struct Scan<'a> {
    problem: &'a Problem,
    next: Vec<u32>,
    touched: Vec<Reg>,
}

impl Scan<'_> {
    fn note_use(&mut self, value: Reg, at: u32) {
        let next = &mut self.next[value.index()];
        if *next == NEVER {
            self.touched.push(value);
        }
        *next = at.min(*next);
    }

    fn edge_length(&self, block: Block, edge: &EdgeInfo) -> u32 {
        let loops = &self.problem.loops;
        if loops.innermost(block).is_some_and(|id| !loops.contains(id, edge.to)) {
            return LOOP_EXIT;
        }
        let unlikeliness = self.problem.blocks[block].frequency / edge.frequency.max(f32::MIN_POSITIVE);
        if self.problem.registers.for_size { 0 } else { ((unlikeliness - 1.0) * 4.0).min(LOOP_EXIT as f32) as u32 }
    }

    /// The next use of `value` from instruction `at`, when the next call is at `call`.
    fn next_from(&self, value: Reg, block: Block, at: u32, call: u32) -> u32 {
        let next = self.next[value.index()];
        let Origin::Remat { cheap } = self.problem.origin(value) else { return next };
        let in_loop = !self.problem.registers.for_size && self.problem.loops.innermost(block).is_some();
        let horizon = match (in_loop, cheap) {
            (true, _) => 300,
            (false, false) => 60,
            (false, true) => 10,
        };
        if next > call || next - at > horizon { NEVER } else { next }
    }

    fn block(&mut self, block: Block, found: &mut NextUses, live: &mut Vec<(Reg, u32)>) {
        let problem = self.problem;
        let info = &problem.blocks[block];
        for edge in &info.edges {
            let start = info.insts.len() as u32 + self.edge_length(block, edge);
            for &(value, distance) in &found.entry[edge.to] {
                let source = problem.before_edge(edge, value);
                if source == value || !problem.is_remat(source) {
                    self.note_use(source, (start + distance).min(FARTHEST));
                }
            }
        }
        let mut call = NEVER;
        for inst in info.insts.clone().rev() {
            let at = (inst - info.insts.start) as u32;
            if problem.insts[inst].is_fixed() {
                call = at;
            }
            for (index, operand) in problem.operands_of(inst) {
                found.after[index] = self.next_from(operand.value, block, at, call);
            }
            for (_, operand) in problem.operands_of(inst) {
                if operand.role.is_def() {
                    self.next[operand.value.index()] = NEVER;
                } else if call != at || !problem.is_remat(operand.value) {
                    self.note_use(operand.value, at);
                }
            }
        }
        self.touched.sort_unstable();
        let distances = self.touched.iter().map(|&value| (value, self.next_from(value, block, 0, call)));
        live.clear();
        live.extend(distances.filter(|&(_, distance)| distance != NEVER));
        for value in self.touched.drain(..) {
            self.next[value.index()] = NEVER;
        }
    }
}
