//! A program, the state that it starts from, and what the lifter says of the state that it leaves.

use std::fmt;

use crate::flags::{self, COMPARISONS};
use crate::machine::{Concrete, Value};
use crate::snapshot::{self, FLAGS, Snapshot, place, registers};

/// Instructions, each with its distance from the first.
pub type Program = Vec<(i32, u32)>;

pub struct Case {
    pub program: Program,
    pub before: Snapshot,
    pub after: Concrete,
    /// Where the lifter went, from the first instruction to the exit, by distance from the first.
    pub path: Vec<i32>,
}

impl Case {
    pub fn disagreement(&self, found: &Snapshot) -> Option<String> {
        let pairs = || registers().map(|it| (it, self.after.registers[it as usize], found[place(it)]));
        // An unknown value turns out to be what the first register that holds it has.
        let number = |value: Value| value.known().or_else(|| Some(pairs().find(|it| it.1.id == value.id)?.2));
        for (register, value, bits) in pairs() {
            if !value.admits(bits) || number(value) != Some(bits) {
                return Some(format!("register {register} is {bits:#x}, not {:x?}", value.range));
            }
        }
        for (index, expected) in self.after.memory.iter().enumerate() {
            let byte = snapshot::byte(found, index);
            if expected.is_some_and(|expected| expected != byte) {
                return Some(format!("byte {index} is {byte:#x}, not {expected:x?}"));
            }
        }
        COMPARISONS.into_iter().find_map(|comparison| {
            let lifted = flags::lifted(comparison, self.after.flags, self.before[FLAGS], number)?;
            (lifted != flags::real(comparison, found[FLAGS])).then(|| format!("{comparison:?} is not {lifted}"))
        })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.program.iter().try_for_each(|(distance, bits)| write!(f, "{distance}: {bits:04x}, "))?;
        let core: Vec<u32> = (0..15).map(|register| self.before[place(register)]).collect();
        write!(f, "at {:#x} from NZCV {:04b} and {core:x?}", self.before[snapshot::ENTRY] - 1, self.before[FLAGS] >> 28)
    }
}
