//! Function references: which functions need a record, and how their types are told apart.

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{DataContents, DataId, Program};

use super::constant_table::ConstantTables;
use super::descriptor::record;
use super::segments::is_copied_at_run_time;
use crate::module::{Init, Item, Module, TypeId};
use crate::uses::Use;
use crate::{Config, FuncType, ValueType};

/// The word by which a record states its function's type. Equal types have equal words within a module.
#[derive(Clone, Copy)]
pub enum TypeTag {
    /// Any number, if no funcref crosses the module's boundary. Otherwise the whole type, packed and odd.
    Number(u32),
    /// The even address of a type too long to pack: a 32-bit length, then so many codes.
    /// Those of two modules are compared by their contents.
    Unpacked { data: DataId, bytes: u32 },
}

pub struct Funcrefs {
    /// Whether funcrefs can enter or leave the module.
    pub shared: bool,
    /// The functions that have a record, in order.
    pub functions: Vec<u32>,
    pub record_bytes: u32,
    /// For the types of those functions, and for those that are called through a record.
    pub tags: BTreeMap<TypeId, TypeTag>,
}

impl Funcrefs {
    pub fn new(
        module: &Module,
        config: &Config,
        shared: bool,
        constant_tables: &ConstantTables,
        program: &mut Program,
    ) -> Funcrefs {
        let copied =
            (0..).zip(&module.elements).filter(|(index, _)| is_copied_at_run_time(module, constant_tables, *index));
        let constants =
            copied.flat_map(|(_, segment)| &segment.items).chain(module.globals.iter().flat_map(|global| &global.init));
        let in_constants = constants.filter_map(|&init| if let Init::Func(index) = init { Some(index) } else { None });
        let in_code =
            module.uses.iter().filter_map(|&used| if let Use::RefFunc(index) = used { Some(index) } else { None });
        let functions = Vec::from_iter(in_constants.chain(in_code).collect::<BTreeSet<u32>>());

        let called = module.indirect_calls().filter(|(table, _)| !constant_tables.contains_key(table));
        let types: BTreeSet<TypeId> =
            functions.iter().map(|&index| module.functions[index as usize]).chain(called.map(|(_, ty)| ty)).collect();
        let mut tag =
            |number, id| if shared { portable_tag(module, config, id, program) } else { TypeTag::Number(number) };
        let tags = (0..).zip(types).map(|(number, id)| (id, tag(number, id))).collect();

        let end = if shared { record::END } else { record::PRIVATE_END };
        Funcrefs { shared, functions, record_bytes: end.offset(config.target.word) as u32, tags }
    }

    /// The position of a function's record among the records.
    pub fn position(&self, function: u32) -> u32 {
        self.functions.binary_search(&function).expect("every function that is referenced has a record") as u32
    }
}

/// Whether funcrefs can enter or leave the module.
pub fn are_shared(module: &Module) -> bool {
    module.imported.iter().chain(&module.exported).any(|&item| match item {
        Item::Function(index) => {
            let FuncType { params, results } = module.function_type(index);
            params.contains(&ValueType::FuncRef) || results.contains(&ValueType::FuncRef)
        }
        Item::Memory(_) => false,
        Item::Table(index) => module.tables[index as usize].element == ValueType::FuncRef,
        Item::Global(index) => module.globals[index as usize].ty.value == ValueType::FuncRef,
    })
}

/// A tag on which every module agrees.
fn portable_tag(module: &Module, config: &Config, id: TypeId, program: &mut Program) -> TypeTag {
    let codes = codes(module.ty(id));
    if let Some(packed) = pack(&codes) {
        return TypeTag::Number(packed);
    }
    let mut contents = (codes.len() as u32).to_le_bytes().to_vec();
    contents.extend(codes);
    let bytes = contents.len() as u32;
    TypeTag::Unpacked {
        data: config.add_data(program, &format!("type{}", id.0), DataContents::Table(contents), 4),
        bytes,
    }
}

/// The codes of the parameters, a zero, and the codes of the results.
fn codes(ty: &FuncType) -> Vec<u8> {
    let code = |ty: &ValueType| ty.code() as u8;
    ty.params.iter().map(code).chain([0]).chain(ty.results.iter().map(code)).collect()
}

/// Packs up to ten codes: a leading 1 that marks the length, three bits for each code, and a final 1 to make it odd.
fn pack(codes: &[u8]) -> Option<u32> {
    (codes.len() <= 10).then(|| codes.iter().fold(1, |word, &code| word << 3 | u32::from(code)) << 1 | 1)
}
