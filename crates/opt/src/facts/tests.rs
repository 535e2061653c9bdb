//! Every transfer function must contain what [`Op::evaluate`] gives.

use fastrand::Rng;
use planish_ir::{Access, Op, Space, Type};

use super::{Facts, negated};
use crate::testing::{INTEGERS, boundary_value, facts_around, holds, member, pick, signatures};

const COMPARISONS: [Op; 6] = [Op::Eq, Op::Ne, Op::LtS, Op::LeS, Op::LtU, Op::LeU];

/// The type has room for the facts, and some value is within their bounds.
fn is_well_formed(facts: Facts, ty: Type) -> bool {
    let whole = Facts::unknown(ty);
    facts.or(whole) == whole && facts.umin <= facts.umax && facts.smin <= facts.smax
}

fn admits(facts: Facts, ty: Type, bits: u64) -> bool {
    is_well_formed(facts, ty) && holds(facts, ty, bits)
}

/// Facts, and a value of which they hold. Nothing is ever known of a float.
fn sample(rng: &mut Rng, ty: Type) -> (Facts, u64) {
    let bits = boundary_value(rng, ty);
    let facts = if ty.is_int() { facts_around(rng, ty, bits) } else { Facts::unknown(ty) };
    assert!(admits(facts, ty, bits), "{facts:x?} of {bits:#x}");
    (facts, bits)
}

fn compare(op: Op, ty: Type, a: u64, b: u64) -> bool {
    op.evaluate(Type::I32, ty, &[a, b]) == Some(1)
}

#[test]
fn every_operation_contains_its_results() {
    let rng = &mut Rng::with_seed(1);
    for &op in Op::ARITHMETIC {
        for (ty, types) in signatures(op).into_iter().filter(|(ty, _)| ty.is_int()) {
            for _ in 0..10_000 {
                let (args, known): (Vec<Facts>, Vec<u64>) = types.iter().map(|&ty| sample(rng, ty)).unzip();
                let facts = Facts::of_op(op, ty, types[0], &args);
                for _ in 0..4 {
                    let bits: Vec<u64> =
                        (0..args.len()).map(|at| member(rng, args[at], types[at], known[at])).collect();
                    let result = op.evaluate(ty, types[0], &bits).unwrap();
                    assert!(admits(facts, ty, result), "{op:?} {ty:?} of {bits:x?} in {args:x?} is not in {facts:x?}");
                }
            }
        }
    }
}

/// The facts that operations give are not all of the shapes that [`sample`] makes.
#[test]
fn chains_of_operations_contain_their_results() {
    let rng = &mut Rng::with_seed(2);
    let mut ops: Vec<(Op, (Type, Vec<Type>))> =
        Op::ARITHMETIC.iter().flat_map(|&op| signatures(op).into_iter().map(move |types| (op, types))).collect();
    ops.retain(|(_, (ty, types))| ty.is_int() && types[0].is_int());
    for _ in 0..20_000 {
        let mut pools = INTEGERS.map(|ty| vec![sample(rng, ty), sample(rng, ty)]);
        for _ in 0..12 {
            let (op, (ty, types)) = pick(rng, &ops);
            let (args, bits): (Vec<Facts>, Vec<u64>) =
                types.iter().map(|&ty| pick(rng, &pools[usize::from(ty == Type::I64)])).unzip();
            let (facts, result) = (Facts::of_op(op, ty, types[0], &args), op.evaluate(ty, types[0], &bits).unwrap());
            assert!(admits(facts, ty, result), "{op:?} {ty:?} of {bits:x?} in {args:x?} is not in {facts:x?}");
            pools[usize::from(ty == Type::I64)].push((facts, result));
        }
    }
}

#[test]
fn and_keeps_what_both_hold_and_or_what_either_does() {
    let rng = &mut Rng::with_seed(3);
    for ty in INTEGERS {
        for _ in 0..100_000 {
            let (a, known) = sample(rng, ty);
            let bits = member(rng, a, ty, known);
            let b = facts_around(rng, ty, bits);
            assert!(admits(a.and(ty, b), ty, bits), "{bits:#x} in {a:x?} and {b:x?}");
            let (other, other_bits) = sample(rng, ty);
            assert!(admits(a.or(other), ty, bits) && admits(a.or(other), ty, other_bits), "{a:x?} or {other:x?}");
            assert!(is_well_formed(a.and(ty, other), ty), "{a:x?} and {other:x?}, which may contradict it");
        }
    }
}

