//! What the allocator needs to know of a function, free of the target's instruction type.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Cfg, Dominators, Loops};
use smallvec::SmallVec;

use super::lists::BlockLists;
use super::{CheckError, RegisterFile, bank_of};
use crate::{At, Class, Code, MachInst, Reg, RegSet, RegisterHints, Role};

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub value: Reg,
    pub role: Role,
}

pub struct InstInfo {
    operands: Range<u32>,
    has_ties: bool,
    /// Includes the registers of fixed operands. An instruction is called "fixed" if this set is not empty.
    pub clobbers: RegSet,
    /// It is a call so rare that values should make way for it, and not be coloured to suit it.
    pub is_detour: bool,
    /// It is a call that leaves constants in their registers.
    pub spares_constants: bool,
    pub hints: RegisterHints,
}

impl InstInfo {
    pub fn is_fixed(&self) -> bool {
        !self.clobbers.is_empty()
    }
}

#[derive(Clone)]
pub struct EdgeInfo {
    pub to: Block,
    pub args: SmallVec<[Reg; 4]>,
    pub frequency: f32,
}

#[derive(Clone, Default)]
pub struct BlockInfo {
    pub params: SmallVec<[Reg; 4]>,
    pub insts: Range<usize>,
    pub edges: SmallVec<[EdgeInfo; 2]>,
    pub frequency: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// The register is never defined, so any use is an error.
    Unused,
    Inst(Block),
    Param(Block, u32),
    Remat {
        cheap: bool,
    },
}

pub struct Problem {
    pub registers: RegisterFile,
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub loops: Loops,
    pub blocks: SecondaryMap<Block, BlockInfo>,
    /// In reverse postorder.
    pub insts: Vec<InstInfo>,
    /// The virtual operands of all instructions.
    pub operands: Vec<Operand>,
    classes: Vec<Class>,
    definitions: Vec<Definition>,
}

impl Problem {
    pub fn new<I: MachInst>(code: &mut Code<I>, registers: &RegisterFile) -> Result<Problem, CheckError> {
        let cfg = code.cfg();
        let insts = code.blocks.values().map(|block| block.insts.len()).sum();
        let regs = || (0..code.reg_count()).map(Reg::from_index);
        let definition =
            |reg| code.remat(reg).map_or(Definition::Unused, |remat| Definition::Remat { cheap: remat.cheap });
        let mut problem = Problem {
            registers: *registers,
            dominators: Dominators::new(&cfg),
            loops: Loops::new(&cfg),
            cfg,
            blocks: SecondaryMap::new(),
            insts: Vec::with_capacity(insts),
            operands: Vec::with_capacity(5 * insts / 2),
            classes: regs().map(|reg| code.class(reg)).collect(),
            definitions: regs().map(definition).collect(),
        };
        problem.blocks.resize(code.blocks.len());
        for block in problem.cfg.order.clone() {
            let data = &mut code.blocks[block];
            for (index, &param) in (0..).zip(&data.params) {
                problem.define(param, Definition::Param(block, index))?;
            }
            let first = problem.insts.len();
            for At { inst, .. } in &mut data.insts {
                problem.add_inst(block, inst)?;
            }
            for (edge, frequency) in data.edge_frequencies() {
                edge.args.iter().try_for_each(|&arg| problem.require(arg, block))?;
                problem.blocks[block].edges.push(EdgeInfo {
                    to: edge.to,
                    args: edge.args.iter().copied().collect(),
                    frequency,
                });
            }
            let info = &mut problem.blocks[block];
            (info.params, info.insts, info.frequency) =
                (data.params.iter().copied().collect(), first..problem.insts.len(), data.frequency);
        }
        Ok(problem)
    }

