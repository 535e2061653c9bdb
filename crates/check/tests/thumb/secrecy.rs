//! What an instruction defines must depend only on the units that the lifter says it reads.

use fastrand::Rng;
use planish_check::thumb::{CARRY, FLOAT_FLAGS, NZ, OVERFLOW};

use crate::case::Case;
use crate::common::seeds;
use crate::predict::Predictor;
use crate::programs::{OUTSIDE, is_it, narrow, straight, wide};
use crate::snapshot::{self, FLAGS, PC, SINGLES, SP, Snapshot, place};
use crate::tools::run_on_qemu;

/// For each unit that a snapshot has, its word there and its bits in that.
fn units() -> impl Iterator<Item = (u64, usize, u32)> {
    let registers = (0..32).filter(|&it| it != PC).map(|register| (1 << register, place(register), u32::MAX));
    // The harness overwrites s0 afterward.
    let scratch = (1..16).map(|single| (1 << (32 + single), SINGLES + single, u32::MAX));
    registers.chain(scratch).chain([(NZ, FLAGS, 3 << 30), (CARRY, FLAGS, 1 << 29), (OVERFLOW, FLAGS, 1 << 28)])
}

/// The same case, with other values in all that it does not read.
fn twin(case: &Case, rng: &mut Rng) -> Case {
    let mut before = case.before;
    for (_, word, bits) in units().filter(|it| it.0 & (case.after.inputs | 1 << SP) == 0) {
        before[word] ^= bits & if word == FLAGS { u32::MAX } else { rng.u32(..) };
    }
    Case { program: case.program.clone(), before, after: case.after.clone(), path: case.path.clone() }
}

fn differ(defined: u64, [one, other]: [&Snapshot; 2]) -> bool {
    snapshot::window(one) != snapshot::window(other)
        || units().any(|(unit, word, bits)| defined & unit != 0 && (one[word] ^ other[word]) & bits != 0)
}

/// The programs whose results change with what they are said not to read.
fn leaks(cases: &[Case], rng: &mut Rng) -> Vec<String> {
    let twins = Vec::from_iter(cases.iter().map(|case| twin(case, rng)));
    let found = run_on_qemu(cases).into_iter().zip(run_on_qemu(&twins));
    let leaking = cases.iter().zip(found).filter(|(case, (one, other))| differ(case.after.defined, [one, other]));
    leaking.map(|(case, _)| case.to_string()).collect()
}

#[test]
fn results_depend_only_on_what_is_read() {
    for seed in seeds(11) {
        let (rng, mut predictor) = (&mut Rng::with_seed(seed), Predictor::new(seed + 1));
        let mut all = [narrow(OUTSIDE), wide(rng)].concat();
        // Only an object may use the FPSCR, and a snapshot does not have its flags.
        all.retain(|&bits| !is_it(bits) && bits & 0xffef_0fff != 0xeee1_0a10);
        rng.shuffle(&mut all);
        let cases = all.into_iter().filter_map(|bits| predictor.case(&straight([bits]), None));
        let cases = Vec::from_iter(cases.filter(|case| case.after.inputs & FLOAT_FLAGS == 0).take(20_000));
        assert_eq!((cases.len(), leaks(&cases, rng)), (20_000, vec![]));
    }
}

#[test]
fn an_operand_that_is_left_out_is_noticed() {
    // adcs r0, r1
    let mut case = Predictor::new(1).case(&straight([0x4148]), None).unwrap();
    case.after.inputs &= !CARRY;
    assert_eq!(leaks(&[case], &mut Rng::with_seed(1)).len(), 1);
}
