//! `planish wast` itself: it must notice what is wrong, and say where.

use crate::support::Folder;

const MODULE: &str = r#"(module (memory 1)
  (func (export "divide") (param i32 i32) (result i32) (i32.div_s (local.get 0) (local.get 1)))
  (func (export "same") (param f32) (result f32) (local.get 0))
  (func (export "poke") (param i32) (i32.store (local.get 0) (i32.const -1)))
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "spin") (loop (br 0))))"#;

/// The module is on the first line.
fn script(directives: &[&str]) -> Folder {
    Folder::with("test.wast", format!("{}\n{}\n", MODULE.replace('\n', " "), directives.join("\n")))
}

#[test]
fn each_wrong_assertion_fails_by_line() {
    let wrong = [
        r#"(assert_return (invoke "divide" (i32.const 6) (i32.const 3)) (i32.const 3))"#,
        r#"(assert_return (invoke "divide" (i32.const 6) (i32.const 0)) (i32.const 0))"#,
        r#"(assert_return (invoke "divide" (i32.const 6) (i32.const 3)))"#,
        r#"(assert_trap (invoke "divide" (i32.const 6) (i32.const 3)) "integer divide by zero")"#,
        r#"(assert_trap (invoke "divide" (i32.const 6) (i32.const 0)) "integer overflow")"#,
        r#"(assert_exhaustion (invoke "divide" (i32.const 6) (i32.const 0)) "call stack exhausted")"#,
        r#"(assert_return (invoke "same" (f32.const -0)) (f32.const 0))"#,
        r#"(assert_return (invoke "same" (f32.const nan:0x1)) (f32.const nan:arithmetic))"#,
        r#"(assert_return (invoke "same" (i32.const 0)) (f32.const 0))"#,
        r#"(assert_return (invoke "absent"))"#,
        r#"(assert_invalid (module) "type mismatch")"#,
        r#"(assert_malformed (module quote "(func)") "unexpected token")"#,
        r#"(assert_unlinkable (module (import "spectest" "memory" (memory 1))) "incompatible import type")"#,
        r#"(module (import "spectest" "memory" (memory 3)))"#,
    ];
    let ran = script(&wrong).planish("wast test.wast -t cortex-m4f");
    ran.counts(0, wrong.len(), 0)
        .says(r#"expected the trap "integer overflow", got the trap "integer divide by zero""#);
    for line in 2..wrong.len() + 2 {
        ran.says(&format!("test.wast:{line}: failed"));
    }
}

#[test]
fn a_wrong_result_is_skipped_only_for_a_lack_of_ram() {
    let folder = script(&[
        r#"(assert_return (invoke "grow" (i32.const 400)) (i32.const 1))"#,
        r#"(assert_return (invoke "grow" (i32.const 0)) (i32.const 401))"#,
        r#"(assert_return (invoke "grow" (i32.const 0)) (i32.const 999))"#,
    ]);
    folder.planish("wast test.wast -t cortex-m3").counts(0, 1, 2).says("test.wast:3: skipped");
    folder.planish("wast test.wast -t cortex-m55").counts(2, 1, 0).says("test.wast:4: failed");
}

#[test]
fn what_needs_a_refused_feature_is_skipped_by_its_name() {
    let folder = script(&[
        r#"(module (type (struct)) (func (export "f")))"#,
        r#"(register "objects")"#,
        r#"(assert_return (invoke "f"))"#,
        r#"(module (import "objects" "f" (func)))"#,
        r#"(module (memory 1 1 shared))"#,
        r#"(component)"#,
        r#"(module (func (export "f")))"#,
        r#"(assert_return (invoke "f"))"#,
    ]);
    let ran = folder.planish("wast test.wast -t cortex-m3");
    ran.counts(1, 0, 5);
    for (line, feature) in [(2, "gc"), (4, "gc"), (5, "gc"), (6, "threads"), (7, "component-model")] {
        ran.says(&format!("test.wast:{line}: skipped: it needs the feature {feature}"));
    }
}

#[test]
fn a_definition_has_separate_instances_and_spectest_has_a_wide_table() {
    let folder = script(&[
        r#"(module definition $d (import "spectest" "table64" (table i64 10 20 funcref))
          (func (export "grow") (result i64) (table.grow (ref.null func) (i64.const 1)))
          (global $n (mut i32) (i32.const 0))
          (func (export "count") (result i32) (global.get $n) (global.set $n (i32.const 1))))"#,
        r#"(module instance $a $d) (module instance $b $d)"#,
        r#"(assert_return (invoke $a "count") (i32.const 0)) (assert_return (invoke $b "count") (i32.const 0))"#,
        r#"(assert_return (invoke $a "grow") (i64.const 10)) (assert_return (invoke $b "grow") (i64.const 11))"#,
        r#"(assert_unlinkable (module (import "spectest" "table64" (table 10 funcref))) "incompatible import type")"#,
    ]);
    folder.planish("wast test.wast -t cortex-m3").counts(5, 0, 0);
}

