//! The ways into an instance, and the direct ABI's way out of one on a trap.

use planish_ir::{Args, Declaration, FuncId, Linkage, Op, Program, Space, Trap, TrapExit, Type, Value};

use super::c_form::CForm;
use super::{boxed_signature, c_declaration, c_signature, instance_params};
use crate::emit::{CallKind, Emitter};
use crate::plan::Plan;
use crate::{Abi, Interface};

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

fn spin(emit: &mut Emitter) {
    let forever = emit.function.add_block(&[]);
    emit.jump(forever, &[]);
    emit.block = forever;
    emit.jump(forever, &[]);
}

/// Makes traps call the handler. As that may jump out of the call, the stack limit is put back first.
pub fn define_trap_exit(plan: &Plan, program: &mut Program) {
    let declare = |name, linkage| c_declaration(plan, name, c_signature(vec![Type::I32], vec![]), linkage);
    let default = plan.function(&[Type::I32], |emit, _| spin(emit));
    let handler = program.define(declare(Interface::TRAP_HANDLER.to_owned(), Linkage::Weak), default);
    let exit = match plan.layout.stack_limit.zip(plan.layout.outer_stack_limit) {
        None => handler,
        Some((limit, outer_limit)) => {
            let body = plan.function(&[Type::I32], |emit, code| {
                let found = emit.load_field(emit.pointer, outer_limit);
                emit.store_field(limit, found);
                emit.call(Op::Call(handler), code, &[]);
                spin(emit);
            });
            program.define(declare(plan.config.local_name("trap"), Linkage::Local), body)
        }
    };
    program.trap_exit = TrapExit::Call(exit);
}
