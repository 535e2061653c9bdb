//! A valid module, decoded.

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use wasmparser::FunctionBody;

use crate::uses::Use;
use crate::{FuncType, GlobalType, ItemType, MemoryType, TableType};

/// Something that can be imported or exported, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Item {
    Function(u32),
    Memory(u32),
    Table(u32),
    Global(u32),
    Tag(u32),
}

/// One of the module's distinct function types. Equal types have equal ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeId(pub u32);

/// A constant expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Init {
    /// A number, or 0 for a null reference.
    Bits(u64),
    Vector([u8; 16]),
    Func(u32),
    /// The value of an immutable global that is imported, or that has an [`Init::Expression`].
    Global(u32),
    /// Arithmetic on such globals, by its position in [`Module::expressions`].
    Expression(usize),
}

/// A step of a stack machine.
#[derive(Clone, Copy)]
pub enum Step {
    Number(Type, u64),
    Global(u32),
    Binary(Op),
}

pub struct Global {
    pub ty: GlobalType,
    /// An imported global has none.
    pub init: Option<Init>,
}

#[derive(Clone, Copy)]
pub enum Mode {
    Active { into: Item, offset: Init },
    Passive,
    Declared,
}

pub struct ElementSegment {
    pub mode: Mode,
    pub items: Vec<Init>,
}

pub struct DataSegment<'a> {
    pub mode: Mode,
    pub bytes: &'a [u8],
}

pub struct ImportEntry<'a> {
    pub module: &'a str,
    pub field: &'a str,
    pub item: Item,
}

pub struct ExportEntry<'a> {
    pub name: &'a str,
    pub item: Item,
}

pub struct Code<'a> {
    pub index: u32,
    pub body: FunctionBody<'a>,
    pub uses: BTreeSet<Use>,
}

#[derive(Default)]
pub struct Module<'a> {
    pub types: Vec<FuncType>,
    /// In the same order.
    pub supertypes: Vec<Option<TypeId>>,
    /// By type index.
    pub type_ids: Vec<TypeId>,
    /// By function index, so the imported ones come first.
    pub functions: Vec<TypeId>,
    pub memories: Vec<MemoryType>,
    pub tables: Vec<TableType>,
    /// What each table's elements start as, unless that is null.
    pub table_inits: BTreeMap<u32, Init>,
    pub globals: Vec<Global>,
    pub tags: Vec<TypeId>,
    /// By function that links directly, the global that stands for it. Those globals come last.
    pub function_globals: BTreeMap<u32, u32>,
    pub expressions: Vec<Vec<Step>>,
    pub imports: Vec<ImportEntry<'a>>,
    pub exports: Vec<ExportEntry<'a>>,
    pub imported: FxHashSet<Item>,
    pub exported: FxHashSet<Item>,
    pub start: Option<u32>,
    pub elements: Vec<ElementSegment>,
    pub data: Vec<DataSegment<'a>>,
    pub code: Vec<Code<'a>>,
    /// What any function uses.
    pub uses: BTreeSet<Use>,
    /// From the name section, or else from the first export.
    pub function_names: FxHashMap<u32, &'a str>,
    /// From the name section.
    pub global_names: Vec<(u32, &'a str)>,
    /// Whether it has a section that LLVM's linker writes.
    pub is_linked: bool,
}

impl Module<'_> {
    pub fn ty(&self, id: TypeId) -> &FuncType {
        &self.types[id.0 as usize]
    }

    pub fn function_type(&self, function: u32) -> &FuncType {
        self.ty(self.functions[function as usize])
    }

    pub fn function_name(&self, function: u32) -> String {
        self.function_names.get(&function).map_or_else(|| format!("func{function}"), |&name| name.to_owned())
    }

    /// The global that is exported under a name, or else has it in the name section.
    pub fn named_global(&self, name: &str) -> Option<u32> {
        let exported = self.exports.iter().find_map(|export| match export.item {
            Item::Global(index) if export.name == name => Some(index),
            Item::Global(_) | Item::Function(_) | Item::Memory(_) | Item::Table(_) | Item::Tag(_) => None,
        });
        exported.or_else(|| self.global_names.iter().find(|&&(_, own)| own == name).map(|&(index, _)| index))
    }

    /// The position and the function of the export that runs the module's constructors. That is a reactor's
    /// `_initialize`, or else `__wasm_call_ctors` if the module does not call it itself.
    pub fn initializer(&self) -> Option<(usize, u32)> {
        let find = |name| {
            self.exports.iter().enumerate().find_map(|(position, export)| match export.item {
                Item::Function(function) if export.name == name => Some((position, function)),
                Item::Function(_) | Item::Global(_) | Item::Memory(_) | Item::Table(_) | Item::Tag(_) => None,
            })
        };
        let is_uncalled = |&(_, it): &(usize, u32)| !self.uses.contains(&Use::Call(it)) && self.start != Some(it);
        let found = find("_initialize").or_else(|| find("__wasm_call_ctors").filter(is_uncalled));
        let is_nullary = |ty: &FuncType| ty.params.is_empty() && ty.results.is_empty();
        found.filter(|&(_, function)| is_nullary(self.function_type(function)))
    }

    pub fn item_type(&self, item: Item) -> ItemType {
        match item {
            Item::Function(index) => ItemType::Function(self.function_type(index).clone()),
            Item::Memory(index) => ItemType::Memory(self.memories[index as usize]),
            Item::Table(index) => ItemType::Table(self.tables[index as usize]),
            Item::Global(index) => ItemType::Global(self.globals[index as usize].ty),
            Item::Tag(index) => ItemType::Tag(self.tag_type(index)),
        }
    }

    pub fn is_shared(&self, item: Item) -> bool {
        self.imported.contains(&item) || self.exported.contains(&item)
    }

    /// The type of every `call_ref`, each once.
    pub fn typed_calls(&self) -> impl Iterator<Item = TypeId> {
        self.uses.iter().filter_map(|&used| if let Use::CallRef(ty) = used { Some(ty) } else { None })
    }

    /// The table and the type of every `call_indirect`, each pair once.
    pub fn indirect_calls(&self) -> impl Iterator<Item = (u32, TypeId)> {
        self.uses.iter().filter_map(|&used| match used {
            Use::CallIndirect { table, ty } => Some((table, ty)),
            _ => None,
        })
    }
}
