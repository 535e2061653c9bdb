//! What the body of a function can refer to.

use cranelift_entity::PrimaryMap;

use crate::{Data, DataId, Declaration, FuncId, Program, SigId, Signature, Type};

/// A [`Program`] without its bodies, which can be borrowed while they change.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub pointer: Type,
    pub declarations: &'a PrimaryMap<FuncId, Declaration>,
    pub signatures: &'a PrimaryMap<SigId, Signature>,
    pub data: &'a PrimaryMap<DataId, Data>,
}

impl Program {
    pub fn scope(&self) -> Scope<'_> {
        let Program { pointer, declarations, signatures, data, .. } = self;
        Scope { pointer: *pointer, declarations, signatures, data }
    }
}
