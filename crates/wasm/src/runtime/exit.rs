//! The way out of an instance on a trap.

use planish_ir::{Declaration, Exit, Linkage, Program, Terminator, TrapExit, Type};

use super::{c_declaration, c_signature, fuel};
use crate::plan::layout::unwind_field;
use crate::plan::routines::Service;
use crate::plan::{Helper, Plan};
use crate::{Abi, Interface};

pub fn define(plan: &Plan, program: &mut Program) {
    define_cleanup(plan, program);
    if plan.config.abi == Abi::Direct {
        define_default_handler(plan, program);
    }
}

/// Defines [`planish_ir::Traps::cleanup`], if a trap has anything to put back.
fn define_cleanup(plan: &Plan, program: &mut Program) {
    // A catching function puts the stack limit back by itself.
    let limits = plan.layout.stack_limit.zip(plan.layout.outer_stack_limit);
    let settles_loans = plan.config.abi == Abi::Direct && plan.linked_fuel().is_some();
    let calls_runtime = settles_loans || plan.routines.contains_key(&Service::SendException);
    if limits.is_none() && plan.layout.restored.is_none() && plan.layout.float_modes.is_none() && !calls_runtime {
        return;
    }
    let body = plan.function(&[Type::I32], |emit, code| {
        emit.restore_guest_stack();
        emit.switch_float_modes(Helper::LeaveFloatModes);
        fuel::settle_abandoned_loans(emit);
        emit.send_if_thrown(code[0]);
        if let Some((limit, outer_limit)) = limits {
            // The trampoline that would drop it is not returned to.
            emit.drop_untaken_offer();
            let found = emit.load_field(emit.pointer, outer_limit);
            emit.store_field(limit, found);
        }
        emit.end(Terminator::new(Exit::Raise, code, []));
    });
    let declaration = Declaration::private("planish.clean_up".to_owned(), vec![Type::I32], vec![]);
    program.runtime.traps.cleanup = Some(program.define(declaration, body));
}

/// Makes traps call the handler, which spins unless the firmware has its own.
fn define_default_handler(plan: &Plan, program: &mut Program) {
    let body = plan.function(&[Type::I32], |emit, _| {
        let forever = emit.function.add_block(&[]);
        emit.jump(forever, &[]);
        emit.block = forever;
        emit.jump(forever, &[]);
    });
    let signature = c_signature(vec![Type::I32], vec![]);
    let declaration = c_declaration(plan, Interface::TRAP_HANDLER.to_owned(), signature, Linkage::Weak);
    let frame = plan.config.target.borrows_host_registers.then(|| unwind_field(plan.config));
    program.runtime.traps.exit = TrapExit::Call { handler: program.define(declaration, body), frame };
}
