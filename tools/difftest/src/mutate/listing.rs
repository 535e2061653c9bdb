//! Finds an object's instructions with objdump, so that the choice of changes owes nothing to the checker's decoders.

use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::encodings::Machine;

/// The starts of the mnemonics that compare, branch, select, load, store or move the stack, on any machine.
const WEIGHTY: [&str; 18] =
    ["cm", "ccm", "t", "b", "cb", "j", "it", "cs", "call", "ret", "ld", "st", "vld", "vst", "push", "pop", "vp", "lea"];

pub struct Instruction {
    /// In `.text`.
    pub offset: usize,
    pub length: usize,
    pub text: String,
}

impl Instruction {
    /// Whether isolation is likely to rest on it.
    pub fn is_weighty(&self) -> bool {
        WEIGHTY.iter().any(|start| self.text.starts_with(start)) || self.text.contains('[') || self.text.contains("sp")
    }

    fn parse(line: &str) -> Option<Instruction> {
        let (offset, rest) = line.split_once(":\t")?;
        let (digits, text) = rest.split_once('\t')?;
        Some(Instruction {
            offset: usize::from_str_radix(offset.trim(), 16).ok()?,
            length: digits.bytes().filter(u8::is_ascii_hexdigit).count() / 2,
            text: Vec::from_iter(text.split_whitespace()).join(" "),
        })
    }
}

/// The tables among the code are listed too.
pub fn instructions(object: &[u8], machine: Machine) -> Result<Vec<Instruction>> {
    let (tool, flags): (_, &[&str]) = match machine {
        Machine::Thumb => ("arm-none-eabi-objdump", &[]),
        Machine::Aarch64 => ("aarch64-linux-gnu-objdump", &[]),
        Machine::X64 => ("x86_64-linux-gnu-objdump", &["-Mintel", "--insn-width=15"]),
    };
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(object)?;
    let output = Command::new(tool).args(["-dz", "-j.text"]).args(flags).arg(file.path()).output().context(tool)?;
    let instructions = Vec::from_iter(String::from_utf8_lossy(&output.stdout).lines().filter_map(Instruction::parse));
    ensure!(instructions.len() > 1, "{tool} listed no code: {}", String::from_utf8_lossy(&output.stderr));
    Ok(instructions)
}
