//! Maps and unmaps linear memory on Linux. On bare metal an instance owns nothing outside itself.
//!
//! A memory never moves, so all the addresses that it can grow into are reserved up front. Under `RLIMIT_AS` that would
//! starve the host. In that case only the current size is mapped, far from other mappings so that it can grow in place.

use planish_ir::{Block, Edge, FuncId, Memories, Op, Space, Symbol, Type, Value};

use super::Routine;
use super::faults::Faults;
use super::libc::Libc;
use super::unit::{Unit, Writer};
use crate::linux::{
    MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE, RLIM_INFINITY, RLIMIT_AS,
    RLIMIT_BYTES,
};
use crate::plan::descriptor::{mapping, memory};

/// How many places are tried for a memory whose room is not reserved. They lie 4 GiB apart.
const PLACES_TRIED: u32 = 32;
const PLACE_BITS: u64 = 32;
/// An odd number whose bits look random: 2^64 over the golden ratio.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

/// No sum of two lengths below this wraps, and no mapping is as long.
const TOO_LONG: u64 = 1 << 62;

/// Defines [`Routine::Map`] and [`Routine::Unmap`].
pub fn define(unit: &mut Unit) {
    let unmap = unit.declare_routine(Routine::Unmap);
    unit.define(unmap, |emit, [record]| release(emit, unmap, record, |_, _| {}));
    unit.routine(Routine::Map, |emit, [record, first, size, capacity, flags, reserve]| {
        let request = Request { record, first, size, capacity, flags };
        let (refused, mapped) = request.begin(emit, unmap, reserve);
        let unreserved = emit.cold_block(&[], |emit, _| {
            let (is_fixed, has_guards) = (emit.binary(Op::Eq, size, capacity), emit.binary_with(Op::Ne, reserve, 0));
            let needs_room = emit.binary(Op::Or, is_fixed, has_guards);
            emit.leave_if(needs_room, Edge::new(refused, &[]));
            request.store_flags(emit, memory::UNRESERVED);
            let bytes = unreserved_bytes(emit, first, size);
            map_unreserved(emit, record, bytes, mapped, refused);
        });
        let (grows, has_no_guards) = (emit.binary(Op::Ne, size, capacity), emit.binary_with(Op::Eq, reserve, 0));
        let may_be_unreserved = emit.binary(Op::And, grows, has_no_guards);
        emit.when(may_be_unreserved, |emit| {
            let is_limited = is_address_space_limited(emit);
            emit.leave_if(is_limited, Edge::new(unreserved, &[]));
        });
        request.map_reserved(emit, [unreserved, refused, mapped]);
        request.finish(emit, unmap, mapped);
        emit.return_word(0);
    });
}

/// Defines [`Routine::MapGuarded`] and [`Routine::UnmapGuarded`].
pub fn define_guarded(unit: &mut Unit, faults: Faults) {
    unit.define(faults.unmap, |emit, [record]| {
        release(emit, faults.unmap, record, |emit, data| faults.unwatch(emit, data));
    });
    unit.routine(Routine::MapGuarded, |emit, params: [Value; 10]| {
        let [record, first, size, capacity, flags, context, landmarks @ ..] = params;
        let (request, reserve) = (Request { record, first, size, capacity, flags }, emit.word(Memories::GUARDED_BYTES));
        let (refused, mapped) = request.begin(emit, faults.unmap, reserve);
        let words = [mapping::CODE_START, mapping::CODE_END, mapping::STUB, mapping::TRAP_ADDRESS];
        words.into_iter().zip(landmarks).for_each(|(word, value)| emit.store_word(record, word, value));
        request.map_reserved(emit, [refused, refused, mapped]);
        let data = request.finish(emit, faults.unmap, mapped);
        faults.watch(emit, data, context, record);
        emit.return_word(0);
    });
}

/// The arguments that both ways of mapping take.
#[derive(Clone, Copy)]
struct Request {
    record: Value,
    first: Value,
    size: Value,
    capacity: Value,
    flags: Value,
}

