//! Emits fuel charges, and polls for a stop request.

use planish_ir::{Edge, Op, Space, Trap, Type, Value};

use super::Emitter;
use crate::plan::Helper;
use crate::plan::descriptor::fuel;
use crate::plan::routines::Service;

/// This much of a copy or a fill takes about as long as one iteration of a small loop.
pub const BYTES_PER_UNIT: u32 = 64;
pub const ELEMENTS_PER_UNIT: u32 = 8;

impl Emitter<'_> {
    pub fn charge(&mut self) {
        if self.plan.layout.fuel.is_some() {
            self.inst(Op::Charge, Type::Void, &[]);
        }
    }

    /// Takes a unit for each whole `per_unit` of `count`, which is within the bounds of a memory or a table.
    pub fn charge_by_length(&mut self, count: Value, per_unit: u32) {
        if self.plan.layout.fuel.is_none() {
            return;
        }
        let count = self.resize(count, self.pointer);
        let units = self.binary_with(Op::ShrU, count, per_unit.ilog2().into());
        let is_long = self.binary_with(Op::Ne, units, 0);
        self.when(is_long, |this| {
            let helper = if this.plan.config.suspends { Helper::AwaitFuel } else { Helper::TakeFuel };
            let code = this.call_helper(helper, &[units], &[Type::I32]);
            this.raise_if_trapped(code[0]);
        });
    }

    /// Whether the host has requested a stop.
    pub fn is_stopped(&mut self) -> Value {
        match self.plan.linked_fuel() {
            Some(_) => self.call_helper(Helper::IsStopped, &[], &[Type::I32])[0],
            None => self.own_stop(),
        }
    }

    fn own_stop(&mut self) -> Value {
        let fuel = self.state_address(self.plan.layout.fuel.expect("only an instance with fuel can be stopped"));
        self.load_at(Space::Indirect, Type::I32, fuel, fuel::STOP)
    }

    /// The body of [`Helper::IsStopped`].
    pub fn is_stopped_body(&mut self) {
        let fuel = self.state_address(self.plan.linked_fuel().expect("the helper exists only where there are loans"));
        let (borrowing, is_borrowing) = (self.function.add_block(&[]), self.is_borrowing(fuel));
        self.leave_if(is_borrowing, Edge::new(borrowing, &[]));
        let own = self.own_stop();
        self.ret(&[own]);
        self.block = borrowing;
        let any = self.call_routine(Service::IsStopped, &[]);
        let any = self.narrow(any);
        self.ret(&[any]);
    }

    /// Traps if the host has requested a stop. Charges poll only between slices, and host code takes no fuel.
    pub fn poll_stop(&mut self) {
        if self.plan.layout.fuel.is_some() {
            let stop = self.is_stopped();
            self.trap_if(stop, Trap::Stopped);
        }
    }
}

/// `fuel` is the address of a `planish_fuel`. It `is_linked` if it has the fields for loans.
impl<P> Emitter<'_, P> {
    /// Whether the instance is running on a loan. Its fuel must be linked.
    pub fn is_borrowing(&mut self, fuel: Value) -> Value {
        let loan = self.load_at(Space::Indirect, self.pointer, fuel, fuel::LOAN);
        self.binary_with(Op::Ne, loan, 0)
    }

    /// The units that the running call may yet use, beyond the slice.
    pub fn usable_fuel(&mut self, fuel: Value, is_linked: bool) -> Value {
        let reserve = self.load_at(Space::Indirect, Type::I64, fuel, fuel::RESERVE);
        if !is_linked {
            return reserve;
        }
        let allowance = self.load_at(Space::Indirect, Type::I64, fuel, fuel::ALLOWANCE);
        let (is_borrowing, lesser) = (self.is_borrowing(fuel), self.min_unsigned(reserve, allowance));
        self.select(is_borrowing, lesser, reserve)
    }

    /// Takes units from the reserve and from any loan, or with [`Op::Add`] gives them back.
    pub fn adjust_fuel(&mut self, fuel: Value, is_linked: bool, op: Op, units: Value) {
        let change = |this: &mut Self, offset| {
            let before = this.load_at(Space::Indirect, Type::I64, fuel, offset);
            let after = this.binary(op, before, units);
            this.store_at(Space::Indirect, fuel, offset, after);
        };
        change(self, fuel::RESERVE);
        if is_linked {
            let is_borrowing = self.is_borrowing(fuel);
            self.when(is_borrowing, |this| change(this, fuel::ALLOWANCE));
        }
    }
}
