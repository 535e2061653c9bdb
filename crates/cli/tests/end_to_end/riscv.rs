//! What is RISC-V's own: its linkers, its listing, and C programs under the watch for misaligned accesses.

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, elf};
use planish::Target;

use crate::c_programs::{passes_on, with_modules};
use crate::objects::{MAIN, compiled, every_target_and_float_abi};
use crate::support::{Folder, LEVELS, Ran, repository};

pub fn clang(folder: &Folder, target: Target, arguments: &str) {
    let flags = format!("--target=riscv32-unknown-elf {} -ffreestanding", target.c_flags().join(" "));
    folder.run("clang-19", &format!("{flags} -O2 -Wall -Wextra -pedantic {arguments}")).has_no_warning();
}

/// Builds `a.out`, with the example's start-up code.
pub fn link_firmware(folder: &Folder, target: &str, arguments: &str) {
    ["start.c", "start.h", "board.ld"]
        .iter()
        .for_each(|file| folder.copy(&format!("examples/riscv-firmware/{file}"), file));
    folder.copy("tests/c/bare_check.h", "check.h");
    clang(folder, target.parse().unwrap(), &format!("-fuse-ld=lld -nostdlib -T board.ld start.c {arguments}"));
}

/// A misaligned access gives the status 1.
pub fn boot(folder: &Folder, image: &str) -> Ran {
    if !folder.path("watch.so").exists() {
        let source = repository("crates/run/c/alignment_watch.c");
        folder.run("cc", &format!("-shared -fPIC -o watch.so {}", source.display())).has_no_warning();
    }
    let board = "-M virt -bios none -display none -serial stdio -monitor none -nic none -plugin ./watch.so";
    folder.run("timeout", &format!("120 qemu-system-riscv32 {board} -kernel {image}"))
}

#[test]
fn the_c_programs_make_no_misaligned_access() {
    let programs = [
        ("wide", "", ""),
        ("copies", "--memory 192K", "-DGROWS"),
        ("fuel", "--fuel", ""),
        ("life", "--fuel=1000", ""),
        ("sparse", "--sparse 8K --fuel", ""),
        ("suspend", "--suspend --fuel --stack-limit 2K", ""),
        ("suspend_wasi", "--suspend --wasi", ""),
    ];
    for (program, flags, c_flags) in programs {
        passes_on(&["rv32imafc"], &with_modules(&[(program, "app")]), program, &[("app", flags)], c_flags);
    }
}

/// The module's code, with zeros where a relocation applies.
fn unrelocated(object: &[u8], from: &[u8]) -> Vec<u8> {
    let [object, from] = [object, from].map(|bytes| object::File::parse(bytes).unwrap());
    let entry = object.symbol_by_name("app_init").unwrap();
    let section = object.section_by_index(entry.section_index().unwrap()).unwrap();
    let moved = from.symbol_by_name("app_init").unwrap();
    let home = from.section_by_index(moved.section_index().unwrap()).unwrap();
    let mut code = home.data_range(moved.address() - entry.address(), section.size()).unwrap().unwrap().to_vec();
    for (offset, relocation) in section.relocations() {
        let is_call = relocation.flags() == RelocationFlags::Elf { r_type: elf::R_RISCV_CALL_PLT };
        code[offset as usize..][..if is_call { 8 } else { 4 }].fill(0);
    }
    code
}

#[test]
fn both_linkers_keep_the_checked_bytes_whether_or_not_they_relax() {
    for (target, folder) in every_target_and_float_abi().filter(|(target, _)| target.is_riscv()) {
        folder.write("main.c", MAIN);
        clang(&folder, target, "-std=c99 -c main.c");
        let object = folder.read("app.o");
        for linker in ["riscv64-unknown-elf-ld", "ld.lld-19"] {
            for relax in ["--relax", "--no-relax"] {
                folder
                    .run(linker, &format!("-m elf32lriscv {relax} --fatal-warnings main.o app.o -o linked"))
                    .has_no_warning();
                let is_kept = unrelocated(&object, &folder.read("linked")) == unrelocated(&object, &object);
                assert!(is_kept, "{target:?}: {linker} {relax}");
            }
        }
    }
}

#[test]
fn the_linkers_refuse_an_object_of_another_float_abi() {
    let folder = compiled("-t rv32imafc --float-abi softfp");
    folder.write("main.c", MAIN);
    clang(&folder, "rv32imafc".parse().unwrap(), "-c main.c");
    for linker in ["riscv64-unknown-elf-ld", "ld.lld-19"] {
        folder.run(linker, "-m elf32lriscv main.o app.o").exits(1).says("float");
    }
}

#[test]
fn the_listing_assembles_to_the_same_code() {
    for level in LEVELS {
        let folder = compiled(&format!("-t rv32imafc {level}"));
        folder.planish(&format!("compile app.wat --memory 128K -t rv32imafc {level} --emit asm")).exits(0);
        folder.run("llvm-mc-19", "-triple=riscv32 -mattr=+m,+a,+f,+c -filetype=obj app.s -o again.o").exits(0);
        // llvm-mc leaves the entries of jump tables to the linker.
        folder.run("ld.lld-19", "--no-relax --unresolved-symbols=ignore-all -e app_init again.o -o again").exits(0);
        let object = folder.read("app.o");
        assert!(unrelocated(&object, &folder.read("again")) == unrelocated(&object, &object), "{level}");
    }
}

#[test]
fn branches_and_calls_reach_across_a_megabyte() {
    let step = |at: u32| {
        format!(
            "(local.set 1 (i32.add (i32.mul (local.get 1) (i32.const {})) (i32.const {})))",
            0x123_4567 + 2 * at,
            0x765_4321 + at
        )
    };
    let (count, steps) = (50_000, |count| String::from_iter((0..count).map(step)));
    let expected = |count, first: u32| {
        (0..count).fold(first, |sum, at: u32| sum.wrapping_mul(0x123_4567 + 2 * at).wrapping_add(0x765_4321 + at))
    };
    let script = format!(
        r#"(module (memory 1)
            (func $near (param i32) (result i32) (i32.load (local.get 0)))
            (func (export "f") (param i32 i32) (result i32)
              (local.set 1 (i32.add (local.get 1) (call $near (local.get 0))))
              (if (local.get 0) (then {} (if (i32.load (local.get 0)) (then unreachable))))
              (i32.add (local.get 1) (call $near (local.get 0)))))
        (assert_return (invoke "f" (i32.const 0) (i32.const 5)) (i32.const 5))
        (assert_return (invoke "f" (i32.const 1) (i32.const 5)) (i32.const {}))
        (assert_trap (invoke "f" (i32.const 65533) (i32.const 5)) "out of bounds memory access")"#,
        steps(count),
        expected(count, 5),
    );
    Folder::with("far.wast", script).planish("wast far.wast -t rv32imc -O0").counts(3, 0, 0);
}
