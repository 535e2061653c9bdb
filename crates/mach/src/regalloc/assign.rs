//! Walks the code with a model of the registers, gives each operand its register, and adds the moves.
//! Colours are only hints: where a colour is missing or taken, any free register is used.

use cranelift_entity::SecondaryMap;
use planish_ir::Block;
use smallvec::SmallVec;

use super::graph::Graph;
use super::lists::BlockLists;
use super::moves::Sequencer;
use super::next_use::NextUses;
use super::problem::{Definition, EdgeInfo, Problem};
use super::residency::{Plan, Supply};
use super::slots::Slots;
use super::spills::{Spills, Store};
use super::{Allocation, Move, Place, Source, Step};
use crate::{Reg, RegSet, Role};

#[derive(Clone, Copy)]
struct Held {
    value: Reg,
    reg: Reg,
    node: u32,
}

type Few<T> = SmallVec<[T; 16]>;

fn occupied(held: &[Held]) -> RegSet {
    held.iter().map(|held| held.reg).collect()
}

fn register(held: &[Held], value: Reg) -> Option<Reg> {
    held.iter().find(|held| held.value == value).map(|held| held.reg)
}

pub fn assign(
    problem: &Problem,
    next_uses: &NextUses,
    plan: &Plan,
    spills: &Spills,
    slots: &Slots,
    graph: &Graph,
    colors: &[Option<Reg>],
) -> Allocation {
    let operands = problem.operands.iter().map(|operand| operand.value).collect();
    let mut assigner = Assigner {
        problem,
        plan,
        spills,
        slots,
        graph,
        colors,
        sequencer: Sequencer::new(&problem.registers, slots.bytes),
        operands,
        held: Vec::new(),
        steps: Vec::new(),
        sequence: Vec::new(),
    };
    let mut blocks: SecondaryMap<Block, super::BlockAllocation> = SecondaryMap::new();
    blocks.resize(problem.cfg.block_count());
    let (mut entries, mut exits) = (problem.lists(), problem.lists());
    for &block in &problem.cfg.order {
        assigner.enter(block, &exits);
        entries.set(block, &assigner.held);
        let claims = &mut blocks[block].claims;
        claims.reserve_exact(next_uses.entry[block].len() + assigner.held.len() / 2);
        claims.extend(assigner.held.iter().map(|held| (held.value, Place::Reg(held.reg))));
        for &(value, _) in &next_uses.entry[block] {
            // If the live sets are truncated, a lease covers each value that was stored in an earlier block.
            if (next_uses.is_complete || problem.is_param_of(value, block)) && assigner.is_stored_before(value, block) {
                claims.push((value, assigner.slot(value)));
            }
        }
        assigner.block(block);
        blocks[block].steps.append(&mut assigner.steps);
        exits.set(block, &assigner.held);
        assigner.held.clear();
    }
    for &block in &problem.cfg.order {
        let edges = problem.blocks[block].edges.iter();
        blocks[block].edge_moves =
            edges.map(|edge| assigner.edge(block, edge, &exits[block], &entries[edge.to])).collect();
    }
    Allocation {
        operands: assigner.operands,
        blocks,
        leases: slots.leases.clone(),
        spill_bytes: assigner.sequencer.spill_bytes,
    }
}

struct Assigner<'a> {
    problem: &'a Problem,
    plan: &'a Plan,
    spills: &'a Spills,
    slots: &'a Slots,
    graph: &'a Graph,
    colors: &'a [Option<Reg>],
    sequencer: Sequencer<'a>,
    operands: Vec<Reg>,
    held: Vec<Held>,
    steps: Vec<Step>,
    /// A scratch buffer, empty between uses.
    sequence: Vec<Move>,
}

