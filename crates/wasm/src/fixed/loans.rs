//! Loans of fuel between instances.
//!
//! A call into another instance lends it all of the caller's remaining fuel. The callee takes each slice from the loan
//! as well as from its own reserve, and the caller afterward pays for what was used. Loans form a chain through the
//! callers' frames, so the callee also sees each caller's stop flag.

use planish_ir::{Op, Space, Type, Value};

use super::unit::Writer;
use crate::plan::descriptor::fuel::{ALLOWANCE, LOAN, PREPAID, RESERVE, SLICE, STOP};
use crate::plan::descriptor::loan;

fn load(emit: &mut Writer, ty: Type, record: Value, offset: i32) -> Value {
    emit.load_at(Space::Indirect, ty, record, offset)
}

fn load_pointer(emit: &mut Writer, record: Value, offset: i32) -> Value {
    emit.load_at(Space::Indirect, emit.pointer, record, offset)
}

fn store(emit: &mut Writer, record: Value, offset: i32, value: Value) {
    emit.store_at(Space::Indirect, record, offset, value);
}

/// The body of [`super::Routine::IsStopped`].
pub fn is_stopped(emit: &mut Writer, [fuel]: [Value; 1]) {
    let (own_stop, first) = (load(emit, Type::I32, fuel, STOP), load_pointer(emit, fuel, LOAN));
    let is_last = emit.binary_with(Op::Eq, first, 0);
    let result = emit.widen(own_stop);
    emit.return_if(is_last, &[result]);

    let params = [emit.pointer, Type::I32];
    let walk = emit.function.add_block(&params);
    emit.jump(walk, &[first, own_stop]);
    emit.block = walk;
    let &[loan, so_far] = &emit.function.blocks[walk].params[..] else { unreachable!("it was given two") };
    let (lender, outer) = (load_pointer(emit, loan, loan::LENDER), load_pointer(emit, loan, loan::OUTER));
    let stop = load(emit, Type::I32, lender, STOP);
    let (any, is_last) = (emit.binary(Op::Or, so_far, stop), emit.binary_with(Op::Eq, outer, 0));
    let result = emit.widen(any);
    emit.return_if(is_last, &[result]);
    emit.jump(walk, &[outer, any]);
}

/// Gives back what is left of the slice.
fn end_slice(emit: &mut Writer, fuel: Value) {
    let (slice, none) = (load(emit, Type::I32, fuel, SLICE), emit.i32(0));
    let slice = emit.resize(slice, Type::I64);
    emit.adjust_fuel(fuel, true, Op::Add, slice);
    store(emit, fuel, SLICE, none);
}

/// Fills in the `loan`, and makes the borrower run on it.
pub fn lend(emit: &mut Writer, lender: Value, borrower: Value, loan: Value) {
    end_slice(emit, lender);
    end_slice(emit, borrower);
    let (pointer, units) = (emit.pointer, emit.usable_fuel(lender, true));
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
}

/// Ends the loan, and makes the lender pay for what was used of it.
pub fn settle(emit: &mut Writer, lender: Value, borrower: Value, loan: Value) {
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
}

/// The loan on which the instance is running. If there is none, returns 0 from the routine.
fn current_loan(emit: &mut Writer, fuel: Value) -> Value {
    let loan = load_pointer(emit, fuel, LOAN);
    let is_none = emit.binary_with(Op::Eq, loan, 0);
    emit.return_word_if(is_none, 0);
    loan
}

/// The body of [`super::Routine::EnterHost`], or with [`Op::Sub`] of [`super::Routine::LeaveHost`].
pub fn count_host_call(emit: &mut Writer, step: Op, [fuel]: [Value; 1]) {
    let loan = current_loan(emit, fuel);
    let calls = load(emit, Type::I32, loan, loan::HOST_CALLS);
    let calls = emit.binary_with(step, calls, 1);
    store(emit, loan, loan::HOST_CALLS, calls);
    emit.return_word(0);
}

/// The body of [`super::Routine::SettleLoans`].
pub fn settle_abandoned(emit: &mut Writer, [fuel]: [Value; 1]) {
    let params = [emit.pointer];
    let walk = emit.function.add_block(&params);
    emit.jump(walk, &[fuel]);
    emit.block = walk;
    let borrower = emit.function.blocks[walk].params[0];
    let loan = current_loan(emit, borrower);
    let host_calls = load(emit, Type::I32, loan, loan::HOST_CALLS);
    emit.return_word_if(host_calls, 0);
    let lender = load_pointer(emit, loan, loan::LENDER);
    settle(emit, lender, borrower, loan);
    emit.jump(walk, &[lender]);
}
