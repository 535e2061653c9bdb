//! C programs from Csmith, compiled by clang at some level. The one export gives a checksum of all their globals.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::{Call, Program};

pub const FUEL: u64 = 10_000_000;

pub fn generate(rng: &mut Rng) -> Result<Program> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("csmith.h"), include_str!("../c/csmith.h"))?;
    // Otherwise Csmith takes the host's sizes.
    fs::write(folder.join("platform.info"), "integer size = 4\npointer size = 4\n")?;
    let (seed, functions) = (rng.u32(..), rng.u32(2..=8));
    let style =
        choose(rng, &["", "--no-volatiles", "--no-volatiles --inline-function", "--no-volatiles --no-pointers"]);
    run(folder, "csmith", &format!("--seed {seed} --max-funcs {functions} {style} --no-argc --concise -o program.c"))?;

    let level = choose(rng, &["-O0", "-O1", "-O1 -fno-inline", "-O2", "-O2 -fno-inline", "-O3", "-Os", "-Oz"]);
    let features = choose(rng, &["-mcpu=mvp", "", "-mbulk-memory"]);
    run(folder, "clang-19", &format!("--target=wasm32-wasi -ffreestanding -w {level} {features} -c program.c"))?;
    let layout = choose(rng, &["", "--stack-first"]);
    run(folder, "wasm-ld-19", &format!("--no-entry --threads=1 {layout} program.o -o program.wasm"))?;

    // The second call starts from what the first has left in the globals.
    let calls = vec![Call { export: "checksum".to_owned(), arguments: Vec::new() }; 2];
    let wasm = fs::read(folder.join("program.wasm"))?;
    Ok(Program { text: wasmprinter::print_bytes(&wasm)?, wasm, calls })
}

fn choose(rng: &mut Rng, flags: &[&'static str]) -> &'static str {
    flags[rng.usize(..flags.len())]
}

fn run(folder: &Path, tool: &str, arguments: &str) -> Result<()> {
    let output = Command::new(tool).args(arguments.split_whitespace()).current_dir(folder).output();
    let output = output.with_context(|| format!("cannot start {tool}; ./test installs the tools"))?;
    ensure!(output.status.success(), "{tool} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
