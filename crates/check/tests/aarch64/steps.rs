//! What single steps give that QEMU cannot show: fused runs, relocations, modes, and the order of effects.

use fastrand::Rng;
use planish_check::Reference::{Call, InPage, Jump, Page};
use planish_check::aarch64::Aarch64;
use planish_check::isa::{Flow, Inert, Isa, Pc, Target, Test};
use planish_check::{Fault, Reference, Relocation, Section};

use crate::case::{ARENA, DATA};
use crate::common::image;
use crate::common::machine::Harness;
use crate::machine::{Concrete, Process, Value, machine};
use crate::predict::random_state;
use crate::tools::assemble;

pub const JUMP_TABLE: &str = "adr x16, . + 16; ldrsw x17, [x16, w0, uxtw #2]; add x16, x16, x17; br x16";
pub const PROBE: &str = "mov w16, #1; sub sp, sp, #4096; str xzr, [sp]; sub w16, w16, #1; cbnz w16, . - 12";
/// `adrp x3, 0; add x3, x3, #0`
pub const LOCATE: [u32; 2] = [0x9000_0003, 0x9100_0063];

/// Whether the instruction is allowed on every path. Its target or its literal may be missing.
pub fn accepts(bits: u32) -> bool {
    let code = bits.to_le_bytes();
    let step = |pc| Aarch64::default().step(&image(&code, &[]), pc, &mut Inert::default());
    let flow = match step(Pc::at(0)) {
        Ok(Flow::Branch { then: Target::Next(pc), .. }) => step(pc),
        flow => flow,
    };
    !matches!(flow, Err(Fault::Instruction | Fault::Register(_)))
}

/// One step, from a state in which sp is in the middle of the window.
pub fn step(code: &[u32], references: &[(u32, Reference)], pc: Pc) -> Result<(Flow<Value>, Concrete), Fault> {
    let code: Vec<u8> = code.iter().flat_map(|word| word.to_le_bytes()).collect();
    let relocations: Vec<_> = references.iter().map(|&(offset, reference)| Relocation { offset, reference }).collect();
    let mut state = random_state(&mut Rng::with_seed(0));
    state.registers[31] = DATA + 32;
    let mut machine = machine(&state, DATA);
    Aarch64::default().step(&image(&code, &relocations), pc, &mut machine).map(|flow| (flow, machine))
}

fn first_step(code: &[u32]) -> (Flow<Value>, Concrete) {
    step(code, &[], Pc::at(0)).unwrap()
}

fn next(offset: u32) -> Flow<Value> {
    Flow::To(Target::Next(Pc::at(offset)))
}

#[test]
fn only_exact_runs_are_fused() {
    let (jump, probe) = (assemble(JUMP_TABLE), assemble(PROBE));
    let is_fused = |code: &[u32], references: &[_]| {
        step(code, references, Pc::at(0))
            .is_ok_and(|it| matches!(it.0, Flow::Table { table: 16, bytes: 4, .. }) || it.0 == next(20))
    };
    // The index may be any register but x16, and the count any but 0.
    for (code, free_word, free_bits) in [(jump, 1, 0xf << 16), (probe, 0, 0x7fff << 6)] {
        assert!(is_fused(&code, &[]) && !is_fused(&code[..code.len() - 1], &[]));
        for (word, position) in (0..code.len()).flat_map(|word| (0..32).map(move |position| (word, position))) {
            let mut changed = code.clone();
            changed[word] ^= 1u32 << position;
            assert_eq!(is_fused(&changed, &[]), word == free_word && free_bits >> position & 1 == 1, "{changed:x?}");
            assert!(!is_fused(&code, &[(4 * word as u32, Jump(0))]));
        }
    }
}

#[test]
fn relocations_give_addresses_and_imports() {
    let pair = [(0, Page(Section::Instance, -8)), (4, InPage(Section::Instance, -8))];
    let (flow, machine) = step(&LOCATE, &pair, Pc::at(0)).unwrap();
    assert_eq!((flow, machine.registers[3].known()), (next(8), Some(Process::section_start(Section::Instance) - 8)));
    for (bits, reference) in [(0x9400_0000, Call(5)), (0x1400_0000, Jump(5))] {
        let (flow, machine) = step(&[bits], &[(0, reference)], Pc::at(0)).unwrap();
        assert_eq!(flow, Flow::To(Target::Import(5)));
        assert_eq!(machine.registers[30].known() == Some(ARENA + 4), reference == Call(5));
    }
}

#[test]
fn moves_keep_the_very_value() {
    for (bits, (to, from)) in assemble("mov x1, x2; mov x9, sp; mov sp, x9").into_iter().zip([(1, 2), (9, 31), (31, 9)])
    {
        assert_eq!(first_step(&[bits]).1.registers[to].id, from);
    }
}

#[test]
fn narrow_sums_and_insertions_are_cut() {
    let source = "add w0, w1, w2; madd w0, w1, w2, w3; bfi w0, w1, #8, #8; bfi w0, w1, #24, #8; bfxil w0, w1, #4, #8";
    for bits in assemble(source) {
        assert!(first_step(&[bits]).1.registers[0].is_cut, "{bits:x}");
    }
}

#[test]
fn saves_are_followed_and_stay_above_the_stack_pointer() {
    let source = "str d8, [sp, #-16]!; stp d14, d15, [sp, #-32]!; ldr d8, [sp], #16; ldp x19, x30, [sp], #32";
    for bits in assemble(source) {
        let (_, machine) = first_step(&[bits]);
        assert!(!machine.harness.was_below_stack && machine.memory.iter().all(Option::is_some), "{bits:x}");
        assert!(machine.registers.iter().all(|it| it.known().is_some()), "{bits:x}");
    }
}

#[test]
fn sign_bits_are_tests_of_the_sign() {
    for bits in assemble("tbz w1, #31, .; tbnz x1, #63, .") {
        assert!(matches!(first_step(&[bits]).0, Flow::Branch { test: Test::IsNegative(_), .. }));
    }
}

#[test]
fn booleans_and_float_selects_do_not_fork() {
    for bits in assemble("cset w0, lo; csetm x0, eq; fcsel d0, d1, d2, gt") {
        assert_eq!(first_step(&[bits]).0, next(4));
    }
}

#[test]
fn known_flags_last_only_while_they_are_read() {
    let code = assemble("ccmp w0, w1, #4, lo; b.ne .; cset w2, eq; add w0, w0, #1");
    let Flow::Branch { otherwise: mut pc, .. } = first_step(&code).0 else { panic!("no fork") };
    for offset in [4, 8, 12] {
        let Ok((Flow::To(Target::Next(after)), _)) = step(&code, &[], pc) else { panic!("a fork before {offset}") };
        assert_eq!((after.offset, after.mode == 0), (offset, offset == 12));
        pc = after;
    }
}

#[test]
fn float_literals_are_touched_whole() {
    for (bits, bytes) in assemble("ldr s0, . + 8; ldr d8, . + 8; ldr q0, . + 8").into_iter().zip([4, 8, 16]) {
        assert_eq!(first_step(&[bits]).1.harness.literal, Some(8..8 + bytes));
    }
}
