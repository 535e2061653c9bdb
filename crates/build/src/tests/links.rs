//! Functions that link directly.

use super::{Crate, HOST, include};

const BASE: &str = r#"(module (import "host" "log" (func $log (param i32))) (global $sum (mut i32) (i32.const 0))
  (func (export "add") (param i32) (result i32)
    (call $log (local.get 0)) (global.set $sum (i32.add (global.get $sum) (local.get 0))) (global.get $sum)))"#;
const MIDDLE: &str = r#"(module (import "base" "add" (func $add (param i32) (result i32)))
  (func $twice (export "twice") (param i32) (result i32) (return_call $add (i32.shl (local.get 0) (i32.const 1))))
  (func $start (drop (call $twice (i32.const 1)))) (start $start))"#;
const TOP: &str = r#"(module (import "base" "add" (func $add (param i32) (result i32)))
  (import "middle" "twice" (func $twice (param i32) (result i32)))
  (func (export "run") (param i32) (result i32) (drop (call $twice (local.get 0))) (call $add (local.get 0))))"#;

#[test]
fn an_importer_borrows_its_links_for_its_life_and_mutably_for_each_call() {
    let folder = Crate::with("base", BASE, |options| options.linkable(true));
    folder.bind("middle", MIDDLE, |options| options.link("base").linkable(true));
    folder.bind("top", TOP, |options| options.link("base").link("middle"));
    folder.bind("mistaken", r#"(module (import "base" "add" (func (param i64))))"#, |options| options.link("base"));
    folder.runs(include_str!("../../tests/programs/links.rs"), "-O");

    let outlives = "fn f<H: base::Imports>(base: core::cell::RefCell<base::Instance<H>>, storage: &middle::Storage) {
        let mut middle = middle::Instance::new(storage, (), middle::Links { base: &base }).unwrap();
        drop(base);
        middle.call_twice(1).unwrap();
    }
    fn main() {}";
    let errors = folder.rustc(&(include("base") + &include("middle") + outlives), "").unwrap_err();
    assert!(errors.contains("E0505"), "{errors}");
}

#[test]
fn a_link_that_could_leak_a_reference_is_refused() {
    let refusal = |module| Crate::new().script(HOST, "app", module, |it| it.link("lib").linkable(true)).unwrap_err();
    assert!(refusal(r#"(module (import "lib" "f" (func (result (ref func)))))"#).contains("passes a funcref"));
    assert!(refusal(r#"(module (import "lib" "f" (func)) (export "g" (func 0)))"#).contains("is a linked import"));
}
