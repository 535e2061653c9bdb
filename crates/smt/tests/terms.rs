//! The simplifier, the encodings and the lemmas are trusted by every proof, so they are held to plain arithmetic.

use fastrand::Rng;
use planish_smt::{Answer, Model, Solver, Term, Theory, with_fresh_terms};

const EFFORT: u32 = 2_000_000;

/// A term, and the value that it must have.
type Sample = (Term, u64);

fn mask(width: u32) -> u64 {
    u64::MAX >> (64 - width)
}

fn signed((term, bits): Sample) -> i64 {
    (bits << (64 - term.width())) as i64 >> (64 - term.width())
}

fn edgy(rng: &mut Rng, width: u32) -> u64 {
    let bit = 1u64 << rng.u32(..width);
    let run = (bit - 1) << rng.u32(..width);
    let choices = [0, 1, u64::MAX, bit, bit - 1, !(bit - 1), run, rng.u64(..=u64::from(width)), rng.u64(..)];
    choices[rng.usize(..choices.len())] & mask(width)
}

/// Another term of the same width, made of recent ones.
fn combine(rng: &mut Rng, pool: &[Sample]) -> Sample {
    let width = pool[0].0.width();
    let mut pick = || match rng.u32(..4) {
        0 => Some(edgy(rng, width)).map(|bits| (Term::constant(width, bits), bits)).unwrap(),
        1 => pool[pool.len() - 1],
        _ => pool[rng.usize(..pool.len())],
    };
    let [first @ (a, x), second @ (b, y), (c, z)] = [pick(), pick(), pick()];
    let (count, half) = (y.min(64) as u32, width / 2);
    let from = if rng.bool() { [0, half][rng.usize(..2)] } else { rng.u32(..width) };
    let kept = if rng.bool() { half.min(width - from) } else { rng.u32(1..=width - from) };
    let part = (a.slice(from, kept), x >> from & mask(kept));
    let condition = |term: Term, holds: bool| (term.zero_extend(width), u64::from(holds));
    let (term, bits) = match rng.u32(..30) {
        0 if rng.bool() => (a.add_by_words(b), x.wrapping_add(y)),
        0 => (a.sub_by_words(b), x.wrapping_sub(y)),
        1 => (a + b, x.wrapping_add(y)),
        2 => (a - b, x.wrapping_sub(y)),
        3 => (a * b, x.wrapping_mul(y)),
        4 if z % 3 == 1 => (a.mul_wide_u(b).slice(width, width), ((u128::from(x) * u128::from(y)) >> width) as u64),
        4 if z % 3 == 2 => {
            let product = i128::from(signed(first)) * i128::from(signed(second));
            (a.mul_wide_s(b).slice(half, width), (product >> half) as u64)
        }
        4 => (a.mul_by_words(b), x.wrapping_mul(y)),
        5 => (a.div_u(b), x.checked_div(y).unwrap_or(u64::MAX)),
        6 if y != 0 && rng.bool() => (a.div_s_by_words(b), signed(first).wrapping_div(signed(second)) as u64),
        6 if y != 0 => (a.div_s(b), signed(first).wrapping_div(signed(second)) as u64),
        6 => (-a, x.wrapping_neg()),
        7 | 8 => (a & b, x & y),
        9 | 10 => (a | b, x | y),
        11 => (a ^ b, x ^ y),
        12 => (!a, !x),
        13 => (a.shift_left(b), x.unbounded_shl(count)),
        14 => (a.shr_u(b), x.unbounded_shr(count)),
        15 => (a.shr_s(b), signed(first).unbounded_shr(count) as u64),
        16 => (a.rotate_right(b), x >> (y % u64::from(width)) | x.unbounded_shl(width - y as u32 % width)),
        17 => condition(a.equals(b), x == y),
        18 => condition(a.below(b), x < y),
        19 => condition(a.less(b), signed(first) < signed(second)),
        20 | 21 => (c.is_zero().choose(a, b), if z == 0 { x } else { y }),
        22 => (part.0.zero_extend(width), part.1),
        23 => (part.0.sign_extend(width), signed(part) as u64),
        24 | 25 if kept < width => (Term::join(&[part.0, b.slice(kept, width - kept)]), part.1 | y & !mask(kept)),
        26 => (a.leading_zeros(), (x.leading_zeros() - (64 - width)).into()),
        27 => (a.trailing_zeros(), x.trailing_zeros().min(width).into()),
        28 => (a.count_ones(), x.count_ones().into()),
        _ => (a.reverse(8), x.swap_bytes() >> (64 - width)),
    };
    (term, bits & mask(width))
}

/// Two variables, and then terms made of them.
fn samples(rng: &mut Rng, width: u32, count: usize) -> Vec<Sample> {
    let mut pool: Vec<Sample> = ["x", "y"].map(|name| (Term::variable(width, name), edgy(rng, width))).into();
    for _ in 0..count {
        pool.push(combine(rng, &pool));
    }
    pool
}

