//! Maps and unmaps linear memory on Linux. On bare metal an instance owns nothing outside itself.
//!
//! A memory never moves, so all the addresses that it can grow into are reserved up front. Under `RLIMIT_AS` that would
//! starve the host. In that case only the current size is mapped, far from other mappings so that it can grow in place.

use planish_ir::{Block, Declaration, Edge, FuncId, Op, Program, Space, Trap, Type, Value};

use super::faults::Faults;
use super::init::failure;
use crate::Interface;
use crate::emit::Emitter;
use crate::linux::{
    MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE, RLIM_INFINITY, RLIMIT_AS,
    RLIMIT_BYTES,
};
use crate::plan::Plan;
use crate::plan::descriptor::memory::UNRESERVED;
use crate::plan::layout::{Mapping, Room};
use crate::plan::libc::Libc;

/// How many places are tried for a memory whose room is not reserved. They lie 4 GiB apart.
const PLACES_TRIED: u32 = 32;
const PLACE_BITS: u64 = 32;
/// An odd number whose bits look random: 2^64 over the golden ratio.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

/// What [`crate::plan::layout::InstanceLayout::live_seal`] holds. It depends on the mappings, so the remains of another
/// module's instance in the same storage are not taken for ours.
fn live_seal(emit: &mut Emitter) -> Value {
    let layout = &emit.plan.layout;
    let parts = layout.mappings().flat_map(|(index, mapping, room)| {
        let fields = [Some(mapping.base), mapping.flags, room.size].map(|field| field.unwrap_or(0) as u64);
        fields.into_iter().chain([mapping.bytes, layout.first_address_of(index), mapping.guarded.into()])
    });
    let key = parts.fold(Interface::SEAL.into(), |key: u64, part| (key ^ part).wrapping_mul(SCATTER).rotate_left(29));
    let instance = emit.instance();
    emit.binary_with(Op::Xor, instance, key)
}

/// Defines the function that gives back whatever mappings the storage holds, if the module has any.
pub fn define_release(plan: &Plan, program: &mut Program, faults: Option<Faults>) -> Option<FuncId> {
    let seal = plan.layout.live_seal?;
    let body = plan.function(&[], |emit, _| {
        let (found, expected, none) = (emit.load_field(Type::I64, seal), live_seal(emit), emit.word(0));
        let is_live = emit.binary(Op::Eq, found, expected);
        emit.when(is_live, |emit| {
            for (index, mapping, room) in plan.layout.mappings() {
                unmap(emit, mapping, room, plan.layout.first_address_of(index), faults.filter(|_| mapping.guarded));
            }
        });
        plan.layout.mappings().for_each(|(_, mapping, _)| emit.store_field(mapping.base, none));
        emit.store_field(seal, none);
        emit.ret(&[]);
    });
    Some(program.define(Declaration::private(plan.config.local_name("release"), vec![], vec![]), body))
}

/// The start of `NAME_init`. From here on, `NAME_deinit` gives back what has been taken, however initialization ends.
pub fn prepare(emit: &mut Emitter, release: Option<FuncId>) {
    if let Some((release, field)) = release.zip(emit.plan.layout.live_seal) {
        emit.call(Op::Call(release), &[], &[]);
        let seal = live_seal(emit);
        emit.store_field(field, seal);
    }
    if emit.plan.config.os.is_linux() {
        let (supported, unsupported) =
            (emit.inst(Op::CpuIsSupported, Type::I32, &[]), failure(emit, Trap::UnsupportedCpu));
        emit.continue_if(supported, Edge::new(unsupported, &[]));
    }
}

pub fn acquire(emit: &mut Emitter, faults: Option<Faults>) {
    for (index, mapping, room) in emit.plan.layout.mappings() {
        let first = emit.plan.layout.first_address_of(index);
        let start = map(emit, mapping, first + room.initial, first + mapping.bytes);
        let base = emit.binary_with(Op::Add, start, first);
        emit.store_field(mapping.base, base);
        // A later failure must find the size that is to be unmapped.
        if let Some(size) = room.size {
            let initial = emit.word(room.initial);
            emit.store_field(size, initial);
        }
        emit.fresh_mappings.insert(index, base);
        if let Some(faults) = faults.filter(|_| mapping.guarded) {
            faults.watch(emit, base);
        }
    }
}

