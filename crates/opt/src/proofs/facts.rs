//! The transfer functions are sound, and do not overflow.
//!
//! `and` keeps any value of which both its operands hold, and gives well-formed facts. Every other function gives
//! the `and` of claims, so it remains to show that each claim holds.

use std::cell::RefCell;
use std::collections::BTreeMap;

use planish_ir::{Access, Op, Space, Type};
use planish_smt::paths::{Prover, explore};
use planish_smt::{Term, Theory};

use super::numbers::{Int, Operand};
use super::words::compute;
use crate::facts::{Known, Unsigned, negated};
use crate::testing::{INTEGERS, signatures};

type Full = Operand<64, 128>;
type Claim<const BITS: u32, const WIDE: u32> = Known<Int<BITS, false, WIDE>>;

const COMPARISONS: [Op; 6] = [Op::Eq, Op::Ne, Op::LtS, Op::LeS, Op::LtU, Op::LeU];

/// z3 cannot finish these at the full width, so they are proved for all operands of four bits, or three in a product
/// of i32s. The bounds of a shift to the left come from a product.
const NARROW: [Op; 8] = [Op::Mul, Op::MulWideS, Op::MulWideU, Op::DivS, Op::DivU, Op::RemS, Op::RemU, Op::Shl];

/// Proves that what `code` claims holds of `value`.
fn prove_claims<const BITS: u32, const WIDE: u32>(
    prover: &mut Prover,
    (what, theory): (&str, Theory),
    (operands, given): (&[Operand<BITS, WIDE>], Term),
    value: Term,
    code: impl Fn() -> Vec<Claim<BITS, WIDE>>,
) {
    let given = given & Term::all(operands.iter().map(|operand| operand.is_within_facts()));
    let shown: Vec<Term> = operands.iter().flat_map(|operand| operand.parts()).collect();
    // Most zeros follow from the operands' zeros alone, on whatever path.
    let (known, evident) = (operands.iter().map(|it| it.facts.has_zeros_of(it.value)), RefCell::new(BTreeMap::new()));
    let (known, asked) = (Term::all(known), RefCell::new(&mut *prover));
    let zeros = explore(|| {
        let is_evident = |goal: Term| {
            *evident.borrow_mut().entry(goal).or_insert_with(|| asked.borrow_mut().is_evident(known.implies(goal)))
        };
        code().into_iter().map(|claim| claim.has_zeros_of(value)).filter(|&goal| !is_evident(goal)).collect()
    });
    let bounds = explore(|| vec![Term::all(code().into_iter().map(|claim| claim.bounds(value)))]);
    let mut goals = [zeros, bounds].concat();
    goals.sort();
    goals.dedup();
    prover.prove(what, theory, given, &goals, &shown);
}

/// Any bounds and zeros at all, and a value of the type.
fn arbitrary(name: &str, ty: Type) -> Full {
    Operand { value: Term::variable(ty.bits(), "value"), ..Operand::new(name, Type::I64) }
}

#[test]
fn and_keeps_what_both_hold_and_or_what_either_does() {
    let prover = &mut Prover::start();
    for ty in INTEGERS {
        let (a, b) = (arbitrary("a", ty), arbitrary("b", ty));
        let is_well_formed = |facts: Claim<64, 128>| facts.fits(ty) & facts.has_high_zeros(ty);
        let (given, shown) = (is_well_formed(a.facts), [a.parts(), b.parts()].concat());
        let keeps = |before: Term, facts: Claim<64, 128>| {
            [before.implies(facts.bounds(a.value)), before.implies(facts.has_zeros_of(a.value)), is_well_formed(facts)]
        };

        // The bounds need the zeros, which are proved first.
        let (both, overlap) = (a.is_within_facts() & b.is_within_facts(), a.facts.overlap(b.facts));
        let [bounds, zeros, form] = keeps(both, overlap);
        prover.prove("the zeros of overlap", Theory::Bits, given, &[zeros], &shown);
        prover.prove("overlap", Theory::Integers, given & zeros, &[bounds, overlap.fits(ty)], &shown);
        prover.prove("the form of overlap", Theory::Bits, given & overlap.fits(ty), &[form], &shown);

        let bounds_agree = |facts: Claim<64, 128>| facts.smin.0.sign() | facts.umax.0.equals(facts.smax.0);
        let goals = explore(|| {
            let facts = a.facts.by_sign(ty);
            facts.map_or(vec![], |facts| vec![Term::all(keeps(a.is_within_facts(), facts)) & bounds_agree(facts)])
        });
        prover.prove("by_sign", Theory::Integers, given, &goals, &shown);

        let goals = explore(|| keeps(a.is_within_facts(), a.facts.tightened()).into());
        prover.prove("tightened", Theory::Integers, given & bounds_agree(a.facts), &goals, &shown);

        let either = keeps(a.is_within_facts() | b.is_within_facts(), a.facts.or(b.facts));
        prover.prove("or", Theory::Integers, given & is_well_formed(b.facts), &either, &shown);
    }
}

