//! Linear memory.

use planish_ir::{Access, Edge, Op, Space, Symbol, Trap, Type, Value};

use super::Emitter;
use crate::module::{Item, MOST_PAGES, PAGE_SHIFT};
use crate::plan::descriptor::memory;
use crate::plan::layout::{MemoryHome, Room};
use crate::plan::libc::Libc;
use crate::{Bounds, Platform, linux};

impl Emitter<'_> {
    fn memory_home(&self) -> MemoryHome {
        self.plan.layout.memory.expect("a valid module declares the memory that it uses")
    }

    /// The native address of a guest address, which is a word.
    pub fn memory_address(&mut self, address: Value) -> Value {
        let base = match self.memory_home() {
            MemoryHome::Own(_) if let Some(base) = self.fresh_mapping => base,
            MemoryHome::Own(_) => {
                let (context, mapping) = (self.context(), self.plan.layout.mapping);
                mapping.map_or(context, |mapping| self.load_at(Space::Constant, self.pointer, context, mapping.base))
            }
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory);
                self.load_word(Space::Constant, descriptor, memory::DATA)
            }
        };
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
    pub fn memory_bytes(&mut self) -> Value {
        match self.memory_home() {
            MemoryHome::Own(room) => self.room_size(room),
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory);
                self.load_word(Space::Indirect, descriptor, memory::SIZE)
            }
        }
    }

    /// Checks `extent` bytes at an i32 address, and gives their native address.
    fn checked_address(&mut self, address: Value, extent: Value) -> Value {
        let address = self.widen(address);
        if self.plan.config.bounds == Bounds::Checked {
            let least = match self.memory_home() {
                MemoryHome::Own(room) => room.initial.try_into().unwrap_or(u32::MAX),
                // Its owner may have reserved less than it declares.
                MemoryHome::Imported => 0,
            };
            let size = self.memory_bytes();
            self.inst(Op::Bounds { memory: 0, least }, Type::Void, &[address, extent, size]);
        }
        self.memory_address(address)
    }

    /// Checks an access, and gives its pointer and its form. One that always traps has neither.
    fn access(&mut self, address: Value, offset: u64, bytes: u8, signed: bool) -> Option<(Value, Access)> {
        let extent = offset + u64::from(bytes);
        if extent > self.pointer.mask() {
            let always = self.i32(1);
            self.trap_if(always, Trap::MemoryOutOfBounds);
            return None;
        }
        let extent = self.word(extent);
        let pointer = self.checked_address(address, extent);
        let (pointer, offset) = match i32::try_from(offset) {
            Ok(offset) => (pointer, offset),
            Err(_) => (self.binary_with(Op::Add, pointer, offset), 0),
        };
        Some((pointer, Access { space: Space::Linear, bytes, signed, offset }))
    }

    pub fn memory_load(&mut self, ty: Type, address: Value, offset: u64, bytes: u8, signed: bool) -> Value {
        match self.access(address, offset, bytes, signed) {
            Some((pointer, access)) => self.load(ty, access, pointer),
            None => self.constant(ty, 0),
        }
    }

    pub fn memory_store(&mut self, address: Value, offset: u64, bytes: u8, value: Value) {
        if let Some((pointer, access)) = self.access(address, offset, bytes, false) {
            self.store(access, pointer, value);
        }
    }

    pub fn memory_size(&mut self) -> Value {
        let pages = match self.memory_home() {
            MemoryHome::Own(Room { size: None, .. }) => self.word(self.plan.module.memory_limits().minimum),
            MemoryHome::Own(room) => {
                let bytes = self.room_size(room);
                self.binary_with(Op::ShrU, bytes, PAGE_SHIFT)
            }
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory);
                self.load_word(Space::Indirect, descriptor, memory::PAGES)
            }
        };
        self.narrow(pages)
    }

    pub fn memory_fill(&mut self, to: Value, byte: Value, count: Value) {
        let count = self.widen(count);
        let to = self.checked_address(to, count);
        self.inst(Op::Fill(Space::Linear), Type::Void, &[to, byte, count]);
    }

    pub fn memory_copy(&mut self, to: Value, from: Value, count: Value) {
        let count = self.widen(count);
        let (to, from) = (self.checked_address(to, count), self.checked_address(from, count));
        self.inst(Op::Copy(Space::Linear), Type::Void, &[to, from, count]);
    }

    pub fn memory_init(&mut self, segment: u32, to: Value, from: Value, count: Value) {
        let plan = self.plan;
        // Instantiation drops every segment that is not passive.
        let data = plan.segments.passive_data.get(&segment);
        let length = match plan.layout.data_lengths.get(&segment) {
            Some(&field) => self.load_field(Type::I32, field),
            None => self.i32(data.map_or(0, |_| plan.module.data[segment as usize].bytes.len() as u32)),
        };
        let outside = self.exceeds(from, count, length);
        self.trap_if(outside, Trap::MemoryOutOfBounds);
        let count = self.widen(count);
        let to = self.checked_address(to, count);
        if let Some(&data) = data {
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

    /// Lets pages of a mapping be read and written. Gives 0 on success.
    pub fn open_pages(&mut self, start: Value, bytes: Value) -> Value {
        let protection = self.i32(linux::PROT_READ | linux::PROT_WRITE);
        self.call_libc(Libc::Mprotect, &[start, bytes, protection])
    }

    /// Makes so many bytes from an address accessible and zero, or returns -1 from the function.
    fn add_pages(&mut self, address: Value, bytes: Value) {
        let is_mapped = match (self.plan.config.platform, self.memory_home()) {
            (Platform::BareMetal, _) => return self.zero_pages(address, bytes),
            (Platform::Linux(_), MemoryHome::Own(_)) => return self.map_pages(address, bytes),
            (Platform::Linux(_), MemoryHome::Imported) => {
                let descriptor = self.binding(Item::Memory);
                self.load_at(Space::Constant, Type::I32, descriptor, memory::FLAGS.offset(self.pointer))
            }
        };
        self.when(is_mapped, |this| this.map_pages(address, bytes));
        let is_plain = self.binary_with(Op::Eq, is_mapped, 0);
        self.when(is_plain, |this| this.zero_pages(address, bytes));
    }

    fn zero_pages(&mut self, address: Value, bytes: Value) {
        let (fresh, zero) = (self.memory_address(address), self.i32(0));
        self.inst(Op::Fill(Space::Linear), Type::Void, &[fresh, zero, bytes]);
    }

    fn map_pages(&mut self, address: Value, bytes: Value) {
        let refuse = self.cold_block(&[], |this, _| {
            let failure = this.i32(u32::MAX);
            this.ret(&[failure]);
        });
        // qemu-user refuses to protect no bytes.
        let grows = self.binary_with(Op::Ne, bytes, 0);
        self.when(grows, |this| {
            let fresh = this.memory_address(address);
            let failed = this.open_pages(fresh, bytes);
            this.leave_if(failed, Edge::new(refuse, &[]));
        });
    }

    /// The body of [`crate::plan::Helper::MemoryGrow`]. Pages are zeroed here, as they come into use.
    pub fn memory_grow_body(&mut self, delta: Value) {
        let home = self.memory_home();
        let most = match home {
            MemoryHome::Own(Room { size: None, .. }) => {
                return self.return_fixed_size(self.plan.module.memory_limits().minimum, delta);
            }
            MemoryHome::Own(room) => self.word(room.capacity >> PAGE_SHIFT),
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory);
                let capacity = self.load_word(Space::Constant, descriptor, memory::CAPACITY);
                let reserved = self.binary_with(Op::ShrU, capacity, PAGE_SHIFT);
                let maximum = self.load_word(Space::Constant, descriptor, memory::MAXIMUM);
                let (most, addressable) = (self.min_unsigned(reserved, maximum), self.word(MOST_PAGES));
                self.min_unsigned(most, addressable)
            }
        };
        let result = self.memory_size();
        let (old_pages, delta) = (self.widen(result), self.widen(delta));
        self.return_unless_growing(old_pages, delta, most);

        let pages = self.binary(Op::Add, old_pages, delta);
        let [old_size, added, size] =
            [old_pages, delta, pages].map(|pages| self.binary_with(Op::Shl, pages, PAGE_SHIFT));
        self.add_pages(old_size, added);
        match home {
            MemoryHome::Own(room) => {
                self.store_field(room.size.expect("the memory has room to grow"), size);
                if let Some(descriptor) = self.plan.layout.descriptors.get(&Item::Memory) {
                    self.store_field(descriptor + memory::PAGES.offset(self.pointer), pages);
                }
            }
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory);
                self.store_word(descriptor, memory::SIZE, size);
                self.store_word(descriptor, memory::PAGES, pages);
            }
        }
        self.ret(&[result]);
    }
}
