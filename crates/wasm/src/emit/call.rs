//! `call_indirect`, and calls that leave the instance.

use planish_ir::{Access, Args, Block, Edge, Exit, Op, SigId, Space, Symbol, Terminator, Trap, Type, Value};

use super::Emitter;
use crate::module::TypeId;
use crate::plan::constant_table::{ConstantTable, Dispatch};
use crate::plan::descriptor::{loan, record};
use crate::plan::funcrefs::TypeTag;
use crate::plan::{Helper, function_id};

/// A plain call or a tail call. A tail call terminates the current block, and gives no results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Plain,
    Tail,
}

/// A call of a function of the module's.
#[derive(Clone, Copy)]
struct Call<'a> {
    kind: CallKind,
    ty: TypeId,
    args: &'a [Value],
}

impl Emitter<'_> {
    fn result_types(&self, ty: TypeId) -> Vec<Type> {
        self.plan.config.lower_all(&self.plan.module.ty(ty).results)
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
        let ty = self.plan.module.functions[function as usize];
        self.make(Op::Call(function_id(function)), Call { kind, ty, args })
    }

    fn call_code(&mut self, call: Call, code: Value) -> Args {
        self.make(
            Op::CallIndirect(self.plan.signatures[&call.ty]),
            Call { args: &[&[code], call.args].concat(), ..call },
        )
    }

    pub fn call_indirect(&mut self, kind: CallKind, table: u32, ty: TypeId, index: Value, args: &[Value]) -> Args {
        let (call, index) = (Call { kind, ty, args }, self.table_operand(index));
        let Some(constant) = self.plan.constant_tables.get(&table) else {
            let record = self.table_get(table, index);
            return self.call_record(call, record);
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
    fn join(&mut self, call: Call) -> Option<Block> {
        let results = self.result_types(call.ty);
        (call.kind == CallKind::Plain).then(|| self.function.add_block(&results))
    }

    fn arrive(&mut self, join: Option<Block>, results: &[Value]) {
        if let Some(join) = join {
            self.jump(join, results);
        }
    }

    fn continue_in(&mut self, join: Option<Block>) -> Args {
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

    pub fn type_tag(&mut self, ty: TypeId) -> Value {
        match self.plan.funcrefs.tags[&ty] {
            TypeTag::Number(number) => self.word(number.into()),
            TypeTag::Unpacked { data, .. } => self.address(Symbol::Data(data)),
        }
    }

    fn check_tag(&mut self, ty: TypeId, record: Value) {
        let (found, expected) = (self.load_word(Space::Indirect, record, record::TYPE), self.type_tag(ty));
        let differs = self.binary(Op::Ne, found, expected);
        self.trap_if(differs, Trap::SignatureMismatch);
    }

    fn call_own_record(&mut self, call: Call, record: Value) -> Args {
        self.check_tag(call.ty, record);
        let code = self.load_word(Space::Indirect, record, record::CODE);
        self.call_code(call, code)
    }

    fn call_record(&mut self, call: Call, record: Value) -> Args {
        let is_null = self.binary_with(Op::Eq, record, 0);
        self.trap_if(is_null, Trap::NullElement);
        if !self.plan.funcrefs.shared {
            return self.call_own_record(call, record);
        }
        let (foreign, join) = (self.function.add_block(&[]), self.join(call));
        let (owner, instance) = (self.load_word(Space::Indirect, record, record::INSTANCE), self.instance());
        let is_own = self.binary(Op::Eq, owner, instance);
        self.continue_if(is_own, Edge::new(foreign, &[]));
        let values = self.call_own_record(call, record);
        self.arrive(join, &values);
        self.block = foreign;
        let helper = Op::Call(self.plan.helpers[&Helper::ForeignCall(call.ty)]);
        let values = self.make(helper, Call { args: &[call.args, &[record]].concat(), ..call });
        self.arrive(join, &values);
        self.continue_in(join)
    }

    /// The body of [`Helper::ForeignCall`]. `boxed` is the signature of a boxed entry.
    pub fn foreign_call_body(&mut self, ty: TypeId, boxed: SigId, args: &[Value], record: Value) {
        match self.plan.funcrefs.tags[&ty] {
            TypeTag::Number(_) => self.check_tag(ty, record),
            TypeTag::Unpacked { bytes, .. } => self.check_unpacked_tag(ty, bytes, record),
        }
        let results = self.result_types(ty);
        let slot_bytes = record::call_bytes(&self.plan.config.signature(self.plan.module.ty(ty)));
        let slots = self.frame(slot_bytes + self.plan.linked_fuel().map_or(0, |_| loan::END));
        self.store_slots(slots, args);
        let entry = self.load_word(Space::Indirect, record, record::BOXED_ENTRY);
        let owner = self.load_word(Space::Indirect, record, record::INSTANCE);
        let loan = self.binary_with(Op::Add, slots, slot_bytes.into());
        let call = |this: &mut Self| this.call_outside(Op::CallIndirect(boxed), &[entry, owner, slots], &[Type::I32]);
        let incarnation = self.incarnation();
        let code = self.lending_fuel(owner, loan, call);
        self.check_after_call_outside(incarnation, Some(code[0]));
        let values = self.load_slots(slots, &results);
        self.ret(&values);
    }

    /// The length comes first, so the comparison stops before the end of a shorter type.
    fn check_unpacked_tag(&mut self, ty: TypeId, bytes: u32, record: Value) {
        let (found, expected) = (self.load_word(Space::Indirect, record, record::TYPE), self.type_tag(ty));
        let low_bits = self.narrow(found);
        let is_packed = self.binary_with(Op::And, low_bits, 1);
        self.trap_if(is_packed, Trap::SignatureMismatch);
        let bytes = self.i32(bytes);
        self.repeat(bytes, |this, index| {
            let [found, expected] = [found, expected].map(|spelling| {
                let byte = this.index(spelling, index, 1);
                this.load(Type::I32, Access::new(Space::Constant, 1, 0), byte)
            });
            let differs = this.binary(Op::Ne, found, expected);
            this.trap_if(differs, Trap::SignatureMismatch);
        });
    }

    pub fn store_slots(&mut self, slots: Value, values: &[Value]) {
        let types: Vec<Type> = values.iter().map(|&value| self.function.ty(value)).collect();
        for (offset, &value) in record::slot_offsets(&types).zip(values) {
            self.store_at(Space::Indirect, slots, offset, value);
        }
    }

    pub fn load_slots(&mut self, slots: Value, types: &[Type]) -> Args {
        let places = record::slot_offsets(types).zip(types);
        places.map(|(offset, &ty)| self.load_at(Space::Indirect, ty, slots, offset)).collect()
    }

    pub fn raise_if_trapped(&mut self, code: Value) {
        let raise = self.cold_block(&[], |this, _| this.end(Terminator::new(Exit::Raise, &[code], [])));
        self.leave_if(code, Edge::new(raise, &[]));
    }
}
