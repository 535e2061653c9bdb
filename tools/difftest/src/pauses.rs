//! Gives a program an import to be suspended in.

use fastrand::Rng;
use planish_run::Binding;

use crate::{Call, Program};

/// What the import is bound to.
pub const IMPORTS: &[Binding] = &[Binding::IdleFunction];

/// The same program, with calls of an import that does nothing before some of its instructions.
pub fn with_pauses(program: Program, rng: &mut Rng) -> anyhow::Result<Program> {
    // Names keep their meaning when the import takes the first index.
    let mut printed = String::new();
    wasmprinter::Config::new()
        .name_unnamed(true)
        .print(&program.wasm, &mut wasmprinter::PrintFmtWrite(&mut printed))?;
    let is_instruction = |line: &str| line.trim_start().starts_with(|it: char| it.is_lowercase());
    insert_pauses(&printed, program.calls, is_instruction, rng)
}

/// The same, for a program whose text names every function, and in which each line of a body starts an instruction. The printer
/// misnames the labels that follow a `delegate`.
pub fn with_pauses_in_text(program: Program, rng: &mut Rng) -> anyhow::Result<Program> {
    insert_pauses(&program.text, program.calls, |_| true, rng)
}

fn insert_pauses(
    printed: &str,
    calls: Vec<Call>,
    is_instruction: fn(&str) -> bool,
    rng: &mut Rng,
) -> anyhow::Result<Program> {
    let (head, fields) = printed.split_once('\n').expect("it has a function");
    let mut text = format!("{head}\n  (import \"host\" \"pause\" (func $the-pause (param i32 f64 i64)))\n");
    let one_in = [10, 40, 200][rng.usize(..3)];
    for line in fields.lines() {
        if line.starts_with("    ") && is_instruction(line) && rng.u32(..one_in) == 0 {
            text += "    i32.const 1 f64.const 2 i64.const 3 call $the-pause\n";
        }
        text += &format!("{line}\n");
    }
    Ok(Program { wasm: wat::parse_str(&text)?, text, calls })
}
