//! The frame of instruction selection.
//!
//! Blocks and instructions are visited backward, so a value is computed only if something has asked for its
//! register; one that was folded into all its users costs nothing.

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, Block, Cfg, Exit, Function, Loops, Origin, Terminator, Value};

use crate::frequency::COLD_ODDS;
use crate::{At, Code, MachBlock, MachEdge, Reg};

/// How a value is used, which decides whether its users may absorb it.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub all: u32,
    /// As an operand that could be shifted.
    pub shiftable: u32,
    /// As the pointer of an access with no offset.
    pub loads: u32,
    pub stores: u32,
}

/// A function, as a selector sees it from the block in hand.
pub struct View<'a> {
    pub function: &'a Function,
    pub block: Block,
    /// That of the instruction in hand, unless it has taken in a load that may fault.
    pub origin: Origin,
    pub uses: SecondaryMap<Value, Uses>,
    pub homes: SecondaryMap<Value, Option<Block>>,
    loops: Loops,
    order: Vec<Block>,
}

/// A target's part in selection. Each method appends its instructions, in order, to the last of [`Select::parts`].
pub trait Select<'a> {
    type Inst;
    type Error;

    /// The view, the code, and the instructions for the one in hand. The code's blocks are numbered as the
    /// function's, and more may be added.
    fn parts(&mut self) -> (&mut View<'a>, &mut Code<Self::Inst>, &mut Vec<Self::Inst>);

    /// Whether any user has asked for the value's register.
    fn is_wanted(&self, value: Value) -> bool;
    fn param_regs(&mut self, params: &[Value]) -> Vec<Reg>;
    /// The registers that an edge passes for these arguments.
    fn argument_regs(&mut self, args: &[Value]) -> Vec<Reg> {
        self.param_regs(args)
    }

    fn entry(&mut self);
    fn inst(&mut self, value: Value) -> Result<(), Self::Error>;
    /// `following` are the instructions after the call, which start with its results.
    fn call(&mut self, call: Value, following: &[Value]);
    /// Ends the block, and gives the edges that it then has. `edges` are the terminator's own.
    fn terminator(&mut self, term: &Terminator, edges: Vec<MachEdge>) -> Vec<MachEdge>;

    fn view(&mut self) -> &mut View<'a> {
        self.parts().0
    }

    fn code<'s>(&'s mut self) -> &'s mut Code<Self::Inst>
    where
        'a: 's,
    {
        self.parts().1
    }

    /// Puts a switch's jump in a block of its own, and gives the edges of the branch that tests its range.
    fn behind_range_test(&mut self, jump: Vec<Self::Inst>, edges: Vec<MachEdge>) -> Vec<MachEdge> {
        let (outside, odds) = (edges[0].clone(), edges.iter().map(|edge| edge.odds).sum());
        let inside = self.code().blocks.push(MachBlock {
            insts: jump.into_iter().map(At::from).collect(),
            edges,
            ..MachBlock::default()
        });
        vec![outside, MachEdge { to: inside, args: Vec::new(), odds }]
    }

    fn edges(&mut self, term: &Terminator) -> Vec<MachEdge> {
        let edge = |&ir::Edge { to, ref args }| MachEdge {
            to,
            args: self.argument_regs(args),
            odds: self.view().odds_of_reaching(to),
        };
        let mut edges: Vec<MachEdge> = term.edges.iter().map(edge).collect();
        if term.exit == Exit::Branch {
            edges[0].odds *= self.view().odds_of_true(term.args[0]);
        }
        edges
    }

    fn flush(&mut self, reversed: &mut Vec<At<Self::Inst>>) {
        let (view, _, out) = self.parts();
        reversed.extend(At::all(out.drain(..).rev(), view.origin));
    }

    fn run(&mut self) -> Result<(), Self::Error> {
        let function = self.view().function;
        for _ in function.blocks.keys() {
            self.code().blocks.push(MachBlock::default());
        }
        for block in self.view().order.clone().into_iter().rev() {
            self.view().block = block;
            let data = &function.blocks[block];
            let mut reversed = Vec::new();
            let edges = self.edges(&data.term);
            self.view().origin = data.term.origin;
            self.code().blocks[block].edges = self.terminator(&data.term, edges);
            self.flush(&mut reversed);
            for (position, &value) in data.insts.iter().enumerate().rev() {
                self.view().origin = function.values[value].origin;
                if function.op(value).is_call() {
                    self.call(value, &data.insts[position + 1..]);
                } else if function.op(value).has_effect() || self.is_wanted(value) {
                    self.inst(value)?;
                }
                self.flush(&mut reversed);
            }
            if block == Function::ENTRY {
                self.entry();
            } else {
                self.code().blocks[block].params = self.param_regs(&data.params);
            }
            self.view().origin = function.sites.start();
            self.flush(&mut reversed);
            reversed.reverse();
            self.code().blocks[block].insts = reversed;
        }
        Ok(())
    }
}

