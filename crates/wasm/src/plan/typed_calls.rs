//! Calls that find their callee's type by its position alone.
//!
//! The functions that have a reference are put in an order in which those of any type and of its subtypes are adjacent. So
//! the one comparison that rules out null also shows that a reference has the type. It serves `call_ref`, and
//! `call_indirect` of a type that has subtypes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use planish_ir::{DataContents, DataId, Program};

use super::constant_table::{ConstantTables, MOST_COMPARISONS};
use super::function_id;
use crate::Config;
use crate::module::{Module, TypeId};

/// The functions that suit a type.
pub struct Callees {
    pub positions: Range<u32>,
    /// Their code, unless they are so few that each is called directly.
    pub code: Option<DataId>,
}

/// The types that one of these functions suits without having it.
pub fn proper_supertypes(module: &Module, functions: impl Iterator<Item = u32>) -> BTreeSet<TypeId> {
    functions.flat_map(|function| module.ancestry(module.functions[function as usize]).skip(1)).collect()
}

/// If any type is called so, sorts the `functions` and gives each such type's callees.
pub fn arrange(
    module: &Module,
    config: &Config,
    constant_tables: &ConstantTables,
    functions: &mut [u32],
    program: &mut Program,
) -> BTreeMap<TypeId, Callees> {
    let supertypes = proper_supertypes(module, functions.iter().copied());
    let of_tables =
        module.indirect_calls().filter(|(table, ty)| !constant_tables.contains_key(table) && supertypes.contains(ty));
    let called = BTreeSet::from_iter(of_tables.map(|(_, ty)| ty).chain(module.typed_calls()));
    if called.is_empty() {
        return BTreeMap::new();
    }
    let path_from_root = |ty: TypeId| {
        let mut path = Vec::from_iter(module.ancestry(ty));
        path.reverse();
        path
    };
    let path_of = |function: &u32| path_from_root(module.functions[*function as usize]);
    functions.sort_by_cached_key(path_of);
    let callees = |ty: TypeId| {
        let path = path_from_root(ty);
        let first = functions.partition_point(|function| path_of(function) < path);
        let count = functions[first..].partition_point(|function| path_of(function).starts_with(&path));
        let code = (count > MOST_COMPARISONS).then(|| {
            let entries = functions[first..][..count].iter().map(|&function| Some(function_id(function)));
            config.add_data(program, &format!("type{}.code", ty.0), DataContents::Functions(entries.collect()), 4)
        });
        (ty, Callees { positions: first as u32..(first + count) as u32, code })
    };
    called.into_iter().map(callees).collect()
}
