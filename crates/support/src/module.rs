//! The functions of the modules that the build assembles.

use std::sync::LazyLock;

use planish_ir::Type;
use wasmparser::{BinaryReader, FuncType, FunctionBody, KnownCustom, Name, Parser, Payload, TypeRef, ValType};

const MODULE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/routines.wasm"));

pub(crate) const WELL_FORMED: &str = "the build assembled a well-formed module";

pub struct Source<'a> {
    pub name: &'a str,
    pub params: Vec<Type>,
    pub results: Vec<Type>,
    pub body: FunctionBody<'a>,
}

/// By function index. A body is not decoded until it is translated.
pub(crate) static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(|| read(MODULE).expect(WELL_FORMED));

pub(crate) fn value_type(ty: ValType) -> Type {
    match ty {
        ValType::I32 => Type::I32,
        ValType::I64 => Type::I64,
        _ => panic!("a routine must not use {ty}"),
    }
}

fn source<'a>(ty: &FuncType, body: FunctionBody<'a>) -> Source<'a> {
    let convert = |types: &[ValType]| types.iter().copied().map(value_type).collect();
    Source { name: "", params: convert(ty.params()), results: convert(ty.results()), body }
}

/// The body of an imported function is empty.
pub fn read(module: &[u8]) -> wasmparser::Result<Vec<Source<'_>>> {
    let (mut types, mut type_indices, mut sources) = (Vec::new(), Vec::new(), Vec::<Source>::new());
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::TypeSection(section) => types = section.into_iter_err_on_gc_types().collect::<Result<_, _>>()?,
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    let TypeRef::Func(ty) = import?.ty else { continue };
                    type_indices.push(ty);
                    sources.push(source(&types[ty as usize], FunctionBody::new(BinaryReader::new(&[], 0))));
                }
            }
            Payload::FunctionSection(section) => {
                type_indices.extend(section.into_iter().collect::<Result<Vec<_>, _>>()?)
            }
            Payload::CodeSectionEntry(body) => sources.push(source(&types[type_indices[sources.len()] as usize], body)),
            Payload::CustomSection(section) => {
                let KnownCustom::Name(subsections) = section.as_known() else { continue };
                for subsection in subsections {
                    let Name::Function(names) = subsection? else { continue };
                    for naming in names {
                        let naming = naming?;
                        sources[naming.index as usize].name = naming.name;
                    }
                }
            }
            _ => {}
        }
    }
    Ok(sources)
}
