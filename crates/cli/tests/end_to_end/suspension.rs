//! `--suspend`. The differential tests, and the suites with that flag, suspend many more calls.

use crate::c_programs::{passes_on, passes_on_linux, passes_with, with_modules};
use crate::support::Folder;

#[test]
fn each_function_has_a_defined_result_while_a_call_is_suspended() {
    let (modules, flags) = ([("suspend", "app")], "--suspend --fuel --stack-limit 2K");
    passes_with("suspend", &modules, flags, "");
    passes_on(&["cortex-m4f"], &with_modules(&modules), "suspend", &[("app", &format!("{flags} -g --fixed-r9"))], "");
}

#[test]
fn a_sparse_instance_has_the_frames_within_its_size() {
    let (folder, flags) = (with_modules(&[("suspend", "app")]), "--suspend --fuel --sparse 10K");
    passes_on(&["cortex-m4f"], &folder, "suspend", &[("app", &format!("{flags} --stack-limit 2K"))], "-DSPARSE=10240");
    let ran = folder.planish(&format!("compile app.wat -t cortex-m4f {flags}"));
    ran.exits(1).says("of them for a suspended call's frames, which --stack-limit bounds");
}

#[test]
fn a_call_is_resumed_on_any_thread_that_has_room_for_it() {
    passes_on_linux("suspend", &[("suspend", "app")], "--suspend --fuel --bounds guard", "-DTHREADS -pthread");
}

#[test]
fn a_thread_must_also_have_room_for_the_frames_that_are_to_come() {
    let loads = String::from_iter((0..1000).map(|index| format!("(v128.load offset={} (local.get 0))", 16 * index)));
    let large = |index: u32| {
        let (call, folds) = (format!("(call {} (local.get 0))", index + 1), "v128.xor ".repeat(999));
        format!(r#"(func (export "{index}") (param i32) (local.get 0) {loads} {call} {folds} v128.store)"#)
    };
    let module = format!(
        r#"(module (import "host" "wait" (func $wait)) (memory 1) {}
          (func (param i32) (memory.fill (local.get 0) (i32.const 1) (local.get 0)))
          (func $descend (export "descend") (param i32)
            (if (local.get 0)
              (then (call $descend (i32.sub (local.get 0) (i32.const 1))) (i32.store (i32.const 8) (local.get 0)))
              (else (call $wait) (call 1 (i32.const 0))))))"#,
        String::from_iter((1..=6).map(large))
    );
    passes_on(
        &["x86_64-linux"],
        &Folder::with("app.wat", module),
        "suspend_thread",
        &[("app", "--suspend")],
        "-pthread",
    );
}

#[test]
fn the_hooks_of_wasi_can_wait() {
    let modules = [("suspend_wasi", "app")];
    passes_with("suspend_wasi", &modules, "--suspend --wasi", "");
    let flags = "--suspend --wasi --fuel --sparse 12K";
    passes_on(&["cortex-m4f"], &with_modules(&modules), "suspend_wasi", &[("app", flags)], "");
}

#[test]
fn a_module_that_never_waits_takes_little_room() {
    let folder = Folder::with("app.wat", r#"(module (func $f (export "f") (call $f) (call $f)))"#);
    let ran = folder.planish("compile app.wat -t cortex-m4f --suspend");
    let ram = ran.exits(0).stderr.split(", ").nth(1).and_then(|part| part.split(' ').next()?.parse::<u32>().ok());
    ran.check(ram.is_some_and(|bytes| bytes <= 96), "no room for the frames of a recursion");
}

/// A firmware may have left the FPU off.
#[test]
fn a_module_with_no_floats_saves_none() {
    let folder = Folder::with("app.wat", r#"(module (func $f (export "f") (loop (call $f) (br 0))))"#);
    let ran = folder.planish("compile app.wat -t cortex-m4f --suspend --fuel --emit asm -o -");
    ran.exits(0).says("planish.capture").check(!ran.stdout.contains("vpush"), "no use of the FPU");
}

#[test]
fn the_direct_abi_is_refused() {
    let ran = Folder::with("app.wat", "(module)").planish("compile app.wat --suspend --abi direct");
    ran.exits(2).says("--suspend excludes --abi direct");
}

#[test]
fn recursion_that_is_never_reached_has_a_bound() {
    let folder = Folder::with("app.wat", r#"(module (func $f (export "f") (unreachable) (call $f)))"#);
    let ran = folder.planish("compile app.wat -t cortex-m4f --suspend");
    ran.exits(0).check(!ran.stderr.contains("warning"), "no warning");
}
