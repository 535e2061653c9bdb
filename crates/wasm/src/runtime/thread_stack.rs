//! Keeps recursion within the stack of the running Linux thread.
//!
//! Asking the C library for that stack is slow, so an instance remembers the answer for the last thread that called
//! it. Only the stack's lowest address matters. A fiber's stack lies below that, and is then left to the limit that was
//! compiled in, or else above it, and then has the limit in its own bounds anyway.

use planish_ir::{DataId, Edge, Op, Space, Symbol, Type, Value};

use crate::emit::Emitter;
use crate::linux::{
    AT_EXECFN, PATH_TO_STACK_TOP, RLIMIT_BYTES, RLIMIT_STACK, THREAD_ATTRIBUTES_BYTES, THREAD_CLOCK_KIND,
};
use crate::plan::libc::Libc;

/// A quarter of what is left of the stack is kept for imports and signal handlers.
const HOST_SHARE_BITS: u64 = 2;

/// The body of [`crate::plan::Helper::ThreadStackLimit`]. `overshoot` is [`planish_ir::Program::stack_overshoot`].
pub fn limit_body(emit: &mut Emitter, top: Value, overshoot: DataId) {
    let fields = emit.plan.layout.thread.expect("the helper exists only where there are the fields");
    let (answer, zero) = (emit.frame(RLIMIT_BYTES + THREAD_ATTRIBUTES_BYTES), emit.word(0));
    let thread = emit.call_libc(Libc::ThreadSelf, &[]);
    emit.store_at(Space::Indirect, answer, 0, zero);
    emit.call_libc(Libc::ThreadClock, &[thread, answer]);
    let clock = emit.load_at(Space::Indirect, Type::I32, answer, 0);
    let (last_thread, last_clock) =
        (emit.load_field(Type::I64, fields.handle), emit.load_field(Type::I32, fields.clock));
    let differences = [(thread, last_thread), (clock, last_clock)].map(|(now, last)| emit.binary(Op::Ne, now, last));
    let is_new = emit.binary(Op::Or, differences[0], differences[1]);
    emit.seldom(is_new, |emit| {
        let floor = find_floor(emit, thread, clock, answer);
        emit.store_field(fields.handle, thread);
        emit.store_field(fields.clock, clock);
        emit.store_field(fields.stack_floor, floor);
    });

    let floor = emit.load_field(Type::I64, fields.stack_floor);
    let (is_unknown, is_elsewhere) = (emit.binary_with(Op::Eq, floor, 0), emit.binary(Op::LtU, top, floor));
    let is_no_bound = emit.binary(Op::Or, is_unknown, is_elsewhere);
    emit.return_if(is_no_bound, &[zero]);
    // As constant data it would be read at compile time, before the back end has written it.
    let overshoot = emit.address(Symbol::Data(overshoot));
    let overshoot = emit.load_at(Space::Indirect, Type::I32, overshoot, 0);
    let (overshoot, room) = (emit.widen(overshoot), emit.binary(Op::Sub, top, floor));
    let host_share = emit.binary_with(Op::ShrU, room, HOST_SHARE_BITS);
    let kept = emit.binary(Op::Add, overshoot, host_share);
    let limit = emit.binary(Op::Add, floor, kept);
    emit.ret(&[limit]);
}

/// The lowest address of the thread's stack, or 0.
fn find_floor(emit: &mut Emitter, thread: Value, clock: Value, answer: Value) -> Value {
    let (found, zero) = (emit.function.add_block(&[Type::I64]), emit.word(0));
    let process = emit.call_libc(Libc::Getpid, &[]);
    let inverted = emit.binary_with(Op::Xor, process, u32::MAX.into());
    let shifted = emit.binary_with(Op::Shl, inverted, 3);
    let first_clock = emit.binary_with(Op::Or, shifted, THREAD_CLOCK_KIND.into());
    let is_first = emit.binary(Op::Eq, clock, first_clock);

    // For the first thread glibc would read all of /proc/self/maps, and musl gives only what is mapped so far.
    let first = emit.cold_block(&[], |emit, _| {
        let (resource, kind) = (emit.i32(RLIMIT_STACK), emit.word(AT_EXECFN));
        let failed = emit.call_libc(Libc::Getrlimit, &[resource, answer]);
        emit.leave_if(failed, Edge::new(found, &[zero]));
        let (bytes, path) =
            (emit.load_at(Space::Indirect, Type::I64, answer, 0), emit.call_libc(Libc::Getauxval, &[kind]));
        let is_unlimited = emit.binary(Op::LeU, path, bytes);
        emit.leave_if(is_unlimited, Edge::new(found, &[zero]));
        let top = emit.binary_with(Op::Add, path, PATH_TO_STACK_TOP);
        let floor = emit.binary(Op::Sub, top, bytes);
        emit.jump(found, &[floor]);
    });
    emit.leave_if(is_first, Edge::new(first, &[]));

    let [size, attributes] = [8, RLIMIT_BYTES].map(|offset| emit.binary_with(Op::Add, answer, offset.into()));
    let failed = emit.call_libc(Libc::ThreadAttributes, &[thread, attributes]);
    emit.leave_if(failed, Edge::new(found, &[zero]));
    emit.store_at(Space::Indirect, answer, 0, zero);
    emit.call_libc(Libc::AttributesStack, &[attributes, answer, size]);
    emit.call_libc(Libc::AttributesDestroy, &[attributes]);
    let floor = emit.load_at(Space::Indirect, Type::I64, answer, 0);
    emit.jump(found, &[floor]);
    emit.block = found;
    emit.function.blocks[found].params[0]
}
