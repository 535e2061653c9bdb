//! What the code of a function relies on that its declaration does not say. The object records it.

use cranelift_entity::SecondaryMap;
use planish_ir::{Field, FuncId};

use crate::Facts;

#[derive(Default)]
pub struct Assumptions {
    /// Whether each of a function's first parameters is still passed, if any may have been removed.
    pub kept: SecondaryMap<FuncId, Option<Vec<bool>>>,
    /// What holds of those parameters at every call, as far as it goes.
    pub params: SecondaryMap<FuncId, Vec<Facts>>,
    /// The field that is the guest's stack pointer, and its facts.
    pub stack_pointer: Option<(Field, Facts)>,
}
