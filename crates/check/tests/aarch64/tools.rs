//! Runs the cross compiler and QEMU.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::case::{Case, Found};

fn run(folder: &Path, command: &str, input: Stdio) -> Vec<u8> {
    let words: Vec<&str> = command.split_whitespace().collect();
    let output = Command::new(words[0]).args(&words[1..]).current_dir(folder).stdin(input).output();
    let output = output.unwrap_or_else(|error| panic!("{}: {error}; ./test installs the tools", words[0]));
    assert!(output.status.success(), "{command}: {}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Semicolons separate the instructions.
pub fn assemble(source: &str) -> Vec<u32> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code.s"), format!("{source}\n")).unwrap();
    run(folder.path(), "aarch64-linux-gnu-as -march=armv8.8-a+sve+sme+memtag code.s -o code.o", Stdio::null());
    run(folder.path(), "aarch64-linux-gnu-objcopy -O binary -j .text code.o code", Stdio::null());
    fs::read(folder.path().join("code")).unwrap().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

pub fn run_on_qemu(cases: &[Case]) -> Vec<Found> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("harness.c"), include_str!("harness.c")).unwrap();
    fs::write(path("in"), cases.iter().flat_map(Case::bytes).collect::<Vec<u8>>()).unwrap();
    run(folder.path(), "aarch64-linux-gnu-gcc -O1 -static harness.c -o harness", Stdio::null());
    // The latest architecture leaves the fewest encodings undefined. SVE would change the signal frame.
    let qemu = "timeout 120 qemu-aarch64 -cpu max,sve=off,sme=off harness";
    let output = run(folder.path(), qemu, fs::File::open(path("in")).unwrap().into());
    assert_eq!(output.len(), cases.len() * Found::BYTES);
    output.chunks(Found::BYTES).map(Found::new).collect()
}
