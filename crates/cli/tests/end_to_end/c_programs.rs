//! C programs that use the header as a firmware would, run on a Cortex-M4F and on Linux.

use planish::Target;

use crate::riscv;
use crate::support::{Folder, LEVELS, LINUX_TARGETS, PLANISH, repository, run};

pub const ALL_THREE: [&str; 3] = ["aarch64-linux", "x86_64-linux", "cortex-m4f"];

/// Builds `tests/c/PROGRAM.c` at each level, with the example's start-up code. Each module is the stem of a
/// `.wat` beside it, with its prefix.
fn passes(program: &str, modules: &[(&str, &str)], flags: &str) {
    passes_with(program, modules, flags, "");
}

/// Like [`passes`], with more flags for C.
pub fn passes_with(program: &str, modules: &[(&str, &str)], flags: &str, c_flags: &str) {
    passes_on(&ALL_THREE, &with_modules(modules), program, &alike(modules, flags), c_flags);
}

/// Like [`passes_with`], on the Linux targets alone.
pub fn passes_on_linux(program: &str, modules: &[(&str, &str)], flags: &str, c_flags: &str) {
    passes_on(&LINUX_TARGETS, &with_modules(modules), program, &alike(modules, flags), c_flags);
}

pub fn with_modules(modules: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    modules.iter().for_each(|(stem, name)| folder.copy(&format!("tests/c/{stem}.wat"), &format!("{name}.wat")));
    folder
}

fn alike<'a>(modules: &[(&str, &'a str)], flags: &'a str) -> Vec<(&'a str, &'a str)> {
    modules.iter().map(|&(_, name)| (name, flags)).collect()
}

/// Each module is the stem of a `.wat` in the folder, with its flags.
pub fn passes_on(targets: &[&str], folder: &Folder, program: &str, modules: &[(&str, &str)], c_flags: &str) {
    folder.copy(&format!("tests/c/{program}.c"), "main.c");
    folder.copy("tests/c/check.h", "check.h");
    let objects: String = modules.iter().map(|(name, _)| format!(" {name}.o")).collect();
    for (&target, level) in targets.iter().flat_map(|target| LEVELS.map(|level| (target, level))) {
        for (name, flags) in modules {
            folder.planish(&format!("compile {name}.wat -t {target} {level} {flags}")).exits(0);
        }
        if LINUX_TARGETS.contains(&target) {
            folder.cc(target, &format!("{c_flags} main.c{objects} -o {target}{level}"));
            folder.launch(target, &format!("./{target}{level}")).prints("ok\n");
        } else if target.starts_with("rv32") {
            riscv::link_firmware(folder, target, &format!("{c_flags} main.c{objects}"));
            riscv::boot(folder, "a.out").prints("ok\n");
        } else if target == "cortex-m0" {
            link_firmware_for(target, folder, &format!("{c_flags} main.c{objects}"));
            folder.boot(crate::thumb1::MICRO_BIT, "a.out").prints("ok\n");
        } else {
            link_firmware(folder, &format!("{c_flags} main.c{objects}"));
            folder.boot("mps2-an386", "a.out").prints("ok\n");
        }
    }
}

/// Builds `a.out` for a Cortex-M4F, with the example's start-up code.
pub fn link_firmware(folder: &Folder, arguments: &str) {
    link_firmware_for("cortex-m4f", folder, arguments);
}

pub fn link_firmware_for(target: &str, folder: &Folder, arguments: &str) {
    folder.copy("examples/firmware/start.c", "start.c");
    folder.copy("examples/firmware/board.ld", "board.ld");
    let target = target.parse::<Target>().unwrap().c_flags().join(" ");
    let libraries = "-nostartfiles --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections";
    let build = format!("{target} -O2 -Wall -Wextra -pedantic -T board.ld {libraries} start.c {arguments}");
    folder.run("arm-none-eabi-gcc", &build).has_no_warning();
}

#[test]
fn two_objects_share_a_memory_a_table_and_a_global() {
    passes("linking", &[("linking_owner", "owner"), ("linking_user", "user")], "--memory 128K");
}

#[test]
fn vectors_and_memories_of_every_type_reach_c() {
    passes("wide", &[("wide", "app")], "");
}