impl Assigner<'_> {
    fn slot(&self, value: Reg) -> Place {
        Place::Slot(self.slots.offset(value))
    }

    /// Whether a value that is live at the start of `block` is in its slot by then.
    fn is_stored_before(&self, value: Reg, block: Block) -> bool {
        match self.spills.store(value) {
            Store::Never => false,
            Store::AtDefinition | Store::OnEdges => true,
            Store::AtStartOf(at) => at != block && self.problem.dominators.dominates(at, block),
        }
    }

    fn source(&self, held: &[Held], value: Reg) -> Source {
        match register(held, value) {
            Some(reg) => Source::At(Place::Reg(reg)),
            None if self.problem.is_remat(value) => Source::Remat(value),
            None => Source::At(self.slot(value)),
        }
    }

    fn move_of(&self, value: Reg, to: Place) -> Move {
        Move { class: self.problem.class(value), from: self.source(&self.held, value), to }
    }

    /// The node's colour, or else `second`, or else the best register that is not `busy`.
    fn pick(&self, value: Reg, node: usize, busy: RegSet, second: Option<Reg>) -> Held {
        let registers = &self.problem.registers;
        let free = registers.bank(self.problem.class(value)) - busy;
        let advised = [self.colors[node], second].into_iter().flatten().find(|&reg| free.contains(reg));
        let allowed = free & self.graph.nodes[node].allowed;
        // A register that holds the return address may be the first, and would cost a frame.
        let unsaved = (allowed - registers.saved).first().filter(|_| registers.keeps_constants);
        let reg = advised.or(unsaved).or(allowed.first()).or(free.first());
        Held { value, reg: reg.expect("spilling has left a register free"), node: node as u32 }
    }

    fn enter(&mut self, block: Block, exits: &BlockLists<Held>) {
        let problem = self.problem;
        let Some((pred, edge)) = problem.incoming(block).next() else { return };
        let only_pred = problem.cfg.preds(block).len() == 1;
        let before = |value| register(&exits[pred], problem.before_edge(edge, value));
        let values = self.plan.entry[block].iter().map(|resident| resident.value);
        let (mut displaced, mut busy) = (Vec::new(), RegSet::EMPTY);
        for (value, &node) in values.zip(&self.graph.of_entry[block]) {
            let color = self.colors[node as usize];
            let wanted = if only_pred { before(value).or(color) } else { color };
            match wanted.filter(|&reg| !busy.contains(reg)) {
                Some(reg) => {
                    self.held.push(Held { value, reg, node });
                    busy.insert(reg);
                }
                None => displaced.push((value, node as usize)),
            }
        }
        for (value, node) in displaced {
            self.held.push(self.pick(value, node, occupied(&self.held), before(value)));
        }
    }

    fn block(&mut self, block: Block) {
        let (problem, spills) = (self.problem, self.spills);
        for held in &self.held {
            if spills.store(held.value) == Store::AtStartOf(block) {
                self.steps.push(Step::Move(self.move_of(held.value, self.slot(held.value))));
            }
        }
        for (resident, _) in self.plan.entry[block].iter().zip(&spills.stays[block]).filter(|&(_, &stays)| !stays) {
            self.held.retain(|held| held.value != resident.value);
        }
        for inst in problem.blocks[block].insts.clone() {
            if problem.insts[inst].is_fixed() {
                self.fixed_inst(inst);
            } else {
                self.free_inst(inst);
            }
        }
    }

    fn drop_last(&mut self, operands: impl Iterator<Item = (usize, super::problem::Operand)>) {
        for (_, operand) in operands.filter(|&(index, _)| self.spills.last[index]) {
            self.held.retain(|held| held.value != operand.value);
        }
    }

    fn store_results(&mut self, inst: usize) {
        for (_, operand) in self.problem.defs_of(inst) {
            if self.spills.store(operand.value) == Store::AtDefinition {
                self.steps.push(Step::Move(self.move_of(operand.value, self.slot(operand.value))));
            }
        }
        self.drop_last(self.problem.defs_of(inst));
    }

    fn free_inst(&mut self, inst: usize) {
        let (problem, graph) = (self.problem, self.graph);
        for (index, operand) in problem.uses_of(inst) {
            if self.plan.supply[index] == Supply::Reload {
                let held = self.pick(operand.value, graph.of_operand(index), occupied(&self.held), None);
                self.steps.push(Step::Move(self.move_of(operand.value, Place::Reg(held.reg))));
                self.held.push(held);
            }
            self.operands[index] = register(&self.held, operand.value).expect("the plan has it in a register");
        }
        let mut results: SmallVec<[Held; 2]> = SmallVec::new();
        for (tied, def) in problem.ties_of(inst) {
            let (value, own) = (problem.operands[tied].value, self.operands[tied]);
            let given_up = if self.spills.last[tied] { RegSet::of(own) } else { RegSet::EMPTY };
            let busy = (occupied(&self.held) - given_up) | occupied(&results);
            let mut result = self.pick(problem.operands[def].value, graph.of_operand(def), busy, Some(own));
            // With several ties, a dying value must stay in place: the plan reserves no register for a copy of it.
            if !busy.contains(own) && problem.ties_of(inst).count() > 1 {
                result.reg = own;
            }
            if result.reg != own {
                self.steps.push(Step::Move(self.move_of(value, Place::Reg(result.reg))));
            }
            (self.operands[tied], self.operands[def]) = (result.reg, result.reg);
            results.push(result);
        }
        self.drop_last(problem.uses_of(inst));
        self.held.extend(results);
        for (index, operand) in problem.defs_of(inst).filter(|(_, operand)| operand.role == Role::Def) {
            let result = self.pick(operand.value, graph.of_operand(index), occupied(&self.held), None);
            self.operands[index] = result.reg;
            self.held.push(result);
        }
        self.steps.push(Step::Inst);
        self.store_results(inst);
    }

    /// Gives each of `values` a register outside `busy`, starting with the values whose colour is free.
    fn place_all(&self, values: &[Held], mut busy: RegSet) -> Few<Held> {
        let mut placed = Few::new();
        for first_round in [true, false] {
            for held in values {
                let has_color = self.colors[held.node as usize].is_some_and(|reg| !busy.contains(reg));
                if (has_color || !first_round) && register(&placed, held.value).is_none() {
                    placed.push(self.pick(held.value, held.node as usize, busy, Some(held.reg)));
                    busy |= occupied(&placed);
                }
            }
        }
        placed
    }

    /// Emits one parallel move of `moves` and of the `moving` values, which get new registers outside `busy`.
    fn parallel_move(&mut self, mut moves: Few<Move>, staying: &[Held], moving: &[Held], busy: RegSet) {
        let placed = self.place_all(moving, busy | occupied(staying));
        moves.extend(placed.iter().map(|held| self.move_of(held.value, Place::Reg(held.reg))));
        self.sequencer.sequence(&moves, occupied(staying), &mut self.sequence);
        self.steps.extend(self.sequence.drain(..).map(Step::Move));
        self.held.clear();
        self.held.extend(staying.iter().chain(&placed));
    }

    fn fixed_inst(&mut self, inst: usize) {
        let problem = self.problem;
        let clobbers = problem.insts[inst].clobbers;
        let (mut moves, mut results) = (Few::new(), Few::new());
        for (index, operand) in problem.operands_of(inst) {
            match operand.role {
                Role::FixedUse(reg) => moves.push(self.move_of(operand.value, Place::Reg(reg))),
                Role::FixedDef(reg) => {
                    results.push(Held { value: operand.value, reg, node: self.graph.of_operand(index) as u32 })
                }
                // A non-fixed operand is invalid here. It keeps its virtual register, so the checker rejects it.
                Role::Use | Role::Def | Role::TiedUse | Role::TiedDef => {}
            }
            if let Role::FixedUse(reg) | Role::FixedDef(reg) = operand.role {
                self.operands[index] = reg;
            }
        }
        let dies = |value| problem.uses_of(inst).any(|(index, used)| used.value == value && self.spills.last[index]);
        let survivors = self.held.iter().copied().filter(|held| !dies(held.value));
        let (moving, staying): (Few<Held>, Few<Held>) = survivors.partition(|held| clobbers.contains(held.reg));
        self.parallel_move(moves, &staying, &moving, clobbers);
        self.steps.push(Step::Inst);

        let staying = Few::from_slice(&self.held);
        self.held.extend(results);
        self.store_results(inst);
        let results = Few::from_slice(&self.held[staying.len()..]);
        self.parallel_move(Few::new(), &staying, &results, RegSet::EMPTY);
    }

    fn edge(&mut self, block: Block, edge: &EdgeInfo, exit: &[Held], entry: &[Held]) -> Vec<Move> {
        let problem = self.problem;
        let in_memory =
            problem.blocks[edge.to].params.iter().filter(|&&param| self.spills.store(param) == Store::OnEdges);
        let targets = entry.iter().map(|held| (held.value, Place::Reg(held.reg)));
        let (mut moves, mut kept) = (Few::new(), RegSet::EMPTY);
        let mut contents = [None; Reg::PHYSICAL];
        exit.iter().for_each(|held| contents[held.reg.index()] = Some(held.value));
        for (value, to) in targets.chain(in_memory.map(|&param| (param, self.slot(param)))) {
            let source = problem.before_edge(edge, value);
            if let Place::Reg(reg) = to
                && contents[reg.index()] == Some(source)
            {
                kept.insert(reg);
                continue;
            }
            let is_stored =
                self.is_stored_before(source, block) || self.spills.store(source) == Store::AtStartOf(block);
            let from = match self.source(exit, source) {
                _ if is_stored && self.slot(source) == to => Source::At(to),
                Source::At(Place::Reg(reg))
                    if problem.definition(source) == (Definition::Remat { cheap: true })
                        && matches!(to, Place::Reg(to) if to != reg) =>
                {
                    Source::Remat(source)
                }
                from => from,
            };
            moves.push(Move { class: problem.class(value), from, to });
        }
        let mut sequence = Vec::new();
        self.sequencer.sequence(&moves, kept, &mut sequence);
        sequence
    }
}
