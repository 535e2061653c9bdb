//! `-g`, the place of a trap, and the origins in a listing. gdb and addr2line read what is written.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use crate::c_programs::link_firmware;
use crate::riscv;
use crate::support::{Folder, LEVELS, Ran, repository, run};

const GUEST: &str = "tests/guests/average.c";
const TARGETS: [&str; 4] = ["cortex-m4f", "rv32imc", "aarch64-linux", "x86_64-linux"];

/// The guest's line that ends in this comment, as `average.c:N`.
fn line(comment: &str) -> String {
    let source = fs::read_to_string(repository(GUEST)).unwrap();
    format!("average.c:{}", 1 + source.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap())
}

/// A folder with the guest as `app.wasm`, and its host as `main.c`.
fn with_guest(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.copy(GUEST, "average.c");
    folder.copy("tests/c/debugged.c", "main.c");
    folder.run("clang-19", &format!("--target=wasm32 {flags} -c average.c -o guest.o")).has_no_warning();
    folder.run("wasm-ld-19", "--no-entry guest.o -o app.wasm").has_no_warning();
    folder
}

/// Makes `a.out`, at a fixed address.
fn build(folder: &Folder, target: &str, level: &str) {
    folder.planish(&format!("compile app.wasm -t {target} -g {level}")).exits(0);
    folder.copy("tests/c/check.h", "check.h");
    match target {
        "cortex-m4f" => link_firmware(folder, "-g main.c app.o"),
        "rv32imc" => riscv::link_firmware(folder, target, "-g main.c app.o"),
        _ => folder.cc(target, "-g -static main.c app.o"),
    }
}

/// Runs gdb on `a.out` under QEMU, which stops before the first instruction.
fn gdb(folder: &Folder, target: &str, commands: &[&str]) -> Ran {
    let board = if target == "rv32imc" { "riscv32 -M virt -bios none" } else { "arm -M mps2-an386" };
    let board = format!(
        "qemu-system-{board} -display none -serial none -monitor none -S -gdb stdio \
         -semihosting-config enable=on,target=gdb -kernel a.out"
    );
    let mut process = target.ends_with("-linux").then(|| {
        let _ = fs::remove_file(folder.path("socket"));
        let qemu = format!("qemu-{}", target.trim_end_matches("-linux"));
        let process =
            folder.command(&qemu, "-g socket a.out").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        assert!((0..6000).any(|_| (sleep(Duration::from_millis(10)), folder.path("socket").exists()).1));
        process
    });
    let remote =
        if process.is_some() { "target remote socket".to_owned() } else { format!("target remote | exec {board}") };
    let mut gdb = folder.command("timeout", "120 gdb-multiarch -nx -batch a.out");
    for command in [remote.as_str()].iter().chain(commands).chain(&["kill"]) {
        gdb.args(["-ex", command]);
    }
    let ran = run(&mut gdb);
    process.iter_mut().for_each(|process| _ = (process.kill(), process.wait()));
    ran
}

/// Each frame that gdb printed, as its function and the end of its file's name with the line.
fn frames(ran: &Ran) -> Vec<String> {
    let frame = |line: &str| {
        let (call, rest) = line.strip_prefix('#')?.split_once(" (")?;
        let place = rest.rsplit_once(" at ").map_or("", |(_, place)| place.rsplit('/').next().unwrap_or(place));
        Some(
            format!("{} {}", call.rsplit(' ').next()?, if place.starts_with("average.c") { place } else { "" })
                .trim_end()
                .to_owned(),
        )
    };
    ran.stdout.lines().filter_map(frame).collect()
}

