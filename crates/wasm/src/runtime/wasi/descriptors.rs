//! The three descriptors that a guest can have, and what it may ask about them.
//!
//! They are the low bytes of one i32. A closed one is 0. An open one has its flags in its low bits, and 1 more than the
//! number of the host's stream in its top two.

use planish_ir::{Op, Type, Value};

use super::Shared;
use super::writer::Writer;
use crate::wasi::{Hook, errno};

const STREAM_SHIFT: u32 = 6;
pub const FIRST_DESCRIPTORS: u32 = u32::from_le_bytes([1 << STREAM_SHIFT, 2 << STREAM_SHIFT, 3 << STREAM_SHIFT, 0]);

const APPEND: u32 = 1 << 0;
pub const NONBLOCK: u32 = 1 << 2;
const ALL_FLAGS: u32 = (1 << 5) - 1;

const RIGHT_TO_READ: u32 = 1 << 1;
const RIGHT_TO_WRITE: u32 = 1 << 6;
/// To set flags, to get a file's status and to poll. wasi-libc takes a device with no right to seek for a terminal.
const COMMON_RIGHTS: u32 = 1 << 3 | 1 << 21 | 1 << 27;

const UNKNOWN_TYPE: u32 = 0;
const CHARACTER_DEVICE: u32 = 2;
/// WASI has no type for a pipe, and this is wasi-libc's `DT_FIFO`.
const STREAM_SOCKET: u32 = 6;

