//! The two entries on which the header builds its access to a sparse memory. Neither gives the host a pointer, since the
//! isolation check could not vouch for one.

use planish_ir::{Edge, Linkage, Op, Pointer, Program, Space, SparseRoutine, Trap, Type, Value};

use super::suspension::is_suspended;
use super::{c_declaration, c_signature, instance_params};
use crate::emit::Emitter;
use crate::plan::Plan;
use crate::{Interface, SparsePlace};

pub fn define(plan: &Plan, program: &mut Program) {
    if plan.sparse.is_none() {
        return;
    }
    let [place, peek] = SparsePlace::entries(&plan.config.name);
    let first = instance_params(plan).len();
    let mut define = |name, count: usize, emit: fn(&mut Emitter, &[Value])| {
        let signature = c_signature(vec![Type::I32; first + count], vec![Type::I32]);
        let body = plan.function(&signature.params, |emitter, params| emit(emitter, &params[first..]));
        program.define(c_declaration(plan, name, signature, Linkage::Exported), body)
    };
    define(place, 2, place_body);
    let peek = define(peek, 3, peek_body);
    program.pointers[peek] = vec![Pointer::writes(first + 2, Interface::PEEK_BYTES, None)];
}

/// Returns 0 unless the range is in bounds.
fn check_range(emit: &mut Emitter, address: Value, length: Value) {
    let refuse = emit.cold_block(&[], |emit, _| {
        let zero = emit.i32(0);
        emit.ret(&[zero]);
    });
    let size = emit.memory_bytes(0);
    emit.leave_if_exceeds(address, length, size, refuse);
}

/// `(address, length) -> offset`: see [`SparseRoutine::Place`].
fn place_body(emit: &mut Emitter, params: &[Value]) {
    check_range(emit, params[0], params[1]);
    // A call may run out of fuel while it holds native addresses, so then nothing may move, or cease to be read from flash.
    if let Some((reason, is_suspended)) = emit.plan.layout.suspension.and_then(|it| it.reason).zip(is_suspended(emit)) {
        let reason = emit.load_field(Type::I32, reason);
        let is_for_fuel = emit.binary_with(Op::Eq, reason, Trap::OutOfFuel.code().into());
        let (zero, has_bytes) = (emit.i32(0), emit.binary_with(Op::Ne, params[1], 0));
        let is_frozen =
            [is_for_fuel, has_bytes].into_iter().fold(is_suspended, |all, it| emit.binary(Op::And, all, it));
        let frozen = emit.cold_block(&[], |emit, _| {
            let offset = emit.call_sparse(SparseRoutine::Resident, params, 1)[0];
            let is_absent = emit.binary_with(Op::Eq, offset, u64::MAX);
            let offset = emit.select(is_absent, zero, offset);
            emit.ret(&[offset]);
        });
        emit.leave_if(is_frozen, Edge::new(frozen, &[]));
    }
    let offset = emit.call_sparse(SparseRoutine::Place, params, 1);
    emit.ret(&offset);
}

/// `(address, length, to) -> count`: copies the start of a range, at least a byte unless it is empty.
fn peek_body(emit: &mut Emitter, params: &[Value]) {
    let &[address, length, to] = params else { unreachable!("it has three parameters") };
    check_range(emit, address, length);
    let most = emit.i32(Interface::PEEK_BYTES);
    let wanted = emit.min_unsigned(length, most);
    let view = emit.call_sparse(SparseRoutine::View, &[address, wanted], 2);
    let count = emit.min_unsigned(wanted, view[1]);
    emit.inst(Op::Copy(Space::Linear), Type::Void, &[to, view[0], count]);
    emit.ret(&[count]);
}
