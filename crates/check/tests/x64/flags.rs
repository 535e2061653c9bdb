//! What each [`Comparison`] means, of the processor's flags and of the lifter's.

use planish_check::isa::Comparison::{self, *};
use planish_check::isa::Flags;

use crate::machine::{Value, known};

const COMPARISONS: [Comparison; 6] = [Equal, Negative, Below, BelowOrEqual, Less, LessOrEqual];
const ARITHMETIC_FLAGS: u64 = 0x8d5;

pub fn real(comparison: Comparison, rflags: u64) -> Option<bool> {
    let [carry, zero, sign, overflow] = [0, 6, 7, 11].map(|position| rflags >> position & 1 == 1);
    Some(match comparison {
        Equal => zero,
        Negative => sign,
        Below => carry,
        BelowOrEqual => carry || zero,
        Less => sign != overflow,
        LessOrEqual => sign != overflow || zero,
        Other => return None,
    })
}

fn lifted(comparison: Comparison, flags: Flags<Value>) -> Option<bool> {
    let (a, b) = match flags {
        Flags::Compared(a, b) => (known(a)?, known(b)?),
        Flags::Result(value) if matches!(comparison, Equal | Negative) => (known(value)?, 0),
        _ => return None,
    };
    Some(match comparison {
        Equal => a == b,
        Negative => (a.wrapping_sub(b) as i64) < 0,
        Below => a < b,
        BelowOrEqual => a <= b,
        Less => (a as i64) < b as i64,
        LessOrEqual => a as i64 <= b as i64,
        Other => return None,
    })
}

/// Flags that the lifter has not set must be unchanged.
pub fn agree(flags: Option<Flags<Value>>, before: u64, after: u64) -> bool {
    let Some(flags) = flags else { return (before ^ after) & ARITHMETIC_FLAGS == 0 };
    COMPARISONS.into_iter().all(|it| lifted(it, flags).is_none_or(|outcome| real(it, after) == Some(outcome)))
}
