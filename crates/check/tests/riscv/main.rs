//! Runs encodings that the RISC-V lifter accepts on QEMU, which must do what the lifter says.

mod case;
#[path = "../common/mod.rs"]
mod common;
mod refusals;

use fastrand::Rng;

use crate::case::{Case, assemble, disagreements};
use crate::common::seeds;

fn assert_agree(cases: &[Case], least: usize) {
    assert!(cases.len() >= least, "only {} cases ran", cases.len());
    let complaints = disagreements(cases);
    assert!(complaints.is_empty(), "{} disagree: {:#?}", complaints.len(), &complaints[..complaints.len().min(5)]);
}

fn as_it_is(_: &mut [u32], _: &mut Rng) {}

#[test]
fn every_compressed_instruction_agrees() {
    for mut rng in seeds(1).map(Rng::with_seed) {
        let all = (0..=u16::MAX).filter(|bits| bits & 3 != 3);
        assert_agree(
            &Vec::from_iter(all.filter_map(|bits| Case::new(&bits.to_le_bytes(), &mut rng, as_it_is))),
            28_000,
        );
    }
}

/// Draws from every major opcode, in case the lifter accepts what no test names.
#[test]
fn full_instructions_agree() {
    for mut rng in seeds(2).map(Rng::with_seed) {
        let case = |index: u32| {
            let mut bits = rng.u32(..) & !0x7f | (index % 32) << 2 | 3;
            if rng.bool() {
                bits = bits & !(0x7f << 25) | rng.choice([0, 1, 0x20, bits >> 25 & 0x7c]).unwrap() << 25;
            }
            for register in [15, 20] {
                bits &= !(if rng.u32(..6) == 0 { 30 } else { 0 } << register);
            }
            Case::new(&bits.to_le_bytes(), &mut rng, as_it_is)
        };
        assert_agree(&Vec::from_iter((0..160_000).filter_map(case)), 25_000);
    }
}

/// Each program is one step, and gives so many cases.
fn programs_agree(programs: &[String], count: usize, prepare: impl Fn(&mut [u32], &mut Rng)) -> Vec<Case> {
    // One run of the assembler serves them all.
    let code = assemble(&String::from_iter(
        programs.iter().zip(1..).map(|(it, count)| format!("{it}\n.org 128 * {count}, 0\n")),
    ));
    let (mut rng, all) = (Rng::with_seed(3), code.chunks(128).flat_map(|program| vec![program; count]));
    let cases = Vec::from_iter(all.filter_map(|program| Case::new(program, &mut rng, &prepare)));
    assert_agree(&cases, programs.len() * count);
    cases
}

#[test]
fn what_addresses_are_made_of_is_exact() {
    let with_registers =
        ["add", "sub", "and", "or", "xor", "sll", "srl", "mul", "mulhu"].map(|op| format!("{op} a0, a1, s2"));
    let with_constants = ["addi", "andi", "ori", "xori", "slli", "srli", "srai"].map(|op| format!("{op} a0, a1, 19"));
    let loads = ["lb", "lbu", "lh", "lhu", "lw"].map(|op| format!("{op} a0, -9(a1)"));
    let cases = programs_agree(&[&with_registers[..], &with_constants, &loads].concat(), 50, as_it_is);
    assert!(cases.iter().all(Case::is_exact));
}

#[test]
fn division_agrees_at_its_edges() {
    let programs =
        ["div", "divu", "rem", "remu", "mulh", "mulhsu", "slt", "sltu", "sra"].map(|op| format!("{op} a0, a1, a2"));
    let edges = [0, 1, 2, 7, 1 << 31, u32::MAX >> 1, u32::MAX];
    programs_agree(&programs, 200, |registers, rng| registers[11..13].fill_with(|| rng.choice(edges).unwrap()));
}

#[test]
fn pairs_of_shifts_and_far_jumps_agree() {
    let pairs = |count| ["srli", "srai"].map(|op| format!("slli a0, a1, {count}; {op} a0, a0, {count}"));
    let jumps = ["auipc ra, 0x123; jalr -6(ra)", "auipc t1, 0xfff00; jr 2046(t1)"].map(str::to_owned);
    let programs = Vec::from_iter((1..32).flat_map(pairs).chain(jumps));
    programs_agree(&programs, 20, as_it_is);
}

#[test]
fn a_jump_through_a_table_agrees() {
    let source =
        "auipc t0, 0; slli t1, a0, 2; add t1, t1, t0; lw t1, 20(t1); add t0, t0, t1; jr 20(t0); .long 500, -500, 70000";
    programs_agree(&[source.to_owned()], 30, |registers, rng| registers[10] = rng.u32(..3));
}

#[test]
fn millicode_agrees() {
    let bytes = |each: fn(u32) -> String| String::from_iter((1..3).map(each));
    let load = format!(
        "andi t1, t2, 3; bnez t1, 1f; lw t2, 0(t2); jr t0; 1: lbu t1, 0(t2); {} lbu t2, 3(t2); slli t2, t2, 24; or t2, t1, t2",
        bytes(|at| format!("lbu t3, {at}(t2); slli t3, t3, 8 * {at}; or t1, t1, t3;"))
    );
    let store = format!(
        "andi t1, t2, 3; bnez t1, 1f; sw t3, 0(t2); jr t0; 1: sb t3, 0(t2); {} srli t1, t3, 24; sb t1, 3(t2)",
        bytes(|at| format!("srli t1, t3, 8 * {at}; sb t1, {at}(t2);"))
    );
    let halve = |bits| format!("srli t1, t2, 32 - {bits}; bnez t1, 1f; slli t2, t2, {bits}; addi t3, t3, {bits}; 1:");
    let leading_zeros = format!(
        "li t3, 0; {} bltz t2, 1f; addi t3, t3, 1; bnez t2, 1f; addi t3, t3, 1; 1: mv t2, t3",
        String::from_iter([16, 8, 4, 2].map(halve))
    );
    programs_agree(
        &[load, store, leading_zeros].map(|it| format!("jal t0, 9f; .short 0; 9: {it}; jr t0")),
        400,
        as_it_is,
    );
}

#[test]
fn millicode_for_size_agrees_when_called_and_when_jumped_to() {
    let load = String::from_iter([2, 1, 0].map(|at| format!("slli a5, a5, 8; lbu t1, {at}(t2); add a5, a5, t1;")));
    let store = String::from_iter([1, 2, 3].map(|at| format!("srli t1, a5, 8 * {at}; sb t1, {at}(t2);")));
    let routines = [("lw", format!("lbu a5, 3(t2); {load}")), ("sw", format!("sb a5, 0(t2); {store}"))]
        .map(|(whole, bytes)| format!("andi t1, t2, 3; bnez t1, 1f; {whole} a5, 0(t2); ret; 1: {bytes} ret"));
    let ways = |routine: String| ["jal", "j"].map(|jump| format!("{jump} 9f; .short 0; 9: {routine}"));
    programs_agree(&Vec::from_iter(routines.into_iter().flat_map(ways)), 200, |registers, _| {
        registers[1] = case::CODE + 0x1000
    });
}
