//! What a symbol's definition says of it. At the full width, z3 finishes a quotient only by a known divisor.

use planish_check::proof::{Axiom, axiom, plain_range};
use planish_check::{Definition, Integer, Interval, Operation, Value};
use planish_smt::{Term, Theory};

use crate::number::{Number, words};
use crate::prove::{Proof, check, membership, proofs};
use crate::samples::contains;
use crate::word::sample;

proofs! {
    the_axiom_of_an_alias_holds: 32, 64;
    the_axiom_of_an_extension_holds: 32, 64;
    the_axiom_of_a_size_holds: 32, 64;
    the_axiom_of_a_mask_holds: 32, 64;
    the_axiom_of_a_shift_holds: 32, 64;
    the_axiom_of_a_quotient_holds: 8;
    the_axiom_of_a_quotient_holds_for_some_divisors: 32, 64;
}

/// Whether the definition has an axiom, which holds of a symbol whose operand is `x`.
fn check_axiom<const BITS: u32>(
    given: Term,
    (x, symbol): (Term, Term),
    define: impl Fn(Value<Number<BITS>>) -> Definition<Number<BITS>>,
) -> Proof {
    check(Theory::Integers, given, || {
        let Some(Axiom { operand, scale, factor, range }) = axiom(define(Value::symbol(0))) else {
            return vec![Term::truth(false)];
        };
        assert_eq!(operand.as_symbol(), Some(0));
        membership(words(range), scale.term() * x - factor.term() * symbol).into()
    })
}

fn variables<const BITS: u32>() -> [Term; 2] {
    ["x", "y"].map(|name| Term::variable(BITS, name))
}

fn result<W: Integer>(operation: Operation, constant: W) -> impl Fn(Value<W>) -> Definition<W> {
    move |operand| Definition::Result(operation, operand, Value::constant(constant))
}

fn the_axiom_of_an_alias_holds<const BITS: u32>() -> Proof {
    let [x, _] = variables::<BITS>();
    check_axiom::<BITS>(Term::truth(true), (x, x), Definition::Alias)
}

fn the_axiom_of_an_extension_holds<const BITS: u32>() -> Proof {
    let [x, _] = variables::<BITS>();
    check_axiom::<BITS>(Term::truth(true), (x, x.slice(0, 32).zero_extend(BITS)), Definition::Extended)
}

/// The elements fit in the length, and only a length that varies has a size. A unit is a `u32`, so it cannot be unknown.
fn the_axiom_of_a_size_holds<const BITS: u32>() -> Proof {
    let [length, count] = variables::<BITS>();
    let is_bounded = length.at_most(Number::<BITS>::MAX_UNKNOWN_LENGTH.term());
    [0, 1, 2, 4, 8, 12, 16, 24, 1 << 16, u32::MAX].into_iter().try_for_each(|unit| {
        let fits = (count * count.like(unit)).at_most(length);
        let define = |length: Value<_>| Definition::Size {
            length: length.as_symbol().unwrap(),
            unit,
            low: Number::ZERO,
            span: Number::MAX,
        };
        check_axiom::<BITS>(is_bounded & fits, (length, count), define)
    })
}

fn the_axiom_of_a_mask_holds<const BITS: u32>() -> Proof {
    let [x, mask] = variables::<BITS>();
    check_axiom::<BITS>(Term::truth(true), (x, x & mask), result(Operation::And, Number::new(mask)))
}

/// Each count is proved by itself, and the rest have no axiom.
fn the_axiom_of_a_shift_holds<const BITS: u32>() -> Proof {
    let [x, count] = variables::<BITS>();
    let define = |count| result(Operation::ShiftRight, Number::<BITS>::new(count));
    let mut counts = (0..BITS).map(|bits| count.like(bits));
    counts.try_for_each(|count| check_axiom(Term::truth(true), (x, x.shr_u(count)), define(count)))?;
    check(Theory::Bits, !count.below(count.like(BITS)), || {
        vec![Term::truth(axiom(define(count)(Value::symbol(0))).is_none())]
    })
}

