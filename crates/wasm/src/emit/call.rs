//! `call_indirect`, and calls that leave the instance.

use planish_ir::{Args, Block, Edge, Exit, Op, Space, Terminator, Trap, Type, Value};

use super::Emitter;
use crate::ValueType;
use crate::module::TypeId;
use crate::plan::constant_table::{ConstantTable, Dispatch};
use crate::plan::routines::Service;
use crate::plan::unwinding::Callee;
use crate::plan::{Helper, function_id};

/// A plain call or a tail call. A tail call terminates the current block, and gives no results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Plain,
    Tail,
}

/// A call of a function of the module's.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub kind: CallKind,
    pub ty: TypeId,
    pub args: &'a [Value],
}

impl Emitter<'_> {
    /// Those of an indirect call, with any status.
    fn result_types(&self, ty: TypeId) -> Vec<Type> {
        self.plan.signature_of(Callee::OfType(ty)).results
    }

    fn make(&mut self, op: Op, Call { kind, ty, args }: Call) -> Args {
        match kind {
            CallKind::Plain => {
                let results = self.result_types(ty);
                self.call(op, args, &results)
            }
            CallKind::Tail => {
                self.tail_call(op, args);
                Args::new()
            }
        }
    }

    pub fn call_function(&mut self, kind: CallKind, function: u32, args: &[Value]) -> Args {
        let (op, ty) = (Op::Call(function_id(function)), self.plan.module.functions[function as usize]);
        match kind {
            CallKind::Plain => self.builder.call(op, args, &self.plan.signature_of(Callee::Function(function)).results),
            CallKind::Tail => self.make(op, Call { kind, ty, args }),
        }
    }

    pub(super) fn call_code(&mut self, call: Call, code: Value) -> Args {
        self.make(
            Op::CallIndirect(self.plan.signatures[&call.ty]),
            Call { args: &[&[code], call.args].concat(), ..call },
        )
    }

    pub fn call_indirect(&mut self, kind: CallKind, table: u32, ty: TypeId, index: Value, args: &[Value]) -> Args {
        let (call, index) = (Call { kind, ty, args }, self.table_operand(index));
        let Some(constant) = self.plan.constant_tables.get(&table) else {
            let reference = self.table_get(table, index);
            return self.call_reference(call, reference);
        };
        match &constant.dispatch[&ty] {
            Dispatch::Compare(slots) => self.call_by_comparing(call, table, slots, index),
            &Dispatch::LookUp { type_number } => {
                let code = self.look_up(table, constant, type_number, index);
                self.call_code(call, code)
            }
        }
    }

    fn miss(&mut self, table: u32, index: Value) -> Edge {
        // A shared helper would hide which call site trapped, so the checks are emitted in line.
        if self.plan.config.locates_traps {
            return Edge::new(self.cold_block(&[], |this, _| this.table_miss_body(table, index)), &[]);
        }
        if !self.misses.contains_key(&table) {
            let block = self.cold_block(&[Type::I32], |this, index| {
                this.call_helper(Helper::TableMiss(table), index, &[]);
                this.end(Terminator::new(Exit::Unreachable, &[], []));
            });
            self.misses.insert(table, block);
        }
        Edge::new(self.misses[&table], &[index])
    }

    fn look_up(&mut self, table: u32, constant: &ConstantTable, type_number: u32, index: Value) -> Value {
        let (miss, filled) = (self.miss(table, index), self.i32(constant.filled));
        let outside = self.binary(Op::LeU, filled, index);
        if constant.filled == constant.size {
            self.trap_if(outside, Trap::TableOutOfBounds);
        } else {
            self.leave_if(outside, miss.clone());
        }
        let found = self.number(constant.types, index, 0);
        let matches = self.binary_with(Op::Eq, found, type_number.into());
        self.continue_if(matches, miss);
        self.builder.inst(Op::TableEntry(constant.code), self.pointer, &[index])
    }

    fn call_by_comparing(&mut self, call: Call, table: u32, slots: &[(u32, u32)], index: Value) -> Args {
        if slots.is_empty() {
            // The call always traps. A conditional branch leaves a block for the code that follows.
            let (always, miss) = (self.i32(1), self.miss(table, index));
            self.leave_if(always, miss);
            return self.result_types(call.ty).iter().map(|&ty| self.constant(ty, 0)).collect();
        }
        let join = self.join(call);
        for (tried, &(slot, function)) in (1..).zip(slots) {
            let otherwise = if tried == slots.len() {
                self.miss(table, index)
            } else {
                Edge::new(self.function.add_block(&[]), &[])
            };
            let next = otherwise.to;
            let is_slot = self.binary_with(Op::Eq, index, slot.into());
            self.continue_if(is_slot, otherwise);
            let results = self.call_function(call.kind, function, call.args);
            self.arrive(join, &results);
            self.block = next;
        }
        self.continue_in(join)
    }

    /// The block in which the alternative paths of a call merge. A tail call has none.
    pub(super) fn join(&mut self, call: Call) -> Option<Block> {
        let results = self.result_types(call.ty);
        (call.kind == CallKind::Plain).then(|| self.function.add_block(&results))
    }

    pub(super) fn arrive(&mut self, join: Option<Block>, results: &[Value]) {
        if let Some(join) = join {
            self.jump(join, results);
        }
    }

    pub(super) fn continue_in(&mut self, join: Option<Block>) -> Args {
        let Some(join) = join else { return Args::new() };
        self.block = join;
        self.function.blocks[join].params.as_slice().into()
    }

    /// The body of [`Helper::TableMiss`].
    pub fn table_miss_body(&mut self, table: u32, index: Value) {
        let constant = &self.plan.constant_tables[&table];
        let mut trap_from = |first: u32, trap| {
            let first = self.i32(first);
            let reached = self.binary(Op::LeU, first, index);
            self.trap_if(reached, trap);
        };
        trap_from(constant.size, Trap::TableOutOfBounds);
        if constant.filled == 0 {
            return self.end(Terminator::trap(Trap::NullElement));
        }
        if constant.filled < constant.size {
            trap_from(constant.filled, Trap::NullElement);
        }
        let found = self.number(constant.types, index, 0);
        let is_null = self.binary_with(Op::Eq, found, 0);
        self.trap_if(is_null, Trap::NullElement);
        self.end(Terminator::trap(Trap::SignatureMismatch));
    }

    /// Stands for a call that no function suits.
    pub(super) fn mismatch(&mut self, call: Call) -> Args {
        let always = self.i32(1);
        self.trap_if(always, Trap::SignatureMismatch);
        self.result_types(call.ty).iter().map(|&ty| self.constant(ty, 0)).collect()
    }

    /// Calls the function at an i32 position among those that have a reference.
    fn call_own_reference(&mut self, call: Call, position: Value) -> Args {
        let tables = self.plan.funcrefs.tables.as_ref();
        let Some((tables, &number)) = tables.and_then(|tables| Some((tables, tables.called.get(&call.ty)?))) else {
            return self.mismatch(call);
        };
        let found = self.number(tables.types, position, 0);
        let differs = self.binary_with(Op::Ne, found, number.into());
        self.trap_if(differs, Trap::SignatureMismatch);
        let code = self.builder.inst(Op::TableEntry(tables.code), self.pointer, &[position]);
        self.call_code(call, code)
    }

    fn call_reference(&mut self, call: Call, reference: Value) -> Args {
        let funcrefs = &self.plan.funcrefs;
        if funcrefs.typed.contains_key(&call.ty) {
            return self.call_by_position(call, reference, false);
        }
        let count = funcrefs.functions.len() as u64;
        if !funcrefs.shared {
            let number = self.narrow(reference);
            let (position, count) = (self.binary_with(Op::Sub, number, 1), self.i32(count as u32));
            let is_null = self.binary(Op::LeU, count, position);
            self.trap_if(is_null, Trap::NullElement);
            return self.call_own_reference(call, position);
        }
        let (foreign, join) = (self.function.add_block(&[]), self.join(call));
        let records = self.state_address(self.plan.layout.records);
        let distance = self.binary(Op::Sub, reference, records);
        let position = self.binary_with(Op::ShrU, distance, funcrefs.record_bytes.ilog2().into());
        let is_own = self.binary_with(Op::LtU, position, count);
        self.continue_if(is_own, Edge::new(foreign, &[]));
        let position = self.narrow(position);
        let values = self.call_own_reference(call, position);
        self.arrive(join, &values);

        self.block = foreign;
        // The runtime tests this too, but a trap from there would not show the call site.
        if self.plan.config.locates_traps || self.plan.module.ty(call.ty).refined.is_some() {
            self.trap_if_null(reference, Trap::NullElement);
        }
        self.require_type(call.ty, reference);
        let values = self.call_foreign(call, reference);
        self.arrive(join, &values);
        self.continue_in(join)
    }

    /// Calls a linked import, whose reference is in this global. The results are those of a call of its type.
    pub fn call_linked(&mut self, kind: CallKind, ty: TypeId, global: u32, args: &[Value]) -> Args {
        let reference = self.global_get(global);
        self.call_foreign(Call { kind, ty, args }, reference)
    }

    pub(super) fn call_foreign(&mut self, call: Call, reference: Value) -> Args {
        let helper = if call.kind == CallKind::Tail { Helper::ForeignTailCall } else { Helper::ForeignCall };
        let helper = Op::Call(self.plan.helpers[&helper(call.ty)]);
        self.make(helper, Call { args: &[call.args, &[reference]].concat(), ..call })
    }

    /// The body of [`Helper::ForeignCall`].
    pub fn foreign_call_body(&mut self, ty: TypeId, args: &[Value], reference: Value) {
        self.admit_exceptions(Callee::OfType(ty));
        let results = self.boxed_call(ty, args, |this, slots| {
            let (incarnation, pointer) = (this.incarnation(), this.pointer);
            let (op, args) = this.prepare_routine(Service::CallForeign(ty), &[reference, slots]);
            let code = this.call_outside(op, &args, &[pointer])[0];
            let code = this.narrow(code);
            this.check_after_call_outside(incarnation, Some(code));
        });
        self.ret(&results);
    }

    /// Puts the arguments in slots in the frame, gives their address to `call`, and returns the results.
    pub fn boxed_call(&mut self, ty: TypeId, args: &[Value], call: impl FnOnce(&mut Self, Value)) -> Args {
        let layout = self.plan.slots(ty);
        let slots = self.frame(layout.bytes);
        self.store_slots(slots, &layout.params, args);
        self.clear_funcrefs(slots, &layout.results, &self.plan.module.ty(ty).results);
        call(self, slots);
        let types = self.plan.config.lower_all(&self.plan.module.ty(ty).results);
        self.load_slots(slots, &layout.results, &types)
    }

    /// Sets the funcrefs among these slots to null, so that a callee which stores no result leaves a valid one.
    pub fn clear_funcrefs(&mut self, slots: Value, offsets: &[u32], types: &[ValueType]) {
        for (&offset, _) in offsets.iter().zip(types).filter(|&(_, &ty)| ty == ValueType::FuncRef) {
            let null = self.word(0);
            self.store_at(Space::Indirect, slots, offset as i32, null);
        }
    }

    pub fn store_slots(&mut self, slots: Value, offsets: &[u32], values: &[Value]) {
        for (&offset, &value) in offsets.iter().zip(values) {
            self.store_at(Space::Indirect, slots, offset as i32, value);
        }
    }

    pub fn load_slots(&mut self, slots: Value, offsets: &[u32], types: &[Type]) -> Args {
        let places = offsets.iter().zip(types);
        places.map(|(&offset, &ty)| self.load_at(Space::Indirect, ty, slots, offset as i32)).collect()
    }

    /// For the code of a call outside the instance, which may have thrown. `incarnation` is from before the call.
    pub fn raise_if_failed(&mut self, code: Value, incarnation: Value) {
        let raise = self.cold_block(&[], |this, _| {
            this.unwind_if_thrown(code, incarnation);
            this.end(Terminator::new(Exit::Raise, &[code], []));
        });
        self.leave_if(code, Edge::new(raise, &[]));
    }

    pub fn raise_if_trapped(&mut self, code: Value) {
        let raise = self.cold_block(&[], |this, _| this.end(Terminator::new(Exit::Raise, &[code], [])));
        self.leave_if(code, Edge::new(raise, &[]));
    }
}
