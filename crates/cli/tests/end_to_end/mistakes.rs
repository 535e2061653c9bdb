//! Slips in the flags that are easy to make.

use crate::support::Folder;

const MODULE: &str = r#"(module (memory 1) (global $__stack_pointer (mut i32) (i32.const 65536))
    (func (export "f") (param i32) (result i32) (local.get 0)))"#;

#[test]
fn fuel_with_a_space_is_shown_its_equals_sign() {
    let folder = Folder::with("app.wat", MODULE);
    for call in
        ["compile app.wat --fuel 1000", "compile --fuel 1000 app.wat", "run app.wat --fuel 1000", "wast --fuel 1000 ."]
    {
        folder.planish(call).exits(2).says("--fuel=1000");
    }
    assert_eq!(folder.listing(), "app.wat");
    folder.planish("run app.wat --invoke f -- --fuel 1000").exits(2).says("takes the arguments (i32)");
    folder.write("1000", MODULE);
    folder.planish("compile --fuel 1000").exits(0);
}

#[test]
fn arguments_are_shown_their_place() {
    Folder::with("app.wat", MODULE).planish("run app.wat --invoke f 7").exits(2).says("follow `--`");
}

#[test]
fn a_cut_stack_with_no_checks_is_warned_of() {
    let folder = Folder::with("app.wat", MODULE);
    for command in ["compile -t cortex-m3", "report -t cortex-m3", "run"] {
        let with = |flags| folder.planish(&format!("{command} app.wat {flags}"));
        with("--guest-stack 4K --bounds none")
            .exits(0)
            .says("warning: under --bounds none nothing catches an overflow");
        for ran in [with("--guest-stack 4K"), with("--bounds none")] {
            ran.exits(0).check(!(ran.stdout.clone() + &ran.stderr).contains("warning"), "no warning");
        }
    }
}
