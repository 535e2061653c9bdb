//! What is RISC-V's own: its linkers, its listing, its firmwares, and C programs under the watch for misaligned accesses.

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, elf};
use planish::Target;

use crate::c_programs::{passes_on, with_modules};
use crate::objects::{MAIN, compiled, every_target_and_float_abi};
use crate::support::{Folder, LEVELS, PLANISH, Ran, repository, run};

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

const PEEK: &str = r#"(module (memory 1 1) (data (i32.const 1) "\2a")
    (func (export "peek") (param i32) (result i32) (i32.load (local.get 0))))"#;

#[test]
fn run_and_a_firmware_call_an_export_and_report_a_trap() {
    let folder = Folder::with("app.wat", PEEK);
    for flags in ["-t rv32imc -Os", "-t rv32imafc --abi direct"] {
        folder.planish(&format!("run app.wat {flags} --invoke peek -- 1")).prints("42\n");
        for (address, status, message) in [(1, 42, ""), (65533, 134, "trap: out of bounds memory access")] {
            folder.planish(&format!("compile app.wat {flags} --emit firmware --invoke peek -- {address}")).exits(0);
            boot(&folder, "app.elf -semihosting").exits(status).says(message);
        }
    }
}

#[test]
fn the_report_has_the_figures_of_the_object() {
    let folder = Folder::with("app.wat", PEEK);
    folder.planish("compile app.wat -t rv32imc -Os").exits(0);
    let bytes = folder.read("app.o");
    let object = object::File::parse(&*bytes).unwrap();
    let flash: u64 = [".text", ".rodata"].map(|name| object.section_by_name(name).unwrap().size()).iter().sum();
    folder.planish("report app.wat -t rv32imc -Os").exits(0).says(&format!("Flash: {flash} bytes")).says("1  kept");
}

#[test]
fn cmake_builds_a_firmware() {
    let folder = Folder::with("app.wat", PEEK);
    let main = "#include \"app.h\"\nstatic app_instance app;\n\
                int main(void) { int32_t n = 0; return app_init(&app) || app_call_peek(&app, 1, &n) ? 1 : n; }\n";
    folder.write("main.c", main);
    let (module, example) = (repository("cmake/Planish.cmake"), repository("examples/riscv-firmware"));
    let (module, example) = (module.display(), example.display());
    folder.write(
        "CMakeLists.txt",
        format!(
            "cmake_minimum_required(VERSION 3.21)\nproject(app C)\ninclude(\"{module}\")\n\
             planish_add_module(app app.wat)\nadd_executable(main main.c \"{example}/start.c\")\n\
             target_link_libraries(main app -fuse-ld=lld -nostdlib \"-T{example}/board.ld\")\n"
        ),
    );
    let cross =
        "-DCMAKE_SYSTEM_NAME=Generic -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY -DCMAKE_C_COMPILER=clang-19";
    let mut configure = folder.command("cmake", &format!("-B build -GNinja {cross} -DPLANISH_EXECUTABLE={PLANISH}"));
    run(configure.env("CFLAGS", "--target=riscv32-unknown-elf -march=rv32imc -ffreestanding")).has_no_warning();
    folder.run("ninja", "-C build").exits(0);
    boot(&folder, "build/main").exits(42);
}

/// On a core with Zfinx, the same bits would write general registers.
#[test]
fn the_check_refuses_float_instructions_unless_the_attributes_tell_of_them() {
    let module = r#"(module (func (export "f") (param f32) (result f32) (f32.sqrt (local.get 0))))"#;
    let folder = Folder::with("app.wat", module);
    for abi in ["softfp", "hard"] {
        folder.planish(&format!("compile app.wat -t rv32imafc --float-abi {abi}")).exits(0);
        folder.planish("check app.o").exits(0);
        let mut bytes = folder.read("app.o");
        let at = bytes.windows(5).position(|text| text == b"_f2p2").unwrap();
        bytes[at..at + 5].copy_from_slice(b"_b1p0");
        folder.write("app.o", bytes);
        folder.planish("check app.o").exits(1).says("\"app_call_f\" is refused");
    }
}

#[test]
fn the_check_refuses_an_entry_that_pins_other_constants() {
    let module = r#"(module (memory 1 1) (global $__stack_pointer (mut i32) (i32.const 32768)) (data (i32.const 32768) "x")
        (func (export "f") (param i32) (result i32) (i32.load (i32.load (i32.load (local.get 0))))))"#;
    let folder = Folder::with("app.wat", module);
    // `c.lui s9, -7` and `c.lui s10, 9`, each with 4096 more.
    for honest in [0x7ce5_u16, 0x6d25] {
        folder.planish("compile app.wat -t rv32imc -Os --guest-stack 4K --disable-pass inline").exits(0);
        folder.planish("check app.o").exits(0);
        let mut bytes = folder.read("app.o");
        let object = object::File::parse(&*bytes).unwrap();
        let entry = object.symbol_by_name("app_call_f").unwrap().address();
        let start = (object.section_by_name(".text").unwrap().file_range().unwrap().0 + entry) as usize;
        let at = start + 2 * bytes[start..].chunks(2).position(|it| it == honest.to_le_bytes()).unwrap();
        bytes[at..at + 2].copy_from_slice(&(honest + 4).to_le_bytes());
        folder.write("app.o", bytes);
        folder.planish("check app.o").exits(1).says("\"app_call_f\" is refused");
    }
}

/// The guard finds no remainder in a distance that has an odd constant in it.
#[test]
fn a_loop_that_counts_down_in_twos_to_one_is_proved() {
    let module = r#"(module (memory 1 1) (func (export "f") (param $p i32) (param $n i32) (result i32) (local $sum i32)
        (local.set $p (i32.add (local.get $p) (i32.shl (local.get $n) (i32.const 2))))
        (loop
          (local.set $sum (i32.div_u (i32.load (local.get $p)) (i32.load offset=4 (local.get $p))))
          (local.set $p (i32.sub (local.get $p) (i32.const 8)))
          (br_if 0 (i32.ne (local.tee $n (i32.sub (local.get $n) (i32.const 2))) (i32.const 1))))
        (local.get $sum)))"#;
    let ran = Folder::with("app.wat", module).planish("compile app.wat -t rv32imc");
    ran.exits(0).check(!ran.stderr.contains("warning"), "no warning");
}

#[test]
fn an_import_that_takes_a_vector_may_give_a_funcref() {
    let text = r#"(module (func (export "f") (import "env" "f") (param v128 v128) (result i32 funcref)))"#;
    let ran = Folder::with("app.wat", text).planish("compile app.wat -t rv32imc");
    ran.exits(0).check(!ran.stderr.contains("warning"), "no warning");
}
