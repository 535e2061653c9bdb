//! Liveness, with the distance from each point to each value's next use (Braun and Hack).
//!
//! Leaving a loop or taking an unlikely edge counts as far. A value that can be rematerialized is live only
//! within a horizon of its use, and never across a call that does not spare it, which keeps the sets small.
//!
//! Complete live sets can take space proportional to blocks times values. If computing them exceeds a budget linear in
//! the function's size, each block keeps only its parameters and the values that it uses soonest. That suffices to
//! choose what is in registers, and [`super::spans`] then bounds how long spilled values need their slots.

use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;
use planish_ir::Block;

use super::problem::{Definition, EdgeInfo, Problem};
use crate::Reg;

pub const NEVER: u32 = u32::MAX;
pub const LOOP_EXIT: u32 = 10_000;
const FARTHEST: u32 = 1 << 28;
/// Distances are only a heuristic, so after this many rounds only newly live values are propagated.
const MEASURING_ROUNDS: usize = 3;

/// The budget of the analysis.
#[derive(Clone, Copy)]
pub struct Budget {
    /// How many values and instructions may be visited while computing complete live sets.
    pub visits: usize,
    /// How many values a truncated live set keeps, besides the block's parameters.
    pub nearest: usize,
}

impl Budget {
    pub fn for_size_of(problem: &Problem) -> Budget {
        let edges = problem.blocks.values().flat_map(|block| &block.edges);
        let parts = problem.operands.len() + edges.map(|edge| 4 + edge.args.len()).sum::<usize>();
        Budget { visits: (1 << 20) + 12 * parts, nearest: Reg::PHYSICAL }
    }
}

pub struct NextUses {
    /// The live-in values of each block, parameters included, with their next-use distances. Sorted by value.
    pub entry: SecondaryMap<Block, Vec<(Reg, u32)>>,
    /// For each operand, the next use of its value after the instruction, counted from the block's start.
    pub after: Vec<u32>,
    /// Whether the live sets are complete. If they are truncated, a value far from its next use may appear dead, except
    /// for a parameter at the start of its block.
    pub is_complete: bool,
}

pub fn analyze(problem: &Problem, budget: Budget) -> NextUses {
    iterate(problem, budget.visits, None)
        .or_else(|| iterate(problem, usize::MAX, Some(budget.nearest)))
        .expect("a few rounds end")
}

/// Iterates backward over the blocks to a fixed point, or returns `None` once `visits` runs out. With `nearest`, the
/// sets are truncated to that size and the number of rounds is bounded.
fn iterate(problem: &Problem, mut visits: usize, nearest: Option<usize>) -> Option<NextUses> {
    let cfg = &problem.cfg;
    let after = vec![NEVER; problem.operands.len()];
    let mut found = NextUses { entry: SecondaryMap::new(), after, is_complete: nearest.is_none() };
    found.entry.resize(cfg.block_count());
    let mut scan = Scan { problem, next: vec![NEVER; problem.value_count()], touched: Vec::new() };
    // The positions of the blocks to be scanned in this round, and in the next.
    let (mut now, mut later) = (BinaryHeap::from_iter((0..cfg.order.len() as u32).rev()), Vec::new());
    let mut is_queued = vec![true; cfg.order.len()];
    let mut live = Vec::new();
    for round in 0..if found.is_complete { usize::MAX } else { MEASURING_ROUNDS } {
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

/// Keeps the `count` values used soonest, and every parameter: truncation in a successor may hide a parameter's uses.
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
        let Definition::Remat { cheap } = self.problem.definition(value) else { return next };
        let registers = &self.problem.registers;
        let in_loop = !registers.for_size && self.problem.loops.innermost(block).is_some();
        let horizon = match (in_loop, cheap) {
            (true, _) => 300,
            (false, false) if registers.keeps_constants => 150,
            (false, true) if registers.keeps_constants && !registers.for_size => 30,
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
            let is_crossed = problem.insts[inst].spares_constants;
            if problem.insts[inst].is_fixed() && !is_crossed {
                call = at;
            }
            for (index, operand) in problem.operands_of(inst) {
                found.after[index] = self.next_from(operand.value, block, at, call);
            }
            for (_, operand) in problem.operands_of(inst) {
                if operand.role.is_def() {
                    self.next[operand.value.index()] = NEVER;
                } else if (call != at && !is_crossed) || !problem.is_remat(operand.value) {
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
