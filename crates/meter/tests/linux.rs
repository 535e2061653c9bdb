//! Meters Linux programs whose instructions can be counted by hand.

use std::fs;
use std::process::Command;
use std::time::Duration;

use planish_meter::Meter;

const AARCH64: &str = "
    .global _start
_start:
    mov x19, #1000
    bl meter_start
1:  sub x19, x19, #1
    cbnz x19, 1b
    bl meter_stop
    mov x0, #0
    mov x8, #93
    svc #0
meter_start:
    ret
meter_stop:
    ret
";

/// The loop's `movabs` starts `BEFORE` bytes before the end of a page, and the markers are not aligned.
const X86_64: &str = "
    .intel_syntax noprefix
    .global _start
_start:
    mov ebx, 1000
    call meter_start
    jmp 1f
    .balign 4096
    .skip 4096 - BEFORE - 2, 0x90
1:  xor eax, eax
    movabs rcx, 0x1122334455667788
    sub ebx, 1
    jnz 1b
    call meter_stop
    xor edi, edi
    mov eax, 60
    syscall
meter_start:
    ret
meter_stop:
    ret
";

#[track_caller]
fn assert_counts(meter: &Meter, compiler: &str, source: &str, expected: &[(&str, u64)]) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("main.s"), source).unwrap();
    let mut gcc = Command::new(compiler);
    gcc.args(["-static", "-nostdlib", "main.s", "-o", "main"]).current_dir(&folder);
    assert!(gcc.status().unwrap().success());
    let profile = meter.run_linux(&folder.path().join("main"), Duration::from_secs(60)).unwrap().profile;
    assert!(!profile.is_modelled());
    let counts = Vec::from_iter(profile.by_mnemonic().into_iter().map(|(name, cost)| (name, cost.instructions)));
    assert_eq!(counts, expected, "{source}");
}

#[test]
fn instructions_between_the_markers_are_counted() {
    let expected = [("cbnz", 1000), ("sub", 1000), ("bl", 1), ("ret", 1)];
    assert_counts(&Meter::new().unwrap(), "aarch64-linux-gnu-gcc", AARCH64, &expected);
}

#[test]
fn an_x86_instruction_counts_once_wherever_a_page_ends() {
    let expected = [("jne", 1000), ("movabs", 1000), ("sub", 1000), ("xor", 1000), ("call", 1), ("jmp", 1), ("ret", 1)];
    let meter = Meter::new().unwrap();
    for before in [0, 1, 9, 10, 14, 100] {
        assert_counts(&meter, "x86_64-linux-gnu-gcc", &X86_64.replace("BEFORE", &before.to_string()), &expected);
    }
}
