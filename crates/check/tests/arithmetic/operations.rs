//! `Operation::range` has every result. z3 cannot finish products and quotients at the full width.

use planish_check::{Operation, Word};
use planish_smt::{Term, Theory};

use crate::prove::{Proof, Set, check, check_member, operand, proofs};
use crate::word::Unknown;

fn check_range<const BITS: u32>(operation: Operation, theory: Theory) -> Proof {
    let ((a, x, in_a), (b, y, in_b)) = (operand::<BITS>("a"), operand("b"));
    let result = match operation {
        Operation::And => x & y,
        Operation::Or => x | y,
        Operation::Xor => x ^ y,
        Operation::ShiftLeft => x.shift_left(y),
        Operation::ShiftRight => x.shr_u(y),
        Operation::Multiply => x * y,
        Operation::MultiplyHigh => Unknown::<BITS>(x).high_product(Unknown(y)).0,
        Operation::Divide => y.is_zero().choose(y, x.div_u(y)),
        Operation::LeadingZeros => x.leading_zeros(),
        // Any word that is 0 just if `x` is, which covers every order of its bits.
        Operation::Permute => {
            let other = Term::variable(BITS, "other");
            (x.is_zero() | other.is_zero()).choose(x, other)
        }
    };
    let unknowns = |name: &str| ["least", "value", "most"].map(|part| Term::variable(BITS, &format!("{name}.{part}")));
    check(Theory::Bits, Term::truth(true), || lemmas(operation, unknowns("p"), unknowns("q")))?;
    // Whichever of these `unsigned` gives, there are lemmas about them.
    let bounds = |set: Set<BITS>, word: Term| {
        [word.like(0u8), set.low.0].map(|least| [set.ones.0, set.high().0].map(|most| [least, word, most])).concat()
    };
    let pairs = bounds(a, x).into_iter().flat_map(|p| bounds(b, y).into_iter().map(move |q| (p, q)));
    let known = Term::all(pairs.flat_map(|(p, q)| lemmas(operation, p, q)));
    check_member(theory, in_a & in_b & known, (result, &[]), || Some(operation.range(a, b)))
}

/// What z3 cannot see in integers. Each operand comes between two bounds.
fn lemmas(operation: Operation, [least_x, x, most_x]: [Term; 3], [least_y, y, most_y]: [Term; 3]) -> Vec<Term> {
    let are_within = least_x.at_most(x) & x.at_most(most_x) & least_y.at_most(y) & y.at_most(most_y);
    let ascend =
        |given: Term, chain: [Term; 5]| chain.windows(2).map(|pair| given.implies(pair[0].at_most(pair[1]))).collect();
    match operation {
        Operation::Xor => vec![(x ^ y).at_most(x | y)],
        Operation::ShiftLeft => {
            let fits = most_x.shift_left(most_y).shr_u(most_y).equals(most_x);
            let chain = [(least_x, least_y), (least_x, y), (x, y), (x, most_y), (most_x, most_y)];
            ascend(are_within & fits, chain.map(|(bits, count)| bits.shift_left(count)))
        }
        Operation::ShiftRight => {
            let chain = [(least_x, most_y), (least_x, y), (x, y), (x, least_y), (most_x, least_y)];
            ascend(are_within, chain.map(|(bits, count)| bits.shr_u(count)))
        }
        _ => Vec::new(),
    }
}

macro_rules! operations {
    ($($name:ident: $operation:ident, $theory:ident, $($bits:tt $(=> $slow:literal)?),+;)*) => {
        $(fn $name<const BITS: u32>() -> Proof {
            check_range::<BITS>(Operation::$operation, Theory::$theory)
        })*

        proofs!($($name: $($bits $(=> $slow)?),+;)*);

        /// Does not compile if an operation has no proof.
        const _: fn(Operation) = |operation| match operation {
            $(Operation::$operation)|* => {}
        };
    };
}

operations! {
    and: And, Integers, 32, 64;
    or: Or, Integers, 32, 64;
    xor: Xor, Integers, 32, 64;
    shift_left: ShiftLeft, Integers, 32 => 64;
    shift_right: ShiftRight, Integers, 32, 64;
    multiply: Multiply, Bits, 4;
    multiply_high: MultiplyHigh, Bits, 4;
    divide: Divide, Bits, 5;
    leading_zeros: LeadingZeros, Bits, 32 => 64;
    permute: Permute, Integers, 32, 64;
}
