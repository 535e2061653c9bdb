//! Cores with no unaligned access: `--strict-align`, and that the tests would notice such an access.

use crate::c_programs::with_modules;
use crate::riscv;
use crate::suites::passes_the_cases;
use crate::support::Folder;

const PEEK: &str = r#"(module (memory 1) (data (i32.const 1) "\2a")
    (func (export "peek") (param i32) (result i32) (i32.load (local.get 0))))"#;

#[test]
fn cases_with_strict_alignment() {
    passes_the_cases("-t cortex-m4f --strict-align");
    passes_the_cases("-t cortex-m3 -Os --strict-align");
}

#[test]
fn the_plugin_notices_each_misaligned_access() {
    let folder = with_modules(&[]);
    for (access, is_aligned) in [
        ("lw a0, 4", true),
        ("lh a0, 2", true),
        ("lw a0, 2", false),
        ("lhu a0, 1", false),
        ("sw a0, 3", false),
        ("flw fa0, 1", false),
    ] {
        let body = format!(r#"int words[2]; __asm__ volatile("{access}(%0)" :: "r"(words) : "a0", "fa0", "memory");"#);
        folder.write("main.c", format!("int main(void) {{ {body} return 0; }}\n"));
        riscv::link_firmware(&folder, "rv32imafc", "main.c");
        let ran = riscv::boot(&folder, "a.out");
        ran.exits(i32::from(!is_aligned)).check(ran.stderr.contains("misaligned address") != is_aligned, access);
    }
}

#[test]
fn a_core_that_traps_unaligned_accesses_runs_only_strict_code() {
    let folder = Folder::with("app.wat", PEEK);
    let main = "#include \"app.h\"
        static app_instance app;
        int main(void) {
            int32_t word;
            if (app_init(&app)) return 1;
            *(volatile uint32_t *)0xE000ED14 |= 8; /* UNALIGN_TRP */
            return app_call_peek(&app, 1, &word) ? 1 : word;
        }\n";
    folder.write("main.c", main);
    for (flags, status) in [("--strict-align", 42), ("", 139)] {
        folder.planish(&format!("compile app.wat -t cortex-m4f {flags}")).exits(0);
        crate::c_programs::link_firmware(&folder, "main.c app.o");
        folder.boot("mps2-an386", "a.out").exits(status);
    }
}

#[test]
fn a_firmware_in_device_memory_is_strict() {
    let folder = Folder::with("app.wat", PEEK);
    let firmware = |flags: &str| {
        folder
            .planish(&format!(
                "compile app.wat -t cortex-m4f --emit firmware --invoke peek --flash 0:512K {flags} -- 1"
            ))
            .exits(0);
        folder.read("app.elf")
    };
    let is_strict =
        |ram| firmware(&format!("--ram {ram}:128K")) == firmware(&format!("--ram {ram}:128K --strict-align"));
    assert_eq!(["0x20000000", "0xC0000000", "0x1FFF0000"].map(is_strict), [false, true, true]);
}
