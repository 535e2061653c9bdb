//! `memory.grow`. Pages are zeroed here, as they come into use.

use planish_ir::{Block, Edge, Op, Space, Type, Value};

use super::Emitter;
use crate::module::Item;
use crate::plan::descriptor::memory;
use crate::plan::layout::{MemoryHome, Room};
use crate::plan::routines::Service;

impl Emitter<'_> {
    /// Makes so many more bytes accessible and zero, and stores the size. If it cannot, goes to `refuse`. The isolation
    /// check must see that the size rises, and stays within the capacity.
    fn add_bytes(&mut self, index: u32, old_size: Value, added: Value, refuse: Block) {
        let (size, home) = (self.binary(Op::Add, old_size, added), self.memory_home(index));
        if self.plan.config.os.is_linux() {
            let status = self.call_routine(Service::Grow(index), &[size]);
            let failed = self.binary_with(Op::Ne, status, 0);
            return self.leave_if(failed, Edge::new(refuse, &[]));
        }
        match home {
            MemoryHome::Own { room, .. } => {
                self.store_field(room.size.expect("the memory has room to grow"), size);
            }
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory(index));
                let capacity = self.load_word(Space::Constant, descriptor, memory::CAPACITY);
                self.leave_if_exceeds(old_size, added, capacity, refuse);
                self.store_word(descriptor, memory::SIZE, size);
            }
        }
        // Nothing has written past the size, so that reads as zeros already.
        if self.plan.sparse.is_some() {
            return;
        }
        let (fresh, zero) = (self.memory_address(index, old_size), self.i32(0));
        self.inst(Op::Fill(Space::Linear), Type::Void, &[fresh, zero, added]);
    }

    /// The body of [`crate::plan::Helper::MemoryGrow`].
    pub fn memory_grow_body(&mut self, index: u32, delta: Value) {
        let (home, ty, item) = (self.memory_home(index), self.memory_type(index), Item::Memory(index));
        let (shift, first) = (u64::from(ty.page_shift), self.plan.layout.first_address_of(index));
        let most = match home {
            MemoryHome::Own { room: Room { size: None, .. }, .. } => {
                return self.return_fixed_size(ty.limits.minimum, delta);
            }
            MemoryHome::Own { room, .. } => self.word((first + room.capacity) >> shift),
            MemoryHome::Imported => {
                let descriptor = self.binding(item);
                let maximum = self.load_word(Space::Constant, descriptor, memory::MAXIMUM);
                let addressable = self.word(ty.most_pages().min(self.pointer.mask() >> shift));
                self.min_unsigned(maximum, addressable)
            }
        };
        let result = self.memory_size(index);
        let (old_pages, delta) = (self.resize(result, self.pointer), self.saturate(delta, self.pointer));
        let refuse = self.refusal(result, delta);
        self.leave_if_exceeds(old_pages, delta, most, refuse);

        let (pages, added) = (self.binary(Op::Add, old_pages, delta), self.binary_with(Op::Shl, delta, shift));
        let old_size = match home {
            MemoryHome::Own { .. } => {
                let end = self.binary_with(Op::Shl, old_pages, shift);
                self.binary_with(Op::Sub, end, first)
            }
            MemoryHome::Imported => self.memory_bytes(index),
        };
        self.add_bytes(index, old_size, added, refuse);
        match home {
            MemoryHome::Own { .. } => {
                if let Some(descriptor) = self.plan.layout.descriptors.get(&item) {
                    self.store_field(descriptor + memory::PAGES.offset(self.pointer), pages);
                }
            }
            MemoryHome::Imported => {
                let descriptor = self.binding(item);
                self.store_word(descriptor, memory::PAGES, pages);
            }
        }
        self.ret(&[result]);
    }
}
