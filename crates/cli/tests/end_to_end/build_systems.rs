//! `examples/two-modules` under Make and CMake, the CMake function, and the header in strict C and C++.

use std::fs;
use std::time::Duration;

use crate::support::{Folder, PLANISH, Ran, repository, run};

/// The sums are those of zlib's `crc32`.
const OUTPUT: &str = "left: 40 80 80 80, crc 3289fc8b\n\
                      right: 10 20 30 40, crc 813e0d2a\n\
                      left, too many samples: unreachable\n\
                      left: 40 0 0 0, crc 4fb1a68a\n\
                      right: 40 40 40 40, crc 9c9508aa\n";

fn with_example() -> Folder {
    let folder = Folder::new();
    for source in ["cmake", "examples/firmware", "examples/two-modules"] {
        let files = fs::read_dir(repository(source)).unwrap().map(Result::unwrap).filter(|file| file.path().is_file());
        files.map(|file| format!("{source}/{}", file.file_name().display())).for_each(|file| folder.copy(&file, &file));
    }
    folder
}

/// Builds the example twice, and again after each guest has changed.
fn follows_its_guests(configure: impl FnOnce(&Folder), build: impl Fn(&Folder) -> Ran) {
    let folder = with_example();
    configure(&folder);
    let built = build(&folder);
    let is_warning = |line: &str| line.contains("warning") && !line.starts_with("qemu");
    built.exits(0).says(OUTPUT).check(!built.stdout.lines().chain(built.stderr.lines()).any(is_warning), "no warning");
    let again = build(&folder);
    again.says(OUTPUT).check(!format!("{}{}", again.stdout, again.stderr).contains("bytes of flash"), "no work");

    let edit = |file: &str, from: &str, to: &str| {
        let file = format!("examples/two-modules/{file}");
        // A file system's clock may be too coarse to tell this write from the build's.
        std::thread::sleep(Duration::from_millis(20));
        folder.write(&file, String::from_utf8(folder.read(&file)).unwrap().replace(from, to));
    };
    edit("filter.c", "(sum / window)", "sum");
    build(&folder).exits(0).says("left: 80 160 160 160,");
    // This changes the header too.
    edit("crc.wat", "256 256", "4 4");
    let changed = build(&folder);
    changed.says("trap: out of bounds memory access\n");
    let compiled_main = changed.stdout.lines().any(|line| line.contains("main.c"));
    changed.check(compiled_main, "main.c to be compiled");
}

fn cmake(folder: &Folder, arguments: &str) -> Ran {
    run(folder.command("cmake", arguments).arg(format!("-DPLANISH_EXECUTABLE={PLANISH}")))
}

#[test]
fn make_builds_the_example() {
    let make = |folder: &Folder| {
        run(folder.command("timeout", "120 make -j4 -C examples/two-modules run").env("PLANISH", PLANISH))
    };
    follows_its_guests(|_| {}, make);
}

#[test]
fn cmake_builds_the_example_with_make_and_with_ninja() {
    for generator in ["", "-GNinja"] {
        let arguments = format!("-S examples/two-modules -B build --toolchain cortex-m4f.cmake {generator}");
        follows_its_guests(
            |folder| _ = cmake(folder, &arguments).has_no_warning(),
            |folder| folder.run("timeout", "120 cmake --build build --parallel 4 --target run"),
        );
    }
}

/// QEMU has no Cortex-M23. The example's own board has an M4, which runs that code too.
#[test]
fn cmake_builds_the_example_for_thumb1() {
    for (core, board) in [("cortex-m0", crate::thumb1::MICRO_BIT), ("cortex-m23", "mps2-an386")] {
        let folder = with_example();
        let toolchain = String::from_utf8(folder.read("examples/two-modules/cortex-m4f.cmake")).unwrap();
        folder.write("core.cmake", toolchain.replace("cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard", core));
        let toolchain = folder.path("core.cmake");
        cmake(&folder, &format!("-S examples/two-modules -B build -GNinja --toolchain {}", toolchain.display()))
            .exits(0);
        folder.run("cmake", "--build build").exits(0);
        folder.boot(board, "build/firmware.elf").exits(0).says(OUTPUT);
    }
}