#[test]
fn given_keeps_the_operands_of_which_the_comparison_holds() {
    let rng = &mut Rng::with_seed(4);
    for ty in INTEGERS {
        for _ in 0..200_000 {
            let ((a, x), op) = (sample(rng, ty), pick(rng, &COMPARISONS));
            let y =
                if rng.bool() { boundary_value(rng, ty) } else { x.wrapping_add_signed(rng.i64(-1..=1)) & ty.mask() };
            let b = facts_around(rng, ty, y);
            let (x, y) = (member(rng, a, ty, x), member(rng, b, ty, y));
            let (of_a, of_b) = Facts::given(op, ty, a, b);
            assert!(is_well_formed(of_a, ty) && is_well_formed(of_b, ty), "{op:?} {a:x?} {b:x?}");
            if compare(op, ty, x, y) {
                assert!(holds(of_a, ty, x) && holds(of_b, ty, y), "{op:?} {x:#x} {y:#x} in {a:x?} {b:x?}");
            }
            let (opposite, left, right) = negated(op, x, y);
            assert_ne!(compare(op, ty, x, y), compare(opposite, ty, left, right));
        }
    }
}

#[test]
fn wrapping_keeps_every_number_of_the_range() {
    let rng = &mut Rng::with_seed(5);
    for ty in INTEGERS {
        for _ in 0..100_000 {
            let low = i128::from(boundary_value(rng, Type::I64) as i64) << pick(rng, &[0, 0, 1, 32, 62]);
            let high = low + (i128::from(boundary_value(rng, ty)) << rng.u32(..2));
            let facts = Facts::wrapping(ty, low, high);
            for number in [low, high, rng.i128(low..=high)] {
                assert!(admits(facts, ty, number as u64 & ty.mask()), "{number} in {low}..={high}: {facts:x?}");
            }
        }
        assert_eq!(Facts::wrapping(ty, i128::MIN, i128::MAX), Facts::unknown(ty));
    }
}

#[test]
fn a_load_has_exactly_the_range_of_its_width() {
    let of = |ty, bytes, signed| Facts::of_load(ty, Access { signed, ..Access::new(Space::Linear, bytes, 0) });
    let widths = [(1, 0xff, -0x80, 0x7f), (2, 0xffff, -0x8000, 0x7fff), (4, 0xffff_ffff, -0x8000_0000, 0x7fff_ffff)];
    for ty in INTEGERS {
        for (bytes, umax, smin, smax) in widths.into_iter().filter(|width| u32::from(width.0) < ty.bytes()) {
            assert_eq!(of(ty, bytes, false), Facts { umin: 0, umax, smin: 0, smax: umax as i64, zeros: !umax });
            assert_eq!(of(ty, bytes, true), Facts { smin, smax, ..Facts::unknown(ty) });
        }
        assert_eq!(of(ty, ty.bytes() as u8, false), Facts::unknown(ty));
    }
}

/// Knowing nothing would pass all of the above.
#[test]
fn the_facts_of_addresses_are_tight() {
    let ty = Type::I32;
    let with = |op, facts, constant| Facts::of_op(op, ty, ty, &[facts, Facts::exactly(ty, constant)]);
    let bounds = |facts: Facts| (facts.umin, facts.umax);
    let (any, index) = (Facts::unknown(ty), Facts::unsigned(ty, 1, 9));
    assert_eq!(bounds(with(Op::Add, with(Op::Shl, index, 2), 100)), (104, 136));
    assert_eq!(with(Op::Mul, index, 12).zeros & 0xf, 3);
    assert_eq!(bounds(with(Op::Add, index, u32::MAX.into())), (0, 8));
    assert_eq!(bounds(with(Op::And, any, 0xfc)), (0, 0xfc));
    assert_eq!(bounds(with(Op::ShrU, any, 24)), (0, 0xff));
    // The isolation check could not follow a remainder's range, so no check may be removed for it.
    assert_eq!(bounds(with(Op::RemU, any, 10)), bounds(any));
    assert_eq!(with(Op::LtU, index, 10).constant(), Some(1));
    assert_eq!(bounds(Facts::given(Op::LtU, ty, any, index).0), (0, 8));
}
