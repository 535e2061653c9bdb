//! The limit that an entry puts on the native stack.

use planish_ir::{DataId, Edge, Op, Space, Symbol, Trap, Type, Value};

use super::suspension;
use crate::emit::Emitter;
use crate::plan::Helper;
use crate::plan::layout::unwind_field;
use crate::plan::routines::Service;

/// The lowest stack limit that is safe on this thread, if the call `is_deep` enough to ask.
pub fn thread_limit(emit: &mut Emitter, is_deep: bool) -> Option<Value> {
    let (asks, pointer) = (is_deep && emit.plan.layout.thread.is_some(), emit.pointer);
    asks.then(|| emit.call_helper(Helper::ThreadStackLimit, &[], &[pointer])[0])
}

/// Puts a limit on the native stack in force, if the call `is_unbounded`. Gives the limit to put back afterward.
///
/// In a module that can be re-entered, the limit is 0 while no call is running. A nested call never lowers it, so all
/// calls on one stack share the outermost call's limit.
pub fn set_stack_limit(emit: &mut Emitter, thread: Option<Value>, is_unbounded: bool) -> Option<Value> {
    let (plan, pointer) = (emit.plan, emit.pointer);
    let field = plan.layout.stack_limit.filter(|_| is_unbounded)?;
    let (top, budget) = (emit.inst(Op::StackPointer, pointer, &[]), emit.word(plan.config.stack_limit.into()));
    // The isolation check follows distances from the stack pointer, and not addresses.
    let available = thread.map_or(top, |thread| emit.saturating_sub(top, thread));
    if !plan.recursion.reentrant {
        let room = emit.min_unsigned(available, budget);
        let limit = emit.binary(Op::Sub, top, room);
        emit.store_field(field, limit);
        return None;
    }
    let found = emit.load_field(pointer, field);
    let exhausted = emit.inst(Op::StackCheck, Type::I32, &[found]);
    emit.trap_if(exhausted, Trap::StackExhausted);
    let room = emit.binary(Op::Sub, top, found);
    let is_too_low = emit.binary(Op::LtU, budget, room);
    let set_own = |emit: &mut Emitter| {
        let own = emit.binary(Op::Sub, top, budget);
        emit.store_field(field, own);
    };
    if plan.config.suspends {
        // A call tells by the limit that it is nested, so that may not stay 0 on a stack at low addresses either.
        let join = emit.function.add_block(&[]);
        let raise = emit.cold_block(&[], |emit, _| {
            let zero = emit.word(0);
            let has_room = emit.binary(Op::LtU, zero, room);
            emit.continue_if(has_room, Edge::new(join, &[]));
            let above = emit.binary_with(Op::Add, found, 1);
            emit.store_field(field, above);
            emit.jump(join, &[]);
        });
        emit.continue_if(is_too_low, Edge::new(raise, &[]));
        set_own(emit);
        emit.jump(join, &[]);
        emit.block = join;
    } else {
        emit.when(is_too_low, set_own);
    }
    if thread.is_some() {
        let limit = emit.load_field(pointer, field);
        let room = emit.binary(Op::Sub, top, limit);
        let is_too_low = emit.binary(Op::LtU, available, room);
        emit.when(is_too_low, |emit| {
            let limit = emit.binary(Op::Sub, top, available);
            emit.store_field(field, limit);
        });
    }
    Some(found)
}

/// The body of [`Helper::ThreadStackLimit`]. `figures` is [`planish_ir::NativeStack::figures`].
pub fn thread_limit_body(emit: &mut Emitter, figures: DataId) {
    // Not `Space::Constant`, or the optimizer would fold the loads before the back end has filled in the table.
    let figures = emit.address(Symbol::Data(figures));
    let figures = [0, 4].map(|offset| {
        let bytes = emit.load_at(Space::Indirect, Type::I32, figures, offset);
        emit.widen(bytes)
    });
    let limit = emit.call_routine(Service::StackLimit, &figures);
    let is_too_small = emit.binary_with(Op::Eq, limit, u64::MAX);
    emit.trap_if(is_too_small, Trap::StackExhausted);
    emit.ret(&[limit]);
}

/// Notes, for [`check_room`], how much stack a call that is being suspended will need.
///
/// Each check that its frames have passed must hold again where they are put. That is so if they lie wholly above the limit,
/// or if the limit is no nearer than it was. With no limit they have passed none.
pub fn note_needed_stack(emit: &mut Emitter) {
    let (layout, pointer) = (&emit.plan.layout, emit.pointer);
    let Some((field, limit)) = layout.suspension.and_then(|it| it.needed_stack).zip(layout.stack_limit) else { return };
    let [frame, limit] = [unwind_field(emit.plan.config).offset, limit].map(|it| emit.load_field(pointer, it));
    let (saved, room) = (suspension::saved_bytes(emit).expect("it is suspended"), emit.saturating_sub(frame, limit));
    let (needed, has_no_limit) = (emit.min_unsigned(saved, room), emit.binary_with(Op::Eq, limit, 0));
    let needed = emit.select(has_no_limit, limit, needed);
    emit.store_field(field, needed);
}

/// Traps unless this thread, whose lowest limit is given, has room for the suspended call.
pub fn check_room(emit: &mut Emitter, limit: Value) {
    let Some(field) = emit.plan.layout.suspension.and_then(|it| it.needed_stack) else { return };
    let pointer = emit.pointer;
    let [frame, needed] = [unwind_field(emit.plan.config).offset, field].map(|it| emit.load_field(pointer, it));
    let available = emit.saturating_sub(frame, limit);
    let is_short = emit.binary(Op::LtU, available, needed);
    let is_suspended = suspension::is_suspended(emit).expect("calls can be suspended");
    emit.when(is_suspended, |emit| emit.trap_if(is_short, Trap::StackExhausted));
}
