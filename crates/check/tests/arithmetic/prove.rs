//! What it means to be in a set, and how a claim about sets is put to z3.

use std::cell::RefCell;

use planish_check::{Interval, Word};
use planish_smt::paths::{Prover, explore};
use planish_smt::{Term, Theory};

use crate::word::Unknown;

/// Fails if a goal is wrong, or is not decided.
pub type Proof = Result<(), String>;

/// Makes a test of each function at each width, with a name like `plus_has_every_sum::at_64_bits`. A width after `=>`
/// takes long, so the test before it proves that too only if `PLANISH_SLOW_PROOFS` is set.
macro_rules! proofs {
    ($($name:ident: $($bits:tt $(=> $slow:literal)?),+;)*) => {
        $(mod $name {
            $($crate::prove::proofs!(@name $bits, $name $($slow)?);)+
        })*
    };
    (@name 4, $($rest:tt)*) => { $crate::prove::proofs!(@test at_4_bits, 4, $($rest)*); };
    (@name 5, $($rest:tt)*) => { $crate::prove::proofs!(@test at_5_bits, 5, $($rest)*); };
    (@name 8, $($rest:tt)*) => { $crate::prove::proofs!(@test at_8_bits, 8, $($rest)*); };
    (@name 32, $($rest:tt)*) => { $crate::prove::proofs!(@test at_32_bits, 32, $($rest)*); };
    (@name 64, $($rest:tt)*) => { $crate::prove::proofs!(@test at_64_bits, 64, $($rest)*); };
    (@test $test:ident, $bits:literal, $name:ident $($slow:literal)?) => {
        #[test]
        fn $test() -> $crate::prove::Proof {
            $(if std::env::var_os("PLANISH_SLOW_PROOFS").is_some() {
                super::$name::<$slow>()?;
            })?
            super::$name::<$bits>()
        }
    };
}

pub(crate) use proofs;

pub type Set<const BITS: u32> = Interval<Unknown<BITS>>;

pub fn any_set<const BITS: u32>(name: &str) -> Set<BITS> {
    let [low, span, ones] = ["low", "span", "ones"].map(|part| Unknown::named(&format!("{name}.{part}")));
    Interval { low, span, ones }
}

/// An arbitrary set, a word, and the condition that the word is in the set.
pub fn operand<const BITS: u32>(name: &str) -> (Set<BITS>, Term, Term) {
    let (set, word) = (any_set(name), Term::variable(BITS, name));
    (set, word, has(set, word))
}

/// A word is a member if both hold. z3 finds them easier apart.
pub fn membership<const BITS: u32>(set: Set<BITS>, word: Term) -> [Term; 2] {
    [(word - set.low.0).at_most(set.span.0), (word & !set.ones.0).is_zero()]
}

pub fn has<const BITS: u32>(set: Set<BITS>, word: Term) -> Term {
    Term::all(membership(set, word))
}

/// The arguments of the calls of `tightened` on this path, each as its three parts.
type Calls = Vec<[Term; 3]>;

thread_local! {
    /// Present while `tightened` is replaced.
    static CALLS: RefCell<Option<Calls>> = const { RefCell::new(None) };
}

fn parts<const BITS: u32>(set: Set<BITS>) -> [Term; 3] {
    [set.low.0, set.span.0, set.ones.0]
}

fn result_of_call<const BITS: u32>(index: usize) -> Set<BITS> {
    any_set(&format!("tightened{index}"))
}

/// An unknown set, of which only what `tightened_keeps_every_member` proves will be assumed.
pub fn stand_in<const BITS: u32>(set: Set<BITS>) -> Option<Set<BITS>> {
    CALLS.with_borrow_mut(|calls| {
        let calls = calls.as_mut()?;
        calls.push(parts(set));
        Some(result_of_call(calls.len() - 1))
    })
}

/// Whether what `code` returns follows from `given` on every path. It must not divide by 0 even where `given` fails.
pub fn check(theory: Theory, given: Term, code: impl Fn() -> Vec<Term>) -> Proof {
    let goals = explore(|| code().into_iter().map(|goal| given.implies(goal)).collect());
    let prover = &mut Prover::start();
    // A proof from what cannot hold would say nothing.
    prover.check(theory, given, &[], &[])?;
    prover.check(theory, Term::truth(true), &goals, &[])
}

/// Whether the set that `code` gives has `word`. `None` has no word. Each call of `tightened` but one that gives the
/// result is assumed to keep the words `on_the_way`. The theory is for the set's ends: its bits are proved as bits.
pub fn check_member<const BITS: u32>(
    theory: Theory,
    given: Term,
    (word, on_the_way): (Term, &[Term]),
    code: impl Fn() -> Option<Set<BITS>>,
) -> Proof {
    let goals = || {
        CALLS.set(Some(Vec::new()));
        let set = code();
        let mut goals = set.map_or([Term::truth(false), Term::truth(true)], |set| membership(set, word));
        let mut assumed = Term::truth(true);
        for (index, call) in CALLS.take().expect("it was just set").into_iter().enumerate() {
            let [low, span, ones] = call.map(Unknown::<BITS>);
            let (loose, tight) = (Interval { low, span, ones }, result_of_call::<BITS>(index));
            if set.map(parts) == Some(parts(tight)) {
                goals = membership(loose, word);
            } else {
                assumed =
                    assumed & Term::all(on_the_way.iter().map(|&word| has(loose, word).implies(has(tight, word))));
            }
        }
        goals.map(|goal| assumed.implies(goal))
    };
    check(theory, given, || vec![goals()[0]])?;
    check(Theory::Bits, given, || vec![goals()[1]])
}

#[test]
fn wrong_rules_and_divisions_by_zero_are_refuted() {
    let ((a, x, in_a), (b, y, in_b)) = (operand::<32>("a"), operand::<32>("b"));
    let is_refuted = |word: Term, code: &dyn Fn() -> Option<Set<32>>| {
        check_member(Theory::Bits, in_a & in_b, (word, &[]), code).is_err_and(|why| why.starts_with("is wrong"))
    };
    let all = !Unknown::of(0);
    // The sum of the spans may overflow.
    let sum = Interval { low: a.low.plus(b.low), span: a.span.plus(b.span), ones: all };
    assert!(is_refuted(x + y, &|| Some(sum.tightened())));
    // A carry may set a bit that neither has.
    assert!(is_refuted(x + y, &|| Some(Interval::masked(a.ones | b.ones))));
    // A set that passes through 0 has members, though it starts above its bits.
    assert!(is_refuted(x, &|| (a.low <= a.ones).then_some(a)));
    // The set is right, but not the way to it.
    assert!(is_refuted(x, &|| Some(Interval { ones: all | (all / b.span), ..a })));
    assert!(!is_refuted(x, &|| Some(Interval { ones: all, ..a }.tightened())));
}
