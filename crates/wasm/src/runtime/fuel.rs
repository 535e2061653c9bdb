//! Fuel. Code counts down a small slice, and checks the reserve and the host's stop flag only between slices.
//!
//! A call into another instance lends it all of the caller's remaining fuel. The callee takes each slice from the loan
//! as well as from its own reserve, and the caller afterward pays for what was used. Loans form a chain through the
//! callers' frames, so the callee also sees each caller's stop flag.

use planish_ir::{Declaration, Edge, Field, Fuel, FuelCounter, Op, Program, Space, Trap, Type, Value};

use crate::emit::Emitter;
use crate::plan::descriptor::fuel::{ADDRESS, ADDRESS_SEAL, ALLOWANCE, LOAN, PREPAID, RESERVE, SEAL, SLICE, STOP};
use crate::plan::descriptor::loan;
use crate::plan::{Helper, Plan};
use crate::{Abi, Interface};

/// The most units that a guest may use between `NAME_stop` and its trap.
const SLICE_UNITS: u64 = 1024;

fn load(emit: &mut Emitter, ty: Type, record: Value, offset: i32) -> Value {
    emit.load_at(Space::Indirect, ty, record, offset)
}

fn load_pointer(emit: &mut Emitter, record: Value, offset: i32) -> Value {
    emit.load_at(Space::Indirect, emit.pointer, record, offset)
}

fn store(emit: &mut Emitter, record: Value, offset: i32, value: Value) {
    emit.store_at(Space::Indirect, record, offset, value);
}

/// Runs `then` if the instance is running on a loan.
fn when_borrowing(emit: &mut Emitter, fuel: Value, then: impl FnOnce(&mut Emitter)) {
    if emit.plan.linked_fuel().is_some() {
        let loan = load_pointer(emit, fuel, LOAN);
        let is_borrowing = emit.binary_with(Op::Ne, loan, 0);
        emit.when(is_borrowing, then);
    }
}

/// The units that the running call may yet use, beyond the slice.
fn usable(emit: &mut Emitter, fuel: Value) -> Value {
    let reserve = load(emit, Type::I64, fuel, RESERVE);
    if emit.plan.linked_fuel().is_none() {
        return reserve;
    }
    let (loan, allowance) = (load_pointer(emit, fuel, LOAN), load(emit, Type::I64, fuel, ALLOWANCE));
    let (is_borrowing, lesser) = (emit.binary_with(Op::Ne, loan, 0), emit.min_unsigned(reserve, allowance));
    emit.select(is_borrowing, lesser, reserve)
}

/// Takes units from the reserve and from any loan, or with [`Op::Add`] gives them back.
fn adjust(emit: &mut Emitter, fuel: Value, op: Op, units: Value) {
    let change = |emit: &mut Emitter, offset| {
        let before = load(emit, Type::I64, fuel, offset);
        let after = emit.binary(op, before, units);
        store(emit, fuel, offset, after);
    };
    change(emit, RESERVE);
    when_borrowing(emit, fuel, |emit| change(emit, ALLOWANCE));
}

