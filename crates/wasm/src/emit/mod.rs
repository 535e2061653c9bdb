//! Emits the code that touches an instance's state, wherever the plan has put it.

mod basic;
mod boundary;
mod call;
mod exception;
mod fuel;
mod global;
mod grow;
mod memory;
mod piece;
mod routine;
mod sparse;
mod table;
mod trampoline;
mod typed_call;

use std::ops::{Deref, DerefMut};

use planish_ir::{Access, Args, Block, Builder, Function, Op, Space, Symbol, Type, Value};
use rustc_hash::FxHashMap;

pub use self::call::CallKind;
pub use self::piece::{Intent, Piece};
use crate::module::Item;
use crate::plan::numbers::Numbers;
use crate::plan::unwinding::Callee;
use crate::plan::{Helper, Plan};

/// A builder that knows the plan. A "word" is an integer of the pointer's type.
pub struct Emitter<'a, P = Plan<'a>> {
    builder: Builder<'a>,
    pub plan: &'a P,
    pub pointer: Type,
    /// By constant table, the function's one cold block for a `call_indirect` that finds no callee.
    misses: FxHashMap<u32, Block>,
    /// The blocks that are not expected to run.
    cold: Vec<Block>,
    /// Whether this is `NAME_init`, which sets the fields that other code takes for constants.
    pub is_initializing: bool,
    /// What the function stands for, if it calls code outside the instance that may throw.
    throwing_callee: Option<Callee>,
}

impl<'a, P> Deref for Emitter<'a, P> {
    type Target = Builder<'a>;

    fn deref(&self) -> &Builder<'a> {
        &self.builder
    }
}

impl<P> DerefMut for Emitter<'_, P> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.builder
    }
}

impl Plan<'_> {
    /// Builds a function. `emit` receives its parameters.
    pub fn function(&self, params: &[Type], emit: impl FnOnce(&mut Emitter, &[Value])) -> Function {
        let mut function = Function::new(params);
        let params = function.blocks[Function::ENTRY].params.clone();
        let mut emitter = Emitter::new(self, self.config.target.word, &mut function);
        emit(&mut emitter, &params);
        emitter.finish();
        function
    }
}

impl Emitter<'_> {
    pub fn context(&mut self) -> Value {
        self.builder.function.floating(Op::Context, self.pointer)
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

    pub fn load_field(&mut self, ty: Type, offset: i32) -> Value {
        let context = self.context();
        self.load_at(Space::Field, ty, context, offset)
    }

    pub fn store_field(&mut self, offset: i32, value: Value) {
        let context = self.context();
        self.store_at(Space::Field, context, offset, value);
    }

    /// Loads a word that only `NAME_init` and `NAME_deinit` change.
    pub fn load_fixed_field(&mut self, offset: i32) -> Value {
        let (context, space) = (self.context(), if self.is_initializing { Space::Field } else { Space::Constant });
        self.load_at(space, self.pointer, context, offset)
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

    /// A block that returns from a growth that has no room. Growing by nothing still returns the size.
    fn refusal(&mut self, size: Value, delta: Value) -> Block {
        self.cold_block(&[], |this, _| this.return_if_unchanged(size, delta))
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
