//! Grows a memory on Linux, whether a module has mapped it or the host has made its descriptor.

use planish_ir::{Edge, Op, Space, Type, Value};
use planish_target::LinuxPort;

use super::libc::Libc;
use super::mapping::{open_pages, unreserved_bytes};
use super::unit::Writer;
use crate::plan::descriptor::{mapping, memory};

/// The body of [`super::Routine::Grow`].
pub fn grow(emit: &mut Writer, port: LinuxPort, [descriptor, grown]: [Value; 2]) {
    let [data, size, capacity] =
        [memory::DATA, memory::SIZE, memory::CAPACITY].map(|word| emit.load_word(Space::Indirect, descriptor, word));
    for (lesser, greater) in [(size, grown), (grown, capacity)] {
        let is_refused = emit.binary(Op::LtU, greater, lesser);
        emit.return_word_if(is_refused, 1);
    }
    // qemu-user fails an `mprotect` of zero bytes.
    let is_unchanged = emit.binary(Op::Eq, grown, size);
    emit.return_word_if(is_unchanged, 0);

    let flags = emit.load_at(Space::Indirect, Type::I32, descriptor, memory::FLAGS.offset(Type::I64));
    let [is_mapped, is_unreserved] =
        [memory::MAPPED, memory::UNRESERVED].map(|it| emit.binary_with(Op::And, flags, it.into()));
    let is_plain = emit.binary_with(Op::Eq, is_mapped, 0);
    emit.when(is_plain, |emit| {
        let args = [emit.binary(Op::Add, data, size), emit.i32(0), emit.binary(Op::Sub, grown, size)];
        emit.inst(Op::Fill(Space::Linear), Type::Void, &args);
    });
    emit.when(is_mapped, |emit| {
        let first = first_address(emit, descriptor, flags);
        let (start, is_reserved) = (emit.binary(Op::Sub, data, first), emit.binary_with(Op::Eq, is_unreserved, 0));
        emit.when(is_reserved, |emit| {
            // A range must start on one of the host's pages.
            let [old_end, end] = [size, grown].map(|size| emit.binary(Op::Add, first, size));
            let skipped = emit.binary_with(Op::And, old_end, port.largest_page.wrapping_neg());
            let (fresh, bytes) = (emit.binary(Op::Add, start, skipped), emit.binary(Op::Sub, end, skipped));
            let failed = open_pages(emit, fresh, bytes);
            emit.return_word_if(failed, 1);
        });
        emit.when(is_unreserved, |emit| {
            let [before, after] = [size, grown].map(|size| unreserved_bytes(emit, first, size));
            let (in_place, unused) = (emit.i32(0), emit.word(0));
            let moved_to = emit.call_libc(Libc::Mremap, &[start, before, after, in_place, unused]);
            let failed = emit.binary(Op::Ne, moved_to, start);
            emit.return_word_if(failed, 1);
        });
    });
    emit.store_word(descriptor, memory::SIZE, grown);
    emit.return_word(0);
}

/// The tail is read only if the memory is cut. Any other descriptor may be the host's, which has none.
fn first_address(emit: &mut Writer, descriptor: Value, flags: Value) -> Value {
    let (found, zero) = (emit.function.add_block(&[Type::I64]), emit.word(0));
    let is_cut = emit.binary_with(Op::And, flags, memory::CUT.into());
    emit.continue_if(is_cut, Edge::new(found, &[zero]));
    let first = emit.load_word(Space::Indirect, descriptor, mapping::FIRST);
    emit.jump(found, &[first]);
    emit.block = found;
    emit.function.blocks[found].params[0]
}
