//! Where the module's state lies, once the record's hints have been checked against the module.
//!
//! Sizes follow from the module and the flags alone. The record only says where things are, and is believed if all that
//! can change has a place, within the instance and apart from all else. That the code keeps to it is part of each
//! proof.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use planish_object::record::{Home, Record, Restored};
use wasmparser::{FuncType, ValType};

use crate::subject::ensure;
use crate::wasm::{Array, Module, Segment, width};

/// An instance starts with the host's pointer and its seal.
const HOST_BYTES: i64 = 8;
/// In a `planish_memory`, from its size to its pages.
const SIZE_TO_PAGES: i32 = 8;

/// In a `planish_fuel`. The reserve, of two words, comes first.
const FUEL_SLICE: i32 = 8;
const FUEL_STOP: i32 = 12;
const FUEL_SEAL: i32 = 16;

/// A part of the module's state that is one number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Global(u32),
    /// In bytes or elements. An array that cannot grow has none.
    Size(Array),
    /// A memory's size in pages, as its descriptor states it.
    Pages(u32),
    Length(Segment),
}

/// What can be imported and has a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    Global(u32),
    Array(Array),
}

/// A word of the instance's state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    /// From this bit up.
    Cell(Cell, u32),
    /// The address of an import's descriptor.
    Binding(Item),
    /// The address at this offset from the context, where a table's elements lie.
    Elements(i32),
    Unwind,
    StackLimit,
    /// The saved copy of the guest's stack pointer at the innermost entry. The module's own functions must preserve it,
    /// but an import may change it.
    AtEntry,
    Scratch,
    /// What a proof assumes is zero: the host's request for a stop, and the record's other such fields.
    Zero,
}

/// Where a memory or a table lies in the instance. Sizes are in bytes or elements.
#[derive(Clone, Copy)]
pub struct Placement {
    /// The offset from the context at which it starts.
    pub start: i32,
    /// The lowest address that has RAM. Its sizes count from there.
    pub first: u32,
    pub initial: u32,
    pub capacity: u32,
}

#[derive(Default)]
pub struct Instance {
    /// The memories and tables in RAM. An imported one has no placement.
    pub arrays: BTreeMap<Array, Option<Placement>>,
    /// The number of accessible elements in each table that is compiled into the code.
    pub constant_tables: BTreeMap<u32, u32>,
    /// With their widths.
    pub cells: BTreeMap<Cell, u32>,
    pub fields: BTreeMap<i32, Field>,
    pub imports: BTreeSet<Item>,
    pub shares_references: bool,
    /// By type, the tag that identifies it in a function's record. If references are shared, a type too long to encode
    /// has none.
    pub tags: BTreeMap<u32, u32>,
    /// The ranges that the record has assigned so far. They must not overlap.
    taken: Vec<Range<i64>>,
}

fn size_flag(record: &Record, flag: &str) -> Result<Option<u128>, String> {
    let number = record.flags.get(flag).map(|text| text.parse::<u64>().map(u128::from));
    number.transpose().map_err(|_| format!("its record has no number for --{flag}"))
}

/// `--guest-stack` keeps so many bytes below the top of the stack, which is where a global or the data starts.
fn first_address(module: &Module, record: &Record) -> Result<u128, String> {
    let (first, memory) = (u128::from(record.layout.first_address), module.memories[0]);
    let limit = (u128::from(memory.least) << memory.page_bits).min(i32::MAX as u128);
    let globals = module.globals.iter().filter_map(|global| global.first.as_ref()?.as_constant());
    let mut tops = globals.chain(module.data_start).map(u128::from).filter(|&top| top <= limit);
    let fits = match size_flag(record, "guest-stack")? {
        Some(bytes) => !memory.is_imported && tops.any(|top| top.saturating_sub(bytes) == first),
        None => first == 0,
    };
    ensure(fits, || format!("its memory cannot start at {first}")).map(|()| first)
}

/// The tag that all modules use for a type: a one, three bits for each parameter, three zeros, three bits for each
/// result, and a one. If funcrefs `are_marked`, a type that has one gets three more zeros before that.
fn shared_tag(ty: &FuncType, are_marked: bool) -> Option<u32> {
    use ValType::{F32, F64, I32, I64, V128};
    let known = [I32, I64, F32, F64, V128, ValType::FUNCREF, ValType::EXTERNREF];
    let code = |ty: &ValType| known.iter().position(|it| it == ty).map(|at| at as u32 + 1);
    let mark = (are_marked && has_funcref(ty)).then_some(Some(0));
    let mut codes = ty.params().iter().map(code).chain([Some(0)]).chain(ty.results().iter().map(code)).chain(mark);
    codes.try_fold(1u32, |tag, code| Some(tag.checked_mul(8)? + code?))?.checked_mul(2).map(|tag| tag + 1)
}

