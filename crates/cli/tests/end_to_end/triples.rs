//! Each Rust triple against rustc's own description of it.

use planish::{FloatAbi, Target};
use serde_json::Value;

use crate::support::{Folder, run};

/// It invites each instruction of the DSP extension that planish knows.
const MODULE: &str = r#"(module
    (func (export "f") (param i32 i32) (result i32)
      (i32.add (i32.mul (i32.extend16_s (local.get 0)) (i32.extend16_s (local.get 1))) (i32.extend8_s (local.get 1)))))"#;

fn rustc(arguments: &str) -> String {
    let ran = run(Folder::new().command("rustc", arguments).env("RUSTC_BOOTSTRAP", "1"));
    ran.exits(0).stdout.clone()
}

/// The lines of an object's build attributes that say what it needs of a core and of its callers.
fn needs(folder: &Folder, object: &str) -> Vec<String> {
    let tags = ["CPU_arch:", "CPU_arch_profile:", "FP_arch:", "ABI_HardFP_use:", "ABI_VFP_args:", "DSP_extension:"];
    let attributes = folder.run("arm-none-eabi-readelf", &format!("-A {object}"));
    let lines = attributes.has_no_warning().stdout.lines();
    lines.filter(|line| tags.iter().any(|tag| line.contains(tag))).map(str::to_owned).collect()
}

#[test]
fn each_triple_needs_just_what_rustc_says_that_it_has() {
    let folder = Folder::with("app.wat", MODULE);
    folder.write("empty.rs", "#![feature(no_core)]\n#![no_core]\n");
    for triple in Target::all().flat_map(Target::aliases) {
        let target: Target = triple.parse().unwrap();
        let spec = rustc(&format!("-Zunstable-options --print target-spec-json --target {triple}"));
        let spec: Value = serde_json::from_str(&spec).unwrap();
        let cfg = rustc(&format!("--print cfg --target {triple}"));
        if target.is_linux() {
            assert_eq!(target.name(), format!("{}-{}", spec["arch"].as_str().unwrap(), spec["os"].as_str().unwrap()));
            // x86-64-v3 is more than the triple has, so `app_init` asks the processor.
            assert!(cfg.contains("\"neon\"") || cfg.contains("\"sse2\""), "{triple}");
            assert!(
                cfg.contains("target_pointer_width=\"64\"") && cfg.contains("target_endian=\"little\""),
                "{triple}"
            );
            continue;
        }
        if target.is_riscv() {
            let features = spec["features"].as_str().unwrap().split(',').filter_map(|it| it.strip_prefix('+'));
            let letters = "mafdc".chars().filter(|letter| features.clone().any(|it| it == letter.to_string()));
            let expected = [
                format!("-march=rv32i{}", String::from_iter(letters)),
                format!("-mabi={}", spec["llvm-abiname"].as_str().unwrap()),
            ];
            assert_eq!(target.c_flags(), expected, "{triple}");
            continue;
        }
        let float_abi = if spec["llvm-floatabi"] == "hard" { FloatAbi::Hard } else { FloatAbi::Soft };
        assert_eq!(target.float_abi(), float_abi, "{triple}");

        let arguments = format!("--target {triple} --crate-type lib --emit obj empty.rs");
        run(folder.command("rustc", &arguments).env("RUSTC_BOOTSTRAP", "1")).exits(0);
        folder.planish(&format!("compile app.wat -t {triple}")).exits(0);
        assert_eq!(needs(&folder, "app.o"), needs(&folder, "empty.o"), "{triple}");

        let code = folder.run("arm-none-eabi-objdump", "-d app.o");
        let uses_dsp = ["smulbb", "smlabb", "sxtab"].iter().any(|name| code.stdout.contains(name));
        assert_eq!(uses_dsp, cfg.contains("target_feature=\"dsp\""), "{triple}");
    }
}

#[test]
fn code_for_a_core_with_no_dsp_runs_where_the_other_faults() {
    let folder = Folder::with("app.wat", MODULE);
    for (target, status) in [("thumbv8m.main-none-eabi", 49), ("cortex-m33 --float-abi soft", 139)] {
        folder.planish(&format!("compile app.wat -t {target} --emit firmware --invoke f -- 6 7")).exits(0);
        folder.boot("mps2-an505 -global iotkit.CPU0_DSP=off", "app.elf").exits(status);
    }
}
