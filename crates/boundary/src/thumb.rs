//! Images for Cortex-M.

use planish_check::isa::Isa;
use planish_check::thumb::Thumb;
use planish_image::isa;
use planish_image::names::letter;

use crate::{Arguments, Port};

impl Port for Thumb {
    const IMAGE_ISA: u8 = isa::THUMB;
    type Arguments = Aapcs;

    fn veneer_bytes(features: u32) -> u32 {
        if features & isa::thumb::MAINLINE != 0 { 4 } else { 16 }
    }

    /// `ldr.w pc, [r0, #offset]`. Without that instruction it takes two words of the import's stack for a moment:
    /// `push {r0, r1}; movs r1, #high; lsls r1, #7; adds r0, r1; ldr r0, [r0, #low]; mov ip, r0; pop {r0, r1}; bx ip`.
    fn veneer(features: u32, offset: u32) -> Option<impl AsRef<[u8]>> {
        let words = match features & isa::thumb::MAINLINE != 0 {
            true => [0xf000_f8d0 | offset << 16, 0, 0, 0],
            false => [0x2100_b403 | offset >> 7 << 16, 0x1840_01c9, 0x4684_6800 | (offset & 0x7c) << 4, 0x4760_bc03],
        };
        (offset < 1 << 12).then(|| core::array::from_fn::<u8, 16, _>(|at| words[at / 4].to_le_bytes()[at % 4]))
    }
}

const CORE_REGISTERS: u32 = 4;

/// Stage C of the parameter passing in the Procedure Call Standard for the Arm Architecture.
pub struct Aapcs {
    hard_float: bool,
    next_register: u32,
    /// A bit for each of s0 to s15 that is free.
    singles: u32,
    stack_words: u32,
    units: u64,
    gap: Option<u32>,
}

impl Aapcs {
    /// Returns the place of the first word.
    fn on_stack(&mut self, words: u32, alignment: u32) -> u32 {
        let first = self.stack_words.next_multiple_of(alignment);
        self.gap = (first > self.stack_words).then_some(Thumb::REGISTERS + self.stack_words);
        self.stack_words = first + words;
        Thumb::REGISTERS + first
    }

    fn in_core(&mut self, words: u32, alignment: u32) -> u32 {
        let first = self.next_register.next_multiple_of(alignment);
        self.next_register = CORE_REGISTERS.min(first + words);
        let fits = first + words <= CORE_REGISTERS;
        let in_registers = if fits || self.stack_words == 0 { self.next_register - first } else { 0 };
        self.units |= ((1 << in_registers) - 1) << first;
        if fits { first } else { self.on_stack(words - in_registers, alignment) }
    }

    fn in_fpu(&mut self, words: u32) {
        let mask = (1 << words) - 1;
        match (0..16).step_by(words as usize).find(|first| self.singles >> first & mask == mask) {
            Some(first) => {
                self.singles &= !(mask << first);
                self.units |= u64::from(mask << first) << Thumb::SCRATCH.trailing_zeros();
            }
            None => {
                self.singles = 0;
                self.on_stack(words, words);
            }
        }
    }
}

impl Arguments for Aapcs {
    fn new(hard_float: bool) -> Aapcs {
        Aapcs { hard_float, next_register: 0, singles: 0xffff, stack_words: 0, units: 0, gap: None }
    }

    fn word(&mut self) -> u32 {
        self.in_core(1, 1)
    }

    fn other(&mut self, letter: u8) -> Option<u32> {
        let words = if letter == letter::F32 { 1 } else { 2 };
        match letter {
            letter::F32 | letter::F64 if self.hard_float => self.in_fpu(words),
            // A structure of bytes.
            letter::V128 => _ = self.in_core(4, 1),
            _ => _ = self.in_core(words, words),
        }
        self.gap.take()
    }

    fn units(&self) -> u64 {
        self.units
    }

    fn stack_bytes(&self) -> u32 {
        4 * self.stack_words
    }
}
