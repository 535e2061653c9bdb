//! Calls that are suspended. [`planish_ir::Suspension`] says how their frames are kept.
//!
//! A call leaves as by a trap, so the guest's stack pointer and the host's float modes are put back at once. To cancel it is
//! then only to forget its frames. An instance has room for one call, so it refuses others meanwhile, and only a call that
//! the host has made from outside all the instance's imports can be suspended.

use planish_ir::{Block, Declaration, Edge, Exit, Field, FuncId, Function, Op, Program, Suspension, Terminator, Trap};
use planish_ir::{Type, Value};

use super::stack_limit;
use crate::emit::Emitter;
use crate::module::Item;
use crate::plan::layout::{GlobalHome, SuspensionFields, unwind_field};
use crate::plan::{Helper, Plan};

pub fn declare(plan: &Plan, program: &mut Program) {
    let Some(&suspend) = plan.helpers.get(&Helper::Suspend) else { return };
    let mut routine = |name: &str, results| {
        let id = program.declarations.push(Declaration::private(format!("planish.{name}"), vec![], results));
        program.routine_frames[id] = 2 * plan.config.target.word.bytes();
        id
    };
    let (capture, restore) = (routine("capture", vec![plan.config.target.word]), routine("restore", vec![]));
    let shared = (0..).zip(&plan.layout.globals).filter_map(|(index, &home)| match home {
        GlobalHome::Field(offset) if plan.module.exported.contains(&Item::Global(index)) => {
            Some(Field::new(offset, plan.config.lower(plan.module.globals[index as usize].ty.value)))
        }
        GlobalHome::Field(_) | GlobalHome::Constant(_) | GlobalHome::Imported => None,
    });
    let shared_fields = shared.collect();
    program.runtime.suspension =
        Some(Suspension { suspend, capture, restore, entry_bodies: Vec::new(), shared_fields });
}

/// Whether a call of the function may come to an import or to a charge of fuel, in an instance that can then suspend it.
pub fn may_suspend(plan: &Plan, function: u32) -> bool {
    let leaves = plan.recursion.reentrant && plan.recursion.is_unbounded(function);
    plan.config.suspends && (leaves || plan.layout.fuel.is_some())
}

/// Defines the private function that does an entry's work. The entry's own frame is not among those that are kept.
pub fn define_entry_body(program: &mut Program, name: String, params: Vec<Type>, mut body: Function) -> FuncId {
    body.is_never_inlined = true;
    let id = program.define(Declaration::private(name, params, vec![]), body);
    program.runtime.suspension.iter_mut().for_each(|suspension| suspension.entry_bodies.push(id));
    id
}

/// Drops any suspended call, whatever the instance's storage holds.
pub fn reset(emit: &mut Emitter) {
    let Some(SuspensionFields { length, room, .. }) = emit.plan.layout.suspension else { return };
    let layout = &emit.plan.layout;
    let (zero, end) = (emit.word(0), emit.state_address((layout.bytes - layout.context).cast_signed()));
    emit.store_field(length, zero);
    emit.store_field(room, end);
}

/// The bytes of the suspended call's frames, which are 0 if there is none.
pub fn saved_bytes(emit: &mut Emitter) -> Option<Value> {
    emit.plan.layout.suspension.map(|fields| emit.load_field(emit.pointer, fields.length))
}

pub fn is_suspended(emit: &mut Emitter) -> Option<Value> {
    saved_bytes(emit).map(|bytes| emit.binary_with(Op::Ne, bytes, 0))
}

/// Notes whether this entry's call `may_be_suspended`, unless another call is running. It must come before the entry sets
/// the stack limit, which is 0 only between calls.
pub fn note_outermost(emit: &mut Emitter, may_be_suspended: bool) {
    let (plan, pointer) = (emit.plan, emit.pointer);
    let Some(field) = plan.layout.suspension.and_then(|fields| fields.outermost) else { return };
    let note = |emit: &mut Emitter| {
        let unwind = unwind_field(plan.config).offset;
        let frame = if may_be_suspended { emit.load_field(pointer, unwind) } else { emit.word(0) };
        emit.store_field(field, frame);
    };
    let Some(limit) = plan.layout.stack_limit.filter(|_| plan.recursion.reentrant) else { return note(emit) };
    let limit = emit.load_field(pointer, limit);
    let is_idle = emit.binary_with(Op::Eq, limit, 0);
    emit.when(is_idle, note);
}

/// The body of [`Helper::Suspend`].
pub fn suspend_body(emit: &mut Emitter, program: &Program, code: Value) {
    let (plan, pointer) = (emit.plan, emit.pointer);
    let (Some(fields), Some(Suspension { capture, .. })) = (plan.layout.suspension, &program.runtime.suspension) else {
        unreachable!("the helper exists only where calls can be suspended")
    };
    if let Some(outermost) = fields.outermost {
        let [own, allowed] = [unwind_field(plan.config).offset, outermost].map(|it| emit.load_field(pointer, it));
        let is_for_fuel = emit.binary_with(Op::Eq, code, Trap::OutOfFuel.code().into());
        let (is_nested, cannot) = (emit.binary(Op::Ne, own, allowed), emit.i32(Trap::CannotSuspend.code()));
        let trap = emit.select(is_for_fuel, code, cannot);
        emit.return_if(is_nested, &[trap]);
    }
    fields.reason.into_iter().for_each(|reason| emit.store_field(reason, code));
    let guest_stack = plan.layout.restored.map(|restored| (restored.global, emit.global_get(restored.global)));
    let is_leaving = emit.call(Op::Call(*capture), &[], &[pointer])[0];
    let is_leaving = emit.narrow(is_leaving);
    let leave = emit.cold_block(&[], |emit, _| {
        stack_limit::note_needed_stack(emit);
        emit.end(Terminator::new(Exit::Raise, &[code], []));
    });
    emit.leave_if(is_leaving, Edge::new(leave, &[]));

    guest_stack.into_iter().for_each(|(global, top)| emit.global_set(global, top));
    if plan.layout.fuel.is_some() {
        let (stop, stopped) = (emit.is_stopped(), emit.i32(Trap::Stopped.code()));
        emit.return_if(stop, &[stopped]);
    }
    let no_trap = emit.i32(0);
    emit.ret(&[no_trap]);
}

/// Starts the code that is run again when the host has said "not yet", if calls can be suspended.
pub fn start_attempt(emit: &mut Emitter) -> Option<Block> {
    let attempt = emit.plan.config.suspends.then(|| emit.function.add_block(&[]))?;
    emit.jump(attempt, &[]);
    emit.block = attempt;
    Some(attempt)
}

/// Ends the block: suspends the call, and then makes the attempt again.
pub fn suspend_and_retry(emit: &mut Emitter, attempt: Block) {
    let code = emit.i32(Trap::Suspended.code());
    let trap = emit.call_helper(Helper::Suspend, &[code], &[Type::I32])[0];
    emit.raise_if_trapped(trap);
    emit.jump(attempt, &[]);
}
