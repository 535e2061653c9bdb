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

/// Runs a guest in `size` bytes, and gives the least in which it runs.
fn least_ram(folder: &Folder, size: &str, call: &str, output: &str) -> u32 {
    let run = |size: &str| folder.planish(&format!("run app.wasm -t cortex-m4f --sparse {size} {call}"));
    let least = number_after(run(size).prints(output), "the instance used ");
    run(&least.to_string()).prints(output);
    run(&(least - 1).to_string()).exits(134).says("trap: out of memory").says("raise --sparse");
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
