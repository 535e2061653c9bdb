//! The ways in which code and data refer to a symbol.

use object::{RelocationFlags, elf};

use crate::ElfMachine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// A word that becomes the symbol's address plus the addend.
    Absolute32 { addend: i32 },
    /// The same, less the word's own address.
    Relative32 { addend: i32 },
    /// A `bl`, which the section holds as a call of itself.
    ThumbCall,
    /// A `b.w`, which the section holds as a branch to itself.
    ThumbJump,
    /// A `b<cond>.w`, likewise.
    ThumbJumpIf,
    /// A narrow `b`, which is always filled in before the object is written.
    ThumbNearJump,
    /// A `bl`.
    Aarch64Call,
    /// A `b`.
    Aarch64Jump,
    /// An `adrp`, for the 4 KiB page of the address.
    Aarch64Page { addend: i32 },
    /// An `add`, for the address's offset in that page.
    Aarch64PageOffset { addend: i32 },
    /// The last four bytes of a `call` or a jump.
    X64Branch,
    /// An `auipc` and a `jalr`.
    RiscvCall,
    /// An `auipc`, for the multiple of 4096 that is nearest to the distance.
    RiscvHigh { addend: i32 },
    /// The instruction after it, for the rest. Its addend is greater by 4.
    RiscvLow { addend: i32 },
}

impl RelocationKind {
    pub fn addend_mut(&mut self) -> Option<&mut i32> {
        use RelocationKind::*;
        match self {
            Absolute32 { addend } | Relative32 { addend } | Aarch64Page { addend } | Aarch64PageOffset { addend } => {
                Some(addend)
            }
            RiscvHigh { addend } | RiscvLow { addend } => Some(addend),
            ThumbCall | ThumbJump | ThumbJumpIf | ThumbNearJump | Aarch64Call | Aarch64Jump | X64Branch | RiscvCall => {
                None
            }
        }
    }

    pub(crate) fn addend(mut self) -> i32 {
        if self == RelocationKind::X64Branch { -4 } else { self.addend_mut().map_or(0, |addend| *addend) }
    }

    /// Whether the linker may send it through a veneer or the procedure linkage table.
    pub fn is_branch(mut self) -> bool {
        self.addend_mut().is_none()
    }

    /// Whether it can be resolved from the distance to the symbol alone.
    pub fn is_relative(self) -> bool {
        use RelocationKind::*;
        self.is_branch() || matches!(self, Relative32 { .. } | RiscvHigh { .. } | RiscvLow { .. })
    }

    /// The words that it changes, as the distance to each and the kind that fills it.
    pub fn words(self) -> Vec<(u64, RelocationKind)> {
        use RelocationKind::*;
        if self == RiscvCall {
            vec![(0, RiscvHigh { addend: 0 }), (4, RiscvLow { addend: 4 })]
        } else {
            vec![(0, self)]
        }
    }

    /// What `word` becomes when the symbol lies `distance` bytes after it, unless that is out of reach.
    /// Thumb's branches are left to its encoder.
    pub fn fill(self, word: u32, distance: i64) -> Option<u32> {
        use RelocationKind::*;
        let value = i32::try_from(distance + i64::from(self.addend())).ok()?;
        match self {
            Relative32 { .. } | X64Branch => Some(value as u32),
            Aarch64Call | Aarch64Jump => {
                (-(1 << 27)..1 << 27).contains(&value).then_some(word | (value >> 2) as u32 & 0x03ff_ffff)
            }
            RiscvHigh { .. } => Some(word | value.wrapping_add(0x800) as u32 & !0xfff),
            RiscvLow { .. } => Some(word | (value as u32) << 20),
            RiscvCall => None,
            Absolute32 { .. }
            | ThumbCall
            | ThumbJump
            | ThumbJumpIf
            | ThumbNearJump
            | Aarch64Page { .. }
            | Aarch64PageOffset { .. } => None,
        }
    }

    pub(crate) fn elf_flags(self, machine: &ElfMachine) -> Option<RelocationFlags> {
        use RelocationKind::*;
        let r_type = match (machine, self) {
            (ElfMachine::Arm(_), Absolute32 { .. }) => elf::R_ARM_ABS32,
            (ElfMachine::Arm(_), Relative32 { .. }) => elf::R_ARM_REL32,
            // The older name of R_ARM_THM_CALL.
            (ElfMachine::Arm(_), ThumbCall) => elf::R_ARM_THM_PC22,
            (ElfMachine::Arm(_), ThumbJump) => elf::R_ARM_THM_JUMP24,
            (ElfMachine::Arm(_), ThumbJumpIf) => elf::R_ARM_THM_JUMP19,
            (ElfMachine::Aarch64, Relative32 { .. }) => elf::R_AARCH64_PREL32,
            (ElfMachine::Aarch64, Aarch64Call) => elf::R_AARCH64_CALL26,
            (ElfMachine::Aarch64, Aarch64Jump) => elf::R_AARCH64_JUMP26,
            (ElfMachine::Aarch64, Aarch64Page { .. }) => elf::R_AARCH64_ADR_PREL_PG_HI21,
            (ElfMachine::Aarch64, Aarch64PageOffset { .. }) => elf::R_AARCH64_ADD_ABS_LO12_NC,
            (ElfMachine::X86_64, Relative32 { .. }) => elf::R_X86_64_PC32,
            (ElfMachine::X86_64, X64Branch) => elf::R_X86_64_PLT32,
            (ElfMachine::Riscv(_), RiscvCall) => elf::R_RISCV_CALL_PLT,
            (ElfMachine::Riscv(_), RiscvHigh { .. }) => elf::R_RISCV_PCREL_HI20,
            (ElfMachine::Riscv(_), RiscvLow { .. }) => elf::R_RISCV_PCREL_LO12_I,
            (ElfMachine::Riscv(_), Relative32 { .. }) => elf::R_RISCV_32_PCREL,
            _ => return None,
        };
        Some(RelocationFlags::Elf { r_type })
    }
}
