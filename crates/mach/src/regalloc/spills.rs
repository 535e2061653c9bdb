//! Trims the residency plan to what is used, and decides where each spilled value is stored.
//!
//! A value is stored once: at its definition, or at the start of a colder block that dominates all its reloads. A block
//! parameter that is never used from its register lives in memory, and is stored on the incoming edges.

use planish_ir::Block;

use super::lists::BlockLists;
use super::next_use::NextUses;
use super::problem::{Definition, Problem};
use super::residency::{Plan, Supply, find};
use crate::Reg;

/// How many dominators are tried as the place of a store.
const SEARCH_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Never,
    AtDefinition,
    AtStartOf(Block),
    /// A parameter that is in memory when its block starts.
    OnEdges,
}

pub struct Spills {
    stores: Vec<Store>,
    /// For each value in [`Plan::entry`], whether it keeps its register after any store at the block's start.
    pub stays: BlockLists<bool>,
    /// For each operand, whether the instruction ends its value's live range in a register.
    pub last: Vec<bool>,
}

impl Spills {
    pub fn store(&self, value: Reg) -> Store {
        self.stores[value.index()]
    }
}

pub fn place(problem: &Problem, next_uses: &NextUses, plan: &mut Plan) -> Spills {
    let mut trimmer = Trimmer { problem, plan, pending: Vec::new() };
    for &block in &problem.cfg.order {
        let needed = trimmer.plan.entry[block].iter().filter(|resident| resident.needed);
        trimmer.pending.extend(needed.map(|resident| (block, resident.value)));
    }
    trimmer.propagate();

    let mut stores = vec![Store::Never; problem.value_count()];
    for (index, readers) in trimmer.memory_readers(next_uses, &mut stores).into_iter().enumerate() {
        if let (Some(readers), Store::Never) = (readers, stores[index]) {
            stores[index] = trimmer.coldest_store(Reg::from_index(index), readers);
        }
    }
    trimmer.propagate();

    plan.entry.retain(|resident| resident.needed);
    plan.exit.retain(|resident| resident.needed);
    let mut spills = Spills { stores, stays: plan.entry.same_shape(false), last: vec![false; problem.operands.len()] };
    find_last_uses(problem, plan, &mut spills);
    spills
}

struct Trimmer<'a> {
    problem: &'a Problem,
    plan: &'a mut Plan,
    /// Values newly needed at the start of a block.
    pending: Vec<(Block, Reg)>,
}

impl Trimmer<'_> {
    fn need_at_entry(&mut self, block: Block, value: Reg) {
        let resident = self.plan.entry[block].iter_mut().find(|resident| resident.value == value);
        if !std::mem::replace(&mut resident.expect("it is held at the entry").needed, true) {
            self.pending.push((block, value));
        }
    }

    /// Marks the value as needed at the end of `block`. Returns whether it is in a register there.
    fn need_at_exit(&mut self, block: Block, value: Reg) -> bool {
        let Some(resident) = self.plan.exit[block].iter_mut().find(|resident| resident.value == value) else {
            return false;
        };
        if !std::mem::replace(&mut resident.needed, true) && resident.from_entry {
            self.need_at_entry(block, value);
        }
        true
    }

    fn propagate(&mut self) {
        while let Some((block, value)) = self.pending.pop() {
            for (pred, edge) in self.problem.incoming(block) {
                let source = self.problem.before_edge(edge, value);
                if source == value || !self.problem.is_remat(source) {
                    self.need_at_exit(pred, source);
                }
            }
        }
    }

    /// For each value, the nearest common dominator of the blocks that reload it.
    fn memory_readers(&mut self, next_uses: &NextUses, stores: &mut [Store]) -> Vec<Option<Block>> {
        let problem = self.problem;
        let mut readers = vec![None; problem.value_count()];
        let mut read = |value: Reg, block: Block| {
            if !problem.is_remat(value) {
                let so_far = &mut readers[value.index()];
                *so_far = Some(so_far.map_or(block, |other| problem.dominators.common(other, block)));
            }
        };
        for &block in &problem.cfg.order {
            for (index, operand) in problem.blocks[block].insts.clone().flat_map(|inst| problem.uses_of(inst)) {
                if self.plan.supply[index] != Supply::Resident {
                    read(operand.value, block);
                }
            }
            // Both lists are sorted, and every resident value is live.
            let mut position = 0;
            for &(value, _) in &next_uses.entry[block] {
                let resident = self.plan.entry[block].get(position).filter(|resident| resident.value == value);
                position += usize::from(resident.is_some());
                let in_register = resident.is_some_and(|resident| resident.needed);
                if !in_register && !problem.is_param_of(value, block) {
                    continue;
                }
                if !in_register {
                    stores[value.index()] = Store::OnEdges;
                }
                for (pred, edge) in problem.incoming(block) {
                    let source = problem.before_edge(edge, value);
                    let is_held = if problem.definition(source) == Definition::Inst(pred) {
                        self.need_at_exit(pred, source)
                    } else {
                        find(&self.plan.exit[pred], source).is_some_and(|resident| resident.needed)
                    };
                    if !is_held {
                        read(source, pred);
                    }
                }
            }
        }
        readers
    }

    fn coldest_store(&mut self, value: Reg, readers: Block) -> Store {
        let problem = self.problem;
        let home = problem.home_block(value).expect("a stored value has a definition");
        let dominators = std::iter::successors(Some(readers), |&block| problem.dominators.parent(block));
        let frequency = |block: Block| problem.blocks[block].frequency;
        let coldest = dominators
            .take_while(|&block| block != home)
            .take(SEARCH_DEPTH)
            .filter(|&block| find(&self.plan.entry[block], value).is_some_and(|resident| resident.pristine))
            .reduce(|best, block| if frequency(block) <= frequency(best) { block } else { best });
        if let Some(block) = coldest.filter(|&block| frequency(block) < 0.9 * frequency(home)) {
            self.need_at_entry(block, value);
            return Store::AtStartOf(block);
        }
        if problem.is_param_of(value, home) { Store::AtStartOf(home) } else { Store::AtDefinition }
    }
}

fn find_last_uses(problem: &Problem, plan: &Plan, spills: &mut Spills) {
    // A value is live in a register while its mark equals the current block's number.
    let mut marks = vec![0u32; problem.value_count()];
    for (live, &block) in (1..).zip(&problem.cfg.order) {
        plan.exit[block].iter().for_each(|resident| marks[resident.value.index()] = live);
        for inst in problem.blocks[block].insts.clone().rev() {
            for (index, operand) in problem.operands_of(inst) {
                spills.last[index] = marks[operand.value.index()] != live;
            }
            for (index, operand) in problem.uses_of(inst) {
                if plan.supply[index] == Supply::Resident {
                    marks[operand.value.index()] = live;
                }
            }
            for (index, operand) in problem.operands_of(inst) {
                if operand.role.is_def() || plan.supply[index] == Supply::Reload {
                    marks[operand.value.index()] = 0;
                }
            }
        }
        for (stays, resident) in spills.stays[block].iter_mut().zip(&plan.entry[block]) {
            *stays = marks[resident.value.index()] == live;
        }
    }
}
