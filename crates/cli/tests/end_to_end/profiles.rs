//! `--save-profile`, `--instrument` and `--use-profile`.

use std::time::Duration;

use crate::c_programs::{ALL_THREE, passes_on};
use crate::support::{Folder, LEVELS, PLANISH};

const MODULE: &str = include_str!("../../../../tests/stored/profiled.wat");
const STORED: &[u8] = include_bytes!("../../../../tests/stored/profiled-1.profile");

/// The module, and its profile of version 1.
fn folder() -> Folder {
    let folder = Folder::with("app.wat", MODULE);
    folder.write("stored.profile", STORED);
    folder
}

fn counts(file: &[u8]) -> Vec<u32> {
    file[20..file.len() - 4].as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

#[test]
fn every_target_and_level_records_the_stored_file() {
    assert_eq!(counts(STORED), [100, 25, 50, 25, 0, 0, 0, 1, 0, 1, 99, 1, 0, 1, 0, 0]);
    let folder = folder();
    for (target, flags) in
        ALL_THREE.iter().flat_map(|target| ["-O0", "-O2", "-Os --abi direct --fuel"].map(|it| (target, it)))
    {
        folder.write("app.profile", "");
        let command = format!("run app.wat -t {target} {flags} --save-profile app.profile --invoke run -- 100");
        folder.planish(&command).prints("1750\n");
        assert_eq!(folder.read("app.profile"), STORED, "{target} {flags}");
    }
}

#[test]
fn a_run_that_traps_or_exits_saves_its_profile() {
    let folder = folder();
    let exits = r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32))) (memory (export "memory") 1)
        (func (export "_start") (if (i32.const 1) (then (call $exit (i32.const 7))))))"#;
    folder.write("exits.wat", exits);
    folder.write("starts.wat", "(module (func $start (br_if 0 (i32.const 0)) unreachable) (start $start))");
    let cases: [(_, _, &[u32]); 3] = [
        ("app.wat --invoke run -- 8", 134, &[8, 2, 4, 2, 0, 0, 0, 1, 0, 1, 7, 1, 1, 0, 0, 0]),
        ("exits.wat", 7, &[1, 1, 0]),
        ("starts.wat", 134, &[1, 0, 1]),
    ];
    for (target, abi) in ALL_THREE.iter().flat_map(|target| ["instance", "direct"].map(|abi| (target, abi))) {
        for (arguments, status, expected) in cases {
            folder.planish(&format!("run -t {target} --abi {abi} --save-profile out {arguments}")).exits(status);
            assert_eq!(counts(&folder.read("out")), expected, "{target} {abi} {arguments}");
        }
    }
}

#[test]
fn an_instrumented_firmware_has_the_bytes_that_run_saves() {
    let folder = folder();
    folder.write("expected.h", String::from_iter(STORED.iter().map(|byte| format!("{byte},"))));
    passes_on(&ALL_THREE, &folder, "profile", &[("app", "--instrument")], "");
    folder.planish("check app.o").exits(0).says(" 0 refused");
}

#[test]
fn code_by_a_profile_is_right_where_the_profile_did_not_go() {
    let folder = folder();
    for (target, level) in ALL_THREE.iter().zip(LEVELS).chain([(&"cortex-m4f", "-O2")]) {
        let run = |n| {
            folder.planish(&format!("run app.wat -t {target} {level} --use-profile stored.profile --invoke run -- {n}"))
        };
        run(1000).prints("17500\n");
        run(-400).prints("-1\n");
        run(-70000).exits(134).says("out of bounds");
    }
}

#[test]
fn what_did_not_run_is_for_size_and_what_is_hot_for_speed() {
    let folder = folder();
    folder.planish("run app.wat --save-profile scrambles.profile --invoke scramble -- 0 4000").exits(0);
    // Only code for speed multiplies to divide by 7.
    let divides = |flags: &str| {
        let ir = folder.planish(&format!("compile app.wat -t aarch64-linux --emit ir -o - {flags}"));
        ir.exits(0).stdout.contains("div_u")
    };
    assert_eq!([divides("-O2"), divides("-O2 --use-profile stored.profile")], [false, true]);
    assert_eq!([divides("-Os"), divides("-Os --use-profile scrambles.profile")], [true, false]);

    let cycles = |flags: &str| -> u64 {
        let ran = folder.planish(&format!("run app.wat -t cortex-m4f --profile {flags} --invoke scramble -- 0 4000"));
        let line = ran.exits(0).stderr.lines().find(|line| line.contains("scramble")).unwrap();
        line.split_whitespace().find_map(|word| word.parse().ok()).unwrap()
    };
    assert!(cycles("-Os --use-profile scrambles.profile") < cycles("-O2 --use-profile stored.profile"));
}

