//! Runs the assembler and QEMU.

use std::fs;
use std::process::Stdio;

use crate::case::Case;
use crate::code::ARENA;
use crate::common::tools::{assert_success, run, succeed};
use crate::snapshot::{Snapshot, WORDS};

const GCC: &str = "arm-none-eabi-gcc -mcpu=cortex-m7 -mfloat-abi=hard -nostdlib -Wl,-Ttext=0,--entry=0 code.s -o image";
const QEMU: &str = "timeout 120 qemu-system-arm -M mps2-an500 -display none -serial none -monitor none -nic none \
                    -semihosting-config enable=on,target=native -kernel image";

fn link(source: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("code.s"), source).unwrap();
    succeed(folder.path(), GCC);
    folder
}

pub fn assemble(source: &str) -> Vec<u8> {
    let folder = link(source);
    succeed(folder.path(), "arm-none-eabi-objcopy -O binary image code");
    fs::read(folder.path().join("code")).unwrap()
}

/// The snapshot that each case leaves. Panics if one faults.
pub fn run_on_qemu(cases: &[Case]) -> Vec<Snapshot> {
    let folder = link(include_str!("harness.s"));
    let mut input = Vec::new();
    for case in cases {
        let code = &case.after.harness.code.0;
        let pairs = code.iter().flat_map(|(offset, &half)| [ARENA + offset, half.into()]);
        let words = case.before.into_iter().chain([8 * code.len() as u32]).chain(pairs);
        words.for_each(|word| input.extend(word.to_le_bytes()));
    }
    fs::write(folder.path().join("in"), input).unwrap();
    let output = run(folder.path(), QEMU, Stdio::null());
    let errors = String::from_utf8_lossy(&output.stderr);
    let bytes = fs::read(folder.path().join("out")).unwrap_or_else(|_| panic!("QEMU did not start: {errors}"));
    let snapshot = |bytes: &[u8]| std::array::from_fn(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
    let found: Vec<Snapshot> = bytes.chunks_exact(4 * WORDS).map(snapshot).collect();
    if let Some(case) = cases.get(found.len()) {
        panic!("a fault, or a branch to elsewhere, in {case}\n{}: {errors}", output.status);
    }
    assert_success(QEMU, &output);
    found
}