#[test]
fn gdb_unwinds_through_the_guest_into_the_host() {
    let folder = with_guest("-g -O1");
    let frame = |function: &str, comment| format!("{function} {}", line(comment));
    let guest = [
        frame("sum", "read"),
        frame("descend", "bottom"),
        frame("descend", "recurse"),
        frame("descend", "recurse"),
        frame("average", "total"),
    ];
    let expected = [&guest[..], &["app_call_average", "host_frame", "main"].map(String::from)].concat();
    for (target, level) in TARGETS.into_iter().flat_map(|target| LEVELS.map(|level| (target, level))) {
        build(&folder, target, level);
        let session = gdb(&folder, target, &[&format!("break {}", line("read")), "continue", "backtrace"]);
        session.check(frames(&session) == expected, &format!("the frames {expected:?}"));
    }
}

#[test]
fn gdb_finds_the_host_from_every_instruction() {
    let folder = with_guest("-g -O1");
    folder.write("walk.gdb", "while $pc != $end\nbacktrace -1\nstepi\nend\n");
    for target in TARGETS {
        build(&folder, target, "-O2");
        // From the first instruction of the outermost `descend` until it has returned.
        let start = ["tbreak *'app.descend'", "continue", "up", "set $end = $pc", "down", "source walk.gdb"];
        let session = gdb(&folder, target, &start);
        let outermost: Vec<_> = frames(&session).into_iter().skip(1).filter(|frame| frame != "main").collect();
        session.check(frames(&session).len() > 50 && outermost.len() == 1, "`main` from each instruction");
    }
}

#[test]
fn gdb_steps_through_the_guests_lines_and_stops_at_a_trap() {
    let folder = with_guest("-g -O0");
    let source = fs::read_to_string(repository(GUEST)).unwrap();
    for target in TARGETS {
        build(&folder, target, "-O0");
        let steps = ["tbreak average", "continue", "step", "next", "next", "next"];
        let session = gdb(&folder, target, &[&steps[..], &["break app_trapped", "continue", "backtrace 3"]].concat());
        let shown = ["total", "keep", "bottom", "recurse"].map(|comment| {
            session.stdout.find(source.lines().find(|line| line.ends_with(&format!("/* {comment} */"))).unwrap())
        });
        session.check(shown[0].is_some() && shown.is_sorted(), "four lines, in order");
        let expected =
            ["app_trapped".to_owned(), format!("ratio {}", line("divide")), format!("average {}", line("ratio"))];
        session.check(frames(&session) == expected, &format!("the frames {expected:?}"));
    }
}

#[test]
fn the_host_reads_the_address_of_a_trap() {
    let folder = with_guest("-g -O2");
    for (target, level) in TARGETS.into_iter().flat_map(|target| LEVELS.map(|level| (target, level))) {
        build(&folder, target, level);
        let ran = match target {
            "cortex-m4f" => folder.boot("mps2-an386", "a.out"),
            "rv32imc" => riscv::boot(&folder, "a.out"),
            _ => folder.launch(target, "./a.out"),
        };
        let places = folder.run("llvm-addr2line-19", &format!("-e a.out {}", ran.exits(0).stdout));
        let found: Vec<_> = places.exits(0).stdout.lines().filter_map(|place| place.rsplit('/').next()).collect();
        assert_eq!(found, [line("divide"), line("read")], "{target} {level}");
        folder.run("llvm-dwarfdump-19", "--verify app.o").exits(0);
    }
}

#[test]
fn run_names_the_function_and_the_line_of_a_trap() {
    let folder = with_guest("-g -O2");
    let traps = [
        ("--invoke average -- 0", "integer divide by zero\n  in ratio at ", "divide"),
        ("--invoke average -- 1000000", "out of bounds memory access\n  in sum at ", "read"),
        ("--invoke dispatch -- 1", "uninitialized element\n  in dispatch at ", "dispatch"),
        ("--invoke pair -- 131072", "out of bounds memory access\n  in pair at ", "first"),
        ("--invoke pair -- 131068", "out of bounds memory access\n  in pair at ", "second"),
        ("--abi direct --invoke average -- 0", "integer divide by zero\n  in ratio at ", "divide"),
    ];
    for (target, (call, start, comment)) in TARGETS.into_iter().flat_map(|target| traps.map(|trap| (target, trap))) {
        let ran = folder.planish(&format!("run app.wasm -t {target} {call}"));
        let place = ran.exits(134).says(&format!("trap: {start}")).stderr.lines().nth(1).unwrap();
        ran.check(place.contains(&format!("{}:", line(comment))), &line(comment));
    }
    folder.planish("run app.wasm --invoke average -- 0").says("\n  inlined in average at ").says(&line("ratio"));
    folder.planish("run app.wasm --fuel=5000 --invoke spin").exits(134).says("trap: out of fuel\n  in spin at ");
    with_guest("-O2").planish("run app.wasm --invoke average -- 0").exits(134).says("\n  in average at offset 0x");
}

