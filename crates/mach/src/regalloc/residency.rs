//! Decides which values are in registers at each point. When there are too many, the value whose next use is farthest
//! is evicted (Belady's rule), with a bias toward values that are cheap to reload.
//!
//! A first pass assumes that a loop keeps in registers the values that it uses soonest. A second pass excludes from
//! each header the values that were evicted within the loop, so that they are reloaded at their uses and not on the
//! back edge.

use cranelift_entity::EntityRef;
use planish_ir::Block;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::lists::BlockLists;
use super::next_use::{LOOP_EXIT, NEVER, NextUses};
use super::problem::{BlockInfo, Definition, Problem};
use crate::{Reg, RegSet, Role};

/// A parameter used this soon is worth a register even where its arguments are in memory.
const SOON: u32 = 16;
/// A rematerializable value is not worth a callee-saved register, but may stay in a register across an instruction with
/// at most this many clobbers.
const FEW_CLOBBERS: usize = 3;
/// How often a join is taken to give a loop's parameter a new value.
const JOIN_CHANGES: f32 = 0.2;
/// With fewer reloads than this for each trip, a parameter's store can usually go on a cold path.
const RARE_RELOADS: f32 = 0.1;
/// The accesses that a parameter in memory saves on a trip: its store, and the reloads on some of the back edges.
const SAVED_PER_TRIP: f32 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resident {
    pub value: Reg,
    next: u32,
    /// The value has been in a register since the block started.
    pub from_entry: bool,
    /// The value has been in a register on every path since its definition.
    pub pristine: bool,
    /// Some path uses the value before it is evicted.
    pub needed: bool,
}

/// Where a use finds its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    Resident,
    /// The value is reloaded or rematerialized into a register, and may stay there.
    Reload,
    /// The value is loaded straight into the operand's fixed register, and does not become resident.
    Direct,
}

pub struct Plan {
    /// Sorted by value.
    pub entry: BlockLists<Resident>,
    pub exit: BlockLists<Resident>,
    /// For each operand.
    pub supply: Vec<Supply>,
}

pub fn find(residents: &[Resident], value: Reg) -> Option<&Resident> {
    residents.iter().find(|resident| resident.value == value)
}

pub fn plan(problem: &Problem, next_uses: &NextUses) -> Plan {
    let supply = vec![Supply::Resident; problem.operands.len()];
    let mut planner = Planner {
        problem,
        next_uses,
        plan: Plan { entry: problem.lists(), exit: problem.lists(), supply },
        barred: FxHashSet::default(),
        stale: vec![true; problem.cfg.block_count()],
        arrivals: vec![Arrival::default(); problem.value_count()],
        registers: problem.registers.banks.map(RegSet::len),
    };
    planner.run();
    if planner.bar_values_evicted_in_loops() {
        planner.run();
    }
    planner.plan
}

/// A summary of the forward edges into a block on which a value is in a register.
#[derive(Clone, Copy, Default)]
struct Arrival {
    cost: f32,
    /// The number of those edges on which the value is [`Resident::pristine`].
    pristine: u32,
}

#[derive(Clone, Copy, Default)]
struct Traffic {
    reloads: f32,
    uses: f32,
}

struct Planner<'a> {
    problem: &'a Problem,
    next_uses: &'a NextUses,
    plan: Plan,
    /// Values that must not be in a register at the start of a loop's header.
    barred: FxHashSet<(Block, Reg)>,
    /// The blocks that have no plan yet, or whose plan's inputs have changed.
    stale: Vec<bool>,
    /// Scratch space indexed by value, reset after each block.
    arrivals: Vec<Arrival>,
    /// The size of each bank.
    registers: [usize; 2],
}

