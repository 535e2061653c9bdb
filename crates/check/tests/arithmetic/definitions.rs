//! What a symbol's definition says of it. This code takes only `u32`s, so it is run on samples.

use planish_check::proof::{axiom, plain_range};
use planish_check::{Definition, Operation, Range, Value};

use crate::word::sample;

fn has(range: Range, word: u32) -> bool {
    word.wrapping_sub(range.low) <= range.span && word & !range.ones == 0
}

#[test]
fn axioms_hold() {
    let (operand, rng) = (Value::symbol(0), &mut fastrand::Rng::with_seed(1));
    let mut stated = 0;
    for _ in 0..200_000 {
        let (x, y) = (sample(rng), sample(rng));
        let result = |operation| Definition::Result(operation, operand, Value::constant(y));
        for (definition, symbol) in [
            (Definition::Alias(operand), x),
            (result(Operation::And), x & y),
            (result(Operation::ShiftRight), x.unbounded_shr(y)),
            (result(Operation::Divide), x.checked_div(y).unwrap_or(0)),
        ] {
            let Some((of, factor, range)) = axiom(definition) else { continue };
            assert!(of == operand && has(range, x.wrapping_sub(symbol.wrapping_mul(factor))), "{definition:?}, {x:#x}");
            stated += 1;
        }
    }
    assert!(stated > 600_000);
}

#[test]
fn nothing_else_has_an_axiom() {
    use Operation::*;
    let (a, b) = (Value::symbol(0), Value::symbol(1));
    for operation in [And, ShiftRight, Divide] {
        assert_eq!(axiom(Definition::Result(operation, a, b)), None);
        assert_eq!(axiom(Definition::Result(operation, a, Value::UNKNOWN)), None);
    }
    for operation in [Or, Xor, ShiftLeft, Multiply, MultiplyHigh, LeadingZeros, Permute] {
        assert_eq!(axiom(Definition::Result(operation, a, Value::constant(2))), None);
    }
}

#[test]
fn plain_ranges_claim_no_more_than_is_defined() {
    let (value, range) = (Value::symbol(0), Range::between(3, 9));
    assert_eq!(plain_range(Definition::Within(range)), range);
    assert_eq!(plain_range(Definition::Promised(0, range)), range);
    for (bytes, most) in [(1, 0xff), (2, 0xffff), (3, 0xff_ffff), (4, u32::MAX)] {
        assert_eq!(plain_range(Definition::Loaded { address: value, bytes }), Range::masked(most));
    }
    let buffer = Definition::Buffer { length: value, is_writable: true };
    let result = Definition::Result(Operation::And, value, value);
    for definition in [Definition::Any, Definition::Base, buffer, result, Definition::Alias(value)] {
        assert_eq!(plain_range(definition), Range::ANY);
    }
}
