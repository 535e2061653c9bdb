//! A firmware's instructions, as objdump reads them.

use std::path::Path;

use crate::tool::{OBJDUMP, OBJDUMP_AARCH64, OBJDUMP_RISCV, OBJDUMP_X86_64};
use crate::{Error, Isa};

pub struct Instruction {
    pub address: u64,
    pub size: u64,
    /// The mnemonic with its width or type suffix. For data it is a directive such as `.word`.
    pub name: String,
    pub operands: String,
    /// An index into `Listing::functions`.
    pub function: usize,
}

pub struct Listing {
    pub functions: Vec<String>,
    /// Sorted by address.
    pub instructions: Vec<Instruction>,
    pub isa: Isa,
}

impl Instruction {
    pub fn mnemonic(&self) -> &str {
        self.name.split_once('.').map_or(&self.name, |(mnemonic, _)| mnemonic)
    }

    pub fn is_data(&self) -> bool {
        self.name.starts_with('.')
    }

    /// Reads a line such as `  20:\t4b03      \tldr\tr3, [pc, #12]\t@ (30)`.
    pub fn parse(line: &str, function: usize) -> Option<Self> {
        let (address, rest) = line.trim_start().split_once(":\t")?;
        let (encoding, text) = rest.split_once('\t')?;
        let text = text.split([';', '@']).next()?;
        let (name, operands) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        (!name.is_empty()).then_some(Self {
            address: u64::from_str_radix(address, 16).ok()?,
            size: encoding.bytes().filter(u8::is_ascii_hexdigit).count() as u64 / 2,
            name: name.to_owned(),
            operands: operands.trim().to_owned(),
            function,
        })
    }
}

/// Reads a line such as `00000020 <_exit>:`.
fn label(line: &str) -> Option<&str> {
    let (address, name) = line.strip_suffix(">:")?.split_once(" <")?;
    u64::from_str_radix(address, 16).is_ok().then_some(name)
}

pub fn disassemble(firmware: &Path, isa: Isa) -> Result<Listing, Error> {
    let (tool, options): (_, &[&str]) = match isa {
        Isa::Thumb => (OBJDUMP, &["-M", "reg-names-std"]),
        Isa::Riscv => (OBJDUMP_RISCV, &[]),
        Isa::Aarch64 => (OBJDUMP_AARCH64, &[]),
        // The width keeps the longest encoding on one line.
        Isa::X86_64 => (OBJDUMP_X86_64, &["-M", "intel", "--insn-width=15"]),
    };
    let text = tool.output(|objdump| objdump.args(["-d", "-z", "-C"]).args(options).arg(firmware))?;
    let mut functions = vec!["?".to_owned()];
    let mut instructions = Vec::new();
    for line in text.lines() {
        match label(line) {
            Some(name) => functions.push(name.to_owned()),
            None => instructions.extend(Instruction::parse(line, functions.len() - 1)),
        }
    }
    instructions.sort_by_key(|instruction| instruction.address);
    Ok(Listing { functions, instructions, isa })
}
