//! What an instance takes from Linux, and gives back. Elsewhere it holds nothing outside itself.

use planish_ir::{Edge, Op, Trap, Type, Value};

use super::faults::Faults;
use super::init::failure;
use crate::Platform;
use crate::emit::Emitter;
use crate::linux::{MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE};
use crate::plan::layout::{Mapping, Room};
use crate::plan::libc::Libc;

/// The start of `NAME_init`. From here on, `NAME_deinit` is safe however initialization ends.
pub fn prepare(emit: &mut Emitter) {
    for (_, mapping, _) in emit.plan.layout.mappings() {
        let none = emit.word(0);
        emit.store_field(mapping.base, none);
    }
    if let Platform::Linux(_) = emit.plan.config.platform {
        let (supported, unsupported) =
            (emit.inst(Op::CpuIsSupported, Type::I32, &[]), failure(emit, Trap::UnsupportedCpu));
        emit.continue_if(supported, Edge::new(unsupported, &[]));
    }
}

pub fn acquire(emit: &mut Emitter, faults: Option<Faults>) {
    for (index, mapping, room) in emit.plan.layout.mappings() {
        let base = map(emit, mapping, room, emit.plan.layout.first_address_of(index));
        emit.fresh_mappings.insert(index, base);
        if let Some(faults) = faults.filter(|_| mapping.guarded) {
            faults.watch(emit, base);
        }
    }
}

/// Reserves a memory's addresses and opens its first pages, or returns from `NAME_init` without them.
fn map(emit: &mut Emitter, mapping: Mapping, room: Room, first: u64) -> Value {
    let out_of_memory = Edge::new(failure(emit, Trap::OutOfMemory), &[]);
    let (zero, bytes, no_file) = (emit.word(0), emit.word(first + mapping.bytes), emit.i32(u32::MAX));
    let (protection, flags) = (emit.i32(PROT_NONE), emit.i32(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
    let base = emit.call_libc(Libc::Mmap, &[zero, bytes, protection, flags, no_file, zero]);
    let failed = emit.binary_with(Op::Eq, base, MAP_FAILED);
    emit.leave_if(failed, out_of_memory.clone());
    if first + room.initial > 0 {
        let undo = emit.cold_block(&[], |emit, _| {
            emit.call_libc(Libc::Munmap, &[base, bytes]);
            emit.jump(out_of_memory.to, &[]);
        });
        let initial = emit.word(first + room.initial);
        let failed = emit.open_pages(base, initial);
        emit.leave_if(failed, Edge::new(undo, &[]));
    }
    let base = emit.binary_with(Op::Add, base, first);
    emit.store_field(mapping.base, base);
    base
}

/// The body of `NAME_deinit`, which does nothing the second time.
pub fn release(emit: &mut Emitter, faults: Option<Faults>) {
    for (index, mapping, _) in emit.plan.layout.mappings() {
        unmap(emit, mapping, emit.plan.layout.first_address_of(index), faults.filter(|_| mapping.guarded));
    }
}

fn unmap(emit: &mut Emitter, mapping: Mapping, first: u64, faults: Option<Faults>) {
    let base = emit.load_field(emit.pointer, mapping.base);
    let is_held = emit.binary_with(Op::Ne, base, 0);
    emit.when(is_held, |emit| {
        if let Some(faults) = faults {
            faults.forget(emit, base);
        }
        let (none, bytes) = (emit.word(0), emit.word(first + mapping.bytes));
        emit.store_field(mapping.base, none);
        let start = emit.binary_with(Op::Sub, base, first);
        emit.call_libc(Libc::Munmap, &[start, bytes]);
    });
}
