//! `poll_oneoff`. Each round examines every subscription, at a unit of fuel each. If none has an event, it sleeps until
//! the first may.

use planish_ir::{Block, Edge, Op, Type, Value};

use super::clocks::{LAST_CLOCK, MONOTONIC};
use super::writer::Writer;
use crate::wasi::{Hook, errno};

/// As in `planish run` on the host. It keeps the lengths of the arrays from wrapping.
const MOST_SUBSCRIPTIONS: u32 = 1 << 17;

/// The nanoseconds between two looks at a stream that is not ready.
const STREAM_INTERVAL: u64 = 1_000_000;

/// The offsets in a `subscription`.
const TAG: u32 = 8;
const SUBJECT: u32 = 16;
const TIMEOUT: u32 = 24;
const CLOCK_FLAGS: u32 = 40;
const SUBSCRIPTION_BYTES: u32 = 48;
const EVENT_BYTES: u32 = 32;

/// The last tag. A clock's is 0, and reading's 1.
const WRITE_TAG: u32 = 2;
const ABSOLUTE: u32 = 1;

/// Where the examination of a subscription goes on.
#[derive(Clone, Copy)]
struct Verdicts {
    /// `(errno, bytes, has hung up)`
    event: Block,
    /// `(nanoseconds, is for a stream)`
    wait: Block,
}

