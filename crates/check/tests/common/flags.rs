//! What each [`Comparison`] means, of the processor's flags and of the lifter's. Here `Other` is overflow.

use planish_check::Integer;
use planish_check::isa::Comparison::{self, *};

pub const COMPARISONS: [Comparison; 7] = [Equal, Negative, Below, BelowOrEqual, Less, LessOrEqual, Other];

/// The flags are in Arm's order and sense: a subtraction that borrows clears C.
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

pub fn compare<W: Integer>(comparison: Comparison, a: W, b: W) -> bool {
    match comparison {
        Equal => a == b,
        Negative => a.minus(b).signed() < 0,
        Below => a < b,
        BelowOrEqual => a <= b,
        Less => a.signed() < b.signed(),
        LessOrEqual => a.signed() <= b.signed(),
        Other => a.signed().checked_sub(b.signed()) != Some(a.minus(b).signed()),
    }
}
