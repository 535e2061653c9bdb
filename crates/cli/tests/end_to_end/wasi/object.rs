//! `--wasi`: the object serves WASI itself.

use std::env;
use std::path::PathBuf;

use object::{Object, ObjectSymbol};

use super::with_tool;
use crate::c_programs::{ALL_THREE, passes_on_linux, passes_with, with_modules};
use crate::support::{Folder, PLANISH, run};

const ALL: &[(&str, &str)] = &[("wasi", "app")];

/// What wasi-libc imports for `printf`, with the parameters and the result of each.
const FOR_PRINTF: [(&str, &str); 5] = [
    ("fd_close", "(param i32) (result i32)"),
    ("fd_fdstat_get", "(param i32 i32) (result i32)"),
    ("fd_seek", "(param i32 i64 i32 i32) (result i32)"),
    ("fd_write", "(param i32 i32 i32 i32) (result i32)"),
    ("proc_exit", "(param i32)"),
];

fn import((name, ty): (&str, &str)) -> String {
    format!("(func (export \"{name}\") (import \"wasi_snapshot_preview1\" \"{name}\") {ty})")
}

fn undefined_symbols(folder: &Folder) -> Vec<String> {
    let bytes = folder.read("app.o");
    let file = object::File::parse(&*bytes).unwrap();
    let mut names =
        Vec::from_iter(file.symbols().filter(|it| it.is_undefined()).map(|it| it.name().unwrap().to_owned()));
    names.sort();
    names
}

#[test]
fn hostile_arguments_and_lying_hooks_do_no_harm() {
    passes_with("wasi", ALL, "--wasi --memory 192K --fuel", "-DGROWS -DFUEL");
    passes_with(
        "wasi",
        ALL,
        "--wasi --abi direct --guest-stack 4K --memory 8K",
        "-DDIRECT -DCUT -DBARE -Wno-clobbered",
    );
    passes_on_linux("wasi", ALL, "--wasi --bounds guard -g", "-DGROWS");
}

#[test]
fn printf_needs_one_hook_and_the_compile_says_so() {
    let folder = Folder::with("app.c", "#include <stdio.h>\nint main(void) { return printf(\"%d\\n\", 7) < 0; }");
    folder.run("clang-19", "--target=wasm32-wasi app.c -o app.wasm").has_no_warning();
    folder.planish("compile app.wasm -t cortex-m4f -O0").exits(0).says("note: the module imports WASI").says("--wasi");
    assert!(undefined_symbols(&folder).contains(&"app_import_wasi_snapshot_preview1_fd_write".to_owned()));

    let ran = folder.planish("compile app.wasm -t cortex-m4f -O0 --wasi");
    ran.exits(0).check(!ran.stderr.contains("WASI"), "no note");
    assert_eq!(undefined_symbols(&folder), ["app_wasi_write"]);
    let header = String::from_utf8(folder.read("app.h")).unwrap();
    assert!(["_import_", "wasi_read", "wasi_clock", "wasi_sleep", "wasi_random"].iter().all(|it| !header.contains(it)));
    folder.planish("check app.o").exits(0).says("app_wasi_write(instance in r0, reads 0 + 1 * r3 bytes at r2)");
}

/// Each function is exported, so none is fitted to its callers. The baseline has empty functions in their place.
#[test]
fn printf_costs_less_than_a_kilobyte_of_flash() {
    let module = |functions: String| format!("(module {functions} (memory (export \"memory\") 2))");
    let folder = Folder::with("served.wat", module(FOR_PRINTF.map(import).concat()));
    let empty = |(name, ty): (&str, &str)| {
        let result = if ty.contains("result") { "(i32.const 0)" } else { "" };
        format!("(func (export \"{name}\") {ty} (i32.store (local.get 0) (local.get 0)) {result})")
    };
    folder.write("empty.wat", module(FOR_PRINTF.map(empty).concat()));
    for flags in ["-O2", "-Os", "-O2 --memory 192K"] {
        let [served, empty] = ["served", "empty"].map(|name| {
            let summary = folder.planish(&format!("compile {name}.wat -t cortex-m4f --wasi {flags}")).stderr;
            summary.split(' ').nth(1).unwrap().parse::<u32>().unwrap()
        });
        assert!((empty + 256..empty + 1024).contains(&served), "{flags}: {served} against {empty}");
    }
}