impl<'a> View<'a> {
    pub fn new(function: &'a Function) -> View<'a> {
        let cfg = Cfg::new(function);
        let (uses, homes, loops) = (SecondaryMap::new(), SecondaryMap::new(), Loops::new(&cfg));
        let mut view =
            View { function, block: Function::ENTRY, origin: Origin::NONE, uses, homes, loops, order: Vec::new() };
        cfg.order.iter().for_each(|&block| view.count_uses(block));
        View { order: cfg.order, ..view }
    }

    fn count_uses(&mut self, block: Block) {
        use ir::Op::{Add, And, Load, Or, Store, Sub, Xor};
        let data = &self.function.blocks[block];
        for &value in &data.insts {
            self.homes[value] = Some(block);
            let inst = &self.function.values[value];
            let has_constant = inst.args.iter().any(|&arg| self.function.as_constant(arg).is_some());
            let shifts =
                !has_constant && (matches!(inst.op, Add | Sub | And | Or | Xor) || inst.op.is_int_comparison());
            for &arg in &inst.args {
                self.uses[arg].all += 1;
                self.uses[arg].shiftable += u32::from(shifts);
            }
            match inst.op {
                Load(access) if access.offset == 0 => self.uses[inst.args[0]].loads += 1,
                Store(access) if access.offset == 0 => self.uses[inst.args[0]].stores += 1,
                _ => {}
            }
        }
        for value in data.term.uses() {
            self.uses[value].all += 1;
        }
    }

    /// The operation that defines `value`, and its arguments.
    pub fn def(&self, value: Value) -> (ir::Op, &'a [Value]) {
        (self.function.op(value), self.function.args(value))
    }

    /// [`View::def`], if this is the value's only use, and computing it here takes it into no loop.
    pub fn sole_def(&self, value: Value) -> Option<(ir::Op, &'a [Value])> {
        (self.uses[value].all == 1 && self.is_near(value)).then(|| self.def(value))
    }

    pub fn is_near(&self, value: Value) -> bool {
        self.homes[value].is_some_and(|home| self.loops.innermost(home) == self.loops.innermost(self.block))
    }

    pub fn is_in_loop(&self) -> bool {
        self.loops.innermost(self.block).is_some()
    }

    /// The odds here and in [`View::odds_of_true`] are guesses, after Ball and Larus.
    fn odds_of_reaching(&self, block: Block) -> f32 {
        let data = &self.function.blocks[block];
        match data.term.exit {
            Exit::Trap(_) | Exit::Raise | Exit::Unreachable => COLD_ODDS,
            _ if data.cold => COLD_ODDS,
            Exit::Return | Exit::TailCall => 0.6,
            Exit::Jump | Exit::Branch | Exit::Switch(_) => 1.0,
        }
    }

    /// Values are seldom equal, and seldom negative.
    pub fn odds_of_true(&self, condition: Value) -> f32 {
        const SELDOM: f32 = 0.6;
        let is_about_zero = |value| {
            self.function
                .as_constant(value)
                .is_some_and(|bits| (-1..=1).contains(&self.function.ty(value).signed(bits)))
        };
        match self.def(condition) {
            (ir::Op::Eq | ir::Op::Ne, &[a, _]) if self.function.op(a) == ir::Op::And => 1.0,
            (ir::Op::Eq | ir::Op::FEq, _) => SELDOM,
            (ir::Op::LtS | ir::Op::LeS, &[_, b]) if is_about_zero(b) => SELDOM,
            (ir::Op::LtS | ir::Op::LeS, &[a, _]) if is_about_zero(a) => 1.0 / SELDOM,
            (ir::Op::LtS | ir::Op::LeS | ir::Op::LtU | ir::Op::LeU | ir::Op::FLt | ir::Op::FLe | ir::Op::And, _) => 1.0,
            _ => 1.0 / SELDOM,
        }
    }
}