const AFTERWARDS: &str = r#"(assert_return (invoke "divide" (i32.const 6) (i32.const 3)) (i32.const 2))"#;

#[test]
fn a_fault_is_reported_with_its_place() {
    let folder = script(&[AFTERWARDS, r#"(assert_return (invoke "poke" (i32.const 0x30000000)))"#, AFTERWARDS]);
    let ran = folder.planish("wast test.wast -t cortex-m4f --bounds none");
    ran.counts(1, 2, 0).says("test.wast:3: failed").says("CPU fault").says("+0x").says("1 assertions from here on");
}

#[test]
fn a_hang_is_reported_with_its_place() {
    let ran =
        script(&[r#"(assert_return (invoke "spin"))"#, AFTERWARDS]).planish("wast test.wast -t cortex-m4f --timeout 2");
    ran.counts(0, 2, 0).says("test.wast:2: failed").says("a hang").says("not reached");
}

#[test]
fn a_write_past_the_instance_is_noticed() {
    let folder = script(&[r#"(assert_return (invoke "poke" (i32.const 65540)))"#]);
    folder.planish("wast test.wast -t cortex-m4f --bounds none").counts(0, 1, 0).says("outside its instance");
}

#[test]
fn a_suite_is_known_by_its_folder() {
    let text =
        r#"(assert_invalid (module (func (result i32 i32) (i32.const 1) (i32.const 2))) "invalid result arity")"#;
    let folder = Folder::with("wasm-v1/test.wast", text);
    folder.write("wasm-v2/test.wast", text);
    folder.planish("wast . -t cortex-m3").counts(1, 1, 0).says("wasm-v2/test.wast:1: failed");
    folder.planish("wast . -t cortex-m3 --features -multi-value").counts(2, 0, 0);
}

#[test]
fn a_script_may_have_a_byte_order_mark_and_crlf() {
    let folder = Folder::with("test.wast", format!("\u{feff}{MODULE}\n{AFTERWARDS}\n").replace('\n', "\r\n"));
    folder.planish("wast test.wast -t cortex-m3").counts(1, 0, 0);
}

#[test]
fn nothing_to_run_is_no_success() {
    let folder = Folder::with("broken.wast", "(module)\n(assert_return");
    folder.write("empty/notes.txt", "");
    folder.planish("wast broken.wast -t cortex-m3").counts(0, 1, 0).says("broken.wast:2");
    folder.planish("wast empty -t cortex-m3").exits(1).says("no .wast file");
    folder.planish("wast absent.wast -t cortex-m3").exits(1).says("cannot read absent.wast");
}

#[test]
fn scripts_that_share_an_image_do_not_touch_each_other() {
    let counts = r#"(module (import "spectest" "memory" (memory 1))
        (func (export "count") (result i32)
          (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1))) (i32.load (i32.const 0))))
        (assert_return (invoke "count") (i32.const 1))"#;
    let folder = script(&[r#"(assert_return (invoke "poke" (i32.const 0x30000000)))"#, AFTERWARDS]);
    for name in ["first", "second", "z-after-the-fault"] {
        folder.write(&format!("{name}.wast"), counts);
    }
    folder.write("unaffected.wast", format!("{MODULE} {AFTERWARDS}"));
    folder.planish("wast . -t cortex-m4f --bounds none").counts(4, 2, 0).says("test.wast:2: failed");
}
