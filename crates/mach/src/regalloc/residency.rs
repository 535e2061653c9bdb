//! Decides which values are in registers at each point: when there are too many, the one whose next use is
//! farthest goes (Belady's rule), with a bias toward those that are cheap to bring back.
//!
//! A first pass guesses that a loop keeps whatever it uses soonest. A second one leaves out what the first
//! showed not to last round the loop, so that it is reloaded at its use and not on the back edge.

use cranelift_entity::SecondaryMap;
use planish_ir::Block;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::next_use::{LOOP_EXIT, NEVER, NextUses};
use super::problem::{Origin, Problem};
use crate::{Reg, Role};

/// A parameter used this soon is worth a register even where its arguments are in memory.
const SOON: u32 = 16;
/// A value that can be remade is not worth a saved register, but may outlive an instruction that takes only these few.
const FEW_CLOBBERS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Resident {
    pub value: Reg,
    next: u32,
    /// It has been in a register since the block started.
    pub from_entry: bool,
    /// It has been in a register on every path since its definition.
    pub pristine: bool,
    /// At a block's start: some path uses it before it leaves its register.
    pub needed: bool,
}

/// Where a use finds its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    Resident,
    /// It is brought into a register first, and may stay there.
    Reload,
    /// It goes straight to the operand's fixed register.
    Direct,
}

#[derive(Default)]
pub struct Plan {
    pub entry: SecondaryMap<Block, Vec<Resident>>,
    pub exit: SecondaryMap<Block, Vec<Resident>>,
    /// For each operand.
    pub supply: Vec<Supply>,
}

pub fn find(residents: &[Resident], value: Reg) -> Option<&Resident> {
    residents.iter().find(|resident| resident.value == value)
}

pub fn plan(problem: &Problem, next_uses: &NextUses) -> Plan {
    let mut planner = Planner { problem, next_uses, plan: Plan::default(), barred: FxHashSet::default() };
    planner.run();
    if planner.bar_what_loops_lose() {
        planner.run();
    }
    planner.plan
}

struct Planner<'a> {
    problem: &'a Problem,
    next_uses: &'a NextUses,
    plan: Plan,
    /// Values that must not be in a register at the start of a loop's header.
    barred: FxHashSet<(Block, Reg)>,
}

