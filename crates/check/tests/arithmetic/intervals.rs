//! The methods of `Interval`. z3 cannot finish products at the full width, so those are proved on narrow words.

use planish_check::Interval;
use planish_smt::{Term, Theory};

use crate::prove::{Proof, Set, any_set, check, check_member, has, membership, operand};
use crate::word::Unknown;

/// These must have no further members either, since they also say what is allowed.
#[test]
fn new_sets_have_just_the_words_that_they_should() -> Proof {
    let ([a, b, Unknown(x)], always) = (["a", "b", "x"].map(Unknown::<32>::named), Term::truth(true));
    let is_just = |set: Set<32>, words: Term| vec![words.implies(has(set, x)), has(set, x).implies(words)];
    check(Theory::Bits, always, || is_just(Interval::exactly(a), x.equals(a.0)))?;
    check(Theory::Bits, always, || is_just(Interval::masked(a), (x & !a.0).is_zero()))?;
    check(Theory::Integers, always, || is_just(Interval::between(a, b), (x - a.0).at_most(b.0 - a.0)))
}

#[test]
fn unsigned_bounds_every_member() -> Proof {
    let (a, x, in_a) = operand::<32>("a");
    check(Theory::Integers, in_a, || {
        let (least, most) = a.unsigned();
        vec![least.0.at_most(x), x.at_most(most.0)]
    })
}

#[test]
fn a_set_has_the_members_of_one_that_it_includes() -> Proof {
    let (a, (b, y, in_b)) = (any_set::<32>("a"), operand("b"));
    check(Theory::Integers, in_b, || if a.includes(b) { membership(a, y).into() } else { Vec::new() })
}

#[test]
fn tightened_keeps_every_member() -> Proof {
    let (a, x, in_a) = operand::<32>("a");
    check(Theory::Integers, in_a, || membership(a.tightened(), x).into())
}

#[test]
fn meet_keeps_what_is_in_both() -> Proof {
    let ((a, x, in_a), b) = (operand::<32>("a"), any_set("b"));
    check_member(Theory::Integers, in_a & has(b, x), (x, &[]), || a.meet(b))
}

#[test]
fn plus_has_every_sum() -> Proof {
    let ((a, x, in_a), (b, y, in_b)) = (operand::<32>("a"), operand("b"));
    check_member(Theory::Integers, in_a & in_b, (x + y, &[]), || Some(a.plus(b)))
}

#[test]
fn negated_has_every_opposite() -> Proof {
    let (a, x, in_a) = operand::<32>("a");
    check_member(Theory::Integers, in_a, (-x, &[]), || Some(a.negated()))
}

#[test]
fn times_has_every_product() -> Proof {
    let ((a, x, in_a), factor) = (operand::<8>("a"), Unknown::named("factor"));
    check_member(Theory::Bits, in_a, (x * factor.0, &[-(x * factor.0)]), || Some(a.times(factor)))
}

#[test]
fn given_product_keeps_the_members_with_such_a_product() -> Proof {
    let ((a, x, in_a), factor, products) = (operand::<4>("a"), Unknown::named("factor"), any_set("products"));
    let given = in_a & has(products, x * factor.0);
    check_member(Theory::Bits, given, (x, &[-(x * factor.0)]), || a.given_product(factor, products))
}

#[test]
fn without_zero_keeps_the_rest() -> Proof {
    let (a, x, in_a) = operand::<32>("a");
    check_member(Theory::Integers, in_a & !x.is_zero(), (x, &[]), || a.without_zero())
}

#[test]
fn what_an_ordering_teaches_holds() -> Proof {
    let ((a, x, in_a), (b, y, in_b), gap) = (operand::<32>("a"), operand::<32>("b"), Unknown::named("gap"));
    let are_apart = x.at_most(y) & gap.0.at_most(y - x);
    check_member(Theory::Integers, are_apart & in_b, (x, &[]), || b.below(gap))?;
    check_member(Theory::Integers, are_apart & in_a, (y, &[]), || a.above(gap))?;
    check_member(Theory::Integers, are_apart & in_a & in_b, (y - x, &[]), || a.distance_to(b, gap))
}