/// Gives the address, and whether that failed.
fn mmap(emit: &mut Emitter, hint: Value, bytes: Value, protection: u32) -> (Value, Value) {
    let (protection, flags) = (emit.i32(protection), emit.i32(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
    let (no_file, zero) = (emit.i32(u32::MAX), emit.word(0));
    let start = emit.call_libc(Libc::Mmap, &[hint, bytes, protection, flags, no_file, zero]);
    (start, emit.binary_with(Op::Eq, start, MAP_FAILED))
}

/// Maps `whole` bytes, of which the first `open` are accessible. On failure, returns from `NAME_init`.
fn map(emit: &mut Emitter, mapping: Mapping, open: u64, whole: u64) -> Value {
    let (out_of_memory, mapped) = (failure(emit, Trap::OutOfMemory), emit.function.add_block(&[Type::I64]));
    let (anywhere, whole) = (emit.word(0), emit.word(whole));
    let mut refused = out_of_memory;
    if let Some(flags) = mapping.flags {
        refused = emit.cold_block(&[], |emit, _| {
            let unreserved = emit.i32(UNRESERVED);
            emit.store_field(flags, unreserved);
            map_unreserved(emit, open.max(1), mapped, out_of_memory);
        });
        let (resource, answer, reserved) = (emit.i32(RLIMIT_AS), emit.frame(RLIMIT_BYTES), emit.i32(0));
        emit.store_field(flags, reserved);
        emit.store_at(Space::Indirect, answer, 0, anywhere);
        emit.call_libc(Libc::Getrlimit, &[resource, answer]);
        let limit = emit.load_at(Space::Indirect, Type::I64, answer, 0);
        let is_limited = emit.binary_with(Op::Ne, limit, RLIM_INFINITY);
        emit.leave_if(is_limited, Edge::new(refused, &[]));
    }
    let (start, failed) = mmap(emit, anywhere, whole, PROT_NONE);
    emit.leave_if(failed, Edge::new(refused, &[]));
    if open > 0 {
        let undo = emit.cold_block(&[], |emit, _| {
            emit.call_libc(Libc::Munmap, &[start, whole]);
            emit.jump(out_of_memory, &[]);
        });
        let open = emit.word(open);
        let failed = emit.open_pages(start, open);
        emit.leave_if(failed, Edge::new(undo, &[]));
    }
    emit.jump(mapped, &[start]);
    emit.block = mapped;
    emit.function.blocks[mapped].params[0]
}

/// Maps so many bytes where the addresses after them are likely to stay free. The kernel fills the address space from
/// the top down, so that is well below the place that it would choose.
fn map_unreserved(emit: &mut Emitter, bytes: u64, mapped: Block, out_of_memory: Block) {
    let (anywhere, bytes, protection) = (emit.word(0), emit.word(bytes), PROT_READ | PROT_WRITE);
    let (usual, failed) = mmap(emit, anywhere, bytes, protection);
    emit.leave_if(failed, Edge::new(out_of_memory, &[]));
    emit.call_libc(Libc::Munmap, &[usual, bytes]);

    // If 2^n is the highest set bit of that address, the candidates lie from 2^(n-1) up to 2^n.
    let (zeros, highest) = (emit.inst(Op::Clz, Type::I64, &[usual]), emit.word(1 << 62));
    let lowest = emit.binary(Op::ShrU, highest, zeros);
    let span = emit.binary_with(Op::Sub, lowest, 1);
    let places = emit.binary_with(Op::And, span, u64::MAX << PLACE_BITS);
    let (instance, attempts) = (emit.instance(), emit.i32(PLACES_TRIED));
    let seed = emit.binary_with(Op::Mul, instance, SCATTER);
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

fn unmap(emit: &mut Emitter, mapping: Mapping, room: Room, first: u64, faults: Option<Faults>) {
    let base = emit.load_field(emit.pointer, mapping.base);
    let is_held = emit.binary_with(Op::Ne, base, 0);
    emit.when(is_held, |emit| {
        if let Some(faults) = faults {
            faults.unwatch(emit, base);
        }
        let mut bytes = emit.word(first + mapping.bytes);
        if let Some((flags, size)) = mapping.flags.zip(room.size) {
            let (flags, size) = (emit.load_field(Type::I32, flags), emit.load_field(Type::I64, size));
            let (is_unreserved, open) =
                (emit.binary_with(Op::And, flags, UNRESERVED.into()), emit.mapped_bytes(first, size));
            bytes = emit.select(is_unreserved, open, bytes);
        }
        let start = emit.binary_with(Op::Sub, base, first);
        emit.call_libc(Libc::Munmap, &[start, bytes]);
    });
}
