//! What the lifter must refuse.

use fastrand::Rng;
use planish_check::Reference::{Absolute, Call, InPage, Jump, Page};
use planish_check::Section::{Constants, Instance};
use planish_check::aarch64::Aarch64;
use planish_check::isa::{Inert, Isa, Pc};
use planish_check::{Fault, Image};

use crate::common::image;
use crate::steps::{LOCATE, accepts, step};
use crate::tools::assemble;

fn assert_refused(source: &str) {
    let (code, lines) = (assemble(source), source.split(';'));
    assert_eq!(code.len(), lines.clone().count());
    code.into_iter().zip(lines).for_each(|(bits, line)| assert!(!accepts(bits), "{} is accepted", line.trim()));
}

#[test]
fn instructions_outside_the_set_are_refused() {
    assert_refused(
        "svc #0; hvc #0; smc #0; brk #0; hlt #0; udf #0; eret; wfi; yield; isb; dmb ish; clrex; dc zva, x0; \
         ic ivau, x0; msr tpidr_el0, x0; mrs x0, tpidr_el0; msr nzcv, x0; msr fpsr, x0; mrs x0, cntvct_el0; \
         msr daifset, #2; cfinv; axflag; smstart; \
         ldxr x0, [x1]; stxr w2, x0, [x1]; ldar x0, [x1]; stlr x0, [x1]; ldapr x0, [x1]; ldapur x0, [x1]; \
         cas x0, x1, [x2]; ldadd x0, x1, [x2]; swp x0, x1, [x2]; ldtr x0, [x1]; sttr x0, [x1]; prfm pldl1keep, [x0]; \
         paciasp; autiasp; xpaclri; pacia x0, x1; pacga x0, x1, x2; retaa; braa x0, x1; blraaz x0; ldraa x0, [x1]; \
         stg x0, [x1]; stgp x0, x1, [x2]; irg x0, x1; addg x0, x1, #0, #0; setp [x0]!, x1!, x2; \
         setm [x0]!, x1!, x2; sete [x0]!, x1!, x2; ptrue p0.b; ld1b z0.b, p0/z, [x0]; addvl sp, sp, #1; \
         fjcvtzs w0, d0; fccmp d0, d1, #0, eq; rmif x0, #0, #1; setf8 w0; adcs x0, x1, x2; bc.eq .; b.al .; \
         ld1 {v7.16b, v8.16b}, [x0]; ld2 {v7.b, v8.b}[0], [x0]; ld1 {v0.b}[0], [x0], #1; ldnp x0, x1, [x2]",
    );
}

#[test]
fn the_system_space_has_only_the_listed_instructions() {
    let with_each_register = "br x0; blr x0; ret x0; msr fpcr, x0; mrs x0, fpcr";
    let mut expected = assemble("nop; bti; bti c; bti j; bti jc");
    for (bits, lowest) in assemble(with_each_register).into_iter().zip([5, 5, 5, 0, 0]) {
        expected.extend((0..32).map(|register| bits | register << lowest));
    }
    let into_x18 = assemble("mrs x18, fpcr");
    expected.retain(|bits| !into_x18.contains(bits));
    expected.sort();
    assert_eq!((0xd400_0000..0xd800_0000).filter(|&bits| accepts(bits)).collect::<Vec<u32>>(), expected);
}

#[test]
fn unpredictable_transfers_are_refused() {
    assert_refused(
        "ldr x0, [x0], #8; str x0, [x0, #8]!; ldp x0, x1, [x1], #16; stp x0, x1, [x0, #16]!; ldp x0, x0, [sp]; \
         ldp d8, d8, [sp]; ldpsw x1, x1, [x2]",
    );
}

#[test]
fn writes_of_x18_are_refused() {
    assert_refused(
        "mov x18, x0; mov w18, #1; movk x18, #1; add x18, x0, #1; subs x18, x0, x1; and x18, x0, #1; lsl x18, x0, #1; \
         mul x18, x0, x1; csel x18, x0, x1, eq; cset w18, eq; adr x18, .; ldr x18, [x0]; ldp x0, x18, [sp]; \
         ldr w18, .; ldr x0, [x18], #8; fmov x18, d0; fcvtzs w18, s0; umov w18, v0.b[0]; mrs x18, fpcr",
    );
}

#[test]
fn relocations_must_fit_their_instructions() {
    let fault = |code: &[u32], references: &[_], offset| step(code, references, Pc::at(offset)).err();
    let (page, low) = ((0, Page(Instance, 8)), (4, InPage(Instance, 8)));
    assert_eq!(fault(&LOCATE, &[], 0), Some(Fault::Instruction));
    assert_eq!(fault(&[0x9000_0012, 0x9100_0252], &[page, low], 0), Some(Fault::Register(18)));
    let mut faults = vec![
        fault(&LOCATE, &[page], 0),
        fault(&LOCATE, &[page, low], 4),
        fault(&LOCATE[..1], &[page, low], 0),
        fault(&LOCATE, &[page, (4, InPage(Instance, 4))], 0),
        fault(&LOCATE, &[page, (4, InPage(Constants, 8))], 0),
        fault(&[0x9000_001f, 0x9100_03ff], &[page, low], 0),
        fault(&[0x9400_0001], &[(0, Call(0))], 0),
        fault(&[0x9400_0000], &[(0, Jump(0))], 0),
        fault(&[0x1400_0000], &[(0, Call(0))], 0),
        fault(&[0x9400_0000], &[(0, Absolute(Instance, 0))], 0),
        fault(&[0x9400_0000; 2], &[(2, Call(0))], 0),
        fault(&[0x9400_0000; 2], &[(2, Call(0))], 4),
    ];
    for position in 0..64 {
        let mut changed = LOCATE;
        changed[position / 32] ^= 1 << (position % 32);
        faults.push(fault(&changed, &[page, low], 0));
    }
    faults.iter().enumerate().for_each(|(at, &found)| assert_eq!(found, Some(Fault::Relocation), "case {at}"));
    // ldr x0, . + 4
    assert_eq!(fault(&[0x5800_0020, 0, 0], &[(8, Call(0))], 0), Some(Fault::WildAccess));
    assert_eq!(fault(&[0x5800_0020, 0], &[], 0), Some(Fault::WildAccess));
}

#[test]
fn only_aligned_words_of_the_code_are_fetched() {
    const NOP: u32 = 0xd503_201f;
    for offset in [1, 2, 3, 8, u32::MAX - 3, u32::MAX] {
        assert_eq!(step(&[NOP; 2], &[], Pc::at(offset)).err(), Some(Fault::WildJump));
    }
    let code = NOP.to_le_bytes();
    let unaligned = Image { is_word_aligned: false, ..image(&code, &[]) };
    assert!(Aarch64::default().step(&unaligned, Pc::at(0), &mut Inert::default()).is_err());
}

#[test]
fn no_encoding_panics() {
    let rng = &mut Rng::with_seed(9);
    // Bits 0 to 9 mostly name registers, so the others are covered in full.
    for high in 0..1 << 22 {
        let (code, pc) = ((high << 10 | rng.u32(..1 << 10)).to_le_bytes(), Pc { offset: 0, mode: rng.u32(..32) });
        let _ = Aarch64::default().step(&image(&code, &[]), pc, &mut Inert::default());
    }
}
