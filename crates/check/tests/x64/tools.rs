//! Runs the assembler and the harness.

use std::fs;

use crate::case::{Case, EDGE_BYTES, Snapshot};
use crate::common::tools::succeed;

pub const IS_NATIVE: bool = cfg!(all(target_arch = "x86_64", target_os = "linux"));

pub const SIGFPE: u64 = 8;
pub const SIGSEGV: u64 = 11;

/// The bytes of each piece of the text. Bars separate the pieces, and semicolons the instructions in one.
pub fn assemble(text: &str) -> Vec<(&str, Vec<u8>)> {
    let (folder, pieces) = (tempfile::tempdir().unwrap(), text.split('|').map(str::trim));
    let body: String = pieces.clone().map(|piece| format!(".byte 9f - 8f\n8: {piece}\n9:\n")).collect();
    fs::write(folder.path().join("code.s"), format!(".intel_syntax noprefix\n{body}")).unwrap();
    succeed(folder.path(), "x86_64-linux-gnu-gcc -c code.s");
    succeed(folder.path(), "x86_64-linux-gnu-objcopy -O binary -j .text code.o code");
    let mut bytes = fs::read(folder.path().join("code")).unwrap().into_iter();
    let mut next = || bytes.next().map(|length| bytes.by_ref().take(length.into()).collect()).unwrap();
    pieces.map(|piece| (piece, next())).collect()
}

/// For each case, the state that it leaves, or the signal that it raises.
pub fn execute<'a>(cases: impl Iterator<Item = &'a Case>) -> Vec<Result<Snapshot, u64>> {
    let (folder, mut input, mut count) = (tempfile::tempdir().unwrap(), Vec::new(), 0);
    for case in cases {
        let Snapshot { registers, flags, pc, edges } = case.before;
        input.extend(registers.into_iter().chain([flags, pc]).flat_map(u64::to_le_bytes));
        input.extend(edges.into_iter().chain(case.steps.to_le_bytes()).chain(case.linked()));
        count += 1;
    }
    fs::write(folder.path().join("in"), input).unwrap();
    fs::write(folder.path().join("harness.c"), include_str!("harness.c")).unwrap();
    // Being position-independent keeps it clear of the addresses that cases use.
    succeed(folder.path(), "x86_64-linux-gnu-gcc -O1 -fPIE -static-pie harness.c -o harness");
    succeed(folder.path(), if IS_NATIVE { "timeout 60 ./harness" } else { "timeout 300 qemu-x86_64 -cpu max harness" });
    let outcome = |bytes: &[u8]| {
        let word = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
        let edges = bytes[18 * 8..][..2 * EDGE_BYTES].try_into().unwrap();
        match word(bytes.len() / 8 - 1) {
            0 => Ok(Snapshot { registers: std::array::from_fn(word), flags: word(16), pc: word(17), edges }),
            signal => Err(signal),
        }
    };
    let output = fs::read(folder.path().join("out")).unwrap();
    let outcomes: Vec<_> = output.chunks_exact(19 * 8 + 2 * EDGE_BYTES).map(outcome).collect();
    assert_eq!(outcomes.len(), count);
    outcomes
}
