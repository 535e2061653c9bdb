//! The module, as this crate reads it for itself.

mod run;
mod steps;
mod survey;

use std::collections::{BTreeMap, BTreeSet};

pub use run::{OUT_OF_BOUNDS, Source, trap_name};
pub use survey::{Callee, survey};
use wasmparser::{
    BinaryReaderError, CompositeInnerType, ConstExpr, ElementItems, ElementKind, ExternalKind, KnownCustom, Name,
    Operator, Parser, Payload, TableInit, TypeRef, ValType, Validator, WasmFeatures,
};

use self::steps::{Step, Uses};

pub const PAGE_BITS: u32 = 16;
const MOST_PAGES: u64 = 1 << 16;

/// The widths of a function's integers.
#[derive(Clone, PartialEq, Eq)]
pub struct Signature {
    pub params: Vec<u32>,
    pub results: Vec<u32>,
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
    /// Or why it has none that can be attempted.
    pub body: Result<Body, &'static str>,
    uses: Uses,
}

/// An integer of the module's own, which starts as a constant.
#[derive(Clone, Copy)]
pub struct Global {
    pub width: u32,
    pub first: u64,
    pub can_change: bool,
    pub is_exported: bool,
}

/// The one memory, if it is the module's own and of the usual kind.
#[derive(Clone, Copy)]
pub struct Memory {
    pub least_pages: u64,
    /// The same, if nothing can grow it.
    pub most_pages: u64,
}

/// A table that only its segments write.
struct Table {
    size: u64,
    functions: BTreeMap<u64, u32>,
}

/// What is not modelled is `None`.
#[derive(Default)]
pub struct Module {
    pub signatures: Vec<Option<Signature>>,
    pub imports: usize,
    pub imported_functions: Vec<Import>,
    pub functions: Vec<Function>,
    pub globals: Vec<Option<Global>>,
    pub memory: Option<Memory>,
    tables: Vec<Option<Table>>,
    /// The name of each export, and the function that it is, if it is one.
    pub exports: Vec<(String, Option<u32>)>,
    pub start: Option<u32>,
    names: BTreeMap<u32, String>,
}

fn width(ty: ValType) -> Option<u32> {
    match ty {
        ValType::I32 => Some(32),
        ValType::I64 => Some(64),
        ValType::F32 | ValType::F64 | ValType::V128 | ValType::Ref(_) => None,
    }
}

/// The one operator of an expression, if it has no more.
fn sole<'a>(expression: &ConstExpr<'a>) -> Option<Operator<'a>> {
    let operators: Vec<Operator> = expression.get_operators_reader().into_iter().collect::<Result<_, _>>().ok()?;
    if let [only, Operator::End] = &operators[..] { Some(only.clone()) } else { None }
}

fn constant(expression: &ConstExpr) -> Option<u64> {
    match sole(expression)? {
        Operator::I32Const { value } => Some(value.cast_unsigned().into()),
        Operator::I64Const { value } => Some(value.cast_unsigned()),
        _ => None,
    }
}

/// What is gathered while a module is read, and settles what can change.
#[derive(Default)]
struct Reader {
    module: Module,
    memories: Vec<Option<Memory>>,
    exports_memory: bool,
    bodies: usize,
}

impl Module {
    pub fn read(bytes: &[u8]) -> Result<Module, BinaryReaderError> {
        Validator::new_with_features(
            WasmFeatures::default() | WasmFeatures::WIDE_ARITHMETIC | WasmFeatures::CUSTOM_PAGE_SIZES,
        )
        .validate_all(bytes)?;
        let mut reader = Reader::default();
        for payload in Parser::new(0).parse_all(bytes) {
            reader.section(payload?)?;
        }
        Ok(reader.finish())
    }

    pub fn name(&self, function: u32) -> String {
        self.names.get(&function).cloned().unwrap_or_else(|| format!("func{function}"))
    }

    pub fn signature(&self, function: u32) -> Option<&Signature> {
        self.signatures[self.functions[function as usize].ty as usize].as_ref()
    }

    pub fn is_imported(&self, function: u32) -> bool {
        (function as usize) < self.imported_functions.len()
    }

    /// Whether the host can call functions other than the exports, through a reference.
    pub fn may_share_references(&self) -> bool {
        self.tables.iter().any(Option::is_none)
            || self.functions.iter().any(|function| function.uses.takes_references)
            || self.globals.iter().any(Option::is_none)
    }
}

impl Reader {
    fn declare(&mut self, ty: u32) {
        self.module.functions.push(Function { ty, body: Err("is imported"), uses: Uses::default() });
    }

