//! A program's arguments, variables, random bytes and end.

use planish_ir::{Block, Op, Terminator, Trap, Value};

use super::writer::{MOST_BYTES, Writer};
use crate::emit::Intent;
use crate::wasi::{Hook, errno};

/// By WASI's numbers, the signals whose default action is none, and those that stop a process.
const IGNORED_SIGNALS: u32 = 1 | 1 << 13 | 1 << 16 | 1 << 17 | 1 << 22 | 1 << 27;
const STOPPING_SIGNALS: u32 = 15 << 18;
const LAST_SIGNAL: u32 = 30;
/// Linux has one more signal, after this one.
const LAST_SIGNAL_AS_ON_LINUX: u32 = 15;

impl Writer<'_, '_, '_> {
    /// The bytes of a string, with its NUL, for a unit of fuel. Goes to `end` if there is no such string.
    fn string_size(&mut self, hook: Hook, index: Value, end: Block) -> Value {
        let (null, zero) = (self.word(0), self.i32(0));
        let size = self.call_hook(hook, &[index, null, zero, zero]);
        let is_absent = self.binary_with(Op::LeS, size, 0);
        self.jump_if(is_absent, end, &[]);
        self.charge();
        size
    }

    pub fn count_strings(&mut self, hook: Hook, [count_address, size_address]: [Value; 2]) {
        let (zero, end) = (self.i32(0), self.function.add_block(&[]));
        let (header, [count, total]) = self.start_loop([zero, zero]);
        let size = self.string_size(hook, count, end);
        let (next, sum) = (self.binary_with(Op::Add, count, 1), self.binary(Op::Add, total, size));
        let is_too_long = self.exceeds(sum, MOST_BYTES);
        self.give_if(is_too_long, errno::TOO_BIG);
        self.jump(header, &[next, sum]);
        self.block = end;
        self.put(count_address, 0, 4, count);
        self.put(size_address, 0, 4, total);
        self.give(errno::SUCCESS);
    }

    pub fn copy_strings(&mut self, hook: Hook, [pointers, text]: [Value; 2]) {
        let (zero, end) = (self.i32(0), self.function.add_block(&[]));
        let (header, [index, total]) = self.start_loop([zero, zero]);
        let size = self.string_size(hook, index, end);
        let (next, sum) = (self.binary_with(Op::Add, index, 1), self.binary(Op::Add, total, size));
        let is_too_long = self.exceeds(sum, MOST_BYTES);
        self.give_if(is_too_long, errno::TOO_BIG);
        // Each array is checked from its start, so no address wraps.
        let pointer_bytes = self.binary_with(Op::Shl, next, 2);
        self.check(pointers, pointer_bytes);
        self.check(text, sum);
        let (offset, start) = (self.binary_with(Op::Shl, index, 2), self.binary(Op::Add, text, total));
        let (pointer, length) = (self.binary(Op::Add, pointers, offset), self.binary_with(Op::Sub, size, 1));
        self.put(pointer, 0, 4, start);
        self.consume(start, length, |this, [address, length, done]| {
            let piece = this.piece(address, length, Intent::Write);
            this.call_hook(hook, &[index, piece.pointer, piece.length, done]);
            piece.length
        });
        let last = self.binary(Op::Add, start, length);
        self.put(last, 0, 1, zero);
        self.jump(header, &[next, sum]);
        self.block = end;
        self.give(errno::SUCCESS);
    }

    /// A hook that gives 0 has filled all that it was offered. One that gives a lesser count is asked for the rest.
    pub fn random(&mut self, [address, length]: [Value; 2]) {
        self.check(address, length);
        self.consume(address, length, |this, [address, length, _]| {
            let length = this.at_most(length, MOST_BYTES);
            let attempt = this.start_attempt();
            let piece = this.piece(address, length, Intent::Write);
            let count = this.call_hook(Hook::Random, &[piece.pointer, piece.length]);
            this.retry_if_asked(count, attempt);
            let is_no_count = this.binary(Op::LtU, piece.length, count);
            this.fail_if(is_no_count, count);
            this.select(count, count, piece.length)
        });
        self.give(errno::SUCCESS);
    }

    pub fn exit(&mut self, status: Value) {
        let field = self.plan.layout.exit_status.expect("a module that can exit has the field");
        self.store_field(field, status);
        self.end(Terminator::trap(Trap::Exit));
    }

    /// Takes the signal's default action on the guest alone. The status is the one that a shell on Linux shows.
    pub fn raise(&mut self, signal: Value) {
        let is_unknown = self.exceeds(signal, LAST_SIGNAL);
        self.give_if(is_unknown, errno::INVAL);
        for (set, errno) in [(STOPPING_SIGNALS, errno::NOTSUP), (IGNORED_SIGNALS, errno::SUCCESS)] {
            let set = self.i32(set);
            let shifted = self.binary(Op::ShrU, set, signal);
            let is_member = self.binary_with(Op::And, shifted, 1);
            self.give_if(is_member, errno);
        }
        let (is_later, status) =
            (self.exceeds(signal, LAST_SIGNAL_AS_ON_LINUX), self.binary_with(Op::Add, signal, 128));
        let status = self.binary(Op::Add, status, is_later);
        self.exit(status);
    }
}
