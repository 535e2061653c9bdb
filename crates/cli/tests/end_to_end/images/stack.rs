//! The stack that an image states, and that it gives its imports.

use planish_check::certificate::{Certificate, flag};
use planish_image::{Header, Image};

use super::forgeries::set_word;
use super::{compile, forged};
use crate::support::Folder;

/// `$work` calls an import. Unless it is inlined, it needs a limit on the stack for that alone.
fn guest(rest_of_work: &str) -> Folder {
    let module = format!(
        r#"(module (import "env" "log" (func $log (param i32))) (table funcref (elem $work $rest))
            (func $work (param i32) (call $log (local.get 0)) {rest_of_work} (call $log (local.get 0)))
            (func $rest (param i32))
            (func (export "step") (param i32 i32) (call_indirect (param i32) (local.get 0) (local.get 1))))"#
    );
    Folder::with("app.wat", module)
}

const RECURSION: &str = "(if (local.get 0) (then (call $work (i32.sub (local.get 0) (i32.const 1)))))";

#[test]
fn only_recursion_adds_the_limit() {
    for flags in ["", "-O0 --fuel", "--suspend --fuel"] {
        for (rest, expected) in [("", 0..512), (RECURSION, 4096..4608)] {
            let folder = guest(rest);
            let image = compile(&folder, "app.wat", &format!("--stack-limit 4K {flags}"));
            let header = Image::parse(&image).unwrap().header;
            assert!(expected.contains(&header.stack_no_reentry) && header.stack > 4096, "{flags}: {header:?}");
            folder.planish("check out.pli").exits(0);
        }
    }
}

#[test]
fn an_image_cannot_hide_its_recursion() {
    let folder = guest(RECURSION);
    // This flag makes the column of flags wide enough for the lie.
    let image = compile(&folder, "app.wat", "--suspend");
    let certificate = Certificate::parse(Image::parse(&image).unwrap().certificate()).unwrap();
    let checks = (0..)
        .zip(certificate.contracts.iter())
        .filter(|(_, it)| it.has(flag::LIMITED) && !it.has(flag::TYPE | flag::RESTORE | flag::UNCHECKED));
    let lie = forged(&image, |header, bytes| {
        header.stack_no_reentry = 512;
        for (index, contract) in checks {
            let place = certificate.contracts.place(index, 0);
            set_word(&mut bytes[header.certificate as usize..], place, contract.flags | flag::UNCHECKED);
        }
    });
    folder.write("lie.pli", lie);
    folder.planish("check lie.pli").exits(1).says("the native stack may exceed its bound");
}

#[test]
fn only_a_function_that_is_given_an_aligned_stack_may_call_an_import() {
    let image = compile(&guest(RECURSION), "app.wat", "");
    let certificate = Certificate::parse(Image::parse(&image).unwrap().certificate()).unwrap();
    let lie = forged(&image, |header, bytes| {
        for (index, contract) in (0..).zip(certificate.contracts.iter()) {
            let place = certificate.contracts.place(index, 0);
            set_word(&mut bytes[header.certificate as usize..], place, contract.flags & !flag::ALIGNED);
        }
    });
    Folder::with("lie.pli", lie).planish("check lie.pli").exits(1).says("the stack may be misaligned");
}

#[test]
fn an_import_is_called_on_an_aligned_stack() {
    let folder = guest(RECURSION);
    let image = compile(&folder, "app.wat", "");
    // Each 16-bit `push` of an even number of registers, lr among them, loses its lowest one.
    let lie = forged(&image, |header, bytes| {
        let code = bytes[Header::BYTES as usize..header.veneers as usize].as_chunks_mut().0;
        for [low, _] in code.iter_mut().filter(|[low, high]| *high == 0xb5 && low.count_ones() % 2 == 1) {
            *low &= *low - 1;
        }
    });
    folder.write("lie.pli", lie);
    folder.planish("check lie.pli").exits(1).says("the stack may be misaligned");
}

#[test]
fn an_entry_that_calls_an_import_cannot_pass_for_one_that_reaches_memory() {
    let folder = guest("");
    let image = compile(&folder, "app.wat", "");
    let certificate = Certificate::parse(Image::parse(&image).unwrap().certificate()).unwrap();
    let lie = forged(&image, |header, bytes| {
        for (index, contract) in (0..).zip(certificate.contracts.iter()).filter(|(_, it)| it.has(flag::ENTRY)) {
            let place = certificate.contracts.place(index, 0);
            set_word(&mut bytes[header.certificate as usize..], place, contract.flags | flag::UNCHECKED);
        }
    });
    folder.write("lie.pli", lie);
    folder.planish("check lie.pli").exits(1).says("\"step\" is refused");
}
