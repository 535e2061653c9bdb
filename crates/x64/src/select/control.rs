//! The ends of blocks.

use planish_ir::{Exit, Terminator, Type, Value};
use planish_mach::MachEdge;
use planish_mach::select::Select;

use super::Selector;
use crate::inst::{Cond, Inst, Linkage, Operand, Size, Target};
use crate::regs::RAX;

impl Selector<'_> {
    pub(super) fn end_block(&mut self, term: &Terminator, mut edges: Vec<MachEdge>) -> Vec<MachEdge> {
        match &term.exit {
            // The block's last instruction is the tail call.
            Exit::Jump | Exit::TailCall => {}
            Exit::Branch => {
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
        edges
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
        self.behind_range_test(insts, edges)
    }
}
