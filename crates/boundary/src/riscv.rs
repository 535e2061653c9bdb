//! Images for RV32.

use planish_check::Floats;
use planish_check::isa::Isa;
use planish_check::riscv::Riscv;
use planish_image::names::letter;
use planish_image::{Header, flag, isa};

use crate::{Arguments, Port};

impl Port for Riscv {
    const IMAGE_ISA: u8 = isa::RISCV;
    type Arguments = Ilp32;

    fn veneer_bytes(_: u32) -> u32 {
        8
    }

    /// `lw t1, offset(a0); jr t1`
    fn veneer(_: u32, offset: u32) -> Option<impl AsRef<[u8]>> {
        (offset < 1 << 11).then(|| (0x0003_0067_0005_2303 | u64::from(offset) << 20).to_le_bytes())
    }

    fn floats(header: &Header) -> Floats {
        match (header.features & isa::riscv::F != 0, header.has(flag::HARD_FLOAT)) {
            (false, _) => Floats::Absent,
            (true, false) => Floats::Temporary,
            (true, true) => Floats::Preserved,
        }
    }
}

const A0: u32 = 10;
/// The unit of fa0.
const FA0: u32 = 52;
/// Of each kind: general and floating-point.
const ARGUMENT_REGISTERS: u32 = 8;

/// The calling conventions `ilp32` and `ilp32f` of the RISC-V ELF psABI.
pub struct Ilp32 {
    hard_float: bool,
    floats: u32,
    /// The general registers that are taken, and then the words of stack.
    words: u32,
}

impl Arguments for Ilp32 {
    const VECTORS_BY_REFERENCE: bool = true;

    fn new(hard_float: bool) -> Ilp32 {
        Ilp32 { hard_float, floats: 0, words: 0 }
    }

    fn word(&mut self) -> u32 {
        let index = self.words;
        self.words += 1;
        index.checked_sub(ARGUMENT_REGISTERS).map_or(A0 + index, |slot| Riscv::REGISTERS + slot)
    }

    fn other(&mut self, letter: u8) -> Option<u32> {
        match letter {
            letter::F32 if self.hard_float && self.floats < ARGUMENT_REGISTERS => self.floats += 1,
            letter::F32 => self.words += 1,
            // Two words are aligned only if both are on the stack.
            _ if self.words < ARGUMENT_REGISTERS => self.words += 2,
            _ => {
                let gap = (self.words % 2 == 1).then(|| self.word());
                self.words += 2;
                return gap;
            }
        }
        None
    }

    fn units(&self) -> u64 {
        ((1 << self.words.min(ARGUMENT_REGISTERS)) - 1) << A0 | ((1 << self.floats) - 1) << FA0
    }

    fn stack_bytes(&self) -> u32 {
        4 * self.words.saturating_sub(ARGUMENT_REGISTERS)
    }
}
