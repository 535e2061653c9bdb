//! Runs small firmwares whose costs were worked out from the table in docs/performance.md.

use std::fs;
use std::process::Command;
use std::time::Duration;

use planish_meter::{Cost, Error, Meter, Profile};

const START: &str = "
    .syntax unified
    .thumb
    .word 0x20001000, reset
    .macro function name
    .thumb_func
    \\name:
    .endm
    function meter_start
    bx lr
    function meter_stop
    bx lr
    function reset
    ldr r0, =0xe000ed88
    mov r1, #0xf00000
    str r1, [r0]
    isb
    mov r4, #0x20000000
    movs r5, #0
    bl main
    ldr r1, =0x20026
    push {r0}
    push {r1}
    mov r1, sp
    movs r0, #0x20
    bkpt 0xab
    .ltorg
";
const METERED: &str = "function main; mov r7, lr; bl meter_start; bl work; bl meter_stop; movs r0, #0; bx r7";

fn meter(code: &str, limit: Duration) -> Result<Profile, Error> {
    let folder = tempfile::tempdir().unwrap();
    let (source, firmware) = (folder.path().join("main.s"), folder.path().join("main.elf"));
    fs::write(&source, format!("{START}\n{code}\n")).unwrap();
    let flags = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-nostdlib", "-Wl,-Ttext=0,--entry=0", "-o"];
    let built = Command::new("arm-none-eabi-gcc").args(flags).args([&firmware, &source]).status();
    assert!(built.expect("needs the Debian package gcc-arm-none-eabi").success());
    Ok(Meter::new()?.run(&firmware, "mps2-an386", limit)?.profile)
}

const AMPLE: Duration = Duration::from_secs(120);

#[test]
fn each_instruction_costs_what_the_model_says() {
    let expected = [
        ("push {r4, r5, lr}", 4),
        ("ldr r0, [r4]", 2),
        ("ldrsh r1, [r4, #4]", 1),
        ("ldrb r2, [r4, r1]", 2),
        ("strh r2, [r4, r5]", 1),
        ("str r2, [r4, r5]", 2),
        ("str r2, [r4, #8]", 1),
        ("ldrd r0, r1, [r4]", 3),
        ("ldm r4, {r0, r1, r2}", 4),
        ("umull r0, r1, r2, r4", 1),
        ("udiv r0, r4, r4", 7),
        ("cmp r0, r0", 1),
        ("it ne", 0),
        ("ldrne r0, [r4]", 2),
        ("cmp.w r0, #256", 1),
        ("it hi", 1),
        ("strhi r0, [r4, r5]", 2),
        ("vpush {d8-d10}", 7),
        ("vldr s0, [r4]", 2),
        ("vstr d0, [r4]", 3),
        ("vmov r0, s0", 1),
        ("vmov r0, r1, d0", 2),
        ("vfma.f32 s0, s1, s2", 3),
        ("vsqrt.f32 s0, s0", 14),
        ("vpop {s16-s21}", 7),
        ("cbnz r5, 1f", 1),
        ("nop", 1),
        ("1: pop {r4, r5, pc}", 6),
    ];
    let body = expected.map(|(instruction, _)| instruction).join("\n");
    let listing = meter(&format!("{METERED}\nfunction work\n{body}"), AMPLE).unwrap().annotate("work").unwrap();
    assert!(listing.lines().count() >= expected.len());
    for (line, (instruction, cycles)) in listing.lines().zip(expected) {
        let counts: Vec<u64> = line.split_whitespace().take(2).map(|count| count.parse().unwrap()).collect();
        assert_eq!(counts, [1, cycles], "{instruction}");
    }
}

#[test]
fn a_loop_is_counted_by_function_and_by_mnemonic() {
    let work = "function work; movs r0, #10; 1: subs r0, #1; bne 1b; bx lr";
    let profile = meter(&format!("{METERED}\n{work}"), AMPLE).unwrap();
    let cost = |instructions, cycles| Cost { instructions, cycles };
    assert_eq!(profile.total(), cost(25, 51));
    assert_eq!(profile.by_function(), [("work", cost(22, 42)), ("main", cost(2, 6)), ("meter_start", cost(1, 3))]);
    assert_eq!(profile.by_mnemonic()[..2], [("bne", cost(10, 28)), ("subs", cost(10, 10))]);
    assert_eq!(profile.annotate("absent"), None);
}

#[test]
fn a_run_that_goes_wrong_gives_no_counts() {
    let failed = meter("function main; movs r0, #7; bx lr", AMPLE);
    assert!(matches!(failed, Err(Error::Failed { status, .. }) if status.code() == Some(7)));
    assert!(matches!(meter("function main; movs r0, #0; bx lr", AMPLE), Err(Error::NeverStarted)));
    assert!(matches!(meter("function main; b main", Duration::from_millis(200)), Err(Error::Timeout(_))));
    assert!(matches!(meter(&format!("{METERED}\nfunction work; .short 0x4770"), AMPLE), Err(Error::NotCode(_))));
}
