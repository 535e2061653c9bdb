//! Objects that earlier releases wrote, and what entries do besides calling their function.

use planish::{Abi, OptLevel, TrapStack};
use planish_verify::Verdict;

use super::{judge, options, verdicts};
use crate::support::repository;

const MODULE: &str = include_str!("../../../../../tests/stored/module.wat");

fn all_are_proved(verdicts: &[(String, Verdict)], what: &str) {
    assert!(
        verdicts.len() >= 2 && verdicts.iter().all(|(_, it)| matches!(it, Verdict::Proved { .. })),
        "{what}: {verdicts:?}"
    );
}

#[test]
fn an_object_of_each_version_of_the_record_is_proved() {
    for version in 2..=planish_object::record::VERSION {
        let object = std::fs::read(repository(&format!("tests/stored/record-{version}.o"))).unwrap();
        all_are_proved(&judge(MODULE, &object).unwrap(), &format!("version {version}"));
    }
}

#[test]
fn an_object_that_reads_the_records_behind_references_is_proved() {
    let object = std::fs::read(repository("tests/stored/references-3.o")).unwrap();
    let module = include_str!("../../../../../tests/stored/references.wat");
    all_are_proved(&judge(module, &object).unwrap(), "references");
}

#[test]
fn entries_that_keep_the_hosts_state_are_proved() {
    let (loads, folds) = ("(i32.load8_u (i32.const 9)) (call $log (i32.const 0))".repeat(9), "i32.xor ".repeat(8));
    let more = format!(
        r#"(func (export "busy") (result i32) {loads} {folds})
           (func (export "fill") (param i32) (memory.fill (i32.const 0) (i32.const 1) (local.get 0)))
           (func (export "floats") (param f32) (result f32) (f32.sqrt (local.get 0))))"#
    );
    let module = MODULE.trim_end().strip_suffix(')').unwrap().to_owned() + &more;
    let usual = || options("cortex-m4f");
    let variants = [
        usual(),
        usual().opt_level(OptLevel::None),
        usual().abi(Abi::Direct),
        usual().fixed_r9(true).trap_stack(TrapStack::Keep),
        usual().fuel(9),
    ];
    for options in variants {
        let mut verdicts = verdicts(&module, &options);
        verdicts.retain(|(name, _)| name != "floats");
        all_are_proved(&verdicts, &format!("{:?}", planish::tooling::flags(&options, Default::default())));
    }
}
