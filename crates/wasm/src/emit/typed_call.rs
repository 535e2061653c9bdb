//! `call_ref`, and tests for null. [`crate::plan::typed_calls`] says how a callee is found.

use planish_ir::{Args, Edge, Op, Terminator, Trap, Value};

use super::call::Call;
use super::{CallKind, Emitter};
use crate::Refinement;
use crate::module::TypeId;
use crate::plan::routines::Service;

impl Emitter<'_> {
    pub fn trap_if_null(&mut self, reference: Value, trap: Trap) {
        let is_null = self.binary_with(Op::Eq, reference, 0);
        self.trap_if(is_null, trap);
    }

    /// Traps if the host has given null for a type that excludes it.
    pub fn refuse_nulls(&mut self, refinements: &[Refinement], values: &[Value]) {
        for (_, &value) in refinements.iter().zip(values).filter(|(it, _)| it.is_non_null) {
            self.trap_if_null(value, Trap::NullReference);
        }
    }

    pub fn call_ref(&mut self, kind: CallKind, ty: TypeId, reference: Value, args: &[Value]) -> Args {
        self.call_by_position(Call { kind, ty, args }, reference, true)
    }

    /// If the reference `is_typed`, validation has shown that the module's own code gives it no other type.
    pub(super) fn call_by_position(&mut self, call: Call, reference: Value, is_typed: bool) -> Args {
        let (plan, funcrefs) = (self.plan, &self.plan.funcrefs);
        let (callees, null) =
            (&funcrefs.typed[&call.ty], if is_typed { Trap::NullReference } else { Trap::NullElement });
        let (first, count) = (callees.positions.start, callees.positions.len() as u64);
        let index = if funcrefs.shared {
            let records = self.state_address(plan.layout.records + (first * funcrefs.record_bytes) as i32);
            let distance = self.binary(Op::Sub, reference, records);
            self.binary_with(Op::ShrU, distance, funcrefs.record_bytes.ilog2().into())
        } else {
            let number = self.narrow(reference);
            self.binary_with(Op::Sub, number, 1 + u64::from(first))
        };
        let (is_callee, foreign) = (self.binary_with(Op::LtU, index, count), funcrefs.shared);
        let foreign = foreign.then(|| self.function.add_block(&[]));
        let miss = foreign.unwrap_or_else(|| {
            self.cold_block(&[], |this, _| {
                // The host of an image can pass any number for a reference.
                if is_typed && !plan.config.is_loadable {
                    return this.end(Terminator::trap(null));
                }
                this.trap_if_null(reference, null);
                this.end(Terminator::trap(Trap::SignatureMismatch));
            })
        });
        self.continue_if(is_callee, Edge::new(miss, &[]));

        let (index, join) = (self.narrow(index), self.join(call));
        let few = &funcrefs.functions[first as usize..][..count as usize];
        let results = match (callees.code, few.split_last()) {
            (Some(code), _) => {
                let code = self.builder.inst(Op::TableEntry(code), self.pointer, &[index]);
                self.call_code(call, code)
            }
            (None, Some((&last, others))) => {
                for (own_index, &function) in (0..).zip(others) {
                    let (is_it, next) = (self.binary_with(Op::Eq, index, own_index), self.function.add_block(&[]));
                    self.continue_if(is_it, Edge::new(next, &[]));
                    let results = self.call_function(call.kind, function, call.args);
                    self.arrive(join, &results);
                    self.block = next;
                }
                self.call_function(call.kind, last, call.args)
            }
            (None, None) => self.mismatch(call),
        };
        self.arrive(join, &results);
        if let Some(foreign) = foreign {
            self.block = foreign;
            self.trap_if_null(reference, null);
            if !is_typed {
                self.require_type(call.ty, reference);
            }
            let results = self.call_foreign(call, reference);
            self.arrive(join, &results);
        }
        self.continue_in(join)
    }

    /// Traps unless a shared reference that is not null suits a refined type. A foreign call by itself compares only what
    /// its safety rests on, which is all of a plain type.
    pub(super) fn require_type(&mut self, ty: TypeId, reference: Value) {
        if self.plan.module.ty(ty).refined.is_some() {
            let suits = self.call_routine(Service::HasType(ty), &[reference]);
            let differs = self.binary_with(Op::Eq, suits, 0);
            self.trap_if(differs, Trap::SignatureMismatch);
        }
    }
}
