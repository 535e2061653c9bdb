//! The ways into an instance.

use planish_ir::{Args, Declaration, FuncId, Linkage, Op, Program, Space, Trap, Type, Value};

use super::c_form::CForm;
use super::{boxed_signature, c_declaration, instance_params};
use crate::Abi;
use crate::emit::{CallKind, Emitter};
use crate::plan::Plan;

/// Defines the C function through which the host calls `function`.
pub fn define_plain(plan: &Plan, program: &mut Program, function: u32, name: String, linkage: Linkage) -> FuncId {
    let form = CForm::new(plan, function);
    let catches = plan.config.abi == Abi::Instance;
    let body = plan.function(&form.signature.params, |emit, params| {
        let params = form.receive(emit, params);
        let params = &params[instance_params(plan).len()..];
        let (args, pointers) = params.split_at(plan.module.function_type(function).params.len());
        let mut results = enter(emit, function, args);
        if form.result_pointers {
            for (&pointer, result) in pointers.iter().zip(results.drain(..)) {
                // A `planish_v128` is bytes, so it may lie at any address, as guest data does.
                let space = if emit.function.ty(result) == Type::V128 { Space::Linear } else { Space::Indirect };
                emit.store_at(space, pointer, 0, result);
            }
        }
        results.extend(catches.then(|| emit.i32(0)));
        emit.ret(&results);
    });
    program.define(Declaration { catches, ..c_declaration(plan, name, form.signature, linkage) }, body)
}

/// Defines the entry through which another instance, or a host that knows no signatures, calls `function`.
pub fn define_boxed(plan: &Plan, program: &mut Program, function: u32, name: String, linkage: Linkage) -> FuncId {
    let signature = boxed_signature(plan);
    let body = plan.function(&signature.params, |emit, params| {
        let slots = params[1];
        let args = emit.load_slots(slots, &plan.config.lower_all(&plan.module.function_type(function).params));
        let results = enter(emit, function, &args);
        emit.store_slots(slots, &results);
        let no_trap = emit.i32(0);
        emit.ret(&[no_trap]);
    });
    let catches = plan.config.abi == Abi::Instance;
    program.define(Declaration { catches, ..c_declaration(plan, name, signature, linkage) }, body)
}

/// Calls `function` from outside, with a stack limit in force if it needs one.
///
/// Where the module can be re-entered, the limit is 0 while no call is under way. The outermost entry sets
/// it, and the others share it.
fn enter(emit: &mut Emitter, function: u32, args: &[Value]) -> Args {
    let (plan, pointer) = (emit.plan, emit.pointer);
    emit.note_guest_stack();
    emit.heed_stop();
    let Some(field) = plan.layout.stack_limit.filter(|_| plan.recursion.is_unbounded(function)) else {
        return emit.call_function(CallKind::Plain, function, args);
    };
    let top = emit.inst(Op::StackPointer, pointer, &[]);
    let (budget, lowest) = (emit.word(plan.config.stack_limit.into()), emit.word(1));
    let (fits, below) = (emit.binary(Op::LtU, budget, top), emit.binary(Op::Sub, top, budget));
    let fresh = emit.select(fits, below, lowest);
    if !plan.recursion.reentrant {
        emit.store_field(field, fresh);
        return emit.call_function(CallKind::Plain, function, args);
    }
    let found = emit.load_field(pointer, field);
    let exhausted = emit.binary(Op::LtU, top, found);
    emit.trap_if(exhausted, Trap::StackExhausted);
    let is_outermost = emit.binary_with(Op::Eq, found, 0);
    let limit = emit.select(is_outermost, fresh, found);
    emit.store_field(field, limit);
    let results = emit.call_function(CallKind::Plain, function, args);
    // A function that catches puts the limit back by itself.
    if plan.config.abi == Abi::Direct {
        emit.store_field(field, found);
    }
    results
}
