//! `planish run` and `--emit firmware`.

use crate::support::{Folder, PLANISH, run};

const MODULE: &str = r#"(module
  (global $base (mut i32) (i32.const 0))
  (func (export "_initialize") (global.set $base (i32.const 40)))
  (func (export "main") (param i32 i32) (result i32) (i32.add (global.get $base) (i32.const 2)))
  (func (export "divide") (param i32 i32) (result i32) (i32.div_s (local.get 0) (local.get 1)))
  (func (export "reverse") (param i32 i64 f32 f64) (result f64 f32 i64 i32)
    (local.get 3) (local.get 2) (local.get 1) (local.get 0)))"#;

const ABIS: [&str; 2] = ["instance", "direct"];

#[test]
fn run_prints_each_result_on_a_line() {
    let folder = Folder::with("app.wat", MODULE);
    for abi in ABIS {
        let call = "--invoke reverse -- 0xffffffff -9000000000 1.5 -nan:0x1";
        folder
            .planish(&format!("run app.wat -t cortex-m4f --abi {abi} {call}"))
            .prints("-nan:0x1\n1.5\n-9000000000\n-1\n");
    }
}

#[test]
fn run_exits_with_the_result_of_main() {
    Folder::with("app.wat", MODULE).planish("run app.wat -t cortex-m3").exits(42);
}

#[test]
fn run_names_a_trap_and_exits_with_134() {
    let folder = Folder::with("app.wat", MODULE);
    folder.write("start.wat", "(module (func $start unreachable) (start $start))");
    for abi in ABIS {
        let ran = folder.planish(&format!("run app.wat -t cortex-m33 --abi {abi} --invoke divide -- 1 0"));
        ran.exits(134).says("trap: integer divide by zero");
        folder.planish(&format!("run start.wat -t cortex-m33 --abi {abi}")).exits(134).says("trap: unreachable");
    }
}

#[test]
fn a_profile_counts_the_functions_of_the_module_alone() {
    let module = r#"(module (func (export "spin") (param $turns i32) (param $divisor i32) (result i32)
      (loop $again
        (local.set $divisor (i32.mul (local.get $divisor) (local.get $divisor)))
        (br_if $again (local.tee $turns (i32.sub (local.get $turns) (i32.const 1)))))
      (i32.div_u (i32.const 7) (local.get $divisor))))"#;
    let folder = Folder::with("app.wat", module);
    for abi in ABIS {
        let profile = |call: &str| {
            folder.planish(&format!("run app.wat -t cortex-m4f --abi {abi} --profile --invoke spin -- {call}"))
        };
        let dearest = |turns: u32| {
            let ran = profile(&format!("{turns} 1"));
            ran.prints("7\n").says("modelled cycles").says("spin\n").says("total");
            assert!(!ran.stderr.contains("watch") && !ran.stderr.contains("thunk"), "{}", ran.stderr);
            ran.stderr.lines().nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap()
        };
        let [short, middle, long] = [1000, 2000, 3000].map(dearest);
        assert!(middle >= short + 1000 && long - middle == middle - short, "{short} {middle} {long}");
        profile("1 0").exits(134).says("modelled cycles").says("trap: integer divide by zero");
    }
}

#[test]
fn run_refuses_a_call_that_does_not_suit_the_module() {
    let folder = Folder::with("app.wat", MODULE);
    folder.planish("run app.wat -t cortex-m3 --invoke absent").exits(2).says("\"absent\"").says("\"divide\"");
    folder.planish("run app.wat -t cortex-m3 --invoke divide -- 1").exits(2).says("(i32, i32)");
    folder.planish("run app.wat -t cortex-m3 --invoke divide -- 1 two").exits(2).says("\"two\" is not a valid i32");
}

#[test]
fn an_unserved_import_is_named() {
    let folder = Folder::with("app.wat", r#"(module (import "env" "blink" (func)))"#);
    folder.planish("run app.wat -t cortex-m3").exits(1).says(r#""env" "blink""#);
    folder.planish("compile app.wat -t cortex-m3 --emit firmware").exits(1).says(r#""env" "blink""#);
    assert_eq!(folder.listing(), "app.wat");
}

#[test]
fn a_missing_tool_is_named_with_its_package_and_compiling_needs_none() {
    let folder = Folder::with("app.wat", MODULE);
    let without_tools = |arguments| run(folder.command(PLANISH, arguments).env("PATH", folder.path("nothing")));
    without_tools("run app.wat -t cortex-m3").exits(1).says("install qemu-system-arm");
    without_tools("compile app.wat -t cortex-m3 --emit firmware").exits(1).says("install gcc-arm-none-eabi");
    without_tools("compile app.wat -t cortex-m3").exits(0);
}

#[test]
fn firmware_boots_on_each_board() {
    let folder = Folder::with("app.wat", MODULE);
    let boards = [
        ("cortex-m3", "mps2-an385"),
        ("cortex-m4f", "mps2-an386"),
        ("cortex-m7dp", "mps2-an500"),
        ("cortex-m33", "mps2-an505"),
        ("cortex-m55", "mps3-an547"),
    ];
    for (target, board) in boards {
        folder.planish(&format!("compile app.wat -t {target} --emit firmware")).exits(0);
        folder.boot(board, "app.elf").exits(42);
    }
}

#[test]
fn firmware_calls_the_named_export_and_reports_a_trap() {
    let folder = Folder::with("app.wat", MODULE);
    for abi in ABIS {
        let compile = format!("compile app.wat -t cortex-m4f --abi {abi} --emit firmware --invoke divide --");
        folder.planish(&format!("{compile} -21 -3")).exits(0);
        folder.boot("mps2-an386", "app.elf").exits(7);
        folder.planish(&format!("{compile} 1 0")).exits(0);
        folder.boot("mps2-an386", "app.elf").exits(134).says("trap: integer divide by zero");
    }
}
