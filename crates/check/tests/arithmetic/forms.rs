//! `aligned` keeps every value that a form can have.

use planish_check::proof::aligned;
use planish_check::{Form, Integer};
use planish_smt::{Term, Theory};

use crate::number::{Number, numbers, words};
use crate::prove::{Proof, any_set, check, check_member, has, proofs};

proofs! {
    a_product_has_its_factors_low_zeros: 32, 64;
    a_sum_has_the_low_zeros_of_both_parts: 32, 64;
    aligned_keeps_every_value: 32, 64;
}

/// Whether `word` has zeros wherever `model` has them below its lowest one.
fn is_aligned_as(word: Term, model: Term) -> Term {
    (word & !model & model.plus(-1)).is_zero()
}

fn a_product_has_its_factors_low_zeros<const BITS: u32>() -> Proof {
    let [factor, symbol] = ["factor", "symbol"].map(|name| Term::variable(BITS, name));
    check(Theory::Bits, Term::truth(true), || vec![is_aligned_as(factor * symbol, factor)])
}

fn a_sum_has_the_low_zeros_of_both_parts<const BITS: u32>() -> Proof {
    let [x, y, a, b] = ["x", "y", "a", "b"].map(|name| Term::variable(BITS, name));
    check(Theory::Bits, is_aligned_as(x, a) & is_aligned_as(y, b), || vec![is_aligned_as(x + y, a | b)])
}

/// By the two proofs above, a form's value is aligned as the union of its constant and its factors is.
fn aligned_keeps_every_value<const BITS: u32>() -> Proof {
    let (range, [value, constant]) =
        (any_set::<BITS>("range"), ["value", "constant"].map(|it| Term::variable(BITS, it)));
    (0..=Form::<u32>::CAPACITY as u32).try_for_each(|length| {
        let factors: Vec<Term> = (0..length).map(|at| Term::variable(BITS, &format!("factor{at}"))).collect();
        let union = factors.iter().fold(constant, |union, &factor| union | factor);
        check_member(Theory::Bits, has(range, value) & is_aligned_as(value, union), (value, &[]), || {
            let mut form = Form::constant(Number::new(constant));
            for (&factor, symbol) in factors.iter().zip(0..) {
                let factor = Number::new(factor);
                // A factor of 0 makes a shorter form, which has its own proof.
                if factor == Number::ZERO {
                    return Some(range);
                }
                form = form.plus(&Form::symbol(symbol), factor).unwrap();
            }
            Some(words(aligned(&form, numbers(range))))
        })
    })
}
