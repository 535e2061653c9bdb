//! How sets of 32-bit numbers and sets of whole words tell of each other.

use planish_check::proof::extended_range;
use planish_check::{Interval, Word};
use planish_smt::{Term, Theory};

use crate::number::{numbers, words};
use crate::prove::{Proof, Set, any_set, check, check_member, has, membership, operand, proofs};
use crate::word::Unknown;

proofs! {
    widened_has_a_word_for_each_number: 32, 64;
    raised_has_just_the_multiples: 32, 64;
    extended_range_has_the_low_half: 32, 64;
    given_top_keeps_the_members_with_such_a_low_half: 32, 64;
    given_top_holds_for_every_count: 4 => 5;
}

/// The 32-bit numbers that a set of words stands for. Its upper halves are arbitrary, since a sign may fill them.
fn low_halves<const BITS: u32>(set: Set<BITS>) -> Set<32> {
    let [low, span, ones] = [set.low, set.span, set.ones].map(|part| Unknown(part.0.slice(0, 32)));
    Interval { low, span, ones }
}

fn at_top<const BITS: u32>(word: Term) -> Term {
    word.shift_left(word.like(BITS - 32))
}

fn widened_has_a_word_for_each_number<const BITS: u32>() -> Proof {
    let (a, x) = (any_set::<BITS>("a"), Term::variable(32, "x"));
    let word = a.low.0 + (x - low_halves(a).low.0).zero_extend(BITS);
    check(Theory::Bits, has(low_halves(a), x), || {
        [&membership(words(numbers(a).widened()), word)[..], &[word.slice(0, 32).equals(x)]].concat()
    })
}

/// It must have no further members, since it says what is allowed.
fn raised_has_just_the_multiples<const BITS: u32>() -> Proof {
    let (a, word) = (any_set::<BITS>("a"), Term::variable(BITS, "word"));
    let x = word.slice(BITS - 32, 32);
    let is_multiple = has(low_halves(a), x) & at_top::<BITS>(x.zero_extend(BITS)).equals(word);
    check(Theory::Bits, Term::truth(true), || {
        let is_member = has(words(numbers(a).raised()), word);
        vec![is_multiple.implies(is_member), is_member.implies(is_multiple)]
    })
}

fn extended_range_has_the_low_half<const BITS: u32>() -> Proof {
    let (top, x) = (any_set::<BITS>("top"), Term::variable(BITS, "x"));
    let extended = x.slice(0, 32).zero_extend(BITS);
    check_member(Theory::Integers, has(top, at_top::<BITS>(x)), (extended, &[]), || {
        Some(words(extended_range(numbers(top))))
    })
}

fn check_given_top<const BITS: u32>(theory: Theory, count: Unknown<BITS>) -> Proof {
    let ((a, x, in_a), tops) = (operand::<BITS>("a"), any_set("tops"));
    check_member(theory, in_a & has(tops, x.shift_left(count.0)), (x, &[]), || a.given_top(count, tops))
}

/// The checker uses no other count.
fn given_top_keeps_the_members_with_such_a_low_half<const BITS: u32>() -> Proof {
    check_given_top::<BITS>(Theory::Integers, Unknown::of(BITS - 32))
}

fn given_top_holds_for_every_count<const BITS: u32>() -> Proof {
    check_given_top::<BITS>(Theory::Bits, Unknown::named("count"))
}
