//! The instruction sets that the check reads, and what it takes from each one's C convention.

use object::elf;
use planish_check::aarch64::Aarch64;
use planish_check::isa::Isa;
use planish_check::riscv::Riscv;
use planish_check::thumb::Thumb;
use planish_check::x64::X64;

use crate::Target;
use crate::back_end::BackEnd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Thumb,
    Riscv,
    Aarch64,
    X64,
}

/// Evaluates an expression with a type alias for an architecture's lifter.
macro_rules! with_lifter {
    ($architecture:expr, $lifter:ident => $body:expr) => {
        match $architecture {
            Architecture::Thumb => {
                type $lifter = planish_check::thumb::Thumb;
                $body
            }
            Architecture::Riscv => {
                type $lifter = planish_check::riscv::Riscv;
                $body
            }
            Architecture::Aarch64 => {
                type $lifter = planish_check::aarch64::Aarch64;
                $body
            }
            Architecture::X64 => {
                type $lifter = planish_check::x64::X64;
                $body
            }
        }
    };
}
pub(super) use with_lifter;

impl Architecture {
    pub fn of(target: Target) -> Architecture {
        match target.back_end() {
            BackEnd::Thumb(_) => Architecture::Thumb,
            BackEnd::Riscv(_) => Architecture::Riscv,
            BackEnd::Aarch64 => Architecture::Aarch64,
            BackEnd::X64 => Architecture::X64,
        }
    }

    pub fn of_lifter<L: Isa>() -> Architecture {
        let mut all = Target::all().map(Architecture::of);
        all.find(|&it| with_lifter!(it, I => I::ID == L::ID)).expect("each lifter has a target")
    }

    pub fn of_elf(machine: elf::Machine, is_64: bool) -> Option<Architecture> {
        match (machine, is_64) {
            (elf::EM_ARM, false) => Some(Architecture::Thumb),
            (elf::EM_RISCV, false) => Some(Architecture::Riscv),
            (elf::EM_AARCH64, true) => Some(Architecture::Aarch64),
            (elf::EM_X86_64, true) => Some(Architecture::X64),
            _ => None,
        }
    }

    pub fn is_linux(self) -> bool {
        matches!(self, Architecture::Aarch64 | Architecture::X64)
    }

    pub fn word(self) -> u32 {
        if self.is_linux() { 8 } else { 4 }
    }

    /// The place of a C function's argument, if they are all words, and the bytes of stack that it and those before take.
    pub fn argument(self, index: u32) -> (u32, u32) {
        let (registers, first_on_stack): (&[u32], _) = match self {
            Architecture::Thumb => (&[0, 1, 2, 3], Thumb::REGISTERS),
            Architecture::Riscv => (&[10, 11, 12, 13, 14, 15, 16, 17], Riscv::REGISTERS),
            Architecture::Aarch64 => (&[0, 1, 2, 3, 4, 5, 6, 7], Aarch64::REGISTERS),
            Architecture::X64 => (&[7, 6, 2, 1, 8, 9], X64::REGISTERS),
        };
        match index.checked_sub(registers.len() as u32) {
            None => (registers[index as usize], 0),
            Some(word) => (first_on_stack + word, (word + 1) * self.word()),
        }
    }

    /// The place of a C function's result.
    pub fn result(self) -> u32 {
        with_lifter!(self, I => I::RESULT)
    }

    pub fn place_name(self, place: u32) -> String {
        with_lifter!(self, I => match place.checked_sub(I::REGISTERS) {
            None => I::register_name(place).to_owned(),
            Some(word) => format!("stack word {word}"),
        })
    }
}
