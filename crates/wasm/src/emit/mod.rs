//! Emits the code that touches an instance's state, wherever the plan has put it.

mod boundary;
mod call;
mod fuel;
mod global;
mod grow;
mod memory;
mod table;

use std::ops::{Deref, DerefMut};

use planish_ir::{
    Access, Args, Block, Builder, Edge, Function, Lanes, Op, Space, Symbol, Terminator, Trap, Type, Value, VectorOp,
};
use rustc_hash::FxHashMap;

pub use self::call::CallKind;
use crate::Interface;
use crate::module::Item;
use crate::plan::descriptor::WordIndex;
use crate::plan::libc::Libc;
use crate::plan::numbers::Numbers;
use crate::plan::{Helper, Plan};

/// A builder that knows the plan. A "word" is an integer of the pointer's type.
pub struct Emitter<'a> {
    builder: Builder<'a>,
    pub plan: &'a Plan<'a>,
    pub pointer: Type,
    /// By constant table, the function's one cold block for a `call_indirect` that finds no callee.
    misses: FxHashMap<u32, Block>,
    /// The blocks that are not expected to run.
    cold: Vec<Block>,
    /// Each memory's base address while emitting `NAME_init`, which writes the base field and so cannot load it as a
    /// constant.
    pub fresh_mappings: FxHashMap<u32, Value>,
}

impl<'a> Deref for Emitter<'a> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

impl DerefMut for Emitter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

impl Plan<'_> {
    /// Builds a function. `emit` receives its parameters.
    pub fn function(&self, params: &[Type], emit: impl FnOnce(&mut Emitter, &[Value])) -> Function {
        let mut function = Function::new(params);
        let params = function.blocks[Function::ENTRY].params.clone();
        let mut emitter = Emitter::new(self, &mut function);
        emit(&mut emitter, &params);
        emitter.finish();
        function
    }
}

impl<'a> Emitter<'a> {
    pub fn new(plan: &'a Plan<'a>, function: &'a mut Function) -> Emitter<'a> {
        let builder = Builder::new(function, Function::ENTRY);
        let (misses, cold, fresh_mappings) = Default::default();
        Emitter { builder, plan, pointer: plan.config.target.word, misses, cold, fresh_mappings }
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
    fn high_word(&mut self, value: Value) -> Value {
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

    pub fn context(&mut self) -> Value {
        self.builder.function.floating(Op::Context, self.pointer)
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

    /// The address at an offset from the context.
    pub fn state_address(&mut self, offset: i32) -> Value {
        let context = self.context();
        self.binary_with(Op::Add, context, i64::from(offset) as u64)
    }

    /// The address by which C knows the running instance.
    pub fn instance(&mut self) -> Value {
        self.state_address(-(self.plan.layout.context as i32))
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

    pub fn load_field(&mut self, ty: Type, offset: i32) -> Value {
        let context = self.context();
        self.load_at(Space::Field, ty, context, offset)
    }

    pub fn store_field(&mut self, offset: i32, value: Value) {
        let context = self.context();
        self.store_at(Space::Field, context, offset, value);
    }

    /// The pointer to an imported item's descriptor.
    pub fn binding(&mut self, item: Item) -> Value {
        let context = self.context();
        self.load_at(Space::Constant, self.pointer, context, self.plan.layout.bindings[&item])
    }

    pub fn number_address(&mut self, numbers: Numbers, index: Value) -> Value {
        let base = self.address(Symbol::Data(numbers.data));
        self.index(base, index, numbers.bytes.into())
    }

    /// The i32 at `index + skip` of an array.
    pub fn number(&mut self, numbers: Numbers, index: Value, skip: i32) -> Value {
        let pointer = self.number_address(numbers, index);
        let offset = skip * i32::from(numbers.bytes);
        self.load(Type::I32, Access::new(Space::Constant, numbers.bytes, offset), pointer)
    }

    pub fn call_helper(&mut self, helper: Helper, args: &[Value], results: &[Type]) -> Args {
        self.builder.call(Op::Call(self.plan.helpers[&helper]), args, results)
    }

    pub fn call_libc(&mut self, function: Libc, args: &[Value]) -> Value {
        self.builder.call(Op::Call(self.plan.libc[&function]), args, &[function.result()])[0]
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

    /// Returns -1 from a helper that grows a memory or a table, unless `size + delta` is within `most`.
    /// Growing by nothing returns the size, even where that is beyond `most`. The size has the result's type and fits
    /// in a word, and the others are words.
    fn return_unless_growing(&mut self, size: Value, delta: Value, most: Value) {
        let refuse = self.cold_block(&[], |this, _| this.return_if_unchanged(size, delta));
        let size = self.resize(size, self.pointer);
        self.leave_if_exceeds(size, delta, most, refuse);
    }

    /// The body of a helper that grows a memory or a table with no room to grow.
    fn return_fixed_size(&mut self, size: u64, delta: Value) {
        let ty = self.function.ty(delta);
        let size = self.constant(ty, size);
        self.return_if_unchanged(size, delta);
    }

    fn return_if_unchanged(&mut self, size: Value, delta: Value) {
        let ty = self.function.ty(size);
        let (unchanged, failure) = (self.binary_with(Op::Eq, delta, 0), self.constant(ty, u64::MAX));
        let result = self.select(unchanged, size, failure);
        self.ret(&[result]);
    }
}
