//! What the lifter must refuse.

use fastrand::Rng;
use planish_check::isa::{Flow, Inert, Isa, Pc, Target};
use planish_check::riscv::Riscv;
use planish_check::{Fault, Floats, Image, Reference, Relocation, Section};

use crate::case::{assemble, verdict};

#[test]
fn instructions_outside_the_allowed_set_are_refused() {
    let sources = "ecall; ebreak; mret; wfi; fence; fence.i; csrr a0, mstatus; fsrm a0; lr.w a0, (a1); sc.w a0, a2, (a1); \
        amoadd.w a0, a2, (a1); fld fs0, 0(a0); fsd fs0, 0(sp); fadd.d fs0, fa0, fa1; fadd.s fa0, fa0, fa1, dyn; \
        fmadd.s fs0, fa0, fa1, fa2; clz a0, a1; andn a0, a1, a2; unimp; lw zero, 0(a0); jalr 4(a0); .long 0x1f";
    for source in sources.split(';') {
        assert_eq!(verdict(&assemble(source), &[]).err(), Some(Fault::Instruction), "{source}");
    }
}

#[test]
fn nothing_writes_gp_or_tp() {
    let forms = [
        "li R, 1",
        "lui R, 99",
        "auipc R, 1",
        "lw R, 0(sp)",
        "add R, a0, a1",
        "jal R, . + 8",
        "jalr R, a0",
        "fmv.x.w R, fa0",
    ];
    for (name, number) in [("gp", 3), ("tp", 4)] {
        for source in forms.map(|form| form.replace('R', name)) {
            assert_eq!(verdict(&assemble(&source), &[]).err(), Some(Fault::Register(number)), "{source}");
        }
    }
}

#[test]
fn the_linker_may_change_only_the_known_pairs() {
    let call = [Reference::Call(1), Reference::Jump(1)];
    let address = [Reference::Relative(Section::Code, 8), Reference::InPage(Section::Code, 0)];
    let lift = |source: &str, references: &[Reference]| {
        let relocations = (0..).step_by(4).zip(references).map(|(offset, &reference)| Relocation { offset, reference });
        verdict(&assemble(&format!(".option norvc; {source}")), &Vec::from_iter(relocations))
    };
    let (calls, locates) = ("auipc ra, 0; jalr ra", "auipc a0, 0; addi a0, a0, 0");
    assert_eq!(lift(calls, &call), Ok(Flow::To(Target::Import(1))));
    assert!(lift(locates, &address).is_ok());
    let refused: [(&str, &[Reference]); 9] = [
        (calls, &call[..1]),
        (calls, &[call[0], Reference::Jump(2)]),
        (calls, &address),
        ("auipc ra, 1; jalr ra", &call),
        ("auipc ra, 0; jalr a0", &call),
        (locates, &address[..1]),
        (locates, &[address[0], Reference::InPage(Section::Code, 8)]),
        ("auipc a0, 0; addi a0, a1, 0", &address),
        ("lui a0, 0; addi a0, a0, 0", &address),
    ];
    for (source, references) in refused {
        assert_eq!(lift(source, references).err(), Some(Fault::Relocation), "{source} with {references:?}");
    }
}

#[test]
fn no_bytes_make_it_panic() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..300_000 {
        _ = verdict(&Vec::from_iter((0..rng.usize(..12)).map(|_| rng.u8(..))), &[]);
    }
}

#[test]
fn float_instructions_need_a_host_that_treats_them_so() {
    let cases = [("flw fs0, 0(a0)", 2), ("fmv.s ft2, fa3", 1), ("fsw fa0, 0(sp)", 1), ("fsw fs0, 12(sp)", 2)];
    for (source, least) in cases {
        let code = assemble(source);
        for (rank, floats) in [Floats::Absent, Floats::Temporary, Floats::Preserved].into_iter().enumerate() {
            let image = Image { floats, ..crate::common::image(&code, &[]) };
            let step = Riscv::default().step(&image, Pc::at(0), &mut Inert::default());
            assert_eq!(step.is_ok(), rank >= least, "{source} with {floats:?}");
        }
    }
}
