//! Emits fuel charges, and polls for a stop request.

use planish_ir::{Op, Space, Trap, Type, Value};

use super::Emitter;
use crate::plan::Helper;
use crate::plan::descriptor::fuel;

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
            let code = this.call_helper(Helper::TakeFuel, &[units], &[Type::I32]);
            this.raise_if_trapped(code[0]);
        });
    }

    /// Whether the host has requested a stop. `fuel` is the address of this instance's `planish_fuel`.
    pub fn is_stopped(&mut self, fuel: Value) -> Value {
        match self.plan.linked_fuel() {
            Some(_) => self.call_helper(Helper::IsStopped, &[fuel], &[Type::I32])[0],
            None => self.load_at(Space::Indirect, Type::I32, fuel, fuel::STOP),
        }
    }

    /// Traps if the host has requested a stop. Charges poll only between slices, and host code takes no fuel.
    pub fn poll_stop(&mut self) {
        if let Some(field) = self.plan.layout.fuel {
            let fuel = self.state_address(field);
            let stop = self.is_stopped(fuel);
            self.trap_if(stop, Trap::Stopped);
        }
    }

    /// Wraps `call`, a call into the instance `borrower`, so that it consumes this instance's fuel as well as the
    /// borrower's. Traps if the borrower counts no fuel, since nothing would then bound the call.
    pub fn lending_fuel<T>(&mut self, borrower: Value, loan: Value, call: impl FnOnce(&mut Self) -> T) -> T {
        let Some(field) = self.plan.linked_fuel() else { return call(self) };
        let (ours, theirs) = (self.state_address(field), self.load_word(Space::Indirect, borrower, fuel::ADDRESS));
        let (found, expected) =
            (self.load_word(Space::Indirect, borrower, fuel::ADDRESS_SEAL), self.seal(borrower, theirs));
        let (is_unsealed, is_null) = (self.binary(Op::Ne, found, expected), self.binary_with(Op::Eq, theirs, 0));
        let counts_none = self.binary(Op::Or, is_unsealed, is_null);
        self.trap_if(counts_none, Trap::Unlinkable);
        self.call_helper(Helper::LendFuel, &[ours, theirs, loan], &[]);
        let result = call(self);
        self.call_helper(Helper::SettleFuel, &[ours, theirs, loan], &[]);
        result
    }
}
