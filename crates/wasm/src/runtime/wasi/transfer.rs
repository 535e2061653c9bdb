//! `fd_write` and `fd_read`. Each checks all its arguments before a byte moves.

use planish_ir::{Access, Block, Edge, Op, Space, Type, Value};

use super::Shared;
use super::descriptors::NONBLOCK;
use super::writer::{MOST_BYTES, Writer};
use crate::emit::Intent;
use crate::wasi::{Call, Hook, SUSPENDED, errno};

/// Linux's `IOV_MAX`.
const MOST_BUFFERS: u32 = 1024;
/// The bytes of an `iovec`: an address, and then a length.
const ITEM_BYTES: u32 = 8;

/// A read is one call of the hook, since a second could wait with the first one's bytes undelivered. So if its first
/// buffer is shorter than this, it goes through so many bytes of the native stack. It is a power of two.
pub const SCATTERED_BYTES: u32 = 64;

impl Writer<'_, '_, '_> {
    /// Starts a loop over a list of buffers, which takes the edge to `end` with the variable's value after the last.
    /// Gives the variable, the address and the length of a buffer, and what continues the loop with a new value.
    fn for_each_buffer(
        &mut self,
        [list, count]: [Value; 2],
        end: Block,
    ) -> ([Value; 3], impl Fn(&mut Writer, Value) + use<>) {
        let zero = self.i32(0);
        let (header, [item, left, variable]) = self.start_loop([list, count, zero]);
        self.continue_if(left, Edge::new(end, &[variable]));
        let (length, address) = (self.get(item, 4, 4), self.get(item, 0, 4));
        let repeat = move |this: &mut Writer, variable| {
            let (item, left) = (this.binary_with(Op::Add, item, ITEM_BYTES.into()), this.binary_with(Op::Sub, left, 1));
            this.jump(header, &[item, left, variable]);
        };
        ([variable, address, length], repeat)
    }

    /// The body of [`Shared::CheckBuffers`]. Each buffer takes a unit of fuel. The sum of their lengths saturates at
    /// [`MOST_BYTES`].
    pub fn check_buffers_body(&mut self, [list, count, result]: [Value; 3]) {
        let (word, list_bytes) = (self.i32(4), self.binary_with(Op::Mul, count, ITEM_BYTES.into()));
        self.check(result, word);
        self.check(list, list_bytes);
        let end = self.function.add_block(&[Type::I32]);
        let ([sum, address, length], repeat) = self.for_each_buffer([list, count], end);
        self.charge();
        self.check(address, length);
        let length = self.at_most(length, MOST_BYTES);
        let sum = self.binary(Op::Add, sum, length);
        let sum = self.at_most(sum, MOST_BYTES);
        repeat(self, sum);
        let [sum] = self.enter(end);
        self.ret(&[sum]);
    }

    fn check_buffers(&mut self, list: Value, count: Value, result: Value) -> Value {
        let are_too_many = self.exceeds(count, MOST_BUFFERS);
        self.give_if(are_too_many, errno::INVAL);
        self.call_shared(Shared::CheckBuffers, &[list, count, result])[0]
    }

    /// Cuts a length to what a nonblocking stream can move now. If that is nothing, goes to `failed` with the result.
    fn without_waiting(&mut self, descriptor: Value, length: Value, failed: Block) -> Value {
        if !self.plan.wasi.has_any(&[Call::SetFlags]) {
            return length;
        }
        let (join, flag) =
            (self.function.add_block(&[Type::I32]), self.binary_with(Op::And, descriptor, NONBLOCK.into()));
        self.continue_if(flag, Edge::new(join, &[length]));
        let stream = self.stream(descriptor);
        let room = self.call_hook(Hook::Poll, &[stream]);
        let would_wait = self.is_error(room, errno::AGAIN);
        self.jump_if(would_wait, failed, &[room]);
        // The transfer itself reports the stream's end, or its failure.
        let is_over = self.binary_with(Op::LeS, room, 0);
        self.jump_if(is_over, join, &[length]);
        let length = self.min_unsigned(length, room);
        self.jump(join, &[length]);
        self.enter::<1>(join)[0]
    }

    /// Calls the hook, and gives its count. Any other result goes to `failed`, unless it leads to another `attempt`.
    fn transfer(
        &mut self,
        hook: Hook,
        [descriptor, pointer, length]: [Value; 3],
        failed: Block,
        attempt: Option<Block>,
    ) -> Value {
        let stream = self.stream(descriptor);
        let count = self.call_hook(hook, &[stream, pointer, length]);
        self.retry_if_asked(count, attempt);
        let is_no_count = self.binary(Op::LtU, length, count);
        self.jump_if(is_no_count, failed, &[count]);
        count
    }

    /// Ends the function at `end`, which is given the bytes that were moved.
    fn report_count(&mut self, end: Block, result: Value) {
        let [count] = self.enter(end);
        self.put(result, 0, 4, count);
        self.give(errno::SUCCESS);
    }

    /// Stops at the first short write. A failure is reported only if nothing has been written, as POSIX has it.
    pub fn write(&mut self, [fd, list, count, result]: [Value; 4]) {
        let descriptor = self.descriptor(fd);
        let is_output = self.is_output(descriptor);
        let is_unfit = self.binary_with(Op::Eq, is_output, 0);
        self.give_if(is_unfit, errno::BADF);
        let total = self.check_buffers(list, count, result);
        let [end, failed] = [(); 2].map(|()| self.function.add_block(&[Type::I32]));
        let ([before, address, length], repeat) = self.for_each_buffer([list, count], end);
        let left = self.binary(Op::Sub, total, before);
        let length = self.min_unsigned(length, left);
        self.consume(address, length, |this, [address, length, done]| {
            // A sparse memory may give one buffer in very many pieces.
            if this.plan.sparse.is_some() {
                this.charge();
            }
            let written = this.binary(Op::Add, before, done);
            let length = this.without_waiting(descriptor, length, failed);
            let attempt = this.start_attempt();
            let piece = this.piece(address, length, Intent::Read);
            let count = this.transfer(Hook::Write, [descriptor, piece.pointer, piece.length], failed, attempt);
            let (is_short, sum) = (this.binary(Op::Ne, count, piece.length), this.binary(Op::Add, written, count));
            this.jump_if(is_short, end, &[sum]);

            let resume = this.block;
            let [failure] = this.enter(failed);
            this.jump_if(written, end, &[written]);
            let errno = this.errno_of(failure);
            this.ret(&[errno]);
            this.block = resume;
            count
        });
        let written = self.binary(Op::Add, before, length);
        repeat(self, written);
        self.report_count(end, result);
    }

    pub fn read(&mut self, [fd, list, count, result]: [Value; 4]) {
        let descriptor = self.descriptor(fd);
        let stream = self.stream(descriptor);
        self.give_if(stream, errno::BADF);
        let total = self.check_buffers(list, count, result);
        let [end, failed] = [(); 2].map(|()| self.function.add_block(&[Type::I32]));
        let ([nothing, address, length], repeat) = self.for_each_buffer([list, count], end);
        let is_empty = self.binary_with(Op::Eq, length, 0);
        self.branch(is_empty, |this| repeat(this, nothing));

        let scattered = self.at_most(total, SCATTERED_BYTES);
        let is_short = self.binary(Op::LtU, length, scattered);
        self.branch(is_short, |this| {
            let length = this.without_waiting(descriptor, scattered, failed);
            let (attempt, buffer) = (this.start_attempt(), this.frame(SCATTERED_BYTES));
            // A hook that counts more than it wrote must not show the guest the native stack.
            let zero = this.word(0);
            for offset in (0..SCATTERED_BYTES as i32).step_by(this.pointer.bytes() as usize) {
                this.store_at(Space::Indirect, buffer, offset, zero);
            }
            let count = this.call_shared(Shared::ReadScattered, &[buffer, descriptor, list, count, length])[0];
            this.retry_if_asked(count, attempt);
            let has_failed = this.has_failed(count);
            this.jump_if(has_failed, failed, &[count]);
            this.jump(end, &[count]);
        });
        let length = self.min_unsigned(length, total);
        let length = self.without_waiting(descriptor, length, failed);
        let attempt = self.start_attempt();
        let piece = self.piece(address, length, Intent::Write);
        let count = self.transfer(Hook::Read, [descriptor, piece.pointer, piece.length], failed, attempt);
        self.jump(end, &[count]);

        let [failure] = self.enter(failed);
        let errno = self.errno_of(failure);
        self.ret(&[errno]);
        self.report_count(end, result);
    }

    /// The body of [`Shared::ReadScattered`]. It gives a count, or a negated errno. The isolation check lets a function
    /// index its caller's frame, but not its own.
    pub fn read_scattered_body(&mut self, [buffer, descriptor, list, count, length]: [Value; 5]) {
        let [end, failed] = [(); 2].map(|()| self.function.add_block(&[Type::I32]));
        let length = self.at_most(length, SCATTERED_BYTES);
        let received = self.transfer(Hook::Read, [descriptor, buffer, length], failed, None);

        let ([before, address, length], repeat) = self.for_each_buffer([list, count], end);
        let left = self.binary(Op::Sub, received, before);
        let length = self.min_unsigned(length, left);
        self.consume(address, length, |this, [address, _, done]| {
            let position = this.binary(Op::Add, before, done);
            let position = this.binary_with(Op::And, position, (SCATTERED_BYTES - 1).into());
            let pointer = this.index(buffer, position, 1);
            let byte = this.load(Type::I32, Access::new(Space::Indirect, 1, 0), pointer);
            this.put(address, 0, 1, byte);
            this.i32(1)
        });
        let delivered = self.binary(Op::Add, before, length);
        // The input may have overwritten the rest of the list.
        let is_done = self.binary(Op::Eq, delivered, received);
        self.jump_if(is_done, end, &[delivered]);
        repeat(self, delivered);

        let [failure] = self.enter(failed);
        // The buffer would move with its caller's frame, so that must suspend the call.
        if self.plan.config.suspends {
            let is_asked = self.is_error(failure, SUSPENDED);
            self.return_if(is_asked, &[failure]);
        }
        let (zero, errno) = (self.i32(0), self.errno_of(failure));
        let negated = self.binary(Op::Sub, zero, errno);
        self.ret(&[negated]);
        let [delivered] = self.enter(end);
        self.ret(&[delivered]);
    }
}
