//! The ends of blocks, and guesses at which way they go (after Ball and Larus).

use planish_ir::{self as ir, Block, Edge, Exit, Terminator, Value};
use planish_mach::{MachBlock, MachEdge};

use super::Selector;
use super::operand::is_immediate;
use crate::inst::{Cond, Linkage, Op, Operand};
use crate::regs::r;

const COLD_ODDS: f32 = 1e-6;

impl Selector<'_> {
    pub(super) fn terminator(&mut self, term: &Terminator) {
        let mut edges: Vec<MachEdge> = term.edges.iter().map(|edge| self.edge(edge)).collect();
        match &term.exit {
            Exit::Jump => {}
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
        self.code.blocks[self.block].edges = edges;
    }

    fn edge(&mut self, edge: &Edge) -> MachEdge {
        let args = edge.args.iter().flat_map(|&arg| self.regs(arg)).collect();
        MachEdge { to: edge.to, args, odds: self.odds_of_reaching(edge.to) }
    }

    fn odds_of_reaching(&self, block: Block) -> f32 {
        let data = &self.function.blocks[block];
        match data.term.exit {
            Exit::Trap(_) | Exit::Raise | Exit::Unreachable => COLD_ODDS,
            _ if data.cold => COLD_ODDS,
            Exit::Return => 0.6,
            Exit::Jump | Exit::Branch | Exit::Switch(_) => 1.0,
        }
    }

    /// Values are seldom equal, and seldom negative.
    fn odds_of_true(&self, condition: Value) -> f32 {
        const SELDOM: f32 = 0.6;
        let is_about_zero = |value| matches!(self.constant_of(value), Some(0 | 1 | u32::MAX));
        match self.def(condition) {
            (ir::Op::Eq | ir::Op::Ne, &[a, _]) if self.function.op(a) == ir::Op::And => 1.0,
            (ir::Op::Eq | ir::Op::FEq, _) => SELDOM,
            (ir::Op::LtS | ir::Op::LeS, &[_, b]) if is_about_zero(b) => SELDOM,
            (ir::Op::LtS | ir::Op::LeS, &[a, _]) if is_about_zero(a) => 1.0 / SELDOM,
            (ir::Op::LtS | ir::Op::LeS | ir::Op::LtU | ir::Op::LeU | ir::Op::FLt | ir::Op::FLe | ir::Op::And, _) => 1.0,
            _ => 1.0 / SELDOM,
        }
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
