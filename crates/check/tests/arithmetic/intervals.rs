//! The methods of `Interval`. z3 cannot finish products at the full width, so those are proved on narrow words,
//! and on whole ones for a few factors.

use planish_check::{Interval, Word};
use planish_smt::{Term, Theory};

use crate::prove::{Proof, Set, any_set, check, check_member, has, membership, operand, proofs};
use crate::word::Unknown;

proofs! {
    new_sets_have_just_the_words_that_they_should: 32, 64;
    unsigned_bounds_every_member: 32, 64;
    a_set_has_the_members_of_one_that_it_includes: 32, 64;
    tightened_keeps_every_member: 4, 5, 8, 32, 64;
    meet_keeps_what_is_in_both: 32, 64;
    plus_has_every_sum: 32, 64;
    negated_has_every_opposite: 32, 64;
    times_has_every_product: 8;
    given_product_keeps_the_members_with_such_a_product: 4;
    times_holds_for_common_factors: 32, 64;
    given_product_holds_for_a_factor_of_4: 32, 64;
    without_zero_keeps_the_rest: 32, 64;
    what_an_ordering_teaches_holds: 32, 64;
}

/// These must have no further members either, since they also say what is allowed.
fn new_sets_have_just_the_words_that_they_should<const BITS: u32>() -> Proof {
    let ([a, b, Unknown(x)], always) = (["a", "b", "x"].map(Unknown::<BITS>::named), Term::truth(true));
    let is_just = |set: Set<BITS>, words: Term| vec![words.implies(has(set, x)), has(set, x).implies(words)];
    check(Theory::Bits, always, || is_just(Interval::exactly(a), x.equals(a.0)))?;
    check(Theory::Bits, always, || is_just(Interval::masked(a), (x & !a.0).is_zero()))?;
    check(Theory::Integers, always, || is_just(Interval::between(a, b), (x - a.0).at_most(b.0 - a.0)))
}

fn unsigned_bounds_every_member<const BITS: u32>() -> Proof {
    let (a, x, in_a) = operand::<BITS>("a");
    check(Theory::Integers, in_a, || {
        let (least, most) = a.unsigned();
        vec![least.0.at_most(x), x.at_most(most.0)]
    })
}

fn a_set_has_the_members_of_one_that_it_includes<const BITS: u32>() -> Proof {
    let (a, (b, y, in_b)) = (any_set::<BITS>("a"), operand("b"));
    check(Theory::Integers, in_b, || if a.includes(b) { membership(a, y).into() } else { Vec::new() })
}

/// The other proofs rest on this one, so it has each of their widths.
fn tightened_keeps_every_member<const BITS: u32>() -> Proof {
    let (a, x, in_a) = operand::<BITS>("a");
    let zeros = !a.ones.0 & a.ones.0.plus(-1);
    let (distance, skipped) = (x - a.low.0, -a.low.0 & zeros);
    // What z3 cannot see in integers. Each lemma is proved of any words, as bits.
    let rounds_down =
        |word: Term, most: Term| ((word & zeros).is_zero() & word.at_most(most)).implies(word.at_most(most & !zeros));
    let keeps_bits = |low: Term, span: Term| {
        let high = low + span;
        let bounds = [(span.is_zero(), low), (low.at_most(high), Unknown::<BITS>(high).smear().0)];
        let is_member = has::<BITS>(Interval { low: Unknown(low), span: Unknown(span), ..a }, x);
        Term::all(bounds.map(|(given, ones)| (is_member & given).implies((x & !(a.ones.0 & ones)).is_zero())))
    };
    let is_aligned =
        (x & !a.ones.0).is_zero().implies(skipped.at_most(distance) & ((distance - skipped) & zeros).is_zero());
    let [p, q] = ["p", "q"].map(|name| Term::variable(BITS, name));
    check(Theory::Bits, Term::truth(true), || vec![is_aligned, rounds_down(p, q), keeps_bits(p, q)])?;

    let known = in_a & is_aligned & rounds_down(distance - skipped, a.span.0 - skipped);
    check(Theory::Integers, known, || vec![membership(a.tightened(), x)[0]])?;
    check(Theory::Integers, in_a, || {
        let tight = a.tightened();
        let [is_between, has_its_bits] = membership(tight, x);
        vec![(is_between & keeps_bits(tight.low.0, tight.span.0)).implies(has_its_bits)]
    })
}

fn meet_keeps_what_is_in_both<const BITS: u32>() -> Proof {
    let ((a, x, in_a), b) = (operand::<BITS>("a"), any_set("b"));
    check_member(Theory::Integers, in_a & has(b, x), (x, &[]), || a.meet(b))
}

fn plus_has_every_sum<const BITS: u32>() -> Proof {
    let ((a, x, in_a), (b, y, in_b)) = (operand::<BITS>("a"), operand("b"));
    check_member(Theory::Integers, in_a & in_b, (x + y, &[]), || Some(a.plus(b)))
}

fn negated_has_every_opposite<const BITS: u32>() -> Proof {
    let (a, x, in_a) = operand::<BITS>("a");
    check_member(Theory::Integers, in_a, (-x, &[]), || Some(a.negated()))
}

fn check_times<const BITS: u32>(theory: Theory, factor: Unknown<BITS>) -> Proof {
    let (a, x, in_a) = operand::<BITS>("a");
    check_member(theory, in_a, (x * factor.0, &[-(x * factor.0)]), || Some(a.times(factor)))
}

fn check_given_product<const BITS: u32>(theory: Theory, factor: Unknown<BITS>) -> Proof {
    let ((a, x, in_a), products) = (operand::<BITS>("a"), any_set("products"));
    let given = in_a & has(products, x * factor.0);
    check_member(theory, given, (x, &[-(x * factor.0)]), || a.given_product(factor, products))
}

fn times_has_every_product<const BITS: u32>() -> Proof {
    check_times::<BITS>(Theory::Bits, Unknown::named("factor"))
}

fn given_product_keeps_the_members_with_such_a_product<const BITS: u32>() -> Proof {
    check_given_product::<BITS>(Theory::Bits, Unknown::named("factor"))
}

/// Sizes of elements and pages, a difference, and the multiple that holds a low half.
fn times_holds_for_common_factors<const BITS: u32>() -> Proof {
    let low = Unknown::<BITS>::of(1).shift_left(Unknown::of(BITS - 32));
    let mut factors = [4, 12, 1 << 16].map(Unknown::of).into_iter().chain([!Unknown::of(0), low]);
    factors.try_for_each(|factor| check_times(Theory::Integers, factor))
}

fn given_product_holds_for_a_factor_of_4<const BITS: u32>() -> Proof {
    check_given_product::<BITS>(Theory::Integers, Unknown::of(4))
}

fn without_zero_keeps_the_rest<const BITS: u32>() -> Proof {
    let (a, x, in_a) = operand::<BITS>("a");
    check_member(Theory::Integers, in_a & !x.is_zero(), (x, &[]), || a.without_zero())
}

fn what_an_ordering_teaches_holds<const BITS: u32>() -> Proof {
    let ((a, x, in_a), (b, y, in_b), gap) = (operand::<BITS>("a"), operand::<BITS>("b"), Unknown::named("gap"));
    let are_apart = x.at_most(y) & gap.0.at_most(y - x);
    check_member(Theory::Integers, are_apart & in_b, (x, &[]), || b.below(gap))?;
    check_member(Theory::Integers, are_apart & in_a, (y, &[]), || a.above(gap))?;
    check_member(Theory::Integers, are_apart & in_a & in_b, (y - x, &[]), || a.distance_to(b, gap))
}
