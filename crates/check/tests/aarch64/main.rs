//! Runs encodings that the AArch64 lifter accepts on QEMU, which must do what the lifter says.

mod case;
#[path = "../common/mod.rs"]
mod common;
mod machine;
mod predict;
mod refusals;
mod steps;
mod tools;

use fastrand::Rng;

use crate::case::{ARENA, ARENA_BYTES, Case, STACK, State};
use crate::common::seeds;
use crate::predict::Predictor;
use crate::steps::accepts;
use crate::tools::assemble;

/// A random encoding that the lifter accepts. A pattern has a character for each bit, and a dot for one that is free.
fn draw(rng: &mut Rng, pattern: &str) -> u32 {
    let pick = |wanted: &str| pattern.replace(' ', "").chars().fold(0, |it, c| it << 1 | u32::from(wanted.contains(c)));
    let (fixed, free) = (pick("1"), pick("."));
    assert_eq!(pick("01."), u32::MAX, "{pattern}");
    let candidate = || {
        // Fields of all zeros or all ones are often special, and only some vector registers are followed.
        let mut bits = rng.u32(..);
        for (lowest, mask) in [(0, 31), (5, 31), (10, 63), (16, 31)] {
            bits = match rng.u32(..10) {
                0 => bits & !(mask << lowest),
                1 => bits | mask << lowest,
                2..5 if lowest == 0 => bits & !0x18 | 8,
                _ => bits,
            };
        }
        fixed | bits & free
    };
    std::iter::repeat_with(candidate).take(100_000).find(|&bits| accepts(bits)).expect(pattern)
}

fn assert_agree(cases: &[Case]) {
    let (mut complaints, mut undefined) = (Vec::new(), 0);
    for (case, found) in cases.iter().zip(tools::run_on_qemu(cases)) {
        // Only the classes of float and vector data processing are accepted with their undefined encodings.
        if found.is_undefined && found.state.pc == case.before.pc && case.program[0] >> 25 & 7 == 7 {
            undefined += 1;
        } else if let Some(reasons) = case.disagreements(&found.state) {
            complaints.push(format!("{reasons:?} after {case}"));
        }
    }
    assert!(complaints.is_empty(), "{} disagree: {:#?}", complaints.len(), &complaints[..complaints.len().min(5)]);
    println!("{} cases, of which {undefined} are undefined", cases.len());
    assert!(undefined < cases.len() * 3 / 4);
}

/// Runs so many single instructions of each pattern, and returns the cases.
fn classes_agree(seed: u64, classes: &[(usize, &str)], prepare: impl Fn(&mut State, &mut Rng)) -> Vec<Case> {
    let (mut predictor, mut cases) = (Predictor::new(seed), Vec::new());
    for &(count, pattern) in classes {
        let before = cases.len();
        for _ in 0..count {
            let bits = draw(&mut predictor.rng, pattern);
            cases.extend(predictor.case(&[bits], &prepare));
        }
        assert!(cases.len() - before > count * 2 / 3, "only {} of {pattern} ran", cases.len() - before);
    }
    assert_agree(&cases);
    cases
}

fn assert_exact(cases: &[Case]) {
    cases.iter().for_each(|case| assert!(case.is_exact(), "the lifter is not exact about {case}"));
}

fn as_it_is(_: &mut State, _: &mut Rng) {}

#[test]
fn arithmetic_is_exact() {
    let classes = [
        (200, "0..10000 ........ ........ ........"),  // adr
        (1000, "...10001 0....... ........ ........"), // add, sub with an immediate
        (1500, "...10010 0....... ........ ........"), // logical, with an immediate
        (600, "...10010 1....... ........ ........"),  // movn, movz, movk
        (3000, "...10011 0....... ........ ........"), // bit fields
        (1500, "...01010 0....... ........ ........"), // logical, with lsl or lsr
        (700, "...01010 10...... ........ ........"),  // logical, with asr
        (3000, "...01011 ........ ........ ........"), // add, sub with a register
        (1000, "...01011 001..... ........ ........"), // those with an extension
        (200, ".0011010 110..... 000010.. ........"),  // udiv
        (400, ".0011010 110..... 00100... ........"),  // lsl, lsr
        (300, ".0011010 110..... 001010.. ........"),  // asr
        (200, ".1011010 11000000 000100.. ........"),  // clz
        (1000, ".0011011 .0...... ........ ........"), // madd, msub and their long forms
        (100, "10011011 110..... 011111.. ........"),  // umulh
    ];
    for seed in seeds(1) {
        assert_exact(&classes_agree(seed, &classes, as_it_is));
    }
}

/// Draws from whole groups, in case the lifter accepts a class that no other test names.
#[test]
fn whole_groups_agree() {
    let classes = [
        (1500, "...100.. ........ ........ ........"),
        (1000, "...0101. ........ ........ ........"),
        (2000, "...1101. ........ ........ ........"),
        (300, "...11010 000..... 000000.. ........"),
        (500, "...11010 110..... 00...... ........"),
        (300, ".1.11010 11000000 000..... ........"),
        (2000, "....1.0. ........ ........ ........"),
        (1000, "...101.. ........ ........ ........"),
        (100, "11010101 00.11011 0100010. ........"),
        (20, "11010101 00000011 0010.... ...11111"),
    ];
    for seed in seeds(2) {
        classes_agree(seed, &classes, as_it_is);
    }
}

