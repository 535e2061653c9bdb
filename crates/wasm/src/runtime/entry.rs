//! The ways into an instance.

use planish_ir::{Args, DataId, Declaration, FuncId, Linkage, Op, Program, Space, Symbol, Trap, Type, Value};

use super::c_form::CForm;
use super::{c_declaration, c_signature, instance_params};
use crate::Abi;
use crate::emit::{CallKind, Emitter};
use crate::plan::routines::Service;
use crate::plan::{Helper, Plan, function_id};

/// Defines the C function through which the host calls `function`.
pub fn define_plain(plan: &Plan, program: &mut Program, function: u32, name: String, linkage: Linkage) -> FuncId {
    let form = CForm::new(plan, function);
    let catches = plan.config.abi == Abi::Instance;
    keep_out_of_entry(plan, program, function);
    let body = plan.function(&form.signature.params, |emit, params| {
        let params = form.receive(emit, params);
        let params = &params[instance_params(plan).len()..];
        let (args, pointers) = params.split_at(plan.module.function_type(function).params.len());
        let mut results = enter(emit, function, args, |emit, mut results| {
            if form.result_pointers {
                for (&pointer, result) in pointers.iter().zip(results.drain(..)) {
                    // A `planish_v128` is bytes, so it may lie at any address, as guest data does.
                    let space = if emit.function.ty(result) == Type::V128 { Space::Linear } else { Space::Indirect };
                    emit.store_at(space, pointer, 0, result);
                }
            }
            results
        });
        results.extend(catches.then(|| emit.i32(0)));
        emit.ret(&results);
    });
    let id = program.define(Declaration { catches, ..c_declaration(plan, name, form.signature, linkage) }, body);
    (program.pointers[id], program.funcrefs[id]) = (form.buffers, form.funcrefs);
    id
}

/// Defines the entry through which another instance, or a host that knows no signatures, calls `function`.
pub fn define_boxed(plan: &Plan, program: &mut Program, function: u32, name: String, linkage: Linkage) -> FuncId {
    let signature = c_signature(vec![plan.config.target.word; 2], vec![Type::I32]);
    let ty = plan.module.functions[function as usize];
    keep_out_of_entry(plan, program, function);
    let body = plan.function(&signature.params, |emit, params| {
        let (slots, layout) = (params[1], plan.slots(ty));
        let args = emit.load_slots(slots, &layout.params, &plan.config.lower_all(&plan.module.ty(ty).params));
        enter(emit, function, &args, |emit, results| {
            emit.store_slots(slots, &layout.results, &results);
            Args::new()
        });
        let no_trap = emit.i32(0);
        emit.ret(&[no_trap]);
    });
    let catches = plan.config.abi == Abi::Instance;
    let id = program.define(Declaration { catches, ..c_declaration(plan, name, signature, linkage) }, body);
    program.pointers[id] = vec![plan.slots_pointer(ty, 1)];
    id
}

/// Defines a no-op entry for the initializer export, which `NAME_init` has already run.
pub fn define_no_op(plan: &Plan, program: &mut Program, name: String) {
    let signature = c_signature(instance_params(plan), vec![Type::I32]);
    let body = plan.function(&signature.params, |emit, _| {
        let no_trap = emit.i32(0);
        emit.ret(&[no_trap]);
    });
    program.define(c_declaration(plan, name, signature, Linkage::Exported), body);
}

fn checks_thread(plan: &Plan, function: u32) -> bool {
    plan.layout.thread.is_some() && plan.recursion.is_deep(function)
}

/// An entry allocates its frame before it checks the thread's stack, so `function` must not be inlined into it.
fn keep_out_of_entry(plan: &Plan, program: &mut Program, function: u32) {
    if let Some(body) = &mut program.bodies[function_id(function)] {
        body.is_never_inlined |= checks_thread(plan, function);
    }
}

/// Calls `function` from outside. `deliver` stores the results that go through memory, and is given them while the
/// guest's float modes are still in force.
fn enter(emit: &mut Emitter, function: u32, args: &[Value], deliver: impl FnOnce(&mut Emitter, Args) -> Args) -> Args {
    let plan = emit.plan;
    emit.save_guest_stack();
    emit.poll_stop();
    let found = set_stack_limit(emit, function);
    let switch_modes = |emit: &mut Emitter, helper| {
        if plan.recursion.needs_float_modes(function) {
            emit.switch_float_modes(helper);
        }
    };
    switch_modes(emit, Helper::EnterFloatModes);
    let results = emit.call_function(CallKind::Plain, function, args);
    let results = deliver(emit, results);
    switch_modes(emit, Helper::LeaveFloatModes);
    // Under the instance ABI the entry catches traps, and so restores the limit without this.
    if let (Some((field, found)), Abi::Direct) = (plan.layout.stack_limit.zip(found), plan.config.abi) {
        emit.store_field(field, found);
    }
    results
}

/// Puts a limit on the native stack in force, if `function` needs one. Gives the limit to put back afterward.
///
/// In a module that can be re-entered, the limit is 0 while no call is running. A nested call never lowers it, so all
/// calls on one stack share the outermost call's limit.
fn set_stack_limit(emit: &mut Emitter, function: u32) -> Option<Value> {
    let (plan, pointer) = (emit.plan, emit.pointer);
    let thread = checks_thread(plan, function).then(|| emit.call_helper(Helper::ThreadStackLimit, &[], &[pointer])[0]);
    let field = plan.layout.stack_limit.filter(|_| plan.recursion.is_unbounded(function))?;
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
    emit.when(is_too_low, |emit| {
        let own = emit.binary(Op::Sub, top, budget);
        emit.store_field(field, own);
    });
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
