//! The private layout of an instance, which a Cortex-M object records for `planish verify`. Fields are given as offsets
//! from the context.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::module::Item;
use crate::plan::Plan;
use crate::plan::descriptor::fuel;
use crate::plan::layout::{GlobalHome, MemoryHome, MemoryStart, TableHome};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Internals {
    /// Where the context points.
    pub context: u32,
    /// How many functions the module has. They come first in the program.
    pub functions: u32,
    pub stack_limits: Vec<i32>,
    /// The fields that no code relies on from one call to the next.
    pub scratch: Vec<Range<i32>>,
    pub fuel: Option<i32>,
    /// The global that a trap puts back, and the field that holds its value at the entry.
    pub restored: Option<(u32, i32)>,
    /// The fields that are zero as long as the host uses WebAssembly's float modes, no other instance is calling, and
    /// no import reinitializes the instance.
    pub zeros: Vec<i32>,
    /// The position of the export that `NAME_init` calls.
    pub initializer: Option<u32>,
    pub memories: Vec<Home>,
    pub tables: Vec<Home>,
    pub globals: Vec<Home>,
    /// By segment, the field that holds its length, if that can change.
    pub data_lengths: BTreeMap<u32, i32>,
    pub element_lengths: BTreeMap<u32, i32>,
    /// By function, its record if funcrefs are shared, and otherwise the number that is its reference.
    pub references: BTreeMap<u32, i32>,
    /// By own table of shared funcrefs, the field that holds the address of its elements.
    pub element_pointers: BTreeMap<u32, i32>,
}

/// Where a memory, a table or a global lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Constant,
    /// With the field that holds its size, if that can change. A mapped memory has its address at `start`.
    Own {
        start: i32,
        size: Option<i32>,
    },
    Imported {
        binding: i32,
    },
}

impl Internals {
    pub(crate) fn new(plan @ Plan { module, layout, funcrefs, .. }: &Plan) -> Internals {
        let imported = |item| Home::Imported { binding: layout.bindings[&item] };
        let memories = (0..).zip(&layout.memories).map(|(index, &home)| match home {
            MemoryHome::Own { start: MemoryStart::Inside(start), room } => {
                Home::Own { start: start.cast_signed(), size: room.size }
            }
            MemoryHome::Own { start: MemoryStart::Mapped(mapping), room } => {
                Home::Own { start: mapping.record, size: room.size }
            }
            MemoryHome::Own { start: MemoryStart::Sparse { .. }, room } => Home::Own { start: 0, size: room.size },
            MemoryHome::Imported => imported(Item::Memory(index)),
        });
        let tables = (0..).zip(&layout.tables).map(|(index, &home)| match home {
            TableHome::Constant => Home::Constant,
            TableHome::Own { elements, room, .. } => Home::Own { start: elements, size: room.size },
            TableHome::Imported => imported(Item::Table(index)),
        });
        let globals = (0..).zip(&layout.globals).map(|(index, &home)| match home {
            GlobalHome::Constant(_) => Home::Constant,
            GlobalHome::Field(start) => Home::Own { start, size: None },
            GlobalHome::Imported => imported(Item::Global(index)),
        });
        let reference = |function| match funcrefs.position(function) {
            position if funcrefs.shared => (function, layout.records + (position * funcrefs.record_bytes) as i32),
            position => (function, 1 + position as i32),
        };
        let element_pointers = (0..).zip(&layout.tables).filter_map(|(index, &home)| match home {
            TableHome::Own { pointer, .. } => Some((index, pointer?)),
            TableHome::Constant | TableHome::Imported => None,
        });
        let loan = plan.linked_fuel().map(|field| field + fuel::LOAN);
        Internals {
            context: layout.context,
            functions: module.functions.len() as u32,
            stack_limits: layout.stack_limit.into_iter().chain(layout.outer_stack_limit).collect(),
            scratch: layout.overflow.iter().cloned().chain(layout.trap_address.map(|field| field..field + 4)).collect(),
            fuel: layout.fuel,
            restored: layout.restored.map(|restored| (restored.global, restored.at_entry)),
            zeros: [layout.float_modes, layout.incarnation, loan].into_iter().flatten().collect(),
            initializer: module.initializer().map(|(position, _)| position as u32),
            memories: memories.collect(),
            tables: tables.collect(),
            globals: globals.take(module.globals.len() - module.function_globals.len()).collect(),
            data_lengths: layout.data_lengths.clone(),
            element_lengths: layout.element_lengths.clone(),
            references: funcrefs.functions.iter().copied().map(reference).collect(),
            element_pointers: element_pointers.collect(),
        }
    }
}
