//! The fixed runtime, as it lies in objects.

use std::collections::BTreeSet;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};
use planish::tooling::runtime_parts;
use planish_object::Contents;

use crate::support::{Folder, LINUX_TARGETS};

/// Between them, these call every part that the target has.
fn variants(target: &str) -> [&'static str; 3] {
    let last = if LINUX_TARGETS.contains(&target) { "-Os --bounds guard" } else { "-Os --disable-pass inline" };
    ["-O0 -g", "--abi direct --fuel", last]
}

fn with_module() -> Folder {
    let folder = Folder::new();
    folder.copy("tests/c/lending.wat", "app.wat");
    let text = String::from_utf8(folder.read("app.wat")).unwrap();
    let more = r#"(memory 1) (func (export "grow") (result i32) (memory.grow (i32.const 1)))
        (type $base (sub (func (param f32))))
        (func (export "leave") (return_call_indirect $shared (type $base) (f32.const 0) (i32.const 0)))
        (tag $tag) (func (export "raise") (throw $tag))"#;
    folder.write("app.wat", text.replace("(memory 1)", more));
    folder
}

#[test]
fn a_part_has_the_same_bytes_under_all_options() {
    let folder = with_module();
    for target in LINUX_TARGETS.into_iter().chain(["cortex-m4f"]) {
        let mut unseen: BTreeSet<_> = runtime_parts(target.parse().unwrap()).map(|it| it.part).collect();
        for flags in variants(target) {
            folder.planish(&format!("compile app.wat -t {target} {flags}")).exits(0);
            let bytes = folder.read("app.o");
            let object = object::File::parse(&*bytes).unwrap();
            for compiled in runtime_parts(target.parse().unwrap()) {
                let Some(section) = object.section_by_name(compiled.part.text_section()) else { continue };
                let Contents::Code { bytes, .. } = &compiled.image.sections[0].contents else { panic!("no code") };
                assert_eq!(section.data().unwrap(), bytes, "{:?} for {target} {flags}", compiled.part);
                unseen.remove(&compiled.part);
            }
            for (_, relocation) in object.section_by_name(".text").unwrap().relocations() {
                let RelocationTarget::Symbol(index) = relocation.target() else { panic!("no symbol") };
                let symbol = object.symbol_by_index(index).unwrap();
                let name = symbol.name().unwrap();
                assert!(
                    !symbol.is_undefined() || name.contains("visit") || ["memmove", "memset"].contains(&name),
                    "{name}"
                );
            }
            assert_eq!(object.section_by_name(".bss").is_some(), flags.contains("direct"));
        }
        assert_eq!(unseen, BTreeSet::new(), "{target}");
    }
}

#[test]
fn a_listing_makes_the_same_program_as_the_object() {
    let folder = with_module();
    let tools =
        [("aarch64-linux", "aarch64-linux-gnu"), ("x86_64-linux", "x86_64-linux-gnu"), ("cortex-m4f", "arm-none-eabi")];
    for (target, tools) in tools {
        for flags in variants(target) {
            folder.planish(&format!("compile app.wat -t {target} {flags}")).exits(0);
            folder.planish(&format!("compile app.wat -t {target} {flags} --emit asm -o app.s")).exits(0);
            folder.run(&format!("{tools}-as"), "app.s -o listed.o").has_no_warning();
            let [direct, listed] = ["app.o", "listed.o"].map(|object| {
                let link = format!("{object} --entry=app_init --unresolved-symbols=ignore-all -o linked");
                folder.run(&format!("{tools}-ld"), &link).exits(0);
                let bytes = folder.read("linked");
                let file = object::File::parse(&*bytes).unwrap();
                [".text", ".eh_frame"].map(|name| file.section_by_name(name).map(|it| it.data().unwrap().to_vec()))
            });
            // For x86-64 the assembler picks shorter jumps and other padding.
            assert!(direct == listed || target == "x86_64-linux", "{target} {flags}");
            let listing = String::from_utf8(folder.read("app.s")).unwrap();
            let (_, runtime) = listing.split_once(".section .text.planish").unwrap();
            let listed = folder.read("listed.o");
            let listed = object::File::parse(&*listed).unwrap();
            assert!(listed.symbols().all(|it| !it.name().unwrap().starts_with("planish.") || it.is_local()));
            assert!(target != "cortex-m4f" || !runtime.contains("r9"));
        }
    }
}
