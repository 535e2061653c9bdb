//! Compares the types of different modules by their tags. See [`crate::plan::funcrefs::TypeTag`].

use planish_ir::{Access, Op, Space, Type, Value};

use super::unit::Writer;
use crate::plan::descriptor::{record, refined};
use crate::plan::funcrefs::TypeTag;
use crate::refinement::Digest;

/// The body of [`super::Routine::HasType`].
pub fn has_type(emit: &mut Writer, [reference, wanted]: [Value; 2]) {
    let is_null = emit.binary_with(Op::Eq, reference, 0);
    emit.return_word_if(is_null, 0);
    let (found, is_exact) = (emit.load_word(Space::Indirect, reference, record::TYPE), emit.i32(0));
    compare(emit, found, wanted, is_exact);
}

/// The body of [`super::Routine::HoldsType`].
pub fn holds_type(emit: &mut Writer, [descriptor, offset, wanted, is_exact]: [Value; 4]) {
    let type_word = emit.binary(Op::Add, descriptor, offset);
    let code = emit.load_at(Space::Indirect, Type::I32, type_word, 0);
    let is_defined = emit.binary_with(Op::And, code, refined::DEFINED.into());
    let has_no_tag = emit.binary_with(Op::Eq, is_defined, 0);
    emit.return_word_if(has_no_tag, 0);
    let pointer = emit.pointer;
    let (found, is_exact) = (emit.load_at(Space::Indirect, pointer, type_word, refined::TAG), emit.narrow(is_exact));
    compare(emit, found, wanted, is_exact);
}

/// Returns whether the type that was found is the wanted one, or unless that `is_exact` a subtype of it.
fn compare(emit: &mut Writer, found: Value, wanted: Value, is_exact: Value) {
    let (is_same, both) = (emit.binary(Op::Eq, found, wanted), emit.binary(Op::Or, found, wanted));
    emit.return_word_if(is_same, 1);
    let low_bits = emit.narrow(both);
    let is_packed = emit.binary_with(Op::And, low_bits, 1);
    emit.return_word_if(is_packed, 0);
    // The length comes first, so the comparison stops before the end of a shorter type.
    let length = emit.load_at(Space::Constant, Type::I32, wanted, 0);
    let bytes = emit.binary_with(Op::Add, length, 4);
    require_same_bytes(emit, [found, wanted], bytes);
    let end = emit.index(wanted, bytes, 1);
    let last = emit.load(Type::I32, Access::new(Space::Constant, 1, -1), end);
    let is_plain = emit.binary_with(Op::Ne, last, TypeTag::REFINED.into());
    emit.return_word_if(is_plain, 1);

    let rounded_up = emit.binary_with(Op::Add, bytes, 3);
    let padded = emit.binary_with(Op::And, rounded_up, (!3u32).into());
    let lineages = [found, wanted].map(|tag| emit.index(tag, padded, 1));
    let [has, needs] = lineages.map(|lineage| emit.load_at(Space::Constant, Type::I32, lineage, 0));
    let (is_shorter, differs) = (emit.binary(Op::LtU, has, needs), emit.binary(Op::Ne, has, needs));
    let fails = emit.select(is_exact, differs, is_shorter);
    emit.return_word_if(fails, 0);
    let (digests, bytes) = (
        lineages.map(|it| emit.binary_with(Op::Add, it, 4)),
        emit.binary_with(Op::Mul, needs, size_of::<Digest>() as u64),
    );
    require_same_bytes(emit, digests, bytes);
    emit.return_word(1);
}

fn require_same_bytes(emit: &mut Writer, starts: [Value; 2], count: Value) {
    emit.repeat(count, |emit, index| {
        let [left, right] = starts.map(|start| {
            let byte = emit.index(start, index, 1);
            emit.load(Type::I32, Access::new(Space::Constant, 1, 0), byte)
        });
        let differs = emit.binary(Op::Ne, left, right);
        emit.return_word_if(differs, 0);
    });
}