impl Planner<'_> {
    fn run(&mut self) {
        let (cfg, mut held) = (&self.problem.cfg, Vec::new());
        for &block in &cfg.order {
            if !std::mem::take(&mut self.stale[block.index()]) {
                continue;
            }
            self.enter(block, &mut held);
            self.plan.entry.set(block, &held);
            for inst in self.problem.blocks[block].insts.clone() {
                self.step(block, inst, &mut held);
            }
            if held[..] != self.plan.exit[block] {
                self.plan.exit.set(block, &held);
                for edge in &self.problem.blocks[block].edges {
                    self.stale[edge.to.index()] |= cfg.position(edge.to) > cfg.position(block);
                }
            }
        }
    }

    /// The cost-weighted share of the forward edges into `block`, or of its back edges, on which `value` needs no
    /// reload.
    fn available_share(&self, block: Block, value: Reg, back: bool) -> f32 {
        let (problem, cfg) = (self.problem, &self.problem.cfg);
        let (mut available, mut total) = (0.0, 0.0);
        for (pred, edge) in problem.incoming(block) {
            if (cfg.position(pred) >= cfg.position(block)) == back {
                let source = problem.before_edge(edge, value);
                let cost = problem.registers.inst_cost(edge.frequency);
                total += cost;
                if (source != value && problem.is_remat(source)) || find(&self.plan.exit[pred], source).is_some() {
                    available += cost;
                }
            }
        }
        available / total
    }

    /// For each value, how often the plan reloads it, and how often a block finds it in a register and uses it.
    fn traffic(&self) -> Vec<Traffic> {
        let problem = self.problem;
        let mut traffic = vec![Traffic::default(); problem.value_count()];
        for &block in &problem.cfg.order {
            let BlockInfo { insts, edges, frequency, .. } = &problem.blocks[block];
            for (index, operand) in insts.clone().flat_map(|inst| problem.uses_of(inst)) {
                if self.plan.supply[index] != Supply::Resident {
                    traffic[operand.value.index()].reloads += frequency;
                }
            }
            for resident in self.plan.entry[block].iter().filter(|resident| resident.needed) {
                traffic[resident.value.index()].uses += frequency;
            }
            for edge in edges {
                for &arg in edge.args.iter().filter(|&&arg| find(&self.plan.exit[block], arg).is_none()) {
                    traffic[arg.index()].reloads += edge.frequency;
                }
            }
        }
        traffic
    }

    /// Whether a header's parameter costs less in memory. In a register, one that is ever reloaded is stored on every trip,
    /// and in memory only on the trips that change it, which in an interpreter are few.
    fn is_cheaper_in_memory(&self, header: Block, param: Reg, traffic: Traffic) -> bool {
        let (problem, trips) = (self.problem, self.problem.blocks[header].frequency);
        let stores = problem.incoming(header).map(|(_, edge)| match problem.before_edge(edge, param) {
            source if source == param => 0.0,
            source if matches!(problem.definition(source), Definition::Param(..)) => edge.frequency * JOIN_CHANGES,
            _ => edge.frequency,
        });
        traffic.reloads > trips * RARE_RELOADS && stores.sum::<f32>() + traffic.uses < trips * SAVED_PER_TRIP
    }

    fn bar_values_evicted_in_loops(&mut self) -> bool {
        let traffic = if self.problem.loops.all.is_empty() { Vec::new() } else { self.traffic() };
        for found in self.problem.loops.all.values() {
            for resident in &self.plan.entry[found.header] {
                let value = resident.value;
                if self.available_share(found.header, value, true) < 0.5
                    || (self.problem.is_param_of(value, found.header)
                        && self.is_cheaper_in_memory(found.header, value, traffic[value.index()]))
                {
                    self.barred.insert((found.header, resident.value));
                    self.stale[found.header.index()] = true;
                }
            }
        }
        !self.barred.is_empty()
    }

    /// Chooses the values that are in registers when `block` starts.
    fn enter(&mut self, block: Block, held: &mut Vec<Resident>) {
        let (problem, cfg) = (self.problem, &self.problem.cfg);
        let forward = || problem.incoming(block).filter(|&(pred, _)| cfg.position(pred) < cfg.position(block));
        let mut total = 0.0;
        for (pred, edge) in forward() {
            let cost = problem.registers.inst_cost(edge.frequency);
            total += cost;
            for resident in &self.plan.exit[pred] {
                let arrival = &mut self.arrivals[resident.value.index()];
                arrival.cost += cost;
                arrival.pristine += u32::from(resident.pristine);
            }
        }
        let (is_header, pred_count) = (problem.loops.headed_by(block).is_some(), cfg.preds(block).len());
        held.clear();
        for &(value, next) in &self.next_uses.entry[block] {
            let (is_param, arrival) = (problem.is_param_of(value, block), self.arrivals[value.index()]);
            let share = if is_param { self.available_share(block, value, false) } else { arrival.cost / total };
            let wanted = if pred_count == 1 && !is_param {
                // With a single predecessor, a value is in a register exactly if the predecessor leaves it in one.
                arrival.cost != 0.0
            } else if is_header {
                (share > 0.5 || next < LOOP_EXIT) && !self.barred.contains(&(block, value))
            } else if problem.is_remat(value) || (problem.registers.for_size && !is_param) {
                share > 0.99
            } else {
                share > 0.45 || (is_param && next < SOON)
            };
            if wanted {
                let pristine = is_param || (!is_header && arrival.pristine as usize == pred_count);
                held.push(Resident { value, next, from_entry: true, pristine, needed: false });
            }
        }
        for (pred, _) in forward() {
            self.plan.exit[pred].iter().for_each(|resident| self.arrivals[resident.value.index()] = Arrival::default());
        }
        for bank in 0..2 {
            self.limit(held, bank, self.registers[bank], block, 0, &[]);
        }
    }

    /// Evicts until no more than `room` values of the bank are held.
    #[inline]
    fn limit(&self, held: &mut Vec<Resident>, bank: usize, room: usize, block: Block, at: u32, keep: &[Reg]) {
        if held.len() > room {
            self.evict(held, bank, room, block, at, keep);
        }
    }

    fn evict(&self, held: &mut Vec<Resident>, bank: usize, room: usize, block: Block, at: u32, keep: &[Reg]) {
        let problem = self.problem;
        let in_bank = || held.iter().filter(|resident| problem.bank(resident.value) == bank);
        let excess = in_bank().count().saturating_sub(room);
        if excess == 0 {
            return;
        }
        let candidates = in_bank()
            .filter(|resident| !keep.contains(&resident.value))
            .map(|resident| (u64::from(resident.next - at + 1) * self.cheapness(resident, block), resident.value));
        if excess == 1 {
            let victim = candidates.max().map(|(_, value)| value);
            return held.retain(|resident| Some(resident.value) != victim);
        }
        let mut victims: SmallVec<[(u64, Reg); 16]> = candidates.collect();
        victims.sort_unstable_by(|a, b| b.cmp(a));
        victims.truncate(excess);
        victims.sort_unstable_by_key(|&(_, value)| value);
        held.retain(|resident| victims.binary_search_by_key(&resident.value, |&(_, value)| value).is_err());
    }

    /// A weight that is higher the cheaper the value is to spill and reload.
    fn cheapness(&self, resident: &Resident, block: Block) -> u64 {
        let problem = self.problem;
        match problem.definition(resident.value) {
            Definition::Remat { cheap: true } => 6,
            Definition::Remat { cheap: false } => 4,
            Definition::Inst(home) | Definition::Param(home, _) => {
                let stored_outside = problem.loops.innermost(block).is_some_and(|id| !problem.loops.contains(id, home));
                if stored_outside || !resident.pristine { 3 } else { 2 }
            }
            Definition::Unused => unreachable!("the problem has no use of an undefined value"),
        }
    }

    fn step(&mut self, block: Block, inst: usize, held: &mut Vec<Resident>) {
        let (problem, after) = (self.problem, &self.next_uses.after);
        let info = &problem.insts[inst];
        let at = (inst - problem.blocks[block].insts.start) as u32;
        let mut uses: SmallVec<[Reg; 8]> = SmallVec::new();
        // By bank: the registers needed before the instruction for copies of tied uses, and after it for results.
        let (mut copies, mut results) = ([0; 2], [0; 2]);
        let mut any_dies = false;
        let mut tied: SmallVec<[Reg; 2]> = SmallVec::new();
        for (index, operand) in problem.operands_of(inst) {
            let value = operand.value;
            if operand.role.is_def() {
                results[problem.bank(value)] += 1;
                continue;
            }
            uses.push(value);
            any_dies |= after[index] == NEVER;
            if operand.role == Role::TiedUse {
                copies[problem.bank(value)] += usize::from(after[index] != NEVER || tied.contains(&value));
                tied.push(value);
            }
            if let Some(position) = held.iter().position(|resident| resident.value == value) {
                self.plan.supply[index] = Supply::Resident;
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
            for (bank, &regs) in problem.registers.banks.iter().enumerate() {
                self.limit(held, bank, (regs - info.clobbers).len(), block, at, &[]);
            }
        } else {
            for bank in (0..2).filter(|&bank| self.registers[bank] > 0) {
                self.limit(held, bank, self.registers[bank] - copies[bank], block, at, &uses);
            }
            if any_dies {
                held.retain(|resident| resident.next != NEVER);
            }
            for bank in (0..2).filter(|&bank| results[bank] > 0) {
                self.limit(held, bank, self.registers[bank] - results[bank], block, at, &[]);
            }
        }
        for (index, operand) in problem.defs_of(inst).filter(|&(index, _)| after[index] != NEVER) {
            let next = after[index];
            held.push(Resident { value: operand.value, next, from_entry: false, pristine: true, needed: false });
        }
    }
}
