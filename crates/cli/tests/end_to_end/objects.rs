//! The object as a firmware's tools see it.

use std::fs;

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, SectionKind, elf};
use planish::{FloatAbi, Target};

use crate::support::{Folder, repository, run};

pub const MAIN: &str = "#include \"app.h\"
static app_instance app;
planish_trap app_import_env_tick(app_instance *instance, float value, double *result) {
    (void)instance, (void)value;
    *result = 1;
    return 0;
}
void _start(void) {
    int64_t result;
    if (!app_init(&app)) app_call_measure(&app, 1, 2, &result);
}
";

/// A folder with `app.o` and `app.h`.
pub fn compiled(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.copy("tests/everything.wat", "app.wat");
    folder.planish(&format!("compile app.wat --memory 128K {flags}")).exits(0);
    folder
}

pub fn every_target_and_float_abi() -> impl Iterator<Item = (Target, Folder)> {
    let abis = [FloatAbi::Soft, FloatAbi::SoftFp, FloatAbi::Hard];
    let targets = Target::all()
        .filter(|target| !target.is_linux())
        .flat_map(move |target| abis.map(|abi| target.with_float_abi(abi)))
        .flatten();
    targets.map(|target| (target, compiled(&format!("-t {target} --float-abi {}", target.float_abi()))))
}

#[test]
fn both_linkers_take_every_object_with_no_warning_and_no_library() {
    for (target, folder) in every_target_and_float_abi().filter(|(target, _)| !target.is_riscv()) {
        folder.write("main.c", MAIN);
        let flags = target.c_flags().join(" ");
        folder
            .run("arm-none-eabi-gcc", &format!("{flags} -std=c99 -Wall -Wextra -pedantic -O2 -c main.c"))
            .has_no_warning();
        for linker in ["arm-none-eabi-ld", "ld.lld-19"] {
            folder.run(linker, "--fatal-warnings main.o app.o -o linked.elf").has_no_warning();
        }
    }
}

#[test]
fn the_linker_refuses_an_object_of_another_float_abi() {
    let folder = compiled("-t cortex-m4f --float-abi softfp");
    folder.write("main.c", MAIN);
    let flags = "cortex-m4f".parse::<Target>().unwrap().c_flags().join(" ");
    folder.run("arm-none-eabi-gcc", &format!("{flags} -c main.c")).exits(0);
    folder.run("arm-none-eabi-ld", "main.o app.o").exits(1).says("VFP register arguments");
}

#[test]
fn an_instance_object_has_no_writable_data_and_no_absolute_address() {
    // R_ARM_NONE only keeps a section alive. The others count from the place that they patch.
    let relative = [
        elf::R_ARM_NONE,
        elf::R_ARM_REL32,
        elf::R_ARM_PREL31,
        elf::R_ARM_THM_PC22,
        elf::R_ARM_THM_JUMP24,
        elf::R_ARM_THM_MOVW_PREL_NC,
        elf::R_ARM_THM_MOVT_PREL,
    ];
    let on_riscv = [elf::R_RISCV_CALL_PLT, elf::R_RISCV_PCREL_HI20, elf::R_RISCV_PCREL_LO12_I];
    for (target, folder) in every_target_and_float_abi() {
        let relative = if target.is_riscv() { &on_riscv[..] } else { &relative };
        let bytes = folder.read("app.o");
        let file = object::File::parse(&*bytes).unwrap();
        for section in file.sections() {
            let is_writable = matches!(section.kind(), SectionKind::Data | SectionKind::UninitializedData);
            assert!(!is_writable || section.size() == 0, "{target}: {:?}", section.name());
            for (_, relocation) in section.relocations() {
                let is_relative =
                    matches!(relocation.flags(), RelocationFlags::Elf { r_type } if relative.contains(&r_type));
                assert!(is_relative, "{target}: {relocation:?}");
            }
        }
        let needs: Vec<_> = file.symbols().filter(|symbol| symbol.is_undefined()).map(|symbol| symbol.name()).collect();
        assert_eq!(needs, [Ok("app_import_env_tick")], "{target}");
    }
}