impl Writer<'_, '_, '_> {
    fn descriptors(&mut self) -> Value {
        match self.plan.layout.wasi_descriptors {
            Some(field) => self.load_field(Type::I32, field),
            None => self.i32(FIRST_DESCRIPTORS),
        }
    }

    /// The body of [`Shared::Descriptor`].
    pub fn descriptor_body(&mut self, fd: Value) {
        let (all, position) = (self.descriptors(), self.at_most(fd, 3));
        let shift = self.binary_with(Op::Shl, position, 3);
        let shifted = self.binary(Op::ShrU, all, shift);
        let descriptor = self.binary_with(Op::And, shifted, 0xff);
        self.ret(&[descriptor]);
    }

    pub fn descriptor(&mut self, fd: Value) -> Value {
        self.call_shared(Shared::Descriptor, &[fd])[0]
    }

    /// Returns `EBADF` if the descriptor is closed.
    pub fn open_descriptor(&mut self, fd: Value) -> Value {
        let descriptor = self.descriptor(fd);
        let is_closed = self.binary_with(Op::Eq, descriptor, 0);
        self.give_if(is_closed, errno::BADF);
        descriptor
    }

    /// Flips bits of an open descriptor.
    fn flip(&mut self, fd: Value, bits: Value) {
        let field = self.plan.layout.wasi_descriptors.expect("a module that can change descriptors has the field");
        let (all, shift) = (self.descriptors(), self.binary_with(Op::Shl, fd, 3));
        let bits = self.binary(Op::Shl, bits, shift);
        let all = self.binary(Op::Xor, all, bits);
        self.store_field(field, all);
    }

    /// The number by which the host knows the stream. It is -1 for a closed descriptor.
    pub fn stream(&mut self, descriptor: Value) -> Value {
        let number = self.binary_with(Op::ShrU, descriptor, STREAM_SHIFT.into());
        self.binary_with(Op::Sub, number, 1)
    }

    pub fn is_output(&mut self, descriptor: Value) -> Value {
        self.exceeds(descriptor, (2 << STREAM_SHIFT) - 1)
    }

    fn choose(&mut self, condition: Value, then: u32, otherwise: u32) -> Value {
        let (then, otherwise) = (self.i32(then), self.i32(otherwise));
        self.select(condition, then, otherwise)
    }

    fn file_type(&mut self, descriptor: Value, of_pipe: u32) -> Value {
        let stream = self.stream(descriptor);
        let is_terminal = self.call_hook(Hook::IsTerminal, &[stream]);
        self.choose(is_terminal, CHARACTER_DEVICE, of_pipe)
    }

    pub fn close(&mut self, fd: Value) {
        let descriptor = self.open_descriptor(fd);
        self.flip(fd, descriptor);
        self.give(errno::SUCCESS);
    }

    pub fn renumber(&mut self, [from, to]: [Value; 2]) {
        let (moved, replaced) = (self.open_descriptor(from), self.open_descriptor(to));
        let is_same = self.binary(Op::Eq, from, to);
        self.give_if(is_same, errno::SUCCESS);
        let change = self.binary(Op::Xor, moved, replaced);
        self.flip(to, change);
        self.flip(from, moved);
        self.give(errno::SUCCESS);
    }

    pub fn set_flags(&mut self, [fd, flags]: [Value; 2]) {
        let descriptor = self.open_descriptor(fd);
        let is_unknown = self.exceeds(flags, ALL_FLAGS);
        self.give_if(is_unknown, errno::INVAL);
        let (is_nonblocking, allowed) =
            (self.binary_with(Op::And, flags, NONBLOCK.into()), self.function.add_block(&[]));
        self.branch(is_nonblocking, |this| {
            let stream = this.stream(descriptor);
            let result = this.call_hook(Hook::Poll, &[stream]);
            let cannot_poll = this.is_error(result, errno::NOSYS);
            this.give_if(cannot_poll, errno::NOTSUP);
            this.jump(allowed, &[]);
        });
        self.jump(allowed, &[]);
        self.block = allowed;
        // A call from the hook may have closed it.
        let descriptor = self.open_descriptor(fd);
        let change = self.binary(Op::Xor, descriptor, flags);
        let change = self.binary_with(Op::And, change, (APPEND | NONBLOCK).into());
        self.flip(fd, change);
        self.give(errno::SUCCESS);
    }

    pub fn descriptor_status(&mut self, [fd, address]: [Value; 2]) {
        let descriptor = self.open_descriptor(fd);
        let (ty, flags) =
            (self.file_type(descriptor, UNKNOWN_TYPE), self.binary_with(Op::And, descriptor, ALL_FLAGS.into()));
        let flags = self.binary_with(Op::Shl, flags, 16);
        let (head, is_output) = (self.binary(Op::Or, ty, flags), self.is_output(descriptor));
        let right = self.choose(is_output, RIGHT_TO_WRITE, RIGHT_TO_READ);
        let (rights, inherited) = (self.binary_with(Op::Or, right, COMMON_RIGHTS.into()), self.i32(0));
        self.put_fields(address, &[head, rights, inherited]);
        self.give(errno::SUCCESS);
    }

    pub fn file_status(&mut self, [fd, address]: [Value; 2]) {
        let descriptor = self.open_descriptor(fd);
        let (ty, zero, links) = (self.file_type(descriptor, STREAM_SOCKET), self.i32(0), self.i32(1));
        self.put_fields(address, &[zero, zero, ty, links, zero, zero, zero, zero]);
        self.give(errno::SUCCESS);
    }

    pub fn seek(&mut self, [fd, _, whence, _]: [Value; 4]) {
        self.open_descriptor(fd);
        let is_unknown = self.exceeds(whence, 2);
        let errno = self.choose(is_unknown, errno::INVAL, errno::SPIPE);
        self.ret(&[errno]);
    }

    pub fn allocate(&mut self, [fd, offset, length]: [Value; 3]) {
        let descriptor = self.open_descriptor(fd);
        let (is_before, is_empty) = (self.binary_with(Op::LtS, offset, 0), self.binary_with(Op::LeS, length, 0));
        let is_invalid = self.binary(Op::Or, is_before, is_empty);
        self.give_if(is_invalid, errno::INVAL);
        let is_output = self.is_output(descriptor);
        let errno = self.choose(is_output, errno::SPIPE, errno::BADF);
        self.ret(&[errno]);
    }
}
