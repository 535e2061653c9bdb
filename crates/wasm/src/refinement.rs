//! What a type says beyond its [`ValueType`]s. Those name only a hierarchy of references, which decides how a value is held.
//!
//! No code relies on a refinement for its safety. A reference of the wrong type, or a null, can only cause a trap.

use std::hash::{Hash, Hasher};

use crate::{FuncType, ValueType};

/// How a reference type is narrower than the top of its hierarchy. The default is not narrower, and suits a number too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Refinement {
    pub is_non_null: bool,
    pub heap: Heap,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Heap {
    #[default]
    Top,
    /// The function type with this index in the module.
    Defined(u32),
    /// `nofunc` and its kin, which only null has.
    Bottom,
}

/// Identifies a function type in every module: the start of a SHA-256 of its recursion group, and of its place there.
pub type Digest = [u8; 16];

/// A function type that has a refined value, may have subtypes, has a supertype, or shares a recursion group.
#[derive(Clone, Debug)]
pub struct RefinedFunc {
    /// Its supertypes from the root down, and then itself.
    pub lineage: Vec<Digest>,
    pub params: Vec<Refinement>,
    pub results: Vec<Refinement>,
}

/// The refinements have indices that differ from module to module, and the lineage implies them.
impl PartialEq for RefinedFunc {
    fn eq(&self, other: &RefinedFunc) -> bool {
        self.lineage == other.lineage
    }
}

impl Eq for RefinedFunc {}

impl Hash for RefinedFunc {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.lineage.hash(state);
    }
}

impl Refinement {
    pub fn is_plain(self) -> bool {
        self == Refinement::default()
    }

    /// The whole type in WebAssembly's text format.
    pub fn text(self, ty: ValueType) -> String {
        let (null, top) = (if self.is_non_null { "" } else { "null " }, ty.name().trim_end_matches("ref"));
        match self.heap {
            _ if self.is_plain() => ty.name().to_owned(),
            Heap::Top => format!("(ref {null}{top})"),
            Heap::Defined(index) => format!("(ref {null}{index})"),
            Heap::Bottom => format!("(ref {null}no{top})"),
        }
    }
}

impl FuncType {
    /// A final type of unrefined values, as all were before WebAssembly 3.0.
    pub fn plain(params: Vec<ValueType>, results: Vec<ValueType>) -> FuncType {
        FuncType { params, results, refined: None }
    }

    /// The two may come from different modules.
    pub fn is_subtype_of(&self, other: &FuncType) -> bool {
        match (&self.refined, &other.refined) {
            (Some(own), Some(other)) => own.lineage.starts_with(&other.lineage),
            _ => self == other,
        }
    }

    /// Those of the parameters and of the results. Both are empty for a plain type.
    pub fn refinements(&self) -> [&[Refinement]; 2] {
        self.refined.as_ref().map_or([&[], &[]], |it| [&it.params, &it.results])
    }
}
