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
/// Of each kind: general and floating-point.
const ARGUMENT_REGISTERS: u32 = 8;

/// The calling conventions `ilp32` and `ilp32f` of the RISC-V ELF psABI.
pub struct Ilp32 {
    free_floats: u32,
    /// The general registers that are taken, and then the words of stack.
    words: u32,
}

impl Arguments for Ilp32 {
    const VECTORS_BY_REFERENCE: bool = true;

    fn new(hard_float: bool) -> Ilp32 {
        Ilp32 { free_floats: if hard_float { ARGUMENT_REGISTERS } else { 0 }, words: 0 }
    }

    fn word(&mut self) -> u32 {
        let index = self.words;
        self.words += 1;
        index.checked_sub(ARGUMENT_REGISTERS).map_or(A0 + index, |slot| Riscv::REGISTERS + slot)
    }

    fn other(&mut self, letter: u8) {
        match letter {
            letter::F32 if self.free_floats > 0 => self.free_floats -= 1,
            letter::F32 => self.words += 1,
            // Two words are aligned only if both are on the stack.
            _ if self.words < ARGUMENT_REGISTERS => self.words += 2,
            _ => self.words = self.words.next_multiple_of(2) + 2,
        }
    }

    fn stack_bytes(&self) -> u32 {
        4 * self.words.saturating_sub(ARGUMENT_REGISTERS)
    }
}
