//! Runs encodings that the Thumb lifter accepts on QEMU's Cortex-M7, which must do what the lifter says.

mod case;
mod code;
#[path = "../common/mod.rs"]
mod common;
mod literals;
mod machine;
mod predict;
mod programs;
mod refusals;
mod secrecy;
mod snapshot;
mod tools;

use fastrand::Rng;

use crate::case::Case;
use crate::common::seeds;
use crate::predict::Predictor;
use crate::programs::{ALWAYS, LAST, OUTSIDE, accepts, block, chain, is_it, narrow, straight, wide};

/// Bounds the memory that a test takes.
const BATCH: usize = 20_000;

fn assert_agree(at_least: usize, mut cases: impl Iterator<Item = Case>) {
    let mut count = 0;
    loop {
        let batch: Vec<Case> = cases.by_ref().take(BATCH).collect();
        if batch.is_empty() {
            break;
        }
        let found = tools::run_on_qemu(&batch);
        let complaint = |(case, found): (&Case, _)| Some(format!("{} after {case}", case.disagreement(found)?));
        let complaints: Vec<String> = batch.iter().zip(&found).filter_map(complaint).take(10).collect();
        assert!(complaints.is_empty(), "{complaints:#?}");
        count += batch.len();
    }
    println!("{count} cases");
    assert!(count >= at_least, "only {count} cases");
}

#[test]
fn every_narrow_encoding_agrees() {
    for seed in seeds(1) {
        let (mut predictor, all, mut idle) = (Predictor::new(seed), narrow(OUTSIDE), Vec::new());
        // These have few encodings for each operation, or depend on a rare value, so they get more states.
        let states = |bits| if matches!(bits, 0x4000..0x4800 | 0xb100..0xbc00) { 8 } else { 1 };
        let cases = all.iter().flat_map(|&bits| std::iter::repeat_n(bits, states(bits))).filter_map(|bits| {
            let program = straight(if is_it(bits) { block(&mut predictor.rng, bits, &[&all]) } else { vec![bits] });
            let case = predictor.case(&program, None);
            idle.extend(case.is_none().then_some(bits));
            case
        });
        assert_agree(75_000, cases);
        assert_eq!(idle, [0xe7fe], "only a branch to itself cannot be run");
    }
}

#[test]
fn wide_encodings_agree() {
    for seed in seeds(2) {
        let mut predictor = Predictor::new(seed);
        let (all, mut idle) = (wide(&mut predictor.rng), Vec::new());
        let cases = all.iter().filter_map(|&bits| {
            let case = predictor.case(&straight([bits]), None);
            idle.extend(case.is_none().then_some(bits));
            case
        });
        assert_agree(80_000, cases);
        // They misalign sp, load pc from a misaligned word, branch out of the arena, or overlap their exit.
        assert!(idle.len() * 100 < all.len(), "these did not run: {idle:x?}");
    }
}

/// In a block, most 16-bit instructions leave the flags alone.
#[test]
fn single_instructions_agree_in_it_blocks() {
    for seed in seeds(3) {
        let rng = &mut Rng::with_seed(seed);
        let (all, mut predictor) = ([narrow(LAST), wide(rng)].concat(), Predictor::new(seed + 1));
        let cases = all.into_iter().filter(|&bits| accepts(bits, LAST)).filter_map(|bits| {
            // `it eq`, with Z mostly set.
            let nzcv = rng.u32(..16) | if rng.u32(..4) == 0 { 0 } else { 4 };
            predictor.case(&straight([0xbf08, bits]), Some(nzcv))
        });
        assert_agree(120_000, cases);
    }
}

#[test]
fn it_blocks_agree() {
    for seed in seeds(5) {
        let rng = &mut Rng::with_seed(seed);
        let (narrow, wide, mut predictor) = (narrow(OUTSIDE), wide(rng), Predictor::new(seed + 1));
        let its: Vec<u32> = narrow.iter().copied().filter(|&bits| is_it(bits)).collect();
        assert_eq!(its.len(), 14 * 15);
        // Each runs from all flags, and as often after a `cmp` of two registers.
        let cases = its.iter().flat_map(|&it| (0..32).map(move |round| (it, round))).filter_map(|(it, round)| {
            let comparison = (round >= 16).then(|| 0x4280 | rng.u32(..64));
            let program = straight(comparison.into_iter().chain(block(rng, it, &[&narrow, &wide])));
            predictor.case(&program, Some(round % 16))
        });
        assert_agree(6_000, cases);
    }
}

#[test]
fn chains_of_branches_agree() {
    for seed in seeds(7) {
        let (mut predictor, mut threaded) = (Predictor::new(seed), 0);
        let pairs = (0..=ALWAYS).flat_map(|first| (0..=ALWAYS).map(move |second| [first, second]));
        let cases = pairs.flat_map(|pair| (0..32).map(move |round| (pair, round))).map(|(pair, round)| {
            let rng = &mut predictor.rng;
            let mut conditions = pair.to_vec();
            if round >= 16 {
                conditions
                    .extend((0..rng.u32(1..6)).map(|_| [pair[0], pair[1], ALWAYS, rng.u32(..ALWAYS)][rng.usize(..4)]));
            }
            let program = chain(rng, &conditions);
            let case = predictor.case(&program, Some(round % 16)).unwrap();
            threaded += usize::from(case.path.get(1).is_some_and(|&to| to != program[1].0 && !(2..=4).contains(&to)));
            case
        });
        assert_agree(15 * 15 * 32, cases);
        println!("{threaded} threaded");
        assert!(threaded > 300, "only {threaded} were threaded");
    }
}
