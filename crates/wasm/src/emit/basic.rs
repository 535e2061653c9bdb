//! What an emitter can do without a plan: arithmetic on words, accesses through pointers, and control flow.

use planish_ir::{
    Access, Block, Builder, Edge, Function, Lanes, Op, Space, Symbol, Terminator, Trap, Type, Value, VectorOp,
};

use super::Emitter;
use crate::Interface;
use crate::plan::descriptor::WordIndex;

impl<'a, P> Emitter<'a, P> {
    pub fn new(plan: &'a P, pointer: Type, function: &'a mut Function) -> Emitter<'a, P> {
        let (builder, (misses, cold)) = (Builder::new(function, Function::ENTRY), Default::default());
        Emitter { builder, plan, pointer, misses, cold, is_initializing: false, throwing_callee: None }
    }

    /// Makes the edges into cold blocks cold. Call it once all edges exist.
    pub fn finish(&mut self) {
        self.builder.function.make_cold(self.cold.drain(..));
    }

    pub fn i32(&mut self, value: u32) -> Value {
        self.constant(Type::I32, value.into())
    }

    pub fn word(&mut self, value: u64) -> Value {
        self.builder.constant(self.pointer, value)
    }

    /// An unsigned integer, extended or cut to a type.
    pub fn resize(&mut self, value: Value, ty: Type) -> Value {
        if self.function.ty(value) == ty {
            return value;
        }
        self.inst(if ty == Type::I64 { Op::ExtendU } else { Op::Low }, ty, &[value])
    }

    /// An unsigned integer in a type, or the type's largest if it does not fit.
    pub fn saturate(&mut self, value: Value, ty: Type) -> Value {
        let resized = self.resize(value, ty);
        if self.function.ty(value).bits() <= ty.bits() {
            return resized;
        }
        let (high, largest) = (self.high_word(value), self.constant(ty, u64::MAX));
        self.select(high, largest, resized)
    }

    /// The upper i32 of an i64.
    pub(super) fn high_word(&mut self, value: Value) -> Value {
        let shifted = self.binary_with(Op::ShrU, value, 32);
        self.resize(shifted, Type::I32)
    }

    /// An unsigned i32 as a word.
    pub fn widen(&mut self, value: Value) -> Value {
        self.resize(value, self.pointer)
    }

    /// The low 32 bits of a word.
    pub fn narrow(&mut self, word: Value) -> Value {
        self.resize(word, Type::I32)
    }

    pub fn min_unsigned(&mut self, left: Value, right: Value) -> Value {
        let less = self.binary(Op::LtU, left, right);
        self.select(less, left, right)
    }

    pub fn max_unsigned(&mut self, left: Value, right: Value) -> Value {
        let less = self.binary(Op::LtU, left, right);
        self.select(less, right, left)
    }

    /// `left - right`, or 0 if that would be negative.
    pub fn saturating_sub(&mut self, left: Value, right: Value) -> Value {
        let taken = self.min_unsigned(left, right);
        self.binary(Op::Sub, left, taken)
    }

    pub fn insert_lane(&mut self, lanes: Lanes, vector: Value, lane: u32, scalar: Value) -> Value {
        let lane = self.i32(lane);
        self.vector(VectorOp::Insert, lanes, &[vector, lane, scalar])
    }

    pub fn address(&mut self, symbol: Symbol) -> Value {
        self.builder.function.floating(Op::Address(symbol), self.pointer)
    }

    /// The function's one stack buffer, which has at least so many bytes.
    pub fn frame(&mut self, bytes: u32) -> Value {
        self.function.frame_bytes = self.function.frame_bytes.max(bytes);
        self.builder.function.floating(Op::Frame, self.pointer)
    }

    /// Appends this many bytes to the stack buffer, and returns their address.
    pub fn extend_frame(&mut self, bytes: u32) -> Value {
        let offset = self.function.frame_bytes.next_multiple_of(8);
        let frame = self.frame(offset + bytes);
        self.binary_with(Op::Add, frame, offset.into())
    }

    /// The seal of a pointer that is stored in `instance`: a check word that tells it from uninitialized memory.
    pub fn seal(&mut self, instance: Value, pointer: Value) -> Value {
        let key = self.binary_with(Op::Xor, instance, Interface::SEAL.into());
        self.binary(Op::Xor, pointer, key)
    }

    /// `base + index * bytes`, for an i32 index and a power of two.
    pub fn index(&mut self, base: Value, index: Value, bytes: u32) -> Value {
        let mut offset = self.widen(index);
        if bytes > 1 {
            offset = self.binary_with(Op::Shl, offset, bytes.ilog2().into());
        }
        self.binary(Op::Add, base, offset)
    }

    pub fn load_at(&mut self, space: Space, ty: Type, pointer: Value, offset: i32) -> Value {
        self.load(ty, Access::whole(space, ty, offset), pointer)
    }

    pub fn store_at(&mut self, space: Space, pointer: Value, offset: i32, value: Value) {
        let access = Access::whole(space, self.function.ty(value), offset);
        self.store(access, pointer, value);
    }

    /// Loads a word of a descriptor or of a record.
    pub fn load_word(&mut self, space: Space, pointer: Value, word: WordIndex) -> Value {
        self.load_at(space, self.pointer, pointer, word.offset(self.pointer))
    }

    pub fn store_word(&mut self, pointer: Value, word: WordIndex, value: Value) {
        self.store_at(Space::Indirect, pointer, word.offset(self.pointer), value);
    }

    /// Gives `refuse` each condition under which `start + count`, summed without wrapping, exceeds `size`. They are
    /// apart so that the isolation check sees each in the flags.
    pub fn if_exceeds(&mut self, start: Value, count: Value, size: Value, refuse: impl Fn(&mut Self, Value)) {
        let too_many = self.binary(Op::LtU, size, count);
        refuse(self, too_many);
        let last_start = self.binary(Op::Sub, size, count);
        let too_far = self.binary(Op::LtU, last_start, start);
        refuse(self, too_far);
    }

    pub fn trap_if_exceeds(&mut self, start: Value, count: Value, size: Value, trap: Trap) {
        self.if_exceeds(start, count, size, |this, exceeds| this.trap_if(exceeds, trap));
    }

    pub fn leave_if_exceeds(&mut self, start: Value, count: Value, size: Value, to: Block) {
        self.if_exceeds(start, count, size, |this, exceeds| this.leave_if(exceeds, Edge::new(to, &[])));
    }

    /// Goes on in a new block if the condition holds, and otherwise takes the edge.
    pub fn continue_if(&mut self, condition: Value, otherwise: Edge) {
        let next = self.function.add_block(&[]);
        self.end(Terminator::branch(condition, Edge::new(next, &[]), otherwise));
        self.block = next;
    }

    /// Takes the edge if the condition holds, and otherwise goes on in a new block.
    pub fn leave_if(&mut self, condition: Value, then: Edge) {
        let next = self.function.add_block(&[]);
        self.end(Terminator::branch(condition, then, Edge::new(next, &[])));
        self.block = next;
    }

    /// Runs what `then` emits if the condition holds.
    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let join = self.function.add_block(&[]);
        self.continue_if(condition, Edge::new(join, &[]));
        then(self);
        self.jump(join, &[]);
        self.block = join;
    }

    /// Like [`Emitter::when`], for a condition that is unlikely.
    pub fn when_unlikely(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        self.when(condition, |this| {
            this.cold.push(this.builder.block);
            then(this);
        });
    }

    /// Returns these values if the condition holds.
    pub fn return_if(&mut self, condition: Value, results: &[Value]) {
        let exit = self.function.add_block(&[]);
        let resume = std::mem::replace(&mut self.block, exit);
        self.ret(results);
        self.block = resume;
        self.leave_if(condition, Edge::new(exit, &[]));
    }

    /// Makes a block that is not expected to run. `emit` receives its parameters, and must end it.
    pub fn cold_block(&mut self, params: &[Type], emit: impl FnOnce(&mut Self, &[Value])) -> Block {
        let cold = self.function.add_block(params);
        self.cold.push(cold);
        let params = self.function.blocks[cold].params.clone();
        let resume = std::mem::replace(&mut self.block, cold);
        emit(self, &params);
        self.block = resume;
        cold
    }

    /// A loop that gives `body` each i32 below `count`.
    pub fn repeat(&mut self, count: Value, body: impl FnOnce(&mut Self, Value)) {
        let (header, done) = (self.function.add_block(&[]), self.function.add_block(&[]));
        let index = self.function.add_param(header, Type::I32);
        let zero = self.i32(0);
        self.jump(header, &[zero]);
        self.block = header;
        let more = self.binary(Op::Ne, index, count);
        self.continue_if(more, Edge::new(done, &[]));
        body(self, index);
        let next = self.binary_with(Op::Add, index, 1);
        self.jump(header, &[next]);
        self.block = done;
    }
}
