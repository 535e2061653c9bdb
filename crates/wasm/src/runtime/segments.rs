//! Writes the active segments, in order. The first that does not fit ends initialization.

use planish_ir::{DataContents, Edge, Op, Program, Space, Symbol, Trap, Type, Value};

use super::init::failure;
use crate::emit::Emitter;
use crate::module::{Init, Item, Mode};
use crate::plan::layout::{MemoryHome, TableHome};
use crate::plan::numbers::Numbers;

/// From this many segments on, a loop over a table is smaller than a copy for each.
const LEAST_LOOP: usize = 4;

/// An active segment. Its contents lie in one array with the others', right after the previous one's.
struct Write {
    into: Item,
    offset: Init,
    first: u32,
    count: u32,
}

pub fn write_elements(emit: &mut Emitter, program: &mut Program) {
    let plan = emit.plan;
    let writes = plan.segments.first_item.iter().filter_map(|(&index, &first)| {
        let segment = &plan.module.elements[index as usize];
        let Mode::Active { into, offset } = segment.mode else { return None };
        Some(Write { into, offset, first, count: segment.items.len() as u32 })
    });
    write_all(emit, program, writes.collect(), Trap::TableOutOfBounds, |emit, into, [offset, first, count]| {
        let Item::Table(table) = into else { unreachable!("elements go into a table") };
        let offset = emit.narrow(offset);
        let to = emit.element_address(table, offset);
        emit.write_elements(table, to, first, count);
    });
}

pub fn write_data(emit: &mut Emitter, program: &mut Program) {
    let plan = emit.plan;
    let mut bytes = Vec::new();
    let mut writes = Vec::new();
    for segment in &plan.module.data[plan.sparse.as_ref().map_or(0, |sparse| sparse.segments_in_flash)..] {
        if let Mode::Active { into, mut offset } = segment.mode {
            // Only an empty segment can lie below the first address.
            if let (Item::Memory(memory), Init::Bits(address)) = (into, &mut offset) {
                *address = address.saturating_sub(plan.layout.first_address_of(memory));
            }
            writes.push(Write { into, offset, first: bytes.len() as u32, count: segment.bytes.len() as u32 });
            bytes.extend_from_slice(segment.bytes);
        }
    }
    if writes.is_empty() {
        return;
    }
    let data = plan.config.add_data(program, "data", DataContents::Guest(bytes), 4);
    write_all(emit, program, writes, Trap::MemoryOutOfBounds, |emit, into, [offset, first, count]| {
        let Item::Memory(memory) = into else { unreachable!("data goes into a memory") };
        let (offset, source) = (emit.widen(offset), emit.address(Symbol::Data(data)));
        let to = match plan.sparse {
            Some(_) => {
                let no_ram = failure(emit, Trap::OutOfMemory);
                emit.place_sparse(offset, count, |emit, failed| emit.leave_if(failed, Edge::new(no_ram, &[])))
            }
            None => emit.memory_address(memory, offset),
        };
        let args = [to, emit.index(source, first, 1), emit.widen(count)];
        emit.inst(Op::Copy(Space::Linear), Type::Void, &args);
    });
}

/// `copy` receives the offset, the position of the contents and their count, once they are known to fit.
fn write_all(
    emit: &mut Emitter,
    program: &mut Program,
    mut writes: Vec<Write>,
    trap: Trap,
    copy: impl Fn(&mut Emitter, Item, [Value; 3]),
) {
    writes.retain(|write| write.count > 0 || !surely_fits(emit, write));
    let mut outside = None;
    let is_fixed = |write: &Write| matches!(write.offset, Init::Bits(offset) if offset <= u32::MAX.into());
    for run in writes.chunk_by(|a, b| a.into == b.into && is_fixed(a) && is_fixed(b)) {
        let into = run[0].into;
        // The isolation check believes nothing that a loop reads from its table.
        let needs_check = run.len() >= LEAST_LOOP || !run.iter().all(|write| surely_fits(emit, write));
        let outside = needs_check.then(|| *outside.get_or_insert_with(|| failure(emit, trap)));
        let write = |emit: &mut Emitter, [mut offset, first, count]: [Value; 3]| {
            if let Some(outside) = outside {
                let sizes = match into {
                    Item::Memory(memory) => vec![emit.memory_bytes(memory)],
                    Item::Table(table) => emit.table_bounds(table),
                    Item::Function(_) | Item::Global(_) | Item::Tag(_) => {
                        unreachable!("a segment goes into a memory or a table")
                    }
                };
                let (start, count) = (emit.saturate(offset, emit.pointer), emit.widen(count));
                sizes.into_iter().for_each(|size| emit.leave_if_exceeds(start, count, size, outside));
                offset = start;
            }
            copy(emit, into, [offset, first, count]);
        };
        if run.len() < LEAST_LOOP {
            for segment in run {
                // A global or an expression has its own type.
                let ty = if is_fixed(segment) { Type::I32 } else { Type::I64 };
                let args = [emit.evaluate(segment.offset, ty), emit.i32(segment.first), emit.i32(segment.count)];
                write(emit, args);
            }
            continue;
        }
        // Positions and offsets alternate, so a segment ends at the position that follows its offset.
        let mut numbers = vec![run[0].first];
        for segment in run {
            let Init::Bits(offset) = segment.offset else { unreachable!("a run of several has fixed offsets") };
            numbers.extend([offset as u32, segment.first + segment.count]);
        }
        let last = numbers[numbers.len() - 1];
        let numbers = Numbers::new(emit.plan.config, program, "segments", &numbers);
        let segments = emit.i32(run.len() as u32);
        emit.repeat(segments, |emit, index| {
            let row = emit.binary_with(Op::Shl, index, 1);
            let [first, offset, end] = [0, 1, 2].map(|column| emit.number(numbers, row, column));
            let (count, last) = (emit.binary(Op::Sub, end, first), emit.i32(last));
            outside.into_iter().for_each(|outside| emit.leave_if_exceeds(first, count, last, outside));
            write(emit, [offset, first, count]);
        });
    }
}

fn surely_fits(emit: &Emitter, write: &Write) -> bool {
    let layout = &emit.plan.layout;
    let room = match write.into {
        Item::Memory(memory) if let MemoryHome::Own { room, .. } = layout.memories[memory as usize] => room,
        Item::Table(table) if let TableHome::Own { room, .. } = layout.tables[table as usize] => room,
        Item::Memory(_) | Item::Table(_) | Item::Function(_) | Item::Global(_) | Item::Tag(_) => return false,
    };
    matches!(write.offset, Init::Bits(offset) if offset.saturating_add(write.count.into()) <= room.initial)
}
