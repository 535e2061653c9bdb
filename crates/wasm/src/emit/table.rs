//! Tables in RAM: arrays of references. Indices and counts are i32s here: see [`Emitter::table_operand`].

use planish_ir::{Access, Edge, Op, Space, Trap, Type, Value};

use super::Emitter;
use super::fuel::ELEMENTS_PER_UNIT;
use crate::AddressType;
use crate::module::{Item, Mode};
use crate::plan::Helper;
use crate::plan::descriptor::table;
use crate::plan::funcrefs::ElementKind;
use crate::plan::layout::{Room, TableHome};

impl Emitter<'_> {
    fn table_home(&self, table: u32) -> TableHome {
        self.plan.layout.tables[table as usize]
    }

    fn declared_size(&self, table: u32) -> u64 {
        self.plan.module.tables[table as usize].limits.minimum
    }

    /// An index or a count as an i32. One that saturates is out of bounds all the same.
    pub fn table_operand(&mut self, value: Value) -> Value {
        self.saturate(value, Type::I32)
    }

    /// A size, or the -1 of a failed growth, in the type of the table's indices.
    pub fn table_result(&mut self, table: u32, size: Value) -> Value {
        if self.plan.module.tables[table as usize].address == AddressType::I32 {
            return size;
        }
        // Extending the sign would spoil a size of 2^31 or more.
        let next = self.binary_with(Op::Add, size, 1);
        let next = self.resize(next, Type::I64);
        self.binary_with(Op::Sub, next, 1)
    }

    /// Words, the least of which says how many elements can be accessed. The isolation check must see a comparison with
    /// each.
    pub fn table_bounds(&mut self, table: u32) -> Vec<Value> {
        match self.table_home(table) {
            TableHome::Constant => vec![self.word(self.plan.constant_tables[&table].size.into())],
            TableHome::Own { room, .. } => vec![self.room_size(room)],
            TableHome::Imported => {
                let descriptor = self.binding(Item::Table(table));
                let size = self.load_word(Space::Indirect, descriptor, table::SIZE);
                let capacity = self.load_word(Space::Constant, descriptor, table::CAPACITY);
                vec![size, capacity]
            }
        }
    }

    /// The address of the element at an i32 index, unchecked.
    pub fn element_address(&mut self, table: u32, index: Value) -> Value {
        let elements = match self.table_home(table) {
            TableHome::Constant => unreachable!("a table whose elements are accessed is not constant"),
            TableHome::Own { pointer: Some(field), .. } => self.load_fixed_field(field),
            // With no room it has no place among the fields, and only empty ranges get here.
            TableHome::Own { room: Room { capacity: 0, .. }, .. } => self.state_address(0),
            TableHome::Own { elements, .. } => self.state_address(elements),
            TableHome::Imported => {
                let descriptor = self.binding(Item::Table(table));
                self.load_word(Space::Constant, descriptor, table::ELEMENTS)
            }
        };
        self.index(elements, index, self.pointer.bytes())
    }

    fn checked_element(&mut self, table: u32, index: Value) -> Value {
        let index = self.table_operand(index);
        let position = self.widen(index);
        for bound in self.table_bounds(table) {
            let outside = self.binary(Op::LeU, bound, position);
            self.trap_if(outside, Trap::TableOutOfBounds);
        }
        self.element_address(table, index)
    }

    fn checked_elements(&mut self, table: u32, start: Value, count: Value) -> Value {
        let start = self.table_operand(start);
        let (first, count) = (self.widen(start), self.widen(count));
        for bound in self.table_bounds(table) {
            self.trap_if_exceeds(first, count, bound, Trap::TableOutOfBounds);
        }
        self.element_address(table, start)
    }

    pub fn table_get(&mut self, table: u32, index: Value) -> Value {
        let element = self.checked_element(table, index);
        self.load_at(Space::Indirect, self.pointer, element, 0)
    }

    pub fn table_set(&mut self, table: u32, index: Value, reference: Value) {
        let element = self.checked_element(table, index);
        self.store_at(Space::Indirect, element, 0, reference);
    }

    pub fn table_size(&mut self, table: u32) -> Value {
        let size = match self.table_home(table) {
            TableHome::Constant | TableHome::Own { room: Room { size: None, .. }, .. } => {
                self.word(self.declared_size(table))
            }
            TableHome::Own { room, .. } => self.room_size(room),
            TableHome::Imported => {
                let descriptor = self.binding(Item::Table(table));
                self.load_word(Space::Indirect, descriptor, table::SIZE)
            }
        };
        self.narrow(size)
    }

    pub fn table_fill(&mut self, table: u32, to: Value, reference: Value, count: Value) {
        let count = self.table_operand(count);
        let to = self.checked_elements(table, to, count);
        self.charge_by_length(count, ELEMENTS_PER_UNIT);
        self.call_helper(Helper::FillElements(self.plan.element_kind(table)), &[to, reference, count], &[]);
    }

    pub fn table_copy(&mut self, [to_table, from_table]: [u32; 2], to: Value, from: Value, count: Value) {
        let count = self.table_operand(count);
        let (to, from) = (self.checked_elements(to_table, to, count), self.checked_elements(from_table, from, count));
        self.charge_by_length(count, ELEMENTS_PER_UNIT);
        if self.plan.element_kind(to_table) == ElementKind::Shared {
            self.call_helper(Helper::CopyElements, &[to, from, count], &[]);
            return;
        }
        let (count, shift) = (self.widen(count), self.pointer.bytes().ilog2());
        let bytes = self.binary_with(Op::Shl, count, shift.into());
        self.inst(Op::Copy(Space::Indirect), Type::Void, &[to, from, bytes]);
    }

    pub fn table_init(&mut self, table: u32, segment: u32, to: Value, from: Value, count: Value) {
        let plan = self.plan;
        let declared = &plan.module.elements[segment as usize];
        // Instantiation drops every segment that is not passive.
        let is_passive = matches!(declared.mode, Mode::Passive);
        let length = match plan.layout.element_lengths.get(&segment) {
            Some(&field) => self.load_field(Type::I32, field),
            None => self.i32(if is_passive { declared.items.len() as u32 } else { 0 }),
        };
        self.trap_if_exceeds(from, count, length, Trap::TableOutOfBounds);
        let to = self.checked_elements(table, to, count);
        self.charge_by_length(count, ELEMENTS_PER_UNIT);
        if is_passive {
            let first = self.binary_with(Op::Add, from, plan.segments.first_item[&segment].into());
            self.write_elements(table, to, first, count);
        }
    }

    /// Copies from [`crate::plan::segments::Segments::items`], unchecked.
    pub fn write_elements(&mut self, table: u32, to: Value, first: Value, count: Value) {
        let from = self.number_address(self.plan.segments.items.expect("a segment that is copied has items"), first);
        self.call_helper(Helper::WriteElements(self.plan.element_kind(table)), &[to, from, count], &[]);
    }

    pub fn elem_drop(&mut self, segment: u32) {
        if let Some(&field) = self.plan.layout.element_lengths.get(&segment) {
            let zero = self.i32(0);
            self.store_field(field, zero);
        }
    }

    pub fn table_grow(&mut self, table: u32, reference: Value, count: Value) -> Value {
        let count = self.table_operand(count);
        let size = self.call_helper(Helper::TableGrow(table), &[reference, count], &[Type::I32])[0];
        self.table_result(table, size)
    }

    /// The body of [`Helper::TableGrow`].
    pub fn table_grow_body(&mut self, table: u32, reference: Value, count: Value) {
        let (limits, own_size, old_size) = match self.table_home(table) {
            TableHome::Constant | TableHome::Own { room: Room { size: None, .. }, .. } => {
                return self.return_fixed_size(self.declared_size(table), count);
            }
            TableHome::Own { room, .. } => (vec![self.word(room.capacity)], room.size, self.room_size(room)),
            TableHome::Imported => {
                let descriptor = self.binding(Item::Table(table));
                let capacity = self.load_word(Space::Constant, descriptor, table::CAPACITY);
                let (maximum, addressable) =
                    (self.load_word(Space::Constant, descriptor, table::MAXIMUM), self.word(u32::MAX.into()));
                let most = self.min_unsigned(maximum, addressable);
                (vec![most, capacity], None, self.load_word(Space::Indirect, descriptor, table::SIZE))
            }
        };
        let (result, delta) = (self.narrow(old_size), self.widen(count));
        let refuse = self.refusal(result, delta);
        limits.into_iter().for_each(|most| self.leave_if_exceeds(old_size, delta, most, refuse));

        let size = self.binary(Op::Add, old_size, delta);
        if let Some(field) = own_size {
            self.store_field(field, size);
        } else {
            let descriptor = self.binding(Item::Table(table));
            self.store_word(descriptor, table::SIZE, size);
        }
        let (zero, shift) = (self.i32(0), self.pointer.bytes().ilog2());
        let (first, offset) = (self.element_address(table, zero), self.binary_with(Op::Shl, old_size, shift.into()));
        let fresh = self.binary(Op::Add, first, offset);
        self.call_helper(Helper::FillElements(self.plan.element_kind(table)), &[fresh, reference, count], &[]);
        self.ret(&[result]);
    }

    /// The body of [`Helper::FillElements`].
    pub fn fill_elements_body(&mut self, to: Value, reference: Value, count: Value) {
        self.repeat(count, |this, index| {
            let element = this.index(to, index, this.pointer.bytes());
            this.store_at(Space::Indirect, element, 0, reference);
        });
        self.ret(&[]);
    }

    /// The body of [`Helper::CopyElements`].
    pub fn copy_elements_body(&mut self, to: Value, from: Value, count: Value) {
        let copy = |this: &mut Self, index| {
            let [to, from] = [to, from].map(|elements| this.index(elements, index, this.pointer.bytes()));
            let reference = this.load_at(Space::Indirect, this.pointer, from, 0);
            this.store_at(Space::Indirect, to, 0, reference);
        };
        let (backward, moves_up) = (self.function.add_block(&[Type::I32]), self.binary(Op::LtU, from, to));
        self.leave_if(moves_up, Edge::new(backward, &[count]));
        self.repeat(count, copy);
        self.ret(&[]);

        self.block = backward;
        let left = self.function.blocks[backward].params[0];
        let is_done = self.binary_with(Op::Eq, left, 0);
        self.return_if(is_done, &[]);
        let index = self.binary_with(Op::Sub, left, 1);
        copy(self, index);
        self.jump(backward, &[index]);
    }

    /// The body of [`Helper::WriteElements`].
    pub fn write_elements_body(&mut self, kind: ElementKind, to: Value, from: Value, count: Value) {
        let plan = self.plan;
        let items = plan.segments.items.expect("the helper exists only where there are items");
        let mut globals =
            Vec::from_iter((plan.funcrefs.functions.len() as u64 + 1..).zip(plan.segments.item_globals.clone()));
        globals.retain(|&(_, global)| plan.funcrefs.kind_of(plan.module.globals[global as usize].ty.value) == kind);
        self.repeat(count, |this, index| {
            let item = this.index(from, index, items.bytes.into());
            let item = this.load(Type::I32, Access::new(Space::Constant, items.bytes, 0), item);
            let element = this.index(to, index, this.pointer.bytes());
            match kind {
                ElementKind::Plain => this.write_plain_element(element, item, &globals),
                ElementKind::Shared => this.write_shared_element(element, item, &globals),
            }
        });
        self.ret(&[]);
    }

    /// `globals` has the item that stands for each. Any other item is the reference itself.
    fn write_plain_element(&mut self, element: Value, item: Value, globals: &[(u64, u32)]) {
        let mut reference = self.widen(item);
        for &(number, global) in globals {
            let (is_global, value) = (self.binary_with(Op::Eq, item, number), self.global_get(global));
            reference = self.select(is_global, value, reference);
        }
        self.store_at(Space::Indirect, element, 0, reference);
    }

    /// Each case has a branch and a store of its own, so the isolation check sees that what is stored is a reference.
    fn write_shared_element(&mut self, element: Value, item: Value, globals: &[(u64, u32)]) {
        let (plan, done) = (self.plan, self.function.add_block(&[]));
        let case = |this: &mut Self, holds, reference: &dyn Fn(&mut Self) -> Value| {
            let otherwise = this.function.add_block(&[]);
            this.continue_if(holds, Edge::new(otherwise, &[]));
            let reference = reference(this);
            this.store_at(Space::Indirect, element, 0, reference);
            this.jump(done, &[]);
            this.block = otherwise;
        };
        let position = self.binary_with(Op::Sub, item, 1);
        let is_function = self.binary_with(Op::LtU, position, plan.funcrefs.functions.len() as u64);
        case(self, is_function, &|this| {
            let records = this.state_address(plan.layout.records);
            this.index(records, position, plan.funcrefs.record_bytes)
        });
        for &(number, global) in globals {
            let is_global = self.binary_with(Op::Eq, item, number);
            case(self, is_global, &|this| this.global_get(global));
        }
        let null = self.word(0);
        self.store_at(Space::Indirect, element, 0, null);
        self.jump(done, &[]);
        self.block = done;
    }
}
