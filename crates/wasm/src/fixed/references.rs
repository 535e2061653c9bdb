//! The records behind shared funcrefs: filling them in, and calling through those of other instances.

use planish_ir::{Access, Convention, Edge, Op, SigId, Signature, Space, Trap, Type, Value};

use super::unit::{Unit, Writer};
use super::{Routine, loans};
use crate::plan::descriptor::{fuel, loan, record, spec};

/// The body of [`Routine::Share`].
pub fn share(emit: &mut Writer, [instance, table, entries]: [Value; 3]) {
    let (word, null) = (emit.pointer, emit.word(0));
    let [records, count, elements, element_bytes] = [spec::RECORDS, spec::COUNT, spec::ELEMENTS, spec::ELEMENT_BYTES]
        .map(|member| emit.load_at(Space::Constant, Type::I32, table, member));
    let [records, elements] = [records, elements].map(|offset| emit.index(instance, offset, 1));
    let element_count = emit.binary_with(Op::ShrU, element_bytes, word.bytes().ilog2().into());
    emit.repeat(element_count, |emit, index| {
        let element = emit.index(elements, index, word.bytes());
        emit.store_at(Space::Indirect, element, 0, null);
    });
    emit.repeat(count, |emit, index| {
        let [tag, entry] = [table, entries].map(|numbers| emit.index(numbers, index, 4));
        let tag = emit.load_at(Space::Constant, Type::I32, tag, spec::TAGS);
        let (is_packed, packed, unpacked) =
            (emit.binary_with(Op::And, tag, 1), emit.widen(tag), emit.index(table, tag, 1));
        let tag = emit.select(is_packed, packed, unpacked);
        let mut distance = emit.load_at(Space::Constant, Type::I32, entry, 0);
        if word == Type::I64 {
            distance = emit.inst(Op::ExtendS, word, &[distance]);
        }
        let entry = emit.binary(Op::Add, entries, distance);
        let record = emit.index(records, index, record::END.offset(word) as u32);
        let words =
            [(record::TYPE, tag), (record::MAILBOX, null), (record::INSTANCE, instance), (record::BOXED_ENTRY, entry)];
        words.into_iter().for_each(|(word, value)| emit.store_word(record, word, value));
    });
    emit.return_word(0);
}

/// The signature of a boxed entry.
pub fn boxed_signature(unit: &mut Unit) -> SigId {
    let params = vec![unit.program.pointer; 2];
    unit.program.signatures.push(Signature { params, results: vec![Type::I32], convention: Convention::C })
}

pub fn define_call_foreign(unit: &mut Unit) {
    let boxed = boxed_signature(unit);
    unit.routine(Routine::CallForeign, |emit, params| call_foreign(emit, boxed, params));
}

fn call_foreign(emit: &mut Writer, boxed: SigId, [reference, slots, tag, lender]: [Value; 4]) {
    let is_null = emit.binary_with(Op::Eq, reference, 0);
    emit.return_word_if(is_null, Trap::NullElement.code().into());
    let [found, owner, entry] = [record::TYPE, record::INSTANCE, record::BOXED_ENTRY]
        .map(|word| emit.load_word(Space::Indirect, reference, word));
    require_type(emit, found, tag);
    call_record(emit, boxed, [entry, owner, slots, lender], |emit, code| emit.ret(&[code]));
}

/// Returns a mismatch from the routine unless the tags have the same codes.
pub fn require_type(emit: &mut Writer, found: Value, expected: Value) {
    let differs = emit.binary(Op::Ne, found, expected);
    emit.when_unlikely(differs, |emit| require_same_spelling(emit, found, expected));
}

/// Calls a record's entry, on a loan unless the lender is 0. `finish` is given each code that can result, and ends its block.
pub fn call_record(
    emit: &mut Writer,
    boxed: SigId,
    [entry, owner, slots, lender]: [Value; 4],
    finish: impl Fn(&mut Writer, Value),
) {
    let call = |emit: &mut Writer| {
        let code = emit.call(Op::CallIndirect(boxed), &[entry, owner, slots], &[Type::I32])[0];
        emit.widen(code)
    };
    let (lends, counts_fuel) = (emit.function.add_block(&[]), emit.binary_with(Op::Ne, lender, 0));
    emit.leave_if(counts_fuel, Edge::new(lends, &[]));
    let code = call(emit);
    finish(emit, code);

    emit.block = lends;
    let [borrower, seal] = [fuel::ADDRESS, fuel::ADDRESS_SEAL].map(|word| emit.load_word(Space::Indirect, owner, word));
    let expected = emit.seal(owner, borrower);
    // Nothing would bound a call into an instance that counts no fuel.
    let (is_unsealed, is_null) = (emit.binary(Op::Ne, seal, expected), emit.binary_with(Op::Eq, borrower, 0));
    let counts_none = emit.binary(Op::Or, is_unsealed, is_null);
    let (unlinkable, refusal) = (emit.word(Trap::Unlinkable.code().into()), emit.function.add_block(&[]));
    let resume = std::mem::replace(&mut emit.block, refusal);
    finish(emit, unlinkable);
    emit.block = resume;
    emit.leave_if(counts_none, Edge::new(refusal, &[]));
    let loan = emit.frame(loan::END);
    loans::lend(emit, lender, borrower, loan);
    let code = call(emit);
    loans::settle(emit, lender, borrower, loan);
    finish(emit, code);
}

/// Returns a mismatch from the routine unless both tags are unpacked, and of one type.
fn require_same_spelling(emit: &mut Writer, found: Value, expected: Value) {
    let (both, mismatch) = (emit.binary(Op::Or, found, expected), Trap::SignatureMismatch.code().into());
    let low_bits = emit.narrow(both);
    let is_packed = emit.binary_with(Op::And, low_bits, 1);
    emit.return_word_if(is_packed, mismatch);
    // The length comes first, so the comparison stops before the end of a shorter type.
    let length = emit.load_at(Space::Constant, Type::I32, expected, 0);
    let bytes = emit.binary_with(Op::Add, length, 4);
    emit.repeat(bytes, |emit, index| {
        let [found, expected] = [found, expected].map(|spelling| {
            let byte = emit.index(spelling, index, 1);
            emit.load(Type::I32, Access::new(Space::Constant, 1, 0), byte)
        });
        let differs = emit.binary(Op::Ne, found, expected);
        emit.return_word_if(differs, mismatch);
    });
}
