//! Fuel. Code counts down a small slice, and checks the reserve and the host's stop flag only between slices.
//!
//! `fixed/loans.rs` lends it to other instances. Code here only asks whether there is a loan.

use planish_ir::{Declaration, Edge, Field, Fuel, FuelCounter, Op, Program, Space, Terminator, Trap, Type, Value};

use super::suspension;
use crate::emit::Emitter;
use crate::plan::descriptor::fuel::{ADDRESS, ADDRESS_SEAL, ALLOWANCE, LOAN, PREPAID, RESERVE, SEAL, SLICE, STOP};
use crate::plan::routines::Service;
use crate::plan::{Helper, Plan};
use crate::{Abi, Interface};

/// The most units that a guest may use between `NAME_stop` and its trap.
const SLICE_UNITS: u64 = 1024;

pub fn define_refill(plan: &Plan, program: &mut Program) {
    let Some(field) = plan.layout.fuel else { return };
    let is_linked = plan.linked_fuel().is_some();
    let body = plan.function(&[], |emit, _| {
        let attempt = suspension::start_attempt(emit);
        let [stopped, spent] = [Trap::Stopped, Trap::OutOfFuel].map(|trap| {
            emit.cold_block(&[], |emit, _| {
                let (none, code) = (emit.i32(0), emit.i32(trap.code()));
                emit.store_field(field + SLICE, none);
                match attempt.filter(|_| trap == Trap::OutOfFuel) {
                    Some(attempt) => wait_for_fuel(emit, Edge::new(attempt, &[])),
                    None => emit.ret(&[code]),
                }
            })
        });
        // Setting the fuel empties the slice, so the first charge after that reaches this refill.
        break_seal(emit);
        let fuel = emit.state_address(field);
        let stop = emit.is_stopped();
        emit.leave_if(stop, Edge::new(stopped, &[]));
        let (usable, most) = (emit.usable_fuel(fuel, is_linked), emit.constant(Type::I64, SLICE_UNITS));
        let is_spent = emit.binary_with(Op::Eq, usable, 0);
        emit.leave_if(is_spent, Edge::new(spent, &[]));

        let taken = emit.min_unsigned(usable, most);
        emit.adjust_fuel(fuel, is_linked, Op::Sub, taken);
        let taken = emit.resize(taken, Type::I32);
        let (slice, no_trap) = (emit.binary_with(Op::Sub, taken, 1), emit.i32(0));
        emit.store_field(field + SLICE, slice);
        emit.ret(&[no_trap]);
    });
    let refill =
        program.define(Declaration::private(plan.config.local_name("fuel.refill"), vec![], vec![Type::I32]), body);
    // With the counter in a register, the back end's refill code cannot report where the fuel ran out.
    let in_register = plan.config.target.has_fuel_register && !plan.config.locates_traps;
    let counter = if in_register { FuelCounter::Register } else { FuelCounter::Field };
    program.runtime.fuel = Some(Fuel { slice: Field::new(field + SLICE, Type::I32), counter, refill });
}

/// Ends the block: suspends the call and then takes the edge, or else returns a trap's code.
fn wait_for_fuel(emit: &mut Emitter, resumed: Edge) {
    let code = emit.i32(Trap::OutOfFuel.code());
    let trap = emit.call_helper(Helper::Suspend, &[code], &[Type::I32])[0];
    emit.return_if(trap, &[trap]);
    emit.end(Terminator::jump(resumed));
}

/// The body of [`Helper::AwaitFuel`]. What has been taken counts, so slices of any size lead to the end.
pub fn await_body(emit: &mut Emitter, units: Value) {
    let pointer = emit.pointer;
    let attempt = emit.function.add_block(&[pointer]);
    emit.jump(attempt, &[units]);
    emit.block = attempt;
    let (stop, [no_trap, stopped]) = (emit.is_stopped(), [0, Trap::Stopped.code()].map(|code| emit.i32(code)));
    emit.return_if(stop, &[stopped]);
    let owed = emit.function.blocks[attempt].params[0];
    let lacking = emit.call_helper(Helper::TakeFuel, &[owed], &[pointer])[0];
    let is_paid = emit.binary_with(Op::Eq, lacking, 0);
    emit.return_if(is_paid, &[no_trap]);
    wait_for_fuel(emit, Edge::new(attempt, &[lacking]));
}

