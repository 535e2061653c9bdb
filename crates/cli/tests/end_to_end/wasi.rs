//! `planish run` on this machine, and WASI everywhere.

mod object;
mod posix;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::symlink;
use std::process::Stdio;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::{Folder, PLANISH, is_host, run};

/// Each kind of machine, and each ABI. A board needs room for the C library's heap.
const WAYS: [&str; 7] = [
    "-t x86_64-linux",
    "-t x86_64-linux --abi direct",
    "-t x86_64-linux --wasi",
    "-t aarch64-linux",
    "-t aarch64-linux --abi direct",
    "-t cortex-m4f --memory 1M",
    "-t cortex-m3 --memory 1M --abi direct",
];

/// A folder with `tool.wasm`.
fn with_tool() -> Folder {
    let folder = Folder::new();
    folder.copy("tests/wasi/tool.c", "tool.c");
    folder.run("clang-19", "--target=wasm32-wasi -Wall tool.c -o tool.wasm").has_no_warning();
    folder
}

#[test]
fn a_program_has_its_arguments_and_no_variables_but_those_given() {
    let folder = with_tool();
    for way in WAYS {
        let mut command =
            folder.command(PLANISH, &format!("run tool.wasm {way} --env A=first --env A=b=c --env PASSED -- echo"));
        let ran = run(command.args(["two words", "", "\"é\\7"]).env("PASSED", "on").env("SECRET", "1"));
        ran.prints("[tool.wasm][echo][two words][][\"é\\7]{A=b=c}{PASSED=on}");
        assert_eq!(ran.stderr, "to stderr", "{way}");
    }
}

#[test]
fn a_program_gives_its_status() {
    let folder = with_tool();
    for way in WAYS {
        folder.planish(&format!("run tool.wasm {way} -- exit 200")).exits(200);
        folder.planish(&format!("run tool.wasm {way} -- abort")).exits(134).says("trap: unreachable");
    }
}

#[test]
fn a_program_copies_its_input() {
    let (folder, text) = (with_tool(), "line\r\n\0".repeat(1000));
    folder.write("input", &text);
    for way in WAYS {
        let mut command = folder.command(PLANISH, &format!("run tool.wasm {way} -- cat"));
        run(command.stdin(File::open(folder.path("input")).unwrap())).prints(&text);
    }
}

#[test]
fn a_program_has_clocks_and_random_bytes() {
    let folder = with_tool();
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let mut words = Vec::new();
    for way in WAYS {
        let output = |action| folder.planish(&format!("run tool.wasm {way} -- {action}")).exits(0).stdout.clone();
        let (before, told) = (now(), output("time").parse().unwrap());
        // The coarse clock that a board reads may lag by a tick.
        assert!((before - 1..=now()).contains(&told), "{way}: {told}");
        for word in output("random").split(' ') {
            assert!(!words.iter().any(|seen| seen == word), "{way}: {word}");
            words.push(word.to_owned());
        }
    }
}

#[test]
fn a_program_reads_writes_and_lists_its_folders() {
    let folder = with_tool();
    folder.write("data/inner/note", "hello");
    folder.planish("run tool.wasm --dir data -- read data/inner/note").prints("hello");
    folder.planish("run tool.wasm --dir data::/mnt --dir . -- read /mnt/inner/../inner/note").prints("hello");
    folder.planish("run tool.wasm --dir data::. -- write new").exits(0);
    assert_eq!(folder.read("data/new"), b"written");
    folder.planish("run tool.wasm --dir data::/ -- list /").exits(0).says("[inner]").says("[new]");
    folder.planish("run tool.wasm --dir absent -- list .").exits(1).says("cannot open the folder absent");
}

#[test]
fn a_folder_is_read_only_if_it_ends_in_ro() {
    let folder = with_tool();
    folder.write("data/note", "hello");
    folder.write("a:ro/note", "hello");
    for (flag, path) in [("data:ro", "data"), ("data::/mnt:ro", "/mnt"), ("a:ro:ro", "a:ro")] {
        folder.planish(&format!("run tool.wasm --dir {flag} -- read {path}/note")).prints("hello");
        folder.planish(&format!("run tool.wasm --dir {flag} -- write {path}/note")).exits(3).says("Read-only");
    }
    for (flag, path) in [("data:rw", "data"), ("data::ro", "ro"), ("a:ro:rw", "a:ro"), ("a:ro::b:c", "b:c")] {
        folder.planish(&format!("run tool.wasm --dir {flag} -- write {path}/note")).exits(0);
    }
    for flag in [":ro", "data:::ro", "data::/mnt::ro", "::/mnt"] {
        folder.planish(&format!("run tool.wasm --dir {flag} -- list .")).exits(2).says("--dir");
    }
}

/// wasi-libc has no way to this function.
#[test]
fn a_signal_has_its_default_action() {
    let module = r#"(module (import "wasi_snapshot_preview1" "proc_raise" (func $raise (param i32) (result i32)))
      (func (export "main") (result i32)
        (if (i32.or (call $raise (i32.const 0)) (call $raise (i32.const 27))) (then unreachable))
        (if (i32.ne (call $raise (i32.const 18)) (i32.const 58)) (then unreachable))
        (if (i32.ne (call $raise (i32.const 31)) (i32.const 28)) (then unreachable))
        (call $raise (i32.const 23))))"#;
    let folder = Folder::with("app.wat", module);
    for way in WAYS {
        // WASI's 23 is SIGXCPU, which is 24 on Linux.
        folder.planish(&format!("run app.wat {way}")).exits(128 + 24);
    }
}

