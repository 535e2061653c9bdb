//! Fuel. Code counts down a small slice of it, and only between slices looks at the rest and at the host's stop.

use planish_ir::{Declaration, Edge, Fuel, Op, Program, Trap, Type};

use crate::Interface;
use crate::emit::Emitter;
use crate::plan::Plan;
use crate::plan::descriptor::fuel::{RESERVE, SEAL, SLICE, STOP};

/// The most units that a guest may use between `NAME_stop` and its trap.
const SLICE_UNITS: u64 = 1024;

pub fn define_refill(plan: &Plan, program: &mut Program) {
    let Some(fuel) = plan.layout.fuel else { return };
    let body = plan.function(&[], |emit, _| {
        let [stopped, spent] = [Trap::Stopped, Trap::OutOfFuel].map(|trap| {
            emit.cold_block(&[], |emit, _| {
                let (none, code) = (emit.i32(0), emit.i32(trap.code()));
                emit.store_field(fuel + SLICE, none);
                emit.ret(&[code]);
            })
        });
        let stop = emit.load_field(Type::I32, fuel + STOP);
        emit.leave_if(stop, Edge::new(stopped, &[]));
        let (reserve, most) = (emit.load_field(Type::I64, fuel + RESERVE), emit.constant(Type::I64, SLICE_UNITS));
        let is_spent = emit.binary_with(Op::Eq, reserve, 0);
        emit.leave_if(is_spent, Edge::new(spent, &[]));

        let taken = emit.min_unsigned(reserve, most);
        let (reserve, taken) = (emit.binary(Op::Sub, reserve, taken), emit.resize(taken, Type::I32));
        let (slice, no_trap) = (emit.binary_with(Op::Sub, taken, 1), emit.i32(0));
        emit.store_field(fuel + RESERVE, reserve);
        emit.store_field(fuel + SLICE, slice);
        emit.ret(&[no_trap]);
    });
    let refill =
        program.define(Declaration::private(plan.config.local_name("fuel.refill"), vec![], vec![Type::I32]), body);
    program.fuel = Some(Fuel { slice: fuel + SLICE, refill });
}

/// Withdraws a stop, and gives the instance its first fuel unless the host has.
pub fn init(emit: &mut Emitter) {
    let Some((fuel, units)) = emit.plan.layout.fuel.zip(emit.plan.config.fuel) else { return };
    let (zero, instance, seal) = (emit.i32(0), emit.instance(), emit.load_field(emit.pointer, fuel + SEAL));
    emit.store_field(fuel + STOP, zero);
    let expected = emit.binary_with(Op::Xor, instance, Interface::SEAL.into());
    let is_unset = emit.binary(Op::Ne, seal, expected);
    emit.when(is_unset, |emit| {
        let units = emit.constant(Type::I64, units);
        emit.store_field(fuel + RESERVE, units);
        emit.store_field(fuel + SLICE, zero);
    });
}

/// Breaks the seal, lest the next instance in this storage take this one's fuel for the host's choice.
pub fn deinit(emit: &mut Emitter) {
    let Some(fuel) = emit.plan.layout.fuel else { return };
    let instance = emit.instance();
    emit.store_field(fuel + SEAL, instance);
}
