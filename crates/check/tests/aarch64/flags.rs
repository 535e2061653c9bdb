//! What each [`Comparison`] means, of the processor's flags and of the lifter's. Here `Other` is overflow.

use planish_check::isa::Comparison::{self, *};
use planish_check::isa::Flags;

use crate::machine::Value;

pub const COMPARISONS: [Comparison; 7] = [Equal, Negative, Below, BelowOrEqual, Less, LessOrEqual, Other];

pub fn real(comparison: Comparison, nzcv: u64) -> bool {
    let [negative, zero, carry, overflow] = [3, 2, 1, 0].map(|position| nzcv >> position & 1 == 1);
    match comparison {
        Equal => zero,
        Negative => negative,
        Below => !carry,
        BelowOrEqual => !carry || zero,
        Less => negative != overflow,
        LessOrEqual => negative != overflow || zero,
        Other => overflow,
    }
}

/// The outcome, if the lifter's flags decide it. Those that it has not set are as in `first_nzcv`.
pub fn lifted(
    comparison: Comparison,
    flags: Option<Flags<Value>>,
    first_nzcv: u64,
    number: impl Fn(Value) -> Option<u64>,
) -> Option<bool> {
    let (a, b) = match flags {
        None => return Some(real(comparison, first_nzcv)),
        Some(Flags::Compared(a, b)) => (number(a)?, number(b)?),
        Some(Flags::Result(value)) if matches!(comparison, Equal | Negative) => (number(value)?, 0),
        Some(_) => return None,
    };
    Some(match comparison {
        Equal => a == b,
        Negative => (a.wrapping_sub(b) as i64) < 0,
        Below => a < b,
        BelowOrEqual => a <= b,
        Less => (a as i64) < b as i64,
        LessOrEqual => a as i64 <= b as i64,
        Other => (a as i64).checked_sub(b as i64).is_none(),
    })
}
