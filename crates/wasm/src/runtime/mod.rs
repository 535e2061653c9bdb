//! Generates everything around the module's own functions. What depends on no module is in `fixed`.

mod c_form;
mod entry;
mod exceptions;
mod exit;
mod exnrefs;
mod fuel;
mod import;
mod init;
mod link;
mod segments;
mod sparse;
mod stack_limit;
mod suspension;
mod trap_address;
mod wasi;

use planish_ir::{Convention, Declaration, FuncId, Linkage, Program, Signature, Type};

use crate::module::Item;
use crate::plan::{Helper, Plan};
use crate::{Abi, Interface};

/// Returns `NAME_init` and `NAME_deinit`.
pub fn generate(plan: &Plan, interface: &Interface, program: &mut Program) -> [FuncId; 2] {
    suspension::declare(plan, program);
    define_helpers(plan, program);
    for ((index, declared), import) in (0..).zip(&plan.module.imports).zip(&interface.imports) {
        let Item::Function(function) = declared.item else { continue };
        match plan.config.boxed_calls {
            _ if import.is_built_in => {}
            _ if import.is_linked() => import::define_linked(plan, program, function),
            true => import::define_boxed(plan, program, function, index),
            false => import::define(plan, program, function, &import.c_name),
        }
    }
    wasi::define(plan, program);
    exceptions::finish_returns(plan, program);
    let init = init::define(plan, program);
    let initializer = plan.module.initializer().map(|(position, _)| position);
    for (position, (declared, export)) in plan.module.exports.iter().zip(&interface.exports).enumerate() {
        let Item::Function(function) = declared.item else { continue };
        if initializer == Some(position) {
            entry::define_no_op(plan, program, export.c_name.clone());
            continue;
        }
        let define = if plan.config.boxed_calls { entry::define_boxed } else { entry::define_plain };
        define(plan, program, function, export.c_name.clone(), Linkage::Exported);
    }
    if interface.locates_state {
        init::define_state_locator(plan, program);
    }
    sparse::define(plan, program);
    entry::define_resume(plan, program);
    fuel::define_refill(plan, program);
    trap_address::define_recorder(plan, program);
    exit::define(plan, program);
    init
}

fn c_signature(params: Vec<Type>, results: Vec<Type>) -> Signature {
    Signature { params, results, convention: Convention::C }
}

/// The parameters that come before all others: the instance, if the ABI passes it.
fn instance_params(plan: &Plan) -> Vec<Type> {
    match plan.config.abi {
        Abi::Instance => vec![plan.config.target.word],
        Abi::Direct => vec![],
    }
}

/// A function that C calls, and that does not catch traps.
fn c_declaration(plan: &Plan, name: String, signature: Signature, linkage: Linkage) -> Declaration {
    Declaration { name, signature, linkage, context: plan.entry_context, catches: false }
}

fn define_helpers(plan: &Plan, program: &mut Program) {
    for (&helper, &id) in &plan.helpers {
        let mut body = plan.function(&program.declarations[id].signature.params, |emit, params| match helper {
            Helper::MemoryGrow(memory) => emit.memory_grow_body(memory, params[0]),
            Helper::TableGrow(table) => emit.table_grow_body(table, params[0], params[1]),
            Helper::FillElements(_) => emit.fill_elements_body(params[0], params[1], params[2]),
            Helper::CopyElements => emit.copy_elements_body(params[0], params[1], params[2]),
            Helper::WriteElements(kind) => emit.write_elements_body(kind, params[0], params[1], params[2]),
            Helper::TableMiss(table) => emit.table_miss_body(table, params[0]),
            Helper::ForeignCall(ty) => {
                let (args, reference) = params.split_at(params.len() - 1);
                emit.foreign_call_body(ty, args, reference[0]);
            }
            Helper::ForeignTailCall(ty) => {
                let (args, reference) = params.split_at(params.len() - 1);
                emit.foreign_tail_call_body(ty, args, reference[0]);
            }
            Helper::EnterFloatModes => emit.enter_float_modes_body(),
            Helper::LeaveFloatModes => emit.leave_float_modes_body(),
            Helper::ThreadStackLimit => {
                stack_limit::thread_limit_body(emit, program.runtime.stack.figures.expect("the plan has made it"));
            }
            Helper::IsStopped => emit.is_stopped_body(),
            Helper::TakeFuel => fuel::take_body(emit, params[0]),
            Helper::AwaitFuel => fuel::await_body(emit, params[0]),
            Helper::Suspend => suspension::suspend_body(emit, program, params[0]),
            Helper::Exnref(helper) => exnrefs::body(emit, helper, params),
            Helper::RequirePortable => emit.require_portable_body(params[0]),
        });
        body.is_never_inlined |= matches!(helper, Helper::AwaitFuel | Helper::Suspend);
        // These loops take no fuel of their own, and each loop in a guest's function must. They have no checks either, so the
        // isolation check must see how their counters and counts are related, whatever is known of a count.
        if matches!(helper, Helper::FillElements(_) | Helper::WriteElements(_) | Helper::CopyElements) {
            (body.is_never_inlined, body.keeps_checks) = (true, true);
        }
        program.bodies[id] = Some(body);
    }
}