#[test]
fn cmake_takes_the_target_from_the_c_compiler() {
    let (gcc, host) = ("arm-none-eabi-gcc", planish::Target::host().unwrap());
    let cases = [
        (gcc, "-mcpu=cortex-m3", "", "cortex-m3 --float-abi soft "),
        (gcc, "-mcpu=cortex-m4", "", "cortex-m4 --float-abi soft "),
        (gcc, "-mcpu=cortex-m4 -mfloat-abi=softfp", "", "cortex-m4f --float-abi softfp"),
        (gcc, "-mcpu=cortex-m7 -mfpu=fpv5-d16 -mfloat-abi=hard", "", "cortex-m7dp --float-abi hard"),
        (gcc, "-mcpu=cortex-m33", "", "cortex-m33 --float-abi soft "),
        (gcc, "-mcpu=cortex-m33+nodsp -mfloat-abi=hard", "", "cortex-m33-nodsp --float-abi hard"),
        (gcc, "-march=armv8-m.main+dsp+fp.dp -mfloat-abi=hard", "", "cortex-m33 --float-abi hard"),
        (
            "clang-19",
            "\"SHELL:-target thumbv8m.main-none-eabi\" -mfloat-abi=soft",
            "",
            "cortex-m33-nodsp --float-abi soft ",
        ),
        (gcc, "-mcpu=cortex-m4 -mbig-endian", "", ""),
        (gcc, "-mcpu=cortex-m55 -mfloat-abi=hard", "", "cortex-m55 --float-abi hard"),
        (gcc, "", "TARGET cortex-m7 OPTIONS -Os", "cortex-m7 -Os"),
        ("clang-19", "--target=thumbv7em-none-eabihf -mcpu=cortex-m4", "", "cortex-m4f --float-abi hard"),
        ("cc", "", "", &format!("{host} --float-abi hard")),
        (gcc, "-mcpu=cortex-m0plus", "", "cortex-m0 --float-abi soft "),
        (gcc, "-mcpu=cortex-m23", "", "cortex-m23 --float-abi soft "),
        (gcc, "-mcpu=arm7tdmi", "", ""),
        ("clang-19", "--target=riscv32 -march=rv32imc", "", "rv32imc --float-abi soft "),
        ("clang-19", "--target=riscv32 -march=rv32imac", "", "rv32imac --float-abi soft "),
        ("clang-19", "--target=riscv32 -march=rv32imafc -mabi=ilp32f", "", "rv32imafc --float-abi hard"),
        ("clang-19", "--target=riscv32 -march=rv32imafc -mabi=ilp32", "", "rv32imafc --float-abi softfp"),
        ("clang-19", "--target=riscv32 -march=rv32ic", "", ""),
    ];
    for (compiler, flags, arguments, target) in cases {
        let folder = Folder::with("app.wat", "(module)");
        let module = repository("cmake/Planish.cmake");
        folder.write(
            "CMakeLists.txt",
            format!(
                "cmake_minimum_required(VERSION 3.21)\nproject(app C)\ninclude(\"{}\")\n\
                 add_compile_options({flags})\nplanish_add_module(app app.wat {arguments})\n",
                module.display()
            ),
        );
        let cross = "-DCMAKE_SYSTEM_NAME=Generic -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY";
        let configured = cmake(&folder, &format!("-B build -GNinja {cross} -DCMAKE_C_COMPILER={compiler}"));
        if target.is_empty() {
            configured.exits(1).says("Give it a TARGET");
        } else {
            configured.has_no_warning();
            folder.run("ninja", "-v -C build").exits(0).says(&format!("--target {target}"));
        }
    }
}

#[test]
fn cmake_links_a_module_in_c_and_in_cpp_under_a_launcher() {
    for (language, variable, compiler, source) in [("C", "CC", "gcc", "main.c"), ("CXX", "CXX", "g++", "main.cpp")] {
        let folder = Folder::with("app.wat", r#"(module (func (export "f") (result i32) (i32.const 42)))"#);
        let main = "#include \"app.h\"\nstatic app_instance app;\n\
                    int main(void) { int32_t n = 0; return app_init(&app) || app_call_f(&app, &n) ? 1 : n; }\n";
        folder.write(source, main);
        folder.copy("cmake/Planish.cmake", "Planish.cmake");
        folder.write(
            "CMakeLists.txt",
            format!(
                "cmake_minimum_required(VERSION 3.21)\nproject(app {language})\ninclude(Planish.cmake)\n\
                 planish_add_module(app app.wat)\nadd_executable(main {source})\ntarget_link_libraries(main app)\n"
            ),
        );
        // To CMake, `env` is a launcher like ccache.
        let mut configure = folder.command("cmake", &format!("-B build -GNinja -DPLANISH_EXECUTABLE={PLANISH}"));
        run(configure.env(variable, format!("env {compiler}"))).has_no_warning();
        folder.run("ninja", "-C build").exits(0);
        folder.run("env", "build/main").exits(42);
    }
}

#[test]
fn a_header_with_every_part_is_strict_c99_and_cpp() {
    let module = r#"(module (import "env" "f" (func (param v128 externref) (result i64 f32)))
        (memory (export "memory") 17) (global $__stack_pointer (export "top") (mut i32) (i32.const 1048576))
        (table (export "table") 1 funcref) (export "f" (func 0)))"#;
    let folder = Folder::with("app.wat", module);
    folder.write("use.c", "#include \"app.h\"\n");
    let compilers = [
        ("cortex-m4f", "arm-none-eabi-gcc"),
        ("cortex-m4f", "clang-19 --target=thumbv7em-none-eabihf -ffreestanding"),
        ("aarch64-linux", "clang-19 --target=aarch64-linux-gnu -ffreestanding"),
    ];
    for (abi, (target, compiler)) in ["instance", "direct"].into_iter().flat_map(|abi| compilers.map(|it| (abi, it))) {
        folder
            .planish(&format!(
                "compile app.wat -t {target} --abi {abi} --guest-stack 4K --memory 8K --fuel -g --instrument"
            ))
            .exits(0);
        for language in ["c -std=c99", "c++ -std=c++11", "c++ -std=c++20"] {
            let flags = format!("{compiler} -Wall -Wextra -pedantic -fsyntax-only -x {language} use.c");
            folder.run("env", &flags).has_no_warning();
        }
    }
}