#[test]
fn the_host_copies_to_and_from_every_kind_of_memory() {
    let modules = [("copies", "app")];
    passes_with("copies", &modules, "--memory 192K", "-DGROWS");
    passes_with("copies", &modules, "--abi direct --guest-stack 4K --memory 8K", "-DDIRECT -DCUT -ffreestanding");
    passes_on_linux("copies", &modules, "--bounds guard", "-DGROWS");
}

#[test]
fn the_direct_abi_is_plain_c() {
    passes("direct", &[("direct", "app")], "--abi direct");
}

#[test]
fn fuel_is_exact_and_a_guest_can_be_stopped() {
    passes("fuel", &[("fuel", "app")], "--fuel");
}

#[test]
fn fuel_is_the_same_under_the_direct_abi_and_with_debug_information() {
    passes_with("fuel", &[("fuel", "app")], "--fuel --abi direct", "-DDIRECT -Wno-clobbered");
    passes("fuel", &[("fuel", "app")], "--fuel -g");
}

#[test]
fn fuel_bounds_copies_and_calls_through_a_shared_table() {
    let folder = with_modules(&[("lending", "app"), ("lending", "unmetered")]);
    passes_on(&ALL_THREE, &folder, "lending", &[("app", "--fuel"), ("unmetered", "")], "");
    passes_on(&["cortex-m4f"], &folder, "lending", &[("app", "--fuel -g"), ("unmetered", "")], "");
}

#[test]
fn a_trap_under_the_direct_abi_settles_the_loans_that_it_ends() {
    let (folder, module) = (Folder::new(), std::fs::read_to_string(repository("tests/c/lending.wat")).unwrap());
    for name in ["a", "b"] {
        folder.write(&format!("{name}.wat"), module.replace("(export \"", &format!("(export \"{name}_")));
    }
    let flags = "--abi direct --fuel";
    passes_on(&ALL_THREE, &folder, "direct_lending", &[("a", flags), ("b", flags)], "");
}

#[test]
fn init_runs_the_constructors_once_and_starts_a_live_instance_afresh() {
    passes("life", &[("life", "app")], "--fuel=1000");
}

#[test]
fn the_stack_figure_covers_an_imports_call_of_a_bounded_export() {
    let loads: String = (0..200).map(|index| format!("(i64.load offset={} (local.get 0))", 8 * index)).collect();
    let folds = "i64.xor ".repeat(200);
    let module = format!(
        r#"(module (import "host" "back" (func $back (param i32) (result i32))) (memory 1)
          (func $wide (param i32) (result i32) {loads} (call $back (local.get 0)) i64.extend_i32_u {folds} i32.wrap_i64)
          (func (export "leaf") (param i32) (result i32)
            {loads} (i64.store (i32.const 0) (i64.const 0)) (i64.const 1) {folds} i32.wrap_i64)
          (func $down (export "go") (param i32) (result i32)
            (if (result i32) (local.get 0)
              (then (i32.mul (call $down (i32.sub (local.get 0) (i32.const 1))) (i32.const 3)))
              (else (call $wide (i32.load (i32.const 0)))))))"#
    );
    passes_on(&ALL_THREE, &Folder::with("app.wat", module), "bounded_reentry", &[("app", "--stack-limit 8K")], "");
}

#[test]
fn reentry_shares_the_stack_budget() {
    passes("reentry", &[("reentry", "app")], "--stack-limit 8K");
}

#[test]
fn nested_traps_lose_no_frame_and_cannot_take_the_guests_stack_out_of_its_memory() {
    passes("guest_frames", &[("guest_frames", "app")], "");
    passes_with("guest_frames", &[("guest_frames", "app")], "--trap-stack keep", "-DKEEP");
}

#[test]
fn the_example_firmwares_run() {
    ["examples/firmware", "examples/riscv-firmware"].into_iter().for_each(example_runs);
}

fn example_runs(example: &str) {
    let folder = Folder::new();
    let mut make = folder.command("timeout", "120 make --silent --no-print-directory run -C");
    make.arg(repository(example)).env("PLANISH", PLANISH).env("BUILD", folder.path("build"));
    run(&mut make).prints(
        "guest: hello from WebAssembly\n\
         mean of 4: 100\n\
         mean of 0: trap: integer divide by zero\n\
         mean of 100000: trap: out of bounds memory access\n\
         mean of 8: 50\n",
    );
}
