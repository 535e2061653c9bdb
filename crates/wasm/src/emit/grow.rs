//! `memory.grow`. Pages are zeroed here, as they come into use.

use planish_ir::{Edge, Op, Space, Type, Value};
use planish_target::Os;

use super::Emitter;
use crate::module::Item;
use crate::plan::descriptor::memory;
use crate::plan::layout::{Mapping, MemoryHome, MemoryStart, Room};
use crate::plan::libc::Libc;
use crate::{MemoryType, linux};

impl Emitter<'_> {
    /// Lets pages of a mapping be read and written. Gives 0 on success.
    pub fn open_pages(&mut self, start: Value, bytes: Value) -> Value {
        let protection = self.i32(linux::PROT_READ | linux::PROT_WRITE);
        self.call_libc(Libc::Mprotect, &[start, bytes, protection])
    }

    /// The length of an unreserved mapping for a memory of this size. It is at least 1, since a mapping cannot be
    /// empty.
    pub fn mapped_bytes(&mut self, first: u64, size: Value) -> Value {
        let (bytes, one) = (self.binary_with(Op::Add, size, first), self.word(1));
        self.max_unsigned(bytes, one)
    }

    /// Makes so many bytes from an address accessible and zero, or returns -1 from the function.
    fn add_pages(&mut self, index: u32, address: Value, bytes: Value) {
        let flags = match (self.plan.config.os, self.memory_home(index)) {
            (Os::BareMetal, _) => return self.zero_pages(index, address, bytes),
            (_, MemoryHome::Own { start: MemoryStart::Mapped(Mapping { flags: Some(field), .. }), .. }) => {
                let flags = self.load_field(Type::I32, field);
                self.binary_with(Op::Or, flags, memory::MAPPED.into())
            }
            (_, MemoryHome::Own { .. }) => self.i32(memory::MAPPED),
            (_, MemoryHome::Imported) => {
                let descriptor = self.binding(Item::Memory(index));
                self.load_at(Space::Constant, Type::I32, descriptor, memory::FLAGS.offset(self.pointer))
            }
        };
        let kind = self.binary_with(Op::And, flags, (memory::MAPPED | memory::UNRESERVED).into());
        let [is_plain, is_reserved, is_unreserved] = [0, memory::MAPPED, memory::MAPPED | memory::UNRESERVED]
            .map(|it| self.binary_with(Op::Eq, kind, it.into()));
        self.when(is_plain, |this| this.zero_pages(index, address, bytes));
        self.when(is_reserved, |this| this.map_pages(index, address, bytes));
        self.when(is_unreserved, |this| this.extend_mapping(index, address, bytes));
    }

    /// A block that returns the -1 of a growth that failed.
    fn refusal(&mut self, index: u32) -> Edge {
        let failure = self.builder.constant(self.plan.module.memories[index as usize].address.lower(), u64::MAX);
        Edge::new(self.cold_block(&[], |this, _| this.ret(&[failure])), &[])
    }

    fn extend_mapping(&mut self, index: u32, size: Value, added: Value) {
        let (first, grown) = (self.plan.layout.first_address_of(index), self.binary(Op::Add, size, added));
        let (base, before, after) =
            (self.memory_base(index), self.mapped_bytes(first, size), self.mapped_bytes(first, grown));
        let (start, in_place, unused) = (self.binary_with(Op::Sub, base, first), self.i32(0), self.word(0));
        let moved_to = self.call_libc(Libc::Mremap, &[start, before, after, in_place, unused]);
        let (failed, refuse) = (self.binary(Op::Ne, moved_to, start), self.refusal(index));
        self.leave_if(failed, refuse);
    }

    fn zero_pages(&mut self, index: u32, address: Value, bytes: Value) {
        let (fresh, zero) = (self.memory_address(index, address), self.i32(0));
        self.inst(Op::Fill(Space::Linear), Type::Void, &[fresh, zero, bytes]);
    }

    fn map_pages(&mut self, index: u32, address: Value, bytes: Value) {
        let (ty, refuse) = (self.memory_type(index), self.refusal(index));
        // qemu-user fails an `mprotect` of zero bytes.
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
            this.leave_if(failed, refuse);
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
