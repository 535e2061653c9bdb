//! Describes an instance to the isolation check: what each part of its state may hold, and its tables of functions.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use planish_image::prefix;
use planish_ir::{DataId, FuncId, SigId};

use crate::module::{Item, TypeId};
use crate::plan::Plan;
use crate::plan::constant_table::Dispatch;
use crate::plan::descriptor::{self, WordIndex, fuel, global, memory, table};
use crate::plan::layout::{GlobalHome, MemoryHome, MemoryStart, Room, TableHome};
use crate::plan::numbers::Numbers;
use crate::{ValueType, loadable};

#[derive(Clone, Debug)]
pub struct Sandbox {
    pub init: FuncId,
    pub deinit: FuncId,
    /// How many of the module's functions only call the host.
    pub imported_functions: u32,
    /// The lowest offset from the context that code may touch. The host's own pointer lies below it.
    pub lowest: i32,
    /// Where an instance has pointers that its code may not touch, counted from its start: the addresses of an image's imports,
    /// or that of the channel for exceptions.
    pub withheld: Option<Range<u32>>,
    /// By offset from the context, what may not hold just anything, besides the fields of [`planish_ir::Runtime`].
    pub invariants: BTreeMap<i32, Invariant>,
    /// An offset among the plain elements of tables, if there are any.
    pub elements: Option<i32>,
    pub records: Option<i32>,
    pub dispatchers: Vec<Dispatcher>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Invariant {
    Word(RangeInclusive<u64>),
    I32(RangeInclusive<u32>),
    /// Null, until the runtime stores the address of a loan.
    Loan,
    /// 0, unless a call is suspended.
    Suspended,
    /// The address at this offset from the context.
    PointsTo(i32),
    /// The same, where so many bytes of shared funcrefs lie.
    PointsToFuncrefs(i32, u32),
    Funcref,
    /// So many bytes that the runtime fills.
    Room(u32),
    /// Likewise, for tail calls to other instances.
    Mailbox(u32),
    /// The record of a memory with so many bytes.
    Mapping {
        bytes: RangeInclusive<u64>,
        is_guarded: bool,
    },
    MemoryBinding,
    /// These two say whether they hold funcrefs.
    TableBinding(bool),
    GlobalBinding(bool),
}

/// A table through which functions are called by their index.
#[derive(Clone, Debug)]
pub struct Dispatcher {
    pub code: DataId,
    /// If `type_bytes` is 0, all the functions have one type, and this is `code` again.
    pub types: DataId,
    pub type_bytes: u32,
    /// Each slot's type number.
    pub numbers: Vec<u32>,
    /// The type numbers that are called.
    pub callable: RangeInclusive<u32>,
    /// The signature with which each of those is called.
    pub signatures: BTreeMap<u32, SigId>,
}

impl Sandbox {
    pub(crate) fn new(plan: &Plan, [init, deinit]: [FuncId; 2]) -> Sandbox {
        let Plan { module, config, layout, funcrefs, .. } = plan;
        let mut invariants = Invariants { plan, all: BTreeMap::new() };
        invariants.add_memories();
        invariants.add_tables();
        invariants.add_globals();
        invariants.add_sharing();
        invariants.add_exceptions();
        if let Some(fields) = layout.suspension {
            let end = Invariant::PointsTo((layout.bytes - layout.context).cast_signed());
            invariants.all.extend([(fields.length, Invariant::Suspended), (fields.room, end)]);
        }
        let up_to = |length: usize| Invariant::I32(0..=length as u32);
        let data = layout.data_lengths.iter().map(|(&it, &field)| (field, up_to(module.data[it as usize].bytes.len())));
        let items =
            layout.element_lengths.iter().map(|(&it, &field)| (field, up_to(module.elements[it as usize].items.len())));
        let lowest =
            if config.is_loadable { prefix::FUEL as i32 } else { descriptor::SEALED_END.offset(config.target.word) };
        Sandbox {
            init,
            deinit,
            imported_functions: (module.functions.len() - module.code.len()) as u32,
            lowest: lowest - layout.context as i32,
            withheld: config
                .is_loadable
                .then(|| prefix::IMPORTS..loadable::prefix_bytes(module, config))
                .or(plan.channel()),
            invariants: invariants.all.into_iter().chain(data).chain(items).collect(),
            elements: layout.elements.clone().next().or(plan.exnref_store().map(|store| store.pinned)),
            records: (funcrefs.shared && !funcrefs.functions.is_empty()).then_some(layout.records),
            dispatchers: dispatchers(plan),
        }
    }
}

/// Those of the constant tables, and those for function references.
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
    let of_types = plan.funcrefs.typed.iter().filter_map(|(&ty, callees)| {
        let no_types = Numbers { data: callees.code?, bytes: 0 };
        dispatcher(callees.code?, no_types, &vec![0; callees.positions.len()], vec![(ty, 0)])
    });
    of_tables.chain(of_references).chain(of_types).collect()
}

/// The host and other instances rely on what descriptors say.
struct Invariants<'a> {
    plan: &'a Plan<'a>,
    all: BTreeMap<i32, Invariant>,
}