impl Request {
    /// Empties the record, and fills in what does not depend on the address. Gives a block that returns a failure, and
    /// the block for [`Request::finish`], which takes the start of the mapping.
    fn begin(self, emit: &mut Writer, unmap: FuncId, reserve: Value) -> (Block, Block) {
        emit.call(Op::Call(unmap), &[self.record], &[]);
        let refused = emit.cold_block(&[], |emit, _| emit.return_word(1));
        let (room, one) = (emit.max_unsigned(self.capacity, reserve), emit.word(1));
        let (room, longest) = (emit.max_unsigned(room, one), emit.word(TOO_LONG));
        for (lesser, greater) in [(self.size, self.capacity), (room, longest), (self.first, longest)] {
            let fits = emit.binary(Op::LeU, lesser, greater);
            emit.continue_if(fits, Edge::new(refused, &[]));
        }
        let whole = emit.binary(Op::Add, self.first, room);
        emit.store_word(self.record, mapping::FIRST, self.first);
        emit.store_word(self.record, mapping::RESERVED, whole);
        self.store_flags(emit, 0);
        (refused, emit.function.add_block(&[Type::I64]))
    }

    fn store_flags(self, emit: &mut Writer, more: u32) {
        let asked = emit.narrow(self.flags);
        let of_type = emit.binary_with(Op::And, asked, (memory::WIDE | memory::BYTE_PAGES).into());
        let [cut, whole] = [memory::CUT, 0].map(|flag| emit.i32(flag | memory::MAPPED | more));
        let is_cut = emit.binary_with(Op::Ne, self.first, 0);
        let own = emit.select(is_cut, cut, whole);
        let flags = emit.binary(Op::Or, of_type, own);
        emit.store_at(Space::Indirect, self.record, memory::FLAGS.offset(Type::I64), flags);
    }

    /// Reserves the whole mapping, opens it up to the size, and goes to `mapped`. Goes to `no_room` if the first step
    /// fails, and to `refused` if the second does.
    fn map_reserved(self, emit: &mut Writer, [no_room, refused, mapped]: [Block; 3]) {
        let (anywhere, whole) = (emit.word(0), emit.load_word(Space::Indirect, self.record, mapping::RESERVED));
        let (start, failed) = mmap(emit, anywhere, whole, PROT_NONE);
        emit.leave_if(failed, Edge::new(no_room, &[]));
        let open = emit.binary(Op::Add, self.first, self.size);
        let is_empty = emit.binary_with(Op::Eq, open, 0);
        emit.leave_if(is_empty, Edge::new(mapped, &[start]));
        let undo = emit.cold_block(&[], |emit, _| {
            emit.call_libc(Libc::Munmap, &[start, whole]);
            emit.jump(refused, &[]);
        });
        let failed = open_pages(emit, start, open);
        emit.leave_if(failed, Edge::new(undo, &[]));
        emit.jump(mapped, &[start]);
    }

    /// Goes on in `mapped`, and completes the record. Gives its `DATA`.
    fn finish(self, emit: &mut Writer, unmap: FuncId, mapped: Block) -> Value {
        emit.block = mapped;
        let start = emit.function.blocks[mapped].params[0];
        let data = emit.binary(Op::Add, start, self.first);
        for (word, value) in [(memory::DATA, data), (memory::SIZE, self.size), (memory::CAPACITY, self.capacity)] {
            emit.store_word(self.record, word, value);
        }
        let seal = seal(emit, unmap, self.record);
        emit.store_word(self.record, mapping::SEAL, seal);
        data
    }
}

/// It depends on the address of `unmap`, so the remains of another object's instance in the same storage are not taken
/// for ours. `NAME_deinit` may follow an `UNSUPPORTED_CPU`, so it needs only instructions that every processor has.
fn seal(emit: &mut Writer, unmap: FuncId, record: Value) -> Value {
    let words = [memory::DATA, mapping::FIRST, mapping::RESERVED].map(|it| emit.load_word(Space::Indirect, record, it));
    let key = emit.address(Symbol::Func(unmap));
    [record].into_iter().chain(words).fold(key, |key, word| {
        let scattered = emit.binary_with(Op::Mul, key, SCATTER);
        emit.binary(Op::Xor, scattered, word)
    })
}

/// Whether the record owns a mapping that `unmap` is to give back.
pub fn is_sealed(emit: &mut Writer, unmap: FuncId, record: Value) -> Value {
    let (found, expected) = (emit.load_word(Space::Indirect, record, mapping::SEAL), seal(emit, unmap, record));
    emit.binary(Op::Eq, found, expected)
}

