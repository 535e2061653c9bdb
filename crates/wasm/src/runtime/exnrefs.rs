//! The store of exnrefs.
//!
//! A capture takes the next slot that did not survive the last collection. When none is left, it collects. A slot survives
//! if a frame has pinned it (`body/roots.rs`), or if a global, a table, the pending exception or a survivor refers to it.
//!
//! The pinned slots are a sparse set: a slot is a member if its position is below the count, and the list has it there. So
//! the set is a stack with no duplicates, which one store pops, and which needs no more room than the store has slots. A
//! collection uses it both for its marks and for its work list.

use planish_ir::{Block, Edge, Op, Space, Trap, Type, Value};

use crate::ValueType;
use crate::emit::Emitter;
use crate::plan::exceptions::{ExnrefHelper, Store};
use crate::tags::exception;

pub fn body(emit: &mut Emitter, helper: ExnrefHelper, params: &[Value]) {
    let store = emit.plan.exnref_store().expect("the helpers exist only where there is a store");
    // Their loops take no fuel, and each loop in a guest's function must. The checks bound what is read from the instance.
    (emit.function.is_never_inlined, emit.function.keeps_checks) = (true, true);
    match helper {
        ExnrefHelper::Capture => capture(emit, store),
        ExnrefHelper::Reload => reload(emit, store, params[0]),
        ExnrefHelper::Pin => pin(emit, store, params[0]),
        ExnrefHelper::Collect => collect(emit, store),
    }
}

fn element(emit: &mut Emitter, array: i32, index: Value, bytes: u32) -> Value {
    let base = emit.state_address(array);
    emit.index(base, index, bytes)
}

fn load(emit: &mut Emitter, array: i32, index: Value, ty: Type) -> Value {
    let element = element(emit, array, index, ty.bytes());
    emit.load_at(Space::Indirect, ty, element, 0)
}

fn store_in(emit: &mut Emitter, array: i32, index: Value, value: Value) {
    let bytes = emit.function.ty(value).bytes();
    let element = element(emit, array, index, bytes);
    emit.store_at(Space::Indirect, element, 0, value);
}

fn is_outside(emit: &mut Emitter, store: Store, slot: Value) -> Value {
    let capacity = emit.i32(store.capacity);
    emit.binary(Op::LeU, capacity, slot)
}

/// That of null is outside the store.
fn slot_of(emit: &mut Emitter, exnref: Value) -> Value {
    let number = emit.narrow(exnref);
    emit.binary_with(Op::Sub, number, 1)
}

/// Copies an exception between the pending one's fields and a slot.
fn copy(emit: &mut Emitter, store: Store, slot: Value, is_to_slot: bool) {
    let (fields, word) = (emit.exception_fields(), emit.pointer);
    let (tag, values) =
        (element(emit, store.tags, slot, word.bytes()), element(emit, store.values, slot, fields.stride()));
    let offsets = (0..fields.value_bytes.cast_signed()).step_by(word.bytes() as usize);
    let words = offsets.map(|offset| (exception::VALUES + offset, values, offset));
    for (member, pointer, offset) in [(exception::TAG, tag, 0)].into_iter().chain(words) {
        if is_to_slot {
            let value = emit.load_field(word, fields.pending + member);
            emit.store_at(Space::Indirect, pointer, offset, value);
        } else {
            let value = emit.load_at(Space::Indirect, word, pointer, offset);
            emit.store_field(fields.pending + member, value);
        }
    }
    let rows = [emit.i32(0), emit.binary_with(Op::Add, slot, 1)];
    for position in 0..fields.funcrefs.map_or(0, |it| it.row) {
        let [Some(pending), Some(kept)] = rows.map(|row| emit.payload_funcref(row, position)) else { break };
        let (from, to) = if is_to_slot { (pending, kept) } else { (kept, pending) };
        let reference = emit.load_at(Space::Indirect, word, from, 0);
        emit.store_at(Space::Indirect, to, 0, reference);
    }
}