/// The body of [`Helper::TakeFuel`]. If there is too little, it takes all that there is.
pub fn take_body(emit: &mut Emitter, units: Value) {
    let suspends = emit.plan.config.suspends;
    let fuel = emit.state_address(emit.plan.layout.fuel.expect("the helper exists only where there is fuel"));
    let [no_trap, stopped, spent] = [0, Trap::Stopped.code(), Trap::OutOfFuel.code()].map(|code| emit.i32(code));
    let is_linked = emit.plan.linked_fuel().is_some();
    let slice = emit.load_at(Space::Indirect, Type::I32, fuel, SLICE);
    let slice = emit.widen(slice);
    let (left, beyond) = (emit.saturating_sub(slice, units), emit.saturating_sub(units, slice));
    let is_long = emit.binary_with(Op::Ne, beyond, 0);
    emit.when(is_long, |emit| {
        if !suspends {
            let stop = emit.is_stopped();
            emit.return_if(stop, &[stopped]);
        }
        let (usable, beyond) = (emit.usable_fuel(fuel, is_linked), emit.resize(beyond, Type::I64));
        let (taken, is_short) = (emit.min_unsigned(usable, beyond), emit.binary(Op::LtU, usable, beyond));
        emit.adjust_fuel(fuel, is_linked, Op::Sub, taken);
        let none = emit.i32(0);
        emit.store_at(Space::Indirect, fuel, SLICE, none);
        let lacking = suspends.then(|| emit.binary(Op::Sub, beyond, taken)).map(|it| emit.resize(it, emit.pointer));
        emit.return_if(is_short, &[lacking.unwrap_or(spent)]);
    });
    let left = emit.narrow(left);
    emit.store_at(Space::Indirect, fuel, SLICE, left);
    let paid = if suspends { emit.word(0) } else { no_trap };
    emit.ret(&[paid]);
}

/// Under the direct ABI, calls the service if the instance is running on a loan.
fn tend_loan(emit: &mut Emitter, service: Service) {
    let Some(field) = emit.plan.linked_fuel().filter(|_| emit.plan.config.abi == Abi::Direct) else { return };
    let fuel = emit.state_address(field);
    let is_borrowing = emit.is_borrowing(fuel);
    emit.when(is_borrowing, |emit| _ = emit.call_routine(service, &[]));
}

/// Wraps a call of an import, counting it in the current loan. Under the direct ABI a trap handler may jump back into
/// the import, so a trap must not settle that loan.
pub fn counting_host_call<T>(emit: &mut Emitter, call: impl FnOnce(&mut Emitter) -> T) -> T {
    tend_loan(emit, Service::EnterHost);
    let result = call(emit);
    tend_loan(emit, Service::LeaveHost);
    result
}

/// Under the direct ABI, settles the loans of all the calls between a trap and the host's code, since none returns.
pub fn settle_abandoned_loans(emit: &mut Emitter) {
    tend_loan(emit, Service::SettleLoans);
}

/// Withdraws a stop, and gives the instance its first fuel unless the host has just given it some.
pub fn init(emit: &mut Emitter) {
    if emit.plan.funcrefs.shared {
        let address = match emit.plan.layout.fuel {
            Some(field) => emit.state_address(field),
            None => emit.word(0),
        };
        let instance = emit.instance();
        for (word, value) in [(ADDRESS, address), (ADDRESS_SEAL, emit.seal(instance, address))] {
            emit.store_field(word.offset(emit.pointer) - emit.plan.layout.context as i32, value);
        }
    }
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
    break_seal(emit);
    if emit.plan.linked_fuel().is_some() {
        let (no_loan, no_units) = (emit.word(0), emit.constant(Type::I64, 0));
        for (offset, value) in [(LOAN, no_loan), (ALLOWANCE, no_units), (PREPAID, no_units)] {
            emit.store_field(fuel + offset, value);
        }
    }
}

/// Invalidates the fuel's seal, so that the next `NAME_init` resets the fuel and does not take it as set by the host.
pub fn break_seal(emit: &mut Emitter) {
    let Some(fuel) = emit.plan.layout.fuel else { return };
    let instance = emit.instance();
    emit.store_field(fuel + SEAL, instance);
}
