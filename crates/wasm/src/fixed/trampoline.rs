//! Makes a chain of tail calls between instances in one frame.
//!
//! A call is copied from its instance's mailbox to the trampoline's buffer before it is made. The callee could otherwise call
//! back into that instance, and find other numbers where it had been given references.

use planish_ir::{Edge, Op, SigId, Space, Trap, Type, Value};

use super::Routine;
use super::references::{boxed_signature, call_record, require_type};
use super::unit::{Unit, Writer};
use crate::plan::descriptor::{fuel, mailbox, record, tail_site};

pub fn define(unit: &mut Unit) {
    let boxed = boxed_signature(unit);
    unit.routine(Routine::OpenMailbox, open_mailbox);
    unit.routine(Routine::PostCall, post_call);
    unit.routine(Routine::Trampoline, |emit, params| trampoline(emit, boxed, params));
}

fn open_mailbox(emit: &mut Writer, [mailbox, records, count]: [Value; 3]) {
    let (count, none) = (emit.narrow(count), emit.i32(0));
    reset(emit, mailbox, none);
    emit.repeat(count, |emit, index| {
        let record = emit.index(records, index, record::END.offset(emit.pointer) as u32);
        emit.store_word(record, record::MAILBOX, mailbox);
    });
    emit.return_word(0);
}

/// Empties a mailbox, and makes this offer.
fn reset(emit: &mut Writer, mailbox: Value, offer: Value) {
    let null = emit.word(0);
    emit.store_at(Space::Indirect, mailbox, mailbox::CALLEE, null);
    emit.store_at(Space::Indirect, mailbox, mailbox::OFFER, offer);
}

fn member(emit: &mut Writer, site: Value, offset: i32) -> Value {
    emit.load_at(Space::Constant, Type::I32, site, offset)
}

/// `bytes` is an i32, and a whole number of words.
fn copy(emit: &mut Writer, to: Value, from: Value, bytes: Value) {
    let word = emit.pointer;
    let count = emit.binary_with(Op::ShrU, bytes, word.bytes().ilog2().into());
    emit.repeat(count, |emit, index| {
        let [to, from] = [to, from].map(|slots| emit.index(slots, index, word.bytes()));
        let value = emit.load_at(Space::Indirect, word, from, 0);
        emit.store_at(Space::Indirect, to, 0, value);
    });
}

fn post_call(emit: &mut Writer, [reference, slots, site, mailbox]: [Value; 4]) {
    let is_null = emit.binary_with(Op::Eq, reference, 0);
    emit.return_word_if(is_null, Trap::NullElement.code().into());
    let tag = member(emit, site, tail_site::TAG);
    let (is_packed, packed, unpacked) = (emit.binary_with(Op::And, tag, 1), emit.widen(tag), emit.index(site, tag, 1));
    let (tag, found) =
        (emit.select(is_packed, packed, unpacked), emit.load_word(Space::Indirect, reference, record::TYPE));
    require_type(emit, found, tag);
    emit.store_at(Space::Indirect, mailbox, mailbox::CALLEE, reference);
    emit.store_at(Space::Indirect, mailbox, mailbox::SITE, site);
    let (to, bytes) = (emit.binary_with(Op::Add, mailbox, mailbox::SLOTS.into()), member(emit, site, tail_site::BYTES));
    copy(emit, to, slots, bytes);
    emit.return_word(0);
}

fn trampoline(emit: &mut Writer, boxed: SigId, [buffer, first_site, first_mailbox, lender]: [Value; 4]) {
    let pointer = emit.pointer;
    let [first_bytes, capacity] = [tail_site::BYTES, tail_site::CAPACITY].map(|it| member(emit, first_site, it));
    let first_slots = emit.binary_with(Op::Add, buffer, tail_site::LEAD.into());
    let (slots, bounce) = (emit.index(first_slots, first_bytes, 1), emit.function.add_block(&[pointer]));
    emit.jump(bounce, &[first_mailbox]);

    emit.block = bounce;
    let posted = emit.function.blocks[bounce].params[0];
    let [callee, site] = [mailbox::CALLEE, mailbox::SITE].map(|it| emit.load_at(Space::Indirect, pointer, posted, it));
    let (is_null, none) = (emit.binary_with(Op::Eq, callee, 0), emit.i32(0));
    emit.return_word_if(is_null, Trap::NullElement.code().into());
    reset(emit, posted, none);
    let bytes = member(emit, site, tail_site::BYTES);
    let is_too_large = emit.binary(Op::LtU, capacity, bytes);
    emit.return_word_if(is_too_large, Trap::StackExhausted.code().into());
    let from = emit.binary_with(Op::Add, posted, mailbox::SLOTS.into());
    copy(emit, slots, from, bytes);

    let [owner, entry, next] = [record::INSTANCE, record::BOXED_ENTRY, record::MAILBOX]
        .map(|word| emit.load_word(Space::Indirect, callee, word));
    let has_mailbox = emit.binary_with(Op::Ne, next, 0);
    emit.when(has_mailbox, |emit| {
        // An instance that counts fuel must lend it to the rest of the chain, unless this trampoline has a lender already.
        let own_fuel = emit.load_word(Space::Indirect, owner, fuel::ADDRESS);
        let (counts_none, has_lender) = (emit.binary_with(Op::Eq, own_fuel, 0), emit.binary_with(Op::Ne, lender, 0));
        let offers = emit.binary(Op::Or, counts_none, has_lender);
        let offer = emit.select(offers, capacity, none);
        reset(emit, next, offer);
    });
    let returned = emit.function.add_block(&[pointer]);
    call_record(emit, boxed, [entry, owner, slots, lender], |emit, code| emit.jump(returned, &[code]));

    emit.block = returned;
    let code = emit.function.blocks[returned].params[0];
    let has_trapped = emit.binary_with(Op::Ne, code, 0);
    emit.when(has_mailbox, |emit| emit.store_at(Space::Indirect, next, mailbox::OFFER, none));
    emit.return_if(has_trapped, &[code]);
    emit.when(has_mailbox, |emit| {
        let callee = emit.load_at(Space::Indirect, pointer, next, mailbox::CALLEE);
        let goes_on = emit.binary_with(Op::Ne, callee, 0);
        emit.leave_if(goes_on, Edge::new(bounce, &[next]));
    });
    copy_results(emit, (first_slots, first_site), (slots, site));
    emit.return_word(0);
}

/// Each pair is slots and their site. Valid code gives both the same results, though perhaps at other offsets.
fn copy_results(emit: &mut Writer, to: (Value, Value), from: (Value, Value)) {
    let [to, from] = [to, from].map(|(slots, site)| {
        let [first, end, bytes] =
            [tail_site::RESULTS, tail_site::REFERENCES, tail_site::BYTES].map(|it| member(emit, site, it));
        let rounded_up = emit.binary_with(Op::Add, end, 7);
        let others = emit.binary_with(Op::And, rounded_up, (!7u32).into());
        [(first, end), (others, bytes)]
            .map(|(start, end)| (emit.index(slots, start, 1), emit.binary(Op::Sub, end, start)))
    });
    let differ = emit.binary(Op::Ne, to[0].1, from[0].1);
    emit.return_word_if(differ, Trap::SignatureMismatch.code().into());
    for ((to, room), (from, bytes)) in to.into_iter().zip(from) {
        let bytes = emit.min_unsigned(room, bytes);
        copy(emit, to, from, bytes);
    }
}
