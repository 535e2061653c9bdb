//! Sparse memories: how much RAM a module gets, and the oracle for one that runs out.
//!
//! A module that is short of RAM counts its writes in a global. The interpreter then runs a copy that traps at just the
//! writes which found no RAM, and all that follows must agree too.

use fastrand::Rng;
use wasmparser::{Parser, Payload};

use crate::Program;

/// The export of the count. It comes first, so it is read before any other function is called.
const WRITES: &str = "sparse-writes";
const COUNT: &str = "global.get $sparse-writes i32.const 1 i32.add global.set $sparse-writes";

/// Whether `--sparse` takes the module, and has a memory to work on.
pub fn has_one_memory(wasm: &[u8]) -> bool {
    let mut sections = Parser::new(0).parse_all(wasm).flatten();
    sections.any(|section| matches!(section, Payload::MemorySection(memories) if memories.count() == 1))
}

pub fn has_start(wasm: &[u8]) -> bool {
    Parser::new(0).parse_all(wasm).flatten().any(|section| matches!(section, Payload::StartSection { .. }))
}

/// The bytes beside its state that the module with this seed is limited to, if it is.
pub fn ration(seed: u64) -> Option<u32> {
    let mut rng = Rng::with_seed(seed);
    (seed % 2 == 1).then(|| {
        let most = 256 << rng.u32(0..8);
        1000 + rng.u32(0..most)
    })
}

/// Enough for all of a memory, with the cache and the records.
pub fn plenty(memory_bytes: u64) -> u32 {
    (memory_bytes + memory_bytes / 8 + 2048) as u32
}

fn is_write(line: &str) -> bool {
    let operator = line.split_whitespace().next().unwrap_or_default();
    operator.contains(".store") || ["memory.copy", "memory.fill", "memory.init"].contains(&operator)
}

/// The same program, with each write counted just before it is made.
pub fn counting_writes(program: Program) -> anyhow::Result<Program> {
    let printed = wasmprinter::print_bytes(&program.wasm)?;
    let (head, fields) = printed.trim_end().trim_end_matches(')').split_once('\n').expect("it has a memory");
    let mut text = format!("{head}\n  (export {WRITES:?} (global $sparse-writes))\n");
    for line in fields.lines() {
        text += &if is_write(line) { format!("    {COUNT}\n{line}\n") } else { format!("{line}\n") };
    }
    text += "  (global $sparse-writes (mut i32) (i32.const 0))\n)";
    Ok(Program { wasm: wat::parse_str(&text)?, text, calls: program.calls })
}

/// The text from [`counting_writes`], changed to trap as unreachable in place of the writes with these counts.
pub fn refusing_writes(text: &str, counts: &[i32]) -> Vec<u8> {
    let tests =
        counts.iter().map(|count| format!("global.get $sparse-writes i32.const {count} i32.eq if unreachable end\n"));
    let fields = text.strip_suffix(')').expect("it is a module").replace(COUNT, "call $sparse-write");
    let text = format!("{fields}(func $sparse-write {COUNT}\n{}))", String::from_iter(tests));
    wat::parse_str(text).expect("it stays well formed")
}
