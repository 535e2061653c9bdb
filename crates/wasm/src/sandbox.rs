//! Describes an instance to the isolation check: what each part of its state may hold, and its tables of functions.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use planish_ir::{DataId, FuncId, SigId};

use crate::Bounds;
use crate::module::{Item, TypeId};
use crate::plan::Plan;
use crate::plan::constant_table::Dispatch;
use crate::plan::descriptor::{self, WordIndex, global, memory, table};
use crate::plan::layout::{MemoryHome, MemoryStart, Room, TableHome};
use crate::plan::numbers::Numbers;

#[derive(Clone, Debug)]
pub struct Sandbox {
    pub init: FuncId,
    /// How many of the module's functions only call the host.
    pub imported_functions: u32,
    /// The lowest offset from the context that code may touch. The host's own pointer lies below it.
    pub lowest: i32,
    /// By offset from the context, the words that may not hold just anything, besides those of [`planish_ir::Runtime`].
    pub invariants: BTreeMap<i32, Invariant>,
    /// An offset among the tables' elements, if there are any.
    pub elements: Option<i32>,
    pub dispatchers: Vec<Dispatcher>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Invariant {
    Within(RangeInclusive<u32>),
    /// The address at this offset from the context.
    PointsTo(i32),
}

/// A table through which functions are called by their index.
#[derive(Clone, Debug)]
pub struct Dispatcher {
    pub code: DataId,
    pub types: DataId,
    pub type_bytes: u32,
    /// Each slot's type number.
    pub numbers: Vec<u32>,
    /// The type numbers that are called.
    pub callable: RangeInclusive<u32>,
    /// The signature with which each of those is called.
    pub signatures: BTreeMap<u32, SigId>,
}

/// Larger areas would let three lengths add up to more than a word holds.
const MAX_INSTANCE_BYTES: u32 = 1 << 30;

impl Sandbox {
    pub(crate) fn new(plan: &Plan, init: FuncId) -> Result<Sandbox, &'static str> {
        let Plan { module, config, layout, .. } = plan;
        let gaps = [
            (config.os.is_linux(), "Linux"),
            (config.bounds == Bounds::None, "--bounds none"),
            (config.boxed_calls, "boxed calls"),
            (plan.funcrefs.shared, "function references that are shared with other modules"),
            (!layout.bindings.is_empty(), "imported memories, tables and globals"),
            (layout.bytes > MAX_INSTANCE_BYTES, "instances of over 1 GiB"),
        ];
        if let Some((_, gap)) = gaps.into_iter().find(|&(applies, _)| applies) {
            return Err(gap);
        }
        let records =
            layout.records..layout.records + (plan.funcrefs.functions.len() as u32 * plan.funcrefs.record_bytes) as i32;
        Ok(Sandbox {
            init,
            imported_functions: (module.functions.len() - module.code.len()) as u32,
            lowest: descriptor::SEALED_END.offset(config.target.word) - layout.context as i32,
            invariants: invariants(plan),
            elements: [&layout.elements, &records].into_iter().find(|range| !range.is_empty()).map(|range| range.start),
            dispatchers: dispatchers(plan),
        })
    }
}

/// Those of the constant tables, and the one for function references.
fn dispatchers(plan: &Plan) -> Vec<Dispatcher> {
    let dispatcher = |code, types: Numbers, numbers: &[u32], called: Vec<(TypeId, u32)>| {
        let signatures = BTreeMap::from_iter(called.into_iter().map(|(ty, number)| (number, plan.signatures[&ty])));
        let callable = *signatures.keys().next()?..=*signatures.keys().next_back()?;
        let (types, type_bytes) = (types.data, types.bytes.into());
        Some(Dispatcher { code, types, type_bytes, numbers: numbers.into(), callable, signatures })
    };
    let of_tables = plan.constant_tables.values().filter_map(|table| {
        let called = table.dispatch.iter().filter_map(|(&ty, dispatch)| match *dispatch {
            Dispatch::LookUp { type_number } => Some((ty, type_number)),
            Dispatch::Compare(_) => None,
        });
        dispatcher(table.code, table.types, &table.type_numbers, called.collect())
    });
    let of_references = plan.funcrefs.tables.iter().filter_map(|tables| {
        dispatcher(tables.code, tables.types, &tables.type_numbers, tables.called.clone().into_iter().collect())
    });
    of_tables.chain(of_references).collect()
}

/// A size may be anything up to its capacity, for which there is room. The host relies on what descriptors say.
fn invariants(Plan { module, config, layout, .. }: &Plan) -> BTreeMap<i32, Invariant> {
    let mut all = BTreeMap::new();
    let exactly = |bits: u64| Invariant::Within(bits as u32..=bits as u32);
    let mut add_room = |item, start: i32, room: Room, [address, size, capacity]: [WordIndex; 3], declared: u64| {
        if let Some(descriptor) = layout.descriptors.get(&item) {
            let words =
                [(address, Invariant::PointsTo(start)), (size, exactly(declared)), (capacity, exactly(room.capacity))];
            all.extend(words.map(|(word, invariant)| (descriptor + word.offset(config.target.word), invariant)));
        }
        all.extend(room.size.map(|field| (field, Invariant::Within(room.initial as u32..=room.capacity as u32))));
    };
    for (index, &home) in (0..).zip(&layout.memories) {
        if let MemoryHome::Own { start: MemoryStart::Inside(start), room } = home {
            add_room(
                Item::Memory(index),
                start as i32,
                room,
                [memory::DATA, memory::SIZE, memory::CAPACITY],
                room.initial,
            );
        }
    }
    for ((index, &home), ty) in (0..).zip(&layout.tables).zip(&module.tables) {
        if let TableHome::Own { elements, room, .. } = home {
            add_room(
                Item::Table(index),
                elements,
                room,
                [table::ELEMENTS, table::SIZE, table::CAPACITY],
                ty.limits.minimum,
            );
        }
    }
    // With another type, a module that imports the item would take its numbers for references.
    for (&item, &descriptor) in &layout.descriptors {
        all.extend(
            match item {
                Item::Global(index) => {
                    Some((descriptor + global::TYPE, module.globals[index as usize].ty.value.code()))
                }
                Item::Table(index) => Some((
                    descriptor + table::TYPE.offset(config.target.word),
                    table::type_code(module.tables[index as usize]),
                )),
                Item::Function(_) | Item::Memory(_) => None,
            }
            .map(|(field, code)| (field, exactly(code.into()))),
        );
    }
    let up_to = |length: usize| Invariant::Within(0..=length as u32);
    all.extend(layout.data_lengths.iter().map(|(&it, &field)| (field, up_to(module.data[it as usize].bytes.len()))));
    all.extend(
        layout.element_lengths.iter().map(|(&it, &field)| (field, up_to(module.elements[it as usize].items.len()))),
    );
    all
}