#[test]
fn facts_that_are_made_afresh_hold() {
    let (prover, always) = (&mut Prover::start(), Term::truth(true));
    for ty in INTEGERS {
        let value = Term::variable(ty.bits(), "value");
        let fresh = || vec![Known::unknown(ty), Full::exactly(ty, value).facts];
        prove_claims(prover, ("unknown and exactly", Theory::Bits), (&[], always), value, fresh);
        let goals = explore(|| fresh().into_iter().map(|facts| facts.fits(ty) & facts.has_high_zeros(ty)).collect());
        prover.prove("the form of unknown and exactly", Theory::Bits, always, &goals, &[value]);

        let [low, number, high] = ["low", "number", "high"].map(|name| Term::variable(128, name));
        let (given, wrapped) = (!number.less(low) & !high.less(number), number.slice(0, ty.bits()));
        let between = || Vec::from_iter(Claim::<64, 128>::claim_between(ty, (Int(low), Int(high))));
        prove_claims(prover, ("wrapping", Theory::Integers), (&[], given), wrapped, between);

        for (bytes, signed) in [1, 2, 4].into_iter().flat_map(|bytes| [(bytes, false), (bytes, true)]) {
            let loaded = value.slice(0, 8 * u32::from(bytes));
            let loaded = if signed { loaded.sign_extend(ty.bits()) } else { loaded.zero_extend(ty.bits()) };
            let facts =
                || vec![Claim::<64, 128>::of_load(ty, Access { signed, ..Access::new(Space::Linear, bytes, 0) })];
            prove_claims(prover, ("a load", Theory::Bits), (&[], always), loaded, facts);
        }
    }
}

#[test]
fn what_a_comparison_teaches_holds() {
    let prover = &mut Prover::start();
    for ty in INTEGERS {
        let [a, b] = ["a", "b"].map(|name| Full::new(name, ty));
        let holds = |op, a: Full, b: Full| compute(op, 1, &[a.value, b.value]);
        for op in COMPARISONS {
            let (what, given) = (format!("given {op:?} {ty:?}"), (&[a, b][..], holds(op, a, b)));
            let claims = || Known::claims_given(op, ty, a.facts, b.facts);
            prove_claims(prover, (&what, Theory::Integers), given, a.value, || vec![claims().0]);
            prove_claims(prover, (&what, Theory::Integers), given, b.value, || vec![claims().1]);
            let (opposite, left, right) = negated(op, a, b);
            let differ = [holds(op, a, b) ^ holds(opposite, left, right)];
            prover.prove("negated", Theory::Bits, Term::truth(true), &differ, &[a.value, b.value]);
        }
        let (given, difference) = ((&[a, b][..], holds(Op::LeU, b, a)), a.value - b.value);
        let claim = || vec![Known::claim_of_difference(ty, a.facts, b.facts)];
        prove_claims(prover, ("a difference", Theory::Integers), given, difference, claim);
    }
}

