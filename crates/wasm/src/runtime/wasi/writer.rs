//! What the bodies of WASI's functions are made of. An address is an i32 in the first memory.

use std::ops::{Deref, DerefMut};

use planish_ir::{Args, Block, Edge, Op, Type, Value};
use wasmparser::{MemArg, MemArgTarget};

use super::{Callees, Shared};
use crate::Abi;
use crate::emit::{Emitter, Intent, Piece};
use crate::runtime::import::{self, Returns};
use crate::runtime::suspension;
use crate::wasi::{Hook, SUSPENDED, errno};

/// The most bytes that a hook is offered, since it returns its count as an i32.
pub const MOST_BYTES: u32 = i32::MAX as u32;

pub struct Writer<'w, 'e, 'p> {
    pub emit: &'w mut Emitter<'e>,
    pub callees: &'w mut Callees<'p>,
}

impl<'e> Deref for Writer<'_, 'e, '_> {
    type Target = Emitter<'e>;

    fn deref(&self) -> &Emitter<'e> {
        self.emit
    }
}

impl DerefMut for Writer<'_, '_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.emit
    }
}

fn at(offset: u32) -> MemArg {
    MemArg { align: 0, max_align: 0, offset: offset.into(), target: MemArgTarget::Memory(0), ordering: None }
}

impl Writer<'_, '_, '_> {
    fn guest_address(&mut self, address: Value) -> Value {
        let ty = self.memory_type(0).address.lower();
        self.resize(address, ty)
    }

    /// Loads an unsigned number. It is an i64 if it has 8 bytes.
    pub fn get(&mut self, address: Value, offset: u32, bytes: u8) -> Value {
        let (address, ty) = (self.guest_address(address), if bytes == 8 { Type::I64 } else { Type::I32 });
        self.memory_load(at(offset), ty, address, bytes, false)
    }

    pub fn put(&mut self, address: Value, offset: u32, bytes: u8, value: Value) {
        let address = self.guest_address(address);
        self.memory_store(at(offset), address, bytes, value);
    }

    /// Stores a structure of 8-byte fields, each given as an i32 or an i64. The last comes first, so that its bounds
    /// check serves the others.
    pub fn put_fields(&mut self, address: Value, fields: &[Value]) {
        for (index, &field) in fields.iter().enumerate().rev() {
            let field = self.resize(field, Type::I64);
            self.put(address, 8 * index as u32, 8, field);
        }
    }

    /// Traps unless the range is in bounds. An empty one may have any address.
    pub fn check(&mut self, address: Value, length: Value) {
        let address = self.guest_address(address);
        self.when(length, |emit| emit.check_range(0, address, length));
    }

    pub fn piece(&mut self, address: Value, length: Value, intent: Intent) -> Piece {
        let address = self.guest_address(address);
        self.first_piece(0, address, length, intent)
    }

    pub fn call_hook(&mut self, hook: Hook, args: &[Value]) -> Value {
        let instance = (self.plan.config.abi == Abi::Instance).then(|| self.instance());
        let args = Vec::from_iter(instance.into_iter().chain(args.iter().copied()));
        import::call_host(self.emit, self.callees.hooks[&hook], &args, &[Type::I32], Returns::Value)[0]
    }

    /// Starts the code that finds a hook's arguments and calls it, and gives its block for [`Writer::retry_if_asked`].
    pub fn start_attempt(&mut self) -> Option<Block> {
        suspension::start_attempt(self.emit)
    }

    /// If a hook's result says "not yet", suspends the call and then makes the attempt again.
    pub fn retry_if_asked(&mut self, result: Value, attempt: Option<Block>) {
        let Some(attempt) = attempt else { return };
        let is_asked = self.is_error(result, SUSPENDED);
        let retry = self.cold_block(&[], |emit, _| suspension::suspend_and_retry(emit, attempt));
        self.jump_if(is_asked, retry, &[]);
    }

    pub fn call_shared(&mut self, shared: Shared, args: &[Value]) -> Args {
        let id = self.callees.shared(self.emit.plan, shared);
        let results = self.callees.program.declarations[id].signature.results.clone();
        self.call(Op::Call(id), args, &results)
    }

    /// Whether a hook's result is this errno, negated.
    pub fn is_error(&mut self, result: Value, errno: u32) -> Value {
        self.binary_with(Op::Eq, result, errno.wrapping_neg().into())
    }

    pub fn has_failed(&mut self, result: Value) -> Value {
        self.binary_with(Op::LtS, result, 0)
    }

    /// The errno for a hook's result that is no count. What is no errno either gives `EIO`.
    pub fn errno_of(&mut self, result: Value) -> Value {
        let (zero, io) = (self.i32(0), self.i32(errno::IO));
        let errno = self.binary(Op::Sub, zero, result);
        let is_known = self.binary_with(Op::LeU, errno, errno::LAST.into());
        self.select(is_known, errno, io)
    }

    pub fn exceeds(&mut self, value: Value, most: u32) -> Value {
        let most = self.i32(most);
        self.binary(Op::LtU, most, value)
    }

    pub fn at_most(&mut self, value: Value, most: u32) -> Value {
        let most = self.i32(most);
        self.min_unsigned(value, most)
    }

    /// Returns the errno.
    pub fn give(&mut self, errno: u32) {
        let errno = self.i32(errno);
        self.ret(&[errno]);
    }

    pub fn give_if(&mut self, condition: Value, errno: u32) {
        let errno = self.i32(errno);
        self.return_if(condition, &[errno]);
    }

    /// If the condition holds, returns the errno for a hook's result.
    pub fn fail_if(&mut self, condition: Value, result: Value) {
        self.branch(condition, |this| {
            let errno = this.errno_of(result);
            this.ret(&[errno]);
        });
    }

    /// If the condition holds, runs what `then` emits, which must end its last block.
    pub fn branch(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let otherwise = self.function.add_block(&[]);
        self.continue_if(condition, Edge::new(otherwise, &[]));
        then(self);
        self.block = otherwise;
    }

    pub fn jump_if(&mut self, condition: Value, to: Block, args: &[Value]) {
        self.leave_if(condition, Edge::new(to, args));
    }

    /// Goes on in a block that edges lead to, and gives its parameters.
    pub fn enter<const N: usize>(&mut self, block: Block) -> [Value; N] {
        self.block = block;
        super::take(&self.function.blocks[block].params)
    }

    /// Starts a loop whose variables have these values at first. Gives its header, and the variables.
    pub fn start_loop<const N: usize>(&mut self, first: [Value; N]) -> (Block, [Value; N]) {
        let types = first.map(|value| self.function.ty(value));
        let header = self.function.add_block(&types);
        self.jump(header, &first);
        (header, self.enter(header))
    }

    /// Gives `step` the address and the length of what is left of a range, and the bytes that lie before that, until
    /// nothing is left. It returns how many more are done.
    pub fn consume(&mut self, address: Value, length: Value, step: impl FnOnce(&mut Self, [Value; 3]) -> Value) {
        let (zero, end) = (self.i32(0), self.function.add_block(&[]));
        let (header, [done]) = self.start_loop([zero]);
        let left = self.binary(Op::Sub, length, done);
        self.continue_if(left, Edge::new(end, &[]));
        let next = self.binary(Op::Add, address, done);
        let more = step(self, [next, left, done]);
        let done = self.binary(Op::Add, done, more);
        self.jump(header, &[done]);
        self.block = end;
    }
}
