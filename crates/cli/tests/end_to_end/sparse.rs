//! `--sparse`: stock guests in a few KiB, and what the host sees. The tutorial has the Rust guest and the C one.

use planish_bench::cache::Cache;
use planish_bench::host::{Call, command};

use crate::c_programs::{passes_on, with_modules};
use crate::support::{Folder, LEVELS, Ran, run};

const ZIG: &str = "ziglang==0.15.2";

/// The number that follows some text.
fn number_after(ran: &Ran, text: &str) -> u32 {
    let rest = ran.says(text).stderr.split_once(text).unwrap().1;
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

/// Runs a guest in `size` bytes, and gives how many it used. Those must be enough, and nearly all be needed: a full
/// instance can still write to the granule that ends each run.
fn least_ram(folder: &Folder, size: &str, call: &str, output: &str) -> u32 {
    let run = |size: &str| folder.planish(&format!("run app.wasm -t cortex-m4f --sparse {size} {call}"));
    let least = number_after(run(size).prints(output), "the instance used ");
    run(&least.to_string()).prints(output);
    run(&(least - 513).to_string()).exits(134).says("trap: out of memory").says("raise --sparse");
    least
}

#[test]
fn the_host_sees_a_plain_memory_that_can_run_out() {
    passes_on(&["cortex-m4f"], &with_modules(&[("sparse", "app")]), "sparse", &[("app", "--sparse 8K --fuel")], "");
}

#[test]
fn loops_over_constants_take_little_ram_and_about_the_same_cycles() {
    let mut rng = fastrand::Rng::with_seed(1);
    let weights: String = (0..200 << 10).map(|_| format!("{},", rng.i8(..))).collect();
    let remainder = |byte: u32| (0..8).fold(byte, |crc, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1)));
    let crc: String = (0..256).map(|byte| format!("{}u,", remainder(byte))).collect();
    let tables = format!("static const int8_t WEIGHTS[] = {{{weights}}};\nstatic const uint32_t CRC[] = {{{crc}}};");
    let folder = Folder::with("tables.h", tables);
    folder.copy("tests/guests/tables.c", "app.c");
    folder.run("gcc", "-w app.c -o native").exits(0);
    let native = folder.run("timeout", "60 ./native");
    folder.run("clang-19", "--target=wasm32 -O2 -c app.c -o guest.o").has_no_warning();
    folder.run("wasm-ld-19", "--no-entry guest.o -o app.wasm").has_no_warning();

    let results = Vec::from_iter(native.exits(0).stdout.split_inclusive('\n'));
    for (at, export) in ["infer", "crc32", "base64"].into_iter().enumerate() {
        let (call, result) = (format!("--invoke {export} -- 7"), results[at]);
        let least = least_ram(&folder, "4K", &call, result);
        let cycles = |flags: &str, counts: fn(&str) -> bool| -> f64 {
            let ran = folder.planish(&format!("run app.wasm -t cortex-m4f --profile {flags} {call}"));
            let rows = ran.prints(result).stderr.lines().map(|line| Vec::from_iter(line.split_whitespace()));
            rows.filter(|row| row.len() == 4 && counts(row[3])).filter_map(|row| row[0].parse::<f64>().ok()).sum()
        };
        // A flat instance's start, which copies the weights, is left out.
        let flat = cycles("", |function| function.starts_with("app") && function != "app_init");
        let sparse = cycles("--sparse 4K", |function| function != "total");
        println!("{export}: {least} bytes, {sparse} modelled cycles against {flat}, {:.3} times", sparse / flat);
        assert!((0.5..=1.15).contains(&(sparse / flat)), "{export}");
    }
}

