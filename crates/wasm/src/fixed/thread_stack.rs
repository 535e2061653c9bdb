//! Keeps recursion within the stack of the running Linux thread.
//!
//! Asking the C library for a thread's stack is slow, so an instance caches the answer for the last calling thread.
//! Only the stack's lowest address, its floor, matters. On a fiber only the compiled-in budget applies: a stack below
//! the floor gets no limit from here, and for a stack above the thread's the floor is too low to matter.

use planish_ir::{Edge, Op, Space, Type, Value};

use super::libc::Libc;
use super::unit::Writer;
use crate::linux::{
    AT_EXECFN, PATH_TO_STACK_TOP, RLIMIT_BYTES, RLIMIT_STACK, THREAD_ATTRIBUTES_BYTES, THREAD_CLOCK_KIND,
};
use crate::plan::descriptor::thread::{CLOCK, HANDLE, STACK_FLOOR};

/// A quarter of what is left of the stack is kept for imports and signal handlers.
const HOST_SHARE_BITS: u64 = 2;

/// The running stack counts as the main thread's only within this distance of that stack's top.
const FIRST_STACK_REACH: u64 = 1 << 30;

/// The body of [`super::Routine::StackLimit`]. The figures are those of [`planish_ir::NativeStack::figures`].
pub fn limit(emit: &mut Writer, [cache, overshoot, unchecked]: [Value; 3]) {
    let (answer, zero) = (emit.frame(RLIMIT_BYTES + THREAD_ATTRIBUTES_BYTES), emit.word(0));
    let top = answer;
    let thread = emit.call_libc(Libc::ThreadSelf, &[]);
    emit.store_at(Space::Indirect, answer, 0, zero);
    emit.call_libc(Libc::ThreadClock, &[thread, answer]);
    let clock = emit.load_at(Space::Indirect, Type::I32, answer, 0);
    let (last_thread, last_clock) = (
        emit.load_at(Space::Indirect, Type::I64, cache, HANDLE),
        emit.load_at(Space::Indirect, Type::I32, cache, CLOCK),
    );
    let differences = [(thread, last_thread), (clock, last_clock)].map(|(now, last)| emit.binary(Op::Ne, now, last));
    let is_new = emit.binary(Op::Or, differences[0], differences[1]);
    emit.when_unlikely(is_new, |emit| {
        let floor = find_floor(emit, thread, clock, answer);
        emit.store_at(Space::Indirect, cache, HANDLE, thread);
        emit.store_at(Space::Indirect, cache, CLOCK, clock);
        emit.store_at(Space::Indirect, cache, STACK_FLOOR, floor);
    });

    let floor = emit.load_at(Space::Indirect, Type::I64, cache, STACK_FLOOR);
    let (is_unknown, is_elsewhere) = (emit.binary_with(Op::Eq, floor, 0), emit.binary(Op::LtU, top, floor));
    let is_no_bound = emit.binary(Op::Or, is_unknown, is_elsewhere);
    emit.return_if(is_no_bound, &[zero]);
    let room = emit.binary(Op::Sub, top, floor);
    let is_too_small = emit.binary(Op::LtU, room, unchecked);
    emit.return_word_if(is_too_small, u64::MAX);
    let host_share = emit.binary_with(Op::ShrU, room, HOST_SHARE_BITS);
    let kept = emit.binary(Op::Add, overshoot, host_share);
    let limit = emit.binary(Op::Add, floor, kept);
    emit.ret(&[limit]);
}

/// The lowest address of the thread's stack, or 0. `answer` is a buffer on the running stack.
fn find_floor(emit: &mut Writer, thread: Value, clock: Value, answer: Value) -> Value {
    let [found, ask] = [(); 2].map(|()| emit.function.add_block(&[Type::I64]));
    let (zero, process) = (emit.word(0), emit.call_libc(Libc::Getpid, &[]));
    let inverted = emit.binary_with(Op::Xor, process, u32::MAX.into());
    let shifted = emit.binary_with(Op::Shl, inverted, 3);
    let first_clock = emit.binary_with(Op::Or, shifted, THREAD_CLOCK_KIND.into());
    let is_first = emit.binary(Op::Eq, clock, first_clock);
    emit.continue_if(is_first, Edge::new(ask, &[zero]));

    // For the first thread glibc would read all of /proc/self/maps, and musl gives only what is mapped so far.
    let (resource, kind) = (emit.i32(RLIMIT_STACK), emit.word(AT_EXECFN));
    let failed = emit.call_libc(Libc::Getrlimit, &[resource, answer]);
    emit.leave_if(failed, Edge::new(found, &[zero]));
    let (bytes, path) = (emit.load_at(Space::Indirect, Type::I64, answer, 0), emit.call_libc(Libc::Getauxval, &[kind]));
    let top = emit.binary_with(Op::Add, path, PATH_TO_STACK_TOP);
    let (floor, depth) = (emit.saturating_sub(top, bytes), emit.binary(Op::Sub, top, answer));
    let reach = emit.word(FIRST_STACK_REACH);
    let reach = emit.min_unsigned(bytes, reach);
    let is_on_it = emit.binary(Op::LtU, depth, reach);
    emit.leave_if(is_on_it, Edge::new(found, &[floor]));
    // This is a fiber, or the child of another thread's fork, which goes on with that thread's stack.
    emit.jump(ask, &[floor]);

    emit.block = ask;
    let first_floor = emit.function.blocks[ask].params[0];
    let [size, attributes] = [8, RLIMIT_BYTES].map(|offset| emit.binary_with(Op::Add, answer, offset.into()));
    let failed = emit.call_libc(Libc::ThreadAttributes, &[thread, attributes]);
    emit.leave_if(failed, Edge::new(found, &[first_floor]));
    [0, 8].into_iter().for_each(|offset| emit.store_at(Space::Indirect, answer, offset, zero));
    emit.call_libc(Libc::AttributesStack, &[attributes, answer, size]);
    emit.call_libc(Libc::AttributesDestroy, &[attributes]);
    let [floor, size] = [0, 8].map(|offset| emit.load_at(Space::Indirect, Type::I64, answer, offset));
    let height = emit.binary(Op::Sub, answer, floor);
    let is_elsewhere = emit.binary(Op::LeU, size, height);
    let is_first_on_fiber = emit.binary(Op::And, is_first, is_elsewhere);
    let floor = emit.select(is_first_on_fiber, first_floor, floor);
    emit.jump(found, &[floor]);
    emit.block = found;
    emit.function.blocks[found].params[0]
}
