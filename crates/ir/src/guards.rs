//! Which instructions may run before a bounds check that is left to guard pages. Each `base` is the field of
//! [`crate::Memories::guarded`].

use crate::{Field, Function, Op, Value};

impl Function {
    /// Whether the value is the address of the guarded memory.
    pub fn is_memory_base(&self, value: Value, base: Field) -> bool {
        self.op(value) == Op::Load(base.constant_access()) && self.op(self.args(value)[0]) == Op::Context
    }

    /// Whether an i64 is a zero extension or a constant below 2^32.
    pub fn is_narrow(&self, value: Value) -> bool {
        self.op(value) == Op::ExtendU || self.as_constant(value).is_some_and(|bits| bits >> 32 == 0)
    }

    /// Whether the instruction must not run before an earlier check: it has a visible effect, or could fault in another
    /// way if the check fails.
    pub fn relies_on_checks(&self, inst: Value, base: Field) -> bool {
        match self.op(inst) {
            // A load of another memory, or one whose offset holds part of its address, could lie anywhere.
            Op::Load(access) if access.space.is_guest() => {
                let pointer = self.args(inst)[0];
                let is_within = |a, b| self.is_memory_base(a, base) && self.is_narrow(b);
                let is_guarded = match (self.op(pointer), self.args(pointer)) {
                    (Op::Add, &[a, b]) => is_within(a, b) || is_within(b, a),
                    _ => self.is_memory_base(pointer, base),
                };
                access.offset < 0 || !is_guarded
            }
            Op::Load(_) => self.op(self.args(inst)[0]) != Op::Context,
            Op::TableEntry(_) | Op::DivS | Op::DivU | Op::RemS | Op::RemU => true,
            op => op.has_effect(),
        }
    }
}
