//! Interprocedural facts that a function's code relies on but its declaration does not state. The object records them.

use cranelift_entity::SecondaryMap;
use planish_ir::{Field, FuncId};

use crate::Facts;

#[derive(Default)]
pub struct Assumptions {
    /// For each function that may have lost parameters, whether each original parameter is still passed.
    pub kept: SecondaryMap<FuncId, Option<Vec<bool>>>,
    /// The facts that hold of the original parameters at every call. A missing entry means that nothing is known.
    pub params: SecondaryMap<FuncId, Vec<Facts>>,
    /// The facts that hold of the results of each private function.
    pub results: SecondaryMap<FuncId, Vec<Facts>>,
    /// The functions that rely on `stack_pointer`, themselves or through their callees.
    pub use_stack_pointer: SecondaryMap<FuncId, bool>,
    /// The field that is the guest's stack pointer, and its facts.
    pub stack_pointer: Option<(Field, Facts)>,
}
