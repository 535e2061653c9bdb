//! Advice on RAM is followed to the letter, and the guest must then still run.

use serde_json::Value;

use crate::support::{Folder, Ran};

const FREESTANDING: &str = "--target=wasm32 -nostdlib -Wl,--no-entry";
const WASI: &str = "--target=wasm32-wasi -mexec-model=reactor";
/// As Rust and Zig link a guest.
const STACK_FIRST: &str = "-Wl,--stack-first,-z,stack-size=1048576";

/// Each has `f`, which gives 3 for 1000.
const LARGE_FRAMES: &str = "static volatile char seen = 1;
    __attribute__((noinline)) static int leaf(int n) { volatile char b[9000]; b[0] = b[n] = seen; return b[n]; }
    static int (*volatile callee)(int) = leaf;
    EXPORT int f(int n) { _Alignas(256) volatile char b[7300]; b[0] = b[n] = 2; return callee(n) + b[n]; }";
const LARGE_STATICS: &str = "static volatile char zeroed[30000];
    EXPORT int f(int n) { volatile int frame[4] = {3}; return zeroed[n * 29] += frame[0]; }";
const RECURSIVE: &str = "__attribute__((noinline)) static int down(int n) {
        volatile char b[500]; b[0] = b[n] = 3; return n ? down(n - 1) & b[0] : b[0]; }
    EXPORT int f(int n) { return down(n / 11); }";
const BUMP: &str = "extern char __heap_base; static char *volatile next = &__heap_base;
    EXPORT int f(int n) { volatile char *last = (next += n * 40) - 1; return *last += 3; }";
const MEASURED: &str = "static volatile int three = 3; EXPORT int f(int n) {
        volatile int frame[4] = {three};
        return *(volatile char *)(__builtin_wasm_memory_size(0) * 65536 - n) += frame[0]; }";
