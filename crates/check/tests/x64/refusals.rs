//! Instructions that could leave the sandbox, or that processors decode differently, must be refused.

use planish_check::isa::{Inert, Isa, Pc};
use planish_check::x64::X64;
use planish_check::{Fault, Reference, Relocation, Section};

use crate::common::image;
use crate::encodings::lift;
use crate::tools::assemble;

fn assert_refused(text: &str) {
    for (piece, code) in assemble(text) {
        assert_eq!(lift(&[&code[..], &[0; 16]].concat(), &[]), Err(Fault::Instruction), "{piece}");
    }
}

#[test]
fn system_instructions_are_refused() {
    assert_refused(
        "syscall | sysenter | int 0x80 | int3 | ud2 | hlt | cli | std | popfq | pushfq | iretq | retfq | ret 8 |
         in al, dx | out dx, al | rdtsc | rdmsr | wrpkru | xsetbv | swapgs | wrfsbase rax | wrgsbase rax | mov fs, eax |
         pop fs | mov rax, cr0 | xsave [rax] | xrstor [rax] | fxsave [rax] | fxrstor [rax] | clflush [rax] | clzero |
         xbegin . | incsspq rax | rdsspq rax | wrssq [rax], rax | endbr32 | jmp fword ptr [rax] |
         call fword ptr [rax] | enter 8, 0 | leave | loop . | jrcxz . | fld dword ptr [rax] | movq mm0, rax",
    );
}

#[test]
fn accesses_beyond_one_plain_operand_are_refused() {
    assert_refused(
        "movsb | rep movsb | rep stosq | lodsb | scasb | cmpsb | xlatb | movabs eax, [0x1000] | bt [rax], ecx |
         bts [rax], rcx | btr [rax], ecx | btc [rax], ecx | xchg [rax], ecx | cmpxchg16b [rax] |
         vpgatherdd xmm0, [rax + xmm1], xmm2 | vgatherqpd xmm0, [rax + xmm1], xmm2 | vmaskmovps [rax], xmm0, xmm1 |
         vpmaskmovd xmm0, xmm1, [rax] | vmaskmovdqu xmm0, xmm1 | maskmovdqu xmm0, xmm1 | vmovups ymm0, [rax] |
         vmovups zmm0, [rax] | vmovups [rax]{k1}, xmm0",
    );
}

#[test]
fn an_unpacking_may_read_only_a_constant_or_the_frame() {
    assert_refused("vpunpcklbw xmm0, xmm1, [rax] | vpunpckhqdq xmm0, xmm1, [rsp + rax] | vpunpckldq xmm0, xmm1, [r12]");
    for (piece, code) in assemble("vpunpcklbw xmm0, xmm1, [rsp + 8] | vpunpckhqdq xmm0, xmm1, [rip]") {
        assert!(lift(&[&code[..], &[0; 16]].concat(), &[]).is_ok(), "{piece}");
    }
}

#[test]
fn prefixes_without_a_plain_meaning_are_refused() {
    assert_refused(
        "mov eax, fs:[rax] | mov eax, gs:[rax] | mov eax, [eax] | lock add [rax], eax | rep ret | bnd jmp rax | pause |
         notrack call rax | notrack jmp [rax] | xchg r8, rax | mov ah, 1 | mov [rax], bh | movzx eax, ch | sete dh |
         push ax | pop ax | bsr eax, ecx | bsf eax, ecx | crc32 eax, byte ptr [rax] | .byte 0x63, 0xc0",
    );
    let prefixed = |prefixes: &str, text: &str| {
        let pieces: Vec<String> = text.split('|').map(|piece| format!(".byte {prefixes}; {piece}")).collect();
        assert_refused(&pieces.join("|"));
    };
    let branches = "jmp . | jmp . + 999 | je . | je . + 999 | call . | ret | jmp rax | call rax | call [rax]";
    for prefix in ["0x66", "0x48", "0x40", "0x2e", "0xf2", "0xf3"] {
        prefixed(prefix, branches);
        prefixed(prefix, "vpxor xmm0, xmm0, xmm0 | andn eax, eax, eax | add rax, rax | push rax | endbr64");
    }
    prefixed("0x66", "add ax, ax | add al, al | bswap eax | popcnt eax, eax | ldmxcsr [rax]");
    prefixed("0x48", "add ax, ax | add al, al | popcnt eax, eax");
    prefixed("0x3e", "mov eax, [rax] | je . | notrack jmp rax");
    prefixed("0x40", "add eax, eax | mov al, cl | nop");
    prefixed("0x42", "add eax, eax | mov eax, [rax]");
    prefixed("0x44", "neg eax | push rax");
    prefixed("0x41", "lea eax, [rip] | mov eax, [0]");
    // `vmovups` with a `vvvv`, `vpxor` with W, and a fourth map.
    assert_refused(".byte 0xc5, 0xf0, 0x10, 0 | .byte 0xc4, 0xe1, 0xf9, 0xef, 0 | .byte 0xc4, 0xe4, 0x79, 0, 0");
}

#[test]
fn a_relocation_may_change_only_a_distance() {
    use Reference::*;
    let relative = Relative(Section::Instance, 0);
    let at = |offset, reference| Relocation { offset, reference };
    let allowed: [(&str, u32, &[Reference]); 7] = [
        ("call .", 1, &[Call(0), Jump(0)]),
        ("je . + 999", 2, &[Call(0), Jump(0)]),
        ("mov dword ptr [rip], 7", 2, &[relative]),
        ("lea rax, [rip]", 3, &[relative]),
        ("mov eax, [rax + 999]", 0, &[]),
        ("mov eax, 7", 0, &[]),
        ("jmp .", 0, &[]),
    ];
    for (text, place, references) in allowed {
        let code = &assemble(text)[0].1;
        for offset in 0..code.len() as u32 {
            for reference in [Call(0), Jump(0), relative, Absolute(Section::Code, 0), Page(Section::Code, 0)] {
                let expected = (offset == place && references.contains(&reference)).then_some(());
                assert_eq!(lift(code, &[at(offset, reference)]), expected.ok_or(Fault::Relocation), "{text}, {offset}");
            }
        }
    }
    let code = &assemble("mov dword ptr [rip], 7")[0].1;
    assert_eq!(lift(code, &[at(2, relative), at(6, relative)]), Err(Fault::Relocation));
    let code = &assemble("mov rax, [rip]; .quad 0")[0].1;
    assert_eq!((lift(code, &[]), lift(code, &[at(14, relative)])), (Ok(()), Err(Fault::WildAccess)));
    let code = &assemble("nop; nop; nop; ret")[0].1;
    assert_eq!(X64.step(&image(code, &[at(0, relative)]), Pc::at(3), &mut Inert::default()), Err(Fault::Relocation));
}

#[test]
fn code_must_not_be_left() {
    let code = &assemble("mov qword ptr [rax + 8 * r9 + 999], 7")[0].1;
    assert!((0..code.len()).all(|length| lift(&code[..length], &[]).is_err()));
    assert_eq!(lift(&assemble("jmp . - 1")[0].1, &[]), Err(Fault::WildJump));
    let step = |pc| X64.step(&image(code, &[]), pc, &mut Inert::default());
    assert_eq!(step(Pc::at(u32::MAX)), Err(Fault::WildJump));
    assert_eq!(step(Pc { offset: 0, mode: 1 }), Err(Fault::Instruction));
}
