//! Appends instructions to a function.

use crate::{Access, Args, Block, Edge, Exit, Function, Lanes, Op, Origin, Terminator, Trap, Type, Value, VectorOp};

/// A function and the block to which instructions go.
pub struct Builder<'a> {
    pub function: &'a mut Function,
    pub block: Block,
}

impl<'a> Builder<'a> {
    pub fn new(function: &'a mut Function, block: Block) -> Builder<'a> {
        Builder { function, block }
    }

    pub fn inst(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.function.append(self.block, op, ty, args)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    /// A comparison, or an operation whose result has the type of its arguments.
    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        let compares = op.is_int_comparison() || op.is_float_comparison();
        let ty = if compares { Type::I32 } else { self.function.ty(left) };
        self.inst(op, ty, &[left, right])
    }

    /// [`Builder::binary`] with a constant on the right.
    pub fn binary_with(&mut self, op: Op, left: Value, right: u64) -> Value {
        let right = self.constant(self.function.ty(left), right);
        self.binary(op, left, right)
    }

    pub fn vector(&mut self, op: VectorOp, lanes: Lanes, args: &[Value]) -> Value {
        self.inst(Op::Vector(op, lanes), op.result(lanes), args)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.inst(Op::Select, self.function.ty(then), &[condition, then, otherwise])
    }

    pub fn load(&mut self, ty: Type, access: Access, pointer: Value) -> Value {
        self.inst(Op::Load(access), ty, &[pointer])
    }

    pub fn store(&mut self, access: Access, pointer: Value, value: Value) {
        self.inst(Op::Store(access), Type::Void, &[pointer, value]);
    }

    pub fn trap_if(&mut self, condition: Value, trap: Trap) {
        self.inst(Op::TrapIf(trap), Type::Void, &[condition]);
    }

    /// Makes the call `op`, and returns its results.
    pub fn call(&mut self, op: Op, args: &[Value], results: &[Type]) -> Args {
        let call = self.inst(op, Type::Void, args);
        (0..).zip(results).map(|(index, &ty)| self.inst(Op::Result(index), ty, &[call])).collect()
    }

    /// Ends the block with `op` as a tail call.
    pub fn tail_call(&mut self, op: Op, args: &[Value]) {
        self.inst(op, Type::Void, args);
        self.end(Terminator::new(Exit::TailCall, &[], []));
    }

    pub fn end(&mut self, terminator: Terminator) {
        let origin = if terminator.origin == Origin::NONE { self.function.origin } else { terminator.origin };
        self.function.blocks[self.block].term = Terminator { origin, ..terminator };
    }

    pub fn jump(&mut self, to: Block, args: &[Value]) {
        self.end(Terminator::jump(Edge::new(to, args)));
    }

    pub fn ret(&mut self, results: &[Value]) {
        self.end(Terminator::new(Exit::Return, results, []));
    }
}
