//! Decodes types, and gives those that are equivalent one identity, within a module and between modules.
//!
//! Two types are equivalent if they have the same place in recursion groups of the same structure. So a group is hashed with
//! each reference to one of its members as that member's place, and each to an earlier type as that type's digest.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sha2::{Digest as _, Sha256};
use wasmparser::{AbstractHeapType, CompositeInnerType, HeapType, SubType, TypeSectionReader, UnpackedIndex, ValType};

use crate::module::{Item, Module, TypeId};
use crate::refinement::{Digest, Heap, RefinedFunc, Refinement};
use crate::{Error, FuncType, ValueType};

/// The hierarchy of a reference, or the type of a number.
pub fn value_type(ty: ValType, at: u64) -> Result<ValueType, Error> {
    use AbstractHeapType::{Any, Array, Eq, Exn, Extern, Func, I31, NoExn, NoExtern, NoFunc, Struct};
    let heap = match ty {
        ValType::I32 => return Ok(ValueType::I32),
        ValType::I64 => return Ok(ValueType::I64),
        ValType::F32 => return Ok(ValueType::F32),
        ValType::F64 => return Ok(ValueType::F64),
        ValType::V128 => return Ok(ValueType::V128),
        ValType::Ref(reference) => reference.heap_type(),
    };
    match heap {
        // Only function types can be defined.
        HeapType::Concrete(_) | HeapType::Abstract { ty: Func | NoFunc, .. } => Ok(ValueType::FuncRef),
        HeapType::Abstract { ty: Extern | NoExtern, .. } => Ok(ValueType::ExternRef),
        HeapType::Abstract { ty: Exn | NoExn, .. } => Ok(ValueType::ExnRef),
        HeapType::Abstract { ty: Any | Eq | Struct | Array | I31 | AbstractHeapType::None, .. } => {
            Err(Error::needs_gc(format!("the type {ty}"), at))
        }
        HeapType::Abstract { .. } | HeapType::Exact(_) => Err(Error::unsupported(format!("the type {ty}"), at)),
    }
}

pub fn refinement(ty: ValType) -> Refinement {
    use AbstractHeapType::{NoExn, NoExtern, NoFunc};
    let ValType::Ref(reference) = ty else { return Refinement::default() };
    let heap = match reference.heap_type() {
        HeapType::Concrete(index) | HeapType::Exact(index) => Heap::Defined(in_module(index)),
        HeapType::Abstract { ty: NoFunc | NoExtern | NoExn, .. } => Heap::Bottom,
        HeapType::Abstract { .. } => Heap::Top,
    };
    Refinement { is_non_null: !reference.is_nullable(), heap }
}

fn in_module(index: UnpackedIndex) -> u32 {
    index.as_module_index().expect("the parser gives the module's own indices")
}

/// A member of a recursion group.
struct Member {
    erased: FuncType,
    params: Vec<Refinement>,
    results: Vec<Refinement>,
    is_final: bool,
    supertype: Option<u32>,
}

impl Member {
    fn read(ty: &SubType, at: u64) -> Result<Member, Error> {
        let CompositeInnerType::Func(function) = &ty.composite_type.inner else {
            return Err(Error::needs_gc("a type of structures or of arrays", at));
        };
        let erase = |types: &[ValType]| types.iter().map(|&ty| value_type(ty, at)).collect::<Result<_, _>>();
        let refine = |types: &[ValType]| types.iter().copied().map(refinement).collect();
        Ok(Member {
            erased: FuncType::plain(erase(function.params())?, erase(function.results())?),
            params: refine(function.params()),
            results: refine(function.results()),
            is_final: ty.is_final,
            supertype: ty.supertype_idxs.first().map(|index| in_module(index.unpack())),
        })
    }

    /// Objects that were compiled apart compare digests, so this spelling never changes. `earlier` has the digests of all
    /// the types before the group.
    fn spell(&self, earlier: &[Digest], out: &mut Vec<u8>) {
        let heap = |heap, out: &mut Vec<u8>| match heap {
            Heap::Top => out.push(0),
            Heap::Bottom => out.push(1),
            Heap::Defined(index) => match earlier.get(index as usize) {
                Some(digest) => out.extend([2].iter().chain(digest)),
                None => out.extend([3].into_iter().chain((index - earlier.len() as u32).to_le_bytes())),
            },
        };
        out.push(self.is_final.into());
        heap(self.supertype.map_or(Heap::Top, Heap::Defined), out);
        for (types, refinements) in [(&self.erased.params, &self.params), (&self.erased.results, &self.results)] {
            for (ty, refinement) in types.iter().zip(refinements) {
                out.extend([ty.code() as u8, refinement.is_non_null.into()]);
                heap(refinement.heap, out);
            }
            out.push(0);
        }
    }
}

impl Module<'_> {
    /// The section must be valid.
    pub(crate) fn read_types(&mut self, section: TypeSectionReader) -> Result<(), Error> {
        let (mut ids, mut digests) = (FxHashMap::default(), Vec::new());
        for group in section.into_iter_with_offsets() {
            let (at, group) = group?;
            let members = group.types().map(|ty| Member::read(ty, at)).collect::<Result<Vec<_>, _>>()?;
            let mut spelling = Vec::new();
            members.iter().for_each(|member| member.spell(&digests, &mut spelling));
            let (of_group, is_alone) = (Sha256::digest(spelling), members.len() == 1);
            for (place, member) in (0u32..).zip(members) {
                let hash = Sha256::new().chain_update(of_group).chain_update(place.to_le_bytes()).finalize();
                let digest: Digest = std::array::from_fn(|at| hash[at]);
                digests.push(digest);
                let id = *ids.entry(digest).or_insert_with(|| self.add_type(member, digest, is_alone));
                self.type_ids.push(id);
            }
        }
        Ok(())
    }

    fn add_type(&mut self, member: Member, digest: Digest, is_alone: bool) -> TypeId {
        let Member { erased, params, results, is_final, supertype } = member;
        let supertype = supertype.map(|index| self.type_ids[index as usize]);
        let is_plain =
            is_alone && is_final && supertype.is_none() && params.iter().chain(&results).all(|it| it.is_plain());
        let refined = (!is_plain).then(|| {
            let inherited = supertype.and_then(|id| self.ty(id).refined.as_ref()).map(|it| &it.lineage);
            let lineage = inherited.into_iter().flatten().copied().chain([digest]).collect();
            Arc::new(RefinedFunc { lineage, params, results })
        });
        self.types.push(FuncType { refined, ..erased });
        self.supertypes.push(supertype);
        TypeId(self.types.len() as u32 - 1)
    }

    /// The type, and then its supertypes from the nearest on. There are at most 63 of those.
    pub fn ancestry(&self, ty: TypeId) -> impl Iterator<Item = TypeId> {
        std::iter::successors(Some(ty), |ty| self.supertypes[ty.0 as usize])
    }

    /// The function type that the references in a table or a global must have, if it names one.
    pub fn type_held_by(&self, item: Item) -> Option<TypeId> {
        let refinement = match item {
            Item::Table(index) => self.tables[index as usize].refinement,
            Item::Global(index) => self.globals[index as usize].ty.refinement,
            _ => return None,
        };
        if let Heap::Defined(index) = refinement.heap { Some(self.type_ids[index as usize]) } else { None }
    }
}
