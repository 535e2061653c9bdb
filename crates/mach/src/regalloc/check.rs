//! The allocation checker. It executes each block symbolically from the locations that the allocator claims at the
//! block's start, and checks that every operand holds the right value and that every edge establishes its target's
//! claims. The entry block must have no claims, so by induction all claims hold on every path. Claims that span many
//! blocks are [`super::leases`].

use planish_ir::{Block, Function};
use thiserror::Error;

use super::leases::Leases;
use super::problem::Problem;
use super::{Allocation, Lease, Move, Place, Source, Step};
use crate::{Class, Reg, Role};

#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum CheckError {
    #[error("{0:?} is used where it is not defined")]
    Undefined(Reg),
    #[error("{0:?} is defined twice")]
    Redefined(Reg),
    #[error("in {block}, {value:?} is not where it is read")]
    WrongValue { block: Block, value: Reg },
    #[error("in {block}, {value:?} has a register that its operand does not allow")]
    WrongRegister { block: Block, value: Reg },
    #[error("{0} has a move that the registers cannot make, or that loses bits")]
    WrongMove(Block),
    #[error("the allocation of {0} does not have the block's shape")]
    WrongShape(Block),
    #[error("{0:?} does not keep its slot for as long as is claimed")]
    WrongLease(Reg),
}

pub(super) fn check(problem: &Problem, allocation: &Allocation) -> Result<(), CheckError> {
    if !allocation.blocks[Function::ENTRY].claims.is_empty() {
        return Err(CheckError::WrongShape(Function::ENTRY));
    }
    let words = vec![None; allocation.spill_bytes as usize / 4];
    let leases = Leases::new(problem, &allocation.leases)?;
    let mut state =
        State { problem, allocation, leases, block: Function::ENTRY, regs: NOTHING, words, overwritten: Vec::new() };
    let mut starting: Vec<&Lease> = allocation.leases.iter().collect();
    starting.sort_by_key(|lease| std::cmp::Reverse(problem.cfg.position(lease.from)));
    for &block in &problem.cfg.order {
        let (info, given) = (&problem.blocks[block], &allocation.blocks[block]);
        state.block = block;
        state.roll_back((NOTHING, 0));
        for &(value, place) in &given.claims {
            state.write(place, problem.class(value), Some(value))?;
        }
        let (mut insts, claimed) = (info.insts.clone(), state.overwritten.len());
        for step in &given.steps {
            match step {
                Step::Inst => state.inst(insts.next().ok_or(CheckError::WrongShape(block))?)?,
                Step::Move(step) => state.copy(step)?,
            }
        }
        let ends_in_choice = info.edges.len() == 1 || given.steps.last() == Some(&Step::Inst);
        if !insts.is_empty() || !ends_in_choice || given.edge_moves.len() != info.edges.len() {
            return Err(CheckError::WrongShape(block));
        }
        state.check_leases(claimed, |word| state.leases.through(word, block))?;
        while let Some(lease) = starting.pop_if(|lease| lease.from == block) {
            state.expect(Place::Slot(lease.offset), lease.value)?;
        }
        for (edge, moves) in info.edges.iter().zip(&given.edge_moves) {
            if edge.args.len() != problem.blocks[edge.to].params.len() {
                return Err(CheckError::WrongShape(block));
            }
            let written = state.overwritten.len();
            let before = (!moves.is_empty()).then_some((state.regs, written));
            moves.iter().try_for_each(|step| state.copy(step))?;
            state.check_leases(written, |word| state.leases.at_start(word, edge.to))?;
            for &(value, place) in &allocation.blocks[edge.to].claims {
                let source = problem.before_edge(edge, value);
                if problem.class(source) != problem.class(value) {
                    return Err(CheckError::WrongMove(block));
                }
                state.expect(place, source)?;
            }
            if let Some(before) = before {
                state.roll_back(before);
            }
        }
    }
    Ok(())
}

type Registers = [Option<Reg>; Reg::PHYSICAL];
const NOTHING: Registers = [None; Reg::PHYSICAL];

/// The contents of four bytes of the spill area: a value, and the offset of that value's slot.
type Word = Option<(Reg, u32)>;

struct State<'a> {
    problem: &'a Problem,
    allocation: &'a Allocation,
    leases: Leases<'a>,
    block: Block,
    regs: Registers,
    /// The spill area, as far as the block claims or writes it.
    words: Vec<Option<Word>>,
    /// Each word that the block has written, with what it held.
    overwritten: Vec<(u32, Option<Word>)>,
}

impl<'a> State<'a> {
    /// Restores the registers to `regs`, and undoes all but the first `written` writes to the spill area.
    fn roll_back(&mut self, (regs, written): (Registers, usize)) {
        self.regs = regs;
        for (word, old) in self.overwritten.drain(written..).rev() {
            self.words[word as usize] = old;
        }
    }