    fn section(&mut self, payload: Payload) -> Result<(), BinaryReaderError> {
        let module = &mut self.module;
        match payload {
            Payload::TypeSection(groups) => {
                for group in groups {
                    let group = group?;
                    let is_plain = !group.is_explicit_rec_group();
                    module.signatures.extend(group.types().map(|ty| {
                        let CompositeInnerType::Func(own) = &ty.composite_type.inner else { return None };
                        let widths = |types: &[ValType]| types.iter().copied().map(width).collect::<Option<_>>();
                        let signature = Signature { params: widths(own.params())?, results: widths(own.results())? };
                        (is_plain && ty.is_final).then_some(signature)
                    }));
                }
            }
            Payload::ImportSection(imports) => {
                imports.into_imports().try_for_each(|import| import.map(|it| self.import(it)))?
            }
            Payload::FunctionSection(types) => types.into_iter().try_for_each(|ty| ty.map(|ty| self.declare(ty)))?,
            Payload::TableSection(tables) => {
                for table in tables {
                    let table = table?;
                    let is_plain = matches!(table.init, TableInit::RefNull) && !table.ty.table64;
                    module.tables.push(is_plain.then(|| Table { size: table.ty.initial, functions: BTreeMap::new() }));
                }
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    let ty = memory?;
                    let is_usual = !ty.memory64 && !ty.shared && ty.page_size_log2.is_none_or(|bits| bits == PAGE_BITS);
                    let memory = Memory { least_pages: ty.initial, most_pages: ty.maximum.unwrap_or(MOST_PAGES) };
                    self.memories.push(is_usual.then_some(memory));
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    let global = global?;
                    let known = width(global.ty.content_type).zip(constant(&global.init_expr));
                    let can_change = global.ty.mutable;
                    module.globals.push(known.map(|(width, first)| Global {
                        width,
                        first,
                        can_change,
                        is_exported: false,
                    }));
                }
            }
            Payload::ExportSection(exports) => {
                exports.into_iter().try_for_each(|export| export.map(|it| self.export(it)))?
            }
            Payload::StartSection { func, .. } => module.start = Some(func),
            Payload::ElementSection(elements) => elements.into_iter().try_for_each(|element| self.element(element?))?,
            Payload::CodeSectionEntry(body) => {
                let index = module.imported_functions.len() + self.bodies;
                self.bodies += 1;
                let (body, uses) = steps::translate(module, index as u32, &body)?;
                (module.functions[index].body, module.functions[index].uses) = (body, uses);
            }
            Payload::CustomSection(section) => {
                // A malformed name section does not make a module invalid.
                let KnownCustom::Name(parts) = section.as_known() else { return Ok(()) };
                for part in parts.into_iter().map_while(Result::ok) {
                    let Name::Function(names) = part else { continue };
                    module
                        .names
                        .extend(names.into_iter().map_while(Result::ok).map(|it| (it.index, it.name.to_owned())));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn import(&mut self, import: wasmparser::Import) {
        let position = self.module.imports;
        self.module.imports += 1;
        match import.ty {
            TypeRef::Func(ty) | TypeRef::FuncExact(ty) => {
                self.module
                    .names
                    .insert(self.module.functions.len() as u32, format!("{}.{}", import.module, import.name));
                self.declare(ty);
                let (module, field) = (import.module.to_owned(), import.name.to_owned());
                self.module.imported_functions.push(Import { position, module, field });
            }
            TypeRef::Table(_) => self.module.tables.push(None),
            TypeRef::Memory(_) => self.memories.push(None),
            TypeRef::Global(_) => self.module.globals.push(None),
            TypeRef::Tag(_) => {}
        }
    }

    fn export(&mut self, export: wasmparser::Export) {
        let (module, index) = (&mut self.module, export.index as usize);
        let is_function = matches!(export.kind, ExternalKind::Func | ExternalKind::FuncExact);
        module.exports.push((export.name.to_owned(), is_function.then_some(export.index)));
        match export.kind {
            ExternalKind::Func | ExternalKind::FuncExact => {
                _ = module.names.entry(export.index).or_insert(export.name.to_owned())
            }
            ExternalKind::Table => module.tables[index] = None,
            ExternalKind::Memory => self.exports_memory = true,
            ExternalKind::Global => module.globals[index].iter_mut().for_each(|global| global.is_exported = true),
            ExternalKind::Tag => {}
        }
    }

    fn element(&mut self, element: wasmparser::Element) -> Result<(), BinaryReaderError> {
        let ElementKind::Active { table_index, offset_expr } = element.kind else { return Ok(()) };
        let functions: Vec<Option<u32>> = match element.items {
            ElementItems::Functions(items) => items.into_iter().map(|item| item.map(Some)).collect::<Result<_, _>>()?,
            ElementItems::Expressions(_, items) => {
                let function = |item| {
                    if let Some(Operator::RefFunc { function_index }) = sole(&item) {
                        Some(function_index)
                    } else {
                        None
                    }
                };
                items.into_iter().map(|item| item.map(function)).collect::<Result<_, _>>()?
            }
        };
        let table = &mut self.module.tables[table_index.unwrap_or(0) as usize];
        match (table.as_mut(), constant(&offset_expr), functions.into_iter().collect::<Option<Vec<u32>>>()) {
            (Some(own), Some(start), Some(functions)) if start + functions.len() as u64 <= own.size => {
                own.functions.extend((start..).zip(functions));
            }
            _ => *table = None,
        }
        Ok(())
    }

    fn finish(self) -> Module {
        let mut module = self.module;
        let uses = || module.functions.iter().map(|function| &function.uses);
        let set: BTreeSet<u32> = uses().flat_map(|uses| &uses.set_globals).copied().collect();
        for (index, global) in (0..).zip(&mut module.globals) {
            global.iter_mut().for_each(|global| global.can_change &= global.is_exported || set.contains(&index));
        }
        if uses().any(|uses| uses.writes_tables) {
            module.tables.fill_with(|| None);
        }
        if let [Some(memory)] = self.memories[..] {
            let can_grow = self.exports_memory || uses().any(|uses| uses.grows_memory);
            module.memory = Some(if can_grow { memory } else { Memory { most_pages: memory.least_pages, ..memory } });
        }
        module
    }
}