    fn add_inst<I: MachInst>(&mut self, block: Block, inst: &mut I) -> Result<(), CheckError> {
        let first = self.operands.len();
        let mut clobbers = inst.clobbers();
        inst.operands(&mut |&mut value, role| {
            if let Role::FixedUse(reg) | Role::FixedDef(reg) = role {
                clobbers.insert(reg);
            }
            if value.is_virtual() {
                self.operands.push(Operand { value, role });
            }
        });
        let operands = first..self.operands.len();
        for operand in self.operands[operands.clone()].iter().filter(|operand| !operand.role.is_def()) {
            self.require(operand.value, block)?;
        }
        for index in operands.clone() {
            if self.operands[index].role.is_def() {
                self.define(self.operands[index].value, Definition::Inst(block))?;
            }
        }
        let has_ties = self.operands[operands.clone()].iter().any(|operand| operand.role == Role::TiedUse);
        let operands = operands.start as u32..operands.end as u32;
        let is_detour = inst.is_preserving_call() && !self.registers.for_size;
        let spares_constants = inst.is_preserving_call() && self.registers.keeps_constants;
        self.insts.push(InstInfo { operands, has_ties, clobbers, is_detour, spares_constants, hints: inst.hints() });
        Ok(())
    }

    fn define(&mut self, value: Reg, definition: Definition) -> Result<(), CheckError> {
        let old = std::mem::replace(&mut self.definitions[value.index()], definition);
        if old == Definition::Unused && value.is_virtual() { Ok(()) } else { Err(CheckError::Redefined(value)) }
    }

    fn require(&self, value: Reg, block: Block) -> Result<(), CheckError> {
        let defined = self.home_block(value).is_some_and(|home| self.dominators.dominates(home, block));
        if defined || self.is_remat(value) { Ok(()) } else { Err(CheckError::Undefined(value)) }
    }

    pub fn value_count(&self) -> usize {
        self.classes.len()
    }

    /// An empty list for each block, with capacity for a few values per block.
    pub fn lists<T: Copy>(&self) -> BlockLists<T> {
        BlockLists::new(self.cfg.block_count(), 8 * self.cfg.order.len())
    }

    pub fn class(&self, value: Reg) -> Class {
        self.classes[value.index()]
    }

    pub fn bank(&self, value: Reg) -> usize {
        bank_of(self.class(value))
    }

    pub fn definition(&self, value: Reg) -> Definition {
        self.definitions[value.index()]
    }

    pub fn is_remat(&self, value: Reg) -> bool {
        matches!(self.definition(value), Definition::Remat { .. })
    }

    /// The block that defines the value.
    pub fn home_block(&self, value: Reg) -> Option<Block> {
        match self.definition(value) {
            Definition::Inst(block) | Definition::Param(block, _) => Some(block),
            Definition::Unused | Definition::Remat { .. } => None,
        }
    }

    pub fn is_param_of(&self, value: Reg, block: Block) -> bool {
        matches!(self.definition(value), Definition::Param(home, _) if home == block)
    }

    /// The edge's argument for `value` if that is a parameter of the edge's target, and otherwise `value` itself.
    pub fn before_edge(&self, edge: &EdgeInfo, value: Reg) -> Reg {
        match self.definition(value) {
            Definition::Param(block, index) if block == edge.to => edge.args[index as usize],
            _ => value,
        }
    }

    /// The edges that lead to `block`, with their sources.
    pub fn incoming(&self, block: Block) -> impl Iterator<Item = (Block, &EdgeInfo)> {
        self.cfg.incoming(block).map(|(pred, index)| (pred, &self.blocks[pred].edges[index]))
    }

    /// The operands of an instruction, with their indices.
    pub fn operands_of(&self, inst: usize) -> impl Iterator<Item = (usize, Operand)> + Clone {
        let Range { start, end } = self.insts[inst].operands;
        let operands = self.operands[start as usize..end as usize].iter().enumerate();
        operands.map(move |(offset, &operand)| (start as usize + offset, operand))
    }

    pub fn uses_of(&self, inst: usize) -> impl Iterator<Item = (usize, Operand)> + Clone {
        self.operands_of(inst).filter(|(_, operand)| !operand.role.is_def())
    }

    pub fn defs_of(&self, inst: usize) -> impl Iterator<Item = (usize, Operand)> + Clone {
        self.operands_of(inst).filter(|(_, operand)| operand.role.is_def())
    }

    /// The indices of each tied use and of the definition that overwrites it.
    pub fn ties_of(&self, inst: usize) -> impl Iterator<Item = (usize, usize)> {
        let Range { start, end } = self.insts[inst].operands;
        let indices = start as usize..if self.insts[inst].has_ties { end } else { start } as usize;
        let with_role = |role| indices.clone().filter(move |&index| self.operands[index].role == role);
        with_role(Role::TiedUse).zip(with_role(Role::TiedDef))
    }
}