#[test]
fn objdump_and_gdb_read_the_code() {
    for target in Target::all().filter(|target| !target.is_linux()) {
        let folder = compiled(&format!("-t {target}"));
        if target.is_riscv() {
            let listing = folder.run("riscv64-unknown-elf-objdump", "-d app.o");
            listing.has_no_warning().says("<app_call_scramble>:").says("\tjal\t");
            listing.check(
                !listing.stdout.contains(".insn") && !listing.stdout.contains("byte\t"),
                "only instructions that exist",
            );
            continue;
        }
        let listing = folder.run("arm-none-eabi-objdump", "-d app.o");
        listing.has_no_warning().says("<app_call_scramble>:").says("\tbl\t");
        listing.check(!listing.stdout.contains("UNDEFINED"), "only instructions that exist");

        let mut gdb = folder.command("gdb-multiarch", "-nx -batch app.o -ex");
        // Read as Arm code, or as data, the function would have no push.
        let listing = run(gdb.arg("disassemble app_call_scramble"));
        let pushes = ["\tpush", "\tstmdb\tsp!"].iter().any(|push| listing.stdout.contains(push));
        listing.has_no_warning().check(pushes, "Thumb code");
    }
}

#[test]
fn each_shape_is_no_larger_than_the_same_function_in_c() {
    let text = fs::read_to_string(repository("tests/shapes.wat")).unwrap();
    let folder = Folder::with("shapes.wat", &text);
    for target in ["cortex-m4f", "aarch64-linux"] {
        folder.planish(&format!("compile shapes.wat -t {target} --abi direct -O2")).exits(0);
        let bytes = folder.read("shapes.o");
        let file = object::File::parse(&*bytes).unwrap();

        let marker = format!(" {target} ");
        let shapes: Vec<_> = text.split(&marker).skip(1).collect();
        assert_eq!(shapes.len(), text.matches("(export ").count());
        for shape in shapes {
            let limit: u64 = shape.split([',', '\n']).next().unwrap().parse().unwrap();
            let name = shape.split('"').nth(1).unwrap();
            let size = file.symbol_by_name(name).unwrap().size();
            assert!((2..=limit).contains(&size), "{name} takes {size} bytes on {target}, and C's takes {limit}");
        }
    }
}

#[test]
fn the_stack_bound_counts_callees_whose_signatures_become_the_same() {
    // Each function keeps 200 words across a call.
    let (loads, sums): (String, _) =
        ((0..200).map(|at| format!("(i32.load (i32.const {at}))")).collect(), "i32.add ".repeat(200));
    let words = |count| "(i32.const 1) ".repeat(count);
    let vector = ("v128", "(v128.const i64x2 0 0)".to_owned(), "call_indirect", 4);
    for (outer, arguments, call, inner) in
        [vector, ("i32 i32 i32 i32 i32 i32 i32 i32", words(8), "return_call_indirect", 7)]
    {
        let (inner_type, inner_arguments) = ("i32 ".repeat(inner), words(inner));
        let module = format!(
            "(module (memory 1) (table 4 funcref) (elem (i32.const 0) $outer $inner)
               (func (export \"set\") (param i32) (table.set (local.get 0) (ref.null func)))
               (func (export \"f\") (param i32) (result i32) ({call} (param {outer}) (result i32) {arguments} (local.get 0)))
               (func $outer (param {outer}) (result i32)
                 {loads} (call_indirect (param {inner_type}) (result i32) {inner_arguments} (i32.load (i32.const 0))) {sums})
               (func $inner (param {inner_type}) (result i32) {loads} (i32.store (local.get 0) (local.get 1)) (local.get 2) {sums}))"
        );
        let options = planish::Options::new("cortex-m4f".parse().unwrap());
        let stack_bytes = planish::compile(module.as_bytes(), &options).unwrap().stack_bytes;
        assert!(stack_bytes > 2 * 700, "{outer}: {stack_bytes}");
    }
}
