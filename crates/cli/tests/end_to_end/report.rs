//! `planish report`, against what the object, the header and the module itself show.

use object::{Object, ObjectSection, ObjectSymbol};
use serde_json::{Value, json};

use crate::support::Folder;

/// Of its five accesses two cannot fail, and `walk`'s has a guard for the whole loop.
const MODULE: &str = r#"(module
  (memory 17)
  (global $__stack_pointer (mut i32) (i32.const 1048576))
  (global (export "__heap_base") i32 (i32.const 1048640))
  (data (i32.const 1048576) "0123456789")
  (table funcref (elem $_ZN5guest4leaf17h0123456789abcdefE $middle $walk $other))
  (func $_ZN5guest4leaf17h0123456789abcdefE (param i32) (result i32)
    (i32.add (i32.load (local.get 0)) (i32.load (i32.const 1048576))))
  (func $other (param i32) (result i32) (i32.load8_u (i32.and (local.get 0) (i32.const 255))))
  (func $walk (param $end i32) (result i32) (local $at i32) (local $sum i32)
    (loop $again
      (local.set $sum (i32.add (local.get $sum) (i32.load8_u (local.get $at))))
      (br_if $again (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $end))))
    (local.get $sum))
  (func $middle (param i32 i32) (result i32)
    (i32.store (local.get 0) (call_indirect (param i32) (result i32) (i32.clz (local.get 0)) (local.get 1)))
    (local.get 0))
  (func (export "run") (param i32 i32) (result i32) (call $middle (local.get 0) (local.get 1))))"#;

fn report(folder: &Folder, flags: &str) -> Value {
    serde_json::from_str(&folder.planish(&format!("report app.wat {flags} --json")).has_no_warning().stdout).unwrap()
}

#[test]
fn the_figures_are_those_of_the_object_and_its_header() {
    let folder = Folder::with("app.wat", MODULE);
    let found = report(&folder, "-t cortex-m4f");
    let summary = folder.planish("compile app.wat -t cortex-m4f");
    let [flash, ram, stack] = [&found["flash"]["total"], &found["ram"]["total"], &found["stack"]["bytes"]];
    assert_eq!(
        summary.exits(0).stderr,
        format!(
            "app.o: {flash} bytes of flash, {ram} bytes of RAM for each instance, at most {stack} bytes of stack\n"
        )
    );

    let bytes = folder.read("app.o");
    let object = object::File::parse(&*bytes).unwrap();
    let sizes = [".text", ".rodata"].map(|name| object.section_by_name(name).unwrap().size());
    assert_eq!(*flash, sizes[0] + sizes[1]);
    let leaf = object.symbol_by_name("app._ZN5guest4leaf17h0123456789abcdefE").unwrap().size();
    assert!(found["flash"]["functions"].as_array().unwrap().contains(&json!({"name": "guest::leaf", "bytes": leaf})));
    assert!(found["flash"]["objects"].as_array().unwrap().contains(&json!({"name": "data", "bytes": 10})));

    let parts = ["stack", "data", "heap"].map(|part| found["ram"][part].as_u64().unwrap());
    assert_eq!(parts, [1 << 20, 64, (1 << 16) - 64]);
    let chain = found["stack"]["chain"].as_array().unwrap();
    let frames: u64 = chain.iter().map(|frame| frame["bytes"].as_u64().unwrap()).sum();
    assert!(
        chain[0]["name"] == "app_call_run"
            && chain.len() > 1
            && (frames..=frames + 8).contains(&stack.as_u64().unwrap()),
        "{chain:?}"
    );
}

#[test]
fn checks_are_counted_by_what_became_of_them() {
    let folder = Folder::with("app.wat", MODULE);
    let counts = |flags| {
        ["kept", "shared", "guard_pages", "removed"]
            .map(|fate| report(&folder, flags)["bounds_checks"][fate].as_u64().unwrap())
    };
    assert_eq!(counts("-t cortex-m4f"), [2, 1, 0, 2]);
    assert_eq!(counts("-t cortex-m4f -Os"), [3, 0, 0, 2]);
    assert_eq!(counts("-t x86_64-linux"), [3, 0, 0, 2]);
    assert_eq!(counts("-t x86_64-linux --bounds guard"), [0, 0, 3, 2]);
    assert_eq!(counts("-t cortex-m4f --bounds none"), [0; 4]);
}

#[test]
fn the_flags_that_it_suggests_make_the_guest_small() {
    let folder = Folder::with("app.wat", MODULE);
    let text = folder.planish("report app.wat -t cortex-m4f");
    let flags = text.exits(0).says("guest::leaf").stdout.rsplit_once("; try ").unwrap().1.lines().next().unwrap();
    text.says("`planish run -t cortex-m4f --sparse 1M` on the module prints the SIZE");
    let sparse = report(&folder, "-t cortex-m4f --sparse 4K");
    let [total, shared, state] = ["total", "sparse", "instance"].map(|part| sparse["ram"][part].as_u64().unwrap());
    assert!(total == shared + state && (4000..=4096).contains(&total), "{sparse}");
    let small = report(&folder, &format!("-t cortex-m4f {flags}"));
    assert!(small["ram"]["total"].as_u64().unwrap() < 8400 && small["suggestions"] == json!([]), "{small}");
    assert_eq!(folder.listing(), "app.wat");
}

#[test]
fn recursion_is_shown_with_the_chain_that_may_pass_the_limit() {
    let folder = Folder::with(
        "app.wat",
        r#"(module (func $again (export "f") (param i32) (result i32) (i32.clz (call $again (local.get 0)))))"#,
    );
    let stack = &report(&folder, "-t cortex-m3 --stack-limit 1K")["stack"];
    assert!(stack["limit"] == 1024 && stack["chain_past_limit"][0]["name"] == "again", "{stack}");
    let chain = stack["chain_past_limit"].as_array().unwrap().iter().map(|frame| &frame["bytes"]);
    let sum: u64 = chain.chain([&stack["limit"], &stack["other"]]).map(|bytes| bytes.as_u64().unwrap()).sum();
    assert!(stack["bytes"] == sum && stack["other"].as_u64() < Some(200), "{stack}");
}
