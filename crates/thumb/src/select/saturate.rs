//! Clamps that `ssat` and `usat` can do.

use planish_ir::{self as ir, Value};
use planish_mach::Reg;

use super::Selector;
use crate::inst::Op;

/// A choice of `limit` if `tested` is beyond it, and otherwise of `kept`.
struct Clamp {
    tested: Value,
    kept: Value,
    limit: i64,
    is_upper: bool,
}

impl Selector<'_> {
    fn as_clamp(&self, value: Value) -> Option<Clamp> {
        let (ir::Op::Select, &[condition, then, otherwise]) = self.def(value) else { return None };
        let (op @ (ir::Op::LtS | ir::Op::LeS), &[a, b]) = self.def(condition) else { return None };
        if self.function.ty(a) != ir::Type::I32 {
            return None;
        }
        let signed = |value| self.constant_of(value).map(|bits| i64::from(bits.cast_signed()));
        // The condition changes between `split - 1` and `split`.
        let (tested, split, holds_above) = match (signed(a), signed(b)) {
            (Some(a), _) => (b, a + i64::from(op == ir::Op::LtS), true),
            (_, b) => (a, b? + i64::from(op == ir::Op::LeS), false),
        };
        let (kept, limit, is_upper) = match (signed(then), signed(otherwise)) {
            (Some(limit), _) => (otherwise, limit, holds_above),
            (_, limit) => (then, limit?, !holds_above),
        };
        (split - 1..=split).contains(&limit).then_some(Clamp { tested, kept, limit, is_upper })
    }

    /// One instruction for a choice that clamps a value at both ends of a range of bits.
    pub(super) fn saturation(&mut self, rd: Reg, value: Value) -> Option<Op> {
        let outer = self.as_clamp(value)?;
        let inner = self.as_clamp(outer.kept).filter(|it| it.is_upper != outer.is_upper && it.tested == it.kept)?;
        let (low, high) = if outer.is_upper { (inner.limit, outer.limit) } else { (outer.limit, inner.limit) };
        let span = u32::try_from(high + 1).ok().filter(|&span| span > 1 && span.is_power_of_two())?;
        let (signed, bits) = (low != 0, span.ilog2() as u8);
        ([outer.kept, inner.kept].contains(&outer.tested) && (low == 0 || low == -high - 1) && bits < 31)
            .then(|| Op::Saturate { signed, rd, rn: self.reg(inner.kept), bits: bits + u8::from(signed) })
    }
}