const ALLOCA: &str = "EXPORT int f(int n) { volatile char b[n * 20]; b[0] = 3; return b[0]; }";
const MALLOC: &str = "#include <stdio.h>\n#include <stdlib.h>
    EXPORT int f(int n) { char *p = malloc(n * 100); return snprintf(p + n * 99, 9, \"%.1f\", n / 500.0); }";

fn guest(source: &str, flags: &str) -> Folder {
    let folder = Folder::with("app.c", format!("#define EXPORT __attribute__((export_name(\"f\")))\n{source}"));
    link(&folder, flags);
    folder
}

fn link(folder: &Folder, flags: &str) {
    folder.run("clang-19", &format!("{flags} app.c -o app.wasm")).has_no_warning();
}

fn suggestion(folder: &Folder, flags: &str) -> String {
    let report = folder.planish(&format!("report app.wasm -t cortex-m3 -O0 --json {flags}"));
    let report: Value = serde_json::from_str(&report.exits(0).stdout).unwrap();
    // That of `--sparse` says how to find a size, and gives none.
    report["suggestions"][0].as_str().filter(|text| !text.starts_with("--sparse")).unwrap_or_default().to_owned()
}

/// Each flag of planish's that the text gives with a size.
fn flags_in(advice: &str) -> String {
    let words: Vec<_> = advice.split([' ', ',', ';', '\n']).collect();
    let sized = |[flag, size]: &&[&str; 2]| flag.starts_with("--") && size.starts_with(|c: char| c.is_ascii_digit());
    words.array_windows().filter(sized).map(|pair| pair.join(" ")).collect::<Vec<_>>().join(" ")
}

fn call(folder: &Folder, flags: &str) -> Ran {
    folder.planish(&format!("run app.wasm -O0 {flags} --invoke f -- 1000"))
}

#[test]
fn every_flag_that_is_advised_lets_the_guest_run() {
    let guests = [
        (LARGE_FRAMES, "--guest-stack 20K --memory 24K"),
        (LARGE_STATICS, "--guest-stack 4K --memory 36K"),
        (RECURSIVE, "--guest-stack 52K"),
        (BUMP, "--guest-stack 4K"),
        (MEASURED, "--guest-stack 4K"),
        (ALLOCA, ""),
    ];
    let exact = format!("-O2 {STACK_FIRST} -Wl,--export=__heap_base");
    for (source, expected) in guests {
        for layout in [&exact, &format!("-O0 {STACK_FIRST}"), "-O2", "-O2 -Wl,--export=__data_end,-z,stack-size=70000"]
        {
            let folder = guest(source, &format!("{FREESTANDING} {layout}"));
            let suggestion = suggestion(&folder, "");
            assert!(layout != exact || flags_in(&suggestion) == expected, "{suggestion}\n{source}");
            let refusal = folder.planish("compile app.wasm -t cortex-m3 --memory 8K");
            for (advice, earlier) in
                refusal.exits(1).stderr.split(", or ").map(|it| (it, "--memory 8K")).chain([(&*suggestion, "")])
            {
                let stack = advice.split_once("`-z stack-size=").and_then(|(_, rest)| rest.split(['`', ' ']).next());
                if let Some(stack) = stack {
                    link(&folder, &format!("{FREESTANDING} {layout} -Wl,-z,stack-size={stack}"));
                }
                if stack.is_some() || !flags_in(advice).is_empty() {
                    call(&folder, &format!("{earlier} {}", flags_in(advice))).prints("3\n");
                }
            }
        }
    }
}

#[test]
fn an_allocator_that_grows_is_never_given_less_room() {
    for layout in ["", STACK_FIRST] {
        let folder = guest(MALLOC, &format!("{WASI} -O2 {layout}"));
        let refusal = folder.planish("compile app.wasm -t cortex-m3 --memory 8K");
        refusal.exits(1).says("for each page that the heap takes");
        assert_eq!(flags_in(&refusal.stderr) + &flags_in(&suggestion(&folder, "")), "");
    }
    let folder = guest(MALLOC, &format!("{WASI} -O2 {STACK_FIRST}"));
    let flags = flags_in(&suggestion(&folder, "--memory 1216K"));
    assert_eq!(flags, "--guest-stack 4K --memory 196K");
    call(&folder, &format!("-t cortex-m3 {flags}")).prints("3\n");
}

#[test]
fn a_guest_that_asks_for_its_size_is_warned_of() {
    let folder = guest(MEASURED, &format!("{FREESTANDING} -O2 -Wl,-z,stack-size=4096"));
    let short = call(&folder, "--memory 8K");
    short.exits(134).says("warning: memory.size tells the module");
    call(&folder, &flags_in(&short.stderr)).has_no_warning().prints("3\n");
}

#[test]
fn data_that_does_not_fit_is_not_blamed_on_the_stack() {
    let source = "static volatile char table[20000] = {3};
        EXPORT int f(int n) { volatile int at[4] = {n}; return table[at[0] - n]; }";
    for (layout, flags) in [("", ""), (&*format!("{STACK_FIRST},--export=__heap_base"), "--guest-stack 4K")] {
        let folder = guest(source, &format!("{FREESTANDING} -O2 {layout}"));
        let refusal = folder.planish(&format!("compile app.wasm -t cortex-m3 {flags} --memory 8K"));
        refusal.exits(1).says("its data ends at").check(!refusal.stderr.contains("stack"), "no word of the stack");
        call(&folder, &format!("{flags} {}", flags_in(&refusal.stderr))).prints("3\n");
    }
    let zeroed = LARGE_STATICS.replace("30000", "300000");
    let folder = guest(&zeroed, &format!("{FREESTANDING} -O2 -Wl,-z,stack-size=4096,--export=__data_end"));
    let refusal = folder.planish("compile app.wasm -t cortex-m3 --memory 8K");
    refusal.exits(1).check(!refusal.stderr.contains("stack"), "no word of the stack");
    assert_eq!(suggestion(&folder, ""), "each instance takes 320K of RAM; try --memory 300K");
}

#[test]
fn only_a_trap_in_the_cut_off_stack_says_to_raise_the_flag() {
    let module = r#"(module (memory 2) (global $__stack_pointer (mut i32) (i32.const 65536))
        (func $load (export "load") (param i32) (drop (i32.load offset=8 (local.get 0))))
        (func $fill (export "fill") (param i32 i32) (memory.fill (local.get 0) (i32.const 0) (local.get 1))))"#;
    let folder = Folder::with("app.wat", module);
    let calls = [
        ("load -- 61431", "lies 1 bytes below"),
        ("load -- 2000", "lies 59432 bytes below"),
        ("fill -- 61400 100", "lies 40 bytes below"),
        ("load -- 0", ""),
        ("load -- 69624", ""),
        ("load -- -8", ""),
        ("fill -- 61440 9000", ""),
    ];
    for flags in ["", "--abi direct", "-t cortex-m3"] {
        let run = |call| folder.planish(&format!("run app.wat {flags} --guest-stack 4K --memory 8K --invoke {call}"));
        for (call, note) in calls {
            let ran = run(call);
            ran.exits(134).says(&format!("trap: out of bounds memory access\n  in {} at app.wat:", &call[..4]));
            ran.says(note).check(ran.stderr.contains("raise --guest-stack") != note.is_empty(), "the right advice");
        }
        run("load -- 61432").exits(0);
        run("fill -- 2000 0").exits(0);
    }
}
