//! `planish check` on images that try to read what the host has left in registers and on the stack.

use planish_check::Certificate;
use planish_check::certificate::{Contract, clause, flag};
use planish_image::{Header, Image};

use super::forgeries::{set_word, value_of};
use super::{compile, forged};
use crate::support::Folder;

const LEAK: &str = "what the host has left";
const REFUSED_INSTRUCTION: &str = "the instruction is not allowed";

/// Each export has a long run of code that sets no goal, where other code can be planted.
fn module() -> Folder {
    let chain = "(i32.rotl (i32.mul (local.get 0)) (local.get 1))".repeat(16);
    let text = format!(
        r#"(module
          (import "env" "get" (func $get (param i32 i32 i32 i32 i64 f32) (result i32)))
          (table funcref (elem $join $other))
          (func $other (param i32 i32) (result i32) (local.get 1))
          (func (export "chain") (param i32 i32 f32) (result i32)
            (i32.div_u (local.get 0) {chain} (local.get 1)))
          (func (export "ask") (param i32 i32) (result i32)
            (call $get (local.get 0) (local.get 0) (local.get 0) (local.get 0) (i64.const 1) (f32.const 2)) {chain})
          (func (export "many") (param i32 i32 i32 i32 i64) (result i64) (local.get 4))
          (func $join (param i32 i32) (result i32)
            (if (result i32) (local.get 0) (then (local.get 1) {chain}) (else (i32.const 77)))
            (call_indirect (param i32 i32) (result i32) (local.get 1) (local.get 0))
            (i32.add (i32.const 5)))
          (func (export "set") (table.set (i32.const 0) (ref.func $other)))
          (export "join" (func $join)))"#
    );
    Folder::with("leaks.wat", text)
}

/// Semicolons separate the instructions.
fn assemble(folder: &Folder, machine: &str, source: &str) -> Vec<u8> {
    folder.write("code.s", format!("{source}\n"));
    folder.run("llvm-mc-19", &format!("{machine} -filetype=obj code.s -o code.o")).exits(0);
    folder.run("llvm-objcopy-19", "-O binary -j .text code.o code").exits(0);
    folder.read("code")
}

/// Plants each piece of code, and then an instruction that is refused. The check must stop at a leak, or else get that far.
fn plant(folder: &Folder, image: &[u8], at: usize, (machine, stop): (&str, &str), cases: &[(&str, &str)]) {
    for (code, verdict) in cases {
        let code = assemble(folder, machine, &format!("{code}; {stop}"));
        folder.write("lie.pli", forged(image, |_, bytes| bytes[at..][..code.len()].copy_from_slice(&code)));
        folder.planish("check lie.pli").exits(1).says(verdict);
    }
}

const LOAD: &str = "lsls r1, r0, #30; bne 2f; ldr r0, [r0]; bx lr; 2: ldrb r1, [r0]; mov ip, r1; ldrb r1, [r0, #1]; \
    lsls r1, r1, #8; add ip, r1; ldrb r1, [r0, #2]; lsls r1, r1, #16; add ip, r1; ldrb r0, [r0, #3]; lsls r0, r0, #24; \
    add r0, ip; bx lr";
const THUMB: (&str, &str) = ("-triple=thumbv7em -mcpu=cortex-m4", "udf #0");
const RISCV: (&str, &str) = ("-triple=riscv32 -mattr=+m,+f,+c", "ebreak");

/// The place after the first call of an import, which is a `bl` that leads to the first veneer.
fn after_import(image: &[u8]) -> usize {
    let header = Image::parse(image).unwrap().header;
    let is_call = |&after: &usize| {
        let distance = (header.veneers as usize - after) / 2;
        image[after - 4..after] == [0, 0xf0, distance as u8, 0xf8 | (distance >> 8) as u8]
    };
    (Header::BYTES as usize + 4..header.veneers as usize).step_by(2).find(is_call).unwrap()
}

