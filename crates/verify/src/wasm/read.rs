//! Reads a module's sections, and settles what in it can change.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wasmparser::{
    BinaryReaderError, ConstExpr, DataKind, ElementItems, ElementKind, ExternalKind, GlobalType, KnownCustom,
    MemoryType, Name, Parser, Payload, RefType, TableType, TypeRef, ValType, Validator, WasmFeatures,
};

use super::steps::{self, Step, Uses};
use super::{Array, Expression, Function, Global, Import, Limits, Module, Segment, Signature, Table, Type, width};

const USUAL_PAGE_BITS: u32 = 16;

/// Accepts the proposals that can be compiled.
pub fn validator() -> Validator {
    use WasmFeatures as F;
    let later = F::TAIL_CALL | F::MULTI_MEMORY | F::MEMORY64 | F::EXTENDED_CONST | F::RELAXED_SIMD;
    Validator::new_with_features(F::WASM2 | later | F::WIDE_ARITHMETIC | F::CUSTOM_PAGE_SIZES)
}

impl Expression {
    fn read(expression: &ConstExpr) -> Result<Option<Expression>, BinaryReaderError> {
        let mut operators: Vec<_> = expression.get_operators_reader().into_iter().collect::<Result<_, _>>()?;
        operators.pop();
        Ok(operators.iter().map(steps::plain).collect::<Option<_>>().map(Expression))
    }

    pub fn as_constant(&self) -> Option<u64> {
        if let [Step::Constant(width, bits)] = self.0[..] { Some(bits & u64::MAX >> (64 - width)) } else { None }
    }

    fn as_function(&self) -> Option<u32> {
        if let [Step::Reference(function)] = self.0[..] { Some(function) } else { None }
    }
}

