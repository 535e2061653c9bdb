//! Moves the constant part of a guest address into the access's offset, for targets whose addressing modes can
//! sign-extend an index.
//!
//! A 32-bit sum may wrap. But if it is known to be small, it equals the 64-bit sum of its sign-extended terms.

use planish_ir::{Op, Space, Type, Value};

use super::Simplifier;
use crate::rules::Rewriter;

impl Simplifier<'_> {
    pub(super) fn fold_offset(&mut self, inst: Value) -> Option<()> {
        let (Op::Load(mut access) | Op::Store(mut access)) = self.function.op(inst) else { return None };
        let (function, pointer) = (&*self.function, self.function.args(inst)[0]);
        let operands = |value, op| (function.op(value) == op).then(|| function.args(value));
        let &[base, address] = operands(pointer, Op::Add)? else { return None };
        let &[variable, constant] = operands(operands(address, Op::ExtendU)?[0], Op::Add)? else { return None };
        let constant = Type::I32.signed(function.as_constant(constant)?);
        let is_small =
            self.knowledge.recomputed(function, address, 0).umax.saturating_add(constant.unsigned_abs()) < 1 << 31;
        // An access that may replace its bounds check, by guard pages, must keep the check's address.
        if access.space != Space::Linear || self.checked[address] || !is_small {
            return None;
        }
        let total = constant + i64::from(access.offset);
        // Accesses whose offsets differ only in the bits of the immediate share a pointer.
        let offsets = self.context.target.memory.extended_index_offsets.as_ref()?;
        let page =
            if (i64::from(*offsets.start())..0).contains(&total) { 0 } else { total & !i64::from(*offsets.end()) };
        access.offset = (total - page) as i32;
        let page = self.function.constant(Type::I64, page as u64);
        let (base, index) =
            (self.build(Op::Add, Type::I64, &[base, page]), self.build(Op::ExtendS, Type::I64, &[variable]));
        let pointer = self.build(Op::Add, Type::I64, &[base, index]);
        let inst = &mut self.function.values[inst];
        (inst.op, inst.args[0]) = (if inst.ty == Type::Void { Op::Store(access) } else { Op::Load(access) }, pointer);
        Some(())
    }
}
