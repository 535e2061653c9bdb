//! The ends of blocks.

use planish_ir::{Edge, Exit, Terminator, Value};
use planish_mach::{MachBlock, MachEdge};

use super::Selector;
use super::operand::is_immediate;
use crate::inst::{Cond, Linkage, Op, Operand};
use crate::regs::r;

impl Selector<'_> {
    pub(super) fn end_block(&mut self, term: &Terminator) {
        let mut edges: Vec<MachEdge> = term.edges.iter().map(|edge| self.edge(edge)).collect();
        match &term.exit {
            // The call ends the block.
            Exit::Jump | Exit::TailCall => {}
            Exit::Branch => {
                edges[0].odds *= self.odds_of_true(term.args[0]);
                let cond = self.condition(term.args[0]);
                self.emit(Op::Branch(cond));
            }
            Exit::Switch(table) => edges = self.switch(term.args[0], table, edges),
            Exit::Return => self.ret(&term.args),
            Exit::Trap(trap) => self.emit(Op::Trap(None, *trap)),
            Exit::Raise => {
                let uses = vec![(self.reg(term.args[0]), r(0))];
                self.emit(Op::Raise(Box::new(Linkage { uses, ..Linkage::default() })));
            }
            Exit::Unreachable => self.emit(Op::Undefined),
        }
        self.code.blocks[self.view.block].edges = edges;
    }

    fn edge(&mut self, edge: &Edge) -> MachEdge {
        let args = edge.args.iter().flat_map(|&arg| self.regs(arg)).collect();
        MachEdge { to: edge.to, args, odds: self.odds_of_reaching(edge.to) }
    }

    /// Tests the range here, and jumps through the table in a new block. Returns this block's edges.
    fn switch(&mut self, index: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (index, length) = (self.reg(index), table.len() as u32);
        let src = if is_immediate(length) { Operand::Imm(length) } else { Operand::Reg(self.constant(length)) };
        self.emit(Op::cmp(index, src));
        self.emit(Op::Branch(Cond::Hs));
        let (outside, odds) = (edges[0].clone(), edges.iter().map(|edge| edge.odds).sum());
        let insts = vec![Op::Switch { index, table: table.to_vec() }.into()];
        let inside = self.code.blocks.push(MachBlock { insts, edges, ..MachBlock::default() });
        vec![outside, MachEdge { to: inside, args: Vec::new(), odds }]
    }
}
