//! `planish verify`. The tests of many functions call its library, which is quicker.

mod flags;
mod hints;
mod mutations;
mod operators;
mod state;
mod stored;

use object::Object;
use planish::{Abi, Bounds, OptLevel, Options};
use planish_object::record::SECTION;
use planish_verify::{Verdict, Verifier};

use crate::support::Folder;

fn options(target: &str) -> Options {
    Options::new(target.parse().unwrap())
}

fn judge(text: &str, object: &[u8]) -> Result<Vec<(String, Verdict)>, planish_verify::Error> {
    let mut verifier = Verifier::new(&wat::parse_str(text).unwrap(), object)?;
    verifier.functions().into_iter().map(|function| Ok((function.name.clone(), verifier.verify(&function)?))).collect()
}

fn judge_one(text: &str, object: &[u8], name: &str) -> Result<Verdict, planish_verify::Error> {
    let mut verifier = Verifier::new(&wat::parse_str(text).unwrap(), object)?;
    let function = verifier.functions().into_iter().find(|function| function.name == name).unwrap();
    verifier.verify(&function)
}

fn verdicts(text: &str, options: &Options) -> Vec<(String, Verdict)> {
    judge(text, &planish::compile(text.as_bytes(), options).unwrap().code).unwrap()
}

/// Its imports and exports have the names that `planish_run` would give them.
fn sample() -> String {
    let mut exports = 0..;
    let mut exported = |line: &str| match line.strip_prefix("(func $").and_then(|rest| rest.split_once(' ')) {
        Some((name, rest)) => format!("(func ${name} (export \"app_export_{}\") {rest}\n", exports.next().unwrap()),
        None => format!("{}\n", line.replace("\"log\"", "\"app_import_0\"")),
    };
    include_str!("sample.wat").lines().map(&mut exported).collect()
}

#[test]
fn functions_of_many_kinds_are_proved_under_each_flag() {
    // A function that keeps floats across a call makes every entry save them.
    let floats =
        "(func (export \"floats\") (param f32) (result f32) (call $log (i32.const 0) (i64.const 0)) (local.get 0))";
    for (text, options) in [
        (sample(), options("cortex-m4")),
        (sample(), options("cortex-m4").abi(Abi::Direct)),
        (sample() + floats, options("cortex-m7dp").opt_level(OptLevel::Size)),
        (sample(), options("cortex-m3").opt_level(OptLevel::None).memory(24_001)),
        (sample() + "(export \"memory\" (memory 0))", options("cortex-m33").abi(Abi::Direct).memory(3 << 16)),
        (sample(), options("cortex-m55").bounds(Bounds::None)),
    ] {
        let verdicts = verdicts(&text, &options);
        let unproved =
            verdicts.iter().filter(|(name, verdict)| name != "floats" && !matches!(verdict, Verdict::Proved { .. }));
        assert_eq!(unproved.collect::<Vec<_>>(), [] as [&(String, Verdict); 0], "{options:?}");
        assert!(verdicts.len() >= 16);
    }
}

/// Long enough not to be inlined where it is called twice.
fn padding(local: u32) -> String {
    format!("(local.set {local} (i32.xor (i32.mul (local.get {local}) (local.get {local})) (i32.const 77)))").repeat(20)
}

fn calls() -> String {
    let (first, second) = (padding(0), padding(1));
    format!(
        r#"(memory 1)
        (func $count (export "count") (param i32 i32) (result i32)
          (loop (br_if 0 (i32.load8_u (local.tee 0 (i32.add (local.get 0) (i32.const 1)))))) {first} (local.get 0))
        (func $counts (export "counts") (param i32) (result i32)
          (i32.store (i32.const 8) (local.get 0))
          (i32.add (call $count (i32.add (local.get 0) (i32.const 5)) (i32.const 0)) (call $count (i32.const 9) (local.get 0))))
        (func $peek (param i32 i32 i64) (result i32) {second} (i32.add (local.get 1) (i32.load (local.get 0))))
        (func $peeks (export "peeks") (param i32) (result i32)
          (call $peek (i32.const 4) (call $peek (i32.and (local.get 0) (i32.const 255)) (local.get 0) (i64.const 1)) (i64.const 2)))
        (func $sum (export "sum") (param i32) (result i32)
          (if (result i32) (local.get 0)
            (then (i32.xor (call $sum (i32.sub (local.get 0) (i32.const 1))) (call $sum (i32.shr_u (local.get 0) (i32.const 1)))))
            (else (i32.const 1))))
        (func $half (export "half") (param f32) (result f32) (f32.mul (local.get 0) (f32.const 0.5)))
        (func $quotient (export "quotient") (param i64 i64) (result i64) (i64.div_u (local.get 0) (local.get 1)))
        (func $unused)"#
    )
}

