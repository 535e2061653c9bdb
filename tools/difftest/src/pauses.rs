//! Gives a program an import to be suspended in.

use fastrand::Rng;
use planish_run::Binding;

use crate::Program;

/// What the import is bound to.
pub const IMPORTS: &[Binding] = &[Binding::IdleFunction];

/// The same program, with calls of an import that does nothing before some of its instructions.
pub fn with_pauses(program: Program, rng: &mut Rng) -> anyhow::Result<Program> {
    // Names keep their meaning when the import takes the first index.
    let mut printed = String::new();
    wasmprinter::Config::new()
        .name_unnamed(true)
        .print(&program.wasm, &mut wasmprinter::PrintFmtWrite(&mut printed))?;
    let (head, fields) = printed.split_once('\n').expect("it has a function");
    let mut text = format!("{head}\n  (import \"host\" \"pause\" (func $the-pause (param i32 f64 i64)))\n");
    let one_in = [10, 40, 200][rng.usize(..3)];
    for line in fields.lines() {
        let is_instruction = line.starts_with("    ") && line.trim_start().starts_with(|it: char| it.is_lowercase());
        if is_instruction && rng.u32(..one_in) == 0 {
            text += "    i32.const 1 f64.const 2 i64.const 3 call $the-pause\n";
        }
        text += &format!("{line}\n");
    }
    Ok(Program { wasm: wat::parse_str(&text)?, text, calls: program.calls })
}
