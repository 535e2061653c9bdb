//! Runs encodings that the x86-64 lifter accepts on the processor, or on QEMU, which must do what the lifter says.

mod case;
#[path = "../common/mod.rs"]
mod common;
mod encodings;
mod idioms;
mod machine;
mod precision;
mod predict;
mod refusals;
mod tools;

use fastrand::Rng;
use planish_check::{Reference, Relocation, Section};

use crate::case::{Case, DATA, PAGE, START};
use crate::common::seeds;
use crate::encodings::{Family, families};
use crate::predict::{aim, predict, settle};
use crate::tools::{IS_NATIVE, SIGFPE, SIGSEGV};

fn describe(case: &Case) -> String {
    format!("{:02x?} with {:x?} from {:x?}", &case.code[START as usize..][..24], case.relocation, case.before)
}

/// Division faults on some operands, and `xgetbv` and `ldmxcsr` on reserved ones.
fn may_fault(case: &Case, signal: u64) -> bool {
    let mut code = &case.code[START as usize..];
    code = code.strip_prefix(&[0x31, 0xd2]).unwrap_or(code);
    match (&code[usize::from(code[0] >> 4 == 4)..], signal) {
        ([0xf7, modrm, ..], SIGFPE) => modrm >> 3 & 7 >= 6,
        ([0x0f, 0xae, modrm, ..], SIGSEGV) => modrm >> 3 & 7 == 2,
        ([0x0f, 0x01, 0xd0, ..], SIGSEGV) => true,
        // For `vcvtdq2pd`, QEMU loads 16 bytes where the processor loads 8.
        ([0xc5, last, 0xe6, ..] | [0xc4, _, last, 0xe6, ..], SIGSEGV) => !IS_NATIVE && last & 3 == 2,
        _ => false,
    }
}

/// Returns for each case whether it ran without a fault.
fn assert_agree(at_least: usize, cases: &[Case]) -> Vec<bool> {
    let outcomes = tools::execute(cases.iter());
    let complaint = |(case, outcome): (&Case, &Result<_, u64>)| {
        let complaint = match outcome {
            Ok(after) => {
                let disagreement = |guess| predict(case, guess).unwrap().disagreement(case, after);
                disagreement(true).and_then(|_| disagreement(false))
            }
            Err(signal) => (!may_fault(case, *signal)).then(|| format!("signal {signal}")),
        };
        Some(format!("{} after {}", complaint?, describe(case)))
    };
    let complaints: Vec<String> = cases.iter().zip(&outcomes).filter_map(complaint).take(10).collect();
    assert!(complaints.is_empty(), "{complaints:#?}");
    let count = outcomes.iter().flatten().count();
    println!("{count} cases");
    assert!(count >= at_least, "only {count} cases");
    outcomes.iter().map(Result::is_ok).collect()
}

fn case_of(family: Family, rng: &mut Rng) -> Option<Case> {
    (0..200).find_map(|_| settle(Case::new(&family.draw(rng), rng), rng))
}

#[test]
fn every_opcode_agrees() {
    for seed in seeds(1) {
        let (rng, families) = (&mut Rng::with_seed(seed), families());
        let (mut cases, mut owners) = (Vec::new(), Vec::new());
        for (number, &family) in families.iter().enumerate() {
            // Where `reg` is not an operand, an operation has only this one family.
            let is_group =
                !family.is_vex && matches!(family.opcode, 0x01 | 0x80..=0x83 | 0xae | 0xc1 | 0xd1 | 0xd3 | 0xf7);
            cases.extend((0..if is_group { 96 } else { 12 }).filter_map(|_| case_of(family, rng)));
            owners.resize(cases.len(), number);
        }
        let mut idle: Vec<_> = families.into_iter().map(Some).collect();
        for (owner, _) in owners.into_iter().zip(assert_agree(95_000, &cases)).filter(|&(_, has_run)| has_run) {
            idle[owner] = None;
        }
        let idle: Vec<Family> = idle.into_iter().flatten().collect();
        assert!(idle.is_empty(), "these did not run: {idle:x?}");
    }
}

/// The other tests show that no access is wider than the lifter says. This shows that none is narrower.
#[test]
fn an_access_one_byte_into_a_guard_faults() {
    for seed in seeds(2) {
        let rng = &mut Rng::with_seed(seed);
        let over_the_edge = |family| {
            let case = case_of(family, rng)?;
            let &(_, bytes) = predict(&case, true)?.machine.harness.accesses.first()?;
            aim(case, 0, DATA + PAGE + 1 - u64::from(bytes))
        };
        let cases: Vec<Case> = families().into_iter().filter_map(over_the_edge).collect();
        println!("{} cases", cases.len());
        assert!(cases.len() > 2500);
        for (case, outcome) in cases.iter().zip(tools::execute(cases.iter())) {
            assert_eq!(outcome.err(), Some(SIGSEGV), "{}", describe(case));
        }
    }
}

#[test]
fn relocated_instructions_agree() {
    for seed in seeds(3) {
        let (rng, families) = (&mut Rng::with_seed(seed), families());
        let cases = (0..1_000_000).filter_map(|_| {
            let mut case = Case::new(&families[rng.usize(..families.len())].draw(rng), rng);
            let section = [Section::Code, Section::Constants, Section::Instance][rng.usize(..3)];
            let references = [Reference::Call(1), Reference::Jump(2), Reference::Relative(section, rng.i32(-999..999))];
            let offset = START + rng.u32(..7);
            case.relocation = Some(Relocation { offset, reference: references[rng.usize(..4).min(2)] });
            // One that lies after the instruction shows nothing.
            let is_beyond = encodings::lift(&case.code[START as usize..offset as usize], &[]).is_ok();
            if is_beyond { None } else { settle(case, rng) }
        });
        assert_agree(1000, &cases.collect::<Vec<_>>());
    }
}

/// This reaches runs of prefixes, which no family has.
#[test]
fn random_bytes_agree() {
    for seed in seeds(4) {
        let rng = &mut Rng::with_seed(seed);
        let cases = (0..300_000).filter_map(|_| {
            let byte = |rng: &mut Rng| {
                let leading =
                    [0x0f, 0x0f, 0x38, 0x3e, 0x66, 0xc4, 0xc5, 0xf2, 0xf3, rng.u8(0x40..0x50), rng.u8(0x40..0x50)];
                leading.get(rng.usize(..20)).copied().unwrap_or(rng.u8(..))
            };
            let bytes: Vec<u8> = (0..rng.usize(1..8)).map(|_| byte(rng)).collect();
            // Code that ends too soon must not cause a panic.
            _ = encodings::lift(&bytes, &[]);
            settle(Case::new(&bytes, rng), rng)
        });
        assert_agree(20_000, &cases.collect::<Vec<_>>());
    }
}
