//! What each flag does, seen by running the code where it can be.

use object::{Object, ObjectSection, SectionKind};

use crate::support::{Folder, Ran};

const MODULE: &str = r#"(module
  (memory 1)
  (table 2 externref)
  (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))
  (func (export "grow") (param i32) (result i32 i32) (memory.grow (local.get 0)) (memory.size))
  (func (export "grow_table") (param i32) (result i32 i32) (table.grow (ref.null extern) (local.get 0)) (table.size))
  (func (export "half") (param f32) (result f32) (f32.mul (local.get 0) (f32.const 0.5)))
  (func $descend (export "descend") (param i32) (result i32)
    (if (result i32) (local.get 0)
      (then (i32.store (i32.const 16) (call $descend (i32.sub (local.get 0) (i32.const 1))))
            (i32.add (i32.load (i32.const 16)) (i32.const 1)))
      (else (i32.const 0)))))"#;

fn call(flags: &str, export: &str, argument: &str) -> Ran {
    Folder::with("app.wat", MODULE)
        .planish(&format!("run app.wat -t cortex-m4f {flags} --invoke {export} -- {argument}"))
}

/// The size of the object's code, and the object.
fn compile(flags: &str) -> (u64, Vec<u8>) {
    let folder = Folder::with("app.wat", MODULE);
    folder.planish(&format!("compile app.wat {flags}")).exits(0);
    let bytes = folder.read("app.o");
    let file = object::File::parse(&*bytes).unwrap();
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
    (code.map(|section| section.size()).sum(), bytes)
}

#[test]
fn memory_above_the_minimum_is_room_to_grow() {
    call("", "grow", "1").prints("-1\n1\n").says("note:").says("--memory");
    call("--memory 192K", "grow", "2").prints("1\n3\n");
    call("--memory 192K", "grow", "3").prints("-1\n1\n");
    call("--memory 192K", "load", "65533").exits(134);
}

#[test]
fn memory_below_the_minimum_keeps_its_size_and_traps_early() {
    call("--memory 24K", "grow", "1").prints("-1\n1\n");
    call("--memory 24K", "load", "24572").prints("0\n");
    call("--memory 24K", "load", "24573").exits(134).says("out of bounds memory access");
}

#[test]
fn table_is_room_to_grow() {
    call("", "grow_table", "1").prints("-1\n2\n").says("--table");
    call("--table 10", "grow_table", "8").prints("2\n10\n");
    call("--table 10", "grow_table", "9").prints("-1\n2\n");
}

#[test]
fn stack_limit_bounds_recursion() {
    call("", "descend", "200").prints("200\n");
    call("--stack-limit 512", "descend", "200").exits(134).says("call stack exhausted");
    call("", "descend", "10000").exits(134).says("call stack exhausted");
    call("--stack-limit 1M", "descend", "10000").prints("10000\n");
}

#[test]
fn bounds_none_drops_the_checks() {
    call("--bounds checked", "load", "65536").exits(134);
    call("--bounds none", "load", "65536").exits(0);
    assert!(compile("-t cortex-m4f --bounds none").0 < compile("-t cortex-m4f").0);
}

#[test]
fn each_float_abi_is_callable_from_c_and_needs_its_hardware() {
    for abi in ["soft", "softfp", "hard"] {
        call(&format!("--float-abi {abi}"), "half", "-3").prints("-1.5\n");
    }
    for abi in ["softfp", "hard"] {
        Folder::with("app.wat", MODULE)
            .planish(&format!("compile app.wat -t cortex-m4 --float-abi {abi}"))
            .exits(2)
            .says("no FPU");
    }
}

#[test]
fn a_triple_is_a_core_with_a_float_abi() {
    let aliases = [
        ("thumbv7m-none-eabi", "cortex-m3"),
        ("thumbv7em-none-eabi", "cortex-m4"),
        ("thumbv7em-none-eabihf", "cortex-m4f"),
        ("thumbv8m.main-none-eabi", "cortex-m33-nodsp --float-abi soft"),
        ("thumbv8m.main-none-eabihf", "cortex-m33-nodsp"),
        ("aarch64-unknown-linux-gnu", "aarch64-linux"),
        ("x86_64-unknown-linux-gnu", "x86_64-linux"),
    ];
    let listed = Folder::new().planish("targets");
    for (triple, core) in aliases {
        assert!(compile(&format!("-t {triple}")) == compile(&format!("-t {core}")), "{triple}");
        listed.says(triple);
    }
}