/// Goes on with the first slot from `start` that did not survive, or else takes the edge.
fn find_free(emit: &mut Emitter, store: Store, start: Value, none: Edge) -> Value {
    let (header, free) = (emit.function.add_block(&[Type::I32]), emit.function.add_block(&[]));
    emit.jump(header, &[start]);
    emit.block = header;
    let slot = emit.function.blocks[header].params[0];
    let is_past = is_outside(emit, store, slot);
    emit.leave_if(is_past, none);
    let survived = load(emit, store.survivors, slot, Type::I32);
    emit.continue_if(survived, Edge::new(free, &[]));
    let next = emit.binary_with(Op::Add, slot, 1);
    emit.jump(header, &[next]);
    emit.block = free;
    slot
}

fn capture(emit: &mut Emitter, store: Store) {
    let found = emit.function.add_block(&[Type::I32]);
    let collects = emit.cold_block(&[], |emit, _| {
        let slot = emit.call_exnref_helper(ExnrefHelper::Collect, &[]);
        emit.jump(found, &slot);
    });
    let cursor = emit.load_field(Type::I32, store.cursor);
    let slot = find_free(emit, store, cursor, Edge::new(collects, &[]));
    emit.jump(found, &[slot]);

    emit.block = found;
    let slot = emit.function.blocks[found].params[0];
    let is_full = is_outside(emit, store, slot);
    emit.trap_if(is_full, Trap::TooManyExnrefs);
    copy(emit, store, slot, true);
    let next = emit.binary_with(Op::Add, slot, 1);
    emit.store_field(store.cursor, next);
    let exnref = emit.widen(next);
    emit.ret(&[exnref]);
}

fn reload(emit: &mut Emitter, store: Store, exnref: Value) {
    let slot = slot_of(emit, exnref);
    let is_null = is_outside(emit, store, slot);
    emit.trap_if(is_null, Trap::NullException);
    copy(emit, store, slot, false);
    emit.ret(&[]);
}

/// Goes to `pinned` if the slot is, and otherwise goes on.
fn leave_if_pinned(emit: &mut Emitter, store: Store, slot: Value, pins: Value, pinned: Block) {
    let (position, unpinned) = (load(emit, store.positions, slot, Type::I32), emit.function.add_block(&[]));
    let is_popped = emit.binary(Op::LeU, pins, position);
    emit.leave_if(is_popped, Edge::new(unpinned, &[]));
    let is_junk = is_outside(emit, store, position);
    emit.leave_if(is_junk, Edge::new(unpinned, &[]));
    let listed = load(emit, store.pinned, position, Type::I32);
    let is_listed = emit.binary(Op::Eq, listed, slot);
    emit.leave_if(is_listed, Edge::new(pinned, &[]));
    emit.jump(unpinned, &[]);
    emit.block = unpinned;
}

fn pin(emit: &mut Emitter, store: Store, exnref: Value) {
    let (done, slot) = (emit.function.add_block(&[]), slot_of(emit, exnref));
    let is_null = is_outside(emit, store, slot);
    emit.leave_if(is_null, Edge::new(done, &[]));
    let pins = emit.load_field(Type::I32, store.pins);
    leave_if_pinned(emit, store, slot, pins, done);
    let is_full = is_outside(emit, store, pins);
    emit.trap_if(is_full, Trap::TooManyExnrefs);
    store_in(emit, store.pinned, pins, slot);
    store_in(emit, store.positions, slot, pins);
    let more = emit.binary_with(Op::Add, pins, 1);
    emit.store_field(store.pins, more);
    emit.jump(done, &[]);
    emit.block = done;
    emit.ret(&[]);
}

/// Pins the exnrefs among the values of an exception with this tag. `value` loads the one at an offset.
fn pin_values(emit: &mut Emitter, tag: Value, value: impl Fn(&mut Emitter, i32) -> Value) {
    let module = emit.plan.module;
    for index in 0..module.tags.len() as u32 {
        let ty = module.tag_type(index);
        if !ty.params.contains(&ValueType::ExnRef) {
            continue;
        }
        let identity = emit.tag(index);
        let matches = emit.binary(Op::Eq, tag, identity);
        emit.when(matches, |emit| {
            for (_, offset) in ty.params.iter().zip(ty.offsets().0).filter(|&(&ty, _)| ty == ValueType::ExnRef) {
                let exnref = value(emit, offset.cast_signed());
                emit.call_exnref_helper(ExnrefHelper::Pin, &[exnref]);
            }
        });
    }
}