#[test]
fn a_path_outside_the_folders_is_refused() {
    let folder = with_tool();
    folder.write("data/note", "hello");
    folder.write("outside", "private");
    symlink("../outside", folder.path("data/relative")).unwrap();
    symlink(folder.path("outside"), folder.path("data/absolute")).unwrap();
    symlink("..", folder.path("data/parent")).unwrap();
    symlink("note", folder.path("data/harmless")).unwrap();
    folder.planish("run tool.wasm --dir data::. -- read harmless").prints("hello");

    let absolute = folder.path("outside").display().to_string();
    for path in ["../outside", &absolute, "relative", "absolute", "parent/outside"] {
        for action in ["read", "write"] {
            let ran = folder.planish(&format!("run tool.wasm --dir data::. -- {action} {path}"));
            assert_eq!(ran.exits(3).stdout, "");
        }
    }
    assert_eq!(folder.read("outside"), b"private");
    for way in WAYS {
        folder.planish(&format!("run tool.wasm {way} -- read outside")).exits(3);
    }
    folder.planish("run tool.wasm -t cortex-m3 --dir data -- read note").exits(2).says("--dir");
}

/// The C library's own list of imports is the oracle for their names and types.
#[test]
fn every_function_of_the_c_library_is_served() {
    let header = fs::read_to_string("/usr/include/wasm32-wasi/wasi/api.h").unwrap();
    let prototypes =
        header.lines().filter(|line| line.starts_with("__wasi_errno_t __wasi_") || line.starts_with("_Noreturn"));
    let names: Vec<_> = prototypes.map(|line| line.split('(').next().unwrap().rsplit(' ').next().unwrap()).collect();
    assert!(names.len() >= 45, "{names:?}");
    let table = format!("void *volatile functions[] = {{{}}};", names.join(", "));
    let folder =
        Folder::with("all.c", format!("#include <wasi/api.h>\n{table}\nint main(void) {{ return !functions[0]; }}"));
    folder.run("clang-19", "--target=wasm32-wasi all.c -o all.wasm").exits(0);
    for way in WAYS {
        folder.planish(&format!("run all.wasm {way}")).exits(0);
    }
}

#[test]
fn an_import_that_is_not_served_is_named() {
    let module = r#"(module (import "wasi_snapshot_preview1" "fd_write" (func (param i32)))
      (import "wasi_snapshot_preview1" "fork" (func)) (import "env" "memory" (memory 1)))"#;
    let folder = Folder::with("app.wat", module);
    for way in WAYS {
        let ran = folder.planish(&format!("run app.wat {way}"));
        ran.exits(1).says(r#""wasi_snapshot_preview1" "fd_write""#).says(r#""fork""#).says(r#""env" "memory""#);
    }
}

#[test]
fn a_pointer_outside_memory_stops_the_call() {
    let module = r#"(module (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
      (memory 1) (func (export "main") (result i32) (call $random (i32.const 65530) (i32.const 7))))"#;
    let folder = Folder::with("app.wat", module);
    for way in WAYS {
        let ran = folder.planish(&format!("run app.wat {way}"));
        let is_here = is_host(way.split(' ').nth(1).unwrap()) && !way.contains("--wasi");
        ran.exits(134).says(if is_here { "trap: random_get" } else { "trap: out of bounds memory access" });
    }
}

#[test]
fn a_run_on_this_machine_needs_no_tool() {
    let module = r#"(module (memory 1) (global $base (mut i64) (i64.const 0))
      (func (export "_initialize") (global.set $base (i64.const 40)))
      (func (export "turn") (param i32 i64 f32 f64 i32 i32 i32 i32 i32 externref) (result externref i32 f64 f32 i64)
        (local.get 9) (local.get 8) (local.get 3) (local.get 2) (i64.add (local.get 1) (global.get $base)))
      (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))
      (func $dive (export "dive") (call $dive) (i32.store (i32.const 0) (i32.const 1)))
      (func (export "spin") (loop (br 0))))"#;
    let folder = Folder::with("app.wat", module);
    for abi in ["instance", "direct"] {
        let invoke = |call: &str| {
            run(folder
                .command(PLANISH, &format!("run app.wat --abi {abi} --invoke {call}"))
                .env("PATH", folder.path("nothing")))
        };
        invoke("turn -- 1 2 1.5 -nan:0x1 5 6 7 8 -9 3").prints("3\n-9\n-nan:0x1\n1.5\n42\n");
        invoke("load -- 65533").exits(134).says("trap: out of bounds memory access");
        invoke("dive").exits(134).says("trap: call stack exhausted");
        invoke("dive --stack-limit 32M").exits(134).says("trap: call stack exhausted");
        invoke("spin --timeout 1").exits(1).says("a hang");
    }
}

#[test]
fn no_page_is_writable_and_executable_during_a_run() {
    let folder = Folder::new();
    folder.copy("tests/wasi/wait.wat", "wait.wat");
    let mut child =
        folder.command(PLANISH, "run wait.wat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let maps = fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap();
    assert!(child.wait().unwrap().success());

    let executable =
        maps.lines().map(|line| Vec::from_iter(line.split_whitespace())).filter(|fields| fields[1].contains('x'));
    let executable: Vec<_> = executable.collect();
    assert!(executable.iter().all(|fields| !fields[1].contains('w')), "{maps}");
    assert!(executable.iter().any(|fields| fields.len() == 5), "the module's code has no name: {maps}");
}