#[test]
fn an_entry_owns_only_its_arguments() {
    let folder = module();
    let image = compile(&folder, "leaks.wat", "");
    let cases = [
        ("adds r1, r2; adc r1, r1, r3; vadd.f32 s1, s0, s0; vmov r4, s1; adds r4, #1", REFUSED_INSTRUCTION),
        ("push {r4, r5}; mov r5, r8; str r5, [sp]; pop {r4, r5}", REFUSED_INSTRUCTION),
        ("sub sp, #8; strb r1, [sp, #1]; ldrb r4, [sp, #1]; adds r4, #1", REFUSED_INSTRUCTION),
        ("adds r1, r4", LEAK),
        ("mov r1, r12; adds r1, #1", LEAK),
        ("movs r1, r4", LEAK),
        ("cbz r5, 1f; nop; 1:", LEAK),
        ("str r4, [r3]", LEAK),
        ("movt r4, #1", LEAK),
        ("smlad r1, r1, r1, r4", LEAK),
        ("umlal r4, r1, r2, r2", LEAK),
        ("vmov r1, s1", LEAK),
        ("vmov r1, r2, d0", LEAK),
        ("vmov s0, r4", LEAK),
        ("vadd.f32 s0, s16, s0", LEAK),
        ("vcvtb.f16.f32 s1, s0", LEAK),
        ("vstr s2, [r3]", LEAK),
        ("bne 1f; nop; 1:", LEAK),
        ("movs r1, #1; adcs r1, r1", LEAK),
        ("lsls r1, #1; bge 1f; nop; 1:", LEAK),
        ("vmrs APSR_nzcv, fpscr", LEAK),
        ("sub sp, #8; ldr r1, [sp]; adds r1, #1", LEAK),
        ("sub sp, #8; strb r1, [sp]; ldrh r1, [sp]; adds r1, #1", LEAK),
        ("push {r1, r2}; add sp, #8; sub sp, #8; ldr r1, [sp]; adds r1, #1", LEAK),
        ("push {r4, r5}; vldr s0, [sp]; vmov r1, s0", LEAK),
        // A routine that loads from any address sets the flags by what it finds.
        (&format!("sub sp, #8; mov r0, sp; adds r0, #1; bl 1f; bmi 1f; udf #0; 1: {LOAD}"), LEAK),
        // The room for the result is the host's too.
        ("ldr r1, [r3]", LEAK),
        ("vmsr fpscr, r1; adds r1, r4", REFUSED_INSTRUCTION),
        ("vmrs r1, fpscr; adds r1, r4", REFUSED_INSTRUCTION),
    ];
    plant(&folder, &image, value_of(&image, "chain") as usize - 1, THUMB, &cases);

    let image = compile(&folder, "leaks.wat", "-t rv32imafc");
    let cases = [
        ("add a1, a1, a2; fadd.s ft0, fa0, fa0; fmv.x.w s0, ft0; addi s0, s0, 1", REFUSED_INSTRUCTION),
        ("addi a1, a4, 1", LEAK),
        ("addi a1, gp, 0", LEAK),
        ("sw s0, 0(a3)", LEAK),
        ("lw a1, 0(a3)", LEAK),
        ("beq t0, a1, 1f; nop; 1:", LEAK),
        ("fmv.x.w a1, fa1", LEAK),
        ("feq.s a1, fa0, fs0", LEAK),
        ("fcvt.s.w fa0, t3, rne", LEAK),
        ("fsw ft11, 0(a3)", LEAK),
    ];
    plant(&folder, &image, value_of(&image, "chain") as usize, RISCV, &cases);
}

#[test]
fn an_import_gives_only_its_code() {
    let folder = module();
    let image = compile(&folder, "leaks.wat", "");
    let cases = [
        ("adds r0, #1", REFUSED_INSTRUCTION),
        ("adds r0, r1", LEAK),
        ("add r0, lr", LEAK),
        ("vmov r0, s0", LEAK),
        ("beq 1f; nop; 1:", LEAK),
        // The import may have changed its arguments.
        ("ldr r0, [sp]; adds r0, #1", LEAK),
    ];
    plant(&folder, &image, after_import(&image), THUMB, &cases);
}

