//! Keeps the address of the last trap in the instance.

use planish_ir::{Declaration, Exit, Op, Program, Terminator, Type};

use crate::plan::Plan;

/// Defines [`planish_ir::Traps::recorder`].
pub fn define_recorder(plan: &Plan, program: &mut Program) {
    let Some(field) = plan.layout.trap_address else { return };
    let body = plan.function(&[Type::I32], |emit, code| {
        let pointer = emit.pointer;
        let after = emit.inst(Op::ReturnAddress, pointer, &[]);
        let call = emit.binary_with(Op::Sub, after, plan.config.target.return_address_bias.into());
        emit.store_field(field, call);
        emit.end(Terminator::new(Exit::Raise, code, []));
    });
    let name = format!("{}_trapped", plan.config.name);
    program.runtime.traps.recorder = Some(program.define(Declaration::private(name, vec![Type::I32], vec![]), body));
}
