//! Functions that link directly, and typed references that come from the host.

use crate::c_programs::{passes_on, with_modules};
use crate::support::Folder;

const MODULES: [(&str, &str); 2] = [("linked_library", "lib"), ("linked_user", "user")];

#[test]
fn an_import_is_bound_to_an_export() {
    let flags = [("lib", "--linkable"), ("user", "--link lib --linkable")];
    passes_on(&["cortex-m4f", "x86_64-linux"], &with_modules(&MODULES), "linked", &flags, "");
}

#[test]
fn a_chain_of_tail_calls_takes_the_fuel_of_its_first_instance() {
    let flags = [("lib", "--linkable --fuel"), ("user", "--link lib --linkable --fuel")];
    passes_on(&["cortex-m4f"], &with_modules(&MODULES), "linked", &flags, "-DFUEL");
}

#[test]
fn what_cannot_be_linked_is_refused() {
    let folder = with_modules(&MODULES);
    folder.planish("compile user.wat --link bil").exits(1).says(r#"--link names "bil""#);
    folder.planish("compile lib.wat -t cortex-m3 --linkable --emit image").says("an image shares no functions");
    assert!(!folder.path("user.o").exists() && !folder.path("lib.pli").exists());
}

const TYPED_CALL: &str = "(call_ref $t (table.get (local.get 0)))";

/// A module that makes this call, of one of three functions in a table in RAM.
fn calling(call: &str) -> Folder {
    let module = format!(
        r#"(module (type $t (func)) (func (type $t)) (func (type $t)) (func (type $t))
          (table 3 (ref null $t)) (elem (i32.const 0) (ref null $t) (ref.func 0) (ref.func 1) (ref.func 2))
          (func (export "f") (param i32) (table.set (i32.const 0) (table.get (local.get 0))) {call}))"#
    );
    Folder::with("app.wat", module)
}

#[test]
fn a_typed_call_reads_no_type() {
    for (call, reads_type) in [("(call_indirect (type $t) (local.get 0))", true), (TYPED_CALL, false)] {
        let folder = calling(call);
        folder.planish("compile app.wat -t cortex-m4f --emit asm -o app.s").exits(0);
        assert_eq!(String::from_utf8(folder.read("app.s")).unwrap().contains("funcrefs.types"), reads_type, "{call}");
    }
}

#[test]
fn a_typed_call_that_could_go_past_its_table_is_refused() {
    // `subs r0, #1` and `cmp r0, #2`
    const TEST: [u8; 4] = [0x01, 0x38, 0x02, 0x28];
    let folder = calling(TYPED_CALL);
    folder.planish("compile app.wat -t cortex-m4f").exits(0);
    folder.planish("check app.o").exits(0);
    let mut object = folder.read("app.o");
    let at = object.windows(TEST.len()).position(|bytes| bytes == TEST).expect("the call makes that test");
    object[at + 2] += 1;
    folder.write("app.o", object);
    folder.planish("check app.o").exits(1).says("1 refused");
}

#[test]
fn an_image_may_export_a_typed_global() {
    let folder =
        Folder::with("app.wat", r#"(module (type $t (func)) (global (export "g") (mut (ref null $t)) (ref.null $t)))"#);
    folder.planish("compile app.wat -t cortex-m3 --emit image").exits(0);
}

#[test]
fn a_subtype_is_refused_by_its_features_name() {
    let folder = Folder::with("app.wat", "(module (type (sub (func))))");
    folder.planish("compile app.wat --features -recursive-types").exits(1).says("unsupported feature: recursive-types");
    folder.planish("compile app.wat -t cortex-m3 --features -gc").exits(0);
    folder.planish("verify app.wat app.o").says("a proposal that verify does not model");
}