#[test]
fn a_module_in_text_is_its_own_source() {
    let text = "\u{feff}(module\r\n  (func $_ZN3lib4fail17h0123456789abcdefE\r\n    (nop)\r\n    (unreachable))\r\n  (start 0))";
    let folder = Folder::with("app.wat", text);
    for target in TARGETS {
        folder
            .planish(&format!("run app.wat -t {target}"))
            .exits(134)
            .says("trap: unreachable\n  in lib::fail at app.wat:4\n");
        folder.planish(&format!("compile app.wat -t {target} -g")).exits(0);
        folder.run("llvm-dwarfdump-19", "--debug-line app.o").says("name: \"app.wat\"");
    }
}

#[test]
fn of_two_loads_that_would_trap_the_first_is_named() {
    let loads: String = (0..4).map(|at| format!("(i32.load offset={} (local.get 0))\n", 4 * at)).collect();
    let text =
        format!("(module (memory 1) (func (export \"f\") (param i32) (result i32)\n{loads} i32.add i32.add i32.add))");
    let folder = Folder::with("app.wat", text);
    for (target, level) in TARGETS.into_iter().flat_map(|target| ["-O0", "-O2"].map(|level| (target, level))) {
        folder.planish(&format!("run app.wat -t {target} {level} --invoke f -- 65532")).exits(134).says("app.wat:3\n");
    }
}

#[test]
fn dwarf_that_cannot_be_read_is_refused_only_where_it_is_asked_for() {
    let folder = Folder::with(
        "app.wat",
        r#"(module (func $f unreachable) (start $f) (@custom ".debug_info" "\ff\ff\00\00\04"))"#,
    );
    folder.planish("compile app.wat -t cortex-m3 -g").exits(1).says("DWARF is malformed");
    assert_eq!(folder.listing(), "app.wat");
    folder.planish("compile app.wat -t cortex-m3").exits(0);
    folder.planish("run app.wat").exits(134).says("warning: the module's DWARF is malformed").says("in f at app.wat:1");

    // Each of these entries is an inlined call in the one before it.
    let abbreviations = r"\01\1d\01\00\00\00";
    let info = format!(r"\a7\86\01\00\04\00\00\00\00\00\04{}", r"\01".repeat(100_000));
    folder.write(
        "app.wat",
        format!(r#"(module (@custom ".debug_abbrev" "{abbreviations}") (@custom ".debug_info" "{info}"))"#),
    );
    folder.planish("compile app.wat -t cortex-m3 -g").exits(1).says("nests more than 400");
}

#[test]
fn a_listing_has_names_and_offsets_beside_its_instructions() {
    let folder = with_guest("-O1");
    let disassembly = folder.run("wasm-objdump", "-d app.wasm");
    let division = disassembly.exits(0).stdout.lines().find(|line| line.ends_with("i32.div_s")).unwrap();
    let offset = u32::from_str_radix(division.split(':').next().unwrap().trim(), 16).unwrap();
    for target in TARGETS {
        let listing = folder.planish(&format!("compile app.wasm -t {target} --emit asm -o -"));
        let is_marked = |line: &str| {
            line.contains("div") && !line.contains("trap") && line.ends_with(&format!(" wasm {offset:#x}"))
        };
        listing
            .exits(0)
            .says(" in average\n")
            .says(" in sum\n")
            .check(listing.stdout.lines().any(is_marked), "a marked division");
    }
}
