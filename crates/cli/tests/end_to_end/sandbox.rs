//! A misbehaving guest among canaries, on every target.

use std::fs;

use planish::Target;

use crate::riscv;
use crate::support::{Folder, LEVELS, repository};

/// The board of a Cortex-M, with the origins of its code and of 512 KiB of RAM.
fn board(target: &str) -> (&'static str, &'static str, &'static str) {
    match target {
        "cortex-m0" => (crate::thumb1::MICRO_BIT, "0x00000000", "0x20000000"),
        "cortex-m3" => ("mps2-an385", "0x00000000", "0x20000000"),
        "cortex-m4" | "cortex-m4f" => ("mps2-an386", "0x00000000", "0x20000000"),
        "cortex-m7" | "cortex-m7dp" => ("mps2-an500", "0x00000000", "0x20000000"),
        "cortex-m23" | "cortex-m33" | "cortex-m33-nodsp" => ("mps2-an505", "0x10000000", "0x38000000"),
        "cortex-m55" => ("mps3-an547", "0x00000000", "0x20000000"),
        _ => panic!("{target} has no board"),
    }
}

#[test]
fn a_misbehaving_guest_traps_and_changes_no_canary() {
    let read = |path| fs::read_to_string(repository(path)).unwrap();
    let loads: String = (0..1000).map(|index| format!("(i64.load (i32.const {}))", 8 * index)).collect();
    let guest = read("tests/c/sandbox.wat").replace(";; LOADS", &loads).replace(";; SUMS", &"i64.add ".repeat(1000));
    let folder = Folder::with("app.wat", guest);
    folder.copy("tests/c/sandbox.c", "main.c");
    folder.copy("tests/c/check.h", "check.h");
    for target in Target::all() {
        let is_usual = target.is_linux() || target.name() == "cortex-m4f";
        for level in LEVELS.into_iter().filter(|&level| is_usual || level == "-O2") {
            folder.planish(&format!("compile app.wat -t {target} {level} --memory 128K --stack-limit 12K")).exits(0);
            if target.is_linux() {
                folder.cc(target.name(), "main.c app.o -o sandbox");
                folder.launch(target.name(), "./sandbox").prints("ok\n");
                continue;
            }
            if target.is_riscv() {
                riscv::link_firmware(&folder, target.name(), "main.c app.o");
                riscv::boot(&folder, "a.out").prints("ok\n");
                folder.copy("tests/c/check.h", "check.h");
                continue;
            }
            folder.copy("examples/firmware/start.c", "start.c");
            let (board, code, ram) = board(target.name());
            let script = read("examples/firmware/board.ld").replace("0x00000000", code).replace("0x20000000", ram);
            folder.write("board.ld", script.replace("4M", "512K"));
            let libraries = "-nostartfiles --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections";
            let build = format!("{} -O1 -T board.ld {libraries} main.c start.c app.o", target.c_flags().join(" "));
            folder.run("arm-none-eabi-gcc", &build).has_no_warning();
            folder.boot(board, "a.out").prints("ok\n");
        }
    }
}