#[test]
fn each_edge_owns_what_its_join_claims() {
    let folder = module();
    let image = compile(&folder, "leaks.wat", "");
    // `movs r, #77` is the constant of one arm. It becomes `mov r, r11`.
    let lie = forged(&image, |header, bytes| {
        let code = bytes[Header::BYTES as usize..header.veneers as usize].as_chunks_mut().0;
        for half in code.iter_mut().filter(|half| half[0] == 77 && half[1] & 0xf8 == 0x20) {
            *half = [0x58 | half[1] & 7, 0x46];
        }
    });
    folder.write("lie.pli", lie);
    folder.planish("check lie.pli").exits(1).says(LEAK);
}

#[test]
fn contracts_that_would_let_a_leak_through_are_refused() {
    const FLAGS: usize = 0;
    const ARGUMENTS: usize = 13;
    const RESULTS: usize = 15;
    let folder = module();
    let image = compile(&folder, "leaks.wat", "");
    let start = Image::parse(&image).unwrap().header.certificate as usize;
    let certificate = Certificate::parse(&image[start..]).unwrap();
    let refuses = |place: std::ops::Range<usize>, word: u32, text: &str| {
        folder.write("lie.pli", forged(&image, |_, bytes| set_word(&mut bytes[start..], place, word)));
        folder.planish("check lie.pli").exits(1).says(text);
    };
    let entry = |name| certificate.function(value_of(&image, name) - Header::BYTES - 1).unwrap();
    let find =
        |is_it: &dyn Fn(&Contract) -> bool| (0..).zip(certificate.contracts.iter()).find(|it| is_it(&it.1)).unwrap();
    let [chain, import] = [entry("chain"), certificate.import(0).unwrap()];
    let general = find(&|it| it.has(flag::TYPE));
    let member = find(&|it| it.arguments & 0xf == 3 && it.has(flag::LIMITED) && !it.has(flag::ENTRY | flag::IMPORT));
    let lies = [
        (chain, ARGUMENTS, 1 << 4, "(\"chain\")"),
        (chain, RESULTS, 1, "(\"chain\")"),
        (chain, FLAGS, flag::WRITE_ONLY, "do not fit the object"),
        (import, ARGUMENTS, 1 << 3, "env.get"),
        (import, RESULTS, 1 << 1, "do not fit the object"),
        (import, FLAGS, flag::KEEPS_SCRATCH, "do not fit the object"),
        (general, ARGUMENTS, 1 << 1, "do not fit the object"),
        (general, RESULTS, 1 << 1, "do not fit the object"),
        (member, ARGUMENTS, 1 << 1, LEAK),
        (member, RESULTS, 1 << 3, LEAK),
    ];
    for ((index, contract), column, flipped, text) in lies {
        let old = [(FLAGS, contract.flags), (ARGUMENTS, contract.arguments as u32), (RESULTS, contract.results as u32)];
        let (_, old) = old.into_iter().find(|it| it.0 == column).unwrap();
        refuses(certificate.contracts.place(index, column), old ^ flipped, text);
    }
    // The word that aligns the i64 is the host's. An import's may not be moved onto an argument.
    for ((_, contract), text) in [(entry("many"), "(\"many\")"), (import, "env.get")] {
        let (index, gap) = certificate.clauses_of(&contract).flatten().find(|it| it.1.kind == clause::GAP).unwrap();
        refuses(certificate.clauses.place(index, 1), gap.place - 1, text);
    }
}

/// The instruction that makes a half-float keeps the rest of its register.
#[test]
fn an_image_that_stores_half_floats_is_isolated() {
    let folder = Folder::new();
    folder.copy("tests/cases/half-float-store.wast", "store.wast");
    folder.planish("wast store.wast --images -t cortex-m7dp -Os").exits(0).says(" 0 failed, 0 skipped");
}