    /// Checks that no write to the spill area from index `since` onward hits a leased word.
    fn check_leases(&self, since: usize, lease_on: impl Fn(u32) -> Option<&'a Lease>) -> Result<(), CheckError> {
        let broken = self.overwritten[since..].iter().find_map(|&(word, _)| lease_on(word));
        broken.map_or(Ok(()), |lease| Err(CheckError::WrongLease(lease.value)))
    }

    fn word(&self, word: u32) -> Word {
        self.words.get(word as usize)?.unwrap_or_else(|| {
            let lease = self.leases.at_start(word, self.block)?;
            self.problem.dominators.dominates(lease.from, self.block).then_some((lease.value, lease.offset))
        })
    }

    fn bytes(&self, value: Reg) -> u32 {
        self.problem.registers.bytes(self.problem.class(value))
    }

    fn read(&self, place: Place) -> Option<Reg> {
        match place {
            Place::Reg(reg) => *self.regs.get(reg.index())?,
            Place::Slot(start) => {
                let (value, _) = self.word(start / 4)?;
                let mut words = start / 4..(start + self.bytes(value)) / 4;
                words.all(|word| self.word(word) == Some((value, start))).then_some(value)
            }
        }
    }

    /// Whether `place` exists and can hold a value of the class.
    fn has_room(&self, place: Place, class: Class) -> bool {
        let registers = &self.problem.registers;
        match place {
            Place::Reg(reg) => registers.bank(class).contains(reg),
            Place::Slot(start) => start % 4 == 0 && start + registers.bytes(class) <= self.allocation.spill_bytes,
        }
    }

    fn write(&mut self, place: Place, class: Class, value: Option<Reg>) -> Result<(), CheckError> {
        match place {
            _ if !self.has_room(place, class) => return Err(CheckError::WrongMove(self.block)),
            Place::Reg(reg) => self.regs[reg.index()] = value,
            Place::Slot(start) => {
                for word in start / 4..(start + self.problem.registers.bytes(class)) / 4 {
                    let old = self.words[word as usize].replace(value.map(|value| (value, start)));
                    self.overwritten.push((word, old));
                }
            }
        }
        Ok(())
    }

    fn expect(&self, place: Place, value: Reg) -> Result<(), CheckError> {
        if self.read(place) == Some(value) { Ok(()) } else { Err(CheckError::WrongValue { block: self.block, value }) }
    }

    fn copy(&mut self, step: &Move) -> Result<(), CheckError> {
        let registers = &self.problem.registers;
        let (value, possible) = match (step.from, step.to) {
            (Source::Remat(value), Place::Reg(_)) => (Some(value), self.problem.is_remat(value)),
            (Source::At(from @ Place::Reg(_)), _) | (Source::At(from), Place::Reg(_)) => {
                (self.read(from), self.has_room(from, step.class))
            }
            (_, Place::Slot(_)) => (None, false),
        };
        let whole = value
            .map(|value| self.problem.class(value))
            .is_none_or(|own| own == step.class || registers.widest(own) == step.class);
        if !possible || !whole {
            return Err(CheckError::WrongMove(self.block));
        }
        self.write(step.to, step.class, value)
    }

    fn inst(&mut self, inst: usize) -> Result<(), CheckError> {
        let (problem, assigned, block) = (self.problem, &self.allocation.operands, self.block);
        let refuse = |index: usize| Err(CheckError::WrongRegister { block, value: problem.operands[index].value });
        for (index, operand) in problem.operands_of(inst) {
            let allowed = match operand.role {
                Role::FixedUse(reg) | Role::FixedDef(reg) => assigned[index] == reg,
                Role::Use | Role::Def | Role::TiedUse | Role::TiedDef => true,
            };
            if !allowed || !problem.registers.bank(problem.class(operand.value)).contains(assigned[index]) {
                return refuse(index);
            }
        }
        if let Some((_, def)) = problem.ties_of(inst).find(|&(tied, def)| assigned[tied] != assigned[def]) {
            return refuse(def);
        }
        for (index, operand) in problem.uses_of(inst) {
            self.expect(Place::Reg(assigned[index]), operand.value)?;
        }
        for reg in problem.insts[inst].clobbers.iter() {
            self.regs[reg.index()] = None;
        }
        for (index, operand) in problem.defs_of(inst) {
            self.regs[assigned[index].index()] = Some(operand.value);
        }
        match problem.defs_of(inst).find(|&(index, def)| self.regs[assigned[index].index()] != Some(def.value)) {
            Some((index, _)) => refuse(index),
            None => Ok(()),
        }
    }
}
