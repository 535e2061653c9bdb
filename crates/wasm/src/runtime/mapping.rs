//! What an instance takes from Linux, and gives back. Elsewhere it holds nothing outside itself.

use planish_ir::{Edge, Op, Trap, Type};

use super::faults::Faults;
use super::init::failure;
use crate::Platform;
use crate::emit::Emitter;
use crate::linux::{MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE};
use crate::plan::layout::MemoryHome;
use crate::plan::libc::Libc;

/// The start of `NAME_init`. From here on, `NAME_deinit` is safe however initialization ends.
pub fn prepare(emit: &mut Emitter) {
    if let Some(mapping) = emit.plan.layout.mapping {
        let none = emit.word(0);
        emit.store_field(mapping.base, none);
    }
    if let Platform::Linux(_) = emit.plan.config.platform {
        let (supported, unsupported) =
            (emit.inst(Op::CpuIsSupported, Type::I32, &[]), failure(emit, Trap::UnsupportedCpu));
        emit.continue_if(supported, Edge::new(unsupported, &[]));
    }
}

/// Reserves the memory's addresses and opens its first pages, or returns from `NAME_init` with nothing held.
pub fn acquire(emit: &mut Emitter, faults: Option<Faults>) {
    let layout = &emit.plan.layout;
    let (Some(mapping), Some(MemoryHome::Own(room))) = (layout.mapping, layout.memory) else { return };
    let out_of_memory = Edge::new(failure(emit, Trap::OutOfMemory), &[]);
    let (zero, bytes, no_file) = (emit.word(0), emit.word(mapping.bytes), emit.i32(u32::MAX));
    let (protection, flags) = (emit.i32(PROT_NONE), emit.i32(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE));
    let base = emit.call_libc(Libc::Mmap, &[zero, bytes, protection, flags, no_file, zero]);
    let failed = emit.binary_with(Op::Eq, base, MAP_FAILED);
    emit.leave_if(failed, out_of_memory.clone());
    if room.initial > 0 {
        let undo = emit.cold_block(&[], |emit, _| {
            emit.call_libc(Libc::Munmap, &[base, bytes]);
            emit.jump(out_of_memory.to, &[]);
        });
        let initial = emit.word(room.initial);
        let failed = emit.open_pages(base, initial);
        emit.leave_if(failed, Edge::new(undo, &[]));
    }
    emit.store_field(mapping.base, base);
    emit.fresh_mapping = Some(base);
    if let Some(faults) = faults {
        faults.watch(emit, base);
    }
}

/// The body of `NAME_deinit`, which does nothing the second time.
pub fn release(emit: &mut Emitter, faults: Option<Faults>) {
    let Some(mapping) = emit.plan.layout.mapping else { return };
    let base = emit.load_field(emit.pointer, mapping.base);
    let is_held = emit.binary_with(Op::Ne, base, 0);
    emit.when(is_held, |emit| {
        if let Some(faults) = faults {
            faults.forget(emit, base);
        }
        let (none, bytes) = (emit.word(0), emit.word(mapping.bytes));
        emit.store_field(mapping.base, none);
        emit.call_libc(Libc::Munmap, &[base, bytes]);
    });
}