#[test]
fn each_function_gets_a_line_and_the_counts_come_last() {
    let folder = Folder::with("app.wat", calls());
    for abi in ["instance", "direct"] {
        folder.planish(&format!("compile app.wat -t cortex-m4f --abi {abi}")).exits(0);
        folder.planish("verify app.wat app.o").prints(
            "count: not attempted: it has a loop\n\
             counts: proved, given count\n\
             peek: proved\n\
             peeks: proved\n\
             sum: proved\n\
             half: not attempted: it uses values other than integers\n\
             quotient: proved, given planish.i64_div_u\n\
             unused: not attempted: it has no code of its own: it is unused, or part of its callers\n\
             5 proved, 0 refuted, 3 not attempted\n",
        );
    }
    folder.write("other.wat", calls().replace("(i32.const 5)", "(i32.const 6)"));
    folder.planish("verify other.wat app.o").exits(1).says("counts: refuted: argument 0 of count is ");
}

#[test]
fn a_refutation_gives_the_one_input_that_shows_it() {
    let module = |body: &str| format!(r#"(func (export "f\n") (param i32) (result i32) {body})"#);
    let folder = Folder::with("app.wat", module("(i32.const 0)"));
    folder.write("other.wat", module("(i32.eq (i32.mul (local.get 0) (i32.const 3)) (i32.const 370370367))"));
    folder.planish("compile app.wat -t cortex-m3").exits(0);
    let ran = folder.planish("verify other.wat app.o");
    let text = "f\\n: refuted: result 0 is 0, and should be 1, when parameter 0 = 123456789\n0 proved, 1 refuted, 0 not attempted\n";
    ran.exits(1).check(ran.stdout == text, text);

    let ran = folder.planish("verify other.wat app.o --json");
    let function = serde_json::json!({
        "index": 0, "name": "f\n", "verdict": "refuted",
        "difference": "result 0 is 0, and should be 1", "inputs": { "parameter 0": "123456789" },
    });
    let expected = serde_json::json!({ "proved": 0, "refuted": 1, "not_attempted": 0, "functions": [function] });
    assert_eq!(serde_json::from_str::<serde_json::Value>(&ran.exits(1).stdout).unwrap(), expected);
}

#[test]
fn each_kind_of_difference_is_refuted() {
    let (text, options) = (sample(), options("cortex-m4"));
    let object = planish::compile(text.as_bytes(), &options).unwrap().code;
    for (function, from, to, difference) in [
        ("divide", "i32.div_s", "i32.div_u", "the trap is"),
        (
            "swap",
            "offset=5 (local.get 1) (local.get 2)",
            "offset=5 (local.get 1) (local.get 0)",
            "memory at the end is",
        ),
        ("either", "$step i32 (i32.const 3)", "$step i32 (i32.const 4)", "global 0 at the end is"),
        ("tally", "(call $log (global.get $count)", "(call $log (global.get $step)", "argument 0 of"),
        ("tally", "(call $log (global.get $count) (global.get $total))", "", "the "),
        ("through", "$square $third)", "$third $square)", "result 0 is"),
        ("switch", "0 1 2 3 1 0 2 4", "0 1 2 3 1 0 1 4", "result 0 is"),
    ] {
        let verdict = judge_one(&text.replace(from, to), &object, function).unwrap();
        assert!(
            matches!(&verdict, Verdict::Refuted { difference: own, .. } if own.starts_with(difference)),
            "{to}: {verdict:?}"
        );
    }
}

#[test]
fn flags_must_agree_with_the_object_and_other_files_are_refused() {
    let folder = Folder::with("app.wat", r#"(memory 1) (func (export "f"))"#);
    folder.planish("compile app.wat -t cortex-m4f -Os --abi direct --memory 24K").exits(0);
    folder.planish("verify app.wat app.o --memory 0x6000 -t thumbv7em-none-eabihf").exits(0).says("1 proved");
    folder.planish("verify app.wat app.o -O2").exits(1).says("compiled with -Os, and not with -O2");
    folder
        .planish("verify app.wat app.o --abi instance")
        .exits(1)
        .says("with --abi direct, and not with --abi instance");
    folder.planish("verify app.wat app.h").exits(1).says("no ELF object for Cortex-M");
    folder.planish("verify app.o app.o").exits(1);
    folder.planish("verify app.wat").exits(2);
    folder.write("other.wat", r#"(memory 1) (func (export "g"))"#);
    folder.planish("verify other.wat app.o").exits(1).says("it does not export \"g\"");
    let without_z3 =
        crate::support::run(folder.command(crate::support::PLANISH, "verify app.wat app.o").env("PATH", ""));
    without_z3.exits(1).says("the Debian package z3");

    folder.planish("compile app.wat -t cortex-m4f --emit firmware --invoke f").exits(0);
    assert!(object::File::parse(&*folder.read("app.elf")).unwrap().section_by_name(SECTION).is_none());
}
