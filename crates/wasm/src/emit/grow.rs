//! `memory.grow`. Pages are zeroed here, as they come into use.

use planish_ir::{Edge, Op, Space, Type, Value};

use super::Emitter;
use crate::module::Item;
use crate::plan::descriptor::memory;
use crate::plan::layout::{MemoryHome, Room};
use crate::plan::libc::Libc;
use crate::{MemoryType, Platform, linux};

impl Emitter<'_> {
    /// Lets pages of a mapping be read and written. Gives 0 on success.
    pub fn open_pages(&mut self, start: Value, bytes: Value) -> Value {
        let protection = self.i32(linux::PROT_READ | linux::PROT_WRITE);
        self.call_libc(Libc::Mprotect, &[start, bytes, protection])
    }

    /// Makes so many bytes from an address accessible and zero, or returns -1 from the function.
    fn add_pages(&mut self, index: u32, address: Value, bytes: Value) {
        let flags = match (self.plan.config.platform, self.memory_home(index)) {
            (Platform::BareMetal, _) => return self.zero_pages(index, address, bytes),
            (Platform::Linux(_), MemoryHome::Own { .. }) => return self.map_pages(index, address, bytes),
            (Platform::Linux(_), MemoryHome::Imported) => {
                let descriptor = self.binding(Item::Memory(index));
                self.load_at(Space::Constant, Type::I32, descriptor, memory::FLAGS.offset(self.pointer))
            }
        };
        let is_mapped = self.binary_with(Op::And, flags, memory::MAPPED.into());
        self.when(is_mapped, |this| this.map_pages(index, address, bytes));
        let is_plain = self.binary_with(Op::Eq, is_mapped, 0);
        self.when(is_plain, |this| this.zero_pages(index, address, bytes));
    }

    fn zero_pages(&mut self, index: u32, address: Value, bytes: Value) {
        let (fresh, zero) = (self.memory_address(index, address), self.i32(0));
        self.inst(Op::Fill(Space::Linear), Type::Void, &[fresh, zero, bytes]);
    }

    fn map_pages(&mut self, index: u32, address: Value, bytes: Value) {
        let ty = self.memory_type(index);
        let refuse = self.cold_block(&[], |this, _| {
            let failure = this.constant(ty.address.lower(), u64::MAX);
            this.ret(&[failure]);
        });
        // qemu-user refuses to protect no bytes.
        let grows = self.binary_with(Op::Ne, bytes, 0);
        self.when(grows, |this| {
            // A range must start on one of the host's pages.
            let (address, bytes) = if ty.page_shift == MemoryType::USUAL_PAGE_SHIFT {
                (address, bytes)
            } else {
                let (start, end) = (
                    this.word(this.plan.layout.first_address_of(index).wrapping_neg()),
                    this.binary(Op::Add, address, bytes),
                );
                (start, this.binary(Op::Sub, end, start))
            };
            let fresh = this.memory_address(index, address);
            let failed = this.open_pages(fresh, bytes);
            this.leave_if(failed, Edge::new(refuse, &[]));
        });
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
        self.add_pages(index, old_size, added);
        match home {
            MemoryHome::Own { room, .. } => {
                self.store_field(room.size.expect("the memory has room to grow"), size);
                if let Some(descriptor) = self.plan.layout.descriptors.get(&item) {
                    self.store_field(descriptor + memory::PAGES.offset(self.pointer), pages);
                }
            }
            MemoryHome::Imported => {
                let descriptor = self.binding(item);
                self.store_word(descriptor, memory::SIZE, size);
                self.store_word(descriptor, memory::PAGES, pages);
            }
        }
        self.ret(&[result]);
    }
}
