//! What a selector can ask about the function, relative to the current block.

use cranelift_entity::SecondaryMap;
use planish_ir::{self as ir, Block, Cfg, Edge, Exit, FuncId, Function, Loops, Origin, Program, Terminator, Value};

use crate::frequency::COLD_ODDS;

/// Counts of a value's uses, which decide whether its users may fold it.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub all: u32,
    /// Uses by operations that could take a shifted-register operand.
    pub shiftable: u32,
    /// As the pointer of an access with no offset.
    pub loads: u32,
    pub stores: u32,
}

/// A function, as a selector sees it from the current block.
pub struct View<'a> {
    pub program: &'a Program,
    pub id: FuncId,
    pub function: &'a Function,
    pub block: Block,
    /// The origin of the current instruction, or of a possibly faulting load that was folded into it.
    pub origin: Origin,
    pub uses: SecondaryMap<Value, Uses>,
    pub homes: SecondaryMap<Value, Option<Block>>,
    loops: Loops,
    pub(super) order: Vec<Block>,
    /// The largest stack area for arguments and results of any call selected so far.
    pub outgoing_bytes: u32,
}

impl<'a> View<'a> {
    pub fn new(program: &'a Program, id: FuncId, function: &'a Function) -> View<'a> {
        let cfg = Cfg::new(function);
        let (uses, homes, loops) = (SecondaryMap::new(), SecondaryMap::new(), Loops::new(&cfg));
        let (block, origin, order) = (Function::ENTRY, Origin::NONE, Vec::new());
        let mut view = View { program, id, function, block, origin, uses, homes, loops, order, outgoing_bytes: 0 };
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
    #[inline]
    pub fn def(&self, value: Value) -> (ir::Op, &'a [Value]) {
        (self.function.op(value), self.function.args(value))
    }

    /// [`View::def`], if the value has one use and is defined in the same loop as the current block.
    #[inline]
    pub fn sole_def(&self, value: Value) -> Option<(ir::Op, &'a [Value])> {
        (self.uses[value].all == 1 && self.is_near(value)).then(|| self.def(value))
    }

    #[inline]
    pub fn is_near(&self, value: Value) -> bool {
        self.homes[value].is_some_and(|home| self.loops.innermost(home) == self.loops.innermost(self.block))
    }

    pub fn is_in_loop(&self) -> bool {
        self.loops.innermost(self.block).is_some()
    }

    /// How likely one of a terminator's edges is, relative to the others. `is_counted` is whether their weights are
    /// counts.
    pub fn odds(&self, term: &Terminator, index: usize, is_counted: bool) -> f32 {
        let edge = &term.edges[index];
        match edge.weight.count() {
            Some(count) if is_counted => (count as f32).max(COLD_ODDS),
            _ if index == 0 && term.exit == Exit::Branch => self.odds_of_taking(edge) * self.odds_of_true(term.args[0]),
            _ => self.odds_of_taking(edge),
        }
    }

    /// The odds here and in [`View::odds_of_true`] are guesses, after Ball and Larus.
    fn odds_of_taking(&self, edge: &Edge) -> f32 {
        match self.function.blocks[edge.to].term.exit {
            Exit::Trap(_) | Exit::Raise | Exit::Unreachable => COLD_ODDS,
            _ if edge.weight.is_cold() => COLD_ODDS,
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
            (ir::Op::StackCheck, _) => 1.0,
            _ => 1.0 / SELDOM,
        }
    }
}