pub fn has_funcref(ty: &FuncType) -> bool {
    ty.params().iter().chain(ty.results()).any(|&ty| ty == ValType::FUNCREF)
}

impl Instance {
    pub fn new(module: &Module, record: &Record) -> Result<Instance, String> {
        let layout = &record.layout;
        let mut instance = Instance { shares_references: module.shares_references(), ..Instance::default() };
        (0..).zip(&layout.memories).try_for_each(|(index, &home)| instance.memory(module, record, index, home))?;
        (0..).zip(&layout.tables).try_for_each(|(index, &home)| instance.table(module, record, index, home))?;
        (0..).zip(&layout.globals).try_for_each(|(index, &home)| instance.global(module, index, home))?;
        instance.segments(module, record)?;
        instance.references(module, record)?;
        layout.unwind.into_iter().for_each(|offset| instance.field(offset, Field::Unwind));
        layout.stack_limits.iter().for_each(|&offset| instance.field(offset, Field::StackLimit));
        if let Some(Restored { global, at_entry }) = record.boundary.restored {
            let can_change = module.globals.get(global as usize).is_some_and(|global| global.can_change);
            let width = instance.cells.get(&Cell::Global(global)).copied().filter(|_| can_change);
            let width = width.ok_or("it takes what is no variable integer for a stack pointer")?;
            (0..width as i32 / 8).step_by(4).for_each(|at| instance.field(at_entry.wrapping_add(at), Field::AtEntry));
        }
        ensure(layout.fuel.is_some() == record.flags.contains_key("fuel"), || "it is wrong about fuel".to_owned())?;
        for (offset, field) in
            [0, 4, FUEL_SLICE, FUEL_SEAL].map(|at| (at, Field::Scratch)).into_iter().chain([(FUEL_STOP, Field::Zero)])
        {
            layout.fuel.into_iter().for_each(|fuel| instance.field(fuel.wrapping_add(offset), field));
        }
        record.boundary.zeros.iter().for_each(|&offset| instance.field(offset, Field::Zero));
        let scratch = layout.scratch.iter().flat_map(|offsets| offsets.clone().step_by(4));
        scratch.take(1 << 16).for_each(|offset| instance.field(offset, Field::Scratch));

        let (context, mut taken) = (i64::from(layout.context), std::mem::take(&mut instance.taken));
        ensure(context % 8 == 0 && layout.bytes < 1 << 31, || "its instance has another size".to_owned())?;
        taken.retain(|bytes| !bytes.is_empty());
        taken.sort_unstable_by_key(|bytes| bytes.start);
        let mut free = HOST_BYTES - context..i64::from(layout.bytes) - context;
        for Range { start, end } in taken {
            let fits = start % 4 == 0 && free.start <= start && end <= free.end;
            ensure(fits, || format!("its record puts state at {start}, where there is no room"))?;
            free.start = end;
        }
        Ok(instance)
    }

    /// The bytes of the record behind a reference to a function.
    pub fn record_bytes(&self) -> u32 {
        if self.shares_references { 16 } else { 8 }
    }

    fn take(&mut self, start: i32, bytes: u32) {
        self.taken.push(start.into()..i64::from(start) + i64::from(bytes));
    }

    fn field(&mut self, offset: i32, field: Field) {
        self.take(offset, 4);
        self.fields.insert(offset, field);
    }

    fn cell(&mut self, cell: Cell, width: u32, offset: i32) {
        self.cells.insert(cell, width);
        (0..width).step_by(32).for_each(|bit| self.field(offset.wrapping_add(bit as i32 / 8), Field::Cell(cell, bit)));
    }

    fn bind(&mut self, item: Item, binding: i32) {
        self.imports.insert(item);
        self.field(binding, Field::Binding(item));
    }

    fn array(
        &mut self,
        module: &Module,
        array: Array,
        home: Home,
        [first, initial, capacity]: [u128; 3],
    ) -> Result<(), String> {
        let limits = module.limits(array);
        let pages = if let Array::Memory(memory) = array { Some(Cell::Pages(memory)) } else { None };
        match (home, u32::try_from(capacity * u128::from(array.unit()))) {
            (Home::Imported { binding }, _) if limits.is_imported => {
                self.bind(Item::Array(array), binding);
                self.arrays.insert(array, None);
                self.cells.extend(pages.into_iter().chain([Cell::Size(array)]).map(|cell| (cell, 32)));
            }
            (Home::Own { start, size }, Ok(bytes)) if !limits.is_imported && size.is_some() == (initial < capacity) => {
                self.take(start, bytes);
                self.arrays.insert(
                    array,
                    Some(Placement { start, first: first as u32, initial: initial as u32, capacity: capacity as u32 }),
                );
                let Some(size) = size else { return Ok(()) };
                self.cell(Cell::Size(array), 32, size);
                if let Some(pages) = pages.filter(|_| limits.is_exported) {
                    self.cell(pages, 32, size.wrapping_add(SIZE_TO_PAGES));
                }
            }
            _ => return Err(format!("its {} has another size or another owner", module.array_name(array))),
        }
        Ok(())
    }

