//! Validates a binary module and decodes its sections.

use std::collections::BTreeSet;

use rayon::prelude::*;
use wasmparser::{
    DataKind, ElementItems, ElementKind, Encoding, ExternalKind, FuncToValidate, FuncValidatorAllocations,
    FunctionBody, KnownCustom, Name, NameMap, NameSectionReader, Parser, Payload, TableInit, TypeRef, ValidPayload,
    Validator, ValidatorResources, WasmFeatures,
};

use crate::module::Module;
use crate::module::{Code, DataSegment, ElementSegment, ExportEntry, Global, ImportEntry, Init, Item, Mode};
use crate::types::refinement;
pub use crate::types::value_type;
use crate::{AddressType, Error, GlobalType, Limits, MemoryType, TableType, limits, uses};

type Unvalidated<'a> = (FuncToValidate<ValidatorResources>, FunctionBody<'a>);

/// If the module has several errors, reports the first in the file.
pub fn decode<'a>(wasm: &'a [u8], features: WasmFeatures) -> Result<Module<'a>, Error> {
    if wasm.len() > limits::MODULE_BYTES {
        return Err(Error::past_limit("bytes in the module", limits::MODULE_BYTES));
    }
    let mut module = Module::default();
    let mut bodies = Vec::new();
    let sections = read_sections(wasm, features, &mut module, &mut bodies);
    let validate = |(function, body): Unvalidated<'a>| {
        let index = function.index;
        match validate_body(function, &body, &module) {
            Ok(uses) => Ok(Code { index, body, uses }),
            Err(error) => Err(error.in_function(module.function_name(index))),
        }
    };
    let code: Vec<_> = bodies.into_par_iter().map(validate).collect();
    module.code = code.into_iter().collect::<Result<_, _>>()?;
    // Reading stops at an invalid section, so an error in a body comes earlier in the file and is reported first.
    sections?;
    module.uses = module.code.iter().flat_map(|code| &code.uses).copied().collect();
    Ok(module)
}

fn read_sections<'a>(
    wasm: &'a [u8],
    features: WasmFeatures,
    module: &mut Module<'a>,
    bodies: &mut Vec<Unvalidated<'a>>,
) -> Result<(), Error> {
    // The validator takes recursive types to imply typed references.
    let features = if features.function_references() { features } else { features.difference(WasmFeatures::GC) };
    let mut validator = Validator::new_with_features(features);
    let mut parser = Parser::new(0);
    parser.set_features(features);
    for payload in parser.parse_all(wasm) {
        let payload = payload?;
        match &payload {
            Payload::Version { encoding: Encoding::Component, .. } => {
                return Err(Error::unsupported("component-model: this is a component, not a core module", 0));
            }
            Payload::CodeSectionEntry(body) if body.as_bytes().len() > limits::FUNCTION_BYTES => {
                let index = module.imported_functions() + bodies.len() as u32;
                return Err(Error::past_limit("bytes", limits::FUNCTION_BYTES).in_function(module.function_name(index)));
            }
            _ => {}
        }
        match validator.payload(&payload)? {
            ValidPayload::Func(function, body) => bodies.push((function, body)),
            ValidPayload::Ok | ValidPayload::Parser(_) | ValidPayload::End(_) => module.read(payload)?,
        }
    }
    Ok(())
}

fn validate_body(
    function: FuncToValidate<ValidatorResources>,
    body: &FunctionBody,
    module: &Module,
) -> Result<BTreeSet<uses::Use>, Error> {
    let mut locals = module.function_type(function.index).params.len() as u64;
    for run in body.get_locals_reader()? {
        locals += u64::from(run?.0);
    }
    // A count that overflows 32 bits is malformed, which the validator reports.
    if (limits::LOCALS + 1..=u32::MAX.into()).contains(&locals) {
        return Err(Error::past_limit("locals", limits::LOCALS));
    }
    let mut validator = function.into_validator(FuncValidatorAllocations::default());
    validator.read_locals(&mut body.get_binary_reader())?;
    let mut uses = BTreeSet::new();
    let mut operators = body.get_operators_reader()?;
    while !operators.eof() {
        let (operator, offset) = operators.read_with_offset()?;
        validator.op(offset, &operator)?;
        uses::refuse_gc(&operator, offset)?;
        // The body itself is the first frame.
        if validator.control_stack_height() > limits::NESTING + 1 {
            return Err(Error::past_limit("nested blocks", limits::NESTING));
        }
        uses::scan(&operator, module, |used| _ = uses.insert(used));
    }
    operators.finish()?;
    Ok(uses)
}

impl<'a> Module<'a> {
    fn imported_functions(&self) -> u32 {
        self.imports.iter().filter(|import| matches!(import.item, Item::Function(_))).count() as u32
    }

