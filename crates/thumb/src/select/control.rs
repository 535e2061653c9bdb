//! The ends of blocks.

use planish_ir::{Exit, Terminator, Value};
use planish_mach::MachEdge;
use planish_mach::select::Select;

use super::Selector;
use super::operand::is_immediate;
use crate::inst::{Cond, Linkage, Op, Operand};
use crate::regs::r;

impl Selector<'_> {
    pub(super) fn end_block(&mut self, term: &Terminator, mut edges: Vec<MachEdge>) -> Vec<MachEdge> {
        match &term.exit {
            // The call ends the block.
            Exit::Jump | Exit::TailCall => {}
            Exit::Branch => {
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
        edges
    }

    /// Tests the range here, and jumps through the table in a new block. Returns this block's edges.
    fn switch(&mut self, index: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (index, length) = (self.reg(index), table.len() as u32);
        let src = if is_immediate(length) { Operand::Imm(length) } else { Operand::Reg(self.constant(length)) };
        self.emit(Op::cmp(index, src));
        self.emit(Op::Branch(Cond::Hs));
        let insts = vec![Op::Switch { index, table: table.to_vec() }.into()];
        self.behind_range_test(insts, edges)
    }
}