#[test]
fn a_profile_suits_any_encoding_of_its_module() {
    let folder = folder();
    folder.run("wat2wasm", "app.wat").exits(0);
    folder.planish("compile app.wasm --use-profile stored.profile").exits(0);

    // One function, `(call 0) (drop (i32.const -1)) (if (i32.const 0) (then) (else))`, with padded numbers.
    let body = b"\0\x10\x80\x80\x80\x80\0\x41\xff\xff\xff\xff\x7f\x1a\x41\0\x04\x40\x05\x0b\x0b";
    let sections = b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x0a";
    folder.write("padded.wasm", [&sections[..], &[body.len() as u8 + 2, 1, body.len() as u8], body].concat());
    folder.write("plain.wat", "(module (func (call 0) (drop (i32.const -1)) (if (i32.const 0) (then))))");
    folder.planish("run padded.wasm --save-profile padded.profile").exits(0);
    folder.planish("compile plain.wat --use-profile padded.profile").exits(0);
}

#[test]
fn a_profile_that_is_not_whole_or_not_of_the_module_is_refused() {
    let changed = |at: usize, byte: u8| [&STORED[..at], &[byte], &STORED[at + 1..]].concat();
    let cases = [
        (Vec::new(), "is empty"),
        (MODULE.into(), "is not one of planish's"),
        (STORED[..5].into(), "is truncated"),
        (STORED[..STORED.len() - 1].into(), "is truncated: it has 87 bytes, and its header says 88"),
        ([STORED, b"\n"].concat(), "is damaged"),
        (changed(20, 99), "is damaged"),
        (changed(8, 2), "has format version 2"),
    ];
    let folder = Folder::with("app.wat", MODULE);
    for (file, message) in cases {
        folder.write("bad", file);
        folder.planish("compile app.wat --use-profile bad").exits(1).says(&format!("the profile {message}"));
    }
    folder.planish("compile app.wat --use-profile missing").exits(1).says("cannot read missing");
    folder.write("bad", STORED);
    for (from, to) in [("const 7", "const 9"), ("offset=4", "offset=8"), ("-1.5", "-2.5"), ("lt_s", "lt_u")] {
        folder.write("app.wat", MODULE.replace(from, to));
        folder.planish("compile app.wat --use-profile bad").exits(1).says("the profile is of another module");
    }
    assert_eq!(folder.listing(), "app.wat bad");

    let refuses = |file: &[u8]| {
        let options = planish::Options::new("cortex-m3".parse().unwrap()).use_profile(file);
        matches!(planish::compile(MODULE.as_bytes(), &options), Err(planish::Error::Profile { .. }))
    };
    assert!(!refuses(STORED));
    for (at, byte) in STORED.iter().enumerate() {
        assert!(refuses(&STORED[..at]) && refuses(&changed(at, byte ^ 0x80)), "at {at}");
    }
}

#[test]
fn no_input_is_replaced_and_a_failed_run_writes_nothing() {
    let folder = folder();
    for command in [
        "run app.wat --save-profile ./app.wat",
        "run app.wat --use-profile stored.profile --save-profile stored.profile",
        "compile app.wat --use-profile stored.profile -o stored.profile",
    ] {
        folder.planish(command).exits(2).says("would replace the input");
    }
    folder.planish("run app.wat --save-profile -").exits(2);
    folder.planish("compile app.wat -t cortex-m4f --instrument --emit firmware").exits(2).says("--save-profile");
    folder.planish("run app.wat --save-profile stored.profile --invoke absent").exits(2);
    folder.planish("run app.wat --save-profile new.profile --invoke absent").exits(2);
    let unwritable = folder.planish("run app.wat --save-profile no/folder --invoke run -- 1");
    unwritable.exits(1).says("cannot write no/folder").check(unwritable.stdout.is_empty(), "no run");
    assert_eq!(folder.listing(), "app.wat stored.profile");
    assert_eq!((folder.read("app.wat"), folder.read("stored.profile")), (MODULE.into(), STORED.into()));
}

#[test]
fn verify_follows_a_profile_and_declines_counters() {
    let folder = Folder::with(
        "app.wat",
        r#"(module (func (export "f") (param i32) (result i32)
             (if (result i32) (local.get 0) (then (i32.mul (local.get 0) (i32.const 5))) (else (i32.const 9)))))"#,
    );
    folder.planish("run app.wat --save-profile app.profile --invoke f -- 2").prints("10\n");
    folder.planish("compile app.wat -t cortex-m4f --use-profile app.profile").exits(0);
    folder.planish("verify app.wat app.o --use-profile app.profile").exits(0).says("1 proved, 0 refuted");
    folder.planish("compile app.wat -t cortex-m4f --instrument").exits(0);
    folder.planish("verify app.wat app.o").exits(0).says("compiled with --instrument, which is not modelled");
    folder.planish("verify app.wat app.o --use-profile app.profile").exits(1).says("without --use-profile");
}

#[test]
fn cmake_compiles_again_when_the_profile_changes() {
    let folder = folder();
    folder.copy("cmake/Planish.cmake", "Planish.cmake");
    folder.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(app C)\ninclude(Planish.cmake)\n\
         planish_add_module(app app.wat PROFILE stored.profile)\n",
    );
    folder.run("cmake", &format!("-B build -GNinja -DPLANISH_EXECUTABLE={PLANISH}")).has_no_warning();
    folder.run("ninja", "-C build").exits(0);
    // A file system's clock may be too coarse to tell this write from the build's.
    std::thread::sleep(Duration::from_millis(20));
    folder.write("stored.profile", "");
    folder.run("ninja", "-C build").exits(1).says("the profile is empty");
}
