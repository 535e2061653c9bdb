//! Linear memory.

use planish_ir::{Access, Edge, Exit, Op, Space, Symbol, Terminator, Trap, Type, Value};
use wasmparser::{MemArg, MemArgTarget};

use super::Emitter;
use super::fuel::BYTES_PER_UNIT;
use crate::module::Item;
use crate::plan::descriptor::memory;
use crate::plan::guest_layout::LOWEST_STATIC;
use crate::plan::layout::{MemoryHome, MemoryStart, Room};
use crate::{Bounds, Interface, MemoryType, limits};

impl Emitter<'_> {
    pub(super) fn memory_home(&self, index: u32) -> MemoryHome {
        self.plan.layout.memories[index as usize]
    }

    pub fn memory_type(&self, index: u32) -> MemoryType {
        self.plan.module.memories[index as usize]
    }

    pub fn memory_base(&mut self, index: u32) -> Value {
        match self.memory_home(index) {
            MemoryHome::Own { start: MemoryStart::Inside(0), .. } => self.context(),
            MemoryHome::Own { start: MemoryStart::Inside(offset), .. } => self.state_address(offset.cast_signed()),
            MemoryHome::Own { start: MemoryStart::Mapped(mapping), .. } => self.load_fixed_field(mapping.record),
            MemoryHome::Own { start: MemoryStart::Sparse { .. }, .. } => unreachable!("it is not in one piece"),
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory(index));
                self.load_word(Space::Constant, descriptor, memory::DATA)
            }
        }
    }

    /// The space of what [`Emitter::memory_address`] gives.
    fn memory_space(&self) -> Space {
        if self.plan.sparse.is_some() { Space::Sparse } else { Space::Linear }
    }

    /// The pointer to the word-sized offset `address` from the memory's first byte. It is native unless that is sparse.
    pub fn memory_address(&mut self, index: u32, address: Value) -> Value {
        if self.plan.sparse.is_some() {
            return address;
        }
        let base = self.memory_base(index);
        self.binary(Op::Add, base, address)
    }

    /// How much of an own memory or table can be accessed, as a word.
    pub(super) fn room_size(&mut self, room: Room) -> Value {
        match room.size {
            Some(field) => self.load_field(self.pointer, field),
            None => self.word(room.initial),
        }
    }

    /// How many bytes can be accessed, as a word.
    pub fn memory_bytes(&mut self, index: u32) -> Value {
        match self.memory_home(index) {
            MemoryHome::Own { room, .. } => self.room_size(room),
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory(index));
                self.load_word(Space::Indirect, descriptor, memory::SIZE)
            }
        }
    }

    /// Converts an address or a byte count to a word. Traps if it does not fit, unless bounds are unchecked.
    fn checked_word(&mut self, value: Value) -> Value {
        if self.function.ty(value).bits() > self.pointer.bits() && self.plan.config.bounds != Bounds::None {
            let high = self.high_word(value);
            self.trap_if(high, Trap::MemoryOutOfBounds);
        }
        self.resize(value, self.pointer)
    }

    /// [`Emitter::checked_address`] for a range at a guest address. An empty range is allowed below the first address
    /// that has RAM, because dangling pointers, such as those of empty Rust slices, point there.
    pub(super) fn checked_range(&mut self, index: u32, mut address: Value, count: Value) -> Value {
        if let first @ 1.. = self.plan.layout.first_address_of(index) {
            let (is_below, is_empty) = (self.binary_with(Op::LtU, address, first), self.binary_with(Op::Eq, count, 0));
            let (is_empty_below, kept) =
                (self.binary(Op::And, is_below, is_empty), self.binary_with(Op::Sub, address, first));
            let start = self.builder.constant(self.builder.function.ty(address), 0);
            self.explain_cut_stack(first, address, 0, Some(count));
            address = self.select(is_empty_below, start, kept);
        }
        self.checked_address(index, address, count)
    }

    /// Raises [`Interface::CUT_STACK_CODE`] if `address + offset` lies below the first address that is kept, but not
    /// so low that it is likelier to come from a null pointer. A range has a `count`, and may be empty.
    fn explain_cut_stack(&mut self, first: u64, address: Value, offset: u64, count: Option<Value>) {
        if !self.plan.config.explains_cut_stack {
            return;
        }
        let (lowest, end) = (LOWEST_STATIC.min(first / 4).saturating_sub(offset), first - offset);
        let past_lowest = self.binary_with(Op::Sub, address, lowest);
        let is_cut = self.binary_with(Op::LtU, past_lowest, end - lowest);
        let has_bytes = count.map(|count| self.binary_with(Op::Ne, count, 0));
        let is_cut = has_bytes.map_or(is_cut, |has_bytes| self.binary(Op::And, is_cut, has_bytes));
        let raise = self.cold_block(&[], |this, _| {
            let (end, address) = (this.i32(Interface::CUT_STACK_CODE + end as u32), this.narrow(address));
            let code = this.binary(Op::Sub, end, address);
            this.end(Terminator::new(Exit::Raise, &[code], []));
        });
        self.leave_if(is_cut, Edge::new(raise, &[]));
    }

    /// Checks `extent` bytes at a distance from the memory's first byte, and gives their native address.
    fn checked_address(&mut self, index: u32, address: Value, extent: Value) -> Value {
        let address = self.checked_word(address);
        if self.plan.config.bounds != Bounds::None {
            let least = match self.memory_home(index) {
                MemoryHome::Own { room, .. } => room.initial.try_into().unwrap_or(u32::MAX),
                // The exporting instance may have less RAM than the declared minimum.
                MemoryHome::Imported => 0,
            };
            let size = self.memory_bytes(index);
            self.inst(Op::Bounds { memory: index, least }, Type::Void, &[address, extent, size]);
        }
        self.memory_address(index, address)
    }

    /// Emits an access's bounds check, and returns its pointer and its [`Access`], or `None` if it always traps.
    fn access(&mut self, mut memarg: MemArg, mut address: Value, bytes: u8, signed: bool) -> Option<(Value, Access)> {
        let MemArgTarget::Memory(index) = memarg.target else { unreachable!("no module with arrays is valid") };
        // Subtract the first address from the offset, and any remainder from the address. An address that is too low
        // then wraps, and fails the bounds check.
        let first = self.plan.layout.first_address_of(index);
        if memarg.offset < first {
            self.explain_cut_stack(first, address, memarg.offset, None);
            address = self.binary_with(Op::Add, address, memarg.offset.wrapping_sub(first));
        }
        memarg.offset = memarg.offset.saturating_sub(first);
        let extent = memarg.offset.saturating_add(bytes.into());
        if extent > self.pointer.mask().min(limits::MEMORY_BYTES) {
            let always = self.i32(1);
            self.trap_if(always, Trap::MemoryOutOfBounds);
            return None;
        }
        let extent = self.word(extent);
        let pointer = self.checked_address(index, address, extent);
        let (pointer, offset) = match i32::try_from(memarg.offset) {
            Ok(offset) => (pointer, offset),
            Err(_) => (self.binary_with(Op::Add, pointer, memarg.offset), 0),
        };
        let is_packed = self.plan.config.target.memory.unaligned.is_strict() && 1 << memarg.align < bytes.min(4);
        Some((pointer, Access { signed, is_packed, ..Access::new(self.memory_space(), bytes, offset) }))
    }

    pub fn memory_load(&mut self, memarg: MemArg, ty: Type, address: Value, bytes: u8, signed: bool) -> Value {
        match self.access(memarg, address, bytes, signed) {
            Some((pointer, access)) => self.load(ty, access, pointer),
            None => self.constant(ty, 0),
        }
    }

    pub fn memory_store(&mut self, memarg: MemArg, address: Value, bytes: u8, value: Value) {
        match self.access(memarg, address, bytes, false) {
            Some((pointer, Access { space: Space::Sparse, bytes: 16, offset, .. })) => {
                let address = self.binary_with(Op::Add, pointer, offset as u64);
                self.store_sparse_vector(address, value);
            }
            Some((pointer, access)) => self.store(access, pointer, value),
            None => {}
        }
    }

    pub fn memory_size(&mut self, index: u32) -> Value {
        let ty = self.memory_type(index);
        let pages = match self.memory_home(index) {
            MemoryHome::Own { room: Room { size: None, .. }, .. } => {
                self.constant(ty.address.lower(), ty.limits.minimum)
            }
            MemoryHome::Own { room, .. } => {
                let mut bytes = self.room_size(room);
                if let first @ 1.. = self.plan.layout.first_address_of(index) {
                    bytes = self.binary_with(Op::Add, bytes, first);
                }
                self.binary_with(Op::ShrU, bytes, ty.page_shift.into())
            }
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory(index));
                self.load_word(Space::Indirect, descriptor, memory::PAGES)
            }
        };
        self.resize(pages, ty.address.lower())
    }

    /// Checks `count` bytes at each address in its memory, charges for them, and gives `operate` the native addresses.
    fn on_ranges<const N: usize>(
        &mut self,
        ranges: [(u32, Value); N],
        count: Value,
        operate: impl FnOnce(&mut Self, [Value; N]),
    ) {
        // With empty ranges on a path of their own, the others need no exception for a cut stack.
        let done = ranges.iter().any(|&(index, _)| self.plan.layout.first_address_of(index) != 0).then(|| {
            let (done, is_empty) = (self.function.add_block(&[]), self.binary_with(Op::Eq, count, 0));
            let empty = self.cold_block(&[], |this, _| {
                let zero = this.word(0);
                ranges.into_iter().for_each(|(index, address)| _ = this.checked_range(index, address, zero));
                this.jump(done, &[]);
            });
            self.leave_if(is_empty, Edge::new(empty, &[]));
            done
        });
        let pointers = ranges.map(|(index, address)| self.checked_range(index, address, count));
        self.charge_by_length(count, BYTES_PER_UNIT);
        operate(self, pointers);
        if let Some(done) = done {
            self.jump(done, &[]);
            self.block = done;
        }
    }

    pub fn memory_fill(&mut self, index: u32, to: Value, byte: Value, count: Value) {
        let (count, space) = (self.checked_word(count), self.memory_space());
        self.on_ranges([(index, to)], count, |this, [to]| {
            this.inst(Op::Fill(space), Type::Void, &[to, byte, count]);
        });
    }

    pub fn memory_copy(&mut self, [to_memory, from_memory]: [u32; 2], to: Value, from: Value, count: Value) {
        let (count, space) = (self.checked_word(count), self.memory_space());
        self.on_ranges([(to_memory, to), (from_memory, from)], count, |this, [to, from]| {
            this.inst(Op::Copy(space), Type::Void, &[to, from, count]);
        });
    }

    pub fn memory_init(&mut self, index: u32, segment: u32, to: Value, from: Value, count: Value) {
        let plan = self.plan;
        // Instantiation drops every segment that is not passive.
        let data = plan.segments.passive_data.get(&segment);
        let length = match plan.layout.data_lengths.get(&segment) {
            Some(&field) => self.load_field(Type::I32, field),
            None => self.i32(data.map_or(0, |_| plan.module.data[segment as usize].bytes.len() as u32)),
        };
        self.trap_if_exceeds(from, count, length, Trap::MemoryOutOfBounds);
        let count = self.widen(count);
        let to = self.checked_range(index, to, count);
        self.charge_by_length(count, BYTES_PER_UNIT);
        if let Some(&data) = data {
            let to = match plan.sparse {
                Some(_) => self.place_sparse(to, count, |this, failed| this.trap_if(failed, Trap::OutOfMemory)),
                None => to,
            };
            let source = self.address(Symbol::Data(data));
            let from = self.index(source, from, 1);
            self.inst(Op::Copy(Space::Linear), Type::Void, &[to, from, count]);
        }
    }

    pub fn data_drop(&mut self, segment: u32) {
        if let Some(&field) = self.plan.layout.data_lengths.get(&segment) {
            let zero = self.i32(0);
            self.store_field(field, zero);
        }
    }
}