#[test]
fn what_is_not_preview_1_is_left_to_the_host() {
    let wrong =
        [("fd_write", "(param i32)"), ("sock_open", "(param i32) (result i32)"), ("sched_yield", "(result i32)")];
    let folder = Folder::with("app.wat", format!("(module {})", wrong.map(import).concat()));
    folder.planish("compile app.wat -t cortex-m3 --wasi").exits(0).says(r#"must define: "fd_write", "sock_open""#);
    let names = ["fd_write", "sock_open"].map(|name| format!("app_import_wasi_snapshot_preview1_{name}"));
    assert_eq!(undefined_symbols(&folder), names);
    folder.planish("compile app.wat -t cortex-m3 --emit firmware").exits(1).says(r#""sock_open""#);
    folder.write("own.wat", format!("(module {} (func (export \"f\")))", import(FOR_PRINTF[0])));
    for abi in ["instance", "direct"] {
        folder.planish(&format!("compile own.wat -t cortex-m3 --wasi --abi {abi}")).exits(0);
        folder.planish("verify own.wat own.o").exits(0).says("not attempted").says("wasi");
    }
    folder.planish("wast app.wat --wasi").exits(2).says("--wasi");
}

#[test]
fn every_kind_of_memory_and_of_call_is_isolated() {
    let folder = with_modules(ALL);
    let text = String::from_utf8(folder.read("app.wat")).unwrap();
    let imports = String::from_iter(text.lines().filter(|line| line.contains("(import ")));
    let indirect = "(table (export \"t\") 1 funcref) (elem (i32.const 0) func $random)
        (func (export \"f\") (param i32) (result i32 f32)
          (call_indirect (param i32 i32) (result i32) (i32.const 8) (i32.const 4) (local.get 0)) (f32.sqrt (f32.const 2)))
        (func (export \"g\") (result i32) (return_call $random (i32.const 8) (i32.const 4)))";
    let memories =
        ["", "(memory i64 1)", "(memory 0)", "(memory 9 (pagesize 1)) (memory 1)", "(import \"a\" \"b\" (memory 1))"];
    for (memory, flags) in memories.into_iter().zip(["", "-Os", "--fuel", "-O0 --instrument", "--abi direct --fuel"]) {
        folder.write("app.wat", format!("(module {imports} {memory} {indirect})"));
        for target in ALL_THREE {
            folder.planish(&format!("compile app.wat -t {target} --wasi {flags}")).exits(0);
            folder.planish("check app.o").exits(0).says(" 0 refused");
        }
    }
    folder.write("app.wat", format!("(module {imports})"));
    folder.planish("run app.wat -t cortex-m3 --invoke random_get -- 0 1").exits(134).says("out of bounds");
}

#[test]
fn a_firmware_has_a_console_arguments_clocks_and_a_status() {
    let folder = with_tool();
    let boot = |flags: &str| {
        folder.planish(&format!("compile tool.wasm -t cortex-m4f -O0 --memory 256K --emit firmware {flags}")).exits(0);
        folder.boot("mps2-an386", "tool.elf")
    };
    boot("-- echo a").prints("[tool][echo][a]").says("to stderr");
    boot("-- exit 9").exits(9);
    boot("--abi direct -- exit 10").exits(10);
    assert!(boot("-- time").exits(0).stdout.parse::<u64>().unwrap() > 1_700_000_000);
    assert_ne!(boot("-- random").exits(0).stdout, folder.boot("mps2-an386", "tool.elf").exits(0).stdout);
}

#[test]
fn cmake_links_a_guest_and_its_hooks_into_a_shared_library_in_cxx() {
    let folder = with_tool();
    folder.copy("cmake/Planish.cmake", "Planish.cmake");
    folder.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)
         project(host CXX)
         include(Planish.cmake)
         planish_add_module(tool tool.wasm OPTIONS --wasi -O0)
         add_library(host SHARED host.cc)
         target_compile_options(host PRIVATE -Wall -Wextra -Wconversion -pedantic -Werror)
         target_link_libraries(host PRIVATE tool)
         add_executable(main main.cc)
         target_link_libraries(main PRIVATE host)",
    );
    folder.copy("tests/wasi/host.cc", "host.cc");
    folder.write("main.cc", "int run(int, char **);\nint main(int argc, char **argv) { return run(argc, argv); }");
    run(folder.command("cmake", "-B build -GNinja").arg(format!("-DPLANISH_EXECUTABLE={PLANISH}"))).exits(0);
    folder.run("cmake", "--build build").exits(0);
    folder.run("timeout", "60 build/main echo a").prints("[build/main][echo][a]");
    folder.run("timeout", "60 build/main exit 5").exits(5);
}

#[test]
fn a_listing_keeps_its_optional_hooks_weak() {
    let folder = Folder::with("app.wat", format!("(module {} (memory 1))", import(FOR_PRINTF[1])));
    for (target, tools) in ALL_THREE.into_iter().zip(["aarch64-linux-gnu", "x86_64-linux-gnu", "arm-none-eabi"]) {
        folder.planish(&format!("compile app.wat -t {target} --wasi --emit asm")).exits(0);
        folder.run(&format!("{tools}-as"), "app.s -o listed.o").has_no_warning();
        folder.run(&format!("{tools}-nm"), "listed.o").says(" W app_wasi_isatty");
        folder.run(&format!("{tools}-objdump"), "-r listed.o").says("app_wasi_isatty");
    }
}

/// Its code is larger than the board's 4 MiB of flash.
#[test]
fn a_go_program_sleeps_on_a_board() {
    let folder = Folder::new();
    folder.copy("tests/wasi/sleep.go", "sleep.go");
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let installed = cache.join("planish-go/bin/go");
    let go = if installed.exists() { installed.to_str().unwrap() } else { "go" };
    run(folder.command(go, "build -o app.wasm sleep.go").env("GOOS", "wasip1").env("GOARCH", "wasm")).exits(0);
    let ran = folder.planish("run app.wasm -t cortex-m4f --memory 8M --env A=b --timeout 100 -- x y");
    assert_eq!(ran.exits(7).stdout, "woke true [x y] b open /etc/passwd: Bad file number\n");
}
