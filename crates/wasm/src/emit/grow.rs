//! `memory.grow`. Pages are zeroed here, as they come into use.

use planish_ir::{Edge, Op, Space, Type, Value};

use super::Emitter;
use crate::module::Item;
use crate::plan::descriptor::memory;
use crate::plan::layout::{MemoryHome, Room};
use crate::plan::routines::Service;

impl Emitter<'_> {
    /// Makes the `added` bytes from `old_size` accessible and zero, and stores the `size`. If it cannot, returns -1 from
    /// the function.
    fn add_pages(&mut self, index: u32, [old_size, added, size]: [Value; 3]) {
        if self.plan.config.os.is_linux() {
            let (status, ty) = (self.call_routine(Service::Grow(index), &[size]), self.memory_type(index));
            let (failed, failure) = (self.binary_with(Op::Ne, status, 0), self.constant(ty.address.lower(), u64::MAX));
            let refuse = self.cold_block(&[], |this, _| this.ret(&[failure]));
            return self.leave_if(failed, Edge::new(refuse, &[]));
        }
        let (fresh, zero) = (self.memory_address(index, old_size), self.i32(0));
        self.inst(Op::Fill(Space::Linear), Type::Void, &[fresh, zero, added]);
        match self.memory_home(index) {
            MemoryHome::Own { room, .. } => self.store_field(room.size.expect("the memory has room to grow"), size),
            MemoryHome::Imported => {
                let descriptor = self.binding(Item::Memory(index));
                self.store_word(descriptor, memory::SIZE, size);
            }
        }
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
                let capacity = self.load_word(Space::Constant, descriptor, memory::CAPACITY);
                let reserved = self.binary_with(Op::ShrU, capacity, shift);
                let maximum = self.load_word(Space::Constant, descriptor, memory::MAXIMUM);
                let addressable = self.word(ty.most_pages().min(self.pointer.mask()));
                let most = self.min_unsigned(reserved, maximum);
                self.min_unsigned(most, addressable)
            }
        };
        let result = self.memory_size(index);
        let (old_pages, delta) = (self.resize(result, self.pointer), self.saturate(delta, self.pointer));
        self.return_unless_growing(result, delta, most);

        let pages = self.binary(Op::Add, old_pages, delta);
        let [old_size, added, size] = [old_pages, delta, pages].map(|pages| self.binary_with(Op::Shl, pages, shift));
        let [old_size, size] = [old_size, size].map(|end| self.binary_with(Op::Sub, end, first));
        self.add_pages(index, [old_size, added, size]);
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
