//! What real firmware sets in the core, and how it is built.

use std::collections::BTreeSet;

use crate::c_programs::{link_firmware, passes_on, passes_on_linux, with_modules};
use crate::support::{Folder, LEVELS, LINUX_TARGETS};

const HOST_STATE: &[(&str, &str)] = &[("host_state", "app")];

#[test]
fn the_host_keeps_its_float_modes_and_its_registers() {
    let folder = with_modules(HOST_STATE);
    for (flags, c_flags) in [
        ("", ""),
        ("--fixed-r9", ""),
        ("-g --fuel", ""),
        ("--abi direct", "-DDIRECT"),
        ("--abi direct --fuel", "-DDIRECT"),
    ] {
        passes_on(
            &["cortex-m4f"],
            &folder,
            "host_state",
            &[("app", flags)],
            &format!("-ffixed-r9 -Wno-pedantic {c_flags}"),
        );
    }
    passes_on_linux("host_state", HOST_STATE, "", "");
}

fn listing(folder: &Folder, flags: &str) -> String {
    folder.planish(&format!("compile app.wat --emit asm -o app.s {flags}")).exits(0);
    String::from_utf8(folder.read("app.s")).unwrap()
}

#[test]
fn a_fixed_r9_is_never_touched() {
    let folder = with_modules(HOST_STATE);
    for flags in LEVELS.into_iter().chain(["--abi direct", "--fuel"]) {
        assert!(listing(&folder, &format!("-t cortex-m4f {flags}")).contains("r9"));
        assert!(!listing(&folder, &format!("-t cortex-m4f {flags} --fixed-r9")).contains("r9"));
    }
    folder
        .planish("compile app.wat -t x86_64-linux --fixed-r9")
        .exits(2)
        .says("--fixed-r9 is for the Cortex-M targets");
    folder
        .planish("compile app.wat -t cortex-m4f --bounds guard")
        .exits(2)
        .says("--bounds guard is for the Linux targets");
}

#[test]
fn only_float_arithmetic_under_the_instance_abi_reads_the_modes() {
    let module = |body| {
        format!(
            r#"(module (import "a" "b" (func)) (memory 1) (func (export "f") (param f32) (result f32) (call 0) {body}))"#
        )
    };
    let (moves, computes) = ("(f32.neg (f32.load (i32.reinterpret_f32 (local.get 0))))", "(f32.sqrt (local.get 0))");
    for (target, register) in [("cortex-m4f", "fpscr"), ("aarch64-linux", "fpcr"), ("x86_64-linux", "mxcsr")] {
        for (body, abi, reads) in
            [(computes, "instance", true), (computes, "direct", false), (moves, "instance", false)]
        {
            let code = listing(&Folder::with("app.wat", module(body)), &format!("-t {target} --abi {abi}"));
            assert_eq!(code.contains(register), reads, "{target} {abi} {body}");
        }
    }
}

const SCALE: &str = r#"(module (memory 1) (func (export "scale") (param f32) (result f32) (f32.mul (local.get 0) (f32.load (i32.const 0)))))"#;

#[test]
fn a_header_from_another_compile_does_not_link() {
    let folder = Folder::with("app.wat", SCALE);
    // Any one use will do, with or without a compiler's extensions.
    let uses =
        [("app_init(&app)", ""), ("app_call_scale(&app, 2, &result)", "-xc++"), ("app_init(&app)", "-U__GNUC__")];
    for (call, c_flags) in uses {
        folder.write(
            "main.c",
            format!("#include \"app.h\"\napp_instance app;\nfloat result;\nint main(void) {{ return {call}; }}"),
        );
        folder.planish("compile app.wat -t cortex-m4f --memory 4K").exits(0);
        let cpu = "--target=arm-none-eabi -mcpu=cortex-m4 -mfloat-abi=hard -fno-exceptions -fno-unwind-tables";
        folder.run("clang-19", &format!("{cpu} -nostdlibinc -O2 {c_flags} -c main.c")).has_no_warning();
        for linker in ["ld.lld-19", "arm-none-eabi-ld"] {
            let link = |memory| {
                folder.planish(&format!("compile app.wat -t cortex-m4f --memory {memory} -o other.o")).exits(0);
                folder.run(linker, "--gc-sections -e main main.o other.o")
            };
            link("4K").exits(0);
            link("16K").exits(1).says("_for_header_");
        }
    }
}