#[test]
fn wrong_calls_exit_with_2_and_write_nothing() {
    let folder = Folder::with("app.wat", MODULE);
    let wrong = [
        ("-t riscv64-linux", "cortex-m4f"),
        ("-t x86_64-linux --float-abi soft", "is hard"),
        ("-t aarch64-linux --emit firmware", "microcontroller"),
        ("-t cortex-m3 -O3", "possible values"),
        ("-t cortex-m3 --features +warp-drive", "unknown feature"),
        ("-t cortex-m3 --features +threads", "not supported"),
        ("-t cortex-m3 --memory plenty", "24K"),
        ("-t cortex-m3 --stack-limit 4G", "too large"),
        ("-t cortex-m3 --name 9lives", "C identifier"),
        ("-t cortex-m3 --invoke load", "--emit firmware"),
        ("-t cortex-m3 -o app.h", "header"),
        ("-t cortex-m3 -o app.wat", "replace the input"),
    ];
    for (flags, explanation) in wrong {
        folder.planish(&format!("compile app.wat {flags}")).exits(2).says(explanation);
    }
    assert_eq!(folder.listing(), "app.wat");
}

#[test]
fn features_turn_a_proposal_off_and_on() {
    let folder = Folder::with("app.wat", MODULE);
    folder.planish("compile app.wat -t cortex-m3 --features -multi-value").exits(1).says("multi-value");
    folder.planish("compile app.wat -t cortex-m3 --features -multi-value,-simd,+multi-value").exits(0);
    for (feature, fields) in [
        ("simd", "(func (local v128))"),
        ("relaxed-simd", "(func (param v128) (drop (i32x4.relaxed_trunc_f32x4_s (local.get 0))))"),
        ("tail-call", "(func (return_call 0))"),
        ("memory64", "(memory i64 1)"),
        ("multi-memory", "(memory 1) (memory 1)"),
        ("custom-page-sizes", "(memory 1 (pagesize 1))"),
        ("extended-const", "(global i32 (i32.add (i32.const 1) (i32.const 2)))"),
        ("wide-arithmetic", "(func (result i64 i64) (i64.mul_wide_u (i64.const 1) (i64.const 2)))"),
    ] {
        folder.write("app.wat", format!("(module {fields})"));
        folder.planish("compile app.wat -t cortex-m3").exits(0);
        folder.planish(&format!("compile app.wat -t cortex-m3 --features -{feature}")).exits(1).says(feature);
    }
}

#[test]
fn names_and_files_follow_the_input_unless_given() {
    let folder = Folder::with("in/my-app.v2.wat", MODULE);
    let header = |file| String::from_utf8(folder.read(file)).unwrap();
    folder.planish("compile in/my-app.v2.wat -t cortex-m3").prints("").says("my-app.v2.o: ").says("bytes of flash");
    assert!(header("my-app.v2.h").contains("my_app_v2_call_load("));
    folder.planish("compile in/my-app.v2.wat -t cortex-m3 --name calc -o in/out.obj").exits(0);
    assert!(header("in/out.h").contains("calc_call_load("));
    assert_eq!(folder.listing(), "in my-app.v2.h my-app.v2.o");
}

#[test]
fn text_can_be_emitted_to_a_file_or_printed() {
    let folder = Folder::with("app.wat", MODULE);
    for (kind, file, expected) in [("asm", "app.s", "vmul.f32"), ("ir", "app.ir", "f32")] {
        folder.planish(&format!("compile app.wat -t cortex-m4f --emit {kind}")).exits(0);
        let printed = folder.planish(&format!("compile app.wat -t cortex-m4f --emit {kind} -o -"));
        printed.prints(&String::from_utf8(folder.read(file)).unwrap()).says("app_call_half").says(expected);
    }
    assert_eq!(folder.listing(), "app.ir app.s app.wat");
}
