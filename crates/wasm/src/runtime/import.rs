//! An imported function is a private one that calls the host's, so callers need not tell the two apart.

use planish_ir::{
    Args, Block, ContextSource, Declaration, Edge, Exit, FuncId, Linkage, Op, Pointee, Pointer, Program, Signature,
    Terminator, Trap, Type, Value,
};

use super::c_form::CForm;
use super::{c_signature, fuel, suspension};
use crate::emit::{CallKind, Emitter};
use crate::plan::unwinding::Callee;
use crate::plan::{Plan, function_id};
use crate::{Abi, Interface, Slots};

pub fn declare_host(program: &mut Program, name: &str, signature: Signature) -> FuncId {
    let (name, context) = (name.to_owned(), ContextSource::Caller);
    program.declarations.push(Declaration { name, signature, linkage: Linkage::Imported, context, catches: false })
}

/// What a function of the host's returns first.
#[derive(Clone, Copy)]
pub enum Returns {
    Value,
    /// A trap's code. If it says "not yet", the call is suspended and then goes on in the block.
    Code(Option<Block>),
}

/// Calls the host, and returns its results but for any code.
pub fn call_host(emit: &mut Emitter, host: FuncId, args: &[Value], results: &[Type], returns: Returns) -> Args {
    let incarnation = emit.incarnation();
    let mut results = fuel::counting_host_call(emit, |emit| emit.call_outside(Op::Call(host), args, results));
    match returns {
        Returns::Value => {}
        Returns::Code(None) => emit.raise_if_failed(results.remove(0), incarnation),
        Returns::Code(Some(attempt)) => {
            let code = results.remove(0);
            let failed = emit.cold_block(&[], |emit, _| {
                emit.unwind_if_thrown(code, incarnation);
                let is_trap = emit.binary_with(Op::Ne, code, Trap::Suspended.code().into());
                let raise = emit.cold_block(&[], |emit, _| emit.end(Terminator::new(Exit::Raise, &[code], [])));
                emit.leave_if(is_trap, Edge::new(raise, &[]));
                emit.check_after_call_outside(incarnation, None);
                suspension::suspend_and_retry(emit, attempt);
            });
            emit.leave_if(code, Edge::new(failed, &[]));
        }
    }
    emit.check_after_call_outside(incarnation, None);
    results
}

pub fn define(plan: &Plan, program: &mut Program, function: u32, c_name: &str) {
    let own = plan.config.signature(plan.module.function_type(function));
    let form = CForm::new(plan, function);
    let host = declare_host(program, c_name, form.signature.clone());
    let instance = (plan.config.abi == Abi::Instance).then_some(Pointer { param: 0, to: Pointee::Instance });
    program.pointers[host] = instance.into_iter().chain(form.pointers(Pointer::writes)).collect();
    program.funcrefs[host] = form.funcrefs.clone();

    let body = plan.function(&own.params, |emit, params| {
        emit.admit_exceptions(Callee::Function(function));
        let returns_code = plan.config.abi == Abi::Instance;
        let returns = if returns_code { Returns::Code(suspension::start_attempt(emit)) } else { Returns::Value };
        let mut args = Vec::from_iter(returns_code.then(|| emit.instance()));
        args.extend(params);
        let (offsets, bytes) = Slots::in_order(&own.results);
        let slots = form.result_pointers.then(|| {
            emit.frame(form.copy_bytes());
            emit.extend_frame(bytes)
        });
        if let Some(slots) = slots {
            if plan.config.is_loadable {
                // The host need not write them, and an image may read nothing that it has not.
                let zeros = Vec::from_iter(own.results.iter().map(|&ty| emit.constant(ty, 0)));
                emit.store_slots(slots, &offsets, &zeros);
            } else {
                emit.clear_funcrefs(slots, &offsets, &plan.module.function_type(function).results);
            }
            args.extend(offsets.iter().map(|&offset| emit.binary_with(Op::Add, slots, offset.into())));
        }
        let args = form.send(emit, &args);
        let mut results = call_host(emit, host, &args, &form.signature.results, returns);
        if let Some(slots) = slots {
            results = emit.load_slots(slots, &offsets, &own.results);
        }
        emit.refuse_nulls(plan.module.function_type(function).refinements()[1], &results);
        emit.ret(&results);
    });
    program.bodies[function_id(function)] = Some(body);
}

/// Only an entry calls this. The guest's own calls go straight to the reference.
pub fn define_linked(plan: &Plan, program: &mut Program, function: u32) {
    let (ty, global) = (plan.module.functions[function as usize], plan.module.linked_import(function));
    let body = plan.function(&plan.config.lower_all(&plan.module.ty(ty).params), |emit, params| {
        let mut results = emit.call_linked(CallKind::Plain, ty, global.expect("it is linked"), params);
        if let Some(status) = emit.take_status(Callee::OfType(ty), &mut results) {
            emit.trap_if(status, Trap::Exception);
        }
        emit.ret(&results);
    });
    program.bodies[function_id(function)] = Some(body);
}

/// `import` is the function's position among all the imports.
pub fn define_boxed(plan: &Plan, program: &mut Program, function: u32, import: u32) {
    let ty = plan.module.functions[function as usize];
    let signature = c_signature(vec![plan.config.target.word, Type::I32], vec![Type::I32]);
    let host = declare_host(program, &format!("{}{import}", Interface::BOXED_IMPORT), signature);
    program.pointers[host] = vec![plan.slots_pointer(ty, 0)];
    let body = plan.function(&plan.config.lower_all(&plan.module.ty(ty).params), |emit, params| {
        emit.admit_exceptions(Callee::Function(function));
        let returns = Returns::Code(suspension::start_attempt(emit));
        let results = emit.boxed_call(ty, params, |emit, slots| {
            let import = emit.i32(import);
            call_host(emit, host, &[slots, import], &[Type::I32], returns);
        });
        emit.refuse_nulls(plan.module.ty(ty).refinements()[1], &results);
        emit.ret(&results);
    });
    program.bodies[function_id(function)] = Some(body);
}
