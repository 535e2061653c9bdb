//! Liveness, with the distance from each point to each value's next use (Braun and Hack).
//!
//! Leaving a loop or taking an unlikely edge counts as far. A value that can be remade is live only
//! within a horizon of its use, and never across a call, which keeps the sets small.

use cranelift_entity::SecondaryMap;
use planish_ir::Block;

use super::problem::{EdgeInfo, Origin, Problem};
use crate::Reg;

pub const NEVER: u32 = u32::MAX;
pub const LOOP_EXIT: u32 = 10_000;
const FARTHEST: u32 = 1 << 28;

pub struct NextUses {
    /// What is live when each block starts, its parameters included, sorted by value.
    pub entry: SecondaryMap<Block, Vec<(Reg, u32)>>,
    /// For each operand, the next use of its value after the instruction, counted from the block's start.
    pub after: Vec<u32>,
}

pub fn analyze(problem: &Problem) -> NextUses {
    let mut found = NextUses { entry: SecondaryMap::new(), after: vec![NEVER; problem.operands.len()] };
    found.entry.resize(problem.cfg.block_count());
    let mut scan = Scan { problem, next: vec![NEVER; problem.value_count()], touched: Vec::new() };
    let mut stale = SecondaryMap::with_default(true);
    stale.resize(problem.cfg.block_count());
    let mut live = Vec::new();
    let mut round = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in problem.cfg.order.iter().rev() {
            if !std::mem::replace(&mut stale[block], false) {
                continue;
            }
            scan.block(block, &mut found, &mut live);
            // Distances are only a guide, so after a few rounds only new values are worth passing on.
            let grew = live.len() != found.entry[block].len();
            if grew || (round < 3 && live != found.entry[block]) {
                for &pred in problem.cfg.preds(block) {
                    (stale[pred], changed) = (true, true);
                }
            }
            found.entry[block].clone_from(&live);
        }
        round += 1;
    }
    found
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
        if self.problem.machine.for_size { 0 } else { ((unlikeliness - 1.0) * 4.0).min(LOOP_EXIT as f32) as u32 }
    }

    /// The next use of `value` from instruction `at`, when the next call is at `call`.
    fn next_from(&self, value: Reg, block: Block, at: u32, call: u32) -> u32 {
        let next = self.next[value.index()];
        let Origin::Remat { cheap } = self.problem.origin(value) else { return next };
        let in_loop = !self.problem.machine.for_size && self.problem.loops.innermost(block).is_some();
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
