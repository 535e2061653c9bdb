//! What is the Cortex-M0's and the M23's own: their instructions, their short reach, and C programs on the micro:bit.

use object::{Object, ObjectSection};
use planish::Target;

use crate::c_programs::{passes_on, with_modules};
use crate::suites::passes_the_cases;
use crate::support::{Folder, LEVELS};

const CORES: [&str; 2] = ["cortex-m0", "cortex-m23"];

/// With as much flash and RAM as `examples/firmware/board.ld` asks for. It faults on any misaligned access.
pub const MICRO_BIT: &str = "microbit -global nrf51-soc.sram-size=4194304 -global nrf51-soc.flash-size=4194304";

#[test]
fn cases_under_each_option() {
    passes_the_cases("-t cortex-m0 -O0 --abi direct --fuel");
    passes_the_cases("-t cortex-m0 -Os --sparse 256K");
    passes_the_cases("-t cortex-m0 -Os --images --suspend --fuel");
    passes_the_cases("-t cortex-m23 -Os -g");
    passes_the_cases("-t cortex-m23 -Os");
}

#[test]
fn the_c_programs_run_on_the_micro_bit() {
    let programs = [
        ("wide", "", ""),
        ("fuel", "--fuel", ""),
        ("sparse", "--sparse 8K --fuel", ""),
        ("suspend_wasi", "--suspend --wasi", ""),
    ];
    for (program, flags, c_flags) in programs {
        passes_on(&["cortex-m0"], &with_modules(&[(program, "app")]), program, &[("app", flags)], c_flags);
    }
}

/// So many steps, each with two literals and a bounds check.
fn steps(count: u32) -> String {
    let step = |at: u32| {
        let (factor, term) = (0x123_4567 + 2 * at, 0x765_4321 + at);
        format!(
            "(local.set 1 (i32.add (i32.mul (local.get 1) (i32.const {factor})) (i32.const {term})))
             (i32.store8 (i32.add (local.get 2) (i32.const {at})) (local.get 1))"
        )
    };
    (0..count).map(step).collect()
}

fn after_steps(count: u32, first: u32) -> u32 {
    (0..count).fold(first, |sum, at| sum.wrapping_mul(0x123_4567 + 2 * at).wrapping_add(0x765_4321 + at))
}

/// Each case of a switch in a loop has so many steps. They cross the reach of each branch, of literals, and of a table's bytes.
const CASE_STEPS: [u32; 6] = [1, 9, 14, 60, 130, 400];

fn far_module() -> String {
    let cases = CASE_STEPS.map(|count| format!("end {} br $done", steps(count))).join(" ");
    format!(
        r#"(module (memory 1)
            (func $last (param i32) (result i32) (i32.add (local.get 0) (i32.load8_u (i32.const 60000))))
            (func (export "f") (param i32 i32 i32 i32) (result i32)
              loop $again block $done {} local.get 0 br_table 0 1 2 3 4 5 $done {cases} end
                (br_if $again (local.tee 3 (i32.sub (local.get 3) (i32.const 1))))
              end
              (return_call $last (local.get 1))))"#,
        "block ".repeat(CASE_STEPS.len()),
    )
}