    fn memory(&mut self, module: &Module, record: &Record, index: u32, home: Home) -> Result<(), String> {
        let limits = module.memories[index as usize];
        let [declared, most] = [limits.least, limits.most].map(|pages| u128::from(pages) << limits.page_bits);
        let first = if index == 0 { first_address(module, record)? } else { 0 };
        let wanted = size_flag(record, "memory")?.map_or(declared, |bytes| first + bytes);
        let end = if wanted <= declared { wanted } else { most.min(wanted >> limits.page_bits << limits.page_bits) };
        self.array(module, Array::Memory(index), home, [first, declared.min(end) - first, end - first])
    }

    fn table(&mut self, module: &Module, record: &Record, index: u32, home: Home) -> Result<(), String> {
        let table = &module.tables[index as usize];
        let [least, most] = [table.limits.least, table.limits.most].map(u128::from);
        let capacity = size_flag(record, "table")?.unwrap_or(least).min(most);
        let initial = least.min(capacity);
        let Some(functions) = &table.functions else {
            if let (Home::Own { start, .. }, Some(&field)) = (home, record.element_pointers.get(&index)) {
                self.field(field, Field::Elements(start));
            }
            return self.array(module, Array::Table(index), home, [0, initial, capacity]);
        };
        let fits = initial <= u32::MAX.into() && functions.keys().all(|&slot| u128::from(slot) < initial);
        self.constant_tables.insert(index, initial as u32);
        ensure(fits, || format!("its table {index} has another size"))
    }

    fn global(&mut self, module: &Module, index: u32, home: Home) -> Result<(), String> {
        let global = &module.globals[index as usize];
        self.cells.extend(width(global.ty).map(|width| (Cell::Global(index), width)));
        match (home, global.is_imported, width(global.ty)) {
            (Home::Imported { binding }, true, _) => self.bind(Item::Global(index), binding),
            (Home::Own { start, .. }, false, Some(width)) => self.cell(Cell::Global(index), width, start),
            (Home::Own { start, .. }, false, None) => self.take(
                start,
                if global.ty == ValType::F32 {
                    4
                } else if global.ty == ValType::F64 {
                    8
                } else {
                    16
                },
            ),
            (Home::Constant, false, _) if !global.can_change => {}
            _ => return Err(format!("it is wrong about whether global {index} can change, or whose it is")),
        }
        Ok(())
    }

    fn segments(&mut self, module: &Module, record: &Record) -> Result<(), String> {
        for &segment in &module.changing_segments {
            let field = match segment {
                Segment::Data(index) => record.layout.data_lengths.get(&index),
                Segment::Elements(index) => record.layout.element_lengths.get(&index),
            };
            ensure(field.is_some() || module.length(segment) == 0, || "it never drops a segment".to_owned())?;
            field.into_iter().for_each(|&offset| self.cell(Cell::Length(segment), 32, offset));
        }
        Ok(())
    }

    /// Functions have a reference each. If those point to records, types have a tag each.
    fn references(&mut self, module: &Module, record: &Record) -> Result<(), String> {
        let layout = &record.layout;
        let has_all = module.referenced.iter().eq(layout.references.keys());
        ensure(has_all, || "it has references to other functions".to_owned())?;
        let by_position = record.calls_by_position();
        if by_position {
            let (first, step) = match layout.references.values().next() {
                Some(&first) if self.shares_references => (first, self.record_bytes()),
                _ => (1, 1),
            };
            let positions = (i64::from(first)..).step_by(step as usize);
            let are_in_order = layout.references.values().zip(positions).all(|(&it, wanted)| i64::from(it) == wanted);
            ensure(are_in_order, || "its references are out of order".to_owned())?;
            if !self.shares_references {
                return Ok(());
            }
        }
        layout.references.values().for_each(|&offset| self.take(offset, self.record_bytes()));
        if self.shares_references {
            self.tags = (0..)
                .zip(&module.types)
                .filter_map(|(ty, it)| Some((ty, shared_tag(&it.declared, by_position)?)))
                .collect();
        } else {
            self.tags = layout.type_tags.clone();
        }
        self.tags.retain(|&ty, _| module.canonical(ty) == Some(ty));
        let are_distinct = BTreeSet::from_iter(self.tags.values()).len() == self.tags.len();
        let is_tagged = |&function: &u32| self.tags.contains_key(&module.functions[function as usize].ty);
        ensure(are_distinct && (self.shares_references || module.referenced.iter().all(is_tagged)), || {
            "it does not tell the types of functions apart".to_owned()
        })
    }
}
