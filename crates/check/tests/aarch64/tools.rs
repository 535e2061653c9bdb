//! Runs the cross compiler and QEMU.

use std::fs;

use crate::case::{Case, Found};
use crate::common::tools::{assert_success, run, succeed};

/// Semicolons separate the instructions.
pub fn assemble(source: &str) -> Vec<u32> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code.s"), format!("{source}\n")).unwrap();
    succeed(folder.path(), "aarch64-linux-gnu-as -march=armv8.8-a+sve+sme+memtag code.s -o code.o");
    succeed(folder.path(), "aarch64-linux-gnu-objcopy -O binary -j .text code.o code");
    fs::read(folder.path().join("code")).unwrap().as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

pub fn run_on_qemu(cases: &[Case]) -> Vec<Found> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("harness.c"), include_str!("harness.c")).unwrap();
    fs::write(path("in"), cases.iter().flat_map(Case::bytes).collect::<Vec<u8>>()).unwrap();
    succeed(folder.path(), "aarch64-linux-gnu-gcc -O1 -static harness.c -o harness");
    // The latest architecture leaves the fewest encodings undefined. SVE would change the signal frame.
    let qemu = "timeout 120 qemu-aarch64 -cpu max,sve=off,sme=off harness";
    let output = run(folder.path(), qemu, fs::File::open(path("in")).unwrap().into());
    assert_success(qemu, &output);
    assert_eq!(output.stdout.len(), cases.len() * Found::BYTES);
    output.stdout.chunks(Found::BYTES).map(Found::new).collect()
}
