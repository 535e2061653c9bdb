//! Exceptions between a firmware and its images.

use planish_image::Image;
use planish_image::names::EXCEPTION;

use super::{compile, embed, folder, forged, passes};
use crate::support::Folder;

const DESCRIPTION: &str = r#"(module (import "env" "act" (func (param i32) (result i32)))
    (tag (export "error") (param i32 f64)) (@custom "planish.optional" "error")
    (func (export "guard") (param i32) (result i32) unreachable))"#;

/// The import's result or an error's number. With a negative argument it throws an error itself.
const THROWING: &str = r#"(module (import "env" "act" (func $act (param i32) (result i32)))
    (tag $error (export "error") (param i32 f64))
    (func (export "guard") (param i32) (result i32)
      (if (i32.lt_s (local.get 0) (i32.const 0)) (then (throw $error (local.get 0) (f64.const 2.5))))
      try (result i32)
        try (result i32) (call $act (local.get 0)) catch_all (rethrow 0) end
      catch $error (drop)
      end))"#;

const PLAIN: &str =
    r#"(module (import "env" "act" (func $act (param i32) (result i32))) (export "guard" (func $act)))"#;

fn guests() -> Folder {
    let folder = folder();
    [("plugin.wat", DESCRIPTION), ("throwing.wat", THROWING), ("plain.wat", PLAIN)]
        .into_iter()
        .for_each(|(file, text)| folder.write(file, text));
    folder
}

#[test]
fn a_firmware_catches_and_throws() {
    let folder = guests();
    let images =
        ["plain", "throwing"].map(|name| (name, compile(&folder, &format!("{name}.wat"), "--host plugin.wat")));
    folder.planish("inspect out.pli").exits(0).says("error").says("(tag (param i32 f64))");
    embed(&folder, &images);
    passes(&folder, "exceptions", "");

    folder.write("strict.wat", DESCRIPTION.replace("planish.optional", "other").replace("i32 f64", "i32"));
    let refused = folder.planish("compile throwing.wat -t cortex-m4f --emit image --host strict.wat");
    refused.exits(1).says("(tag (param i32))");
}

#[test]
fn an_exnref_does_not_pass_for_an_externref() {
    let module = |ty: &str| format!(r#"(module (func (export "f") (result {ty}) unreachable))"#);
    let folder = Folder::with("app.wat", module("exnref"));
    folder.write("host.wat", module("externref"));
    folder.planish("compile app.wat -t cortex-m4f --emit image --host host.wat").exits(1).says("(result exnref)");
}

/// A global's 24 bytes would fit where the forgery has it, and the firmware's writes would reach the frame of a trap.
#[test]
fn an_image_cannot_make_the_firmware_throw_over_its_other_fields() {
    let folder = guests();
    let image = compile(&folder, "throwing.wat", "");
    folder.planish("check out.pli").exits(0);
    let parsed = Image::parse(&image).unwrap();
    let tag = parsed.exports().find(|it| it.is_global() && it.name() != EXCEPTION.as_bytes()).unwrap().value;
    let lie = forged(&image, |header, bytes| {
        bytes[header.certificate as usize - 4..][..4].copy_from_slice(&tag.to_le_bytes());
    });
    folder.write("lie.pli", lie);
    folder.planish("check lie.pli").exits(1).says("exception");
}
