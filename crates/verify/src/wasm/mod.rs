//! The module, as this crate reads it for itself.

mod access;
mod read;
mod run;
mod stack_pointer;
mod steps;
mod survey;

use std::collections::{BTreeMap, BTreeSet};

pub use run::{NULL_ELEMENT, OUT_OF_BOUNDS, WRONG_SIGNATURE, WasmExecutor, WasmFacts, evaluate, trap_name};
pub use stack_pointer::{Discipline, LOWEST_STACK_POINTER, discipline};
pub use survey::{Callee, Effects, survey};
use wasmparser::{FuncType, ValType};

use self::steps::{Step, Uses};

/// A call through a constant table is one case for each slot. With more slots than this, the queries would be too
/// large.
const MOST_SLOTS: usize = 200;

/// The widths of a function's values. A reference is a word.
#[derive(Clone, PartialEq, Eq)]
pub struct Signature {
    pub params: Vec<u32>,
    pub results: Vec<u32>,
}

pub struct Type {
    pub declared: FuncType,
    /// `None` if the type has floats or vectors.
    pub signature: Option<Signature>,
    /// The index of the first type that equals this one. After reading, only such canonical indices are used.
    first: u32,
}

pub struct Import {
    /// Among all the imports.
    pub position: usize,
    pub module: String,
    pub field: String,
}

pub struct Body {
    /// The widths of those that are not parameters.
    locals: Vec<u32>,
    steps: Vec<Step>,
}

pub struct Function {
    pub ty: u32,
    /// The body, or why the function cannot be attempted.
    pub body: Result<Body, &'static str>,
    uses: Uses,
}

/// A constant expression.
pub struct Expression(Vec<Step>);

pub struct Global {
    pub ty: ValType,
    /// The initial value. It is `None` for an import, a float or a vector.
    pub first: Option<Expression>,
    pub can_change: bool,
    pub is_imported: bool,
    pub is_exported: bool,
}

/// What memories and tables have in common.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Of an address or an index.
    pub width: u32,
    /// In pages or elements.
    pub least: u64,
    /// The maximum. It equals `least` if nothing can grow the array.
    pub most: u64,
    /// The base-2 logarithm of the page size. It is 0 for a table.
    pub page_bits: u32,
    pub is_imported: bool,
    pub is_exported: bool,
}

pub struct Table {
    pub limits: Limits,
    holds_functions: bool,
    /// The function in each slot that is not null, if only active segments ever write the table.
    pub functions: Option<BTreeMap<u64, u32>>,
}

/// A memory or a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Array {
    Memory(u32),
    Table(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Segment {
    Data(u32),
    Elements(u32),
}

#[derive(Default)]
pub struct Module {
    pub types: Vec<Type>,
    pub imports: usize,
    pub imported_functions: Vec<Import>,
    pub functions: Vec<Function>,
    pub globals: Vec<Global>,
    pub memories: Vec<Limits>,
    pub tables: Vec<Table>,
    /// The contents of each segment. Only a passive one has any left once the module is instantiated.
    data: Vec<Vec<u8>>,
    elements: Vec<Vec<Expression>>,
    /// The lowest address of the first memory that is sure to be given data.
    pub data_start: Option<u64>,
    /// The segments that are both read and dropped.
    pub changing_segments: BTreeSet<Segment>,
    /// The name of each export, and the function that it is, if it is one.
    pub exports: Vec<(String, Option<u32>)>,
    pub start: Option<u32>,
    /// The functions to which a reference can be made, other than in a table that stays as it is.
    pub referenced: BTreeSet<u32>,
    /// The functions that the active segments of each table name.
    placed: BTreeMap<u32, Vec<u32>>,
    names: BTreeMap<u32, String>,
}

pub fn width(ty: ValType) -> Option<u32> {
    match ty {
        ValType::I32 | ValType::Ref(_) => Some(32),
        ValType::I64 => Some(64),
        ValType::F32 | ValType::F64 | ValType::V128 => None,
    }
}

impl Array {
    /// The bytes of what one address or index names.
    pub fn unit(self) -> u32 {
        match self {
            Array::Memory(_) => 1,
            Array::Table(_) => 4,
        }
    }
}

impl Module {
    pub fn name(&self, function: u32) -> String {
        self.names.get(&function).cloned().unwrap_or_else(|| format!("func{function}"))
    }

    pub fn array_name(&self, array: Array) -> String {
        match array {
            Array::Memory(_) if self.memories.len() == 1 => "memory".to_owned(),
            Array::Memory(index) => format!("memory {index}"),
            Array::Table(index) => format!("table {index}"),
        }
    }

    pub fn signature(&self, function: u32) -> Option<&Signature> {
        self.types[self.functions[function as usize].ty as usize].signature.as_ref()
    }

    pub fn is_imported(&self, function: u32) -> bool {
        (function as usize) < self.imported_functions.len()
    }

    /// Whether the host can call it by name, or by instantiating the module.
    pub fn is_entry(&self, function: u32) -> bool {
        self.start == Some(function) || self.exports.iter().any(|&(_, own)| own == Some(function))
    }

    pub fn limits(&self, array: Array) -> Limits {
        match array {
            Array::Memory(index) => self.memories[index as usize],
            Array::Table(index) => self.tables[index as usize].limits,
        }
    }

    /// How many bytes or elements it has until it is dropped.
    pub fn length(&self, segment: Segment) -> u32 {
        match segment {
            Segment::Data(index) => self.data[index as usize].len() as u32,
            Segment::Elements(index) => self.elements[index as usize].len() as u32,
        }
    }

    /// Treats a table's contents as unknown, as for a table that can change.
    pub fn forget_contents(&mut self, table: u32) {
        self.tables[table as usize].functions = None;
        self.referenced.extend(self.placed.remove(&table).into_iter().flatten());
    }

    /// Whether references to functions can enter or leave the module.
    pub fn shares_references(&self) -> bool {
        let passes = |function: u32| {
            let ty = &self.types[self.functions[function as usize].ty as usize].declared;
            ty.params().iter().chain(ty.results()).any(|&ty| ty == ValType::FUNCREF)
        };
        let mut outer = (0..self.imported_functions.len() as u32).chain(self.exports.iter().filter_map(|it| it.1));
        outer.any(passes)
            || self.tables.iter().any(|it| it.holds_functions && (it.limits.is_imported || it.limits.is_exported))
            || self.globals.iter().any(|it| it.ty == ValType::FUNCREF && (it.is_imported || it.is_exported))
    }

    /// The first type that is equal to this one.
    pub fn canonical(&self, ty: u32) -> Option<u32> {
        Some(self.types.get(ty as usize)?.first)
    }
}