    /// Takes in a section that the validator has accepted.
    fn read(&mut self, payload: Payload<'a>) -> Result<(), Error> {
        let at = payload.as_section().map_or(0, |(_, range)| range.start);
        match payload {
            Payload::TypeSection(section) => self.read_types(section)?,
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    let import = import?;
                    let item = self.declare(import.ty, None, at)?;
                    self.imported.insert(item);
                    self.imports.push(ImportEntry { module: import.module, field: import.name, item });
                }
            }
            Payload::FunctionSection(section) => {
                for ty in section {
                    self.declare(TypeRef::Func(ty?), None, at)?;
                }
            }
            Payload::TableSection(section) => {
                for table in section {
                    let table = table?;
                    let init = if let TableInit::Expr(it) = &table.init { Some(self.constant(it)?) } else { None };
                    self.declare(TypeRef::Table(table.ty), init, at)?;
                }
            }
            Payload::MemorySection(section) => {
                for memory in section {
                    self.declare(TypeRef::Memory(memory?), None, at)?;
                }
            }
            Payload::TagSection(section) => {
                for tag in section {
                    self.declare(TypeRef::Tag(tag?), None, at)?;
                }
            }
            Payload::GlobalSection(section) => {
                for global in section {
                    let global = global?;
                    let init = self.constant(&global.init_expr)?;
                    self.declare(TypeRef::Global(global.ty), Some(init), at)?;
                }
            }
            Payload::ExportSection(section) => {
                for export in section {
                    self.read_export(export?, at)?;
                }
            }
            Payload::StartSection { func, .. } => self.start = Some(func),
            Payload::ElementSection(section) => {
                for segment in section {
                    let segment = self.element_segment(segment?)?;
                    self.elements.push(segment);
                }
            }
            Payload::DataSection(section) => {
                for segment in section {
                    let segment = segment?;
                    let mode = match segment.kind {
                        DataKind::Passive => Mode::Passive,
                        DataKind::Active { memory_index, offset_expr } => {
                            Mode::Active { into: Item::Memory(memory_index), offset: self.constant(&offset_expr)? }
                        }
                    };
                    self.data.push(DataSegment { mode, bytes: segment.data });
                }
            }
            Payload::CustomSection(section) => {
                self.is_linked |= section.name() == "target_features";
                if let KnownCustom::Name(names) = section.as_known() {
                    self.read_names(names);
                }
            }
            Payload::Version { .. }
            | Payload::DataCountSection { .. }
            | Payload::CodeSectionStart { .. }
            | Payload::End(_) => {}
            _ => return Err(Error::unsupported("a section of a proposal that is not supported", at)),
        }
        Ok(())
    }

    fn declare(&mut self, ty: TypeRef, init: Option<Init>, at: u64) -> Result<Item, Error> {
        Ok(match ty {
            TypeRef::Func(ty) => {
                self.functions.push(self.type_ids[ty as usize]);
                Item::Function(self.functions.len() as u32 - 1)
            }
            TypeRef::Memory(ty) => {
                let limits = Limits { minimum: ty.initial, maximum: ty.maximum };
                let page_shift = ty.page_size_log2.unwrap_or(MemoryType::USUAL_PAGE_SHIFT);
                self.memories.push(MemoryType { address: address_type(ty.memory64), limits, page_shift });
                Item::Memory(self.memories.len() as u32 - 1)
            }
            TypeRef::Table(ty) => {
                let limits = Limits { minimum: ty.initial, maximum: ty.maximum };
                let (element, refinement) =
                    (value_type(ty.element_type.into(), at)?, refinement(ty.element_type.into()));
                let index = self.tables.len() as u32;
                self.table_inits.extend(init.filter(|&init| init != Init::Bits(0)).map(|init| (index, init)));
                self.tables.push(TableType { address: address_type(ty.table64), element, refinement, limits });
                Item::Table(index)
            }
            TypeRef::Global(ty) => {
                let (value, refinement) = (value_type(ty.content_type, at)?, refinement(ty.content_type));
                let ty = GlobalType { value, refinement, mutable: ty.mutable };
                self.globals.push(Global { ty, init });
                Item::Global(self.globals.len() as u32 - 1)
            }
            TypeRef::Tag(ty) => {
                self.tags.push(self.type_ids[ty.func_type_idx as usize]);
                Item::Tag(self.tags.len() as u32 - 1)
            }
            TypeRef::FuncExact(_) => return Err(Error::unsupported(format!("{ty:?}"), at)),
        })
    }

    fn read_export(&mut self, export: wasmparser::Export<'a>, at: u64) -> Result<(), Error> {
        let item = match export.kind {
            ExternalKind::Func => {
                self.function_names.entry(export.index).or_insert(export.name);
                Item::Function(export.index)
            }
            ExternalKind::Memory => Item::Memory(export.index),
            ExternalKind::Table => Item::Table(export.index),
            ExternalKind::Global => Item::Global(export.index),
            ExternalKind::Tag => Item::Tag(export.index),
            ExternalKind::FuncExact => {
                return Err(Error::unsupported(format!("an export of kind {:?}", export.kind), at));
            }
        };
        self.exported.insert(item);
        self.exports.push(ExportEntry { name: export.name, item });
        Ok(())
    }

    /// A malformed custom section does not make a module invalid, so this keeps the names that precede an error.
    fn read_names(&mut self, names: NameSectionReader<'a>) {
        let pairs = |map: NameMap<'a>| map.map_while(Result::ok).map(|naming| (naming.index, naming.name));
        for subsection in names.map_while(Result::ok) {
            match subsection {
                Name::Function(map) => self.function_names.extend(pairs(map)),
                Name::Global(map) => self.global_names.extend(pairs(map)),
                _ => {}
            }
        }
    }
}

fn address_type(is_wide: bool) -> AddressType {
    if is_wide { AddressType::I64 } else { AddressType::I32 }
}

impl Module<'_> {
    fn element_segment(&mut self, segment: wasmparser::Element) -> Result<ElementSegment, Error> {
        let mode = match segment.kind {
            ElementKind::Passive => Mode::Passive,
            ElementKind::Declared => Mode::Declared,
            ElementKind::Active { table_index, offset_expr } => {
                // The encoding leaves out the index of the first table.
                Mode::Active { into: Item::Table(table_index.unwrap_or(0)), offset: self.constant(&offset_expr)? }
            }
        };
        let items: Result<_, Error> = match segment.items {
            ElementItems::Functions(items) => items.into_iter().map(|index| Ok(Init::Func(index?))).collect(),
            ElementItems::Expressions(ty, items) => {
                value_type(ty.into(), segment.range.start)?;
                items.into_iter().map(|item| self.constant(&item?)).collect()
            }
        };
        Ok(ElementSegment { mode, items: items? })
    }
}