impl Module {
    pub fn read(bytes: &[u8]) -> Result<Module, BinaryReaderError> {
        validator().validate_all(bytes)?;
        let (mut module, mut bodies) = (Module::default(), 0);
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::CodeSectionEntry(code) => {
                    let index = module.imported_functions.len() + bodies;
                    bodies += 1;
                    let (body, uses) = steps::translate(&module, index as u32, &code)?;
                    (module.functions[index].body, module.functions[index].uses) = (body, uses);
                }
                payload => module.section(payload)?,
            }
        }
        module.settle();
        Ok(module)
    }

    fn section(&mut self, payload: Payload) -> Result<(), BinaryReaderError> {
        match payload {
            Payload::TypeSection(types) => {
                let mut firsts = FxHashMap::default();
                for (index, declared) in (0..).zip(types.into_iter_err_on_gc_types()) {
                    let (declared, widths) =
                        (declared?, |types: &[ValType]| types.iter().copied().map(width).collect());
                    let signature = Option::zip(widths(declared.params()), widths(declared.results()));
                    let signature = signature.map(|(params, results)| Signature { params, results });
                    let first = *firsts.entry(declared.clone()).or_insert(index);
                    self.types.push(Type { declared, signature, first });
                }
            }
            Payload::ImportSection(imports) => {
                imports.into_imports().try_for_each(|import| import.map(|it| self.import(it)))?
            }
            Payload::FunctionSection(types) => types.into_iter().try_for_each(|ty| ty.map(|ty| self.function(ty)))?,
            Payload::TableSection(tables) => {
                tables.into_iter().try_for_each(|table| table.map(|it| self.table(it.ty, false)))?
            }
            Payload::MemorySection(types) => {
                types.into_iter().try_for_each(|ty| ty.map(|ty| self.memory(ty, false)))?
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    let global = global?;
                    self.global(global.ty, Expression::read(&global.init_expr)?, false);
                }
            }
            Payload::ExportSection(exports) => {
                exports.into_iter().try_for_each(|export| export.map(|it| self.export(it)))?
            }
            Payload::StartSection { func, .. } => self.start = Some(func),
            Payload::ElementSection(elements) => elements.into_iter().try_for_each(|element| self.element(element?))?,
            Payload::DataSection(segments) => {
                for segment in segments {
                    let segment = segment?;
                    if let DataKind::Active { memory_index: 0, offset_expr } = &segment.kind {
                        let start = Expression::read(offset_expr)?.and_then(|offset| super::run::fold(&offset));
                        self.data_start =
                            start.filter(|_| !segment.data.is_empty()).into_iter().chain(self.data_start).min();
                    }
                    self.data.push(if let DataKind::Passive = segment.kind { segment.data.to_vec() } else { vec![] });
                }
            }
            Payload::CustomSection(section) => {
                // A malformed name section does not make a module invalid.
                let KnownCustom::Name(parts) = section.as_known() else { return Ok(()) };
                for part in parts.into_iter().map_while(Result::ok) {
                    let Name::Function(names) = part else { continue };
                    self.names.extend(names.into_iter().map_while(Result::ok).map(|it| (it.index, it.name.to_owned())));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn function(&mut self, ty: u32) {
        let ty = self.types[ty as usize].first;
        self.functions.push(Function { ty, body: Err("is imported"), uses: Uses::default() });
    }

    fn table(&mut self, ty: TableType, is_imported: bool) {
        let (width, most) = (if ty.table64 { 64 } else { 32 }, ty.maximum.unwrap_or(u64::MAX));
        self.tables.push(Table {
            limits: Limits { width, least: ty.initial, most, page_bits: 0, is_imported, is_exported: false },
            holds_functions: ty.element_type == RefType::FUNCREF,
            functions: Some(BTreeMap::new()),
        });
    }

    fn memory(&mut self, ty: MemoryType, is_imported: bool) {
        let (width, most) = (if ty.memory64 { 64 } else { 32 }, ty.maximum.unwrap_or(u64::MAX));
        let page_bits = ty.page_size_log2.unwrap_or(USUAL_PAGE_BITS);
        self.memories.push(Limits { width, least: ty.initial, most, page_bits, is_imported, is_exported: false });
    }

    fn global(&mut self, ty: GlobalType, first: Option<Expression>, is_imported: bool) {
        self.referenced.extend(first.as_ref().and_then(Expression::as_function));
        self.globals.push(Global {
            ty: ty.content_type,
            first,
            can_change: ty.mutable,
            is_imported,
            is_exported: false,
        });
    }

    fn import(&mut self, import: wasmparser::Import) {
        let position = self.imports;
        self.imports += 1;
        match import.ty {
            TypeRef::Func(ty) | TypeRef::FuncExact(ty) => {
                self.names.insert(self.functions.len() as u32, format!("{}.{}", import.module, import.name));
                self.function(ty);
                let (module, field) = (import.module.to_owned(), import.name.to_owned());
                self.imported_functions.push(Import { position, module, field });
            }
            TypeRef::Table(ty) => self.table(ty, true),
            TypeRef::Memory(ty) => self.memory(ty, true),
            TypeRef::Global(ty) => self.global(ty, None, true),
            TypeRef::Tag(_) => {}
        }
    }

    fn export(&mut self, export: wasmparser::Export) {
        let index = export.index as usize;
        let is_function = matches!(export.kind, ExternalKind::Func | ExternalKind::FuncExact);
        self.exports.push((export.name.to_owned(), is_function.then_some(export.index)));
        match export.kind {
            ExternalKind::Func | ExternalKind::FuncExact => {
                _ = self.names.entry(export.index).or_insert(export.name.to_owned())
            }
            ExternalKind::Table => self.tables[index].limits.is_exported = true,
            ExternalKind::Memory => self.memories[index].is_exported = true,
            ExternalKind::Global => self.globals[index].is_exported = true,
            ExternalKind::Tag => {}
        }
    }

    fn element(&mut self, element: wasmparser::Element) -> Result<(), BinaryReaderError> {
        let mut items = Vec::new();
        match element.items {
            ElementItems::Functions(functions) => {
                for function in functions {
                    items.push(Expression(vec![Step::Reference(function?)]));
                }
            }
            ElementItems::Expressions(_, expressions) => {
                for expression in expressions {
                    items.push(Expression::read(&expression?)?.expect("every reference is modelled"));
                }
            }
        }
        if let ElementKind::Active { table_index, offset_expr } = &element.kind {
            let table = table_index.unwrap_or(0);
            self.placed.entry(table).or_default().extend(items.iter().filter_map(Expression::as_function));
            if self.place(table, Expression::read(offset_expr)?, &items).is_none() {
                self.tables[table as usize].functions = None;
            }
        }
        self.elements.push(if let ElementKind::Passive = element.kind { items } else { Vec::new() });
        Ok(())
    }

    /// Writes an active segment to a table, if all of that is known and fits.
    fn place(&mut self, table: u32, offset: Option<Expression>, items: &[Expression]) -> Option<()> {
        let (table, start) = (&mut self.tables[table as usize], super::run::fold(&offset?)?);
        let end = start.checked_add(items.len() as u64).filter(|&end| end <= table.limits.least)?;
        let functions = table.functions.as_mut()?;
        for (slot, item) in (start..end).zip(items) {
            match item.as_function() {
                Some(function) => _ = functions.insert(slot, function),
                None => _ = item.as_constant().map(|_null| functions.remove(&slot))?,
            }
        }
        Some(())
    }

    fn settle(&mut self) {
        fn all<T: Copy + Ord>(functions: &[Function], of: impl Fn(&Uses) -> &Vec<T>) -> BTreeSet<T> {
            functions.iter().flat_map(|function| of(&function.uses)).copied().collect()
        }
        let functions = &self.functions;
        let (set, grown) = (all(functions, |it| &it.set_globals), all(functions, |it| &it.grown));
        let accessed = all(functions, |it| &it.accessed_tables);
        let read = all(functions, |it| &it.read_segments);
        for (_, items) in (0..).zip(&self.elements).filter(|&(index, _)| read.contains(&Segment::Elements(index))) {
            self.referenced.extend(items.iter().filter_map(Expression::as_function));
        }
        self.changing_segments = &read & &all(functions, |it| &it.dropped_segments);
        self.referenced.extend(all(functions, |it| &it.references));
        for (index, global) in (0..).zip(&mut self.globals) {
            global.can_change &= global.is_imported || global.is_exported || set.contains(&index);
        }
        let memories = (0..).map(Array::Memory).zip(&mut self.memories);
        let tables = (0..).map(Array::Table).zip(self.tables.iter_mut().map(|table| &mut table.limits));
        for (array, limits) in memories.chain(tables) {
            if !(limits.is_imported || limits.is_exported || grown.contains(&array)) {
                limits.most = limits.least;
            }
        }
        for index in 0..self.tables.len() as u32 {
            let Table { limits, functions, .. } = &self.tables[index as usize];
            if functions.is_none() || limits.is_imported || limits.is_exported || accessed.contains(&index) {
                self.forget_contents(index);
            }
        }
    }
}
