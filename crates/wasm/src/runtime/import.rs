//! An imported function is a private one that calls the host's, so callers need not tell the two apart.

use planish_ir::{ContextSource, Declaration, Linkage, Op, Program};

use super::CForm;
use crate::Abi;
use crate::plan::descriptor::record::SLOT_BYTES;
use crate::plan::{Plan, function_id};

pub fn define(plan: &Plan, program: &mut Program, function: u32, c_name: &str) {
    let own = plan.config.signature(plan.module.function_type(function));
    let CForm { signature, result_pointers } = CForm::new(plan, function);
    let c_results = signature.results.clone();
    let (name, context) = (c_name.to_owned(), ContextSource::Caller);
    let host =
        program.declarations.push(Declaration { name, signature, linkage: Linkage::Imported, context, catches: false });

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
