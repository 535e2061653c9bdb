//! Instructions that could leave the sandbox, or whose effect is unpredictable, must be refused.

use crate::programs::{LAST, NOT_LAST, OUTSIDE, accepts};
use crate::tools::assemble;

/// The second mode of each pair skips the instruction.
const AT_THE_END: [u32; 2] = [LAST, LAST - 1];
const EARLIER: [u32; 2] = [NOT_LAST, NOT_LAST - 1];

/// The instructions are separated by semicolons.
fn encodings(text: &str) -> Vec<(&str, u32)> {
    let lines: Vec<&str> = text.split(';').map(str::trim).collect();
    let body: String = lines.iter().map(|line| format!("{line}\n.balign 4\n")).collect();
    let code = assemble(&format!(".syntax unified\n.thumb\n{body}"));
    assert_eq!(code.len(), 4 * lines.len());
    let bits = |&bytes: &[u8; 4]| match u32::from_le_bytes(bytes).rotate_left(16) {
        wide @ 0xe800_0000.. => wide,
        padded => padded >> 16,
    };
    lines.into_iter().zip(code.as_chunks().0.iter().map(bits)).collect()
}

fn assert_accepted_only(modes: &[u32], text: &str) {
    for (line, bits) in encodings(text) {
        for mode in [[OUTSIDE].as_slice(), &AT_THE_END, &EARLIER].concat() {
            assert_eq!(accepts(bits, mode), modes.contains(&mode), "{line} in mode {mode:b}");
        }
    }
}

#[test]
fn system_instructions_are_refused() {
    assert_accepted_only(
        &[],
        "svc 0; svc 255; bkpt 0; bkpt 0xab; udf 0; udf.w 0; cpsid i; cpsie i; cpsid f; cpsie f;
         msr APSR_nzcvq, r0; msr MSP, r0; msr PSP, r0; msr CONTROL, r0; msr PRIMASK, r0; msr BASEPRI, r0;
         mrs r0, APSR; mrs r0, MSP; mrs r0, CONTROL; wfi; wfe; sev; yield; wfi.w; wfe.w; dbg 0; dmb; dsb; isb;
         ldrex r0, [r1]; ldrexb r0, [r1]; ldrexh r0, [r1]; strex r0, r1, [r2]; strexb r0, r1, [r2];
         strexh r0, r1, [r2]; clrex; ldrt r0, [r1]; ldrbt r0, [r1]; ldrsht r0, [r1]; strt r0, [r1]; strbt r0, [r1];
         pld [r0]; pld [r0, r1]; pld [pc, #4]; pli [r0]; mcr p0, 0, r0, c0, c0; mrc p15, 0, r0, c0, c0;
         mcrr p1, 0, r0, r1, c0; cdp p0, 0, c0, c0, c0; ldc p0, c0, [r0]; stc p0, c0, [r0]; stc2 p0, c0, [r0]",
    );
}

#[test]
fn other_writes_of_pc_are_refused() {
    assert_accepted_only(&[], "mov pc, r0; mov pc, lr; add pc, r0; ldr pc, [pc, #4]; ldm r0, {r1, pc}; tbb [r0, r1]");
    // No data processing has pc as its result. With an S, four of the operations are comparisons instead.
    for bits in (0xea0..0xec0).chain(0xf00..0xf80).chain(0xfa0..0xfc0).map(|class: u32| class << 20 | 0x0001_0f02) {
        let may_compare = matches!(bits >> 24, 0xea | 0xeb | 0xf0 | 0xf1 | 0xf4 | 0xf5)
            && matches!(bits >> 20 & 31, 0b0_0001 | 0b0_1001 | 0b1_0001 | 0b1_1011);
        assert_eq!(accepts(bits, OUTSIDE), may_compare, "{bits:x}");
        for variant in (0..16).filter(|_| bits >= 0xfa00_0000) {
            assert!(!accepts(bits | 0xf000 | variant << 4, OUTSIDE), "{bits:x}");
        }
    }
}

/// QEMU gives most of these some meaning, so to run them would show nothing.
#[test]
fn unpredictable_encodings_are_refused() {
    for (bits, what) in [
        (0x4508, "cmp r0, r1 in the form for high registers"),
        (0x458f, "cmp pc, r1"),
        (0x4701, "bx r0 with a low bit set"),
        (0x4704, "bxns r0"),
        (0x47f8, "blx pc"),
        (0xb400, "push {}"),
        (0xbc00, "pop {}"),
        (0xbff8, "it with condition 15"),
        (0xbfec, "ite al"),
        (0xe8bd_c001, "pop {r0, lr, pc}"),
        (0xe8bd_2001, "pop {r0, sp}"),
        (0xe8bd_0001, "pop.w of one register"),
        (0xe92d_2001, "push {r0, sp}"),
        (0xe92d_8001, "push {r0, pc}"),
        (0xe8df_f00d, "tbb [pc, sp]"),
        (0xe8df_f00f, "tbb [pc, pc]"),
        (0xe9d1_0000, "ldrd r0, r0, [r1]"),
        (0xe9d1_0f00, "ldrd r0, pc, [r1]"),
        (0xe9cf_0100, "strd r0, r1, [pc]"),
        (0xe97f_e97f, "sg"),
        (0xf850_0b04, "ldr r0, [r0], #4"),
        (0xf840_0f04, "str r0, [r0, #4]!"),
        (0xf851_000d, "ldr r0, [r1, sp]"),
        (0xf8c0_f000, "str pc, [r0]"),
        (0xf8cf_0000, "str r0, [pc]"),
        (0xf000_c000, "blx to an offset"),
        (0xf04f_1000, "mov r0 of a repeated byte of 0"),
        (0xf100_0d04, "add sp, r0, #4"),
        (0xf361_1002, "bfi that ends before it starts"),
        (0xf3c1_701f, "ubfx past bit 31"),
        (0xfab1_f082, "clz with two different operands"),
        (0xfba1_0002, "umull r0, r0, r1, r2"),
        (0xfb01_fd02, "mul sp, r1, r2"),
        (0xec50_0b10, "vmov r0, r0, d0"),
        (0xed2d_0b00, "vpush {}"),
        (0xed2d_fb04, "vpush {d15, d16}"),
        (0xedd0_0b00, "vldr d16, [r0]"),
        (0xed8f_0a00, "vstr s0, [pc]"),
        (0xee10_da10, "vmov sp, s0"),
        (0xeee8_0a10, "vmsr fpexc, r0"),
    ] {
        assert!([OUTSIDE, LAST, LAST - 1].iter().all(|&mode| !accepts(bits, mode)), "{what}");
    }
}

#[test]
fn an_it_block_limits_what_is_accepted() {
    assert_accepted_only(
        &[OUTSIDE],
        "beq .; beq.w .; .inst.n 0xb100 @ cbz; .inst.n 0xbf08 @ it; movs r0, r1; tbb [pc, r0]; vrintn.f32 s0, s1",
    );
    assert_accepted_only(
        &[OUTSIDE, LAST, LAST - 1],
        "b .; b.w .; bl .; bx lr; blx r0; pop {pc}; pop {r8, pc}; ldr pc, [r0];
         cmp r0, #1; cmp r0, r8; tst r0, r1; adds.w r0, r1, r2; lsls.w r0, r1, r2; vmrs APSR_nzcv, fpscr",
    );
}