impl Planner<'_> {
    fn run(&mut self) {
        self.plan.supply = vec![Supply::Resident; self.problem.operands.len()];
        let mut held = Vec::new();
        for &block in &self.problem.cfg.order {
            self.plan.entry[block] = self.entry_set(block);
            held.clone_from(&self.plan.entry[block]);
            for inst in self.problem.blocks[block].insts.clone() {
                self.step(block, inst, &mut held);
            }
            self.plan.exit[block].clone_from(&held);
        }
    }

    /// The share of the cost of the edges into `block`, forward or back, that has `value` at hand.
    fn share_at_hand(&self, block: Block, value: Reg, back: bool) -> f32 {
        let (problem, cfg) = (self.problem, &self.problem.cfg);
        let (mut at_hand, mut total) = (0.0, 0.0);
        for (pred, edge) in problem.incoming(block) {
            if (cfg.position(pred) >= cfg.position(block)) == back {
                let source = problem.before_edge(edge, value);
                let cost = problem.machine.inst_cost(edge.frequency);
                total += cost;
                if (source != value && problem.is_remat(source)) || find(&self.plan.exit[pred], source).is_some() {
                    at_hand += cost;
                }
            }
        }
        at_hand / total
    }

    fn bar_what_loops_lose(&mut self) -> bool {
        for found in self.problem.loops.all.values() {
            for resident in &self.plan.entry[found.header] {
                if self.share_at_hand(found.header, resident.value, true) < 0.5 {
                    self.barred.insert((found.header, resident.value));
                }
            }
        }
        !self.barred.is_empty()
    }

    fn entry_set(&self, block: Block) -> Vec<Resident> {
        let problem = self.problem;
        let is_header = problem.loops.headed_by(block).is_some();
        let live = &self.next_uses.entry[block];
        let mut held = Vec::with_capacity(live.len().min(Reg::PHYSICAL));
        for &(value, next) in live {
            let is_param = problem.is_param_of(value, block);
            // With one way in, a value is where that leaves it.
            if let (false, &[pred]) = (is_param, problem.cfg.preds(block)) {
                let before = find(&self.plan.exit[pred], value);
                held.extend(before.map(|&before| Resident { next, from_entry: true, needed: false, ..before }));
                continue;
            }
            let share = self.share_at_hand(block, value, false);
            let wanted = if is_header {
                !self.barred.contains(&(block, value)) && (share > 0.5 || next < LOOP_EXIT)
            } else if problem.is_remat(value) || (problem.machine.for_size && !is_param) {
                share > 0.99
            } else {
                share > 0.45 || (is_param && next < SOON)
            };
            if wanted {
                let kept = |(pred, _)| find(&self.plan.exit[pred], value).is_some_and(|resident| resident.pristine);
                let pristine = is_param || (!is_header && problem.incoming(block).all(kept));
                held.push(Resident { value, next, from_entry: true, pristine, needed: false });
            }
        }
        for bank in 0..2 {
            self.limit(&mut held, bank, problem.machine.banks[bank].len(), block, 0, &[]);
        }
        held
    }

    /// Evicts until no more than `room` values of the bank are held.
    fn limit(&self, held: &mut Vec<Resident>, bank: usize, room: usize, block: Block, at: u32, keep: &[Reg]) {
        let problem = self.problem;
        if held.len() <= room {
            return;
        }
        let in_bank = || held.iter().filter(|resident| problem.bank(resident.value) == bank);
        let excess = in_bank().count().saturating_sub(room);
        if excess == 0 {
            return;
        }
        let mut victims: SmallVec<[(u64, Reg); 16]> = in_bank()
            .filter(|resident| !keep.contains(&resident.value))
            .map(|resident| (u64::from(resident.next - at + 1) * self.cheapness(resident, block), resident.value))
            .collect();
        victims.sort_unstable_by(|a, b| b.cmp(a));
        victims.truncate(excess);
        victims.sort_unstable_by_key(|&(_, value)| value);
        held.retain(|resident| victims.binary_search_by_key(&resident.value, |&(_, value)| value).is_err());
    }

    /// Inversely as the cost of evicting a value and bringing it back.
    fn cheapness(&self, resident: &Resident, block: Block) -> u64 {
        let problem = self.problem;
        match problem.origin(resident.value) {
            Origin::Remat { cheap: true } => 6,
            Origin::Remat { cheap: false } => 4,
            Origin::Inst(home) | Origin::Param(home, _) => {
                let stored_outside = problem.loops.innermost(block).is_some_and(|id| !problem.loops.contains(id, home));
                if stored_outside || !resident.pristine { 3 } else { 2 }
            }
            Origin::Unused => unreachable!("the problem has no use of an undefined value"),
        }
    }

    fn step(&mut self, block: Block, inst: usize, held: &mut Vec<Resident>) {
        let (problem, after) = (self.problem, &self.next_uses.after);
        let info = &problem.insts[inst];
        let at = (inst - problem.blocks[block].insts.start) as u32;
        let mut uses: SmallVec<[Reg; 8]> = SmallVec::new();
        // Registers that the instruction takes before it runs, for copies of tied values, and after.
        let (mut copies, mut results) = ([0; 2], [0; 2]);
        let mut tied: SmallVec<[Reg; 2]> = SmallVec::new();
        for (index, operand) in problem.operands_of(inst) {
            let value = operand.value;
            if operand.role.is_def() {
                results[problem.bank(value)] += 1;
                continue;
            }
            uses.push(value);
            if operand.role == Role::TiedUse {
                copies[problem.bank(value)] += usize::from(after[index] != NEVER || tied.contains(&value));
                tied.push(value);
            }
            if let Some(position) = held.iter().position(|resident| resident.value == value) {
                held[position].next = after[index];
                if held[position].from_entry {
                    let at_entry = self.plan.entry[block].iter_mut().find(|resident| resident.value == value);
                    at_entry.expect("it came from the entry").needed = true;
                }
            } else if info.is_fixed() {
                self.plan.supply[index] = Supply::Direct;
            } else {
                self.plan.supply[index] = Supply::Reload;
                held.push(Resident { value, next: after[index], from_entry: false, pristine: false, needed: false });
            }
        }
        if info.is_fixed() {
            let is_call = info.clobbers.len() > FEW_CLOBBERS;
            held.retain(|resident| resident.next != NEVER && !(is_call && problem.is_remat(resident.value)));
            for (bank, &regs) in problem.machine.banks.iter().enumerate() {
                self.limit(held, bank, (regs - info.clobbers).len(), block, at, &[]);
            }
        } else {
            for (bank, regs) in problem.machine.banks.iter().enumerate().filter(|(_, regs)| !regs.is_empty()) {
                self.limit(held, bank, regs.len() - copies[bank], block, at, &uses);
            }
            held.retain(|resident| resident.next != NEVER);
            for (bank, regs) in problem.machine.banks.iter().enumerate().filter(|&(bank, _)| results[bank] > 0) {
                self.limit(held, bank, regs.len() - results[bank], block, at, &[]);
            }
        }
        for (index, operand) in problem.defs_of(inst).filter(|&(index, _)| after[index] != NEVER) {
            let next = after[index];
            held.push(Resident { value: operand.value, next, from_entry: false, pristine: true, needed: false });
        }
    }
}
