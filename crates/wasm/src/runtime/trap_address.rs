//! Keeps the address of the last trap in the instance.

use planish_ir::{Declaration, Exit, Op, Program, Terminator, Type};

use crate::plan::Plan;
use crate::{Architecture, Platform};

/// Defines [`Program::trap_recorder`].
pub fn define_recorder(plan: &Plan, program: &mut Program) {
    let Some(field) = plan.layout.trap_address else { return };
    // From the return address back to the call. In Thumb the address has its lowest bit set.
    let call_bytes = match plan.config.platform {
        Platform::BareMetal | Platform::Linux(Architecture::X64) => 5,
        Platform::Linux(Architecture::Aarch64) => 4,
    };
    let body = plan.function(&[Type::I32], |emit, code| {
        let pointer = emit.pointer;
        let after = emit.inst(Op::ReturnAddress, pointer, &[]);
        let call = emit.binary_with(Op::Sub, after, call_bytes);
        emit.store_field(field, call);
        emit.end(Terminator::new(Exit::Raise, code, []));
    });
    let name = format!("{}_trapped", plan.config.name);
    program.trap_recorder = Some(program.define(Declaration::private(name, vec![Type::I32], vec![]), body));
}