impl Writer<'_, '_, '_> {
    pub fn poll(&mut self, [subscriptions, events, count, result]: [Value; 4]) {
        use Type::{I32, I64};
        let last = self.binary_with(Op::Sub, count, 1);
        let is_invalid = self.exceeds(last, MOST_SUBSCRIPTIONS - 1);
        self.give_if(is_invalid, errno::INVAL);
        for (address, each) in [(subscriptions, SUBSCRIPTION_BYTES), (events, EVENT_BYTES)] {
            let bytes = self.binary_with(Op::Mul, count, each.into());
            self.check(address, bytes);
        }
        let (zero, word, no_time, forever) =
            (self.i32(0), self.i32(4), self.constant(I64, 0), self.constant(I64, u64::MAX));
        self.check(result, word);

        let (round, [waited]) = self.start_loop([no_time]);
        let (header, [index, filled, shortest, awaits_stream]) = self.start_loop([zero, zero, forever, zero]);
        let (examined, is_more) = (self.function.add_block(&[]), self.binary(Op::Ne, index, count));
        self.continue_if(is_more, Edge::new(examined, &[]));
        self.charge();
        let (subscription, next) =
            (self.element(subscriptions, index, SUBSCRIPTION_BYTES), self.binary_with(Op::Add, index, 1));
        let (tag, subject) = (self.get(subscription, TAG, 1), self.get(subscription, SUBJECT, 4));
        let is_unknown = self.exceeds(tag, WRITE_TAG);
        self.give_if(is_unknown, errno::INVAL);
        let verdicts =
            Verdicts { event: self.function.add_block(&[I32; 3]), wait: self.function.add_block(&[I64, I32]) };
        self.branch(tag, |this| this.examine_stream(subject, tag, verdicts));
        self.examine_clock(subscription, subject, waited, verdicts);

        let [errno, bytes, has_hung_up] = self.enter(verdicts.event);
        let (user_data, ty) = (self.get(subscription, 0, 8), self.binary_with(Op::Shl, tag, 16));
        let (event, outcome) = (self.element(events, filled, EVENT_BYTES), self.binary(Op::Or, errno, ty));
        self.put_fields(event, &[user_data, outcome, bytes, has_hung_up]);
        let one_more = self.binary_with(Op::Add, filled, 1);
        self.jump(header, &[next, one_more, shortest, awaits_stream]);

        let [time, is_for_stream] = self.enter(verdicts.wait);
        let (shorter, awaits) = (self.min_unsigned(shortest, time), self.binary(Op::Or, awaits_stream, is_for_stream));
        self.jump(header, &[next, filled, shorter, awaits]);

        self.block = examined;
        self.branch(filled, |this| {
            this.put(result, 0, 4, filled);
            this.give(errno::SUCCESS);
        });
        let slept = self.sleep(shortest, awaits_stream);
        let waited = self.binary(Op::Add, waited, slept);
        self.jump(round, &[waited]);
    }

    fn element(&mut self, array: Value, index: Value, bytes: u32) -> Value {
        let offset = self.binary_with(Op::Mul, index, bytes.into());
        self.binary(Op::Add, array, offset)
    }

    fn event_if(&mut self, condition: Value, errno: u32, verdicts: Verdicts) {
        let (errno, zero) = (self.i32(errno), self.i32(0));
        self.jump_if(condition, verdicts.event, &[errno, zero, zero]);
    }

    fn event_if_failed(&mut self, result: Value, verdicts: Verdicts) {
        let has_failed = self.has_failed(result);
        self.branch(has_failed, |this| {
            let (errno, zero) = (this.errno_of(result), this.i32(0));
            this.jump(verdicts.event, &[errno, zero, zero]);
        });
    }

    /// A host that cannot poll has streams that always seem ready.
    fn examine_stream(&mut self, fd: Value, tag: Value, verdicts: Verdicts) {
        let descriptor = self.descriptor(fd);
        let is_closed = self.binary_with(Op::Eq, descriptor, 0);
        self.event_if(is_closed, errno::BADF, verdicts);
        // As a pipe's end, a stream is never ready for the other direction.
        let (writes, is_output) = (self.binary_with(Op::Eq, tag, WRITE_TAG.into()), self.is_output(descriptor));
        let (is_reversed, zero) = (self.binary(Op::Ne, writes, is_output), self.i32(0));
        let forever = self.constant(Type::I64, u64::MAX);
        self.jump_if(is_reversed, verdicts.wait, &[forever, zero]);

        let stream = self.stream(descriptor);
        let bytes = self.call_hook(Hook::Poll, &[stream]);
        let (cannot_poll, would_wait) = (self.is_error(bytes, errno::NOSYS), self.is_error(bytes, errno::AGAIN));
        self.event_if(cannot_poll, errno::SUCCESS, verdicts);
        let (interval, one) = (self.constant(Type::I64, STREAM_INTERVAL), self.i32(1));
        self.jump_if(would_wait, verdicts.wait, &[interval, one]);
        self.event_if_failed(bytes, verdicts);
        let has_hung_up = self.binary_with(Op::Eq, bytes, 0);
        self.jump(verdicts.event, &[zero, bytes, has_hung_up]);
    }

    /// A delay is measured by the time that the call has `waited`, so it needs no clock.
    fn examine_clock(&mut self, subscription: Value, clock: Value, waited: Value, verdicts: Verdicts) {
        let (flags, timeout) = (self.get(subscription, CLOCK_FLAGS, 2), self.get(subscription, TIMEOUT, 8));
        for (value, most) in [(clock, LAST_CLOCK), (flags, ABSOLUTE)] {
            let is_unknown = self.exceeds(value, most);
            self.event_if(is_unknown, errno::INVAL, verdicts);
        }
        let known = self.function.add_block(&[Type::I64]);
        self.continue_if(flags, Edge::new(known, &[waited]));
        let [result, now] = self.now(clock);
        self.event_if_failed(result, verdicts);
        self.jump(known, &[now]);

        let [now] = self.enter(known);
        let is_due = self.binary(Op::LeU, timeout, now);
        self.event_if(is_due, errno::SUCCESS, verdicts);
        // A guest that waits takes no processor time.
        let is_processor_time = self.exceeds(clock, MONOTONIC);
        self.event_if(is_processor_time, errno::NOTSUP, verdicts);
        let (left, zero) = (self.binary(Op::Sub, timeout, now), self.i32(0));
        self.jump(verdicts.wait, &[left, zero]);
    }

    /// Gives a time that has surely passed. Short sleeps overrun by much, so those for a stream are timed.
    fn sleep(&mut self, nanoseconds: Value, is_timed: Value) -> Value {
        let before = self.monotonic_or(u64::MAX, is_timed);
        let attempt = self.start_attempt();
        let result = self.call_hook(Hook::Sleep, &[nanoseconds]);
        self.retry_if_asked(result, attempt);
        let has_failed = self.has_failed(result);
        self.fail_if(has_failed, result);
        let after = self.monotonic_or(0, is_timed);
        let measured = self.saturating_sub(after, before);
        self.max_unsigned(nanoseconds, measured)
    }

    /// The monotonic clock, if it `is_wanted` and the host has it.
    fn monotonic_or(&mut self, otherwise: u64, is_wanted: Value) -> Value {
        let (join, otherwise) = (self.function.add_block(&[Type::I64]), self.constant(Type::I64, otherwise));
        self.continue_if(is_wanted, Edge::new(join, &[otherwise]));
        let clock = self.i32(MONOTONIC);
        let [result, now] = self.now(clock);
        let has_failed = self.has_failed(result);
        self.jump_if(has_failed, join, &[otherwise]);
        self.jump(join, &[now]);
        self.enter::<1>(join)[0]
    }
}