impl Invariants<'_> {
    fn add_binding(&mut self, item: Item, invariant: Invariant) {
        self.all.insert(self.plan.layout.bindings[&item], invariant);
    }

    /// A size may be anything up to its capacity, for which there is room.
    fn add_room(
        &mut self,
        item: Item,
        start: i32,
        room: Room,
        [address, size, capacity]: [WordIndex; 3],
        declared: u64,
    ) {
        if let Some(descriptor) = self.plan.layout.descriptors.get(&item) {
            let exactly = |bits: u64| Invariant::Word(bits..=bits);
            let words =
                [(address, Invariant::PointsTo(start)), (size, exactly(declared)), (capacity, exactly(room.capacity))];
            self.all.extend(
                words.map(|(word, invariant)| (descriptor + word.offset(self.plan.config.target.word), invariant)),
            );
        }
        self.all.extend(room.size.map(|field| (field, Invariant::Word(room.initial..=room.capacity))));
    }

    /// With another type, a module that imports the item would take its numbers for references.
    fn add_type(&mut self, item: Item, offset: i32, code: u32) {
        self.all.extend(
            self.plan
                .layout
                .descriptors
                .get(&item)
                .map(|descriptor| (descriptor + offset, Invariant::I32(code..=code))),
        );
    }

    fn add_memories(&mut self) {
        for (item, &home) in (0..).map(Item::Memory).zip(&self.plan.layout.memories) {
            match home {
                MemoryHome::Own { start: MemoryStart::Inside(start), room } => {
                    self.add_room(
                        item,
                        start as i32,
                        room,
                        [memory::DATA, memory::SIZE, memory::CAPACITY],
                        room.initial,
                    );
                }
                MemoryHome::Own { start: MemoryStart::Mapped(mapping), room } => {
                    let bytes = room.initial..=room.capacity;
                    self.all.insert(mapping.record, Invariant::Mapping { bytes, is_guarded: mapping.guarded });
                }
                // No access relies on its size.
                MemoryHome::Own { start: MemoryStart::Sparse { .. }, .. } => {}
                MemoryHome::Imported => self.add_binding(item, Invariant::MemoryBinding),
            }
        }
    }

    fn add_tables(&mut self) {
        let (Plan { module, layout, .. }, word) = (self.plan, self.plan.config.target.word);
        for ((item, &home), &ty) in (0..).map(Item::Table).zip(&layout.tables).zip(&module.tables) {
            match home {
                TableHome::Own { elements, room, pointer } => {
                    self.add_room(
                        item,
                        elements,
                        room,
                        [table::ELEMENTS, table::SIZE, table::CAPACITY],
                        ty.limits.minimum,
                    );
                    let bytes = room.capacity as u32 * word.bytes();
                    self.all.extend(pointer.map(|field| (field, Invariant::PointsToFuncrefs(elements, bytes))));
                    self.add_type(item, table::TYPE.offset(word), table::type_code(ty));
                }
                TableHome::Imported => {
                    self.add_binding(item, Invariant::TableBinding(ty.element == ValueType::FuncRef))
                }
                TableHome::Constant => {}
            }
        }
    }

    fn add_globals(&mut self) {
        let Plan { module, layout, funcrefs, .. } = self.plan;
        for ((item, &home), declared) in (0..).map(Item::Global).zip(&layout.globals).zip(&module.globals) {
            let is_funcref = funcrefs.shared && declared.ty.value == ValueType::FuncRef;
            let field = match home {
                GlobalHome::Field(field) => Some(field),
                GlobalHome::Constant(_) => layout.descriptors.get(&item).copied(),
                GlobalHome::Imported => {
                    self.add_binding(item, Invariant::GlobalBinding(is_funcref));
                    continue;
                }
            };
            self.all.extend(field.filter(|_| is_funcref).map(|field| (field, Invariant::Funcref)));
            self.add_type(item, global::TYPE, global::type_code(declared.ty));
        }
    }

    fn add_exceptions(&mut self) {
        let Plan { module, config, .. } = self.plan;
        // A tag's descriptor is as long as a global's, and holds only numbers.
        for item in (0..module.tags.len() as u32).map(Item::Tag).filter(|it| module.imported.contains(it)) {
            self.add_binding(item, Invariant::GlobalBinding(false));
        }
        if let Some((field, elements, count)) = self.plan.payload_funcrefs_home() {
            self.all.insert(field, Invariant::PointsToFuncrefs(elements, count * config.target.word.bytes()));
        }
    }

    fn add_sharing(&mut self) {
        let Plan { config, layout, funcrefs, .. } = self.plan;
        if funcrefs.shared {
            let records = funcrefs.functions.len() as u32 * funcrefs.record_bytes;
            let rooms =
                [(layout.records, records), (layout.shared_elements.start, layout.shared_elements.len() as u32)];
            self.all
                .extend(rooms.into_iter().filter(|it| it.1 > 0).map(|(start, bytes)| (start, Invariant::Room(bytes))));
            self.all.extend(layout.funcref_overflow.iter().map(|&field| (field, Invariant::Funcref)));
            self.all.extend(layout.trampoline.map(|it| (it.mailbox, Invariant::Mailbox(it.mailbox_bytes))));
            let address = fuel::ADDRESS.offset(config.target.word) - layout.context as i32;
            self.all.insert(address, layout.fuel.map_or(Invariant::Word(0..=0), Invariant::PointsTo));
            self.all.extend(layout.fuel.map(|field| (field + fuel::LOAN, Invariant::Loan)));
        }
    }
}
