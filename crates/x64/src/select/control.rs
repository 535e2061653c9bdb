//! The ends of blocks.

use planish_ir::{Edge, Exit, Terminator, Type, Value};
use planish_mach::{MachBlock, MachEdge};

use super::Selector;
use crate::inst::{Cond, Inst, Linkage, Operand, Size, Target};
use crate::regs::RAX;

impl Selector<'_> {
    pub(super) fn end_block(&mut self, term: &Terminator) {
        let mut edges: Vec<MachEdge> = term.edges.iter().map(|edge| self.edge(edge)).collect();
        match &term.exit {
            // The block's last instruction is the tail call.
            Exit::Jump | Exit::TailCall => {}
            Exit::Branch => {
                edges[0].odds *= self.odds_of_true(term.args[0]);
                let cond = self.condition(term.args[0]);
                self.emit(Inst::Branch(cond));
            }
            Exit::Switch(table) => edges = self.switch(term.args[0], table, edges),
            Exit::Return => self.ret(&term.args),
            Exit::Trap(trap) => self.emit(Inst::Trap(None, *trap)),
            Exit::Raise => {
                let uses = vec![(self.reg(term.args[0]), RAX)];
                self.emit(Inst::Raise(Box::new(Linkage { uses, ..Linkage::default() })));
            }
            Exit::Unreachable => self.emit(Inst::Undefined),
        }
        self.code.blocks[self.view.block].edges = edges;
    }

    fn edge(&mut self, edge: &Edge) -> MachEdge {
        let args = edge.args.iter().map(|&arg| self.reg(arg)).collect();
        MachEdge { to: edge.to, args, odds: self.odds_of_reaching(edge.to) }
    }

    /// Tests the range here, and jumps through the table in a new block. Returns this block's edges.
    fn switch(&mut self, value: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (index, target, number) = (self.reg(value), self.temp(Type::I64), self.tables);
        self.tables += 1;
        self.relative_entry(target, Target::Table(number), index);
        self.emit(Inst::Switch { target, number, table: table.to_vec() });
        if self.bound(value, 2) < table.len() as u64 {
            return edges;
        }
        let insts = std::mem::take(&mut self.out);
        self.emit(Inst::Compare { size: Size::Dword, a: index.into(), b: Operand::Imm(table.len() as i32) });
        self.emit(Inst::Branch(Cond::Ae));
        let (outside, odds) = (edges[0].clone(), edges.iter().map(|edge| edge.odds).sum());
        let inside = self.code.blocks.push(MachBlock { insts, edges, ..MachBlock::default() });
        vec![outside, MachEdge { to: inside, args: Vec::new(), odds }]
    }
}
