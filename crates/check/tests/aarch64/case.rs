//! A program, the state that it starts from, and what the lifter says of the state that it leaves.

use std::fmt;

use crate::machine::Concrete;

// These are as `harness.c` has them. The arena is the image, and is all zeros except for the case's code.
pub const ARENA: u64 = 0x20_0000_0000;
pub const ARENA_BYTES: u32 = 1 << 29;
/// The offset of the code in the arena.
pub const CODE: u32 = ARENA_BYTES / 2;
pub const CODE_WORDS: usize = 32;
/// A page with nothing on either side. The window is at one end of it.
pub const DATA: u64 = 0x30_0000_0000;
pub const WINDOW_BYTES: usize = 64;
/// The top of a stack that is only for probes.
pub const STACK: u64 = 0x31_0000_0000;

#[derive(Clone)]
pub struct State {
    pub registers: [u64; 40],
    pub pc: u64,
    pub nzcv: u64,
    pub window: [u8; WINDOW_BYTES],
}

/// The state at the signal that ended a case.
pub struct Found {
    pub state: State,
    pub is_undefined: bool,
}

impl Found {
    pub const BYTES: usize = 8 * 43 + WINDOW_BYTES;

    pub fn new(bytes: &[u8]) -> Found {
        let word = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
        let window = *bytes[8 * 42..].first_chunk().unwrap();
        let state = State { registers: std::array::from_fn(word), pc: word(40), nzcv: word(41), window };
        Found { state, is_undefined: word(42 + WINDOW_BYTES / 8) == 1 }
    }
}

pub struct Case {
    pub program: Vec<u32>,
    /// The program, with literals before it.
    pub code: [u32; CODE_WORDS],
    pub window: u64,
    pub before: State,
    /// The machine and the pc at the end of each path that the lifter leaves possible.
    pub outcomes: Vec<(Concrete, u64)>,
}

impl Case {
    pub fn bytes(&self) -> Vec<u8> {
        let State { registers, pc, nzcv, window } = &self.before;
        let words = registers.iter().chain([pc, nzcv]).flat_map(|word| word.to_le_bytes());
        let code = self.code.iter().flat_map(|word| word.to_le_bytes());
        words.chain(*window).chain(self.window.to_le_bytes()).chain(code).collect()
    }

    /// Whether the lifter has predicted one path, and a number for each general register.
    pub fn is_exact(&self) -> bool {
        matches!(&self.outcomes[..], [(after, _)] if after.registers[..32].iter().all(|it| it.known().is_some()))
    }

    /// What is wrong with each outcome, unless one is right.
    pub fn disagreements(&self, found: &State) -> Option<Vec<String>> {
        self.outcomes.iter().map(|(after, pc)| Self::disagreement(after, *pc, found)).collect()
    }

    fn disagreement(after: &Concrete, pc: u64, found: &State) -> Option<String> {
        if found.pc != pc {
            return Some(format!("pc is {:#x}, not {pc:#x}", found.pc));
        }
        after.disagreement(&found.registers, found.nzcv, &found.window)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:08x?} from NZCV {:04b} and {:x?}", self.program, self.before.nzcv, self.before.registers)
    }
}