#[test]
fn c_with_another_float_abi_does_not_link() {
    let folder = Folder::with("app.wat", SCALE);
    folder.write("main.c", "#include \"app.h\"\napp_instance app;\nint main(void) { return app_init(&app); }");
    for (ours, theirs) in ["soft", "softfp", "hard"].into_iter().flat_map(|ours| [(ours, "softfp"), (ours, "hard")]) {
        folder.planish(&format!("compile app.wat -t cortex-m4f --float-abi {ours}")).exits(0);
        for compiler in ["arm-none-eabi-gcc", "clang-19 --target=arm-none-eabi -ffreestanding -fno-unwind-tables"] {
            folder.run("env", &format!("{compiler} -mcpu=cortex-m4 -mfloat-abi={theirs} -c main.c")).exits(0);
            for linker in ["ld.lld-19", "arm-none-eabi-ld --no-warn-mismatch"] {
                let ran = folder.run("env", &format!("{linker} --gc-sections -e main main.o app.o"));
                if (ours == "hard") == (theirs == "hard") {
                    ran.exits(0)
                } else {
                    ran.exits(1).says("app_init_needs_mfloat_abi_")
                };
            }
        }
    }
}

#[test]
fn a_direct_export_leaves_the_c_librarys_function_alone() {
    let folder =
        Folder::with("app.wat", r#"(module (func (export "malloc") (param i32) (result i32) (i32.const 1024)))"#);
    folder.copy("tests/c/check.h", "check.h");
    let main = "int main(void) { void *volatile own = malloc(9); CHECK((uintptr_t)own != 1024 && app_malloc(9) == 1024); return PASS(); }";
    folder.write("main.c", format!("#include \"app.h\"\n#include \"check.h\"\n{main}"));
    folder.planish("compile app.wat -t cortex-m4f --abi direct").exits(0).says("the exports start with app_: malloc");
    link_firmware(&folder, "main.c app.o");
    folder.boot("mps2-an386", "a.out").prints("ok\n");
}

#[test]
fn no_direct_export_takes_a_name_of_the_installed_c_libraries() {
    let folder = Folder::new();
    let newlib = (
        "cortex-m4f",
        "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard".to_owned(),
        "-g",
        "libc.a libm.a libnosys.a",
    );
    let glibc = LINUX_TARGETS.map(|target| (target, format!("{target}-gnu-gcc"), "-D", "libc.so.6 libm.so.6"));
    for (target, compiler, kind, files) in glibc.into_iter().chain([newlib]) {
        let symbols = |kind, file: &str| {
            folder.run("llvm-nm-19", &format!("{kind} --just-symbol-name --defined-only {file}")).stdout
        };
        let path = |file| folder.run("env", &format!("{compiler} -print-file-name={file}")).stdout;
        let listed: String = files.split(' ').map(|file| symbols(kind, &path(file))).collect();
        // A name with no default version cannot be linked against.
        let names =
            listed.lines().map(|line| line.split("@@").next().unwrap()).filter(|name| !name.contains(['@', ':', '.']));
        let names: BTreeSet<&str> = names.filter(|name| !name.is_empty()).collect();
        assert!(names.len() > 1000 && names.contains("malloc"));

        let exports: String = names.iter().map(|name| format!("(export \"{name}\")")).collect();
        folder.write("app.wat", format!("(module (func {exports}))"));
        folder.planish(&format!("compile app.wat -t {target} --abi direct")).exits(0);
        let defined = symbols("-g", "app.o");
        assert_eq!(Vec::from_iter(defined.lines().filter(|name| names.contains(name))), [""; 0], "{target}");
    }
}

#[test]
fn a_trap_loses_no_frame_of_a_stripped_c_guest() {
    let frames = [
        "volatile int own[64]; keep(own); *(volatile int *)-4 = 0;",
        "volatile int own[n]; keep(own); *(volatile int *)-4 = 0;",
        "volatile int own[n / 3u + *(volatile char *)8]; keep(own); *(volatile int *)-4 = 0;",
        "_Alignas(64) volatile int own[4]; keep(own); for (;;) *(volatile int *)-4 = 0;",
    ];
    let main = "static app_instance app;
        int main(void) {
            int32_t first, later;
            CHECK(!app_init(&app) && app_call_fail(&app, 9) && !app_call_last(&app, &first));
            CHECK(app_call_fail(&app, 9) && !app_call_last(&app, &later) && first && later == first);
            return PASS();
        }";
    let folder = Folder::with("main.c", format!("#include \"app.h\"\n#include \"check.h\"\n{main}"));
    folder.copy("tests/c/check.h", "check.h");
    for (frame, level) in frames.into_iter().flat_map(|frame| [(frame, "-O0"), (frame, "-O2")]) {
        let guest = format!(
            "static volatile int *volatile seen;
             __attribute__((noinline)) static void keep(volatile int *own) {{ seen = own; }}
             __attribute__((export_name(\"last\"))) int last(void) {{ return (int)seen; }}
             __attribute__((export_name(\"fail\"))) void fail(int n) {{ {frame} }}"
        );
        folder.write("guest.c", guest);
        folder
            .run(
                "clang-19",
                &format!("--target=wasm32 -nostdlib -Wl,--no-entry,--strip-all {level} guest.c -o app.wasm"),
            )
            .exits(0);
        folder.planish("compile app.wasm").exits(0);
        folder.run("cc", "main.c app.o").has_no_warning();
        folder.run("env", "./a.out").prints("ok\n");
    }
}