#[test]
fn branches_literals_and_tables_reach() {
    let mut script = far_module();
    for (case, count) in CASE_STEPS.into_iter().chain([0]).enumerate() {
        let call =
            |address| format!(r#"(invoke "f" (i32.const {case}) (i32.const 5) (i32.const {address}) (i32.const 2))"#);
        script += &format!("(assert_return {} (i32.const {}))", call(0), after_steps(count, after_steps(count, 5)));
        if count > 0 {
            script += &format!(r#"(assert_trap {} "out of bounds memory access")"#, call(65537 - count));
        }
    }
    let folder = Folder::with("far.wast", script);
    for (core, level) in CORES.into_iter().flat_map(|core| LEVELS.map(|level| (core, level))) {
        folder.planish(&format!("wast far.wast -t {core} {level}")).counts(2 * CASE_STEPS.len() + 1, 0, 0);
    }
}

/// Links the object alone, with every symbol that it lacks at one address.
fn linked_code(folder: &Folder, object: &str) -> Vec<u8> {
    folder.run("arm-none-eabi-ld", &format!("{object} -e 0 --defsym app_import_env_tick=0x1001 -o linked")).exits(0);
    object::File::parse(&*folder.read("linked")).unwrap().section_by_name(".text").unwrap().data().unwrap().to_vec()
}

/// QEMU runs the M23's code on an M33, so only an assembler can tell that it has no instruction which the M23 lacks.
#[test]
fn assemblers_for_that_very_core_make_the_same_code_of_the_listing() {
    let folder = Folder::with("far.wat", far_module());
    folder.copy("tests/everything.wat", "everything.wat");
    folder.write("accessors.wat", crate::accessors::module(""));
    let builds = [
        ("far", "-O2"),
        ("accessors", "-Os"),
        ("everything", "-O0"),
        ("everything", "-Os --fuel --suspend"),
        ("everything", "-O2"),
    ];
    for (core, (module, flags)) in CORES.into_iter().flat_map(|core| builds.map(|build| (core, build))) {
        let compile = format!("compile {module}.wat --name app --memory 128K -t {core} {flags}");
        folder.planish(&format!("{compile} -o app.o")).exits(0);
        folder.planish(&format!("{compile} --emit asm -o app.s")).exits(0);
        let c_flags = core.parse::<Target>().unwrap().c_flags().join(" ");
        for (assembler, own) in [("arm-none-eabi-gcc", ""), ("clang-19", "--target=arm-none-eabi")] {
            folder.run(assembler, &format!("{own} {c_flags} -c app.s -o again.o")).exits(0);
            let [ours, again] = ["app.o", "again.o"].map(|object| linked_code(&folder, object));
            // The GNU assembler pads the section to a word.
            assert!(again.starts_with(&ours) && again.len() <= ours.len() + 2, "{assembler}: {compile}");
        }
    }
}

#[test]
fn report_run_and_firmware_serve_both_cores() {
    let folder = Folder::with(
        "app.wat",
        r#"(module (memory 1) (data (i32.const 1) "\2a")
             (func (export "get") (param i32) (result i32) (i32.load (local.get 0))))"#,
    );
    for (core, board) in CORES.into_iter().zip([MICRO_BIT, "mps2-an505"]) {
        let report = folder.planish(&format!("report app.wat -t {core} -Os --json"));
        let report: serde_json::Value = serde_json::from_str(&report.has_no_warning().stdout).unwrap();
        let summary = format!("{} bytes of flash", report["flash"]["total"]);
        folder.planish(&format!("compile app.wat -t {core} -Os")).exits(0).says(&summary);
        assert_eq!(report["bounds_checks"]["kept"], 1);

        let run = |flags| folder.planish(&format!("run app.wat -t {core} -Os --invoke get {flags}"));
        run("--profile -- 1").prints("42\n").says("modelled cycles").says("planish.checked_load32");
        run("-- 65533").exits(134).says("trap: out of bounds memory access");
        folder.planish(&format!("compile app.wat -t {core} --emit firmware --invoke get -- 1")).exits(0);
        folder.boot(board, "app.elf").exits(42);
    }
}

/// They are saved by way of low registers, which the call frame information could not describe.
#[test]
fn code_for_a_debugger_leaves_the_hosts_high_registers_in_place() {
    let folder = Folder::with("app.wat", crate::accessors::module(""));
    for (flags, is_used) in [("-O2", true), ("-O2 -g", false), ("-Os -g", false)] {
        let listing = folder.planish(&format!("compile app.wat -t cortex-m0 --fuel {flags} --emit asm -o -"));
        assert_eq!(["r8", "r10"].map(|name| listing.exits(0).stdout.contains(&format!(" {name},"))), [is_used; 2]);
    }
}

#[test]
fn verify_says_that_it_serves_only_thumb2() {
    let folder = Folder::with("app.wat", "(module (func (export \"f\")))");
    folder.planish("compile app.wat -t cortex-m0").exits(0);
    folder.planish("verify app.wat app.o").exits(1).says("serves only Thumb-2");
}

/// Only `get` compares with the limit register, and only its entry sets that.
#[test]
fn the_check_refuses_another_limit_and_altered_millicode() {
    let get = "(func $get (param i32) (result i32) (i32.load (i32.load (i32.load (local.get 0)))))";
    let entry = r#"(func (export "f") (param i32) (result i32) (call $get (call $get (local.get 0))))"#;
    let folder = Folder::with("app.wat", format!("(module (memory 1) {get} {entry})"));
    folder.planish("compile app.wat -t cortex-m0 --disable-pass inline").exits(0);
    folder.planish("check app.o").exits(0);
    let object = folder.read("app.o");
    let (start, length) =
        object::File::parse(&*object).unwrap().section_by_name(".text").unwrap().file_range().unwrap();
    // The limit as `movs r4, #255; lsls r4, #8` with a shift of 9, and `ldrb r0, [r0, #3]; lsls r0, #24` with an offset of 4.
    for (old, new) in [([0xff, 0x24, 0x24, 2], [0xff, 0x24, 0x64, 2]), ([0xc0, 0x78, 0, 6], [0x00, 0x79, 0, 6])] {
        let mut forged = object.clone();
        let code = &mut forged[start as usize..][..length as usize];
        let at = code.windows(4).position(|bytes| bytes == old).unwrap();
        code[at..][..4].copy_from_slice(&new);
        folder.write("forged.o", forged);
        folder.planish("check forged.o").exits(1).says("isolated");
    }
}
