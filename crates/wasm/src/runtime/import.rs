//! An imported function is a private one that calls the host's, so callers need not tell the two apart.

use planish_ir::{ContextSource, Declaration, FuncId, Linkage, Op, Program, Signature, Type};

use super::{CForm, c_signature};
use crate::plan::descriptor::record::SLOT_BYTES;
use crate::plan::{Plan, function_id};
use crate::{Abi, Interface};

fn declare_host(program: &mut Program, name: &str, signature: Signature) -> FuncId {
    let (name, context) = (name.to_owned(), ContextSource::Caller);
    program.declarations.push(Declaration { name, signature, linkage: Linkage::Imported, context, catches: false })
}

pub fn define(plan: &Plan, program: &mut Program, function: u32, c_name: &str) {
    let own = plan.config.signature(plan.module.function_type(function));
    let CForm { signature, result_pointers } = CForm::new(plan, function);
    let c_results = signature.results.clone();
    let host = declare_host(program, c_name, signature);

    let body = plan.function(&own.params, |emit, params| {
        let returns_code = plan.config.abi == Abi::Instance;
        let mut args = Vec::from_iter(returns_code.then(|| emit.instance()));
        args.extend(params);
        let slot_bytes = if result_pointers { own.results.len() as u32 * SLOT_BYTES } else { 0 };
        let slots = (slot_bytes > 0).then(|| emit.frame(slot_bytes));
        if let Some(slots) = slots {
            let offsets = (0..slot_bytes).step_by(SLOT_BYTES as usize);
            args.extend(offsets.map(|offset| emit.binary_with(Op::Add, slots, offset.into())));
        }
        let mut results = emit.call_outside(Op::Call(host), &args, &c_results);
        if returns_code {
            emit.raise_if_trapped(results.remove(0));
        }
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
        let slots = emit.frame(params.len().max(own.results.len()).max(1) as u32 * SLOT_BYTES);
        emit.store_slots(slots, params);
        let import = emit.i32(import);
        let code = emit.call_outside(Op::Call(host), &[slots, import], &[Type::I32]);
        emit.raise_if_trapped(code[0]);
        let results = emit.load_slots(slots, &own.results);
        emit.ret(&results);
    });
    program.bodies[function_id(function)] = Some(body);
}
