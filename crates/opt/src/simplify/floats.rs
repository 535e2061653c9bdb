//! Follows the range that a branch gives a float. Before saturating conversions existed, compilers tested each float
//! that they converted to an integer, and so the conversion's own tests cannot fail.

use planish_ir::{Block, Op, Type, Value};

use super::Simplifier;

/// In the blocks that `from` dominates, a float is a number that lies strictly between the two bounds.
#[derive(Clone, Copy)]
pub struct FloatRange {
    from: Block,
    above: f64,
    below: f64,
}

impl Simplifier<'_> {
    fn float_constant(&self, value: Value) -> Option<f64> {
        let bits = self.function.as_constant(value)?;
        Some(if self.function.ty(value) == Type::F32 {
            f32::from_bits(bits as u32).into()
        } else {
            f64::from_bits(bits)
        })
    }

    /// The float that a true `|x| < a`, or `x < a & b <= x`, bounds, with its two strict bounds.
    fn bounded_float(&self, condition: Value) -> Option<(Value, f64, f64)> {
        let parts = |value| (self.function.op(value), self.function.args(value));
        match parts(condition) {
            (Op::FLt, &[magnitude, limit]) => match (parts(magnitude), self.float_constant(limit)?) {
                ((Op::FAbs, &[float]), limit) => Some((float, -limit, limit)),
                _ => None,
            },
            (Op::And, &[a, b]) => [(a, b), (b, a)].into_iter().find_map(|(a, b)| match (parts(a), parts(b)) {
                ((Op::FLt, &[float, limit]), (Op::FLe, &[least, same])) if float == same => {
                    // Nothing lies strictly below minus infinity.
                    let least = self.float_constant(least).filter(|least| least.is_finite())?;
                    Some((float, least.next_down(), self.float_constant(limit)?))
                }
                _ => None,
            }),
            _ => None,
        }
    }

    /// Takes in a condition that holds from the start of the current block.
    pub(super) fn assume_of_floats(&mut self, condition: Value) {
        if let Some((float, above, below)) = self.bounded_float(condition) {
            self.float_ranges.insert(float, FloatRange { from: self.block, above, below });
        }
    }

    /// Whether a comparison of a float, with itself or with a constant, is sure to be false.
    pub(super) fn is_outside_range(&self, comparison: Value) -> bool {
        let range = |float| self.float_ranges.get(&float).filter(|it| self.dominators.dominates(it.from, self.block));
        match (self.function.op(comparison), self.function.args(comparison)) {
            (Op::FNe, &[a, b]) => a == b && range(a).is_some(),
            (Op::FLt | Op::FLe, &[a, b]) => {
                range(a).zip(self.float_constant(b)).is_some_and(|(range, limit)| limit <= range.above)
                    || range(b).zip(self.float_constant(a)).is_some_and(|(range, limit)| limit >= range.below)
            }
            _ => false,
        }
    }
}