#[test]
fn simplified_terms_keep_their_values() {
    for seed in 0..12_000 {
        with_fresh_terms(|| {
            let pool = samples(&mut Rng::with_seed(seed), [8, 8, 32, 64][seed as usize % 4], 10);
            let mut model = Model::new(pool[..2].iter().map(|&(term, bits)| (term, bits.into())));
            for (step, &(term, bits)) in pool.iter().enumerate() {
                assert_eq!(model.value(term), bits.into(), "seed {seed}, step {step}");
            }
        });
    }
}

/// No guess finds the key, so z3 is asked.
#[test]
fn each_theory_admits_the_true_values_and_bits_admit_no_others() {
    let mut solver = Solver::start().unwrap();
    for seed in 0..60 {
        let pool = samples(&mut Rng::with_seed(seed), 8, 12);
        let is = |&(term, bits): &Sample| term.equals(term.like(bits));
        let hidden = Term::variable(64, "key").equals(Term::constant(64, 0x1234_5678_9abc_def1u64));
        let (given, values) = (hidden & Term::all(pool[..2].iter().map(is)), Term::all(pool.iter().map(is)));
        for theory in [Theory::Bits, Theory::Shapes, Theory::LazyBits, Theory::Integers] {
            let answer = solver.check(given & values, &[(theory, EFFORT)]).unwrap();
            assert!(matches!(answer, Answer::When(_)), "seed {seed} in {theory:?}");
        }
        assert!(matches!(solver.check(given & !values, &[(Theory::Bits, EFFORT)]), Ok(Answer::Never)), "seed {seed}");
    }
}

#[test]
fn fractions_admit_the_true_values_at_each_width() {
    let mut solver = Solver::start().unwrap();
    for seed in 0..60 {
        with_fresh_terms(|| {
            let pool = samples(&mut Rng::with_seed(seed), [8, 32, 64][seed as usize % 3], 8);
            let hidden = Term::variable(64, "key").equals(Term::constant(64, 0x1234_5678_9abc_def1u64));
            let values = Term::all(pool.iter().map(|&(term, bits)| term.equals(term.like(bits))));
            let answer = solver.check(hidden & values, &[(Theory::Fractions, EFFORT / 10)]).unwrap();
            assert!(!matches!(answer, Answer::Never), "seed {seed}");
        });
    }
}

#[test]
fn a_quotient_is_replaced_only_by_a_reciprocal_that_is_exact() {
    let mut solver = Solver::start().unwrap();
    // The last is wrong only for some dividends that are large.
    for (divisor, factor, shift, is_exact) in
        [(10u32, 0xcccc_cccd, 35, true), (1000, 0x8312_6e98, 41, true), (107, 0x991f_1a52, 38, false)]
    {
        with_fresh_terms(|| {
            let x = Term::variable(32, "x");
            let product = x.zero_extend(64).times(factor).shr_u(Term::constant(64, shift as u32)).slice(0, 32);
            let same = solver.replace_quotients(x.div_u(x.like(divisor)).equals(product), EFFORT).unwrap();
            assert_eq!(same.is_true(), is_exact, "{divisor}");
        });
    }
}

#[test]
fn sweeping_joins_what_is_equal_and_nothing_else() {
    let mut solver = Solver::start().unwrap();
    let [x, y] = ["x", "y"].map(|name| Term::variable(32, name));
    let mut swept = |a: Term, b: Term| solver.sweep((a * y * y).equals(b * y * y), &[(Theory::Bits, EFFORT)]).unwrap();
    assert!(swept(x ^ y, (x | y) - (x & y)).is_true());
    assert!(!swept(x ^ y, x.equals(x.like(0x1234_5678u32)).choose(y, x ^ y)).is_true());
    for seed in 0..40 {
        let pool = samples(&mut Rng::with_seed(seed), 8, 12);
        let all = Term::all(pool[2..].iter().map(|&(term, bits)| term.equals(term.like(bits))));
        let swept = solver.sweep(all, &[(Theory::Bits, EFFORT)]).unwrap();
        assert!(Model::new(pool[..2].iter().map(|&(term, bits)| (term, bits.into()))).holds(swept), "seed {seed}");
    }
}

#[test]
fn a_lookup_is_a_function() {
    let mut solver = Solver::start().unwrap();
    let [x, y] = ["x", "y"].map(|name| Term::variable(32, name));
    let differ = !Term::lookup(8, "f", x).equals(Term::lookup(8, "f", y));
    let mut check = |condition| solver.check(condition, &[(Theory::Bits, EFFORT)]).unwrap();
    assert!(matches!(check(differ & x.at_most(y) & y.at_most(x)), Answer::Never));
    assert!(matches!(check(differ & x.equals(y.plus(77_777))), Answer::When(_)));
}

#[test]
fn a_question_that_takes_too_much_work_is_unknown_and_the_next_is_answered() {
    let mut solver = Solver::start().unwrap();
    let [x, y] = ["x", "y"].map(|name| Term::variable(64, name));
    let differ = !(x * y).equals(x.mul_by_words(y));
    assert!(matches!(solver.check(differ, &[(Theory::Bits, 50_000)]), Ok(Answer::Unknown)));
    assert!(matches!(solver.check(x.below(y) & y.below(x), &[(Theory::Integers, 50_000)]), Ok(Answer::Never)));
}
