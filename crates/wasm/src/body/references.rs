//! The operators of typed function references.

use planish_ir::{Op, Trap};

use super::Translator;
use crate::emit::CallKind;
use crate::plan::unwinding::Callee;

impl Translator<'_> {
    pub(super) fn call_ref(&mut self, kind: CallKind, type_index: u32) {
        let module = self.emit.plan.module;
        let (ty, reference) = (module.type_ids[type_index as usize], self.pop());
        let args = self.pop_many(module.ty(ty).params.len());
        let results =
            self.emit.withholding_offer(kind, Callee::OfType(ty), |emit| emit.call_ref(kind, ty, reference, &args));
        self.resume(kind, Callee::OfType(ty), &args, results);
    }

    pub(super) fn ref_as_non_null(&mut self) {
        self.apply(|emit, [reference]| {
            emit.trap_if_null(reference, Trap::NullReference);
            reference
        });
    }

    /// The reference stays on the stack only if the branch is not taken.
    pub(super) fn branch_on_null(&mut self, depth: u32) {
        let reference = self.pop();
        self.stack.push(self.emit.binary_with(Op::Eq, reference, 0));
        self.branch_if(depth);
        self.stack.push(reference);
    }

    /// The reference goes with the branch, and is otherwise dropped.
    pub(super) fn branch_on_non_null(&mut self, depth: u32) {
        let reference = self.pop();
        self.stack.extend([reference, self.emit.binary_with(Op::Ne, reference, 0)]);
        self.branch_if(depth);
        self.pop();
    }
}
