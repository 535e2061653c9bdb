//! A function in a target's own instructions.

use std::fmt::{self, Display, Formatter};

use cranelift_entity::PrimaryMap;
use planish_ir::{Block, Cfg};

use crate::{At, Class, Reg, RegSet, Role};

/// What would make an instruction cheaper. The allocator may ignore it.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegisterHints {
    /// The instruction has a shorter encoding if all its registers are in [`crate::regalloc::RegisterFile::cheap`].
    pub cheap: bool,
    /// The instruction is cheaper if its result takes the register of one of these operands.
    pub reuse: [Option<Reg>; 2],
    /// Whether `reuse` saves a whole instruction, and not only bytes.
    pub reuse_saves_inst: bool,
}

/// What an instruction leaves in the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagEffect {
    Keeps,
    Sets,
    Destroys,
}

pub trait MachInst: Clone + Eq + std::hash::Hash {
    /// The length of the shortest jump.
    const JUMP_BYTES: u32 = 2;

    /// Visits every register that the instruction names, always in the same order.
    fn operands(&mut self, visit: &mut impl FnMut(&mut Reg, Role));

    /// The registers that the instruction clobbers besides its results.
    fn clobbers(&self) -> RegSet;

    /// See [`crate::convention::CallOperands::gives_pointer`].
    fn gives_pointer(&self) -> bool {
        false
    }

    /// Whether it is a call under [`planish_ir::Convention::Preserving`].
    fn is_preserving_call(&self) -> bool {
        false
    }

    /// Whether it calls a routine that makes a bounds check, on which later code may rely.
    fn calls_check(&self) -> bool {
        false
    }

    fn hints(&self) -> RegisterHints;

    /// No flags are live from one block to the next.
    fn reads_flags(&self) -> bool;
    fn flag_effect(&self) -> FlagEffect;

    /// Whether it calls an address in a register, as a tail call too.
    fn calls_indirectly(&self) -> bool {
        false
    }

    /// The approximate encoded size after register allocation.
    fn bytes(&self) -> u32;

    /// `copy`, `spill` and `reload` must preserve the flags, since the allocator may insert them anywhere.
    fn copy(class: Class, to: Reg, from: Reg) -> Self;
    fn spill(class: Class, from: Reg, offset: u32) -> Self;
    fn reload(class: Class, to: Reg, offset: u32) -> Self;
}

/// How to rematerialize a value at its uses. No instruction in the function's blocks defines such a value.
#[derive(Clone, Debug)]
pub struct Remat<I> {
    /// Must preserve the flags, and name no virtual register but its result.
    pub inst: I,
    /// Whether it costs no more than a copy.
    pub cheap: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MachEdge {
    pub to: Block,
    pub args: Vec<Reg>,
    /// How likely the block is to leave by this edge, relative to its other edges.
    pub odds: f32,
    /// Whether the odds come from profile counts in the IR, and so need no correction for loops.
    pub is_counted: bool,
}

impl MachEdge {
    pub fn plain(to: Block) -> MachEdge {
        MachEdge { to, args: Vec::new(), odds: 1.0, is_counted: false }
    }
}

/// A block with several edges ends in a branch or a switch, and a block with none in an instruction that leaves the
/// function. A block with one edge has no terminator: [`crate::linearize`] adds the jump.
#[derive(Clone, Debug)]
pub struct MachBlock<I> {
    pub params: Vec<Reg>,
    pub insts: Vec<At<I>>,
    pub edges: Vec<MachEdge>,
    /// Estimated executions per call of the function.
    pub frequency: f32,
}

impl<I> Default for MachBlock<I> {
    fn default() -> Self {
        MachBlock { params: Vec::new(), insts: Vec::new(), edges: Vec::new(), frequency: 0.0 }
    }
}

impl<I> MachBlock<I> {
    /// Each edge with its estimated executions per call of the function.
    pub fn edge_frequencies(&self) -> impl Iterator<Item = (&MachEdge, f32)> {
        let scale = self.frequency / self.edges.iter().map(|edge| edge.odds).sum::<f32>();
        self.edges.iter().map(move |edge| (edge, edge.odds * scale))
    }
}

/// Drops excess capacity. The items move to a new buffer, since a memory allocator may ignore a request to shrink.
pub fn shrunk<T>(mut items: Vec<T>) -> Vec<T> {
    if items.capacity() <= items.len() + items.len() / 8 {
        return items;
    }
    let mut moved = Vec::with_capacity(items.len());
    moved.append(&mut items);
    moved
}

/// In SSA form until registers are allocated. Block 0 is the entry, and has no parameters.
#[derive(Clone, Debug)]
pub struct Code<I> {
    pub blocks: PrimaryMap<Block, MachBlock<I>>,
    classes: Vec<Class>,
    /// Boxed, since few registers can be rematerialized.
    remats: Vec<Option<Box<Remat<I>>>>,
}

impl<I: Clone> Default for Code<I> {
    fn default() -> Self {
        Code { blocks: PrimaryMap::new(), classes: vec![Class::Int; Reg::PHYSICAL], remats: vec![None; Reg::PHYSICAL] }
    }
}

impl<I> Code<I> {
    pub fn new_reg(&mut self, class: Class) -> Reg {
        self.classes.push(class);
        self.remats.push(None);
        Reg::from_index(self.classes.len() - 1)
    }

    pub fn set_remat(&mut self, reg: Reg, remat: Remat<I>) {
        self.remats[reg.index()] = Some(Box::new(remat));
    }

    pub fn remat(&self, reg: Reg) -> Option<&Remat<I>> {
        self.remats[reg.index()].as_deref()
    }

    /// To be called once no virtual register is left.
    pub(crate) fn forget_virtual_regs(&mut self) {
        self.classes.truncate(Reg::PHYSICAL);
        self.classes.shrink_to_fit();
        self.remats = self.classes.iter().map(|_| None).collect();
    }

    pub fn class(&self, reg: Reg) -> Class {
        self.classes[reg.index()]
    }

    /// One more than the highest [`Reg::index`].
    pub fn reg_count(&self) -> usize {
        self.classes.len()
    }

    /// Frees excess capacity, since the code of all functions is kept until every function is allocated.
    pub fn shrink(&mut self) {
        self.blocks = shrunk(std::mem::take(&mut self.blocks).into()).into();
        for block in self.blocks.values_mut() {
            block.insts = shrunk(std::mem::take(&mut block.insts));
        }
    }

    pub fn cfg(&self) -> Cfg {
        Cfg::from_edges(self.blocks.values().map(|block| block.edges.iter().map(|edge| edge.to)))
    }
}

impl<I: Display> Display for Code<I> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let list = |regs: &[Reg]| if regs.is_empty() { String::new() } else { format!("{regs:?}") };
        for (index, remat) in self.remats.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?))) {
            writeln!(f, "  ; wherever {:?} is needed: {}", Reg::from_index(index), remat.inst)?;
        }
        for block in self.cfg().order {
            let data = &self.blocks[block];
            writeln!(f, "{block}{}:", list(&data.params))?;
            data.insts.iter().try_for_each(|inst| writeln!(f, "  {}", inst.inst))?;
            data.edges.iter().try_for_each(|edge| writeln!(f, "  -> {}{}", edge.to, list(&edge.args)))?;
        }
        Ok(())
    }
}
