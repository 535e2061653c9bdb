//! Tables whose contents are known at compile time. They take no RAM.

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{DataContents, DataId, Program};

use super::numbers::Numbers;
use super::{function_id, typed_calls};
use crate::Config;
use crate::module::{Init, Item, Mode, Module, TypeId};
use crate::uses::Use;

/// With no more candidates than this, comparing the index with each is cheaper than a look-up.
pub const MOST_COMPARISONS: usize = 2;

/// How many null slots all constant tables together may add in flash, beyond the module's count of elements.
const SPARE_SLOTS: u64 = 1 << 16;

/// The type number of a function whose type is never dispatched by look-up. A null slot has 0.
pub const OTHER_TYPE: u32 = 1;

/// By table index.
pub type ConstantTables = BTreeMap<u32, ConstantTable>;

pub struct ConstantTable {
    /// How many slots can be accessed.
    pub size: u32,
    /// How many slots the arrays cover. The rest are null.
    pub filled: u32,
    /// The type number of each slot.
    pub types: Numbers,
    pub type_numbers: Vec<u32>,
    pub code: DataId,
    /// The functions in `code`.
    pub looked_up: BTreeSet<u32>,
    /// How to make each `call_indirect` that the module has for this table.
    pub dispatch: BTreeMap<TypeId, Dispatch>,
}

pub enum Dispatch {
    /// Every slot that has the called type, and its function.
    Compare(Vec<(u32, u32)>),
    LookUp {
        type_number: u32,
    },
}

/// How many of an own table's elements can be accessed at first.
pub fn initial_size(module: &Module, config: &Config, table: u32) -> u32 {
    let minimum = module.tables[table as usize].limits.minimum as u32;
    config.table.map_or(minimum, |room| room.min(minimum))
}

pub fn find(module: &Module, config: &Config, shares_funcrefs: bool, program: &mut Program) -> ConstantTables {
    let mut called: BTreeMap<u32, Vec<TypeId>> = BTreeMap::new();
    for (table, ty) in module.indirect_calls() {
        called.entry(table).or_default().push(ty);
    }
    let mut tables = BTreeMap::new();
    for (table, slots) in known_contents(module, config, shares_funcrefs) {
        let called = called.get(&table).into_iter().flatten().copied();
        // A slot has one type number, so it could not answer to its type's supertypes too.
        let supertypes = typed_calls::proper_supertypes(module, slots.iter().flatten().copied());
        if !called.clone().any(|ty| supertypes.contains(&ty)) {
            tables.insert(table, build(module, config, program, table, &slots, called));
        }
    }
    tables
}

/// The function in each slot of every table that only its initializer and its active segments write.
fn known_contents(module: &Module, config: &Config, shares_funcrefs: bool) -> BTreeMap<u32, Vec<Option<u32>>> {
    let mut contents: BTreeMap<u32, Vec<Option<u32>>> = (0..module.tables.len() as u32)
        .filter(|&table| !module.is_shared(Item::Table(table)) && !module.uses.contains(&Use::TableAccess(table)))
        .map(|table| (table, Vec::new()))
        .collect();
    let mut spare = SPARE_SLOTS + module.elements.iter().map(|segment| segment.items.len() as u64).sum::<u64>();
    for (&table, &init) in &module.table_inits {
        let size = u64::from(initial_size(module, config, table));
        match (contents.get_mut(&table), init) {
            (Some(slots), Init::Func(function)) if size <= spare => {
                spare -= size;
                slots.resize(size as usize, Some(function));
            }
            _ => _ = contents.remove(&table),
        }
    }
    // If a segment traps, instantiation skips the later ones. Functions that have escaped by then can observe that.
    let mut may_be_skipped = false;
    for segment in &module.elements {
        let Mode::Active { into: into @ Item::Table(table), offset } = segment.mode else { continue };
        let range = match offset {
            Init::Bits(start) if !module.imported.contains(&into) => {
                Some(start..start.saturating_add(segment.items.len() as u64))
                    .filter(|range| range.end <= initial_size(module, config, table).into())
            }
            Init::Bits(_) | Init::Vector(_) | Init::Func(_) | Init::Global(_) | Init::Expression(_) => None,
        };
        may_be_skipped |= shares_funcrefs && range.is_none();
        let Some(slots) = contents.get_mut(&table) else { continue };
        let growth = |end: u64| end.saturating_sub(slots.len() as u64);
        let known = !may_be_skipped && !segment.items.iter().any(|item| matches!(item, Init::Global(_)));
        let Some(range) = range.filter(|range| known && growth(range.end) <= spare) else {
            contents.remove(&table);
            continue;
        };
        spare -= growth(range.end);
        slots.resize(slots.len().max(range.end as usize), None);
        for (slot, &item) in slots[range.start as usize..].iter_mut().zip(&segment.items) {
            *slot = if let Init::Func(function) = item { Some(function) } else { None };
        }
    }
    contents
}

fn build(
    module: &Module,
    config: &Config,
    program: &mut Program,
    table: u32,
    slots: &[Option<u32>],
    called: impl Iterator<Item = TypeId>,
) -> ConstantTable {
    let mut candidates: BTreeMap<TypeId, Vec<(u32, u32)>> = called.map(|ty| (ty, Vec::new())).collect();
    for (slot, function) in (0..).zip(slots).filter_map(|(slot, &function)| Some((slot, function?))) {
        if let Some(candidates) = candidates.get_mut(&module.functions[function as usize]) {
            candidates.push((slot, function));
        }
    }
    let mut types: Vec<u32> = slots.iter().map(|slot| slot.map_or(0, |_| OTHER_TYPE)).collect();
    // The isolation check bounds an index by the length of the types, so the code has an entry for each.
    let mut code = vec![None; slots.len()];
    let mut looked_up = BTreeSet::new();
    let mut dispatch = BTreeMap::new();
    let mut type_number = OTHER_TYPE;
    for (ty, candidates) in candidates {
        if candidates.len() <= MOST_COMPARISONS {
            dispatch.insert(ty, Dispatch::Compare(candidates));
            continue;
        }
        type_number += 1;
        for (slot, function) in candidates {
            let slot = slot as usize;
            code[slot] = Some(function_id(function));
            types[slot] = type_number;
            looked_up.insert(function);
        }
        dispatch.insert(ty, Dispatch::LookUp { type_number });
    }
    ConstantTable {
        size: initial_size(module, config, table),
        filled: slots.len() as u32,
        types: Numbers::new(config, program, &format!("table{table}.types"), &types),
        type_numbers: types,
        code: config.add_data(program, &format!("table{table}.code"), DataContents::Functions(code), 4),
        looked_up,
        dispatch,
    }
}