/// A loop that gives `body` each i32 from 0, and a function that leaves the loop if a condition holds.
fn each(emit: &mut Emitter, body: impl FnOnce(&mut Emitter, Value, &dyn Fn(&mut Emitter, Value))) {
    let (header, done, zero) = (emit.function.add_block(&[Type::I32]), emit.function.add_block(&[]), emit.i32(0));
    emit.jump(header, &[zero]);
    emit.block = header;
    let index = emit.function.blocks[header].params[0];
    body(emit, index, &|emit, is_done| emit.leave_if(is_done, Edge::new(done, &[])));
    let next = emit.binary_with(Op::Add, index, 1);
    emit.jump(header, &[next]);
    emit.block = done;
}

fn pin_globals_and_tables(emit: &mut Emitter) {
    let module = emit.plan.module;
    for (global, _) in (0..).zip(&module.globals).filter(|(_, it)| it.ty.mutable && it.ty.value == ValueType::ExnRef) {
        let exnref = emit.global_get(global);
        emit.call_exnref_helper(ExnrefHelper::Pin, &[exnref]);
    }
    let is_in_ram = |table| !emit.plan.constant_tables.contains_key(&table);
    let tables = (0..).zip(&module.tables).filter(|&(table, ty)| ty.element == ValueType::ExnRef && is_in_ram(table));
    for (table, _) in Vec::from_iter(tables) {
        each(emit, |emit, index, leave_if| {
            let position = emit.widen(index);
            for bound in emit.table_bounds(table) {
                let is_past = emit.binary(Op::LeU, bound, position);
                leave_if(emit, is_past);
            }
            let element = emit.element_address(table, index);
            let exnref = emit.load_at(Space::Indirect, emit.pointer, element, 0);
            emit.call_exnref_helper(ExnrefHelper::Pin, &[exnref]);
        });
    }
}

fn collect(emit: &mut Emitter, store: Store) {
    let (fields, word) = (emit.exception_fields(), emit.pointer);
    let of_frames = emit.load_field(Type::I32, store.pins);
    pin_globals_and_tables(emit);
    let tag = emit.pending_tag();
    pin_values(emit, tag, |emit, offset| emit.load_field(word, fields.pending + exception::VALUES + offset));
    each(emit, |emit, slot, leave_if| {
        let (is_past, no) = (is_outside(emit, store, slot), emit.i32(0));
        leave_if(emit, is_past);
        store_in(emit, store.survivors, slot, no);
    });
    each(emit, |emit, position, leave_if| {
        let pins = emit.load_field(Type::I32, store.pins);
        let is_done = emit.binary(Op::LeU, pins, position);
        leave_if(emit, is_done);
        let is_past = is_outside(emit, store, position);
        leave_if(emit, is_past);
        let slot = load(emit, store.pinned, position, Type::I32);
        let (is_junk, yes) = (is_outside(emit, store, slot), emit.i32(1));
        emit.trap_if(is_junk, Trap::TooManyExnrefs);
        store_in(emit, store.survivors, slot, yes);
        let tag = load(emit, store.tags, slot, word);
        pin_values(emit, tag, |emit, offset| {
            let values = element(emit, store.values, slot, fields.stride());
            emit.load_at(Space::Indirect, word, values, offset)
        });
    });
    emit.store_field(store.pins, of_frames);

    let (first, capacity) = (emit.i32(0), emit.i32(store.capacity));
    let full = emit.cold_block(&[], |emit, _| emit.ret(&[capacity]));
    let slot = find_free(emit, store, first, Edge::new(full, &[]));
    emit.ret(&[slot]);
}