pub fn define_refill(plan: &Plan, program: &mut Program) {
    let Some(field) = plan.layout.fuel else { return };
    let body = plan.function(&[], |emit, _| {
        let [stopped, spent] = [Trap::Stopped, Trap::OutOfFuel].map(|trap| {
            emit.cold_block(&[], |emit, _| {
                let (none, code) = (emit.i32(0), emit.i32(trap.code()));
                emit.store_field(field + SLICE, none);
                emit.ret(&[code]);
            })
        });
        // Setting the fuel empties the slice, so the first charge after that reaches this refill.
        break_seal(emit);
        let fuel = emit.state_address(field);
        let stop = emit.is_stopped(fuel);
        emit.leave_if(stop, Edge::new(stopped, &[]));
        let (usable, most) = (usable(emit, fuel), emit.constant(Type::I64, SLICE_UNITS));
        let is_spent = emit.binary_with(Op::Eq, usable, 0);
        emit.leave_if(is_spent, Edge::new(spent, &[]));

        let taken = emit.min_unsigned(usable, most);
        adjust(emit, fuel, Op::Sub, taken);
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

/// The body of [`crate::plan::Helper::TakeFuel`]. If there is too little, it takes all that there is.
pub fn take_body(emit: &mut Emitter, units: Value) {
    let fuel = emit.state_address(emit.plan.layout.fuel.expect("the helper exists only where there is fuel"));
    let [no_trap, stopped, spent] = [0, Trap::Stopped.code(), Trap::OutOfFuel.code()].map(|code| emit.i32(code));
    let slice = load(emit, Type::I32, fuel, SLICE);
    let slice = emit.widen(slice);
    let (left, beyond) = (emit.saturating_sub(slice, units), emit.saturating_sub(units, slice));
    let is_long = emit.binary_with(Op::Ne, beyond, 0);
    emit.when(is_long, |emit| {
        let stop = emit.is_stopped(fuel);
        emit.return_if(stop, &[stopped]);
        let (usable, beyond) = (usable(emit, fuel), emit.resize(beyond, Type::I64));
        let (taken, is_short) = (emit.min_unsigned(usable, beyond), emit.binary(Op::LtU, usable, beyond));
        adjust(emit, fuel, Op::Sub, taken);
        let none = emit.i32(0);
        store(emit, fuel, SLICE, none);
        emit.return_if(is_short, &[spent]);
    });
    let left = emit.narrow(left);
    store(emit, fuel, SLICE, left);
    emit.ret(&[no_trap]);
}

/// The body of [`crate::plan::Helper::IsStopped`].
pub fn is_stopped_body(emit: &mut Emitter, fuel: Value) {
    let (own_stop, first) = (load(emit, Type::I32, fuel, STOP), load_pointer(emit, fuel, LOAN));
    let is_last = emit.binary_with(Op::Eq, first, 0);
    emit.return_if(is_last, &[own_stop]);

    let params = [emit.pointer, Type::I32];
    let walk = emit.function.add_block(&params);
    emit.jump(walk, &[first, own_stop]);
    emit.block = walk;
    let &[loan, so_far] = &emit.function.blocks[walk].params[..] else { unreachable!("it was given two") };
    let (lender, outer) = (load_pointer(emit, loan, loan::LENDER), load_pointer(emit, loan, loan::OUTER));
    let stop = load(emit, Type::I32, lender, STOP);
    let (any, is_last) = (emit.binary(Op::Or, so_far, stop), emit.binary_with(Op::Eq, outer, 0));
    emit.return_if(is_last, &[any]);
    emit.jump(walk, &[outer, any]);
}

/// Gives back what is left of the slice.
fn end_slice(emit: &mut Emitter, fuel: Value) {
    let (slice, none) = (load(emit, Type::I32, fuel, SLICE), emit.i32(0));
    let slice = emit.resize(slice, Type::I64);
    adjust(emit, fuel, Op::Add, slice);
    store(emit, fuel, SLICE, none);
}

/// The body of [`crate::plan::Helper::LendFuel`].
pub fn lend_body(emit: &mut Emitter, lender: Value, borrower: Value, loan: Value) {
    end_slice(emit, lender);
    end_slice(emit, borrower);
    let (pointer, units) = (emit.pointer, usable(emit, lender));
    for (ty, from, field, to) in [
        (pointer, lender, LOAN, loan::OUTER),
        (Type::I64, lender, PREPAID, loan::LENDER_PREPAID),
        (pointer, borrower, LOAN, loan::FORMER_LOAN),
        (Type::I64, borrower, ALLOWANCE, loan::FORMER_ALLOWANCE),
        (Type::I64, borrower, PREPAID, loan::FORMER_PREPAID),
    ] {
        let value = load(emit, ty, from, field);
        store(emit, loan, to, value);
    }
    let none = emit.i32(0);
    store(emit, loan, loan::HOST_CALLS, none);
    store(emit, loan, loan::LENDER, lender);
    store(emit, loan, loan::UNITS, units);
    store(emit, borrower, LOAN, loan);
    store(emit, borrower, ALLOWANCE, units);
    emit.ret(&[]);
}

/// The body of [`crate::plan::Helper::SettleFuel`].
pub fn settle_body(emit: &mut Emitter, lender: Value, borrower: Value, loan: Value) {
    end_slice(emit, lender);
    end_slice(emit, borrower);
    let (units, left) = (load(emit, Type::I64, loan, loan::UNITS), load(emit, Type::I64, borrower, ALLOWANCE));
    let used = emit.saturating_sub(units, left);
    for (ty, from, field) in [(emit.pointer, loan::FORMER_LOAN, LOAN), (Type::I64, loan::FORMER_ALLOWANCE, ALLOWANCE)] {
        let value = load(emit, ty, loan, from);
        store(emit, borrower, field, value);
    }
    let former = load(emit, Type::I64, loan, loan::FORMER_PREPAID);
    let prepaid = emit.binary(Op::Add, former, used);
    store(emit, borrower, PREPAID, prepaid);
    // If the borrower called back, the lender has paid for that part already, and must not pay twice.
    let (before, now) = (load(emit, Type::I64, loan, loan::LENDER_PREPAID), load(emit, Type::I64, lender, PREPAID));
    let paid = emit.binary(Op::Sub, now, before);
    let (owed, reserve) = (emit.saturating_sub(used, paid), load(emit, Type::I64, lender, RESERVE));
    let reserve = emit.saturating_sub(reserve, owed);
    store(emit, lender, RESERVE, reserve);
    let allowance = load(emit, Type::I64, lender, ALLOWANCE);
    let allowance = emit.saturating_sub(allowance, used);
    store(emit, lender, ALLOWANCE, allowance);
    emit.ret(&[]);
}

/// Wraps a call of an import, counting it in the current loan. Under the direct ABI a trap handler may jump back into
/// the import, so a trap must not settle that loan.
pub fn counting_host_call<T>(emit: &mut Emitter, call: impl FnOnce(&mut Emitter) -> T) -> T {
    let Some(field) = emit.plan.linked_fuel().filter(|_| emit.plan.config.abi == Abi::Direct) else {
        return call(emit);
    };
    let loan = emit.load_field(emit.pointer, field + LOAN);
    let count = |emit: &mut Emitter, step| {
        let is_borrowing = emit.binary_with(Op::Ne, loan, 0);
        emit.when(is_borrowing, |emit| {
            let calls = load(emit, Type::I32, loan, loan::HOST_CALLS);
            let calls = emit.binary_with(step, calls, 1);
            store(emit, loan, loan::HOST_CALLS, calls);
        });
    };
    count(emit, Op::Add);
    let result = call(emit);
    count(emit, Op::Sub);
    result
}

/// Under the direct ABI, settles the loans of all the calls between a trap and the host's code, since none returns.
pub fn settle_abandoned_loans(emit: &mut Emitter) {
    let Some(field) = emit.plan.linked_fuel().filter(|_| emit.plan.config.abi == Abi::Direct) else { return };
    let params = [emit.pointer];
    let (walk, done, own) = (emit.function.add_block(&params), emit.function.add_block(&[]), emit.state_address(field));
    emit.jump(walk, &[own]);
    emit.block = walk;
    let borrower = emit.function.blocks[walk].params[0];
    let loan = load_pointer(emit, borrower, LOAN);
    let is_borrowing = emit.binary_with(Op::Ne, loan, 0);
    emit.continue_if(is_borrowing, Edge::new(done, &[]));
    let host_calls = load(emit, Type::I32, loan, loan::HOST_CALLS);
    emit.leave_if(host_calls, Edge::new(done, &[]));
    let lender = load_pointer(emit, loan, loan::LENDER);
    emit.call_helper(Helper::SettleFuel, &[lender, borrower, loan], &[]);
    emit.jump(walk, &[lender]);
    emit.block = done;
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
