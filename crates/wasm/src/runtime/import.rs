//! An imported function is a private one that calls the host's, so callers need not tell the two apart.

use planish_ir::{ContextSource, Declaration, FuncId, Linkage, Op, Program, Signature, Type};

use super::c_form::CForm;
use super::c_signature;
use crate::plan::descriptor::record;
use crate::plan::{Plan, function_id};
use crate::{Abi, Interface};

fn declare_host(program: &mut Program, name: &str, signature: Signature) -> FuncId {
    let (name, context) = (name.to_owned(), ContextSource::Caller);
    program.declarations.push(Declaration { name, signature, linkage: Linkage::Imported, context, catches: false })
}

pub fn define(plan: &Plan, program: &mut Program, function: u32, c_name: &str) {
    let own = plan.config.signature(plan.module.function_type(function));
    let form = CForm::new(plan, function);
    let host = declare_host(program, c_name, form.signature.clone());

    let body = plan.function(&own.params, |emit, params| {
        let returns_code = plan.config.abi == Abi::Instance;
        let mut args = Vec::from_iter(returns_code.then(|| emit.instance()));
        args.extend(params);
        let slots = form.result_pointers.then(|| emit.frame(own.results.iter().copied().map(record::slot_bytes).sum()));
        if let Some(slots) = slots {
            args.extend(
                record::slot_offsets(&own.results).map(|offset| emit.binary_with(Op::Add, slots, offset as u64)),
            );
        }
        let args = form.send(emit, &args);
        let mut results = emit.call_outside(Op::Call(host), &args, &form.signature.results);
        if returns_code {
            emit.raise_if_trapped(results.remove(0));
        }
        emit.heed_stop();
        if let Some(slots) = slots {
            results = emit.load_slots(slots, &own.results);
        }
        emit.ret(&results);
    });
    program.bodies[function_id(function)] = Some(body);
}

pub fn declare_boxed_host(plan: &Plan, program: &mut Program) -> FuncId {
    declare_host(program, Interface::BOXED_IMPORT, c_signature(vec![plan.config.pointer, Type::I32], vec![Type::I32]))
}

/// `import` is the function's position among all the imports.
pub fn define_boxed(plan: &Plan, program: &mut Program, function: u32, host: FuncId, import: u32) {
    let own = plan.config.signature(plan.module.function_type(function));
    let body = plan.function(&own.params, |emit, params| {
        let slots = emit.frame(record::call_bytes(&own));
        emit.store_slots(slots, params);
        let import = emit.i32(import);
        let code = emit.call_outside(Op::Call(host), &[slots, import], &[Type::I32]);
        emit.raise_if_trapped(code[0]);
        emit.heed_stop();
        let results = emit.load_slots(slots, &own.results);
        emit.ret(&results);
    });
    program.bodies[function_id(function)] = Some(body);
}
