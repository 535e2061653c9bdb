//! Images for Thumb-2.

use planish_check::isa::Isa;
use planish_check::thumb::Thumb;
use planish_image::isa;
use planish_image::names::letter;

use crate::{Arguments, Port};

impl Port for Thumb {
    const IMAGE_ISA: u8 = isa::THUMB;
    const VENEER_BYTES: u32 = 4;
    type Arguments = Aapcs;

    /// `ldr.w pc, [r0, #offset]`
    fn veneer(offset: u32) -> Option<impl AsRef<[u8]>> {
        (offset < 1 << 12).then(|| (0xf000_f8d0 | offset << 16).to_le_bytes())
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
}

impl Aapcs {
    /// Returns the place of the first word.
    fn on_stack(&mut self, words: u32, alignment: u32) -> u32 {
        let first = self.stack_words.next_multiple_of(alignment);
        self.stack_words = first + words;
        Thumb::REGISTERS + first
    }

    fn in_core(&mut self, words: u32, alignment: u32) -> u32 {
        let first = self.next_register.next_multiple_of(alignment);
        self.next_register = CORE_REGISTERS.min(first + words);
        if first + words <= CORE_REGISTERS {
            return first;
        }
        let split = if self.stack_words == 0 { CORE_REGISTERS - first } else { 0 };
        self.on_stack(words - split, alignment)
    }

    fn in_fpu(&mut self, words: u32) {
        let mask = (1 << words) - 1;
        match (0..16).step_by(words as usize).find(|first| self.singles >> first & mask == mask) {
            Some(first) => self.singles &= !(mask << first),
            None => {
                self.singles = 0;
                self.on_stack(words, words);
            }
        }
    }
}

impl Arguments for Aapcs {
    fn new(hard_float: bool) -> Aapcs {
        Aapcs { hard_float, next_register: 0, singles: 0xffff, stack_words: 0 }
    }

    fn word(&mut self) -> u32 {
        self.in_core(1, 1)
    }

    fn other(&mut self, letter: u8) {
        let words = if letter == letter::F32 { 1 } else { 2 };
        match letter {
            letter::F32 | letter::F64 if self.hard_float => self.in_fpu(words),
            // A structure of bytes.
            letter::V128 => _ = self.in_core(4, 1),
            _ => _ = self.in_core(words, words),
        }
    }

    fn stack_bytes(&self) -> u32 {
        4 * self.stack_words
    }
}