#[test]
fn floats_and_vectors_agree() {
    let classes = [
        (30_000, "....111. ........ ........ ........"),
        (2000, "0..01110 ..1..... ........ ........"),
        (2000, "0...1110 000..... 0....1.. ........"), // copies
        (1500, "...11110 0.1..... ........ ........"), // scalars
        (1000, "...11110 ..1..... 000000.. ........"), // conversions
        (300, "00011110 ..1..... 001000.. ........"),  // comparisons
        (500, "00011110 ..100... .10000.. ........"),  // one source
    ];
    for seed in seeds(3) {
        classes_agree(seed, &classes, as_it_is);
    }
}

#[test]
fn loads_and_stores_are_exact() {
    let classes = [
        (1500, "..111.01 ........ ........ ........"), // with a scaled offset
        (1000, "..111.00 ..0..... ........ ........"), // with an unscaled one
        (1000, "..111.00 ..0..... .....111 111....."), // with writeback
        (2000, "..111.00 ..1..... ........ ........"), // with a register
        (1500, "..101.0. ........ ........ ........"), // pairs
        (1000, "..101.0. 1....... ......11 111....."), // those with writeback
        (1000, "0.001101 0.000000 ........ ........"), // lanes
        (300, "..011.00 11111111 11111111 ........"),  // literals
    ];
    for seed in seeds(4) {
        assert_exact(&classes_agree(seed, &classes, as_it_is));
    }
}

#[test]
fn branches_are_exact() {
    let classes = [
        (200, ".00101.. ........ ........ ........"),
        (600, "01010100 ........ ........ ........"),
        (600, ".011010. ........ ........ ........"),
        (1000, ".011011. ........ ........ ........"),
        (200, ".011011. 11111... ........ ........"),
    ];
    for seed in seeds(5) {
        assert_exact(&classes_agree(seed, &classes, as_it_is));
        let in_arena = |state: &mut State, rng: &mut Rng| {
            state.registers.fill_with(|| ARENA + u64::from(rng.u32(..ARENA_BYTES) & !3));
        };
        assert_exact(&classes_agree(seed + 1, &[(400, "1101011. ...11111 0000.... ...00000")], in_arena));
    }
}

#[test]
fn chains_of_conditions_agree() {
    const COMPARE: &str = ".1101011 000..... 000000.. ...11111";
    const CONDITIONAL_COMPARE: &str = "..111010 010..... ........ ........";
    const SELECT: &str = "..011010 100..... ........ ........";
    const READERS: [&str; 5] = [
        CONDITIONAL_COMPARE,
        CONDITIONAL_COMPARE,
        SELECT,
        "..011010 10011111 ......11 111.....",
        "01010100 00000000 00000000 01......",
    ];
    const OTHERS: [&str; 3] = [COMPARE, "...10001 00000000 00...... ........", "00011110 0.1..... 001000.. ........"];
    for seed in seeds(7) {
        let (mut predictor, mut cases) = (Predictor::new(seed), Vec::new());
        for round in 0..9000 {
            let rng = &mut predictor.rng;
            let mut patterns = vec![COMPARE, CONDITIONAL_COMPARE];
            for _ in 0..rng.u32(..5) {
                patterns.push(if rng.u32(..6) == 0 { OTHERS[rng.usize(..3)] } else { READERS[rng.usize(..5)] });
            }
            let mut program: Vec<u32> = patterns.into_iter().map(|pattern| draw(rng, pattern)).collect();
            // After `ccmp`, the lifter knows which way a select goes on either path.
            let is_simple = round % 3 == 0;
            if is_simple {
                program = vec![program[0], program[1] | 1 << 30, draw(rng, SELECT) & !(1 << 5)];
            }
            let case = predictor.case(&program, as_it_is).unwrap();
            assert!(!is_simple || case.is_exact(), "the lifter is not exact about {case}");
            cases.push(case);
        }
        assert_agree(&cases);
    }
}

#[test]
fn jump_tables_and_probes_agree() {
    for seed in seeds(8) {
        let (mut predictor, mut cases) = (Predictor::new(seed), Vec::new());
        let (jump, probe) = (assemble(steps::JUMP_TABLE), assemble(steps::PROBE));
        for index in (0..32).filter(|&index| index != 16).flat_map(|index| [index; 8]) {
            let mut program = jump.clone();
            program[1] |= index << 16;
            program.extend(
                (0..8).map(|_| (predictor.rng.i32(100..1 << 20) * predictor.rng.choice([-4, 4]).unwrap()) as u32),
            );
            let prepare = |state: &mut State, rng: &mut Rng| state.registers[index as usize] &= !0 << 32 | rng.u64(..8);
            cases.push(predictor.case(&program, prepare).unwrap());
        }
        for pages in [1, 2, 3, 255, 4096] {
            let program = [&[probe[0] & !(1 << 5) | pages << 5], &probe[1..]].concat();
            cases.push(predictor.case(&program, |state, _| state.registers[31] = STACK).unwrap());
        }
        assert_agree(&cases);
    }
}
