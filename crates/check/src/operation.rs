//! The operations that are not linear, and the range of each one's result.

use crate::Interval;
use crate::word::{Word, max, min, trailing_zeros};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    And,
    Or,
    Xor,
    /// A count of the word's width or more gives 0.
    ShiftLeft,
    ShiftRight,
    Multiply,
    /// The upper word of the unsigned product.
    MultiplyHigh,
    /// Unsigned. A divisor of 0 gives 0.
    Divide,
    /// This and the next ignore their second operand.
    LeadingZeros,
    /// Moves the bits into some other order.
    Permute,
}

impl Operation {
    pub fn range<W: Word>(self, a: Interval<W>, b: Interval<W>) -> Interval<W> {
        let (zero, one, all) = (W::of(0), W::of(1), !W::of(0));
        let ((least_a, most_a), (least_b, most_b)) = (a.unsigned(), b.unsigned());
        let within = |low: W, high: W, ones: W| Interval { low, span: high.minus(low), ones }.tightened();
        let sum = if most_a.plus(most_b) < most_a { all } else { most_a.plus(most_b) };
        match self {
            Operation::And if a.span == zero && b.span == zero => Interval::exactly(a.low & b.low),
            Operation::And => within(zero, min(most_a, most_b), a.ones & b.ones),
            Operation::Or => within(max(least_a, least_b), sum, a.ones | b.ones),
            Operation::Xor => within(zero, sum, a.ones | b.ones),
            Operation::ShiftLeft => {
                let ones = !trailing_zeros(a.ones);
                match most_b < W::of(W::BITS) && most_a.shift_left(most_b).shift_right(most_b) == most_a {
                    true => within(least_a.shift_left(least_b), most_a.shift_left(most_b), ones),
                    false => Interval::masked(ones),
                }
            }
            Operation::ShiftRight => {
                let ones = if b.span == zero { a.ones.shift_right(b.low) } else { all };
                within(least_a.shift_right(most_b), most_a.shift_right(least_b), ones)
            }
            Operation::Multiply => {
                let lowest_bit = |of: Interval<W>| trailing_zeros(of.ones).plus(one);
                let ones = !lowest_bit(a).times(lowest_bit(b)).minus(one);
                match most_a.high_product(most_b) == zero {
                    true => within(least_a.times(least_b), most_a.times(most_b), ones),
                    false => Interval::masked(ones),
                }
            }
            Operation::MultiplyHigh => within(least_a.high_product(least_b), most_a.high_product(most_b), all),
            Operation::Divide => within(zero, most_a / max(least_b, one), all),

            Operation::LeadingZeros => within(most_a.leading_zeros(), least_a.leading_zeros(), all),
            Operation::Permute => within(min(least_a, one), all, all),
        }
    }
}