fn the_axiom_of_a_quotient_holds<const BITS: u32>() -> Proof {
    let [x, divisor] = variables::<BITS>();
    check_axiom::<BITS>(!divisor.is_zero(), (x, x.div_u(divisor)), result(Operation::Divide, Number::new(divisor)))
}

fn the_axiom_of_a_quotient_holds_for_some_divisors<const BITS: u32>() -> Proof {
    let [x, _] = variables::<BITS>();
    [1, 2, 3, 7, 10, 1000, 0x1_0001, u32::MAX.into(), u64::MAX].map(Number::<BITS>::wrap).into_iter().try_for_each(
        |divisor| check_axiom(Term::truth(true), (x, x.div_u(divisor.term())), result(Operation::Divide, divisor)),
    )
}

fn sample_axioms<W: Integer>() {
    let (value, rng) = (Value::symbol(0), &mut fastrand::Rng::with_seed(1));
    let mut stated = 0;
    for _ in 0..200_000 {
        let (x, y): (W, W) = (sample(rng), sample(rng));
        for (definition, symbol) in [
            (Definition::Alias(value), x),
            (Definition::Extended(value), W::of(x.into() as u32)),
            (result(Operation::And, y)(value), x & y),
            (result(Operation::ShiftRight, y)(value), x.shift_right(y)),
            (result(Operation::Divide, y)(value), if y == W::ZERO { y } else { x / y }),
        ] {
            let Some(Axiom { operand, scale, factor, range }) = axiom(definition) else { continue };
            let word = x.times(scale).minus(symbol.times(factor));
            assert!(operand == value && contains(range, word), "{definition:x?}, {x:x?}");
            stated += 1;
        }
    }
    assert!(stated > 800_000);
}

#[test]
fn axioms_hold_of_samples() {
    sample_axioms::<u32>();
    sample_axioms::<u64>();
}

#[test]
fn nothing_else_has_an_axiom() {
    use Operation::*;
    let (a, b) = (Value::<u64>::symbol(0), Value::symbol(1));
    let computed = [And, ShiftRight, Divide].map(|operation| Definition::Result(operation, a, b));
    let others = [Or, Xor, ShiftLeft, Multiply, MultiplyHigh, LeadingZeros, Permute].map(|it| result(it, 2)(a));
    let plain = [
        Definition::Any,
        Definition::Within(Interval::ANY),
        Definition::Promised(0, Interval::ANY),
        Definition::Base,
        Definition::Buffer { length: a, references: 0, is_writable: true },
        Definition::Loaded { address: a, bytes: 4 },
        Definition::Reference,
        result(Divide, 0)(a),
    ];
    for definition in [&computed[..], &others, &plain].concat() {
        assert!(axiom(definition).is_none(), "{definition:?}");
    }
}

fn assert_plain_ranges<W: Integer>() {
    let (value, range) = (Value::symbol(0), Interval::between(W::of(3), W::of(9)));
    let size = Definition::Size { length: 0, unit: 4, low: range.low, span: range.span };
    assert_eq!(plain_range(size), Interval { ones: W::MAX, ..range });
    for definition in [Definition::Within(range), Definition::Promised(0, range)] {
        assert_eq!(plain_range(definition), range);
    }
    for bytes in 1..=W::BYTES {
        let most = W::wrap(u64::MAX >> (64 - 8 * bytes));
        assert_eq!(plain_range(Definition::Loaded { address: value, bytes }), Interval::masked(most));
    }
    for definition in [
        Definition::Any,
        Definition::Base,
        Definition::Buffer { length: value, references: W::ZERO, is_writable: true },
        Definition::Result(Operation::And, value, value),
        Definition::Alias(value),
        Definition::Extended(value),
        Definition::Reference,
    ] {
        assert_eq!(plain_range(definition), Interval::ANY);
    }
}

#[test]
fn plain_ranges_claim_no_more_than_is_defined() {
    assert_plain_ranges::<u32>();
    assert_plain_ranges::<u64>();
}