fn prove_operation<const BITS: u32, const WIDE: u32>(
    prover: &mut Prover,
    (op, theory): (Op, Theory),
    (ty, arg): (Type, Type),
    operands: &[Operand<BITS, WIDE>],
) {
    let values: Vec<Term> = operands.iter().map(|operand| operand.value).collect();
    let (result, what) =
        (compute(op, Int::<BITS, false, WIDE>::bits(ty), &values), format!("{op:?} {arg:?} in {BITS}"));
    let (a, b) = (operands[0].facts, operands[operands.len() - 1].facts);
    let claims = || Known::claims(op, ty, arg, a, b).into_iter().flatten().collect();
    prove_claims(prover, (&what, theory), (operands, Term::truth(true)), result, claims);
}

fn operands<const BITS: u32, const WIDE: u32>(types: &[Type]) -> Vec<Operand<BITS, WIDE>> {
    ["a", "b"].into_iter().zip(types).map(|(name, &ty)| Operand::new(name, ty)).collect()
}

/// Each operation that has claims, with its types. A selection has only `or`.
fn operations() -> impl Iterator<Item = (Op, Type, Vec<Type>)> {
    let all = Op::ARITHMETIC.iter().flat_map(|&op| signatures(op).into_iter().map(move |(ty, types)| (op, ty, types)));
    all.filter(|&(op, ty, _)| ty.is_int() && op != Op::Select)
}

#[test]
fn each_operation_s_claims_hold() {
    let prover = &mut Prover::start();
    for (op, ty, types) in operations().filter(|(op, ..)| !NARROW.contains(op)) {
        let is_wiring = matches!(op, Op::ShrS | Op::ShrU | Op::ShrSatS | Op::ShrSatU | Op::Clz | Op::Ctz | Op::Popcnt);
        let theory = if is_wiring { Theory::Bits } else { Theory::Integers };
        prove_operation::<64, 128>(prover, (op, theory), (ty, types[0]), &operands(&types));
    }
}

#[test]
fn the_claims_of_products_and_quotients_hold_at_a_narrow_width() {
    let prover = &mut Prover::start();
    for (op, ty, types) in operations().filter(|(op, ..)| NARROW.contains(op)) {
        match types[0] {
            Type::I32 if matches!(op, Op::Mul | Op::MulWideS | Op::MulWideU) => {
                prove_operation::<6, 12>(prover, (op, Theory::Bits), (ty, Type::I32), &operands(&types));
            }
            Type::I32 => prove_operation::<8, 16>(prover, (op, Theory::Bits), (ty, Type::I32), &operands(&types)),
            arg => prove_operation::<4, 8>(prover, (op, Theory::Bits), (ty, arg), &operands(&types)),
        }
    }
}

#[test]
fn wrong_claims_and_overflows_are_refuted() {
    let (prover, ty) = (&mut Prover::start(), Type::I64);
    let [a, b] = ["a", "b"].map(|name| Full::new(name, ty));
    let given = a.is_within_facts() & b.is_within_facts();
    let mut is_refuted = |theory, value: Term, claim: &dyn Fn() -> Claim<64, 128>| {
        let goals = explore(|| vec![Operand { facts: claim(), value }.is_within_facts()]);
        prover.check(theory, given, &goals, &[]).is_err_and(|why| why.starts_with("is wrong"))
    };
    let greater = a.facts.umax.max(b.facts.umax);
    assert!(is_refuted(Theory::Integers, a.value - b.value, &|| Known::claim_of_difference(ty, a.facts, b.facts)));
    assert!(is_refuted(Theory::Bits, a.value | b.value, &|| Known { umax: greater, ..Known::unknown(ty) }));
    assert!(is_refuted(Theory::Bits, a.value + b.value, &|| Known {
        zeros: a.facts.zeros & b.facts.zeros,
        ..Known::unknown(ty)
    }));
    // This is true wherever the sum of the bounds does not overflow.
    assert!(is_refuted(Theory::Integers, a.value, &|| Known {
        umax: (a.facts.umax + b.facts.umax).max(greater),
        ..Known::unknown(ty)
    }));
}
