//! The ends of blocks.

use planish_ir::{Exit, Terminator, Value};
use planish_mach::MachEdge;
use planish_mach::select::Select;

use super::Selector;
use super::operand::with_immediate;
use crate::abi::Location;
use crate::inst::{Alu, Area, Cond, Inst, Linkage, Operand, Size, Test};
use crate::regs::{ZR, x};

impl Selector<'_> {
    pub(super) fn end_block(&mut self, term: &Terminator, mut edges: Vec<MachEdge>) -> Vec<MachEdge> {
        match &term.exit {
            Exit::Jump => {}
            Exit::Branch => {
                let test = self.test(term.args[0]);
                self.emit(Inst::Branch(test));
            }
            Exit::Switch(table) => edges = self.switch(term.args[0], table, edges),
            Exit::Return => self.ret(&term.args),
            Exit::Trap(trap) => self.emit(Inst::Trap(None, *trap)),
            Exit::Raise => {
                let uses = self.send(&term.args, &[Location::Reg(x(0))], Area::Outgoing);
                self.emit(Inst::Raise(Box::new(Linkage { uses, ..Linkage::default() })));
            }
            // The call leaves by itself.
            Exit::TailCall => {}
            Exit::Unreachable => self.emit(Inst::Undefined),
        }
        edges
    }

    /// Tests the range here, and jumps through the table in a new block. Returns this block's edges.
    fn switch(&mut self, index: Value, table: &[u32], edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (index, length) = (self.reg(index), table.len() as u64);
        let (op, src) = with_immediate(Alu::Subs, Size::W, length)
            .unwrap_or_else(|| (Alu::Subs, Operand::reg(self.constant(length))));
        self.out.extend([Inst::alu(op, Size::W, ZR, index, src), Inst::Branch(Test::Flags(Cond::Hs))]);
        let insts = vec![Inst::Switch { index, table: table.to_vec() }];
        self.behind_range_test(insts, edges)
    }
}