#[test]
fn a_stock_zig_guest_runs_in_8k() {
    let cache = Cache::of_user().unwrap().for_downloads();
    let install = |folder: &_| command(&format!("python3 -m pip install --no-deps {ZIG} --target")).arg(folder).call();
    let zig = cache.entry("zig", ZIG, |folder| install(&folder.join("package")).map(drop)).unwrap();
    let folder = Folder::new();
    folder.copy("tests/guests/list.zig", "app.zig");
    let flags =
        "build-exe app.zig -target wasm32-freestanding -fno-entry -rdynamic -OReleaseSmall --global-cache-dir .";
    folder.run(zig.join("package/ziglang/zig").to_str().unwrap(), flags).exits(0);
    println!("{} bytes", least_ram(&folder, "8K", "--invoke squares -- 10", "385\n"));
}

#[test]
fn wasi_reads_and_writes_across_the_parts() {
    let source = r#"#include <stdio.h>
        #include <unistd.h>
        static char zeros[5000], buffer[60000];
        int main(int count, char **words) {
            write(1, "from flash\n", 11);
            zeros[2500] = '!';
            write(1, zeros, sizeof zeros);
            for (int length; (length = read(0, buffer, sizeof buffer)) > 0;) write(1, buffer, length);
            puts(words[count - 1]);
            return getentropy(buffer + 200, 256) ? 1 : 3;
        }"#;
    let (input, word) = ("0123456789".repeat(70), "word".repeat(100));
    let folder = Folder::with("app.c", source);
    folder.write("input", &input);
    folder.run("clang-19", "--target=wasm32-wasi -O2 app.c -o app.wasm").exits(0);
    let expected = format!("from flash\n{}!{}{input}{word}\n", "\0".repeat(2500), "\0".repeat(2499));
    for level in LEVELS {
        let arguments = format!("run app.wasm -t cortex-m3 {level} --sparse 8K -- {word}");
        let input = std::fs::File::open(folder.path("input")).unwrap();
        let ran = run(folder.command(crate::support::PLANISH, &arguments).stdin(input));
        ran.exits(3).says("the instance used ").check(ran.stdout == expected, "all of the output");
    }
}

#[test]
fn what_cannot_be_sparse_is_refused() {
    let refusals = [
        ("(memory 1)", "-t x86_64-linux --sparse 8K", "is for the bare-metal targets"),
        ("(memory 1)", "-t cortex-m3 --sparse 8K --memory 8K", "excludes --memory"),
        ("(memory 1)", "-t cortex-m3 --sparse 8K --guest-stack 4K", "excludes --guest-stack"),
        ("(memory 1)", "-t cortex-m3 --sparse 8K --bounds none", "excludes --bounds none"),
        ("(memory 1)", "-t cortex-m3 --sparse 2000M", "at most 1 GiB"),
        ("(memory 1)", "-t cortex-m3 --sparse 0", "takes at least"),
        ("(memory 32768)", "-t cortex-m3 --sparse 8K", "under 2 GiB"),
        ("(memory 1) (memory 1)", "-t cortex-m3 --sparse 8K", "this one has 2"),
        ("(import \"host\" \"memory\" (memory 1))", "-t cortex-m3 --sparse 8K", "imports its memory"),
    ];
    for (fields, flags, why) in refusals {
        let folder = Folder::with("app.wat", format!("(module {fields})"));
        folder.planish(&format!("compile app.wat {flags}")).says("error: ").says(why);
        assert_eq!(folder.listing(), "app.wat");
    }
}