/// The body of `unmap`. `before` receives the `DATA` of a mapping that is about to go.
fn release(emit: &mut Writer, unmap: FuncId, record: Value, before: impl FnOnce(&mut Writer, Value)) {
    let is_live = is_sealed(emit, unmap, record);
    emit.when(is_live, |emit| {
        let data = emit.load_word(Space::Indirect, record, memory::DATA);
        before(emit, data);
        let [first, size, whole] =
            [mapping::FIRST, memory::SIZE, mapping::RESERVED].map(|it| emit.load_word(Space::Indirect, record, it));
        let flags = emit.load_at(Space::Indirect, Type::I32, record, memory::FLAGS.offset(Type::I64));
        let is_unreserved = emit.binary_with(Op::And, flags, memory::UNRESERVED.into());
        let (start, open) = (emit.binary(Op::Sub, data, first), unreserved_bytes(emit, first, size));
        let bytes = emit.select(is_unreserved, open, whole);
        emit.call_libc(Libc::Munmap, &[start, bytes]);
    });
    let zero = emit.word(0);
    for word in [memory::DATA, memory::SIZE, memory::CAPACITY, mapping::SEAL] {
        emit.store_word(record, word, zero);
    }
    emit.return_word(1);
}

/// Lets pages of a mapping be read and written. Gives 0 on success.
pub fn open_pages(emit: &mut Writer, start: Value, bytes: Value) -> Value {
    let protection = emit.i32(PROT_READ | PROT_WRITE);
    emit.call_libc(Libc::Mprotect, &[start, bytes, protection])
}

/// The length of an unreserved mapping for a memory of this size. It is at least 1, since a mapping cannot be empty.
pub fn unreserved_bytes(emit: &mut Writer, first: Value, size: Value) -> Value {
    let (bytes, one) = (emit.binary(Op::Add, first, size), emit.word(1));
    emit.max_unsigned(bytes, one)
}

fn is_address_space_limited(emit: &mut Writer) -> Value {
    let (resource, answer, zero) = (emit.i32(RLIMIT_AS), emit.frame(RLIMIT_BYTES), emit.word(0));
    emit.store_at(Space::Indirect, answer, 0, zero);
    emit.call_libc(Libc::Getrlimit, &[resource, answer]);
    let limit = emit.load_at(Space::Indirect, Type::I64, answer, 0);
    emit.binary_with(Op::Ne, limit, RLIM_INFINITY)
}

/// Gives the address, and whether that failed.
fn mmap(emit: &mut Writer, hint: Value, bytes: Value, protection: u32) -> (Value, Value) {
    let (protection, flags) = (emit.i32(protection), emit.i32(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
    let (no_file, zero) = (emit.i32(u32::MAX), emit.word(0));
    let start = emit.call_libc(Libc::Mmap, &[hint, bytes, protection, flags, no_file, zero]);
    (start, emit.binary_with(Op::Eq, start, MAP_FAILED))
}

/// Maps so many bytes where the addresses after them are likely to stay free. The kernel fills the address space from
/// the top down, so that is well below the place that it would choose.
fn map_unreserved(emit: &mut Writer, record: Value, bytes: Value, mapped: Block, out_of_memory: Block) {
    let (anywhere, protection) = (emit.word(0), PROT_READ | PROT_WRITE);
    let (usual, failed) = mmap(emit, anywhere, bytes, protection);
    emit.leave_if(failed, Edge::new(out_of_memory, &[]));
    emit.call_libc(Libc::Munmap, &[usual, bytes]);

    // If 2^n is the highest set bit of that address, the candidates lie from 2^(n-1) up to 2^n.
    let (zeros, highest) = (emit.inst(Op::Clz, Type::I64, &[usual]), emit.word(1 << 62));
    let lowest = emit.binary(Op::ShrU, highest, zeros);
    let span = emit.binary_with(Op::Sub, lowest, 1);
    let places = emit.binary_with(Op::And, span, u64::MAX << PLACE_BITS);
    let (seed, attempts) = (emit.binary_with(Op::Mul, record, SCATTER), emit.i32(PLACES_TRIED));
    emit.repeat(attempts, |emit, attempt| {
        let attempt = emit.widen(attempt);
        let number = emit.binary(Op::Add, seed, attempt);
        let scattered = emit.binary_with(Op::Mul, number, SCATTER);
        let offset = emit.binary(Op::And, scattered, places);
        let hint = emit.binary(Op::Add, lowest, offset);
        let (start, failed) = mmap(emit, hint, bytes, protection);
        emit.leave_if(failed, Edge::new(out_of_memory, &[]));
        let is_there = emit.binary(Op::Eq, start, hint);
        emit.leave_if(is_there, Edge::new(mapped, &[start]));
        emit.call_libc(Libc::Munmap, &[start, bytes]);
    });
    let (start, failed) = mmap(emit, anywhere, bytes, protection);
    emit.leave_if(failed, Edge::new(out_of_memory, &[]));
    emit.jump(mapped, &[start]);
}
