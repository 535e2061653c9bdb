//! Input as users have it: saved by any editor, cut short, or beyond what we support.

use std::fs;

use crate::support::{Folder, PLANISH, repository, run};

fn everything() -> String {
    fs::read_to_string(repository("tests/everything.wat")).unwrap()
}

#[track_caller]
pub fn is_refused(input: impl AsRef<[u8]>, explanations: &[&str]) {
    let folder = Folder::with("app.wasm", input);
    let ran = folder.planish("compile app.wasm -t cortex-m4f");
    ran.exits(1).check(ran.stdout.is_empty() && ran.stderr.lines().count() == 1, "one line").says("error: app.wasm: ");
    for explanation in explanations {
        ran.says(explanation);
    }
    assert_eq!(folder.listing(), "app.wasm");
}

#[test]
fn invalid_input_is_refused_with_its_position() {
    let ill_typed = "(module\n  (func $sum (result i32)\n    i32.const 1\n    f32.const 2\n    i32.add))";
    is_refused(ill_typed, &["type mismatch", "\"sum\"", "line 5, column 5"]);
    is_refused(wat::parse_str(ill_typed).unwrap(), &["type mismatch", "\"sum\"", "offset 0x"]);
    is_refused("(module\r\n  (func (; é ;) i32.frob))", &["line 2, column 17"]);
    is_refused(b"\x7fELF\xff\xfe", &["neither"]);
    is_refused("", &["offset 0x0"]);
}

#[test]
fn truncated_input_is_refused() {
    let binary = wat::parse_str(everything()).unwrap();
    for length in [2, 6, 12, binary.len() / 2, binary.len() - 1] {
        is_refused(&binary[..length], &["offset 0x"]);
    }
    is_refused(everything().trim_end().trim_end_matches(')'), &["line "]);
}

#[test]
fn unsupported_input_is_refused_with_its_feature() {
    is_refused("(component)", &["component"]);
    is_refused(b"\0asm\x0d\0\x01\0", &["component"]);
    is_refused("(module (type (struct (field i32))))", &["unsupported", "gc"]);
    is_refused("(module (memory 1 1 shared))", &["unsupported", "threads"]);
}

#[test]
fn a_failure_leaves_earlier_output_whole() {
    let folder = Folder::with("app.wat", everything());
    folder.planish("compile app.wat -t cortex-m4f").exits(0);
    let (object, header) = (folder.read("app.o"), folder.read("app.h"));
    folder.write("app.wat", "(module (func (result i32)))");
    folder.planish("compile app.wat -t cortex-m4f").exits(1);
    assert!(folder.read("app.o") == object && folder.read("app.h") == header);

    // Here the header could be written, and the object cannot.
    folder.write("app.wat", "(module)");
    folder.write("app.dir/file", "");
    folder.planish("compile app.wat -t cortex-m4f -o app.dir").exits(1).says("cannot write app.dir");
    assert!(folder.read("app.h") == header);
    assert_eq!(folder.listing(), "app.dir app.h app.o app.wat");
}

/// The object and the header.
fn compile(input: impl AsRef<[u8]>, threads: &str) -> [Vec<u8>; 2] {
    let folder = Folder::with("app.in", input);
    run(folder.command(PLANISH, "compile app.in -t cortex-m4f").env("RAYON_NUM_THREADS", threads)).exits(0);
    ["app.o", "app.h"].map(|file| folder.read(file))
}

#[test]
fn every_form_of_a_module_gives_the_same_output() {
    let text = everything();
    let clean = compile(&text, "2");
    assert!(compile(format!("\u{feff}{}", text.replace('\n', "\r\n")), "2") == clean);
    assert!(compile(wat::parse_str(&text).unwrap(), "2") == clean);
}

#[test]
fn output_does_not_depend_on_the_number_of_threads() {
    let function = |n: u32| {
        let next = (n * 7 + 1) % 200;
        format!(
            "(func (export \"f{n}\") (param i64 f64) (result f64)
               (i64.store (i32.wrap_i64 (local.get 0)) (i64.rem_u (i64.const {n}000000007) (local.get 0)))
               (f64.div (call {next} (i64.shr_u (local.get 0) (i64.const {n})) (local.get 1)) (f64.const {n}.5)))"
        )
    };
    let module = format!("(module (memory 1) {})", (0..200).map(function).collect::<String>());
    let alone = compile(&module, "1");
    for threads in ["1", "2", "7"] {
        assert!(compile(&module, threads) == alone, "{threads} threads");
    }
}
