//! Where the contents of data and element segments lie in read-only memory.

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{DataContents, DataId, Program};

use super::constant_table::ConstantTables;
use super::funcrefs::Funcrefs;
use super::numbers::Numbers;
use crate::Config;
use crate::module::{Init, Item, Mode, Module};
use crate::uses::Use;

pub struct Segments {
    /// The bytes of each passive data segment that `memory.init` reads.
    pub passive_data: BTreeMap<u32, DataId>,
    /// The items of the element segments that are copied at run time, end to end. An item is 0 for null,
    /// or else one more than a position in [`Funcrefs::functions`] followed by `item_globals`.
    pub items: Option<Numbers>,
    pub item_globals: Vec<u32>,
    /// Where each of those segments starts in `items`. The active ones are adjacent and in order.
    pub first_item: BTreeMap<u32, u32>,
}

/// Whether an element segment can ever be written to a table in RAM.
pub fn is_copied_at_run_time(module: &Module, constant_tables: &ConstantTables, segment: u32) -> bool {
    match module.elements[segment as usize].mode {
        Mode::Active { into, .. } => !matches!(into, Item::Table(table) if constant_tables.contains_key(&table)),
        Mode::Passive => module.uses.contains(&Use::TableInit(segment)),
        Mode::Declared => false,
    }
}

impl Segments {
    pub fn new(
        module: &Module,
        config: &Config,
        constant_tables: &ConstantTables,
        funcrefs: &Funcrefs,
        program: &mut Program,
    ) -> Segments {
        let mut passive_data = BTreeMap::new();
        for (index, segment) in (0..).zip(&module.data) {
            if matches!(segment.mode, Mode::Passive) && module.uses.contains(&Use::MemoryInit(index)) {
                let contents = DataContents::Guest(segment.bytes.to_vec());
                passive_data.insert(index, config.add_data(program, &format!("data{index}"), contents, 4));
            }
        }

        let mut copied: Vec<_> = (0..)
            .zip(&module.elements)
            .filter(|(index, _)| is_copied_at_run_time(module, constant_tables, *index))
            .collect();
        copied.sort_by_key(|(_, segment)| matches!(segment.mode, Mode::Passive));
        let globals = copied.iter().flat_map(|(_, segment)| &segment.items);
        let globals = globals.filter_map(|&item| if let Init::Global(index) = item { Some(index) } else { None });
        let item_globals = Vec::from_iter(globals.collect::<BTreeSet<u32>>());
        let number = |item: &Init| match *item {
            Init::Bits(_) => 0,
            Init::Vector(_) | Init::Expression(_) => unreachable!("an element is a reference"),
            Init::Func(function) => 1 + funcrefs.position(function),
            Init::Global(global) => {
                (1 + funcrefs.functions.len() + item_globals.partition_point(|&other| other < global)) as u32
            }
        };
        let mut numbers = Vec::new();
        let mut first_item = BTreeMap::new();
        for (index, segment) in copied {
            first_item.insert(index, numbers.len() as u32);
            numbers.extend(segment.items.iter().map(number));
        }
        let items = (!first_item.is_empty()).then(|| Numbers::new(config, program, "elements", &numbers));
        Segments { passive_data, items, item_globals, first_item }
    }
}