/// The first load's call of the runtime is removed late, which leaves only its look at the window on flash.
#[test]
fn a_constant_is_read_anew_after_a_call_has_written_it() {
    let set = |from: usize, value: &dyn Fn(usize) -> String| -> String {
        (from..6).map(|at| format!("(local.set $c{at} {})", value(at))).collect()
    };
    let each = |text: &dyn Fn(usize) -> String| -> String { (0..6).map(text).collect() };
    let locals = each(&|at| format!("(local $c{at} i32)"));
    let blocks = each(&|at| format!("(block $join{}", 5 - at));
    let exits = each(&|at| {
        let values = set(at, &|it| format!("(i32.xor (local.get $y) (i32.const {}))", 1 + it + 32 * at));
        format!("(if (i32.and (local.get $y) (i32.const {})) (then {values} (br $join{at})))", 1 << at)
    });
    let constants = set(0, &|at| format!("(i32.const {})", u8::from(at < 5)));
    let joins = each(&|at| format!(") (br_if $out (i32.eqz (local.get $c{at})))"));
    let too_long_to_inline =
        "(global.set $g (i32.mul (i32.rotl (global.get $g) (local.get $n)) (local.get $p)))".repeat(150);
    let script = format!(
        r#"(module (memory 1) (data (i32.const 1024) "{}") (global $g (export "g") (mut i32) (i32.const 0))
          (func $set (export "set") (param $p i32) (param $n i32) {too_long_to_inline} (i32.store8 (local.get $p) (i32.const 7)))
          (func (export "get") (param $i i32) (result i32) (i32.load8_u offset=1024 (local.get $i)))
          (func (export "f") (param $i i32) (param $p i32) (param $n i32) (param $y i32) (result i32)
            (local $x i32) (local $flag i32) {locals}
            (local.set $x (i32.load8_u offset=1024 (local.get $i)))
            (block $out (block $keep
              (if (i32.lt_s (local.get $y) (i32.const 0)) (then (local.set $flag (local.get $y)) (br $keep)))
              {blocks} {exits} {constants} (local.set $flag (local.get $x)) {joins})
              (global.set $g (local.get $flag)))
            (call $set (local.get $p) (local.get $n))
            (i32.load8_u offset=1024 (local.get $i))))
        (assert_return (invoke "get" (i32.const 0)) (i32.const 97))
        (assert_return (invoke "f" (i32.const 0) (i32.const 1024) (i32.const 1) (i32.const 0)) (i32.const 7))"#,
        "a".repeat(2048)
    );
    Folder::with("app.wast", script).planish("wast app.wast -t cortex-m4f -O2 --sparse 8K").exits(0);
}

#[test]
fn a_full_instance_takes_the_writes_that_need_no_ram() {
    let script = r#"
        (module $app (memory 1) (data (i32.const 4096) "a") (data (i32.const 4300) "\00\00b")
          (func (export "store") (param i32 i32) (i32.store (local.get 0) (local.get 1)))
          (func (export "field") (param i32 i32) (i32.store offset=200 (local.get 0) (local.get 1)))
          (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))
          (func (export "zero") (param i32 i32) (memory.fill (local.get 0) (i32.const 0) (local.get 1))))
        (assert_return (invoke "store" (i32.const 1124) (i32.const 1)))
        (assert_trap (invoke "store" (i32.const 9000) (i32.const 1)) "out of memory")
        (assert_return (invoke "store" (i32.const 1324) (i32.const 2)))
        (assert_return (invoke "load" (i32.const 1324)) (i32.const 2))
        (assert_return (invoke "field" (i32.const 824) (i32.const 3)))
        (assert_return (invoke "load" (i32.const 1024)) (i32.const 3))
        (assert_return (invoke "zero" (i32.const 4097) (i32.const 205)))
        (assert_trap (invoke "zero" (i32.const 4097) (i32.const 206)) "out of memory")
        (assert_return (invoke "load" (i32.const 4302)) (i32.const 98))"#;
    let folder = Folder::with("app.wast", script);
    for level in LEVELS {
        folder.planish(&format!("wast app.wast -t cortex-m4f {level} --sparse 1100")).exits(0);
    }
}

#[test]
fn fuel_bounds_the_pieces_of_a_write() {
    let module = r#"(module (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 100) (data (i32.const 0) "\00\00\01\00\00\00\10\00")
        (func (export "_start") (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16)))))"#;
    let ran = Folder::with("app.wat", module).planish("run app.wat -t cortex-m4f --sparse 8K --fuel=10");
    ran.says("out of fuel").check(ran.stdout.len() < 1000, "a few pieces");
}
