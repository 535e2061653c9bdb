//! What each [`Comparison`] means, of the processor's flags and of the lifter's.

use planish_check::isa::Comparison::{self, *};
use planish_check::isa::Flags;

use crate::machine::Value;

pub const COMPARISONS: [Comparison; 7] = [Equal, Negative, Below, BelowOrEqual, Less, LessOrEqual, Overflow];

pub fn real(comparison: Comparison, apsr: u32) -> bool {
    let [negative, zero, carry, overflow] = [31, 30, 29, 28].map(|position| apsr >> position & 1 == 1);
    match comparison {
        Equal => zero,
        Negative => negative,
        Below => !carry,
        BelowOrEqual => !carry || zero,
        Less => negative != overflow,
        LessOrEqual => negative != overflow || zero,
        Overflow => overflow,
    }
}

/// The outcome, if the lifter's flags decide it. Those that it has not set are as in `first_apsr`.
pub fn lifted(
    comparison: Comparison,
    flags: Option<Flags<Value>>,
    first_apsr: u32,
    number: impl Fn(Value) -> Option<u32>,
) -> Option<bool> {
    let (a, b) = match flags {
        None => return Some(real(comparison, first_apsr)),
        Some(Flags::Compared(a, b)) => (number(a)?, number(b)?),
        Some(Flags::Result(value)) if matches!(comparison, Equal | Negative) => (number(value)?, 0),
        Some(_) => return None,
    };
    Some(match comparison {
        Equal => a == b,
        Negative => (a.wrapping_sub(b) as i32) < 0,
        Below => a < b,
        BelowOrEqual => a <= b,
        Less => (a as i32) < b as i32,
        LessOrEqual => a as i32 <= b as i32,
        Overflow => (a as i32).checked_sub(b as i32).is_none(),
    })
}
