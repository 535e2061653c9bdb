//! Function references: which functions have one, how they are called, and how other modules tell their types apart.
//!
//! Null is 0. A reference that stays in the module is 1 more than its function's position. One that is shared is the
//! address of its function's record. Either gives the position, by which a call goes through two constant tables.

use std::collections::{BTreeMap, BTreeSet};

use planish_ir::{DataContents, DataId, Program};

use super::constant_table::{ConstantTables, OTHER_TYPE};
use super::descriptor::record;
use super::function_id;
use super::numbers::Numbers;
use super::segments::is_copied_at_run_time;
use super::typed_calls::{self, Callees};
use crate::module::{Init, Item, Module, TypeId};
use crate::uses::Use;
use crate::{Config, FuncType, ValueType};

/// The word by which a record states its function's type. Every module agrees on it.
pub enum TypeTag {
    /// The whole type, as an odd number.
    Packed(u32),
    /// The even address of these bytes, for a type too long to pack: a 32-bit length, then so many codes. Those of two
    /// modules are compared by their contents.
    ///
    /// A refined type is never packed. Its last code is [`TypeTag::REFINED`], and from the next multiple of 4 its lineage
    /// follows: a 32-bit count, and so many digests. A type has the same codes as its subtypes.
    Unpacked(Vec<u8>),
}

/// What the elements of a table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ElementKind {
    /// Externrefs, or funcrefs that stay in the module. Any bits are harmless.
    Plain,
    /// Shared funcrefs. The isolation check follows these, so they move only as single words, in helpers of their own.
    Shared,
}

pub struct Funcrefs {
    /// Whether funcrefs can enter or leave the module.
    pub shared: bool,
    /// The functions that have a reference, in order.
    pub functions: Vec<u32>,
    positions: BTreeMap<u32, u32>,
    /// The types that are called by position, and not through `tables`.
    pub typed: BTreeMap<TypeId, Callees>,
    /// The size of a record. There are none unless funcrefs are shared.
    pub record_bytes: u32,
    /// Absent if no call through a reference has the type of one of the functions.
    pub tables: Option<CallTables>,
}

/// By position, the type and the code of the functions that have a reference.
pub struct CallTables {
    pub types: Numbers,
    pub type_numbers: Vec<u32>,
    pub code: DataId,
    /// The number of each type that is called, and that one of the functions has.
    pub called: BTreeMap<TypeId, u32>,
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
        let in_ram = module.table_inits.iter().filter(|(table, _)| !constant_tables.contains_key(table));
        let constants = constants.chain(in_ram.map(|(_, init)| init));
        let in_constants = constants.filter_map(|&init| if let Init::Func(index) = init { Some(index) } else { None });
        let in_code =
            module.uses.iter().filter_map(|&used| if let Use::RefFunc(index) = used { Some(index) } else { None });
        let mut functions = Vec::from_iter(in_constants.chain(in_code).collect::<BTreeSet<u32>>());
        let typed = typed_calls::arrange(module, config, constant_tables, &mut functions, program);

        let type_of = |function: u32| module.functions[function as usize];
        let present: BTreeSet<TypeId> =
            functions.iter().copied().map(type_of).filter(|ty| !typed.contains_key(ty)).collect();
        let called =
            module.indirect_calls().filter(|(table, ty)| !constant_tables.contains_key(table) && present.contains(ty));
        let called: BTreeMap<TypeId, u32> =
            BTreeSet::from_iter(called.map(|(_, ty)| ty)).into_iter().zip(OTHER_TYPE + 1..).collect();
        let tables = (!called.is_empty()).then(|| {
            let numbers = || functions.iter().map(|&function| (function, called.get(&type_of(function)).copied()));
            let type_numbers = Vec::from_iter(numbers().map(|(_, number)| number.unwrap_or(OTHER_TYPE)));
            let code = numbers().map(|(function, number)| number.map(|_| function_id(function))).collect();
            CallTables {
                types: Numbers::new(config, program, "funcrefs.types", &type_numbers),
                type_numbers,
                code: config.add_data(program, "funcrefs.code", DataContents::Functions(code), 4),
                called,
            }
        });
        let record_bytes = if shared { record::END.offset(config.target.word) as u32 } else { 0 };
        let positions = functions.iter().copied().zip(0..).collect();
        Funcrefs { shared, functions, positions, typed, record_bytes, tables }
    }

    /// The position of a function among those that have a reference.
    pub fn position(&self, function: u32) -> u32 {
        self.positions[&function]
    }

    pub fn kind_of(&self, ty: ValueType) -> ElementKind {
        if self.shared && ty == ValueType::FuncRef { ElementKind::Shared } else { ElementKind::Plain }
    }

    /// For each of these types, whether it is that of a shared funcref.
    pub fn mask(&self, types: &[ValueType]) -> Vec<bool> {
        types.iter().filter(|_| self.shared).map(|&ty| ty == ValueType::FuncRef).collect()
    }
}

/// Whether funcrefs can enter or leave the module.
pub fn are_shared(module: &Module) -> bool {
    module.imported.iter().chain(&module.exported).any(|&item| match item {
        Item::Function(index) => {
            let FuncType { params, results, .. } = module.function_type(index);
            params.contains(&ValueType::FuncRef) || results.contains(&ValueType::FuncRef)
        }
        Item::Memory(_) | Item::Tag(_) => false,
        Item::Table(index) => module.tables[index as usize].element == ValueType::FuncRef,
        Item::Global(index) => module.globals[index as usize].ty.value == ValueType::FuncRef,
    })
}

impl TypeTag {
    pub const REFINED: u8 = 0xff;

    pub fn of(ty: &FuncType) -> TypeTag {
        let mut codes = codes(ty);
        let counted = |count: usize, bytes: &[u8]| [&(count as u32).to_le_bytes()[..], bytes].concat();
        let Some(refined) = &ty.refined else {
            return pack(&codes).map_or_else(|| TypeTag::Unpacked(counted(codes.len(), &codes)), TypeTag::Packed);
        };
        codes.push(TypeTag::REFINED);
        let mut bytes = counted(codes.len(), &codes);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        TypeTag::Unpacked([bytes, counted(refined.lineage.len(), refined.lineage.as_flattened())].concat())
    }
}

/// The codes of the parameters, a zero, and the codes of the results. A type with a funcref ends in another zero, which
/// tells it from the same type in an object that lays out [`crate::Slots`] with no regard to funcrefs.
fn codes(ty: &FuncType) -> Vec<u8> {
    let code = |ty: &ValueType| ty.code() as u8;
    let mark = ty.params.iter().chain(&ty.results).any(|&ty| ty == ValueType::FuncRef).then_some(0);
    ty.params.iter().map(code).chain([0]).chain(ty.results.iter().map(code)).chain(mark).collect()
}

/// Packs up to ten codes: a leading 1 that marks the length, three bits for each code, and a final 1 to make it odd.
fn pack(codes: &[u8]) -> Option<u32> {
    (codes.len() <= 10 && codes.iter().all(|&code| code < 8))
        .then(|| codes.iter().fold(1, |word, &code| word << 3 | u32::from(code)) << 1 | 1)
}
